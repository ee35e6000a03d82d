"""Stick-breaking: the weights of a Dirichlet or Pitman-Yor process, in size-biased order."""

import math

import numpy as np
from numpy.typing import ArrayLike

from stickbreak.limits import require_memory, whole_number
from stickbreak.processes.arguments import (
    Floats,
    Seed,
    Size,
    as_floats,
    as_pitman_yor,
    as_shape,
    require_all,
)
from stickbreak.processes.dirichlet import draw_dirichlet


def _log_weights(log_fractions: Floats, log_rests: Floats) -> Floats:
    """Return log w_k = log v_k + Σ_{j<k} log(1 − v_j), and the log leftover last."""
    log_weights = np.cumulative_sum(log_rests, axis=-1, include_initial=True)
    log_weights[..., :-1] += log_fractions
    return log_weights


def stick_weights(fractions: ArrayLike) -> Floats:
    """Break each fraction v_k off what is left of a unit stick: w_k = v_k Π_{j<k} (1 − v_j).

    The result has one more entry than ``fractions`` on its last axis: the leftover.

    Examples
    --------
    >>> stick_weights([0.5, 0.5, 0.2])
    array([0.5 , 0.25, 0.05, 0.2 ])
    """
    fractions = as_floats("fractions", fractions)
    require_all("fractions", fractions, (fractions >= 0) & (fractions <= 1), "from 0 to 1")
    with np.errstate(divide="ignore"):
        return np.exp(_log_weights(np.log(fractions), np.log1p(-fractions)))


def break_parameters(n_breaks: int, alpha: float, discount: float) -> Floats:
    """Return the Beta parameters (1 − d, α + k d) of breaks k = 1, …, n_breaks, one row each."""
    alpha, discount = as_pitman_yor(alpha, discount)
    n_breaks = whole_number("n_breaks", n_breaks, 0)
    require_memory(48 * n_breaks, "The stick", "Lower n_breaks.")
    rests = alpha + discount * np.arange(1, n_breaks + 1)
    return np.column_stack([np.full(n_breaks, 1 - discount), rests])


def draw_sticks(
    n_breaks: int,
    alpha: float,
    size: Size = None,
    *,
    discount: float = 0.0,
    log: bool = False,
    random_seed: Seed = None,
) -> Floats:
    """Draw the first weights of the process, breaking off v_k ~ Beta(1 − d, α + k d).

    Parameters
    ----------
    n_breaks : int
        How many pieces to break off.
    alpha : float
        The total concentration. Larger values give more and smaller pieces.
    size : int or tuple of int, optional
        How many sticks to break.
    discount : float
        Pitman-Yor's d, from 0 to below 1.
    log : bool
        Return log weights, which stay finite where the weights round to zero.
    random_seed : int or numpy.random.Generator, optional

    Returns
    -------
    array of shape ``(*size, n_breaks + 1)``
        The pieces and then the leftover, so that each stick sums to 1.
    """
    parameters = break_parameters(n_breaks, alpha, discount)
    require_memory(32 * n_breaks * math.prod(as_shape(size)), "The sticks", "Lower size.")
    halves = draw_dirichlet(parameters, size, log=True, random_seed=random_seed)
    log_weights = _log_weights(halves[..., 0], halves[..., 1])
    return log_weights if log else np.exp(log_weights)


def expected_leftover(n_breaks: int, alpha: float, *, discount: float = 0.0) -> float:
    """Return the mean length left after ``n_breaks``: (α / (α + 1))^n_breaks with no discount."""
    broken, rest = break_parameters(n_breaks, alpha, discount).T
    return math.exp(-np.log1p(broken / rest).sum())
