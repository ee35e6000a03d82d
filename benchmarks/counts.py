"""Count tables against plain PyMC and Bioconductor's DirichletMultinomial, which needs Rscript.

Each of our times is a whole warm call. The peers get both cores, and PyMC's compilation and R's
start-up are left out of theirs. PyMC runs one chain on each core, since more would add to its time
and its ESS alike.
"""

import json
import multiprocessing
import resource
import subprocess
import warnings
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
from harness import main, row, timed
from scipy import sparse, stats
from scipy.special import logsumexp

import stickbreak as sb

CORES = 2


def fit(model, data, **options):
    """Time ``sb.fit``. The rows report each check's status, so its warning is not repeated."""
    with warnings.catch_warnings(action="ignore", category=sb.CheckWarning):
        return timed(sb.fit, model, data, random_seed=1, progressbar=False, cores=CORES, **options)


def twins(data, quick):
    """Return the counts and the phenotypes."""
    counts = pd.read_csv(data / "twins_counts.csv", index_col="sample")
    if quick:
        counts = counts.iloc[:40][counts.sum().nlargest(8).index]
    return counts, pd.read_csv(data / "twins_phenotype.csv", index_col="sample").loc[counts.index]


def smallest_ess(posterior):
    """Return the least bulk ESS over all proportions, coefficients and the concentration."""
    from arviz_stats.base import array_stats

    names = {"proportions", "concentration", "coefficients"} & set(posterior.data_vars)
    return min(np.min(array_stats.ess(posterior[name].to_numpy(), 0, 1)) for name in names)


def plain_pymc(counts, groups):
    """Return our model with its default priors, written with PyMC's own distributions."""
    import pymc as pm

    n_categories, totals = counts.shape[1], counts.sum(axis=1)
    with pm.Model() as model:
        shares = pm.Dirichlet("proportions", np.ones(n_categories))
        concentration = pm.LogNormal("concentration", 3, 2)
        if groups is not None:
            levels, members, sizes = np.unique(groups, return_inverse=True, return_counts=True)
            shape = len(levels), n_categories
            sd = np.sqrt(len(levels) / (len(levels) - 1))
            effects = pm.ZeroSumNormal("effects", sd, shape=shape, n_zerosum_axes=2)
            pm.Deterministic("coefficients", effects[1:] - effects[0])
            centred = effects - (sizes / len(counts)) @ effects
            shares = pm.math.softmax(pm.math.log(shares) + centred, axis=1)[members]
        pm.DirichletMultinomial("counts", totals, concentration * shares, observed=counts)
    return model


def against_pymc(work, target, counts, covariates, quick):
    import nutpie

    model = sb.HierarchicalDirichletMultinomial(None if covariates is None else "phenotype")
    fit(model, counts, covariates=covariates, draws=20, tune=20)
    seconds, ours = fit(model, counts, covariates=covariates)
    groups = None if covariates is None else covariates["phenotype"].to_numpy()
    compiled = nutpie.compile_pymc_model(plain_pymc(counts.to_numpy(), groups))
    options = {"chains": CORES, "cores": CORES, "seed": 1, "progress_bar": False}
    peer_seconds, peer = timed(nutpie.sample, compiled, draws=200 if quick else 1000, **options)

    cells, rates = [], []
    for spent, tree in ((seconds, ours.idata), (peer_seconds, peer)):
        ess, posterior = smallest_ess(tree["posterior"]), tree["posterior"]
        rates.append(ess / spent)
        cells.append(
            f"{rates[-1]:,.0f} ESS/s ({ess:,.0f} in {spent:.1f} s), "
            f"concentration {float(posterior['concentration'].mean()):.2f}"
        )
    ratio = f"{rates[0] / rates[1]:.0f}x"
    row(work, f"{cells[0]}, {ours.verdict.status}", f"PyMC: {cells[1]}", ratio, target)


def hierarchical(data, quick):
    against_pymc("Twins, hierarchical", "20x", twins(data, quick)[0], None, quick)


def regression(data, quick):
    against_pymc("Twins, regression on phenotype", "5x", *twins(data, quick), quick)


def dmn(counts, sizes):
    """Return dmn's seconds for all ``sizes``, largest first, and each fit's weights and α."""
    command = ["Rscript", str(Path(__file__).with_name("dmn.R")), str(CORES)]
    printed = subprocess.run(
        [*command, *map(str, sizes)],
        input=counts.to_csv(),
        stdout=subprocess.PIPE,
        text=True,
        check=True,
    )
    seconds, *lines = printed.stdout.splitlines()
    tables = [np.reshape(json.loads(line), (-1, 1 + counts.shape[1])) for line in lines]
    return float(seconds), [(table[:, 0], table[:, 1:]) for table in tables]


def log_likelihood(counts, weights, alpha):
    """Return a mixture's log likelihood, by SciPy for both tools."""
    table = counts.to_numpy()[:, None]
    by_type = stats.dirichlet_multinomial.logpmf(table, alpha, table.sum(axis=-1))
    return logsumexp(by_type, axis=1, b=weights / weights.sum()).sum()


def types(k):
    return sb.FiniteMixture(k, sb.OverdispersedMultinomial())


def point_fits(data, quick):
    counts, sizes = twins(data, quick)[0], range(3 if quick else 7, 0, -1)
    fit(types(2), counts, method="map")
    times, fits = zip(*(fit(types(k), counts, method="map") for k in sizes), strict=True)
    peer_seconds, peers = dmn(counts, sizes)
    gains = []
    for ours, peer in zip(fits, peers, strict=True):
        point = {name: values[0, 0] for name, values in ours.draws.values.items()}
        alpha = point["concentration"][:, None] * point["proportions"]
        gains.append(
            log_likelihood(counts, point["weights"], alpha) - log_likelihood(counts, *peer)
        )
    row(
        f"Twins, point fits with 1 to {sizes[0]} components",
        f"{sum(times):.1f} s, {'/'.join({ours.verdict.status for ours in fits})}; log likelihood "
        f"less dmn's: {', '.join(f'{gain:+.1f}' for gain in gains[::-1])}",
        f"dmn: {peer_seconds:.1f} s",
        f"{peer_seconds / sum(times):.0f}x",
        "20x, at equal or better likelihood",
    )


def full_posterior(data, quick):
    counts = twins(data, quick)[0]
    fit(types(4), counts, draws=10, tune=10)
    seconds, ours = fit(types(4), counts, draws=50 if quick else None)
    peer_seconds, _ = dmn(counts, [4])
    ess = ours.verdict.tables["convergence"]["ess_bulk"].min()
    row(
        "Twins, full posterior with 4 components",
        f"{seconds:.1f} s, smallest ESS {ess:,.0f}, {ours.verdict.status}",
        f"dmn's point fit: {peer_seconds:.1f} s",
        f"{peer_seconds / seconds:.1f}x",
        "over 1x",
    )


def sparse_table(n_rows, n_categories, total=220):
    """Draw rows with a concentration of 70. At the default total, 100 cells a row are not zero."""
    rng = np.random.default_rng(1)
    alpha = 70 * rng.dirichlet(np.ones(n_categories))
    # A Pólya urn: each observation repeats one of the row's earlier ones, or is drawn afresh.
    drawn = rng.choice(n_categories, (n_rows, total), p=alpha / alpha.sum())
    for seen in range(1, total):
        again = np.flatnonzero(rng.random(n_rows) < seen / (seen + alpha.sum()))
        drawn[again, seen] = drawn[again, rng.integers(seen, size=len(again))]
    places = np.repeat(np.arange(n_rows), total), drawn.ravel()
    return sparse.csr_array((np.ones(drawn.size, int), places), (n_rows, n_categories))


def fit_sparse(table):
    """Describe a fit in a process of its own, with what it adds to the peak memory."""
    model = sb.HierarchicalDirichletMultinomial()
    fit(model, table[:20, :20], draws=20, tune=20)
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    seconds, ours = fit(model, table)
    added = (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) / 1e3
    posterior = ours.idata["posterior"]
    return (
        f"{seconds:.1f} s, {ours.verdict.status}, concentration "
        f"{float(posterior['concentration'].mean()):.1f} (true 70), {added:,.0f} MB at the peak, "
        f"draws {posterior.nbytes / 1e6:,.0f} MB"
    )


def large(data, quick):
    table = sparse_table(*((300, 200) if quick else (10_000, 5_000)))
    with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver")) as process:
        found = process.submit(fit_sparse, table).result()
    (n_rows, n_categories), cells = table.shape, np.prod(table.shape)
    row(
        f"{n_rows:,} × {n_categories:,}, {table.nnz / cells:.1%} non-zero, hierarchical",
        found,
        f"one dense copy: {8 * cells / 1e6:,.0f} MB",
        "",
        "ok; memory follows the non-zero cells",
    )


if __name__ == "__main__":
    main(__doc__, [hierarchical, regression, point_fits, full_posterior, large])
