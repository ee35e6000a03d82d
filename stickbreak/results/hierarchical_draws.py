"""What follows from the hierarchical model's draws, for rows with any covariates."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from scipy.sparse import csr_array
from scipy.special import softmax

from stickbreak.components.overdispersed_terms import draw_rows, log_pmf
from stickbreak.data.covariates import CovariateCounts
from stickbreak.diagnostics.partitions import spaced
from stickbreak.processes.compiled import Array

#: The most covariate patterns over which an effect is averaged.
_MOST_PATTERNS = 200
#: Cells in the largest temporary array.
_CHUNK = 2**22


@dataclass(frozen=True, eq=False)
class ShareDraws:
    """Posterior draws along one axis. ``x`` is always rows of the centred design matrix."""

    proportions: Array
    concentration: Array
    coefficients: Array

    def __len__(self) -> int:
        return len(self.concentration)

    def take(self, positions: Array | slice) -> Self:
        """Return some of the draws."""
        return type(self)(*(array[positions] for array in vars(self).values()))

    def spread(self, count: int) -> Self:
        """Return ``count`` evenly spaced draws, repeating them if there are fewer."""
        return self.take(np.arange(count) * len(self) // count)

    def shares(self, pattern: Array) -> Array:
        """Return the expected shares (draw, category) for one row of the design matrix."""
        if not len(pattern):
            return self.proportions
        shares = self.proportions * softmax(pattern @ self.coefficients, axis=-1)
        return shares / shares.sum(axis=-1, keepdims=True)

    def by_pattern(self, x: Array) -> Iterator[tuple[Array, Array]]:
        """Yield the positions of the rows that have the same covariates, with their shares."""
        patterns, groups, sizes = np.unique(x, axis=0, return_inverse=True, return_counts=True)
        members = np.split(np.argsort(groups, kind="stable"), np.cumsum(sizes)[:-1])
        for pattern, rows in zip(patterns, members, strict=True):
            yield rows, self.shares(pattern)

    def _chunks(self, rows: Array) -> list[Array]:
        return np.array_split(rows, min(len(rows), 1 + len(rows) * len(self) // _CHUNK))

    def log_likelihoods(self, matrix: csr_array, x: Array) -> Iterator[tuple[Array, Array]]:
        """Yield the positions of some rows, with their log probabilities (row, draw)."""
        for rows, shares in self.by_pattern(x):
            for some in self._chunks(rows):
                yield some, log_pmf(matrix[some], shares, self.concentration)

    def row_means(self, matrix: csr_array, x: Array, categories: Array) -> Array:
        """Return E[(c · share + count) / (c + total)], each row's shrunken probabilities."""
        means = matrix[:, categories].astype(float).toarray()
        for rows, shares in self.by_pattern(x):
            for some in self._chunks(rows):
                totals, own = np.unique(matrix[some].sum(axis=1), return_inverse=True)
                weight = 1 / (self.concentration + totals[:, None]) / len(self)
                means[some] *= weight.sum(axis=1)[own, None]
                means[some] += ((weight * self.concentration) @ shares[:, categories])[own]
        return means

    def row_draws(
        self, rng: np.random.Generator, matrix: csr_array, x: Array, categories: Array
    ) -> Iterator[tuple[int, Array]]:
        """Yield each row's position, with draws of its probability of each of ``categories``."""
        total = self.concentration[:, None]
        for rows, shares in self.by_pattern(x):
            alpha = total * shares[:, categories]
            counts = matrix[rows]
            for row, seen, n in zip(
                rows, counts[:, categories].toarray(), counts.sum(axis=1), strict=True
            ):
                rest = total - alpha + (n - seen)
                yield row, rng.beta(np.maximum(alpha + seen, 1e-300), np.maximum(rest, 1e-300))

    def replicate(
        self, rng: np.random.Generator, totals: Array, x: Array, categories: Array
    ) -> Array:
        """Draw tables (draw, row, category) over ``categories``, and a last column for the rest."""
        tables = np.empty((len(self), len(totals), len(categories) + 1), np.int64)
        for rows, shares in self.by_pattern(x):
            rest = np.delete(shares, categories, axis=1).sum(axis=1)
            alpha = self.concentration[:, None] * np.column_stack([shares[:, categories], rest])
            for draw in range(0, len(self), step := 1 + _CHUNK // tables[0].size):
                some = slice(draw, draw + step)
                tables[some, rows] = draw_rows(rng, alpha[some, None], totals[rows])
        return tables

    def average_shares(self, x: Array) -> Array:
        """Return the expected shares (draw, category), averaged over rows."""
        if len(np.unique(x, axis=0)) > _MOST_PATTERNS:
            x = x[spaced(len(x), _MOST_PATTERNS)]
        total = np.zeros_like(self.proportions)
        for rows, shares in self.by_pattern(x):
            total += len(rows) / len(x) * shares
        return total


def effect_draws(posterior: ShareDraws, data: CovariateCounts) -> Iterator[tuple[str, Array]]:
    """Yield each effect's name, with draws of the change in every category's share.

    One covariate is changed in all rows while the others keep their values. A level is compared
    with the first level, a number with two values with the lower one, and any other number is
    moved from half a standard deviation below its value to half above.
    """
    table = data.covariates.reset_index(drop=True)
    table = table.iloc[np.lexsort(data.design.centred(table).T)]

    def with_values(name: str, values: object) -> Array:
        changed = table.copy()
        changed[name] = values
        return posterior.average_shares(data.design.centred(changed))

    for name in map(str, table.columns):
        column = table[name]
        if name in data.design.levels or column.nunique() == 2:
            first, *others = data.design.levels.get(name, pd.Index(np.unique(column)))
            reference = with_values(name, first)
            for level in others:
                yield f"{name}: {level} vs {first}", with_values(name, level) - reference
        else:
            step = float(column.std())
            change = with_values(name, column + step / 2) - with_values(name, column - step / 2)
            yield f"{name}: +{step:.3g} (1 sd)", change
