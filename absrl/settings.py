"""The base class of all methods' settings. Options, help and forms are generated from fields."""

import difflib
import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError

from absrl.errors import InputError
from absrl.worlds.base import TaskInfo, WorldSpec

Preset = Literal["default", "paper"]

# Default step limits, for compiled steps and for steps that run in Python.
COMPILED_STEP_LIMIT = 30_000_000
PYTHON_STEP_LIMIT = 2_000_000
MAX_STEP_LIMIT = 10**15
REFERENCE_STATE_COUNT = 15_000  # Above this, the default step limit grows with the state count.

HOOK_SETTINGS = ("embed_with", "partition_with")
"""Settings that name a function, which the method's runner receives as a keyword argument."""

FUNCTION_NAME_PATTERN = r"^[\w.]+:[\w.]+$"


def is_function_name(text: object) -> bool:
    """Return whether `text` is a string of the form MODULE:FUNCTION."""
    return isinstance(text, str) and re.fullmatch(FUNCTION_NAME_PATTERN, text) is not None


def _validate_function_name(text: str | None) -> str | None:
    if text is not None and not is_function_name(text):
        raise ValueError("Input should be MODULE:FUNCTION")
    return text


HookName = Annotated[str | None, AfterValidator(_validate_function_name)]


class Settings(BaseModel):
    """The settings of every method. A field with no default gets one from `derive_defaults`."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True, validate_default=True
    )

    episodes: int | None = Field(
        None, ge=1, le=10**8, description="Learning episodes; none runs until learning settles."
    )
    step_limit: int = Field(
        ge=1,
        le=MAX_STEP_LIMIT,
        description="Stop after this many steps in the world. Lifted when episodes is set.",
    )
    gamma: float = Field(gt=0, le=1, description="Discount, for learning and for scoring.")

    @property
    def needs_state_enumeration(self) -> bool:
        """Whether these values need `session.listing()`. It must be False for the defaults."""
        return False

    @property
    def skipped_stages(self) -> tuple[str, ...]:
        """The method's stages that do not run under these settings."""
        return ()

    @classmethod
    def get_preset_class(cls, preset: Preset) -> type[Settings]:
        """Return the settings class for `preset`. It differs if the preset has another learner."""
        return cls

    @classmethod
    def find_incompatibility(cls, task: TaskInfo) -> str | None:
        """Return the reason why the method cannot run on `task`, or None if it can."""
        return None

    @classmethod
    def derive_defaults(cls, task: TaskInfo) -> dict[str, Any]:
        """Return the defaults that depend on `task`, by setting name."""
        step_limit = COMPILED_STEP_LIMIT if task.compiled else PYTHON_STEP_LIMIT
        return {"gamma": task.discount, "step_limit": step_limit}

    @classmethod
    def get_paper_overrides(cls, spec: WorldSpec) -> dict[str, Any]:
        """Return the values that replace the defaults under `--preset paper`."""
        return {}

    @classmethod
    def compute_defaults(
        cls, preset: Preset, spec: WorldSpec, user_settings: Mapping[str, Any] | None = None
    ) -> dict[str, Any]:
        """Return the unvalidated defaults that depend on the world or on `preset`.

        `user_settings` is not merged in. If it sets `episodes`, the step limit is removed.
        """
        values = cls.derive_defaults(spec.to_task_info())
        if spec.compiled and (spec.state_count or 0) > REFERENCE_STATE_COUNT:
            values["step_limit"] = values["step_limit"] // REFERENCE_STATE_COUNT * spec.state_count
        if preset == "paper":
            values |= cls.get_paper_overrides(spec)
        if (values | dict(user_settings or {})).get("episodes") is not None:
            values["step_limit"] = MAX_STEP_LIMIT
        return values

    @classmethod
    def resolve_values(
        cls,
        spec: WorldSpec,
        preset: Preset,
        user_settings: Mapping[str, Any],
        method: str = "this method",
    ) -> Self:
        """Return the settings from `user_settings`, with `compute_defaults` for the remainder.

        Raises:
            InputError: A setting is unknown, missing or invalid. The message may name `method`.
        """
        user_settings = {
            cls.normalize_name(name): _parse_special_value(value)
            for name, value in user_settings.items()
        }
        defaults = cls.compute_defaults(preset, spec, user_settings)
        try:
            return cls(**(defaults | user_settings))
        except ValidationError as error:
            raise InputError(cls._format_validation_error(error, method)) from None

    @classmethod
    def normalize_name(cls, name: str) -> str:
        """Return the field that equals `name` ignoring case, or `name` if there is none."""
        fields_by_lowercase = {field.lower(): field for field in cls.model_fields}
        return name if name in cls.model_fields else fields_by_lowercase.get(name.lower(), name)

    @classmethod
    def _format_validation_error(cls, error: ValidationError, method: str) -> str:
        """Return a message for users about the first failure in `error`."""
        details = error.errors()[0]
        message = details["msg"].removeprefix("Value error, ")
        if not details["loc"]:
            return f"settings: {message}."
        name = str(details["loc"][0])
        if details["type"] == "extra_forbidden":
            if similar_names := difflib.get_close_matches(name, cls.model_fields, n=1):
                hint = f"Did you mean {similar_names[0]}?"
            else:
                hint = f"It has {', '.join(cls.model_fields)}."
            if name in cls.get_preset_class("paper").model_fields:
                hint = f"Only --preset paper has that. {hint}"
            return f"{method} has no setting {name!r}. {hint}"
        if details["type"] == "missing":
            return f"the setting {name} has no default. Give it one, or --set {name}=VALUE."
        requirement = message.replace("Input should", "it should")
        description = cls.model_fields[name].description
        return f"setting {name}={details['input']}: {requirement}. {description}"


def _parse_special_value(value: Any) -> Any:
    """Convert strings that pydantic would reject: "none", "null", and integers such as "1e6"."""
    if isinstance(value, str) and value.lower() in ("none", "null"):
        return None
    if isinstance(value, str) and re.fullmatch(r"\d+(\.\d+)?[eE]\+?\d+", value):
        return float(value)
    return value
