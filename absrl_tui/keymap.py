"""Actions and their keys, from which the footer, help and command palette are generated."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import platformdirs
from textual.keys import KEY_ALIASES, Keys, key_to_character

from absrl.errors import InputError
from absrl.training.request import read_toml

type Keymap = Mapping[str, tuple[str, ...]]
"""The user's key overrides, by action id."""

KEY_LABELS = {"up": "↑", "down": "↓", "left": "←", "right": "→", "escape": "esc"}
MODIFIERS = ("ctrl", "shift", "alt")
DIRECTION_OFFSETS = {"left": (-1, 0), "down": (0, 1), "up": (0, -1), "right": (1, 0)}


@dataclass(frozen=True)
class Action:
    """A command that the user can invoke by key, from the footer or from the palette."""

    id: str
    """The action's name in keys.toml."""
    keys: str
    """The default keys, separated by spaces: characters, or names such as `space` or `ctrl+p`."""
    title: str
    group: str
    handler: Callable[[Any], object]
    """Called with the screen, which is redrawn afterwards."""
    hint: str = ""
    """The label in the footer. Adjacent actions with the same label share one entry."""
    is_hint_visible: Callable[[Any], bool] = lambda screen: True
    """Called with the screen, to decide whether the footer currently shows `hint`."""


def cycle_choice[Choice](choices: Sequence[Choice], current: Choice, direction: int) -> Choice:
    """Return the choice after (`direction` 1) or before (-1) `current`, wrapping around.

    If `current` is not in `choices`, the result is the first or the last choice.
    """
    index = choices.index(current) if current in choices else -1 if direction > 0 else 0
    return choices[(index + direction) % len(choices)]


def bind_keys(actions: Iterable[Action], keymap: Keymap) -> dict[str, Action]:
    """Map each key to its action. `keymap` has priority, and then the first of `actions`."""
    actions = list(actions)
    actions_by_key: dict[str, Action] = {}
    for action in actions:
        actions_by_key |= dict.fromkeys(keymap.get(action.id, ()), action)
    for action in actions:
        for key in () if action.id in keymap else action.keys.split():
            actions_by_key.setdefault(key, action)
    return actions_by_key


def get_key_labels(action: Action, actions_by_key: Mapping[str, Action]) -> list[str]:
    """Return the display names of the keys that are bound to `action`."""
    keys = [key for key, bound_action in actions_by_key.items() if bound_action is action]
    return [KEY_LABELS.get(key, key) for key in keys]


def normalize_key_name(key: str) -> str:
    """Convert Textual's name of a printable key to its character: `question_mark` to `?`."""
    character = key_to_character(key)
    return character if character and character.isprintable() and character != " " else key


def get_keymap_path() -> Path:
    return platformdirs.user_config_path("absrl") / "keys.toml"


def read_keymap(path: Path, list_actions: Callable[[], Iterable[Action]]) -> Keymap:
    """Read a TOML file of `action = "key"` or `action = ["key", "key"]` entries.

    A missing file gives an empty keymap, without a call to `list_actions`.

    Raises:
        InputError: If the file names an unknown action or key.
    """
    if not path.exists():
        return {}
    action_ids = sorted({action.id for action in list_actions()})
    keymap = {}
    for name, value in read_toml(path).items():
        if name not in action_ids:
            raise InputError(
                f"{path}: there is no action {name!r}. Use one of: {', '.join(action_ids)}."
            )
        keys = value if isinstance(value, list) else [value]
        keymap[name] = tuple(_parse_key(path, name, str(key)) for key in keys)
    return keymap


def _parse_key(path: Path, action_id: str, key: str) -> str:
    """Validate and normalize `key`. `path` and `action_id` are used in the error message."""
    if len(key) == 1:
        return "space" if key == " " else key
    *modifiers, base_key = key.lower().split("+")
    base_key = {"esc": "escape", "return": "enter"}.get(base_key, base_key)
    is_known = (
        len(normalize_key_name(base_key)) == 1 or base_key in KEY_ALIASES or base_key in set(Keys)
    )
    if not is_known or any(modifier not in MODIFIERS for modifier in modifiers):
        raise InputError(
            f"{path}: {action_id} is given the key {key!r}. Write a character, or a name such as "
            '"space", "f5" or "ctrl+k".'
        )
    return normalize_key_name("+".join([*modifiers, base_key]))
