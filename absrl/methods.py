"""The registry of methods. It refers to their code by name, so that the app never loads numba."""

import functools
import pkgutil
import warnings
from dataclasses import dataclass
from typing import get_args, override
lazy from importlib.metadata import entry_points

from absrl.errors import InputError
from absrl.extensions.custom_settings import build_settings_class
from absrl.extensions.user_code import (
    Function,
    get_qualified_name,
    import_function,
)
from absrl.settings import Preset, Settings, is_function_name
from absrl.worlds.base import WorldSpec
from absrl.worlds.maze import Maze

ENTRY_POINT_GROUP = "absrl.methods"


@dataclass(frozen=True)
class Method:
    """A registry entry. `settings_name`, `runner_name` and `view` have the form MODULE:NAME."""

    settings_name: str
    runner_name: str
    stages: tuple[str, ...]
    about: str = ""
    """A one-line description."""
    is_tabular: bool = True
    """Whether it needs state indices. If not, it reads only the current state's variables."""
    view: str | None = None
    """Its `MethodView`, with overlays and captions for the app."""
    takes_abstraction: bool = True
    """Whether it can start from an abstraction in a file."""

    is_custom = False

    @property
    def settings_class(self) -> type[Settings]:
        return pkgutil.resolve_name(self.settings_name)

    @property
    def runner(self) -> Function:
        """The function `runner(session, settings)`, which trains and returns a `Learner`."""
        return pkgutil.resolve_name(self.runner_name)


@dataclass(frozen=True)
class CustomMethod(Method):
    """A user's generator `function(env, seed)`. If `function` is None, it is imported on use."""

    function: Function | None = None

    is_custom = True

    @functools.cached_property
    @override
    def settings_class(self) -> type[Settings]:
        return build_settings_class(self.runner)

    @property
    @override
    def runner(self) -> Function:
        return self.function or import_function(self.runner_name)


METHODS = {
    "topology": Method(
        "absrl.topology.settings:TopologySettings",
        "absrl.topology.pipeline:run_topology",
        ("explore", "embed", "cluster", "solve", "learn"),
        "regions learned from the maze's shape guide a flat learner",
        view="absrl_tui.method_views.topology.view:TOPOLOGY_VIEW",
    ),
    "uniform": Method(
        "absrl.topology.settings:UniformSettings",
        "absrl.topology.pipeline:run_uniform",
        ("explore", "cluster", "solve", "learn"),
        "square tiles guide a flat learner",
        view="absrl_tui.method_views.topology.view:TOPOLOGY_VIEW",
    ),
    "cat": Method(
        "absrl.cat.settings:CatSettings",
        "absrl.cat.method:run_cat",
        ("learn",),
        "a tree of conditions, split where TD errors disagree",
        is_tabular=False,
        view="absrl_tui.method_views.cat.view:CAT_VIEW",
    ),
    "sweeping": Method(
        "absrl.tabular.settings:SweepingSettings",
        "absrl.tabular.methods:run_sweeping",
        ("learn",),
        "flat planning on the steps seen, with no abstraction",
        takes_abstraction=False,
    ),
    "q": Method(
        "absrl.tabular.settings:QSettings",
        "absrl.topology.state_aggregation:run_q",
        ("learn",),
        "flat Q-learning, with no abstraction",
    ),
}


PUBLISHED_LABELS = {"topology": "TOPOLOGY", "uniform": "UNIFORM", "cat": "CAT+RL"}
"""The name that its paper gives each published method. Our variants append a plus sign."""

PAPER_METHODS = {f"{method}-paper": method for method in PUBLISHED_LABELS}
"""Maps each name that implies `preset="paper"` to the method that a run stores."""

BUILT_IN_NAMES = (*METHODS, *PAPER_METHODS)


def format_method_name(method: str, preset: str) -> str:
    """Return the name to type for a stored pair, such as `topology-paper`.

    A method with no paper name, such as `q`, is returned unchanged under either preset.
    """
    return f"{method}-paper" if preset == "paper" and method in PUBLISHED_LABELS else method


def format_method_label(method: str, preset: str) -> str:
    """Return the name to display for a stored pair: `TOPOLOGY`, `TOPOLOGY+`, `q (paper)`."""
    if method in PUBLISHED_LABELS:
        return PUBLISHED_LABELS[method] + ("" if preset == "paper" else "+")
    return method if preset == "default" else f"{method} ({preset})"


def resolve_method(
    method: str | None, preset: str | None, world: WorldSpec | Maze | None
) -> tuple[str, Preset]:
    """Return the (method, preset) pair that a run stores. The pair resolves to itself.

    Args:
        method: A name in any letter case, MODULE:FUNCTION, or None if not given.
        preset: None if not given.
        world: Supplies the method when `method` is None: its header key `method:` if `preset` is
            None too, and otherwise the default for its rules.

    Raises:
        InputError: The method or preset is unknown, or a paper name has `preset="default"`.
    """
    if preset not in (None, *get_args(Preset)):
        raise InputError(f"there is no preset {preset!r}. Choose default or paper.")
    if not method and preset is None:
        maze = world.maze if isinstance(world, WorldSpec) else world
        method = maze.method if maze else None
    name = normalize_method_name(method or get_default_method(world))
    if name not in PAPER_METHODS:
        return name, "paper" if preset == "paper" else "default"
    if preset == "default":
        stored_name = PAPER_METHODS[name]
        raise InputError(
            f"method {name} implies preset paper, which contradicts preset default. Omit the "
            f"preset, or use method {stored_name} for {format_method_label(stored_name, preset)}."
        )
    return PAPER_METHODS[name], "paper"


def get_default_method(world: WorldSpec | Maze | None) -> str:
    """Return the default for the world's rules. `resolve_method` also reads the maze's header."""
    return "topology" if world is not None and world.rules == "flags" else "cat"


@functools.cache
def _load_installed_methods() -> dict[str, Method]:
    """Load the methods that entry points register. Warn about and skip any that fail."""
    methods = {}
    for entry_point in entry_points(group=ENTRY_POINT_GROUP):
        try:
            methods[entry_point.name] = method = entry_point.load()
            if not isinstance(method, Method):
                raise TypeError(f"{entry_point.value} is not an absrl.methods.Method")
        except Exception as error:  # One broken package must not stop every command.
            methods.pop(entry_point.name, None)
            message = f"the installed method {entry_point.name} is skipped: {error}"
            warnings.warn(message, stacklevel=1)
    return methods


def get_all_methods() -> dict[str, Method]:
    """Return the built-in methods, and then the installed methods that have other names."""
    return METHODS | {
        name: method for name, method in _load_installed_methods().items() if name not in METHODS
    }


def list_method_names() -> list[str]:
    """List every name that `--method` accepts, each paper name after its method."""
    presets = get_args(Preset)
    names = (
        format_method_name(method, preset) for method in get_all_methods() for preset in presets
    )
    return list(dict.fromkeys(names))


def normalize_method_name(text: str) -> str:
    """Return `text`, lowercased if it is a built-in name. Raise InputError if it is unknown."""
    name = text.lower() if text.lower() in BUILT_IN_NAMES else text
    find_method(name)
    return name


def find_method(name: str | Function) -> Method:
    """Return the definition of a registered method, MODULE:FUNCTION or a function.

    MODULE is not imported. A paper name gives the definition of its method.

    Raises:
        InputError: No method has this name.
    """
    if callable(name) or is_function_name(name):
        function, text = (name, get_qualified_name(name)) if callable(name) else (None, name)
        return CustomMethod(
            settings_name="",
            runner_name=text,
            stages=("learn",),
            about="your own learner",
            is_tabular=False,
            takes_abstraction=False,
            function=function,
        )
    name = PAPER_METHODS.get(name, name)
    methods = METHODS if name in METHODS else get_all_methods()
    if name not in methods:
        choices = ", ".join(list_method_names())
        raise InputError(
            f"there is no method {name!r}. Choose one of: {choices}, or MODULE:FUNCTION."
        )
    return methods[name]
