"""``sb.compare``: fit several models to the same rows, and score them on the rest."""

import warnings
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import Executor
from dataclasses import MISSING, fields, is_dataclass
from functools import partial
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from stickbreak.components.poisson import Poisson
from stickbreak.data.answers import Answers
from stickbreak.data.cells import show_all
from stickbreak.data.measurements import Measurements
from stickbreak.diagnostics.topic_quality import perplexity
from stickbreak.errors import CheckWarning, InputError
from stickbreak.models.base import Model, RandomSeed
from stickbreak.processes.compiled import Array
from stickbreak.processes.multinomial import log_coefficients
from stickbreak.results.comparison import Comparison
from stickbreak.workflow.fitting import fit_quietly
from stickbreak.workflow.options import as_seed, choose_runner, family_of, make_settings, resources

_RUN_LENGTHS = ("draws", "tune", "thin", "chains", "nuts")
_FIT_OPTIONS = (*_RUN_LENGTHS, "cores", "until_ok")
_COMPLETION = "part of each document, given the rest"


def compare(
    models: Mapping[Any, Model] | Iterable[Model],
    data: Any,
    *,
    holdout: float = 0.2,
    method: str = "auto",
    covariates: Any = None,
    random_seed: RandomSeed = None,
    progressbar: bool = True,
    executor: Executor | None = None,
    **options: Any,
) -> Comparison:
    """Score models by their log posterior predictive on one random set of held-out rows.

    Parameters
    ----------
    models
        Two or more models, in a list or by name. Their scores must measure the same thing.
    data
        Counts, measurements or documents. A whole row or document is held out, never part of one.
    holdout
        The share of the rows to hold out.
    covariates
        A table for the models that have a formula.
    executor
        Any ``concurrent.futures`` executor, or a Dask client, to fit one model on each worker.
        It never changes the result.
    method, random_seed, progressbar, **options
        As for ``sb.fit``, and the same for every model.

    Returns
    -------
    Comparison
        With ``table``, ``plot()`` and ``best``.

    Examples
    --------
    >>> import stickbreak as sb
    >>> models = {k: sb.FiniteMixture(k) for k in (1, 2)}
    >>> sb.compare(models, sb.datasets.faithful(), random_seed=1).best.n_components
    2
    """
    named = _name(models)
    if unknown := sorted(set(options) - set(_FIT_OPTIONS)):
        raise InputError(
            f"compare has no {unknown[0]!r}. For fits it takes {', '.join(_FIT_OPTIONS)}."
        )
    for model in named.values():
        choose_runner(model, method)
    executor = resources(None, progressbar, executor)["executor"]
    prepared = _prepare(named, data, covariates)
    seed = as_seed(random_seed)
    train, test = _split(len(prepared[0]), holdout, seed)
    # What cannot be fitted to these rows is refused before any model is.
    lengths = {name: options.get(name) for name in _RUN_LENGTHS}
    for model, rows in zip(named.values(), prepared, strict=True):
        chosen, runner = choose_runner(model, method)
        fitted = rows.take(train)
        make_settings(chosen, runner.defaults(model.resolve(fitted), fitted), lengths, seed)

    options |= {"method": method, "random_seed": seed, "progressbar": progressbar and not executor}
    job = partial(_fit_and_score, train, test, options)
    results = (map if executor is None else executor.map)(job, named.values(), prepared)
    scores, facts = zip(*results, strict=True)
    names = pd.Index(list(named), name="model", tupleize_cols=False)
    fits = pd.DataFrame(facts, names)
    if len(failed := names[fits["check"] == "failed"]):
        message = f"The check failed for {show_all(failed)}, so do not rely on the ranking."
        warnings.warn(f"{message} Fit each alone to see why.", CheckWarning, stacklevel=2)
    table = pd.DataFrame(np.column_stack(scores), scores[0].index, names)
    return Comparison(named, table, fits, seed)


def _fit_and_score(
    train: Array, test: Array, options: dict[str, Any], model: Model, data: Any
) -> tuple[pd.Series, dict[str, Any]]:
    """Return a model's held-out scores, and its other columns of the table."""
    result, held_out = fit_quietly(model, data.take(train), **options), data.take(test)
    if not result.complete:
        raise KeyboardInterrupt  # The fit took the Ctrl-C that was meant for the comparison.
    facts = {"check": result.verdict.status}
    if model.family != "topic":
        return result.score(held_out), facts
    # One completion of the documents gives both what score and what perplexity would.
    logs, scored = result._complete(held_out, 0)
    if not (tokens := scored.sum(axis=1)).any():
        raise InputError("The held-out documents have no word to score.")
    scores = pd.Series(logs + log_coefficients(scored), held_out.ids, name="score")
    return scores, {"perplexity": perplexity(logs, tokens)[0]} | facts


def _name(models: Mapping[Any, Model] | Iterable[Model]) -> dict[Any, Model]:
    given = models.values() if isinstance(models, Mapping) else models
    candidates = list(given) if isinstance(given, Iterable) else [given]
    for model in candidates:
        family_of(model)
    if len(candidates) < 2:
        raise InputError("compare needs at least two models, in a list or a mapping by name.")
    if isinstance(models, Mapping):
        return dict(models)
    named, seen = {}, Counter[str]()
    for model in candidates:
        seen[name := _describe(model)] += 1
        named[name if seen[name] == 1 else f"{name} #{seen[name]}"] = model
    return named


def _describe(setting: Any) -> str:
    """Return a declaration as it would be typed, leaving out its defaults."""
    if not is_dataclass(setting):
        return text if len(text := repr(setting)) <= 40 else "…"
    given = []
    for field in fields(setting):
        default = field.default if field.default_factory is MISSING else field.default_factory()
        value = getattr(setting, field.name)
        if repr(value) != repr(default):
            given.append(("" if default is MISSING else f"{field.name}=") + _describe(value))
    return f"{type(setting).__name__}({', '.join(given)})"


def _prepare(named: dict[Any, Model], data: Any, covariates: Any) -> list[Any]:
    """Return the data as each model reads it, once it is certain that their scores are alike."""
    formulas = [getattr(model, "formula", None) for model in named.values()]
    if covariates is not None and not any(formulas):
        raise InputError("covariates were given, but none of the models has a formula.")
    _require_alike(
        {n: _COMPLETION if m.family == "topic" else "whole rows" for n, m in named.items()}
    )
    if isinstance(data, Iterator):
        data = list(data)
    prepared = []
    for model, formula in zip(named.values(), formulas, strict=True):
        prepared.append(model.prepare(data, covariates if formula else None))
        if model.family == "topic":
            data = prepared[-1]  # Text is read once.
    _require_alike(
        {name: _scored(named[name], rows) for name, rows in zip(named, prepared, strict=True)}
    )
    return prepared


def _scored(model: Model, data: Any) -> str:
    """Say what a model's score is the probability of."""
    if model.family == "topic":
        return _COMPLETION
    if isinstance(data, Answers):
        return f"{len(data.columns):,} answers in each row"
    if isinstance(data, Measurements):
        kind = (
            "counts" if isinstance(getattr(model, "component", None), Poisson) else "measurements"
        )
        return f"{len(data.columns):,} {kind} in each row"
    return f"{len(getattr(data, 'counts', data).categories):,} counts in each row given their total"


def _require_alike(scored: dict[Any, str]) -> None:
    (first, kind), *others = scored.items()
    for name, other in others:
        if other != kind:
            raise InputError(
                f"These scores are not alike, so they cannot be ranked: {first} scores "
                f"{kind}, and {name} scores {other}."
            )


def _split(n_rows: int, holdout: float, seed: int) -> tuple[Array, Array]:
    """Return the positions to fit and to score."""
    if not isinstance(holdout, Real) or not 0 < holdout < 1:
        raise InputError(f"holdout must be a share between 0 and 1, not {holdout!r}.")
    count = round(n_rows * holdout)
    if not 2 <= count < n_rows:
        raise InputError(
            f"holdout={holdout:g} of {n_rows:,} rows leaves {count:,} to score and "
            f"{n_rows - count:,} to fit, but at least 2 and 1 are needed."
        )
    order = np.random.default_rng(seed).permutation(n_rows)
    return np.sort(order[count:]), np.sort(order[:count])
