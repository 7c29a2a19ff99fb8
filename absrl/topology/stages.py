"""The embed, cluster and solve stages, and the events that they record."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from absrl.core.session import Session
from absrl.errors import InputError
from absrl.record.events import PartitionEvent
from absrl.topology.amdp import EDGE_COLUMNS, Amdp, build_observed_amdp, build_unit_amdp
from absrl.topology.clustering import (
    Partition,
    cluster_by_kmeans,
    compute_subspace_ids,
    partition_into_tiles,
    renumber_labels,
)
from absrl.topology.embedding import (
    Vectors,
    embed_by_diffusion,
    embed_by_skipgram,
    project_to_colors,
)
from absrl.topology.events import EmbeddingEvent, SolvedAmdpEvent
from absrl.topology.hyperparameters import HYPERPARAMETERS
from absrl.topology.region_merging import make_regions_connected
from absrl.topology.settings import (
    EmbedSettings,
    ShapingSettings,
    TopologySettings,
    UniformSettings,
)
from absrl.topology.transition_graph import EnumeratedExperience, Experience
from absrl.topology.value_iteration import Values, find_greedy_path, iterate_values

type EmbedFunction = Callable[[Experience], ArrayLike]
type PartitionFunction = Callable[[Experience, Vectors], ArrayLike]

# Limits on what is recorded. None of them affects learning.
FRAME_BUDGET_BYTES = 2_500_000  # For all frames of one stage.
COLOR_BYTES_PER_STATE = 3
VALUE_BYTES_PER_STATE = 12
MIN_EMBEDDING_FRAMES, MAX_EMBEDDING_FRAMES = 2, 16
MIN_VALUE_FRAMES, MAX_VALUE_FRAMES = 4, 120
MAX_RECORDED_EDGES = 200_000
MIN_COLOR_SAMPLE_SIZE, MAX_COLOR_SAMPLE_SIZE = 4, 2000


@dataclass(frozen=True, eq=False)
class Abstraction:
    """A partition with its solved AMDP."""

    partition: Partition
    amdp: Amdp
    values: Values
    """The optimal value of each abstract state."""
    region_potential: NDArray[np.float64]
    """The potential of each abstract state, followed by 0 for states that are in none."""

    @property
    def potential(self) -> NDArray[np.float64]:
        """The potential of each state."""
        return self.region_potential[self.partition]


def enumerate_experience(session: Session, experience: Experience) -> EnumeratedExperience:
    """Renumber the states of `experience` in the world's order, for a user's custom stage.

    If the world cannot enumerate its states, the order is that of the session's visited states.
    """
    enumeration = session.listing()
    state_features = enumeration.view.coordinates
    if state_features is None:
        state_features = session.state_features
    world_states = enumeration.find_world_states(experience.points)
    return EnumeratedExperience.from_explored(experience, world_states, state_features)


def embed_states(
    session: Session,
    settings: EmbedSettings,
    experience: Experience,
    embed_with: EmbedFunction | None = None,
) -> Vectors:
    """Compute a vector for each state, with `embed_with` or as `settings` select."""
    frame_budget = FRAME_BUDGET_BYTES / (COLOR_BYTES_PER_STATE * experience.states)
    frame_count = int(np.clip(frame_budget, MIN_EMBEDDING_FRAMES, MAX_EMBEDDING_FRAMES))

    def record_round(vectors: Vectors, completed_rounds: int, round_count: int) -> None:
        # Vectors change fastest in the first rounds, so frames are spaced geometrically.
        recorded_rounds = np.geomspace(1, round_count, frame_count).round()
        if session.is_recording and (
            completed_rounds == 0
            or round_count <= frame_count
            or completed_rounds in recorded_rounds
        ):
            colors = project_to_colors(vectors, _sample_start_component(experience))
            event = EmbeddingEvent(colour=colors, round=completed_rounds, rounds=round_count)
            session.record(event, experience.points)

    if embed_with is not None:
        enumerated = enumerate_experience(session, experience)
        vectors = validate_vectors(embed_with(enumerated), enumerated)
        record_round(vectors, 1, 1)
        return vectors
    rng = session.get_rng("embed")
    if settings.embedding == "diffusion":
        return embed_by_diffusion(experience, settings, rng, record_round)
    return embed_by_skipgram(experience, settings, rng, record_round, session.report_progress)


def _sample_start_component(experience: Experience) -> NDArray[np.intp]:
    """Sample the start state's strongly connected component, or all states if that is tiny."""
    component_ids = experience.strong_component_ids
    states = np.flatnonzero(component_ids == component_ids[experience.start_state])
    if len(states) < MIN_COLOR_SAMPLE_SIZE:
        states = np.arange(experience.states)
    return states[:: 1 + len(states) // MAX_COLOR_SAMPLE_SIZE]


def validate_vectors(vectors: ArrayLike, experience: EnumeratedExperience) -> Vectors:
    """Validate a user's vector for each of the world's states. Return them in explored order."""
    array, state_count = np.asarray(vectors, np.float32), experience.states
    has_valid_shape = array.ndim == 2 and len(array) == state_count
    if not has_valid_shape or not np.isfinite(array).all() or not array.any():
        raise InputError(
            f"the embedding has shape {array.shape}. Give a row of finite numbers, not all zero, "
            f"for each of the {state_count:,} states."
        )
    return experience.to_explored_order(array, 0)


def cluster_states(
    session: Session,
    settings: TopologySettings,
    experience: Experience,
    vectors: Vectors,
    partition_with: PartitionFunction | None = None,
) -> Partition:
    """Partition the states with `partition_with`, or else by k-means on `vectors`."""
    if partition_with is None:
        region_count = compute_region_count(session, settings, experience)
        group_ids = experience.find_components(experience.is_smooth) if settings.connected else None
        labels = cluster_by_kmeans(
            vectors, region_count, session.get_rng("cluster"), group_ids, settings.kmeans_starts
        )
        return _finalize_partition(session, settings, experience, labels, "k-means")
    enumerated = enumerate_experience(session, experience)
    user_labels = partition_with(enumerated, enumerated.to_enumerated_order(vectors, 0))
    labels = to_explored_partition(validate_partition(user_labels, enumerated.states), enumerated)
    record_partition(session, experience, labels, "given")
    return labels


def tile_states(session: Session, settings: UniformSettings, experience: Experience) -> Partition:
    """Partition the states into UNIFORM's tiles."""
    subspace_count = _count_subspaces(session, experience)
    tiles_per_subspace = compute_region_count(session, settings, experience) // subspace_count
    labels = partition_into_tiles(
        session.task, experience.points, tiles_per_subspace, settings.round_tiles_up
    )
    return _finalize_partition(session, settings, experience, labels, "tiles")


def validate_partition(labels: ArrayLike, state_count: int) -> Partition:
    """Validate a user's label for each of `state_count` states, and renumber the labels from 0."""
    array = np.asarray(labels)
    if array.shape != (state_count,) or array.dtype.kind not in "iub" or array.max() < 0:
        raise InputError(
            f"the partition has shape {array.shape} and type {array.dtype}. Give an integer for "
            f"each of the {state_count:,} states, negative for one that is in no abstract state."
        )
    return renumber_labels(array)


def to_explored_partition(labels: Partition, experience: EnumeratedExperience) -> Partition:
    """Convert a partition of the world's states to one of the explored states."""
    return renumber_labels(experience.to_explored_order(labels, -1))


def compute_region_count(
    session: Session, settings: ShapingSettings, experience: Experience
) -> int:
    """Compute the target number of regions over all subspaces."""
    if settings.regions is not None:
        return settings.regions * _count_subspaces(session, experience)
    state_count = int(experience.is_nonterminal.sum())
    default_size = 1 + state_count // HYPERPARAMETERS.target_region_count
    default_size = max(default_size, HYPERPARAMETERS.min_region_size)
    default_size = min(default_size, HYPERPARAMETERS.max_region_size)
    return max(1, state_count // (settings.region_size or default_size))


def _count_subspaces(session: Session, experience: Experience) -> int:
    return int(compute_subspace_ids(session.task, experience.points).max()) + 1


def _finalize_partition(
    session: Session,
    settings: ShapingSettings,
    experience: Experience,
    labels: Partition,
    origin: str,
) -> Partition:
    """Record `labels`, then make the regions connected if the settings ask or there are none."""
    record_partition(session, experience, labels, origin)
    if settings.connected or labels.max() < 0:
        region_count = compute_region_count(session, settings, experience)
        labels = make_regions_connected(experience, labels, region_count)
        record_partition(session, experience, labels, "connected")
    return labels


def record_partition(
    session: Session, experience: Experience, labels: Partition, origin: str
) -> None:
    """Record a partition event. `origin` names what produced `labels`, such as "k-means"."""
    session.record(PartitionEvent(abstract_state=labels, how=origin), experience.points)


def solve_amdp(
    settings: ShapingSettings, experience: Experience, regions: Partition
) -> tuple[Abstraction, SolvedAmdpEvent]:
    """Build and solve the AMDP of `regions`. Return the abstraction and the event to record."""
    if regions.max() < 0:
        raise InputError("none of the regions given holds a state that exploration reached.")
    if settings.amdp == "unit":
        # The set T is collected while exploring, so it is empty if the graph is read from the map.
        penalize_traps = settings.explorer != "map"
        amdp = build_unit_amdp(experience, regions, settings.amdp_gamma, penalize_traps)
    else:
        amdp = build_observed_amdp(
            experience, regions, settings.gamma, settings.reach, settings.travel
        )
    frames = _sample_sweeps(amdp)
    previous_frames, value_frames = map(np.array, zip(*frames.values(), strict=True))
    values = value_frames[-1].copy()
    potential = _compute_potential(settings, experience, amdp, values)
    abstraction = Abstraction(regions, amdp, values, np.append(settings.omega * potential, 0.0))

    value_frames[:-1][np.isclose(value_frames[:-1], value_frames[0])] = np.nan
    adjacent_amdp = amdp.select_adjacent_edges(experience, regions)
    records_all_edges = len(amdp.source) <= MAX_RECORDED_EDGES
    recorded_amdp = amdp if records_all_edges else adjacent_amdp
    path = find_greedy_path(amdp, values, int(regions[experience.start_state]))
    return abstraction, SolvedAmdpEvent(
        **{name: getattr(recorded_amdp, name) for name in EDGE_COLUMNS},
        values=value_frames.astype(np.float32),
        before=previous_frames if records_all_edges else None,
        gamma=amdp.gamma,
        sweep=np.array(list(frames), np.int32),
        potential=abstraction.region_potential,
        route=adjacent_amdp.expand_path(path),
    )


def _compute_potential(
    settings: ShapingSettings, experience: Experience, amdp: Amdp, values: Values
) -> Values:
    """Convert the AMDP's `values` to a potential for each region, before the weight `omega`."""
    if settings.amdp == "unit":
        # These values are negative, and with γ < 1 a negative potential rewards staying in place.
        return values - values.min()
    # A greedy learner tries only what exceeds its known values, so the potential is optimistic:
    # the value that the region would have `settings.optimism` steps later.
    nonterminating_value = experience.step_reward / (1 - amdp.gamma)
    discount = max(amdp.gamma**settings.optimism, HYPERPARAMETERS.min_optimism_discount)
    return nonterminating_value + (values - nonterminating_value) / discount


def _sample_sweeps(amdp: Amdp) -> dict[int, tuple[Values, Values]]:
    """Run value iteration, and keep evenly spaced sweeps, including the first and the last.

    Returns:
        For each retained sweep number, the values before and after that sweep.
    """
    frame_budget = FRAME_BUDGET_BYTES / (VALUE_BYTES_PER_STATE * amdp.state_count)
    max_frame_count = int(np.clip(frame_budget, MIN_VALUE_FRAMES, MAX_VALUE_FRAMES))
    frames: dict[int, tuple[Values, Values]] = {}
    stride, previous_values = 1, None
    for sweep, values in enumerate(iterate_values(amdp)):
        frame = values if previous_values is None else previous_values, values
        previous_values = values
        if sweep % stride == 0:
            frames[sweep] = frame
        if len(frames) > max_frame_count:
            stride *= 2
            frames = {index: frames[index] for index in frames if index % stride == 0}
    return frames | {sweep: frame}
