"""The verdict on a mixture's chains, from a few quantities that no labelling can change."""

from collections.abc import Mapping

from stickbreak.diagnostics.convergence import (
    MIN_ESS,
    check_convergence,
    convergence_table,
    varying,
)
from stickbreak.diagnostics.report import Check
from stickbreak.processes.compiled import Array

#: Sound chains whose R-hat is past this are in different places, not just short.
_APART = 1.1
_WANDERING = (
    "The chains are in different clusterings and move slowly between them, so more draws may "
    "not be enough. A larger tune and thin may help. Fewer, clearer clusters mix better: take "
    "logarithms of skewed columns, use fewer rows or columns, or bound the number with "
    "sb.FiniteMixture."
)


def check_chains(quantities: Mapping[str, Array], advice: str) -> Check:
    """Judge label-free quantities (chain, draw), telling several modes from slow mixing."""
    check = check_convergence(varying(quantities) or quantities, advice=advice)
    r_hat = check.tables["convergence"]["r_hat"]
    chains = len(next(iter(quantities.values())))
    if check.ok or chains == 1 or not r_hat.max() > _APART:
        return check
    for chain in range(chains):
        own = {name: draws[[chain]] for name, draws in quantities.items()}
        table = convergence_table(varying(own) or own, MIN_ESS / 8, chains * len(own))
        if not ((table["r_hat"] <= _APART) & (table["ess_bulk"] >= MIN_ESS / 8)).all():
            return check + Check.of("failed", _WANDERING)
    name = str(r_hat.idxmax())
    means = ", ".join(f"{mean:,.6g}" for mean in quantities[name].mean(axis=1).round(2))
    return Check.of(
        "multimodal",
        f"The chains settled on different clusterings: by chain, the mean {name} is {means} "
        f"(R-hat {r_hat.max():.2f}). Results pool the chains equally, which need not be the modes' "
        "true odds. Rely on rows with low fit.uncertainty. A larger tune or more chains will help "
        "more than more draws.",
        **check.tables,
    )


def check_truncation(truncation: int, binds: bool) -> Check:
    """Judge whether a stick-breaking model had enough sticks."""
    if not binds:
        return Check.of("ok", f"The truncation at {truncation} clusters does not bind.")
    return Check.of(
        "failed",
        f"The truncation at {truncation} clusters binds: the data asks for more. Raise it, as in "
        f"DPMixture(truncation={2 * truncation}), or use method='gibbs', which needs none.",
    )
