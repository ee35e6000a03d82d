"""Other people's draws, read into plain arrays in the order of our labels."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from stickbreak.data.cells import is_unlabelled, show_all
from stickbreak.errors import InputError
from stickbreak.processes.compiled import Array

#: The labels along each axis of one draw. None stands for clusters or topics, in any number.
type Axes = tuple[pd.Index | None, ...]


def _variables(source: Any, default: str) -> Mapping[Any, Any]:
    """Return the draws by name. A bare array or table holds the ``default`` variable."""
    if isinstance(source, xr.DataTree):
        source = source.children.get("posterior", source).to_dataset()
    if isinstance(source, Mapping):
        return source
    if isinstance(source, pd.DataFrame | list | tuple) or hasattr(source, "__array__"):
        return {default: source}
    raise InputError(
        f"The draws must be a DataTree, a Dataset, a mapping of arrays or an array, not "
        f"{type(source).__name__}. ArviZ converts others, as with az.from_cmdstanpy."
    )


def _unpack(name: str, variable: Any) -> tuple[Array, int | None, list[pd.Index | None]]:
    """Return a variable's numbers, how many axes count draws if it says, and the others' labels."""
    leading, labels = None, []
    if isinstance(variable, xr.DataArray):
        if first := [dim for dim in ("chain", "draw", "sample") if dim in variable.dims]:
            variable, leading = variable.transpose(*first, ...), len(first)
            # ArviZ numbers an unnamed axis, and calls it such as p_dim_0.
            labels = [
                None if "_dim_" in str(dim) else variable.indexes.get(dim)
                for dim in variable.dims[leading:]
            ]
    elif isinstance(variable, pd.DataFrame):
        leading, labels = 1, [None if is_unlabelled(variable.columns) else variable.columns]
    try:
        values = np.asarray(variable)
        return (values if values.dtype.kind in "fiu" else values.astype(float)), leading, labels
    except TypeError, ValueError:
        raise InputError(f"The draws of {name} must form one array of numbers.") from None


def _positions(name: str, found: pd.Index, wanted: pd.Index) -> Array:
    """Return where each wanted label is found. Labels that only count are taken by position."""
    places = {str(label): place for place, label in enumerate(found)}
    if len(places) == len(found) and places.keys() == set(map(str, wanted)):
        return np.array([places[str(label)] for label in wanted])
    counted = any(found.equals(pd.RangeIndex(first, first + len(found))) for first in (0, 1))
    if counted or is_unlabelled(wanted) or list(map(str, found)) == list(map(str, wanted)):
        return np.arange(len(found))
    raise InputError(
        f"The draws of {name} are labelled {show_all(found)}, but the data has {show_all(wanted)}."
    )


def _arrange(name: str, values: Array, leading: int, labels: list[Any], axes: Axes) -> Array:
    """Return draws as (chain, draw, *axes). Axes of length one may have been left out."""
    given = values.shape
    values = values[None] if leading == 1 else values
    if values.ndim < 2 + len(axes):
        missing = [2 + k for k, axis in enumerate(axes) if axis is not None and len(axis) == 1]
        if values.ndim + len(missing) == 2 + len(axes):
            values, labels = np.expand_dims(values, tuple(missing)), []
    lengths = [None if axis is None else len(axis) for axis in axes]
    if values.ndim != 2 + len(axes) or any(
        length not in (None, size) for length, size in zip(lengths, values.shape[2:], strict=True)
    ):
        expected = ", ".join(["chain", "draw", *(str(length or "K") for length in lengths)])
        raise InputError(
            f"The draws of {name} have the shape {given}, but this model and data need "
            f"({expected}), or the same without chain."
        )
    if values.size == 0:
        raise InputError(f"There are no draws of {name}.")
    for k, (found, wanted) in enumerate(zip(labels, axes, strict=False)):
        if found is not None and wanted is not None:
            order = _positions(name, found, wanted)
            values = values if (np.diff(order) == 1).all() else values.take(order, axis=2 + k)
    return values


def read_draws(
    source: Any, axes: Mapping[str, Axes], var_names: Mapping[str, str] | None = None
) -> dict[str, Array]:
    """Return those of the variables in ``axes`` that ``source`` has, as (chain, draw, ...).

    ``var_names`` gives the source's name for any of ours. A bare array is the first variable.
    """
    var_names = {} if var_names is None else var_names
    if not isinstance(var_names, Mapping) or not var_names.keys() <= axes.keys():
        raise InputError(
            f"var_names must map some of {show_all(axes)} to your own names, as in "
            f"{{{next(iter(axes))!r}: 'my_name'}}, but is {var_names!r}."
        )
    variables = _variables(source, next(iter(var_names.values() or axes)))
    if absent := [name for name in var_names.values() if name not in variables]:
        raise InputError(f"The draws have no {absent[0]!r}. They have {show_all(variables)}.")
    names = {name: name for name in axes if name not in var_names.values()} | dict(var_names)
    found = {
        name: _unpack(names[name], variables[names[name]])
        for name in axes
        if name in names and names[name] in variables
    }
    if not found:
        raise InputError(
            f"The draws have {show_all(variables) or 'no variables'}, and none of "
            f"{show_all(axes)}. Say which is which, as in "
            f"var_names={{{next(iter(axes))!r}: 'my_name'}}."
        )
    first = next(iter(found))
    usual = 2 if found[first][0].ndim >= 2 + len(axes[first]) else 1
    arrays = {
        name: _arrange(names[name], values, leading or usual, labels, axes[name])
        for name, (values, leading, labels) in found.items()
    }
    if len({values.shape[:2] for values in arrays.values()}) > 1:
        shapes = {names[name]: values.shape[:2] for name, values in arrays.items()}
        raise InputError(f"The variables differ in their numbers of chains and draws: {shapes}.")
    return arrays
