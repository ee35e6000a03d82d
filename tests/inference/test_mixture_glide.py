"""The Hamiltonian move of a mixture's clusters."""

import numpy as np
import pytest
from support.mixture_chains import begin, run
from support.mixtures import CASES, PRIORS, exact_features, exact_joint, features
from support.monte_carlo import assert_mean, assert_same_mean

import stickbreak as sb
from stickbreak.inference.kernels.mixture_sweep import Plan
from stickbreak.inference.mixture_gibbs import MixtureSampler

GLIDE = Plan(rounds=1, attempts=0, budget=0, visits=0, conditional=False, glide=30)


@pytest.mark.parametrize("prior", PRIORS)
@pytest.mark.parametrize("case", ["full", "full with gaps", "diagonal with gaps"])
def test_glides_alone_match_enumeration(case, prior):
    component, table, evidence = CASES[case]
    model = PRIORS[prior](component)
    found = features(run(model, table, GLIDE._replace(glide=5), 60_000)[0])
    assert np.diff(found, axis=1).any(axis=-1).sum() > 3000
    assert_mean(found, exact_features(exact_joint(model, evidence)))


@pytest.mark.parametrize("prior", PRIORS)
def test_glides_agree_with_gibbs_on_many_rows_with_everything_learned(prior):
    rng = np.random.default_rng(0)
    table = np.column_stack([rng.gamma(3, size=150).round(), rng.normal(size=150)])
    model = PRIORS[prior](sb.Gaussian(), sb.Gamma(6, 3))

    def described(plan):
        seats = run(model, table, plan, 6000)[0][:, 500:]
        sizes = (seats[..., None] == np.unique(seats)).sum(axis=-2)
        return np.stack([(sizes > 0).sum(axis=-1), (sizes > 9).sum(axis=-1), sizes.max(-1)], -1)

    assert_same_mean(described(GLIDE), described(Plan(2, 10, 150, 150)))


@pytest.mark.parametrize("covariance", ["full", "diag"])
def test_most_glides_are_accepted(covariance):
    """A wrong gradient would leave the posterior right, but have every long glide refused."""
    rng = np.random.default_rng(0)
    table = rng.gamma(4, size=(2000, 3)) @ np.triu(np.ones((3, 3)))
    seats = run(sb.DPMixture(sb.Gaussian(covariance)), table, GLIDE, 200)[0]
    assert np.diff(seats, axis=1).any(axis=-1).mean() > 0.5


@pytest.mark.parametrize(
    ("rows", "gap", "glides"), [(1000, 3, True), (1000, 30, False), (400, 3, False)]
)
def test_a_default_run_glides_only_through_many_overlapping_rows(rows, gap, glides, monkeypatch):
    seen, advance = [], MixtureSampler.advance

    def watched(self, state, rng, rows, plan):
        seen.append(plan.glide > 0)
        return advance(self, state, rng, rows, plan)

    monkeypatch.setattr(MixtureSampler, "advance", watched)
    table = np.random.default_rng(0).normal(gap * (np.arange(rows) % 2))
    sampler, state, rng = begin(sb.DPMixture(), table, tune=100)
    for index in range(150):
        state = sampler.sweep(state, rng, index)
    assert set(seen[-50:]) == {glides}
