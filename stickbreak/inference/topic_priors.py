"""A topic model's priors in the form that the kernels take, and θ and φ given its counts."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from stickbreak.inference.kernels.topic_dense import Priors
from stickbreak.models.topic import TopicModel
from stickbreak.processes.compiled import Array
from stickbreak.processes.dirichlet import draw_dirichlet


@dataclass(frozen=True, eq=False)
class WordPrior:
    """What seed words add to η.

    Attributes
    ----------
    words
        The seed words' columns.
    added
        (row, seeded topic): a row of zeros that all other words share, then one for each of them.
    rows
        Each word's row.
    """

    words: Array
    added: Array
    rows: Array

    @classmethod
    def of(cls, model: TopicModel, vocabulary: pd.Index) -> Self:
        """Return the word prior of a resolved model."""
        seeds = model.word_prior(vocabulary)
        words, rows = np.unique(seeds.indices), np.zeros(len(vocabulary), np.uint32)
        rows[words] = 1 + np.arange(len(words))
        return cls(words, np.pad(seeds[:, words].toarray().T, ((1, 0), (0, 0))), rows)

    def priors(self, alpha: Array, eta: float, dtype: type = np.float64) -> Priors:
        """Return the kernels' priors, for an ``alpha`` that is already padded."""
        by_row = np.full((len(self.added), len(alpha)), eta)
        by_row[:, : self.added.shape[1]] += self.added
        totals = by_row.sum(axis=0) + eta * (len(self.rows) - len(self.added))
        return Priors(alpha.astype(dtype), by_row.astype(dtype), self.rows, totals.astype(dtype))


def pseudo_counts(
    document_topic: Array, word_topic: Array, priors: Priors, n_topics: int
) -> tuple[Array, Array]:
    """Return the Dirichlet parameters of θ (document, topic) and φ (topic, word) given counts."""
    alpha, eta = (array[..., :n_topics].astype(np.float32) for array in (priors.alpha, priors.eta))
    theta = np.add(document_topic[:, :n_topics], alpha, dtype=np.float32)
    phi = np.add(word_topic[:, :n_topics], eta[priors.eta_row], dtype=np.float32)
    return theta, np.ascontiguousarray(phi.T)


def draw_rows(rng: np.random.Generator, shapes: Array) -> Array:
    """Draw a float32 Dirichlet for each row of ``shapes``, as normalised Gamma draws.

    Log space costs twice as much, so only rows that could underflow altogether go there.
    """
    drawn = rng.standard_gamma(shapes, dtype=np.float32)
    faint = shapes.sum(axis=1) < 1
    if faint.any():
        drawn[faint] = draw_dirichlet(
            np.maximum(shapes[faint], 1e-200, dtype=float), random_seed=rng
        )
    return np.divide(drawn, drawn.sum(axis=1, keepdims=True), out=drawn)
