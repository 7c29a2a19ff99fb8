import pytest

from absrl.record.reader import RunReader
from absrl_tui.method_views.topology.view import _build_step_fields
from absrl_tui.playback.playback_run import PlaybackRun
from absrl_tui.playback.run_snapshot import Playhead, RunSnapshot


@pytest.mark.parametrize("terminal_potential", [True, False])
def test_terminal_shaping_reward_matches_learner_update(make_real_run, terminal_potential):
    reader = RunReader(
        make_real_run("uniform-paper", episodes=2, terminal_potential=terminal_potential)
    )
    terminal_step = int(reader.episodes["total_steps"][0])
    snapshot = RunSnapshot(PlaybackRun(reader, {}), Playhead(terminal_step))

    actual = float(dict(_build_step_fields(snapshot))["shaping"].replace("−", "-").replace(",", ""))

    assert actual == pytest.approx(snapshot.update.shaping, rel=0.01)
