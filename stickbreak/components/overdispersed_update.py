"""The MCMC step on one cluster's shares and concentration, given its rows.

In terms of α = c π, the prior is Π α_j^(a − 1) · c^(shape − J a) · exp(−rate c). A latent
q_i ~ Beta(c, n_i) for each row turns 1 / c^(n_i) into q_i^c, which leaves each α_j a density that
only its own counts enter. Each is slice sampled, and then c is, with the shares held and q
integrated out again. The cost follows the distinct counts, however large they are.
"""

import math
from typing import NamedTuple

import numpy as np

from stickbreak.components.overdispersed_mode import SharePrior
from stickbreak.components.overdispersed_terms import VALUE, Terms, fill_rising
from stickbreak.processes.compiled import Array, draw_log_gamma, kernel, log_sum_exp


class _Cells(NamedTuple):
    """One cluster's own terms. Those of the row totals are last, with negative weights."""

    start: Array
    counts: Array
    weight: Array
    log_alpha: Array
    table: Array


@kernel
def _own_cells(terms: Terms, weights: Array) -> _Cells:
    n_cells = len(terms.cell_start) - 1
    start = np.zeros(n_cells + 1, np.int64)
    count, weight = np.empty(len(weights)), np.empty(len(weights))
    kept = 0
    for cell in range(n_cells):
        for t in range(terms.cell_start[cell], terms.cell_start[cell + 1]):
            if weights[t] > 0 and terms.counts[t] > 0:
                count[kept] = terms.counts[t]
                weight[kept] = weights[t] if cell < n_cells - 1 else -weights[t]
                kept += 1
        start[cell + 1] = kept
    return _Cells(start, count, weight, np.empty(n_cells), np.empty((kept, 3)))


@kernel
def _log_density(cells: _Cells, first: int, last: int, shift: float, factors: tuple) -> float:
    """Return the log density of adding ``shift`` to log α in the cells from first to last.

    With x the last cell's α, their terms are multiplied by x^shape e^(−rate x) (x + rest)^power.
    """
    shape, log_rate, power, log_rest = factors
    log_x = cells.log_alpha[last - 1] + shift
    value = shape * log_x - math.exp(log_rate + log_x) + power * np.logaddexp(log_x, log_rest)
    for cell in range(first, last):
        begin, end = cells.start[cell], cells.start[cell + 1]
        fill_rising(cells.log_alpha[cell] + shift, cells.counts, begin, end, cells.table)
        for t in range(begin, end):
            value += cells.weight[t] * cells.table[t, VALUE]
    return value


@kernel
def _slice_shift(
    rng: np.random.Generator, cells: _Cells, first: int, last: int, width: float, factors: tuple
) -> float:
    """Draw a shift by shrinking a randomly placed interval of the given width (Neal 2003)."""
    height = _log_density(cells, first, last, 0.0, factors) - rng.standard_exponential()
    low = -width * rng.random()
    high = low + width
    while high - low > 1e-12:
        shift = low + (high - low) * rng.random()
        if _log_density(cells, first, last, shift, factors) >= height:
            return shift
        if shift < 0:
            low = shift
        else:
            high = shift
    return 0.0


@kernel
def draw_rate(
    rng: np.random.Generator, terms: Terms, weights: Array, total: float, rate: float
) -> float:
    """Return rate − Σ log q_i, for a fresh q_i ~ Beta(total, n_i) for each row."""
    for t in range(terms.cell_start[-2], terms.cell_start[-1]):
        for _ in range(int(weights[t]) if terms.counts[t] > 0 else 0):
            log_odds = draw_log_gamma(rng, terms.counts[t]) - draw_log_gamma(rng, total)
            rate += np.logaddexp(0.0, log_odds)
    return rate


@kernel
def update_cluster(
    rng: np.random.Generator,
    terms: Terms,
    weights: Array,
    prior: SharePrior,
    log_shares: Array,
    log_total: float,
) -> float:
    """Move the shares in place and return the next log c. ``weights`` counts its terms."""
    n = len(log_shares)
    cells = _own_cells(terms, weights)
    log_alpha = cells.log_alpha
    log_rate = math.log(draw_rate(rng, terms, weights, math.exp(log_total), prior.rate))
    # The other categories' sum is built from both sides, since subtracting α_j from c can cancel.
    later = np.full(n + 1, -np.inf)
    for j in range(n - 1, -1, -1):
        log_alpha[j] = log_total + log_shares[j]
        later[j] = np.logaddexp(log_alpha[j], later[j + 1])
    earlier = -np.inf
    for j in range(n):
        seen = prior.alpha
        for t in range(cells.start[j], cells.start[j + 1]):
            seen += cells.weight[t]
        factors = (
            prior.alpha,
            log_rate,
            prior.shape - n * prior.alpha,
            np.logaddexp(earlier, later[j + 1]),
        )
        log_alpha[j] += _slice_shift(rng, cells, j, j + 1, 6 / min(seen, math.sqrt(seen)), factors)
        earlier = np.logaddexp(earlier, log_alpha[j])
    log_alpha[n] = log_sum_exp(log_alpha[:n])
    for j in range(n):
        log_shares[j] = log_alpha[j] - log_alpha[n]
    width = 0.5 + 8 / math.sqrt(1 + cells.start[n])
    factors = prior.shape, math.log(prior.rate), 0.0, 0.0
    return log_alpha[n] + _slice_shift(rng, cells, 0, n + 1, width, factors)
