"""Text formatting that several screens share."""

from absrl.methods import PUBLISHED_LABELS, find_method, format_method_label


def describe_method(method: str, preset: str) -> str:
    """Return a sentence with the method's label, its origin and its description."""
    label = format_method_label(method, preset)
    if method in PUBLISHED_LABELS:
        label += " (paper)" if preset == "paper" else " (ours)"
    return f"{label}: {find_method(method).about}."


def capitalize_message(message: str) -> str:
    """Capitalize only the first character of a message that was written to follow `error:`."""
    return message[:1].upper() + message[1:]
