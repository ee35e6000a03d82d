"""The ranks of true values among posterior draws, and whether they are uniform.

If θ is drawn from the prior and data from θ, then θ is itself a draw from the posterior. Its rank
among a right sampler's independent draws is therefore uniform (Talts et al., 2018).
"""

import numpy as np
import pandas as pd
from scipy import special

from stickbreak.diagnostics.convergence import MIN_DRAWS, effective_size
from stickbreak.diagnostics.partitions import spaced
from stickbreak.diagnostics.reference import coarse
from stickbreak.diagnostics.report import Check
from stickbreak.processes.compiled import Array

#: The share of right samplers that may fail, over all the tests together.
FALSE_ALARMS = 0.01
#: The fewest draws that a truth is ranked among, however slowly the chain mixes.
FEWEST_KEPT = 5
LOG_LIKELIHOOD = "log likelihood"

_FAULTS = {
    ("shift", True): "the draws are too high",
    ("shift", False): "the draws are too low",
    ("width", True): "the draws are too narrow, or miss the truth on either side",
    ("width", False): "the draws are too wide",
}


def rank_of(truth: float, draws: Array, rng: np.random.Generator) -> tuple[float, float]:
    """Return the truth's rank among draws (chain, draw), as a share from 0 to 1, and their ESS.

    The draws are thinned to half their ESS, which leaves them nearly independent. Ties are broken
    at random and the rank is spread over its cell, so the share is continuous and exactly uniform.
    """
    draws, value = coarse(draws), coarse(np.asarray(truth))
    ess = min(float(effective_size(draws)), draws.size) if draws.shape[1] >= MIN_DRAWS else 1.0
    kept = draws.ravel()[spaced(draws.size, max(int(ess / 2), FEWEST_KEPT))]
    below, tied = np.sum(kept < value), np.sum(kept == value)
    return float(below + rng.random() * (tied + 1)) / (len(kept) + 1), ess


def uniformity_table(ranks: pd.DataFrame, ci_prob: float) -> pd.DataFrame:
    """Test each column of ranks for a shift, a wrong width and any other shape.

    Uniform ranks have standard normal scores z, so Σz is normal and Σz² is χ². The third test is
    Kolmogorov and Smirnov's. ``p_value`` is the smallest, times the number of tests in the table.
    """
    from scipy import stats

    n, scores = len(ranks), special.ndtri(np.clip(ranks.to_numpy(), 1e-12, 1 - 1e-12))
    shift, squares = -scores.mean(axis=0), (scores**2).sum(axis=0)
    p_values = pd.DataFrame(
        {
            "shift": 2 * special.ndtr(-np.abs(shift) * np.sqrt(n)),
            "width": 2 * np.minimum(special.chdtr(n, squares), special.chdtrc(n, squares)),
            "shape": stats.ks_1samp(ranks.to_numpy(), stats.uniform.cdf, axis=0).pvalue,
        },
        index=pd.Index(ranks.columns, name="quantity"),
    )
    p_value = np.minimum(p_values.min(axis=1) * p_values.size, 1)
    columns = {
        "shift_in_sd": shift,
        "error_ratio": np.sqrt(squares / n),
        "coverage": ((ranks - 0.5).abs() <= ci_prob / 2).mean().to_numpy(),
        "worst_test": p_values.idxmin(axis=1),
        "p_value": p_value,
        "passed": p_value >= FALSE_ALARMS,
    }
    return pd.DataFrame(columns, p_values.index)


def check_ranks(ranks: pd.DataFrame, ci_prob: float) -> Check:
    """Judge a table of ranks, with a row for each simulation and a column for each quantity."""
    table = uniformity_table(ranks, ci_prob)
    if table["passed"].all():
        message = (
            f"The truth ranks uniformly among the draws, for all {len(table)} quantities over "
            f"{len(ranks):,} simulations. {ci_prob:.0%} intervals held it "
            f"{table['coverage'].min():.0%} to {table['coverage'].max():.0%} of the time."
        )
        return Check.of("ok", message, calibration=table)
    # Most faults move the log likelihood, but a parameter says more about their cause.
    faults = table["p_value"][~table["passed"]]
    name = (faults.drop(LOG_LIKELIHOOD, errors="ignore") if len(faults) > 1 else faults).idxmin()
    worst = table.loc[name]
    test = worst["worst_test"]
    upward = worst["shift_in_sd"] > 0 if test == "shift" else worst["error_ratio"] > 1
    fault = _FAULTS.get((test, bool(upward)), "the draws have the wrong shape")
    message = (
        f"The truth does not rank uniformly, for {(~table['passed']).sum()} of {len(table)} "
        f"quantities. For “{name}”, {fault} (p = {worst['p_value']:.1g}), and "
        f"{ci_prob:.0%} intervals held the truth in {worst['coverage']:.0%} of {len(ranks):,} "
        "simulations."
    )
    return Check.of("failed", message, calibration=table)
