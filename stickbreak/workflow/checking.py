"""``sb.check``: judge draws from anywhere against the exact posterior."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr
from scipy.special import logsumexp

from stickbreak.diagnostics.convergence import MIN_DRAWS, check_convergence, check_divergences
from stickbreak.diagnostics.exact import check_dirichlet, fill_underflow
from stickbreak.diagnostics.foreign import read_draws
from stickbreak.diagnostics.reference import check_reference
from stickbreak.diagnostics.report import Check
from stickbreak.errors import InputError
from stickbreak.inference import enumeration_mixture, enumeration_topics
from stickbreak.inference.enumeration import ExactSampler, bytes_per_draw
from stickbreak.models.base import Model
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
#: A count that has one value in this share of every chain is all but constant.
_SETTLED = 0.95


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
    prepared = model.prepare(data, covariates)
    model = model.resolve(prepared)
    values = _values(idata, model, prepared, var_names)
    if model.family == "topic" and "assignments" in values:
        values["assignments"] = values["assignments"][..., _token_order(data, prepared)]
    # A fixed seed, so that the same draws always get the same verdict.
    rng = np.random.default_rng(0)
    judge = _check_closed_form if model.family == "dirichlet" else _check_quantities
    report = _divergences(idata) + judge(model, prepared, values, rng)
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
    stats = tree.children.get("sample_stats", {}) if isinstance(tree, xr.DataTree) else {}
    count = np.asarray(stats["diverging"]) if "diverging" in stats else None
    return Check() if count is None else check_divergences(count)


def _check_closed_form(model: Any, counts: Any, values: Values, rng: np.random.Generator) -> Check:
    alpha = model.posterior(counts).to_numpy()
    with np.errstate(divide="ignore", invalid="ignore"):
        log_p = values["log_p"].astype(float) if "log_p" in values else np.log(values["p"], dtype=float)
        log_total = logsumexp(log_p, axis=-1, keepdims=True)
    if len(faults := np.argwhere(~(np.abs(log_total[..., 0]) <= _ROUNDING))):
        chain, draw = faults[0]
        total = np.exp(min(log_total[chain, draw, 0], 700))
        fault = "is negative or not a number" if np.isnan(total) else f"sums to {total:.4g}, not 1"
        return Check.of("failed", f"In draw {draw} of chain {chain}, p {fault}.")
    log_p, floors = fill_underflow(log_p, alpha, rng)
    report = check_dirichlet(log_p, alpha, counts.categories)
    if floors.any():
        report += Check.of(
            "ok",
            f"In {np.count_nonzero(floors):,} of {len(alpha):,} categories p underflows to 0, so "
            f"values under {floors.max():.1g} were only counted. Draws of log_p are tested in full.",
        )
    return report


def _check_mixing(quantities: Values) -> Check:
    """Judge the quantities that vary. R-hat and ESS say nothing of one that seldom does."""
    if not any(np.ptp(x, axis=1).any() for x in quantities.values()) and any(
        (x != x.round()).any() for x in quantities.values()
    ):
        return Check.of("failed", "The chains never move: every draw repeats the first.")
    varying = {
        name: x
        for name, x in quantities.items()
        if not np.isin(x, (0, 1)).all() and (x == np.median(x)).mean(axis=1).min() < _SETTLED
    }
    advice = "Run longer. Chains that stay apart have found different modes, or have a fault."
    return check_convergence(varying, advice=advice) if varying else Check()


def _check_quantities(model: Any, data: Any, values: Values, rng: np.random.Generator) -> Check:
    if model.family != "mixture":
        for name in (name for name, draws in values.items() if not np.isfinite(draws).all()):
            return Check.of("failed", f"Some draws of {name} are not finite.")
    quantities = quantities_of(model, data, values, _WATCHED, rng)
    chains, length = next(iter(quantities.values())).shape
    if length < MIN_DRAWS or not all(np.isfinite(x).all() for x in quantities.values()):
        return check_convergence(quantities)
    report = _check_mixing(quantities)
    enumeration = _ENUMERATIONS.get(model.family)
    reason = enumeration.why_not_exact(model, data) if enumeration else "it has no closed form"
    if reason or not enumeration:
        return report + Check.of(
            "ok",
            f"Only convergence was checked, as there is no exact posterior to compare with: "
            f"{reason}. Chains can agree on a wrong answer; sb.calibrate tests the sampler itself.",
        )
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
