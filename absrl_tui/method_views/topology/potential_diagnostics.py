"""Overlays that compare the shaping potential with the exact solution."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from absrl.abstractions.layer import StatePath
from absrl_tui.method_views.tabular.overlays import compute_state_potentials
from absrl_tui.method_views.topology.amdp_graph import get_amdp_graph, get_region_labels
from absrl_tui.method_views.topology.overlays import get_optimal_route, get_start_state
from absrl_tui.playback.run_snapshot import RunSnapshot
from absrl_tui.rendering.glyphs import get_action_glyph
from absrl_tui.rendering.layer import Layer
from absrl_tui.view_state.method_presenter import Overlay

MISLEADING_OPACITY = 0.4
# Optimal values that differ by at most this many units in the last place are ties.
TIE_TOLERANCE_ULPS = 4
DIRECTION_GLYPHS = "↑→↓←"


def find_misled_states(
    neighbors: NDArray[Any],
    optimal_directions: NDArray[Any],
    optimal_values: NDArray[Any],
    potentials: NDArray[Any],
) -> NDArray[np.bool_]:
    """Find the states from which the first potential change on every optimal route is negative.

    A route that ends or leaves the slice before the potential changes is not misled.

    Args:
        neighbors: The state reached in each direction, or -1. Shape (state_count, 4).
        optimal_directions: An optimal direction for each state, or -1.
        optimal_values: The optimal value of each state.
        potentials: The shaping potential of each state.
    """
    states = np.arange(len(neighbors))
    next_states = np.where(optimal_directions >= 0, neighbors[states, optimal_directions], -1)
    is_guided = (next_states < 0) | (optimal_directions[next_states] < 0)
    tolerance = TIE_TOLERANCE_ULPS * np.spacing(np.abs(optimal_values[next_states]))[:, None]
    is_optimal = (neighbors >= 0) & (
        np.abs(optimal_values[neighbors] - optimal_values[next_states][:, None]) <= tolerance
    )
    potential_changes = potentials[neighbors] - potentials[:, None]
    is_guided |= (is_optimal & (potential_changes > 0)).any(axis=1)
    is_level = is_optimal & (potential_changes == 0)
    # Search backward, breadth first, along optimal moves that keep the potential constant.
    frontier = np.flatnonzero(is_guided)
    while len(frontier):
        next_frontier = []
        for direction in range(len(DIRECTION_GLYPHS)):
            predecessors = neighbors[frontier, (direction + 2) % len(DIRECTION_GLYPHS)]
            predecessors = predecessors[
                (predecessors >= 0) & is_level[predecessors, direction] & ~is_guided[predecessors]
            ]
            is_guided[predecessors] = True
            next_frontier.append(predecessors)
        frontier = np.concatenate(next_frontier)
    return ~is_guided


def build_error_layer(snapshot: RunSnapshot) -> Layer | None:
    """Build a layer with each nonterminal state's potential minus its optimal value."""
    potentials = compute_state_potentials(snapshot)
    solution = snapshot.run.exact_solution
    if potentials is None or solution is None or (policy := solution.policy) is None:
        return None

    def build_layer() -> Layer:
        values = np.where(policy < 0, np.nan, potentials - solution.value)
        return Layer(
            values,
            colormap="signed",
            regions=get_region_labels(snapshot),
            focus_state=get_start_state(snapshot),
        )

    return snapshot.run.get_or_compute(
        "error", (get_amdp_graph(snapshot), snapshot.reader.status), build_layer
    )


def evaluate_misled_states(
    snapshot: RunSnapshot, potentials: NDArray[Any]
) -> NDArray[np.bool_] | None:
    """Return a mask of the states that `potentials` misleads, or None without a solved maze."""
    solution, slices = snapshot.run.exact_solution, snapshot.run.slices
    if solution is None or solution.policy is None or slices is None:
        return None
    direction_by_action = np.array(
        [
            *(
                DIRECTION_GLYPHS.find(get_action_glyph(name))
                for name in snapshot.world_spec.actions
            ),
            -1,
        ]
    )
    return find_misled_states(
        slices.neighbors, direction_by_action[solution.policy], solution.value, potentials
    )


def build_misleading_layer(snapshot: RunSnapshot) -> Layer | None:
    """Build a layer that marks the misled states over the potential and the optimal route."""

    def build_layer() -> Layer | None:
        if (potentials := compute_state_potentials(snapshot)) is None or (
            is_misled := evaluate_misled_states(snapshot, potentials)
        ) is None:
            return None
        return Layer(
            potentials,
            opacity=MISLEADING_OPACITY,
            regions=get_region_labels(snapshot),
            warning_mask=is_misled,
            paths=(StatePath(get_optimal_route(snapshot), "route", includes_other_slices=False),),
            legend_entries=(
                ("flag", f"misled, {is_misled.mean():.1%} of all"),
                ("route", "optimal"),
            ),
            focus_state=get_start_state(snapshot),
        )

    return snapshot.run.get_or_compute(
        "misleading", (get_amdp_graph(snapshot), snapshot.reader.status), build_layer
    )


ERROR = Overlay(
    "Abstraction error",
    build_error_layer,
    "Potential less exact value. An even offset does no harm; contrast does.",
)
MISLEADING = Overlay(
    "Misleading cells",
    build_misleading_layer,
    "Where every optimal route must next step down in potential.",
)
