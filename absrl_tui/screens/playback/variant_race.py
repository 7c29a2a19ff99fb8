"""The conditions for offering a race between a published method and absrl's variant of it."""

from absrl.methods import PUBLISHED_LABELS, format_method_label
from absrl_tui.view_state.state import ViewState

RACE_ACTION_ID = "race_variant"


def get_variant_label(view_state: ViewState) -> str | None:
    """Return the variant's label if a single run of a published method is shown, or else None."""
    header = view_state.focused_snapshot.reader.header
    if view_state.is_race or header.preset != "paper" or header.method not in PUBLISHED_LABELS:
        return None
    return format_method_label(header.method, "default")


def is_race_offered(view_state: ViewState) -> bool:
    """Return whether a published run has ended. A continued run's steps are not comparable."""
    has_ended = view_state.player.has_ended and view_state.focused_snapshot.stage == "done"
    is_continued = bool(view_state.focused_snapshot.reader.header.started_from)
    return has_ended and not is_continued and get_variant_label(view_state) is not None
