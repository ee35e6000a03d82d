"""Intervals for topic probabilities, also when memory allowed only a few draws to be kept."""

import numpy as np
import pandas as pd
from scipy.special import betaincinv

from stickbreak.processes.compiled import Array
from stickbreak.results.summaries import tails

#: With fewer kept draws than this, their quantiles are too rough to use.
ENOUGH_DRAWS = 200


def intervals(mean: Array, variance: Array, draws: Array, ci_prob: float) -> dict[str, Array]:
    """Return the mean, sd and interval of probabilities shaped (group, item).

    Given enough ``draws`` (draw, group, item), these are their quantiles. Otherwise they come from
    a Beta approximation. ``variance`` is the variance given the tokens' assignments; it is
    widened by the factor by which the draws of the whole group scatter more than that.
    """
    levels = tails(ci_prob)
    if len(draws) >= ENOUGH_DRAWS:
        lower, upper = np.quantile(draws.astype(float), levels, axis=0)
        return {"mean": mean, "sd": draws.std(axis=0, dtype=float), "lower": lower, "upper": upper}
    spread = np.maximum(mean * (1 - mean), 1e-300)
    variance = np.maximum(variance, 1e-15 * spread)
    excess = np.square(draws - mean).mean(axis=0).sum(axis=1) / variance.sum(axis=1)
    variance = np.minimum(variance * np.maximum(excess, 1)[:, None], 0.99 * spread)
    total = spread / variance - 1
    shapes = np.maximum([mean * total, (1 - mean) * total], 1e-300)
    lower, upper = (betaincinv(*shapes, level) for level in levels)
    return {"mean": mean, "sd": np.sqrt(variance), "lower": lower, "upper": upper}


def beta_variance(mean: Array, total: Array) -> Array:
    """Return the variance of one part of a Dirichlet with this mean and total concentration."""
    return mean * (1 - mean) / (total + 1)


def long_table(columns: dict[str, Array], **levels: pd.Index) -> pd.DataFrame:
    """Return two-dimensional arrays as the columns of a table with both axes as its index."""
    outer, inner = levels.values()
    codes = np.indices((len(outer), len(inner))).reshape(2, -1)
    index = pd.MultiIndex([outer, inner], codes, names=list(levels))
    return pd.DataFrame({name: np.ravel(values) for name, values in columns.items()}, index)
