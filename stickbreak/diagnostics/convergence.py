"""R-hat, effective sample size and divergences, and the verdict on them."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from scipy.special import chdtri

from stickbreak.diagnostics.report import Check
from stickbreak.processes.compiled import Array

#: The fewest effective draws, over all chains, that pass. The tails need half as many.
MIN_ESS = 200
#: The share of correct runs that R-hat may fail, over all the quantities of one check.
FALSE_ALARMS = 0.005
#: The range within which the limit on R-hat follows the effective sample size.
RHAT_LIMITS = (1.01, 1.05)
#: R-hat and ESS cannot be estimated from shorter chains.
MIN_DRAWS = 8
#: A quantity is all but constant if it has one same value in this share of every chain.
SETTLED = 0.95


def effective_size(draws: Array, method: str = "bulk") -> Array:
    """Return ArviZ's effective sample size for draws of shape (..., chain, draw)."""
    from arviz_stats.base import array_stats

    prob = (0.05, 0.95) if method == "tail" else None
    return np.asarray(array_stats.ess(np.asarray(draws, float), method=method, prob=prob))


def _measure(draws: Array) -> tuple[float, float, float]:
    """Return R-hat and the bulk and tail ESS of one quantity. A lone chain is cut in two."""
    from arviz_stats.base import array_stats

    if draws.shape[1] < MIN_DRAWS or not np.isfinite(draws).all():
        return np.nan, np.nan, np.nan
    if np.ptp(draws) <= 1e-12 * np.abs(draws).max():
        return 1.0, draws.size, draws.size
    chains = draws if len(draws) > 1 else draws[:, draws.shape[1] % 2 :].reshape(2, -1)
    # Chains that are each constant have no variance within them, so R-hat is rightly infinite.
    with np.errstate(divide="ignore", invalid="ignore"):
        r_hat = float(array_stats.rhat(chains))
    return r_hat, float(effective_size(draws)), float(effective_size(draws, "tail"))


def varying(quantities: Mapping[str, Array]) -> dict[str, Array]:
    """Leave out quantities that are all but constant, whose R-hat and ESS describe rare blips."""
    return {
        name: draws
        for name, draws in quantities.items()
        if np.mean(draws == np.median(draws), axis=1).min() < SETTLED
    }


def rhat_limit(ess: Array, chains: int, comparisons: int) -> Array:
    """Return the R-hat that sound chains with this ESS exceed only by rare chance.

    With m half-chains, (R-hat² − 1) · ESS / m is at most about χ²(m − 1) / (m − 1). A flat limit
    of 1.01 would fail half of all correct runs with an ESS of 400.
    """
    halves = 2 * max(chains, 2)
    chance = chdtri(halves - 1, FALSE_ALARMS / (2 * comparisons)) / (halves - 1)
    return np.clip(np.sqrt(1 + chance * halves / ess), *RHAT_LIMITS)


def convergence_table(
    quantities: Mapping[str, Array], min_ess: float = MIN_ESS, comparisons: int | None = None
) -> pd.DataFrame:
    """Tabulate R-hat and ESS for named quantities of shape (chain, draw), with a verdict on each.

    ``comparisons`` is the number of quantities that these were picked from, if they were.
    """
    table = pd.DataFrame(
        [_measure(np.asarray(draws, float)) for draws in quantities.values()],
        index=pd.Index(list(quantities), name="quantity"),
        columns=["r_hat", "ess_bulk", "ess_tail"],
    )
    chains = len(next(iter(quantities.values())))
    smaller = np.minimum(table["ess_bulk"], table["ess_tail"]).to_numpy()
    table["r_hat_limit"] = rhat_limit(smaller, chains, comparisons or len(table))
    table["passed"] = (
        (table["r_hat"] <= table["r_hat_limit"])
        & (table["ess_bulk"] >= min_ess)
        & (table["ess_tail"] >= min_ess / 2)
    )
    return table


def check_convergence(
    quantities: Mapping[str, Array],
    min_ess: float = MIN_ESS,
    comparisons: int | None = None,
    advice: str = "Run longer, with more tune and draws.",
) -> Check:
    """Judge MCMC chains by a few aligned or label-free quantities of shape (chain, draw)."""
    table = convergence_table(quantities, min_ess, comparisons)
    faults = table[~table["passed"]]
    if faults.empty:
        message = (
            f"The chains agree and mix: R-hat is at most {table['r_hat'].max():.3f}, "
            f"and the smallest effective sample size (ESS) is {table['ess_bulk'].min():,.0f}."
        )
        return Check.of("ok", message, convergence=table)
    if faults["ess_bulk"].isna().any():
        name = faults["ess_bulk"].isna().idxmax()
        if (draws := quantities[str(name)].shape[1]) < MIN_DRAWS:
            message = f"Chains of length {draws} are too short to judge. {advice}"
        else:
            message = f"Some draws of {name} are not finite."
    elif (faults["r_hat"] > faults["r_hat_limit"]).any():
        name = (faults["r_hat"] - faults["r_hat_limit"]).idxmax()
        worst = faults.loc[name]
        message = (
            f"The chains disagree about {name}: R-hat is {worst['r_hat']:.3f} (limit "
            f"{worst['r_hat_limit']:.3f}), with an ESS of {worst['ess_bulk']:,.0f}. {advice}"
        )
    else:
        name = np.minimum(faults["ess_bulk"], 2 * faults["ess_tail"]).idxmin()
        worst = faults.loc[name]
        message = (
            f"There are too few effective draws of {name}: its ESS is {worst['ess_bulk']:,.0f} "
            f"in the bulk and {worst['ess_tail']:,.0f} in the tails, where {min_ess:.0f} and "
            f"{min_ess / 2:.0f} are needed. {advice}"
        )
    return Check.of("failed", message, convergence=table)


def check_divergences(diverging: Array) -> Check:
    """Judge a NUTS run by its divergences. Any at all mean that it missed part of the posterior."""
    count = int(diverging.sum())
    if count == 0:
        return Check.of("ok", "There were no divergences.")
    share = "Every draw" if count == diverging.size else f"{count:,} of {diverging.size:,} draws"
    return Check.of(
        "failed",
        f"{share} diverged, so NUTS could not reach part of the posterior. "
        "Try nuts={'target_accept': 0.99} and more tune, or another method.",
    )
