"""Text for tree nodes and their conditions, with abbreviations for narrow panels."""

from absrl.abstractions.slice_labels import abbreviate_location
from absrl.abstractions.slices import is_taxi
from absrl.cat.tree import ROOT, Tree
from absrl_tui.rendering.cell_buffer import Span
from absrl_tui.rendering.layer import CATEGORY_GLYPHS
from absrl_tui.rendering.text import format_compact, select_fitting_text
from absrl_tui.rendering.theme import Theme

# In a maze, the first two variables are the row and the column. The others select a slice.
GRID_VARIABLE_COUNT = 2
MAX_TAXI_CONDITION_WIDTH = len("pass. 4 or taxi")


def format_leaf_count(leaf_count: int) -> str:
    return f"{leaf_count:,} {'leaf' if leaf_count == 1 else 'leaves'}"


def format_step_count(step_count: float) -> str:
    return f"{format_compact(step_count)} step{'s' * (format_compact(step_count) != '1')}"


def build_swatch(color_index: int, theme: Theme) -> Span:
    """Build a one-cell sample of a region color, or its letter on a monochrome terminal."""
    return Span(
        CATEGORY_GLYPHS[color_index] if theme.color_depth == "none" else "■",
        theme.region_colors[color_index],
    )


def get_parent_split_variable(tree: Tree, node: int) -> int:
    """Return the index of the variable on which the parent of `node` is split."""
    return int(tree.nodes["variable"][tree.nodes["parent"][node]])


def format_condition(tree: Tree, node: int) -> str:
    """Format the condition that distinguishes `node` from its siblings.

    Examples are `col 0–15` and `passenger at depots 1–3`.
    """
    if taxi_forms := _list_taxi_condition_forms(tree, node):
        return f"{tree.variables[get_parent_split_variable(tree, node)].name} {taxi_forms[0]}"
    return tree.describe_condition(node)


def describe_box(tree: Tree, node: int) -> str:
    """Describe the box of `node` as a comma-separated list of all its conditions."""
    return ", ".join(
        format_condition(tree, ancestor) for ancestor in tree.find_constraining_nodes(node)
    )


def _list_taxi_condition_forms(tree: Tree, node: int) -> list[str]:
    """List the forms of a condition on a taxi's passenger or destination, longest first.

    The list is empty for any other condition. The generic form `1 to 3` would read as a journey.
    """
    if (
        tree.get_parent(node) is None
        or not is_taxi(tree.variables[GRID_VARIABLE_COUNT:])
        or get_parent_split_variable(tree, node) < GRID_VARIABLE_COUNT
    ):
        return []
    variable_index = get_parent_split_variable(tree, node)
    variable = tree.variables[variable_index]
    low, high = tree.get_bounds(node)[variable_index]
    depots = tree.variables[-1].labels[int(low) : int(high) + 1]
    if not depots:
        return ["in taxi", "taxi"]
    abbreviations = [abbreviate_location(depot) for depot in depots]
    if len(depots) > 1 and abbreviations[0].isdigit():
        short_text = f"{abbreviations[0]}–{abbreviations[-1]}"
        full_text = f"depots {short_text}"
    else:
        full_text, short_text = "/".join(depots), "/".join(abbreviations)
    operator = "at" if variable.name == "passenger" else "="
    if high < variable.high or variable.name != "passenger":
        return [f"{operator} {full_text}", f"{operator} {short_text}", short_text]
    long_forms = [f"at {full_text} or in taxi", f"at {short_text} or in taxi"]
    return [*long_forms, f"{short_text} or taxi", f"{short_text}/t"]


def fit_condition(available_width: int, tree: Tree, node: int, needs_name: bool = False) -> str:
    """Abbreviate the condition of `node` to fit `available_width`, as far as possible.

    `velocity < 0` becomes `velo. < 0` with `needs_name`, and `< 0` without.
    """
    full_text = format_condition(tree, node)
    name = tree.variables[get_parent_split_variable(tree, node)].name
    if len(full_text) <= available_width or tree.get_parent(node) is None:
        return full_text
    short_name = f"{name[:4]}." if len(name) > 5 and " " not in name else name
    if taxi_forms := _list_taxi_condition_forms(tree, node):
        forms = [
            f"{short_name} {form}" if needs_name else form.removeprefix("= ") for form in taxi_forms
        ]
        return select_fitting_text(available_width, *forms)
    if needs_name:
        return full_text.replace(name, short_name)
    if full_text.startswith(name):
        return full_text.removeprefix(name).strip().removeprefix("= ")
    return full_text.replace(f" ≤ {name} < ", " to ")


def fit_split_side(available_width: int, tree: Tree, node: int) -> str:
    """Format one child of a split as its whole range if that fits, or else as its threshold."""
    text = fit_condition(available_width, tree, node)
    variable = get_parent_split_variable(tree, node)
    if len(text) <= available_width or tree.variables[variable].integer:
        return text
    is_first = node == tree.get_children(tree.get_parent(node) or ROOT)[0]
    threshold = tree.high[node, variable] if is_first else tree.low[node, variable]
    return select_fitting_text(
        available_width,
        *(f"{'<' if is_first else '≥'} {threshold:.{digit_count}g}" for digit_count in (4, 2)),
    )


def fit_box_description(available_width: int, tree: Tree, node: int) -> str:
    """Describe the box of `node` in the longest form that fits `available_width`.

    The forms are all conditions, all conditions abbreviated, and only the last condition.
    """
    full_text = describe_box(tree, node)
    if len(full_text) <= available_width:
        return full_text
    parts = [
        fit_condition(MAX_TAXI_CONDITION_WIDTH, tree, ancestor, True)
        if _list_taxi_condition_forms(tree, ancestor)
        else format_condition(tree, ancestor)
        for ancestor in tree.find_constraining_nodes(node)
    ]
    compact_text = " ".join(parts).replace(" = ", "=")
    if len(compact_text) <= available_width or tree.variables[0].name == "row":
        # In a maze, keep the first conditions even if they overflow: they locate the box.
        return compact_text
    return "…" * (", " in full_text) + fit_condition(
        available_width - 1, tree, node, needs_name=True
    )


def format_rule_parts(tree: Tree, leaf: int, is_maze: bool) -> tuple[str, list[str]]:
    """Format the rule of `leaf` as a heading and a list of the remaining conditions.

    In a maze, the heading holds the conditions that select slices. Otherwise it is empty.
    """
    ancestors = tree.find_constraining_nodes(leaf)
    slice_ancestors = [
        ancestor
        for ancestor in ancestors
        if is_maze
        and tree.get_parent(ancestor) is not None
        and get_parent_split_variable(tree, ancestor) >= GRID_VARIABLE_COUNT
    ]
    conditions = [
        format_condition(tree, ancestor)
        for ancestor in ancestors
        if ancestor not in slice_ancestors
    ]
    return ", ".join(
        format_condition(tree, ancestor) for ancestor in slice_ancestors
    ), conditions or ["anywhere"]
