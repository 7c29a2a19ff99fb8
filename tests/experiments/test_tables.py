"""The text tables of a report."""

import math
import subprocess
import sys

import numpy as np
import pytest

from absrl.experiments.runner import run_sweep
from absrl.experiments.tables import format_si_number, format_table_lines
from tests.experiments.helpers import make_plan, read_untimed_results


@pytest.mark.parametrize(
    ("number", "expected"),
    [(950, "950"), (999_600, "1M"), (12_345, "12.3k"), (-20_000, "-20k"), (math.inf, "∞")],
)
def test_format_si_number_keeps_three_digits(number, expected):
    assert format_si_number(number) == expected


def test_table_shows_return_when_task_has_no_success_criterion(tmp_path):
    plan = make_plan("gym:Blackjack-v1", settings={"episodes": 200})
    sweep = run_sweep(plan, tmp_path / "sweep", workers=1)
    rows = read_untimed_results(sweep.directory)
    returns = sorted(float(row["greedy_return"]) for row in rows)

    headings, line = list(format_table_lines(sweep))[2:4]

    assert [row["solved"] for row in rows] == ["", ""]
    assert headings.split() == ["world", "method", "return"]
    assert line.endswith("{:.3g} [{:.3g}, {:.3g}]".format(np.mean(returns), *returns))


def test_tables_import_no_slow_libraries():
    # The app imports these modules.
    code = "import sys, absrl.experiments.tables, absrl.cli.sweep; print(*sys.modules)"

    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()

    assert "absrl.experiments.storage.reader" in modules
    assert not {"numba", "matplotlib", "sklearn", "scipy"} & set(modules)
