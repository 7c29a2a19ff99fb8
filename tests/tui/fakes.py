"""Fake settings, run processes and sweeps, and a driver for screen tests. No learner runs."""

import subprocess
from contextlib import asynccontextmanager
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace
from typing import Literal

import numpy as np
import pytest
from pydantic import Field, model_validator
from textual import events

from absrl.api.route_worker import compute_optimal_path
from absrl.experiments.plan import plan_sweep
from absrl.experiments.schema import (
    EPISODES_SUFFIX,
    FAILURE_SUFFIX,
    OUTCOME_SUFFIX,
    StoredOutcome,
    get_run_path,
)
from absrl.experiments.spec import ParameterGrid, SweepSpec
from absrl.experiments.storage.writer import acquire_sweep_directory
from absrl.methods import METHODS
from absrl.record.format import EPISODE_DTYPE, Summary
from absrl.settings import Settings
from absrl.worlds.options import WorldOptions
from absrl_tui.app import AbsrlApp
from absrl_tui.processes import run_process
from absrl_tui.processes.route_client import OptimalRoute, RouteClient
from absrl_tui.rendering.theme import make_theme
from absrl_tui.screens.common.dialogs import Prompt
from absrl_tui.screens.home import catalog
from absrl_tui.screens.home import screen as home
from absrl_tui.screens.playback.loading_screen import LoadingScreen
from tests.tui.scripted_run import MAZE_TEXT, ScriptedRunWriter

TERMINAL_SIZES = {"narrow": (80, 24), "wide": (160, 48)}
MONOCHROME_THEME = make_theme(color_depth="none")


class _FixedSettings(Settings):
    @classmethod
    def derive_defaults(cls, view):
        return {"gamma": 0.9, "step_limit": 100_000}


class FlatSettings(_FixedSettings):
    alpha: float = Field(0.5, gt=0, le=1, description="Step size.")

    @classmethod
    def get_paper_overrides(cls, view):
        return {"alpha": 0.1}


class RegionSettings(FlatSettings):
    regions: int | None = Field(None, ge=1, le=100, description="Regions a subspace.")
    connected: bool = Field(True, description="Split regions at walls.")
    cuts: Literal["best", "even"] = Field("best", description="Where to cut.")

    @model_validator(mode="after")
    def _require_regions_for_even_cuts(self):
        if self.cuts == "even" and self.regions is None:
            raise ValueError("even cuts need a number of regions")
        return self

    @classmethod
    def find_incompatibility(cls, view):
        return None if view.maze else "it needs a grid. Use --method cat."


class TreeSettings(_FixedSettings):
    alpha: float = Field(0.3, gt=0, le=1, description="The least step size.")


class FakeProcess:
    """Replaces the `absrl run` process. It writes a scripted run at once, or fails on seed 13."""

    commands: list

    def __init__(self, command, stdout, **_):
        self.commands.append(command[6:])
        options = dict(argument[2:].split("=", 1) for argument in command[5:-2])
        self.returncode = 2 * (options["seed"] == "13")
        if self.returncode:
            stdout.write(b"error: thirteen is unlucky.\n")
        else:
            write_stored_run(
                Path(options["out"]), command[-1], method=options.get("method", "topology")
            )

    def poll(self):
        return self.returncode

    def terminate(self):
        pass

    def wait(self, seconds=None):
        return self.returncode


@pytest.fixture(name="launched_commands")
def launched_commands_fixture(tmp_path, monkeypatch):
    """Install the fakes in a directory with only rooms.txt. Return each launch's arguments."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / ".cache"))
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / ".state"))
    (tmp_path / "rooms.txt").write_text(MAZE_TEXT)
    class_prefixes = {"topology": "Region", "uniform": "Region", "cat": "Tree", "q": "Flat"}
    for name, prefix in class_prefixes.items():
        fake_method = replace(METHODS[name], settings_name=f"{__name__}:{prefix}Settings")
        monkeypatch.setitem(METHODS, name, fake_method)
    entries = [catalog.CatalogEntry("Bundled", name, name) for name in ("rooms.txt", "water")]
    monkeypatch.setattr(home, "list_catalog_entries", lambda: entries)
    monkeypatch.setattr(RouteClient, "start_process", lambda self: None)
    monkeypatch.setattr(
        RouteClient, "solve_maze", lambda self, maze: OptimalRoute(*compute_optimal_path(maze))
    )
    monkeypatch.setattr(FakeProcess, "commands", [], raising=False)
    monkeypatch.setattr(
        run_process, "subprocess", SimpleNamespace(**vars(subprocess) | {"Popen": FakeProcess})
    )
    return FakeProcess.commands


def write_stored_run(directory, world, **header):
    """Write a finished scripted run whose header has `world` and the `header` fields."""
    writer = ScriptedRunWriter(
        directory, "uniform" if header.get("method") == "uniform" else "topology"
    )
    writer.write_result()
    updated_header = writer.header.model_copy(update={"world": str(world), **header})
    (directory / "run.json").write_text(updated_header.model_dump_json())
    return directory


def make_sweep_plan(title="Rooms"):
    """Plan a sweep of two methods and three seeds on rooms.txt."""
    grid = ParameterGrid(worlds=(("rooms.txt", WorldOptions()),), methods=("topology", "q"))
    plan = plan_sweep(SweepSpec(grids=(grid,), seed_count=3))
    return replace(plan, manifest=plan.manifest.model_copy(update={"title": title}))


def write_finished_run(directory, run_index):
    """Write a sweep run that solves in 100 * (run_index + 1) steps. Run 5 stays unsolved."""
    episodes = np.zeros(30, EPISODE_DTYPE)
    episodes["episode"], episodes["phase"] = np.arange(1, 31), "learn"
    episodes["steps"] = 26 + 40 * (run_index + 1) * np.arange(29, -1, -1) // 29
    episodes["total_steps"], episodes["return"] = episodes["steps"].cumsum(), -episodes["steps"]
    columns = {name: episodes[name] for name in EPISODE_DTYPE.names}
    np.savez(get_run_path(directory, run_index, EPISODES_SUFFIX), **columns)
    summary = Summary(
        world="rooms",
        method="q",
        preset="default",
        seed=run_index % 3,
        states=100,
        abstract_states=8 if run_index < 3 else None,
        solved=run_index != 5,
        judged_by="optimal",
        steps_to_solve=None if run_index == 5 else 100 * (run_index + 1),
        steps_total=episodes["total_steps"][-1],
        steps_explore=0,
        episodes=30,
        success_rate=1,
        greedy_steps=26,
        optimal_steps=26,
        greedy_success=1,
        optimal_success=1,
        seconds={"learn": 2.0},
    )
    outcome = StoredOutcome(settings={}, summary=summary)
    get_run_path(directory, run_index, OUTCOME_SUFFIX).write_text(outcome.model_dump_json())


def write_stored_sweep(directory, failed_indices=(), **plan_options):
    """Write a complete sweep of six runs, of which those in `failed_indices` have failed."""
    with acquire_sweep_directory(directory, make_sweep_plan(**plan_options)):
        for run_index in range(6):
            if run_index in failed_indices:
                get_run_path(directory, run_index, FAILURE_SUFFIX).write_text("out of memory\n")
            else:
                write_finished_run(directory, run_index)
    return directory


class AppDriver:
    """Sends input to an app. Each input method waits until idle and returns the screen text."""

    def __init__(self, pilot):
        self.pilot, self.app = pilot, pilot.app

    @property
    def screen(self):
        return self.app.screen

    @property
    def screen_names(self):
        return [type(screen).__name__ for screen in self.app.screen_stack[1:]]

    @property
    def screen_text(self):
        return "\n".join(row.text.rstrip() for row in self.screen._compositor.render_strips())

    async def wait_until_idle(self):
        """Wait until the screen is drawn, its threads have ended and its runs have started."""
        await self.pilot.pause(0)
        for _ in range(2000):
            assert self.app.return_code is None
            widths = [canvas.buffer.width for canvas in self.screen.query("Canvas")]
            is_drawn = self.app.size.width in widths or isinstance(self.screen, Prompt)
            is_idle = all(worker.is_finished for worker in self.app.workers)
            if is_drawn and is_idle and not isinstance(self.screen, LoadingScreen):
                await self.pilot.pause(0)
                return self.screen_text
            await self.pilot.pause(0.01)
        raise AssertionError(
            f"{self.screen_names} did not become idle: {widths}, {list(self.app.workers)}"
        )

    async def press_keys(self, keys):
        """Post space-separated `keys`, without the pilot's slow wait for an idle CPU."""
        for key in keys.split():
            self.app.simulate_key(key)
            await self.pilot.pause(0)
            await self.wait_until_idle()
        return self.screen_text

    async def click_text(self, text, x_offset=0):
        """Click the first occurrence of `text` on the screen."""
        y, line = next(
            (y, line) for y, line in enumerate(self.screen_text.splitlines()) if text in line
        )
        await self.pilot.click(offset=(line.index(text) + x_offset, y))
        return await self.wait_until_idle()

    async def drag_mouse(self, start, end, button=1):
        """Post the events of a drag between two (x, y) positions, which the pilot cannot do."""
        mouse_events = ((events.MouseDown, start), (events.MouseMove, end), (events.MouseUp, end))
        for event_class, (x, y) in mouse_events:
            self.app.post_message(event_class(None, x, y, 0, 0, button, False, False, False))
            await self.pilot.pause(0)
        return await self.wait_until_idle()


@asynccontextmanager
async def open_app(startup_callback, size=(80, 24), theme=MONOCHROME_THEME, **options):
    app = AbsrlApp(startup_callback, theme, frame_seconds=0, **options)
    async with app.run_test(size=size) as pilot:
        driver = AppDriver(pilot)
        await driver.wait_until_idle()
        yield driver
