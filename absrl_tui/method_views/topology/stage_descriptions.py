"""The guide panel's description of each stage, for the settings that a run used."""

from absrl.record.format import RunHeader
from absrl_tui.method_views.topology import published_stages
from absrl_tui.rendering.text import format_parameter

DEFAULT_DESCRIPTIONS = {
    "explore": "Go where moves are untried, and note which states lead to which.",
    "embed": "Give each state a vector, so that states a short walk apart lie close together.",
    "cluster": "Group states into regions. Each is one state of a much smaller, abstract MDP.",
    "solve": "Value iteration on the abstract MDP gives every region a value.",
    "learn": "Learn the real task, paid extra for reaching regions of higher value.",
}


def describe_stages(header: RunHeader) -> dict[str, str]:
    """Return a description for each of the run's stages, in order."""
    descriptions, settings = dict(DEFAULT_DESCRIPTIONS), header.settings
    if published_stages.uses_sarsa(header):
        descriptions["explore"] = "Algorithm 1: SARSA seeks states with few visits."
    if published_stages.uses_skipgram(header):
        descriptions["embed"] = (
            f"Skip-gram fits equation 5 to the tracks, with {settings['downsample']:.0%} of "
            "their states dropped."
        )
    if published_stages.has_published_stage(header):
        grouping = "k-means clusters" if header.method == "topology" else "Uniform tiles"
        if "partition_with" in header.given or settings.get("partition_with"):
            grouping = "The given labels"
        descriptions["cluster"] = f"{grouping} define Z, which maps states to abstract states."
    if published_stages.uses_unit_amdp(header):
        descriptions["solve"] = "Algorithm 2 builds the AMDP, and value iteration gives V."
    if published_stages.uses_published_learner(header):
        learner = "Q(λ)" if settings["trace_decay"] else "Q-learning"
        descriptions["learn"] = (
            f"{learner} learns the task with {format_parameter('α', settings['alpha'])} and "
            f"{format_parameter('γ', settings['gamma'])}, from rewards shaped by V."
        )
    return {stage: descriptions[stage] for stage in header.stages if stage in descriptions}
