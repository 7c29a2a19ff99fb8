"""The explore stage: sample steps until the factored model predicts the transition graph."""

from collections.abc import Hashable

import numpy as np
from numpy.typing import NDArray

from absrl.core.buffers import grow_array, grow_fields
from absrl.core.session import Session
from absrl.record.schema import Arrays
from absrl.tabular.learner import STEP
from absrl.topology.effect_tables import MAX_SUBSPACE_CHANGES, SUBSPACE_SHIFT
from absrl.topology.events import VisitsEvent
from absrl.topology.factored_model import FactoredModel, compute_subspace_masks
from absrl.topology.frontier_exploration import (
    NO_PRIORITY,
    NO_SEARCH,
    SEARCH_NODE_DTYPE,
    STATUS_DTYPE,
    UNKNOWN_EFFECT,
    ExplorerState,
    explore_frontier,
)
from absrl.topology.hyperparameters import HYPERPARAMETERS
from absrl.topology.sarsa_exploration import explore_by_sarsa
from absrl.topology.settings import MAX_EXPLORATION_STEPS, ShapingSettings
from absrl.topology.transition_graph import Experience
from absrl.worlds.base import SUCCESS


class Explorer:
    """The owner of the factored model and of the STEP records that exploration sampled.

    It can explore again when a step of the learner contradicts the model.
    """

    def __init__(self, session: Session, settings: ShapingSettings) -> None:
        self.model = FactoredModel(session.task)
        self.steps = np.zeros(0, STEP)
        self._session, self._settings = session, settings
        self._uses_factoring = settings.share
        # The split of the variables is fixed once regions refer to the model's nodes.
        self._may_change_factoring = settings.share

    def run_initial_exploration(self, cache_key: Hashable) -> None:
        """Run the explorer that the settings select.

        Runs of a sweep with the same `cache_key` share the steps of Algorithm 1.
        """
        session, settings = self._session, self._settings
        if settings.explorer == "sarsa":
            self.steps, distinct_steps = session.run_cached_stage(
                "explore", cache_key, self._explore_by_sarsa
            )
            self._rebuild_model(distinct_steps)
        elif settings.explorer == "map":
            self._rebuild_model(self._read_map())
        else:
            with session.stage("explore"):
                self.explore_frontier()

    def explore_frontier(self) -> None:
        """Test actions with unknown effects, in episodes of their own, until none is left."""
        self._session.truncate_episode()
        self._run_frontier_batches()
        self._session.truncate_episode()
        self._may_change_factoring = False

    def build_experience(self) -> Experience:
        """Build the model's transition graph, and record which of its states are only predicted."""
        session = self._session
        experience = self.model.build_experience(session.state_features, self.steps)
        if session.is_recording and len(self.steps):
            is_predicted = experience.is_nonterminal & (experience.visits == 0)
            is_predicted &= ~self.model.tables.is_visited[: experience.states]
            predicted_edge_count = int(experience.edges.is_guess.sum())
            event = self._create_visits_event(experience.visits, is_predicted, predicted_edge_count)
            session.record(event, experience.points)
        return experience

    def export_checkpoint(self) -> Arrays:
        """Return the arrays that `load_checkpoint` needs."""
        arrays = self.model.export_checkpoint()
        if self._settings.explorer == "nearest":
            return arrays | {"steps": self.steps}
        # Algorithm 1's millions of steps are omitted: nothing reads them after the embedding.
        digest = np.array(self._session.listing().compute_table_digest())
        return arrays | {"steps": self.steps[:0].copy(), "table_digest": digest}

    def can_load_checkpoint(self, arrays: Arrays) -> bool:
        """Return whether a previous run's graph can be used in this world.

        Only `nearest` repairs a graph. The other explorers need a complete graph, with its regions,
        of a world that has not been edited since.
        """
        if self._settings.explorer == "nearest":
            return True
        digest = self._session.listing().compute_table_digest()
        return "regions" in arrays and str(arrays.get("table_digest")) == digest

    def load_checkpoint(self, arrays: Arrays) -> None:
        """Restore a previous run's model. Under `nearest`, its observations become predictions."""
        self.steps = arrays["steps"]
        self._may_change_factoring = self._uses_factoring and "regions" not in arrays
        self.model.load_checkpoint(arrays)
        if self._settings.explorer == "nearest":
            self.model.mark_effects_inherited()

    def _explore_by_sarsa(self) -> tuple[NDArray[np.void], NDArray[np.void]]:
        """Run Algorithm 1. Return all its steps, and those that the transition graph needs."""
        session = self._session
        steps = explore_by_sarsa(session, self._settings)
        if not session.task.deterministic:
            return steps, steps
        pairs = steps["source"].astype(np.int64) * len(session.task.actions) + steps["action"]
        first_index = np.full(session.action_masks.size, len(steps))
        np.minimum.at(first_index, pairs, np.arange(len(steps)))
        is_needed = steps["is_first"].copy()
        is_needed[first_index[first_index < len(steps)]] = True
        return steps, steps[is_needed]

    def _read_map(self) -> NDArray[np.void]:
        """Return each transition of the world's table as a STEP record, without taking it."""
        transitions = self._session.listing().list_transitions()
        steps = np.zeros(len(transitions.state), STEP)
        steps["source"], steps["target"] = transitions.state, transitions.next_state
        steps["action"], steps["reward"] = transitions.action, transitions.reward
        steps["outcome"], steps["is_first"] = transitions.outcome, transitions.is_start
        return steps

    def _rebuild_model(self, steps: NDArray[np.void]) -> None:
        """Replace the model by one that is built from `steps` alone."""
        session = self._session
        self.model = FactoredModel(session.task, self._choose_subspace_masks())
        self.model.update_model(session.state_features, session.action_masks, steps)

    def _run_frontier_batches(self) -> None:
        """Run the frontier kernel in growing batches, until it is exhausted or times out."""
        session, task = self._session, self._session.task
        explorer_state = self._create_explorer_state()
        status, start_step = explorer_state.status[0], session.step_count
        while not session.is_finished and session.step_count - start_step < self._compute_timeout():
            previous_step_count = len(self.steps)
            explorer_state = self._run_frontier_batch(explorer_state)
            batch_step_count = len(self.steps) - previous_step_count
            if self._may_change_factoring and not np.array_equal(
                self._choose_subspace_masks(), self.model.tables.subspace_masks
            ):
                self._rebuild_model(self.steps)
                status["priority_threshold"] = UNKNOWN_EFFECT
                status["plan_id"] += 1
                status["exhausted_search_id"], status["exhausted_start_count"] = NO_SEARCH, 0
            elif self._has_low_probe_rate(int(status["probe_count"]), batch_step_count):
                break
            elif status["exhausted_start_count"] >= self._compute_max_exhausted_starts():
                has_max_attempts = status["required_attempts"] >= HYPERPARAMETERS.max_attempts
                if status["is_success_reachable"] or task.deterministic or has_max_attempts:
                    break
                status["required_attempts"] *= 2  # A rare outcome may be on the path to success.
                status["exhausted_search_id"], status["exhausted_start_count"] = NO_SEARCH, 0

    def _create_explorer_state(self) -> ExplorerState:
        """Create the kernel's state, with no plan and no capacity for nodes."""
        task = self._session.task
        status = np.zeros(1, STATUS_DTYPE)
        status["step_count"] = len(self.steps)
        status["required_attempts"] = 1 if task.deterministic else self._settings.tries
        status["exhausted_search_id"], status["plan_id"] = NO_SEARCH, 1
        return ExplorerState(
            search_nodes=np.zeros(0, SEARCH_NODE_DTYPE),
            queue=np.zeros(0, np.int32),
            steps=self.steps,
            status=status,
            features=np.zeros(len(task.variables), np.int32),
            action_mask=np.zeros(len(task.actions), bool),
            priorities=np.zeros(len(task.actions), np.int64),
            nearest_nodes=np.zeros(NO_PRIORITY + 1, np.int64),
            max_episode_steps=task.max_steps,
            has_success=task.has_success,
        )

    def _run_frontier_batch(self, explorer_state: ExplorerState) -> ExplorerState:
        """Run one batch of the frontier kernel, and return `explorer_state` with grown arrays."""
        session, status = self._session, explorer_state.status[0]
        extra_steps = len(self.steps) // HYPERPARAMETERS.batch_growth_divisor
        max_steps = HYPERPARAMETERS.min_batch_steps + extra_steps
        self.model.ensure_capacity(session.visited_state_count + 2 * max_steps + 2, max_steps)
        tables = self.model.tables
        node_capacity = len(tables.node_index.keys)
        explorer_state = grow_fields(explorer_state, node_capacity, "search_nodes", "queue")
        explorer_state = explorer_state._replace(
            steps=grow_array(explorer_state.steps, len(self.steps) + max_steps)
        )
        status["max_exhausted_starts"] = self._compute_max_exhausted_starts()
        status["probe_count"] = 0

        session.play(explore_frontier, tables, explorer_state, phase="explore", steps=max_steps)

        steps = self.steps = explorer_state.steps[: status["step_count"]]
        if status["is_out_of_capacity"]:
            status["is_out_of_capacity"] = False
            self.model.grow_node_capacity()
        if session.is_recording:
            entered_states = np.append(steps["target"], steps["source"][steps["is_first"]])
            session.record(self._create_visits_event(np.bincount(entered_states)))
        return explorer_state

    def _has_low_probe_rate(self, probe_count: int, batch_step_count: int) -> bool:
        """Return whether a success is known and, due to noise, the frontier is rarely reached."""
        if (
            self._session.task.deterministic
            or batch_step_count < HYPERPARAMETERS.min_probe_check_steps
            or probe_count > HYPERPARAMETERS.min_probe_fraction * batch_step_count
        ):
            return False
        return bool((self.steps["outcome"] & SUCCESS).any())

    def _choose_subspace_masks(self) -> NDArray[np.int64]:
        """Return the subspace masks that the steps so far support, or zeros for no factoring.

        Factoring is disabled for good if there are too many kinds of subspace change, because the
        subspace variables then do not behave like flags.
        """
        self._uses_factoring &= (
            self.model.statistics["subspace_change_count"] < MAX_SUBSPACE_CHANGES
            or len(self.steps) < HYPERPARAMETERS.min_factoring_steps
        )
        if not self._uses_factoring or len(self.steps) == 0:
            return np.zeros_like(self.model.tables.subspace_masks)
        return compute_subspace_masks(self._session.task, self._session.state_features, self.steps)

    def _compute_max_exhausted_starts(self) -> int:
        """Return the consecutive starts with no frontier after which none is assumed to exist."""
        tables, node_count = self.model.tables, self.model.node_count
        start_keys = tables.node_index.keys[:node_count][tables.is_start[:node_count]]
        subspace_count = len(np.unique(start_keys >> SUBSPACE_SHIFT))
        return HYPERPARAMETERS.exhausted_starts_per_subspace * max(1, subspace_count)

    def _compute_timeout(self) -> int:
        """Return the step limit of one exploration, for frontiers that noise keeps unreachable."""
        timeout_steps = HYPERPARAMETERS.timeout_steps_per_action * self._session.action_masks.size
        return min(max(timeout_steps, HYPERPARAMETERS.min_timeout_steps), MAX_EXPLORATION_STEPS)

    def _create_visits_event(
        self,
        visit_counts: NDArray[np.integer],
        is_predicted: NDArray[np.bool_] | None = None,
        predicted_edge_count: int | None = None,
    ) -> VisitsEvent:
        """Create a progress event. The two optional arguments describe the final graph."""
        model = self.model
        attempt_counts = model.tables.projected_attempt_counts[: model.projected_state_count]
        return VisitsEvent(
            visits=visit_counts.astype(np.int32),
            tried=int(np.count_nonzero(attempt_counts)),
            mended=int(model.statistics["refutation_count"]),
            guessed=is_predicted,
            borrowed=predicted_edge_count,
        )
