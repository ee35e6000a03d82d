"""Every model's exact runners, by simulation-based calibration or against a known posterior."""

from functools import partial

import numpy as np

import stickbreak as sb
from stickbreak.diagnostics.convergence import effective_size
from stickbreak.diagnostics.exact import worst_test
from stickbreak.diagnostics.ranks import FALSE_ALARMS
from stickbreak.diagnostics.reference import check_reference
from stickbreak.workflow.quantities import quantities_of

QUIET = {"random_seed": 1, "progressbar": False}
GAUSSIAN = sb.Gaussian(mean=0, mean_precision=0.2, dof=4, scale=2)
ROWS = np.array([-2.1, -1.4, -0.2, 1.1, 1.9, 2.6])
DOCUMENTS = [["pear", "fig", "apple"], ["plum", "apple"], ["plum", "pear", "plum"]]

_POINTS = np.column_stack([ROWS, [0.3, -1.2, 0.8, 1.7, -0.4, 2.2]])
_TABLE = np.array([[5, 1, 0], [4, 0, 2], [0, 3, 3], [1, 5, 0], [2, 2, 2]])
_GAPPY = np.array([[1, 2], [np.nan, 3], [2, 2], [5, np.nan], [6, 1], [5, 0], [1, 4], [2, 3]] * 2)


def _case(name, model, method, **options):
    """Small data sets need little tuning, and many short runs tell more than a few long ones."""
    usual = {
        "exact": {"draws": 100},
        "gibbs": {"tune": 50, "draws": 100},
        "nuts": {"tune": 150, "draws": 100, "simulations": 100},
    }
    return name, model, method, usual[method] | options


#: Name, model, method and options of each simulation-based calibration.
SIMULATED = [
    _case("Dirichlet-multinomial", sb.DirichletMultinomial([0.5, 1, 2]), "exact"),
    _case("Dirichlet-multinomial", sb.DirichletMultinomial([0.5, 1, 2]), "nuts"),
    _case("Dirichlet-multinomial, α = 0.001", sb.DirichletMultinomial(0.001), "nuts"),
    _case("Hierarchical", sb.HierarchicalDirichletMultinomial(), "nuts"),
    _case("Hierarchical with a formula", sb.HierarchicalDirichletMultinomial("~ x"), "nuts"),
    _case("DP mixture, Gaussian", sb.DPMixture(GAUSSIAN), "exact"),
    _case("Finite mixture, Poisson", sb.FiniteMixture(3, sb.Poisson()), "exact"),
    _case("DP mixture, Gaussian", sb.DPMixture(), "gibbs", size=(16, 2)),
    _case("DP mixture, Gaussian, gaps and rounding", sb.DPMixture(), "gibbs", data=_GAPPY),
    _case(
        "Pitman-Yor mixture, diagonal Gaussian",
        sb.DPMixture(sb.Gaussian("diag"), discount=0.3),
        "gibbs",
        size=(16, 2),
    ),
    _case("Finite mixture, Gaussian", sb.FiniteMixture(3), "gibbs"),
    _case("DP mixture, Poisson", sb.DPMixture(sb.Poisson()), "gibbs"),
    _case("DP mixture, categorical", sb.DPMixture(sb.Categorical()), "gibbs", size=(16, 4, 3)),
    _case(
        "Finite mixture, multinomial",
        sb.FiniteMixture(3, sb.Multinomial()),
        "gibbs",
        size=(16, 5, 8),
    ),
    _case(
        "DP mixture, overdispersed",
        sb.DPMixture(sb.OverdispersedMultinomial(1.0)),
        "gibbs",
        size=(10, 4, 20),
    ),
    _case("LDA", sb.LDA(2, alpha=0.5, eta=0.3), "exact"),
    _case("LDA", sb.LDA(3), "gibbs", thin=2),
    _case(
        "LDA, seeded", sb.LDA(3, seed_words={"first": ["a", "b"]}), "gibbs", thin=2, simulations=100
    ),
    _case("HDP", sb.HDP(), "gibbs", size=(4, 6, 6), tune=100, thin=4, simulations=150),
]
#: The cases share one budget of false alarms.
LEAST_P = FALSE_ALARMS / len(SIMULATED)

#: NUTS compiles a graph for each data set of these models, so each is run on one. Name, model,
#: data, and where the posterior comes from.
COMPILED = [
    ("Finite mixture, Gaussian", sb.FiniteMixture(2, GAUSSIAN, 2.0), _POINTS, "exact"),
    ("DP mixture, Poisson", sb.DPMixture(sb.Poisson(2, 0.5), truncation=14), [0, 1, 7, 9], "exact"),
    ("Finite mixture, multinomial", sb.FiniteMixture(3, sb.Multinomial(0.7), 3.0), _TABLE, "exact"),
    (
        "Pitman-Yor mixture, categorical",
        sb.DPMixture(sb.Categorical(0.7), 0.3, discount=0.1, truncation=14),
        _TABLE // 3,
        "exact",
    ),
    (
        "Finite mixture, overdispersed",
        sb.FiniteMixture(2, sb.OverdispersedMultinomial(1.0, sb.Gamma(3, 0.3)), 2.0),
        _TABLE,
        "gibbs",
    ),
    ("LDA", sb.LDA(2, alpha=0.5, eta=0.5), DOCUMENTS, "exact"),
    ("HDP", sb.HDP(alpha=3.0, gamma=1.0, eta=0.5), DOCUMENTS, "gibbs"),
]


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
    return f"largest error {worst_test(check.tables['tests'])[1]}"


def divergences(idata):
    """Return the number of divergences as text."""
    return f"{int(idata['sample_stats']['diverging'].sum()):,} divergences"


def _calibrate(name, model, method, options):
    p_value, found = describe(sb.calibrate(model, method, **options, **QUIET))
    return [(f"{name}, `{method}`", "uniform ranks", found, p_value >= LEAST_P)]


def _quantities(fit):
    values = fit.draws.values or {n: x.to_numpy() for n, x in fit.idata["posterior"].items()}
    found = quantities_of(fit.model, fit.data, values, 6, np.random.default_rng(1))
    # An HDP's fit pools its short-lived topics, which changes overlaps but no word's probability.
    is_pooled = isinstance(fit.model, sb.HDP)
    return {name: x for name, x in found.items() if not (is_pooled and "overlap" in name)}


def _against(name, model, data, method):
    """Hold NUTS against enumeration, or against calibrated Gibbs draws thinned to their ESS."""
    fit = sb.fit(model, data, method="nuts", tune=500, nuts={"target_accept": 0.97}, **QUIET)
    known = _quantities(sb.fit(model, data, method=method, draws=5000, **QUIET))
    if method == "gibbs":
        known = {n: x[:, :: 1 + int(x.size / effective_size(x, "mean"))] for n, x in known.items()}
    check = check_reference(_quantities(fit), known)
    found = f"{largest_error(check)}; {divergences(fit.idata)}"
    return [(f"{name}, `nuts`", f"matches `{method}`", found, check.ok)]


def jobs():
    """Return functions that each give rows of (case, expected, found, passed)."""
    return [
        *(partial(_calibrate, *case) for case in SIMULATED),
        *(partial(_against, *case) for case in COMPILED),
    ]
