"""Conversion of data that earlier versions stored to the current names."""

import numpy as np

from absrl.record.schema import Arrays

CHECKPOINT_VERSION = 3
UNVERSIONED_CHECKPOINT = 2  # absrl 0.2.0 stored no version in a checkpoint.

VERSION_2_FAMILIES = {"cat": "cat"} | dict.fromkeys(
    ("topology", "uniform", "sweeping", "q"), "tabular"
)
# Version 2 names and their replacements, for CAT+RL's learners and for the tabular ones.
RENAMED_ARRAYS: dict[str, dict[str, str]] = {
    "cat": {},
    "tabular": {
        "atlas.place_weights": "factored_model.hash_weights",
        "atlas.field": "factored_model.subspace_masks",
        "atlas.low": "factored_model.variable_lows",
        "atlas.node_of": "factored_model.state_nodes",
        "atlas.node_tries": "factored_model.node_attempt_counts",
        "atlas.node_seen": "factored_model.observed_effect_bits",
        "atlas.has_stood": "factored_model.is_visited",
        "atlas.is_start": "factored_model.is_start",
        "atlas.place": "factored_model.projected_states",
        "atlas.place_tries": "factored_model.projected_attempt_counts",
        "atlas.on_offer": "factored_model.action_masks",
        "atlas.effects": "factored_model.effects",
        "atlas.counts": "factored_model.effect_counts",
        "atlas.changes": "factored_model.subspace_changes",
        "atlas.totals": "factored_model.statistics",
        "nodes.keys": "node_index.keys",
        "nodes.slots": "node_index.slots",
        "nodes.size": "node_index.size",
        "places.keys": "projected_state_index.keys",
        "places.slots": "projected_state_index.slots",
        "places.size": "projected_state_index.size",
        "notes.mark": "visit_log.statuses",
        "notes.region": "visit_log.regions",
        "notes.visits": "visit_log.visit_counts",
        "notes.seen": "visit_log.visited_states",
        "notes.counts": "visit_log.sizes",
        "notes.tally": "visit_log.counters",
        "notes.recent": "visit_log.batch_steps",
        "model.tries": "model.visit_counts",
        "model.first_of_move": "model.first_outgoing",
        "model.first_into": "model.first_incoming",
        "model.bound": "model.value_bounds",
        "model.results": "model.transitions",
        "gained": "collected_rewards",
        "q.q": "q.q_values",
        "q.tries": "q.visit_counts",
        "q.is_filled": "q.is_initialized",
        "q.trace_slot": "q.trace_slots",
        "q.trace_pair": "q.trace_pairs",
        "q.trace_weight": "q.trace_weights",
        "q.on_offer": "q.masked_q_values",
        "q.agent": "q.scalars",
    },
}
# By the current name of a structured array.
RENAMED_FIELDS: dict[str, dict[str, dict[str, str]]] = {
    "cat": {"steps": {"offered": "action_mask"}},
    "tabular": {
        "factored_model.projected_states": {
            "on_entering": "entry_effect",
            "state": "representative_state",
            "retried_in": "retry_subspace",
            "ways_in_less_out": "degree_difference",
        },
        "factored_model.effects": {
            "next_at_place": "next_effect",
            "arrives_at": "destination",
            "subspace": "origin_subspace",
            "flips": "flip_mask",
            "constant": "constant_mask",
            "needs": "precondition_mask",
            "suspects": "candidate_mask",
            "age": "status",
        },
        "factored_model.statistics": {
            "effects": "effect_count",
            "changes": "subspace_change_count",
            "changed": "changed_mask",
            "prized": "rewarded_mask",
            "lead": "vote_margin",
            "news": "model_version",
            "refuted": "refutation_count",
            "has_changed": "has_world_changed",
        },
        "visit_log.counters": {
            "steps": "step_count",
            "surprises": "model_change_count",
            "unfamiliar": "undersampled_count",
            "episodes": "episode_count",
            "successes": "success_count",
            "cut_short": "truncation_count",
        },
        "model.transitions": {
            "target": "next_state",
            "next_of_move": "next_outgoing",
            "next_into_target": "next_incoming",
        },
        "model.scalars": {
            "results": "transition_count",
            "lead": "vote_margin",
            "wandering": "nonterminating_value",
            "prior_tries": "prior_count",
        },
        "q.scalars": {
            "last_surprise": "last_change_episode",
            "last_success": "last_success_episode",
            "newest_trace": "newest_trace_slot",
            "live_traces": "active_trace_count",
            "gained": "collected_reward",
            "least_hope": "min_initial_value",
        },
    },
}


def upgrade_checkpoint_arrays(arrays: Arrays, method: str, version: int) -> Arrays:
    """Return a learner's `arrays`, stored in checkpoint `version`, under their current names."""
    if version != UNVERSIONED_CHECKPOINT or method not in VERSION_2_FAMILIES:
        return arrays
    family = VERSION_2_FAMILIES[method]
    upgraded = {}
    for stored_name, array in arrays.items():
        name = RENAMED_ARRAYS[family].get(stored_name, stored_name)
        if (renamed := RENAMED_FIELDS[family].get(name)) and array.dtype.names:
            fields = [
                (renamed.get(field, field), array.dtype[field]) for field in array.dtype.names
            ]
            array = array.astype(np.dtype(fields, align=array.dtype.isalignedstruct))
        upgraded[name] = array
    return upgraded
