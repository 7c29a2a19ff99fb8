"""Writers of small scripted CAT+RL runs. No learner runs, so tuning one affects no test."""

import numpy as np

from absrl.cat.events import (
    UNSTABLE_LEAF_DTYPE,
    CandidateEvaluation,
    FinalTreeEvent,
    FringeEvent,
    LeavesEvent,
    RefinementEvent,
    make_edit_table,
)
from absrl.cat.tree import MERGE, Tree
from absrl.record.events import FinalPolicyEvent, QValuesEvent, StageEvent, TrajectoryEvent
from absrl.record.format import EPISODE_DTYPE, RunHeader, Summary
from absrl.record.world_spec_codec import encode_world_spec
from absrl.record.writer import RunWriter
from absrl.worlds.base import Body, Variable, WorldSpec
from absrl.worlds.grid.world import create_grid_world
from absrl.worlds.map_formats.reader import parse_maze

OFFICE_MAZE = """\
rules: office

S....C
......
..##..
......
M....G
"""
ROW, COL, COFFEE, MAIL = range(4)
# A round is a list of (node, variable, threshold). Nodes are numbered in order of creation.
OFFICE_ROUNDS = [
    [(0, COFFEE, 1)],  # 1: coffee = 0, 2: coffee = 1
    [(1, COL, 3)],  # 3: col 0–2, 4: col 3–5
    [(2, ROW, 3), (4, ROW, 1)],  # 5: row 0–2, 6: row 3–4; 7: row = 0, 8: row 1–4
    [(6, COL, 5)],  # 9: col 0–4, 10: col = 5
]
EPISODE_STEP_COUNT = 6
ACTION_NAMES = ("up", "right", "down", "left")
LOW_ERROR_COUNTS, HIGH_ERROR_COUNTS = [2, 5, 3, 1] + [0] * 12, [0] * 12 + [1, 2, 4, 2]


def write_run(
    run_directory,
    world_spec,
    rounds,
    trajectory,
    has_initial_round=False,
    method="cat",
    route=None,
    leaf_penalty=None,
):
    """Write a run in which an episode along `trajectory` follows each of `rounds`.

    A leaf's best action is its index modulo 4. With `leaf_penalty`, rounds have candidate
    evaluations. Without it they have rankings of unstable leaves, as under the paper preset.
    """
    preset = "default" if leaf_penalty or method != "cat" else "paper"
    identity = {"world": world_spec.name, "method": method, "preset": preset, "seed": 0}
    writer = RunWriter(
        run_directory, RunHeader(**identity, stages=("learn",), chosen={}, settings={"gamma": 0.9})
    )
    tree, step = Tree(world_spec.variables), 0

    def write_event(event):
        writer.write_event(event.kind, step, *event.to_parts())

    writer.write_event("world", 0, *encode_world_spec(world_spec))
    write_event(StageEvent(name="learn"))
    for round_index, edits in enumerate(rounds if has_initial_round else [[], *rounds]):
        if edits:
            write_event(
                _apply_round(
                    tree, edits, round_index, has_initial_round and round_index == 0, leaf_penalty
                )
            )
        write_event(_make_values_event(world_spec, tree, method))
        # The fringe has value 10 in columns 0–2, and value 20 in columns 3–4.
        if leaf_penalty:
            low, high = np.array([[[0.0, 0, 0, 0], [0, 3, 0, 0]], [[5, 3, 2, 2], [5, 5, 2, 2]]])
            write_event(
                FringeEvent(
                    low=low, high=high, value=np.array([10.0, 20]), relevant=np.ones(4, bool)
                )
            )
        step += EPISODE_STEP_COUNT
        write_event(
            TrajectoryEvent(
                first_step=step - EPISODE_STEP_COUNT, **_make_trajectory(world_spec, trajectory)
            )
        )
        row = (
            round_index + 1,
            "learn",
            EPISODE_STEP_COUNT,
            -6,
            round_index > 0,
            step,
            0,
            0,
            tree.leaf_count,
        )
        writer.write_episodes(np.array([row], EPISODE_DTYPE))
    write_event(
        FinalTreeEvent(
            splits=tree.get_edit_table(), q=np.zeros((len(tree), len(world_spec.actions)))
        )
    )
    write_event(FinalPolicyEvent(route=route and _make_trajectory(world_spec, route)["state"]))
    results = {"steps_total": step, "steps_explore": 0, "episodes": round_index + 1, "seconds": {}}
    results |= {"solved": False, "steps_to_solve": None, "success_rate": 0.75}
    results |= {
        "judged_by": "optimal",
        "states": world_spec.state_count,
        "abstract_states": tree.leaf_count,
    }
    writer.write_summary(Summary(**identity, **results))
    writer.close()
    return run_directory


def _apply_round(tree, edits, round_index, is_initial, leaf_penalty):
    """Apply `edits` to `tree`, and return a refinement event with scripted evidence."""
    table = make_edit_table(len(edits), len(tree.variables))
    table["node"], table["variable"], table["cuts"][:, 0] = zip(*edits, strict=True)
    table["score"], table["action"] = 900 / np.arange(1, len(edits) + 1), -1 if is_initial else 1
    table["score"][table["variable"] == MERGE] = 0.25
    table["td_range"], table["histogram"] = (-40, 25), (LOW_ERROR_COUNTS, HIGH_ERROR_COUNTS)
    table["variable_scores"], table["variable_scores"][:, 2:3] = 0.1, np.nan
    table["variable_scores"][np.arange(len(edits)), table["variable"]] = 0.8
    unsplit_leaves = np.setdiff1d(tree.leaves(), table["node"])[:1]
    unstable_leaves = [
        *zip(table["node"], table["score"], strict=True),
        *((leaf, 30) for leaf in unsplit_leaves),
    ]
    loss_before = 12 / (round_index - 1) if round_index > 1 else None
    tree.apply_edits(table)
    return RefinementEvent(
        initial=is_initial,
        episode=round_index,
        success=0.5,
        measure="scatter",
        splits=table,
        unstable=np.array(
            [] if leaf_penalty else [(*row, 20) for row in unstable_leaves], UNSTABLE_LEAF_DTYPE
        ),
        trial=leaf_penalty
        and CandidateEvaluation(
            price=leaf_penalty, episodes=5, loss=12 / round_index, loss_before=loss_before
        ),
    )


def _make_values_event(world_spec, tree, method):
    rows = tree.leaves() if method == "cat" else np.arange(world_spec.state_count)
    q = np.zeros((len(rows), len(world_spec.actions)), np.float32)
    q[np.arange(len(rows)), rows % 4] = 10 * (rows + 1)
    common_fields = {"q": q, "visits": rows + 1.0, "epsilon": 0}
    if method == "cat":
        return LeavesEvent(node=rows, dispersion=rows / 2, exploring=False, **common_fields)
    return QValuesEvent(state=rows, initial=0, **common_fields)


def _make_trajectory(world_spec, trajectory):
    """Return the trajectory columns of moving right through the points in `trajectory`."""
    row_count = len(trajectory)
    columns = {"action": np.array([-1] + [1] * (row_count - 1)), "reward": np.full(row_count, -1.0)}
    columns |= {"outcome": np.zeros(row_count, np.uint8), "state": np.zeros(row_count, int)}
    if world_spec.coordinates is None:
        return columns | {"point": np.array(trajectory, float)}
    return columns | {
        "state": np.array([world_spec.coordinates.tolist().index([*point]) for point in trajectory])
    }


def write_office_run(run_directory, method="cat", route=None):
    """Write a run in the office maze with OFFICE_ROUNDS, the first of which is initial."""
    world_spec = create_grid_world(parse_maze(OFFICE_MAZE, source="office.txt")).view
    trajectory = [(0, col, int(col == 5), 0) for col in range(6)] + [(1, 5, 1, 0)]
    return write_run(
        run_directory,
        world_spec,
        OFFICE_ROUNDS,
        trajectory,
        has_initial_round=True,
        method=method,
        route=route,
    )


def write_merging_run(run_directory):
    """Write a run in which three leaves merge, and the root's other child is split again."""
    world_spec = create_grid_world(parse_maze(OFFICE_MAZE, source="office.txt")).view
    rounds = [
        [(0, COL, 5), (1, ROW, 1), (4, ROW, 3), (2, ROW, 2)],  # 1: col 0–4, 2: col = 5
        [(1, MERGE, np.nan), (2, MERGE, np.nan), (2, COFFEE, 1)],  # 9: coffee = 0, 10: coffee = 1
    ]
    trajectory = [(0, col, int(col == 5), 0) for col in range(6)] + [(1, 5, 1, 0)]
    return write_run(
        run_directory, world_spec, rounds, trajectory, route=trajectory, leaf_penalty=0.5
    )


def write_taxi_run(run_directory):
    """Write a taxi run whose node 1 has the passenger at depots 1–3. It delivers to depot 2."""
    world_spec = create_grid_world(parse_maze("rules: taxi\nD.D\n...\nD.D", source="taxi.txt")).view
    trajectory = [
        (1, 1, 0, 1),
        (1, 0, 0, 1),
        (0, 0, 0, 1),
        (0, 0, 4, 1),
        (0, 1, 4, 1),
        (0, 2, 4, 1),
    ]
    trajectory += [(0, 2, 1, 1)]
    return write_run(
        run_directory,
        world_spec,
        [[(0, 2, 3)], [(1, 3, 2)], [(2, 2, 4)]],
        trajectory,
        route=trajectory,
    )


def make_pond_spec():
    variables = [Variable(name, 0, 100, integer=False) for name in ("x", "y")]
    variables += [Variable(name, -100, 100, integer=False) for name in ("food dx", "food dy")]
    bodies = Body("agent", "blue", 8, (0,), (1,)), Body("food", "green", 8, (0, 2), (1, 3))
    return WorldSpec("pond", "water", tuple(variables), ACTION_NAMES, 6, 0.9, True, bodies=bodies)


def write_pond_run(run_directory):
    """Write a continuous run with bodies: the agent moves right, toward food at (80, 30)."""
    world_spec = make_pond_spec()
    trajectory = [(x, 70, 80 - x, -40) for x in range(10, 80, 10)]
    rounds = [[(0, 2, 0.0)], [(2, 3, -20.0)], [(3, 0, 45.0)]]
    return write_run(run_directory, world_spec, rounds, trajectory)


def write_chain_run(
    run_directory, method="cat", state_count=20, rounds=([(0, 0, 8)], [(2, 0, 15)])
):
    """Write a run in a finite world with one variable and no grid."""
    variables = (Variable("state", 0, state_count - 1),)
    coordinates = np.arange(state_count)[:, None]
    world_spec = WorldSpec(
        "chain", "gym", variables, ACTION_NAMES, 6, 0.9, True, coordinates=coordinates
    )
    return write_run(
        run_directory, world_spec, rounds, [(state,) for state in range(7)], method=method
    )


def make_halving_rounds(depth):
    """Make `depth` rounds that each halve every leaf of a chain of 2 ** `depth` states."""
    rounds = []
    for level in range(depth):
        width = 2 ** (depth - level)
        rounds.append(
            [(2**level - 1 + index, 0, index * width + width // 2) for index in range(2**level)]
        )
    return rounds
