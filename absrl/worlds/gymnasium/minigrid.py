"""Metadata of MiniGrid's stock observation and actions, and the drawing of its grid.

This module does not import MiniGrid, which is an optional dependency.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from absrl.worlds.base import Variable
from absrl.worlds.gymnasium.metadata import EnvMetadata
from absrl.worlds.gymnasium.success import parse_success

# These five constants are in the order of MiniGrid's integer encodings.
ACTIONS = ("turn left", "turn right", "forward", "pick up", "drop", "toggle", "done")
HEADINGS = ("right", "down", "left", "up")
OBJECT_TYPES = (
    "unseen",
    "empty",
    "wall",
    "floor",
    "door",
    "key",
    "ball",
    "box",
    "goal",
    "lava",
    "agent",
)
COLORS = {
    "red": (255, 0, 0),
    "green": (0, 255, 0),
    "blue": (0, 0, 255),
    "purple": (112, 39, 195),
    "yellow": (255, 255, 0),
    "grey": (100, 100, 100),
}
DOOR_STATES = ("open", "closed", "locked")

OBJECT_SYMBOLS = b"  # DKOBG~@"  # Indexed like OBJECT_TYPES.
DOOR_SYMBOLS = b"/DL"  # Indexed like DOOR_STATES.
AGENT_SYMBOLS = b">v<^"  # Indexed like HEADINGS.
LAVA_COLOR = (255, 128, 0)
AGENT_COLOR = (255, 80, 80)
MISSION_RULE = replace(parse_success("reward>0"), text="completing the mission")


def describe_minigrid(env: Any, max_steps: int) -> EnvMetadata:
    """Return the metadata of an unwrapped MiniGrid, with variables if its observation is stock."""
    view_size = env.agent_view_size
    variables = [Variable("direction", 0, len(HEADINGS) - 1, labels=HEADINGS)]
    channels = (("object", OBJECT_TYPES), ("colour", tuple(COLORS)), ("door", DOOR_STATES))
    for view_column, view_row in np.ndindex(view_size, view_size):
        offset = _format_view_offset(view_size - 1 - view_row, view_column - view_size // 2)
        for channel, labels in channels:
            variables.append(Variable(f"{channel} {offset}", 0, len(labels) - 1, labels=labels))
    observation_keys = list(getattr(env.observation_space, "spaces", ()))
    return EnvMetadata(
        success_rule=MISSION_RULE,
        actions=ACTIONS[: getattr(env.action_space, "n", 0)],
        variables=tuple(variables) if observation_keys == ["direction", "image", "mission"] else (),
        max_return=1,
        success_depends_on_reward=True,
        task_description="Complete the mission, in a layout drawn for each episode.",
        reward_description="That pays 1, less up to 0.9 for the time taken.",
    )


def _format_view_offset(ahead: int, right: int) -> str:
    """Name a cell relative to the agent, such as "2 ahead 1 left".

    The agent's cell is named "carried", because MiniGrid shows the carried object there.
    """
    phrases = []
    if ahead > 0:
        phrases.append(f"{ahead} ahead")
    if right != 0:
        phrases.append(f"{abs(right)} {'right' if right > 0 else 'left'}")
    return " ".join(phrases) or "carried"


def draw_grid(env: Any) -> tuple[NDArray[np.uint8], NDArray[np.uint8]]:
    """Return the colors, [row, col, rgb], and the ASCII symbols, [row, col], of a MiniGrid."""
    object_types, color_indices, door_states = env.grid.encode().T
    symbols = np.frombuffer(OBJECT_SYMBOLS, np.uint8)[object_types]
    is_door = object_types == OBJECT_TYPES.index("door")
    symbols[is_door] = np.frombuffer(DOOR_SYMBOLS, np.uint8)[door_states[is_door]]
    colors = np.array(list(COLORS.values()), np.uint8)[color_indices]
    colors[object_types == OBJECT_TYPES.index("empty")] = 0
    colors[object_types == OBJECT_TYPES.index("lava")] = LAVA_COLOR
    col, row = env.agent_pos
    symbols[row, col], colors[row, col] = AGENT_SYMBOLS[env.agent_dir], AGENT_COLOR
    return colors, symbols
