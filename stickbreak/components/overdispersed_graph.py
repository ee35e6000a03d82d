"""The Dirichlet-multinomial likelihood, as a PyTensor graph."""

from typing import Any

import numpy as np
from scipy.sparse import csr_array

from stickbreak.components.overdispersed_terms import collect_terms
from stickbreak.processes.compiled import Array


def _log_rising(log_a: Any, count: Any) -> Any:
    """Return log Γ(a + count) − log Γ(a), for any size of a.

    The first factor is log a itself. Past 1,000 the rest is a difference of Stirling series.
    """
    import pytensor.tensor as pt

    base, more = pt.exp(log_a) + 1, pt.maximum(count, 1.0) - 1
    direct = pt.gammaln(base + more) - pt.gammaln(base)
    series = (
        (base - 0.5) * pt.log1p(more / base)
        + more * (pt.log(base + more) - 1)
        - more / (12 * base * (base + more))
    )
    return pt.switch(count > 0, log_a, 0) + pt.switch(base < 1e3, direct, series)


def sparse_log_pmf(log_alpha: Any, matrix: csr_array, groups: Array) -> Any:
    """Return each row's log probability, from the distinct terms of a known table.

    ``log_alpha`` is (group, category, ...), ``groups`` holds each row's group, and the result is
    (row, ...).
    """
    import pytensor.tensor as pt

    def owners(starts: Array) -> Array:
        return np.repeat(np.arange(len(starts) - 1), np.diff(starts))

    terms = collect_terms(matrix, groups)
    spread = (slice(None), *[None] * (log_alpha.ndim - 2))
    cell = owners(terms.cell_start[:-1])
    place = (owners(terms.group_start) * matrix.shape[1] + terms.category)[cell]
    flat = log_alpha.reshape((-1, *tuple(log_alpha.shape)[2:]))
    values = _log_rising(flat[place], terms.counts[: len(cell)][spread])
    whole = _log_rising(
        pt.logsumexp(log_alpha, axis=1)[groups], terms.counts[terms.total_term][spread]
    )
    by_row = terms.log_coefficient[spread] - whole
    return by_row[owners(terms.row_start)].inc(values[terms.entry_term])


def dense_log_pmf(log_alpha: Any, counts: Any) -> Any:
    """Return each row's log probability, for symbolic counts of the shape of ``log_alpha``."""
    import pytensor.tensor as pt

    totals = counts.sum(axis=-1)
    cells = _log_rising(log_alpha, counts) - pt.gammaln(counts + 1)
    whole = _log_rising(pt.logsumexp(log_alpha, axis=-1), totals) - pt.gammaln(totals + 1)
    return cells.sum(axis=-1) - whole
