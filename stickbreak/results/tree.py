"""Plain arrays, labelled as the groups of a ``DataTree`` that ArviZ takes."""

from collections.abc import Mapping, Sequence
from importlib.metadata import version
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

#: Groups whose arrays lead with (chain, draw). ``traces`` holds every draw of a thinned fit.
SAMPLED_GROUPS = frozenset(
    {"posterior", "sample_stats", "traces", "log_likelihood", "posterior_predictive"}
    | {"prior", "prior_predictive"}
)

type Dims = Mapping[str, Sequence[str]]


def _coordinate(labels: Any) -> Any:
    """Return labels as a flat index. Those of a MultiIndex become tuples."""
    index = labels if isinstance(labels, pd.Index) else pd.Index(labels)
    return index if isinstance(index, pd.RangeIndex) else index.to_flat_index().to_numpy()


def build_group(
    variables: Mapping[str, Any], dims: Dims, coords: Mapping[str, Any], sampled: bool = True
) -> xr.Dataset:
    """Label one group's arrays. ``dims`` names each variable's axes after (chain, draw).

    A variable missing from ``dims`` is a scalar, and an axis missing from ``coords`` is numbered.
    """
    leading = ("chain", "draw") if sampled else ()
    group = xr.Dataset(
        {
            name: ((*leading, *dims.get(name, ())), np.asarray(values))
            for name, values in variables.items()
        },
        attrs={
            "inference_library": "stickbreak",
            "inference_library_version": version("stickbreak"),
        },
    )
    return group.assign_coords(
        {
            dim: (dim, _coordinate(coords.get(str(dim), np.arange(size))))
            for dim, size in group.sizes.items()
        }
    )


def build_tree(
    groups: Mapping[str, Mapping[str, Any]], dims: Dims, coords: Mapping[str, Any]
) -> xr.DataTree:
    """Label the arrays of each group, such as ``posterior``. Empty groups are left out."""
    return xr.DataTree.from_dict(
        {
            name: build_group(variables, dims, coords, name in SAMPLED_GROUPS)
            for name, variables in groups.items()
            if variables
        }
    )
