"""Draws, held against independent draws that are known to come from the posterior."""

from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd

from stickbreak.diagnostics.convergence import effective_size
from stickbreak.diagnostics.exact import error_limit, frequency_error, mean_test, worst_test
from stickbreak.diagnostics.report import Check
from stickbreak.processes.compiled import Array

_QUANTILES = (0.05, 0.5, 0.95)
#: A quantity with at most this many values has each of them tested.
_FEW_VALUES = 12
#: Ranks are close enough to uniform while no value takes this share of the draws.
_HEAVY_TIE = 0.05


def coarse(values: Array) -> Array:
    """Round to 16 binary digits, so that what is a tie in float32 is one in float64 too."""
    mantissa, exponent = np.frexp(np.where(np.abs(values) < 1e-30, 0.0, values).astype(float))
    return np.ldexp(np.round(mantissa * 2**16), exponent - 16)


def _events(draws: Array, exact: Array) -> Iterator[tuple[str, Array, Array]]:
    """Yield events, with whether each happened in the draws and in the exact draws."""
    values = np.union1d(draws, exact)
    if len(values) <= 2:
        yield "frequency", draws == values[-1], exact == values[-1]
    elif len(values) <= _FEW_VALUES:
        for value in values:
            yield f"chance of {value:g}", draws == value, exact == value
    else:
        for level in _QUANTILES:
            cut = np.quantile(exact, level, method="nearest")
            beyond = np.less_equal if cut < exact.max() else np.less
            yield f"{level:.0%} quantile", beyond(draws, cut), beyond(exact, cut)


def _tests(draws: Array, exact: Array, slowest: float) -> Iterator[tuple[str, float, float]]:
    """Yield (test, error in standard errors, ESS). The errors count the noise of both samples.

    An event that is seldom seen says little about its own autocorrelation, so its ESS is held
    to that of the ``slowest`` quantity.
    """
    for test, happened, expected in _events(draws, exact):
        ess = min(float(effective_size(happened, "mean")), slowest)
        pooled = (ess * happened.mean() + expected.sum()) / (ess + len(exact))
        own = frequency_error(happened.mean(), pooled, ess)
        other = frequency_error(expected.mean(), pooled, len(exact))
        yield test, float(np.copysign(np.hypot(own, other), own)), ess
    ordered = np.sort(exact)
    if np.unique(ordered, return_counts=True)[1].max() < _HEAVY_TIE * len(exact):
        twice_rank = ordered.searchsorted(draws, "left") + ordered.searchsorted(draws, "right")
        centred = twice_rank / (2 * len(exact)) - 0.5
        for test, series, mean, variance in (
            ("mean", centred, 0, 1 / 12),
            ("spread", centred**2, 1 / 12, 1 / 180),
        ):
            error, ess = mean_test(series, mean, variance)
            yield test, error / np.sqrt(1 + ess / len(exact)), ess


def check_reference(quantities: Mapping[str, Array], exact: Mapping[str, Array]) -> Check:
    """Check finite quantities of shape (chain, draw) against independent exact draws of each."""
    rounded = {name: coarse(draws) for name, draws in quantities.items()}
    slowest = min(min(float(effective_size(x, "mean")), x.size) for x in rounded.values())
    tests = pd.DataFrame(
        [
            (name, *test)
            for name, draws in rounded.items()
            for test in _tests(draws, coarse(exact[name].ravel()), slowest)
        ],
        columns=["quantity", "test", "error", "ess"],
    )
    tests["limit"] = error_limit(tests["ess"].to_numpy(), len(tests))
    errors = pd.DataFrame(
        [
            (x.mean(), exact[name].mean(), x.std(), exact[name].std())
            for name, x in quantities.items()
        ],
        index=pd.Index(list(quantities), name="quantity"),
        columns=["mean", "exact_mean", "sd", "exact_sd"],
    )
    worst, size = worst_test(tests)
    if abs(worst["error"]) <= worst["limit"]:
        message = (
            f"The draws match the exact posterior, found by enumeration: over {len(tests)} tests "
            f"of {len(errors)} label-free quantities, the largest error is {size}."
        )
        return Check.of("ok", message, exact=errors, tests=tests)
    found = errors.loc[worst["quantity"]]
    message = (
        f"The draws do not match the exact posterior, found by enumeration. For "
        f"“{worst['quantity']}”, the {worst['test']} is off by {size}: its mean is "
        f"{found['mean']:.3g} (sd {found['sd']:.2g}), and should be {found['exact_mean']:.3g} "
        f"(sd {found['exact_sd']:.2g}). Look for a fault in the sampler or its priors."
    )
    return Check.of("failed", message, exact=errors, tests=tests)
