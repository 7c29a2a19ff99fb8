"""A method's interface to its run: running kernels on the world, and recording events.

A method is a function `run(session, settings) -> Learner`. The run ends when it returns, which it
must do soon after `session.is_finished` becomes true.
"""

import zlib
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray

from absrl.core.callbacks import CallbackList
from absrl.core.episode_logger import EpisodeLogger
from absrl.core.learner import Learner
from absrl.core.state_indexer import StateEnumeration
from absrl.core.stopping import StoppingCriterion
from absrl.kernels.jit import specialize_kernel
from absrl.kernels.python_env import EnvAdapter
from absrl.kernels.stepping import MAX_ROWS_PER_STEP, Env, EnvState, has_room
from absrl.record.checkpoint import Checkpoint
from absrl.record.events import StageEvent, StageProgressEvent
from absrl.record.schema import Event
from absrl.worlds.base import World

UNLIMITED = 2**62


class Session:
    """One run of one method. States are indexed from 0 in order of first visit."""

    def __init__(
        self,
        world: World,
        seed: int,
        episode_logger: EpisodeLogger,
        callbacks: CallbackList,
        stopping_criterion: StoppingCriterion,
        *,
        allow_enumeration: bool = False,
        inherited: Checkpoint | None = None,
        abstraction: str | None = None,
        stage_cache: dict[Hashable, Any] | None = None,
    ) -> None:
        self.task = world.view.to_task_info()
        self.inherited = inherited
        """The checkpoint of a previous run of this method. Its states keep their indices."""
        self.abstraction = abstraction
        """The text of the abstraction file to start from."""
        self._seed = seed
        self._episode_logger = episode_logger
        self._callbacks = callbacks
        self._stopping_criterion = stopping_criterion
        self._state_indexer = indexer = episode_logger.state_indexer
        self._adapter = EnvAdapter(world.dynamics, world.view, indexer.insert_function)
        self._enumeration = (
            StateEnumeration(world, indexer, episode_logger.cursor) if allow_enumeration else None
        )
        self._stage_cache = stage_cache if inherited is None and abstraction is None else None
        self._rngs: dict[str, np.random.Generator] = {}
        if inherited is not None:
            indexer.load_inherited_states(inherited.points, inherited.open_moves)

    @property
    def is_finished(self) -> bool:
        """Whether the run may take no more steps."""
        return self._stopping_criterion.is_finished

    @property
    def step_count(self) -> int:
        return self._episode_logger.step_count

    @property
    def episodes(self) -> NDArray[np.void]:
        """The finished episodes of all phases, with the columns of episodes.csv."""
        return self._episode_logger.episode_table.rows

    @property
    def learning_episode_count(self) -> int:
        return self._episode_logger.learning_episode_count

    @property
    def visited_state_count(self) -> int:
        return len(self._state_indexer)

    @property
    def state_features(self) -> NDArray[Any]:
        """The variables of each visited state, with shape (state_count, variable_count)."""
        return self._state_indexer.visited.features[: self.visited_state_count]

    @property
    def action_masks(self) -> NDArray[np.bool_]:
        """The valid actions observed in each state, with shape (state_count, action_count)."""
        return self._state_indexer.visited.action_masks[: self.visited_state_count]

    @property
    def is_recording(self) -> bool:
        """Whether the run is written to disk. If not, events for playback can be skipped."""
        return self._callbacks.recorder.is_writing

    def listing(self) -> StateEnumeration:
        """Return access to all of the world's states, including unvisited ones.

        Raises:
            PermissionError: The run has neither the paper preset, nor
                `Settings.needs_state_enumeration`, nor a stage supplied by the user.
        """
        if self._enumeration is None:
            raise PermissionError(
                "session.listing() needs preset=paper, Settings.needs_state_enumeration or a "
                "user-supplied stage"
            )
        return self._enumeration

    def get_rng(self, purpose: str) -> np.random.Generator:
        """Return the generator for `purpose`, which seeds it together with the run's seed.

        With separate streams, one stage's settings do not change another stage's random draws.
        """
        if purpose not in self._rngs:
            self._rngs[purpose] = np.random.default_rng([self._seed, zlib.crc32(purpose.encode())])
        return self._rngs[purpose]

    def record(self, event: Event, points: NDArray[Any] | None = None) -> None:
        """Record `event` at the current step.

        Its states are learner states, or else rows of `points`, an array of state features that
        may include unvisited states.
        """
        self._callbacks.record_event(event, points)

    def report_progress(self, fraction: float) -> None:
        """Report the completed `fraction` of a long stage that takes no steps."""
        self.record(StageProgressEvent(fraction=fraction))
        self._callbacks.report_progress(fraction)

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        """Record and time the block as the stage `name`, and flush the trajectory at its end."""
        self.record(StageEvent(name=name))
        with self._callbacks.stage_timer.time_stage(name):
            self._callbacks.report_progress()
            yield
            self._callbacks.flush_if_due(is_last=True)

    def run_cached_stage[Value](
        self, stage: str, key: Hashable, compute: Callable[[], Value]
    ) -> Value:
        """Return `compute()`, run as `stage`, or the cached result from another run of a sweep.

        A cache hit needs the same `stage`, seed and `key`, and adds the stage's episodes, states
        and seconds to this run. `compute` must precede learning and may only take exploration
        steps. Its result must not be mutated.
        """
        cache, cache_key = self._stage_cache, (stage, self._seed, key)
        seconds = self._callbacks.stage_timer.seconds
        previous_step_count = self.step_count
        if cache is not None and cache_key in cache:
            value, episodes, states, seconds[stage] = cache[cache_key]
            self._episode_logger.append_cached_episodes(episodes)
            if len(episodes):
                self._state_indexer.restore_states(*states)
        else:
            previous_episode_count = len(self.episodes)
            with self.stage(stage):
                value = compute()
                self.truncate_episode()
            if cache is not None:
                episodes = self.episodes[previous_episode_count:].copy()
                states = self._state_indexer.copy_states() if len(episodes) else None
                cache[cache_key] = (value, episodes, states, seconds[stage])
        evaluation = self._callbacks.evaluation_callback
        if evaluation is not None and self.step_count > previous_step_count:
            evaluation.schedule.start_step = self.step_count
        return value

    def truncate_episode(self) -> None:
        """Truncate the episode in progress, if there is one."""
        self._episode_logger.truncate_episode()

    def play(
        self,
        loop: Callable[..., Any],
        *arguments: Any,
        learner: Learner | None = None,
        phase: str = "learn",
        episodes: int = UNLIMITED,
        steps: int = UNLIMITED,
        cap: int = UNLIMITED,
        capacity: int | None = None,
    ) -> None:
        """Call the kernel `loop(env, rng, *arguments)` repeatedly, with callbacks between calls.

        It returns when a limit below is reached, when the run `is_finished`, or when the kernel
        returns while `has_room(env)` is still true.

        Args:
            loop: A `@kernel` function.
            arguments: The kernel's remaining arguments.
            learner: The learner to evaluate and to check for convergence.
            phase: "explore", "learn" or "evaluate". It also selects the random generator.
            episodes: The maximum number of episodes to finish.
            steps: The maximum number of steps to take.
            cap: The step count at which to truncate an episode, if less than the task's limit.
            capacity: The row count of the kernel's per-state tables. The call returns when fewer
                than two rows are unused.
        """
        logger, indexer = self._episode_logger, self._state_indexer
        callbacks, stopping = self._callbacks, self._stopping_criterion
        cursor, rng = logger.cursor, self.get_rng(phase)
        logger.enter_phase(phase, learner)
        cursor["max_episode_steps"] = min(cap, self.task.max_steps)
        max_step_count = min(self.step_count + steps, stopping.max_step_count)
        capacity = UNLIMITED if capacity is None else capacity
        remaining_episodes = episodes
        compiled_loop = None
        with self._adapter.open_dynamics(rng) as (dynamics, pending_signals):
            while remaining_episodes > 0 and self.step_count < max_step_count:
                required_capacity = self.visited_state_count + MAX_ROWS_PER_STEP
                if self.is_finished or pending_signals or required_capacity > capacity:
                    break
                indexer.ensure_capacity(required_capacity)
                env = Env(EnvState(dynamics, logger.log, indexer.visited))
                compiled_loop = compiled_loop or specialize_kernel(loop, env, rng, *arguments)

                # The kernel pauses at the next convergence check, evaluation or full buffer.
                batch_episodes = remaining_episodes
                if phase == "learn":
                    batch_episodes = min(batch_episodes, stopping.episodes_until_check)
                pause_step = callbacks.next_evaluation_step if learner else UNLIMITED
                cursor["max_episode_count"] = min(batch_episodes, len(logger.log.episode_summaries))
                cursor["max_step_count"] = min(max_step_count, max(pause_step, self.step_count + 1))
                cursor["state_capacity"] = min(capacity, len(indexer.visited.features))
                compiled_loop(env, rng, *arguments)
                has_returned_early = has_room(env)

                remaining_episodes -= logger.collect_episodes()
                stopping.check_convergence(learner)
                if learner is not None:
                    callbacks.evaluate_if_due(learner)
                callbacks.flush_if_due(fraction=stopping.progress_fraction)
                if has_returned_early:
                    break
