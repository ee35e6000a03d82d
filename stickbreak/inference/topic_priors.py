"""A topic model's priors in the form that the kernels take, and θ and φ given its counts."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from stickbreak.inference.kernels.lanes import widened
from stickbreak.inference.kernels.topic_dense import Priors
from stickbreak.inference.kernels.topic_updates import draw_rows
from stickbreak.models.topic import TopicModel
from stickbreak.processes.compiled import Array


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
        wide = (widened(array, len(alpha), dtype) for array in (alpha, by_row, totals))
        return Priors(next(wide), next(wide), self.rows, next(wide))


def pseudo_counts(
    document_topic: Array, word_topic: Array, priors: Priors, n_topics: int
) -> tuple[Array, Array]:
    """Return the Dirichlet parameters of θ (document, topic) and φ (topic, word) given counts."""
    alpha, eta = (array[..., :n_topics].astype(np.float32) for array in (priors.alpha, priors.eta))
    theta = np.add(document_topic[:, :n_topics], alpha, dtype=np.float32)
    phi = np.add(word_topic[:, :n_topics], eta[priors.eta_row], dtype=np.float32)
    return theta, np.ascontiguousarray(phi.T)


def draw_parameters(rng: np.random.Generator, theta: Array, phi: Array) -> dict[str, Array]:
    """Replace the Dirichlet parameters of θ and φ by one draw of each."""
    draw_rows(rng, theta)
    draw_rows(rng, phi)
    return {"theta": theta, "phi": phi}
