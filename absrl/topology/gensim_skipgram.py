"""Skip-gram by gensim's word2vec: an optional backend, and the reference for our own kernel.

benchmarks/skipgram.py loads this file by path under an interpreter that has gensim's wheel. It
must therefore import only NumPy and gensim, and be valid Python 3.13.
"""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

Vectors = NDArray[np.float32]

MAX_SENTENCE_LENGTH = 10_000  # gensim ignores the rest of a longer sentence.
PAIRS_PER_ROUND = 1_000_000  # About one second of training.


def train_word2vec(
    tracks: Sequence[NDArray[np.int32]],
    state_count: int,
    rng: np.random.Generator,
    *,
    dimensions: int,
    window: int,
    negatives: int,
    epochs: int,
    on_round: Callable[[Vectors, int, int], None] | None = None,
) -> tuple[Vectors, Vectors]:
    """Train word2vec with negative sampling on `tracks`, in one thread.

    Args:
        on_round: Called with the state vectors, the number of completed rounds and the total
            number of rounds: once before training, and then after each round.

    Returns:
        The state vectors and the context vectors, each of shape (state_count, dimensions). Both
        are zero for a state that is in no track.
    """
    from gensim.models import Word2Vec

    sentences = [
        track[start : start + MAX_SENTENCE_LENGTH].tolist()
        for track in tracks
        for start in range(0, len(track), MAX_SENTENCE_LENGTH)
    ]
    state_vectors = np.zeros((state_count, dimensions), np.float32)
    context_vectors = np.zeros_like(state_vectors)
    if not sentences:
        return state_vectors, context_vectors
    model = Word2Vec(
        vector_size=dimensions,
        window=window,
        negative=negatives,
        sg=1,
        min_count=1,
        sample=0,
        workers=1,  # With more workers, the result is not reproducible.
        seed=int(rng.integers(2**31)),
    )
    model.build_vocab(sentences)
    states = np.array(model.wv.index_to_key)  # gensim orders its rows by frequency.

    # Each round trains on one chunk. All rounds share one linearly decreasing learning rate.
    chunk_count = 1 + sum(map(len, sentences)) * window // PAIRS_PER_ROUND
    chunk_size = -(-len(sentences) // chunk_count)
    starts = range(0, len(sentences), chunk_size)
    chunks = [sentences[start : start + chunk_size] for start in starts] * epochs
    learning_rates = np.linspace(model.alpha, model.min_alpha, len(chunks) + 1)

    def report_round(completed_rounds: int) -> None:
        if on_round is not None:
            state_vectors[states] = model.wv.vectors
            on_round(state_vectors, completed_rounds, len(chunks))

    report_round(0)
    for index, chunk in enumerate(chunks):
        model.train(
            chunk,
            total_examples=len(chunk),
            epochs=1,
            start_alpha=learning_rates[index],
            end_alpha=learning_rates[index + 1],
        )
        report_round(index + 1)
    state_vectors[states], context_vectors[states] = model.wv.vectors, model.syn1neg
    return state_vectors, context_vectors
