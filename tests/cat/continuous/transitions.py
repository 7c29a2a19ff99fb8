"""Synthetic transitions for tests of the learned models."""

import numpy as np

from absrl.cat.replay_buffer import TRANSITION_DTYPE


def sample_line_transitions(rng, transition_count=2000):
    """Return transitions on a line, with their features and next features.

    Action 0 moves by −0.1 and action 1 by +0.1. The reward is −1, and states above 1 are terminal.
    """
    transitions = np.zeros(transition_count, TRANSITION_DTYPE)
    features = rng.uniform(-1, 1, (transition_count, 1)).astype(np.float32)
    transitions["action"] = rng.integers(2, size=transition_count)
    transitions["reward"] = -1
    actions = transitions["action"][:, None].astype(np.float32)
    next_features = features + np.float32(0.2) * actions - np.float32(0.1)
    transitions["terminal"] = next_features[:, 0] > 1
    return transitions, features, next_features
