"""Captions of the paper's stages, in its terms. Each fits two rows of 80 columns.

Every number is read from the record's events or from `header.settings`.
"""

import numpy as np

from absrl.record.events import PartitionEvent, QValuesEvent
from absrl.topology.events import EmbeddingEvent, SolvedAmdpEvent, VisitsEvent
from absrl_tui.method_views.topology import published_stages
from absrl_tui.method_views.topology.amdp_graph import AmdpGraph, get_amdp_graph
from absrl_tui.method_views.topology.overlays import count_exploration_visits, count_regions
from absrl_tui.playback.run_snapshot import RunSnapshot
from absrl_tui.rendering.text import format_compact, format_decimal, format_parameter, pluralize

# The first iteration in which a value is backed up from another abstract state.
BACKUP_FRAME = 2


def format_stage_caption(snapshot: RunSnapshot) -> str | None:
    """Return the current stage's caption, or None if that stage is not the paper's."""
    header, stage = snapshot.reader.header, snapshot.stage
    if not published_stages.has_published_stage(header):
        return None
    if stage == "learn" and published_stages.uses_published_learner(header):
        return _format_learning(snapshot)
    if stage == "solve" and (graph := get_amdp_graph(snapshot)):
        is_published = published_stages.uses_unit_amdp(header)
        return _format_amdp(snapshot, graph) if is_published else None
    if stage in ("cluster", "solve") and (partition := snapshot.read_latest_event(PartitionEvent)):
        return _format_partition(snapshot, partition)
    if stage in ("embed", "cluster") and (embedding := snapshot.read_latest_event(EmbeddingEvent)):
        is_published = published_stages.uses_skipgram(header)
        return _format_skipgram(snapshot, embedding) if is_published else None
    if stage in ("learn", "done"):
        return None
    if published_stages.uses_map_explorer(header):
        return "The states and their transitions are read from the map, with no exploration."
    return _format_exploration(snapshot) if published_stages.uses_sarsa(header) else None


def _format_settings(snapshot: RunSnapshot, *symbols_and_names: tuple[str, str]) -> list[str]:
    """Format the setting of each (symbol, setting name) pair as `symbol = value`."""
    settings = snapshot.reader.header.settings
    return [format_parameter(symbol, settings[name]) for symbol, name in symbols_and_names]


def _format_exploration(snapshot: RunSnapshot) -> str:
    """Format the caption of Algorithm 1: its reward, its progress or its totals."""
    settings = snapshot.reader.header.settings
    if not snapshot.count_events(VisitsEvent):
        beta, theta = _format_settings(snapshot, ("β", "beta"), ("θ", "theta"))
        return (
            "Algorithm 1 explores by SARSA on the novelty reward −β·Visit(s′) − θ·|r − m|, "
            f"where m is the recent mean reward, {beta} and {theta}."
        )
    visited_count = np.count_nonzero(count_exploration_visits(snapshot))
    state_count = snapshot.run.state_count
    coverage = f"{visited_count:,} of {state_count:,} states"
    if snapshot.stage == "explore" and snapshot.keyframe is None:
        return (
            f"Algorithm 1 is in episode {snapshot.phase_episode_number:,} of "
            f"{settings['explore_episodes']:,}, "
            f"each of up to {pluralize(settings['explore_length'], 'step')} from a random state. "
            f"It has visited {coverage}."
        )
    episode_count, step_count = snapshot.run.exploration_counts
    if not step_count:
        return f"The exploration of the earlier run is reused. It visited {coverage}."
    return (
        f"Algorithm 1 took {pluralize(step_count, 'step')} in "
        f"{pluralize(episode_count, 'episode')} "
        f"and visited {coverage}. Each episode's sequence of states is kept as a track."
    )


def _format_skipgram(snapshot: RunSnapshot, embedding: EmbeddingEvent) -> str:
    """Format the caption of one skip-gram training round."""
    settings = snapshot.reader.header.settings
    vector = f"a vector Φ(s) of {settings['dimensions']:,} dimensions"
    if embedding.round == 0:
        return (
            f"Skip-gram gives each state {vector}, random at first. The colours show its three "
            "principal components."
        )
    if embedding.round == embedding.rounds:
        return (
            f"After {pluralize(embedding.rounds, 'round')} of skip-gram, each state has {vector}. "
            "States that often co-occur have similar vectors and colours."
        )
    return (
        f"Skip-gram is in round {embedding.round:,} of {embedding.rounds:,}. Equation 5 raises "
        "Φ(s)·Θ(s′) for states that occur together on a track, within a window of "
        f"{settings['window']:,}."
    )


def _format_partition(snapshot: RunSnapshot, partition: PartitionEvent) -> str | None:
    """Format the caption of a partition, or return None if the paper has no such partition."""
    region_count = count_regions(snapshot)
    abstract_states = pluralize(region_count, "abstract state")
    mapped_states = pluralize(int(np.count_nonzero(partition.abstract_state >= 0)), "state")
    match partition.how:
        case "k-means":
            return (
                f"k-means groups the vectors into {format_parameter('k', region_count)} "
                "clusters. They "
                f"define the mapping Z from {mapped_states} to {abstract_states}."
            )
        case "tiles":
            return (
                "A uniform grid cuts the maze into tiles, ignoring its walls. They define the "
                f"mapping Z from {mapped_states} to {abstract_states}."
            )
        case "given" | "inherited":
            source = "was given" if partition.how == "given" else "is kept from the earlier run"
            return f"The mapping Z from {mapped_states} to {abstract_states} {source}."
    return None


def _format_amdp(snapshot: RunSnapshot, graph: AmdpGraph) -> str:
    """Format the caption of the AMDP's construction, or of one iteration of value iteration."""
    frame_index = snapshot.get_frame_index(SolvedAmdpEvent)
    if frame_index == 0:
        return _format_amdp_construction(snapshot, graph)
    (gamma,) = _format_settings(snapshot, ("γ", "amdp_gamma"))
    iteration = int(graph.sweep[frame_index])
    iteration_count = int(graph.sweep[-1])
    if iteration == iteration_count:
        converged = f"Value iteration converged in {pluralize(iteration_count, 'iteration')}."
        goals = graph.source[graph.source == graph.target]
        if not np.isin(graph.route[-1:], goals).any():
            return f"{converged} The AMDP has no path from the start to the goal."
        return (
            f"{converged} The AMDP's optimal path from the start to the goal visits "
            f"{pluralize(len(graph.route), 'abstract state')}."
        )
    if frame_index == BACKUP_FRAME and (
        backup := graph.compute_backup(frame_index, graph.find_frontier_region(frame_index))
    ):
        best_edge = backup.edges[0]
        return (
            f"Value iteration with {gamma} sets V(t) to the maximum of R + γV(t′) over the "
            f"transitions from t. Here V({backup.region}) = {format_decimal(best_edge.reward)} + "
            f"{best_edge.discount:g} × {format_decimal(best_edge.next_value)} = "
            f"{format_decimal(best_edge.q_value)}."
        )
    return (
        f"Value iteration with {gamma} propagates values back from the goal. Iteration "
        f"{iteration:,} of {iteration_count:,} changes "
        f"{int(graph.find_changed_regions(frame_index).sum()):,} of "
        f"the {graph.region_count:,} values."
    )


def _format_amdp_construction(snapshot: RunSnapshot, graph: AmdpGraph) -> str:
    """Format the caption of Algorithm 2: the AMDP's size and its rewards."""
    rewards = graph.reward[graph.source != graph.target]
    size = (
        f"Algorithm 2 builds an AMDP of {pluralize(graph.region_count, 'abstract state')} and "
        f"{pluralize(len(rewards), 'transition')} between them."
    )
    if not len(rewards):
        return size
    if (trap_reward := rewards.min()) < -1:
        return (
            f"{size} Each has reward −1, or −J = {format_decimal(trap_reward)} if it leaves a trap."
        )
    has_goal = len(rewards) < len(graph.reward)
    goal = "and the goal has a self-loop of reward 0" if has_goal else "and no goal was observed"
    return f"{size} Each has reward −1, {goal}."


def _get_initial_epsilon(snapshot: RunSnapshot) -> float:
    """Return ε in the first episode. A run that inherits Q-values resumes their schedule."""
    reader = snapshot.reader
    event_headers = reader.get_event_headers(QValuesEvent) if reader.header.started_from else []
    event = reader.read_event(QValuesEvent, event_headers[0]) if event_headers else None
    if event is None or event.epsilon is None:
        return reader.header.settings["epsilon_start"]
    return event.epsilon


def compute_epsilon(snapshot: RunSnapshot) -> float:
    """Return ε in the current episode, on the learner's linear schedule."""
    settings = snapshot.reader.header.settings
    initial = _get_initial_epsilon(snapshot)
    start, end = settings["epsilon_start"], settings["epsilon_end"]
    slope = (end - start) / max(settings["epsilon_episodes"] - 1, 1)
    return float(np.clip(initial + slope * (_get_episode(snapshot) - 1), *sorted((start, end))))


def _get_episode(snapshot: RunSnapshot) -> int:
    """Return the learning episode's number, which is 1 before the stage's first step."""
    return 1 if snapshot.is_exploration_episode else snapshot.phase_episode_number


def _format_learning(snapshot: RunSnapshot) -> str:
    """Format the caption of the paper's learner: the shaping reward, the episode and ε."""
    settings, episode = snapshot.reader.header.settings, _get_episode(snapshot)
    learner = "Q(λ)" if settings["trace_decay"] else "Q-learning"
    current_epsilon = round(compute_epsilon(snapshot), 2)
    epsilon = format_parameter("ε", current_epsilon)
    omega, trace_decay = _format_settings(snapshot, ("ω", "omega"), ("λ", "trace_decay"))
    if episode == 1 and snapshot.solved_step is None:
        return (
            f"Equation 6 adds ω·(γV(t′) − V(t)) to the reward, with t = Z(s), {omega} and V "
            f"shifted to a minimum of 0. {learner} starts its first episode with {epsilon}."
        )
    if snapshot.solved_step is None:
        status = f"{learner} learns from the shaped reward, with {omega} and {trace_decay}."
    else:
        status = f"The greedy policy has solved the task since step {snapshot.solved_step:,}."
    episode_count = settings["episodes"] or settings.get("min_episodes")
    is_resumed = _get_initial_epsilon(snapshot) != settings["epsilon_start"]
    if episode_count is None or (is_resumed and settings["episodes"] is None):
        return f"{status} This is episode {episode:,}, with {epsilon}."
    is_user_setting = any(
        snapshot.reader.header.chosen.get(key) for key in ("episodes", "min_episodes")
    )
    total = f"{episode_count:,}" if is_user_setting else f"the paper's {episode_count:,}"
    if episode <= episode_count:
        return f"{status} This is episode {episode:,} of {total}, with {epsilon}."
    return (
        f"{status} Episode {episode:,} is past {total}: the run continues at {epsilon} until "
        "learning settles."
    )


def format_closing_summary(snapshot: RunSnapshot) -> str:
    """Return the closing sentence on what the run cost, or "" if it has no summary."""
    if (summary := snapshot.reader.summary) is None:
        return ""
    learning = pluralize(len(snapshot.training_episodes["steps"]), "episode")
    learning_steps = format_compact(summary.steps_total - summary.steps_explore)
    if not summary.steps_explore:
        return f"Learning took {learning_steps} steps in {learning}."
    return (
        f"Exploration took {format_compact(summary.steps_explore)} steps, and learning "
        f"{learning_steps} "
        f"in {learning}."
    )
