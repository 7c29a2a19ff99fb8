import math

import pytest

from absrl_tui.rendering.text import abbreviate_label, format_compact, format_decimal


@pytest.mark.parametrize(
    ("number", "expected"),
    [
        (0.25, "0.25"),
        (-41.23, "−41.2"),
        (999.7, "1k"),
        (312_400, "312k"),
        (1.2e6, "1.2M"),
        (math.nan, "–"),
    ],
)
def test_format_compact_keeps_three_significant_digits(number, expected):
    assert format_compact(number) == expected


@pytest.mark.parametrize(
    ("number", "expected"), [(27412.52, "+27,412.5"), (-1, "−1"), (100, "+100")]
)
def test_format_decimal_includes_sign_when_signed(number, expected):
    assert format_decimal(number, signed=True) == expected


@pytest.mark.parametrize(
    ("available_width", "expected"), [(19, "topology regions=4"), (18, "regions=4"), (6, "…ons=4")]
)
def test_abbreviate_label_keeps_distinguishing_words(available_width, expected):
    labels = ["topology regions=4", "topology regions=16"]

    assert abbreviate_label(available_width, labels[0], labels) == expected
