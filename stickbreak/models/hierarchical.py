"""Rows of counts that each have their own probabilities, with optional covariates."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from numbers import Real
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

import numpy as np
import pandas as pd
from scipy.special import softmax

from stickbreak.components.overdispersed_mode import pooled_mode
from stickbreak.components.overdispersed_terms import draw_rows
from stickbreak.data.counts import Counts, as_counts
from stickbreak.data.covariates import (
    CovariateCounts,
    Design,
    as_covariates,
    pair_with_covariates,
    parse_formula,
)
from stickbreak.errors import InputError
from stickbreak.limits import DRAW_BUDGET, positive_number, require_memory, whole_number
from stickbreak.models.base import Model, RandomSeed, Simulation
from stickbreak.processes.compiled import Array
from stickbreak.processes.dirichlet import draw_dirichlet

if TYPE_CHECKING:
    import pymc as pm

type Table = Counts | CovariateCounts


class Layout(NamedTuple):
    """A table as the likelihood sees it: rows with equal covariates form one group.

    ``coefficients = basis @ standard``, and a group's log shares move by ``design @ standard``.
    The columns of ``design`` are uncorrelated over the rows, and so nearly are those of the
    posterior of ``standard``.
    """

    counts: Counts
    groups: Array
    design: Array
    basis: Array


def counts_of(data: Table) -> Counts:
    """Return the counts of a prepared table."""
    return data.counts if isinstance(data, CovariateCounts) else data


def layout_of(data: Table) -> Layout:
    """Return the groups and the design of a prepared table."""
    if isinstance(data, Counts):
        return Layout(data, np.zeros(len(data), np.int64), np.zeros((1, 0)), np.zeros((0, 0)))
    centred = data.design.centred(data.covariates)
    standard = centred @ data.design.basis
    basis = data.design.basis @ np.linalg.eigh(standard.T @ standard).eigenvectors
    patterns, groups = np.unique(centred, axis=0, return_inverse=True)
    return Layout(data.counts, groups, patterns @ basis, basis)


@dataclass(frozen=True)
class HierarchicalDirichletMultinomial(Model):
    """Overdispersed counts: each row has its own probabilities, which are integrated out.

    ::

        proportions ~ Dirichlet(alpha, ..., alpha)
        log concentration ~ Normal(log_concentration_mean, log_concentration_sd)
        shares[row] = softmax(log proportions + (x[row] − mean x) @ coefficients)
        p[row] ~ Dirichlet(concentration × shares[row])
        counts[row] ~ Multinomial(total[row], p[row])

    The concentration is a total. The smaller it is, the more the rows differ. Each row of
    ``coefficients`` sums to zero over the categories, so none of them is a reference. Methods:
    ``"nuts"`` and ``"advi"``.

    Parameters
    ----------
    formula
        The covariates, as column names joined by ``+``, ``:`` and ``*``, with ``C()`` around
        numbers that name levels. For example ``"~ age + C(site) * treatment"``.
    alpha
        The pseudo-count of each category in the prior of ``proportions``.
    log_concentration_mean, log_concentration_sd
        The prior of the concentration. The default puts 95% between 0.4 and 1,000.
    effect_sd
        The prior sd of how far each term of the formula moves a category's log share.

    Examples
    --------
    >>> model = HierarchicalDirichletMultinomial("~ age")
    >>> model.simulate((20, 4), random_seed=1).truth["coefficients"].shape
    (1, 4)
    """

    formula: str | None = None
    alpha: float = 1.0
    log_concentration_mean: float = 3.0
    log_concentration_sd: float = 2.0
    effect_sd: float = 1.0
    family: ClassVar[str] = "hierarchical"

    def __post_init__(self) -> None:
        if self.formula is not None:
            parse_formula(self.formula)
        for name in ("alpha", "log_concentration_sd", "effect_sd"):
            object.__setattr__(self, name, positive_number(name, getattr(self, name)))
        mean = self.log_concentration_mean
        if not isinstance(mean, Real) or not abs(mean) <= 50:
            raise InputError(f"log_concentration_mean must lie between −50 and 50, not {mean!r}.")
        object.__setattr__(self, "log_concentration_mean", float(mean))

    def prepare(self, data: Any, covariates: Any = None) -> Table:
        """Return the counts, with their covariates matched by row label if there is a formula.

        Without ``covariates``, the formula's columns are taken out of ``data`` itself.
        """
        if self.formula is None:
            if covariates is not None:
                raise InputError("covariates need a formula that names their columns.")
            return self._validate(data)
        prepared = isinstance(data, CovariateCounts) and data.design.formula == self.formula
        if prepared and covariates is None:
            return data
        counts, table = pair_with_covariates(data, covariates, self.formula)
        return CovariateCounts(self._validate(counts), table, Design.of(self.formula, table))

    def _validate(self, data: Any) -> Counts:
        counts = as_counts(counts_of(data))
        if len(counts.categories) < 2:
            raise InputError("The counts have one category, so there are no shares to estimate.")
        return counts

    def resolve(self, data: Any) -> Self:
        """Return the model as it is. The prepared data holds the scale of each covariate."""
        self.prepare(data)
        return self

    def to_pymc(self, data: Any, covariates: Any = None) -> pm.Model:
        """Return the PyMC model. A table too large to hold dense enters it as a potential."""
        import pymc as pm
        import pytensor.tensor as pt

        from stickbreak.models.sparse_block import sparse_dirichlet_multinomial
        from stickbreak.processes.dirichlet_block import log_dirichlet

        table = self.prepare(data, covariates)
        counts, groups, design, basis = layout_of(table)
        n_categories = len(counts.categories)
        coords = {"row": list(counts.rows), "category": list(counts.categories)}
        with pm.Model(coords=coords) as model:
            log_shares = log_dirichlet(
                "log_proportions",
                np.full(n_categories, self.alpha),
                counts=pooled_mode(counts.matrix, self.alpha).information,
                dims="category",
            )
            pm.Deterministic("proportions", pt.exp(log_shares), dims="category")
            concentration = pm.LogNormal(
                "concentration", self.log_concentration_mean, self.log_concentration_sd
            )
            if isinstance(table, CovariateCounts):
                model.add_coords({"term": table.design.names, "direction": range(len(basis))})
                standard = pm.Normal("standard", 0, self.effect_sd, dims=("direction", "category"))
                centred = standard - standard.mean(axis=1, keepdims=True)
                pm.Deterministic("coefficients", basis @ centred, dims=("term", "category"))
                log_shares = pt.special.log_softmax(log_shares + design @ standard, axis=1)
            sparse_dirichlet_multinomial(
                "counts",
                pt.log(concentration) + log_shares,
                counts,
                groups=groups,
                dims=("row", "category"),
                predictive=8 * len(counts) * n_categories <= DRAW_BUDGET / 8,
            )
        return model

    def simulate(
        self,
        size: int | tuple[int, int],
        *,
        total: int = 100,
        covariates: Any = None,
        random_seed: RandomSeed = None,
    ) -> Simulation:
        """Draw parameters from the prior, and rows of ``total`` observations from them.

        ``size`` is (rows, categories), or the number of rows for 3 categories. The data is a
        DataFrame. With a formula it is a container of ``counts`` and ``covariates``, which if
        not given are drawn as standard normals, or as two levels inside ``C()``.
        """
        rng = np.random.default_rng(random_seed)
        n_rows, n_categories = size if isinstance(size, tuple) else (size, 3)
        shape = whole_number("rows", n_rows), whole_number("categories", n_categories)
        require_memory(40.0 * math.prod(shape), "The simulation", "Lower size.")
        blank = np.zeros(shape)
        blank[:, 0] = whole_number("total", total, minimum=0)
        rows = pd.RangeIndex(n_rows)
        if self.formula is not None:
            if covariates is None:
                covariates = _draw_covariates(self.formula, n_rows, rng)
            rows = as_covariates(covariates, self.formula).index
        like = self.prepare(Counts.from_matrix(blank, rows=rows), covariates)
        return self.simulate_like(like, random_seed=rng)

    def simulate_like(self, data: Any, *, random_seed: RandomSeed = None) -> Simulation:
        """Simulate a table with the labels, row totals and covariates of ``data``."""
        rng, table = np.random.default_rng(random_seed), self.prepare(data)
        like = counts_of(table)
        n_categories = len(like.categories)
        log_shares = draw_dirichlet(np.full(n_categories, self.alpha), log=True, random_seed=rng)
        concentration = math.exp(rng.normal(self.log_concentration_mean, self.log_concentration_sd))
        truth: dict[str, Any] = {"proportions": np.exp(log_shares), "concentration": concentration}
        if isinstance(table, CovariateCounts):
            standard = rng.normal(0, self.effect_sd, (len(table.design.names), n_categories))
            truth["coefficients"] = table.design.basis @ (standard - standard.mean(1)[:, None])
            log_shares = log_shares + table.design.centred(table.covariates) @ truth["coefficients"]
        drawn = draw_rows(
            rng, concentration * softmax(log_shares, axis=-1), like.matrix.sum(axis=1)
        )
        if isinstance(table, CovariateCounts):
            counts = Counts.from_matrix(drawn, rows=like.rows, categories=like.categories)
            return Simulation(replace(table, counts=counts), truth)
        return Simulation(pd.DataFrame(drawn, like.rows, like.categories), truth)


def _draw_covariates(formula: str, n_rows: int, rng: np.random.Generator) -> pd.DataFrame:
    parsed = parse_formula(formula)
    return pd.DataFrame(
        {
            name: rng.permutation(n_rows) % 2 if name in parsed.coded else rng.normal(size=n_rows)
            for name in parsed.columns
        }
    )
