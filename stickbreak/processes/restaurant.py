"""The Chinese restaurant: who sits with whom under a Dirichlet or Pitman-Yor process.

Throughout, ``alpha`` is a total concentration. A ``discount`` above zero gives Pitman-Yor, and
``n_components`` gives the finite mixture with weights Dir(α/K, …, α/K), for which d = −α/K.
"""

import math

import numpy as np
from numpy.typing import ArrayLike, NDArray

from stickbreak.errors import InputError
from stickbreak.limits import require_memory
from stickbreak.processes.arguments import (
    Floats,
    Seed,
    Size,
    as_customers,
    as_floats,
    as_pitman_yor,
    as_shape,
    is_count,
    require_all,
)
from stickbreak.processes.compiled import Array, kernel, log_rising


def _as_sizes(sizes: ArrayLike) -> Floats:
    array = as_floats("sizes", sizes)
    if array.ndim != 1:
        raise InputError(f"sizes must hold one number per table, not have shape {array.shape}.")
    require_all("sizes", array, is_count(array) & (array > 0), "whole numbers of at least 1")
    return array


def seating_probabilities(
    sizes: ArrayLike, alpha: float, *, discount: float = 0.0, n_components: int | None = None
) -> Floats:
    """Return the next customer's chance of each occupied table and, last, of a new one.

    With N seated at k tables, table j has (N_j − d) / (N + α) and a new one (α + k d) / (N + α).

    Parameters
    ----------
    sizes : sequence of int
        The customers at each occupied table.
    alpha : float
        The total concentration.
    discount : float
        Pitman-Yor's d, from 0 to below 1.
    n_components : int, optional
        The K of a finite mixture with weights Dir(α/K).

    Examples
    --------
    >>> seating_probabilities([3, 2, 2], alpha=1)
    array([0.375, 0.25 , 0.25 , 0.125])
    """
    alpha, discount = as_pitman_yor(alpha, discount, n_components)
    sizes = _as_sizes(sizes)
    if n_components is not None and len(sizes) > n_components:
        raise InputError(f"{len(sizes)} tables are occupied, but n_components is {n_components}.")
    if len(sizes) == 0:
        return np.ones(1)
    new = 0.0 if len(sizes) == n_components else alpha + len(sizes) * discount
    return np.append(sizes - discount, new) / (sizes.sum() + alpha)


@kernel
def partition_log_law(sizes: Array, alpha: float, discount: float) -> float:
    """The compiled form of :func:`partition_log_probability`, for validated arguments."""
    value, n = 0.0, 0.0
    for j in range(len(sizes)):
        if j > 0:
            value += math.log(alpha + j * discount)
        value += log_rising(1 - discount, sizes[j] - 1)
        n += sizes[j]
    return value - log_rising(alpha + 1, max(n - 1, 0.0))


def partition_log_probability(
    sizes: ArrayLike, alpha: float, *, discount: float = 0.0, n_components: int | None = None
) -> float:
    """Return the log probability of one particular partition whose tables have these sizes.

    It is Π_{j<k} (α + j d) Π_j (1 − d)_(N_j − 1) / (α)_N, where (x)_n is the rising factorial.
    The order of arrival does not matter. Arguments are as in :func:`seating_probabilities`.
    """
    alpha, discount = as_pitman_yor(alpha, discount, n_components)
    sizes = _as_sizes(sizes)
    if n_components is not None and len(sizes) > n_components:
        return -math.inf
    return partition_log_law(sizes.copy(), alpha, discount)


@kernel
def _expected_tables(n: int, alpha: float, discount: float) -> float:
    tables = min(1.0, n)
    for seated in range(1, n):
        tables += (alpha + discount * tables) / (alpha + seated)
    return tables


def expected_tables(
    n: int, alpha: float, *, discount: float = 0.0, n_components: int | None = None
) -> float:
    """Return the mean number of tables that ``n`` customers occupy.

    It grows like α log n, and like n^d under Pitman-Yor. Other arguments are as in
    :func:`seating_probabilities`.

    Examples
    --------
    >>> round(expected_tables(100, alpha=1), 5)
    5.18738
    """
    return _expected_tables(as_customers(n), *as_pitman_yor(alpha, discount, n_components))


@kernel
def _seat(rng: np.random.Generator, alpha: float, discount: float, limit: int, out: Array) -> None:
    """Fill each row of ``out`` with a seating, at constant cost a customer.

    A table's weight N_j − d is split into 1 for each customer who joined it and 1 − d for the
    one who opened it, so both parts are a uniform choice from a list.
    """
    joined = np.empty(out.shape[1], np.int64)
    for row in range(len(out)):
        n_tables = 0
        for i in range(out.shape[1]):
            n_joined = i - n_tables
            point = rng.random() * (i + alpha)
            if i == 0 or (point >= i - n_tables * discount and n_tables < limit):
                out[row, i] = n_tables
                n_tables += 1
                continue
            if point < n_joined:
                table = joined[int(point)]
            else:
                table = min(int((point - n_joined) / (1 - discount)), n_tables - 1)
            out[row, i] = joined[n_joined] = table


def draw_restaurant(
    n: int,
    alpha: float,
    size: Size = None,
    *,
    discount: float = 0.0,
    n_components: int | None = None,
    random_seed: Seed = None,
) -> NDArray[np.int64]:
    """Seat ``n`` customers in turn, and return each one's table.

    Tables are numbered from 0 in the order they open. The result has shape ``(*size, n)``.
    Other arguments are as in :func:`seating_probabilities`.
    """
    alpha, discount = as_pitman_yor(alpha, discount, n_components)
    n, batch = as_customers(n), as_shape(size)
    n_seatings = math.prod(batch)
    require_memory(8 * n * (n_seatings + 1), "The seating", "Lower n or size.")
    out = np.empty((n_seatings, n), np.int64)
    _seat(np.random.default_rng(random_seed), alpha, discount, min(n, n_components or n), out)
    return out.reshape(*batch, n)
