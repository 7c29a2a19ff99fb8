"""Measurement of the wall-clock time of each stage of a run."""

import time
from collections.abc import Iterator
from contextlib import contextmanager


class StageTimer:
    """Accumulates `seconds` by stage name.

    Stages can nest, as "compile" does in any other. Time counts only for the innermost stage, and
    for "load" outside all stages.
    """

    def __init__(self) -> None:
        self.seconds: dict[str, float] = {}
        self._stage_stack: list[str] = []
        self._latest_method_stage = "load"
        self._last_update_time = time.perf_counter()

    @property
    def innermost_stage(self) -> str:
        return self._stage_stack[-1] if self._stage_stack else "load"

    @property
    def reported_stage(self) -> str:
        """The stage shown to the user. "score" is shown as the method's latest stage."""
        return "compile" if self.innermost_stage == "compile" else self._latest_method_stage

    def enter_stage(self, stage: str) -> None:
        self._accumulate_elapsed_time()
        if stage not in ("score", "compile"):
            self._latest_method_stage = stage
        self._stage_stack.append(stage)

    def exit_stage(self) -> None:
        self._accumulate_elapsed_time()
        self._stage_stack.pop()

    @contextmanager
    def time_stage(self, stage: str) -> Iterator[None]:
        """Count the time within the block for `stage`."""
        self.enter_stage(stage)
        try:
            yield
        finally:
            self.exit_stage()

    def _accumulate_elapsed_time(self) -> None:
        """Add the time since the last call to the innermost stage."""
        now, stage = time.perf_counter(), self.innermost_stage
        self.seconds[stage] = self.seconds.get(stage, 0.0) + now - self._last_update_time
        self._last_update_time = now
