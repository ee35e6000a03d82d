"""How much more the rows of a count table vary than one shared probability vector allows."""

import numpy as np
import pandas as pd

from stickbreak.processes.compiled import Array


def dispersion_index(counts: Array) -> Array:
    """Return Pearson's χ² per degree of freedom for each category of tables (..., row, category).

        D_j = Σ_i (x_ij − n_i p_j)² / (n_i p_j (1 − p_j)) / (rows − 1),

    where p is the table's own pooled shares. It is near 1 for multinomial rows, and near
    1 + (n − 1) / (c + 1) for Dirichlet-multinomial rows with total n and concentration c.
    """
    totals = counts.sum(axis=-1, keepdims=True, dtype=float)
    shares = counts.sum(axis=-2, keepdims=True) / np.maximum(totals.sum(axis=-2, keepdims=True), 1)
    variance = totals * shares * (1 - shares)
    squares = (counts - totals * shares) ** 2 / np.where(variance > 0, variance, np.inf)
    return squares.sum(axis=-2) / np.maximum((totals > 0).sum(axis=-2) - 1, 1)


def dispersion_table(
    observed: Array, replicated: Array, pooled: Array, index: pd.Index, levels: tuple[float, float]
) -> pd.DataFrame:
    """Compare observed indices (category,) with those of two kinds of replicate (draw, category).

    ``p_value`` is the share of the model's replicates that vary at least as much as the data.
    """
    lower, upper = np.quantile(replicated, levels, axis=0)
    pooled_lower, pooled_upper = np.quantile(pooled, levels, axis=0)
    columns = {
        "observed": observed,
        "lower": lower,
        "upper": upper,
        "p_value": (replicated >= observed).mean(axis=0),
        "pooled_lower": pooled_lower,
        "pooled_upper": pooled_upper,
    }
    return pd.DataFrame(columns, index=index)
