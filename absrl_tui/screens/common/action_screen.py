"""A screen whose keys, footer, help and command palette come from a list of actions."""

import itertools
from collections.abc import Mapping, Sequence
from typing import ClassVar, cast

from textual import events
from textual.screen import Screen

from absrl_tui.keymap import Action, bind_keys, get_key_labels, normalize_key_name
from absrl_tui.rendering.cell_buffer import BOLD, CellBuffer, Rect, Span, measure_width
from absrl_tui.rendering.theme import Theme
from absrl_tui.screens.common.base_app import BaseApp
from absrl_tui.screens.common.canvas import Canvas
lazy from absrl_tui.screens.common.command_palette import open_command_palette
lazy from absrl_tui.screens.common.help import HelpScreen

STATUS_MESSAGE_SECONDS = 4.0


def _show_help(screen: ActionScreen) -> None:
    screen.app.push_screen(HelpScreen(screen.actions, screen.actions_by_key, screen.glossary))


def _show_command_palette(screen: ActionScreen) -> None:
    open_command_palette(screen.app, screen.actions, screen.actions_by_key, screen.perform_action)


APP_ACTIONS = [
    Action("palette", ": ctrl+p", "Command palette", "App", _show_command_palette),
    Action(
        "theme", "t", "Dark or light theme", "App", lambda screen: screen.base_app.switch_theme()
    ),
    Action(
        "screenshot",
        "p",
        "Save a screenshot",
        "App",
        lambda screen: screen.show_status(screen.base_app.save_svg_screenshot()),
    ),
    Action(
        "detach", "d", "Detach; the run goes on", "App", lambda screen: screen.base_app.detach()
    ),
    Action("help", "? f1", "Help and glossary", "App", _show_help, "help"),
    Action(
        "quit",
        "q ctrl+c",
        "Quit, and stop our workers",
        "App",
        lambda screen: screen.app.exit(),
        "quit",
    ),
]


class ActionScreen(Screen[None], inherit_bindings=False):
    """The base of all screens. Subclasses set ACTIONS, and end with a `render_footer` row."""

    ACTIONS: ClassVar[Sequence[Action]] = ()
    OPTIONAL_HINTS: ClassVar[Sequence[str]] = ()
    """The hints to drop from a narrow footer before any other, in that order."""

    def __init__(self, extra_actions: Sequence[Action] = ()) -> None:
        super().__init__()
        self.actions = [*extra_actions, *self.ACTIONS, *APP_ACTIONS]
        self.actions_by_key: dict[str, Action] = {}
        self.glossary: Mapping[str, str] = {}
        self.status_message = ""
        self.footer_hints: list[tuple[Rect, Action]] = []
        """The clickable area of each hint, relative to the footer row."""

    @property
    def base_app(self) -> BaseApp:
        return cast(BaseApp, self.app)

    def on_mount(self) -> None:
        self.actions_by_key = bind_keys(self.actions, self.base_app.keymap)

    def on_key(self, event: events.Key) -> None:
        character = event.character if event.is_printable and event.key != "space" else None
        if action := self.actions_by_key.get(character or normalize_key_name(event.key)):
            event.stop()
            event.prevent_default()
            self.perform_action(action)

    def perform_action(self, action: Action) -> None:
        """Clear the status message, call the handler of `action`, and redraw."""
        self.status_message = ""
        action.handler(self)
        self.redraw_screen()

    def redraw_screen(self) -> None:
        """Redraw every canvas on this screen."""
        for canvas in self.query(Canvas):
            canvas.redraw_buffer()

    def show_status(self, message: str) -> None:
        """Replace the footer's hints with `message` for `STATUS_MESSAGE_SECONDS`."""

        def clear_status() -> None:
            if self.status_message == message:
                self.status_message = ""
                self.redraw_screen()

        self.status_message = message
        self.set_timer(STATUS_MESSAGE_SECONDS, clear_status)

    def close_screen(self) -> None:
        """Return to the previous screen, unless only Textual's default screen is below."""
        if len(self.app.screen_stack) > 2:
            self.app.pop_screen()

    def render_footer(self, row: CellBuffer, theme: Theme) -> None:
        """Draw the status message, or the hints that fit. Help and quit are never dropped."""
        self.footer_hints = []
        if self.status_message:
            row.write_spans(1, 0, Span(self.status_message, theme.accent))
            return
        entries = []
        for hint, group in itertools.groupby(self.actions, lambda action: action.hint):
            actions = list(group)
            keys = [
                key for action in actions for key in get_key_labels(action, self.actions_by_key)[:1]
            ]
            if hint and keys and actions[0].is_hint_visible(self):
                key_text = ("" if len(keys) > 2 else " ").join(keys)
                spans = [Span(key_text, theme.foreground, BOLD), Span(f" {hint}  ", theme.muted)]
                entries.append((spans, actions[-1]))
        while len(entries) > 2 and sum(measure_width(spans) for spans, _ in entries) > row.width:
            hints = [action.hint for _, action in entries]
            del entries[
                next((hints.index(hint) for hint in self.OPTIONAL_HINTS if hint in hints), -3)
            ]
        x = 1
        for spans, action in entries:
            self.footer_hints.append((Rect(x, 0, measure_width(spans) - 2, 1), action))
            x = row.write_spans(x, 0, spans[0], spans[1]._replace(text=spans[1].text.rstrip())) + 2
