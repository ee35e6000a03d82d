"""What every mixture component offers."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from stickbreak.components import operations as op
from stickbreak.components.reference import refer
from stickbreak.data.cells import show
from stickbreak.data.measurements import Measurements
from stickbreak.errors import InputError
from stickbreak.processes.compiled import Array, kernel
from stickbreak.processes.lanes import aligned_zeros

#: Arrays by name, whose first axis runs over clusters (or, for a learned prior, over draws).
type Parameters = dict[str, Array]


@dataclass(frozen=True)
class Component(ABC):
    """The distribution of the rows in one cluster, and the prior of its parameters.

    Except in `prepare`, `resolve` and `blank`, the component is resolved and ``data`` is prepared.
    *Parameters* belong to one cluster each. *Shared* values are the learned parts of their prior.
    Both are in the data's own units.
    """

    #: Whether the parameters can be integrated out, which collapsed moves and ``vi`` need.
    conjugate: ClassVar[bool] = True
    #: Whether it has the operations of a glide.
    glides: ClassVar[bool] = False
    #: The arrays of the state that have one entry for each slot.
    slot_fields: ClassVar[tuple[str, ...]]

    @abstractmethod
    def prepare(self, data: Any) -> Any:
        """Return ``data`` in a validated container."""

    def resolve(self, data: Any) -> Self:
        """Return this component with the priors that adapt to ``data`` made explicit."""
        return self

    @property
    @abstractmethod
    def dims(self) -> dict[str, tuple[str, ...]]:
        """The dimensions of each parameter of one cluster."""

    @property
    def shared_dims(self) -> dict[str, tuple[str, ...]]:
        """The dimensions of each shared value."""
        return {}

    @abstractmethod
    def coords(self, data: Any) -> dict[str, Any]:
        """Return the labels of those dimensions."""

    def width(self, data: Any) -> int:
        """Return how many numbers make up one cluster's parameters."""
        coords = self.coords(data)
        return sum(math.prod(len(coords[dim]) for dim in dims) for dims in self.dims.values())

    def notes(self, data: Any) -> list[str]:
        """Return sentences on how the data was read, for the fit to show."""
        return []

    @abstractmethod
    def pymc_term(self, data: Any) -> Any:
        """Add the priors to the current PyMC model, and return log f as a (row, cluster) tensor.

        The model has the dimension ``cluster`` and those of `coords`. Every name in `dims` and
        `shared_dims` must become a variable.
        """

    @abstractmethod
    def blank(self, n_rows: int, *shape: int) -> tuple[Self, Any]:
        """Return the resolved component and placeholder data for a simulation of this size."""

    def draw_shared(self, rng: np.random.Generator) -> Parameters:
        """Draw the shared values from their prior, once."""
        return {}

    @abstractmethod
    def draw_prior(
        self, rng: np.random.Generator, n_clusters: int, like: Any, shared: Parameters
    ) -> Parameters:
        """Draw clusters from the prior, given one draw of the shared values (no leading axis)."""

    @abstractmethod
    def draw_rows(
        self, rng: np.random.Generator, parameters: Parameters, assignments: Array, like: Any
    ) -> Array:
        """Draw a (row, column) array in the form of ``like``, row i from cluster assignments[i]."""

    def frame(self, rows: Array, like: Any) -> Any:
        """Return the result of `draw_rows` as a table that `prepare` accepts."""
        return pd.DataFrame(rows, columns=like.columns)

    @abstractmethod
    def new_state(self, data: Any, n_slots: int) -> Any:
        """Return a state for the compiled operations, with every slot empty."""

    def has_latent_values(self, data: Any) -> bool:
        """Say whether ``update`` may change the rows' statistics, by drawing values for them.

        If it cannot, saying so spares the sampler from counting them afresh in every sweep.
        """
        return True

    def has_rounded_values(self) -> bool:
        """Say whether ``update``, given no seats and no slots, spreads values over intervals."""
        return False

    @abstractmethod
    def parameters(self, state: Any, slots: Array) -> Parameters:
        """Return a copy of the parameters in some slots."""

    def shared(self, state: Any) -> Parameters:
        """Return a copy of the shared values."""
        return {}

    @abstractmethod
    def load(self, state: Any, parameters: Parameters) -> None:
        """Write parameters into a state that has one slot for each: `parameters` in reverse."""

    def widen(self, state: Any, n_slots: int) -> Any:
        """Return the state with empty slots added, up to ``n_slots``."""
        arrays = {name: getattr(state, name) for name in self.slot_fields}
        return state._replace(**{name: lengthen(a, n_slots) for name, a in arrays.items()})

    def log_density(self, data: Any, parameters: Parameters) -> Array:
        """Return log f(row | cluster) as a (cluster, row) array, with gaps integrated out."""
        out = np.empty((len(parameters[next(iter(self.dims))]), len(data)))
        state = self.new_state(data, len(out))
        self.load(state, parameters)
        op.for_state(_fill_log_densities, state)(
            state, np.arange(len(data)), np.arange(len(out)), np.empty((len(out), op.BLOCK)), out
        )
        return out

    def log_unoccupied(self, data: Any, shared: Parameters) -> Array:
        """Return log ∫ f(row | θ) p(θ | shared) dθ, the density of a row in a new cluster.

        The result is (draw, row), for ``shared`` with a leading axis of draws, or (1, row) if
        nothing is shared. Components that share values or are not conjugate override this.
        """
        if not self.conjugate:
            raise NotImplementedError(
                f"{type(self).__name__} is not conjugate, so it must override log_unoccupied to "
                "give the density of a row in a new cluster."
            )
        state = self.new_state(data, 1)
        out = np.empty((1, len(data)))
        op.for_state(_fill_log_prior_predictive, state)(state, out[0])
        return out

    def log_marginal(self, data: Any) -> float:
        """Return the log marginal likelihood of ``data`` as one cluster, under a fixed prior."""
        if self.shared_dims or not self.conjugate:
            raise InputError(
                f"This {type(self).__name__} has no marginal likelihood in closed form. "
                "That needs a conjugate component with every prior setting given as a number."
            )
        state = self.new_state(data, 1)
        return op.for_state(_log_marginal_of_all, state)(state, len(data))


def as_setting(name: str, value: Any, most_axes: int = 1) -> Any:
    """Return a number, or nested tuples of numbers, so that declarations compare by value."""
    if isinstance(value, pd.Series | pd.DataFrame):
        raise InputError(
            f"{name} is read by position, so its labels would be ignored. "
            "Put it in the order of the data's columns, and pass its .to_numpy()."
        )
    try:
        array = np.asarray(value, dtype=float)
    except TypeError, ValueError:
        array = np.array(np.nan)
    if array.ndim > most_axes or array.size == 0 or not np.isfinite(array).all():
        matrix = ", or a matrix" if most_axes == 2 else ""
        raise InputError(
            f"{name} must be a finite number or one for each column{matrix}, not {show(value)}."
        )
    if array.ndim == 2:
        return tuple(map(tuple, array.tolist()))
    return tuple(array.tolist()) if array.ndim else float(array)


def per_column(name: str, value: Any, d: int) -> Array:
    """Return a setting as one number for each of d columns."""
    if np.ndim(value) and len(value) != d:
        raise InputError(f"{name} has {len(value)} entries, but the data has {d} columns.")
    return np.full(d, value, dtype=float)


def completed(shape: tuple[int, ...], defaults: tuple[int, ...]) -> tuple[int, ...]:
    """Return the part of a simulation's size that follows its rows, with defaults for the rest."""
    if len(shape) > len(defaults):
        raise InputError(f"size takes at most {len(defaults) + 1} numbers for this component.")
    return (*shape, *defaults[len(shape) :])


def blank_table(n_rows: int, n_columns: int) -> Measurements:
    """Return a table of zeros."""
    zeros = np.zeros((n_rows, n_columns))
    return Measurements(zeros, pd.RangeIndex(n_rows), pd.RangeIndex(n_columns))


def gaps_note(missing: Array) -> list[str]:
    """Return a sentence on the missing cells, if there are any."""
    count = np.count_nonzero(missing)
    return [f"Missing cells ({count:,} of {missing.size:,}) are integrated out."] if count else []


def lengthen(array: Array, length: int) -> Array:
    """Return ``array`` with zeros appended along its first axis, up to ``length``."""
    longer = aligned_zeros((length, *array.shape[1:]), array.dtype)
    longer[: len(array)] = array
    return longer


@kernel
def _fill_log_densities(state: Any, rows: Array, slots: Array, block: Array, out: Array) -> None:
    state = refer(state)
    for first in range(0, len(rows), op.BLOCK):
        some = rows[first : first + op.BLOCK]
        op.log_densities(state, some, slots, block)
        for slot in slots:
            for b in range(len(some)):
                out[slot, first + b] = block[slot, b]


@kernel
def _fill_log_prior_predictive(state: Any, out: Array) -> None:
    state, slots = refer(state), np.zeros(1, np.int64)
    op.refresh(state, 0)
    for row in range(len(out)):
        op.log_predictives(state, row, -1, slots, out[row:])


@kernel
def _log_marginal_of_all(state: Any, n_rows: int) -> float:
    state = refer(state)
    for row in range(n_rows):
        op.add_row(state, 0, row, 1.0)
    op.refresh(state, 0)
    return op.log_marginal(state, 0)
