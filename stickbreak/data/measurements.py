"""Tables of real numbers, in the user's units, with gaps."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from stickbreak.data.cells import as_frame, as_numbers, place, select_columns
from stickbreak.errors import InputError

#: The largest magnitude whose sums of squares stay far from overflow.
MAX_MAGNITUDE = 1e100


@dataclass(frozen=True, eq=False)
class Measurements:
    """Rows by columns of finite float64 values, C-ordered, with NaN for each gap."""

    values: NDArray[np.float64]
    rows: pd.Index
    columns: pd.Index

    def __len__(self) -> int:
        return len(self.rows)

    def to_frame(self) -> pd.DataFrame:
        """Return the values as a table."""
        return pd.DataFrame(self.values, index=self.rows, columns=self.columns)

    def take(self, positions: ArrayLike) -> Measurements:
        """Return the rows at ``positions``."""
        positions = np.asarray(positions)
        return Measurements(self.values[positions], self.rows[positions], self.columns)


def as_measurements(data: Any, columns: pd.Index | None = None) -> Measurements:
    """Return a vector (one column) or a table of numbers as validated measurements.

    For new rows, pass the fitted ``columns``: any other column, such as a label, is ignored.
    """
    if isinstance(data, Measurements):
        if columns is None:
            return data
        data = data.to_frame()
    frame = as_frame(data)
    if columns is not None:
        frame = select_columns(frame, columns)
    values = as_numbers(
        frame, "Pass only the columns of measurements, with NaN for gaps and no labels or ids."
    )
    too_large = np.abs(values) > MAX_MAGNITUDE
    if too_large.any():
        row, column = np.argwhere(too_large)[0]
        where = place(frame.index, frame.columns, row, column)
        if np.isinf(values[row, column]):
            raise InputError(f"The value at {where} is infinite. Use NaN for a gap.")
        raise InputError(
            f"The value at {where} is {values[row, column]:g}, past the limit of "
            f"{MAX_MAGNITUDE:g}. Rescale the column, or use NaN if this marks a gap."
        )
    return Measurements(values, frame.index, frame.columns)
