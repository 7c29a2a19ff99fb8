"""Rendering of a Gymnasium episode to a video that is small enough for a terminal."""

import math
import os
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray

from absrl.worlds.gymnasium.dynamics import GymDynamics
from absrl.worlds.gymnasium.minigrid import draw_grid
from absrl.worlds.video import Video

MAX_FRAMES = 64
MAX_FRAME_HEIGHT = 64
MAX_FRAME_WIDTH = 96
MID_GRAY = 127
NO_ACTION = -1


def can_render(env: Any) -> bool:
    """Return whether the unwrapped `env` is a MiniGrid, or can render RGB arrays."""
    return _get_minigrid(env) is not None or "rgb_array" in env.metadata.get("render_modes", ())


def render_minigrid_state(dynamics: object) -> tuple[NDArray[np.uint8], NDArray[np.uint8]] | None:
    """Return `draw_grid` of the current state, or None if `dynamics` is not a MiniGrid's."""
    minigrid = _get_minigrid(dynamics.env.unwrapped) if isinstance(dynamics, GymDynamics) else None
    return None if minigrid is None else draw_grid(minigrid)


def render_episode(
    dynamics: GymDynamics, policy: Callable[[NDArray[np.float64]], int], seed: int
) -> Video | None:
    """Render one episode of `policy`, which maps features to an action, and close the environment.

    A MiniGrid video has the first `MAX_FRAMES` steps. Any other is subsampled to that many.

    Returns:
        None if rendering fails, as it does without pygame. A run does not depend on its videos.
    """
    rng, actions = np.random.default_rng(seed), []
    state, outcome_flags = dynamics.reset(rng), 0
    while not outcome_flags:
        actions.append(int(policy(dynamics.point(state))))
        state, _, outcome_flags = dynamics.step(state, actions[-1], rng)

    # Rendering is slow, so the episode is replayed once its length determines the stride.
    env = dynamics.env.unwrapped
    minigrid = _get_minigrid(env)
    stride = 1 if minigrid else math.ceil((len(actions) + 1) / MAX_FRAMES)
    rng, samples = np.random.default_rng(seed), list[tuple[Any, ...]]()
    state, outcome_flags = dynamics.reset(rng), 0
    try:
        env.render_mode = env.render_mode if minigrid else "rgb_array"
        with warnings.catch_warnings(action="ignore"), _use_headless_display():
            for step, action in enumerate([*actions, NO_ACTION][: stride * MAX_FRAMES]):
                if step % stride == 0:
                    pixels_and_symbols = (
                        draw_grid(minigrid)
                        if minigrid
                        else (_downsample_frame(np.asarray(env.render())), ())
                    )
                    samples.append(
                        (*pixels_and_symbols, dynamics.point(state).copy(), step, action)
                    )
                if outcome_flags or action < 0:
                    break
                state, _, outcome_flags = dynamics.step(state, action, rng)
        frames, symbols, features, steps, frame_actions = map(np.array, zip(*samples, strict=True))
    except Exception:  # `render` is user code, which can raise any exception.
        return None
    finally:
        env.close()
    return Video(
        frames if minigrid else _crop_margins(frames),
        symbols.astype(np.uint8) if minigrid else np.zeros((0, 0, 0), np.uint8),
        features.astype(np.float32),
        steps.astype(np.int32),
        frame_actions.astype(np.int32),
    )


@contextmanager
def _use_headless_display() -> Iterator[None]:
    """Select SDL's dummy driver unless the user chose one, so that pygame needs no display."""
    was_set = "SDL_VIDEODRIVER" in os.environ
    os.environ.setdefault("SDL_VIDEODRIVER", "dummy")
    try:
        yield
    finally:
        if not was_set:
            del os.environ["SDL_VIDEODRIVER"]


def _get_minigrid(env: Any) -> Any:
    """Return the MiniGrid that `env` is or that a `FixedLayout` holds, or else None."""
    inner_env = getattr(env, "minigrid", env)
    return inner_env if hasattr(inner_env, "gen_obs_grid") else None


def _downsample_frame(frame: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """Shrink `frame` by min pooling on a light background, and by max pooling on a dark one.

    Average pooling would lose thin lines, such as the hill of Mountain Car.
    """
    block_size = math.ceil(max(frame.shape[0] / MAX_FRAME_HEIGHT, frame.shape[1] / MAX_FRAME_WIDTH))
    is_light = np.median(frame[::block_size, ::block_size]) > MID_GRAY
    pool = np.minimum if is_light else np.maximum
    pixels = frame[..., :3].astype(np.uint8)
    for _ in ("rows", "columns"):  # Each pass pools the first axis and then swaps the two.
        block_count = len(pixels) // block_size or 1
        pixels = pixels[: block_count * block_size].reshape(block_count, -1, *pixels.shape[1:])
        pixels = np.ascontiguousarray(pool.reduce(pixels, axis=1).swapaxes(0, 1))
    return pixels


def _crop_margins(frames: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """Crop to one pixel the margins that have the top-left pixel's color in every frame."""
    rows, columns = np.nonzero((frames != frames[0, 0, 0]).any(axis=(0, 3)))
    if len(rows) == 0:
        return frames
    top, left = max(rows.min() - 1, 0), max(columns.min() - 1, 0)
    return np.ascontiguousarray(frames[:, top : rows.max() + 2, left : columns.max() + 2])
