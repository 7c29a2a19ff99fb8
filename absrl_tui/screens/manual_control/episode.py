"""An episode that the user controls, in a copy of a run's world. It does not affect the run."""

from typing import NamedTuple

import numpy as np

from absrl.record.format import Arrays
from absrl.worlds.base import TRUNCATED, FeatureIndex, World
from absrl_tui.playback.playback_run import PlaybackRun
lazy from absrl.worlds.gymnasium.rendering import render_minigrid_state

NO_ACTION = NO_STATE = -1


class Transition(NamedTuple):
    """One row of a trajectory. The first row is the initial state, with `NO_ACTION`."""

    state: int
    """The resulting state's index in the run's record, or -1 if the run never visited it."""
    action: int
    reward: float
    outcome: int
    point: tuple[float, ...]
    """The resulting state's features."""


class ManualEpisode:
    """Steps a world with the user's actions, and supports undo by replaying them."""

    def __init__(self, world: World, run: PlaybackRun, start_state: int | None, seed: int) -> None:
        """Reset `world`. `start_state` is an index in the run's record, matched by its features.

        It is ignored if it is None, or if the world cannot be restarted from a given state.
        """
        self._world = world
        self._recorded_spec = run.world_spec
        self._seed = seed
        self._lookup_recorded_states = run.state_lookup
        self._start_state = self._state = NO_STATE
        world_features, recorded_features = world.view.coordinates, run.world_spec.coordinates
        if start_state is not None and world.view.restartable and world_features is not None:
            assert recorded_features is not None
            start_features = recorded_features[[start_state]]
            self._start_state = int(FeatureIndex(world_features).find_rows(start_features)[0])
        self._reset_episode()

    @property
    def step_count(self) -> int:
        return len(self.transitions) - 1

    @property
    def total_reward(self) -> float:
        return sum(transition.reward for transition in self.transitions)

    @property
    def outcome(self) -> int:
        """The outcome flags of the last step, which are 0 until the episode ends."""
        return self.transitions[-1].outcome

    @property
    def is_deterministic(self) -> bool:
        """Whether the world has deterministic transitions and a single start state."""
        table = self._world.table
        return self._world.view.deterministic and table is not None and len(table.start_states) == 1

    def build_trajectory(self) -> Arrays:
        """Return one array for each `Transition` field.

        For a MiniGrid without a fixed layout, `colors` and `symbols` hold the current grid.
        """
        columns = zip(*self.transitions, strict=True)
        trajectory = {
            name: np.array(column) for name, column in zip(Transition._fields, columns, strict=True)
        }
        has_no_layout = self._recorded_spec.maze is None and self._recorded_spec.codec is not None
        if has_no_layout and (grid := render_minigrid_state(self._world.dynamics)):
            trajectory["colors"], trajectory["symbols"] = (np.array([part]) for part in grid)
        return trajectory

    def is_action_valid(self, action: int) -> bool:
        return not self.outcome and bool(self._world.dynamics.is_open(self._state, action))

    def take_action(self, action: int) -> None:
        """Step the world, and truncate the episode at the recorded world's step limit."""
        self._state, reward, outcome = self._world.dynamics.step(self._state, action, self._rng)
        if not outcome and self.step_count + 1 >= self._recorded_spec.max_steps > 0:
            outcome = TRUNCATED
        self._record_transition(action, float(reward), int(outcome))

    def rewind_to_step(self, step_count: int) -> None:
        """Keep only the first `step_count` steps, by replaying their actions with the same seed."""
        actions = [transition.action for transition in self.transitions[1:][:step_count]]
        self._reset_episode()
        for action in actions:
            self.take_action(action)

    def restart_with_new_seed(self) -> None:
        self._seed += 1
        self._reset_episode()

    def _reset_episode(self) -> None:
        self._rng = np.random.default_rng(self._seed)
        sampled_state = self._world.dynamics.reset(self._rng)
        self._state = sampled_state if self._start_state < 0 else self._start_state
        self.transitions: list[Transition] = []
        self._record_transition(NO_ACTION, 0.0, 0)

    def _record_transition(self, action: int, reward: float, outcome: int) -> None:
        variable_indices = range(len(self._recorded_spec.variables))
        point = tuple(
            self._world.dynamics.observe(self._state, index) for index in variable_indices
        )
        lookup_states = self._lookup_recorded_states
        state = lookup_states(np.array([point]))[0] if lookup_states else 0
        self.transitions.append(Transition(int(state), action, reward, outcome, point))
