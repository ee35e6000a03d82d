"""Count tables against published fits, and against planted effects."""

import numpy as np
import pandas as pd
from scipy import stats
from scipy.special import logsumexp, softmax

import stickbreak as sb

OPTIONS = {"random_seed": 1, "progressbar": False, "cores": 1}


def types(n_components):
    return sb.FiniteMixture(n_components, sb.OverdispersedMultinomial())


def published_loss(fit):
    """Return what ``dmn`` minimises, at a point fit. Its prior is Gamma(0.1, 0.1) on each α."""
    point = {name: values[0, 0] for name, values in fit.draws.values.items()}
    alpha = point["concentration"][:, None] * point["proportions"]
    table = fit.data.matrix.toarray()[:, None]
    by_type = stats.dirichlet_multinomial.logpmf(table, alpha, table.sum(axis=-1))
    log_prior = stats.gamma.logpdf(alpha, 0.1, scale=10) + np.log(alpha)
    return -logsumexp(by_type, axis=1, b=point["weights"]).sum() - log_prior.sum()


def twins_point_fits(folder, counts):
    """Holmes, Harris and Quince's types. One type has one optimum, which tests the loss itself."""
    losses = pd.read_csv(folder / "ref_twins_fit.csv", index_col="k")["NLE"]
    fits = {k: sb.fit(types(k), counts, method="map", **OPTIONS) for k in losses.index}
    gains = {k: losses[k] - published_loss(fit) for k, fit in fits.items()}
    yield (
        "Twins, 1 type: dmn's loss less ours",
        "within 0.1",
        f"{gains[1]:+.2f}",
        abs(gains[1]) < 0.1,
    )

    published = pd.read_csv(folder / "ref_twins_weights.csv").query("k == 4").sort_values("theta")
    point = fits[4].idata["posterior"].isel(chain=0, draw=0).to_dataset().sortby("concentration")
    yield (
        "Twins, 4 types: the optimum",
        f"{describe(published['pi'], published['theta'])}, or a lower loss by dmn's own measure",
        f"{describe(point['weights'], point['concentration'])}; lower by {gains[4]:.1f}",
        gains[4] > 0,
    )
    best = max(fits, key=lambda k: fits[k].draws.extras["log_evidence"])
    yield "Twins: types with the most evidence", "4", str(best), best == 4


def describe(weights, totals):
    return (
        f"weights {', '.join(f'{weight:.3f}' for weight in np.asarray(weights))} and "
        f"concentrations {', '.join(f'{total:.1f}' for total in np.asarray(totals))}"
    )


def twins_posteriors(counts):
    fit = sb.fit(sb.HierarchicalDirichletMultinomial(), counts, **OPTIONS)
    mean = float(fit.idata["posterior"]["concentration"].mean())
    passed = fit.verdict.ok and abs(mean - 23.62) < 0.05
    yield "Twins, hierarchical: concentration", "23.62, as in plain PyMC", f"{mean:.2f}", passed

    fit = sb.fit(sb.DPMixture(sb.OverdispersedMultinomial()), counts, **OPTIONS)
    count, status = fit.cluster_count()["posterior"].idxmax(), fit.verdict.status
    passed = count == 4 and status == "ok"
    yield "Twins, DP mixture: types and check", "4, ok", f"{count}, {status}", passed


def planted_effects(n_tables=100):
    """Fit tables with the same effects, some of them zero, and count the intervals that hit."""
    rng = np.random.default_rng(1)
    base, by_site = np.linspace(1.5, -1.5, 6), np.array([0.6, 0, 0, -0.6, 0, 0])
    by_age = np.array([0, 0.02, 0, 0, -0.02, 0])
    site, age = np.arange(80) % 2, rng.integers(2, 7, 80) * 10.0
    model, step = sb.HierarchicalDirichletMultinomial("C(site) + age"), age.std(ddof=1) / 2

    def shares(site, age):
        return softmax(base + np.outer(site, by_site) + np.outer(age - 40, by_age), axis=1)

    changes = [shares(1, age) - shares(0, age), shares(site, age + step) - shares(site, age - step)]
    truth = np.mean(changes, axis=1).ravel()
    hits = {0.5: [], 0.89: []}
    for seed in range(n_tables):
        rows = [rng.dirichlet(20 * row) for row in shares(site, age)]
        counts = rng.multinomial(rng.integers(20, 500, len(rows)), rows)
        options = OPTIONS | {"random_seed": seed, "chains": 1, "tune": 200}
        fit = sb.fit(model, counts, covariates={"site": site, "age": age}, **options)
        for level, found in hits.items():
            effects = fit.effects(ci_prob=level)
            found.append(np.mean((effects["lower"] < truth) & (truth < effects["upper"])))
    for level, found in hits.items():
        error = stats.sem(found)
        yield (
            f"Planted changes in share, {n_tables} tables: coverage",
            f"{level:.0%}",
            f"{np.mean(found):.1%} ± {error:.1%}",
            abs(np.mean(found) - level) < 3 * error,
        )


def checks(folder):
    """Yield rows of (case, expected, found, passed)."""
    counts = pd.read_csv(folder / "twins_counts.csv", index_col="sample")
    yield from twins_point_fits(folder, counts)
    yield from twins_posteriors(counts)
    yield from planted_effects()
