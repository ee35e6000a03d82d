"""Latent classes: clusters in a table of binary or categorical answers."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse

from stickbreak.components.base import Parameters, completed, gaps_note
from stickbreak.components.dirichlet import DirichletComponent
from stickbreak.data.answers import Answers, as_answers
from stickbreak.data.cells import show
from stickbreak.errors import InputError
from stickbreak.limits import require_memory
from stickbreak.processes.compiled import Array


@dataclass(frozen=True)
class Categorical(DirichletComponent):
    """Within a cluster, each column's answer is independent, with p ~ Dir(η, …, η) on its levels.

    Gaps are integrated out. The fit's ``probabilities`` are labelled ``column=level``.

    Parameters
    ----------
    eta
        The pseudo-count of each level: a number, a `Gamma` prior, or None for Gamma(1, 1).

    Examples
    --------
    >>> import stickbreak as sb
    >>> answers = sb.datasets.penguins()[["species", "island", "sex"]]
    >>> fit = sb.fit(sb.DPMixture(sb.Categorical()), answers, random_seed=1)
    """

    def prepare(self, data: Any) -> Answers:
        answers = as_answers(data)
        for column, levels in zip(answers.columns, answers.levels, strict=True):
            if len(levels) == 0:
                raise InputError(f"Column {show(column)} has no answers. Drop it.")
        return answers

    @property
    def dims(self) -> dict[str, tuple[str, ...]]:
        return {"probabilities": ("answer",)}

    def coords(self, data: Answers) -> dict[str, Any]:
        pairs = zip(data.columns, data.levels, strict=True)
        return {
            "answer": pd.Index([f"{name}={level}" for name, levels in pairs for level in levels])
        }

    def notes(self, data: Answers) -> list[str]:
        return gaps_note(data.codes < 0)

    def _group_sizes(self, data: Answers) -> Array:
        return np.array([len(levels) for levels in data.levels])

    def _outcomes(self, data: Answers) -> tuple[sparse.csr_array, Array]:
        starts = np.cumulative_sum(self._group_sizes(data), include_initial=True)
        rows, columns = np.nonzero(data.codes >= 0)
        cells = (rows, starts[columns] + data.codes[rows, columns])
        outcomes = sparse.csr_array((np.ones(len(rows)), cells), (len(data), starts[-1]))
        return outcomes, np.zeros(len(data))

    def blank(self, n_rows: int, *shape: int) -> tuple[Self, Answers]:
        n_columns, n_levels = completed(shape, (10, 2))
        require_memory(200.0 * n_columns * n_levels, "The simulation", "Lower size.")
        like = Answers(
            np.zeros((n_rows, n_columns), np.int64),
            pd.RangeIndex(n_rows),
            pd.RangeIndex(n_columns),
            (pd.RangeIndex(n_levels),) * n_columns,
        )
        return self.resolve(like), like

    def draw_rows(
        self, rng: np.random.Generator, parameters: Parameters, assignments: Array, like: Answers
    ) -> Array:
        codes = np.empty((len(assignments), len(like.columns)), np.int64)
        ends = np.cumsum(self._group_sizes(like))
        for column, group in enumerate(np.split(parameters["probabilities"], ends[:-1], axis=1)):
            below = group[:, :-1].cumsum(axis=1)[assignments]
            codes[:, column] = (rng.random((len(codes), 1)) >= below).sum(axis=1)
        return codes

    def frame(self, rows: Array, like: Answers) -> pd.DataFrame:
        return Answers(rows, like.rows, like.columns, like.levels).to_frame()
