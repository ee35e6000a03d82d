import numpy as np
import pandas as pd
import pytest
from support.monte_carlo import assert_mean

import stickbreak as sb

TABLE = pd.DataFrame([[30, 2, 0], [4, 20, 1], [9, 9, 0], [0, 40, 3]], columns=["a", "$b$", "c/d"])
GAPPY = pd.DataFrame({"x": [1.2, np.nan, 3.1, 7.7, 2.9], "y": [0.31, 2.2, np.nan, 0.93, 1.7]})
DOCUMENTS = [["pear", "fig", "apple"], ["plum", "apple"], [], ["plum", "pear", "plum"]]


def test_prior_predictive_counts_keep_their_totals_and_have_the_prior_mean():
    found = sb.prior_predictive(sb.DirichletMultinomial([3, 2, 1]), TABLE, random_seed=1)
    (simulated,) = found.idata["prior_predictive"].data_vars.values()
    assert (simulated.sum("category") == TABLE.sum(axis=1).to_numpy()).all()
    assert_mean(simulated[:, :, 0], 32 * np.array([3, 2, 1]) / 6)
    assert found.summary().loc["variation between rows", "tail"] == 0
    assert "surprises" in repr(found)


@pytest.mark.parametrize(
    ("model", "data"),
    [
        (sb.DirichletMultinomial(), [9, 3, 38]),
        (sb.HierarchicalDirichletMultinomial(), TABLE),
        (sb.DPMixture(), GAPPY),
        (sb.FiniteMixture(2, sb.Categorical()), pd.DataFrame({"q": ["y", "n", None, "y"]})),
        (sb.DPMixture(sb.OverdispersedMultinomial()), TABLE),
        (sb.LDA(2), DOCUMENTS),
        (sb.HDP(), DOCUMENTS),
    ],
)
def test_every_family_has_a_prior_predictive(model, data):
    found = sb.prior_predictive(model, data, draws=20, random_seed=1)
    assert np.isfinite(found.summary()).all(axis=None)
    assert found.idata["prior_predictive"].sizes["draw"] == 20
    assert len(found.plot().axes) == len(found.summary())


def test_a_prior_in_the_wrong_units_is_noticed():
    model = sb.DPMixture(sb.Gaussian(mean=20, mean_precision=0.5, dof=4, scale=40))
    galaxies = sb.datasets.galaxies()
    assert "surprises" in sb.prior_predictive(model, galaxies, random_seed=1).headline
    assert "allows for" in sb.prior_predictive(model, galaxies / 1000, random_seed=1).headline


def test_sensitivity_follows_the_closed_form():
    model = sb.DirichletMultinomial({"a": 1, "b": 3, "unseen": 2})
    found = sb.sensitivity(model, {"a": 9, "b": 3}, [0.2, 20], random_seed=1)
    assert found.fits[20].model.alpha == {"a": 10, "b": 30, "unseen": 20}
    row = found.table.xs(20).loc["share of 'unseen'"]
    assert row["mean"] == pytest.approx(20 / 72, abs=4.5 * row["sd"] / np.sqrt(4000))
    assert "results depend on alpha" in found.headline
    assert len(found.plot().axes) == 3


def test_plenty_of_data_makes_the_prior_irrelevant():
    found = sb.sensitivity(sb.DirichletMultinomial(), [9000, 3000, 38000], random_seed=1)
    assert "hardly depend" in repr(found)
    assert list(found.summary()["check"]) == ["ok"] * 5


def test_a_larger_concentration_gives_more_clusters_and_more_even_documents():
    options = {"method": "exact", "random_seed": 1}
    values = [0.1, sb.Gamma(20, 20), 10]
    clusters = sb.sensitivity(sb.DPMixture(sb.Poisson()), [0, 1, 7, 9, 4], values, **options)
    assert clusters.summary()["number of clusters"].iloc[1:].is_monotonic_increasing
    topics = sb.sensitivity(sb.LDA(2, 1, 1), DOCUMENTS, [0.3, 3], **options)
    assert topics.summary()["share of a document's main topic"].iloc[1:].is_monotonic_decreasing


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"parameter": "eta"}, "no 'eta'"),
        ({"values": [1, -1]}, "positive"),
        ({"values": []}, "from 1 to 50"),
    ],
)
def test_bad_settings_are_refused(options, message):
    with pytest.raises(sb.InputError, match=message):
        sb.sensitivity(sb.DirichletMultinomial(), [1, 2], **options)
