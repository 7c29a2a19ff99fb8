"""The method `q`. Given a partition, it learns one row of Q-values for each region."""

from typing import Any, override

import numpy as np
from numpy.typing import NDArray

from absrl.abstractions.region_file import parse_regions
from absrl.core.session import Session
from absrl.record.events import PartitionEvent
from absrl.record.schema import Arrays
from absrl.tabular import methods
from absrl.tabular.learner import TabularLearner
from absrl.tabular.potential_function import PotentialFunction, create_potential_function
from absrl.tabular.q_lambda import QLambdaLearner
from absrl.tabular.settings import QSettings
from absrl.topology.clustering import Partition
from absrl.topology.explorer import Explorer
from absrl.topology.settings import TopologySettings
from absrl.topology.stages import PartitionFunction, cluster_states, embed_states


def run_q(
    session: Session,
    settings: QSettings,
    partition_with: PartitionFunction | None = None,
    partition: tuple[NDArray[Any], Partition] | None = None,
    potential_function: PotentialFunction | None = None,
) -> TabularLearner:
    """Train Q(λ), with state aggregation if there is a partition.

    The partition comes from the first that exists of the session's region file, `partition_with`,
    the session's checkpoint and `partition`.

    Args:
        partition: The features of some states, and the region of each.
        potential_function: Used for shaping if there is no partition.
    """
    checkpoint = session.inherited.arrays if session.inherited else {}
    if session.abstraction is not None:
        partition = parse_regions(session.abstraction, session.task.variables)
    elif partition_with is not None:
        partition = _explore_and_partition(session, settings, partition_with)
    elif "regions" in checkpoint:
        partition = checkpoint["points"], checkpoint["regions"]
    if partition is None:
        return methods.run_q(session, settings, potential_function)
    state_features, regions = partition
    session.record(PartitionEvent(abstract_state=regions, how="given"), state_features)
    learner = _AggregationLearner(session, settings, state_features, regions)
    return methods.run_learner(session, learner)


def _explore_and_partition(
    session: Session, q_settings: QSettings, partition_with: PartitionFunction
) -> tuple[NDArray[Any], Partition]:
    """Run TOPOLOGY's explore and embed stages, whose steps count, and call `partition_with`.

    Returns:
        The features of the explored states, and the region of each.
    """
    settings = TopologySettings(**q_settings.model_dump())
    explorer = Explorer(session, settings)
    explorer.explore_frontier()
    experience = explorer.build_experience()
    vectors = embed_states(session, settings, experience)
    return experience.points, cluster_states(session, settings, experience, vectors, partition_with)


class _AggregationLearner(QLambdaLearner):
    """Q(λ) in which the states of each region share their Q-values."""

    def __init__(
        self,
        session: Session,
        settings: QSettings,
        state_features: NDArray[Any],
        regions: Partition,
    ) -> None:
        # Transitions between regions are stochastic even in a deterministic world, so settings
        # that have their deterministic defaults get the stochastic ones.
        deterministic_defaults = settings.get_deterministic_defaults()
        overrides = {
            name: value
            for name, value in settings.get_stochastic_defaults(settings.gamma).items()
            if getattr(settings, name) == deterministic_defaults[name]
        }
        super().__init__(session, settings.model_copy(update=overrides), use_aggregation=True)
        self._partition_arrays = {"points": state_features, "regions": regions}
        potentials = np.zeros(regions.max() + 2)
        self.potential_function = create_potential_function(state_features, regions, potentials)

    @override
    def load_checkpoint(self, arrays: Arrays, potential_function: PotentialFunction) -> None:
        """Restore a previous run only if it had the same partition."""
        if all(
            np.array_equal(arrays.get(name, ()), array)
            for name, array in self._partition_arrays.items()
        ):
            super().load_checkpoint(arrays, potential_function)

    @override
    def knowledge(self) -> Arrays:
        return super().knowledge() | self._partition_arrays
