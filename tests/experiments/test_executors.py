"""Sweeps across real processes: killed, crashing, and on a loopback Dask cluster."""

import importlib
import json
import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest

from absrl.errors import InputError
from absrl.experiments.executors import dask_cluster
from absrl.experiments.runner import run_sweep
from absrl.experiments.storage.reader import SweepReader, is_sweep_directory
from tests.experiments.helpers import make_plan, read_untimed_results, run_maze_sweep

EXAMPLES_DIRECTORY = Path(__file__).parents[2] / "examples"
TIMEOUT_SECONDS = 120
LOOPBACK_OPTIONS = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")
BLOCK_ABSRL_OPTIONS = ("--preload", "import sys; sys.modules['absrl'] = None")

CRASHING_ENV_SOURCE = """
import multiprocessing
import os
import gymnasium

class Crashing(gymnasium.Env):
    observation_space, action_space = gymnasium.spaces.Discrete(2), gymnasium.spaces.Discrete(2)

    def reset(self, seed=None, options=None):
        return 0, {}

    def step(self, action):
        if multiprocessing.current_process().name != "MainProcess":
            os._exit(9)
        return 0, 0, True, False, {}

gymnasium.register("Crashing-v0", Crashing)
"""


@pytest.fixture
def launch_python(tmp_path):
    """A function that starts `python ARGUMENTS`. Each process is killed when the test ends."""
    processes = []

    def start_process(*arguments, cwd=tmp_path):
        log_path = tmp_path / f"process-{len(processes)}.log"
        with log_path.open("w") as log_file:
            command = [sys.executable, *map(str, arguments)]
            process = subprocess.Popen(command, cwd=cwd, stdout=log_file, stderr=log_file)
        process.log_path = log_path
        processes.append(process)
        return process

    yield start_process
    for process in processes:
        process.kill()
        process.wait()


def wait_until(condition):
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not condition():
        assert time.monotonic() < deadline, f"the condition was false for {TIMEOUT_SECONDS} seconds"
        time.sleep(0.01)


def has_exited(psutil, process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_killed_sweep_resumes_with_results_of_single_worker(maze_path, launch_python, tmp_path):
    psutil = pytest.importorskip("psutil")
    expected = run_maze_sweep(maze_path, seed_count=24, settings={"episodes": 50})
    directory = tmp_path / "killed"
    command = ("-m", "absrl", "sweep", maze_path, "--method=q", "--episodes=50")
    command += ("--seeds=24", "--workers=2", "--out", directory)
    process = launch_python(*command)
    wait_until(lambda: is_sweep_directory(directory) and any(directory.glob("runs/*.json")))
    workers = psutil.Process(process.pid).children()
    process.kill()
    process.wait()
    assert len(workers) >= 2
    wait_until(lambda: all(has_exited(psutil, worker) for worker in workers))
    modification_times = {path: path.stat().st_mtime_ns for path in directory.glob("runs/*.json")}
    killed_sweep = SweepReader(directory)
    assert (killed_sweep.status, killed_sweep.corruption_error) == ("stopped", None)

    process = launch_python(*command)

    assert process.wait() == 0, process.log_path.read_text()
    assert f"{len(modification_times)} of them done before" in process.log_path.read_text()
    assert {path: path.stat().st_mtime_ns for path in modification_times} == modification_times
    assert read_untimed_results(directory) == read_untimed_results(expected.directory)


def test_local_executor_fails_only_run_that_kills_its_process(maze_path, launch_python, tmp_path):
    (tmp_path / "crashing.py").write_text(CRASHING_ENV_SOURCE)
    options = ("--method=q", "--seeds=1", "--workers=2", "--out=out")

    process = launch_python("-m", "absrl", "sweep", "gym:crashing:Crashing-v0", maze_path, *options)

    assert process.wait() == 1
    assert "Traceback" not in process.log_path.read_text()
    failed_row, finished_row = read_untimed_results(tmp_path / "out")
    assert "was killed" in failed_row["error"]
    assert (finished_row["error"], finished_row["optimal_steps"]) == ("", "11")


def test_dask_cluster_matches_local_results_without_shared_disk(
    maze_path, launch_python, tmp_path, monkeypatch
):
    pytest.importorskip("distributed")
    scheduler_file, worker_directory = tmp_path / "scheduler.json", tmp_path / "worker"
    worker_directory.mkdir()
    options = ("--port=0", "--scheduler-file", scheduler_file, *BLOCK_ABSRL_OPTIONS)
    launch_python("-m", "distributed.cli.dask_scheduler", *LOOPBACK_OPTIONS, *options)
    module_path = shutil.copy(EXAMPLES_DIRECTORY / "q_learning.py", tmp_path / "clustered.py")
    monkeypatch.syspath_prepend(tmp_path)
    plan_arguments = {
        "seed_count": 3,
        "methods": ("q", "clustered:learn"),
        "figures": ("maps",),
        "settings": {"episodes": 30},
    }
    expected = run_maze_sweep(maze_path, **plan_arguments)
    plan = make_plan(maze_path, **plan_arguments)
    maze_path.unlink()
    wait_until(lambda: scheduler_file.exists() and scheduler_file.read_text().endswith("}"))
    address = json.loads(scheduler_file.read_text())["address"]
    worker_command = ("-m", "distributed.cli.dask_worker", address, *LOOPBACK_OPTIONS)
    worker_command += ("--nthreads=1", "--no-nanny", "--local-directory", worker_directory)

    worker_without_absrl = launch_python(
        *worker_command, *BLOCK_ABSRL_OPTIONS, cwd=worker_directory
    )
    with pytest.raises(InputError, match="a Dask worker cannot import absrl"):
        run_sweep(plan, tmp_path / "out", scheduler=address)
    worker_without_absrl.terminate()
    worker_without_absrl.wait()

    for _ in range(2):
        launch_python(*worker_command, cwd=worker_directory)
    with dask_cluster.connect_to_scheduler(address) as client:
        client.wait_for_workers(2, timeout=TIMEOUT_SECONDS)
        with pytest.raises(InputError, match="on a worker, clustered:learn cannot be imported"):
            run_sweep(plan, tmp_path / "out", scheduler=address)
        shutil.copy(module_path, worker_directory)
        client.run(importlib.invalidate_caches)
        sweep = run_sweep(plan, tmp_path / "out", scheduler=address)
        task_counts = client.run(lambda dask_worker: dask_worker.state.executed_count)

    assert len(task_counts) == 2
    assert min(task_counts.values()) > 0
    assert read_untimed_results(sweep.directory) == read_untimed_results(expected.directory)
    assert sweep.read_maps(0)["route"].tolist() == expected.read_maps(0)["route"].tolist()


def test_dask_executor_reports_unreachable_scheduler(maze_path, tmp_path, monkeypatch):
    pytest.importorskip("distributed")
    monkeypatch.setattr(dask_cluster, "CONNECT_TIMEOUT_SECONDS", 0.2)

    with socket.socket() as unlistening_socket:
        unlistening_socket.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{unlistening_socket.getsockname()[1]}"
        with pytest.raises(InputError, match="no Dask scheduler answers"):
            run_sweep(make_plan(maze_path), tmp_path / "out", scheduler=address)

    assert not (tmp_path / "out").exists()


def test_dask_executor_reports_missing_package():
    code = """
import sys
sys.modules["distributed"] = None
from absrl.errors import InputError
from absrl.experiments.executors.dask_cluster import connect_to_scheduler
try:
    with connect_to_scheduler("unused"):
        pass
except InputError as error:
    print(error)
"""

    output = subprocess.check_output([sys.executable, "-c", code], text=True)

    assert "--scheduler needs Dask" in output
