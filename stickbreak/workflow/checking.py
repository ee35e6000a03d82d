"""``sb.check``: judge draws from anywhere against the exact posterior."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import xarray as xr

from stickbreak.diagnostics.convergence import (
    MIN_DRAWS,
    check_convergence,
    check_divergences,
    varying,
)
from stickbreak.diagnostics.exact import check_dirichlet, fill_underflow
from stickbreak.diagnostics.foreign import read_draws
from stickbreak.diagnostics.reference import check_reference
from stickbreak.diagnostics.report import Check
from stickbreak.errors import InputError
from stickbreak.inference import enumeration_mixture, enumeration_topics
from stickbreak.inference.enumeration import ExactSampler, bytes_per_draw
from stickbreak.models.base import Model
from stickbreak.processes.compiled import Array
from stickbreak.results.base import Fit
from stickbreak.workflow.options import family_of
from stickbreak.workflow.quantities import Values, quantities_of, variables_of

_ENUMERATIONS = {"mixture": enumeration_mixture, "topic": enumeration_topics}
#: The rows, tokens or categories that are looked at one by one.
_WATCHED = 12
#: The exact draws that others are held against: five for each of theirs, within this range.
_REFERENCE_DRAWS = (20_000, 200_000)
#: How far from 1 probabilities may sum, as they do after a trip through a text file.
_ROUNDING = 1e-3
#: The variables that sum to 1 along their last axis, and those that may be negative.
_SHARES = ("p", "proportions", "theta", "phi")
_SIGNED = ("assignments", "coefficients", "mean", "covariance")


def check(
    idata: Any,
    model: Model,
    data: Any,
    *,
    var_names: Mapping[str, str] | None = None,
    covariates: Any = None,
) -> Check:
    """Check whether draws from any sampler are the posterior of ``model`` given ``data``.

    They are held against the closed form of a `DirichletMultinomial`, and against enumeration for
    tiny mixtures and LDA with fixed priors. Otherwise only their convergence is checked, and the
    report says so. A failed check issues a ``CheckWarning``.

    Parameters
    ----------
    idata
        A ``DataTree``, a ``Dataset``, a fit, or a mapping from names to arrays shaped
        (chain, draw, ...) or (draw, ...). A bare array or DataFrame is taken as ``p``,
        ``proportions`` or ``assignments``. Labelled axes are matched to the data by label.
    model
        The model that the draws are meant to be from, with the same priors.
    data, covariates
        As for ``sb.fit``.
    var_names
        Your name for any of our variables, such as ``{"p": "theta"}``.

    Examples
    --------
    >>> import numpy as np
    >>> import stickbreak as sb
    >>> draws = np.random.default_rng(1).dirichlet([10, 4, 39], size=(4, 1000))
    >>> sb.check(draws, sb.DirichletMultinomial(1), [9, 3, 38]).status
    'ok'
    """
    family_of(model)
    data = list(data) if isinstance(data, Iterator) else data
    prepared = model.prepare(data, covariates)
    model = model.resolve(prepared)
    values = _values(idata, model, prepared, var_names)
    if model.family == "topic" and "assignments" in values:
        values["assignments"] = values["assignments"][..., _token_order(data, prepared)]
    # A fixed seed, so that the same draws always get the same verdict.
    rng = np.random.default_rng(0)
    judge = _check_closed_form if model.family == "dirichlet" else _check_quantities
    fault = _impossible(values)
    report = Check.of("failed", fault) if fault else judge(model, prepared, values, rng)
    report += _divergences(idata)
    report.warn()
    return report


def _values(idata: Any, model: Any, data: Any, var_names: Mapping[str, str] | None) -> Values:
    axes = variables_of(model, data)
    if isinstance(idata, Fit):
        idata = idata.draws.values or idata.idata
    group = idata.children.get("posterior", idata) if isinstance(idata, xr.DataTree) else idata
    ours = getattr(group, "attrs", {}).get("inference_library") == "stickbreak"
    if ours and model.family == "mixture":
        # Our own clusters describe one partition, and are not the raw draws.
        axes = {name: own for name, own in axes.items() if not own or own[0] is not None}
    values = read_draws(idata, axes, var_names)
    if "p" in (var_names or {}) and "log_p" not in (var_names or {}):
        values.pop("log_p", None)
    return values


def _token_order(data: Any, corpus: Any) -> Any:
    """Return where each token of `tokens_of` stands in the user's token lists."""
    texts = list(data) if isinstance(data, list | tuple) or hasattr(data, "str") else []
    if any(isinstance(text, str) for text in texts):
        raise InputError("To check assignments, give the documents as lists of tokens.")
    tokens = [(d, word) for d, text in enumerate(texts) for word in text if isinstance(word, str)]
    if len(tokens) != corpus.lengths.sum() or not tokens:
        return slice(None)
    documents, words = zip(*tokens, strict=True)
    return np.lexsort((corpus.vocabulary.get_indexer(list(words)), documents))


def _divergences(idata: Any) -> Check:
    tree = idata.idata if isinstance(idata, Fit) else idata
    stats = tree.children.get("sample_stats") if isinstance(tree, xr.DataTree) else None
    if stats is None or "diverging" not in stats:
        return Check()
    return check_divergences(np.asarray(stats["diverging"]))


def _faults(name: str, draws: Array) -> Iterator[tuple[str, Array]]:
    """Yield each way in which a variable could be impossible, and the entries that are."""
    if name == "log_p":
        name, draws = "p", np.exp(np.minimum(draws, 1))
    yield "is infinite or not a number", ~np.isfinite(draws)
    if name not in _SIGNED:
        yield "is negative", draws < 0
    if name in _SHARES:
        total = draws.sum(axis=-1, dtype=float)
        # A varying number of topics or clusters is padded with zeros.
        is_padding = (total == 0) & (draws.ndim > 3) & (name != "theta")
        yield "does not sum to 1", (np.abs(total - 1) > _ROUNDING) & ~is_padding
    elif name == "weights":
        yield "sums to more than 1", draws.sum(axis=-1) > 1 + _ROUNDING


def _impossible(values: Values) -> str | None:
    """Name the first draw that no posterior could give."""
    for name, draws in values.items():
        for fault, where in _faults(name, draws):
            if where.any():
                chain, draw = np.unravel_index(where.argmax(), where.shape)[:2]
                return f"In draw {draw} of chain {chain}, {name} {fault}."
    return None


def _check_closed_form(model: Any, counts: Any, values: Values, rng: np.random.Generator) -> Check:
    alpha = model.posterior(counts).to_numpy()
    with np.errstate(divide="ignore"):
        log_p = (
            values["log_p"].astype(float) if "log_p" in values else np.log(values["p"], dtype=float)
        )
    log_p, floors = fill_underflow(log_p, alpha, rng)
    report = check_dirichlet(log_p, alpha, counts.categories)
    if floors.any():
        report += Check.of(
            "ok",
            f"In {np.count_nonzero(floors):,} of {len(alpha):,} categories p underflows to 0, so "
            f"values under {floors.max():.1g} were only counted. Pass log_p to test those too.",
        )
    return report


def _check_mixing(quantities: Values) -> Check:
    """Judge the quantities that vary. R-hat and ESS say nothing of one that seldom does."""
    if not any(np.ptp(x, axis=1).any() for x in quantities.values()) and any(
        (x != x.round()).any() for x in quantities.values()
    ):
        return Check.of("failed", "The chains never move: every draw repeats the first.")
    judged = varying({name: x for name, x in quantities.items() if not np.isin(x, (0, 1)).all()})
    advice = "Run longer. Chains that stay apart have found different modes, or have a fault."
    return check_convergence(judged, advice=advice) if judged else Check()


def _check_quantities(model: Any, data: Any, values: Values, rng: np.random.Generator) -> Check:
    try:
        quantities = quantities_of(model, data, values, _WATCHED, rng)
    except np.linalg.LinAlgError:
        return Check.of("failed", "Some draws of covariance are not positive definite.")
    chains, length = next(iter(quantities.values())).shape
    if length < MIN_DRAWS or not all(np.isfinite(x).all() for x in quantities.values()):
        return check_convergence(quantities)
    report = _check_mixing(quantities)
    enumeration = _ENUMERATIONS.get(model.family)
    reason = enumeration.why_not_exact(model, data) if enumeration else "it has no closed form"
    if reason or not enumeration:
        message = (
            "Only convergence was checked, as there is no exact posterior to compare with: "
            f"{reason}. Chains can agree on a wrong answer; sb.calibrate tests the sampler itself."
        )
        return Check.of("ok", message) + report
    count = int(np.clip(5 * chains * length, *_REFERENCE_DRAWS))
    exact = _reference(model, data, enumeration.exact_sampler(model, data), count, rng)
    return check_reference(quantities, exact) + report


def _reference(
    model: Any, data: Any, draw: ExactSampler, count: int, rng: np.random.Generator
) -> Values:
    """Return the quantities of about ``count`` exact draws, made in batches of bounded memory."""
    batch = int(np.clip(2**24 / bytes_per_draw(draw), 1, _REFERENCE_DRAWS[0]))
    parts = [
        quantities_of(model, data, {n: x[None] for n, x in draw(rng, batch).items()}, _WATCHED, rng)
        for _ in range(-(-count // batch))
    ]
    return {name: np.hstack([part[name] for part in parts]) for name in parts[0]}
