"""The Dirichlet-multinomial likelihood of a sparse table, as a PyTensor graph."""

from typing import Any


def _log_rising(log_a: Any, count: Any) -> Any:
    """Return log Γ(a + count) − log Γ(a) for counts of at least 1, for any size of a.

    The first factor is log a itself. Past 1,000 the rest is a difference of Stirling series.
    """
    import pytensor.tensor as pt

    base, more = pt.exp(log_a) + 1, count - 1
    direct = pt.gammaln(base + more) - pt.gammaln(base)
    series = (
        (base - 0.5) * pt.log1p(more / base)
        + more * (pt.log(base + more) - 1)
        - more / (12 * base * (base + more))
    )
    return log_a + pt.switch(base < 1e3, direct, series)


def row_log_pmf_graph(log_alpha: Any, groups: Any, rows: Any, categories: Any, counts: Any) -> Any:
    """Return each row's log probability, from the positions and counts of the non-zero cells.

    ``log_alpha`` is (group, category, ...), ``groups`` holds each row's group, and the result is
    (row, ...). Whatever depends on constant data alone is worked out once, at compile time.
    """
    import pytensor.tensor as pt

    groups, rows, categories = (pt.as_tensor(x).astype("int64") for x in (groups, rows, categories))
    counts = pt.as_tensor(counts).astype("float64")
    spread = (slice(None), *[None] * (log_alpha.ndim - 2))
    n_categories = log_alpha.shape[1]

    values, rank = pt.unique(counts, return_inverse=True)
    cell = categories * groups.shape[0] + groups[rows]
    keys, term = pt.unique(cell * values.size + rank, return_inverse=True)
    term_cell = keys // values.size
    flat = log_alpha.reshape((-1, *tuple(log_alpha.shape)[2:]))
    place = term_cell % groups.shape[0] * n_categories + term_cell // groups.shape[0]
    terms = _log_rising(flat[place], values[keys % values.size][spread])

    totals = pt.zeros(groups.shape)[rows].inc(counts)
    coefficient = pt.gammaln(totals + 1)[rows].inc(-pt.gammaln(counts + 1))
    whole = _log_rising(pt.logsumexp(log_alpha, axis=1)[groups], pt.maximum(totals, 1)[spread])
    return (coefficient[spread] - (totals > 0)[spread] * whole)[rows].inc(terms[term])
