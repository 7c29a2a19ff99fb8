"""Checkpoints for `--from`. A run's final one is stored, and any other is recomputed by a rerun."""

from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from absrl.errors import InputError
from absrl.methods import find_method, resolve_method
from absrl.record.checkpoint import Checkpoint, load_checkpoint
from absrl.record.format import (
    ABSTRACTION_FILE,
    CHECKPOINT_FILE,
    INHERITED_CHECKPOINT_FILE,
    RunHeader,
)
from absrl.record.reader import RunReader
from absrl.settings import HOOK_SETTINGS
from absrl.training.config import RunConfig, make_run_config
from absrl.training.request import RunRequest, read_abstraction
from absrl.training.result import Result
from absrl.worlds.base import World, WorldSpec
from absrl.worlds.registry import open_world
lazy from absrl.training.trainer import Trainer
lazy from absrl.worlds.grid.world import create_grid_world

UNINHERITED_SETTINGS = ("episodes", "step_limit", *HOOK_SETTINGS)
VERIFIED_COLUMNS = ["steps", "success", "total_steps"]
"""The columns of episodes.csv that a rerun must reproduce."""


def inherit_request_defaults(request: RunRequest, previous: RunHeader) -> RunRequest:
    """Return `request` with the `previous` run's method, preset and settings where it has none.

    A request for a different method is returned unchanged.
    """
    method, preset = previous.method, request.preset or "default"
    if request.method not in (None, previous.method):
        method, preset = resolve_method(request.method, request.preset, None)
    if method != previous.method:
        return request
    inherited_settings = {
        name: value for name, value in previous.chosen.items() if name not in UNINHERITED_SETTINGS
    }
    if request.preset is None and preset == "default":  # Neither the name nor an option gave one.
        preset = previous.preset
    settings = inherited_settings | request.settings
    return replace(request, method=method, preset=preset, settings=settings)


def restore_checkpoint(
    run: Path | Result, step: int | None = None, allowed_modules: Collection[str] = ()
) -> Checkpoint | None:
    """Load or recompute the checkpoint of `run` after `step` steps, or at its end if that is None.

    Args:
        run: A run directory or a result.
        step: At most the run's step count.
        allowed_modules: The user's modules that a rerun may import.

    Returns:
        The checkpoint, or None at step 0 of a run that started from scratch.

    Raises:
        InputError: The run has no checkpoints, or a rerun is impossible or differs from it.
    """
    source = run if isinstance(run, Result) else RunReader(run)
    header, run_directory = source.header, source.run_directory
    run_name = run_directory or "the start_from result"
    if header.format == 1:
        raise InputError(
            f"{run_name} has format 1, from an earlier absrl that stored no checkpoint. Run it "
            "again."
        )
    if find_method(header.method).is_custom:
        raise InputError(f"{run_name} ran the custom learner {header.method}, with no checkpoint.")
    step_count = int(source.episodes["total_steps"].max(initial=0))
    if isinstance(source, RunReader):
        step_count = max(step_count, source.step_count)
    if step is not None and step > step_count:
        raise InputError(f"--at is {step:,}, but {run_name} has only {step_count:,} steps.")
    if source.summary is not None and step in (None, step_count):
        if isinstance(source, Result) and source.checkpoint is not None:
            return source.checkpoint
        if run_directory is not None and (run_directory / CHECKPOINT_FILE).exists():
            return load_checkpoint(run_directory / CHECKPOINT_FILE)

    step = step_count if step is None else step
    inherited, abstraction = _load_warm_start(header, run_directory)
    if step == 0:
        return inherited
    if header.given:
        raise InputError(
            f"{run_name} had a stage given from Python ({', '.join(header.given)}), so it cannot "
            f"be rerun to step {step:,}. Omit --at to load its final checkpoint."
        )
    request = RunRequest(header.world, header.options, header.method, settings=header.chosen)
    for module in request.list_user_modules():
        if module not in allowed_modules:
            raise InputError(
                f"{run_name} must be rerun to step {step:,}, which imports {module}. To allow "
                "that, name the module in this run too, as its world or with --set."
            )
    world = _rebuild_world(header, source.view)
    config = make_run_config(world.view, header.method, header.preset, header.seed, header.chosen)
    checkpoint, episodes = _train_until(world, config, step, inherited, abstraction)
    expected = source.episodes[source.episodes["total_steps"] < step]
    if not np.array_equal(expected[VERIFIED_COLUMNS], episodes[VERIFIED_COLUMNS][: len(expected)]):
        raise InputError(
            f"cannot restore {run_name} at step {step:,}: a rerun with seed={header.seed} differs "
            "from its episodes. The world or the absrl version changed, or the world ignores its "
            "seed. Omit --at to load the final checkpoint."
        )
    return checkpoint


def train_checkpoint(world: World, config: RunConfig, step: int | None = None) -> Checkpoint:
    """Train with no recording or evaluation, up to `step` if given, and return the checkpoint."""
    if config.definition.is_custom:
        raise InputError(f"the custom learner {config.method} has no checkpoint. Omit --from.")
    return _train_until(world, config, step)[0]


def _load_warm_start(
    header: RunHeader, run_directory: Path | None
) -> tuple[Checkpoint | None, str | None]:
    """Load the checkpoint and the abstraction text that a stored run itself started from."""
    if not (header.started_from or header.abstraction):
        return None, None
    if run_directory is None:
        raise InputError(
            "the start_from result had a warm start but out=None, so it cannot be rerun. Omit at, "
            "or repeat that run with out."
        )
    checkpoint = abstraction = None
    if header.started_from:
        checkpoint = load_checkpoint(run_directory / INHERITED_CHECKPOINT_FILE)
    if header.abstraction:
        abstraction = read_abstraction(run_directory / ABSTRACTION_FILE)
    return checkpoint, abstraction


def _train_until(
    world: World,
    config: RunConfig,
    step: int | None,
    inherited: Checkpoint | None = None,
    abstraction: str | None = None,
) -> tuple[Checkpoint, NDArray[np.void]]:
    """Run the method up to `step`, or to its end, and return its checkpoint and its episodes."""
    trainer = Trainer(world, config, stop_step=step, inherited=inherited, abstraction=abstraction)
    return trainer.create_checkpoint(trainer.run_method()), trainer.session.episodes


def _rebuild_world(header: RunHeader, spec: WorldSpec | None) -> World:
    """Return a stored run's world. A maze comes from `spec`, as its file may have been edited."""
    if spec is None or spec.maze is None or spec.rules == "gym":
        return open_world(header.world, header.options)
    return create_grid_world(spec.maze)
