"""Rows and columns that only sum up the others, as spreadsheets add them."""

import re
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from stickbreak.data.cells import show
from stickbreak.data.counts import TOTAL_NAME
from stickbreak.errors import InputError

# Looser than TOTAL_NAME, so it counts only where the sums bear it out.
_TOTAL_WORD = re.compile(r"(?<![a-z])((sub)?tota+l[se]?|sum(a|me)?|(over)?all)(?![a-z])", re.I)
_STATISTIC = re.compile(r"(mean|average|median|sd|std|stdev|min|max|count):?", re.I)


def total_columns(numbers: pd.DataFrame, are_counts: bool) -> list[Any]:
    """Return the columns that sum the others in every row, or are named so and could."""
    values = np.nan_to_num(numbers.to_numpy(float), posinf=0, neginf=0)
    is_largest = (values == values.max(axis=1, keepdims=True, initial=0)).all(axis=0)
    stands_out = values.shape[1] > 2 and len(values) > 3 and is_largest.sum() == 1

    def is_total(column: int, name: str) -> bool:
        if is_largest[column] and are_counts and TOTAL_NAME.fullmatch(name):
            return True
        is_named = bool(_TOTAL_WORD.search(name))
        if is_named and _sums_its_neighbours(values, column):
            return True
        may_be = is_largest[column] and (stands_out or (is_named and values.shape[1] > 2))
        return may_be and np.allclose(2 * values[:, column], values.sum(axis=1), rtol=1e-6)

    return [name for column, name in enumerate(numbers.columns) if is_total(column, str(name))]


def _sums_its_neighbours(values: NDArray[np.float64], column: int) -> bool:
    """Tell whether a column is the sum of two or more that stand just before or after it."""
    total = values[:, [column]]
    sides = values[:, :column][:, ::-1], values[:, column + 1 :]
    runs = np.hstack([side.cumsum(axis=1)[:, 1:] for side in sides])
    return bool(total.any() and np.isclose(runs, total, rtol=1e-6, atol=0).all(axis=0).any())


def data_rows(table: pd.DataFrame) -> slice:
    """Return the rows of a table without a total above them, or totals and averages below."""
    values = table.select_dtypes("number").to_numpy(float)
    labels = table.select_dtypes(exclude="number")
    if len(table) < 3 or not values.size:
        return slice(None)

    def label(row: int) -> str:
        return " ".join(labels.iloc[row].dropna())

    end = len(table)
    while end > 2 and any(x.fullmatch(label(end - 1)) for x in (TOTAL_NAME, _STATISTIC)):
        end -= 1
    for row in range(end, len(table)):
        sums, seen = np.nansum(values[:end], axis=0), np.isfinite(values[:end]).sum(axis=0)
        if TOTAL_NAME.fullmatch(label(row)):
            agrees = np.isclose(sums, values[row], rtol=1e-6)
        else:
            is_mean = label(row).lower().startswith(("mean", "average"))
            agrees = is_mean & np.isclose(sums / np.maximum(seen, 1), values[row], rtol=0.01)
        if (agrees & (values[row] != 0)).any():
            return slice(row)
    is_unlabelled = not label(-1) and labels[:-1].notna().all().any()
    if _is_sum(values[-1], values[:-1], is_unlabelled or bool(_TOTAL_WORD.search(label(-1)))):
        return slice(-1)
    if _is_sum(values[0], values[1:], bool(_TOTAL_WORD.search(label(0)))):
        return slice(1, None)
    if re.fullmatch("(Grand )?Totals?:?|TOTALS?:?", label(-1)):
        raise InputError(
            f"The last row is called {show(label(-1))} but is not the sum of the others. "
            "Remove it, or rename it if it is data."
        )
    return slice(None)


def _is_sum(row: NDArray[np.float64], others: NDArray[np.float64], is_marked: bool) -> bool:
    """Tell whether a row sums the others. Unless it is marked so, chance must be ruled out."""
    filled = np.isfinite(row) & (row != 0)
    agrees = np.isclose(np.nansum(others, axis=0), row, rtol=1e-6) | np.isnan(row)
    beyond_chance = len(others) > 2 and filled.sum() > 1 and np.abs(row[filled]).sum() > 50
    return bool(filled.any() and agrees.all() and (is_marked or beyond_chance))
