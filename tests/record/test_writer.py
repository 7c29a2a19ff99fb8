"""Creation of run directories."""

from absrl.record.writer import create_run_directory


def test_create_run_directory_returns_distinct_children_of_parent(tmp_path):
    directories = {create_run_directory("../gym:A/b", "q", tmp_path) for _ in range(3)}

    assert len(directories) == 3
    assert all(directory.parent == tmp_path for directory in directories)
