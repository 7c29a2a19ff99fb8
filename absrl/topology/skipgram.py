"""Skip-gram with negative sampling: equation 5 of Xue, Kudenko and Khosla.

The objective is word2vec's: a context at distance d has weight (window - d + 1) / window, and
negatives follow the unigram distribution to the power 0.75. Each minibatch gives an unbiased
estimate of its gradient, at a fraction of word2vec's cost:

- Pairs are sampled, so the cost depends on the state count and not on the corpus size.
- A group of states from one track shares its contexts, so each loaded vector serves several pairs.
- A minibatch shares its negatives, so their gradient is three small matrix products.

The result is a function of the seed on one machine. BLAS and `fastmath` may round differently on
another processor.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy.linalg  # noqa: F401  # Loads numba's BLAS, so that threadpool_limits finds it.
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from absrl.kernels.jit import fastmath_kernel, inlined, specialize_kernel

type Vectors = NDArray[np.float32]

# A group pairs each of 4 states with each of 4 contexts. The kernel's loops are unrolled for 4.
GROUP_SIZE = 4
MAX_STEP_NORM = 1.0  # Clipping each vector's step prevents divergence under any settings.


@dataclass(frozen=True, kw_only=True)
class SkipgramHyperparameters:
    """The tuning constants of skip-gram that are not user settings or compiled into its kernel."""

    pairs_per_state: int = 64
    """The pairs that one epoch samples for each distinct state."""
    min_state_count: int = 256
    """A smaller vocabulary gets the pairs of this many states.

    A window covers all of a tiny maze, so its states' contexts differ little and need more samples.
    """
    max_oversampling: int = 8
    """The limit on the factor by which that increases the number of pairs."""
    max_batch_size: int = 64
    """The states in a minibatch, which has as many contexts and as many negatives."""
    min_round_count: int = 16
    """The minimum number of rounds. Each samples its minibatches at once, and reports progress."""
    max_batches_per_round: int = 4096
    """Bounds a round's memory, and the delay of an interrupt."""

    noise_exponent: float = 0.75
    """Negatives are sampled in proportion to their state's count to this power."""
    noise_entries_per_state: int = 16
    """The resolution of the table that negatives are sampled from."""

    learning_rate: float = 0.6
    """The initial learning rate for a large vocabulary."""
    full_rate_state_count: int = 8192
    """With fewer states, gradients are noisier, so the learning rate is scaled down."""
    rate_exponent: float = 0.15
    """The scale is (state count / `full_rate_state_count`) to this power."""
    initial_norm: float = 0.3
    """The expected norm of the random part of an initial vector."""
    initial_negative_gradient: float = 0.09
    """The initial sum of sigmoid(score) over a pair's negatives."""


HYPERPARAMETERS = SkipgramHyperparameters()


class Corpus(NamedTuple):
    """The tracks, concatenated and cut into segments of at most `window` + 1 tokens."""

    tokens: NDArray[np.int32]
    segment_starts: NDArray[np.int64]
    segment_lengths: NDArray[np.int64]
    span_starts: NDArray[np.int64]
    """A segment's span is the part of its track that is within `window` of the segment."""
    span_lengths: NDArray[np.int64]
    token_counts: NDArray[np.int64]
    """The number of occurrences of each state."""
    noise_table: NDArray[np.int32]
    """States, repeated in proportion to their probability as negatives."""
    window: int
    mean_window_weight: float
    """The total window weight of a token's contexts, averaged over all tokens."""


class Batches(NamedTuple):
    """Consecutive minibatches. Each GROUP_SIZE consecutive rows of a minibatch are one group."""

    states: NDArray[np.int32]
    """Shape (batch_count, batch_size)."""
    contexts: NDArray[np.int32]
    """Shape (batch_count, batch_size)."""
    negatives: NDArray[np.int32]
    """Shape (batch_count, batch_size). They are shared by all groups of the minibatch."""
    pair_weights: NDArray[np.float32]
    """Shape (batch_count, batch_size, GROUP_SIZE): each state against its group's contexts.

    The expected sum over the last axis is 1.
    """


class Workspace(NamedTuple):
    """Scratch arrays of shape (batch_size, dimensions), except for the two arrays of scores."""

    states: Vectors
    contexts: Vectors
    negatives: Vectors
    state_gradients: Vectors
    context_gradients: Vectors
    negative_gradients: Vectors
    positive_scores: NDArray[np.float32]
    negative_scores: NDArray[np.float32]


@inlined
def _approximate_sigmoid(score: np.float32) -> np.float32:
    """Compute the sigmoid with exp(x) as (1 + x/256)**256, which vectorizes. Error < 0.001."""
    power = np.float32(1) + min(max(score, np.float32(-16)), np.float32(16)) / np.float32(256)
    for _ in range(8):
        power *= power
    return power / (np.float32(1) + power)


@inlined
def _gather_rows(vectors: Vectors, indices: NDArray[np.int32], output: Vectors) -> None:
    """Copy `vectors[indices]` to `output`."""
    for row in range(len(indices)):
        source, target = vectors[indices[row]], output[row]
        for axis in range(len(target)):
            target[axis] = source[axis]


@inlined
def _apply_gradients(
    vectors: Vectors, indices: NDArray[np.int32], gradients: Vectors, learning_rate: np.float32
) -> None:
    """Add `learning_rate` times each gradient to its vector, clipped to MAX_STEP_NORM."""
    for row in range(len(indices)):
        gradient, target = gradients[row], vectors[indices[row]]
        squared_norm = np.float32(1e-12)
        for axis in range(len(target)):
            squared_norm += gradient[axis] * gradient[axis]
        scale = min(learning_rate, np.float32(MAX_STEP_NORM) / np.sqrt(squared_norm))
        for axis in range(len(target)):
            target[axis] += scale * gradient[axis]


@inlined
def _compute_group_scores(states: Vectors, contexts: Vectors, scores: NDArray[np.float32]) -> None:
    """Compute the dot product of each state with each context of its group."""
    for row in range(len(states)):
        start = row - row % GROUP_SIZE
        state, a, b = states[row], contexts[start], contexts[start + 1]
        c, d = contexts[start + 2], contexts[start + 3]
        score_a = score_b = score_c = score_d = np.float32(0)
        for axis in range(len(state)):
            score_a += state[axis] * a[axis]
            score_b += state[axis] * b[axis]
            score_c += state[axis] * c[axis]
            score_d += state[axis] * d[axis]
        scores[row, 0], scores[row, 1] = score_a, score_b
        scores[row, 2], scores[row, 3] = score_c, score_d


@inlined
def _add_group_sum(
    target: Vectors, vectors: Vectors, start: int, weights: NDArray[np.float32]
) -> None:
    """Add the weighted sum of the GROUP_SIZE `vectors` from index `start` to `target`."""
    a, b, c, d = vectors[start], vectors[start + 1], vectors[start + 2], vectors[start + 3]
    weight_a, weight_b, weight_c, weight_d = weights[0], weights[1], weights[2], weights[3]
    for axis in range(len(target)):
        target[axis] += (
            weight_a * a[axis] + weight_b * b[axis] + weight_c * c[axis] + weight_d * d[axis]
        )


@inlined
def _differentiate_scores(
    positive_scores: NDArray[np.float32],
    negative_scores: NDArray[np.float32],
    pair_weights: NDArray[np.float32],
    negative_weight: np.float32,
) -> None:
    """Replace each score with the derivative of equation 5 with respect to that score."""
    for row in range(len(pair_weights)):
        row_weight = np.float32(0)
        for column in range(pair_weights.shape[1]):
            weight = pair_weights[row, column]
            row_weight += weight
            positive_scores[row, column] = weight * _approximate_sigmoid(
                -positive_scores[row, column]
            )
        scores, scale = negative_scores[row], -row_weight * negative_weight
        for column in range(len(scores)):
            scores[column] = scale * _approximate_sigmoid(scores[column])


@inlined
def _add_positive_gradients(workspace: Workspace) -> None:
    """Add to `state_gradients` and set `context_gradients`, from the scores' derivatives."""
    derivatives = workspace.positive_scores
    for row in range(len(derivatives)):
        start = row - row % GROUP_SIZE
        _add_group_sum(workspace.state_gradients[row], workspace.contexts, start, derivatives[row])
        gradient = workspace.context_gradients[row]
        for axis in range(len(gradient)):
            gradient[axis] = 0
        _add_group_sum(gradient, workspace.states, start, derivatives[start:, row - start])


@fastmath_kernel
def _train_batches(
    state_vectors: Vectors,
    context_vectors: Vectors,
    batches: Batches,
    learning_rates: NDArray[np.float32],
    negative_weight: np.float32,
    workspace: Workspace,
) -> None:
    """Run the loop of `train_batches`. `negative_weight` is the weight of each shared negative."""
    for batch in range(len(learning_rates)):
        states, contexts = batches.states[batch], batches.contexts[batch]
        negatives, learning_rate = batches.negatives[batch], learning_rates[batch]
        _gather_rows(state_vectors, states, workspace.states)
        _gather_rows(context_vectors, contexts, workspace.contexts)
        _gather_rows(context_vectors, negatives, workspace.negatives)

        positive_scores, negative_scores = workspace.positive_scores, workspace.negative_scores
        _compute_group_scores(workspace.states, workspace.contexts, positive_scores)
        np.dot(workspace.states, workspace.negatives.T, negative_scores)
        _differentiate_scores(
            positive_scores, negative_scores, batches.pair_weights[batch], negative_weight
        )
        np.dot(negative_scores, workspace.negatives, workspace.state_gradients)
        np.dot(negative_scores.T, workspace.states, workspace.negative_gradients)
        _add_positive_gradients(workspace)

        _apply_gradients(state_vectors, states, workspace.state_gradients, learning_rate)
        _apply_gradients(context_vectors, contexts, workspace.context_gradients, learning_rate)
        _apply_gradients(context_vectors, negatives, workspace.negative_gradients, learning_rate)


def train_batches(
    state_vectors: Vectors,
    context_vectors: Vectors,
    batches: Batches,
    learning_rates: NDArray[np.float32],
    negatives: int,
) -> None:
    """Take one gradient ascent step on equation 5 for each minibatch, in place."""
    batch_size, dtype = batches.states.shape[1], state_vectors.dtype
    vector_buffers = np.empty((6, batch_size, state_vectors.shape[1]), dtype)
    score_buffers = [np.empty((batch_size, width), dtype) for width in (GROUP_SIZE, batch_size)]
    workspace = Workspace._make([*vector_buffers, *score_buffers])
    negative_weight = np.float32(negatives / batch_size)
    arguments = state_vectors, context_vectors, batches, learning_rates, negative_weight, workspace
    specialize_kernel(_train_batches, *arguments)(*arguments)


def downsample_tracks(
    tracks: Sequence[NDArray[np.int32]], drop_probability: float, rng: np.random.Generator
) -> list[NDArray[np.int32]]:
    """Drop each state independently with `drop_probability`, and keep the order of the rest."""
    return [track[rng.random(len(track)) >= drop_probability] for track in tracks]


def build_corpus(tracks: Sequence[NDArray[np.int32]], state_count: int, window: int) -> Corpus:
    """Concatenate and segment `tracks`, each of which must hold at least two states."""
    tokens = np.concatenate(tracks, dtype=np.int32)
    if tokens.min() < 0 or tokens.max() >= state_count:
        raise ValueError(
            f"tracks hold states from {tokens.min()} to {tokens.max()}, "
            f"but state_count is {state_count}"
        )
    track_lengths = np.array([len(track) for track in tracks], np.int64)
    track_ends = np.cumsum(track_lengths)
    track_starts = track_ends - track_lengths

    # Each track is cut into the fewest segments of nearly equal length.
    segment_counts = -(-track_lengths // (window + 1))
    track_ids = np.repeat(np.arange(len(tracks)), segment_counts)
    ranks = np.arange(len(track_ids)) - track_ids.searchsorted(track_ids)
    offsets = ranks * track_lengths[track_ids] // segment_counts[track_ids]
    segment_starts = track_starts[track_ids] + offsets
    segment_ends = np.append(segment_starts[1:], len(tokens))
    span_starts = np.maximum(segment_starts - window, track_starts[track_ids])
    span_ends = np.minimum(segment_ends + window, track_ends[track_ids])

    # A track of length n has 2(n - d) ordered pairs at distance d.
    lengths, length_counts = np.unique(track_lengths, return_counts=True)
    distances = np.arange(1, window + 1)
    pair_counts = 2 * length_counts @ np.maximum(lengths[:, None] - distances, 0)
    total_weight = pair_counts @ ((window + 1 - distances) / window)

    token_counts = np.bincount(tokens, minlength=state_count)
    return Corpus(
        tokens=tokens,
        segment_starts=segment_starts,
        segment_lengths=segment_ends - segment_starts,
        span_starts=span_starts,
        span_lengths=span_ends - span_starts,
        token_counts=token_counts,
        noise_table=build_noise_table(token_counts),
        window=window,
        mean_window_weight=float(total_weight / len(tokens)),
    )


def build_noise_table(token_counts: NDArray[np.int64]) -> NDArray[np.int32]:
    """Repeat each state in proportion to its count to the power `noise_exponent`."""
    cumulative = np.cumsum(token_counts**HYPERPARAMETERS.noise_exponent)
    size = HYPERPARAMETERS.noise_entries_per_state * len(token_counts)
    return cumulative.searchsorted((np.arange(size) + 0.5) / size * cumulative[-1]).astype(np.int32)


def _sample_stratified(
    lengths: NDArray[np.int64], count: int, rng: np.random.Generator
) -> NDArray[np.int64]:
    """Sample `count` offsets in [0, length) for each of `lengths`, one from each equal stratum."""
    fractions = (np.arange(count) + rng.random((len(lengths), count))) / count
    return np.minimum((fractions * lengths[:, None]).astype(np.int64), lengths[:, None] - 1)


def sample_batches(
    corpus: Corpus, batch_count: int, batch_size: int, rng: np.random.Generator
) -> Batches:
    """Sample minibatches in which a pair's expected weight is proportional to its window weight.

    A group takes a segment with probability proportional to its length, states uniformly from the
    segment, and contexts uniformly from its span. `batch_size` is a multiple of GROUP_SIZE.
    """
    group_count = batch_count * batch_size // GROUP_SIZE
    token_indices = _sample_stratified(np.array([len(corpus.tokens)]), group_count, rng)[0]
    segments = rng.permutation(corpus.segment_starts.searchsorted(token_indices, "right") - 1)
    span_lengths = corpus.span_lengths[segments]
    state_indices = _sample_stratified(corpus.segment_lengths[segments], GROUP_SIZE, rng)
    state_indices += corpus.segment_starts[segments, None]
    context_indices = _sample_stratified(span_lengths, GROUP_SIZE, rng)
    context_indices += corpus.span_starts[segments, None]

    distances = np.abs(state_indices[:, :, None] - context_indices[:, None, :])
    window_weights = (
        np.maximum(corpus.window + 1 - np.arange(span_lengths.max()), 0) / corpus.window
    )
    window_weights[0] = 0  # A token is not its own context.
    pair_weights = window_weights.astype(np.float32)[distances]
    importance_weights = span_lengths / (GROUP_SIZE * corpus.mean_window_weight)
    pair_weights *= importance_weights.astype(np.float32)[:, None, None]

    table_sizes = np.full(batch_count, len(corpus.noise_table))
    return Batches(
        states=corpus.tokens[state_indices].reshape(batch_count, batch_size),
        contexts=corpus.tokens[context_indices].reshape(batch_count, batch_size),
        negatives=corpus.noise_table[_sample_stratified(table_sizes, batch_size, rng)],
        pair_weights=pair_weights.reshape(batch_count, batch_size, GROUP_SIZE),
    )


def _initialize_vectors(
    is_present: NDArray[np.bool_], dimensions: int, negatives: int, rng: np.random.Generator
) -> tuple[Vectors, Vectors]:
    """Create equal random state and context vectors, except for an axis that lowers every score.

    word2vec's zero context vectors are a saddle point, and leaving it takes millions of pairs.
    """
    state_vectors = rng.standard_normal((len(is_present), dimensions), np.float32)
    state_vectors *= HYPERPARAMETERS.initial_norm / math.sqrt(dimensions)
    context_vectors = state_vectors.copy()
    offset = math.sqrt(math.log(negatives / HYPERPARAMETERS.initial_negative_gradient))
    state_vectors[:, 0], context_vectors[:, 0] = offset, -offset
    state_vectors[~is_present] = context_vectors[~is_present] = 0
    return state_vectors, context_vectors


def plan_training(token_counts: NDArray[np.int64], epochs: int) -> tuple[int, NDArray[np.float32]]:
    """Choose the batch size and the learning rates, which decrease linearly to 0.

    Returns:
        The batch size, and the learning rates with shape (round_count, batches_per_round).
    """
    # The size of a uniform vocabulary in which two tokens are as likely to be the same state.
    effective_state_count = 1 / np.square(token_counts / token_counts.sum()).sum()
    # Steps of one minibatch on the same vector add up, so a small vocabulary needs small batches.
    group_count = max(1, int(effective_state_count) // (4 * GROUP_SIZE))
    batch_size = min(GROUP_SIZE * group_count, HYPERPARAMETERS.max_batch_size)

    state_count = int(np.count_nonzero(token_counts))
    oversampled_count = min(
        HYPERPARAMETERS.min_state_count, HYPERPARAMETERS.max_oversampling * state_count
    )
    padded_state_count = max(state_count, oversampled_count)
    pair_count = epochs * HYPERPARAMETERS.pairs_per_state * padded_state_count
    batch_count = math.ceil(pair_count / (batch_size * GROUP_SIZE))
    round_count = max(
        HYPERPARAMETERS.min_round_count,
        math.ceil(batch_count / HYPERPARAMETERS.max_batches_per_round),
    )
    batch_count += -batch_count % round_count

    relative_count = min(1, effective_state_count / HYPERPARAMETERS.full_rate_state_count)
    rate_scale = relative_count**HYPERPARAMETERS.rate_exponent
    rates = np.linspace(
        HYPERPARAMETERS.learning_rate * rate_scale, 0, batch_count, endpoint=False, dtype=np.float32
    )
    return batch_size, rates.reshape(round_count, -1)


def train_skipgram(
    tracks: Sequence[NDArray[np.int32]],
    state_count: int,
    rng: np.random.Generator,
    *,
    dimensions: int = 128,
    window: int = 75,
    negatives: int = 5,
    epochs: int = 5,
    on_round: Callable[[Vectors, int, int], None] | None = None,
) -> tuple[Vectors, Vectors]:
    """Maximize equation 5 on `tracks` by minibatch gradient ascent, in one thread.

    Args:
        epochs: Each epoch samples `pairs_per_state` pairs for each distinct state in `tracks`,
            and more if there are fewer than `min_state_count` states.
        on_round: Called with the state vectors, the number of completed rounds and the total
            number of rounds: once before training, and then after each round.

    Returns:
        The state vectors and the context vectors, each of shape (state_count, dimensions). Both
        are zero for a state that is in no track of two or more states.
    """
    report_round = on_round or (lambda *_: None)
    tracks = [track for track in tracks if len(track) > 1]
    if not tracks:
        state_vectors = np.zeros((state_count, dimensions), np.float32)
        report_round(state_vectors, 0, 1)
        report_round(state_vectors, 1, 1)
        return state_vectors, state_vectors.copy()

    corpus = build_corpus(tracks, state_count, window)
    batch_size, schedule = plan_training(corpus.token_counts, epochs)
    state_vectors, context_vectors = _initialize_vectors(
        corpus.token_counts > 0, dimensions, negatives, rng
    )
    report_round(state_vectors, 0, len(schedule))
    with threadpool_limits(1):
        for completed_rounds, learning_rates in enumerate(schedule, start=1):
            batches = sample_batches(corpus, len(learning_rates), batch_size, rng)
            train_batches(state_vectors, context_vectors, batches, learning_rates, negatives)
            report_round(state_vectors, completed_rounds, len(schedule))
    return state_vectors, context_vectors
