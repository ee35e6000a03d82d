import copy
import multiprocessing
import signal
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from support.walk import Walk

from stickbreak.inference import mcmc
from stickbreak.inference.chains import run_chains
from stickbreak.inference.mcmc import sample
from stickbreak.inference.runner import Settings
from stickbreak.limits import DRAW_BUDGET

SETTINGS = Settings("gibbs", seed=1, draws=40, tune=7, thin=3, chains=3)


def assert_same(first, second):
    assert first.stride == second.stride
    np.testing.assert_equal(first.traces, second.traces)
    np.testing.assert_equal(first.values, second.values)


def test_draws_are_every_thinth_sweep_after_tuning():
    draws = sample(Walk(), SETTINGS)
    for chain in range(3):
        path = np.cumsum(SETTINGS.rng("chain", chain).normal(size=7 + 40 * 3))
        assert draws.traces["position"][chain] == pytest.approx(path[9::3])
    assert draws.complete


def test_cores_and_executors_change_nothing():
    local = sample(Walk(), SETTINGS)
    assert_same(local, sample(Walk(), replace(SETTINGS, cores=2)))
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as executor:
        assert_same(local, sample(Walk(), replace(SETTINGS, executor=executor)))


def test_chains_meet_once_at_each_meeting_wherever_a_run_stops(monkeypatch):
    walk, stops = Walk(meetings=(3, 7)), []
    steps = np.array([SETTINGS.rng("chain", chain).normal(size=10) for chain in range(3)])
    first = 3 * steps[:, :3].sum() + steps[:, 3:7].sum() + steps[:, 7:].sum(axis=1)
    whole = sample(walk, SETTINGS)
    assert whole.traces["position"][:, 0] == pytest.approx(first)

    monkeypatch.setattr(mcmc, "ROUND_SECONDS", 0)
    monkeypatch.setattr(mcmc, "CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr(mcmc.time, "monotonic", lambda: 0.0)
    sample(walk, replace(SETTINGS, checkpoint=lambda draws: stops.append(copy.deepcopy(draws))))
    assert [stop.chains[0].sweeps for stop in stops[:8]] == list(range(1, 9))
    for stop in stops[:8]:
        assert_same(whole, sample(walk, replace(SETTINGS, earlier=stop)))


def test_a_continued_run_equals_a_longer_one_even_when_the_budget_thins_it():
    walk = Walk(bytes_per_draw=DRAW_BUDGET / 40)
    short = sample(walk, replace(SETTINGS, draws=21))
    longer = sample(walk, SETTINGS)
    assert (short.stride, longer.stride, longer.values["ragged"].shape[1]) == (2, 4, 10)
    for _ in range(2):
        assert_same(longer, sample(walk, replace(SETTINGS, earlier=short)))


def test_ctrl_c_returns_the_draws_so_far_which_can_be_finished():
    settings = replace(SETTINGS, draws=3000)
    stopped = sample(Walk(interrupt_at=30), replace(settings, chains=1))
    assert not stopped.complete
    assert 0 < stopped.traces["position"].shape[1] < 3000
    finished = sample(Walk(), replace(settings, chains=1, earlier=stopped))
    assert_same(finished, sample(Walk(), replace(settings, chains=1)))


def test_ctrl_c_before_any_draw_propagates():
    with pytest.raises(KeyboardInterrupt):
        sample(Walk(interrupt_at=3), replace(SETTINGS, chains=1, tune=10**6))


def test_ctrl_c_keeps_the_restarts_that_had_begun():
    def job(rng, tick):
        signal.raise_signal(signal.SIGINT)
        while not tick():
            pass
        return "best so far"

    assert run_chains(job, SETTINGS) == (["best so far"], False)
