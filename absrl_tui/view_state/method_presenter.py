"""The part of a method's view that needs no widgets: overlays, captions and inspector fields."""

import functools
import pkgutil
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from absrl.errors import InputError
from absrl.methods import find_method
from absrl.record.format import RunHeader
from absrl_tui.playback.playback_run import FrameDurationFunction
from absrl_tui.playback.run_snapshot import RunSnapshot
from absrl_tui.rendering.layer import Layer

DEFAULT_VIEW_NAME = "absrl_tui.method_views.tabular.view:TABULAR_VIEW"

type InspectorField = tuple[str, str]
"""A row of the inspector, as (label, value)."""


@dataclass(frozen=True)
class Overlay:
    """A named visualization that is drawn over a run's world."""

    name: str
    """The title. In a race, overlays with the same name are selected together."""
    build_layer: Callable[[RunSnapshot], Layer | None]
    """Builds the layer, or returns None while there is no data.

    It is called for every frame, so cache expensive results with `PlaybackRun.get_or_compute`.
    """
    description: str
    """The caption that is shown while the user has selected this overlay."""


@dataclass(frozen=True, kw_only=True)
class MethodPresenter:
    """The callbacks that convert a snapshot of one method's run to layers and text."""

    overlays: Sequence[Overlay]
    select_overlay: Callable[[RunSnapshot], Overlay]
    """Selects the overlay to show while the user has selected none."""
    format_caption: Callable[[RunSnapshot], str]
    frame_durations: Mapping[str, FrameDurationFunction]
    """The frame durations of each event kind that is a keyframe of the playback."""
    build_state_fields: Callable[[RunSnapshot, int], list[InspectorField]]
    """Builds the inspector fields of a state index."""
    build_step_fields: Callable[[RunSnapshot], list[InspectorField]]
    """Builds the inspector fields of the latest transition."""
    build_point_fields: Callable[[RunSnapshot, tuple[float, ...]], list[InspectorField]] = (
        lambda snapshot, point: []
    )
    """Builds the inspector fields of a point in a continuous state space."""
    format_closing_summary: Callable[[RunSnapshot], str] = lambda snapshot: ""
    """Formats the benefit of the abstraction, which is appended to the final caption."""
    glossary: Mapping[str, str] = field(default_factory=dict)
    """Definitions of the method's terms, for the help screen."""
    build_run_glossary: Callable[[RunHeader], Mapping[str, str]] = lambda header: {}
    """Builds additional definitions that depend on the run's settings."""
    get_max_caption_length: Callable[[RunHeader], int] = lambda header: 0
    """Returns the maximum caption length, or 0 if every caption fits one row of 80 columns."""


@functools.cache
def load_method_view(method_name: str) -> MethodPresenter:
    """Import a method's view, or the default view if it declares none or is not installed."""
    try:
        view_name = find_method(method_name).view
    except InputError:
        view_name = None
    return pkgutil.resolve_name(view_name or DEFAULT_VIEW_NAME)
