"""The sparse Dirichlet-multinomial likelihood, as a building block for PyMC models."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from stickbreak.components.overdispersed_graph import dense_log_pmf, sparse_log_pmf
from stickbreak.components.overdispersed_terms import draw_rows
from stickbreak.data.counts import as_counts
from stickbreak.errors import InputError
from stickbreak.limits import require_memory
from stickbreak.processes.compiled import Array


def sparse_dirichlet_multinomial(
    name: str,
    log_alpha: Any,
    observed: Any,
    *,
    groups: ArrayLike | None = None,
    dims: tuple[str, str] | None = None,
    predictive: bool = True,
) -> Any:
    """Add Dirichlet-multinomial rows of counts to the PyMC model in context.

    The density is that of ``pm.DirichletMultinomial``. It costs one term for each distinct
    non-zero count of a category in a group, and stays accurate for tiny and for huge α.

    Parameters
    ----------
    name
        The name of the observed variable.
    log_alpha : tensor of shape (category,), (row, category) or (group, category)
        The logarithm of α, the pseudo-count of each category.
    observed
        A table of counts, dense or sparse, with the categories in the order of ``log_alpha``.
    groups : integers of shape (row,), optional
        The row of ``log_alpha`` that each row of counts uses.
    dims
        The names of the row and category dimensions.
    predictive
        If True, the result is an observed variable, with prior and posterior predictive sampling
        and a log likelihood by row; PyMC then holds the table dense. If False, it is a
        ``pm.Potential``, and memory follows the non-zero cells.

    Examples
    --------
    >>> import pymc as pm
    >>> with pm.Model():
    ...     log_alpha = pm.Normal("log_alpha", shape=3)
    ...     counts = sparse_dirichlet_multinomial("counts", log_alpha, [[9, 0, 1], [4, 6, 0]])
    """
    import pymc as pm
    import pytensor.tensor as pt

    matrix = as_counts(observed).matrix
    n_rows, n_categories = matrix.shape
    log_alpha = pt.atleast_2d(pt.as_tensor(log_alpha).astype("float64"))
    shape = tuple(int(length) for length in log_alpha.shape.eval(mode="FAST_COMPILE"))
    if len(shape) != 2 or shape[1] != n_categories:
        raise InputError(f"log_alpha has shape {shape}, for counts of {n_categories} categories.")
    log_alpha = pt.specify_shape(log_alpha, shape)
    row_groups = _row_groups(groups, shape[0], n_rows)

    if not predictive:
        by_row = sparse_log_pmf(log_alpha, matrix, row_groups)
        return pm.Potential(name, by_row, dims=dims and dims[0])

    def logp(value: Any, log_alpha: Any, totals: Any) -> Any:
        if isinstance(value, pt.TensorConstant) and np.array_equal(value.data, table):
            return sparse_log_pmf(log_alpha, matrix, row_groups)
        possible = pt.eq(value.sum(axis=-1), totals) & pt.all(value >= 0, axis=-1)
        return pt.switch(possible, dense_log_pmf(log_alpha[row_groups], value), -np.inf)

    def random(log_alpha: Array, totals: Array, rng: np.random.Generator, size: Any) -> Array:
        return draw_rows(rng, np.exp(log_alpha)[..., row_groups, :], totals)

    require_memory(24.0 * n_rows * n_categories, "The dense table", "Pass predictive=False.")
    table = matrix.toarray()
    return pm.CustomDist(
        name,
        log_alpha,
        matrix.sum(axis=1),
        logp=logp,
        random=random,
        signature="(g,k),(r)->(r,k)",
        dtype="int64",
        class_name="DirichletMultinomial",
        observed=table,
        dims=dims,
    )


def _row_groups(groups: ArrayLike | None, n_groups: int, n_rows: int) -> Array:
    """Return the row of ``log_alpha`` that each row of counts uses."""
    if groups is None:
        if n_groups not in (1, n_rows):
            raise InputError(
                f"log_alpha has {n_groups} rows and the counts have {n_rows}. "
                "Pass groups to say which belongs to which."
            )
        return np.arange(n_rows) % n_groups
    groups = np.asarray(groups)
    if (
        groups.shape != (n_rows,)
        or groups.dtype.kind not in "iu"
        or not 0 <= groups.min() <= groups.max() < n_groups
    ):
        raise InputError(
            f"groups must hold a whole number from 0 to {n_groups - 1} for each of {n_rows} rows."
        )
    return groups.astype(np.int64)
