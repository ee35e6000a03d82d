"""``sb.prior_predictive`` and ``sb.sensitivity``: what a prior expects, and whether it matters."""

import warnings
from collections.abc import Iterable
from dataclasses import fields, replace
from itertools import islice
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from stickbreak.data.cells import show, show_all
from stickbreak.data.corpus import Corpus
from stickbreak.diagnostics.data_statistics import statistics_of
from stickbreak.diagnostics.partitions import spaced
from stickbreak.errors import CheckWarning, InputError
from stickbreak.inference.stacking import stack
from stickbreak.limits import DRAW_BUDGET
from stickbreak.models.base import Model, RandomSeed
from stickbreak.models.hierarchical import counts_of
from stickbreak.processes.priors import Gamma
from stickbreak.results.base import Fit
from stickbreak.results.mixture_data import Observed, observed
from stickbreak.results.priors import PriorPredictive, Sensitivity
from stickbreak.results.summaries import interval_table
from stickbreak.results.tree import build_tree
from stickbreak.workflow.calibration import how_many, replica
from stickbreak.workflow.fitting import fit_quietly
from stickbreak.workflow.options import as_seed, family_of

#: By default a setting is tried at these multiples of its own value.
_FACTORS = (0.1, 0.3, 3, 10)
_MOST_VALUES = 50
_AS_GIVEN = "as given"
#: The draws that a quantity which is costly to compute is taken over.
_SOME_DRAWS = 200


def _cells(data: Any) -> Observed:
    """Return data as ArviZ's predictive plots take it. A corpus gives each word's count."""
    if isinstance(data, Corpus):
        dims: dict[str, tuple[str, ...]] = {"word_counts": ("word",)}
        return Observed({"word_counts": data.word_counts}, dims, {"word": data.vocabulary})
    return observed(data)


def prior_predictive(
    model: Model,
    data: Any,
    *,
    draws: int = 200,
    covariates: Any = None,
    random_seed: RandomSeed = None,
) -> PriorPredictive:
    """Simulate data sets like ``data`` from the prior, and see whether the real one is among them.

    The simulations keep the data's rows, columns, gaps, totals, document lengths and covariates.
    Priors that adapt to the data do so first.

    Examples
    --------
    >>> import stickbreak as sb
    >>> expected = sb.prior_predictive(sb.DPMixture(), sb.datasets.galaxies(), random_seed=1)
    >>> expected.idata["prior"]["n_clusters"].shape
    (1, 200)
    """
    family_of(model)
    draws, rng = how_many("draws", draws), np.random.default_rng(as_seed(random_seed))
    data = model.prepare(data, covariates)
    model, real = model.resolve(data), counts_of(data)
    cells = _cells(real)
    keeps_tables = draws * sum(table.nbytes for table in cells.variables.values()) <= DRAW_BUDGET
    truths, tables, statistics = [], [], []
    for _ in range(draws):
        simulation = replica(model, data, rng)
        simulated = counts_of(simulation.data)
        statistics.append(statistics_of(simulated))
        tables.append(_cells(simulated).variables if keeps_tables else {})
        truths.append(
            {
                name: value
                for name, value in simulation.truth.items()
                if np.ndim(value) == 0
                or (name in ("p", "proportions") and model.family != "mixture")
            }
        )
    groups = {
        "prior": {name: x[None] for name, x in stack(truths).items()},
        "prior_predictive": {name: x[None] for name, x in stack(tables).items()},
        "observed_data": cells.variables,
    }
    dims = cells.dims | {"p": ("category",), "proportions": ("category",)}
    return PriorPredictive(
        model,
        build_tree(groups, dims, cells.coords),
        pd.DataFrame(statistics, dtype=float),
        pd.Series(statistics_of(real), dtype=float),
    )


def _findings(fit: Fit, first: Fit) -> dict[str, Any]:
    """Return draws of what people read off a fit. ``first`` decides the categories to follow."""
    posterior, family = fit.idata["posterior"], fit.model.family
    if family == "mixture":
        sizes = fit.draws.values["sizes"]
        shares = sizes / sizes.sum(axis=-1, keepdims=True)
        return {
            "number of clusters": np.count_nonzero(sizes, axis=-1),
            "share of rows in the largest cluster": shares.max(axis=-1),
            "chance that two rows share a cluster": np.square(shares).sum(axis=-1),
        }
    if family == "topic":
        some = posterior.to_dataset().isel(draw=spaced(posterior.sizes["draw"], _SOME_DRAWS))
        theta, phi = some["theta"].to_numpy(), some["phi"].to_numpy()
        shares = theta.mean(axis=2)
        found = {
            "share of a document's main topic": theta.max(axis=-1).mean(axis=-1),
            "share of the largest topic": shares.max(axis=-1),
            "share of a topic's top word": (shares * phi.max(axis=-1)).sum(axis=-1),
        }
        return found | ({"number of topics": some["n_topics"]} if "n_topics" in some else {})
    name = "p" if family == "dirichlet" else "proportions"
    counts = counts_of(first.data)
    by_size = np.argsort(-counts.matrix.sum(axis=0), kind="stable")
    found = {
        f"share of {show(counts.categories[k])}": posterior[name].to_numpy()[..., k]
        for k in [*by_size[:2], by_size[-1]]
    }
    return found | {name: posterior[name] for name in ["concentration"] if name in posterior}


def _default_values(fit: Fit, parameter: str) -> list[float]:
    """Return values around the setting's own, or around its posterior mean if it is learned."""
    setting = getattr(fit.model, parameter)
    if parameter == "log_concentration_mean":
        return [float(f"{setting + np.log(factor):.2g}") for factor in _FACTORS]
    if isinstance(setting, Gamma):
        setting = fit.idata["posterior"][parameter].to_numpy()
    centre = np.mean(list(setting.values()) if isinstance(setting, dict) else setting)
    return [float(f"{centre * factor:.2g}") for factor in _FACTORS]


def _with(model: Any, parameter: str, value: Any) -> Model:
    """Return the model with one setting changed. A vector keeps its shape, and gets this mean."""
    setting = getattr(model, parameter)
    if isinstance(value, Real) and isinstance(setting, tuple | dict):
        entries = pd.Series(setting)
        scaled = entries * float(value) / entries.mean()
        value = scaled.to_dict() if isinstance(setting, dict) else tuple(scaled)
    return replace(model, **{parameter: value})


def _name(value: Any) -> Any:
    if isinstance(value, Gamma):
        return f"Gamma({value.shape:g}, {value.rate:g})"
    return value if isinstance(value, Real) else show(value)


def _table(fits: dict[Any, Fit], parameter: str) -> pd.DataFrame:
    parts = []
    for fit in fits.values():
        found = _findings(fit, fits[_AS_GIVEN])
        parts.append(interval_table(np.stack(list(found.values()), axis=-1), list(found)))
    given = parts[0]
    for part in parts:
        # A count can be certain under one prior, so the other's spread then sets the scale.
        spread = given["sd"].where(given["sd"] > 1e-9 * given["mean"].abs(), part["sd"])
        part["shift_in_sd"] = ((part["mean"] - given["mean"]) / spread).fillna(0)
    return pd.concat(parts, keys=pd.Index(list(fits), dtype=object), names=[parameter, "quantity"])


def sensitivity(
    model: Model,
    data: Any,
    values: Iterable[Any] | None = None,
    *,
    parameter: str | None = None,
    covariates: Any = None,
    random_seed: RandomSeed = None,
    **options: Any,
) -> Sensitivity:
    """Fit a model again under other values of its concentration, and see what moves.

    Parameters
    ----------
    model, data
        As for ``sb.fit``.
    values
        Numbers or ``sb.Gamma`` priors. By default 0.1, 0.3, 3 and 10 times the model's own value,
        or its posterior mean if it is learned. A vector alpha is scaled to have each as its mean.
    parameter
        The setting to vary, such as ``"eta"``. By default it is ``"alpha"``, or
        ``"log_concentration_mean"`` for a `HierarchicalDirichletMultinomial`.
    covariates, random_seed, **options
        As for ``sb.fit``, and the same for every fit.

    Examples
    --------
    >>> import stickbreak as sb
    >>> found = sb.sensitivity(sb.DirichletMultinomial(1), [9, 3, 38], random_seed=1)
    >>> list(found.fits)
    ['as given', 0.1, 0.3, 3.0, 10.0]
    """
    family_of(model)
    concentrations = ["log_concentration_mean", "alpha", "eta", "gamma"]
    own = [field.name for field in fields(model)]
    parameter = parameter or next(name for name in concentrations if name in own)
    if parameter not in own:
        raise InputError(f"{type(model).__name__} has no {parameter!r}. It has {show_all(own)}.")
    if values is None and parameter not in concentrations:
        raise InputError(f"Give the values of {parameter} to try, as it is not a concentration.")
    if "checkpoint" in options:
        raise InputError("checkpoint does not apply, since several models are fitted.")
    if values is not None:
        values = (
            list(islice(values, _MOST_VALUES + 1)) if isinstance(values, Iterable) else [values]
        )
        if not 0 < len(values) <= _MOST_VALUES:
            raise InputError(f"values must hold from 1 to {_MOST_VALUES} values to try.")
        for value in values:
            _with(model, parameter, value)  # A bad value is refused before any sampling.
    data = model.prepare(data, covariates)
    options["random_seed"] = as_seed(random_seed)
    fits: dict[Any, Fit] = {_AS_GIVEN: fit_quietly(model, data, **options)}
    for value in values or _default_values(fits[_AS_GIVEN], parameter):
        fits[_name(value)] = fit_quietly(_with(model, parameter, value), data, **options)
    if failed := [name for name, fit in fits.items() if fit.verdict.status == "failed"]:
        message = f"The check failed for {parameter} = {show_all(failed)}. See why in .fits."
        warnings.warn(message, CheckWarning, stacklevel=2)
    return Sensitivity(parameter, fits, _table(fits, parameter))
