from absrl.methods import METHODS
from absrl_tui.terminal.ascii_fallback import to_ascii


def test_to_ascii_covers_every_setting_description():
    settings_classes = [method.settings_class for method in METHODS.values()]
    fields = [field for settings in settings_classes for field in settings.model_fields.values()]
    characters = set("".join(field.description for field in fields)) - {"?"}

    assert [character for character in characters if to_ascii(character) == "?"] == []


def test_to_ascii_transliterates_greek_letters():
    assert "".join(map(to_ascii, "Q(λ), ε")) == "Q(l), e"


def test_to_ascii_keeps_ascii_characters():
    assert to_ascii("a") == "a"
