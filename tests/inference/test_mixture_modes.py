"""The search that finds a mixture's modes, and the jumps that weigh them."""

from functools import cache

import numpy as np
import pytest
from support import mixtures as tiny
from support.monte_carlo import assert_mean

import stickbreak as sb
from stickbreak.inference.kernels.mixture_jump import sketch
from stickbreak.inference.kernels.mixture_sweep import Plan
from stickbreak.inference.mixture_gibbs import MixtureSampler

QUIET = {"random_seed": 1, "progressbar": False}
NO_MOVE = Plan(rounds=1, attempts=0, budget=0, visits=0, update=False, conditional=False)
#: Three loose groups of three, so that one, two and three clusters are all likely.
NINE = np.random.default_rng(3).normal(2.2 * np.eye(3).repeat(3, axis=0), 0.7) + tiny.MEAN - 1


def sampler_of(model, table):
    data = model.prepare(table)
    return MixtureSampler(model.resolve(data), data)


def seated(sampler, labels):
    return sampler.seated(sampler.component.new_state(sampler.data, 24), labels)


@cache
def evidence_of_nine(rows):
    return tiny.gaussian_evidence(NINE[list(rows)])


@pytest.mark.parametrize(
    ("prior", "alpha"), [("dirichlet", 0.3), ("pitman-yor", 0.01), ("finite", 2)]
)
def test_jumps_keep_exact_draws_exact(prior, alpha):
    model, rng = tiny.PRIORS[prior](tiny.CASES["full"].component, alpha), np.random.default_rng(1)
    joint, sampler = tiny.exact_joint(model, evidence_of_nine, 9), sampler_of(model, NINE)
    before = rng.choice(tiny.partitions(9), 4000, p=joint / joint.sum())
    remembered = np.stack([sketch(seated(sampler, labels).seating) for labels in before[:30]])
    after = np.empty_like(before)
    for draw, labels in enumerate(before):
        state = seated(sampler, labels)._replace(remembered=remembered)
        state = sampler.advance(state, rng, sampler.rows, NO_MOVE._replace(pairs=150))
        after[draw] = state.seating.assignments
    change = tiny.features(after) - tiny.features(before)
    assert change.any(axis=1).mean() > 0.3
    assert_mean(change[None], 0)


def test_chains_weigh_modes_that_no_row_can_cross():
    """Two components can share four tight corners in a few ways, whose odds are known."""
    corner = np.arange(80) // 20
    # Each corner is the same exactly round cloud, and their square is slightly stretched.
    noise = np.random.default_rng(0).normal(size=(20, 3))
    cloud = 4 * np.linalg.qr(noise - noise.mean(axis=0)).Q
    points = np.vstack([cloud + np.array([x, y, 0]) for x in (-5, 5) for y in (-5.06, 5.06)])
    mean, scale = np.zeros(3), np.eye(3)
    model = sb.FiniteMixture(2, sb.Gaussian("full", mean, tiny.PRECISION, tiny.DOF, scale), 2.0)
    ways = [way for way in tiny.partitions(4) if way.max() < 2]
    odds = np.array(
        [
            tiny.partition_prior(model, way[corner], 2.0)
            * np.prod(
                [tiny.gaussian_evidence(points[way[corner] == k], mean, scale) for k in set(way)]
            )
            for way in ways
        ]
    )
    chances = odds / odds.sum()
    assert np.sort(chances)[-2] > 0.05
    fit = sb.fit(model, points, **QUIET)
    seats = fit.draws.values["assignments"]
    found = np.stack([((seats != seats[..., :1]) == way[corner]).all(-1) for way in ways], -1)
    whole = found.any(axis=-1, keepdims=True)
    assert fit.verdict.ok
    assert whole.mean() > 0.9
    assert_mean((found - chances * whole)[..., chances > 0.01], 0)


@pytest.mark.parametrize("model", [sb.DPMixture(), sb.FiniteMixture(3)])
def test_the_search_leaves_a_mode_that_holds_the_sweeps(model):
    rng, truth = np.random.default_rng(0), np.arange(360) % 3
    sampler = sampler_of(model, rng.normal(rng.normal(0, 2.5, (3, 12))[truth]))
    # Two groups share a cluster, and the third is cut in two.
    start = np.where(truth < 2, 0, 1 + (sampler.data.values[:, 0] > 0))

    def agreement(plan):
        state = seated(sampler, start)
        for _ in range(30):
            state = sampler.advance(state, rng, sampler.rows, plan)
        seats = state.seating.assignments
        return np.mean((seats[:, None] == seats) == (truth[:, None] == truth))

    sweeps = NO_MOVE._replace(visits=360)
    assert agreement(sweeps) < 0.8
    assert agreement(sweeps._replace(effort=50_000, slack=2.0)) > 0.99


def test_the_search_and_the_memory_end_with_the_tuning(monkeypatch):
    plans, advance = [], MixtureSampler.advance

    def watched(self, state, rng, rows, plan):
        plans.append((plan.effort, len(state.remembered)))
        return advance(self, state, rng, rows, plan)

    monkeypatch.setattr(MixtureSampler, "advance", watched)
    sb.fit(sb.DPMixture(), NINE, tune=100, draws=1000, chains=1, **QUIET)
    assert plans[50][0] > 0
    assert set(plans[-1000:]) == {(0, 48)}
