"""Count tables: rows by categories, validated and stored sparse."""

import re
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from pandas.api import types
from scipy import sparse

from stickbreak.data.cells import (
    as_frame,
    as_numbers,
    as_pandas,
    is_unlabelled,
    place,
    require_clear_positions,
    require_columns,
    require_unique,
    show,
    show_all,
)
from stickbreak.errors import InputError
from stickbreak.limits import require_memory

#: Counts must total less than this, so that any sum of them is exact in floating point.
MAX_TOTAL = 2**53

#: Every model keeps several dense vectors over the categories for each draw.
MAX_CATEGORIES = 10**7

#: What spreadsheets and ``pandas.crosstab`` call a row or column of sums.
TOTAL_NAME = re.compile(r"\s*((grand|row|column)[ _.]?)?(totals?|sum|all)\s*:?\s*", re.IGNORECASE)

_TABLE_ADVICE = (
    "For a table with id or group columns use Counts.from_table, "
    "and for long form Counts.from_long."
)


@dataclass(frozen=True, eq=False)
class Counts:
    """How often each category was seen in each row.

    Models take mappings, vectors and tables directly. Use `from_table`, `from_long` or
    `from_matrix` for other layouts.

    Attributes
    ----------
    matrix
        Rows by categories: int64, with sorted indices and no stored zeros.
    rows, categories
        The labels of each axis.
    """

    matrix: sparse.csr_array
    rows: pd.Index
    categories: pd.Index

    def __len__(self) -> int:
        return len(self.rows)

    def __repr__(self) -> str:
        return (
            f"Counts({len(self):,} rows × {len(self.categories):,} categories, "
            f"total {self.matrix.sum():,})"
        )

    @classmethod
    def from_matrix(
        cls,
        matrix: Any,
        *,
        rows: Iterable[Any] | None = None,
        categories: Iterable[Any] | None = None,
    ) -> Counts:
        """Label a dense or sparse matrix of rows by categories."""
        if not sparse.issparse(matrix):
            matrix = as_numbers(as_frame(matrix), "Counts must be numbers.")
        elif matrix.ndim == 1:
            matrix = matrix.reshape(1, -1)
        if matrix.shape[1] > MAX_CATEGORIES:
            raise InputError(
                f"The counts have {matrix.shape[1]:,} columns, past the limit of "
                f"{MAX_CATEGORIES:,}. Drop those that were never seen."
            )
        require_memory(64.0 * matrix.shape[0], f"A table of {matrix.shape[0]:,} rows", "Use fewer.")
        row_labels = _labels(rows, matrix.shape[0], "rows")
        category_labels = _labels(categories, matrix.shape[1], "categories")
        require_unique(category_labels, "category")
        return cls(count_matrix(matrix, row_labels, category_labels), row_labels, category_labels)

    @classmethod
    def from_table(
        cls,
        table: pd.DataFrame,
        *,
        id: Hashable | None = None,
        exclude: Iterable[Hashable] | str = (),
        transpose: bool = False,
    ) -> Counts:
        """Take the counts from a table that holds other columns too.

        Parameters
        ----------
        table
            One row per sample and one column per category.
        id
            The column that labels the rows. By default the index does.
        exclude
            Columns that are not counts, such as groups or totals.
        transpose
            True if the table has one row per category and one column per sample.
        """
        table = as_frame(table)
        exclude = [exclude] if isinstance(exclude, str) else list(exclude)
        require_columns(table.columns, exclude if id is None else [id, *exclude])
        table = (table if id is None else table.set_index(id)).drop(columns=exclude)
        counts = _from_frame(as_frame(table))
        if not transpose:
            return counts
        return cls.from_matrix(counts.matrix.T, rows=counts.categories, categories=counts.rows)

    @classmethod
    def from_long(
        cls,
        table: pd.DataFrame,
        *,
        category: Hashable,
        row: Hashable | None = None,
        count: Hashable | None = None,
    ) -> Counts:
        """Tally a table with one line per observation, or per pair of row and category.

        Rows and categories come in order of appearance, but tallied categories are sorted.

        Parameters
        ----------
        table
            The lines. Repeated pairs are added up, and absent pairs count zero.
        category, row
            The columns that name each line's category and row. Without ``row``, all lines
            go into one row.
        count
            The column of counts. Without it, each line counts once.
        """
        table = as_frame(table)
        require_columns(table.columns, [x for x in (category, row, count) if x is not None])
        column_codes, categories = _factorize(table[category], sort=count is None)
        row_codes, rows = np.zeros_like(column_codes), pd.RangeIndex(1)
        if row is not None:
            row_codes, rows = _factorize(table[row], sort=False)
        values = np.ones(len(table), dtype=np.int64)
        if count is not None:
            values = _from_frame(table[[count]]).matrix.toarray().ravel()
        matrix = sparse.coo_array((values, (row_codes, column_codes)), (len(rows), len(categories)))
        return _without_totals(cls.from_matrix(matrix, rows=rows, categories=categories))

    def to_frame(self) -> pd.DataFrame:
        """Return the counts as a dense table."""
        return pd.DataFrame(self.matrix.toarray(), index=self.rows, columns=self.categories)

    def take(self, positions: ArrayLike) -> Counts:
        """Return the rows at ``positions``."""
        positions = np.asarray(positions)
        return Counts(self.matrix[positions], self.rows[positions], self.categories)

    def align(self, categories: pd.Index) -> Counts:
        """Return these counts over ``categories``, matched by name (by position if unnamed).

        A category that is absent here counts zero. One that was seen here but is not among
        ``categories`` is an error.
        """
        if self.categories.equals(categories) or is_unlabelled(self.categories):
            if len(self.categories) != len(categories):
                raise InputError(
                    f"These counts have {len(self.categories)} unnamed categories, "
                    f"but {len(categories)} are expected: {show_all(categories)}."
                )
            if is_unlabelled(self.categories):
                require_clear_positions(categories)
            return Counts(self.matrix, self.rows, categories)
        target = categories.get_indexer(self.categories)
        unknown = (target < 0) & (self.matrix.sum(axis=0) > 0)
        if unknown.any():
            raise InputError(
                f"Unknown categories: {show_all(self.categories[unknown])}. "
                f"The known ones are {show_all(categories)}."
            )
        cells = self.matrix.tocoo()
        moved = sparse.coo_array(
            (cells.data, (cells.row, target[cells.col])), (len(self), len(categories))
        )
        return Counts.from_matrix(moved, rows=self.rows, categories=categories)


def as_counts(data: Any) -> Counts:
    """Return ``data`` as validated counts.

    A mapping, Series or vector of numbers is one row of counts. A vector of strings, booleans
    or categoricals holds observations, and is tallied into one row. A table or sparse matrix
    has a row per sample and a column per category.
    """
    if isinstance(data, Counts):
        return data
    if sparse.issparse(data):
        return Counts.from_matrix(data)
    table = as_pandas(data)
    if isinstance(table, pd.DataFrame):
        if table.shape[1] > 1 or not _holds_labels(table.iloc[:, 0]):
            return _from_frame(table)
        table = table.iloc[:, 0]
    if _holds_labels(table):
        codes, categories = _factorize(table, sort=True)
        tally = np.bincount(codes, minlength=len(categories))
        return Counts.from_matrix(tally[None], categories=categories)
    return _from_frame(table.to_frame().T.reset_index(drop=True), "Counts must be numbers.")


def count_matrix(matrix: Any, rows: pd.Index, columns: pd.Index) -> sparse.csr_array:
    """Return a numeric matrix, dense or sparse, as a canonical int64 copy, or refuse a bad cell.

    ``rows`` and ``columns`` are the labels by which an error names the cell.
    """
    if 0 in matrix.shape:
        raise InputError(
            f"The counts are empty: they have no {'columns' if len(rows) else 'rows'}."
        )
    if matrix.dtype.kind not in "biuf":
        raise InputError(f"Counts must be whole numbers, not of type {matrix.dtype}.")
    if sparse.issparse(matrix) and matrix.format in ("csr", "csc"):
        try:
            matrix.copy().check_format(full_check=True)
        except ValueError as error:
            raise InputError(f"The sparse matrix is malformed: {error}.") from error
    # Repeated cells are checked and widened before they are added, so none hides or overflows.
    cells = sparse.coo_array(matrix)
    values = cells.data.astype(np.float64)
    for bad, fault, advice in (
        (np.isnan(values), "is missing", "Write 0 where nothing was counted."),
        (np.isinf(values), "is infinite", "Counts must be finite."),
        (values < 0, "is negative ({})", "Counts must be zero or more."),
        (
            values != np.floor(values),
            "is fractional ({})",
            "Give raw whole counts, not proportions, percentages or tf-idf weights.",
        ),
    ):
        if bad.any():
            first = int(bad.argmax())
            where = place(rows, columns, cells.row[first], cells.col[first])
            raise InputError(f"The count at {where} {fault.format(values[first])}. {advice}")
    if values.sum() >= MAX_TOTAL:
        raise InputError(
            f"The counts total {values.sum():.3g}, past the limit of 2^53 (about 9e15) "
            "up to which they can be added exactly."
        )
    counts = sparse.csr_array((values.astype(np.int64), cells.coords), shape=matrix.shape)
    counts.sum_duplicates()
    counts.eliminate_zeros()
    return counts


def _from_frame(table: pd.DataFrame, advice: str = _TABLE_ADVICE) -> Counts:
    require_unique(table.columns, "category")
    if all(isinstance(x, pd.SparseDtype) and x.fill_value == 0 for x in table.dtypes):
        values = table.sparse.to_coo()
    else:
        values = as_numbers(table, advice)
    matrix = count_matrix(values, table.index, table.columns)
    return _without_totals(Counts(matrix, table.index, table.columns))


def _without_totals(counts: Counts) -> Counts:
    """Refuse a row or category that is named as a total and adds up to all the others."""
    for axis, labels, what in ((0, counts.categories, "category"), (1, counts.rows, "row")):
        sums = counts.matrix.sum(axis=axis)
        for position in np.flatnonzero((2 * sums == sums.sum()) & (sums > 0)):
            if len(labels) > 2 and TOTAL_NAME.fullmatch(str(labels[position])):
                raise InputError(
                    f"The {what} {show(labels[position])} is the sum of the others, "
                    "so everything would be counted twice. Drop it."
                )
    return counts


def _holds_labels(cells: pd.Series) -> bool:
    return types.infer_dtype(cells, skipna=True) in ("string", "categorical", "boolean", "bytes")


def _factorize(labels: pd.Series, sort: bool) -> tuple[NDArray[np.int64], pd.Index]:
    """Number the labels. A categorical keeps its own order, and its unseen categories."""
    coded = pd.Categorical(labels)
    if not sort and not isinstance(labels.dtype, pd.CategoricalDtype):
        coded = coded.reorder_categories(coded.dropna().unique().tolist())
    if (coded.codes < 0).any():
        where = "" if labels.name is None else f" of column {show(labels.name)}"
        row = show(labels.index[int(coded.codes.argmin())])
        raise InputError(f"The label at row {row}{where} is missing. Drop the row or name it.")
    return coded.codes.astype(np.int64), coded.categories.rename(labels.name)


def _labels(labels: Iterable[Any] | None, length: int, what: str) -> pd.Index:
    if labels is None:
        return pd.RangeIndex(length)
    index = labels if isinstance(labels, pd.Index) else pd.Index(list(labels))
    if len(index) != length:
        raise InputError(f"The matrix has {length} {what}, but {len(index)} names were given.")
    return index
