"""Compare our skip-gram kernel with gensim on one corpus: time, held-out objective and clusters.

    python benchmarks/skipgram.py MAZE --gensim-python PYTHON --cache-directory DIRECTORY

PYTHON is an interpreter that has gensim, which has no wheel for this project's Python. gensim
takes minutes on a large maze, so DIRECTORY keeps the corpus and gensim's results between runs.
Times are CPU seconds of one thread, from the downsampled tracks to the vectors.
"""

import argparse
import hashlib
import json
import os
import subprocess
import sys
import time
from itertools import chain, combinations, product
from pathlib import Path
from typing import NamedTuple

import numpy as np
from sklearn.metrics import adjusted_mutual_info_score

import absrl
from absrl.topology import clustering, gensim_skipgram
from absrl.topology.skipgram import downsample_tracks, train_skipgram

SETTINGS = {"dimensions": 128, "window": 75, "negatives": 5, "epochs": 5}
DROP_PROBABILITY = 0.5
REGIONS_PER_SUBSPACE = 16
RUN_COUNT = 2
KMEANS_SEED_COUNT = 5
HELD_OUT_PAIR_COUNT = 200_000

GENSIM_SCRIPT = """
import json, runpy, sys, time
import gensim, numpy as np

module_path, corpus_path, output_path, seed, settings = sys.argv[1:]
train_word2vec = runpy.run_path(module_path)["train_word2vec"]
corpus = np.load(corpus_path)
tracks = np.split(corpus["tokens"], corpus["track_ends"][:-1])
rng = np.random.default_rng(int(seed))
start = time.process_time()
vectors = train_word2vec(tracks, int(corpus["state_count"]), rng, **json.loads(settings))
seconds = time.process_time() - start
np.savez(output_path, state_vectors=vectors[0], context_vectors=vectors[1], seconds=seconds)
"""


class Corpus(NamedTuple):
    tracks: list[np.ndarray]
    state_count: int
    cluster_count: int
    path: Path


class Run(NamedTuple):
    state_vectors: np.ndarray
    context_vectors: np.ndarray
    seconds: float


def compute_digest(*parts):
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:12]


def load_corpus(maze, seed, cache_directory):
    """Load the downsampled tracks of Algorithm 1, exploring `maze` if they are not cached."""
    world = absrl.load(maze)
    points = world.view.coordinates
    path = cache_directory / f"corpus-{compute_digest(points.tobytes(), seed)}.npz"
    if not path.exists():
        experience = absrl.explore(world, preset="paper", seed=seed, embedding="diffusion")
        rng = np.random.default_rng(seed)
        tracks = downsample_tracks(experience.tracks(), DROP_PROBABILITY, rng)
        track_ends = np.cumsum([len(track) for track in tracks])
        np.savez(
            path, tokens=np.concatenate(tracks), track_ends=track_ends, state_count=len(points)
        )
    with np.load(path) as arrays:
        tracks = np.split(arrays["tokens"], arrays["track_ends"][:-1])
    subspace_count = len(np.unique(points[:, 2:], axis=0))
    return Corpus(tracks, len(points), REGIONS_PER_SUBSPACE * subspace_count, path)


def run_gensim(corpus, seed, interpreter):
    """Train gensim under `interpreter`, unless the result for this corpus and seed is cached."""
    digest = compute_digest(corpus.path.read_bytes(), SETTINGS, seed)
    path = corpus.path.with_name(f"gensim-{digest}.npz")
    if not path.exists():
        print(f"Training gensim with seed={seed}", file=sys.stderr)
        partial_path = path.with_suffix(".partial.npz")
        arguments = gensim_skipgram.__file__, corpus.path, partial_path, seed, json.dumps(SETTINGS)
        subprocess.run(
            [interpreter, "-I", "-c", GENSIM_SCRIPT, *map(str, arguments)],
            env=os.environ | {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"},
            check=True,
        )
        partial_path.replace(path)
    with np.load(path) as arrays:
        return Run(arrays["state_vectors"], arrays["context_vectors"], float(arrays["seconds"]))


def run_kernel(corpus, seed):
    rng = np.random.default_rng(seed)
    train_skipgram([np.array([0, 1], np.int32)], 2, rng, **SETTINGS)  # Compiles the kernel.
    start = time.process_time()
    vectors = train_skipgram(corpus.tracks, corpus.state_count, rng, **SETTINGS)
    return Run(*vectors, time.process_time() - start)


def sample_held_out_pairs(held_out_tracks, corpus, rng):
    """Sample states, their contexts and negatives as word2vec does, among the trained states."""
    window = SETTINGS["window"]
    tokens = np.concatenate(held_out_tracks)
    track_ids = np.repeat(np.arange(len(held_out_tracks)), list(map(len, held_out_tracks)))
    counts = np.bincount(np.concatenate(corpus.tracks), minlength=corpus.state_count)

    indices = rng.integers(len(tokens), size=4 * HELD_OUT_PAIR_COUNT)
    distances = rng.integers(1, window + 1, len(indices))
    context_indices = indices + distances * rng.choice([-1, 1], len(indices))
    is_valid = distances <= rng.integers(1, window + 1, len(indices))
    is_valid &= (context_indices >= 0) & (context_indices < len(tokens))
    pairs = np.stack([indices, context_indices])[:, is_valid]
    pairs = tokens[pairs[:, track_ids[pairs[0]] == track_ids[pairs[1]]]]
    states, contexts = pairs[:, (counts[pairs] > 0).all(axis=0)][:, :HELD_OUT_PAIR_COUNT]

    noise = counts**0.75 / (counts**0.75).sum()
    return states, contexts, rng.choice(len(noise), (SETTINGS["negatives"], len(states)), p=noise)


def compute_objective(run, states, contexts, negatives):
    """Compute the mean of equation 5 over the pairs. Higher is better, and 0 is the maximum."""
    vectors = run.state_vectors[states]

    def compute_log_sigmoid(sign, others):
        return -np.logaddexp(0, -sign * np.vecdot(vectors, run.context_vectors[others]))

    negative_term = sum(compute_log_sigmoid(-1, row) for row in negatives)
    return float(np.mean(compute_log_sigmoid(1, contexts) + negative_term))


def compute_clusterings(run, cluster_count, rng):
    return [
        clustering.cluster_by_kmeans(run.state_vectors, cluster_count, rng, None)
        for _ in range(KMEANS_SEED_COUNT)
    ]


def format_agreement(clustering_pairs):
    """Format the mean and standard deviation of the adjusted mutual information."""
    scores = []
    for first, second in clustering_pairs:
        is_clustered = (first >= 0) & (second >= 0)
        scores.append(adjusted_mutual_info_score(first[is_clustered], second[is_clustered]))
    return f"{np.mean(scores):.3f} ± {np.std(scores):.3f} over {len(scores)} pairs of clusterings"


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("maze", help="a bundled maze's name, or a path")
    parser.add_argument("--gensim-python", required=True, help="an interpreter that has gensim")
    parser.add_argument("--cache-directory", required=True, type=Path)
    parser.add_argument("--seed", type=int, default=1000)
    options = parser.parse_args()
    options.cache_directory.mkdir(parents=True, exist_ok=True)

    corpus = load_corpus(options.maze, options.seed, options.cache_directory)
    held_out = load_corpus(options.maze, options.seed + 1, options.cache_directory)
    seeds = range(options.seed, options.seed + RUN_COUNT)
    runs = {
        "gensim": [run_gensim(corpus, seed, options.gensim_python) for seed in seeds],
        "kernel": [run_kernel(corpus, seed) for seed in seeds],
    }

    token_count = sum(map(len, corpus.tracks))
    print(f"{corpus.state_count:,} states, {token_count:,} tokens, {corpus.cluster_count} clusters")
    rng = np.random.default_rng(options.seed)
    pairs = sample_held_out_pairs(held_out.tracks, corpus, rng)
    for name in runs:
        for seed, run in zip(seeds, runs[name], strict=True):
            objective = compute_objective(run, *pairs)
            print(f"{name}, seed {seed}: {run.seconds:.2f} s, held-out equation 5 {objective:.4f}")
    seconds = {name: sum(run.seconds for run in runs[name]) for name in runs}
    print(f"The kernel is {seconds['gensim'] / seconds['kernel']:.0f} times faster.")

    # Every clustering has its own k-means seed.
    gensim, kernel = (
        [compute_clusterings(run, corpus.cluster_count, rng) for run in runs[name]] for name in runs
    )
    comparisons = {
        "kernel against gensim": product(chain(*kernel), chain(*gensim)),
        "gensim against gensim with another seed": product(*gensim),
        "gensim against the same vectors": combinations(gensim[0], 2),
    }
    print("Adjusted mutual information of the k-means clusters:")
    for name, clustering_pairs in comparisons.items():
        print(f"  {name}: {format_agreement(clustering_pairs)}")


if __name__ == "__main__":
    main()
