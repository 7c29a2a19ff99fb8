"""The user's options for loading a world."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from absrl.worlds.maze import Position


@dataclass(frozen=True)
class WorldOptions:
    """Options that override or complete the definition of a world.

    Positions are (row, col), counted from 0 at the top left of the grid before scaling.
    """

    start: Position | None = None
    goals: tuple[Position, ...] = ()
    """Goals that replace those of the file."""
    flags: tuple[Position, ...] = ()
    """Flags that are added to those of the file."""
    wall: int | None = None
    """The digit, 0 or 1, that denotes a wall in a numeric matrix."""
    format: str | None = None
    """The name of the file's format. None detects it from the contents."""
    success: str | None = None
    """The success rule of a Gymnasium environment."""
    legend: tuple[str, ...] = ()
    """The meanings of the file's symbols, as `--legend` values such as `X=wall,2=start`."""

    def to_cli_arguments(self) -> list[str]:
        """Return the equivalent command-line arguments, each of the form `--name=value`."""
        positions = [("start", self.start)] if self.start else []
        positions += [("goal", goal) for goal in self.goals]
        positions += [("flag", flag) for flag in self.flags]
        pairs: list[tuple[str, object]] = [(name, f"{row},{col}") for name, (row, col) in positions]
        pairs += [("wall", self.wall), ("format", self.format), ("success", self.success)]
        pairs += [("legend", legend) for legend in self.legend]
        return [f"--{name}={value}" for name, value in pairs if value is not None]


def normalize_legend_option(
    legend: str | Iterable[str] | Mapping[object, str] | None,
) -> tuple[str, ...]:
    """Convert `"X=wall"`, a list of such strings or `{"X": "wall"}` to `WorldOptions.legend`."""
    if isinstance(legend, Mapping):
        return tuple(f"{str(symbol) or 'blank'}={meaning}" for symbol, meaning in legend.items())
    return (legend,) if isinstance(legend, str) else tuple(map(str, legend or ()))
