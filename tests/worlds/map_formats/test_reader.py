"""Reading mazes from text, images and arrays, and the errors for invalid files."""

import io
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from absrl.errors import InputError
from absrl.worlds.map_formats.detection import FORMAT_NAMES
from absrl.worlds.map_formats.reader import parse_maze, read_maze
from absrl.worlds.map_formats.symbol_grid import UnknownSymbolsError
from absrl.worlds.maze import FLAG, GOAL, MAX_FILE_BYTES
from absrl.worlds.options import WorldOptions, normalize_legend_option
from tests.worlds.map_formats.helpers import assert_round_trip, format_rows

PNG_SIGNATURE = b"\x89PNG\r\n\x1a\n"
LINE_ART = """\
+---+---+---+
| S |     G |
+   +---+   +
|     T     |
+---+---+---+
"""
# For each sample: its text, its format name, and its rows in the native format.
SAMPLES = {
    "dots": ("S.#\n.FG\n", "absrl", "S.# .FG"),
    "blocks": ("█S█\n█ █\n█G█\n", "absrl", "#S# #.# #G#"),
    "sized": ("2 3\nS.#\n..G\n", "absrl", "S.# ..G"),
    "moving ai": ("type octile\nheight 2\nwidth 4\nmap\n.GS@\nOTW.\n", "movingai", "...# ###."),
    "wide art": (LINE_ART, "lineart", "S.G .T."),
    "narrow art": ("o--o--o\n|p   g|\no--o--o\n", "lineart", "SG"),
    "lake": ("SFH\nFFG\n", "frozenlake", "S.H ..G"),
    "simple_rl": ("a-w\nl-g\n", "simple_rl", "S.# T.G"),
    "mdp": ("2,3\nS.X\nX.G\n", "mdp", "S.# #.G"),
    "pacman": ("%%%%%\n%P .%\n%%%%%\n", "pacman", "##### #S.G# #####"),
    "pacman with food": ("%P.G.o%\n", "pacman", "#S....#"),
    "cs50": ("#B#\n# \nA #\n", "cs50", "#G# #.. S.#"),
    "mazelib": ("S #\n# E\n", "mazelib", "S.# #.G"),
    "commas": ("S,0,1\n1,0,F\n", "matrix", "S.# #.G"),
    "semicolons": ('"S";"0";"1";\n;;;\n"1";"0";"G";\n', "matrix", "S.# #.G"),
    "tabs": ("S\t0\t1\n1\t0\tG\n", "matrix", "S.# #.G"),
    "floats": ("0.0 1.000e+00\n1E+00 0\n", "matrix", ".# #."),
    "two columns": ("1 0\n0 1\n", "matrix", "#. .#"),
    "sized matrix": ("1 3\n1 0 1\n", "matrix", "#.#"),
    "json": ("[[0, 1], [1, 0.0]]\n", "matrix", ".# #."),
    "json object": ('{"start": [0, 0],\n"grid": [[false, true]]}\n', "matrix", ".#"),
    "python": ("MAZE = [\n  [S, 0, 1],  # top\n  [1, 0, 'G'],\n]\n", "matrix", "S.# #.G"),
    "tuples": ("((0, 1),\n (True, False))\n", "matrix", ".# #."),
    "a list a line": ("[0, 1],\n[1, 0]\n", "matrix", ".# #."),
    "strings": ('[\n  "SFH",\n  "FFG",\n]\n', "frozenlake", "S.H ..G"),
    "printed": ("[[0. 1.\n  1.]\n [1. 0.\n  0.]]\n", "matrix", ".## #.."),
    "printed text": ("[['S' ' ']\n ['#' 'G']]\n", "absrl", "S. #G"),
    "repr": ("array([[0, 1],\n       [1, 0]], dtype=uint8)\n", "matrix", ".# #."),
    "indexed": (",0,1\n0,0,1\n1,1,0\n", "matrix", ".# #."),
    "header alone": ("0,1,2\n0,1,1\n1,0,0\n", "matrix", ".## #.."),
    "index alone": ("0,0,1\n1,1,0\n2,0,0\n", "matrix", ".# #. .."),
    "from R": ('"","V1","V2"\n"1",0,1\n"2",1,0\n', "matrix", ".# #."),
    "decimal commas": ("0,0;1,0\n1,0;0,0\n", "matrix", ".# #."),
    "blank cells": ("S,,\n,,\n#,G,\n", "absrl", "S.. ... #G."),
    "blank matrix": ("1;;1\n;;1\n", "matrix", "#.# ..#"),
    "printed frame": ("   0  1\n0  0  1\n1  1  0\n", "matrix", ".# #."),
    "lettered": ("A,B,C\n0,1,1\n1,0,0\n", "matrix", ".## #.."),
    "javascript": ("const maze = [\n  [0, 1],\n  [1, 0]\n];\n", "matrix", ".# #."),
    "script": ("maze: list[str] = ['S.', '#G']\nprint(maze)\n", "absrl", "S. #G"),
    "triple quotes": ('MAZE = """\nS.\n#G\n"""\n', "absrl", "S. #G"),
    "one column": ('"S.#",\n"#.G",\n', "absrl", "S.# #.G"),
}
# For each way of saving a file, a function from its text to its bytes.
FILE_ENCODERS = {
    "plain": str.encode,
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "bom": lambda text: text.encode("utf-8-sig"),
    "powershell": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "no last newline": lambda text: text.rstrip("\n").encode(),
    "blank lines": lambda text: ("\n" + text.replace("\n", "\n\n")).encode(),
    "trailing spaces": lambda text: text.replace("\n", "  \n").encode(),
    "title": lambda text: f"My little maze\n{text}".encode(),
    "fence": lambda text: f"```text\n{text}```\n".encode(),
}


@pytest.fixture
def read_bytes(tmp_path):
    """A function that writes bytes to a file and reads it as a maze, with `WorldOptions`."""

    def write_and_read(data, **options):
        path = tmp_path / "maze.txt"
        path.write_bytes(data)
        return read_maze(path, WorldOptions(**options))

    return write_and_read


@pytest.mark.parametrize("sample", SAMPLES)
def test_format_is_detected_in_every_file_encoding(read_bytes, sample):
    text, format_name, expected_rows = SAMPLES[sample]
    for encoding, encode in FILE_ENCODERS.items():
        maze = read_bytes(encode(text), wall=1)
        assert (maze.dialect, format_rows(maze)) == (format_name, expected_rows), encoding


def test_line_art_walls_are_between_cells():
    maze = parse_maze(LINE_ART)

    assert np.argwhere(maze.wall_right).tolist() == [[0, 0]]
    assert np.argwhere(maze.wall_below).tolist() == [[0, 1]]


def test_scaling_extends_line_art_walls():
    maze = parse_maze("scale: 2\n" + LINE_ART)

    assert np.argwhere(maze.wall_right).tolist() == [[0, 1], [1, 1]]
    assert np.argwhere(maze.wall_below).tolist() == [[1, 2], [1, 3]]


def test_scaling_fills_blocks_only_with_terrain():
    assert format_rows(parse_maze("scale: 2\n#SF\nTHG")) == "##S.F. ##.... TTHHG. TTHH.."


def test_header_keys_are_case_insensitive():
    maze = parse_maze(
        "TITLE: a: [b]\nRules : Wumpus\nMax Steps: 9\nslip:0.5\nPit_Reward: -5\n"
        "goal_reward: 500\nstart: 0, 1\ngoal: 0,2; 0,0\n..."
    )
    assert (maze.title, maze.rules, maze.max_steps, maze.slip) == ("a: [b]", "wumpus", 9, 0.5)
    assert (maze.rewards, format_rows(maze)) == ({"pit": -5, "goal": 500}, "GSG")


def test_position_options_apply_before_scaling():
    options = WorldOptions(start=(0, 3), goals=((0, 0),), flags=((0, 2),))
    maze = parse_maze("scale: 2\nSF.G", options)
    assert (maze.start, maze.find_positions(GOAL), maze.find_positions(FLAG)) == (
        (0, 6),
        [(0, 0)],
        [(0, 2), (0, 4)],
    )


def test_wall_option_selects_wall_digit():
    assert format_rows(parse_maze("S,0,1,G", WorldOptions(wall=0))) == "S#.G"


def test_format_option_or_rules_key_overrides_frozen_lake_detection():
    assert format_rows(parse_maze("SFG")) == "S.G"
    assert format_rows(parse_maze("SFG", WorldOptions(format="absrl"))) == "SFG"
    assert format_rows(parse_maze("rules: flags\nSFG")) == "SFG"


@pytest.mark.parametrize("delimiter", [" ", ",", ";", "\t"])
@pytest.mark.parametrize("indentation", ["", " ", "    "])
@pytest.mark.parametrize("grid", ["S..\n##.\nG..", "#####\n#S  #\n### #\n#G  #\n#####", "SFF\nFHG"])
def test_cell_delimiters_do_not_change_maze(grid, delimiter, indentation):
    delimited_text = "\n".join(indentation + delimiter.join(row) for row in grid.splitlines())
    assert format_rows(parse_maze(delimited_text)) == format_rows(parse_maze(grid))


def test_spaces_are_floor_when_grid_has_no_other_floor():
    assert format_rows(parse_maze("S # #\n#   G")) == "S.#.# #...G"


def test_row_of_spaces_is_floor():
    assert format_rows(parse_maze("S #\n   \n# G")) == "S.# ... #.G"


def test_indentation_is_not_floor():
    assert format_rows(parse_maze("    S.#\n    #.G")) == "S.# #.G"


@pytest.mark.parametrize(
    ("text", "legend", "expected_rows"),
    [
        ("XXX\nS G", "X=wall", "### S.G"),
        ("2 1\n0 3", "0=wall, 1=floor, 2=start, 3=Goal", "S. #G"),
        ("0,-1\n10,0", "0=floor,other=wall", ".# #."),
        ("1,0\n0,1.0", "1=wall", "#. .#"),
        ("XAbq\nXa #", "X=wall,A=start,a=goal,other=floor", "#S.. #G.#"),
        ("SFX\nFFG", "X=wall", "S.# ..G"),
        ("S.F", "F=goal", "S.G"),
        ("X O X\nS O G", "X=wall,O=floor", "#.# S.G"),
        ("rock air\nair out", "rock=wall,air=floor,out=goal", "#. .G"),
        ("⬛️⬜🏁", "⬛️=wall,⬜=floor,🏁=goal", "#.G"),
        ("S,=\n,,G", ",=floor,==wall", "S.# ..G"),
        ("Level 1\nXS   GX", "X=wall,other=floor", "#S...G#"),
        ("QZQZ\nS..G", "other=wall", "#### S..G"),
        ("S G", "blank=trap", "STG"),
    ],
)
def test_legend_defines_symbols_as_option_or_header_key(text, legend, expected_rows):
    assert format_rows(parse_maze(text, WorldOptions(legend=(legend,)))) == expected_rows
    assert format_rows(parse_maze(f"legend: {legend}\n{text}")) == expected_rows


def test_legend_option_overrides_header_key():
    options = WorldOptions(legend=normalize_legend_option({"X": "pit", 2: "goal"}))
    assert format_rows(parse_maze("legend: X=wall\nlegend: o=trap\nSXo.2", options)) == "SHT.G"


def test_unknown_symbols_error_has_counts_legend_and_grid():
    with pytest.raises(UnknownSymbolsError, match=r"--legend 'X=\?,é=\?'") as exception_info:
        parse_maze("éX\nXG")

    error, grid = exception_info.value, exception_info.value.symbol_grid
    assert (error.unknown_symbol_counts, error.known_legend) == ({"X": 2, "é": 1}, {"G": GOAL})
    assert list(map(grid.get_symbol, grid.codes.flat)) == ["é", "X", "X", "G"]


def encode_image(pixels, image_format, dtype=np.uint8):
    buffer = io.BytesIO()
    Image.fromarray(np.array(pixels, dtype)).save(buffer, image_format)
    return buffer.getvalue()


def encode_npy(values):
    buffer = io.BytesIO()
    np.save(buffer, np.array(values))
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("data", "options", "format_name", "expected_rows"),
    [
        (encode_image([[(0, 0, 0), (237, 28, 36), (128, 0, 0)]], "PNG"), {}, "png", "#HH"),
        (encode_image([[(0, 0, 0, 0), (0, 0, 0, 255)]], "PNG"), {}, "png", ".#"),
        (encode_image([[3000, 65535]], "PNG", np.uint16), {}, "png", "#."),
        (encode_image([[0, 205, 254]], "PPM"), {}, "ppm", "##."),
        (encode_image([[0, 205, 254]], "PPM"), {"legend": ("grey=trap",)}, "ppm", "#T."),
        (b"P1\n2 1\n1 0\n", {}, "ppm", "#."),
        (encode_image([[0, 255]], "JPEG"), {}, "jpeg", "#."),
        (encode_image([[0, 1]], "TIFF", np.float32), {}, "tiff", "#."),
        (
            encode_image([[(0, 160, 0), (40, 40, 255)]], "BMP"),
            {"legend": ("green=start,blue=goal",)},
            "bmp",
            "SG",
        ),
        (encode_npy([[0.0, 1.0]]), {"wall": 1}, "matrix", ".#"),
        (encode_npy([[False], [True]]), {"wall": 0}, "matrix", "# ."),
        (encode_npy([[b"S", b"F"], [b"H", b"G"]]), {}, "frozenlake", "S. HG"),
        (encode_npy(["S.", "#G"]), {}, "absrl", "S. #G"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_read_maze_decodes_image_or_array(read_bytes, data, options, format_name, expected_rows):
    maze = read_bytes(data, **options)
    assert (maze.dialect, format_rows(maze)) == (format_name, expected_rows)


@pytest.mark.parametrize(
    ("data", "expected_message"),
    [
        (encode_image([[0, 205]], "PNG"), "unknown symbol 'grey' at 0,1"),
        (encode_image(np.zeros((40, 40)), "PNG")[:45], "image cannot be read"),
        (encode_npy([[0, None]]), "array cannot be read"),
        (encode_npy(np.zeros((2, 2, 3))), "Save a 2-D grid"),
        (b"PK\3\4\0\0\0\0", "not text, a readable image"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_read_maze_rejects_invalid_image_or_array(read_bytes, data, expected_message):
    with pytest.raises(InputError, match=expected_message):
        read_bytes(data)


def test_maze_has_note_only_when_interpretation_is_ambiguous():
    assert "F=goal" in parse_maze("S.F.", WorldOptions(goals=((0, 3),))).notes[0]
    assert parse_maze("S,,\n#,G,").notes == ("The empty last column is read as floor.",)
    assert "first row" in parse_maze("0,1,2\n0,0,1", WorldOptions(wall=1)).notes[0]
    assert parse_maze("S.FG").notes == parse_maze("Level one,\n,\nS,\n#,G").notes == ()


def test_free_text_line_becomes_title():
    assert parse_maze("# Level one\nS.G").title == "Level one"
    assert parse_maze("Maze number 1\nS 0 G", WorldOptions(wall=1)).title == "Maze number 1"


@pytest.mark.parametrize(
    ("text", "options", "expected_message"),
    [
        ("", {}, "no grid"),
        ("title: only\n\n", {}, "no grid"),
        ("S...\n\n...\n...G", {}, "line 3: this row has 3 cells, but line 1 has 4"),
        ("S..\n.é.\n..G", {}, "line 2: unknown symbol 'é' in cell 2"),
        ("S\x1b.G", {}, r"unknown symbol '\\x1b'"),
        ("S..\n.1.\n..G", {}, "line 2: unknown symbol '1'"),
        (".f.t.\nS...G", {}, "line 1: unknown symbol 'f'"),
        ("#xyz#\n#S.G#", {}, "line 1: unknown symbol 'x'"),
        ("S.\n.S", {}, "line 2: a second start.*--start"),
        ("start: 0,1\nS.G", {}, "line 2: a second start"),
        ("colour: red\nSG", {}, "line 1: unknown key 'colour'"),
        ("scale = 3\nSG", {}, "line 1: a setting needs a colon"),
        ("S.\n.G\n\nMax Steps: 3", {}, "line 4: max_steps is set after the grid has begun"),
        (LINE_ART + "slip: 0", {}, "line 6: slip is set after the grid"),
        ("pit_reward: 1e13\nSG", {}, "from -1e12 to 1e12"),
        ("scale: 0\nSG", {}, "line 1: scale cannot be '0'"),
        ("slip: nan\nSG", {}, "slip cannot be"),
        ("rules: chess\nSG", {}, "one of flags, wumpus"),
        ("slip: 0\nslip: 0\nSG", {}, "line 2: slip was already given on line 1"),
        ("bump_reward: -3\nSG", {}, "line 1: the flags rules have no bump_reward"),
        ("first title\nsecond title\nSG", {}, "line 2: only one line of free text"),
        ("3 2\nS.\n.G", {}, "line 1: this declares 3 rows, but the grid has 2"),
        ("\ngoal: 0,1\nS#", {}, "line 2: goal 0,1 is a wall"),
        ("S.G", {"start": (0, -1)}, "--start 0,-1 is outside the grid"),
        ("S.G", {"start": (0, 2)}, "--start 0,2 is a goal"),
        ("S.G", {"flags": ((0, 0),)}, "0,0 is the start"),
        ("S.G", {"format": "jpeg"}, "The formats are movingai"),
        ("S,0,G", {}, "--wall 0 or --wall 1"),
        ("S,0,G\n1,10,1", {"wall": 1}, "line 2: unknown symbol '10'"),
        ("0,inf,1\nS,0,G", {"wall": 1}, "line 1: unknown symbol 'inf'"),
        ("0;#DIV/0!;1\nS;0;G", {"wall": 1}, "line 1: unknown symbol '#DIV/0!'"),
        ("S,,0,G", {"wall": 1}, "line 1: unknown symbol 'blank'"),
        ("S,2,0,G", {"wall": 1}, "unknown symbol '2'.*--legend '2=\\?'"),
        ("S,0,1\n1,0\n0,0,G", {"wall": 1}, "line 2: this row has 2 cells"),
        ("[[0, 1], [1]]", {"wall": 1}, "row 2 has 1 cells"),
        ("\n[[0, 1],\n [1, 0]", {"wall": 1}, "line 2: this list cannot be read"),
        ("[0, 1, 1, 0]", {"wall": 1}, "0 lists of rows"),
        ('{"a": [[0]], "b": [[1]]}', {"wall": 1}, "2 lists of rows"),
        ("[[0 0 ... 0]\n [0 1 ... 0]]", {"wall": 1}, "left some cells out"),
        ("grid = [[0] * 3, [1] * 3]", {"wall": 1}, "not a literal"),
        ("grid = [[0, abs(-1)]]", {"wall": 1}, "not a literal"),
        ("version 1\n0\ta.map\t4\t3\t0\t1\t3\t2\t8", {}, "scenario.*--start 1,0 --goal 2,3"),
        ("legend: X=rock\nSXG", {}, "line 1: .*X cannot mean 'rock'"),
        ("legend: X=wall,X=pit\nSXG", {}, "two meanings"),
        ("legend: X\nSXG", {}, "not SYMBOL=MEANING"),
        ("SXG", {"legend": ("x=wall,other=floor",)}, "Match its case"),
        (LINE_ART.replace("+---+   +", "+- -+   +"), {}, "line 3: the line art breaks at column 7"),
        (LINE_ART.replace("| S |", "|SG |"), {}, "line 2: the line art breaks"),
        (LINE_ART[:-14], {}, "line 4: the line art stops short"),
        ("scale: 3000\nSG", {}, "limit of 10 million states"),
        ("## " * 4000 + "\n#" * 5000, {}, "limit of 10 million states"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "",
)
def test_parse_maze_reports_location_and_cause_of_invalid_input(text, options, expected_message):
    with pytest.raises(InputError, match=f"^my.txt.*{expected_message}"):
        parse_maze(text, WorldOptions(**options), "my.txt")


def test_read_maze_rejects_oversized_file(read_bytes):
    with pytest.raises(InputError, match="limit of 16 MB"):
        read_bytes(b"." * (MAX_FILE_BYTES + 1))


def test_read_maze_rejects_missing_file(tmp_path):
    with pytest.raises(InputError, match=r"absent\.txt: cannot be read"):
        read_maze(tmp_path / "absent.txt")


@st.composite
def draw_corrupted_sample(draw):
    """Replace a few byte ranges of a valid file, which covers more code than random bytes do."""
    texts = [text.encode() for text, _, _ in SAMPLES.values()]
    data = draw(
        st.sampled_from(
            [
                *texts,
                b"scale: 2\nstart: 0,0\n.G",
                encode_image([[0, 255]], "PNG"),
                encode_npy([[0, 1]]),
            ]
        )
    )
    for _ in range(draw(st.integers(1, 3))):
        offset = draw(st.integers(0, len(data)))
        patch = draw(
            st.binary(max_size=2) | st.text('\n\t ,;:+-|o#.SG019█[]"=', max_size=3).map(str.encode)
        )
        data = data[:offset] + patch + data[offset + draw(st.integers(0, 6)) :]
    return data


@settings(max_examples=300)
@given(
    data=draw_corrupted_sample() | st.binary() | st.binary().map(PNG_SIGNATURE.__add__),
    format_name=st.none() | st.sampled_from(FORMAT_NAMES),
)
def test_read_maze_returns_maze_or_printable_error_for_any_bytes(read_bytes, data, format_name):
    try:
        maze = read_bytes(data, wall=1, format=format_name)
    except InputError as error:
        assert "maze.txt" in str(error) and str(error).isprintable()
    else:
        assert_round_trip(maze)


def test_reader_and_writer_do_not_import_slow_libraries():
    code = (
        "import sys, absrl.worlds.map_formats.reader, absrl.worlds.map_formats.writer;"
        "sys.exit(bool({'scipy', 'numba', 'PIL'} & sys.modules.keys()))"
    )
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
