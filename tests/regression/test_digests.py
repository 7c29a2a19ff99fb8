"""Seeded runs, and runs continued from format 2 checkpoints, give their stored results."""

import json

import pytest

from tests.regression.seeded_runs import CASES, DIGESTS_PATH, compute_digest, get_processor_name

STORED = json.loads(DIGESTS_PATH.read_text())


@pytest.mark.parametrize("name", CASES)
def test_seeded_run_matches_stored_digest(name):
    result = CASES[name]()

    assert result.episodes["steps"].sum() == result.summary.steps_total > 0
    actual, expected = compute_digest(result), STORED["digests"][name]
    if actual != expected and get_processor_name() != STORED["processor"]:
        pytest.skip(f"BLAS may round differently than on {STORED['processor']}")
    assert actual == expected
