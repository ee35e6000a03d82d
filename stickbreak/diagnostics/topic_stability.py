"""Which topics every chain found, and the verdict on a topic model's chains."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from stickbreak.data.cells import show_all
from stickbreak.diagnostics.convergence import MIN_ESS, check_convergence, convergence_table
from stickbreak.diagnostics.report import Check
from stickbreak.inference.topic_gibbs import FEW_TOKENS
from stickbreak.processes.compiled import Array

#: A chain found a topic if its match has this much probability in common with it.
FOUND = 0.7
#: Chains are averaged only if every topic has this much in common with all its matches.
SAME = 0.9
#: A chain has settled if its log likelihood stays within this many nats per token of one level.
SETTLED = 0.02
#: A shorter chain can stay level merely because it has had no time to move.
SETTLED_DRAWS = 50
#: Chains with the same topics and no R-hat above this are in one mode, and only need more draws.
ONE_MODE = 1.1

LOG_LIKELIHOOD = "the log likelihood"


def overlaps(phi: Array, reference: int) -> Array:
    """Return Σ_w min(φ_ckw, φ_rkw), of shape (chain, topic), for matched topics.

    It is one minus the total variation distance from reference chain r's topic.
    """
    return np.array([np.minimum(chain, phi[reference]).sum(axis=1, dtype=float) for chain in phi])


def stability_table(overlap: Array, topics: pd.Index) -> pd.DataFrame:
    """Return how many chains found each topic, the worst overlap, and whether all found it."""
    stable = pd.array((overlap >= FOUND).all(axis=0), dtype="boolean")
    table = pd.DataFrame(
        {
            "found_in": (overlap >= FOUND).sum(axis=0),
            "agreement": overlap.min(axis=0).clip(max=1),
            "stable": stable,
        },
        topics,
    )
    if len(overlap) == 1:
        table["agreement"], table["stable"] = np.nan, pd.array([None] * len(topics), "boolean")
    return table


def check_stability(table: pd.DataFrame, shares: pd.Series, chain: int | None) -> Check:
    """Say which topics can be trusted. ``chain`` is the one that the tables come from, if any."""
    if table["stable"].isna().any():
        message = "One chain cannot show which topics are stable. Use chains=4 to find out."
        return Check.of("ok", message, stability=table)
    source = "" if chain is None else f" The tables come from chain {chain}, which fits best."
    stable, unstable = table.index[table["stable"]], table.index[~table["stable"]]
    if unstable.empty:
        message = (
            f"Every chain found all {len(table)} topics, with at least "
            f"{table['agreement'].min():.0%} of each topic's probability in common."
        )
        return Check.of("ok", message + source, stability=table)
    trusted = "No topic was found by every chain."
    if len(stable):
        trusted = (
            f"Every chain found {len(stable)} of the {len(table)} topics, with "
            f"{shares[stable].sum():.0%} of the tokens. Trust topics {show_all(stable, 12)}."
        )
    message = (
        f"{trusted} Treat topics {show_all(unstable, 12)} as one reading among several; "
        f"fit.stability has the details.{source} score() averages over all chains."
    )
    return Check.of("multimodal", message, stability=table)


def check_truncation(last_share: Array) -> Check:
    """Fail a truncated HDP if any chain's last stick holds over 1% of the tokens."""
    if last_share.max() <= 0.01:
        return Check()
    return Check.of(
        "failed",
        f"The truncation binds: the last topic holds {last_share.max():.0%} of the tokens. "
        "Raise truncation, or use method='gibbs', which needs none.",
    )


def _drift(per_token: Array) -> Array:
    """Return each chain's rise from the first half of its draws to the second."""
    early, late = np.array_split(per_token, 2, axis=1)
    return late.mean(axis=1) - early.mean(axis=1)


def _is_level(per_token: Array) -> bool:
    """Tell whether every chain moves, but by too little to matter, and they do not rise as one."""
    moving, steady = np.ptp(per_token, axis=1) > 0, per_token.std(axis=1) < SETTLED
    if per_token.shape[1] < SETTLED_DRAWS or not (moving & steady).all():
        return False
    return bool(abs(_drift(per_token).mean()) < SETTLED)


def _mixes_alone(quantities: Mapping[str, Array]) -> bool:
    """Tell whether the chains would pass if each one's own level were taken away."""
    centred = {name: x - x.mean(axis=1, keepdims=True) for name, x in quantities.items()}
    return bool(convergence_table(centred)["passed"].all())


def _outlook(table: pd.DataFrame, same_topics: bool) -> str:
    """Say whether running longer would bring together chains that have each settled."""
    if not same_topics:
        return (
            "Chains rarely leave a mode, so running longer will hardly make them agree; fewer "
            "topics, seed words or more text may."
        )
    if table["r_hat"].max() > 1.5:
        return "The chains differ only in detail, which running longer is unlikely to remove."
    factor = max(2, MIN_ESS / table["ess_bulk"].min())
    return (
        "The chains differ only in detail. The tables can be used, but intervals are rough; "
        f"running at least {factor:.0f} times as long may settle them."
    )


def check_chains(
    quantities: Mapping[str, Array], n_tokens: int, method: str, same_topics: bool
) -> Check:
    """Judge chains by named (chain, draw) quantities, of which one is ``LOG_LIKELIHOOD``.

    Chains that fail R-hat or ESS are multimodal, not failed, if each is sound alone: it mixes
    well around its own level or, under Gibbs, its fit to the data has all but stopped changing.
    On a large corpus a Gibbs chain's tiny, slow movements never give a large ESS.
    """
    advice = "Run longer: sb.resume(fit) adds draws, and a larger tune discards the start."
    if method == "nuts":
        advice = "NUTS mixes badly on all but tiny corpora. Use method='gibbs'."
    check = check_convergence(quantities, advice=advice)
    if check.ok:
        if same_topics:
            return check
        message = "The chains fit equally well, so more draws may yet bring their topics together."
        return check + Check.of("ok", message)

    table = check.tables["convergence"]
    per_token = quantities[LOG_LIKELIHOOD] / max(n_tokens, 1)
    if table["r_hat"].isna().any():
        return check
    drift, level = _drift(per_token), method == "gibbs" and _is_level(per_token)
    if drift.min() >= SETTLED:
        message = f"Every chain is still improving, by {drift.mean():.2f} nats per token."
        return check + Check.of("failed", message)
    if len(per_token) == 1:
        message = "The chain has settled. Only several chains can show what to trust: use chains=4."
        return check + Check.of("failed", message) if level else check
    one_mode = same_topics and table["r_hat"].max() < ONE_MODE
    disagree = (table["r_hat"] > table["r_hat_limit"]).any()
    sound = level or (disagree and _mixes_alone(quantities))
    if not sound or (one_mode and n_tokens <= FEW_TOKENS):
        return check
    name = table["r_hat"].idxmax() if disagree else table["ess_bulk"].idxmin()
    worst = table.loc[name]
    message = (
        f"Each chain has settled (its log likelihood moved by at most {np.abs(drift).max():.3f} "
        f"nats per token), but {name} has R-hat {worst['r_hat']:.2f} and ESS "
        f"{worst['ess_bulk']:,.0f}. {_outlook(table, same_topics)}"
    )
    return Check.of("multimodal", message, convergence=table)
