"""Undo label switching: put the clusters or topics of every draw in one order."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from stickbreak.errors import InputError

if TYPE_CHECKING:
    import xarray as xr

    from stickbreak.processes.compiled import Array

_MOST_ROUNDS = 50


def match(scores: Array) -> Array:
    """Pair reference labels one to one with candidates, for the largest total score.

    ``scores`` has shape (..., reference, candidate). The result, (..., reference), holds each
    reference's candidate, or −1 where the candidates ran out.
    """
    order = scores.argmax(axis=-1)
    clashes = (np.diff(np.sort(order, axis=-1), axis=-1) == 0).any(axis=-1)
    for index in map(tuple, np.argwhere(clashes)):
        from scipy.optimize import linear_sum_assignment

        references, candidates = linear_sum_assignment(scores[index], maximize=True)
        order[index] = -1
        order[index][references] = candidates
    return order


def permute(values: Array, order: Array, axis: int = 1) -> Array:
    """Reorder ``axis`` of ``values`` (draw, ...) by each draw's row of ``order`` (draw, label)."""
    shape = [len(order)] + [1] * (values.ndim - 1)
    shape[axis] = order.shape[1]
    return np.take_along_axis(values, order.reshape(shape), axis=axis)


def by_size(sizes: Array) -> Array:
    """Return the order that puts the largest first and leaves ties as they stand."""
    return np.argsort(-np.asarray(sizes, dtype=float), kind="stable")


def align(features: Array, reference: Array | None = None) -> Array:
    """Return the order (draw, label) that brings ``features`` (draw, label, feature) together.

    It minimises Σ_s Σ_k ‖features[s, order[s, k]] − centre[k]‖², by turns over the orders and
    over the centre, which starts at ``reference`` (label, feature) or else at the last draw.
    """
    centre = features[-1] if reference is None else reference
    order = match(centre @ features.swapaxes(1, 2))
    for _ in range(_MOST_ROUNDS):
        centre = permute(features, order).mean(axis=0)
        previous, order = order, match(centre @ features.swapaxes(1, 2))
        if np.array_equal(previous, order):
            break
    return order


def relabel(
    draws: Any,
    dim: str | None = None,
    *,
    var_names: Sequence[str] | None = None,
    assignments: str | None = None,
) -> Any:
    """Undo label switching in the draws of any mixture.

    Parameters
    ----------
    draws
        A ``DataTree`` with a ``posterior`` group, a ``Dataset``, or a mapping from names to
        arrays of shape (chain, draw, component, ...).
    dim
        The dimension that counts the components. By default it is each variable's first after
        ``chain`` and ``draw``, and these must all have one length.
    var_names
        The variables that belong to the components. By default, all that have ``dim``.
    assignments
        A variable of component numbers, counted from 0, to renumber along with them.

    Returns
    -------
    A copy of ``draws`` in which a label means the same component in every draw. The heaviest
    component comes first if a variable holds weights; otherwise the first variable ascends.

    Examples
    --------
    >>> idata = sb.relabel(pm.sample(), "component")  # doctest: +SKIP
    """
    import xarray as xr

    if isinstance(draws, xr.DataTree):
        if "posterior" not in draws.children:
            raise InputError("relabel needs a posterior group, and these draws have none.")
        tree = draws.copy()
        tree["posterior"] = relabel(
            draws["posterior"].to_dataset(), dim, var_names=var_names, assignments=assignments
        )
        return tree
    if isinstance(draws, xr.Dataset):
        return _relabel_dataset(draws, dim, var_names, assignments)
    if not isinstance(draws, Mapping):
        raise InputError(
            f"relabel takes a DataTree, Dataset or mapping of arrays, not {type(draws).__name__}."
        )
    from arviz_base import dict_to_dataset

    aligned = _relabel_dataset(dict_to_dataset(draws), dim, var_names, assignments)
    return {name: aligned[name].to_numpy() for name in draws}


def _relabel_dataset(
    posterior: xr.Dataset, dim: str | None, var_names: Sequence[str] | None, assignments: str | None
) -> xr.Dataset:
    arranged = {
        name: posterior[name].transpose("chain", "draw", own, ...)
        for name, own in _component_dims(posterior, dim, var_names, assignments).items()
    }
    stacks = {name: v.to_numpy().reshape(-1, *v.shape[2:]) for name, v in arranged.items()}
    for name, stack in stacks.items():
        if not np.isfinite(stack).all():
            raise InputError(f"{name!r} has missing or infinite draws. Leave it out of var_names.")
    order = _align_unlike(list(stacks.values()))
    aligned = {name: permute(stack, order) for name, stack in stacks.items()}
    final = _reading_order(list(aligned.values()))

    result = posterior.copy()
    for name, variable in arranged.items():
        values = aligned[name][:, final].reshape(variable.shape)
        result[name] = variable.copy(data=values).transpose(*posterior[name].dims)
    if assignments is not None:
        result[assignments] = _renumber(posterior[assignments], order[:, final])
    return result


def _component_dims(
    posterior: xr.Dataset, dim: str | None, var_names: Sequence[str] | None, assignments: str | None
) -> dict[str, str]:
    """Return each variable to permute, with the name of its component dimension."""
    if not {"chain", "draw"} <= set(posterior.dims):
        raise InputError("relabel needs draws with the dimensions chain and draw.")
    asked = [var_names] if isinstance(var_names, str) else list(var_names or [])
    for name in [*asked, *([assignments] if assignments else [])]:
        if name not in posterior:
            raise InputError(f"The draws have no {name!r}. They have {list(posterior.data_vars)}.")
    found = {}
    for name in asked or [str(name) for name in posterior.data_vars if name != assignments]:
        own = [str(d) for d in posterior[name].dims if d not in ("chain", "draw")]
        if dim in own or (own and dim is None):
            found[name] = dim or own[0]
        elif asked:
            raise InputError(f"{name!r} has no dimension {dim or 'beyond chain and draw'}.")
    lengths = {name: posterior.sizes[own] for name, own in found.items()}
    if len(set(lengths.values())) != 1:
        raise InputError(
            f"Cannot tell which dimension counts the components among {dict(posterior.sizes)}. "
            "Name it with dim=, or name the components' variables with var_names=."
        )
    return found


def _align_unlike(stacks: list[Array]) -> Array:
    """Align variables in unlike units, weighting each by how well it tells components apart.

    Each feature is divided by its spread within components. The spread depends on the order, so
    the two are refined in turn.
    """
    features = np.concatenate([s.reshape(*s.shape[:2], -1) for s in stacks], axis=2, dtype=float)
    features -= features.mean(axis=(0, 1))
    features /= np.where((overall := features.std(axis=(0, 1))) > 0, overall, 1)
    # Sorting a feature's values removes their labels, so this spread needs no alignment.
    spread = np.sort(features, axis=1).std(axis=0).mean(axis=0)
    centre = features[-1]
    for _ in range(3):
        spread = np.maximum(spread, 1e-6)
        order = align(features / spread, centre / spread)
        aligned = permute(features, order)
        centre, spread = aligned.mean(axis=0), np.sqrt(aligned.var(axis=0).mean(axis=0))
    return order


def _reading_order(aligned: list[Array]) -> Array:
    for stack in aligned:
        if stack.ndim == 2 and stack.min() >= 0 and np.allclose(stack.sum(axis=1), 1, atol=1e-4):
            return by_size(stack.mean(axis=0))
    first = aligned[0].mean(axis=0)
    return np.argsort(first.reshape(len(first), -1)[:, 0])


def _renumber(variable: xr.DataArray, order: Array) -> xr.DataArray:
    arranged = variable.transpose("chain", "draw", ...)
    old = arranged.to_numpy().reshape(len(order), -1)
    if not np.isin(old, np.arange(order.shape[1])).all():
        raise InputError(
            f"{variable.name!r} must hold component numbers from 0 to {order.shape[1] - 1}. "
            "Subtract 1 from numbers that start at 1, as Stan's do."
        )
    new = np.take_along_axis(np.argsort(order, axis=1), old.astype(int), axis=1)
    renumbered = arranged.copy(data=new.reshape(arranged.shape).astype(variable.dtype))
    return renumbered.transpose(*variable.dims)
