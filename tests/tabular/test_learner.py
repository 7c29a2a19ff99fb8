"""Behavior that both tabular learners share."""

import numpy as np
import pytest

import absrl
from absrl.record.events import TrajectoryEvent
from absrl.record.reader import RunReader
from absrl.worlds.base import TERMINATED
from tests.helpers import make_maze_env


@pytest.mark.parametrize("method", ["sweeping", "topology", "q"])
def test_recorded_updates_match_shaped_td_targets(tmp_path, method):
    result = absrl.run("four_rooms", method, out=tmp_path, step_limit=1200)

    reader, gamma = RunReader(tmp_path), result.view.discount
    potentials = np.zeros(result.view.state_count) if result.potential is None else result.potential
    update_count = 0
    for header in reader.get_event_headers(TrajectoryEvent):
        trajectory = reader.read_event(TrajectoryEvent, header)
        for row in range(1, len(trajectory.state)):
            if update := trajectory.get_update(row):
                potential, next_potential = potentials[trajectory.state[row - 1 : row + 1]]
                discount = 0 if trajectory.outcome[row] & TERMINATED else gamma
                shaping_reward = discount * next_potential - potential
                target = trajectory.reward[row] + update.shaping + discount * update.next_value
                assert update.discount == pytest.approx(discount)
                assert update.shaping == pytest.approx(shaping_reward, abs=0.01)
                assert update.after == pytest.approx(target, abs=0.01)
                update_count += 1
    assert update_count > 100


@pytest.mark.parametrize("learner", ["sweeping", "q"])
@pytest.mark.parametrize("offset", [-1000, -450, 1000])
def test_learner_solves_maze_when_potential_has_constant_offset(learner, offset):
    world = make_maze_env("rules: wumpus\nS..\n.H.\n..G")

    for potential in (np.zeros(world.view.state_count), absrl.optimal_values(world)):
        assert absrl.learn(world, potential + offset, learner=learner).summary.solved
