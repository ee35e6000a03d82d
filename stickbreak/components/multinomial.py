"""Clusters of count vectors, such as documents that each have one topic."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import sparse

from stickbreak.components.base import Parameters, completed
from stickbreak.components.dirichlet import DirichletComponent
from stickbreak.data.corpus import Corpus, as_corpus
from stickbreak.data.corpus_sources import identify
from stickbreak.data.counts import Counts, as_counts
from stickbreak.data.text_filters import Reading
from stickbreak.errors import InputError
from stickbreak.processes.compiled import Array
from stickbreak.processes.multinomial import log_coefficients


@dataclass(frozen=True, eq=False, repr=False)
class WordCounts(Counts):
    """The counts of a corpus, and how it was read, so that new documents are read alike."""

    reading: Reading

    def take(self, positions: ArrayLike) -> WordCounts:
        """Return the documents at ``positions``."""
        return WordCounts(**vars(super().take(positions)), reading=self.reading)


def holds_words(data: Any) -> bool:
    """Tell a corpus, texts or lists of words from counts. A table of several columns is counts."""
    if isinstance(data, Corpus | str):
        return True
    if hasattr(data, "columns") and len(data.columns) > 1:
        return False
    try:
        return identify(data).form in ("texts", "tokens")
    except InputError:
        return False


@dataclass(frozen=True)
class Multinomial(DirichletComponent):
    """Each row's counts are Multinomial(its total, p), with p ~ Dir(η, …, η) for each cluster.

    The data is a table of counts, a sparse matrix, texts, lists of words or a `Corpus`.

    Parameters
    ----------
    eta
        The pseudo-count of each category: a number, a `Gamma` prior, or None for Gamma(1, 1).

    Examples
    --------
    >>> import stickbreak as sb
    >>> model = sb.DPMixture(sb.Multinomial(eta=0.5), alpha=1.0)
    >>> fit = sb.fit(model, model.simulate((100, 20, 50), random_seed=1).data, random_seed=1)
    """

    def prepare(self, data: Any) -> Counts:
        data = list(data) if isinstance(data, Iterator) else data
        if not holds_words(data):
            return as_counts(data)
        corpus = as_corpus(data)
        counts = Counts.from_matrix(corpus.matrix, rows=corpus.ids, categories=corpus.vocabulary)
        return WordCounts(**vars(counts), reading=corpus.reading)

    @property
    def dims(self) -> dict[str, tuple[str, ...]]:
        return {"probabilities": ("category",)}

    def coords(self, data: Counts) -> dict[str, Any]:
        return {"category": data.categories}

    def _group_sizes(self, data: Counts) -> Array:
        return np.array([len(data.categories)])

    def _outcomes(self, data: Counts) -> tuple[sparse.csr_array, Array]:
        return data.matrix, log_coefficients(data.matrix)

    def blank(self, n_rows: int, *shape: int) -> tuple[Self, Counts]:
        n_categories, total = completed(shape, (10, 100))
        cells = (np.full(n_rows, total), np.zeros(n_rows, np.int64), np.arange(n_rows + 1))
        like = Counts.from_matrix(sparse.csr_array(cells, (n_rows, n_categories)))
        return self.resolve(like), like

    def draw_rows(
        self, rng: np.random.Generator, parameters: Parameters, assignments: Array, like: Counts
    ) -> Array:
        p = parameters["probabilities"][assignments].astype(float)
        return rng.multinomial(like.matrix.sum(axis=1), p / p.sum(axis=1, keepdims=True))

    def frame(self, rows: Array, like: Counts) -> pd.DataFrame:
        return pd.DataFrame(rows, columns=like.categories)
