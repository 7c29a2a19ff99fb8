import pytest

from absrl.errors import InputError
from absrl.training.request import RunRequest
from absrl.worlds.options import WorldOptions
from absrl_tui.processes.run_process import start_run_processes, stop_run_processes


def make_requests(*worlds):
    """Return requests that share the `wall` option, which only a CSV maze accepts."""
    return [RunRequest(world, WorldOptions(wall=1)) for world in worlds]


@pytest.fixture
def stopped_processes(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "m.csv").write_text("S,1,G\n0,0,0\n")
    processes = start_run_processes(make_requests("m.csv", "wumpus_4", "water"))
    stop_run_processes(processes)
    return processes


def test_process_receives_only_options_that_its_world_accepts(stopped_processes):
    assert [process.request.options.wall for process in stopped_processes] == [1, None, None]


def test_run_directory_names_default_method_of_each_world(stopped_processes):
    methods = [process.run_directory.name.split("-")[1] for process in stopped_processes]

    assert methods == ["topology", "cat", "cat"]


def test_start_raises_when_no_world_accepts_option(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    with pytest.raises(InputError, match="--wall is for a matrix"):
        start_run_processes(make_requests("wumpus_4", "water"))
