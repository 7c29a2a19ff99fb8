"""Selection and rendering of a frame from the videos that a run recorded."""

from typing import NamedTuple

import numpy as np

from absrl.record.events import VideoEvent
from absrl_tui.playback.run_snapshot import RunSnapshot
from absrl_tui.rendering.cell_buffer import CellBuffer, Span
from absrl_tui.rendering.layer import build_legend_entries, join_fitting_entries
from absrl_tui.rendering.plane.projection import get_variable_extent
from absrl_tui.rendering.video import get_minigrid_legend, render_minigrid, render_video_frame
from absrl_tui.view_state.state import ViewState

FRAMES_PER_SECOND = 6
STEP_LABEL_WIDTH = 7
"""The columns that the step number and punctuation add to an action name in the legend."""


class VideoFrame(NamedTuple):
    """A reference to one frame of a video."""

    video: VideoEvent
    frame_index: int
    titles: tuple[str, ...]
    """Alternative descriptions of the frame, longest first."""


def select_video_frame(view_state: ViewState, snapshot: RunSnapshot) -> VideoFrame | None:
    """Select the frame to display, or return None if the run has no video.

    Under manual control of a MiniGrid, this is the current grid. For a pixel video at a speed at
    which the agent can be followed, it is the frame nearest to the agent's state. Otherwise the
    latest greedy episode plays in a loop.
    """
    trajectory = snapshot.manual_trajectory
    if trajectory is not None and "symbols" in trajectory:
        current_grid = VideoEvent(
            frames=trajectory["colors"],
            symbols=trajectory["symbols"],
            points=trajectory["point"][-1:],
            actions=trajectory["action"][-1:],
            steps=np.zeros(1, np.int32),
        )
        return VideoFrame(current_grid, 0, ("The world",))
    headers = snapshot.reader.get_event_headers(VideoEvent)
    header = snapshot.find_latest_header(VideoEvent) or next(iter(headers), None)
    if header is None or (video := snapshot.reader.read_event(VideoEvent, header)) is None:
        return None
    can_follow_agent = not view_state.is_fast_playback or not snapshot.is_agent_visible
    if len(snapshot.trajectory_features) and can_follow_agent and not video.symbols.size:
        return _find_nearest_frame(snapshot)
    player, frame_count = view_state.player, len(video.frames)
    if snapshot.is_at_last_position and not snapshot.run.is_live:
        frame_index = frame_count - 1
    elif player.is_playing:
        frame_index = int(view_state.elapsed_seconds * FRAMES_PER_SECOND) % frame_count
    else:
        frame_index = sum(player.playhead) % frame_count
    titles = (f"Greedy policy after {header.step:,} steps", "Greedy policy")
    return VideoFrame(video, frame_index, titles)


def _find_nearest_frame(snapshot: RunSnapshot) -> VideoFrame:
    """Find the frame of any video whose state has the least normalized L1 distance to the agent."""
    reader, headers = snapshot.reader, snapshot.reader.get_event_headers(VideoEvent)

    def read_videos() -> list[VideoEvent]:
        return [video for header in headers if (video := reader.read_event(VideoEvent, header))]

    videos = snapshot.run.get_or_compute("videos", len(headers), read_videos)
    extents = np.array(
        [get_variable_extent(variable) for variable in snapshot.world_spec.variables]
    )
    features = snapshot.trajectory_features[-1]
    distances = [np.abs((video.points - features) / extents).sum(axis=1) for video in videos]
    video_index = min(range(len(videos)), key=lambda index: distances[index].min())
    titles = ("The world, in the nearest frame filmed", "Nearest frame")
    return VideoFrame(videos[video_index], int(distances[video_index].argmin()), titles)


def render_frame(buffer: CellBuffer, frame: VideoFrame, view_state: ViewState) -> None:
    """Render a frame as MiniGrid symbols if the video has them, or else as pixels."""
    video, index = frame.video, frame.frame_index
    if video.symbols.size:
        render_minigrid(buffer, video.symbols[index], video.frames[index], view_state.theme)
    else:
        render_video_frame(buffer, video.frames, index, view_state.theme)


def render_frame_legend(
    buffer: CellBuffer, frame: VideoFrame, view_state: ViewState, snapshot: RunSnapshot
) -> None:
    """Render one row that lists a MiniGrid's objects, and the action taken from `frame`."""
    video, theme, action_names = frame.video, view_state.theme, snapshot.world_spec.actions
    available_width = buffer.width
    if snapshot.manual_trajectory is None:
        action = video.actions[frame.frame_index]
        action_name = "the end" if action < 0 else action_names[action]
        label = Span(f" {video.steps[frame.frame_index]}: {action_name} ", theme.foreground)
        buffer.write_right_aligned(0, label, margin=1)
        available_width -= max(map(len, action_names)) + STEP_LABEL_WIDTH
    entries = build_legend_entries(get_minigrid_legend(video.symbols[0]), theme)
    buffer.write_spans(0, 0, *join_fitting_entries(entries, available_width, min_entry_count=0))
