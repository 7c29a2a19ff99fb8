"""The tree file format of `--abstraction`: nested JSON objects, in which a leaf is `{}`.

{"variable": "row", "cut": 3, "below": {}, "above": {"variable": "col", "cut": 2}}
"""

import json
from collections.abc import Sequence
from typing import Any

from absrl.cat.tree import ROOT, Tree
from absrl.errors import InputError
from absrl.worlds.base import Variable

EXAMPLE_NODE = '{"variable": "row", "cut": 3, "below": {}, "above": {}}'
CHILD_KEYS = ("below", "above")


def format_tree(tree: Tree) -> str:
    """Serialize the current splits of `tree` as the text of a tree file."""

    def serialize_siblings(siblings: range) -> dict[str, Any]:
        """Convert consecutive siblings to one object. More than two become nested binary splits."""
        if len(siblings) == 1:
            children = tree.get_children(siblings[0])
            return serialize_siblings(children) if children else {}
        variable = tree.nodes["variable"][tree.get_parent(siblings[0])]
        threshold = float(tree.high[siblings[0], variable])
        return {
            "variable": tree.variables[variable].name,
            "cut": int(threshold) if threshold.is_integer() else threshold,
            "below": serialize_siblings(siblings[:1]),
            "above": serialize_siblings(siblings[1:]),
        }

    return json.dumps(serialize_siblings(range(ROOT, ROOT + 1)), indent=1) + "\n"


def parse_tree(text: str, variables: Sequence[Variable]) -> Tree:
    """Build a tree from the text of a tree file, or raise InputError.

    Values less than `cut` belong to `below`, and all others to `above`. An omitted child is a leaf.
    """
    try:
        queue = [(ROOT, json.loads(text))]
    except (ValueError, RecursionError) as error:
        raise InputError(
            f"the tree file is not valid JSON: {error}. Expected an object like {EXAMPLE_NODE}"
        ) from None

    tree = Tree(variables)
    names = [variable.name for variable in variables]
    for node, content in queue:
        if content == {}:
            continue
        keys = set(content) if isinstance(content, dict) else set()
        if keys - set(CHILD_KEYS) != {"variable", "cut"}:
            raise InputError(
                f"the tree's node for {tree.describe(node)} must be like {EXAMPLE_NODE}"
            )
        name, threshold = content["variable"], content["cut"]
        if name not in names:
            raise InputError(f"the tree cuts on {name!r}, and this world has {', '.join(names)}.")

        variable = names.index(name)
        low, high = tree.low[node, variable].item(), tree.high[node, variable].item()
        is_in_range = type(threshold) in (int, float) and low < threshold < high
        if is_in_range and variables[variable].integer:
            threshold = -(-threshold // 1)  # Round up: 2.5 separates the same integers as 3.
        if not is_in_range or threshold >= high:
            raise InputError(
                f"the tree's cut on {name} at {threshold!r} does not divide {tree.describe(node)}. "
                f"Give a number above {low:g} and below {high:g}."
            )
        children = tree.split_leaf(node, variable, [threshold])
        queue += zip(children, (content.get(key, {}) for key in CHILD_KEYS), strict=True)
    return tree
