"""Captions of the reward shaping methods. Every number and claim is read from the record."""

import numpy as np

from absrl.abstractions.slice_labels import abbreviate_slice
from absrl.record.events import PartitionEvent, QValuesEvent, StageProgressEvent
from absrl.topology.events import EmbeddingEvent, SolvedAmdpEvent, VisitsEvent
from absrl_tui.method_views.tabular.view import format_closing_caption
from absrl_tui.method_views.topology import published_captions, published_stages
from absrl_tui.method_views.topology.amdp_graph import TERMINAL_REGION, AmdpGraph, get_amdp_graph
from absrl_tui.method_views.topology.overlays import count_exploration_visits, count_regions
from absrl_tui.playback.run_snapshot import RunSnapshot
from absrl_tui.rendering.text import format_decimal, pluralize, select_fitting_text

MAX_LINE_WIDTH = 78
# The closing summary mentions the fraction of states learned in only up to this value.
MAX_NOTABLE_STATE_FRACTION = 0.75
EARLY_EPISODE_COUNT = 1
# Learning steps for which the first learning caption stays: a few seconds of playback.
OPENING_STEP_COUNT = 200


def is_early_learning(snapshot: RunSnapshot) -> bool:
    """Return whether it is too early to show learned values in place of the potential."""
    episode_count = len(snapshot.training_episodes["steps"])
    return episode_count < EARLY_EPISODE_COUNT or not snapshot.count_events(QValuesEvent)


def describe_subspaces(snapshot: RunSnapshot) -> str:
    """Explain the maze's slice labels with an example, or return "" if it has one slice."""
    slices = snapshot.run.slices
    if slices is None or len(slices.selectable_slices) < 2:
        return ""
    names = [variable.name for variable in slices.variables]
    example = slices.selectable_slices[1]
    example_label = abbreviate_slice(slices.variables, example)
    if len(names) == 1 and names[0].startswith("flag"):
        return "The maze has two subspaces: 0 before the flag is taken, and 1 after."
    if all(name.startswith("flag") for name in names):
        held_flags = " and ".join(str(number) for number, bit in enumerate(example, start=1) if bit)
        return (
            f"Each set of flags held is a subspace: {example_label} means "
            f"flag\xa0{held_flags} alone."
        )
    name_list = " and ".join(filter(None, (", ".join(names[:-1]), names[-1])))
    return f"A subspace is the maze at one setting of {name_list}, such as {example_label}."


def format_caption(snapshot: RunSnapshot) -> str:
    """Format the caption for the stage at the playhead."""
    if snapshot.stage == "done":
        return format_closing_caption(snapshot)
    if published_caption := published_captions.format_stage_caption(snapshot):
        return published_caption
    if snapshot.stage == "learn":
        return _format_learning(snapshot)
    if snapshot.stage == "solve" and (graph := get_amdp_graph(snapshot)):
        return _format_value_iteration(graph, snapshot.get_frame_index(SolvedAmdpEvent))
    if snapshot.stage in ("cluster", "solve") and snapshot.read_latest_event(PartitionEvent):
        return _format_partition(snapshot)
    if snapshot.stage == "embed" and (caption := _format_embedding(snapshot)):
        return caption
    is_waiting = snapshot.stage != "explore" and snapshot.is_at_last_position
    return "Working on what was explored." if is_waiting else _format_exploration(snapshot)


def _format_exploration(snapshot: RunSnapshot) -> str:
    """Format the exploration caption, with the numbers of predicted and repaired transitions."""
    settings = snapshot.reader.header.settings
    event = snapshot.read_latest_event(VisitsEvent)
    if settings.get("explorer") != "nearest":
        return "The agent explores, drawn to moves that it has not tried."
    if event and event.guessed is not None and event.borrowed:
        visited_count = int(np.count_nonzero(event.visits))
        predicted_count = int(event.guessed.sum())
        visited_text = pluralize(visited_count, "state")
        return (
            f"It entered {visited_text}, and guesses {predicted_count:,} more from "
            "the other subspaces."
        )
    if event and event.mended:
        return f"A step can contradict a guess, which is then mended: {event.mended:,} so far."
    slices = snapshot.run.slices
    visit_counts = count_exploration_visits(snapshot)
    visited_slices = (
        np.zeros((0, 0)) if slices is None else slices.coordinates[visit_counts > 0, 2:]
    )
    if settings.get("share") and (visited_slices != visited_slices[:1]).any():
        return "In a new subspace, it guesses that moves do what they did in the others."
    return "The agent explores: it walks to the nearest move that it has not tried."


def _format_embedding(snapshot: RunSnapshot) -> str:
    """Format the embedding caption, or return "" if no embedding has been recorded yet."""
    progress = snapshot.read_latest_event(StageProgressEvent)
    event = snapshot.read_latest_event(EmbeddingEvent)
    if progress and snapshot.is_at_last_position:
        return f"Training the embedding on the explored walks: {progress.fraction:.0%}."
    if event is None:
        return ""
    if "embedding" in snapshot.run.custom_stages_label:
        return "The given embedding: three numbers of each state's vector make its colour."
    round_number, round_count = event.round, event.rounds
    if snapshot.reader.header.settings.get("embedding") == "skipgram":  # Format 1.
        return (
            "Skip-gram draws together states met on the same walks: batch "
            f"{round_number} of {round_count}."
        )
    if round_number == 0:
        return "Each state starts with a random vector, shown as a colour and as a dot."
    if round_number == round_count:
        similarity = (
            "along passages but not through walls"
            if snapshot.world_spec.maze
            else "a few steps apart"
        )
        return f"After {round_count:,} rounds, vectors are alike {similarity}."
    return (
        f"Each vector is averaged with those a step away: round {round_number:,} "
        f"of {round_count:,}."
    )


def _format_partition(snapshot: RunSnapshot) -> str:
    """Format the clustering caption, comparing the latest partition with the previous one."""
    event_count = snapshot.count_events(PartitionEvent)
    event_headers = snapshot.reader.get_event_headers(PartitionEvent)[:event_count][-2:]
    events = [snapshot.reader.read_event(PartitionEvent, header) for header in event_headers]
    *previous, latest = filter(None, events)
    algorithm, region_count = latest.how, count_regions(snapshot)
    if algorithm == "k-means":
        return f"k-means gathers alike vectors into {pluralize(region_count, 'cluster')}."
    if algorithm == "tiles":
        return (
            f"A fixed grid cuts the maze into {pluralize(region_count, 'tile')}, "
            "blind to its walls."
        )
    if algorithm != "connected" or not previous:
        origin_suffixes = {"given": ", as they were given", "inherited": ", from the run before"}
        return f"There are {pluralize(region_count, 'region')}{origin_suffixes.get(algorithm, '')}."
    old_labels, new_labels = previous[0].abstract_state, latest.abstract_state
    is_labeled = (old_labels >= 0) & (new_labels >= 0)
    pairs = np.unique(
        old_labels[is_labeled].astype(np.int64) * region_count + new_labels[is_labeled]
    )
    split_count, merged_count = (
        int((np.bincount(labels) > 1).sum()) for labels in np.divmod(pairs, region_count)
    )
    noun = "tile" if previous[0].how == "tiles" else "cluster"
    regions = pluralize(region_count, "region")
    if split_count:
        merge_suffix = ", and small parts merged" * bool(merged_count)
        return f"Disconnected {noun}s ({split_count:,}) are divided{merge_suffix}: {regions}."
    if merged_count:
        return f"Small {noun}s are merged with a neighbour: {regions}."
    return f"Each {noun} is one connected place, and so a region: {region_count:,} in all."


def _format_value_iteration(graph: AmdpGraph, frame_index: int) -> str:
    """Format the caption for one frame of value iteration."""
    sweep, sweep_count = graph.sweep[frame_index], graph.sweep[-1]
    if sweep == sweep_count:
        route_length = pluralize(len(graph.route), "region")
        return (
            f"Settled in {pluralize(sweep_count, 'sweep')}. The best edges lead "
            f"through {route_length}."
        )
    if frame_index == 0:
        description = (
            f"{pluralize(graph.region_count, 'region')}, joined by the trips seen between them"
        )
        return select_fitting_text(
            MAX_LINE_WIDTH,
            f"The abstract MDP (AMDP) is a graph: {description}.",
            f"The abstract MDP: {description}.",
        )
    if frame_index == published_captions.BACKUP_FRAME and (
        backup := graph.compute_backup(frame_index, graph.find_frontier_region(frame_index))
    ):
        best_edge = backup.edges[0]
        target = "the end" if best_edge.target == TERMINAL_REGION else f"{best_edge.target}"
        next_value = format_decimal(best_edge.next_value)
        expression = f"{format_decimal(best_edge.reward)} + {best_edge.discount:.6g} × {next_value}"
        return select_fitting_text(
            MAX_LINE_WIDTH,
            f"A backup: region {backup.region} is worth its best edge, to {target}: {expression}.",
            f"Region {backup.region} is worth its best edge: {expression}.",
        )
    changed = pluralize(int(graph.find_changed_regions(frame_index).sum()), "value")
    return (
        f"Values flow back along the edges: sweep {sweep:,} of {sweep_count:,} changes {changed}."
    )


def _get_learner_name(snapshot: RunSnapshot) -> str:
    settings = snapshot.reader.header.settings
    if settings.get("learner") == "sweeping":
        return "prioritized sweeping"
    return "Q(λ)" if settings.get("trace_decay") else "Q-learning"


def _format_learning(snapshot: RunSnapshot) -> str:
    """Format the caption of the learning stage."""
    if snapshot.solved_step is not None:
        return f"Solved at step {snapshot.solved_step:,}. Learning goes on until it settles."
    if repair_count := max(snapshot.count_events(SolvedAmdpEvent) - 1, 0):
        times = "once" if repair_count == 1 else f"{repair_count:,} times"
        return f"Steps contradicted the graph: it has explored and solved again, {times}."
    if is_early_learning(snapshot):
        if snapshot.step - snapshot.run.exploration_counts[1] > OPENING_STEP_COUNT:
            return "A region has one value all over, so the way out of each is found by trial."
        return "Now the real task. The agent is paid for moving to a brighter region."
    return f"Guided by the regions' values, {_get_learner_name(snapshot)} learns each state's own."


def format_closing_summary(snapshot: RunSnapshot) -> str:
    """Summarize the AMDP's size and the fraction of states in which the learner acted."""
    if published_stages.uses_published_learner(snapshot.reader.header):
        return published_captions.format_closing_summary(snapshot)
    graph = get_amdp_graph(snapshot)
    reader = snapshot.reader
    state_count = snapshot.run.state_count
    if graph is None or reader.summary is None or not state_count:
        return ""
    plan = (
        f"A plan over {pluralize(graph.region_count, 'region')} stood in for {state_count:,} states"
    )
    solved_step = snapshot.solved_step
    later_headers = (
        event_header
        for event_header in reader.get_event_headers(QValuesEvent)
        if event_header.step >= (solved_step or 0)
    )
    q_event = (
        None if solved_step is None else reader.read_event(QValuesEvent, next(later_headers, None))
    )
    explored_count = np.count_nonzero(graph.regions >= 0)
    if q_event is None or len(q_event.state) > MAX_NOTABLE_STATE_FRACTION * explored_count:
        return f"{plan}."
    return f"{plan}, and the learner acted in only {len(q_event.state) / state_count:.0%} of them."
