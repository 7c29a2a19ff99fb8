"""Construction of a `World` from a Gymnasium environment, which learners then step directly."""

import importlib
import math
import sys
import warnings
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from absrl.errors import InputError, escape_control_characters
from absrl.worlds.base import SUCCESS, World, WorldSpec
from absrl.worlds.codec import Codec
from absrl.worlds.gymnasium.action_space import ActionSpec, describe_actions
from absrl.worlds.gymnasium.dynamics import GymDynamics
from absrl.worlds.gymnasium.env_factory import EnvFactory
from absrl.worlds.gymnasium.fixed_layout import FixedLayout
from absrl.worlds.gymnasium.introspection import (
    Env,
    EnvChanges,
    detect_wrapper_changes,
    get_time_limit,
    strip_redundant_wrappers,
)
from absrl.worlds.gymnasium.known_envs import lookup_metadata
from absrl.worlds.gymnasium.metadata import EnvMetadata
from absrl.worlds.gymnasium.observation_space import (
    ObservationSpec,
    describe_observations,
    enumerate_states,
)
from absrl.worlds.gymnasium.probe import ProbeResult, check_first_step, probe_env
from absrl.worlds.gymnasium.rendering import can_render, render_episode
from absrl.worlds.gymnasium.success import INFO_SUCCESS_RULE, parse_success
from absrl.worlds.tabular_mdp import TabularMdp
from absrl.worlds.video import Video

DEFAULT_DISCOUNT = 0.99
DEFAULT_MAX_STEPS = 1000  # For an environment that has no time limit.
MINIGRID_ID_PREFIXES = ("MiniGrid-", "BabyAI-")


def open_gym_world(name: str, success: str | None = None) -> World:
    """Make the environment `name`, of the form `[MODULE:]ID[@LAYOUT]`, and create its world."""
    source = escape_control_characters(f"gym:{name}")
    env_id, has_layout, layout_seed = name.partition("@")
    if has_layout and not layout_seed.isdecimal():
        raise InputError(f"{source}: @ takes the number of a MiniGrid layout, such as @0.")
    if ":" in env_id and str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))  # Find MODULE in the working directory, like `python -m`.
    if env_id.startswith(MINIGRID_ID_PREFIXES):
        try:
            importlib.import_module("minigrid")  # This registers its environments.
        except ModuleNotFoundError:
            raise InputError(f"{source} needs MiniGrid: pip install 'absrl[minigrid]'.") from None
    try:
        with warnings.catch_warnings(action="ignore"):  # The warnings duplicate the exceptions.
            env = gymnasium.make(env_id, disable_env_checker=True)
    except Exception as error:  # `make` runs user code, which can raise any exception.
        reason = " ".join(str(error).split()).rstrip(".?")
        raise InputError(
            escape_control_characters(
                f"{source} cannot be made: {type(error).__name__}: {reason}. Give a registered ID "
                "such as gym:CliffWalking-v1, or gym:MODULE:ID for a module that registers one."
            )
        ) from error
    return create_gym_world(FixedLayout(env, int(layout_seed)) if has_layout else env, success)


def create_gym_world(env: Env, success: str | None = None) -> World:
    """Validate `env` with a short rollout, and create its world.

    `success` is a rule in the syntax of `--success`. It overrides the environment's default.

    Raises:
        InputError: If `env` is unsupported or faulty, or its MDP has no path to success.
    """
    user_rule = None if success is None else parse_success(success)
    spec, metadata = describe_env(env)
    factory = EnvFactory(strip_redundant_wrappers(env))
    rule = user_rule or metadata.success_rule or INFO_SUCCESS_RULE
    probe_dynamics = GymDynamics(factory.create_instance(), spec, rule)
    check_first_step(probe_dynamics, spec)
    has_success = bool(user_rule or metadata.success_rule)
    if not (metadata.variables and metadata.actions):
        probe_result = probe_env(probe_dynamics, spec)
        spec = _apply_probe_result(spec, probe_result)
        has_success = has_success or probe_result.reports_success

    mdp = metadata.build_mdp(rule) if metadata.build_mdp and rule.is_markov else None
    if mdp is not None and not _is_success_reachable(mdp):
        raise InputError(
            f"gym:{spec.name}: no route from the start ends in success ({rule.text}). Open a way "
            "to the goal, or say what counts with --success."
        )
    spec = replace(
        spec,
        deterministic=spec.deterministic if mdp is None else mdp.outcome_index.shape[1] == 1,
        success=rule.text if has_success else "",
        has_success=has_success,
        threshold=None if user_rule or mdp is not None else spec.threshold,
    )

    def render_video(policy: Callable[..., int], seed: int) -> Video | None:
        if (env_copy := factory.try_deep_copy()) is None:
            return None
        return render_episode(GymDynamics(env_copy, spec, rule), policy, seed)

    return World(
        spec,
        GymDynamics(factory.get_original(), spec, rule),
        mdp,
        create_dynamics=lambda: GymDynamics(factory.create_instance(), spec, rule),
        # The app draws a maze itself, with the policy on it, so a maze needs no video.
        render_video=render_video if spec.maze is None and can_render(env.unwrapped) else None,
    )


def describe_env(env: Env) -> tuple[WorldSpec, EnvMetadata]:
    """Return the spec and the metadata that can be derived without stepping `env`."""
    base_env: Any = env.unwrapped
    name = base_env.name if isinstance(base_env, FixedLayout) else type(base_env).__name__
    name = escape_control_characters(
        (base_env.spec.id if base_env.spec else name).replace("/", "-")
    )
    try:
        for attribute in ("observation_space", "action_space"):
            if not isinstance(getattr(env, attribute, None), spaces.Space):
                raise InputError(f"it has no {attribute}. Set one from gymnasium.spaces.")
        observations = describe_observations(env.observation_space)
        actions = describe_actions(env.action_space)
    except InputError as error:
        raise InputError(escape_control_characters(f"gym:{name}: {error}")) from None

    is_minigrid = hasattr(base_env, "gen_obs_grid")
    minigrid_limit = getattr(base_env, "max_steps", None) if is_minigrid else None
    step_limits = [limit for limit in (get_time_limit(env), minigrid_limit) if limit]
    max_steps = min(step_limits, default=DEFAULT_MAX_STEPS)
    metadata = lookup_metadata(env, max_steps)
    observations = _apply_known_variables(observations, metadata)
    actions = _apply_known_actions(actions, metadata)

    notes = [*observations.notes, *actions.notes]
    if not step_limits and not metadata.actions:
        notes.append(f"It has no time limit, so episodes are cut off at {max_steps:,} steps.")
    threshold = base_env.spec.reward_threshold if base_env.spec else None
    if threshold is not None and EnvChanges.REWARDS in detect_wrapper_changes(env):
        notes.append("A wrapper may change its rewards, so its reward_threshold is not used.")
        threshold = None
    # Without a known bound this is an estimate, which learners raise when they see higher returns.
    max_return = max(threshold or 0, 1) if metadata.max_return is None else metadata.max_return

    variables = observations.variables
    spec = WorldSpec(
        name=name,
        rules="gym",
        variables=variables,
        actions=actions.names,
        max_steps=max_steps,
        discount=DEFAULT_DISCOUNT,
        deterministic=metadata.is_deterministic,
        max_return=float(max_return),
        compiled=False,
        threshold=None if threshold is None else float(threshold),
        description=f"{metadata.task_description} {metadata.reward_description}".strip(),
        notes=tuple(notes),
        codec=Codec(
            parts=observations.parts,
            low=tuple(variable.low for variable in variables),
            high=tuple(variable.high for variable in variables),
            squashed=observations.squashed,
            actions=actions.values,
            action_shape=actions.shape,
            action_dtype=actions.dtype,
        ),
        coordinates=(
            enumerate_states(variables) if metadata.coordinates is None else metadata.coordinates
        ),
        maze=metadata.maze,
        marks=metadata.marks,
    )
    return spec, metadata


def _apply_known_variables(observations: ObservationSpec, metadata: EnvMetadata) -> ObservationSpec:
    """Use the variables of `metadata` if they match one to one, or if one integer encodes them."""
    if len(metadata.variables) == len(observations.variables):
        return replace(observations, variables=metadata.variables, squashed=())
    digits = tuple(int(variable.high) + 1 for variable in metadata.variables)
    if len(observations.variables) == 1 and math.prod(digits) == observations.variables[0].high + 1:
        parts = (replace(observations.parts[0], digits=digits),)
        variables = metadata.variables or observations.variables
        return replace(observations, parts=parts, variables=variables)
    return observations


def _apply_known_actions(actions: ActionSpec, metadata: EnvMetadata) -> ActionSpec:
    """Use the action names and the action order of `metadata` if the action count matches."""
    if len(metadata.actions) != len(actions.names):
        return actions
    values = tuple((action,) for action in metadata.action_order) or actions.values
    return replace(actions, values=values, names=metadata.actions)


def _apply_probe_result(spec: WorldSpec, result: ProbeResult) -> WorldSpec:
    """Add a note if the environment ignores its seed, and convert binary floats to integers.

    One-hot vectors are usually declared as floats from 0 to 1. They are converted only if that
    makes every variable an integer.
    """
    if not result.is_reproducible:
        note = "It does not follow reset's seed, so runs will not repeat. Draw from self.np_random."
        spec = replace(spec, notes=(*spec.notes, note))
    is_convertible = [
        variable.integer or (variable.low, variable.high) == (0, 1) for variable in spec.variables
    ]
    has_integer_values = result.is_binary | [variable.integer for variable in spec.variables]
    if (
        spec.codec is None
        or spec.codec.squashed
        or spec.is_discrete
        or not (has_integer_values & is_convertible).all()
    ):
        return spec
    variables = tuple(replace(variable, integer=True) for variable in spec.variables)
    return replace(spec, variables=variables, coordinates=enumerate_states(variables))


def _is_success_reachable(mdp: TabularMdp) -> bool:
    """Return whether a path of any length leads from a start state to success."""
    is_visited = np.zeros(len(mdp.next_state), bool)
    frontier = mdp.start_states
    while len(frontier):
        is_visited[frontier] = True
        if (mdp.outcome_flags[frontier] & SUCCESS).any():
            return True
        successors = np.unique(mdp.next_state[frontier][mdp.outcome_flags[frontier] == 0])
        frontier = successors[~is_visited[successors]]
    return False
