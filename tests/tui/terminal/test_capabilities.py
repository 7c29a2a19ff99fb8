import pytest

from absrl_tui.terminal.capabilities import detect_color_depth


@pytest.mark.parametrize(
    ("term", "expected_depth"),
    [
        *((term, "true") for term in ("alacritty", "foot", "foot-extra", "xterm-ghostty")),
        ("xterm-256color", "256"),
        ("screen", "16"),
    ],
)
def test_color_depth_follows_term_when_colorterm_is_empty(monkeypatch, term, expected_depth):
    monkeypatch.setenv("TERM", term)
    monkeypatch.setenv("COLORTERM", "")
    monkeypatch.delenv("NO_COLOR", raising=False)

    assert detect_color_depth() == expected_depth
