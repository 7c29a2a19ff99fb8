"""The video of an episode of Mountain Car."""

import numpy as np
import pytest

from absrl.worlds.registry import open_world

DARK_THRESHOLD = 128


@pytest.fixture(scope="module")
def video():
    return open_world("gym:MountainCar-v0").render_video(
        lambda features: 2 * int(features[1] > 0), 0
    )


def test_video_is_within_size_limits(video):
    frame_count, height, width, _ = video.frames.shape

    assert frame_count <= 64
    assert height <= 64
    assert width <= 96


def test_downsampling_keeps_thin_lines(video):
    # The outline of the hill crosses every column of every frame.
    assert (video.frames.min(axis=(1, 3)) < DARK_THRESHOLD).all()


def test_frames_correspond_to_features(video):
    is_dark = video.frames.max(axis=3) < DARK_THRESHOLD
    car_columns = (is_dark & ~is_dark.all(axis=0)).sum(axis=1).argmax(axis=1)

    assert np.corrcoef(car_columns, video.points[:, 0])[0, 1] > 0.95
