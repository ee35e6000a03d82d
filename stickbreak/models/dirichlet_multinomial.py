"""One probability vector behind every row of counts."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
import pandas as pd

from stickbreak.data.cells import is_unlabelled, require_unique, show, show_all
from stickbreak.data.counts import Counts, as_counts
from stickbreak.errors import InputError
from stickbreak.limits import positive_number, require_memory, whole_number
from stickbreak.models.base import Model, RandomSeed, Simulation
from stickbreak.processes.dirichlet import dirichlet_multinomial_log_pmf, draw_dirichlet
from stickbreak.processes.multinomial import log_coefficients

if TYPE_CHECKING:
    import pymc as pm

#: The range of a pseudo-count within which log p and the Beta CDF keep their precision.
ALPHA_RANGE = (1e-12, 1e12)


def _pseudo_count(name: str, value: object) -> float:
    number = positive_number(name, value)
    if not ALPHA_RANGE[0] <= number <= ALPHA_RANGE[1]:
        raise InputError(f"{name} must lie between {ALPHA_RANGE[0]:g} and {ALPHA_RANGE[1]:g}.")
    return number


def _as_pseudo_counts(alpha: Any) -> float | tuple[float, ...] | dict[Any, float]:
    if isinstance(alpha, pd.Series):
        require_unique(alpha.index, "category of alpha")
        alpha = alpha.to_dict()
    if isinstance(alpha, np.ndarray):
        alpha = alpha.tolist()
    if not isinstance(alpha, Mapping | list | tuple):
        return _pseudo_count("alpha", alpha)
    if not alpha:
        raise InputError("alpha is empty. Give one pseudo-count, or one for each category.")
    if isinstance(alpha, Mapping):
        return {key: _pseudo_count(f"alpha[{show(key)}]", value) for key, value in alpha.items()}
    return tuple(_pseudo_count(f"alpha[{k}]", value) for k, value in enumerate(alpha))


@dataclass(frozen=True)
class DirichletMultinomial(Model):
    """Counts that share one probability vector.

    ::

        p ~ Dirichlet(alpha)
        counts[row] ~ Multinomial(total[row], p)

    The posterior is Dir(alpha + n), where n adds up the rows. Methods: ``"exact"``, ``"nuts"``
    and ``"advi"``.

    Parameters
    ----------
    alpha
        The pseudo-count of each category: one number for all, a vector in the order of the
        categories, or a mapping or Series by name, which may add categories not yet seen.

    Examples
    --------
    >>> DirichletMultinomial([3, 2, 2]).posterior([100, 300, 200]).tolist()
    [103.0, 302.0, 202.0]
    """

    alpha: Any = 1.0
    family: ClassVar[str] = "dirichlet"

    def __post_init__(self) -> None:
        object.__setattr__(self, "alpha", _as_pseudo_counts(self.alpha))

    def _validate(self, data: Any) -> Counts:
        counts = as_counts(data)
        seen = counts.categories
        adds_unseen = isinstance(self.alpha, dict) and seen[0] in self.alpha and len(self.alpha) > 1
        if isinstance(data, pd.DataFrame) and len(seen) == 1 < len(counts) and not adds_unseen:
            raise InputError(
                f"The table has one column, so {show(seen[0])} would be the only category. "
                f"If each row is a category, pass table[{show(seen[0])}]."
            )
        if isinstance(self.alpha, tuple) and len(self.alpha) != len(seen):
            raise InputError(
                f"alpha has {len(self.alpha)} entries, but the data has {len(seen)} categories: "
                f"{show_all(seen)}. To declare unseen categories, give alpha as a mapping."
            )
        if not isinstance(self.alpha, dict):
            return counts
        declared = pd.Index(list(self.alpha), name=seen.name, tupleize_cols=False)
        missing = [category for category in seen if category not in self.alpha]
        if not missing:
            unseen = declared[~declared.isin(list(seen))]
            return counts.align(seen.append(unseen)) if len(unseen) else counts
        if is_unlabelled(seen):
            return counts.align(declared)
        raise InputError(
            f"alpha has no pseudo-count for {show_all(pd.Index(missing))}. "
            "To match by position and not by name, give alpha as a list."
        )

    def prior(self, data: Any) -> pd.Series:
        """Return the prior's pseudo-count for each category of ``data``."""
        categories = self.prepare(data).categories
        alpha = self.alpha
        values = [alpha[name] for name in categories] if isinstance(alpha, dict) else alpha
        return pd.Series(np.broadcast_to(values, len(categories)), categories, name="alpha")

    def posterior(self, data: Any) -> pd.Series:
        """Return alpha + n, the parameters of the exact posterior."""
        counts = self.prepare(data)
        return self.prior(counts) + counts.matrix.sum(axis=0)

    def log_marginal_likelihood(self, data: Any, *, coefficient: bool = True) -> float:
        """Return log p(data), with p integrated out.

        Without each row's multinomial ``coefficient``, it is the probability of one particular
        sequence of observations with these counts.
        """
        counts = self.prepare(data)
        alpha, totals = self.prior(counts).to_numpy(), counts.matrix.sum(axis=0)
        sequence = dirichlet_multinomial_log_pmf(totals, alpha, coefficient=False)
        return float(sequence + coefficient * log_coefficients(counts.matrix).sum())

    def resolve(self, data: Any) -> Self:
        """Return the model as it is, since nothing in it adapts to the data."""
        self.prepare(data)
        return self

    def to_pymc(self, data: Any, *, mutable: bool = False) -> pm.Model:
        """Return the PyMC model. It observes each category's total, which is all that p sees.

        ``mutable`` makes those totals the ``pm.Data`` variable ``n``, so that one compiled graph
        serves any counts. They also guide the sampling of ``log_p``, but never change its prior.
        """
        import pymc as pm

        from stickbreak.processes.dirichlet_block import log_dirichlet, log_multinomial

        counts = self.prepare(data)
        with pm.Model(coords={"category": list(counts.categories)}) as model:
            alpha = pm.Data("alpha", self.prior(counts).to_numpy(), dims="category")
            totals = counts.matrix.sum(axis=0).astype(float)
            n = pm.Data("n", totals, dims="category") if mutable else totals
            log_p = log_dirichlet("log_p", alpha, counts=n, dims="category")
            pm.Deterministic("p", pm.math.exp(log_p), dims="category")
            total = n.sum().astype("int64")
            log_multinomial("counts", total, log_p, observed=n.astype("int64"), dims="category")
        return model

    def simulate(
        self, size: int, *, n_categories: int | None = None, random_seed: RandomSeed = None
    ) -> Simulation:
        """Draw p, and then the counts of ``size`` observations, as a Series.

        ``n_categories`` applies when alpha is one number, and is 3 by default.
        """
        if isinstance(self.alpha, float):
            n_categories = whole_number("n_categories", 3 if n_categories is None else n_categories)
            require_memory(
                100.0 * n_categories, f"Simulating {n_categories:,} categories", "Ask for fewer."
            )
        elif n_categories not in (None, len(self.alpha)):
            raise InputError(f"n_categories is {n_categories}, but alpha has {len(self.alpha)}.")
        blank = np.zeros(n_categories or len(self.alpha))
        blank[0] = whole_number("size", size, minimum=0)
        counts, truth = self.simulate_like(blank, random_seed=random_seed)
        return Simulation(counts.to_frame().iloc[0].rename("count"), truth)

    def simulate_like(self, data: Any, *, random_seed: RandomSeed = None) -> Simulation:
        """Draw p, and then counts with the labels and row totals of ``data``."""
        rng, like = np.random.default_rng(random_seed), self.prepare(data)
        log_p = draw_dirichlet(self.prior(like).to_numpy(), log=True, random_seed=rng)
        p = np.exp(log_p)
        table = rng.multinomial(like.matrix.sum(axis=1), p / p.sum())
        counts = Counts.from_matrix(table, rows=like.rows, categories=like.categories)
        return Simulation(counts, {"p": p, "log_p": log_p})
