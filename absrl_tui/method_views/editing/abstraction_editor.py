"""The base class of the abstraction editors: undo history, previews, and runs from a draft."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar, override

from absrl.errors import InputError
from absrl.experiments.schema import sanitize_file_name
from absrl_tui.keymap import Action
from absrl_tui.method_views.editing.actions import SHARED_ACTIONS
from absrl_tui.method_views.editing.paused_screen import PausedScreen
from absrl_tui.processes.compute_client import ComputeClient
from absrl_tui.screens.common.dialogs import (
    Dialog,
    confirm_module_imports,
    make_error_handler,
    prompt_and_save,
)
from absrl_tui.screens.playback.rerun import (
    build_continuation_request,
    build_fresh_request,
    can_continue,
    relaunch_runs,
    write_cached_copy,
)
from absrl_tui.screens.playback.screen import PlaybackScreen
from absrl_tui.widgets.panel import Panel
from absrl_tui.widgets.world_widget import WorldWidget

MAX_DRAFT_COUNT = 100


class AbstractionEditor[Draft](PausedScreen):
    """A screen for editing the abstraction that a run has learned.

    Drafts are immutable: each edit pushes a new one onto the undo history. A subprocess computes
    previews of the current draft with the learner's own code.
    """

    ABSTRACTION_NAME: ClassVar[str]
    """The noun used in messages and in the default file name."""
    HANDLER_FACTORY: ClassVar[str]
    """The `MODULE:NAME` of the function that creates the ComputeClient's query handler."""

    def __init__(
        self,
        screen: PlaybackScreen,
        actions: Sequence[Action],
        world_widget: WorldWidget,
        side_panels: Sequence[Panel],
        learned_draft: Draft,
    ) -> None:
        super().__init__(screen, [*actions, *SHARED_ACTIONS], world_widget, side_panels)
        if not self.can_refine:
            self.actions = [action for action in self.actions if action.id != "freeze"]
        self.learned_draft = learned_draft
        self.is_frozen = not self.snapshot.reader.header.settings.get("refine", True)
        self.error_message = ""
        """The reason why no preview is available, or an empty string."""
        self._drafts = [learned_draft]
        self._draft_index = 0
        self._saved_draft = learned_draft
        self._compute_client: ComputeClient | None = None

    @property
    def draft(self) -> Draft:
        """The draft at the current position in the undo history."""
        return self._drafts[self._draft_index]

    @property
    def can_refine(self) -> bool:
        """Whether the learner ever changes the abstraction while it learns."""
        return True

    def serialize_draft(self, draft: Draft) -> str:
        """Serialize `draft` in the file format that `--abstraction` reads."""
        raise NotImplementedError

    def handle_draft_change(self) -> None:
        """Update derived state after an edit, an undo or a redo, and when the screen is mounted."""

    def handle_response(self, query: Any, response: Any) -> None:
        """Store the subprocess's `response` to `query`. The draft may have changed since."""
        raise NotImplementedError

    def get_race_start_step(self) -> int:
        """Return the step whose checkpoint both runs of a race start from."""
        return self.snapshot.step

    @override
    def format_status(self) -> str:
        status = f"editing the {self.ABSTRACTION_NAME} at step {self.snapshot.step:,}"
        if not self.can_refine:
            return status
        return f"{status} · refinement {'frozen' if self.is_frozen else 'on'}"

    @override
    def on_mount(self) -> None:
        def schedule_response(query: Any, response: Any) -> None:
            self.call_later(self._receive_response, query, response)

        try:
            request = build_continuation_request(self.snapshot.reader, self.snapshot.step)
            self._compute_client = ComputeClient(self.HANDLER_FACTORY, request, schedule_response)
        except InputError as error:
            self.error_message = str(error)
        self.handle_draft_change()

    def on_unmount(self) -> None:
        if self._compute_client is not None:
            self._compute_client.close()

    def submit_query(self, query: Any) -> None:
        """Request a preview from the subprocess, unless an error has disabled previews."""
        if self._compute_client is not None and not self.error_message:
            self._compute_client.submit_query(query)

    def _receive_response(self, query: Any, response: Any) -> None:
        """Dispatch a response or an error from the subprocess, and redraw the screen."""
        if isinstance(response, InputError):
            self.error_message = str(response)
        else:
            self.handle_response(query, response)
        self.redraw_screen()

    def push_draft(self, draft: Draft, amend_last: bool = False) -> None:
        """Make `draft` the current draft, and discard the redo history.

        With `amend_last`, it replaces the current draft, so that one undo reverts a whole brush
        stroke.
        """
        self._drafts = [*self._drafts[: self._draft_index + (not amend_last)], draft][
            -MAX_DRAFT_COUNT:
        ]
        self._draft_index = len(self._drafts) - 1
        self.handle_draft_change()

    def move_in_history(self, direction: int) -> None:
        """Undo one edit if `direction` is -1, or redo one if it is 1."""
        if 0 <= self._draft_index + direction < len(self._drafts):
            self._draft_index += direction
            self.handle_draft_change()
        else:
            self.show_status(f"There is nothing to {'redo' if direction > 0 else 'undo'}.")

    def toggle_refinement(self) -> None:
        """Toggle whether runs launched from this editor may refine the abstraction."""
        self.is_frozen = not self.is_frozen
        verb = "leave" if self.is_frozen else "go on refining"
        self.show_status(
            f"The learner will {verb} the {self.ABSTRACTION_NAME}{' unchanged' * self.is_frozen}."
        )

    def save_draft(self) -> None:
        """Prompt for a path, and write the current draft to it."""

        def mark_saved(path: Path) -> None:
            self._saved_draft = self.draft

        file_name = (
            f"{sanitize_file_name(self.snapshot.world_spec.name)}-{self.ABSTRACTION_NAME}.json"
        )
        prompt_and_save(self, file_name, self.serialize_draft(self.draft), mark_saved)

    @override
    def handle_back(self) -> None:
        """Close the editor, after a confirmation if the draft has unsaved changes."""
        if self.draft is self._saved_draft or self.draft is self.learned_draft:
            self.close_screen()
        else:
            message = (
                f"Your changes to the {self.ABSTRACTION_NAME} have been neither saved nor run."
            )
            self.app.push_screen(
                Dialog("Discard the edits?", message, self.close_screen, "discard")
            )

    def run_draft(self) -> None:
        """Continue the run from the playhead with the current draft."""
        self._launch_runs(self.snapshot.step, {"yours": self.draft})

    def start_race(self) -> None:
        """Race the current draft against the learned abstraction."""
        self._launch_runs(
            self.get_race_start_step(), {"yours": self.draft, "learned": self.learned_draft}
        )

    def _launch_runs(self, step: int, drafts: dict[str, Draft]) -> None:
        """Launch one run from `step` for each of `drafts`, whose keys label the runs."""
        try:
            request = build_continuation_request(self.snapshot.reader, step)
            paths = [
                write_cached_copy(name, ".json", self.serialize_draft(draft))
                for name, draft in drafts.items()
            ]
        except InputError as error:
            make_error_handler(self)(str(error))
            return
        # Always set `refine`, because a continued run inherits every omitted setting.
        request = replace(request, settings=request.settings | {"refine": not self.is_frozen})
        relaunch_runs(
            self.playback_screen,
            [replace(request, abstraction=str(path)) for path in paths],
            make_error_handler(self),
        )


def open_editor(
    screen: PlaybackScreen, create_editor: Callable[[PlaybackScreen], PausedScreen]
) -> None:
    """Open an editor on the focused run, if that run can be continued.

    Previews rerun the stored run, so the user first confirms any modules that it imports.
    """
    if not can_continue(screen.view_state.focused_snapshot.reader):
        screen.show_status(
            "An earlier absrl made this run, and kept too little to edit. Run it again: w."
        )
        return
    confirm_module_imports(
        screen,
        [build_fresh_request(screen.view_state.focused_snapshot.reader)],
        lambda: screen.app.push_screen(create_editor(screen)),
    )
