"""Training of one method with evaluation, from the exact solution to the run's summary."""

from collections.abc import Callable, Hashable
from typing import Any, override

from numba.core import event as numba_event

from absrl.core.callbacks import CallbackList, Progress
from absrl.core.episode_logger import EpisodeLogger
from absrl.core.evaluation_callback import EvaluationCallback
from absrl.core.learner import Learner
from absrl.core.session import Session
from absrl.core.stopping import StoppingCriterion
from absrl.evaluation.criteria import EPISODE_WINDOW, compute_steps_to_succeed
from absrl.record.checkpoint import Checkpoint
from absrl.record.events import CompileEvent
from absrl.record.format import Summary, count_exploration_steps
from absrl.record.recorder import Recorder
from absrl.training.config import RunConfig
from absrl.worlds.base import World

# These import Gymnasium, which only a custom learner needs.
lazy from absrl.evaluation.function_policy import FunctionPolicySampler
lazy from absrl.training.custom_learner import CustomLearner


class _CompileListener(numba_event.Listener):
    """Times and reports numba's compilation as the stage "compile", within any other stage."""

    def __init__(self, callbacks: CallbackList) -> None:
        self._callbacks = callbacks
        self._nesting_depth = 0

    @override
    def on_start(self, event: Any) -> None:
        self._nesting_depth += 1
        if self._nesting_depth == 1:
            self._callbacks.stage_timer.enter_stage("compile")
            self._callbacks.record_event(CompileEvent(active=True))
            self._callbacks.report_progress()

    @override
    def on_end(self, event: Any) -> None:
        self._nesting_depth -= 1
        if self._nesting_depth == 0:
            self._callbacks.stage_timer.exit_stage()
            self._callbacks.record_event(CompileEvent(active=False))
            self._callbacks.report_progress()


class Trainer:
    """Owns a method's `Session`, and the parts of the run that the method cannot access."""

    def __init__(
        self,
        world: World,
        config: RunConfig,
        recorder: Recorder | None = None,
        on_progress: Callable[[Progress], None] | None = None,
        *,
        allow_enumeration: bool = False,
        stop_step: int | None = None,
        inherited: Checkpoint | None = None,
        abstraction: str | None = None,
        stage_cache: dict[Hashable, Any] | None = None,
    ) -> None:
        """Create the session. No step is taken yet.

        Args:
            world: The world to train on.
            config: The method, seed and settings.
            recorder: Receives the events. The default writes no files.
            on_progress: Called periodically, and when the stage changes.
            allow_enumeration: Allow `session.listing()` even if `config` does not need it.
            stop_step: End the run at this step count.
            inherited: The checkpoint to start from.
            abstraction: The text of the abstraction file to start from.
            stage_cache: Shared between runs on one world, for `Session.run_cached_stage`.
        """
        self._world = world
        self._config = config
        recorder = recorder or Recorder()
        self.episode_logger = EpisodeLogger(world.view, recorder, config.definition.is_tabular)
        self.callbacks = CallbackList(self.episode_logger, recorder, on_progress)
        self._stopping_criterion = StoppingCriterion(
            config.settings, self.episode_logger, stop_step
        )
        allow_enumeration |= (
            config.preset == "paper"
            or config.settings.needs_state_enumeration
            or bool(config.hooks)
        )
        self.session = Session(
            world,
            config.seed,
            self.episode_logger,
            self.callbacks,
            self._stopping_criterion,
            allow_enumeration=allow_enumeration,
            inherited=inherited,
            abstraction=abstraction,
            stage_cache=stage_cache,
        )

    def run_method(self, **stage_overrides: Any) -> Learner:
        """Run the method, passing it `stage_overrides` as keywords, and return its learner.

        The policy is evaluated only if the caller is `train_and_evaluate`.
        """
        config = self._config
        if not config.definition.is_custom:
            keywords = config.hooks | stage_overrides
            return config.definition.runner(self.session, config.settings, **keywords)
        learner = CustomLearner(
            self._world, config, self.episode_logger, self.callbacks, self._stopping_criterion
        )
        with self.session.stage("learn"):
            learner.run_generator()
        return learner

    def create_checkpoint(self, learner: Learner) -> Checkpoint:
        """Combine the arrays of `learner` with the session's states, for a later warm start."""
        session, task = self.session, self.session.task
        return Checkpoint(
            method=self._config.method,
            preset=self._config.preset,
            variables=tuple(variable.name for variable in task.variables),
            actions=task.actions,
            steps=session.step_count + (session.inherited.steps if session.inherited else 0),
            points=session.state_features,
            open_moves=session.action_masks,
            arrays=learner.knowledge(),
        )

    def train_and_evaluate(self, **stage_overrides: Any) -> tuple[Summary, Learner]:
        """Run the method with periodic evaluation, and then evaluate its final policy."""
        logger, callbacks = self.episode_logger, self.callbacks
        with numba_event.install_listener("numba:compile", _CompileListener(callbacks)):
            with callbacks.stage_timer.time_stage("score"):
                callbacks.evaluation_callback = evaluation = self._create_evaluation_callback()
            learner = self.run_method(**stage_overrides)
            is_cut_off = logger.truncate_episode()
            logger.enter_phase(logger.phase, learner)  # Updates the abstract state counts.
            with callbacks.stage_timer.time_stage("score"):
                callbacks.flush_if_due(is_last=True)
                callbacks.record_snapshot(learner)
                evaluation_fields = evaluation.evaluate_final_policy(learner)
        return self._build_summary(is_cut_off, evaluation_fields), learner

    def _create_evaluation_callback(self) -> EvaluationCallback:
        world, config = self._world, self._config
        gamma, sampler = config.settings.gamma, None
        if config.definition.is_custom:
            # A custom learner's own gamma does not change the optimum that it is compared with.
            gamma, sampler = world.view.discount, FunctionPolicySampler(world, config.seed)
        return EvaluationCallback(
            world, self.episode_logger, self.callbacks.recorder, gamma, config.seed, sampler
        )

    def _build_summary(self, is_cut_off: bool, evaluation_fields: dict[str, Any]) -> Summary:
        """Summarize the run. If `is_cut_off`, success measures exclude the last episode."""
        config, logger = self._config, self.episode_logger
        episodes, inherited = logger.episode_table.rows, self.session.inherited
        complete_episodes = episodes[:-1] if is_cut_off else episodes
        successes = complete_episodes["success"][complete_episodes["phase"] != "explore"]
        recent_successes = successes[-EPISODE_WINDOW:]
        stage_seconds = self.callbacks.stage_timer.seconds
        return Summary(
            world=self._world.view.name,
            method=config.method,
            preset=config.preset,
            seed=config.seed,
            states=self._world.view.state_count,
            abstract_states=logger.abstract_state_count or None,
            peak_abstract_states=logger.peak_abstract_state_count or None,
            steps_to_succeed=compute_steps_to_succeed(complete_episodes),
            steps_total=logger.step_count,
            steps_explore=count_exploration_steps(episodes),
            steps_inherited=inherited.steps if inherited else 0,
            cut_off=is_cut_off,
            episodes=len(episodes),
            success_rate=float(recent_successes.mean()) if len(recent_successes) else None,
            seconds={stage: round(seconds, 4) for stage, seconds in stage_seconds.items()},
            **evaluation_fields,
        )
