"""Draws, summarised as a table."""

from typing import Any

import numpy as np
import pandas as pd

from stickbreak.errors import InputError
from stickbreak.processes.compiled import Array

#: The mass of every default interval. They are equal-tailed, as ArviZ's are.
CI_PROB = 0.89
#: The most rows that ``summary()`` returns.
SUMMARY_ROWS = 50


def tails(ci_prob: float) -> tuple[float, float]:
    """Return the two quantiles that bound an equal-tailed interval."""
    if not 0 < ci_prob < 1:
        raise InputError(f"ci_prob must lie between 0 and 1, not {ci_prob!r}.")
    return (1 - ci_prob) / 2, (1 + ci_prob) / 2


def interval_table(draws: Array, index: Any, ci_prob: float = CI_PROB) -> pd.DataFrame:
    """Return the mean, sd and interval of each column of draws shaped (..., len(index))."""
    flat = draws.reshape(-1, len(index))
    lower, upper = np.quantile(flat, tails(ci_prob), axis=0)
    columns = {"mean": flat.mean(axis=0), "sd": flat.std(axis=0), "lower": lower, "upper": upper}
    return pd.DataFrame(columns, index=index)
