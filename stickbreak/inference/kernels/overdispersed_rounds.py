"""Quick rounds of exact moves among the occupied community types.

Rows that are alike hold each other in a type, so a group of them takes many rounds to cross over.
A round here evaluates each term once for each type, and both of its moves overshoot on purpose.
It neither opens nor closes a type, and leaves far tails to the slice sampler of `update_cluster`.
"""

import math

import numpy as np

from stickbreak.components.operations import inner
from stickbreak.components.overdispersed_mode import SharePrior
from stickbreak.components.overdispersed_terms import (
    BEND,
    SLOPE,
    VALUE,
    Terms,
    fill_rising,
    fill_table,
    fill_totals,
)
from stickbreak.components.overdispersed_update import draw_rate
from stickbreak.processes.compiled import Array, draw_log_gamma, kernel, log_sum_exp, pick

#: The correlation between a parameter and its proposal (Adler's over-relaxation).
_OVERSHOOT = -0.85


@inner
def _sum_cell(first: int, last: int, weights: Array, table: Array) -> tuple[float, float, float]:
    value = slope = bend = 0.0
    for t in range(np.uintp(first), np.uintp(last)):
        value += weights[t] * table[t, VALUE]
        slope += weights[t] * table[t, SLOPE]
        bend += weights[t] * table[t, BEND]
    return value, slope, bend


@inner
def _proposal(prior: float, slope: float, bend: float, pull: float) -> tuple[float, float]:
    """Return the mean and sd of (α' / α)^⅓, where ``pull`` is rate × α.

    The Gamma with the slope and curvature of α's density has a nearly normal cube root.
    """
    shape = prior + bend
    root = math.exp(math.log(shape / max(pull - slope + bend, 0.05 * pull)) / 3)
    mean, sd = root * (1 - 1 / (9 * shape)), root / (3 * math.sqrt(shape))
    return mean + _OVERSHOOT * (1 - mean), sd * math.sqrt(1 - _OVERSHOOT**2)


@inner
def _move_type(
    rng: np.random.Generator,
    terms: Terms,
    prior: SharePrior,
    weights: Array,
    log_alpha: Array,
    table: Array,
    trial: Array,
) -> None:
    """Take a Metropolis-Hastings step on each α_j of one type, and keep its ``table`` current.

    The density of log α_j is α_j^a exp(−rate α_j) c^(shape − J a) times its own terms.
    """
    count, start = terms.counts, terms.cell_start
    total = math.exp(log_sum_exp(log_alpha))
    rate = draw_rate(rng, terms, weights, total, prior.rate)
    log_rate, power = math.log(rate), prior.shape - len(log_alpha) * prior.alpha
    for j in range(len(log_alpha)):
        first, last, alpha = start[j], start[j + 1], math.exp(log_alpha[j])
        value, slope, bend = _sum_cell(first, last, weights, table)
        if bend == 0:
            log_new, log_odds = draw_log_gamma(rng, prior.alpha) - log_rate, 0.0
            new = math.exp(log_new)
            fill_rising(log_new, count, first, last, trial)
        else:
            mean, sd = _proposal(prior.alpha, slope, bend, rate * alpha)
            noise = rng.standard_normal()
            root = mean + sd * noise
            if not root > 0:
                continue
            shift = 3 * math.log(root)
            log_new, new = log_alpha[j] + shift, alpha * root**3
            fill_rising(log_new, count, first, last, trial)
            new_value, new_slope, new_bend = _sum_cell(first, last, weights, trial)
            back, back_sd = _proposal(prior.alpha, new_slope, new_bend, rate * new)
            log_odds = new_value - value + (prior.alpha - 2 / 3) * shift - rate * (new - alpha)
            log_odds += math.log(sd / back_sd) + (noise**2 - ((1 / root - back) / back_sd) ** 2) / 2
        new_total = max(total - alpha, 0.0) + new
        if log_odds + power * math.log(new_total / total) > -rng.standard_exponential():
            log_alpha[j], total = log_new, new_total
            for t in range(np.uintp(first), np.uintp(last)):
                for column in range(3):
                    table[t, column] = trial[t, column]
    fill_totals(terms, log_sum_exp(log_alpha), table)


@inner
def _count_row(terms: Terms, row: int, change: float, weights: Array) -> None:
    weights[terms.total_term[row]] += change
    for entry in range(terms.row_start[row], terms.row_start[row + 1]):
        weights[terms.entry_term[entry]] += change


@inner
def _move_rows(
    rng: np.random.Generator,
    terms: Terms,
    discount: float,
    labels: Array,
    sizes: Array,
    weights: Array,
    tables: Array,
    chances: Array,
) -> int:
    """Offer each row another type, with p_k ∝ (n_k − d) f(row | k), and count those that move.

    It moves with probability (1 − p_own) / (1 − p_k), which is more often than under Gibbs (Liu
    1996). A row that is alone in its type stays.
    """
    moves = 0
    row_start, entry_term, total_term = terms.row_start, terms.entry_term, terms.total_term
    for row in range(len(labels)):
        own = labels[row]
        if sizes[own] == 1:
            continue
        best = -math.inf
        for k in range(len(sizes)):
            values = tables[k]
            log_density = -values[total_term[row], VALUE]
            for entry in range(np.uintp(row_start[row]), np.uintp(row_start[row + 1])):
                log_density += values[np.uintp(entry_term[entry]), VALUE]
            chances[k], best = log_density, max(best, log_density)
        for k in range(len(sizes)):
            chances[k] = (sizes[k] - (k == own) - discount) * math.exp(chances[k] - best)
        stay, chances[own] = chances[own], 0.0
        leave, k = chances.sum(), pick(chances, len(sizes), rng.random())
        if rng.random() * (stay + (leave - chances[k])) < leave:
            labels[row] = k
            sizes[own] -= 1
            sizes[k] += 1
            _count_row(terms, row, -1.0, weights[own])
            _count_row(terms, row, 1.0, weights[k])
            moves += 1
    return moves


@kernel
def quick_rounds(
    rng: np.random.Generator,
    terms: Terms,
    prior: SharePrior,
    discount: float,
    labels: Array,
    sizes: Array,
    log_alpha: Array,
    rounds: int,
) -> int:
    """Move ``labels``, ``sizes`` and ``log_alpha`` (type, category) in place. Count rows moved."""
    weights, trial = np.zeros((len(sizes), len(terms.counts))), np.empty((len(terms.counts), 3))
    tables, moves = np.empty((len(sizes), len(terms.counts), 3)), 0
    chances = np.empty(len(sizes))
    for row in range(len(labels)):
        _count_row(terms, row, 1.0, weights[labels[row]])
    for k in range(len(sizes)):
        fill_table(terms, log_alpha[k], 0.0, tables[k])
    for _ in range(rounds):
        for k in range(len(sizes)):
            _move_type(rng, terms, prior, weights[k], log_alpha[k], tables[k], trial)
        moves += _move_rows(rng, terms, discount, labels, sizes, weights, tables, chances)
    return moves
