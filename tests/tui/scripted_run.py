"""A small scripted TOPOLOGY run. It uses no learner, so tuning one does not affect these tests."""

from dataclasses import replace

import numpy as np

from absrl.record.format import EPISODE_DTYPE, RunHeader, Summary
from absrl.record.world_spec_codec import encode_world_spec
from absrl.record.writer import RunWriter
from absrl.worlds.grid.world import create_grid_world
from absrl.worlds.map_formats.reader import parse_maze

MAZE_TEXT = """\
S...#....F
....#.....
..........
....#.....
#.####.###
....#.....
....#..#..
.......#.G
"""
TASK_DESCRIPTION = "Collect the flag, and then reach the goal."
GAMMA = 0.9
EXPLORATION_EPISODE_COUNT, EXPLORATION_EPISODE_LENGTH, LEARNING_EPISODE_COUNT = 6, 50, 24
EXPLORATION_STEP_COUNT = EXPLORATION_EPISODE_COUNT * EXPLORATION_EPISODE_LENGTH
OPTIMAL_STEPS = 26  # 13 to the flag through the upper door, and 13 from there to the goal.
SWEEP_COUNT = 3


class ScriptedRunWriter:
    """Writes a run one stage at a time. Until `close`, readers see it as still running.

    The agent follows the optimal policy ε-greedily, with ε decaying from `initial_epsilon`.
    """

    def __init__(self, run_directory, method="topology", name="rooms", seed=0, initial_epsilon=0.6):
        world = create_grid_world(parse_maze(MAZE_TEXT, source=f"{name}.txt"))
        self.run_directory, self.spec, self.table = run_directory, world.view, world.table
        self.spec = replace(self.spec, description=TASK_DESCRIPTION)
        self.rng, self.initial_epsilon = np.random.default_rng(seed), initial_epsilon
        self.step = self.episode_count = 0
        stages = ("explore", "embed", "cluster", "solve", "learn")
        self.header = RunHeader(
            world=name,
            method=method,
            preset="default",
            seed=seed,
            stages=stages,
            chosen={},
            settings={"gamma": GAMMA},
        )
        self.writer = RunWriter(run_directory, self.header)
        self.writer.write_event("world", 0, *encode_world_spec(self.spec))
        self._write_exact_solution()
        row, column, flag = self.spec.coordinates.T
        self.regions = (4 * flag + 2 * (row > 4) + (column > 4)).astype(np.int32)
        self.potential = np.array([10.0, 40, 0, 20, 50, 60, 55, 90, 0])

    def write_event(self, kind, arrays=None, **data):
        self.writer.write_event(kind, self.step, data, arrays)

    def _write_exact_solution(self):
        """Solve the maze by value iteration, and write the `exact` event."""
        table, value = self.table, np.zeros(self.spec.state_count)
        for _ in range(60):
            self.q_values = np.where(
                table.action_mask, table.reward + GAMMA * value[table.next_state], -np.inf
            )
            self.q_values[table.outcome_flags == 1] = -1000  # The goal without the flag.
            value = np.where(table.action_mask.any(1), self.q_values.max(1), 0)
        self.q_values[~table.action_mask] = -np.inf
        self.policy = np.where(table.action_mask.any(1), self.q_values.argmax(1), -1)
        path = [table.start_states[0]]
        while self.policy[path[-1]] >= 0:
            path.append(table.next_state[path[-1], self.policy[path[-1]]])
        self.optimal_path = np.array(path)
        arrays = {
            "value": value.astype(np.float32),
            "policy": self.policy,
            "route": self.optimal_path,
        }
        self.write_event(
            "exact", arrays, optimal_steps=OPTIMAL_STEPS, optimal_return=9976, optimal_success=1
        )

    def _write_episode(self, phase, state, epsilon, max_steps):
        """Write an ε-greedy episode from `state`, and return the states that it enters."""
        table, rows, outcome = self.table, [(state, -1, 0.0, 0)], 0
        while len(rows) <= max_steps and not outcome:
            safe_actions = np.flatnonzero(
                table.action_mask[state] & (table.outcome_flags[state] == 0)
            )
            action = (
                self.rng.choice(safe_actions) if self.rng.random() < epsilon else self.policy[state]
            )
            reward, outcome = table.reward[state, action], table.outcome_flags[state, action]
            state = table.next_state[state, action]
            rows.append((state, action, reward, outcome))
        trajectory = dict(
            zip(
                ("state", "action", "reward", "outcome"),
                map(np.array, zip(*rows, strict=True)),
                strict=True,
            )
        )
        trajectory["outcome"] = trajectory["outcome"].astype(np.uint8)
        first_step, self.step, self.episode_count = (
            self.step,
            self.step + len(rows) - 1,
            self.episode_count + 1,
        )
        flags = self.spec.coordinates[state, 2]
        row = (
            self.episode_count,
            phase,
            len(rows) - 1,
            trajectory["reward"].sum(),
            outcome > 1,
            self.step,
            0,
            flags,
            8,
        )
        self.writer.write_episodes(np.array([row], EPISODE_DTYPE))
        self.write_event("trail", trajectory, first_step=first_step)
        return trajectory["state"][1:]

    def write_exploration(self):
        self.write_event("stage", name="explore")
        visits = np.zeros(self.spec.state_count, np.int64)
        for episode in range(EXPLORATION_EPISODE_COUNT):
            np.add.at(
                visits,
                self._write_episode(
                    "explore", self.optimal_path[4 * episode], 1, EXPLORATION_EPISODE_LENGTH
                ),
                1,
            )
            if episode % 2:
                self.write_event("visits", {"visits": visits})
        return self

    def write_abstraction(self):
        """Write the embed, cluster and solve stages."""
        self.write_event("stage", name="embed")
        for round_index, scale in enumerate((97, 23)):
            colors = (self.spec.coordinates * scale + 30).astype(np.uint8)
            self.write_event("embedding", {"colour": colors}, round=round_index, rounds=1)
        self.write_event("stage", name="cluster")
        self.write_event("partition", {"abstract_state": self.regions}, how="connected")
        self.write_event("stage", name="solve")
        values = self.potential[:-1]
        amdp = {
            "source": np.array([0, 0, 1, 5, 7]),
            "target": np.array([1, 2, 5, 7, -1]),
            "values": np.array(
                [np.where(values >= min_value, values, np.nan) for min_value in (90, 40, 0)]
            ),
            "reward": np.full(5, -1.0),
            "duration": np.full(5, 3.0),
            "sweep": np.arange(1, SWEEP_COUNT + 1),
            "potential": self.potential,
            "route": np.array([0, 1, 5, 7]),
        }
        self.write_event("amdp", amdp)
        return self

    def write_learning(self):
        self.write_event("stage", name="learn")
        visits = np.zeros(self.spec.state_count, np.int64)
        for episode in range(LEARNING_EPISODE_COUNT):
            epsilon = self.initial_epsilon * max(1 - episode / 16, 0)
            np.add.at(visits, self._write_episode("learn", self.optimal_path[0], epsilon, 500), 1)
            if episode % 6 == 0:
                visited = np.flatnonzero(visits)
                shaped_q_values = (self.q_values - self.potential[self.regions, None])[visited]
                self.write_event(
                    "q",
                    {"state": visited, "q": shaped_q_values, "visits": visits[visited]},
                    initial=0.0,
                    epsilon=0.1,
                )
                self.write_event("score", greedy_steps=OPTIMAL_STEPS + 2 * (episode < 18))
        return self

    def write_result(self):
        """Write the final policy and the summary, close the run, and return its directory."""
        self.write_event("result", {"policy": self.policy, "route": self.optimal_path})
        header_fields = self.header.model_dump(include={"world", "method", "preset", "seed"})
        summary = Summary(
            **header_fields,
            states=self.spec.state_count,
            abstract_states=8,
            judged_by="optimal",
            solved=True,
            steps_to_solve=self.step - 5 * OPTIMAL_STEPS,
            steps_total=self.step,
            steps_explore=EXPLORATION_STEP_COUNT,
            episodes=self.episode_count,
            success_rate=1,
            greedy_steps=OPTIMAL_STEPS,
            optimal_steps=OPTIMAL_STEPS,
            greedy_success=1,
            optimal_success=1,
            seconds={},
        )
        self.writer.write_summary(summary)
        return self.close()

    def close(self):
        self.writer.close()
        return self.run_directory


def write_scripted_run(run_directory, **options):
    """Write a complete run with `ScriptedRunWriter(**options)`, and return its directory."""
    return (
        ScriptedRunWriter(run_directory, **options)
        .write_exploration()
        .write_abstraction()
        .write_learning()
        .write_result()
    )
