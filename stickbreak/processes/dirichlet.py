"""The Dirichlet distribution and the Dirichlet-multinomial.

``alpha`` holds one pseudo-count per category on its last axis. Earlier axes are a batch.
"""

import math

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from stickbreak.errors import InputError
from stickbreak.limits import require_memory
from stickbreak.processes.arguments import (
    Floats,
    Seed,
    Size,
    as_alpha,
    as_floats,
    as_shape,
    is_count,
    require_all,
)
from stickbreak.processes.compiled import Array, draw_log_dirichlet, kernel, log_rising
from stickbreak.processes.multinomial import log_coefficients


@kernel
def _fill_log_dirichlet(rng: np.random.Generator, alpha: Array, out: Array) -> None:
    for row in range(len(out)):
        draw_log_dirichlet(rng, alpha[row % len(alpha)], out[row])


def draw_dirichlet(
    alpha: ArrayLike, size: Size = None, *, log: bool = False, random_seed: Seed = None
) -> Floats:
    """Draw p ~ Dir(alpha), in log space so that no alpha is too small.

    Parameters
    ----------
    alpha : array of shape (..., K)
        Pseudo-counts, one per category.
    size : int or tuple of int, optional
        How many draws to make for each vector in ``alpha``.
    log : bool
        Return log p, which stays finite where p itself rounds to zero.
    random_seed : int or numpy.random.Generator, optional

    Returns
    -------
    array of shape ``(*size, ..., K)``

    Examples
    --------
    >>> draw_dirichlet([3, 2, 2], size=1000, random_seed=1).shape
    (1000, 3)
    """
    alpha = as_alpha(alpha)
    shape = as_shape(size) + alpha.shape
    require_memory(8 * math.prod(shape), f"A Dirichlet sample of shape {shape}", "Lower size.")
    out = np.empty(shape)
    vectors = np.require(alpha.reshape(-1, shape[-1]), requirements=["C", "W"])
    _fill_log_dirichlet(np.random.default_rng(random_seed), vectors, out.reshape(-1, shape[-1]))
    return out if log else np.exp(out, out=out)


def dirichlet_mean(alpha: ArrayLike) -> Floats:
    """Return E[p_k] = α_k / A, where A = Σ α."""
    alpha = as_alpha(alpha)
    return alpha / alpha.sum(axis=-1, keepdims=True)


def dirichlet_sd(alpha: ArrayLike) -> Floats:
    """Return each p_k's standard deviation, √(m_k (1 − m_k) / (A + 1)) with m the mean."""
    alpha = as_alpha(alpha)
    mean = dirichlet_mean(alpha)
    # 1 − m_k is summed from the other categories, since it cancels when one holds nearly all.
    others = np.zeros_like(mean)
    others[..., 1:] += np.cumsum(mean[..., :-1], axis=-1)
    others[..., :-1] += np.cumsum(mean[..., :0:-1], axis=-1)[..., ::-1]
    return np.sqrt(mean * others / (alpha.sum(axis=-1, keepdims=True) + 1))


def dirichlet_covariance(alpha: ArrayLike) -> Floats:
    """Return the K × K covariance, (diag(m) − m mᵀ) / (A + 1) with m the mean."""
    alpha = as_alpha(alpha)
    n_categories = alpha.shape[-1]
    require_memory(16 * alpha.size * n_categories, "The covariance", "Use dirichlet_sd.")
    mean = dirichlet_mean(alpha)
    covariance = -mean[..., :, None] * mean[..., None, :]
    covariance /= alpha.sum(axis=-1)[..., None, None] + 1
    diagonal = np.arange(n_categories)
    covariance[..., diagonal, diagonal] = dirichlet_sd(alpha) ** 2
    return covariance


def _batch_shape(name: str, shape: tuple[int, ...], alpha: Floats) -> tuple[int, ...]:
    """Return the shape to which an argument and alpha broadcast, without the category axis."""
    if shape[-1] != alpha.shape[-1]:
        raise InputError(f"{name} has {shape[-1]} categories, but alpha has {alpha.shape[-1]}.")
    try:
        return np.broadcast_shapes(shape[:-1], alpha.shape[:-1])
    except ValueError:
        raise InputError(
            f"{name} of shape {shape} does not broadcast with alpha of shape {alpha.shape}."
        ) from None


def dirichlet_log_density(log_p: ArrayLike, alpha: ArrayLike) -> Floats:
    """Return log Dir(p | alpha) = log Γ(A) − Σ log Γ(α_k) + Σ (α_k − 1) log p_k.

    Parameters
    ----------
    log_p : array of shape (..., K)
        Logarithms of points on the simplex, as ``draw_dirichlet(..., log=True)`` gives them.
    alpha : array of shape (..., K)
        Pseudo-counts, broadcast against ``log_p``.
    """
    from scipy.special import gammaln

    alpha, log_p = as_alpha(alpha), as_floats("log_p", log_p)
    _batch_shape("log_p", log_p.shape, alpha)
    require_all("log_p", log_p, log_p <= 1e-9, "logarithms of probabilities")
    total = np.atleast_1d(np.exp(log_p).sum(axis=-1))
    require_all("Σ exp(log_p)", total, np.abs(total - 1) < 1e-6, "1")
    powers = (alpha - 1) * np.where(alpha == 1, 0, log_p)
    return gammaln(alpha.sum(axis=-1)) - gammaln(alpha).sum(axis=-1) + powers.sum(axis=-1)


@kernel
def _fill_sequence_log_probability(
    starts: Array, categories: Array, counts: Array, alpha: Array, totals: Array, out: Array
) -> None:
    """Set out[s, i] = Σ_k log (α_k)_(n_ik) − log (A)_(n_i), where (x)_n is a rising factorial."""
    for s in range(out.shape[0]):
        for i in range(out.shape[1]):
            own = i % alpha.shape[1]
            value, n = 0.0, 0.0
            for cell in range(starts[i], starts[i + 1]):
                value += log_rising(alpha[s, own, categories[cell]], counts[cell])
                n += counts[cell]
            out[s, i] = value - log_rising(totals[s, own], n)


def _as_count_rows(counts: ArrayLike | sparse.sparray) -> tuple[sparse.csr_array, tuple[int, ...]]:
    """Return counts as canonical sparse rows, and the shape in which they came."""
    table = counts if isinstance(counts, sparse.sparray | sparse.spmatrix) else None
    if table is None:
        table = as_floats("counts", counts)
    if table.ndim > 2:
        raise InputError(f"counts must be a vector or a table, not of shape {table.shape}.")
    rows = sparse.csr_array(table.reshape(1, -1) if table.ndim == 1 else table).astype(float)
    rows.check_format()
    rows.sum_duplicates()
    valid = is_count(rows.data)
    if not valid.all():
        cell = np.argmin(valid)
        row = np.searchsorted(rows.indptr, cell, side="right") - 1
        raise InputError(
            f"Counts must be whole numbers of at least 0, but row {row}, "
            f"column {rows.indices[cell]} holds {rows.data[cell]:g}."
        )
    return rows, table.shape


def dirichlet_multinomial_log_pmf(
    counts: ArrayLike | sparse.sparray, alpha: ArrayLike, *, coefficient: bool = True
) -> Floats:
    """Return the log probability of each row of counts, with p ~ Dir(alpha) integrated out.

    Only non-zero cells cost time. The result is stable however large alpha is, where it tends
    to the multinomial's, and a row of zeros gets 0.

    Parameters
    ----------
    counts : vector of length K, or dense or sparse table of shape (rows, K)
    alpha : array of shape (..., K)
        Broadcast against the rows: (K,) serves them all, (rows, K) gives each its own, and
        (draws, 1, K) gives a result of shape (draws, rows).
    coefficient : bool
        Include the multinomial coefficient. Without it, the result is the probability of one
        particular sequence with those counts.

    Examples
    --------
    >>> float(np.exp(dirichlet_multinomial_log_pmf([7, 3], [1, 1])).round(4))
    0.0909
    """
    alpha = as_alpha(alpha)
    rows, counts_shape = _as_count_rows(counts)
    shape = _batch_shape("counts", counts_shape, alpha)
    require_memory(8 * math.prod(shape), f"A result of shape {shape}", "Pass fewer rows at once.")
    n_rows, n_categories = rows.shape
    if 0 in shape:
        return np.empty(shape)
    per_batch = alpha.shape[-2] if alpha.ndim > 1 and n_rows > 1 else 1
    alpha = np.require(alpha.reshape(-1, per_batch, n_categories), requirements=["C", "W"])
    out = np.empty((len(alpha), n_rows))
    starts, categories = rows.indptr.astype(np.int64), rows.indices.astype(np.int64)
    _fill_sequence_log_probability(starts, categories, rows.data, alpha, alpha.sum(axis=-1), out)
    if coefficient:
        out += log_coefficients(rows)
    return out.reshape(shape)[()]
