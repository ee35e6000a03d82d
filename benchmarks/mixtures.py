"""Mixtures against plain PyMC and scikit-learn. Every time is a whole warm call."""

import multiprocessing
import resource
import warnings
from concurrent.futures import ProcessPoolExecutor
from functools import cache

import numpy as np
import pandas as pd
from harness import main, row, timed

import stickbreak as sb

OPTIONS = {"random_seed": 1, "progressbar": False, "cores": 2}


def fit(model, data, **options):
    """Time ``sb.fit``. The rows report each check's status, so its warning is not repeated."""
    with warnings.catch_warnings(action="ignore", category=sb.CheckWarning):
        return timed(sb.fit, model, data, **OPTIONS | options)


def fit_peer(table, **options):
    """Time scikit-learn's variational mixture, with 30 components."""
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.mixture import BayesianGaussianMixture

    peer = BayesianGaussianMixture(n_components=30, random_state=0, **options)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return timed(peer.fit, table)


def agreement(truth, labels):
    """Describe a partition by its number of clusters and its adjusted Rand index."""
    from sklearn.metrics import adjusted_rand_score

    return f"{len(np.unique(labels))} clusters, ARI {adjusted_rand_score(truth, labels):.2f}"


def worst_ess(alpha, weights, means, sds, grid):
    """Return the least bulk ESS over α and the mixture's density at each point of a grid."""
    from arviz_stats.base import array_stats
    from scipy.stats import norm

    sds = np.where(weights > 0, sds, 1)
    densities = [(weights * norm.pdf(point, means, sds)).sum(axis=-1) for point in grid]
    return array_stats.ess(np.stack([alpha, *densities], -1), chain_axis=0, draw_axis=1).min()


def galaxies(data, quick):
    """One model for both: μ | σ² ~ N(mean, 2σ²), σ² ~ InvGamma(2, variance), α ~ Gamma(1, 1)."""
    import pymc as pm

    y = pd.read_csv(data / "galaxies.csv")["velocity_roeder"].to_numpy() / 1000
    grid, length = np.linspace(9, 35, 14), {"draws": 100, "tune": 100} if quick else {}
    component = sb.Gaussian(mean=y.mean(), mean_precision=0.5, dof=4, scale=2 * y.var())
    model = sb.DPMixture(component, alpha=sb.Gamma(1, 1))

    def ours(seed):
        seconds, result = fit(model, y, random_seed=seed, **length)
        v = result.draws.values
        sds = np.sqrt(v["covariance"][..., 0, 0])
        return worst_ess(v["alpha"], v["weights"], v["mean"][..., 0], sds, grid), seconds

    def plain(seed):
        with pm.Model():
            alpha = pm.Gamma("alpha", 1, 1)
            weights = pm.StickBreakingWeights("weights", alpha, K=19)
            sd = pm.Deterministic("sd", pm.InverseGamma("variance", 2, y.var(), shape=20) ** 0.5)
            mean = pm.Deterministic("mean", y.mean() + 2**0.5 * sd * pm.Normal("z", shape=20))
            pm.NormalMixture("y", w=weights, mu=mean, sigma=sd, observed=y)
            return pm.sample(
                chains=4, cores=2, nuts_sampler="nutpie", random_seed=seed, quiet=True, **length
            ).posterior

    def peer(seed):
        seconds, drawn = timed(plain, seed)
        names = ("alpha", "weights", "mean", "sd")
        return worst_ess(*(drawn[name].to_numpy() for name in names), grid), seconds

    rates, cells = [], []
    for run in (ours, peer):
        # The first run compiles, and is not counted.
        runs = [run(seed) for seed in range(2 if quick else 4)][1:]
        ess, seconds = np.mean(runs, axis=0)
        rates.append(ess / seconds)
        cells.append(f"ESS {ess:,.0f} in {seconds:.2f} s")
    row("Galaxies, worst ESS/s", *cells, f"{rates[0] / rates[1]:.0f}x", "100x")


def ten_gaussians(n_rows):
    """Return rows from 10 well-separated Gaussians in 8 dimensions, and each row's source."""
    rng = np.random.default_rng(0)
    centres, truth = rng.normal(0, 5, (10, 8)), rng.integers(10, size=n_rows)
    table = rng.standard_normal((n_rows, 8))
    table += centres[truth]
    return table, truth


@cache
def peer_on_ten_gaussians(n_rows):
    table, truth = ten_gaussians(n_rows)
    seconds, peer = fit_peer(table)
    return seconds, f"{seconds:.1f} s, {agreement(truth, peer.predict(table))}"


def against_peer(method, n_rows, target):
    table, truth = ten_gaussians(n_rows)
    fit(sb.DPMixture(), table[:300], method=method, draws=20)
    seconds, result = fit(sb.DPMixture(), table, method=method)
    found = f"{seconds:.1f} s, {agreement(truth, result.labels)}, check {result.verdict.status}"
    peer_seconds, peer_found = peer_on_ten_gaussians(n_rows)
    row(f"{n_rows:,} × 8, {method}", found, peer_found, f"{peer_seconds / seconds:.1f}x", target)


def large_vi(data, quick):
    against_peer("vi", 1000 if quick else 100_000, "10x")


def large_gibbs(data, quick):
    against_peer("gibbs", 1000 if quick else 100_000, "above 1x")


def letter(data, quick):
    """Allow ``vi`` more passes until its held-out density reaches scikit-learn's final one."""
    table = pd.read_csv(data / "letter.csv").select_dtypes("number").to_numpy(float)
    table = np.random.default_rng(0).permutation((table - table.mean(axis=0)) / table.std(axis=0))
    held_out, table = table[:2000], table[2000 : 3000 if quick else None]
    peer_seconds, peer = fit_peer(table, max_iter=5 if quick else 100)
    goal, model = peer.score(held_out), sb.DPMixture()
    fit(model, table[:300], method="vi", draws=20)

    def report(work, target, tunes):
        for passes in tunes:
            seconds, result = fit(model, table, method="vi", tune=passes)
            if (score := result.score(held_out).mean()) >= goal:
                break
        ours = f"{seconds:.1f} s for {score:.2f} (tune={result.settings.tune})"
        ratio = f"{peer_seconds / seconds:.1f}x" if score >= goal else "not reached"
        row(f"letter, vi, {work}", ours, f"{peer_seconds:.1f} s for {goal:.2f}", ratio, target)

    report("to the peer's held-out density", "5x", [10] if quick else [30, 40, 50, 60, 90, 140])
    report("to convergence", "", [20 if quick else None])


def time_and_memory(n_rows):
    """Fit in this process, and return the seconds, the peak memory in GB and the clusters."""
    table, truth = ten_gaussians(n_rows)
    fit(sb.DPMixture(), table[:300], method="vi", draws=20)
    seconds, result = fit(sb.DPMixture(), table, method="vi")
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    return seconds, peak, agreement(truth, result.labels)


def million(data, quick):
    # A fork server's children do not inherit this process's peak memory.
    context = multiprocessing.get_context("forkserver")
    for n_rows in (5000, 20_000) if quick else (250_000, 1_000_000):
        with ProcessPoolExecutor(1, context) as pool:
            seconds, peak, found = pool.submit(time_and_memory, n_rows).result()
        cost = f"{seconds:.1f} s, {1e6 * seconds / n_rows:.1f} µs a row, {peak:.2f} GB"
        row(f"{n_rows:,} × 8, vi", f"{cost}, {found}", "", "", "linear, under 2 GB")


if __name__ == "__main__":
    main(__doc__, [galaxies, large_vi, large_gibbs, letter, million])
