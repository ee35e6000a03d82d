"""Continuing, checkpoints and Ctrl-C, through the public functions and the real samplers."""

import signal
import subprocess
import sys
import time
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from support.cases import COUNTS, GIBBS, POINTS

import stickbreak as sb
from stickbreak.diagnostics.report import Check
from stickbreak.inference import mcmc, mixture_runners
from stickbreak.inference.mixture_gibbs import MixtureSampler
from stickbreak.inference.progress import Progress
from stickbreak.inference.runner import Longer, Settings
from stickbreak.results.storage import read
from stickbreak.workflow import mixture
from stickbreak.workflow.fitting import _next_length

# Runs this short fail their checks, which is beside the point here.
pytestmark = pytest.mark.filterwarnings("ignore::stickbreak.errors.CheckWarning")
SHORT = {"tune": 20, "chains": 2, "random_seed": 3}


def assert_same_draws(first, second):
    assert first.idata["posterior"].to_dataset().equals(second.idata["posterior"].to_dataset())
    pd.testing.assert_frame_equal(first.summary(), second.summary())


@pytest.mark.parametrize("case", GIBBS)
def test_a_saved_fit_continues_as_one_longer_run_on_any_number_of_cores(case, tmp_path):
    model, data = GIBBS[case]
    short = sb.fit(model, data, draws=15, cores=1, **SHORT)
    short.save(tmp_path / "fit.nc")
    longer = sb.fit(model, data, draws=40, cores=2, **SHORT)
    assert_same_draws(sb.resume(short, draws=25), longer)
    assert_same_draws(sb.resume(tmp_path / "fit.nc", draws=25), longer)
    loaded = sb.load(tmp_path / "fit.nc")
    pd.testing.assert_frame_equal(loaded.predict(data), short.predict(data), check_exact=True)


def test_a_killed_process_goes_on_from_its_checkpoint(tmp_path):
    checkpoint = tmp_path / "run.nc"
    script = f"""
import stickbreak as sb
from stickbreak.inference import mcmc
mcmc.CHECKPOINT_SECONDS = 0
sb.fit(sb.DPMixture(), sb.datasets.galaxies(), tune=20, draws=3000, chains=2, random_seed=3,
       checkpoint={str(checkpoint)!r})
"""
    with subprocess.Popen([sys.executable, "-c", script]) as process:
        while not checkpoint.exists() and process.poll() is None:
            time.sleep(0.01)
        process.kill()
    assert not read(checkpoint).draws.complete
    whole = sb.fit(sb.DPMixture(), sb.datasets.galaxies(), draws=3000, **SHORT)
    assert_same_draws(sb.resume(checkpoint), whole)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"data": POINTS[1:]}, "other data"),
        ({"model": sb.DPMixture(alpha=2.0)}, "another model"),
        ({"random_seed": 4}, "other settings"),
    ],
)
def test_the_checkpoint_of_another_run_is_left_alone(change, cause, tmp_path):
    checkpoint = tmp_path / "run.nc"
    call = {"model": sb.DPMixture(), "data": POINTS, "draws": 10, "checkpoint": checkpoint} | SHORT
    sb.fit(**call)
    before = checkpoint.read_bytes()
    with pytest.raises(ValueError, match=cause):
        sb.fit(**call | change)
    assert checkpoint.read_bytes() == before


def test_sampling_goes_on_until_the_check_passes():
    assert not sb.fit(sb.DPMixture(), POINTS, draws=10, **SHORT).verdict.ok
    fit = sb.fit(sb.DPMixture(), POINTS, draws=10, until_ok=600, **SHORT)
    assert fit.verdict.ok
    assert_same_draws(fit, sb.fit(sb.DPMixture(), POINTS, draws=fit.settings.draws, **SHORT))


@pytest.fixture
def hopeless(monkeypatch):
    """Make a mixture's default runs so short that each fails, and return the fit's arguments."""
    runner = mixture_runners.GIBBS._replace(
        defaults=lambda *_: {"draws": 10, "tune": 5, "thin": 1, "chains": 2},
        longer=lambda *_: [
            Longer({"tune": 20, "thin": 2}),
            Longer({"draws": 12}, most_r_hat=0),
            Longer({"tune": 400, "thin": 3}),
        ],
    )
    monkeypatch.setattr(mixture_runners, "GIBBS", runner)
    return {"model": sb.DPMixture(), "data": POINTS, "random_seed": 3}


def test_a_default_run_starts_again_longer_and_its_settings_repeat_it(hopeless, tmp_path):
    fit = sb.fit(**hopeless, checkpoint=tmp_path / "run.nc")
    assert (fit.settings.tune, fit.settings.thin, fit.settings.draws) == (400, 3, 10)
    assert_same_draws(fit, sb.fit(**hopeless, tune=400, thin=3, draws=10))
    assert_same_draws(fit, sb.fit(**hopeless, checkpoint=tmp_path / "run.nc"))
    extended = sb.fit(**hopeless, draws=14, checkpoint=tmp_path / "run.nc")
    assert_same_draws(extended, sb.resume(fit, draws=4))


def test_lengthening_leaves_alone_what_was_given(hopeless):
    assert sb.fit(**hopeless, draws=10).settings.sweeps == 15
    settings = sb.fit(**hopeless, tune=7).settings
    assert (settings.tune, settings.thin) == (7, 3)


def test_ctrl_c_in_a_run_that_started_again_keeps_the_one_before(hopeless, monkeypatch, tmp_path):
    press_ctrl_c_after(2 * (15 + 40) + 1, monkeypatch)
    fit, saved = sb.fit(**hopeless, checkpoint=tmp_path / "run.nc"), read(tmp_path / "run.nc")
    assert (fit.complete, fit.settings.tune) == (True, 20)
    assert (saved.draws.complete, saved.settings.tune) == (True, 20)


def test_a_time_budget_that_ends_in_a_run_that_started_again_keeps_the_one_before(
    hopeless, monkeypatch
):
    sweep, clock = MixtureSampler.sweep, time.monotonic
    monkeypatch.setattr(mcmc, "ROUND_SECONDS", 0)

    def late(self, state, rng, index):
        if index == 402:
            monkeypatch.setattr(time, "monotonic", lambda: clock() + 1e6)
        return sweep(self, state, rng, index)

    monkeypatch.setattr(MixtureSampler, "sweep", late)
    fit = sb.fit(**hopeless, until_ok=1e5)
    assert (fit.settings.tune, fit.settings.draws) == (20, 10)


def test_a_spent_time_budget_gives_a_whole_shorter_run():
    fit = sb.fit(sb.DPMixture(), POINTS, draws=100_000, until_ok=1e-6, **SHORT)
    assert fit.complete
    assert 0 < fit.settings.draws < 100_000


def press_ctrl_c_after(steps, monkeypatch):
    """Send a real SIGINT once the progress bar has been told of this many steps."""
    tick, left = Progress.__call__, [steps]

    def counting(self, done=1):
        if left[0] > 0 >= left[0] - done:
            signal.raise_signal(signal.SIGINT)
        left[0] -= done
        return tick(self, done)

    monkeypatch.setattr(Progress, "__call__", counting)


@pytest.mark.parametrize("case", ["dp_mixture", "lda"])
def test_ctrl_c_gives_an_incomplete_fit_that_can_be_finished(case, monkeypatch):
    model, data = GIBBS[case]
    whole = sb.fit(model, data, draws=700, thin=1, **SHORT)
    monkeypatch.setattr(mcmc, "ROUND_SECONDS", 0.01)
    press_ctrl_c_after(100, monkeypatch)
    with pytest.warns(sb.CheckWarning, match="incomplete"):
        stopped = sb.fit(model, data, draws=700, thin=1, **SHORT)
    assert not stopped.complete
    assert_same_draws(sb.resume(stopped), whole)


def test_ctrl_c_keeps_the_draws_of_nuts(monkeypatch):
    press_ctrl_c_after(5000, monkeypatch)
    with pytest.warns(sb.CheckWarning, match="incomplete"):
        fit = sb.fit(sb.DirichletMultinomial(), COUNTS, method="nuts", draws=500_000, chains=1)
    draws = fit.idata["posterior"]["p"]
    assert 1000 < draws.sizes["draw"] < 500_000
    assert draws.sum("category").to_numpy() == pytest.approx(1)


def test_ctrl_c_during_the_check_keeps_the_finished_run(monkeypatch):
    def interrupted(*arguments):
        signal.raise_signal(signal.SIGINT)
        return assemble(*arguments)

    assemble = mixture.assemble
    monkeypatch.setattr(mixture, "assemble", interrupted)
    fit = sb.fit(sb.DPMixture(), POINTS, draws=10, until_ok=600, **SHORT)
    assert (fit.complete, fit.settings.draws) == (True, 10)


@pytest.mark.parametrize(
    ("rows", "r_hats", "lengths"),
    [
        (1000, [1.1] * 7, [2000, 4000, "again", 2000, 4000, 8000]),
        (1000, [2, 1.18, 1.18], ["again", 2000]),
        (1000, [2, 1.12, 1.12, 1.12], ["again", 2000, 4000]),
        (3000, [2, 1.1, 1.1, 1.1], ["again", 2000, 4000]),
        (3000, [2, 1.18], ["again"]),
        (6000, [1.04] * 5, [1000, 2000, 4000, 8000]),
        (6000, [1.2] * 3, [1000, 2000]),
        (6000, [1.5], []),
        (11_000, [1.05], []),
    ],
)
def test_a_failing_mixture_is_lengthened_while_its_chains_are_within_reach(rows, r_hats, lengths):
    assert lengthenings(rows, r_hats, clusters=5) == lengths


def test_a_mixture_of_many_clusters_is_lengthened_less():
    assert lengthenings(2000, [2, 1.1], clusters=100) == ["again"]
    assert lengthenings(5000, [2], clusters=100) == []


def lengthenings(rows, r_hats, clusters):
    """Return the runs that follow failures with these R-hats. None may follow the last."""
    draws = SimpleNamespace(traces={"n_clusters": np.full((4, 10), clusters)})
    model, runner = sb.DPMixture(), mixture_runners.GIBBS
    data = model.prepare(np.random.default_rng(0).normal(size=(rows, 3)))
    settings, made = Settings("gibbs", seed=1, **runner.defaults(model, data)), []
    for r_hat in r_hats:
        verdict = Check.of("failed", "", convergence=pd.DataFrame({"r_hat": [r_hat]}))
        result = SimpleNamespace(verdict=verdict, complete=True, draws=draws)
        following = _next_length(result, settings, runner.longer(model, data), took=1)
        if following is not None:
            made.append(following.draws if following.tune == settings.tune else "again")
        settings = following
    assert settings is None
    return made
