"""Formatting of a greedy policy as rules.txt: a tree as rules, a table as arrows or a list."""

import string
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from absrl.abstractions.policy import LEAF, TreePolicy
from absrl.abstractions.slice_labels import format_slice_label
from absrl.abstractions.slices import Slices
from absrl.errors import escape_control_characters
from absrl.training.result import PartialResult
from absrl.worlds.base import Variable, WorldSpec
from absrl.worlds.maze import WALL

ARROWS = {"up": "↑", "right": "→", "down": "↓", "left": "←"}
ARROWS |= {"north": "↑", "east": "→", "south": "↓", "west": "←"}
FALLBACK_SYMBOLS = string.ascii_letters + string.digits
"""By action index, the symbol of an action that has no arrow."""
INDENT = "    "
MAX_SLICE_LABEL_LENGTH = 1000

type ValueRanges = dict[int, tuple[float, float]]
"""By variable index, the lowest and highest value of each integer variable split above a node."""


def format_rules(title: str, result: PartialResult, tree: TreePolicy | None) -> str:
    """Return the text of rules.txt, which describes `tree`, or `result.policy` if that is None."""
    world_spec, policy = result.view, result.policy
    if tree is not None:
        lines = _format_tree_rules(result, tree)
    elif world_spec.maze is not None and len(world_spec.actions) <= len(FALLBACK_SYMBOLS):
        lines = _format_arrow_maps(world_spec, np.asarray(policy))
    else:
        lines = _format_state_rules(world_spec, np.asarray(result.coordinates), np.asarray(policy))
    return "".join(escape_control_characters(line) + "\n" for line in (title, "", *lines))


def _format_tree_rules(result: PartialResult, tree: TreePolicy) -> Iterator[str]:
    """Yield the lines of nested if/else rules. A subtree whose leaves agree is a single rule."""
    world_spec = result.view
    used_actions = _find_used_actions(result, tree)
    if not all(variable.integer for variable in world_spec.variables):
        yield from ("Cuts are rounded here, and exact in policy.py.", "")
    if any(len(actions) > 1 for actions in used_actions.values()):
        yield from ('What follows "or else" is for where the moves before it are closed.', "")

    def format_leaf_actions(leaf: int) -> str:
        ranking = np.argsort(-tree.q[leaf], kind="stable").tolist()
        listed = [
            action for action in ranking if action == ranking[0] or action in used_actions[leaf]
        ]
        return ", or else ".join(world_spec.actions[action] for action in listed)

    # By node, the text that all its leaves share, or None. Children come after their parents.
    action_texts: dict[int, str | None] = {}
    for node in reversed(range(len(tree.variable))):
        if tree.variable[node] == LEAF:
            action_texts[node] = format_leaf_actions(node)
        else:
            left_text, right_text = action_texts[tree.below[node]], action_texts[tree.above[node]]
            action_texts[node] = left_text if left_text == right_text else None

    # The traversal is iterative, because a tree may be deeper than Python's recursion limit.
    stack: list[tuple[int, int, str, ValueRanges]] = [(0, 0, "", {})]
    while stack:
        node, depth, clause, ranges = stack.pop()
        if action_texts[node] is not None:
            yield f"{INDENT * depth}{clause or 'always'}: {action_texts[node]}"
            continue
        if clause not in ("", "else"):
            yield f"{INDENT * depth}{clause}:"
            depth += 1
        condition, left_ranges, right_ranges = _describe_split(
            world_spec, int(tree.variable[node]), tree.cut[node], ranges
        )
        keyword = "else if" if clause == "else" else "if"
        stack.append((tree.above[node], depth, "else", right_ranges))
        stack.append((tree.below[node], depth, f"{keyword} {condition}", left_ranges))


def _find_used_actions(result: PartialResult, tree: TreePolicy) -> dict[int, set[int]]:
    """Return, by leaf, its best action and those taken in its states where the best is invalid.

    A leaf that contains no enumerated state maps to an empty set.
    """
    used_actions: dict[int, set[int]] = defaultdict(set)
    if (features := result.coordinates) is None or result.policy is None:
        return used_actions
    nodes = np.zeros(len(features), np.intp)
    while len(states := np.flatnonzero(tree.variable[nodes] != LEAF)):
        parents = nodes[states]
        is_below = features[states, tree.variable[parents]] < tree.cut[parents]
        nodes[states] = np.where(is_below, tree.below[parents], tree.above[parents])
    for leaf, action in np.unique(np.c_[nodes, result.policy][result.policy >= 0], axis=0).tolist():
        used_actions[leaf] |= {action, int(tree.q[leaf].argmax())}
    return used_actions


def _describe_split(
    world_spec: WorldSpec, variable_index: int, threshold: float, ranges: ValueRanges
) -> tuple[str, ValueRanges, ValueRanges]:
    """Return the condition for values below `threshold`, and the ranges below and above it.

    Only integer variables have their ranges narrowed. The threshold of a squashed variable is
    converted back to the environment's units.
    """
    variable = world_spec.variables[variable_index]
    if not variable.integer:
        if world_spec.codec is not None and variable_index in world_spec.codec.squashed:
            threshold /= 1 - abs(threshold)  # Convert back to the environment's units.
        return f"{variable.name} < {threshold + 0.0:.4g}", ranges, ranges
    low, high = ranges.get(variable_index, (variable.low, variable.high))
    first_above = int(np.ceil(threshold))
    if variable.labels or first_above == low + 1:
        values = (_format_value(variable, value) for value in range(int(low), first_above))
        condition = f"{variable.name} = {' or '.join(values)}"
    else:
        condition = f"{variable.name} < {first_above}"
    return (
        condition,
        ranges | {variable_index: (low, first_above - 1)},
        ranges | {variable_index: (first_above, high)},
    )


def _format_value(variable: Variable, value: int) -> str:
    return variable.labels[value - int(variable.low)] if variable.labels else str(value)


def _format_arrow_maps(world_spec: WorldSpec, policy: NDArray[Any]) -> Iterator[str]:
    """Yield a legend, and for each slice a map of the maze with the greedy action on each cell."""
    slices = Slices(world_spec)
    symbols = [
        ARROWS.get(name, FALLBACK_SYMBOLS[action]) for action, name in enumerate(world_spec.actions)
    ]
    legend = ", ".join(map(" ".join, zip(symbols, world_spec.actions, strict=True)))
    yield f"The greedy action on each cell: {legend}. # is a wall, and · has no action."
    # The appended entries make both state -1 and action -1 select the symbol for no action.
    state_symbols = np.array([*symbols, "·"])[np.append(policy, -1)]
    for world_slice in slices.selectable_slices:
        yield ""
        if world_slice:
            yield format_slice_label(slices.variables, world_slice, MAX_SLICE_LABEL_LENGTH)
        cell_symbols = state_symbols[slices.get_state_grid(world_slice)]
        yield from map("".join, np.where(slices.maze.cells == WALL, "#", cell_symbols).tolist())


def _format_state_rules(
    world_spec: WorldSpec, features: NDArray[Any], policy: NDArray[Any]
) -> Iterator[str]:
    """Yield one rule for each state that has an action, without the variables that are constant."""
    varying_indices = np.flatnonzero(np.ptp(features, axis=0)).tolist() or [0]
    variables = [world_spec.variables[index] for index in varying_indices]
    for state in np.lexsort(features.T[::-1]).tolist():
        if policy[state] >= 0:
            values = features[state, varying_indices].tolist()
            condition = " and ".join(
                f"{variable.name} = {_format_value(variable, value)}"
                for variable, value in zip(variables, values, strict=True)
            )
            yield f"if {condition}: {world_spec.actions[policy[state]]}"
    yield f"else: {world_spec.actions[0]}"
