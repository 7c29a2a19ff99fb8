"""The Python API for running TOPOLOGY's stages separately. With one seed, they reproduce `run`.

Each stage takes `preset`, `seed` and TOPOLOGY's settings as keywords. Arrays over states follow
the rows of `world.view.coordinates`.
"""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from absrl.api.runs import WorldLike, load
from absrl.core.session import Session
from absrl.errors import InputError
from absrl.evaluation.exact import solve_mdp
from absrl.methods import find_method
from absrl.settings import Preset, Settings
from absrl.tabular.potential_function import create_potential_function
from absrl.topology import stages
from absrl.topology.explorer import Explorer
from absrl.topology.settings import TopologySettings
from absrl.topology.transition_graph import EnumeratedExperience, Experience
from absrl.training.config import make_run_config
from absrl.training.result import Result
from absrl.training.runner import execute_run
from absrl.training.trainer import Trainer
from absrl.worlds.base import World


def explore(world: WorldLike, **settings: Any) -> Experience:
    """Sample transitions, and infer the world's transition graph from them."""
    session, topology_settings = _create_session(load(world), **settings)
    explorer = Explorer(session, topology_settings)
    explorer.run_initial_exploration(None)
    return stages.enumerate_experience(session, explorer.build_experience())


def embed(world: WorldLike, experience: Experience, **settings: Any) -> NDArray[np.float32]:
    """Return an embedding vector for each state; zeros for a state that has none."""
    world = load(world)
    enumerated = _validate_experience(world, experience)
    vectors = stages.embed_states(*_create_session(world, **settings), enumerated.explored)
    return enumerated.to_enumerated_order(vectors, 0)


def cluster(
    world: WorldLike, experience: Experience, vectors: ArrayLike, **settings: Any
) -> NDArray[np.int32]:
    """Cluster `vectors`, and return each state's abstract state; -1 for a state that has none."""
    world = load(world)
    enumerated = _validate_experience(world, experience)
    explored_vectors = stages.validate_vectors(vectors, enumerated)
    session, topology_settings = _create_session(world, **settings)
    labels = stages.cluster_states(
        session, topology_settings, enumerated.explored, explored_vectors
    )
    return enumerated.to_enumerated_order(labels, -1)


def solve(
    world: WorldLike, experience: Experience, partition: ArrayLike, **settings: Any
) -> stages.Abstraction:
    """Build the abstract MDP over `partition` from `experience`, and solve it."""
    world = load(world)
    enumerated = _validate_experience(world, experience)
    labels = stages.validate_partition(partition, enumerated.states)
    explored_labels = stages.to_explored_partition(labels, enumerated)
    _, topology_settings = _create_session(world, **settings)
    abstraction = stages.solve_amdp(topology_settings, enumerated.explored, explored_labels)[0]
    return replace(abstraction, partition=enumerated.to_enumerated_order(explored_labels, -1))


def learn(
    world: WorldLike,
    potential: ArrayLike | None = None,
    *,
    partition: ArrayLike | None = None,
    preset: Preset = "default",
    seed: int = 0,
    out: str | os.PathLike[str] | None = None,
    **settings: Any,
) -> Result:
    """Run TOPOLOGY's learner with a shaping `potential`, or Q(λ) on the regions of a `partition`.

    Give exactly one of them, with a value for each state. Only this stage's steps are counted.
    """
    world = load(world)
    output_directory = None if out is None else Path(out)
    if (potential is None) == (partition is None):
        raise InputError("learn needs exactly one of potential and partition.")
    if (features := world.view.coordinates) is None:
        raise InputError(
            f"the states of {world.view.name} are not enumerated. Use run, with partition_with."
        )
    if partition is not None:
        labels = stages.validate_partition(partition, len(features))
        config = make_run_config(world.view, "q", preset, seed, settings)
        return execute_run(world, config, output_directory, partition=(features, labels))

    potentials = np.asarray(potential, np.float64)
    if potentials.shape != (len(features),) or not np.isfinite(potentials).all():
        raise InputError(
            f"the potential has shape {potentials.shape}. Give a finite number for each of the "
            f"{len(features):,} states."
        )
    # Shaping depends only on differences, but the potential also initializes the values. If it is
    # too low everywhere, exploration stops; if too high, it takes long to unlearn. It is then
    # shifted so that its maximum is the bound on the return.
    max_return = max(world.view.max_return, 0)
    if potentials.max() <= 0 or potentials.min() > max_return:
        potentials = potentials + (max_return - potentials.max())
    unique_potentials, potential_indices = np.unique(potentials, return_inverse=True)

    _, topology_settings = _create_session(world, preset, seed, **settings)
    learner_fields = find_method(topology_settings.learner).settings_class.model_fields
    learner_settings = topology_settings.model_dump(include={*learner_fields})
    config = make_run_config(world.view, topology_settings.learner, preset, seed, learner_settings)
    potential_function = create_potential_function(
        features, potential_indices, np.append(unique_potentials, 0.0)
    )
    return execute_run(world, config, output_directory, potential_function=potential_function)


def optimal_values(world: WorldLike, gamma: float | None = None) -> NDArray[np.float64]:
    """Return each state's exact optimal value. `gamma` defaults to the world's discount."""
    world = load(world)
    if world.table is None:
        raise InputError(
            f"{world.view.name} has no transition table, so it cannot be solved exactly."
        )
    user_settings = {} if gamma is None else {"gamma": gamma}
    settings = Settings.resolve_values(world.view, "default", user_settings)
    return solve_mdp(world.table, settings.gamma).value


def _validate_experience(world: World, experience: Experience) -> EnumeratedExperience:
    """Return `experience`, or raise InputError if it is not the result of `explore(world)`."""
    coordinates = world.view.coordinates
    if not isinstance(experience, EnumeratedExperience) or (
        coordinates is not None and not np.array_equal(experience.points, coordinates)
    ):
        raise InputError(f"the experience is not from {world.view.name}. Explore that world.")
    return experience


def _create_session(
    world: World, preset: Preset = "default", seed: int = 0, **settings: Any
) -> tuple[Session, TopologySettings]:
    """Return an unrecorded TOPOLOGY session that may enumerate states, and its settings."""
    config = make_run_config(world.view, "topology", preset, seed, settings)
    assert isinstance(config.settings, TopologySettings)
    return Trainer(world, config, allow_enumeration=True).session, config.settings
