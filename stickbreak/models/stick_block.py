"""Stick-breaking weights for PyMC models, in log space."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from stickbreak.errors import InputError
from stickbreak.limits import whole_number
from stickbreak.processes.arguments import as_pitman_yor
from stickbreak.processes.dirichlet_block import log_dirichlet


def log_stick_breaking(
    name: str,
    alpha: Any,
    discount: Any = 0.0,
    *,
    n_sticks: int | None = None,
    dims: str | None = None,
) -> Any:
    """Add the log weights of a truncated Dirichlet or Pitman-Yor process to the current model.

    The weights are w_k = v_k Π_{j<k} (1 − v_j), with v_k ~ Beta(1 − d, α + k d). The last takes
    all that is left, so they sum to 1. With no discount, log(1 − v) is sampled as
    −Exponential(1) / α, which spares NUTS the funnel between α and the sticks.

    Parameters
    ----------
    name
        The variable's name. The free variable behind it is ``<name>_breaks``.
    alpha, discount
        Numbers or scalar random variables, with 0 ≤ discount < 1 and alpha > −discount.
    n_sticks, dims
        The number of weights, or the name of a dimension of that length.

    Examples
    --------
    >>> with pm.Model():
    ...     log_weights = log_stick_breaking("log_weights", pm.Gamma("alpha", 1, 1), n_sticks=20)
    """
    if (n_sticks is None) == (dims is None):
        raise InputError("Give either n_sticks or dims, to say how many weights there are.")
    if dims is not None:
        lengths = pm.modelcontext(None).dim_lengths
        if dims not in lengths:
            raise InputError(f"dims={dims!r} is not among the model's dimensions, {list(lengths)}.")
        n_sticks = int(lengths[dims].eval())
    n_breaks = whole_number("n_sticks", n_sticks) - 1
    is_random = isinstance(discount, pt.TensorVariable)
    as_pitman_yor(
        1.0 if is_random or isinstance(alpha, pt.TensorVariable) else alpha,
        0.0 if is_random else discount,
    )
    if n_breaks == 0:
        return pm.Deterministic(name, pt.zeros(1), dims=dims)
    if is_random or discount > 0:
        rests = alpha + discount * np.arange(1.0, n_breaks + 1)
        shapes = pt.stack([(1 - discount) * np.ones(n_breaks), rests], axis=1)
        halves = log_dirichlet(f"{name}_breaks", shapes)
        log_fractions, log_rests = halves[:, 0], halves[:, 1]
    else:
        log_rests = -pm.Exponential(f"{name}_breaks", 1.0, shape=n_breaks) / alpha
        log_fractions = pt.log1mexp(log_rests)
    left = pt.concatenate([[0.0], pt.cumsum(log_rests)])
    return pm.Deterministic(name, left + pt.concatenate([log_fractions, [0.0]]), dims=dims)
