import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.optimize import approx_fprime
from scipy.special import expit, log_softmax, softmax
from support.monte_carlo import assert_mean

import stickbreak as sb
from stickbreak.components.overdispersed_terms import collect_terms
from stickbreak.inference.hierarchical import geometry_of
from stickbreak.inference.kernels.hierarchical import log_density, unpack
from stickbreak.models.hierarchical import layout_of

Model = sb.HierarchicalDirichletMultinomial
PAIRS = np.array([[9, 3], [2, 8], [14, 1], [0, 0], [5, 5], [7, 0], [3, 9], [1, 6]])


def fit(model, data, **options):
    return sb.fit(model, data, random_seed=1, progressbar=False, **options)


def test_compiled_density_is_the_pymc_models_and_its_gradient_is_right():
    rng = np.random.default_rng(1)
    counts = rng.poisson([30, 4, 0.5, 0], (12, 4))
    covariates = pd.DataFrame({"x": rng.integers(3, size=12), "site": list("abc") * 4})
    model = Model("x + site", 0.3, 2.0, 1.5, 0.7)
    data = model.prepare(counts, covariates)
    layout = layout_of(data)
    geometry, terms = geometry_of(model, layout), collect_terms(layout.counts.matrix, layout.groups)
    table = np.empty((len(terms.counts), 3))
    graph = model.to_pymc(data)
    graph.rvs_to_transforms = dict.fromkeys(graph.rvs_to_transforms)
    logp = graph.compile_logp(mode="FAST_COMPILE")
    assert geometry.stretched.any()

    gaps = []
    for position in rng.normal(size=(3, 1 + geometry.scale.size)):
        value, gradient = log_density(position, geometry, terms, table)
        numeric = approx_fprime(position, lambda x: log_density(x, geometry, terms, table)[0], 1e-6)
        np.testing.assert_allclose(gradient, numeric, atol=2e-4)
        theta = np.empty(geometry.scale.shape)
        log_total, log_shares = unpack(position, geometry, theta), log_softmax(theta[0])
        point = log_shares, np.exp(log_total), theta[1:] - theta[1:].mean(axis=1, keepdims=True)
        expected = logp(dict(zip([v.name for v in graph.value_vars], point, strict=True)))
        stretches = 1 + np.exp(-position[1:5][geometry.stretched])
        jacobian = log_shares.sum() + log_total + np.log(stretches).sum()
        total = np.exp(theta[0] + geometry.log_rates).sum()
        spare = stats.loggamma.logpdf(np.log(total), geometry.total_shape)
        spare += stats.norm.logpdf(np.sum(geometry.pin * theta[1:], axis=1)).sum()
        gaps.append(value - expected - jacobian - spare)
    assert np.ptp(gaps) < 1e-7


def quadrature(x, effects):
    """Return a grid of (share, log c, change in log odds for each unit of x), and its posterior."""
    logit, log_c, effect = np.meshgrid(np.linspace(-4, 4, 61), np.linspace(-3, 11, 71), effects)
    log_mass = np.log(expit(logit) * expit(-logit)) + stats.norm.logpdf(log_c, 3, 2)
    # Two values of x lie 2 standard units apart, and two categories' effects are subtracted.
    log_mass += stats.norm.logpdf(effect, 0, 2 * np.sqrt(2))
    for (first, second), value in zip(PAIRS, x - x.mean(), strict=True):
        share, c = expit(logit + effect * value), np.exp(log_c)
        log_mass += stats.betabinom.logpmf(first, first + second, c * share, c * (1 - share))
    return expit(logit), log_c, effect, softmax(log_mass)


def test_nuts_and_the_shrunken_rows_match_quadrature():
    share, log_c, _, mass = quadrature(np.zeros(8), [0.0])
    result = fit(Model(), PAIRS)
    posterior = result.idata["posterior"]
    for draws, grid in (
        (posterior["proportions"][..., 0], share),
        (np.log(posterior["concentration"]), log_c),
    ):
        assert_mean(draws, (mass * grid).sum())
        assert_mean(draws**2, (mass * grid**2).sum())

    a, b = np.exp(log_c) * share + 7, np.exp(log_c) * (1 - share)
    row = result.shrunken(rows=5, categories=0).iloc[0]
    error = 4.5 / np.sqrt(1000)
    assert row["observed"] == 1
    assert row["mean"] == pytest.approx((mass * a / (a + b)).sum(), abs=error * row["sd"])
    for bound, level in (("lower", 0.055), ("upper", 0.945)):
        found = (mass * stats.beta.cdf(row[bound], a, b)).sum()
        assert found == pytest.approx(level, abs=error * np.sqrt(level * (1 - level)))


def test_regression_matches_quadrature():
    x = np.array([1, 0, 1, 0, 0, 1, 0, 0])
    share, log_c, effect, mass = quadrature(x, np.linspace(-2, 8, 51))
    posterior = fit(Model("x"), PAIRS, covariates={"x": x}).idata["posterior"]
    change = 2 * posterior["coefficients"][:, :, 0, 0]
    assert_mean(change, (mass * effect).sum())
    assert_mean(change**2, (mass * effect**2).sum())
    assert_mean(posterior["proportions"][..., 0], (mass * share).sum())
    assert_mean(np.log(posterior["concentration"]), (mass * log_c).sum())


@pytest.mark.parametrize("alpha", [1.0, 0.01])
def test_all_counts_zero_gives_the_prior(alpha):
    posterior = fit(Model(alpha=alpha), np.zeros((3, 4))).idata["posterior"]
    assert_mean(posterior["proportions"] > 0.3, stats.beta.sf(0.3, alpha, 3 * alpha))
    assert_mean(np.log(posterior["concentration"]), 3)
    assert_mean((np.log(posterior["concentration"]) - 3) ** 2, 4)


def test_counts_with_no_overdispersion_pass_their_check():
    shares = np.array([0.5, 0.3, 0.15, 0.05])
    result = fit(Model(), np.random.default_rng(1).multinomial(10**6, shares, 60))
    assert result.verdict.ok
    assert result.idata["posterior"]["concentration"].min() > 10**6
    np.testing.assert_allclose(result.predict().mean(), shares, atol=3e-4)


def test_one_seed_gives_one_result_on_any_number_of_cores():
    first, second = (fit(Model(), PAIRS, cores=n).idata["posterior"] for n in (1, 2))
    np.testing.assert_array_equal(first["proportions"], second["proportions"])


def test_advi_is_close_to_nuts_whatever_the_order_of_the_categories():
    model = Model("C(group)")
    data = Model("C(group)", 5, 3, 0.1, 0.3).simulate((80, 4), random_seed=2).data
    reordered = data.counts.to_frame().iloc[:, ::-1]
    approximate = fit(model, reordered, covariates=data.covariates, method="advi")
    exact = fit(model, data).effects()
    found = approximate.effects().loc[exact.index]
    assert approximate.verdict.status == "approximate"
    assert (abs(found["mean"] - exact["mean"]) < 0.3 * exact["sd"]).all()
    np.testing.assert_allclose(found["sd"], exact["sd"], rtol=0.25)
