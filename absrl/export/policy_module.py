"""Generation of policy.py, a module with a run's greedy policy that depends only on NumPy.

Every name that comes from a world is written with `repr`, so it is data and never code. The code
is the same for every run.
"""

import inspect
import json
import textwrap

import numpy as np

from absrl.abstractions.policy import LEAF, TreePolicy, find_leaf
from absrl.cat.tree import ROOT, Tree
from absrl.training.result import PartialResult

MAX_LINE_LENGTH = 100
TREE_FIELDS = ("variable", "cut", "below", "above", "q")
"""The fields of `TreePolicy` that the generated module contains."""

HEADER_SOURCE = '''\
"""A greedy policy exported by absrl. `act(observation)` returns the action to take."""

from __future__ import annotations

import json
from types import SimpleNamespace
'''

DEFAULT_CODEC_SOURCE = '''\
import numpy as np


def read(observation):
    """Convert an observation, which is the variables or a maze's state index, to the variables."""
    return TABLE[observation, :-1] if np.ndim(observation) == 0 else np.asarray(observation)


def write(action):
    return action
'''
"""`read` and `write` for a world without a codec. A codec generates its own."""

ACT_SOURCE = """\
ACTION_BY_STATE = {tuple(row[:-1]): row[-1] for row in TABLE.tolist()}


def act(observation):
    features = read(observation)
    action = ACTION_BY_STATE.get(tuple(features.tolist()))
    if action is None and TREE is not None:
        action = int(TREE.q[find_leaf(TREE, features)].argmax())
    return write(action or 0)
"""


def get_tree_policy(result: PartialResult) -> TreePolicy | None:
    """Return the final policy as a binary tree, or None if the run has no tree."""
    if result.tree_policy is not None or result.tree is None:
        return result.tree_policy
    return _convert_to_binary_tree(result.tree, result.arrays["tree"]["q"])


def _convert_to_binary_tree(tree: Tree, q: np.ndarray) -> TreePolicy:
    """Convert CAT+RL's abstraction tree, whose nodes may have many children, to a `TreePolicy`.

    Runs of format 1 store no other tree. A split with several children becomes a chain of binary
    splits, each of which separates the first remaining child from its siblings.

    Args:
        q: Action values, shape (node_count, action_count).
    """
    rows: list[tuple[int, float, int, int, int]] = []
    # Binary node i stands for the siblings `queue[i]`. The queue grows during the iteration.
    queue = [range(ROOT, ROOT + 1)]
    for siblings in queue:
        if len(siblings) == 1:
            first, *remaining = tree.get_children(siblings[0]) or siblings
        else:
            first, *remaining = siblings
        if not remaining:
            rows.append((LEAF, 0.0, 0, 0, first))
            continue
        variable = tree.nodes["variable"][tree.nodes["parent"][first]]
        rows.append((variable, tree.high[first, variable], len(queue), len(queue) + 1, first))
        queue += [range(first, first + 1), range(remaining[0], remaining[-1] + 1)]
    variables, cuts, below, above, nodes = map(np.array, zip(*rows, strict=True))
    return TreePolicy(variables, cuts, below, above, q[nodes])


def generate_policy_source(title: str, result: PartialResult, tree: TreePolicy | None) -> str:
    """Return the text of policy.py. Its `act` tries the run's table, `tree`, and then action 0."""
    world_spec = result.view
    variable_names = [variable.name for variable in world_spec.variables]
    names_source = (
        f"RUN = {title!r}\n"
        f"VARIABLE_NAMES = {variable_names!r}\n"
        f"ACTION_NAMES = {list(world_spec.actions)!r}\n"
    )
    codec = world_spec.codec
    return "\n\n".join(
        [
            HEADER_SOURCE,
            DEFAULT_CODEC_SOURCE if codec is None else codec.generate_source(),
            names_source,
            _generate_table_source(result),
            "TREE = None\n" if tree is None else _generate_tree_source(tree),
            ACT_SOURCE,
        ]
    )


def _generate_table_source(result: PartialResult) -> str:
    """Return the definition of `TABLE`, which is empty if the run has no tabular policy.

    The rows are one string, because compiling a list of a million states takes gigabytes.
    """
    lines = ""
    if result.coordinates is not None and result.policy is not None:
        table = np.column_stack([result.coordinates, result.policy.clip(0)]).astype(np.int64)
        lines = "".join(" ".join(map(str, row)) + "\n" for row in table.tolist())
    return (
        "# One row for each state: its variables, followed by its action.\n"
        f'TABLE = np.fromstring("""\\\n{lines}""", int, sep=" ")'
        ".reshape(-1, len(VARIABLE_NAMES) + 1)\n"
    )


def _generate_tree_source(tree: TreePolicy) -> str:
    """Return the definitions of `LEAF`, `TREE` and `find_leaf`."""
    fields = "".join(
        f'    {name}=np.array(json.loads("""\n{_format_json(getattr(tree, name))}""")),\n'
        for name in TREE_FIELDS
    )
    return f"LEAF = {LEAF}\nTREE = SimpleNamespace(\n{fields})\n\n\n{inspect.getsource(find_leaf)}"


def _format_json(array: np.ndarray) -> str:
    """Format `array` as wrapped JSON. Python has no literal for the -inf of an excluded action."""
    numbers = array.astype(np.float64 if array.dtype.kind == "f" else np.int64).tolist()
    indent = " " * 8
    return textwrap.fill(
        json.dumps(numbers),
        MAX_LINE_LENGTH,
        initial_indent=indent,
        subsequent_indent=indent,
        break_long_words=False,
        break_on_hyphens=False,
    )
