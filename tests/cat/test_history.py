import pytest

import absrl
from absrl.cat.history import History, Merge
from absrl.record.reader import RunReader


@pytest.fixture(scope="module")
def recorded_run(tmp_path_factory):
    """The result of a run that splits and merges, and the history read from its directory."""
    run_directory = tmp_path_factory.mktemp("run")
    result = absrl.run("taxi_5", "cat", out=run_directory)
    return result, History(RunReader(run_directory))


def test_history_replays_every_split_and_merge(recorded_run):
    result, history = recorded_run

    edits = [history.edit(edit_index) for edit_index in range(history.tree.edits)]

    assert history.corruption_error is None
    assert any(isinstance(edit, Merge) for edit in edits)
    for edit in edits:
        count_before = history.tree.as_of(edit.edit_index).leaf_count
        count_after = history.tree.as_of(edit.edit_index + 1).leaf_count
        assert count_after - count_before == (1 - edit.leaf_count if isinstance(edit, Merge) else 1)
    assert history.tree.leaf_count == result.tree.leaf_count == result.summary.abstract_states


def test_final_leaf_values_match_result_policy(recorded_run):
    result, history = recorded_run
    has_action = result.policy >= 0

    greedy_actions = history.get_leaf_values_at(result.summary.steps_total).q.argmax(axis=1)

    leaves = history.tree.find_leaves(result.coordinates[has_action])
    assert (greedy_actions[leaves] == result.policy[has_action]).all()


def test_recording_does_not_change_episodes(recorded_run):
    result, _ = recorded_run

    assert absrl.run("taxi_5", "cat").episodes.tobytes() == result.episodes.tobytes()
