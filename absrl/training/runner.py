"""Execution of a configured run: its run directory, training, checkpoint and result."""

import time
from collections.abc import Callable, Hashable
from contextlib import suppress
from pathlib import Path
from typing import Any

from absrl.errors import InputError, WriteError
from absrl.record.events import ErrorEvent, VisitedStatesEvent
from absrl.record.format import (
    ABSTRACTION_FILE,
    CHECKPOINT_FILE,
    INHERITED_CHECKPOINT_FILE,
    RunHeader,
)
from absrl.record.recorder import Recorder
from absrl.record.world_spec_codec import encode_world_spec
from absrl.record.writer import RunWriter
from absrl.training.config import RunConfig, WarmStart
from absrl.training.result import Result
from absrl.worlds.base import World
from absrl.worlds.options import WorldOptions

# These import numba. The world is written first, so that the app can draw it in the meantime.
lazy from absrl.core.callbacks import Progress
lazy from absrl.training.trainer import Trainer

FROM_SCRATCH = WarmStart()
MAX_CHECKPOINT_BYTES = 32 * 2**20  # A larger checkpoint is not stored, but recomputed on demand.


def execute_run(
    world: World,
    config: RunConfig,
    output_directory: Path | None = None,
    *,
    warm_start: WarmStart = FROM_SCRATCH,
    start_time: float | None = None,
    on_progress: Callable[[Progress], None] | None = None,
    stage_cache: dict[Hashable, Any] | None = None,
    **stage_overrides: Any,
) -> Result:
    """Train and evaluate the method of `config`. An exception is recorded and raised again.

    Args:
        world: The world to train on.
        config: The method, seed and settings.
        output_directory: A new or empty directory to record the run in; None writes nothing.
        warm_start: The checkpoint and the abstraction to start from.
        start_time: The `time.perf_counter()` at which loading began; by default, now.
        on_progress: Called periodically, and when the stage changes.
        stage_cache: Shared between runs on one world, for `Session.run_cached_stage`.
        stage_overrides: Keywords for the method's runner, which replace its own stages.
    """
    start_time = start_time or time.perf_counter()
    warm_start.validate_compatibility(world.view, config)
    header = _build_header(world, config, warm_start, tuple(stage_overrides))
    writer = None if output_directory is None else RunWriter(output_directory, header)
    recorder = Recorder(writer)
    try:
        if writer is not None:
            writer.write_event("world", 0, *encode_world_spec(world.view))
            if warm_start.checkpoint is not None:
                writer.write_file(INHERITED_CHECKPOINT_FILE, warm_start.checkpoint.to_arrays())
            if warm_start.abstraction_text is not None:
                writer.write_file(ABSTRACTION_FILE, warm_start.abstraction_text)
        trainer = Trainer(
            world,
            config,
            recorder,
            on_progress,
            allow_enumeration=bool(stage_overrides),
            inherited=warm_start.checkpoint,
            abstraction=warm_start.abstraction_text,
            stage_cache=stage_cache,
        )
        trainer.callbacks.stage_timer.seconds["load"] = time.perf_counter() - start_time
        summary, learner = trainer.train_and_evaluate(**stage_overrides)
        checkpoint = None if config.definition.is_custom else trainer.create_checkpoint(learner)
        if writer is not None:
            checkpoint_arrays = checkpoint.to_arrays() if checkpoint else {}
            checkpoint_bytes = sum(array.nbytes for array in checkpoint_arrays.values())
            if 0 < checkpoint_bytes <= MAX_CHECKPOINT_BYTES:
                writer.write_file(CHECKPOINT_FILE, checkpoint_arrays)
            writer.write_summary(summary)
    except BaseException as error:
        with suppress(OSError):  # On a full disk, the error event cannot be written either.
            recorder.record_event(ErrorEvent(message=describe_failure(error)), recorder.step_count)
        raise
    finally:
        if writer is not None:
            writer.close()

    arrays = {kind: event.to_parts()[1] for kind, event in recorder.latest_events.items()}
    if trainer.episode_logger.state_indexer.states_by_key is not None:
        arrays[VisitedStatesEvent.kind] = {"points": trainer.session.state_features}
    policy_function: Any = learner.policy() if config.definition.is_custom else None
    return Result(
        header=header,
        view=world.view,
        episodes=trainer.session.episodes,
        arrays=arrays,
        run_directory=output_directory,
        summary=summary,
        checkpoint=checkpoint,
        policy_function=policy_function,
    )


def _build_header(
    world: World, config: RunConfig, warm_start: WarmStart, override_names: tuple[str, ...]
) -> RunHeader:
    """Build run.json. `override_names` are the stages that the caller supplied from Python."""
    world_name, options = world.source or (world.view.name, WorldOptions())
    is_method_from_python = bool(getattr(config.definition, "function", None))
    has_checkpoint = warm_start.checkpoint is not None
    has_abstraction = warm_start.abstraction_text is not None
    skipped_stages = config.settings.skipped_stages
    return RunHeader(
        world=world_name,
        options=options,
        method=config.method,
        preset=config.preset,
        seed=config.seed,
        stages=tuple(stage for stage in config.definition.stages if stage not in skipped_stages),
        given=(*override_names, "method") if is_method_from_python else override_names,
        started_from=(warm_start.source_name or "given") if has_checkpoint else None,
        started_at=warm_start.step,
        abstraction=(warm_start.abstraction_name or "given") if has_abstraction else None,
        chosen=config.user_settings,
        settings=config.settings.model_dump(),
    )


def describe_failure(error: BaseException) -> str:
    """Return the message that a run directory stores for the `error` that ended the run."""
    if isinstance(error, KeyboardInterrupt | SystemExit):
        return "The run was stopped before it finished."
    if isinstance(error, WriteError):
        return f"The run could not be written: {error.strerror}."
    if isinstance(error, InputError):
        return f"The run was refused: {error}"
    return f"The run failed: {type(error).__name__}: {error}"
