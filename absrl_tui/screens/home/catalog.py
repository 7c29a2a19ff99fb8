"""The home screen's catalog: the course, new mazes, bundled worlds and Gymnasium worlds."""

from dataclasses import dataclass
from importlib.util import find_spec
from typing import NamedTuple

from absrl.training.request import RunRequest
from absrl.worlds.registry import BUILT_IN, GYM_PREFIX, list_bundled_mazes
from absrl_tui.screens.home.recent_items import RecentItem

NEW_MAZE_SECTION = "New maze"
NEW_MAZE_KINDS = ("blank", "rooms", "corridors", "open")
MAZE_SIZES = {"7×11": (7, 11), "13×19": (13, 19), "19×27": (19, 27), "35×49": (35, 49)}

GYMNASIUM_IDS = (
    *("CliffWalking-v1", "FrozenLake8x8-v1", "Taxi-v4", "Blackjack-v1", "MountainCar-v0"),
    *("CartPole-v1", "Acrobot-v1", "MountainCarContinuous-v0", "Pendulum-v1"),
)
BOX2D_IDS = ("LunarLander-v3",)
MINIGRID_IDS = (
    *("Empty-Random-5x5-v0", "DoorKey-5x5-v0", "Unlock-v0"),
    *("DoorKey-8x8-v0@0", "FourRooms-v0@0", "LavaCrossingS9N1-v0@0"),
)


class NewMazeSpec(NamedTuple):
    """The parameters of a maze to generate. `kind` is one of `NEW_MAZE_KINDS`."""

    kind: str
    row_count: int
    column_count: int
    seed: int


type PreviewTarget = str | NewMazeSpec | RecentItem
"""Anything that the home screen can preview. A string is a world name."""


@dataclass(frozen=True)
class CatalogEntry:
    """One selectable row of the catalog."""

    section: str
    label: str
    world: str
    """The world name, or for a new maze its kind."""
    requests: tuple[RunRequest, ...] = ()
    """The runs that a lesson races."""
    lesson_text: str = ""
    """Non-empty only for a lesson."""

    @property
    def is_new_maze(self) -> bool:
        return self.section == NEW_MAZE_SECTION


def _create_lesson(label: str, world: str, run_specs: str, text: str) -> CatalogEntry:
    """Create a lesson. `run_specs` lists methods and settings, as in `topology regions=4, q`."""
    requests = tuple(
        RunRequest(
            world, method=method, preset="default", settings=dict(pair.split("=") for pair in pairs)
        )
        for method, *pairs in map(str.split, run_specs.split(","))
    )
    return CatalogEntry("Course", label, world, requests, text)


COURSE = (
    _create_lesson(
        "1 Flat learning",
        "lesson_room",
        "q",
        "The agent keeps a value for every move in every cell, and learns each from its own "
        "steps. Watch the values settle until the arrows lead to the goal.",
    ),
    _create_lesson(
        "2 Shaping",
        "lesson_rooms",
        "topology learner=q regions=4, q",
        "The same Q-learner, twice. One is also paid for entering a better region, by a plan made "
        "over the regions alone, and needs half the steps. (A flat planner, sweeping, needs "
        "far fewer on a maze this small.)",
    ),
    _create_lesson(
        "3 Bad regions and good",
        "lesson_walls",
        "topology learner=q regions=4, uniform learner=q regions=4",
        "Four regions each. The tiles of UNIFORM+ reach across walls, so their plan misleads. "
        "The regions of TOPOLOGY+ follow the moves that the agent made, and it learns sooner.",
    ),
    _create_lesson(
        "4 A tree",
        "wumpus_4",
        "cat",
        "CAT+RL+ begins by treating all cells alike, and cuts only where one move cannot serve "
        "them all. It ends with a few rules in place of a table. Press C to guess the next cut.",
    ),
    _create_lesson(
        "5 An irrelevant variable",
        "distractor",
        "cat, q",
        "Each episode draws a number that affects nothing. The flat learner must learn the maze "
        "once for each number. The tree has no reason to cut on it, and learns the maze once.",
    ),
)


def list_catalog_entries() -> list[CatalogEntry]:
    """List all entries in display order, omitting worlds whose optional package is missing."""
    bundled_names = [
        name for name in (*list_bundled_mazes(), *BUILT_IN) if not name.startswith("lesson_")
    ]
    gymnasium_ids = GYMNASIUM_IDS + (BOX2D_IDS if find_spec("Box2D") else ())
    minigrid_ids = MINIGRID_IDS if find_spec("minigrid") else ()
    return [
        *COURSE,
        *(CatalogEntry(NEW_MAZE_SECTION, kind, kind) for kind in NEW_MAZE_KINDS),
        *(CatalogEntry("Bundled", name, name) for name in bundled_names),
        *(CatalogEntry("Gymnasium", name, GYM_PREFIX + name) for name in gymnasium_ids),
        *(CatalogEntry("MiniGrid", name, f"{GYM_PREFIX}MiniGrid-{name}") for name in minigrid_ids),
    ]
