"""Modal dialogs for messages, confirmations and text input."""

import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import ClassVar, override

from textual.app import ComposeResult
from textual.binding import BindingType
from textual.content import Content
from textual.events import MouseDown
from textual.screen import ModalScreen
from textual.widgets import Input, Static

from absrl.errors import escape_control_characters
from absrl.record.writer import write_atomically
from absrl.training.request import RunRequest
from absrl_tui.keymap import Action
from absrl_tui.screens.common.action_screen import ActionScreen
from absrl_tui.screens.common.canvas import Canvas

CLOSE_ACTION = Action(
    "close", "escape enter n", "Close", "Message", lambda screen: screen.close_screen(), "close"
)
# Not bound to enter: auto-repeat of the key that opened the dialog must not confirm it.
CONFIRM_ACTION = Action("agree", "y", "Agree", "Message", lambda screen: screen.confirm_question())
DIALOG_ACTIONS = [CONFIRM_ACTION, CLOSE_ACTION]


class Dialog(ActionScreen, ModalScreen[None], inherit_bindings=False):
    """An error message or, with `on_confirm`, a question with `confirm_hint` in its footer."""

    DEFAULT_CSS = """
    Dialog { align: center middle; overflow: hidden; background: $background 70%; }
    Dialog Static {
        width: 68; max-width: 100%; padding: 1 2; background: $background;
        border: round $error; border-title-style: bold;
    }
    Dialog Static.question { border: round $primary; }
    Dialog Canvas { dock: bottom; height: 1; }
    """

    def __init__(
        self,
        title: str,
        text: str,
        on_confirm: Callable[[], object] | None = None,
        confirm_hint: str = "",
    ) -> None:
        super().__init__(
            [replace(CONFIRM_ACTION, hint=confirm_hint), CLOSE_ACTION]
            if on_confirm
            else [CLOSE_ACTION]
        )
        self._on_confirm = on_confirm
        self._message_box = Static(
            Content(escape_control_characters(text)), classes="question" if on_confirm else None
        )
        self._message_box.border_title = Content(escape_control_characters(title))

    @override
    def compose(self) -> ComposeResult:
        yield self._message_box
        yield Canvas(self.render_footer)

    def confirm_question(self) -> None:
        """Close the dialog, and then call `on_confirm`."""
        assert self._on_confirm is not None
        self.close_screen()
        self._on_confirm()

    def on_mouse_down(self, event: MouseDown) -> None:
        clicked_actions = [
            action for rect, action in self.footer_hints if rect.contains_point(event.screen_x, 0)
        ]
        if clicked_actions and event.screen_y == self.size.height - 1:
            self.perform_action(clicked_actions[0])
        elif self._on_confirm is None:
            self.close_screen()


class Prompt(ModalScreen[str], inherit_bindings=False):
    """A dialog that returns one line of text, or None if it is canceled with escape."""

    DEFAULT_CSS = """
    Prompt { align: center middle; background: $background 70%; }
    Prompt Input, Prompt Input:focus { width: 68; max-width: 100%; border: round $primary; }
    """
    BINDINGS: ClassVar[list[BindingType]] = [("escape,ctrl+c", "dismiss")]

    def __init__(self, question: str, default_text: str = "") -> None:
        super().__init__()
        self._question, self._default_text = question, default_text

    @override
    def compose(self) -> ComposeResult:
        field = Input(escape_control_characters(self._default_text))
        field.border_title, field.cursor_blink = Content(self._question), False
        field.border_subtitle = "enter accepts · esc cancels"
        yield field

    def on_input_submitted(self, event: Input.Submitted) -> None:
        self.dismiss(event.value.strip())


def make_error_handler(
    screen: ActionScreen, title: str = "It cannot be run"
) -> Callable[[str], object]:
    """Return a callback that shows an error in a dialog, since the footer would truncate it."""
    return lambda text: screen.app.push_screen(Dialog(title, text))


def prompt_and_save(
    screen: ActionScreen, default_text: str, text: str, on_saved: Callable[[Path], object]
) -> None:
    """Prompt for a path and write `text` to it, asking before overwriting an existing file."""

    show_error = make_error_handler(screen, "It cannot be saved")

    def write_file(path: Path) -> None:
        try:
            write_atomically(Path(os.path.realpath(path)), text)
        except (OSError, ValueError) as error:
            show_error(f"{path}: {getattr(error, 'strerror', error)}.")
            return
        on_saved(path)
        screen.show_status(f"Saved {path}.")
        screen.redraw_screen()

    def handle_file_name(name: str | None) -> None:
        path = Path(os.path.expanduser(name or ""))  # noqa: PTH111  Path.expanduser can raise.
        if name and not os.path.lexists(path):
            write_file(path)
        elif name and not path.is_file():
            show_error(f"{path} is not a file. Give another name.")
        elif name:
            message = f"{path} exists. What it holds will be lost."
            screen.app.push_screen(
                Dialog("Replace the file?", message, lambda: write_file(path), "replace")
            )

    screen.app.push_screen(Prompt("Save as", default_text), handle_file_name)


def confirm_module_imports(
    screen: ActionScreen, requests: Sequence[RunRequest], on_confirm: Callable[[], object]
) -> None:
    """Call `on_confirm`, after asking if `requests` import modules that are not yet trusted.

    A module is trusted if a process of this app already uses it. Any other was named only by a
    stored run or sweep.
    """
    trusted_modules = _collect_user_modules(
        [process.request for process in screen.base_app.run_processes]
    )
    if not (modules := sorted(_collect_user_modules(requests) - trusted_modules)):
        on_confirm()
        return
    text = (
        f"Running this again imports the Python module {', and the module '.join(modules)}, which "
        "can do anything that you can. The name comes from the stored run. Agree only if you "
        "trust it."
    )
    screen.app.push_screen(Dialog("Import a module?", text, on_confirm, "import it and run"))


def _collect_user_modules(requests: Sequence[RunRequest]) -> set[str]:
    return {module for request in requests for module in request.list_user_modules()}
