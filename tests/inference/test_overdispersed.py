"""The sampler and the point fit of community types, against quadrature and enumeration."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats
from scipy.sparse import csr_array
from scipy.special import gammaln, log_softmax, logsumexp, softmax
from sklearn.metrics import adjusted_rand_score
from support.monte_carlo import assert_mean

import stickbreak as sb
from stickbreak.components.overdispersed_mode import SharePrior
from stickbreak.components.overdispersed_terms import collect_terms
from stickbreak.components.overdispersed_update import update_cluster
from stickbreak.inference.chains import keep_going
from stickbreak.inference.kernels.overdispersed_rounds import quick_rounds
from stickbreak.inference.mixture_gibbs import MixtureSampler
from stickbreak.inference.overdispersed import OverdispersedSampler

PRIOR = SharePrior(alpha=0.7, shape=2.0, rate=0.2)
COMPONENT = sb.OverdispersedMultinomial(PRIOR.alpha, sb.Gamma(PRIOR.shape, PRIOR.rate))
PAIRS = np.array([[9, 1], [25, 6], [2, 8], [0, 12]])


def fit(model, data, **options):
    return sb.fit(model, data, random_seed=1, progressbar=False, **options)


def grid(n_categories):
    """Return points (log shares, log c) that are even in log ratios, and their log prior mass."""
    axes = [np.arange(-16, 16, 0.5)] * (n_categories - 1) + [np.arange(-3, 5.5, 0.25)]
    *ratios, log_total = (axis.ravel() for axis in np.meshgrid(*axes))
    log_shares = log_softmax(np.column_stack([*ratios, 0 * log_total]), axis=1)
    log_mass = PRIOR.alpha * log_shares.sum(axis=1)
    log_mass += PRIOR.shape * log_total - PRIOR.rate * np.exp(log_total)
    return log_shares, log_total, log_softmax(log_mass)


def by_row(table, log_shares, log_total):
    """Return SciPy's log probability of each row at each point."""
    alpha = np.exp(log_shares + log_total[:, None])
    return np.array([stats.dirichlet_multinomial.logpmf(row, alpha, row.sum()) for row in table])


def slice_update(rng, terms, log_alpha):
    log_total = np.logaddexp.reduce(log_alpha)
    log_shares = log_alpha - log_total
    return update_cluster(rng, terms, terms.repeats, PRIOR, log_shares, log_total) + log_shares


def quick_update(rng, terms, log_alpha):
    labels, moved = np.zeros(len(terms.total_term), int), np.array([log_alpha])
    quick_rounds(rng, terms, PRIOR, 0.0, labels, np.bincount(labels), moved, 1)
    return moved[0]


UPDATES = pytest.mark.parametrize("update", [slice_update, quick_update])


@UPDATES
def test_the_parameter_update_matches_quadrature(update):
    table = np.array([[9, 1, 0], [250, 60, 0], [9, 8, 0], [1, 12, 0]])
    log_shares, log_total, log_mass = grid(3)
    mass = softmax(log_mass + by_row(table, log_shares, log_total).sum(axis=0))
    rng, terms, draws = np.random.default_rng(1), collect_terms(csr_array(table)), [np.zeros(3)]
    for _ in range(20_000):
        draws.append(update(rng, terms, draws[-1]))
    draws, points = np.array([draws[50:]]), log_shares + log_total[:, None]
    assert_mean(draws, mass @ points)
    assert_mean(draws**2, mass @ points**2)
    assert_mean(draws[..., 0] * draws[..., 1], mass @ (points[:, 0] * points[:, 1]))


def geweke(update, rows_seen=(0, 1, 2)):
    """Alternate new data with the update, which leaves the parameters following their prior."""
    rng, totals, draws = np.random.default_rng(2), np.array([1, 6, 30]), [np.zeros(4)]
    for _ in range(3000):
        table = rng.multinomial(totals, rng.dirichlet(np.exp(draws[-1]), 3))
        draws.append(update(rng, collect_terms(csr_array(table[list(rows_seen)])), draws[-1]))
    total = np.exp([draws]).sum(axis=-1, keepdims=True)
    levels = stats.beta.cdf(np.exp([draws]) / total, PRIOR.alpha, 3 * PRIOR.alpha)
    levels = np.dstack([levels, stats.gamma.cdf(total, PRIOR.shape, scale=1 / PRIOR.rate)])
    assert_mean(levels, 1 / 2)
    assert_mean((levels - 1 / 2) ** 2, 1 / 12)


@UPDATES
def test_the_parameter_update_passes_gewekes_test(update):
    geweke(update)


def test_gewekes_test_finds_a_row_that_is_counted_too_often():
    with pytest.raises(AssertionError):
        geweke(slice_update, rows_seen=(0, 1, 2, 2, 2))


def partitions(n_rows):
    if n_rows == 0:
        return [[]]
    return [[*z, k] for z in partitions(n_rows - 1) for k in range(max(z, default=-1) + 2)]


def features(labels):
    """Return which pairs of rows are together, and the number of clusters."""
    return [*(a == b for a, b in combinations(labels, 2)), len(set(labels))]


def enumerated(model, n_clusters=None):
    """Return the exact mean of `features`, with each cluster's parameters integrated on a grid."""
    *points, log_mass = grid(2)
    logs = by_row(PAIRS, *points)
    every = np.array([z for z in partitions(len(PAIRS)) if n_clusters in (None, max(z) + 1)])
    log_joint = [
        model.log_partition_prior(np.bincount(z))
        + sum(logsumexp(log_mass + logs[z == k].sum(axis=0)) for k in set(z))
        for z in every
    ]
    return softmax(log_joint) @ np.array([features(z) for z in every])


def split_merge_alone(sampler, state, rng, index):
    return sampler.split_or_merge(state, rng)


@pytest.mark.parametrize(
    ("model", "move", "steps"),
    [
        (sb.DPMixture(COMPONENT, 0.8, discount=0.3), MixtureSampler.sweep, 5000),
        (sb.DPMixture(COMPONENT, 0.8), split_merge_alone, 2000),
        (sb.FiniteMixture(3, COMPONENT, 2.0), OverdispersedSampler.sweep, 2000),
    ],
)
def test_each_move_matches_enumeration(model, move, steps):
    sampler, rng = OverdispersedSampler(model, model.prepare(PAIRS)), np.random.default_rng(3)
    state, draws = sampler.start(rng, keep_going), []
    for index in range(steps):
        state = move(sampler, state, rng, index)
        draws.append(features(state.seating.assignments))
    assert_mean([draws], enumerated(model))


def test_quick_rounds_match_enumeration_for_a_fixed_number_of_types():
    model = sb.DPMixture(COMPONENT, 0.8, discount=0.3)
    sampler, rng = OverdispersedSampler(model, model.prepare(PAIRS)), np.random.default_rng(3)
    state, draws = sampler.seated(COMPONENT.new_state(sampler.data, 2), np.array([0, 1, 0, 1])), []
    for _ in range(5000):
        sampler.move_quickly(state, rng, 3)
        draws.append(features(state.seating.assignments))
    assert_mean([draws], enumerated(model, n_clusters=2))


def test_a_new_clusters_density_is_close_to_quadrature_and_sums_to_one():
    rows = np.array([[a, b, 6 - a - b] for a in range(7) for b in range(7 - a)])
    *points, log_mass = grid(3)
    exact = logsumexp(by_row(rows, *points) + log_mass, axis=1)
    found = COMPONENT.log_unoccupied(COMPONENT.prepare(rows), {})[0]
    assert logsumexp(found) == pytest.approx(0, abs=1e-9)
    np.testing.assert_allclose(found, exact, atol=0.15)


def test_the_pymc_model_has_scipys_likelihood():
    graph = sb.FiniteMixture(2, COMPONENT, 1.0).to_pymc(PAIRS)
    log_shares, totals = np.log([[0.8, 0.2], [0.3, 0.7]]), np.array([3.0, 50.0])
    point = {"log_proportions": log_shares, "concentration": totals}
    found = graph["log_likelihood"].eval(
        point | {"log_weights": np.log([0.4, 0.6])}, mode="FAST_COMPILE"
    )
    expected = logsumexp(by_row(PAIRS, log_shares, np.log(totals)), axis=1, b=[0.4, 0.6]).sum()
    assert found == pytest.approx(expected)


@pytest.fixture(scope="module")
def planted():
    """Three types, of which type k is rich in category k. The last row is empty."""
    rng, labels = np.random.default_rng(4), np.repeat([0, 1, 2], [40, 25, 15])
    shares = [rng.dirichlet(2 + 25 * np.eye(8)[k]) for k in labels]
    table = rng.multinomial([*rng.integers(30, 300, 79), 0], shares)
    return pd.DataFrame(table, columns=list("abcdefgh")), labels


def test_the_point_fit_is_the_optimum_that_scipy_finds(planted):
    table = planted[0].to_numpy()[:-1]

    def loss(x):
        log_alpha, log_weights = x[:24].reshape(3, 8), log_softmax(x[24:])
        log_total, log_shares = logsumexp(log_alpha, axis=1), log_softmax(log_alpha, axis=1)
        alpha, counts = np.exp(log_alpha), table[:, None]
        logs = (gammaln(alpha + counts) - gammaln(alpha)).sum(axis=-1)
        logs += gammaln(alpha.sum(axis=1)) - gammaln((alpha + counts).sum(axis=-1))
        prior = PRIOR.alpha * log_shares.sum() + PRIOR.shape * log_total.sum()
        return PRIOR.rate * alpha.sum() - prior - logsumexp(logs + log_weights, axis=1).sum()

    best = optimize.minimize(loss, np.append(np.log(2 + 25 * np.eye(3, 8)), np.zeros(3))).x
    result = fit(sb.FiniteMixture(3, COMPONENT), table, method="map")
    point = result.idata["posterior"].isel(chain=0, draw=0)
    assert result.verdict.status == "approximate"
    alpha = (point["concentration"] * point["proportions"]).to_numpy()
    np.testing.assert_allclose(alpha, np.exp(best[:24]).reshape(3, 8), rtol=2e-3)
    np.testing.assert_allclose(point["weights"], softmax(best[24:]), rtol=2e-3)


@pytest.mark.parametrize("options", [{"chains": 2}, {"method": "map"}])
def test_planted_types_and_their_drivers_are_found(planted, options, tmp_path):
    table, labels = planted
    result = fit(sb.DPMixture(sb.OverdispersedMultinomial()), table, **options)
    assert adjusted_rand_score(labels[:-1], result.labels[:-1]) == 1
    assert result.drivers(1).index.tolist() == [(0, "a"), (1, "b"), (2, "c")]
    assert result.score(table).iloc[-1] == pytest.approx(0, abs=1e-9)
    result.plot().canvas.draw()
    result.save(tmp_path / "fit.nc")
    pd.testing.assert_frame_equal(
        sb.load(tmp_path / "fit.nc").predict(table), result.predict(table)
    )
    if result.method == "gibbs":
        assert result.predict({"h": 200})["other"].item() > 0.99


def test_all_counts_zero_gives_the_prior():
    result = fit(sb.FiniteMixture(1, COMPONENT, 1.0), np.zeros((3, 4)), chains=2)
    posterior = result.idata["posterior"]
    assert_mean(posterior["concentration"], PRIOR.shape / PRIOR.rate)
    assert_mean(posterior["proportions"] > 0.3, stats.beta.sf(0.3, PRIOR.alpha, 3 * PRIOR.alpha))


def test_the_point_fit_adds_no_types_without_evidence():
    for table in (np.zeros((30, 3)), np.tile([5, 3, 1], (30, 1))):
        result = fit(sb.DPMixture(sb.OverdispersedMultinomial()), table, method="map")
        assert result.draws.values["weights"].size == 1


def test_compare_ranks_pooled_hierarchical_mixture_and_regression(planted):
    table, labels = planted
    models = {
        "pooled": sb.DirichletMultinomial(),
        "hierarchical": sb.HierarchicalDirichletMultinomial(),
        "mixture": sb.FiniteMixture(3, sb.OverdispersedMultinomial()),
        "regression": sb.HierarchicalDirichletMultinomial("C(type)"),
    }
    options = {"draws": 400, "chains": 2, "random_seed": 1, "progressbar": False}
    ranked = sb.compare(models, table, covariates={"type": labels}, **options)
    assert ranked.table.index.tolist() == list(models)[::-1]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: sb.OverdispersedMultinomial(alpha=0), "alpha"),
        (lambda: sb.OverdispersedMultinomial(concentration=5), "sb.Gamma"),
        (lambda: fit(sb.DPMixture(COMPONENT), [[1], [2]]), "one category"),
        (lambda: fit(sb.DPMixture(COMPONENT), PAIRS, method="vi"), "'gibbs', 'map'"),
    ],
)
def test_bad_input_is_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call()
