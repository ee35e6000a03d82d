"""Gaussian clusters, with a full or diagonal covariance."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from stickbreak.components import gaussian_learning, gaussian_motion  # noqa: F401
from stickbreak.components.base import (
    Component,
    Parameters,
    as_setting,
    blank_table,
    completed,
    gaps_note,
    per_column,
)
from stickbreak.components.gaussian_defaults import (
    LEAST_SCALE,
    Shrinkage,
    require_independent_columns,
    require_near_prior,
    shrinkage,
    survey,
)
from stickbreak.components.gaussian_state import LOG_2PI, GaussianState, blank_caches
from stickbreak.components.operations import BLOCK
from stickbreak.data.cells import show
from stickbreak.data.measurements import Measurements, as_measurements
from stickbreak.errors import InputError
from stickbreak.limits import positive_number, require_memory
from stickbreak.processes.compiled import Array

#: The most columns under a full covariance, whose every update costs their cube.
MAX_FULL_COLUMNS = 1000


@dataclass(frozen=True)
class Learned:
    """The prior of a learned setting: ``floor`` plus an exponential with mean ``excess``."""

    floor: Any
    excess: Any

    def __post_init__(self) -> None:
        for name in ("floor", "excess"):
            object.__setattr__(self, name, as_setting(name, getattr(self, name)))
        if np.min(self.floor) < 0 or np.min(self.excess) <= 0:
            raise InputError(f"floor must be at least 0 and excess above 0, in {self}.")


class Prior(NamedTuple):
    """A resolved prior as arrays. Ψ's diagonal and then κ are floor + Exponential(mean excess)."""

    floor: Array
    excess: Array
    #: Ψ with its diagonal scaled to 1, as blocks of shape (d / p, p, p).
    correlation: Array


@dataclass(frozen=True)
class Gaussian(Component):
    """Rows x ~ N(μ, Σ), with Σ ~ InverseWishart(dof, scale) and μ ~ N(mean, Σ / mean_precision).

    Everything is in the data's own units. What is given is fixed. What is None adapts to the
    data, in such a way that shifting or rescaling a column changes nothing. Gaps (NaN) are
    integrated out. The defaults below grow firmer for a table with few rows for its columns.

    Parameters
    ----------
    covariance
        ``"full"``, or ``"diag"`` for columns that are independent within a cluster. Each variance
        then has the one-dimensional prior, InverseGamma(dof / 2, scale / 2).
    mean
        A number, or one for each column. By default, each column's centre.
    mean_precision
        How many rows the prior mean is worth. By default it is learned, as 0.001 plus an
        exponential with mean 0.1.
    dof
        Above d − 1 for d columns. By default d + 2, or 3 under ``"diag"``.
    scale
        A number or one for each column, for a diagonal matrix, or a positive definite matrix. By
        default it is diagonal and learned: a floor, plus an exponential whose mean is dof / 4
        times the column's variance.
    rounding
        The step to which values were rounded: a number, or one for each column, with 0 for exact
        values. A rounded value stands for its interval. By default, steps are found from tied
        values on a grid, unless ``scale`` is given.

    Examples
    --------
    >>> import stickbreak as sb
    >>> model = sb.DPMixture(sb.Gaussian(mean=20, mean_precision=0.5, dof=4, scale=40))
    """

    covariance: str = "full"
    mean: Any = None
    mean_precision: Any = None
    dof: Any = None
    scale: Any = None
    rounding: Any = None

    glides: ClassVar = True
    slot_fields: ClassVar = ("stats", "centre", "whitener", "constants", "mean", "root", "offset")

    def __post_init__(self) -> None:
        if not isinstance(self.covariance, str) or self.covariance not in ("full", "diag"):
            raise InputError(f"covariance must be 'full' or 'diag', not {self.covariance!r}.")
        for name, axes in (
            ("mean", 1),
            ("mean_precision", 0),
            ("dof", 0),
            ("scale", 2),
            ("rounding", 1),
        ):
            value = getattr(self, name)
            if value is None or (isinstance(value, Learned) and name in self.shared_dims):
                continue
            value = as_setting(name, value, axes) if axes else positive_number(name, value)
            object.__setattr__(self, name, value)
        if self.rounding is not None and np.min(self.rounding) < 0:
            raise InputError(f"rounding must not be negative, but is {self.rounding}.")
        if isinstance(self.scale, float | tuple):
            self._require_valid_scale()

    def _require_valid_scale(self) -> None:
        scale = np.array(self.scale)
        diagonal = np.diag(scale) if scale.ndim == 2 else scale
        valid = (diagonal > 0).all() and scale.shape[:1] == scale.shape[-1:]
        if valid and scale.ndim == 2:
            correlation = scale / np.outer(np.sqrt(diagonal), np.sqrt(diagonal))
            valid = np.allclose(correlation, correlation.T)
            valid = valid and np.linalg.eigvalsh(correlation)[0] > 1e-12
            if self.covariance == "diag" and np.count_nonzero(scale) > len(scale):
                raise InputError("scale must be diagonal when covariance is 'diag'.")
        if not valid:
            raise InputError(
                "scale must be positive, or a symmetric positive definite matrix, "
                f"not {show(self.scale)}."
            )

    def prepare(self, data: Any) -> Measurements:
        return as_measurements(data)

    def resolve(self, data: Measurements) -> Self:
        d = len(data.columns)
        self._require_few_columns(d)
        if self.mean is not None and self.scale is not None:
            return self._filled(np.zeros(d), np.ones(d), np.zeros(d), np.zeros(d))._near(data)
        found = survey(data)
        if self.scale is None and self.covariance == "full":
            require_independent_columns(data, found)
        steps = found.step if self.scale is None else np.zeros(d)
        if self.rounding is not None:
            steps = per_column("rounding", self.rounding, d)
        is_free = self.dof is None and self.scale is None
        lean = shrinkage(data, found, self._block(d)) if is_free else None
        floor = found.scale_floor(steps)
        return self._filled(found.centre, found.spread, steps, floor, lean)._near(data)

    def _near(self, data: Measurements) -> Self:
        """Return this resolved component, unless its scale would be lost beside the data."""
        if not isinstance(self.scale, Learned):
            require_near_prior(data, np.array(self.mean), np.sqrt(self.prior().floor[:-1]))
        return self

    def _require_few_columns(self, d: int) -> None:
        if self._block(d) > MAX_FULL_COLUMNS:
            raise InputError(
                f"A full covariance takes at most {MAX_FULL_COLUMNS:,} columns, not {d:,}. Use "
                "sb.Gaussian(covariance='diag'), or check that rows and columns are not swapped."
            )

    def _filled(
        self,
        centre: Array,
        spread: Array,
        steps: Array,
        floor: Array,
        lean: Shrinkage | None = None,
    ) -> Self:
        """Return this component with what is None taken from the arguments, one per column."""
        d, lean = len(centre), lean or Shrinkage()
        dof = self._block(d) + 2 + lean.extra_dof if self.dof is None else self.dof
        if dof <= self._block(d) - 1:
            raise InputError(f"dof must be above {d - 1} for {d} columns, not {dof:g}.")
        learned = Learned(
            np.maximum(floor, dof * lean.least * spread**2), dof * lean.share * spread**2
        )
        resolved = replace(
            self,
            mean=per_column("mean", centre if self.mean is None else self.mean, d),
            mean_precision=self.mean_precision or Learned(0.001, lean.precision),
            dof=dof,
            scale=learned if self.scale is None else self.scale,
            rounding=per_column("rounding", steps if self.rounding is None else self.rounding, d),
        )
        resolved.prior()
        return resolved

    def _block(self, d: int) -> int:
        """Return the number of columns that share one covariance matrix."""
        return d if self.covariance == "full" else 1

    def prior(self) -> Prior:
        """Return the prior of a resolved component as arrays."""
        d = len(self.mean)
        p = self._block(d)
        floor, excess = np.zeros((2, d + 1))
        correlation = np.tile(np.eye(p), (d // p, 1, 1))
        if isinstance(self.scale, Learned):
            floor[:d] = per_column("scale", self.scale.floor, d)
            excess[:d] = per_column("scale", self.scale.excess, d)
        elif np.ndim(self.scale) < 2:
            floor[:d] = per_column("scale", self.scale, d)
        else:
            floor[:d] = per_column("scale", np.diag(self.scale), d)
            if p > 1:
                correlation[0] = self.scale / np.outer(np.sqrt(floor[:d]), np.sqrt(floor[:d]))
        if isinstance(self.mean_precision, Learned):
            floor[d], excess[d] = self.mean_precision.floor, self.mean_precision.excess
        else:
            floor[d] = self.mean_precision
        return Prior(floor, excess, correlation)

    @property
    def dims(self) -> dict[str, tuple[str, ...]]:
        if self.covariance == "diag":
            return {"mean": ("column",), "variance": ("column",)}
        return {"mean": ("column",), "covariance": ("column", "column_bis")}

    @property
    def shared_dims(self) -> dict[str, tuple[str, ...]]:
        dims: dict[str, tuple[str, ...]] = {"scale": ("column",), "mean_precision": ()}
        return {name: dims[name] for name in dims if isinstance(getattr(self, name), Learned)}

    def coords(self, data: Measurements) -> dict[str, Any]:
        return {dim: data.columns for dims in self.dims.values() for dim in dims}

    def notes(self, data: Measurements) -> list[str]:
        steps = [
            f"{show(column)} to {step:.3g}"
            for column, step in zip(data.columns, self.rounding, strict=True)
            if step > 0
        ]
        more = f" and {len(steps) - 6} more columns" if len(steps) > 6 else ""
        notes = [f"Rounded values stand for their intervals: {', '.join(steps[:6])}{more}."]
        return (notes if steps else []) + gaps_note(np.isnan(data.values))

    def pymc_term(self, data: Measurements) -> Any:
        from stickbreak.components.gaussian_graph import gaussian_term

        return gaussian_term(self, data)

    def blank(self, n_rows: int, *shape: int) -> tuple[Self, Measurements]:
        given = (self.mean, getattr(self.scale, "excess", self.scale), self.rounding)
        (d,) = completed(shape, (max(len(value) if np.ndim(value) else 1 for value in given),))
        self._require_few_columns(d)
        standard = self._filled(np.zeros(d), np.ones(d), np.zeros(d), np.full(d, LEAST_SCALE**2))
        return standard, blank_table(n_rows, d)

    def _as_shared(self, hyper: Array) -> Parameters:
        values = {"scale": hyper[:-1], "mean_precision": hyper[-1]}
        return {name: values[name] for name in self.shared_dims}

    def _scale_and_precision(self, shared: Parameters) -> tuple[Array, Array]:
        floor = self.prior().floor
        return shared.get("scale", floor[:-1]), shared.get("mean_precision", floor[-1])

    def draw_shared(self, rng: np.random.Generator) -> Parameters:
        prior = self.prior()
        return self._as_shared(prior.floor + rng.exponential(prior.excess))

    def draw_prior(
        self, rng: np.random.Generator, n_clusters: int, like: Any, shared: Parameters
    ) -> Parameters:
        """Bartlett: Σ = L (A Aᵀ)⁻¹ Lᵀ, for Ψ = L Lᵀ and a triangle A of normals and χ's."""
        scale, precision = self._scale_and_precision(shared)
        correlation = self.prior().correlation
        blocks, p, _ = correlation.shape
        triangle = np.tril(rng.standard_normal((n_clusters, blocks, p, p)), -1)
        squares = rng.chisquare(self.dof - np.arange(p), (n_clusters, blocks, p))
        triangle += np.sqrt(np.maximum(squares, 1e-60))[..., None] * np.eye(p)
        lower = np.sqrt(scale).reshape(blocks, p, 1) * np.linalg.cholesky(correlation)
        factor = lower @ np.linalg.inv(triangle).mT
        shifts = np.matvec(factor, rng.standard_normal((n_clusters, blocks, p)))
        mean = self.mean + shifts.reshape(n_clusters, blocks * p) / np.sqrt(precision)
        return self._named(mean, factor @ factor.mT)

    def _named(self, mean: Array, blocks: Array) -> Parameters:
        if self.covariance == "diag":
            return {"mean": mean, "variance": blocks[:, :, 0, 0]}
        return {"mean": mean, "covariance": blocks[:, 0]}

    def _factors(self, parameters: Parameters) -> Array:
        """Return L with L Lᵀ = Σ, as (cluster, block, p, p), even if Σ is all but singular."""
        if self.covariance == "diag":
            return np.sqrt(parameters["variance"], dtype=float)[:, :, None, None]
        covariance = parameters["covariance"][:, None]
        d = covariance.shape[-1]
        return np.linalg.cholesky(covariance * (1 + 1e-15 * d * np.eye(d)))

    def draw_rows(
        self, rng: np.random.Generator, parameters: Parameters, assignments: Array, like: Any
    ) -> Array:
        factors = self._factors(parameters)
        normals = rng.standard_normal((len(assignments), *factors.shape[1:3]))
        rows = parameters["mean"][assignments]
        for c in range(factors.shape[-1]):
            rows += (factors[assignments, :, :, c] * normals[:, :, c, None]).reshape(rows.shape)
        for column in np.flatnonzero(self.rounding):
            step = self.rounding[column]
            on_grid = np.nan_to_num(np.fmin.reduce(like.values[:, column]))
            rows[:, column] = on_grid + step * np.round((rows[:, column] - on_grid) / step)
        return rows

    def new_state(self, data: Measurements, n_slots: int) -> GaussianState:
        prior, d = self.prior(), len(self.mean)
        p = self._block(d)
        require_memory(
            24.0 * d * (n_slots * p + len(data)),
            f"Holding {len(data):,} rows and {n_slots:,} Gaussians in {d:,} dimensions",
            "Use fewer columns, or sb.Gaussian(covariance='diag').",
        )
        missing = np.isnan(data.values)
        has_gaps = missing.any(axis=1)
        origin = np.median(np.where(missing[:101], self.mean, data.values[:101]), axis=0)
        recorded = values = np.subtract(data.values, origin, order="C")
        if self.has_latent_values(data):
            values = np.where(missing, self.mean - origin, recorded)
        hyper = prior.floor + prior.excess
        sd = np.sqrt(hyper[:d]).reshape(-1, p, 1)
        return GaussianState(
            origin=origin,
            recorded=recorded,
            values=values,
            has_gaps=has_gaps,
            steps=np.array(self.rounding),
            prior_mean=self.mean - origin,
            dof=self.dof,
            hyper=hyper,
            floor=prior.floor,
            excess=prior.excess,
            coupling=np.tril(sd * prior.correlation * sd.mT, -1).reshape(d, p),
            log_det_correlation=float(np.linalg.slogdet(prior.correlation)[1].sum()),
            stats=np.zeros((n_slots, 1 + d + d * (p + 1) // 2)),
            mean=np.zeros((n_slots, d)),
            root=np.zeros((n_slots, d, p)),
            offset=np.zeros(n_slots),
            tile=np.zeros((d + 1, BLOCK)),
            square=np.zeros((missing[has_gaps].sum(axis=1).max(initial=0),) * 2),
            gaps=np.zeros(d, np.int64),
            **blank_caches(n_slots, d, p),
        )

    def has_latent_values(self, data: Measurements) -> bool:
        return self.has_rounded_values() or bool(np.isnan(data.values).any())

    def has_rounded_values(self) -> bool:
        return any(self.rounding)

    def parameters(self, state: GaussianState, slots: Array) -> Parameters:
        _, d, p = state.root.shape
        factor = _invert_lower(state.root[slots].reshape(-1, d // p, p, p))
        return self._named(state.origin + state.mean[slots], factor @ factor.mT)

    def shared(self, state: GaussianState) -> Parameters:
        return self._as_shared(state.hyper.copy())

    def load(self, state: GaussianState, parameters: Parameters) -> None:
        root = _invert_lower(self._factors(parameters))
        state.mean[:] = parameters["mean"] - state.origin
        state.root[:] = root.reshape(state.root.shape)
        state.offset[:] = (np.log(np.linalg.diagonal(root)) - LOG_2PI / 2).sum(axis=(1, 2))

    def log_unoccupied(self, data: Measurements, shared: Parameters) -> Array:
        """Student's t with dof − p + 1 degrees of freedom, on each block's observed cells."""
        from scipy.special import gammaln

        scale, precision = self._scale_and_precision(shared)
        widths = np.atleast_2d(scale) * (1 + 1 / np.reshape(precision, (-1, 1)))
        correlation = self.prior().correlation
        blocks, p, _ = correlation.shape
        seen = ~np.isnan(data.values)
        deviations = np.where(seen, data.values - self.mean, 0)
        out = -np.log(np.pi * widths) @ seen.T / 2
        if np.count_nonzero(correlation) > blocks * p:
            # Ψ is fixed, so one whitening for each pattern of gaps serves every draw.
            patterns, pattern = np.unique(seen, axis=0, return_inverse=True)
            for index, cells in enumerate(patterns):
                lower = np.linalg.cholesky(correlation[0][np.ix_(cells, cells)])
                where, sd = np.ix_(pattern == index, cells), np.sqrt(scale[cells])
                deviations[where] = np.linalg.solve(lower, (deviations[where] / sd).T).T * sd
                out[:, pattern == index] -= np.log(np.diag(lower)).sum()
        half = (self.dof - p + 1) / 2
        for first in range(0, blocks * p, p):
            block = slice(first, first + p)
            power = half + seen[:, block].sum(axis=1) / 2
            distances = (1 / widths[:, block]) @ np.square(deviations[:, block]).T
            out += gammaln(power) - gammaln(half) - power * np.log1p(distances)
        return out


def _invert_lower(triangles: Array) -> Array:
    """Invert lower triangles. Their transposes need no pivoting, so units do not matter."""
    return 1 / triangles if triangles.shape[-1] == 1 else np.linalg.inv(triangles.mT).mT
