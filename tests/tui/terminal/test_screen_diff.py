import pyte
from hypothesis import given
from hypothesis import strategies as st

from absrl_tui.terminal.screen_diff import ScreenDiff, is_frame

WIDTH, HEIGHT = 12, 3
STYLES = ("", "38;2;1;2;3;48;2;9;9;9", "38;5;200;48;2;9;9;9", "1;31;44", "7", "97;104")
segments = st.lists(
    st.tuples(st.sampled_from(STYLES), st.text("ab ▀", min_size=1, max_size=2)), max_size=4
)
rows = st.tuples(st.integers(0, 3), st.integers(0, HEIGHT - 1), segments)


def build_frame(*rows):
    """Return Textual-style output for rows of (x, y, [(SGR parameters, text), ...])."""
    return "".join(
        f"\x1b[{y + 1};{x + 1}H"
        + "".join(f"\x1b[{style}m{text}\x1b[0m" if style else text for style, text in parts)
        for x, y, parts in rows
    )


def flush_patches(diff):
    return "".join(diff.build_row_patch(y) for y in sorted(diff.dirty_rows))


def emulate_terminal(output):
    """Return the cells that `output` produces, ignoring the invisible foreground of spaces."""
    screen = pyte.Screen(WIDTH, HEIGHT)
    pyte.Stream(screen).feed(output)
    cells = (screen.buffer[y][x] for y in range(HEIGHT) for x in range(WIDTH))
    return [
        cell._replace(fg="") if cell.data == " " and not cell.reverse else cell for cell in cells
    ]


@given(st.lists(st.tuples(st.lists(rows, min_size=1, max_size=3), st.booleans()), max_size=8))
def test_patches_reproduce_frames_when_some_are_dropped(frames):
    diff, full_output, patched_output = ScreenDiff(), "", ""
    for frame_rows, is_sent in frames:
        full_output += build_frame(*frame_rows)
        diff.apply_frame(build_frame(*frame_rows))
        patched_output += flush_patches(diff) if is_sent else ""
    assert emulate_terminal(patched_output + flush_patches(diff)) == emulate_terminal(full_output)


def test_patch_contains_only_changed_character():
    diff = ScreenDiff()
    diff.apply_frame(build_frame((0, 1, [("31", "step 41 of 99")])))
    flush_patches(diff)
    diff.apply_frame(build_frame((0, 1, [("31", "step 42 of 99")])))
    assert flush_patches(diff) == "\x1b[2;7H2"


def test_patch_resends_clipped_row_after_resize():
    diff = ScreenDiff()
    diff.apply_frame(build_frame((0, 1, [("31", "step 42 of 99")])))
    flush_patches(diff)
    diff.resize(7, 5)
    assert flush_patches(diff) == "\x1b[2;1Hstep 42"


def test_patch_counts_two_columns_for_wide_characters():
    diff = ScreenDiff()
    diff.apply_frame(build_frame((0, 0, [("", "迷路 1")])))
    flush_patches(diff)
    diff.apply_frame(build_frame((0, 0, [("", "迷路 2")])))
    assert flush_patches(diff) == "\x1b[1;6H2"


def test_patch_has_one_character_per_column_when_ascii_only():
    diff = ScreenDiff(ascii_only=True)
    diff.apply_frame(build_frame((0, 0, [("", "╭─é迷→")])))
    assert flush_patches(diff).endswith("m+-e??>")


def test_is_frame_rejects_control_sequence():
    assert not is_frame("\x1b[?1049h")
