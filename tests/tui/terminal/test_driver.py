"""Tests of the real command on a pseudo-terminal, because Textual's pilot bypasses the driver."""

import json
import re
import signal

import psutil
import pytest

from absrl.record.reader import RunReader
from benchmarks.pseudo_terminal import APP_COMMAND, SSH_ENVIRONMENT, PseudoTerminal
from tests.tui.scripted_run import MAZE_TEXT, write_scripted_run

EXIT_ALTERNATE_SCREEN = b"\x1b[?1049l"


@pytest.fixture
def maze_file(tmp_path):
    (tmp_path / "rooms.txt").write_text(MAZE_TEXT)
    return "rooms.txt"


def wait_for_run_process(terminal):
    terminal.wait_for_output("quit")
    (run_process,) = psutil.Process(terminal.process.pid).children()
    return run_process


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_app_restores_terminal_after_invalid_input_and_resizes(run_directory, tmp_path):
    with PseudoTerminal(
        (*APP_COMMAND, run_directory), tmp_path, environment=SSH_ENVIRONMENT
    ) as terminal:
        terminal.wait_for_output("quit")
        terminal.send_input(b"\xff\xfe\x80\x1b[<0;;M\x1b[<35;-7;99999M\xe2\x82 ")
        terminal.wait_until_idle()
        terminal.send_input("]]")
        terminal.wait_for_screen_text("Partition")
        for size in ((3, 2), (200, 60), (61, 20)):
            terminal.resize(*size)
            terminal.read_output(0.05)
        terminal.wait_until(
            lambda: re.search(r"^╭ Partition.{48}─╮$", terminal.get_screen_text(), re.MULTILINE)
        )
        terminal.send_input(" ")
        terminal.send_input("q")
        assert terminal.wait_for_exit() == 0
        assert terminal.modes == terminal.initial_modes
        exit_output = terminal.received.partition(EXIT_ALTERNATE_SCREEN)[2]
        assert (
            b"\x1b[?25h" in exit_output
            and b"[0n" not in exit_output
            and b"absrl-tui" in exit_output
        )


@pytest.mark.parametrize("stop_signal", [signal.SIGSTOP, signal.SIGTSTP])
def test_app_redraws_and_restores_terminal_when_stopped_and_continued(
    run_directory, tmp_path, stop_signal
):
    environment = {"TERM": "foot", "COLORTERM": ""}
    with PseudoTerminal(
        (*APP_COMMAND, run_directory), tmp_path, environment=environment
    ) as terminal:
        terminal.wait_for_output("quit")
        assert b"48;2;" in terminal.received
        terminal.send_input(" ")
        terminal.wait_for_output("paused")
        app = psutil.Process(terminal.process.pid)
        app.send_signal(stop_signal)
        terminal.wait_until(lambda: app.status() == psutil.STATUS_STOPPED)
        terminal.wait_until_idle(0.02)
        stop_offset = len(terminal.received)
        app.resume()
        terminal.wait_for_output("paused", start_offset=stop_offset)
        terminal.send_input("q")
        assert terminal.wait_for_exit() == 0
        assert terminal.modes == terminal.initial_modes
        assert terminal.received.count(b"\x1b[?1049h") == terminal.received.count(
            EXIT_ALTERNATE_SCREEN
        )


def test_combining_marks_are_sent_with_zero_width(tmp_path):
    title = "ห้องสี่"
    with PseudoTerminal(
        (*APP_COMMAND, write_scripted_run(tmp_path / "run", name=title)), tmp_path
    ) as terminal:
        terminal.wait_for_output("quit")
        assert title.encode() in terminal.received
        # pyte drops the trailing combining marks.
        assert terminal.get_screen_text().index("· TOPOLOGY+") == len(" ห้องส ")


@pytest.mark.parametrize("sends_sighup", [True, False])
def test_run_process_finishes_when_terminal_hangs_up(maze_file, tmp_path, sends_sighup):
    command = (*APP_COMMAND, maze_file, "--method=q", "--episodes=20", "--out=run")
    with PseudoTerminal(command, tmp_path, is_controlling=sends_sighup) as terminal:
        run_process = wait_for_run_process(terminal)
        terminal.hang_up()
        assert terminal.process.wait(10) == 128 + signal.SIGHUP
    while not has_ended(run_process):
        psutil.wait_procs([run_process], timeout=0.1)
    assert json.loads((tmp_path / "run" / "summary.json").read_text())["episodes"] == 20


def test_run_process_survives_detach_and_quit_of_attached_app(maze_file, tmp_path):
    long_command = (*APP_COMMAND, maze_file, "--method=q", "--episodes=100000000")
    with PseudoTerminal((*long_command, "--out=my run"), tmp_path) as terminal:
        run_process = wait_for_run_process(terminal)
        try:
            terminal.wait_for_output("pause")
            terminal.send_input("d")
            assert terminal.wait_for_exit() == 0 and b"absrl-tui 'my run'" in terminal.received
            with PseudoTerminal((*APP_COMMAND, "my run"), tmp_path) as attached_terminal:
                attached_terminal.wait_for_output("pause")
                attached_terminal.send_input("q")
                assert attached_terminal.wait_for_exit() == 0
            assert RunReader(tmp_path / "my run").status == "running"
        finally:
            run_process.kill()


def test_quit_stops_run_process_started_by_app(maze_file, tmp_path):
    long_command = (*APP_COMMAND, maze_file, "--method=q", "--episodes=100000000")
    with PseudoTerminal((*long_command, "--out=other"), tmp_path) as terminal:
        run_process = wait_for_run_process(terminal)
        terminal.send_input("q")
        assert terminal.wait_for_exit() == 0 and has_ended(run_process)


def test_output_is_monochrome_ascii_when_terminal_lacks_utf8_and_color(run_directory, tmp_path):
    environment = {"LC_ALL": "C", "NO_COLOR": "1", "TERM": "screen", "COLORTERM": ""}
    with PseudoTerminal(
        (*APP_COMMAND, run_directory), tmp_path, environment=environment
    ) as terminal:
        terminal.wait_for_output("quit")
        terminal.send_input(" ]]")
        terminal.wait_for_screen_text("Partition")
        assert terminal.received.isascii() and "####" in terminal.get_screen_text()
        assert set(re.findall(rb"\x1b\[([\d;]*)m", terminal.received)) <= {b"0", b"0;1", b"0;1;7"}
