from absrl_tui.rendering.cell_buffer import CellBuffer, Span


def test_write_spans_escapes_control_characters():
    buffer = CellBuffer.create_blank(12, 1, 0)

    buffer.write_spans(0, 0, Span("[b]\x1b[2J", 0))

    assert buffer.to_text() == "[b]\\x1b[2J  "


def test_write_spans_truncates_wide_text_at_right_edge():
    buffer = CellBuffer.create_blank(12, 1, 0)

    assert buffer.write_spans(6, 0, Span("迷路 of mine", 0)) == 12
    assert buffer.to_text() == "      迷路 …"
