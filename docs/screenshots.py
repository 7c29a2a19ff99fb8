"""Regenerates the screenshots and animation in docs/images: `python docs/screenshots.py [NAME]`.

Each shows the real app on a real run, with automatic playback off, rendered as in a terminal.
"""

import asyncio
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

import matplotlib
import numpy as np
from PIL import Image, ImageDraw, ImageFont
from textual.app import App

from absrl.record.reader import RunReader
from absrl_tui.app import AbsrlApp
from absrl_tui.rendering.chart import BRAILLE_BASE, BRAILLE_DOT_BITS
from absrl_tui.screens.playback.screen import PlaybackScreen

IMAGE_DIRECTORY = Path(__file__).parent / "images"
FONT_DIRECTORY = Path(matplotlib.get_data_path()) / "fonts" / "ttf"
CELL_WIDTH, CELL_HEIGHT, MARGIN = 9, 18, 10

TOPOLOGY = ("low_connectivity", "topology-paper")
TOPOLOGY_PLUS, UNIFORM_PLUS = ("low_connectivity", "topology"), ("low_connectivity", "uniform")
# By name: the runs, the terminal size, the timeline position in [0, 1], and the keys to press.
SCREENSHOTS = {
    "published": ([TOPOLOGY], (132, 38), 0, "] ]" + " ." * 8),
    "published-race": ([TOPOLOGY, TOPOLOGY_PLUS], (132, 42), 1, ""),
    "topology": ([TOPOLOGY_PLUS], (146, 42), 0, "g 2 0 enter 4" + " ." * 62),
    "subspaces": ([TOPOLOGY_PLUS], (160, 42), 0, "] ] . 3 a"),
    "race": ([TOPOLOGY_PLUS, UNIFORM_PLUS], (132, 42), 1, "3"),
    "cat": ([("office_36", "cat")], (156, 48), 1, ""),
    "cat-lesson": ([("wumpus_4", "cat")], (100, 28), 0, "n n"),
    "edit-tree": ([("office_18", "cat")], (110, 34), 0, "r r A" + " up" * 7),
    "amdp": ([TOPOLOGY_PLUS], (150, 44), 0, "] ] ] . . . ."),
    "edit-regions": (
        [("four_rooms", "topology")],
        (110, 34),
        1,
        "A down space" + " down" * 6 + " space o o",
    ),
    "update": ([("wumpus_4", "q")], (100, 26), 0, "g 9 enter . ."),
    "controls": ([TOPOLOGY_PLUS], (110, 32), 1, "4 P" + " right" * 13 + " down" * 3 + " right" * 3),
    "minigrid": ([("gym:MiniGrid-DoorKey-5x5-v0", "cat")], (100, 26), 0.9, ". . . . ."),
}
# The number of animation frames that cover each run's timeline.
DEMO_FRAME_COUNTS = {TOPOLOGY: 44, ("office_18", "cat"): 36}
DEMO_SIZE, FRAME_MS, LAST_FRAME_MS = (88, 26), 220, 2000


def save_screenshot(app: App, path: Path) -> None:
    render_screen_image(app).save(path, optimize=True)


def render_screen_image(app: App) -> Image.Image:
    """Render the screen. Blocks and braille are drawn as shapes, so that they leave no gaps."""
    fonts = [
        ImageFont.truetype(FONT_DIRECTORY / f"DejaVuSansMono{suffix}.ttf", 15)
        for suffix in ("", "-Bold")
    ]
    strips = app.screen._compositor.render_strips()
    screen_background = app.screen.styles.background.rgb
    size = (app.size.width * CELL_WIDTH + 2 * MARGIN, app.size.height * CELL_HEIGHT + 2 * MARGIN)
    image = Image.new("RGB", size, screen_background)
    draw = ImageDraw.Draw(image)
    for row, strip in enumerate(strips):
        cells = [(glyph, segment.style) for segment in strip for glyph in segment.text]
        for column, (glyph, style) in enumerate(cells):
            x, y = MARGIN + column * CELL_WIDTH, MARGIN + row * CELL_HEIGHT
            foreground = (
                tuple(style.color.get_truecolor()) if style and style.color else (220, 220, 220)
            )
            background = (
                tuple(style.bgcolor.get_truecolor())
                if style and style.bgcolor
                else screen_background
            )
            foreground, background = (
                (background, foreground) if style and style.reverse else (foreground, background)
            )
            draw.rectangle((x, y, x + CELL_WIDTH - 1, y + CELL_HEIGHT - 1), background)
            if glyph in "▀█":
                draw.rectangle(
                    (x, y, x + CELL_WIDTH - 1, y + CELL_HEIGHT // (1 + (glyph == "▀")) - 1),
                    foreground,
                )
            elif "▁" <= glyph <= "▇":
                top = y + CELL_HEIGHT - round(CELL_HEIGHT * (ord(glyph) - ord("▀")) / 8)
                draw.rectangle((x, top, x + CELL_WIDTH - 1, y + CELL_HEIGHT - 1), foreground)
            elif BRAILLE_BASE <= ord(glyph) < BRAILLE_BASE + 256:
                for dot_row, dot_column in zip(
                    *(ord(glyph) & BRAILLE_DOT_BITS).nonzero(), strict=True
                ):
                    left, top = x + 1 + 4.5 * dot_column, y + 1 + 4.5 * dot_row
                    draw.rectangle((left, top, left + 2, top + 2), foreground)
            elif glyph != " ":
                draw.text((x, y), glyph, foreground, fonts[bool(style and style.bold)])
    return image


def make_playback_app(run_directories: Sequence[Path]) -> AbsrlApp:
    return AbsrlApp(
        lambda app: app.open_runs([RunReader(directory) for directory in run_directories]),
        frame_seconds=0,
    )


def is_computing(screen: object) -> bool:
    """Return whether `screen` is an editor that awaits a result from its subprocess."""
    return getattr(screen, "is_solving", False) or getattr(screen, "split_evidence", True) is None


async def capture_screenshot(
    name: str, run_directories: Sequence[Path], size: tuple[int, int], progress: float, keys: str
) -> None:
    app = make_playback_app(run_directories)
    async with app.run_test(size=size) as pilot:
        assert isinstance(app.screen, PlaybackScreen)
        app.screen.player.seek_to_progress(progress)
        app.screen.redraw_screen()
        for key in keys.split():
            await pilot.press(key)
            await app.workers.wait_for_complete()
            while is_computing(app.screen):
                await pilot.pause(0.1)
        await pilot.pause()
        save_screenshot(app, IMAGE_DIRECTORY / f"{name}.png")


async def capture_frames(run_directory: Path, frame_count: int) -> list[Image.Image]:
    app, images = make_playback_app([run_directory]), []
    async with app.run_test(size=DEMO_SIZE) as pilot:
        assert isinstance(app.screen, PlaybackScreen)
        for frame in range(frame_count):
            app.screen.player.seek_to_progress(frame / (frame_count - 1))
            app.screen.advance_time(1e-6)
            app.screen.redraw_screen()
            await pilot.pause()
            images.append(render_screen_image(app))
    return images


def save_animation(clips: Sequence[list[Image.Image]], path: Path) -> None:
    """Save `clips` as one GIF. A shared palette lets it store only the changes between frames."""
    frames = [frame for frames in clips for frame in frames]
    durations = [ms for frames in clips for ms in [FRAME_MS] * (len(frames) - 1) + [LAST_FRAME_MS]]
    sample = Image.fromarray(np.vstack([np.asarray(frame) for frame in frames[::4]]))
    palette = sample.quantize(96, Image.Quantize.MAXCOVERAGE, kmeans=2)
    first, *rest = (frame.quantize(palette=palette, dither=Image.Dither.NONE) for frame in frames)
    first.save(path, save_all=True, append_images=rest, duration=durations, loop=0, optimize=True)


def ensure_run(scratch_directory: str, world: str, method: str) -> Path:
    run_directory = Path(scratch_directory, f"{world}-{method}")
    if not run_directory.exists():
        command = ["absrl", "run", world, f"--method={method}", f"--out={run_directory}"]
        subprocess.run([sys.executable, "-m", *command], check=True)
    return run_directory


def main() -> None:
    IMAGE_DIRECTORY.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch_directory:
        for name in sys.argv[1:] or [*SCREENSHOTS, "demo"]:
            if name == "demo":
                clips = [
                    asyncio.run(capture_frames(ensure_run(scratch_directory, *run), frame_count))
                    for run, frame_count in DEMO_FRAME_COUNTS.items()
                ]
                save_animation(clips, IMAGE_DIRECTORY / "demo.gif")
            else:
                runs, size, progress, keys = SCREENSHOTS[name]
                run_directories = [ensure_run(scratch_directory, *run) for run in runs]
                asyncio.run(capture_screenshot(name, run_directories, size, progress, keys))


if __name__ == "__main__":
    main()
