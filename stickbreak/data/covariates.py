"""Covariates of a count table: matching by label, formulas and design matrices."""

import re
from dataclasses import dataclass, replace
from itertools import combinations, pairwise
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from stickbreak.data.cells import as_frame, is_unlabelled, require_columns, show_all
from stickbreak.data.counts import Counts, as_counts
from stickbreak.errors import InputError

#: Most coefficients that one category may have.
MAX_COEFFICIENTS = 500

_NAME = r"`[^`]+`|[^\W\d][\w.]*"
_FACTOR = re.compile(rf"\s*(?:C\(\s*(?P<coded>{_NAME})\s*\)|(?P<plain>{_NAME}))\s*")


class Formula(NamedTuple):
    """A parsed formula: its terms as sets of column numbers, and which columns ``C()`` wraps."""

    columns: tuple[str, ...]
    coded: frozenset[str]
    terms: tuple[frozenset[int], ...]


def parse_formula(text: object) -> Formula:
    """Read column names joined by ``+``, ``:`` and ``*``, and refuse anything else.

    Nothing in the text is ever evaluated: it only selects columns.
    """
    if not isinstance(text, str):
        raise InputError(f"formula must be text such as 'age + site', not {text!r}.")
    body = text.strip().removeprefix("~")
    columns: list[str] = []
    coded: set[str] = set()
    sums: list[list[set[int]]] = []
    operator, position = "+", 0
    while operator:
        found = _FACTOR.match(body, position)
        following = body[found.end() : found.end() + 1] if found else None
        if found is None or following not in ("", "+", ":", "*"):
            rest = body[found.end() if found else position :].strip()
            raise InputError(
                f"The formula {text!r} cannot be read at {repr(rest) if rest else 'its end'}. "
                "A formula holds only column names, +, :, * and C(), as in '~ age * C(site)'. "
                "Put an unusual name in `backticks`, and compute transformed columns beforehand."
            )
        name = (found["coded"] or found["plain"]).strip("`")
        if name not in columns:
            columns.append(name)
        if found["coded"]:
            coded.add(name)
        if operator == "+":
            sums.append([])
        if operator != ":":
            sums[-1].append(set())
        sums[-1][-1].add(columns.index(name))
        operator, position = following, found.end() + 1
    if sum(2 ** len(factors) - 1 for factors in sums) > MAX_COEFFICIENTS:
        raise InputError(f"The formula has more than {MAX_COEFFICIENTS} terms. Use fewer.")
    terms = dict.fromkeys(
        frozenset().union(*chosen)
        for factors in sums
        for size in range(1, len(factors) + 1)
        for chosen in combinations(factors, size)
    )
    return Formula(tuple(columns), frozenset(coded), tuple(sorted(terms, key=len)))


def as_covariates(covariates: Any, formula: str) -> pd.DataFrame:
    """Return the columns that ``formula`` names, with no gaps and no infinite values."""
    table = as_frame(covariates).infer_objects()
    columns = parse_formula(formula).columns
    require_columns(table.columns, columns)
    for name in columns:
        unusable = table[name].isna() | table[name].isin([np.inf, -np.inf])
        if unusable.any():
            raise InputError(
                f"Covariate {name!r} is missing or infinite in row "
                f"{show_all(table.index[unusable])}. Fill it in, or drop the row from both tables."
            )
    return table[list(columns)]


def _match_rows(covariates: pd.DataFrame, rows: pd.Index) -> pd.DataFrame:
    """Return ``covariates`` in the order of ``rows``. Both must hold the same labels."""
    labels = covariates.index
    if labels.equals(rows):
        return covariates
    for side, other, ours, theirs in (
        ("the counts", "covariates", rows, labels),
        ("covariates", "the counts", labels, rows),
    ):
        if ours.has_duplicates:
            problem = f"{side} repeat the row label {show_all(ours[ours.duplicated()])}"
        elif len(unmatched := ours[~ours.isin(theirs)]):
            problem = (
                f"row {show_all(unmatched)} of {side} is not in {other}, "
                f"whose rows are {show_all(theirs)}"
            )
        else:
            continue
        raise InputError(
            f"Rows are matched to covariates by label, but {problem}. "
            "Give both tables the same index."
        )
    return covariates.loc[rows]


@dataclass(frozen=True, eq=False)
class Design:
    """How covariates become numbers, as fixed by the rows first seen.

    Attributes
    ----------
    levels
        The levels of each categorical column. The first is the reference.
    names
        One name a coefficient, such as ``site[T.north]:age``.
    centre
        The average row of the design matrix.
    basis
        ``coefficients = basis @ standard``. Independent unit-variance entries of ``standard``
        let each term move the linear predictor by about 1, whatever its units or reference level.
    """

    formula: str
    levels: dict[str, pd.Index]
    names: tuple[str, ...]
    centre: NDArray[np.float64]
    basis: NDArray[np.float64]

    @classmethod
    def of(cls, formula: str, covariates: pd.DataFrame) -> Self:
        """Fix the design of ``formula`` from covariates that `as_covariates` has accepted."""
        parsed = parse_formula(formula)
        levels = {}
        for name, column in covariates.items():
            if column.nunique() < 2:
                raise InputError(
                    f"Covariate {name!r} has one value in every row, so it can have no effect. "
                    "Take it out of the formula."
                )
            if column.dtype.kind in "mM" and name not in parsed.coded:
                raise InputError(
                    f"Covariate {name!r} holds dates or durations. Convert it to a number, such "
                    "as days since the start, or put C() around it to give each value a level."
                )
            if name in parsed.coded or column.dtype.kind not in "iuf":
                levels[str(name)] = _levels(column)
        sizes = [len(levels[name]) if name in levels else 1 for name in parsed.columns]
        width = sum(np.prod([float(sizes[i]) for i in term]) for term in parsed.terms)
        if width > MAX_COEFFICIENTS:
            raise InputError(
                f"The formula has about {width:,.0f} coefficients a category, and the limit is "
                f"{MAX_COEFFICIENTS}. Merge rare levels, or use fewer interactions."
            )
        matrix, names, owners = _expand(parsed, levels, covariates)
        basis = _basis(matrix, names, owners)
        return cls(formula, levels, tuple(names), matrix.mean(axis=0), basis)

    def centred(self, covariates: pd.DataFrame) -> NDArray[np.float64]:
        """Return the design matrix of ``covariates``, less its average row in the first data."""
        return _expand(parse_formula(self.formula), self.levels, covariates)[0] - self.centre


@dataclass(frozen=True, eq=False)
class CovariateCounts:
    """A count table, its covariates in the same row order, and their design."""

    counts: Counts
    covariates: pd.DataFrame
    design: Design

    def __len__(self) -> int:
        return len(self.counts)

    @property
    def rows(self) -> pd.Index:
        """The row labels."""
        return self.counts.rows

    def take(self, positions: Any) -> Self:
        """Return the rows at ``positions``, under the same design."""
        return replace(
            self, counts=self.counts.take(positions), covariates=self.covariates.iloc[positions]
        )


def pair_with_covariates(data: Any, covariates: Any, formula: str) -> tuple[Counts, pd.DataFrame]:
    """Return counts and their covariates, row for row. A table may hold both, side by side."""
    if isinstance(data, CovariateCounts):
        data, covariates = data.counts, data.covariates if covariates is None else covariates
    elif covariates is None:
        columns = list(parse_formula(formula).columns)
        if not isinstance(data, pd.DataFrame) or not set(columns) <= set(data.columns):
            raise InputError(
                f"The formula needs covariates=, a table with {show_all(columns)} for each row."
            )
        data, covariates = data.drop(columns=columns), data[columns]
    counts = as_counts(data)
    table = as_covariates(covariates, formula)
    if counted := [name for name in table.columns if name in counts.categories]:
        raise InputError(
            f"Covariate {show_all(counted)} is also a column of the counts, so it would be counted "
            "as a category. Drop it from the counts, or leave out covariates= to have it taken out."
        )
    matched = _match_rows(table, counts.rows)
    labelled = _has_labels(data, counts.rows) and _has_labels(covariates, table.index)
    if not labelled and not table.index.equals(counts.rows):
        raise InputError(
            "Of the counts and the covariates, one has no row labels and the other's are out of "
            "order, so rows could be paired by position or by label. To pair them by position, "
            "call .reset_index(drop=True) on the labelled one. Otherwise give both an index."
        )
    return counts, matched


def _has_labels(source: Any, rows: pd.Index) -> bool:
    """Tell whether ``rows`` came with ``source``, and are not just the positions of an array."""
    is_pandas = isinstance(source, pd.Series | pd.DataFrame)
    return is_pandas or rows.name is not None or not is_unlabelled(rows)


def _levels(column: pd.Series) -> pd.Index:
    """Return the values of a categorical column, unless it looks like something else."""
    if column.dtype.kind == "O" and not isinstance(column.dtype, pd.CategoricalDtype):
        numbers = pd.to_numeric(column, errors="coerce").notna()
        if numbers.mean() > 0.5 and column.nunique() > max(10, len(column) / 4):
            raise InputError(
                f"Covariate {column.name!r} holds numbers stored as text. Convert it with "
                "pandas.to_numeric, or with .astype('category') if they are names of levels."
            )
    return pd.Categorical(column).remove_unused_categories().categories


def _expand(
    formula: Formula, levels: dict[str, pd.Index], covariates: pd.DataFrame
) -> tuple[NDArray[np.float64], list[str], list[frozenset[str]]]:
    """Return the design matrix without its intercept, and each column's name and factors.

    formulaic evaluates what it is given, so it sees only made-up names (x0, x1) and level numbers.
    """
    from formulaic import model_matrix

    def restore(found: re.Match[str]) -> str:
        name = formula.columns[int(found[1])]
        return f"{name}[{found[2]}{levels[name][int(found[3])]}]" if found[3] else name

    table = pd.DataFrame(
        {
            f"x{i}": _encode(covariates[name], levels.get(name))
            for i, name in enumerate(formula.columns)
        }
    )
    text = " + ".join(":".join(f"x{i}" for i in sorted(term)) for term in formula.terms)
    matrix = model_matrix(text, table, context={}).iloc[:, 1:]
    names = [re.sub(r"x(\d+)(?:\[(T\.|)(\d+)\])?", restore, name) for name in matrix.columns]
    owners = [frozenset(re.findall(r"x\d+", name)) for name in matrix.columns]
    return matrix.to_numpy(dtype=float), names, owners


def _encode(column: pd.Series, levels: pd.Index | None) -> Any:
    """Return a column as floats, or as the numbers of its levels."""
    if levels is None:
        if column.dtype.kind not in "iuf":
            raise InputError(f"Covariate {column.name!r} must hold numbers, as it did in the fit.")
        return column.to_numpy(dtype=float)
    codes = levels.get_indexer(pd.Index(column))
    if (codes < 0).any():
        row = int(codes.argmin())
        raise InputError(
            f"Covariate {column.name!r} is {column.tolist()[row]!r} in row "
            f"{show_all(column.index[[row]])}, but the fit has seen only {show_all(levels)}."
        )
    return pd.Categorical.from_codes(codes, pd.RangeIndex(len(levels)))


def _basis(
    matrix: NDArray[np.float64], names: list[str], owners: list[frozenset[str]]
) -> NDArray[np.float64]:
    """Return the square root of the coefficients' prior covariance.

    Each term is made orthogonal to the lower terms within it and scaled to a mean square of 1,
    over the distinct values of its covariates. The levels of a factor are then exchangeable.
    """
    basis = np.zeros((len(names), len(names)))
    edges = [0, *(i + 1 for i, (a, b) in enumerate(pairwise(owners)) if a != b), len(names)]
    for first, last in pairwise(edges):
        within = [i for i in range(last) if owners[i] <= owners[first]]
        distinct = np.unique(matrix[:, within], axis=0)
        distinct -= distinct.mean(axis=0)
        lengths = np.linalg.norm(distinct, axis=0)
        if not lengths.all() or np.linalg.matrix_rank(distinct / lengths) < len(within):
            raise InputError(
                f"The term with {names[first]!r} cannot be estimated: some combination of its "
                "covariates never occurs, or one determines another. Take it out of the formula."
            )
        size = last - first
        inverse = np.linalg.inv(np.linalg.qr(distinct, mode="r"))
        basis[within, first:last] = inverse[:, -size:] * np.sqrt(len(distinct) / size)
    return basis
