"""Climbing to the mode of one Dirichlet-multinomial, for rows that may carry weights.

With shares π ~ Dir(a) and a concentration c ~ Gamma(shape, rate), the log density of log α is

    Σ_terms w · log (c π_j)^(x) − Σ_totals w · log c^(n) + a Σ_j log π_j + shape log c − rate c.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from stickbreak.components.overdispersed_terms import (
    BEND,
    SLOPE,
    VALUE,
    Terms,
    collect_terms,
    fill_table,
)
from stickbreak.processes.compiled import Array, kernel, log_sum_exp


class SharePrior(NamedTuple):
    """Shares ~ Dir(alpha, ..., alpha), and their concentration ~ Gamma(shape, rate)."""

    alpha: float
    shape: float
    rate: float


@kernel
def term_weights(terms: Terms, row_weights: Array) -> Array:
    """Return, for each term, the total weight of the rows that have it."""
    weights = np.zeros(len(terms.counts))
    for row in range(len(row_weights)):
        if row_weights[row] > 0:
            weights[terms.total_term[row]] += row_weights[row]
            for entry in range(terms.row_start[row], terms.row_start[row + 1]):
                weights[terms.entry_term[entry]] += row_weights[row]
    return weights


@kernel
def sum_by_category(terms: Terms, weights: Array, table: Array, column: int, out: Array) -> float:
    """Add up a weighted column of the table for each category, and return that of the totals."""
    total = 0.0
    for cell in range(len(terms.cell_start) - 1):
        total = 0.0
        for t in range(terms.cell_start[cell], terms.cell_start[cell + 1]):
            total += weights[t] * table[t, column]
        if cell < len(out):
            out[cell] = total
    return total


@kernel
def _climb_shares(slopes: Array, bends: Array, alpha: float, log_shares: Array) -> None:
    """Make the shares proportional to a + slope, and go on a little towards Newton's step.

    The first maximises a lower bound. Newton's is longer by a factor of (a + slope) / (a + bend).
    """
    level = mass = 0.0
    for j in range(len(slopes)):
        weight = math.exp(log_shares[j]) * (alpha + slopes[j]) / (alpha + bends[j])
        level += weight * (math.log(alpha + slopes[j]) - log_shares[j])
        mass += weight
    for j in range(len(slopes)):
        step = math.log(alpha + slopes[j]) - log_shares[j] - level / mass
        further = step * (slopes[j] - bends[j]) / (alpha + bends[j])
        log_shares[j] += step + min(max(further, -0.3), 0.3)
    log_sum = log_sum_exp(log_shares)
    for j in range(len(slopes)):
        log_shares[j] -= log_sum


@kernel
def climb(
    terms: Terms,
    weights: Array,
    table: Array,
    prior: SharePrior,
    log_shares: Array,
    log_total: float,
) -> float:
    """Take one step uphill from the point that filled ``table``, and return the new log c.

    The concentration moves to the mode of the Gamma density with the same slope and curvature.
    """
    slopes, bends = np.empty(len(log_shares)), np.empty(len(log_shares))
    curvature = prior.shape - sum_by_category(terms, weights, table, BEND, bends)
    gradient = prior.shape - sum_by_category(terms, weights, table, SLOPE, slopes)
    gradient -= prior.rate * math.exp(log_total)
    for j in range(len(slopes)):
        curvature += bends[j]
        gradient += slopes[j]
    _climb_shares(slopes, bends, prior.alpha, log_shares)
    if curvature <= 0:
        return log_total + math.copysign(1.0, gradient)
    return log_total - math.log(min(max(1 - gradient / curvature, 1 / 3), 3.0))


@kernel
def find_mode(
    terms: Terms, weights: Array, prior: SharePrior, steps: int, log_shares: Array
) -> float:
    """Climb from about the rows' pooled shares until little changes, and return log c."""
    table, before = np.empty((len(terms.counts), 3)), np.empty(len(log_shares))
    for t in range(len(table)):
        table[t, SLOPE] = math.sqrt(terms.counts[t])
    sum_by_category(terms, weights, table, SLOPE, before)
    total = 0.0
    for size in before:
        total += prior.alpha + size
    for j in range(len(before)):
        log_shares[j] = math.log((prior.alpha + before[j]) / total)
    log_total = 3.0
    for _ in range(steps):
        fill_table(terms, log_shares, log_total, table)
        for j in range(len(before)):
            before[j] = log_shares[j]
        last, log_total = log_total, climb(terms, weights, table, prior, log_shares, log_total)
        change = abs(log_total - last)
        for j in range(len(before)):
            change += math.exp(before[j]) * abs(log_shares[j] - before[j])
        if change < 0.01:
            break
    return log_total


@kernel
def log_likelihood_and_bends(
    terms: Terms, weights: Array, log_shares: Array, log_total: float, bends: Array
) -> tuple[float, float]:
    """Fill each category's bend. Return the log likelihood, less its coefficients, and c's bend."""
    table = np.empty((len(terms.counts), 3))
    fill_table(terms, log_shares, log_total, table)
    value = -sum_by_category(terms, weights, table, VALUE, bends)
    for part in bends:
        value += part
    curvature = -sum_by_category(terms, weights, table, BEND, bends)
    for part in bends:
        curvature += part
    return value, curvature


class PooledMode(NamedTuple):
    """Where one Dirichlet-multinomial fits all rows best, which is where samplers start."""

    log_shares: Array
    log_total: float
    #: For each category, the number of independent observations that its counts are worth.
    information: Array


def pooled_mode(matrix: csr_array, alpha: float) -> PooledMode:
    """Return the approximate mode for a whole table, under a vague prior on the concentration."""
    terms = collect_terms(matrix)
    prior = SharePrior(alpha, 0.5, 0.5 / max(terms.counts[-1], 1.0))
    log_shares, information = np.empty((2, matrix.shape[1]))
    log_total = find_mode(terms, terms.repeats, prior, 40, log_shares)
    log_likelihood_and_bends(terms, terms.repeats, log_shares, log_total, information)
    return PooledMode(log_shares, log_total, information)
