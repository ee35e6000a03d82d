from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from scipy import signal, stats

import stickbreak as sb
from stickbreak.diagnostics.ranks import check_ranks, rank_of

MODEL = sb.DirichletMultinomial([0.5, 1, 2])


def sampler(posterior):
    def draw(model, table, rng):
        return rng.dirichlet(posterior(np.array(model.alpha), table.sum().to_numpy()), 200)

    return draw


@pytest.fixture(scope="module")
def calibration():
    return sb.calibrate(MODEL, simulations=60, random_seed=1)


def test_an_exact_runner_passes(calibration):
    assert calibration.check().ok
    assert calibration.ranks.shape == (60, 4)
    assert "log likelihood" in calibration.summary().index
    assert repr(calibration).startswith("OK")


def test_an_executor_changes_nothing(calibration):
    with ThreadPoolExecutor(2) as executor:
        shared = sb.calibrate(MODEL, simulations=60, random_seed=1, executor=executor)
    pd.testing.assert_frame_equal(shared.ranks, calibration.ranks)


def test_the_ranks_plot_and_go_to_arviz(calibration):
    import arviz as az

    assert len(calibration.plot().axes) == 4
    assert len(az.plot_ecdf_pit(calibration.idata).viz["plot"]) == 4


@pytest.mark.parametrize(
    ("posterior", "message"),
    [
        (lambda alpha, counts: alpha + 4 * counts, "too narrow"),
        (lambda alpha, counts: alpha + counts + [3, 0, 0], "too high"),
        (lambda alpha, counts: alpha, "log likelihood"),
    ],
)
def test_a_wrong_sampler_fails(posterior, message):
    with pytest.warns(sb.CheckWarning, match=message):
        result = sb.calibrate(MODEL, sampler(posterior), simulations=100, random_seed=1)
    assert result.status == "failed"


def test_ranks_are_uniform_despite_ties_and_autocorrelation():
    rng = np.random.default_rng(0)
    chains = signal.lfilter([np.sqrt(1 - 0.9**2)], [1, -0.9], rng.normal(size=(600, 1, 500)))
    truths, chains = rng.normal(size=600), chains[..., 100:]
    ranks = pd.DataFrame(
        {
            name: [rank_of(f(t), f(x), rng)[0] for t, x in zip(truths, chains, strict=True)]
            for name, f in {"slow": np.asarray, "tied": np.round, "constant": np.zeros_like}.items()
        }
    )
    assert check_ranks(ranks, 0.89).ok
    assert stats.kstest(ranks["tied"], "uniform").pvalue > 0.01


def test_a_default_mixture_has_its_priors_fixed_and_says_so():
    result = sb.calibrate(sb.DPMixture(), simulations=30, draws=200, tune=50, random_seed=1)
    assert result.ok
    assert "data of unit scale" in " ".join(finding.message for finding in result.verdict.findings)
    assert result.model.component.mean == (0.0,)
    assert {"alpha", "scale", "n_clusters", "log likelihood"} <= set(result.ranks)


def test_topics_are_calibrated_on_documents_of_the_given_lengths():
    documents = [["a", "b", "c"], ["c"], ["a", "d", "d", "b"]]
    model = sb.LDA(2, alpha=0.3, eta=0.5)
    assert sb.calibrate(model, "exact", data=documents, simulations=60, random_seed=1).ok


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "gibbs"}, "no method 'gibbs'"),
        ({"tune": 10}, "tune does not apply"),
        ({"simulations": 3}, "at least 10"),
        ({"size": 5, "data": [1, 2, 3]}, "either size or data"),
        ({"method": sampler(np.add), "draws": 10}, "sampler of your own"),
    ],
)
def test_bad_settings_are_refused(options, message):
    with pytest.raises(sb.InputError, match=message):
        sb.calibrate(MODEL, **options)
