"""The screen on which the user assigns a meaning to each unknown symbol of a maze file."""

import shlex
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import override

import numpy as np
from textual.app import ComposeResult
from textual.content import Content

from absrl.errors import InputError
from absrl.training.request import RunRequest
from absrl.worlds.map_formats.legend import OTHER, SYMBOL_CODES_BY_NAME, format_symbol
from absrl.worlds.map_formats.symbol_grid import MAX_LISTED_SYMBOLS, UnknownSymbolsError
from absrl.worlds.maze import FLOOR, START, Maze
from absrl_tui.keymap import cycle_choice
from absrl_tui.rendering.cell_buffer import BOLD, CellBuffer, Span
from absrl_tui.rendering.maze import MazeContents, render_maze
from absrl_tui.rendering.text import pluralize
from absrl_tui.rendering.theme import Theme
from absrl_tui.screens.actions import LEGEND_ACTIONS
from absrl_tui.screens.common.base_app import BaseApp
from absrl_tui.screens.common.base_screen import BackgroundTask, BaseScreen, ClickableCanvas
from absrl_tui.screens.common.dialogs import make_error_handler
from absrl_tui.screens.common.output_directory import get_unused_output_directory
from absrl_tui.screens.common.reachability import highlight_cells
from absrl_tui.widgets.decorations import draw_titled_border
from absrl_tui.widgets.item_list import MUTED_STYLE, ItemList, build_content

type NextScreenSelector = Callable[
    [Sequence[RunRequest], Path | None], Callable[[BaseApp], object] | None
]
"""Returns a callback that opens a screen to complete the maze, or None if the requests can run."""


class LegendScreen(BaseScreen):
    """Lists the unknown symbols beside a preview, and runs the requests with the user's legend."""

    ACTIONS = LEGEND_ACTIONS
    DEFAULT_CSS = (
        "LegendScreen #symbols { width: 34; max-width: 50%; border-title-color: $primary; }"
    )

    def __init__(
        self,
        symbols_error: UnknownSymbolsError,
        requests: Sequence[RunRequest],
        output_directory: Path | None,
        select_next_screen: NextScreenSelector,
    ) -> None:
        """Create the screen. All `requests` must be for the maze that raised `symbols_error`."""
        super().__init__()
        self._symbols_error = symbols_error
        self._requests = requests
        self._output_directory = output_directory
        self._select_next_screen = select_next_screen
        counts = list(symbols_error.unknown_symbol_counts.items())
        self._cell_counts = dict(counts[:MAX_LISTED_SYMBOLS])
        if unlisted_count := sum(count for _, count in counts[MAX_LISTED_SYMBOLS:]):
            self._cell_counts[OTHER] = unlisted_count
        self.meanings = dict.fromkeys(self._cell_counts, "")
        """The meaning of each symbol, or "" while it is unassigned."""
        self.symbol_list = ItemList[str]("Symbols", self._format_row, lambda: self.cycle_meaning(1))
        self.symbol_list.set_items(list(self.meanings))
        self._preview_task = BackgroundTask(self, self._build_preview)

    @override
    def compose_body(self) -> ComposeResult:
        yield self.symbol_list
        yield ClickableCanvas(self._render_preview, "preview")

    @override
    def redraw_screen(self) -> None:
        self._preview_task.request_result((self.symbol_list.current_item, dict(self.meanings)))
        super().redraw_screen()

    @property
    def legend_entries(self) -> tuple[str, ...]:
        """The assignments in the `SYMBOL=MEANING` syntax of `--legend`."""
        return tuple(
            f"{format_symbol(symbol)}={meaning}" for symbol, meaning in self.meanings.items()
        )

    def move_selection(self, row_delta: int) -> None:
        self.symbol_list.move_highlight(row_delta)

    def cycle_meaning(self, direction: int) -> None:
        """Assign the next (1) or previous (-1) meaning to the current symbol."""
        symbol = self.symbol_list.current_item
        self.meanings[symbol] = cycle_choice(
            list(SYMBOL_CODES_BY_NAME), self.meanings[symbol], direction
        )

    def assign_and_advance(self, meaning: str) -> None:
        """Assign `meaning` to the current symbol, and select the next symbol."""
        self.meanings[self.symbol_list.current_item] = meaning
        self.move_selection(1)

    def submit_legend(self) -> None:
        """Select the first unassigned symbol if any, or else continue to the editor or the run."""
        if unassigned := [symbol for symbol, meaning in self.meanings.items() if not meaning]:
            self.symbol_list.highlight_item(unassigned[0])
            return
        requests = []
        for request in self._requests:
            legend = (*request.options.legend, *self.legend_entries)
            requests.append(replace(request, options=replace(request.options, legend=legend)))
        on_error = make_error_handler(self)
        try:
            open_next_screen = self._select_next_screen(requests, self._output_directory)
        except InputError as error:
            on_error(str(error))
            return
        if open_next_screen:
            open_next_screen(self.base_app)
        else:
            output_directory = get_unused_output_directory(self._output_directory)
            self.base_app.launch_runs(requests, on_error, output_directory)

    @override
    def build_header(self, theme: Theme) -> tuple[list[Span], list[Span]]:
        name = Span(Path(self._requests[0].world).name, theme.foreground, BOLD)
        return [name, Span(" · what do its symbols mean?", theme.muted)], []

    @override
    def build_caption(self, theme: Theme) -> Span:
        if all(self.meanings.values()):
            option = shlex.join(["--legend", ",".join(self.legend_entries)])
            text = f"Press {self.get_key_label('run')} to go on. Next time, give {option}"
        else:
            symbol = self.symbol_list.current_item
            name = "every other symbol" if symbol == OTHER else f"'{format_symbol(symbol)}'"
            text = f"What is {name}? Its cells are lit in the picture until you say."
        return Span(text, theme.foreground)

    def _format_row(self, symbol: str) -> Content:
        meaning = self.meanings[symbol]
        return build_content(
            f"{format_symbol(symbol):7} ",
            (f"{meaning or '?':7}", "bold $primary" if meaning else "bold $warning"),
            (pluralize(self._cell_counts[symbol], "cell"), MUTED_STYLE),
        )

    def _build_preview(self, key: tuple[str, dict[str, str]]) -> tuple[Maze, MazeContents | None]:
        """Build the maze for `key`, which is (current symbol, meanings).

        Unassigned symbols are drawn as floor, and the current one is highlighted if unassigned.
        """
        current_symbol, meanings = key
        grid, known_legend = self._symbols_error.symbol_grid, self._symbols_error.known_legend
        grid_symbols = (grid.get_symbol(code) for code in range(int(grid.codes.max()) + 1))
        symbols = [
            symbol if symbol in meanings or symbol in known_legend else OTHER
            for symbol in grid_symbols
        ]
        legend = known_legend | {
            symbol: SYMBOL_CODES_BY_NAME[meaning] for symbol, meaning in meanings.items() if meaning
        }
        cells = np.array([legend.get(symbol, FLOOR) for symbol in symbols], np.uint8)[grid.codes]
        is_highlighted = [symbol == current_symbol and symbol not in legend for symbol in symbols]
        start = next(((row, column) for row, column in np.argwhere(cells == START).tolist()), None)
        wall_below, wall_right = (
            np.zeros(cells.shape, bool) if walls is None else walls
            for walls in (grid.wall_below, grid.wall_right)
        )
        maze = Maze(cells, wall_below, wall_right, start)
        return maze, highlight_cells(maze, np.array(is_highlighted)[grid.codes])

    def _render_preview(self, buffer: CellBuffer, theme: Theme) -> None:
        size = "{}×{}".format(*self._symbols_error.symbol_grid.codes.shape)
        interior = draw_titled_border(buffer, theme, "Preview", size)
        if self._preview_task.result:
            maze, contents = self._preview_task.result
            render_maze(interior, maze, theme, contents)
