from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import adjusted_rand_score
from support.mixtures import CASES, PRIORS, exact_joint
from support.monte_carlo import assert_mean

import stickbreak as sb


def fit(model, table, **options):
    settings = {"random_seed": 1, "progressbar": False, "draws": 100, "chains": 1} | options
    return sb.fit(model, table, method="vi", **settings)


def planted(name):
    """Return a component, and rows from four clear clusters with gaps where it takes them."""
    rng = np.random.default_rng(0)
    truth = np.repeat(range(4), [150, 100, 60, 30])
    pattern = np.tile(np.eye(4), 5)[truth]
    if name == "multinomial":
        return sb.Multinomial(), rng.poisson(0.3 + 4 * pattern), truth
    component, cells = {
        "full": (sb.Gaussian(), rng.normal(8 * pattern[:, :8])),
        "diagonal": (sb.Gaussian("diag"), rng.normal(8 * pattern[:, :8])),
        "poisson": (sb.Poisson(), rng.poisson(1 + 8 * pattern)),
        "categorical": (sb.Categorical(), rng.binomial(1, 0.02 + 0.96 * pattern)),
    }[name]
    return component, pd.DataFrame(cells).mask(rng.random(cells.shape) < 0.03), truth


@pytest.mark.parametrize("prior", ["dirichlet", "pitman-yor", "finite"])
@pytest.mark.parametrize("name", ["full", "diagonal", "poisson", "categorical", "multinomial"])
def test_every_pairing_ends_with_the_planted_clusters_and_a_rising_bound(name, prior):
    component, table, truth = planted(name)
    model = PRIORS[prior](component, None)
    result = fit(replace(model, n_components=8) if prior == "finite" else model, table)
    assert result.check().status == "approximate"
    assert result.labels.nunique() == 4
    assert adjusted_rand_score(truth, result.labels) > 0.97
    assert np.diff(result.draws.extras["bound"]).min() > -1e-3


@pytest.mark.parametrize("case", CASES)
def test_with_one_component_the_bound_is_the_evidence_unless_gaps_are_latent(case):
    component, table, evidence = CASES[case]
    bound = fit(sb.FiniteMixture(1, component, 1.0), table).draws.extras["bound"][-1]
    gap = np.log(evidence(tuple(range(5)))) - bound
    assert 0 < gap < 1.5 if "gaps" in case else gap == pytest.approx(0, abs=1e-9)


@pytest.mark.parametrize("prior", PRIORS)
@pytest.mark.parametrize("case", CASES)
def test_the_bound_is_below_the_evidence(case, prior):
    component, table, evidence = CASES[case]
    model = PRIORS[prior](component)
    bound = fit(model, table).draws.extras["bound"][-1]
    assert 0 < np.log(exact_joint(model, evidence).sum()) - bound < 5


def test_far_apart_clusters_get_their_conjugate_posteriors():
    counts = np.array([1, 0, 2, 1, 3, 1, 60, 55, 70])
    result = fit(sb.FiniteMixture(2, sb.Poisson(1, 0.05), 3.0), counts, draws=2000)
    posterior = result.idata["posterior"]
    assert_mean(posterior["rate"][..., 0], [9 / 6.05, 186 / 3.05])
    assert_mean(posterior["weights"], [7.5 / 12, 4.5 / 12])


def test_stages_of_rows_find_a_cluster_that_the_first_sample_lacks():
    truth = np.repeat(range(4), [20_000, 12_000, 8000, 12])
    table = np.random.default_rng(0).normal(12 * np.eye(4)[truth])
    np.testing.assert_array_equal(fit(sb.DPMixture(), table).labels, truth)


def test_one_gaussian_is_one_cluster():
    table = np.random.default_rng(0).normal(size=(2000, 3))
    assert fit(sb.DPMixture(), table).idata["posterior"]["n_clusters"].max() == 1


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [(sb.DPMixture(truncation=2), {}, "binds"), (sb.DPMixture(), {"tune": 3}, "still improving")],
)
def test_too_few_sticks_or_passes_fail_the_check(model, options, message):
    with pytest.warns(sb.CheckWarning, match=message):
        fit(model, planted("full")[1], **options)
