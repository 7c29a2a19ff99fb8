"""A sectioned option list that the screen's actions control, so that its keys can be remapped."""

import itertools
from collections.abc import Callable, Sequence
from typing import cast

from textual.content import Content
from textual.widgets import OptionList
from textual.widgets.option_list import Option

from absrl.errors import escape_control_characters

MUTED_STYLE = "$foreground 60%"


def build_content(*parts: str | tuple[str, str]) -> Content:
    """Join strings and (text, style) pairs, escaping control characters and parsing no markup."""
    pairs = ((part, "") if isinstance(part, str) else part for part in parts)
    return Content.assemble(*((escape_control_characters(text), style) for text, style in pairs))


class ItemList[Item](OptionList, can_focus=False):
    """A list of typed items under section headings. The CSS class `idle` hides its highlight."""

    DEFAULT_CSS = """
    ItemList {
        height: 1fr; padding: 0; text-wrap: nowrap; text-overflow: ellipsis;
        & > .option-list--option-disabled { color: $foreground 60%; text-style: bold; }
        & > .option-list--option-highlighted { background: $primary 25%; text-style: bold; }
        &.idle > .option-list--option-highlighted { background: $background; text-style: none; }
    }
    """

    def __init__(
        self,
        title: str,
        format_item: Callable[[Item], Content],
        on_activate: Callable[[], object],
        get_section: Callable[[Item], str] = lambda item: "",
    ) -> None:
        """Create an empty list. `on_activate` is called for a click on the highlighted item."""
        super().__init__(id=title.lower())
        self.border_title = title
        self._format_item = format_item
        self._activate_callback = on_activate
        self._get_section = get_section
        self.items: dict[int, Item] = {}
        """The items by option index. The missing indices are section headings."""
        self._index_at_mouse_down: int | None = None

    @property
    def current_item(self) -> Item:
        return self.items[self.highlighted or 0]

    def set_items(self, items: Sequence[Item]) -> None:
        """Format and display `items`, keeping the highlight at the nearest index."""
        highlighted_index = self.highlighted or 0
        self.items = {}
        prompts = []
        for section, section_items in itertools.groupby(items, self._get_section):
            if section:
                prompts.append(build_content(" ", section))
            for item in section_items:
                self.items[len(prompts)] = item
                is_current = len(prompts) == highlighted_index and not self.has_class("idle")
                # The marker identifies the current item on a monochrome terminal.
                marker = build_content(("▸ " if is_current else "  ", "$primary"))
                prompts.append(marker + self._format_item(item))
        heading_flags = [index not in self.items for index in range(len(prompts))]
        if [option.disabled for option in self.options] != heading_flags:
            self.set_options(
                Option(prompt, disabled=is_heading)
                for prompt, is_heading in zip(prompts, heading_flags, strict=True)
            )
            self.highlighted = min(
                self.items, key=lambda index: abs(index - highlighted_index), default=None
            )
        for index, prompt in enumerate(prompts):
            if not prompt.is_same(cast(Content, self.options[index].prompt)):
                self.replace_option_prompt_at_index(index, prompt)

    def move_highlight(self, item_delta: int) -> bool:
        """Move the highlight by `item_delta` items, clamped. Return whether it moved."""
        indices, previous_index = list(self.items), self.highlighted or 0
        position = indices.index(previous_index) + item_delta
        self.highlighted = indices[min(max(position, 0), len(indices) - 1)]
        if self.highlighted == indices[0]:
            self.scroll_home(animate=False)  # Reveals the first section's heading.
        return self.highlighted != previous_index

    def highlight_item(self, item: Item) -> None:
        self.highlighted = next(index for index, other in self.items.items() if other == item)

    def on_mouse_down(self) -> None:
        self._index_at_mouse_down = None if self.has_class("idle") else self.highlighted

    def on_option_list_option_selected(self, event: OptionList.OptionSelected) -> None:
        if event.option_index == self._index_at_mouse_down:
            self._activate_callback()
