"""Glossary terms of the reward shaping methods, for the help screen."""

from absrl.record.format import RunHeader
from absrl_tui.method_views.topology import published_stages

COMMON_TERMS = {
    "region": "An abstract state: a set of states that share one value in the AMDP.",
    "backup": "One update of a region's value: the best, over its edges, of the reward plus the "
    "discounted value of the region reached. A sweep is one backup of every region.",
    "misled cell": "One from which every optimal route must next step down in potential.",
}
EMBEDDING_TERMS = {
    "embedding": "A vector for each state, made so that states a short walk apart have alike ones. "
    "Colours and dots show only three and two of its directions, so far states can look alike.",
}
SARSA_TERMS = {
    "episode": "One attempt at the task, or in Algorithm 1 one track from a random state.",
    "novelty reward": "Algorithm 1's reward, −β·Visit(s′) − θ·|r − m|. Visit counts earlier "
    "visits, r is the world's reward, and m is its recent mean.",
    "track": "The sequence of states in one episode of Algorithm 1.",
}
SKIPGRAM_TERMS = {
    "skip-gram": "Equation 5: it raises Φ(s)·Θ(s′) for states within a window of each other on a "
    "track, and lowers it for random pairs. Φ is the embedding, and Θ holds context vectors.",
}
PREDICTION_TERMS = {
    "guessed": "A state or an edge never met, but taken to be as it is in another subspace. A step "
    "that contradicts the guess mends it.",
}
OBSERVED_AMDP_TERMS = {
    "AMDP": "The abstract MDP: a graph with a node for each region, and an edge for each short "
    "trip between two of them, with the steps and the reward that were seen on the way.",
    "potential φ": "What shaping pays for: in each state, about the value of its region.",
}
UNIT_AMDP_TERMS = {
    "Z": "The mapping from each state s to its abstract state t = Z(s).",
    "AMDP": "The abstract MDP of Algorithm 2. A transition joins two abstract states if one step "
    "does. Its reward is −1, or −J out of a trap. The goal has a self-loop of reward 0.",
    "backup": "One update of value iteration: V(t) becomes the maximum of R + γV(t′) over the "
    "transitions from t. An iteration backs up every abstract state once.",
    "potential φ": "ω·V(Z(s)), with V shifted so that its minimum is 0. ω is the shaping weight.",
}
PUBLISHED_LEARNER_TERMS = {
    "Q(λ)": "Q-learning with eligibility traces: a TD error also updates the preceding greedy "
    "steps, with a weight that decays by γλ a step.",
    "ε": "The probability of a random action. It falls linearly with the episodes.",
}


def build_glossary(header: RunHeader) -> dict[str, str]:
    """Build the glossary of the stages that the run used.

    Later definitions replace earlier ones.
    """
    settings = header.settings
    is_unit_amdp = published_stages.uses_unit_amdp(header)
    uses_prediction = settings.get("explorer") == "nearest" and settings.get("share")
    conditional_terms = (
        (SARSA_TERMS, published_stages.uses_sarsa(header)),
        (EMBEDDING_TERMS, "embed" in header.stages),
        (SKIPGRAM_TERMS, published_stages.uses_skipgram(header)),
        (COMMON_TERMS, True),
        (UNIT_AMDP_TERMS if is_unit_amdp else OBSERVED_AMDP_TERMS, True),
        ({"shaping": _describe_shaping(header)}, True),
        (PUBLISHED_LEARNER_TERMS, published_stages.uses_published_learner(header)),
        (PREDICTION_TERMS, uses_prediction),
    )
    return {
        term: meaning
        for terms, is_used in conditional_terms
        if is_used
        for term, meaning in terms.items()
    }


def _describe_shaping(header: RunHeader) -> str:
    """Define shaping, and state whether it preserves the optimal policy in this run."""
    definition = "γφ(s′) − φ(s), added to each step's reward."
    if header.settings.get("terminal_potential") and header.settings.get("learner") == "q":
        return f"{definition} Terminal states keep their φ, which can change the best policy."
    return f"{definition} It hastens learning, and cannot change which policy is best."
