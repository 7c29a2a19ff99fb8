"""The skip-gram kernel: its gradient, its sampling distributions and the resulting vectors."""

import ast
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from scipy.special import log_expit

import absrl
from absrl.topology import gensim_skipgram, skipgram
from absrl.topology.skipgram import GROUP_SIZE, train_skipgram

RING_SIZE = 40


def create_ring_tracks(track_count=50, track_length=30):
    """Create random walks on a ring of RING_SIZE states."""
    rng = np.random.default_rng(0)
    moves = rng.choice([-1, 1], (track_count, track_length))
    starts = rng.integers(RING_SIZE, size=(track_count, 1))
    return list(((starts + moves.cumsum(axis=1)) % RING_SIZE).astype(np.int32))


def train_on_ring(seed=0, **settings):
    rng = np.random.default_rng(seed)
    return train_skipgram(create_ring_tracks(), RING_SIZE, rng, **{"dimensions": 16} | settings)


def compute_equation_5(state_vectors, context_vectors, batches, negatives):
    """Sum equation 5 over the weighted pairs of the first minibatch."""
    states, contexts, noise_states, pair_weights = (array[0] for array in batches)
    total = 0.0
    for row, state in enumerate(states):
        vector = state_vectors[state]
        expected_negative_term = log_expit(-context_vectors[noise_states] @ vector).mean()
        group_contexts = contexts.reshape(-1, GROUP_SIZE)[row // GROUP_SIZE]
        for context, weight in zip(group_contexts, pair_weights[row], strict=True):
            positive_term = log_expit(context_vectors[context] @ vector)
            total += weight * (positive_term + negatives * expected_negative_term)
    return total


@pytest.mark.parametrize(("dimensions", "negatives"), [(3, 1), (37, 5)])
def test_gradient_matches_finite_differences(dimensions, negatives):
    rng = np.random.default_rng(0)
    state_count, learning_rate, epsilon = 6, 0.01, 1e-5
    tracks = list(rng.integers(state_count, size=(5, 12), dtype=np.int32))
    corpus = skipgram.build_corpus(tracks, state_count, window=8)
    batches = skipgram.sample_batches(corpus, 1, 3 * GROUP_SIZE, rng)
    initial = rng.normal(0, dimensions**-0.25, (2, state_count, dimensions)).astype(np.float32)
    expected = np.zeros(initial.shape)
    for index in np.ndindex(initial.shape):
        delta = np.zeros(initial.shape)
        delta[index] = epsilon
        upper = compute_equation_5(*(initial + delta), batches, negatives)
        lower = compute_equation_5(*(initial - delta), batches, negatives)
        expected[index] = (upper - lower) / (2 * epsilon)

    updated = initial.copy()
    skipgram.train_batches(*updated, batches, np.array([learning_rate], np.float32), negatives)

    # The tolerance covers the kernel's approximate sigmoid.
    tolerance = 0.002 * np.abs(expected).max()
    np.testing.assert_allclose((updated - initial) / learning_rate, expected, atol=tolerance)


@pytest.mark.parametrize("window", [1, 4, 75])
def test_expected_pair_weights_are_word2vec_window_weights(window):
    # Every token is a distinct state, so the difference of two states is their distance.
    tracks = np.split(np.arange(20, dtype=np.int32), [2, 7])
    expected = np.zeros((20, 20))
    for track in tracks:
        distances = np.abs(track[:, None] - track)
        expected[np.ix_(track, track)] = np.maximum(window - distances + 1, 0) * (distances > 0)
    expected /= expected.sum()

    corpus = skipgram.build_corpus(tracks, 20, window)
    batches = skipgram.sample_batches(corpus, 4000, 64, np.random.default_rng(0))

    actual = np.zeros((20, 20))
    pairs = batches.states.reshape(-1, GROUP_SIZE, 1), batches.contexts.reshape(-1, 1, GROUP_SIZE)
    np.add.at(actual, pairs, batches.pair_weights.reshape(-1, GROUP_SIZE, GROUP_SIZE))
    np.testing.assert_allclose(actual / batches.states.size, expected, rtol=0.08)


def test_negatives_follow_unigram_distribution_to_the_power_three_quarters():
    counts = np.array([16, 0, 81, 256, 625])
    track = np.repeat(np.arange(5, dtype=np.int32), counts)
    corpus = skipgram.build_corpus([track], 5, window=3)

    negatives = skipgram.sample_batches(corpus, 500, 8, np.random.default_rng(0)).negatives

    actual = np.bincount(negatives.ravel()) / negatives.size
    np.testing.assert_allclose(actual, np.array([8, 0, 27, 64, 125]) / 224, atol=0.015)
    assert actual[1] == 0


def test_downsampling_drops_given_fraction_and_keeps_order():
    track = np.arange(10_000, dtype=np.int32)

    (actual,) = skipgram.downsample_tracks([track], 0.3, np.random.default_rng(0))

    assert len(actual) == pytest.approx(7000, abs=150)
    assert (np.diff(actual) > 0).all()


def test_vectors_are_a_function_of_the_seed():
    np.testing.assert_array_equal(train_on_ring(seed=1), train_on_ring(seed=1))
    assert not np.array_equal(train_on_ring(seed=1), train_on_ring(seed=2))


@pytest.mark.parametrize(
    "override",
    [{"dimensions": 9}, {"window": 3}, {"downsample": 0.1}, {"negatives": 2}, {"epochs": 2}],
    ids=lambda override: next(iter(override)),
)
def test_each_setting_changes_the_embedding(override):
    experience = absrl.explore("lesson_room", explorer="sarsa", explore_episodes=20)

    baseline = absrl.embed("lesson_room", experience, embedding="skipgram")
    actual = absrl.embed("lesson_room", experience, embedding="skipgram", **override)

    assert not np.array_equal(actual, baseline)


def test_on_round_reports_initial_vectors_and_every_round():
    calls = []

    vectors, _ = train_on_ring(on_round=lambda array, *counts: calls.append((array.copy(), counts)))

    round_count = skipgram.HYPERPARAMETERS.min_round_count
    assert [counts for _, counts in calls] == [(i, round_count) for i in range(round_count + 1)]
    assert not np.array_equal(calls[0][0], vectors)
    np.testing.assert_array_equal(calls[-1][0], vectors)


@pytest.mark.parametrize("state_count", [300, 1000, 100_000])
def test_pair_count_is_proportional_to_state_count_and_epochs(state_count):
    batch_size, schedule = skipgram.plan_training(np.full(state_count, 50), epochs=5)

    expected = 5 * skipgram.HYPERPARAMETERS.pairs_per_state * state_count
    assert schedule.size * batch_size * GROUP_SIZE == pytest.approx(expected, rel=0.05)
    assert schedule.shape[1] <= skipgram.HYPERPARAMETERS.max_batches_per_round


def test_adjacent_states_are_more_similar_than_states_across_a_wall(tmp_path):
    path = tmp_path / "hairpin.txt"
    path.write_text("\n".join(["S" + "." * 19, "." * 20, "#" * 19 + ".", "." * 20, "G" + "." * 19]))
    experience = absrl.explore(path, explorer="sarsa", explore_episodes=500)

    vectors = absrl.embed(path, experience, embedding="skipgram", dimensions=32)

    def compute_similarity(*cells):
        first, second = (vectors[(experience.points[:, :2] == c).all(axis=1)][0] for c in cells)
        return first @ second / np.linalg.norm(first) / np.linalg.norm(second)

    for column in range(12):
        same_side = compute_similarity((1, column), (1, column + 2))
        assert same_side > compute_similarity((1, column), (3, column))


@pytest.mark.parametrize(
    ("tracks", "expected"),
    [
        pytest.param([], [False] * 3, id="no_tracks"),
        pytest.param([[], [0], [1]], [False] * 3, id="no_track_of_two_states"),
        pytest.param([[0, 1], [2]], [True, True, False], id="two_states"),
        pytest.param([[1] * 500], [False, True, False], id="one_repeated_state"),
    ],
)
def test_only_states_with_a_context_get_a_vector(tracks, expected):
    arrays = [np.array(track, np.int32) for track in tracks]

    vectors, _ = train_skipgram(arrays, 3, np.random.default_rng(0))

    assert np.isfinite(vectors).all()
    assert vectors.any(axis=1).tolist() == expected


@pytest.mark.parametrize(
    "settings",
    [{"negatives": 100}, {"dimensions": 3}, {"dimensions": 1024}, {"window": 10_000}],
    ids=str,
)
def test_training_does_not_diverge_at_extreme_settings(settings):
    assert np.abs(train_on_ring(**settings)).max() < 20


@pytest.mark.parametrize("state", [-1, 2])
def test_state_out_of_range_is_rejected(state):
    with pytest.raises(ValueError, match="state_count is 2"):
        train_skipgram([np.array([0, state], np.int32)], 2, np.random.default_rng(0))


def test_interpreted_kernel_matches_compiled_kernel(tmp_path):
    script = (
        "import sys, numpy as np; from absrl.topology.skipgram import train_skipgram; "
        "tracks, rng = [np.arange(5, dtype=np.int32)], np.random.default_rng(0); "
        "np.save(sys.argv[1], train_skipgram(tracks, 5, rng, dimensions=4, epochs=1))"
    )
    path, environment = tmp_path / "vectors.npy", os.environ | {"NUMBA_DISABLE_JIT": "1"}
    subprocess.run([sys.executable, "-W", "error", "-c", script, path], env=environment, check=True)

    tracks, rng = [np.arange(5, dtype=np.int32)], np.random.default_rng(0)
    expected = train_skipgram(tracks, 5, rng, dimensions=4, epochs=1)
    np.testing.assert_allclose(np.load(path), expected, atol=1e-3)


def test_gensim_backend_is_self_contained_python_3_13():
    tree = ast.parse(Path(gensim_skipgram.__file__).read_text(), feature_version=(3, 13))

    modules = [node.module for node in ast.walk(tree) if isinstance(node, ast.ImportFrom)]
    modules += [node.names[0].name for node in ast.walk(tree) if isinstance(node, ast.Import)]

    packages = {module.partition(".")[0] for module in modules}
    assert packages - sys.stdlib_module_names == {"gensim", "numpy"}
