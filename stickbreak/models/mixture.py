"""Finite, Dirichlet-process and Pitman-Yor mixtures. They differ only in their weights."""

from __future__ import annotations

from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from stickbreak.components.base import Component
from stickbreak.components.gaussian import Gaussian
from stickbreak.errors import InputError
from stickbreak.limits import require_memory, whole_number
from stickbreak.models.base import Model, RandomSeed, Simulation
from stickbreak.processes.arguments import as_pitman_yor
from stickbreak.processes.compiled import Array
from stickbreak.processes.dirichlet import draw_dirichlet
from stickbreak.processes.priors import Concentration, Gamma, as_concentration
from stickbreak.processes.restaurant import draw_restaurant, partition_log_probability

if TYPE_CHECKING:
    import pymc as pm

#: The default truncation leaves at most this prior probability that any row lies beyond it.
TRUNCATION_ERROR = 0.05
#: The most components of a PyMC model or a variational fit.
MAX_COMPONENTS = 1000
#: The most components of a finite mixture under any method.
MAX_FINITE = 100_000


class Mixture(Model):
    """Rows x_i ~ Σ_k w_k f(· | θ_k), where the component gives f and the prior of each θ_k."""

    family: ClassVar[str] = "mixture"

    if TYPE_CHECKING:

        @property
        def component(self) -> Component: ...
        @property
        def alpha(self) -> Concentration: ...

    def __post_init__(self) -> None:
        if not isinstance(self.component, Component):
            raise InputError(
                f"component must be one such as sb.Gaussian(), with its brackets, "
                f"not {self.component!r}."
            )
        object.__setattr__(self, "alpha", as_concentration("alpha", self.alpha))

    @property
    @abstractmethod
    def process(self) -> dict[str, Any]:
        """``discount`` and ``n_components``, as `stickbreak.processes` takes them."""

    @property
    @abstractmethod
    def concentration(self) -> float | Gamma:
        """``alpha``, or its default prior."""

    @abstractmethod
    def n_sticks(self, n_rows: int) -> int:
        """Return the number of components of the PyMC model."""

    @abstractmethod
    def _log_weights(self, alpha: Any) -> Any:
        """Add the log weights to the current PyMC model."""

    @abstractmethod
    def _draw_seats(
        self, rng: np.random.Generator, n_rows: int, alpha: float
    ) -> tuple[Array, Array]:
        """Draw weights, and each row's index among them."""

    def _validate(self, data: Any) -> Any:
        return self.component.prepare(data)

    def resolve(self, data: Any) -> Self:
        """Return this model with the priors that adapt to ``data`` made explicit."""
        component = self.component.resolve(self.prepare(data))
        changes: dict[str, Any] = {"component": component, "alpha": self.concentration}
        return replace(self, **changes)

    def log_partition_prior(self, sizes: Any) -> float:
        """Return the log prior probability of one partition whose clusters have these sizes."""
        if isinstance(self.concentration, Gamma):
            raise InputError("A partition's prior has a closed form only if alpha is a number.")
        return partition_log_probability(sizes, self.concentration, **self.process)

    def to_pymc(self, data: Any) -> pm.Model:
        """Return the PyMC model of ``data``, with the assignments summed out."""
        import pymc as pm

        data = self.prepare(data)
        component, n_sticks = self.component.resolve(data), self.n_sticks(len(data))
        if n_sticks > MAX_COMPONENTS:
            raise InputError(
                f"A PyMC mixture takes at most {MAX_COMPONENTS:,} components, not {n_sticks:,}. "
                "Use method='gibbs'."
            )
        coords = {"cluster": range(n_sticks), **component.coords(data)}
        width = max(len(labels) for labels in component.coords(data).values())
        require_memory(
            64.0 * n_sticks * (len(data) * min(width, 100) + width),
            f"A PyMC model of {len(data):,} rows and {n_sticks} components",
            "Use method='gibbs' or 'vi', or a lower truncation.",
        )
        with pm.Model(coords=coords) as model:
            prior = self.concentration
            alpha = (
                pm.Gamma("alpha", prior.shape, prior.rate) if isinstance(prior, Gamma) else prior
            )
            log_weights = self._log_weights(alpha)
            pm.Deterministic("weights", pm.math.exp(log_weights), dims="cluster")
            joint = log_weights + component.pymc_term(data)
            total = pm.math.logsumexp(joint, axis=1, keepdims=False).sum()
            pm.Potential("log_likelihood", total)
        return model

    def simulate(self, size: Any, *, random_seed: RandomSeed = None) -> Simulation:
        """Draw parameters from the prior, and a table from them.

        ``size`` is a number of rows, or a tuple that adds the component's shape: (rows, columns)
        for `Gaussian` and `Poisson`, (rows, columns, levels) for `Categorical`, and (rows,
        categories, total) for `Multinomial`. Priors that would adapt to data take their values
        for data of unit scale. In ``truth``, clusters are ordered by size, and those of a
        `DPMixture` are the occupied ones.
        """
        sizes = [whole_number("size", n) for n in (size if isinstance(size, tuple) else [size])]
        require_memory(24.0 * np.prod(sizes[:2], dtype=float), "The simulation", "Lower size.")
        component, like = self.component.blank(*sizes)
        return self._simulate(component, like, np.random.default_rng(random_seed))

    def simulate_like(self, data: Any, *, random_seed: RandomSeed = None) -> Simulation:
        """Simulate a table with the columns and size of ``data``, under the priors it resolves."""
        like = self.prepare(data)
        return self._simulate(
            self.component.resolve(like), like, np.random.default_rng(random_seed)
        )

    def _simulate(self, component: Component, like: Any, rng: np.random.Generator) -> Simulation:
        alpha = self.concentration
        if isinstance(alpha, Gamma):
            alpha = max(rng.gamma(alpha.shape, 1 / alpha.rate), 1e-100)
        weights, seats = self._draw_seats(rng, len(like), alpha)
        require_memory(48.0 * len(weights) * component.width(like), "The simulation", "Lower size.")
        counts = np.bincount(seats, minlength=len(weights))
        order = np.argsort(-counts, kind="stable")
        assignments = np.argsort(order)[seats]
        shared = component.draw_shared(rng)
        parameters = component.draw_prior(rng, len(weights), like, shared)
        rows = component.draw_rows(rng, parameters, assignments, like)
        truth = {
            "alpha": alpha,
            "weights": weights[order],
            "n_clusters": np.count_nonzero(counts),
            "assignments": assignments,
        }
        return Simulation(component.frame(rows, like), truth | parameters | shared)


@dataclass(frozen=True)
class FiniteMixture(Mixture):
    """A mixture of K components, with weights w ~ Dir(α/K, …, α/K).

    Parameters
    ----------
    n_components
        K. Components that the data does not need stay empty.
    component
        The distribution of one cluster.
    alpha
        The total concentration: a number, a `Gamma` prior, or None for Gamma(2, 2/K), whose mean
        makes the weights uniform on the simplex.

    Examples
    --------
    >>> import stickbreak as sb
    >>> fit = sb.fit(sb.FiniteMixture(2), sb.datasets.faithful(), random_seed=1)
    """

    n_components: int
    component: Component = Gaussian()  # noqa: RUF009  (frozen, so safe to share)
    alpha: Concentration = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "n_components", whole_number("n_components", self.n_components))
        if self.n_components > MAX_FINITE:
            raise InputError(
                f"n_components={self.n_components:,} is past the limit of {MAX_FINITE:,}. "
                "sb.DPMixture() has no bound."
            )
        super().__post_init__()

    @property
    def process(self) -> dict[str, Any]:
        return {"discount": 0.0, "n_components": self.n_components}

    @property
    def concentration(self) -> float | Gamma:
        return Gamma(2, 2 / self.n_components) if self.alpha is None else self.alpha

    def n_sticks(self, n_rows: int) -> int:
        return self.n_components

    def _log_weights(self, alpha: Any) -> Any:
        from stickbreak.processes.dirichlet_block import log_dirichlet

        shares = np.full(self.n_components, 1 / self.n_components)
        return log_dirichlet("log_weights", alpha * shares, dims="cluster")

    def _draw_seats(
        self, rng: np.random.Generator, n_rows: int, alpha: float
    ) -> tuple[Array, Array]:
        shapes = np.full(self.n_components, alpha / self.n_components)
        weights = draw_dirichlet(shapes, random_seed=rng)
        return weights, rng.choice(self.n_components, n_rows, p=weights)


@dataclass(frozen=True)
class DPMixture(Mixture):
    """An infinite mixture, with weights w_k = v_k Π_{j<k} (1 − v_j) and v_k ~ Beta(1 − d, α + k d).

    Parameters
    ----------
    component
        The distribution of one cluster.
    alpha
        The total concentration: a number, a `Gamma` prior, or None for Gamma(2, 4).
    discount
        d, from 0 (the Dirichlet process) to below 1 (Pitman-Yor, with more small clusters).
    truncation
        The number of sticks under ``nuts`` and ``advi``. By default it is the fewest that leave a
        prior probability under 5% that any row lies on the last stick, which stands for all later
        ones. Under ``vi`` it is the most clusters, by default 1,000. ``gibbs`` needs none.

    Examples
    --------
    >>> import stickbreak as sb
    >>> fit = sb.fit(sb.DPMixture(), sb.datasets.galaxies(), random_seed=1)
    """

    component: Component = Gaussian()  # noqa: RUF009  (frozen, so safe to share)
    alpha: Concentration = None
    discount: float = 0.0
    truncation: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "discount", as_pitman_yor(1.0, self.discount)[1])
        if self.truncation is not None:
            object.__setattr__(self, "truncation", whole_number("truncation", self.truncation))
            if self.truncation > MAX_COMPONENTS:
                raise InputError(
                    f"truncation={self.truncation:,} is past the limit of {MAX_COMPONENTS:,}. "
                    "method='gibbs' needs no truncation."
                )

    @property
    def process(self) -> dict[str, Any]:
        return {"discount": self.discount, "n_components": None}

    @property
    def concentration(self) -> float | Gamma:
        return Gamma(2, 4) if self.alpha is None else self.alpha

    def n_sticks(self, n_rows: int) -> int:
        """Return the truncation T, by default the least with N E[Π_{k<T} (1 − v_k)] ≤ 0.05."""
        if self.truncation is not None:
            return self.truncation
        from scipy.special import gammaincinv

        prior = self.concentration
        alphas = np.array([prior])
        if isinstance(prior, Gamma):
            # Midpoints in −log(upper tail probability), since large α decides the bound.
            depths = np.arange(0.05, 30, 0.1)
            alphas = gammaincinv(prior.shape, -np.expm1(-depths)) / prior.rate
        masses = np.exp(-0.1 * np.arange(len(alphas)))
        rests = alphas[:, None] + self.discount * np.arange(1, MAX_COMPONENTS)
        leftovers = np.cumprod(rests / (rests + 1 - self.discount), axis=1)
        enough = n_rows * np.average(leftovers, axis=0, weights=masses) <= TRUNCATION_ERROR
        if not enough.any():
            raise InputError(
                f"With alpha={prior} and discount={self.discount}, {n_rows:,} rows need more than "
                f"{MAX_COMPONENTS:,} sticks. Use method='gibbs' or 'vi', or set truncation."
            )
        return int(enough.argmax()) + 2

    def _log_weights(self, alpha: Any) -> Any:
        from stickbreak.models.stick_block import log_stick_breaking

        return log_stick_breaking("log_weights", alpha, self.discount, dims="cluster")

    def _draw_seats(
        self, rng: np.random.Generator, n_rows: int, alpha: float
    ) -> tuple[Array, Array]:
        seats = draw_restaurant(n_rows, alpha, discount=self.discount, random_seed=rng)
        sizes = np.bincount(seats)
        shapes = np.append(sizes - self.discount, alpha + len(sizes) * self.discount)
        return draw_dirichlet(shapes, random_seed=rng)[:-1], seats
