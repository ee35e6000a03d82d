"""Objects as JSON plus arrays, and back, with no pickle.

Anything that is not a JSON scalar becomes ``[tag, *parts]``. Decoding builds only the kinds
listed here and stickbreak's own dataclasses and named tuples, so a file can run no code.
"""

import dataclasses
import datetime as dt
import importlib
import sys
from collections.abc import Callable, Mapping
from decimal import Decimal
from fractions import Fraction
from pathlib import Path
from typing import Any
from uuid import UUID

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy import sparse

from stickbreak.errors import InputError
from stickbreak.processes.compiled import Array

#: The folders from which a file may name a class.
_LAYERS = ("data", "processes", "components", "models", "inference", "diagnostics", "results")


@dataclasses.dataclass(frozen=True)
class _Kind:
    """How one type is taken apart, into values that can be encoded, and put together again."""

    type: Any
    parts: Callable[[Any], Any]
    build: Callable[..., Any]


def _to_arrow(values: Any) -> Array:
    table = pa.Table.from_pandas(pd.DataFrame({"values": values}), preserve_index=False)
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as stream:
        stream.write_table(table)
    return np.frombuffer(sink.getvalue(), np.uint8)


def _from_arrow(data: Array) -> Any:
    table = pa.ipc.open_stream(data.tobytes()).read_all()
    table.validate(full=True)
    return table.to_pandas()["values"].array


def _cells(labelled: pd.Index | pd.Series) -> Any:
    return labelled.to_numpy() if isinstance(labelled.dtype, np.dtype) else labelled.array


def _series(cells: Any, index: pd.Index | None, name: Any) -> pd.Series:
    return pd.Series(cells, index, cells.dtype, name)


def _frame(cells: list[Any], index: pd.Index, columns: pd.Index) -> pd.DataFrame:
    series = {position: _series(column, None, None) for position, column in enumerate(cells)}
    return pd.DataFrame(series, pd.RangeIndex(len(index))).set_axis(index).set_axis(columns, axis=1)


def _csr(data: Array, indices: Array, starts: Array, shape: tuple[int, int]) -> sparse.csr_array:
    matrix = sparse.csr_array((data, indices, starts), shape)
    matrix.check_format(full_check=True)
    return matrix


def _generator(state: dict[str, Any]) -> np.random.Generator:
    rng = np.random.default_rng()
    rng.bit_generator.state = state
    return rng


def _iso(kind: Any) -> _Kind:
    return _Kind(kind, lambda value: [value.isoformat()], kind.fromisoformat)


def _printed(kind: Any) -> _Kind:
    return _Kind(kind, lambda value: [str(value)], kind)


def _collection(kind: Any) -> _Kind:
    return _Kind(kind, list, lambda *items: kind(items))


def _pandas_scalar(kind: Any) -> _Kind:
    return _Kind(kind, lambda value: [pd.array([value])], lambda values: values[0])


#: By tag. The first kind that a value is an instance of encodes it.
_KINDS = {
    "scalar": _Kind(np.generic, lambda x: [np.asarray(x)], lambda x: x[()]),
    "tuple": _collection(tuple),
    "list": _collection(list),
    "frozenset": _collection(frozenset),
    "dict": _Kind(Mapping, lambda x: map(list, x.items()), lambda *pairs: dict(pairs)),
    "na": _Kind(type(pd.NA), lambda x: [], lambda: pd.NA),
    "nat": _Kind(type(pd.NaT), lambda x: [], lambda: pd.NaT),
    "timestamp": _pandas_scalar(pd.Timestamp),
    "duration": _pandas_scalar(pd.Timedelta),
    "period": _pandas_scalar(pd.Period),
    "interval": _Kind(pd.Interval, lambda x: [x.left, x.right, x.closed], pd.Interval),
    "datetime": _iso(dt.datetime),
    "date": _iso(dt.date),
    "time": _iso(dt.time),
    "timedelta": _Kind(dt.timedelta, lambda x: [x.days, x.seconds, x.microseconds], dt.timedelta),
    "bytes": _Kind(bytes, lambda x: [x.hex()], bytes.fromhex),
    "decimal": _printed(Decimal),
    "fraction": _printed(Fraction),
    "uuid": _printed(UUID),
    "path": _printed(Path),
    "range": _Kind(
        pd.RangeIndex,
        lambda x: [x.start, x.stop, x.step, x.name],
        lambda start, stop, step, name: pd.RangeIndex(start, stop, step, name=name),
    ),
    "multiindex": _Kind(
        pd.MultiIndex,
        lambda x: [list(x.levels), list(x.codes), list(x.names)],
        lambda levels, codes, names: pd.MultiIndex(levels, codes, names=names),
    ),
    "index": _Kind(
        pd.Index,
        lambda x: [_cells(x), x.name],
        lambda cells, name: pd.Index(cells, cells.dtype, name=name, tupleize_cols=False),
    ),
    "categorical": _Kind(
        pd.Categorical, lambda x: [x.codes, x.categories, x.ordered], pd.Categorical.from_codes
    ),
    "arrow": _Kind(pd.api.extensions.ExtensionArray, lambda x: [_to_arrow(x)], _from_arrow),
    "series": _Kind(pd.Series, lambda x: [_cells(x), x.index, x.name], _series),
    "frame": _Kind(
        pd.DataFrame, lambda x: [[_cells(c) for _, c in x.items()], x.index, x.columns], _frame
    ),
    "csr": _Kind(sparse.csr_array, lambda x: [x.data, x.indices, x.indptr, x.shape], _csr),
    "generator": _Kind(np.random.Generator, lambda x: [x.bit_generator.state], _generator),
}


def _is_record(kind: Any) -> bool:
    """Say whether a class is a named tuple, or a dataclass that is or extends one of ours."""
    if not isinstance(kind, type):
        return False
    if issubclass(kind, tuple):
        return hasattr(kind, "_fields")
    ours = any(base.__module__.startswith("stickbreak.") for base in kind.__mro__)
    return ours and dataclasses.is_dataclass(kind)


def _record_fields(record: Any) -> dict[str, Any]:
    if isinstance(record, tuple):
        return dict(zip(record._fields, record, strict=True))  # type: ignore[attr-defined]
    saved = (field for field in dataclasses.fields(record) if field.metadata.get("saved", True))
    return {field.name: getattr(record, field.name) for field in saved}


def _build_record(module: str, name: str, values: dict[str, Any]) -> Any:
    """Rebuild a record, validating it again. A user's own class must already be imported."""
    if module.startswith(tuple(f"stickbreak.{layer}." for layer in _LAYERS)):
        importlib.import_module(module)
    kind = vars(sys.modules[module]).get(name) if module in sys.modules else None
    if kind is None or not _is_record(kind):
        raise InputError(
            f"it needs {module}.{name}, which is not part of stickbreak. "
            "If that is a component of your own, import it first."
        )
    if issubclass(kind, tuple):
        values = kind._field_defaults | values
        return tuple.__new__(kind, [values[field] for field in kind._fields])
    record = object.__new__(kind)
    for field in dataclasses.fields(kind):
        if field.name in values or field.default is dataclasses.MISSING:
            object.__setattr__(record, field.name, values[field.name])
    if hasattr(record, "__post_init__"):
        record.__post_init__()
    return record


def _items(array: Array) -> Any:
    """Return an array's objects. Times of one kind go together, and not in an array each."""
    items = array.ravel().tolist()
    if items and isinstance(items[0], pd.Timestamp | pd.Timedelta | pd.Period):
        kinds = {(type(x), getattr(x, "tz", None), getattr(x, "freq", None)) for x in items}
        if len(kinds) == 1:
            return pd.array(items)
    return items


class Encoder:
    """Turns objects into JSON values, and collects the numeric arrays that they refer to."""

    def __init__(self) -> None:
        self.arrays: list[Array] = []
        self._positions: dict[int, int] = {}

    def __call__(self, value: Any) -> Any:
        if value is None or type(value) in (bool, int, float, str):
            return value
        if isinstance(value, np.ndarray):
            return self._array(value)
        if _is_record(kind := type(value)):
            return ["record", kind.__module__, kind.__name__, self(_record_fields(value))]
        for tag, known in _KINDS.items():
            if isinstance(value, known.type):
                return [tag, *map(self, known.parts(value))]
        raise InputError(
            f"The label or value {value!r} is of type {kind.__name__}, which a fit cannot keep. "
            "Convert it to text, a number or a date."
        )

    def _array(self, array: Array) -> list[Any]:
        """Refer to an array. One that stands in several places is kept once."""
        if array.dtype.kind in "OUST":
            return ["objects", array.dtype.str, self(array.shape), self(_items(array))]
        if id(array) not in self._positions:
            self._positions[id(array)] = len(self.arrays)
            self.arrays.append(array)
        return ["array", self._positions[id(array)], array.dtype.str, self(array.shape)]


def decode(value: Any, read: Callable[[int], Array]) -> Any:
    """Rebuild what ``Encoder`` took apart. ``read(i)`` returns the flat bytes of array i."""
    if not isinstance(value, list):
        return value
    tag, parts = value[0], [decode(part, read) for part in value[1:]]
    if tag == "array":
        position, dtype, shape = parts
        return read(position).view(np.dtype(dtype)).reshape(shape)
    if tag == "objects":
        dtype, shape, items = parts
        return np.fromiter(items, object, len(items)).astype(dtype).reshape(shape)
    if tag == "record":
        return _build_record(*parts)
    return _KINDS[tag].build(*parts)
