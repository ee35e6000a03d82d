"""Tables of binary or categorical answers, with gaps."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from stickbreak.data.cells import as_frame, place, select_columns, show, show_all
from stickbreak.errors import InputError

#: A column with more different answers than this, most of them given once, is not a question.
MANY_LEVELS = 50


@dataclass(frozen=True, eq=False)
class Answers:
    """Rows by columns of int64 codes: ``codes[i, j]`` indexes ``levels[j]``, and -1 is a gap."""

    codes: NDArray[np.int64]
    rows: pd.Index
    columns: pd.Index
    levels: tuple[pd.Index, ...]

    def __len__(self) -> int:
        return len(self.rows)

    def to_frame(self) -> pd.DataFrame:
        """Return the answers as a table of categoricals."""
        answers = [
            pd.Categorical.from_codes(codes, levels)
            for codes, levels in zip(self.codes.T, self.levels, strict=True)
        ]
        frame = pd.DataFrame(dict(enumerate(answers)), index=self.rows)
        return frame.set_axis(self.columns, axis=1)

    def take(self, positions: ArrayLike) -> Answers:
        """Return the rows at ``positions``."""
        positions = np.asarray(positions)
        return Answers(self.codes[positions], self.rows[positions], self.columns, self.levels)


def as_answers(
    data: Any, columns: pd.Index | None = None, levels: tuple[pd.Index, ...] | None = None
) -> Answers:
    """Return a vector (one question) or a table of answers, coded.

    A column's levels are its sorted answers, or a categorical's own categories. For new rows,
    pass the fitted ``columns`` and ``levels``: any other column is ignored, and any other
    answer is an error.
    """
    if isinstance(data, Answers):
        if columns is None:
            return data
        data = data.to_frame()
    frame = as_frame(data)
    if columns is not None:
        frame = select_columns(frame, columns)
    if levels is None:
        levels = tuple(_levels(answers) for _, answers in frame.items())
    codes = np.empty(frame.shape, dtype=np.int64)
    for column, (_, answers) in enumerate(frame.items()):
        found, seen = pd.factorize(answers)
        position = {level: code for code, level in enumerate(levels[column])}
        codes[:, column] = np.array([*(position.get(answer, -1) for answer in seen), -1])[found]
        unknown = (codes[:, column] < 0) & (found >= 0)
        if unknown.any():
            row = int(unknown.argmax())
            raise InputError(
                f"The answer {show(answers.iloc[row])} at "
                f"{place(frame.index, frame.columns, row, column)} is not one of "
                f"{show_all(levels[column])}. Use NaN for a gap, or declare every possible "
                "answer with a pandas Categorical when fitting."
            )
    return Answers(codes, frame.index, frame.columns, levels)


def _levels(answers: pd.Series) -> pd.Index:
    if isinstance(answers.dtype, pd.CategoricalDtype):
        return answers.cat.categories
    levels = pd.Categorical(answers).categories
    if len(levels) > max(MANY_LEVELS, answers.count() / 2):
        raise InputError(
            f"Column {show(answers.name)} has {len(levels):,} different values in "
            f"{len(answers):,} rows, like an id or a measurement. Drop it, or make it a pandas "
            "Categorical if these really are answers."
        )
    if levels.dtype.kind != "f":
        return levels
    if np.isinf(levels).any():
        row = show(answers.isin([np.inf, -np.inf]).idxmax())
        raise InputError(f"The answer at row {row}, column {show(answers.name)} is infinite.")
    # A gap turns a column of integers into floats.
    return levels.astype(np.int64) if (levels == np.round(levels)).all() else levels
