"""Assertions with tolerances in Monte Carlo standard errors."""

import numpy as np
from arviz_stats.base import array_stats

LIMIT = 4.5


def mean_and_error(draws):
    """Return the mean and its standard error for draws shaped (chain, draw, ...)."""
    draws = np.asarray(draws, float)
    ess = array_stats.ess(draws, chain_axis=0, draw_axis=1, method="mean")
    return draws.mean(axis=(0, 1)), draws.std(axis=(0, 1)) / np.sqrt(ess)


def assert_mean(draws, expected, limit=LIMIT):
    """Assert that draws shaped (chain, draw, ...) have the expected mean."""
    mean, error = mean_and_error(draws)
    assert np.all(np.abs(mean - expected) <= limit * error + 1e-12), (mean, expected, error)


def assert_same_mean(first, second, limit=LIMIT):
    """Assert that two independent sets of draws, each (chain, draw, ...), share their mean."""
    (mean, error), (other, other_error) = mean_and_error(first), mean_and_error(second)
    tolerance = limit * np.hypot(error, other_error)
    assert np.all(np.abs(mean - other) <= tolerance + 1e-12), (mean, other, tolerance)
