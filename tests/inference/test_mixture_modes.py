"""The search that finds a mixture's modes, and the jumps that weigh them."""

import copy
import itertools
from functools import cache

import numpy as np
import pytest
from scipy import stats
from support import mixtures as tiny
from support.monte_carlo import assert_mean

import stickbreak as sb
from stickbreak.components.gaussian import Learned
from stickbreak.inference import mixture_gibbs
from stickbreak.inference.chains import keep_going
from stickbreak.inference.kernels.mixture_memory import sketch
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
        state = sampler.advance(state, rng, sampler.rows, NO_MOVE._replace(jumps=150))
        after[draw] = state.seating.assignments
    change = tiny.features(after) - tiny.features(before)
    assert change.any(axis=1).mean() > 0.3
    assert_mean(change[None], 0)


def test_jumps_that_carry_a_learned_scale_keep_exact_draws_exact():
    """Three tight groups need a far smaller scale than one or two loose ones."""
    x, rng = np.array([-3.1, -3, -2.8, -0.2, 0, 0.1, 2.8, 3, 3.1]), np.random.default_rng(1)
    scales = np.geomspace(0.01, 100, 300)

    @cache
    def evidence(rows):
        shape = (np.eye(len(rows)) + 1 / 0.003) / 6
        values = x[list(rows)] / np.sqrt(scales[:, None])
        return stats.multivariate_t.pdf(values, shape=shape, df=6) / scales ** (len(rows) / 2)

    model = sb.DPMixture(sb.Gaussian("full", 0, 0.003, 6, Learned((0.01,), (10.0,))), 0.02)
    joint = tiny.exact_joint(model, evidence, 9) * scales * stats.expon.pdf(scales, 0.01, 10)
    cells = rng.choice(joint.size, 4000, p=joint.ravel() / joint.sum())
    before, scale = tiny.partitions(9)[cells // len(scales)], scales[cells % len(scales)]
    sampler, changes = sampler_of(model, x), []
    remembered = np.stack([sketch(seated(sampler, labels).seating) for labels in before[:30]])
    for labels, start in zip(before, scale, strict=True):
        state = seated(sampler, labels)._replace(remembered=remembered)
        state.component.hyper[0] = start
        state = sampler.advance(state, rng, sampler.rows, NO_MOVE._replace(jumps=50))
        moved = tiny.features(state.seating.assignments) - tiny.features(labels)
        changes.append([np.log(state.component.hyper[0] / start), *moved])
    assert (np.abs(changes)[:, 0] > 1).mean() > 0.2
    assert_mean([changes], 0)


@pytest.mark.parametrize(("prior", "gaps"), [("pitman-yor", 0), ("finite", 0.3)])
def test_jumps_keep_the_posterior_of_clusters_that_overlap(prior, gaps):
    """Narrow clusters can tile a strip in many ways. The other moves supply the exact draws."""
    component, rng = sb.Gaussian("full", [0, 0], 0.02, 30, 30.0), np.random.default_rng(1)
    model = {
        "pitman-yor": sb.DPMixture(component, 0.01, discount=0.3),
        "finite": sb.FiniteMixture(6, component, 6.0),
    }[prior]
    across = np.where(rng.random(64) < gaps, np.nan, rng.normal(size=64))
    sampler = sampler_of(model, np.column_stack([np.linspace(-11, 11, 64), across]))
    state, remembered, changes = sampler.start(rng, keep_going), [], []
    for _ in range(3000):
        state = sampler.advance(state, rng, sampler.rows, Plan(3, 20, 64, 64))
        if len(remembered) < 200:
            remembered.append(sketch(state.seating))
            memory = np.stack(remembered)
            continue
        jumping = copy.deepcopy(state)._replace(remembered=memory)
        jumping = sampler.advance(jumping, rng, sampler.rows, NO_MOVE._replace(jumps=40))
        changes.append(tiling(jumping.seating) - tiling(state.seating))
    assert np.any(changes, axis=1).mean() > 0.5
    assert_mean(np.array([changes]), 0)


def tiling(seating):
    """Describe a partition of a strip by its sizes, and by how often rows near or far are apart."""
    seats, sizes = seating.assignments, seating.sizes[seating.sizes > 0]
    apart = [np.mean(seats[step:] != seats[:-step]) for step in (1, 4, 12)]
    return np.array([len(sizes), sizes @ sizes, np.log(sizes).sum(), *apart])


CORNER = np.arange(80) // 20


@cache
def corners():
    """Return two components, four tight corners, and the ways to share them with their chances."""
    # Each corner is the same exactly round cloud, and their square is slightly stretched.
    noise = np.random.default_rng(0).normal(size=(20, 3))
    cloud = 4 * np.linalg.qr(noise - noise.mean(axis=0)).Q
    points = np.vstack([cloud + np.array([x, y, 0]) for x in (-5, 5) for y in (-5.06, 5.06)])
    mean, scale = np.zeros(3), np.eye(3)
    model = sb.FiniteMixture(2, sb.Gaussian("full", mean, tiny.PRECISION, tiny.DOF, scale), 2.0)
    ways = np.array([way[CORNER] for way in tiny.partitions(4) if way.max() < 2])
    odds = np.array(
        [
            tiny.partition_prior(model, way, 2.0)
            * np.prod([tiny.gaussian_evidence(points[way == k], mean, scale) for k in set(way)])
            for way in ways
        ]
    )
    return model, points, ways, odds / odds.sum()


def assert_corners_are_weighed(seats):
    _, _, ways, chances = corners()
    assert np.sort(chances)[-2] > 0.05
    found = np.stack([((seats != seats[..., :1]) == way).all(-1) for way in ways], -1)
    whole = found.any(axis=-1, keepdims=True)
    assert whole.mean() > 0.9
    assert_mean((found - chances * whole)[..., chances > 0.01], 0)


def test_chains_weigh_modes_that_no_row_can_cross():
    fit = sb.fit(*corners()[:2], **QUIET)
    assert fit.verdict.ok
    assert_corners_are_weighed(fit.draws.values["assignments"])


def test_a_mode_keeps_its_odds_however_seldom_it_was_remembered():
    model, points, ways, chances = corners()
    sampler, rng = sampler_of(model, points), np.random.default_rng(1)
    second, best = ways[np.argsort(chances)[-2:]]
    remembered = 1 + np.stack([best] * 3 + [second] * 45).astype(np.uint8)
    state, seats = seated(sampler, second)._replace(remembered=remembered), []
    for _ in range(3000):
        state = sampler.advance(state, rng, sampler.rows, NO_MOVE._replace(jumps=2))
        seats.append(state.seating.assignments.copy())
    assert_corners_are_weighed(np.array([seats]))


def test_after_a_long_tuning_chains_weigh_the_modes_that_others_found(monkeypatch):
    model, points, ways, chances = corners()
    starts = itertools.cycle(ways[np.argsort(chances)[-2:]])
    monkeypatch.setattr(MixtureSampler, "start", lambda self, *_: seated(self, next(starts)))
    monkeypatch.setattr(mixture_gibbs, "with_search", lambda plan, *_: plan)
    monkeypatch.setattr(mixture_gibbs, "plan_for", lambda *_: Plan(1, 0, 0, 80, jumps=5))
    short = sb.fit(model, points, tune=999, draws=1000, cores=1, **QUIET)
    assert short.verdict.status == "multimodal"
    fit = sb.fit(model, points, tune=1000, draws=1000, cores=1, **QUIET)
    assert fit.verdict.ok
    assert_corners_are_weighed(fit.draws.values["assignments"])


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


def test_loose_values_forget_the_cluster_that_narrowed_them():
    rng = np.random.default_rng(0)
    table = np.column_stack([np.arange(2000) < 1000, rng.normal(size=2000)])
    sampler = sampler_of(sb.DPMixture(), table)
    state = seated(sampler, table[:, 0].astype(int))

    def squares(plan):
        for _ in range(30):
            sampler.advance(state, rng, sampler.rows, plan)
        return (state.component.values - state.component.recorded)[None, :, 0] ** 2

    assert squares(NO_MOVE).mean() == 0
    assert squares(NO_MOVE._replace(update=True)).mean() < 1 / 24
    assert_mean(squares(NO_MOVE._replace(update=True, loose=True)), 1 / 12)


@pytest.mark.parametrize("tune", [100, 1000])
def test_every_move_is_exact_and_the_memory_is_fixed_once_tuning_ends(tune, monkeypatch):
    seen, advance = [], MixtureSampler.advance

    def watched(self, state, rng, rows, plan):
        seen.append((plan.effort, plan.loose, plan.jumps, state.remembered.tobytes()))
        return advance(self, state, rng, rows, plan)

    monkeypatch.setattr(MixtureSampler, "advance", watched)
    model = sb.DPMixture(sb.Gaussian(rounding=0.1))
    sb.fit(model, NINE.round(1), tune=tune, draws=1000, chains=1, **QUIET)
    assert all(seen[2 * tune // 5])
    ((effort, loose, jumps, remembered),) = set(seen[-1000:])
    assert (effort, loose) == (0, False)
    assert jumps and remembered
    # A pool drops its repeats, so only a chain's own memory has a known size.
    assert tune == 1000 or len(remembered) == 48 * len(NINE)


def test_chains_that_never_jump_remember_nothing():
    fit = sb.fit(sb.DPMixture(), NINE[:, 0], tune=1000, draws=200, **QUIET)
    assert [chain.state.remembered.size for chain in fit.draws.chains] == [0] * 4


def test_the_pool_does_not_grow_with_the_number_of_chains():
    data, rng = sb.DPMixture().prepare(NINE), np.random.default_rng(0)
    sampler = MixtureSampler(sb.DPMixture().resolve(data), data, tune=1000)
    state = seated(sampler, np.zeros(9, int))
    memories = rng.integers(1, 5, (30, 96, 9), np.uint8)
    met = sampler.meet([state._replace(remembered=memory) for memory in memories])
    assert {state.remembered.shape for state in met} == {(384, 9)}
    assert set(map(bytes, met[0].remembered)) < set(map(bytes, memories.reshape(-1, 9)))


def test_a_component_is_recounted_in_every_sweep_unless_it_says_otherwise(monkeypatch):
    def recounts():
        sampler, seen = sampler_of(sb.DPMixture(sb.Poisson()), [1, 2, 9]), []
        sampler.advance = lambda state, rng, rows, plan: seen.append(plan.recount)
        for index in range(16):
            sampler.sweep(seated(sampler, np.zeros(3, int)), None, index)
        return sum(seen)

    assert recounts() == 1
    monkeypatch.delattr(sb.Poisson, "has_latent_values")
    assert recounts() == 16
