"""The AMDP that an edited partition would give, computed from a checkpoint without any step."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from absrl.record.checkpoint import Checkpoint
from absrl.topology.events import SolvedAmdpEvent
from absrl.topology.factored_model import FactoredModel
from absrl.topology.settings import ShapingSettings
from absrl.topology.stages import solve_amdp
from absrl.worlds.base import FeatureIndex, TaskInfo


class AmdpPreview:
    """A checkpoint's transition graph, on which the AMDP of any partition can be solved.

    Args:
        state_features: The features of the states that the labels passed to `solve` refer to.
    """

    def __init__(
        self,
        checkpoint: Checkpoint,
        task: TaskInfo,
        settings: ShapingSettings,
        state_features: NDArray[Any],
    ) -> None:
        model = FactoredModel(task)
        model.load_checkpoint(checkpoint.arrays)
        self._settings = settings
        self._experience = model.build_experience(checkpoint.points, checkpoint.arrays["steps"])
        self._label_rows = FeatureIndex(state_features).find_rows(self._experience.points)

    def solve_partition(self, labels: NDArray[np.integer]) -> SolvedAmdpEvent:
        """Solve the AMDP of `labels`: regions counted from 0, or -1. They are not renumbered."""
        rows = self._label_rows
        regions = np.where(rows >= 0, labels[rows], -1).astype(np.int32)
        return solve_amdp(self._settings, self._experience, regions)[1]
