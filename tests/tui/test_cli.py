"""Tests of the arguments, errors and imports of the `absrl-tui` command."""

import subprocess
import sys

import pytest

from benchmarks.pseudo_terminal import APP_COMMAND, PseudoTerminal
from tests.tui.scripted_run import MAZE_TEXT

EXIT_ALTERNATE_SCREEN = b"\x1b[?1049l"


@pytest.fixture
def maze_file(tmp_path):
    (tmp_path / "rooms.txt").write_text(MAZE_TEXT)
    return "rooms.txt"


def test_invalid_setting_prints_one_error_and_leaves_no_directory(maze_file, tmp_path):
    with PseudoTerminal((*APP_COMMAND, maze_file, "--set=gamma=7"), tmp_path) as terminal:
        assert terminal.wait_for_exit() == 2
        exit_output = terminal.received.partition(EXIT_ALTERNATE_SCREEN)[2]
        assert exit_output.count(b"\n") == 1 and b"error: setting gamma=7" in exit_output
    assert [path.name for path in tmp_path.iterdir()] == [maze_file]


@pytest.mark.parametrize("is_new_run", [False, True])
def test_at_option_opens_run_paused_at_step(run_directory, maze_file, tmp_path, is_new_run):
    target = (maze_file, "--method=q") if is_new_run else (run_directory,)
    with PseudoTerminal((*APP_COMMAND, *target, "--at=777"), tmp_path) as terminal:
        terminal.wait_for_screen_text("paused", timeout_seconds=120)
        terminal.wait_until_idle()
        assert (
            " 777 steps" in terminal.get_screen_text()
            and ("TD error" in terminal.get_screen_text()) == is_new_run
        )
        terminal.send_input("q")
        assert terminal.wait_for_exit() == 0


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        (["rooms.txt"], "use `absrl run rooms.txt`"),
        (["missing.txt"], "missing.txt: no such file"),
        (["rooms.txt", "--out=."], "already in use"),
        (["newer"], "written by a newer absrl"),
        (["."], "neither a run nor a sweep"),
    ],
)
def test_input_error_is_reported_before_missing_terminal(
    maze_file, tmp_path, arguments, expected_message
):
    (tmp_path / "newer").mkdir()
    (tmp_path / "newer" / "run.json").write_text('{"format": 99}')
    options = {"cwd": tmp_path, "stdin": subprocess.DEVNULL, "capture_output": True, "text": True}
    completed = subprocess.run([*APP_COMMAND, *arguments], check=False, **options)
    assert (
        completed.returncode == 2
        and expected_message in completed.stderr
        and completed.stderr.count("\n") == 1
    )


def test_first_frame_imports_no_slow_packages():
    first_frame_modules = "absrl_tui.cli, absrl_tui.app, absrl_tui.screens.playback.screen"
    code = f"import sys, {first_frame_modules}; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"scipy", "numba", "sklearn", "matplotlib", "gymnasium"} & set(modules)
