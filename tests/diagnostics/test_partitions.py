from itertools import product

import numpy as np
import pytest
from scipy.stats import entropy
from sklearn.metrics import mutual_info_score

from stickbreak.diagnostics.partitions import distances, overlaps, prune, representative


def mean_distance(draws, labels):
    ones = np.ones(len(labels), int)
    return distances(overlaps(draws, labels, ones, (draws.max() + 1, labels.max() + 1))).mean()


def noisy_draws(rng, truth, noise, count):
    draws = np.tile(truth, (count, 1))
    draws = np.where(rng.random(draws.shape) < noise, rng.integers(4, size=draws.shape), draws)
    return np.array([rng.permutation(4)[draw] for draw in draws])


def test_distance_is_the_variation_of_information():
    a, b = np.random.default_rng(0).integers(4, size=(2, 50))
    expected = entropy(np.bincount(a)) + entropy(np.bincount(b)) - 2 * mutual_info_score(a, b)
    assert mean_distance(a[None], b) == pytest.approx(expected)


@pytest.mark.parametrize("noise", [0.1, 0.3, 0.5, 0.7, 1.0])
def test_search_reaches_the_best_of_all_partitions(noise):
    draws = noisy_draws(np.random.default_rng(1), np.array([0, 0, 0, 1, 1, 2]), noise, 60)
    every = [
        np.array(labels)
        for labels in product(*(range(i + 1) for i in range(6)))
        if all(labels[i] <= max(labels[:i]) + 1 for i in range(1, 6))
    ]
    assert len(every) == 203
    least = min(mean_distance(draws, labels) for labels in every)
    assert mean_distance(draws, representative(draws, np.ones(6, int))) == pytest.approx(least)


def test_clusters_are_numbered_by_the_rows_they_stand_for():
    truth = np.repeat([0, 1, 2], [30, 20, 10])
    draws = noisy_draws(np.random.default_rng(2), truth, 0.05, 100)
    np.testing.assert_array_equal(representative(draws, np.ones(60, int)), truth)
    np.testing.assert_array_equal(representative(draws, np.array([1, 2, 5])[truth]), 2 - truth)


def test_a_torn_row_joins_its_likeliest_cluster_and_an_outlier_stays_alone():
    truth, ones = np.repeat([0, 1, 2, 3], [30, 20, 10, 1]), np.ones(62, int)
    torn = np.repeat([0, 1, 2], [30, 42, 28])
    draws = np.column_stack([np.tile(truth, (100, 1)), torn])
    labels = representative(draws, ones)
    assert np.bincount(labels).tolist() == [30, 20, 10, 1, 1]
    np.testing.assert_array_equal(prune(draws, ones, labels, np.inf), [*truth, 1])
    assert prune(draws, ones, labels, 3).max() == 2
