"""The home screen: a catalog of worlds and a list of recent runs and sweeps, with a preview."""

import textwrap
from functools import partial
from typing import Any, NamedTuple, override

from textual.app import ComposeResult
from textual.containers import Vertical
from textual.content import Content
from textual.screen import Screen
from textual.widgets import OptionList

from absrl.errors import InputError
from absrl.methods import (
    find_method,
    format_method_label,
    format_method_name,
    get_all_methods,
    list_method_names,
    resolve_method,
)
from absrl.record.reader import RunReader
from absrl.training.request import RunRequest
from absrl.worlds.base import WorldSpec
from absrl_tui.keymap import cycle_choice
from absrl_tui.rendering.cell_buffer import BOLD, CellBuffer, Rect, Span, measure_width
from absrl_tui.rendering.text import render_paragraph
from absrl_tui.rendering.theme import Theme
from absrl_tui.screens.actions import HOME_ACTIONS
from absrl_tui.screens.common.autosave import delete_autosave
from absrl_tui.screens.common.base_screen import BackgroundTask, BaseScreen, ClickableCanvas
from absrl_tui.screens.common.dialogs import Dialog, make_error_handler
from absrl_tui.screens.common.formatting import describe_method
from absrl_tui.screens.home.catalog import (
    MAZE_SIZES,
    CatalogEntry,
    NewMazeSpec,
    PreviewTarget,
    list_catalog_entries,
)
from absrl_tui.screens.home.recent_items import RecentItem, find_recent_items
from absrl_tui.widgets.decorations import (
    build_option_spans,
    draw_titled_border,
    pad_horizontally,
    wrap_spans,
)
from absrl_tui.widgets.item_list import MUTED_STYLE, ItemList, build_content
lazy from absrl.experiments.storage.reader import SweepReader
lazy from absrl_tui.screens.editors.maze.entry_points import create_maze_editor
lazy from absrl_tui.screens.home.preview import Preview, build_preview, load_editable_maze
lazy from absrl_tui.screens.run_form.screen import create_new_run_form
lazy from absrl_tui.screens.sweep.screen import SweepScreen

RACE_OPTION = "race"
"""The method option that runs every compatible method."""
DEFAULT_MAZE_SIZE = "13×19"
MAX_OPTION_GAP = 3
LOADING_MESSAGE = "The world is still being opened."


class OptionGroup(NamedTuple):
    """The values that the left and right keys cycle through for the selected entry."""

    title: str
    values: list[str]
    selected_value: str


class HomeScreen(BaseScreen):
    """The screen that opens when the command has no arguments."""

    ACTIONS = HOME_ACTIONS
    OPTIONAL_HINTS = ("choose", "change", "recent")
    DEFAULT_CSS = """
    HomeScreen Vertical { width: 30; }
    HomeScreen.-wide Vertical { width: 40; }
    HomeScreen.-tiny Vertical { width: 1fr; }
    HomeScreen.-tiny #preview { display: none; }
    HomeScreen #recent { height: auto; max-height: 30%; }
    HomeScreen ItemList { border-title-color: $primary; }
    HomeScreen ItemList.idle { border-title-color: $foreground; }
    """

    def __init__(self) -> None:
        super().__init__()
        self.catalog_list = ItemList[CatalogEntry](
            "Worlds",
            format_item=lambda entry: build_content(entry.label),
            on_activate=self.open_selection,
            get_section=lambda entry: entry.section,
        )
        self.catalog_list.set_items(list_catalog_entries())
        self.recent_list = ItemList[RecentItem]("Recent", _format_recent_item, self.open_selection)
        self.active_list: ItemList[Any] = self.catalog_list
        self._preview_canvas = ClickableCanvas(self._render_preview, "preview")
        self._preview_task = BackgroundTask(self, _load_preview)
        self._selected_method: str | None = None
        """None uses each world's default method."""
        self._maze_size = DEFAULT_MAZE_SIZE
        self._maze_seed = 0

    @override
    def compose_body(self) -> ComposeResult:
        yield Vertical(self.catalog_list, self.recent_list)
        yield self._preview_canvas

    @property
    def selected_entry(self) -> CatalogEntry | None:
        """The current catalog entry, or None while the recent list is active."""
        return self.catalog_list.current_item if self.active_list is self.catalog_list else None

    @property
    def is_generated_maze_selected(self) -> bool:
        entry = self.selected_entry
        return entry is not None and entry.is_new_maze and entry.world != "blank"

    @property
    def is_autosave_selected(self) -> bool:
        return (
            self.active_list is self.recent_list and self.recent_list.current_item.kind == "unsaved"
        )

    @property
    def has_options(self) -> bool:
        return bool(self._get_option_group().values)

    @property
    def _preview_target(self) -> PreviewTarget:
        if (entry := self.selected_entry) is None:
            return self.recent_list.current_item
        if entry.is_new_maze:
            return NewMazeSpec(entry.world, *MAZE_SIZES[self._maze_size], self._maze_seed)
        return entry.world

    @property
    def _current_preview(self) -> Preview | None:
        """The preview of the selection, or None while it is being built."""
        return self._preview_task.result if self._preview_task.key == self._preview_target else None

    @property
    def _world_spec(self) -> WorldSpec | None:
        return self._current_preview.world_spec if self._current_preview else None

    @property
    def method_name(self) -> str | None:
        """The selected name, such as `topology-paper`, or else the loaded world's default."""
        if self._selected_method or self._world_spec is None:
            return self._selected_method
        return format_method_name(*resolve_method(None, None, self._world_spec))

    @override
    def on_screen_resume(self) -> None:
        self.recent_list.set_items(find_recent_items())
        self.recent_list.display = bool(self.recent_list.items)
        if not self.active_list.items:
            self.active_list = self.catalog_list
        # A live run may have progressed while another screen was open.
        self._preview_task.request_result(self._preview_target, force=True)

    @override
    def on_option_list_option_selected(self, event: OptionList.OptionSelected) -> None:
        is_catalog = event.option_list is self.catalog_list
        self.active_list = self.catalog_list if is_catalog else self.recent_list

    @override
    def redraw_screen(self) -> None:
        for item_list in (self.catalog_list, self.recent_list):
            item_list.set_class(item_list is not self.active_list, "idle")
        self._preview_task.request_result(self._preview_target)
        super().redraw_screen()

    def move_selection(self, row_delta: int) -> None:
        """Move the highlight. A single step past the end of one list continues in the other."""
        is_toward_other_list = row_delta == (1 if self.active_list is self.catalog_list else -1)
        has_moved = self.active_list.move_highlight(row_delta)
        if not has_moved and is_toward_other_list and self.recent_list.items:
            self.switch_list()
            self.active_list.move_highlight(-row_delta * len(self.active_list.items))

    def switch_list(self) -> None:
        """Toggle between the catalog and the recent list."""
        if not self.recent_list.items:
            self.show_status("There are no runs or sweeps in this directory yet.")
        elif self.active_list is self.catalog_list:
            self.active_list = self.recent_list
        else:
            self.active_list = self.catalog_list

    def cycle_option(self, direction: int) -> None:
        """Select the next (1) or previous (-1) method or maze size."""
        _, values, selected_value = self._get_option_group()
        if values:
            self._set_option(cycle_choice(values, selected_value or values[0], direction))

    def increment_maze_seed(self) -> None:
        self._maze_seed += 1

    def open_selection(self) -> None:
        """Edit a new or autosaved maze, open a run or sweep, or run a world or lesson."""
        target = self._preview_target
        if isinstance(target, NewMazeSpec) or self.is_autosave_selected:
            self.open_maze_editor()
        elif isinstance(target, RecentItem):
            self._open_recent_item(target)
        elif (
            self._selected_method == RACE_OPTION
            and self._world_spec is None
            and not self.catalog_list.current_item.lesson_text
        ):
            self.show_status(LOADING_MESSAGE)
        else:
            self.base_app.launch_runs(self._build_requests(), make_error_handler(self))

    def open_maze_editor(self) -> None:
        target = self._preview_target
        try:
            maze = load_editable_maze(target)
        except InputError as error:
            make_error_handler(self, "It cannot be edited")(str(error))
            return
        if maze is not None:
            requests = self._build_requests() if isinstance(target, str) else [RunRequest("")]
            self.app.push_screen(create_maze_editor(maze, requests))
        elif self.selected_entry is None:
            self.show_status("Open the run first.")
        else:
            self.show_status("This is not a maze file.")

    def open_run_form(self) -> None:
        if not isinstance(self._preview_target, str):
            self.show_status("Run or open it first.")
        elif self._world_spec is None:
            self.show_status(LOADING_MESSAGE)
        else:
            self.app.push_screen(create_new_run_form(self._world_spec, self._build_requests()[0]))

    def discard_autosave(self) -> None:
        """Delete the selected autosaved maze, after confirmation."""
        if self.is_autosave_selected:
            item = self.recent_list.current_item
            text = f"The edits to {item.label} were never saved, and will be lost."
            on_confirm = partial(delete_autosave, item.path)
            self.app.push_screen(Dialog("Discard this maze?", text, on_confirm, "discard"))

    def _build_requests(self) -> list[RunRequest]:
        """Return the current lesson's requests, or one request for each selected method."""
        entry = self.catalog_list.current_item
        if entry.requests:
            return list(entry.requests)
        if self._selected_method != RACE_OPTION:
            return [RunRequest(entry.world, method=self.method_name)]
        incompatibilities = self._find_incompatibilities()
        methods = (method for method in get_all_methods() if method not in incompatibilities)
        return [RunRequest(entry.world, method=method) for method in methods]

    def _open_recent_item(self, item: RecentItem) -> None:
        try:
            if item.kind == "sweep":
                self.app.push_screen(SweepScreen(SweepReader(item.path)))
            else:
                self.base_app.open_runs([RunReader(item.path)])
        except InputError as error:
            make_error_handler(self, "It cannot be opened")(str(error))

    def _get_option_group(self) -> OptionGroup:
        """Return the sizes for a new maze, the methods for a world, or else an empty group."""
        entry = self.selected_entry
        if entry is None or entry.lesson_text:
            return OptionGroup("", [], "")
        if entry.is_new_maze:
            return OptionGroup("Size", list(MAZE_SIZES), self._maze_size)
        return OptionGroup("Method", [*list_method_names(), RACE_OPTION], self.method_name or "")

    def _set_option(self, value: str) -> None:
        """Select `value`, which is a maze size or a method name."""
        if value in MAZE_SIZES:
            self._maze_size = value
        else:
            self._selected_method = value

    def _find_incompatibilities(self) -> dict[str, str]:
        """Map each method name that cannot run on the selected world to the reason."""
        if (spec := self._world_spec) is None:
            return {}
        reasons = {}
        for name in list_method_names():
            method, preset = resolve_method(name, None, None)
            settings_class = find_method(method).settings_class.get_preset_class(preset)
            if reason := settings_class.find_incompatibility(spec):
                reasons[name] = reason
        return reasons

    @override
    def build_header(self, theme: Theme) -> tuple[list[Span], list[Span]]:
        subtitle = Span(" · watch agents learn state abstractions", theme.muted)
        return [Span("absrl", theme.foreground, BOLD), subtitle], []

    @override
    def build_caption(self, theme: Theme) -> Span:
        entry, method, run_key = self.selected_entry, self.method_name, self.get_key_label("run")
        if entry is None:
            text = self._current_preview.caption if self._current_preview else ""
        elif entry.lesson_text:
            back_key = self.get_key_label("back")
            text = f"Press {run_key} to watch, and {back_key} to come back for the next."
        elif entry.is_new_maze:
            text = f"Press {run_key} to open it in the editor, and run it from there."
        elif method == RACE_OPTION:
            text = "Every method that suits this world, except the published ones, on one clock."
        elif reason := self._find_incompatibilities().get(method or ""):
            return Span(f"Not here: {reason.partition('. ')[0]}.", theme.error)
        else:
            text = describe_method(*resolve_method(method, None, None)) if method else ""
        return Span(text, theme.foreground)

    def _render_preview(self, buffer: CellBuffer, theme: Theme) -> None:
        """Render the preview, above the lesson text or the options."""
        lesson_text = self.selected_entry.lesson_text if self.selected_entry else ""
        group = self._get_option_group()
        spans = build_option_spans(
            [_format_option(value) for value in group.values],
            _format_option(group.selected_value),
            theme,
            [_format_option(method) for method in self._find_incompatibilities()],
        )
        option_rows = wrap_spans(spans, buffer.width - 2)
        line_count = len(textwrap.wrap(lesson_text, max(buffer.width - 4, 1)) or option_rows)
        lower_height = line_count + 2 if line_count else 0
        lower_y = max(buffer.height - lower_height, 0)
        upper = buffer.get_region(0, 0, buffer.width, lower_y)
        lower = buffer.get_region(0, lower_y, buffer.width, lower_height)
        if self._current_preview:
            self._current_preview.render_with_border(upper, theme)
        else:
            interior = draw_titled_border(
                upper, theme, self.active_list.current_item.label, "opening…"
            )
            # Keeping the previous image avoids sending a blank frame to the terminal.
            if self._preview_task.result:
                self._preview_task.result.render_image(interior, theme)
        if lesson_text:
            interior = draw_titled_border(lower, theme, self.catalog_list.current_item.label)
            render_paragraph(pad_horizontally(interior), 0, 0, lesson_text, theme.foreground)
        elif group.values:
            interior = draw_titled_border(lower, theme, group.title)
            for y, indices in enumerate(option_rows):
                free_width = interior.width - measure_width([spans[index] for index in indices])
                gap = min(max(free_width // len(indices), 0), MAX_OPTION_GAP)
                x = max((free_width - gap * (len(indices) - 1)) // 2, 0)
                for index in indices:
                    rect = Rect(x + 1, lower_y + 1 + y, len(spans[index].text), 1)
                    handler = partial(self._set_option, group.values[index])
                    self._preview_canvas.click_handlers[rect] = handler
                    x = interior.write_spans(x, y, spans[index]) + gap


def _format_option(value: str) -> str:
    """Return a method's label. Other values, such as sizes, are returned unchanged."""
    if value not in list_method_names():
        return value
    return format_method_label(*resolve_method(value, None, None))


def _load_preview(target: PreviewTarget) -> Preview:
    """Call `build_preview`, so that its lazy import of SciPy happens in the worker thread."""
    return build_preview(target)


def _format_recent_item(item: RecentItem) -> Content:
    prefixes = {
        "run": ("", ""),
        "sweep": ("sweep ", MUTED_STYLE),
        "unsaved": ("unsaved ", "$warning"),
    }
    return build_content((f"{item.age_label:>3} ", MUTED_STYLE), prefixes[item.kind], item.label)


def show_home_screen(screen: Screen[None]) -> None:
    """Pop back to the home screen if there is one on the stack, or else push a new one."""
    app = screen.app
    if any(isinstance(stacked_screen, HomeScreen) for stacked_screen in app.screen_stack):
        while not isinstance(app.screen, HomeScreen):
            app.pop_screen()
    else:
        app.push_screen(HomeScreen())
