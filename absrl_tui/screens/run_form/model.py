"""The model of the run form. Its fields, ranges and messages come from the settings classes."""

import inspect
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Any, Literal, get_args, get_origin, override

from pydantic import Field, create_model
from pydantic.fields import FieldInfo

from absrl.errors import InputError
from absrl.methods import find_method, format_method_label, get_all_methods, resolve_method
from absrl.settings import Preset, Settings
from absrl.training.request import RunRequest
from absrl.worlds.base import WorldSpec

UNKNOWN_DEFAULT = "default"
"""Shown as the default of a custom method's keyword, whose real default is not recorded."""
BOUND_DESCRIPTIONS = {"gt": "above", "ge": "at least", "lt": "below", "le": "at most"}


@dataclass(frozen=True)
class FormField:
    """The declaration of one row of the form."""

    name: str
    section: str
    description: str
    choices: tuple[str, ...] = ()
    range_description: str = ""
    """The values that can be typed, such as "a number, above 0"."""
    is_integer: bool = False
    is_text: bool = False
    """Whether arbitrary text can be entered through a prompt."""


METHOD_FIELD = FormField(
    "method", "Run", "The learner, and how it abstracts.", tuple(get_all_methods()), is_text=True
)
PRESET_FIELD = FormField(
    "preset",
    "Run",
    "paper runs the method as published, and default our + variant.",
    get_args(Preset),
)
SEED_FIELD = FormField(
    "seed",
    "Run",
    "The same seed gives the same run.",
    range_description="a whole number, at least 0",
    is_integer=True,
)
RUN_FIELDS = (METHOD_FIELD, PRESET_FIELD, SEED_FIELD)
"""The fields that are not settings of the method."""


def format_setting_value(value: Any) -> str:
    """Format `value` as it would be typed after `--set NAME=`."""
    if isinstance(value, float):
        return repr(value).removesuffix(".0")
    return str(value).lower() if value is None or isinstance(value, bool) else str(value)


def format_large_integer(text: str) -> str:
    """Add separators to an integer of 5 or more digits, or write a power of ten from 1e9 as such.

    Any other text is returned unchanged.
    """
    if not re.fullmatch(r"[1-9]\d{4,}", text):
        return text
    return f"1e{len(text) - 1}" if re.fullmatch("10{9,}", text) else f"{int(text):,}"


def build_setting_fields(settings_class: type[Settings]) -> list[FormField]:
    """Build a field for each setting, in a section named after the class that first declares it."""
    sections: dict[str, str] = {}
    for base_class in reversed(settings_class.__mro__):
        for name in inspect.get_annotations(base_class):
            sections.setdefault(name, base_class.__name__.removesuffix("Settings") or "Run")
    return [
        _build_field(name, section, settings_class.model_fields[name])
        for name, section in sections.items()
        if name in settings_class.model_fields
    ]


def _build_field(name: str, section: str, info: FieldInfo) -> FormField:
    """Derive a field's choices or range from a pydantic field's annotation and constraints."""
    field, annotation = FormField(name, section, info.description or ""), info.annotation
    if annotation is bool or get_origin(annotation) is Literal:
        choices = get_args(annotation) or (True, False)
        return replace(field, choices=tuple(map(format_setting_value, choices)))
    types = get_args(annotation) or (annotation,)
    if int not in types and float not in types:
        return replace(field, range_description="any text", is_text=True)
    bounds = [
        f"{description} {format_large_integer(format_setting_value(getattr(constraint, operator)))}"
        for operator, description in BOUND_DESCRIPTIONS.items()
        for constraint in info.metadata
        if hasattr(constraint, operator)
    ]
    parts = ["a whole number" if int in types else "a number"]
    if bounds:
        parts.append(" and ".join(bounds))
    if type(None) in types:
        parts.append("or none")
    return replace(field, range_description=", ".join(parts), is_integer=int in types)


def _create_custom_settings_class(recorded_settings: Mapping[str, Any]) -> type[Settings]:
    """Declare a custom method's settings from its run's values, without importing the method."""
    fields: dict[str, Any] = {
        name: (Any, Field(value, description="A keyword of your function."))
        for name, value in recorded_settings.items()
        if name not in Settings.model_fields and name[:1].isalpha() and not hasattr(Settings, name)
    }

    class RunSettings(Settings):
        @classmethod
        @override
        def derive_defaults(cls, view: Any) -> dict[str, Any]:
            defaults = super().derive_defaults(view)
            return defaults | {
                name: recorded_settings[name]
                for name in defaults
                if isinstance(recorded_settings.get(name), int | float)
            }

    return create_model("KeywordSettings", __base__=RunSettings, **fields)


class RunForm:
    """An editable run request, which is validated after every change.

    Input is keyed by `FormField`, so methods share a value only if they inherit the same
    declaration: the `optimism` of cat is separate from that of topology.
    """

    def __init__(
        self, world_spec: WorldSpec, request: RunRequest, recorded_settings: Mapping[str, Any] = {}
    ) -> None:
        """Create the form. `recorded_settings` has all settings of the run being repeated."""
        self.world_spec = world_spec
        method, preset = resolve_method(request.method, request.preset, world_spec)
        self._initial_request = replace(request, method=method, preset=preset)
        self._custom_settings_classes = {}
        if find_method(method).is_custom:
            keywords = {**recorded_settings, **dict.fromkeys(request.settings, UNKNOWN_DEFAULT)}
            self._custom_settings_classes[method] = _create_custom_settings_class(keywords)
        self._inputs = {METHOD_FIELD: method, PRESET_FIELD: preset, SEED_FIELD: str(request.seed)}
        setting_fields = build_setting_fields(self._get_settings_class(self.preset))
        fields_by_name = {field.name: field for field in setting_fields}
        overrides = {
            name: format_setting_value(value)
            for name, value in request.settings.items()
            if name in fields_by_name
        }
        overrides = self._drop_redundant_overrides(overrides)
        self._inputs |= {fields_by_name[name]: text for name, text in overrides.items()}
        self._initial_inputs = dict(self._inputs)
        self._validate_inputs()
        self._initial_texts = {field: self.get_text(field) for field in self.fields}

    def _drop_redundant_overrides(self, overrides: dict[str, str]) -> dict[str, str]:
        """Drop overrides that do not affect the result, since a sweep's run lists every setting."""
        expected_result = self._resolve_settings(self.preset, overrides)
        if not expected_result[0]:
            return overrides
        for name in list(overrides):
            remaining = {other: text for other, text in overrides.items() if other != name}
            if self._resolve_settings(self.preset, remaining) == expected_result:
                overrides = remaining
        return overrides

    @property
    def method(self) -> str:
        return self._inputs[METHOD_FIELD]

    @property
    def preset(self) -> Preset:
        return "paper" if self._inputs[PRESET_FIELD] == "paper" else "default"

    def _get_settings_class(self, preset: Preset) -> type[Settings]:
        """Return the current method's settings class, creating one for a new custom method."""
        custom_classes = self._custom_settings_classes
        if self.method not in custom_classes and find_method(self.method).is_custom:
            custom_classes[self.method] = _create_custom_settings_class({})
        if self.method in custom_classes:
            return custom_classes[self.method]
        return find_method(self.method).settings_class.get_preset_class(preset)

    def get_choices(self, field: FormField) -> tuple[str, ...]:
        """Return the field's choices. Those of the method include custom methods entered so far."""
        if field is METHOD_FIELD:
            return (*field.choices, *self._custom_settings_classes)
        return field.choices

    def get_text(self, field: FormField) -> str:
        """Return the user's input for `field`, or else its resolved value."""
        return self._inputs.get(field, self._resolved_values.get(field.name, ""))

    def get_resolved_value(self, field: FormField) -> str:
        """Return the normalized value of a field that has no error."""
        if field in RUN_FIELDS:
            return self._normalize_input(field)
        return self._resolved_values.get(field.name, "none")

    def get_preset_value(self, field: FormField, preset: Preset) -> str | None:
        """Return a setting's default on this world under `preset`."""
        values, _ = self._resolve_settings(preset, {})
        return values.get(field.name)

    def format_value(self, field: FormField) -> str:
        """Return the field's text, or for the method its label, which depends on the preset."""
        if field is METHOD_FIELD:
            return format_method_label(self.method, self.preset)
        return self.get_text(field)

    def format_initial_value(self, field: FormField) -> str | None:
        """Return `format_value` as of when the form was opened."""
        if field is METHOD_FIELD:
            return format_method_label(
                self._initial_texts[field], self._initial_texts[PRESET_FIELD]
            )
        return self._initial_texts.get(field) or self.get_preset_value(field, self.preset)

    def is_overridden(self, field: FormField) -> bool:
        """Return whether `field` is a setting whose value is the user's and not the preset's."""
        return field in self._inputs and field not in RUN_FIELDS

    def list_changed_fields(self) -> list[FormField]:
        """List the fields that the user changed, excluding those that changed as a consequence."""
        return [
            field
            for field in self.fields
            if self._inputs.get(field) != self._initial_inputs.get(field)
            and self.get_text(field) != self._initial_texts.get(field)
        ]

    def set_text(self, field: FormField, text: str) -> None:
        """Store the input and revalidate. Invalid values are reported in `errors`.

        Raises:
            InputError: `field` is the method, and `text` names no method.
        """
        if field is METHOD_FIELD:
            text, preset = resolve_method(text, None, None)
            if preset == "paper":  # The name had a suffix, as in topology-paper.
                self._inputs[PRESET_FIELD] = preset
        self._inputs[field] = text
        self._validate_inputs()

    def reset_field(self, field: FormField) -> None:
        """Reset a setting to the preset's value, or a run field to its initial value."""
        if field in RUN_FIELDS:
            self._inputs[field] = self._initial_inputs[field]
        else:
            self._inputs.pop(field, None)
        self._validate_inputs()

    def build_request(self) -> RunRequest:
        """Build the edited request. `errors` must be empty."""
        request, settings = self._initial_request, self._valid_overrides
        if (self.method, self.preset) != (request.method, request.preset):
            request = replace(request, start_from=None, at=None, abstraction=None)
        if request.start_from:
            # A warm start would fill each setting that was reset with the previous run's value.
            settings = {name: self._resolved_values[name] for name in request.settings} | settings
        seed = int(self._normalize_input(SEED_FIELD))
        return replace(
            request, method=self.method, preset=self.preset, seed=seed, settings=settings
        )

    def _normalize_input(self, field: FormField) -> str:
        """Return the input, converting integers in display format (30,000 or 1e15) to digits."""
        text = self._inputs[field]
        if field.is_integer and re.fullmatch(r"[1-9]\d{0,2}(,\d{3})+|\d+e\d\d?", text):
            return f"{Decimal(text.replace(',', '')):f}"
        return text

    def _validate_inputs(self) -> None:
        """Recompute `fields`, `errors` and the resolved values from the inputs."""
        settings_class = self._get_settings_class(self.preset)
        self.fields = [*RUN_FIELDS, *build_setting_fields(settings_class)]
        self.errors: dict[FormField, str] = {}
        self._valid_overrides: dict[str, str] = {}
        if reason := settings_class.find_incompatibility(self.world_spec):
            label = self.format_value(METHOD_FIELD)
            self.errors[METHOD_FIELD] = f"{label} cannot run on {self.world_spec.name}: {reason}"
        if not self._normalize_input(SEED_FIELD).isdecimal():
            self.errors[SEED_FIELD] = "the seed must be a whole number, 0 or more."
        inputs = {
            field: self._normalize_input(field)
            for field in self.fields
            if self.is_overridden(field)
        }
        overrides = {field.name: text for field, text in inputs.items()}
        self._resolved_values, error = self._resolve_settings(self.preset, overrides)
        if error is None:
            self._valid_overrides = overrides
            return
        # Adding the overrides one at a time identifies every invalid field.
        self._resolved_values, error = self._resolve_settings(self.preset, {})
        if error is not None:
            self.errors[PRESET_FIELD] = error
        for field, text in inputs.items():
            values, error = self._resolve_settings(
                self.preset, self._valid_overrides | {field.name: text}
            )
            if error is None:
                self._resolved_values = values
                self._valid_overrides[field.name] = text
            else:
                self.errors[field] = error

    def _resolve_settings(
        self, preset: Preset, overrides: dict[str, str]
    ) -> tuple[dict[str, str], str | None]:
        """Return (formatted values of all settings, None), or ({}, error message)."""
        try:
            settings = self._get_settings_class(preset).resolve_values(
                self.world_spec, preset, overrides
            )
        except InputError as error:
            return {}, str(error)
        return {name: format_setting_value(value) for name, value in settings}, None
