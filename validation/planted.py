"""Samplers with the mistakes that people really make, and the same samplers without them."""

from functools import partial

import numpy as np
from scipy.special import gammaln

import stickbreak as sb
from validation.calibration import DOCUMENTS, LEAST_P, QUIET, describe, divergences, largest_error

DIRICHLET = sb.DirichletMultinomial([3, 2, 2])
RESTAURANT = sb.DPMixture(sb.Poisson(shape=2, rate=0.5), alpha=2.0)
TOPICS = sb.LDA(2, alpha=0.5, eta=0.2)


def _pick(weights, rng):
    return int(np.searchsorted(weights.cumsum(), rng.random() * weights.sum()))


def dirichlet(bug, model, counts, rng, draws=400):
    """Independent draws of p."""
    alpha, counts = np.array(model.alpha), np.ravel(counts)
    shapes = {
        "leaves out the prior": counts + 1e-3,
        "counts the data twice": alpha + 2 * counts,
        "ignores the data": alpha,
    }
    p = rng.dirichlet(shapes.get(bug, alpha + counts), draws)
    if bug == "sticks for a quarter of the run":
        p[: draws // 4] = p[0]
    return {"p": p}


def restaurant(bug, model, counts, rng, draws=40):
    """Collapsed Gibbs for a Dirichlet-process mixture of Poissons."""
    x = np.ravel(counts)
    shape, rate = np.ravel(model.component.shape)[0], np.ravel(model.component.rate)[0]
    tables, kept = np.zeros(len(x), int), []
    for _ in range(10 + draws):
        for i, own in enumerate(x):
            others = np.arange(len(x)) != i
            sizes = np.bincount(tables[others], minlength=len(x))
            seen = np.full(len(x), True) if bug == "keeps a row in its own statistics" else others
            a = shape + np.bincount(tables[seen], x[seen], len(x))
            b = rate + np.bincount(tables[seen], minlength=len(x))
            log_predictive = gammaln(a + own) - gammaln(a) + a * np.log(b) - (a + own) * np.log1p(b)
            prior = (sizes > 0) * 1.0 if bug == "ignores the tables' sizes" else sizes * 1.0
            prior[sizes.argmin()] = 1 if bug == "leaves out α" else model.alpha
            tables[i] = _pick(prior * np.exp(log_predictive - log_predictive.max()), rng)
        kept.append(tables.copy())
    return {"assignments": np.array(kept[10:])}


def topics(bug, model, documents, rng, draws):
    """Collapsed Gibbs for LDA."""
    words = np.unique(np.concatenate(documents), return_inverse=True)[1]
    owners = np.repeat(np.arange(len(documents)), list(map(len, documents)))
    n_words = 1 if bug == "divides by n + η, not n + Vη" else words.max() + 1
    z, kept = rng.integers(model.n_topics, size=len(words)), []
    count = partial(np.bincount, minlength=model.n_topics)
    for _ in range(20 + draws):
        for i in range(len(z)):
            seen = (np.arange(len(z)) != i) | (bug == "keeps a token in its own counts")
            weights = count(z[seen & (owners == owners[i])]) + model.alpha
            weights *= count(z[seen & (words == words[i])]) + model.eta
            z[i] = _pick(weights / (count(z[seen]) + n_words * model.eta), rng)
        kept.append(z.copy())
    return {"assignments": np.array(kept[20:])}


def _row(name, bug, tool, found, caught):
    case = f"{name} that {bug}" if bug else f"{name} with no bug"
    return [(f"{case}, by `{tool}`", "fails" if bug else "passes", found, caught == bool(bug))]


def _by_check(name, sampler, model, data, bug):
    draws = sampler(bug, model, data, np.random.default_rng(1), 4000)
    check = sb.check(draws, model, data)
    return _row(name, bug, "check", largest_error(check), not check.ok)


def _by_calibration(name, sampler, model, size, bug):
    p_value, found = describe(sb.calibrate(model, partial(sampler, bug), size=size, **QUIET))
    return _row(name, bug, "calibrate", found, p_value < LEAST_P)


def _plain_pymc():
    import pymc as pm

    counts, model = np.array([12, 7, 1, *[0] * 17]), sb.DirichletMultinomial(0.001)
    with pm.Model():
        pm.Multinomial("counts", 20, pm.Dirichlet("p", np.full(20, 0.001)), observed=counts)
        plain = pm.sample(chains=4, cores=1, quiet=True, **QUIET)
    ours = sb.fit(model, counts, method="nuts", **QUIET).idata
    rows = []
    for name, idata, expected in [("Plain PyMC", plain, "fails"), ("`nuts`", ours, "passes")]:
        check = sb.check(idata, model, counts)
        found = f"{largest_error(check)}; {divergences(idata)}"
        case = f"{name} at α = 0.001 with 20 categories, by `check`"
        rows.append((case, expected, found, check.ok == (expected == "passes")))
    return rows


def jobs():
    """Return functions that each give rows of (case, expected, found, passed)."""
    shares = ("A Dirichlet sampler", dirichlet, DIRICHLET)
    tables = ("A restaurant sampler", restaurant, RESTAURANT)
    table_bugs = ["keeps a row in its own statistics", "ignores the tables' sizes", "leaves out α"]
    topic_bugs = ["keeps a token in its own counts", "divides by n + η, not n + Vη"]
    checked = [
        (*shares, [100, 300, 200], ["leaves out the prior", "sticks for a quarter of the run"]),
        (*tables, [0, 2, 7, 14, 22, 30], table_bugs),
        ("An LDA sampler", topics, TOPICS, DOCUMENTS, topic_bugs),
    ]
    calibrated = [
        (*shares, 10, ["leaves out the prior", "counts the data twice", "ignores the data"]),
        (*tables, 8, ["leaves out α"]),
    ]
    return [
        _plain_pymc,
        *(partial(_by_check, *case, bug) for *case, bugs in checked for bug in [None, *bugs]),
        *(
            partial(_by_calibration, *case, bug)
            for *case, bugs in calibrated
            for bug in [None, *bugs]
        ),
    ]
