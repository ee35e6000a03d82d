"""Every model's exact runners, by simulation-based calibration or against enumeration."""

from functools import partial

import numpy as np

import stickbreak as sb
from stickbreak.diagnostics.ranks import FALSE_ALARMS
from stickbreak.diagnostics.reference import check_reference
from stickbreak.workflow.quantities import quantities_of

QUIET = {"random_seed": 1, "progressbar": False}
GAUSSIAN = sb.Gaussian(mean=0, mean_precision=0.2, dof=4, scale=2)
ROWS = np.array([-2.1, -1.4, -0.2, 1.1, 1.9, 2.6])
DOCUMENTS = [["pear", "fig", "apple"], ["plum", "apple"], ["plum", "pear", "plum"]]

_GAPPY = np.array([[1, 2], [np.nan, 3], [2, 2], [5, np.nan], [6, 1], [5, 0], [1, 4], [2, 3]] * 2)
_CHAIN = {"tune": 100, "draws": 200}
_NUTS = {"tune": 200, "draws": 200, "simulations": 100}
#: Name, model, method and options.
CASES = [
    ("Dirichlet-multinomial", sb.DirichletMultinomial([0.5, 1, 2]), "exact", {}),
    ("Dirichlet-multinomial", sb.DirichletMultinomial([0.5, 1, 2]), "nuts", _NUTS),
    ("Dirichlet-multinomial, α = 0.001", sb.DirichletMultinomial(0.001), "nuts", _NUTS),
    ("Hierarchical", sb.HierarchicalDirichletMultinomial(), "nuts", _NUTS),
    ("Regression", sb.HierarchicalDirichletMultinomial("~ x"), "nuts", _NUTS),
    ("DP mixture, Gaussian", sb.DPMixture(GAUSSIAN), "exact", {}),
    ("Finite mixture, Poisson", sb.FiniteMixture(3, sb.Poisson()), "exact", {}),
    ("DP mixture, Gaussian", sb.DPMixture(), "gibbs", _CHAIN | {"size": (16, 2)}),
    ("DP mixture, Gaussian, gaps and rounding", sb.DPMixture(), "gibbs", _CHAIN | {"data": _GAPPY}),
    ("Pitman-Yor, diagonal", sb.DPMixture(sb.Gaussian("diag"), discount=0.3), "gibbs", _CHAIN | {"size": (16, 2)}),
    ("Finite mixture, Gaussian", sb.FiniteMixture(3), "gibbs", _CHAIN),
    ("DP mixture, Poisson", sb.DPMixture(sb.Poisson()), "gibbs", _CHAIN),
    ("DP mixture, Categorical", sb.DPMixture(sb.Categorical()), "gibbs", _CHAIN | {"size": (16, 4, 3)}),
    ("Finite mixture, Multinomial", sb.FiniteMixture(3, sb.Multinomial()), "gibbs", _CHAIN | {"size": (16, 5, 8)}),
    ("DP mixture, overdispersed", sb.DPMixture(sb.OverdispersedMultinomial(1.0)), "gibbs", _CHAIN | {"size": (10, 4, 20), "simulations": 100}),
    ("LDA", sb.LDA(2, alpha=0.5, eta=0.3), "exact", {}),
    ("LDA", sb.LDA(3), "gibbs", _CHAIN | {"thin": 3}),
    ("LDA, seeded", sb.LDA(3, seed_words={"first": ["a", "b"]}), "gibbs", _CHAIN | {"thin": 3}),
    ("HDP", sb.HDP(), "gibbs", _CHAIN | {"thin": 5}),
]
#: The cases share one budget of false alarms.
LEAST_P = FALSE_ALARMS / len(CASES)


def describe(result):
    """Return a calibration's smallest p-value, and its figures as text."""
    table = result.summary()
    p_value, coverage = table["p_value"].min(), table["coverage"]
    return p_value, (
        f"p = {p_value:.2g} over {len(table)} quantities and {len(result.ranks)} simulations; "
        f"89% intervals cover {coverage.min():.0%} to {coverage.max():.0%}"
    )


def largest_error(check):
    """Return a comparison's worst test as text."""
    tests = check.tables["tests"]
    worst = tests.loc[(tests["error"].abs() / tests["limit"]).idxmax()]
    return f"largest error {abs(worst['error']):.1f} standard errors (limit {worst['limit']:.1f})"


def _calibrate(name, model, method, options):
    p_value, found = describe(sb.calibrate(model, method, **options, **QUIET))
    return [(f"{name}, `{method}`", "uniform ranks", found, p_value >= LEAST_P)]


def _against_enumeration(name, model, data):
    fit = sb.fit(model, data, method="nuts", nuts={"target_accept": 0.99}, **QUIET)
    check = sb.check(fit.draws.values or fit.idata["posterior"], model, data)
    return [(f"{name}, `nuts`", "matches enumeration", largest_error(check), check.ok)]


def _hdp_against_gibbs():
    """The HDP has no enumeration, so well-thinned draws of its calibrated sampler stand in."""
    model = sb.HDP(alpha=3.0, gamma=1.0, eta=0.5)
    corpus, rng = model.prepare(DOCUMENTS), np.random.default_rng(1)
    found = []
    for method, options in {"nuts": {}, "gibbs": {"draws": 2500, "thin": 20}}.items():
        fit = sb.fit(model, corpus, method=method, **options, **QUIET)
        values = {name: x.to_numpy() for name, x in fit.idata["posterior"].items()}
        quantities = quantities_of(model, corpus, values, 6, rng)
        # A fit pools its short-lived topics, which changes overlaps but no word's probability.
        found.append({name: x for name, x in quantities.items() if "overlap" not in name})
    check = check_reference(*found)
    return [("HDP, `nuts`", "matches `gibbs`", largest_error(check), check.ok)]


def jobs():
    """Return functions that each give rows of (case, expected, found, passed)."""
    compiled_each_time = [
        ("Finite mixture, Gaussian", sb.FiniteMixture(2, GAUSSIAN, alpha=2.0), ROWS),
        ("DP mixture, Poisson", sb.DPMixture(sb.Poisson(2, 0.5), 1.0, truncation=14), [0, 1, 7, 9]),
        ("LDA", sb.LDA(2, alpha=0.5, eta=0.5), DOCUMENTS),
    ]
    return [
        *(partial(_calibrate, *case) for case in CASES),
        *(partial(_against_enumeration, *case) for case in compiled_each_time),
        _hdp_against_gibbs,
    ]
