"""The equivalence of compiled and interpreted kernels."""

import os
import subprocess
import sys

import absrl

RUNS = [("wumpus_4", "cat"), ("gym:FrozenLake-v1", "q")]


def test_episodes_are_identical_when_jit_is_disabled():
    script = (
        "import absrl\n"
        f"for world, method in {RUNS}:\n"
        "    print(absrl.run(world, method, step_limit=400).episodes.tolist())"
    )
    environment = os.environ | {"NUMBA_DISABLE_JIT": "1"}

    output = subprocess.check_output([sys.executable, "-c", script], env=environment, text=True)

    assert output.splitlines() == [
        str(absrl.run(world, method, step_limit=400).episodes.tolist()) for world, method in RUNS
    ]
