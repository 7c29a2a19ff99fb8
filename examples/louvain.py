"""TOPOLOGY on a partition of your own: Louvain's communities. It needs `pip install networkx`.

absrl run four_rooms --set partition_with=examples.louvain:partition
absrl sweep basic --vary partition_with=none,examples.louvain:partition
"""

import networkx
import numpy as np


def partition(experience, vectors, resolution=4.0):
    """Return a region for each state in an observed transition, and -1 for the others."""
    moves = experience.moves
    graph = networkx.Graph(zip(moves.source.tolist(), moves.target.tolist(), strict=True))
    communities = networkx.community.louvain_communities(graph, resolution=resolution, seed=0)
    regions = np.full(experience.states, -1)
    for region, states in enumerate(communities):
        regions[list(states)] = region
    return regions
