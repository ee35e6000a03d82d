"""The update of a concentration, shared by every Gibbs sampler.

With the weights integrated out, the likelihood of a concentration a is always a product of
rising factorials, x^(n) = Γ(x + n) / Γ(x):

    log p(counts | a) = Σ_t  power_t · log (scale_t · a + offset_t)^(count_t).

A sampler describes its own likelihood as a table of such terms, one row of
(power, scale, offset, count) each. A Dirichlet process with K clusters among N rows has
a^K / a^(N), which is the two rows (K, 1, 0, 1) and (−1, 1, 0, N).
"""

import math

import numpy as np

from stickbreak.processes.compiled import Array, kernel, log_rising

#: A learned concentration stays within exp(±LOG_RANGE), where no kernel under- or overflows.
LOG_RANGE = 50.0


@kernel
def set_term(
    terms: Array, row: int, power: float, scale: float, offset: float, count: float
) -> None:
    """Write one row of a table of terms."""
    terms[row, 0] = power
    terms[row, 1] = scale
    terms[row, 2] = offset
    terms[row, 3] = count


@kernel
def log_terms(concentration: float, terms: Array) -> float:
    """Return the log likelihood that a table of terms describes."""
    total = 0.0
    for t in range(len(terms)):
        total += terms[t, 0] * log_rising(terms[t, 1] * concentration + terms[t, 2], terms[t, 3])
    return total


@kernel
def _log_posterior(log_value: float, terms: Array, shape: float, rate: float) -> float:
    """Return the log density of log a, up to a constant, under a ~ Gamma(shape, rate)."""
    if abs(log_value) > LOG_RANGE:
        return -math.inf
    value = math.exp(log_value)
    return shape * log_value - rate * value + log_terms(value, terms)


@kernel
def update_concentration(
    rng: np.random.Generator, current: float, terms: Array, shape: float, rate: float
) -> float:
    """Return the next value of a concentration with a Gamma(shape, rate) prior.

    One slice-sampling step on log a, with stepping out and shrinkage (Neal 2003).
    """
    start = min(max(math.log(current), -LOG_RANGE), LOG_RANGE)
    height = _log_posterior(start, terms, shape, rate) - rng.standard_exponential()
    low = start - rng.random()
    high = low + 1
    while _log_posterior(low, terms, shape, rate) > height:
        low -= 1
    while _log_posterior(high, terms, shape, rate) > height:
        high += 1
    while high - low > 1e-12:
        proposal = low + (high - low) * rng.random()
        if _log_posterior(proposal, terms, shape, rate) >= height:
            return math.exp(proposal)
        if proposal < start:
            low = proposal
        else:
            high = proposal
    return current
