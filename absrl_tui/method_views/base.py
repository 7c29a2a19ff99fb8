"""`MethodView`, the interface through which a method extends the playback screen."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import cast

from absrl_tui.keymap import Action
from absrl_tui.playback.run_snapshot import RunSnapshot
from absrl_tui.view_state.method_presenter import MethodPresenter
from absrl_tui.view_state.state import ViewState
from absrl_tui.widgets.maze_widget import MazeWidget
from absrl_tui.widgets.panel import Panel
from absrl_tui.widgets.plane_widget import PlaneWidget
from absrl_tui.widgets.world_widget import WorldWidget


@dataclass(frozen=True, kw_only=True)
class MethodView(MethodPresenter):
    """A method's overlays, captions and inspector fields, with its panels and actions."""

    create_panels: Callable[[], Sequence[Panel]]
    """Creates the side panels, top to bottom. In a race, methods share panels of the same name."""
    actions: Sequence[Action] = ()
    create_world_widget: Callable[[RunSnapshot, int], WorldWidget] | None = None
    """Creates a custom world widget from a snapshot and its run index."""


def get_method_views(view_state: ViewState) -> list[MethodView]:
    """Return the view of each displayed run, in run order."""
    return [
        cast(MethodView, view_state.get_presenter(snapshot)) for snapshot in view_state.snapshots
    ]


def build_world_widget(view_state: ViewState, run_index: int) -> WorldWidget:
    """Create a run's world widget: a placeholder, the method's custom one, a plane or a maze."""
    snapshot, view = view_state.snapshots[run_index], get_method_views(view_state)[run_index]
    if not snapshot.world_spec.variables:
        return WorldWidget(run_index)
    if view.create_world_widget:
        return view.create_world_widget(snapshot, run_index)
    return PlaneWidget(run_index) if snapshot.run.slices is None else MazeWidget(run_index)
