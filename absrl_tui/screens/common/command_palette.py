"""Textual's command palette, populated with a screen's actions."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, override

from textual.app import App
from textual.command import CommandPalette, DiscoveryHit, Hit, Hits, Provider
from textual.content import Content

from absrl_tui.keymap import Action, get_key_labels


def open_command_palette(
    app: App[Any],
    actions: Sequence[Action],
    actions_by_key: Mapping[str, Action],
    perform_action: Callable[[Action], None],
) -> None:
    """Push a palette that lists `actions` with their keys, and performs the selected one."""
    entries = [
        (
            action.title,
            Content.styled("  " + " ".join(get_key_labels(action, actions_by_key)), "dim"),
            functools.partial(perform_action, action),
        )
        for action in actions
    ]

    class ActionProvider(Provider):
        @override
        async def discover(self) -> Hits:
            for title, key_labels, callback in entries:
                yield DiscoveryHit(Content(title) + key_labels, callback, text=title)

        @override
        async def search(self, query: str) -> Hits:
            matcher = self.matcher(query)
            for title, key_labels, callback in entries:
                if score := matcher.match(title):
                    yield Hit(score, matcher.highlight(title) + key_labels, callback, text=title)

    app.push_screen(CommandPalette([ActionProvider], placeholder="Search for an action"))
