"""The entry points of TOPOLOGY and UNIFORM: their stages in order, and the repair loop."""

from collections.abc import Callable, Iterable
from typing import override

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from absrl.abstractions.policy import Policy
from absrl.abstractions.region_file import parse_regions
from absrl.core.learner import Learner
from absrl.core.session import Session
from absrl.record.schema import Arrays, Event
from absrl.tabular.learner import TabularLearner
from absrl.tabular.potential_function import PotentialFunction, create_potential_function
from absrl.tabular.prioritized_sweeping import SweepingLearner
from absrl.tabular.q_lambda import QLambdaLearner
from absrl.topology import stages
from absrl.topology.clustering import Partition, renumber_labels
from absrl.topology.embedding import Vectors
from absrl.topology.explorer import Explorer
from absrl.topology.hyperparameters import HYPERPARAMETERS
from absrl.topology.region_merging import make_regions_connected
from absrl.topology.settings import (
    EmbedSettings,
    ExploreSettings,
    ShapingSettings,
    TopologySettings,
    UniformSettings,
)
from absrl.topology.transition_graph import Experience
from absrl.worlds.base import FeatureIndex

type Partitioner = Callable[[Experience, bool], Partition]
"""Partitions the states. The flag is true on the first call, which is recorded as stages."""

OUTDATED_VERSION = -1  # Differs from every model version.


def run_topology(
    session: Session,
    settings: TopologySettings,
    embed_with: stages.EmbedFunction | None = None,
    partition_with: stages.PartitionFunction | None = None,
) -> Learner:
    """Run TOPOLOGY, optionally with a user's functions for the embed and cluster stages."""

    def partition_states(experience: Experience, is_initial: bool) -> Partition:
        def embed_states() -> Vectors:
            return stages.embed_states(session, settings, experience, embed_with)

        def cluster_states(vectors: Vectors) -> Partition:
            return stages.cluster_states(session, settings, experience, vectors, partition_with)

        if not is_initial:
            return cluster_states(embed_states())
        cache_key = (
            _build_cache_key(settings, ExploreSettings),
            _build_cache_key(settings, EmbedSettings),
            embed_with,
        )
        vectors = session.run_cached_stage("embed", cache_key, embed_states)
        with session.stage("cluster"):
            return cluster_states(vectors)

    always_repartition = partition_with is not None
    return ShapedLearner(session, settings, partition_states, always_repartition).run_stages()


def run_uniform(session: Session, settings: UniformSettings) -> Learner:
    """Run UNIFORM, whose regions are tiles."""

    def partition_states(experience: Experience, is_initial: bool) -> Partition:
        if not is_initial:
            return stages.tile_states(session, settings, experience)
        with session.stage("cluster"):
            return stages.tile_states(session, settings, experience)

    return ShapedLearner(session, settings, partition_states, always_repartition=True).run_stages()


class ShapedLearner(Learner):
    """A tabular learner that is shaped by an AMDP, which is repaired when a step contradicts it.

    Args:
        always_repartition: Whether every repair calls `partitioner`. Otherwise a repair with few
            new states adds them to the existing regions.
    """

    def __init__(
        self,
        session: Session,
        settings: ShapingSettings,
        partitioner: Partitioner,
        always_repartition: bool,
    ) -> None:
        self._session, self._settings = session, settings
        self._partitioner, self._always_repartition = partitioner, always_repartition
        self._explorer = Explorer(session, settings)
        self._learner: TabularLearner = (
            SweepingLearner(session, settings)
            if settings.learner == "sweeping"
            else QLambdaLearner(session, settings)
        )
        # The partition, the nonterminal nodes and the model version of the last solved AMDP.
        self._regions: Partition | None = None
        self._is_in_graph = np.zeros(0, bool)
        self._solved_version = 0
        self._repair_count = self._next_repair_step = 0

    def run_stages(self) -> Learner:
        """Run all stages, from the session's checkpoint if it is usable, and return `self`."""
        session, learner = self._session, self._learner
        checkpoint = session.inherited.arrays if session.inherited else {}
        if not self._explorer.can_load_checkpoint(checkpoint):
            checkpoint, session.inherited = {}, None
        file_regions = None
        if session.abstraction:
            file_regions = parse_regions(session.abstraction, session.task.variables)

        experience = self._run_explore_stage(checkpoint)
        if experience is None:
            return self
        regions = self._create_initial_partition(experience, file_regions, checkpoint)
        with session.stage("solve"):
            potential_function = self._solve_amdp(experience, regions)
        self._explorer.model.pop_changed_states(experience)
        del experience  # Frees the graph before the learner allocates its tables.

        previous_potentials = checkpoint.get("potential", ())
        is_same_potential = np.array_equal(previous_potentials, potential_function.potentials)
        # Another potential resets Q(λ)'s values, so its ε schedule must start again too.
        if checkpoint.get("learner") == self._settings.learner and (
            is_same_potential or self._settings.min_episodes is None
        ):
            learner.load_checkpoint(checkpoint, potential_function)
        if not is_same_potential or not learner.has_potential:
            learner.set_potential(potential_function)
        with session.stage("learn"):
            while not learner.learn(self._check_for_contradiction):
                self._repair_abstraction()
        return self

    def _run_explore_stage(self, checkpoint: Arrays) -> Experience | None:
        """Return the transition graph, or None if the run ends before exploration does."""
        session, explorer = self._session, self._explorer
        if not checkpoint:
            explorer.run_initial_exploration(_build_cache_key(self._settings, ExploreSettings))
            return None if session.is_finished else explorer.build_experience()
        explorer.load_checkpoint(checkpoint)
        if "explore" in self._settings.skipped_stages:
            return explorer.build_experience()
        with session.stage("explore"):
            if "regions" not in checkpoint:  # The previous run ended during exploration.
                explorer.explore_frontier()
                if session.is_finished:
                    return None
            return explorer.build_experience()

    def _create_initial_partition(
        self,
        experience: Experience,
        file_regions: tuple[NDArray[np.int32], Partition] | None,
        checkpoint: Arrays,
    ) -> Partition:
        """Take the regions from the region file, else the checkpoint, else the partitioner."""
        if file_regions is None and "regions" not in checkpoint:
            return self._partitioner(experience, True)
        with self._session.stage("cluster"):
            if file_regions is not None:
                state_features, labels = file_regions
                rows = FeatureIndex(state_features).find_rows(experience.points)
                regions, origin = renumber_labels(np.where(rows >= 0, labels[rows], -1)), "given"
            else:
                regions = _pad_partition(checkpoint["regions"], experience.states)
                origin = "inherited"
            stages.record_partition(self._session, experience, regions, origin)
        return regions

    def _solve_amdp(self, experience: Experience, regions: Partition) -> PotentialFunction:
        """Solve and record the AMDP of `regions`, and return its potential function."""
        abstraction, event = stages.solve_amdp(self._settings, experience, regions)
        self._session.record(event)
        self._regions, self._is_in_graph = regions, experience.is_nonterminal
        self._solved_version = int(self._explorer.model.statistics["model_version"])
        return create_potential_function(experience.points, regions, abstraction.region_potential)

    def _check_for_contradiction(self, steps: NDArray[np.void]) -> bool:
        """Update the model with the learner's latest `steps`. Return whether a repair is due."""
        session, model = self._session, self._explorer.model
        if self._settings.explorer != "nearest":
            return False
        model.update_model(session.state_features, session.action_masks, steps)
        nodes = model.tables.state_nodes[steps["source"]] - 1
        if (nodes >= len(self._is_in_graph)).any() or not self._is_in_graph[nodes].all():
            self._solved_version = OUTDATED_VERSION
        may_repair = session.step_count >= self._next_repair_step and not session.is_finished
        return may_repair and self._solved_version != model.statistics["model_version"]

    def _repair_abstraction(self) -> None:
        """Explore the uncertain effects, update the regions, and replace the potential."""
        session, explorer, learner = self._session, self._explorer, self._learner
        assert self._regions is not None
        explorer.explore_frontier()
        experience = explorer.build_experience()
        regions = _pad_partition(self._regions, experience.states)
        is_new = experience.is_nonterminal & (regions < 0)
        if not self._settings.refine:
            stages.record_partition(session, experience, regions, "mended")
        elif self._always_repartition or is_new.mean() > HYPERPARAMETERS.max_new_state_fraction:
            regions = self._partitioner(experience, False)
        else:
            target_count = stages.compute_region_count(session, self._settings, experience)
            max_region_count = max(target_count, int(regions.max()) + 1)
            regions = make_regions_connected(experience, regions, max_region_count)
            stages.record_partition(session, experience, regions, "mended")
        learner.set_potential(self._solve_amdp(experience, regions))
        learner.reset_transitions(explorer.model.pop_changed_states(experience))

        self._repair_count += 1
        if self._repair_count >= HYPERPARAMETERS.immediate_repair_count:
            delay_steps = session.step_count // HYPERPARAMETERS.repair_growth_divisor
            self._next_repair_step = session.step_count + delay_steps

    @property
    @override
    def abstract_state_count(self) -> int:
        return self._learner.abstract_state_count

    @override
    def policy(self) -> Policy:
        return self._learner.policy()

    @override
    def snapshot(self) -> Iterable[Event]:
        return self._learner.snapshot()

    @override
    def knowledge(self) -> Arrays:
        arrays = self._explorer.export_checkpoint()
        if self._regions is None:
            return arrays
        arrays |= {
            "regions": self._regions,
            "potential": self._learner.potential_function.potentials,
            "learner": np.array(self._settings.learner),
        }
        return arrays | self._learner.knowledge()


def _pad_partition(regions: Partition, state_count: int) -> Partition:
    """Extend `regions` to `state_count` states, with the new states in no region."""
    return np.pad(regions, (0, state_count - len(regions)), constant_values=-1)


def _build_cache_key(
    settings: ShapingSettings, stage_settings: type[BaseModel]
) -> tuple[object, ...]:
    """Return the step limit and the values in `settings` of the fields of `stage_settings`."""
    return (settings.step_limit, *(getattr(settings, name) for name in stage_settings.model_fields))
