"""A parsed maze: its cells, the walls between cells, and the settings of its task."""

from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

type Position = tuple[int, int]

MAX_FILE_BYTES = 16 * 2**20
MAX_STATES = 10_000_000
MAX_EPISODE_STEPS = 2**31 - 1
MAX_ABS_REWARD = 1e12

# The values of the header key `method:`. A test keeps them equal to the built-in method names in
# `absrl.methods`, which this layer cannot import. A maze file must never select code outside absrl.
HEADER_METHODS = (
    *("topology", "uniform", "cat", "sweeping", "q"),
    *("topology-paper", "uniform-paper", "cat-paper"),
)


@dataclass(frozen=True)
class Symbol:
    """The properties of one cell type."""

    name: str
    """The name used in `--legend`, in error messages and on the screen."""
    is_terrain: bool = False
    """Terrain fills its block when a maze is scaled. Any other symbol marks a single cell."""


# Every cell type, by the ASCII code of its character in the native format.
SYMBOLS = {
    (WALL := ord("#")): Symbol("wall", is_terrain=True),
    (FLOOR := ord(".")): Symbol("floor", is_terrain=True),
    (START := ord("S")): Symbol("start"),
    (GOAL := ord("G")): Symbol("goal"),
    (FLAG := ord("F")): Symbol("flag"),
    (TRAP := ord("T")): Symbol("trap", is_terrain=True),
    (PIT := ord("H")): Symbol("pit", is_terrain=True),
    (COFFEE := ord("C")): Symbol("coffee"),
    (MAIL := ord("M")): Symbol("mail"),
    (DEPOT := ord("D")): Symbol("depot"),
    (KEY := ord("K")): Symbol("key"),
    (DOOR := ord("L")): Symbol("door", is_terrain=True),
}
TERRAIN = tuple(code for code, symbol in SYMBOLS.items() if symbol.is_terrain)
VALID_START_SYMBOLS = (FLOOR, TRAP, DEPOT)
MARKS = tuple(code for code in SYMBOLS if code not in (*TERRAIN, START))


@dataclass(frozen=True, eq=False)
class Maze:
    """A maze after scaling. Positions are (row, col), counted from 0 at the top left.

    The field names are part of the record format.
    """

    cells: NDArray[np.uint8]
    """A key of `SYMBOLS` for each cell. `START` never occurs: see `start`."""
    wall_below: NDArray[np.bool_]
    """Whether a line-art wall separates each cell from the cell below it."""
    wall_right: NDArray[np.bool_]
    """Whether a line-art wall separates each cell from the cell to its right."""
    start: Position | None
    """None for a taxi that starts in a random cell, and for a map that has no start yet."""
    source: str = "maze"
    """The file name that error messages show."""
    dialect: str = "absrl"
    """The name of the format in which the file was read."""
    title: str = ""
    rules: str = "flags"
    """A key of `grid.rules.RULES`."""
    scale: int = 1
    """The side length of the block that each cell of the file became."""
    slip: float | None = None
    """The probability that a move goes sideways. None selects the default of the rules."""
    max_steps: int | None = None
    """The episode step limit. None selects the default of the rules."""
    rewards: dict[str, float] = field(default_factory=dict)
    """The rewards that the file overrides, by name."""
    distractor: int | None = None
    """The number of values of an irrelevant variable that is sampled once per episode."""
    noise: int | None = None
    """The number of values of an irrelevant variable that is sampled at every step."""
    notes: tuple[str, ...] = ()
    """Warnings about how the file was interpreted."""
    method: str | None = None
    """One of `HEADER_METHODS`, used when a run gives neither a method nor a preset."""

    def find_positions(self, symbol: int) -> list[Position]:
        """Return the positions of the cells that hold `symbol`, in row-major order."""
        return [(row, col) for row, col in np.argwhere(self.cells == symbol).tolist()]

    def scale_up(self, factor: int) -> Maze:
        """Return the maze with each cell expanded to a block of `factor` by `factor` cells.

        Terrain fills its block. A mark or the start occupies the top-left cell of its block.
        """
        if factor == 1:
            return self
        terrain = np.where(np.isin(self.cells, TERRAIN), self.cells, np.uint8(FLOOR))
        cells = terrain.repeat(factor, 0).repeat(factor, 1)
        cells[::factor, ::factor] = self.cells
        wall_below, wall_right = np.zeros((2, *cells.shape), bool)
        wall_below[factor - 1 :: factor] = self.wall_below.repeat(factor, 1)
        wall_right[:, factor - 1 :: factor] = self.wall_right.repeat(factor, 0)
        return replace(
            self,
            cells=cells,
            wall_below=wall_below,
            wall_right=wall_right,
            start=self.start and (self.start[0] * factor, self.start[1] * factor),
            scale=self.scale * factor,
        )

    def remove_scaling(self) -> Maze:
        """Return the maze with one cell for each block, which inverts `scale_up`."""
        stride = self.scale
        return replace(
            self,
            cells=self.cells[::stride, ::stride].copy(),
            wall_below=self.wall_below[stride - 1 :: stride, ::stride].copy(),
            wall_right=self.wall_right[::stride, stride - 1 :: stride].copy(),
            start=self.start and (self.start[0] // stride, self.start[1] // stride),
            scale=1,
        )
