"""Seeded runs whose digests are stored in digests.json.

After a deliberate change to a learner, `python -m tests.regression.seeded_runs NAME ...` updates
those digests. With no name, it updates all.
"""

import functools
import hashlib
import json
import sys
from pathlib import Path

import llvmlite.binding
import numpy as np

import absrl
from tests.regression.archives import extract_released_runs

DIGESTS_PATH = Path(__file__).with_name("digests.json")

ROOMS = "scale: 2\nS..#...\n...#.F.\n.T.....\n...#.F.\n.#####.\n......G"
SLIP = "rules: wumpus\nslip: 0.2\nS....\n.#.H.\n.....\n...#G"
# The edited versions of the mazes in released/make_format_2.sh.
ROOMS_EDITED = "S......\n...#.F.\n...#...\n...#...\n.#####.\n......G"
SLIP_EDITED = "rules: wumpus\nslip: 0.2\nS....\n.#.H.\n..#..\n...#G"

PAPER_SHAPING = {"preset": "paper", "explore_episodes": 200}
METHODS = {
    "topology": {"method": "topology"},
    "topology-q": {"method": "topology", "learner": "q", "step_limit": 20_000},
    "topology-paper": {"method": "topology", **PAPER_SHAPING},
    "uniform": {"method": "uniform"},
    "uniform-paper": {"method": "uniform", **PAPER_SHAPING},
    "sweeping": {"method": "sweeping"},
    "q": {"method": "q"},
    "q-paper": {"method": "q", "preset": "paper"},
    "cat": {"method": "cat"},
    "cat-paper": {"method": "cat", "preset": "paper", "episodes": 300},
}
CARTPOLE, LAKE = "gym:CartPole-v1", "gym:FrozenLake-v1"


def run_case(world, stored_run=None, **arguments):
    if stored_run is not None:
        arguments["start_from"] = extract_released_runs(2) / stored_run
    return absrl.run(absrl.parse_maze(world) if "\n" in world else world, seed=7, **arguments)


def define_case(world, **arguments):
    return functools.partial(run_case, world, **arguments)


CASES = {
    **{f"{name}/deterministic": define_case(ROOMS, **own) for name, own in METHODS.items()},
    **{f"{name}/stochastic": define_case(SLIP, **own) for name, own in METHODS.items()},
    "topology/keys": define_case("keys", method="topology"),
    "topology/lake": define_case(LAKE, method="topology", episodes=100),
    "cat/taxi": define_case("taxi_5", method="cat"),
    "cat/distractor": define_case("distractor", method="cat"),
    "cat/cartpole": define_case(CARTPOLE, method="cat", step_limit=3000),
    "cat/water": define_case("water", method="cat", step_limit=5000),
    "cat-paper/water": define_case("water", method="cat", preset="paper", episodes=150),
    "custom/deterministic": define_case(ROOMS, method="examples.q_learning:learn", episodes=30),
    **{
        f"continued/{name}": define_case(ROOMS_EDITED, stored_run=name)
        for name in ("topology", "uniform", "sweeping", "q", "cat", "topology-continued")
    },
    "continued/q-regions": define_case(ROOMS_EDITED, stored_run="q-regions", episodes=30),
    "continued/uniform-paper": define_case(ROOMS_EDITED, stored_run="uniform-paper", episodes=30),
    "continued/topology-slip": define_case(SLIP_EDITED, stored_run="topology-slip", episodes=50),
    "continued/cat-paper": define_case(SLIP_EDITED, stored_run="cat-paper", episodes=150),
    "continued/cat-cartpole": define_case(CARTPOLE, stored_run="cat-cartpole", step_limit=1000),
    "continued/sweeping-lake": define_case(LAKE, stored_run="sweeping-lake", episodes=30),
    "continued/topology-at-step": define_case(ROOMS_EDITED, stored_run="topology", at=300),
}


def get_processor_name():
    return llvmlite.binding.get_host_cpu_name()


def compute_digest(result):
    """Hash the episodes and the verdict of `result`."""
    digest = hashlib.sha256(np.ascontiguousarray(result.episodes))
    digest.update(result.summary.model_dump_json(exclude={"seconds"}).encode())
    return digest.hexdigest()[:16]


def update_digests(names):
    stored = json.loads(DIGESTS_PATH.read_text())
    stored["processor"] = get_processor_name()
    stored["digests"] |= {name: compute_digest(CASES[name]()) for name in names or CASES}
    DIGESTS_PATH.write_text(json.dumps(stored, indent=1) + "\n")


if __name__ == "__main__":
    update_digests(sys.argv[1:])
