"""A recorded abstract MDP (AMDP) as a graph, with its values and backups for each sweep."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from absrl.record.events import PartitionEvent
from absrl.topology.events import SolvedAmdpEvent
from absrl_tui.playback.playback_run import PlaybackRun
from absrl_tui.playback.run_snapshot import RunSnapshot

VALUE_CHANGE_TOLERANCE = 1e-6
TERMINAL_REGION = -1


class EdgeBackup(NamedTuple):
    """One edge's term in a Bellman backup: `q_value = reward + discount * next_value`."""

    target: int
    reward: float
    duration: float
    discount: float
    is_guessed: bool
    next_value: float
    q_value: float


class Backup(NamedTuple):
    """One Bellman update of a region's value."""

    region: int
    edges: list[EdgeBackup]
    """The region's outgoing edges, in descending order of Q-value."""
    old_value: float
    new_value: float
    regions: NDArray[Any]
    """The region of each state, in the partition that this backup refers to."""


class AmdpGraph:
    """The edges of an AMDP, sorted by source, and the values of each recorded sweep.

    A `frame_index` selects a recorded sweep, and -1 selects the last. `regions` has the region of
    each state, or -1 for an unexplored state. `gamma` is used only if the event does not record its
    own.
    """

    def __init__(self, amdp: SolvedAmdpEvent, regions: NDArray[Any], gamma: float) -> None:
        self.regions = regions
        self.values = amdp.values
        self.sweep = amdp.sweep
        self.source, self.target = amdp.source, amdp.target
        self.reward, self.duration = amdp.reward, amdp.duration
        self.route, self.potential = amdp.route, amdp.potential
        self.region_count = self.values.shape[1]
        self._discount = (amdp.gamma or gamma) ** self.duration.astype(np.float64)
        self._old_values = amdp.before
        self._is_guessed = (
            np.zeros(len(self.source), bool) if amdp.guessed is None else amdp.guessed
        )
        self._edge_offsets = np.searchsorted(self.source, np.arange(self.region_count + 1))

    @property
    def has_backups(self) -> bool:
        """Whether backups can be recomputed. Format 1 and very large AMDPs omit some edges."""
        return self._old_values is not None

    def _get_edge_slice(self, region: int) -> slice:
        """Return the slice of the edge arrays that holds the outgoing edges of `region`."""
        return slice(self._edge_offsets[region], self._edge_offsets[region + 1])

    def get_edge_durations(self, region: int) -> dict[int, float]:
        """Return the duration in steps of each outgoing edge of `region`, by target region."""
        edges = self._get_edge_slice(region)
        return dict(zip(self.target[edges].tolist(), self.duration[edges].tolist(), strict=True))

    def get_state_values(self, frame_index: int) -> NDArray[Any]:
        """Return the value of each state's region, or NaN for a state that has no region."""
        return np.append(self.values[frame_index], np.nan)[self.regions]

    def rank_edge_targets(self, region: int) -> list[int]:
        """Rank the targets of the outgoing edges of `region` by final Q-value, highest first."""
        edges = self._get_edge_slice(region)
        return self.target[edges][np.argsort(-self._compute_edge_values(-1, edges)[1])].tolist()

    def find_changed_regions(self, frame_index: int) -> NDArray[np.bool_]:
        """Return a mask of the regions whose values differ from those of the previous frame."""
        values = self.values[frame_index]
        previous_values = self.values[frame_index - 1] if frame_index % len(self.values) else np.nan
        return np.isfinite(values) & ~np.isclose(
            values, previous_values, rtol=VALUE_CHANGE_TOLERANCE, atol=0
        )

    def find_best_targets(self, frame_index: int) -> NDArray[np.intp]:
        """Find the target of each region's best edge. A region with no value yet maps to itself."""
        q_values = self._compute_edge_values(frame_index, slice(None))[1]
        order = np.argsort(np.nan_to_num(q_values, nan=-np.inf), kind="stable")
        best_targets = np.arange(self.region_count)
        best_targets[self.source[order]] = self.target[order]
        return np.where(
            np.isfinite(self.values[frame_index]), best_targets, np.arange(self.region_count)
        )

    def compute_backup(self, frame_index: int, region: int) -> Backup | None:
        """Recompute the update that set the value of `region` in a frame, if there was one."""
        if self._old_values is None or not self.sweep[frame_index] or region < 0:
            return None
        edges = self._get_edge_slice(region)
        new_value = float(self.values[frame_index, region])
        if edges.start == edges.stop:
            return None
        columns = [
            column[edges] for column in (self.target, self.reward, self.duration, self._discount)
        ]
        columns += [self._is_guessed[edges], *self._compute_edge_values(frame_index, edges)]
        edge_backups = [
            EdgeBackup(*row) for row in zip(*(column.tolist() for column in columns), strict=True)
        ]
        edge_backups.sort(key=lambda edge: -edge.q_value)
        # NaN means that no reward has propagated to this region yet.
        new_value = edge_backups[0].q_value if np.isnan(new_value) else new_value
        return Backup(
            region,
            edge_backups,
            float(self._old_values[frame_index, region]),
            new_value,
            self.regions,
        )

    def find_frontier_region(self, frame_index: int) -> int:
        """Find the changed region that is nearest to the start along the AMDP's route.

        The fallbacks are, in order, any changed region, the start region and region 0.
        """
        changed = self.find_changed_regions(frame_index)
        changed_on_route = self.route[changed[self.route]]
        return int([*changed_on_route[:1], *np.flatnonzero(changed)[:1], *self.route[:1], 0][0])

    def _compute_edge_values(
        self, frame_index: int, edges: slice
    ) -> tuple[NDArray[Any], NDArray[Any]]:
        """Compute the next value and the Q-value of each of `edges`."""
        values = (
            self.values[frame_index] if self._old_values is None else self._old_values[frame_index]
        )
        reward = self.reward[edges]
        discount = self._discount[edges]
        target = self.target[edges]
        next_values = np.append(values, 0.0)[target]
        # The solver evaluates a self-loop as if it were repeated forever.
        next_values = np.where(target == self.source[edges], reward / (1 - discount), next_values)
        return next_values, reward + discount * next_values


def pad_to_state_count(run: PlaybackRun, array: NDArray[Any], fill_value: int) -> NDArray[Any]:
    """Pad axis 0 of `array` to `run.state_count` rows.

    A world that does not enumerate its states can gain states after an event was recorded.
    """
    missing_count = max(run.state_count - len(array), 0)
    padding = [(0, missing_count)] + [(0, 0)] * (array.ndim - 1)
    return np.pad(array, padding, constant_values=fill_value) if missing_count else array


def get_region_labels(snapshot: RunSnapshot) -> NDArray[Any] | None:
    """Return each state's region in the latest partition, with -1 for a state that has none."""
    event = snapshot.read_latest_event(PartitionEvent)
    return None if event is None else pad_to_state_count(snapshot.run, event.abstract_state, -1)


def get_amdp_gamma(snapshot: RunSnapshot) -> float:
    """Return the AMDP's discount factor from the settings. Format 1 events do not record it."""
    settings = snapshot.reader.header.settings
    return settings["amdp_gamma" if settings.get("amdp") == "unit" else "gamma"]


def get_amdp_graph(snapshot: RunSnapshot) -> AmdpGraph | None:
    """Return the cached graph of the latest AMDP, or None if none matches the latest partition."""

    def build_graph() -> AmdpGraph | None:
        amdp = snapshot.read_latest_event(SolvedAmdpEvent)
        labels = get_region_labels(snapshot)
        if amdp is None or labels is None or not labels.max() < amdp.values.shape[1]:
            return None
        return AmdpGraph(amdp, labels, get_amdp_gamma(snapshot))

    version = (
        snapshot.count_events(SolvedAmdpEvent),
        snapshot.count_events(PartitionEvent),
        snapshot.run.state_count,
    )
    return snapshot.run.get_or_compute("graph", version, build_graph)
