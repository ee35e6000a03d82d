"""What every container does with a table: label it, read its numbers and name a bad cell."""

from collections.abc import Iterable, Iterator, Mapping
from decimal import Decimal
from numbers import Real
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.api import types
from scipy import sparse

from stickbreak.errors import InputError
from stickbreak.limits import require_memory


def show(value: Any) -> str:
    """Return a label or a cell as a message should quote it."""
    text = repr(value.item() if isinstance(value, np.generic) else value)
    return text if len(text) <= 60 else text[:57] + "..."


def show_all(values: Iterable[Any], most: int = 8) -> str:
    """Return a bounded, comma-separated list of labels."""
    values = list(values)
    rest = f" and {len(values) - most:,} more" if len(values) > most else ""
    return ", ".join(map(show, values[:most])) + rest


def place(rows: pd.Index, columns: pd.Index, row: int, column: int) -> str:
    """Name the cell at a position, in the user's labels."""
    if len(rows) == 1 and is_unlabelled(rows):
        return f"{'position ' if is_unlabelled(columns) else ''}{show(columns[column])}"
    return f"row {show(rows[row])}, column {show(columns[column])}"


def is_unlabelled(labels: pd.Index) -> bool:
    """Tell whether labels are only the positions 0, 1, 2, ... that an array is given."""
    return isinstance(labels, pd.RangeIndex) and labels.equals(pd.RangeIndex(len(labels)))


def require_clear_positions(fitted: pd.Index) -> None:
    """Refuse to match by position where the ``fitted`` labels are those positions, reordered.

    pandas stores the labels 0, 1, 2, ... just as it stores no labels, so either may be meant.
    """
    positions = list(range(len(fitted)))
    if list(fitted) != positions and set(fitted) == set(positions):
        raise InputError(
            f"The new columns 0, 1, ... may be labels or positions, since the fit's labels run "
            f"{show_all(fitted)}. Give a Series or DataFrame with those labels in that order."
        )


def require_unique(labels: pd.Index, what: str) -> None:
    """Refuse repeated labels; ``what`` is their name in the singular."""
    if labels.has_duplicates:
        repeated = show_all(labels[labels.duplicated()].unique())
        raise InputError(f"Each {what} needs a name of its own, but these repeat: {repeated}.")


def require_columns(available: pd.Index, wanted: Iterable[Any]) -> None:
    """Refuse names that are not among a table's columns."""
    if absent := [name for name in wanted if name not in available]:
        raise InputError(
            f"There is no column {show_all(absent)}. The columns are {show_all(available, 20)}."
        )


def as_pandas(data: Any) -> pd.Series | pd.DataFrame:
    """Return a vector as a Series and a table as a DataFrame, keeping any labels."""
    if isinstance(data, str | bytes | PathLike):
        raise InputError(
            f"Expected data, not the single text or path {show(data)}. "
            "Read a file with stickbreak.read_table first."
        )
    if isinstance(data, Iterator):
        data = list(data)
    elif hasattr(data, "to_pandas") and getattr(data, "ndim", 2) in (1, 2):
        data = data.to_pandas()  # xarray, Polars and Arrow
    elif sparse.issparse(data):
        require_memory(8.0 * np.prod(data.shape), "This table, made dense,", "Use fewer columns.")
        data = data.toarray()
    if not isinstance(data, pd.Series | pd.DataFrame):
        data = _from_mapping(data) if isinstance(data, Mapping) else _from_sequence(data)
    if data.size == 0:
        raise InputError(f"The data are empty: they have no {'columns' if len(data) else 'rows'}.")
    return data


def _from_mapping(data: Mapping[Any, Any]) -> pd.Series | pd.DataFrame:
    if not any(map(types.is_list_like, data.values())):
        return pd.Series(list(data.values()), index=pd.Index(list(data), tupleize_cols=False))
    try:
        return pd.DataFrame(data)
    except ValueError as error:
        raise InputError(f"This mapping does not make a table: {error}.") from error


def _from_sequence(data: Any) -> pd.Series | pd.DataFrame:
    if not types.is_list_like(data, allow_sets=False):
        raise InputError(f"Expected a vector or a table, not {type(data).__name__}.")
    if hasattr(data, "ndim"):
        if data.ndim > 2:
            raise InputError(f"Expected a vector or a table, not {data.ndim} dimensions.")
        # A memory map or a broadcast view may be far larger than the memory that it takes.
        require_memory(
            24.0 * np.prod(data.shape), f"An array of shape {data.shape}", "Use a part of it."
        )
        is_table = data.ndim == 2 or data.dtype.kind == "V"
        return pd.DataFrame(data) if is_table else pd.Series(data)
    rows = list(data)
    if not rows or not types.is_list_like(rows[0]):
        return pd.Series(rows)
    for position, row in enumerate(rows):
        length = len(row) if types.is_list_like(row) else None
        if length is None or (length != len(rows[0]) and not isinstance(row, Mapping)):
            raise InputError(
                f"Rows differ in length: row 0 has {len(rows[0])} values "
                f"and row {position} has {1 if length is None else length}."
            )
    return pd.DataFrame(rows)


def as_frame(data: Any) -> pd.DataFrame:
    """Return a table with uniquely named columns. A vector is one column."""
    frame = as_pandas(data)
    if isinstance(frame, pd.Series):
        frame = frame.to_frame()
    require_unique(frame.columns, "column")
    return frame


def as_numbers(frame: pd.DataFrame, advice: str) -> NDArray[np.float64]:
    """Return a table's cells as floats with NaN for gaps, or refuse the first that is no number."""
    for column, dtype in enumerate(frame.dtypes):
        if dtype.kind in "biuf":
            continue
        if isinstance(dtype, pd.CategoricalDtype):
            raise InputError(f"Column {show(frame.columns[column])} holds labels. {advice}")
        cells = frame.iloc[:, column]
        for row, (cell, missing) in enumerate(zip(cells, cells.isna(), strict=True)):
            if not missing and not isinstance(cell, Real | Decimal | np.bool_):
                where = place(frame.index, frame.columns, row, column)
                raise InputError(f"{show(cell)} at {where} is not a number. {advice}")
    if any(dtype.kind == "O" for dtype in frame.dtypes):
        frame = frame.astype(object).where(frame.notna(), np.nan)
    return np.array(frame.to_numpy(dtype=np.float64, na_value=np.nan), order="C")


def select_columns(frame: pd.DataFrame, columns: pd.Index) -> pd.DataFrame:
    """Return the fitted ``columns`` of new rows: by name, or by position if either has no names."""
    named = not is_unlabelled(frame.columns)
    if named and (not is_unlabelled(columns) or columns.isin(frame.columns).all()):
        require_columns(frame.columns, columns)
        return frame[columns].set_axis(columns, axis=1)
    if frame.shape[1] != len(columns):
        raise InputError(
            f"The new rows have {frame.shape[1]} columns, but the fit has {len(columns)}: "
            f"{show_all(columns)}."
        )
    if not named:
        require_clear_positions(columns)
    return frame.set_axis(columns, axis=1)
