"""Side panels for the stages before learning, which have no episodes to chart."""

import textwrap
from typing import override

import numpy as np

from absrl.methods import format_method_label
from absrl.topology.events import VisitsEvent
from absrl_tui.method_views.topology.captions import describe_subspaces
from absrl_tui.method_views.topology.overlays import count_exploration_visits
from absrl_tui.method_views.topology.published_stages import uses_sarsa
from absrl_tui.method_views.topology.stage_descriptions import describe_stages
from absrl_tui.playback.playback_run import PlaybackRun
from absrl_tui.playback.run_snapshot import RunSnapshot
from absrl_tui.rendering.cell_buffer import BOLD, CellBuffer, Span
from absrl_tui.rendering.chart import Chart, Series
from absrl_tui.view_state.state import ViewState
from absrl_tui.widgets.charts import ChartPanel
from absrl_tui.widgets.panel import Panel

COVERAGE_CHART_HEIGHT = 6
EARLY_SAMPLE_COUNT = 48
MAX_SAMPLED_EVENT_COUNT = 24
# Columns taken by the border, the padding and the indent of a stage's description.
DESCRIPTION_MARGIN = 7
MIN_DESCRIPTION_WIDTH = 8

# Up to this step, a record always stores the complete trajectory.
MAX_EARLY_STEP_COUNT = 200_000


def is_before_learning(snapshot: RunSnapshot) -> bool:
    """Return whether the run has a solve stage and has not finished a learning episode."""
    return "solve" in snapshot.reader.header.stages and not len(snapshot.training_episodes["steps"])


class StageGuidePanel(Panel):
    """Lists the method's stages and describes the current one, or all of them if they fit."""

    name = "guide"
    drop_order = 1
    flex_grow = 0.6

    @override
    def get_min_height(self, view_state: ViewState) -> int:
        is_relevant = (
            is_before_learning(view_state.focused_snapshot)
            and view_state.focused_snapshot.stage != "done"
        )
        self.drop_order = 3 if view_state.focused_snapshot.stage == "solve" else 1
        return (
            3
            + len(
                self._wrap_description(
                    view_state.focused_snapshot, view_state.focused_snapshot.stage
                )
            )
            if is_relevant and not view_state.is_race
            else 0
        )

    def _wrap_description(self, snapshot: RunSnapshot, stage: str) -> list[str]:
        """Wrap the description of `stage` to the panel's width."""
        description = describe_stages(snapshot.reader.header).get(stage, "")
        if stage == "explore":
            description += f" {describe_subspaces(snapshot)}"
        return [
            line.replace("\xa0", " ")
            for line in textwrap.wrap(
                description, max(self.width - DESCRIPTION_MARGIN, MIN_DESCRIPTION_WIDTH)
            )
        ]

    @override
    def render(self, buffer: CellBuffer, view_state: ViewState) -> None:
        theme, snapshot = view_state.theme, view_state.focused_snapshot
        header = snapshot.reader.header
        label = format_method_label(header.method, header.preset)
        content = self.draw_border(buffer, view_state, f"How {label} works")
        stages = list(describe_stages(header))
        self.width = buffer.width
        lines = {stage: self._wrap_description(snapshot, stage) for stage in stages}
        full_height = sum(len(wrapped) + 1 for wrapped in lines.values())
        all_titles_fit = content.height >= len(stages) + len(lines.get(snapshot.stage, ()))
        gap = int(content.height >= full_height + len(stages))
        y = gap
        for number, stage in enumerate(stages, start=1):
            is_current = stage == snapshot.stage
            if not is_current and not all_titles_fit:
                continue
            color = theme.accent if is_current else theme.muted
            content.write_spans(1, y, Span(f"{number}  {stage.capitalize()}", color, BOLD))
            visible_lines = lines[stage] if is_current or content.height >= full_height else []
            for offset, line in enumerate(visible_lines, start=1):
                content.write_spans(
                    4,
                    y + offset,
                    Span(line, theme.foreground if is_current else theme.muted),
                )
            y += 1 + len(visible_lines) + gap


class CoverageChart(ChartPanel):
    """Charts the percentage of states that exploration has visited."""

    name = "coverage"
    title = "States seen"

    @override
    def get_min_height(self, view_state: ViewState) -> int:
        return (
            COVERAGE_CHART_HEIGHT
            if any(
                snapshot.stage == "explore" and snapshot.world_spec.state_count
                for snapshot in view_state.snapshots
            )
            else 0
        )

    @override
    def get_cache_key(self, view_state: ViewState) -> object:
        return view_state.player.playhead.step

    @override
    def build_chart(self, view_state: ViewState) -> tuple[Chart, list[Span]]:
        series, current_values = [], []
        for index, snapshot in enumerate(view_state.snapshots):
            if "explore" in snapshot.reader.header.stages and snapshot.world_spec.state_count:
                steps, percentages = _compute_coverage(snapshot)
                color = view_state.theme.get_series_color(index)
                series.append(Series(np.array(steps), np.array(percentages), color))
                current_values.append(Span(f" {percentages[-1]:.1f}%", color))
        return Chart(series, "steps", y_limits=(0, 100)), current_values


def _compute_early_coverage(run: PlaybackRun) -> dict[int, int]:
    """Count the distinct states visited by each of some early steps, from the trajectory.

    Algorithm 1 visits nearly every state before its first Visits event.
    """
    visit_headers = run.reader.get_event_headers(VisitsEvent)
    last_step = min(visit_headers[0].step if visit_headers else run.last_step, MAX_EARLY_STEP_COUNT)

    def count_states() -> dict[int, int]:
        visited_states = run.read_visited_states(0, last_step)
        if not len(visited_states):
            return {}
        first_steps = np.full(run.state_count, len(visited_states) + 1)
        np.minimum.at(first_steps, visited_states, np.arange(1, len(visited_states) + 1))
        steps = np.geomspace(1, len(visited_states), EARLY_SAMPLE_COUNT).astype(int).tolist()
        return {step: int(np.count_nonzero(first_steps <= step)) for step in steps}

    return run.get_or_compute("early coverage", last_step, count_states)


def _compute_coverage(snapshot: RunSnapshot) -> tuple[list[int], list[float]]:
    """Compute sample steps up to the playhead, and the percentage of states visited by each."""
    counts_by_step: dict[int, int] = snapshot.run.get_or_compute("coverage", None, dict)
    event_headers = snapshot.reader.get_event_headers(VisitsEvent)[
        : snapshot.count_events(VisitsEvent)
    ]
    for event_header in event_headers[:: len(event_headers) // MAX_SAMPLED_EVENT_COUNT + 1]:
        if event_header.step not in counts_by_step and (
            event := snapshot.reader.read_event(VisitsEvent, event_header)
        ):
            counts_by_step[event_header.step] = int(np.count_nonzero(event.visits))
    points = {step: count for step, count in counts_by_step.items() if step < snapshot.step}
    if uses_sarsa(snapshot.reader.header):
        early_counts = _compute_early_coverage(snapshot.run)
        points |= {step: count for step, count in early_counts.items() if step < snapshot.step}
    points |= {0: 0, snapshot.step: int(np.count_nonzero(count_exploration_visits(snapshot)))}
    steps = sorted(points)
    return steps, [100 * points[step] / (snapshot.world_spec.state_count or 1) for step in steps]
