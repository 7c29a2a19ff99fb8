"""Predicates for the stages of a run that follow the paper.

They test settings and not the preset alone, because a run can mix published and other stages.
"""

from absrl.record.format import RunHeader

SKIPGRAM_EMBEDDINGS = ("skipgram", "gensim")


def _get_setting(header: RunHeader, name: str) -> object:
    """Return a setting, or None for format 1, whose settings have other names and meanings."""
    return header.settings.get(name) if header.format > 1 else None


def uses_sarsa(header: RunHeader) -> bool:
    """Return whether the run explores with the paper's Algorithm 1."""
    return _get_setting(header, "explorer") == "sarsa"


def uses_map_explorer(header: RunHeader) -> bool:
    """Return whether the run reads its transitions from the map and does not explore."""
    return _get_setting(header, "explorer") == "map"


def uses_skipgram(header: RunHeader) -> bool:
    """Return whether the run embeds states with skip-gram, and not with a user's function."""
    is_replaced = "embed_with" in header.given or header.settings.get("embed_with")
    return _get_setting(header, "embedding") in SKIPGRAM_EMBEDDINGS and not is_replaced


def uses_unit_amdp(header: RunHeader) -> bool:
    """Return whether the run builds the AMDP of Algorithm 2, whose transitions have unit cost."""
    return _get_setting(header, "amdp") == "unit"


def uses_published_learner(header: RunHeader) -> bool:
    """Return whether the run learns with the paper's Q(λ)."""
    return header.preset == "paper" and _get_setting(header, "learner") == "q"


def has_published_stage(header: RunHeader) -> bool:
    """Return whether any stage of the run follows the paper."""
    checks = (uses_sarsa, uses_map_explorer, uses_skipgram, uses_unit_amdp, uses_published_learner)
    return any(check(header) for check in checks)
