"""Text labels for slices. In each function, `variables` are those after row and col."""

from collections.abc import Sequence

from absrl.abstractions.slices import Slice, is_taxi
from absrl.worlds.base import Variable


def abbreviate_slice(variables: Sequence[Variable], values: Slice) -> str:
    """Format a slice with the same short width as all others: `100`, or `1→3` in a taxi world."""
    width = len(str(int(max((variable.high for variable in variables), default=0))))
    if is_taxi(variables):
        locations = _format_values(variables, values)
        return "→".join(abbreviate_location(location).rjust(width) for location in locations)
    return ("" if width == 1 else ",").join(f"{value:{width}}" for value in values)


def format_slice_label(variables: Sequence[Variable], values: Slice, available_width: int) -> str:
    """Return the most detailed label that fits, such as `flags 1 0 0` or `coffee 1 · mail 0`.

    If none fits in `available_width` characters, the result is that of `abbreviate_slice`.
    """
    names = [variable.name for variable in variables]
    texts = _format_values(variables, values)
    abbreviation = abbreviate_slice(variables, values)
    if is_taxi(variables):
        location, destination = texts
        preposition = "" if values[0] == variables[0].high else "at "  # The last is `in taxi`.
        candidates = [
            f"passenger {preposition}{location}, going to {destination}",
            f"passenger {location} → {destination}",
            f"{location} → {destination}",
            f"{location.split()[-1]} → {destination.split()[-1]}",
        ]
    elif names and all(name.startswith("flag") for name in names):
        candidates = ["flags " + " ".join(map(str, values)), f"flags {abbreviation}"]
    else:
        candidates = [" · ".join(map(" ".join, zip(names, texts, strict=True)))]
        labels = [text for text, variable in zip(texts, variables, strict=True) if variable.labels]
        if labels:
            # The indices of labels would be meaningless, so the labels are truncated instead.
            labels_only = " · ".join(labels)
            candidates += [labels_only, labels_only[: max(available_width - 1, 0)] + "…"]
    return next((label for label in candidates if len(label) <= available_width), abbreviation)


def abbreviate_location(label: str) -> str:
    """Abbreviate a taxi location: `3` for depot 3, `r` for red, `t` for in taxi."""
    last_word = label.split()[-1]
    return last_word if last_word.isdigit() else last_word[0]


def _format_values(variables: Sequence[Variable], values: Slice) -> list[str]:
    """Format each value as its label, or as a number if its variable has no labels."""
    return [
        variable.labels[value - int(variable.low)] if variable.labels else str(value)
        for variable, value in zip(variables, values, strict=True)
    ]
