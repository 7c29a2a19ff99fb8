"""The "what if" screen, on which the user edits the method, preset, seed or settings of a run."""

import re
import shlex
import textwrap
from collections.abc import Callable
from decimal import Decimal
from functools import partial
from pathlib import Path
from typing import get_args, override

from textual import events
from textual.app import ComposeResult
from textual.content import Content
from textual.widgets import OptionList

from absrl.errors import InputError, escape_control_characters
from absrl.methods import format_method_label
from absrl.record.reader import RunReader
from absrl.settings import Preset
from absrl.training.request import RunRequest
from absrl.worlds.base import WorldSpec
from absrl.worlds.registry import list_bundled_mazes
from absrl_tui.keymap import cycle_choice
from absrl_tui.rendering.cell_buffer import BOLD, CellBuffer, Span
from absrl_tui.rendering.maze import render_maze
from absrl_tui.rendering.text import pluralize, render_paragraph
from absrl_tui.rendering.theme import Theme
from absrl_tui.screens.actions import RUN_FORM_ACTIONS
from absrl_tui.screens.common.base_screen import BaseScreen, ClickableCanvas
from absrl_tui.screens.common.dialogs import Prompt, confirm_module_imports, make_error_handler
from absrl_tui.screens.common.formatting import capitalize_message, describe_method
from absrl_tui.screens.playback.rerun import (
    build_repeat_request,
    get_displayed_readers,
    relaunch_runs,
)
from absrl_tui.screens.playback.screen import PlaybackScreen
from absrl_tui.screens.run_form.model import RUN_FIELDS, FormField, RunForm, format_large_integer
from absrl_tui.widgets.decorations import draw_titled_border, pad_horizontally
from absrl_tui.widgets.item_list import MUTED_STYLE, ItemList, build_content

type SubmitCallback = Callable[[RunFormScreen, RunRequest], object]

INLINE_INPUT_CHARACTERS = frozenset("0123456789.,-+_eno")  # Numbers, and the word "none".
MAX_INPUT_LENGTH = 24
NAME_WIDTH, VALUE_WIDTH, PRESET_NAME_WIDTH = 19, 18, 9
HELP_HEIGHT, CHANGES_HEIGHT = 12, 10
ROUND_NUMBERS = [
    Decimal(0),
    *(Decimal(f"{mantissa}e{exponent}") for exponent in range(-6, 16) for mantissa in (1, 2, 5)),
]
MIN_FIRST_STEP = 0.01
"""The smallest value that stepping reaches directly from 0."""


class RunFormScreen(BaseScreen):
    """Lists a `RunForm`'s fields, beside the current field's help and a summary of changes."""

    ACTIONS = RUN_FORM_ACTIONS
    DEFAULT_CSS = """
    RunFormScreen #settings { width: 44; border-title-color: $primary; }
    RunFormScreen.-wide #settings { width: 2fr; }
    RunFormScreen.-tiny Horizontal { layout: vertical; }
    RunFormScreen.-tiny #settings { width: 1fr; }
    RunFormScreen.-tiny #side { height: 7; }
    """

    def __init__(
        self, form: RunForm, on_run: SubmitCallback, on_race: SubmitCallback | None = None
    ) -> None:
        """Create the screen. Without `on_race`, there is no action to race the original run."""
        super().__init__()
        self.form = form
        self._run_callback = on_run
        self._race_callback = on_race
        self.actions = [action for action in self.actions if on_race or action.id != "race"]
        self._is_typing = False
        self.field_list = ItemList[FormField](
            "Settings", self._format_row, self._handle_row_click, lambda field: field.section
        )
        self.field_list.set_items(form.fields)
        self.warning_text = ""
        """If non-empty, it replaces the caption."""

    @property
    def _current_field(self) -> FormField:
        return self.field_list.current_item

    @override
    def compose_body(self) -> ComposeResult:
        yield self.field_list
        yield ClickableCanvas(self._render_side_column, "side")

    @override
    def redraw_screen(self) -> None:
        if list(self.field_list.items.values()) != self.form.fields:
            self.field_list.set_items(self.form.fields)
        super().redraw_screen()

    @override
    def on_option_list_option_selected(self, event: OptionList.OptionSelected) -> None:
        self._is_typing = False

    def move_selection(self, row_delta: int) -> None:
        """End inline input, resetting a field that was left empty, and move the highlight."""
        if self._is_typing and not self.form.get_text(self._current_field):
            self.reset_value()
        self._is_typing = False
        self.field_list.move_highlight(row_delta)

    def step_value(self, direction: int) -> None:
        """Step to the next (1) or previous (-1) choice, seed or valid round number."""
        form, field = self.form, self._current_field
        self._is_typing = False
        previous_text = form.get_text(field)
        if field.choices:
            form.set_text(field, cycle_choice(form.get_choices(field), previous_text, direction))
        elif field.is_text:
            self.prompt_for_value()
        elif field in form.errors:
            form.reset_field(field)
        elif field in RUN_FIELDS:
            form.set_text(field, str(max(int(form.get_resolved_value(field)) + direction, 0)))
        elif number := _find_next_round_number(
            form.get_resolved_value(field), direction, field.is_integer
        ):
            was_overridden = form.is_overridden(field)
            form.set_text(field, number)
            if field in form.errors and was_overridden:
                form.set_text(field, previous_text)
            elif field in form.errors:
                form.reset_field(field)

    def reset_value(self) -> None:
        self._is_typing = False
        self.form.reset_field(self._current_field)

    def prompt_for_value(self) -> None:
        """Prompt for arbitrary text, such as the MODULE:FUNCTION of a method or a hook."""
        field = self._current_field

        def handle_answer(text: str | None) -> None:
            try:
                self.form.set_text(field, text or self.form.get_text(field))
            except InputError as error:
                make_error_handler(self, "It cannot be chosen")(capitalize_message(str(error)))
            self.redraw_screen()

        if field.is_text or not field.choices:
            self.app.push_screen(Prompt(field.name, self.form.get_text(field)), handle_answer)

    def delete_character(self) -> None:
        if not (field := self._current_field).choices:
            self._is_typing = True
            self.form.set_text(field, self.form.get_text(field)[:-1])

    def submit_run(self) -> None:
        self._submit_form(self._run_callback)

    def submit_race(self) -> None:
        assert self._race_callback is not None
        self._submit_form(self._race_callback)

    def _submit_form(self, callback: SubmitCallback) -> None:
        """Pass the request to `callback`, or select the first invalid field."""
        self.move_selection(0)
        if self.form.errors:
            self.field_list.highlight_item(next(iter(self.form.errors)))
            self.show_status("Put this right first.")
        else:
            callback(self, self.form.build_request())

    @override
    def on_key(self, event: events.Key) -> None:
        if event.character in INLINE_INPUT_CHARACTERS and not self._current_field.choices:
            event.stop()
            event.prevent_default()
            self._append_input(event.character)

    def on_paste(self, event: events.Paste) -> None:
        if not self._current_field.choices:
            self._append_input(event.text.strip().lower())

    def _append_input(self, text: str) -> None:
        """Append `text` to the inline input. The first input replaces the field's value."""
        field = self._current_field
        prefix = self.form.get_text(field) if self._is_typing else ""
        self._is_typing, self.status_message = True, ""
        self.form.set_text(field, (prefix + text)[:MAX_INPUT_LENGTH])
        self.redraw_screen()

    def _handle_row_click(self) -> None:
        if self._current_field.choices:
            self.step_value(1)

    @override
    def build_header(self, theme: Theme) -> tuple[list[Span], list[Span]]:
        name = Span(self.form.world_spec.name, theme.foreground, BOLD)
        title = [name, Span(" · what if", theme.muted)]
        if error_count := len(self.form.errors):
            return title, [Span(f"✗ {pluralize(error_count, 'problem')}", theme.error, BOLD)]
        if change_count := len(self.form.list_changed_fields()):
            return title, [Span(pluralize(change_count, "change"), theme.accent, BOLD)]
        return title, []

    @override
    def build_caption(self, theme: Theme) -> Span:
        if self.warning_text:
            return Span(self.warning_text, theme.accent)
        if self._race_callback is None:
            return Span("Type a number, or step through the values.", theme.foreground)
        run_key, race_key = self.get_key_label("run"), self.get_key_label("race")
        return Span(
            f"Change a value, then {run_key} to replace the run, or {race_key} to race against it.",
            theme.foreground,
        )

    def _format_row(self, field: FormField) -> Content:
        """Format a field's name, status icon and value, and on a wide screen its description."""
        form = self.form
        is_current = self.field_list.items.get(self.field_list.highlighted or 0) == field
        if field in form.errors:
            icon, style = "✗", "$error"
        elif form.is_overridden(field) or field in form.list_changed_fields():
            icon, style = "•", "bold $primary"
        else:
            icon, style = " ", ""
        if is_current and self._is_typing:
            text = form.get_text(field) + "▏"
        else:
            text = format_large_integer(form.format_value(field))
        if is_current and field.choices:
            text += " ‹›"
        description = (
            field.description if self.has_class("-wide") and len(text) < VALUE_WIDTH else ""
        )
        value = f"{icon} {text.ljust(VALUE_WIDTH) if description else text}"
        return build_content(
            field.name.ljust(NAME_WIDTH), (value, style), (description, MUTED_STYLE)
        )

    def _render_side_column(self, buffer: CellBuffer, theme: Theme) -> None:
        """Render the help, the changes, and the maze if there is enough height."""
        spec, width, remaining_height = (
            self.form.world_spec,
            buffer.width,
            buffer.height - HELP_HEIGHT,
        )
        shows_maze = spec.maze and remaining_height >= 2 * CHANGES_HEIGHT
        changes_height = CHANGES_HEIGHT if shows_maze else remaining_height
        self._render_field_help(buffer.get_region(0, 0, width, HELP_HEIGHT), theme)
        self._render_changes(buffer.get_region(0, HELP_HEIGHT, width, changes_height), theme)
        if spec.maze is not None:
            maze_y = HELP_HEIGHT + changes_height
            region = buffer.get_region(0, maze_y, width, remaining_height - changes_height)
            interior = draw_titled_border(region, theme, spec.maze.title or spec.name)
            render_maze(interior, spec.maze, theme)

    def _render_field_help(self, buffer: CellBuffer, theme: Theme) -> None:
        """Render the current field's error, description, valid values and preset values."""
        form, field = self.form, self._current_field
        content = pad_horizontally(draw_titled_border(buffer, theme, field.name))
        y = 0
        if error := form.errors.get(field):
            # The field's name and description are displayed separately.
            error = re.sub(r"^setting \S*: ", "", error).removesuffix(f" {field.description}")
            y = (
                render_paragraph(
                    content, 0, 0, escape_control_characters(f"✗ {error}"), theme.error
                )
                + 1
            )
        description, choices = field.description, form.get_choices(field)
        if field.name == "method":
            description = describe_method(form.method, form.preset)
            choices = tuple(format_method_label(method, form.preset) for method in choices)
        y = render_paragraph(content, 0, y, description, theme.foreground) + 1
        usage = f"One of {', '.join(choices)}." if field.choices else f"{field.range_description}."
        if field.is_text:
            noun = "your own MODULE:FUNCTION" if field.choices else "it"
            usage += f" Press {self.get_key_label('write')} to type {noun}."
        y = render_paragraph(content, 0, y, capitalize_message(usage), theme.muted) + 1
        if field not in RUN_FIELDS:
            for preset_y, preset in enumerate(get_args(Preset), start=y):
                value = format_large_integer(form.get_preset_value(field, preset) or "–")
                label = Span(preset.ljust(PRESET_NAME_WIDTH), theme.muted)
                content.write_spans(0, preset_y, label, Span(value, theme.foreground))

    def _render_changes(self, buffer: CellBuffer, theme: Theme) -> None:
        """Render each changed field, and the equivalent shell command if the form is valid."""
        form = self.form
        content = pad_horizontally(draw_titled_border(buffer, theme, "Changes"))
        changed_fields = form.list_changed_fields()
        if not changed_fields:
            content.write_spans(0, 0, Span("None yet.", theme.muted))
        for y, field in enumerate(changed_fields):
            content.write_spans(
                0,
                y,
                Span(field.name, theme.foreground),
                Span(f" {form.format_initial_value(field)} → ", theme.muted),
                Span(
                    form.format_value(field),
                    theme.error if field in form.errors else theme.accent,
                    BOLD,
                ),
            )
        if not form.errors:
            command = escape_control_characters(_format_shell_command(form.build_request()))
            lines = textwrap.wrap(command, max(content.width, 1), break_on_hyphens=False)
            for y, line in enumerate(lines, start=max(len(changed_fields), 1) + 1):
                content.write_spans(0, y, Span(line, theme.muted))


def _find_next_round_number(text: str, direction: int, is_integer: bool) -> str | None:
    """Return the nearest of `ROUND_NUMBERS` above (1) or below (-1) `text`, if there is one."""
    value = Decimal(0 if text == "none" else text)
    for number in ROUND_NUMBERS[::direction]:
        is_allowed = number % 1 == 0 or (not is_integer and (value or number >= MIN_FIRST_STEP))
        if is_allowed and (number - value) * direction > 0:
            return f"{number:f}"
    return None


def _format_shell_command(request: RunRequest) -> str:
    """Format the equivalent `absrl run` command, without defaults and with a short world name."""
    *options, _, world = request.to_cli_arguments()
    path = Path(world)
    if list_bundled_mazes().get(path.stem) == path:
        world = path.stem
    elif path.is_relative_to(Path.cwd()):
        world = str(path.relative_to(Path.cwd()))
    options = [option for option in options if option not in ("--preset=default", "--seed=0")]
    return shlex.join(["absrl", "run", world, *options])


def create_new_run_form(world_spec: WorldSpec, request: RunRequest) -> RunFormScreen:
    """Create a form for a request that has not been run. The run replaces it on the stack."""

    def launch_run(screen: RunFormScreen, edited_request: RunRequest) -> None:
        screen.base_app.launch_runs(
            [edited_request], make_error_handler(screen), on_started=screen.app.pop_screen
        )

    return RunFormScreen(RunForm(world_spec, request), launch_run)


def open_run_form(playback_screen: PlaybackScreen) -> None:
    """Open the form for the focused run. Its world is not loaded until the form is submitted."""
    snapshot = playback_screen.view_state.focused_snapshot
    reader = snapshot.reader
    try:
        if reader.view is None:
            raise InputError("this record holds no description of its world.")
        initial_request = build_repeat_request(reader)
        form = RunForm(reader.view, initial_request, reader.header.settings)
    except InputError as error:
        on_error = make_error_handler(playback_screen, "This run cannot be run again")
        on_error(capitalize_message(str(error)))
        return

    def launch_run(screen: RunFormScreen, request: RunRequest, is_race: bool) -> None:
        runs: list[RunReader | RunRequest] = [*get_displayed_readers(playback_screen)]
        if is_race:
            runs.append(request)
        else:
            runs[runs.index(reader)] = request
        # Only modules that the record named need confirmation, and not those that the user typed.
        recorded_modules = {*request.list_user_modules()} & {*initial_request.list_user_modules()}
        confirm_module_imports(
            screen,
            [request] if recorded_modules else [],
            lambda: relaunch_runs(playback_screen, runs, make_error_handler(screen)),
        )

    warnings = []
    if stages := snapshot.run.custom_stages_label:
        warnings.append(f"Its {stages} came from Python. A new run uses the built-in stages.")
    if obsolete_names := reader.header.chosen.keys() - initial_request.settings.keys():
        names = ", ".join(sorted(obsolete_names))
        warnings.append(f"Settings that no longer exist are left out: {names}.")
    if initial_request.start_from or initial_request.abstraction:
        warnings.append("A new run of this method and preset begins with what this one began with.")
    if initial_request.world != reader.header.world:
        warnings.append("The maze's file is gone or edited, so the run's own copy is used.")
    screen = RunFormScreen(
        form, partial(launch_run, is_race=False), partial(launch_run, is_race=True)
    )
    screen.warning_text = " ".join(warnings)
    playback_screen.app.push_screen(screen)
