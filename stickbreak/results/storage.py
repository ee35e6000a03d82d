"""Saving and loading: one versioned NetCDF file, written atomically.

The groups of ``fit.idata`` are ordinary NetCDF groups, so ArviZ and xarray can open the file.
The rest of the fit, and the exact labels, are encoded in the group ``stickbreak``.
"""

import dataclasses
import json
from functools import cache
from importlib.metadata import version
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from stickbreak.errors import InputError
from stickbreak.processes.compiled import Array
from stickbreak.results.atomic import replacing
from stickbreak.results.base import Fit
from stickbreak.results.encoding import Encoder, decode
from stickbreak.results.migration import migrate

FORMAT_VERSION = 2
_GROUP = "stickbreak"
#: Every array carries a checksum, so a damaged file is refused rather than misread.
_CHECKSUM = {"fletcher32": True}


def _portable(labels: Array) -> Array:
    """Return labels in a form that NetCDF holds, for readers other than ``load``."""
    if labels.dtype.kind in "iuf":
        return labels
    return np.array([str(label).replace("\0", "") for label in labels], dtype=str)


def _split_group(group: xr.Dataset) -> tuple[xr.Dataset, dict[str, Any]]:
    """Return a group with portable labels and no attributes, and what restores those."""
    variables = {
        name: xr.Variable(array.dims, array.data, encoding=_CHECKSUM if _is_block(array) else None)
        for name, array in group.data_vars.items()
    }
    coords = {name: (array.dims, array.to_numpy()) for name, array in group.coords.items()}
    portable = {
        name: (dims, _portable(labels.ravel()).reshape(labels.shape))
        for name, (dims, labels) in coords.items()
    }
    return xr.Dataset(variables, portable), {"coords": coords, "attrs": group.attrs}


def _is_block(array: Any) -> bool:
    return bool(array.ndim and array.size and array.dtype.kind in "biuf")


def _bytes_variable(name: str, array: Array) -> xr.Variable:
    flat = np.ascontiguousarray(array).reshape(-1).view(np.uint8)
    return xr.Variable(f"{name}_byte", flat, encoding=_CHECKSUM if flat.size else None)


def save(saved: Any, path: str | PathLike[str]) -> None:
    """Write a fit or a checkpoint. Until the new file is whole, the earlier one stays."""
    groups, labels = {}, {}
    if isinstance(saved, Fit):
        for node in saved.idata.subtree:
            groups[node.path], labels[node.path] = _split_group(node.to_dataset(inherit=False))
        saved = dataclasses.replace(saved, idata=None)  # type: ignore[arg-type]
    encode = Encoder()
    manifest = json.dumps(encode({"saved": saved, "labels": labels})).encode()
    arrays = {f"array_{position}": array for position, array in enumerate(encode.arrays)}
    arrays["manifest"] = np.frombuffer(manifest, np.uint8)
    groups[_GROUP] = xr.Dataset({name: _bytes_variable(name, x) for name, x in arrays.items()})
    tree = xr.DataTree.from_dict(groups)
    tree.attrs = {"stickbreak_format": FORMAT_VERSION, "stickbreak_version": version("stickbreak")}
    with replacing(path) as scratch:
        tree.to_netcdf(scratch, engine="h5netcdf")


def _restore(tree: xr.DataTree) -> Any:
    found = tree.attrs.get("stickbreak_format")
    if found is None:
        raise InputError("stickbreak did not write it. For other NetCDF files use az.from_netcdf.")
    if found > FORMAT_VERSION:
        raise InputError(
            f"a newer stickbreak ({tree.attrs.get('stickbreak_version')}) wrote it in format "
            f"{found}, and this one reads up to format {FORMAT_VERSION}. Upgrade stickbreak."
        )
    store = tree[_GROUP]
    manifest = json.loads(store["manifest"].to_numpy().tobytes())
    content = decode(manifest, cache(lambda position: store[f"array_{position}"].to_numpy()))
    saved = migrate(content["saved"], found)
    if not isinstance(saved, Fit):
        return saved
    groups = {
        name: xr.Dataset(
            {key: (x.dims, x.to_numpy()) for key, x in tree[name].data_vars.items()}, **labels
        )
        for name, labels in content["labels"].items()
    }
    return dataclasses.replace(saved, idata=xr.DataTree.from_dict(groups))


def read(path: str | PathLike[str]) -> Any:
    """Return the fit or the checkpoint that a file holds."""
    file = Path(path).expanduser().resolve()
    if not file.is_file():
        raise InputError(f"Cannot load {path}: there is no such file.")
    try:
        with xr.open_datatree(file, engine="h5netcdf", phony_dims="sort") as tree:
            return _restore(tree)
    except InputError as error:
        raise InputError(f"Cannot load {path}: {error}") from error
    except MemoryError:
        raise
    except Exception as error:
        raise InputError(
            f"Cannot load {path}: it is truncated, damaged or not a saved fit ({error})."
        ) from error


def load(path: str | PathLike[str]) -> Any:
    """Open a fit that ``fit.save`` wrote. Loading runs no code from the file."""
    saved = read(path)
    if not isinstance(saved, Fit):
        raise InputError(f"{path} is a checkpoint, not a saved fit. Finish it with sb.resume.")
    return saved
