"""Draws, held against a Dirichlet that is known to be the posterior.

Each p_k goes through its exact Beta CDF, which makes right draws uniform however skewed p is.
Bounded functions of those uniforms have known means and variances, and so give tests in Monte
Carlo standard errors.
"""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy import special

from stickbreak.data.cells import show
from stickbreak.diagnostics.convergence import MIN_DRAWS, check_convergence, effective_size
from stickbreak.diagnostics.report import Check
from stickbreak.processes.compiled import Array
from stickbreak.processes.dirichlet import dirichlet_mean, dirichlet_sd

#: The share of correct runs that may fail, over all the tests together.
FALSE_ALARMS = 0.004
#: With more categories than this, the largest and the most suspect are tested.
MOST_CATEGORIES = 24
#: Dependence is tested between all pairs of this many of the largest categories.
_PAIRED = 4
_QUANTILES = (0.05, 0.5, 0.95)


def _lower_cdf(log_x: Array, a: float | Array, b: float | Array) -> Array:
    """Return the Beta CDF at exp(log_x). Where x underflows, it is x^a / (a B(a, b))."""
    series = np.exp(np.minimum(a * log_x - np.log(a) - special.betaln(a, b), 0))
    return np.where(log_x < -600, series, special.betainc(a, b, np.exp(np.minimum(log_x, 0))))


def beta_uniforms(log_part: Array, log_rest: Array, a: float, b: float) -> Array:
    """Return the Beta(a, b) CDF of part / (part + rest), from whichever end is precise."""
    log_total = np.logaddexp(log_part, log_rest)
    below = _lower_cdf(log_part - log_total, a, b)
    above = _lower_cdf(log_rest - log_total, b, a)
    return np.where(log_part < log_rest, below, 1 - above)


def fill_underflow(log_p: Array, alpha: Array, rng: np.random.Generator) -> tuple[Array, Array]:
    """Return log p with the values that rounding has lost redrawn, and each category's floor.

    Right draws of p underflow at small α, and a value under the floor says only that p < floor.
    Its exact law there is ∝ p^(α − 1), so redrawing it keeps right draws right, and how often the
    floor is passed is still tested. The floor is the smallest float, unless a category has more
    zeros than underflow explains, as when it is computed as 1 minus the others.
    """
    p = np.exp(log_p)
    is_single = np.allclose(p.astype(np.float32), p, rtol=1e-12, atol=1e-300)
    smallest, rounding = (1.2e-38, 1e-6) if is_single else (2.3e-308, 1e-12)
    lowest = log_p.min(axis=(0, 1))
    reaches_zero = np.isneginf(lowest) | ((lowest <= np.log(smallest)) & (lowest > -746))
    expected = _lower_cdf(np.log(smallest), alpha, np.maximum(alpha.sum() - alpha, alpha.min()))
    is_rounded = (p < smallest).mean(axis=(0, 1)) > expected
    floors = reaches_zero * np.where(is_rounded, min(rounding, 1e-3 / alpha.sum()), smallest)
    lost = np.nonzero(p < floors)
    filled = log_p.copy()
    filled[lost] = np.log(floors[lost[2]]) - rng.exponential(1 / alpha[lost[2]])
    return filled, floors


def _worth_testing(log_p: Array, alpha: Array) -> Array:
    """Return the categories to test, the largest first: all of them, if there are few.

    Suspects are those whose log p strays furthest from its exact mean, ψ(α_k) − ψ(Σα), or from
    its exact variance, ψ'(α_k) − ψ'(Σα).
    """
    by_size = np.argsort(-alpha, kind="stable")
    if len(alpha) <= MOST_CATEGORIES:
        return by_size
    mean = special.digamma(alpha) - special.digamma(alpha.sum())
    variance = special.polygamma(1, alpha) - special.polygamma(1, alpha.sum())
    shift = np.abs(log_p.mean(axis=(0, 1)) - mean) / np.sqrt(variance)
    stretch = np.abs(np.cbrt(log_p.var(axis=(0, 1)) / variance) - 1)
    each = MOST_CATEGORIES // 3
    chosen = np.r_[by_size[:each], np.argsort(-shift)[:each], np.argsort(-stretch)[:each]]
    return by_size[np.isin(by_size, chosen)]


def _merge_untested(log_p: Array, alpha: Array, tested: Array) -> tuple[Array, Array]:
    """Return the tested categories, then all others as one. The result is still Dirichlet."""
    others = np.setdiff1d(np.arange(len(alpha)), tested)
    if len(others) == 0:
        return log_p[..., tested], alpha[tested]
    rest = np.array([special.logsumexp(chain[:, others], axis=-1) for chain in log_p])
    return np.dstack([log_p[..., tested], rest]), np.r_[alpha[tested], alpha[others].sum()]


def _uniforms(log_p: Array, alpha: Array, count: int) -> tuple[Array, Array]:
    """Return each p_k's marginal uniforms, and those of p_k / (p_k + p_k+1 + ...).

    Under a Dirichlet the second kind are independent of one another. Both are (k, chain, draw).
    """
    nothing = np.full((*log_p.shape[:2], 1), -np.inf)
    before = np.logaddexp.accumulate(np.dstack([nothing, log_p]), axis=-1)
    after = np.logaddexp.accumulate(np.dstack([nothing, log_p[..., ::-1]]), axis=-1)[..., -2::-1]
    marginal = [
        beta_uniforms(
            log_p[..., k],
            np.logaddexp(before[..., k], after[..., k]),
            alpha[k],
            np.delete(alpha, k).sum(),
        )
        for k in range(count)
    ]
    sticks = [
        beta_uniforms(log_p[..., k], after[..., k], alpha[k], alpha[k + 1 :].sum())
        for k in range(len(alpha) - 1)
    ]
    return np.array(marginal), np.array(sticks)


def _effective(series: Array) -> float:
    return min(float(effective_size(series, "mean")), series.size)


def mean_test(series: Array, mean: float, variance: float) -> tuple[float, float]:
    """Return how many standard errors a (chain, draw) series lies from its mean, and its ESS."""
    ess = _effective(series)
    return float((series.mean() - mean) * np.sqrt(ess / variance)), ess


def frequency_error(seen: float, probability: float, ess: float) -> float:
    """Return how many standard errors a frequency lies from its probability.

    This is the signed root of the binomial deviance. Unlike the plain difference, it stays close
    to normal when the event is rare.
    """
    deviance = special.rel_entr(seen, probability) + special.rel_entr(1 - seen, 1 - probability)
    return float(np.sign(seen - probability) * np.sqrt(2 * ess * max(deviance, 0)))


def _frequency_test(happened: Array, probability: float) -> tuple[float, float]:
    """Return the `frequency_error` of a (chain, draw) series of events, and its ESS."""
    ess = _effective(happened)
    return frequency_error(happened.mean(), probability, ess), ess


def error_limit(ess: Array, comparisons: int) -> Array:
    """Return the standard errors that a correct run stays within, over this many tests.

    Student's t stands in for the normal, since the ESS behind each error is itself an estimate.
    """
    return -special.stdtrit(np.maximum(ess / 8, 3), FALSE_ALARMS / (2 * comparisons))


def _tests(marginal: Array, sticks: Array, names: list[str]) -> Iterator[tuple]:
    """Yield (quantity, test, error in standard errors, ESS)."""
    for name, uniform in zip(names, marginal, strict=True):
        yield name, "mean", *mean_test(uniform, 1 / 2, 1 / 12)
        yield name, "spread", *mean_test((uniform - 0.5) ** 2, 1 / 12, 1 / 180)
        for level in _QUANTILES:
            yield name, f"{level:.0%} quantile", *_frequency_test(uniform < level, level)
    centred = sticks[: len(names)] - 0.5
    for second in range(1, len(centred)):
        for first in range(0 if second < _PAIRED else second - 1, second):
            pair = f"{names[first]} and {names[second]}"
            yield pair, "dependence", *mean_test(centred[first] * centred[second], 0, 1 / 144)
        # Two categories' dependence also shows in the spread of the later one's share of the rest.
        rest = f"{names[second]} and larger categories"
        yield rest, "dependence", *mean_test(centred[second] ** 2, 1 / 12, 1 / 180)


def _errors(marginal: Array, log_p: Array, alpha: Array, names: list[str]) -> pd.DataFrame:
    """Tabulate the size of each category's error, on the scale where the answer is N(0, 1)."""
    normal = special.ndtri(np.clip(marginal, 1e-15, 1 - 1e-15))
    p, count = np.exp(log_p[..., : len(names)]), len(names)
    columns = {
        "mean": p.mean(axis=(0, 1)),
        "exact_mean": dirichlet_mean(alpha)[:count],
        "sd": p.std(axis=(0, 1)),
        "exact_sd": dirichlet_sd(alpha)[:count],
        "shift_in_sd": normal.mean(axis=(1, 2)),
        "width_ratio": normal.std(axis=(1, 2)),
    }
    return pd.DataFrame(columns, pd.Index(names, name="quantity"))


def _size_of_error(errors: pd.DataFrame) -> str:
    shift, width = errors["shift_in_sd"].abs(), errors["width_ratio"]
    return (
        f"centres are off by up to {shift.max():.2f} posterior sd ({shift.idxmax()}), and "
        f"intervals are {width.min():.2f} to {width.max():.2f} times as wide as they should be"
    )


def worst_test(tests: pd.DataFrame) -> tuple[pd.Series, str]:
    """Return the test with the largest error for its limit, and that error in words."""
    worst = tests.iloc[int((tests["error"].abs() / tests["limit"]).argmax())]
    size = f"{abs(worst['error']):.1f} Monte Carlo standard errors (limit {worst['limit']:.1f})"
    return worst, size


def _judge(tests: pd.DataFrame, errors: pd.DataFrame, target: str) -> Check:
    worst, size = worst_test(tests)
    if abs(worst["error"]) <= worst["limit"]:
        message = (
            f"The draws match the exact posterior, {target}: over {len(tests)} tests of means, "
            f"spreads, quantiles and dependence, the largest error is {size}."
        )
        return Check.of("ok", message, exact=errors, tests=tests)
    message = (
        f"The draws do not match the exact posterior, {target}: the {worst['test']} of "
        f"{worst['quantity']} is off by {size}. Overall, {_size_of_error(errors)}. "
        "Look for a fault in the sampler or its prior, or use method='exact'."
    )
    return Check.of("failed", message, exact=errors, tests=tests)


def check_dirichlet(
    log_p: Array, alpha: Array, categories: pd.Index, approximate: bool = False
) -> Check:
    """Check draws of log p, shaped (chain, draw, category), against Dir(alpha).

    An ``approximate`` fit is not expected to match, so the size of its error is given instead.
    """
    if not np.isfinite(log_p).all():
        name = show(categories[np.isfinite(log_p).all(axis=(0, 1)).argmin()])
        return Check.of(
            "failed",
            f"Some draws of p[{name}] are exactly 0 or not a number, which no Dirichlet gives. "
            "The sampler has lost precision: work with log p.",
        )
    if len(alpha) == 1:
        return Check.of("ok", "There is one category, so its probability is 1.")
    tested = _worth_testing(log_p, alpha)
    names = [f"p[{show(categories[k])}]" for k in tested]
    merged_log_p, merged_alpha = _merge_untested(log_p, alpha, tested)
    marginal, sticks = _uniforms(merged_log_p, merged_alpha, len(tested))
    errors = _errors(marginal, merged_log_p, merged_alpha, names)
    target = f"Dir({', '.join(f'{a:.7g}' for a in alpha)})" if len(alpha) <= 6 else "Dir(α + n)"
    if approximate:
        message = f"Against the exact posterior, {target}, {_size_of_error(errors)}."
        return Check.of("approximate", message, exact=errors)

    check = check_convergence(dict(zip(names, marginal, strict=True)), comparisons=len(alpha))
    if log_p.shape[1] < MIN_DRAWS:
        return check
    tests = pd.DataFrame(
        _tests(marginal, sticks, names), columns=["quantity", "test", "error", "ess"]
    )
    # Suspects were picked by looking at the draws, so every category counts as tested.
    comparisons = len(tests) * len(alpha) // len(tested)
    tests["limit"] = error_limit(tests["ess"].to_numpy(), comparisons)
    return _judge(tests, errors, target) + check
