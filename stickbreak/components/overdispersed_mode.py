"""Climbing to the mode of one Dirichlet-multinomial, for rows that may carry weights.

With shares π ~ Dir(a) and a concentration c ~ Gamma(shape, rate), the log density of log α is

    Σ_terms w · log (c π_j)^(x) − Σ_totals w · log c^(n) + a Σ_j log π_j + shape log c − rate c.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from stickbreak.components.overdispersed_terms import BEND, SLOPE, Terms, collect_terms, fill_table
from stickbreak.processes.compiled import Array, kernel


class SharePrior(NamedTuple):
    """Shares ~ Dir(alpha, ..., alpha), and their concentration ~ Gamma(shape, rate)."""

    alpha: float
    shape: float
    rate: float


@kernel
def term_weights(terms: Terms, row_weights: Array) -> Array:
    """Return, for each term, the total weight of the rows that have it."""
    weights = np.zeros(len(terms.count))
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
def climb(
    terms: Terms,
    weights: Array,
    table: Array,
    prior: SharePrior,
    log_shares: Array,
    log_total: float,
) -> float:
    """Take one step uphill from the point that filled ``table``, and return the new log c.

    The shares become proportional to a + Σ w · slope, which maximises a lower bound. The
    concentration moves to the mode of the Gamma density with the same slope and curvature.
    """
    sums = np.empty(len(log_shares))
    curvature = prior.shape - sum_by_category(terms, weights, table, BEND, sums)
    for bend in sums:
        curvature += bend
    gradient = prior.shape - prior.rate * math.exp(log_total)
    gradient -= sum_by_category(terms, weights, table, SLOPE, sums)
    tables = 0.0
    for slope in sums:
        gradient += slope
        tables += prior.alpha + slope
    for j in range(len(sums)):
        log_shares[j] = math.log((prior.alpha + sums[j]) / tables)
    if curvature <= 0:
        return log_total + math.copysign(1.0, gradient)
    return log_total - math.log(min(max(1 - gradient / curvature, 1 / 3), 3.0))


@kernel
def find_mode(
    terms: Terms, weights: Array, prior: SharePrior, steps: int, log_shares: Array, table: Array
) -> float:
    """Climb from the rows' pooled shares, fill ``table`` at the end point, and return its log c."""
    for t in range(len(table)):
        table[t, SLOPE] = math.log2(1 + terms.count[t])
        table[t, BEND] = 0.0
    climb(terms, weights, table, prior, log_shares, 0.0)
    log_total = 3.0
    fill_table(terms, log_shares, log_total, table)
    for _ in range(steps):
        log_total = climb(terms, weights, table, prior, log_shares, log_total)
        fill_table(terms, log_shares, log_total, table)
    return log_total


class PooledMode(NamedTuple):
    """Where one Dirichlet-multinomial fits all rows best, which is where samplers start."""

    log_shares: Array
    log_total: float
    #: For each category, the number of independent observations that its counts are worth.
    information: Array


def pooled_mode(matrix: csr_array, alpha: float) -> PooledMode:
    """Return the approximate mode for a whole table, under a vague prior on the concentration."""
    terms = collect_terms(matrix)
    prior = SharePrior(alpha, 0.5, 0.5 / max(terms.count[-1], 1.0))
    log_shares, information = np.empty((2, matrix.shape[1]))
    table = np.empty((len(terms.count), 3))
    log_total = find_mode(terms, terms.repeats, prior, 40, log_shares, table)
    sum_by_category(terms, terms.repeats, table, BEND, information)
    return PooledMode(log_shares, log_total, information)
