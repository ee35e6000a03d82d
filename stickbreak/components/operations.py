"""The compiled operations through which the samplers see a component.

A component keeps its data, its prior and its clusters in a *state*: a NamedTuple of arrays and
numbers. Each cluster lives in a numbered *slot* of that state. The samplers call the operations
below, and numba picks the implementation by the type of the state.

Every component implements `draw_cluster` and `log_densities`. One that is not conjugate moves its
parameters in `update`. A conjugate one implements the rest, and its state has an array ``stats``
with one row of additive sufficient statistics for each slot.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import numba
import numpy as np
from numba.extending import overload, register_jitable

from stickbreak.components.linking import LinkOnly
from stickbreak.processes.compiled import Array

#: The most rows that `log_densities` is given at once. A power of two would crowd the cache.
BLOCK = 144

# With no reference counting, taking an array or a slice from a state costs next to nothing.
_OPTIONS = {
    "_nrt": False,
    "error_model": "numpy",
    "fastmath": {"contract"},
    "pipeline_class": LinkOnly,
    "no_cpython_wrapper": True,
    "no_cfunc_wrapper": True,
}
_implemented: set[tuple[Callable[..., Any], type]] = set()


def inner[F: Callable[..., Any]](function: F) -> F:
    """Compile a function into the kernels that call it. It may not allocate arrays."""
    return register_jitable(**_OPTIONS)(function)


def allocating[F: Callable[..., Any]](function: F) -> F:
    """Do as `inner` does, for a function that allocates. Only a kernel itself may call it."""
    return register_jitable(**_OPTIONS | {"_nrt": True})(function)


def inlined[F: Callable[..., Any]](function: F) -> F:
    """Do as `inner` does, for a function so small that a call would cost as much as its work."""
    return register_jitable(**_OPTIONS, forceinline=True)(function)


def implements[F: Callable[..., Any]](
    operation: Callable[..., Any], state_type: type, *, allocates: bool = False
) -> Callable[[F], F]:
    """Register a function as ``operation`` for states of one type, and let kernels call it."""
    options = _OPTIONS | {"_nrt": allocates}

    def register(function: F) -> F:
        def select(state: Any, *_: Any) -> F | None:
            return function if state.instance_class is state_type else None

        _implemented.add((operation, state_type))
        overload(operation, strict=False, jit_options=options)(select)
        return register_jitable(**options)(function)

    return register


def _operation[F: Callable[..., Any]](default: F) -> F:
    """Declare an operation, whose body serves the states that do not implement it."""

    def select(state: Any, *_: Any) -> F | None:
        return None if (default, state.instance_class) in _implemented else default

    overload(default, strict=False, jit_options=_OPTIONS)(select)
    return default


def for_state(entry: Any, state: Any) -> Any:
    """Return the kernel ``entry``, with no disk cache if another package defines the state.

    A cache that names a class cannot be read by a process that cannot import the class.
    """
    return entry if type(state).__module__.startswith("stickbreak.") else _uncached(entry)


@cache
def _uncached(entry: Any) -> Any:
    return numba.njit(nogil=True, error_model="numpy")(entry.py_func)


@_operation
def draw_cluster(state: Any, rng: np.random.Generator, slot: int) -> None:
    """Draw a slot's parameters: given its statistics if conjugate, otherwise from the prior."""
    raise NotImplementedError("This component does not implement draw_cluster.")


@_operation
def log_densities(state: Any, rows: Array, slots: Array, out: Array) -> None:
    """Set out[slot, b] = log f(x_rows[b] | the slot's parameters), with gaps integrated out."""
    raise NotImplementedError("This component does not implement log_densities.")


@_operation
def update(state: Any, rng: np.random.Generator, assignments: Array, slots: Array) -> None:
    """Take an MCMC step on whatever else is unknown, given the partition.

    That is a learned prior, latent values, and parameters that are not conjugate. ``slots`` are
    the occupied ones. A row assigned to −1 has no cluster for now.
    """


@_operation
def is_imputed(state: Any, row: int) -> bool:
    """Say whether `add_row` and `log_predictives` fill a row's gaps with latent values."""
    return False


@_operation
def add_row(state: Any, slot: int, row: int, weight: float) -> None:
    """Add ``weight`` times a row's sufficient statistics to ``state.stats[slot]``."""


def clear(state: Any, slot: int) -> None:
    """Set a slot's statistics to zero, if the state has any."""
    for feature in range(state.stats.shape[1]):
        state.stats[slot, feature] = 0.0


@overload(clear, strict=False, jit_options=_OPTIONS)
def _select_clear(state: Any, slot: Any) -> Callable[..., None]:
    return clear if "stats" in state.fields else lambda state, slot: None


@_operation
def refresh(state: Any, slot: int) -> None:
    """Recompute whatever is cached about a slot, after its statistics or the prior changed."""


@_operation
def shift_row(state: Any, slot: int, row: int, weight: float) -> None:
    """Do `add_row` with a weight of 1 or −1 and then `refresh`, on a slot that is up to date."""
    add_row(state, slot, row, weight)
    refresh(state, slot)


@_operation
def log_predictives(state: Any, row: int, own: int, slots: Array, out: Array) -> None:
    """Set out[slot] = log p(x_row | the slot's other rows). Only slot ``own`` holds the row."""


@_operation
def column_value(state: Any, row: int, share: float) -> float:
    """Return a row's value in the column that is ``share`` of the way along, or else NaN.

    The search for better clusterings cuts clusters at such values.
    """
    return np.nan


@_operation
def log_marginal(state: Any, slot: int) -> float:
    """Return log ∫ Π f(x_i | θ) p(θ) dθ over a slot's rows."""
    raise NotImplementedError("This component does not implement log_marginal.")


@_operation
def suit_prior(state: Any, slots: Array, out: Array) -> bool:
    """Set ``out`` to a learned prior that suits the slots' statistics, or else return False.

    It may depend on nothing else that changes. The prior stays, but the slots are left stale.
    """
    return False


@_operation
def shift_prior(state: Any, start: Array, end: Array) -> float:
    """Move the learned prior as far as two results of `suit_prior` are apart.

    Swapping them must undo it. Return the change in its log density, with the log Jacobian.
    """
    return 0.0


@_operation
def natural_parameters(state: Any, slot: int, out: Array) -> None:
    """Set ``out`` so that its dot product with a row's statistics is log f(x | θ) + c(x)."""
    raise NotImplementedError("This component does not implement natural_parameters.")


@_operation
def drift(state: Any, slot: int, velocity: Array, time: float) -> None:
    """Move a slot's parameters in a way that the opposite velocity undoes.

    A row should hold about one unit of Fisher information about each of its directions.
    """
    raise NotImplementedError("This component does not implement drift.")


@_operation
def log_prior(state: Any, slot: int) -> float:
    """Return log p(θ) and a constant, against a measure that `drift` preserves."""
    raise NotImplementedError("This component does not implement log_prior.")


@_operation
def log_gradient(state: Any, slot: int, out: Array) -> None:
    """Set ``out`` to the slope of log p(θ | the slot's statistics) in `drift`'s directions."""
    raise NotImplementedError("This component does not implement log_gradient.")


@_operation
def expect_cluster(state: Any, slot: int) -> None:
    """Set a slot's parameters so that `log_densities` gives E[log f(x | θ) | statistics]."""
    raise NotImplementedError("This component does not implement expect_cluster.")


@_operation
def add_expected(state: Any, slot: int, row: int, weight: float) -> float:
    """Do `add_row` averaged over the row's latent values, and return their entropy."""
    add_row(state, slot, row, weight)
    return 0.0


@_operation
def fit_prior(state: Any, slots: Array) -> None:
    """Move a learned prior uphill on the variational bound."""


@_operation
def log_hyperprior(state: Any) -> float:
    """Return the term that `fit_prior` adds to the bound: the log density of a learned prior."""
    return 0.0
