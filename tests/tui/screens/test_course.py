"""Each lesson's claims hold for the seed that the home screen runs."""

import absrl
from absrl_tui.screens.home.catalog import COURSE


def run_lesson(lesson_number):
    requests = COURSE[lesson_number - 1].requests
    results = [
        absrl.run(request.world, method=request.method, seed=request.seed, **request.settings)
        for request in requests
    ]
    assert all(result.summary.solved for result in results)
    return results


def get_steps_to_solve(result):
    return result.summary.steps_to_solve


def test_flat_learning_lesson_finds_shortest_route():
    assert run_lesson(1)[0].summary.greedy_steps == 9


def test_shaping_lesson_step_ratios_match_text():
    shaped, flat = run_lesson(2)
    assert 1.8 < get_steps_to_solve(flat) / get_steps_to_solve(shaped) < 3
    assert 3 * get_steps_to_solve(
        absrl.run(COURSE[1].world, method="sweeping")
    ) < get_steps_to_solve(shaped)


def test_regions_lesson_topology_beats_uniform():
    topology, uniform = run_lesson(3)
    assert topology.summary.abstract_states == uniform.summary.abstract_states == 4
    assert 1.5 * get_steps_to_solve(topology) < get_steps_to_solve(uniform)


def test_tree_lesson_ends_with_few_leaves():
    assert 1 < run_lesson(4)[0].summary.abstract_states <= 5


def test_distractor_lesson_tree_ignores_irrelevant_variable():
    tree, flat = run_lesson(5)
    cells = tree.coordinates[:, :2]
    leaves = {(*cell, leaf) for cell, leaf in zip(cells.tolist(), tree.partition, strict=True)}
    assert len(leaves) == len(set(map(tuple, cells.tolist())))
    assert 10 * get_steps_to_solve(tree) < get_steps_to_solve(flat)
