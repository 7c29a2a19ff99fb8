"""Validation of a `RunRequest`, and loading of everything that the run needs to start."""

from dataclasses import dataclass
from pathlib import Path

from absrl.errors import InputError
from absrl.extensions.user_code import Function
from absrl.record.reader import RunReader
from absrl.training.config import RunConfig, WarmStart, is_non_negative_integer, make_run_config
from absrl.training.request import RunRequest, read_abstraction
from absrl.training.result import Result
from absrl.training.warm_start import inherit_request_defaults, restore_checkpoint, train_checkpoint
from absrl.worlds.base import World
from absrl.worlds.registry import BUILT_IN, GYM_PREFIX, list_bundled_mazes, open_world


@dataclass(frozen=True)
class PreparedRun:
    """The arguments of `execute_run` that a request determines."""

    world: World
    config: RunConfig
    warm_start: WarmStart


def prepare_run(
    request: RunRequest,
    world: World | None = None,
    method_function: Function | None = None,
    previous_result: Result | None = None,
) -> PreparedRun:
    """Load the world, resolve the settings, and restore or train the checkpoint to start from.

    Args:
        request: The run to prepare.
        world: Used in place of `request.world`.
        method_function: Used in place of `request.method`.
        previous_result: Used in place of `request.start_from`.

    Raises:
        InputError: Any part of the request is invalid.
    """
    world = world or open_world(request.world, request.options)
    source_name, step = request.start_from, request.at
    if step is not None and not is_non_negative_integer(step):
        raise InputError(f"at is {step!r}. It must be an integer step count, 0 or more.")
    previous_run: Result | Path | None = previous_result
    if source_name is not None and Path(source_name).is_dir():
        previous_run = Path(source_name)
    if previous_run is not None:
        source = RunReader(previous_run) if isinstance(previous_run, Path) else previous_run
        request = inherit_request_defaults(request, source.header)
    method = method_function or request.method
    config = make_run_config(world.view, method, request.preset, request.seed, request.settings)

    checkpoint = None
    if previous_run is not None:
        checkpoint = restore_checkpoint(previous_run, step, request.list_user_modules())
        source_name = previous_result.header.world if previous_result else source_name
    elif source_name is not None:
        if not _is_world_name(source_name):
            raise InputError(
                f"{source_name}: no such run. Give --from a run's directory, or a world."
            )
        source_world = open_world(source_name)
        source_config = make_run_config(
            source_world.view, config.method, config.preset, config.seed, request.settings
        )
        checkpoint = train_checkpoint(source_world, source_config, step)
    elif step is not None:
        raise InputError(f"--at {step} needs --from, which names the run to take that step from.")

    abstraction_path = None if request.abstraction is None else Path(request.abstraction)
    warm_start = WarmStart(
        checkpoint=checkpoint,
        source_name=Path(source_name).name if source_name and checkpoint else None,
        step=step,
        abstraction_text=read_abstraction(abstraction_path) if abstraction_path else None,
        abstraction_name=abstraction_path.name if abstraction_path else None,
    )
    warm_start.validate_compatibility(world.view, config)
    return PreparedRun(world, config, warm_start)


def _is_world_name(name: str) -> bool:
    """Return whether `name` is an existing path, a bundled world or `gym:ID`."""
    return (
        Path(name).exists()
        or name in BUILT_IN | list_bundled_mazes()
        or name.startswith(GYM_PREFIX)
    )
