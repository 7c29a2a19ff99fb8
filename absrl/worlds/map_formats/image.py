"""The reader of images with one pixel per cell. The symbol of a cell is the name of its color."""

import io
import warnings

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from absrl.errors import InputError
from absrl.worlds.map_formats.legend import Legend, parse_legend
from absrl.worlds.map_formats.symbol_grid import SymbolGrid
from absrl.worlds.maze_errors import check_cell_limit, make_file_error

# The first eight are indexed by the dominant channels, as the bits red, green and blue. The last
# two need a separate test. These are the names that `--legend` accepts.
COLOR_NAMES = [
    *("black", "blue", "green", "cyan", "orange", "magenta", "yellow", "white"),
    *("grey", "red"),
]
CHANNEL_TOLERANCE = 64  # The maximum distance of a channel from that of a pure color.
ROS_UNKNOWN_LEVEL = 205  # A cell of a ROS occupancy map is free only if it is lighter than this.


def read_image(data: bytes, source: str) -> tuple[SymbolGrid, str, Legend] | None:
    """Decode an image, or return None if `data` is in no known image format.

    Returns:
        The grid of color names, the name of the image format, and its default legend.
    """
    Image.init()
    formats = [name for name in Image.ID if name != "EPS"]  # Decoding PostScript executes it.
    try:
        # Pillow warns about large images, but `check_cell_limit` has a lower limit.
        with warnings.catch_warnings(action="ignore"):
            image = Image.open(io.BytesIO(data), formats=formats)
            check_cell_limit(source, image.height, image.width)
            channels = _convert_to_rgb(ImageOps.exif_transpose(image))
    except Image.UnidentifiedImageError:
        return None
    except InputError:
        raise
    except Exception as error:  # Pillow's decoders have no common exception type.
        message = f"this image cannot be read ({error}). Save it again."
        raise make_file_error(source, message) from None
    legend_text = "black=wall,white=floor,red=pit"
    if image.format == "PPM":
        legend_text += ",grey=wall"
    return (
        SymbolGrid(source, _classify_colors(channels), COLOR_NAMES),
        str(image.format).lower(),
        parse_legend([legend_text]),
    )


def _convert_to_rgb(image: Image.Image) -> NDArray[np.int16]:
    """Composite `image` on white, and return levels from 0 to 255, shape (3, height, width)."""
    # Pillow would clip 16-bit and float levels, and so turn every dark gray white.
    if image.mode[0] in "IF":
        levels = np.asarray(image)
        gray = levels * 255 if image.mode == "F" else levels >> 8
        if "transparency" in image.info:
            gray[levels == image.info["transparency"]] = 255
        image = Image.fromarray(np.nan_to_num(gray).clip(0, 255).astype(np.uint8))
    background = Image.new("RGBA", image.size, "white")
    composite = Image.alpha_composite(background, image.convert("RGBA"))
    return np.array([np.asarray(composite.getchannel(name)) for name in "RGB"], np.int16)


def _classify_colors(channels: NDArray[np.int16]) -> NDArray[np.uint8]:
    """Return each pixel's index into `COLOR_NAMES`, given the result of `_convert_to_rgb`."""
    red, green, blue = channels
    min_level, max_level = channels.min(axis=0), channels.max(axis=0)
    is_dominant = (2 * channels > min_level + max_level).view(np.uint8)
    codes = 4 * is_dominant[0] + 2 * is_dominant[1] + is_dominant[2]
    has_red_lead = red - np.maximum(green, blue) >= CHANNEL_TOLERANCE
    for name, mask in (
        ("grey", max_level - min_level < CHANNEL_TOLERANCE),
        ("black", max_level < CHANNEL_TOLERANCE),
        ("white", (min_level > 255 - CHANNEL_TOLERANCE) & (max_level > ROS_UNKNOWN_LEVEL)),
        ("red", has_red_lead & (abs(green - blue) < CHANNEL_TOLERANCE)),
    ):
        codes[mask] = COLOR_NAMES.index(name)
    return codes
