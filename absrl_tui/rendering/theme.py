"""Color themes, reduced to the colors and characters that the terminal supports."""

import functools
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

type ColorDepth = Literal["true", "256", "16", "none"]
type ColormapName = Literal["value", "heat", "signed"]

COLORMAP_SIZE = 48  # More levels are indistinguishable, and cost bytes on a slow connection.
MAX_DARK_LUMA = 135  # Text on a color with higher luma, out of 255, is black.


@dataclass(frozen=True)
class Theme:
    """Colors by role, as 0xRRGGBB, and the terminal's capabilities. The defaults are dark.

    Colors that must be distinguishable remain so with red-green color blindness.
    """

    is_dark: bool = True
    color_depth: ColorDepth = "true"
    ascii_only: bool = False
    background: int = 0x15161A
    foreground: int = 0xDDE0E6
    muted: int = 0x8B909C
    faint: int = 0x3F434C
    accent: int = 0x6CB6FF
    success: int = 0x5FD7AF
    error: int = 0xFF8A65
    wall: int = 0x08090A
    floor: int = 0x373A42
    unreachable: int = 0x1F2126
    agent: int = 0xFF3D7F
    route: int = 0xFFFFFF
    flag: int = 0xFFB02E
    trap: int = 0xE5484D
    series_colors: tuple[int, ...] = (0x56B4E9, 0xF0A830, 0x3DCFA0, 0xE08FC0, 0xF0E442, 0xB0A0FF)
    region_colors: tuple[int, ...] = (
        *(0x75ADDB, 0xE6AB4A, 0x49C1B0, 0xE26A82, 0xA8DEF5),
        *(0x886CD6, 0xCDE590, 0xDC855D, 0x48729C, 0xEEE3C3),
    )
    # The color stops of each `ColormapName`.
    value: tuple[int, ...] = (  # Viridis without its darkest end, which resembles a wall.
        *(0x482475, 0x414487, 0x355F8D, 0x2A788E, 0x21918C),
        *(0x22A884, 0x44BF70, 0x7AD151, 0xBDDF26, 0xFDE725),
    )
    heat: tuple[int, ...] = (0x2F4B8F, 0x2F6BAF, 0x3492C4, 0x4DB8CF, 0x8BD8D8, 0xC8EEE2, 0xF7FCF0)
    signed: tuple[int, ...] = (0x2166AC, 0x67A9CF, 0xE8E8E8, 0xF1A340, 0xB35806)

    @property
    def uses_full_cells(self) -> bool:
        """Whether a pixel is a whole character cell, instead of a colored half block."""
        return self.ascii_only or self.color_depth == "none"

    @property
    def pixels_per_row(self) -> int:
        """The number of pixels stacked in one character cell."""
        return 1 if self.uses_full_cells else 2

    @property
    def supports_blending(self) -> bool:
        """Whether the terminal has enough colors to show interpolated ones."""
        return self.color_depth in ("true", "256")

    def get_colormap(self, name: ColormapName) -> NDArray[np.int32]:
        """Return the colors of colormap `name`, from low to high."""
        stops = getattr(self, name)
        return _interpolate_colors(stops) if self.supports_blending else np.array(stops, np.int32)

    def blend_colors(self, base: Any, overlay: Any, opacity: Any) -> Any:
        """Composite `overlay` over `base` with `opacity` in [0, 1]. The arguments broadcast.

        Without `supports_blending`, the result is whichever color has the larger weight.
        """
        if not self.supports_blending:
            return np.where(np.asarray(opacity) >= 0.5, overlay, base)
        opacity = np.asarray(opacity)[..., None]
        return pack_rgb(unpack_rgb(base) * (1 - opacity) + unpack_rgb(overlay) * opacity)

    def get_series_color(self, index: int) -> int:
        """Return the color of chart series `index`, cycling through `series_colors`."""
        return self.series_colors[index % len(self.series_colors)]

    def toggle_dark_mode(self) -> Theme:
        """Return the light theme if this one is dark, and vice versa, for the same terminal."""
        return make_theme(not self.is_dark, self.color_depth, self.ascii_only)


def unpack_rgb(colors: Any) -> NDArray[np.int32]:
    """Split 0xRRGGBB colors into a new last axis of red, green and blue."""
    return np.asarray(colors, np.int32)[..., None] >> np.array([16, 8, 0], np.int32) & 0xFF


def pack_rgb(channels: NDArray[Any]) -> NDArray[np.int32]:
    """Combine a last axis of red, green and blue into 0xRRGGBB colors, truncating fractions."""
    integers = channels.astype(np.int32)
    return integers[..., 0] << 16 | integers[..., 1] << 8 | integers[..., 2]


def get_contrast_color(backgrounds: Any) -> Any:
    """Return black or white for each of `backgrounds`, whichever is more legible on it."""
    luma = unpack_rgb(backgrounds) @ np.array([0.3, 0.59, 0.11])
    return np.where(luma > MAX_DARK_LUMA, BLACK, WHITE)


@functools.cache
def _interpolate_colors(stops: tuple[int, ...]) -> NDArray[np.int32]:
    """Return `COLORMAP_SIZE` colors, linearly interpolated between evenly spaced `stops`."""
    positions = np.linspace(0, len(stops) - 1, COLORMAP_SIZE)
    channels = [np.interp(positions, range(len(stops)), channel) for channel in unpack_rgb(stops).T]
    return pack_rgb(np.stack(channels, axis=-1))


_LIGHT = Theme(
    is_dark=False,
    background=0xFAFAFA,
    foreground=0x24272D,
    muted=0x666B75,
    faint=0xC4C7CC,
    accent=0x0B62C4,
    success=0x00795A,
    error=0xB83A0B,
    wall=0x24262B,
    floor=0xE2E3E5,
    unreachable=0x9A9CA1,
    agent=0xE0115F,
    route=0x111111,
    series_colors=(0x0072B2, 0xC96A00, 0x008A63, 0xB0508C, 0x7A7000, 0x5B45C9),
)

# The sixteen ANSI colors, with the RGB values that Rich maps to them.
BLACK, RED, GREEN, BROWN = 0x000000, 0xAA0000, 0x00AA00, 0xAA5500
BLUE, PURPLE, TEAL, SILVER = 0x0000AA, 0xAA00AA, 0x00AAAA, 0xAAAAAA
GRAY, CORAL, LIME, YELLOW = 0x555555, 0xFF5555, 0x55FF55, 0xFFFF55
SKY, PINK, CYAN, WHITE = 0x5555FF, 0xFF55FF, 0x55FFFF, 0xFFFFFF

_DARK_16 = Theme(
    background=BLACK,
    foreground=WHITE,
    muted=SILVER,
    faint=GRAY,
    accent=CYAN,
    success=LIME,
    error=CORAL,
    wall=BLACK,
    floor=GRAY,
    unreachable=BLACK,
    agent=CORAL,
    route=WHITE,
    flag=YELLOW,
    trap=RED,
    series_colors=(CYAN, YELLOW, LIME, PINK, WHITE, SKY),
    region_colors=(SKY, YELLOW, TEAL, PURPLE, SILVER, GREEN, BROWN, CYAN, BLUE, PINK),
    value=(BLUE, SKY, TEAL, GREEN, LIME, YELLOW),
    heat=(BLUE, SKY, TEAL, CYAN, YELLOW),
    signed=(BLUE, TEAL, SILVER, YELLOW, BROWN),
)
_LIGHT_16 = replace(
    _DARK_16,
    is_dark=False,
    background=WHITE,
    foreground=BLACK,
    muted=GRAY,
    faint=SILVER,
    accent=BLUE,
    success=GREEN,
    error=RED,
    floor=WHITE,
    unreachable=SILVER,
    route=RED,
    series_colors=(BLUE, BROWN, GREEN, PURPLE, TEAL, BLACK),
)


def make_theme(
    is_dark: bool = True, color_depth: ColorDepth = "true", ascii_only: bool = False
) -> Theme:
    """Return the dark or light theme whose colors suit `color_depth`."""
    light, dark = (_LIGHT, Theme()) if color_depth in ("true", "256") else (_LIGHT_16, _DARK_16)
    return replace(dark if is_dark else light, color_depth=color_depth, ascii_only=ascii_only)
