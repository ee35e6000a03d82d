from functools import cache

import numpy as np
import pytest
from scipy import stats
from support import mixtures as tiny
from support.mixture_chains import begin, run
from support.mixtures import CASES, PRIORS, exact_features, exact_joint, features
from support.monte_carlo import assert_mean

import stickbreak as sb
from stickbreak.components.gaussian import Learned
from stickbreak.inference.kernels.mixture_sweep import Plan

QUIET = {"random_seed": 1, "progressbar": False}
MOVES = {
    "collapsed": Plan(rounds=2, attempts=0, budget=0, visits=5, conditional=False),
    "collapsed, random rows": Plan(rounds=4, attempts=0, budget=0, visits=3, conditional=False),
    "conditional": Plan(rounds=1, attempts=0, budget=0, visits=0),
    # A budget of three rows makes the larger moves wait their turn, as on a large table.
    "split-merge": Plan(rounds=3, attempts=6, budget=3, visits=0, conditional=False),
}
#: Midpoints of equally likely cells of a prior.
CELLS = (np.arange(400) + 0.5) / 400


@pytest.mark.parametrize("move", MOVES)
@pytest.mark.parametrize("prior", PRIORS)
@pytest.mark.parametrize("case", CASES)
def test_each_move_matches_enumeration(case, prior, move):
    component, table, evidence = CASES[case]
    model, plan = PRIORS[prior](component), MOVES[move]
    seats, _ = run(model, table, plan)
    assert_mean(features(seats), exact_features(exact_joint(model, evidence)))


def test_the_comparison_notices_a_slightly_wrong_prior():
    component, table, evidence = CASES["full"]
    seats, _ = run(sb.DPMixture(component, 1.0), table, MOVES["collapsed"])
    with pytest.raises(AssertionError):
        assert_mean(
            features(seats), exact_features(exact_joint(sb.DPMixture(component, 0.8), evidence))
        )


@pytest.mark.parametrize("prior", PRIORS)
@pytest.mark.parametrize("case", CASES)
def test_all_moves_together_learn_alpha(case, prior):
    component, table, evidence = CASES[case]
    model, alphas = PRIORS[prior](component, sb.Gamma(2, 1.5)), stats.gamma.ppf(CELLS, 2) / 1.5
    joint = exact_joint(model, evidence, alpha=alphas)
    seats, small = run(model, table)
    assert_mean(features(seats), exact_features(joint))
    assert_mean(small["alpha"], np.average(alphas, weights=joint.sum(axis=0)))


@pytest.mark.parametrize(
    ("component", "table", "evidence"),
    [
        (sb.Multinomial(), tiny.WORDS, lambda r, eta: tiny.urn_evidence(tiny.WORDS[r], eta)),
        (sb.Categorical(), tiny.ANSWERS, tiny.answers_evidence),
    ],
)
def test_a_learned_eta_matches_quadrature(component, table, evidence):
    model, etas = sb.DPMixture(component, 0.8), stats.expon.ppf(CELLS)
    joint = exact_joint(model, cache(lambda rows: evidence(list(rows), etas)))
    seats, small = run(model, table)
    assert_mean(features(seats), exact_features(joint))
    assert_mean(small["eta"], np.average(etas, weights=joint.sum(axis=0)))


def test_rounded_values_match_quadrature_over_their_intervals():
    values, step = np.array([0.0, 0, 0, 2, 4]), 2
    cells = (np.arange(200) + 0.5) / 200
    sd = np.sqrt(stats.invgamma.ppf(cells, 2, scale=0.25))[:, None]
    mean = 1 + sd * stats.norm.ppf(cells) / np.sqrt(0.1)
    cdf = stats.norm(mean[..., None], sd[..., None]).cdf
    masses = cdf(values + step / 2) - cdf(values - step / 2)
    model = sb.DPMixture(sb.Gaussian("full", 1, 0.1, 4, 0.5, rounding=step), 0.8)
    joint = exact_joint(model, cache(lambda rows: masses[..., rows].prod(axis=-1).mean()))
    assert_mean(features(run(model, values)[0]), exact_features(joint))


@pytest.mark.parametrize("covariance", ["full", "diag"])
def test_geweke_keeps_the_prior_with_gaps_rounding_and_everything_learned(covariance):
    """Alternate the sampler with fresh data from its own draw. The prior must stay as it is."""
    like = np.array([[0, 1], [np.nan, 0], [1, np.nan], [2, 3]])
    learned = {"mean_precision": Learned(0.1, 0.5), "scale": Learned((2, 0.1), (3, 5))}
    model = sb.DPMixture(sb.Gaussian(covariance, rounding=[1.5, 0], **learned), sb.Gamma(2, 2))
    sampler, state, rng = begin(model, like)
    component, found = sampler.component, []
    for _ in range(6000):
        own, seats = state.component, state.seating.assignments
        drawn = component.parameters(own, seats)
        blocks = (
            drawn["covariance"] if covariance == "full" else drawn["variance"][:, None] * np.eye(2)
        )
        rows = drawn["mean"] + np.matvec(np.linalg.cholesky(blocks), rng.standard_normal((4, 2)))
        own.values[:] = rows - own.origin
        rows[:, 0] = 1.5 * np.round(rows[:, 0] / 1.5)
        own.recorded[:] = np.where(np.isnan(like), np.nan, rows - own.origin)
        state = sampler.sweep(state, rng, 0)
        found.append([*own.hyper, state.seating.alpha[0], state.seating.count[0]])
    floor, excess, _ = component.prior()
    alphas = stats.gamma.ppf(CELLS, 2) / 2
    tables = (alphas[:, None] / (alphas[:, None] + np.arange(4))).sum(axis=1).mean()
    assert_mean([found], [*(floor + excess), 1, tables])


@pytest.mark.parametrize("prior", PRIORS)
def test_weights_and_parameters_give_the_exact_predictive(prior):
    component, table, evidence = CASES["full"]
    model = PRIORS[prior](component)
    fit = sb.fit(model, table[:4], draws=600, **QUIET)
    expected = exact_joint(model, evidence).sum() / exact_joint(model, evidence, 4).sum()
    v = fit.draws.values
    live = v["weights"] > 0
    gaps, covariances = table[4] - v["mean"][live], v["covariance"][live]
    distances = np.vecdot(gaps, np.matvec(np.linalg.inv(covariances), gaps))
    terms = np.zeros(live.shape)
    terms[live] = np.exp(-distances / 2) / np.sqrt(np.linalg.det(2 * np.pi * covariances))
    assert_mean((v["weights"] * terms).sum(axis=-1) + v["rest"] * evidence((4,)), expected)


@pytest.mark.parametrize("n_start", [1, 30])
def test_the_clusters_are_found_from_a_poor_start(n_start):
    rng = np.random.default_rng(0)
    truth = rng.integers(6, size=600)
    sampler, state, _ = begin(sb.DPMixture(), rng.normal(rng.normal(0, 8, (6, 6))[truth]))
    state = sampler.seated(sampler.component.new_state(sampler.data, 32), np.arange(600) % n_start)
    state = sampler.advance(state, rng, sampler.rows, Plan(1, 0, 0, 0, update=False))
    for index in range(200):
        state = sampler.sweep(state, rng, index)
    seats = state.seating.assignments
    assert np.mean((seats[:, None] == seats) == (truth[:, None] == truth)) > 0.995


def test_wide_clusters_start_where_a_variational_fit_ends():
    rng = np.random.default_rng(0)
    truth = rng.integers(3, size=240)
    _, state, _ = begin(sb.DPMixture(), rng.normal(rng.normal(0, 3, (3, 20))[truth]))
    seats = state.seating.assignments
    np.testing.assert_array_equal(seats[:, None] == seats, truth[:, None] == truth)


def test_slots_grow_with_the_clusters_and_counts_stay_consistent():
    values = np.random.default_rng(0).poisson(5, (300, 2))
    sampler, state, rng = begin(sb.DPMixture(sb.Poisson(), alpha=200.0), values)
    for index in range(1, 60):
        state = sampler.sweep(state, rng, index)
    seating = state.seating
    slots = seating.slots[: seating.count[0]]
    assert len(slots) > 100
    members = seating.assignments == slots[:, None]
    np.testing.assert_array_equal(seating.sizes[slots], members.sum(axis=1))
    np.testing.assert_array_equal(state.component.stats[slots, :2], members @ values)


def test_rows_of_zero_counts_leave_the_prior():
    model = sb.DPMixture(sb.Multinomial(0.5), 0.8)
    for method in ("gibbs", "exact"):
        fit = sb.fit(model, np.zeros((5, 3), int), method=method, draws=500, **QUIET)
        seats = fit.draws.values["assignments"]
        assert_mean(features(seats), exact_features(exact_joint(model, lambda rows: 1)))
