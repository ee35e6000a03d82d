"""The exact law of the number of occupied tables.

P(k tables) = S(n, k) Π_{j<k} (α + j d) / (α)_n, where the generalised Stirling numbers obey
S(n + 1, k) = S(n, k − 1) + (n − k d) S(n, k).
"""

import math

import numpy as np

from stickbreak.errors import InputError
from stickbreak.limits import whole_number
from stickbreak.processes.arguments import Floats, as_customers, as_pitman_yor
from stickbreak.processes.compiled import Array, kernel, log_rising
from stickbreak.processes.priors import Gamma
from stickbreak.processes.restaurant import expected_tables

#: The right tail is cut where a count is this improbable.
NEGLIGIBLE = 1e-13
#: The most steps of the recurrence that one call takes: about a minute's work.
MAX_STEPS = 5e10


@kernel
def _stirling_ratios(n: int, discount: float, most: int) -> Array:
    """Return S(n, k + 1) / S(n, k) for k = 1, …, most − 1. Unlike S, these never overflow."""
    ratios, following = np.zeros(most), np.zeros(most)
    for seated in range(1, n):
        following[0] = (1 + (seated - 2 * discount) * ratios[0]) / (seated - discount)
        for i in range(min(seated, most) - 1):
            # With k = i + 2, these are S(seated + 1, k + 1) / S(seated, k) and the one before.
            upper = 1 + (seated - (i + 3) * discount) * ratios[i + 1]
            lower = 1 + (seated - (i + 2) * discount) * ratios[i]
            following[i + 1] = ratios[i] * upper / lower
        ratios, following = following, ratios
    return ratios[: most - 1]


def _quadrature(prior: Gamma, most: int) -> tuple[Floats, Floats]:
    """Return nodes and weights for averaging over α: the trapezoid rule in log α.

    The step resolves both the prior and P(k | α), whose width in log α is at least 1 / √k.
    The lowest node, where the law has reached its limit, takes all the mass below it.
    """
    from scipy.special import gammainccinv, gammaincinv

    high = max(gammainccinv(prior.shape, NEGLIGIBLE) / prior.rate, 1e-9)
    low = max(gammaincinv(prior.shape, NEGLIGIBLE) / prior.rate, 1e-10)
    step = 0.8 / math.sqrt(most + prior.shape + 4)
    alphas = np.exp(np.arange(math.log(min(low, high / 2)), math.log(high) + step, step))
    scaled = prior.rate * alphas
    weights = step * np.exp(prior.shape * np.log(scaled) - scaled - math.lgamma(prior.shape))
    weights[0] = max(1 - weights[1:].sum(), 0)
    return alphas, weights


def _first_counts(
    n: int, alpha: float | Gamma, discount: float, n_components: int | None, most: int
) -> Floats:
    """Return P(k tables) for k = 0, …, most."""
    alphas, weights = _quadrature(alpha, most) if isinstance(alpha, Gamma) else ([alpha], [1.0])
    if n * most * (len(alphas) if n_components else 1) > MAX_STEPS:
        raise InputError(
            f"The law of up to {most:,} tables among {n:,} customers is too large to compute. "
            "Lower max_tables, or use expected_tables or draw_restaurant."
        )
    pmf = np.zeros(most + 1)
    ratios, ratios_discount = np.empty(0), math.nan
    for node, weight in zip(alphas, weights, strict=True):
        a, d = as_pitman_yor(node, discount, n_components)
        if d != ratios_discount:
            ratios, ratios_discount = _stirling_ratios(n, d, most), d
        one_table = log_rising(1 - d, n - 1.0) - log_rising(a + 1, n - 1.0)
        steps = np.log(ratios) + np.log(a + d * np.arange(1, most))
        pmf[1:] += weight * np.exp(one_table + np.cumulative_sum(steps, include_initial=True))
    return pmf


def table_count_pmf(
    n: int,
    alpha: float | Gamma,
    *,
    discount: float = 0.0,
    n_components: int | None = None,
    max_tables: int | None = None,
) -> Floats:
    """Return the probability that ``n`` customers occupy k tables, indexed by k from 0.

    This is a mixture's prior on its number of clusters. Time grows as n × the largest k.

    Parameters
    ----------
    n : int
        The number of customers, or rows.
    alpha : float or Gamma
        The total concentration, or a prior over which to average it by quadrature.
    discount : float
        Pitman-Yor's d, from 0 to below 1.
    n_components : int, optional
        The K of a finite mixture with weights Dir(α/K).
    max_tables : int, optional
        Return just k = 0, …, max_tables. The entries are not renormalised. By default the
        result runs until the probabilities fall below 1e-13.

    Examples
    --------
    >>> table_count_pmf(3, alpha=1).round(3)
    array([0.   , 0.333, 0.5  , 0.167])
    """
    n = as_customers(n)
    typical = alpha.mean if isinstance(alpha, Gamma) else alpha
    as_pitman_yor(typical, discount, n_components)
    possible = min(n, n_components or n)
    if max_tables is not None:
        max_tables = whole_number("max_tables", max_tables)
        most = min(max_tables, possible)
        pmf = _first_counts(n, alpha, discount, n_components, most) if n else np.ones(1)
        return np.pad(pmf, (0, max_tables - most))
    if n == 0:
        return np.ones(1)
    most = 32 + 2 * int(expected_tables(n, typical, discount=discount, n_components=n_components))
    while True:
        pmf = _first_counts(n, alpha, discount, n_components, min(most, possible))
        if most >= possible or (pmf[-1] < NEGLIGIBLE and pmf.sum() > 1 - 1e-4):
            return pmf[: np.flatnonzero(pmf >= NEGLIGIBLE)[-1] + 1]
        most *= 2
