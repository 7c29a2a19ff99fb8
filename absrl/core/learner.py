"""The interface through which the framework reads a method's state, during and after training."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from absrl.abstractions.policy import Policy
from absrl.record.schema import Arrays, Event


class Learner:
    """The base class of every method's learner.

    The framework may call any member between two steps, so none may affect what is learned.
    """

    @property
    def abstract_state_count(self) -> int:
        """The number of regions or leaves in use; 0 for a learner with no abstraction."""
        return 0

    @property
    def peak_abstract_state_count(self) -> int:
        """The number of abstract states stored, used or not. The summary reports its maximum."""
        return self.abstract_state_count

    def policy(self) -> Policy:
        """Return the current greedy policy. It is called often, and need not copy its arrays."""
        raise NotImplementedError

    def snapshot(self) -> Iterable[Event]:
        """Return events that show the learner's state. A disk budget limits the calls."""
        return ()

    def knowledge(self) -> Arrays:
        """Return the arrays to checkpoint. A later run gets them as `session.inherited.arrays`."""
        return {}

    def has_converged(self, episodes: NDArray[np.void]) -> bool:
        """Return whether to stop training. `StoppingCriterion` calls it at growing intervals.

        `episodes` has the learning episodes so far, with the columns of episodes.csv.
        """
        return False
