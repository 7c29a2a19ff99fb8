from types import SimpleNamespace

import numpy as np
import pytest

import absrl
from absrl.abstractions.region_file import format_regions
from absrl.api.amdp_preview import AmdpPreview
from absrl.topology.settings import TopologySettings
from tests.helpers import make_maze_env

ROOMS = "scale: 2\nS...#...F\n.........\n....#....\n##.####.#\n....#....\n.........\nF...#...G"


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """A run, labels in which two of its regions are merged, and its continuation with those."""
    world, path = make_maze_env(ROOMS), tmp_path_factory.mktemp("preview") / "regions.json"
    previous = absrl.run(world)
    labels = np.where(previous.partition == previous.partition.max(), 0, previous.partition)
    path.write_text(format_regions(world.view.variables, world.view.coordinates, labels))
    continued = absrl.run(world, start_from=previous, abstraction=path, refine=False)
    return SimpleNamespace(spec=world.view, previous=previous, labels=labels, continued=continued)


def test_run_uses_region_file_unchanged_when_refine_is_false(runs):
    assert np.array_equal(runs.continued.partition, runs.labels)


def test_preview_matches_potential_of_continued_run(runs):
    settings = TopologySettings(**runs.previous.header.settings)
    preview = AmdpPreview(runs.previous.checkpoint, runs.spec, settings, runs.spec.coordinates)

    actual = preview.solve_partition(runs.labels).potential

    assert actual == pytest.approx(runs.continued.arrays["amdp"]["potential"])
