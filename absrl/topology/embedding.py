"""State embeddings, in which states that are close in the transition graph have similar vectors."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from absrl.kernels.collections.graph import diffuse_vectors
from absrl.topology.gensim_skipgram import train_word2vec
from absrl.topology.settings import EmbedSettings
from absrl.topology.skipgram import downsample_tracks, train_skipgram
from absrl.topology.transition_graph import Experience

type Vectors = NDArray[np.float32]
"""Shape (state_count, dimensions). A state without an embedding has the zero vector."""
type RoundCallback = Callable[[Vectors, int, int], None]
"""Receives the current vectors, the number of completed rounds and the total number of rounds."""

# Color channels span this range, which leaves black for states without a vector.
COLOR_MIDPOINT, COLOR_AMPLITUDE = 140, 110


def embed_by_diffusion(
    experience: Experience,
    settings: EmbedSettings,
    rng: np.random.Generator,
    on_round: RoundCallback,
) -> Vectors:
    """Draw Gaussian vectors, and repeatedly average them along the smooth edges.

    The dot product of two results estimates the probability that random walks from the two states
    meet, which is the co-occurrence that skip-gram fits by gradient descent.
    """
    edges = experience.edges
    vectors = rng.standard_normal((experience.states, settings.dimensions), np.float32)
    vectors[~experience.is_nonterminal] = 0
    on_round(vectors, 0, settings.rounds)
    for completed_rounds in range(1, settings.rounds + 1):
        diffuse_vectors(edges.source, edges.target, experience.is_smooth, vectors)
        on_round(vectors, completed_rounds, settings.rounds)
    return vectors


def embed_by_skipgram(
    experience: Experience,
    settings: EmbedSettings,
    rng: np.random.Generator,
    on_round: RoundCallback,
    on_progress: Callable[[float], None],
) -> Vectors:
    """Optimize equation 5 on the downsampled episodes, with our kernel or with gensim.

    `on_progress` receives the completed fraction of the training.
    """

    def report_round(vectors: Vectors, completed_rounds: int, round_count: int) -> None:
        on_round(vectors, completed_rounds, round_count)
        on_progress(completed_rounds / round_count)

    train = train_word2vec if settings.embedding == "gensim" else train_skipgram
    state_vectors, _ = train(
        downsample_tracks(experience.tracks(), settings.downsample, rng),
        experience.states,
        rng,
        dimensions=settings.dimensions,
        window=settings.window,
        negatives=settings.negatives,
        epochs=settings.epochs,
        on_round=report_round,
    )
    return state_vectors


def project_to_colors(vectors: Vectors, sample_states: NDArray[np.intp]) -> NDArray[np.uint8]:
    """Map the vectors' directions to RGB, by three principal components of `sample_states`.

    Returns:
        Shape (state_count, 3). A zero vector is black.
    """
    inverse_norms = 1 / np.maximum(np.einsum("ij,ij->i", vectors, vectors), 1e-24)[:, None] ** 0.5
    directions = vectors[sample_states] * inverse_norms[sample_states]
    mean = directions.mean(axis=0)
    components = np.linalg.svd(directions - mean, full_matrices=False)[2][:3]
    # The sign of a component is arbitrary. Fixing it keeps the colors stable between rounds.
    signs = np.where(components @ (directions[0] - mean) < 0, -1, 1)
    axes = np.zeros((3, vectors.shape[1]), np.float32)
    axes[: len(components)] = components * signs[:, None]
    projections = vectors @ axes.T * inverse_norms - mean @ axes.T
    projections /= np.abs(projections[sample_states]).max(axis=0) + 1e-12
    colors = COLOR_MIDPOINT + COLOR_AMPLITUDE * np.clip(projections, -1, 1)
    return (colors * vectors.any(axis=1, keepdims=True)).astype(np.uint8)
