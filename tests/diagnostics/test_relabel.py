from itertools import permutations

import numpy as np
import pytest
import xarray as xr

import stickbreak as sb
from stickbreak.diagnostics.relabel import align, match, permute


@pytest.fixture(scope="module")
def mixture():
    """Draws whose components differ in a tiny unit only, beside a huge variable that is noise."""
    rng = np.random.default_rng(0)
    truth = {
        "w": rng.dirichlet([50, 30, 20], (2, 200)),
        "mu": rng.normal([0.003, 0.001, 0.002], 1e-4, (2, 200, 3)),
        "noise": rng.normal(0, 1e6, (2, 200, 3, 4)),
    }
    order = rng.permuted(np.tile(np.arange(3), (400, 1)), axis=1)
    switched = {
        name: permute(v.reshape(400, *v.shape[2:]), order).reshape(v.shape)
        for name, v in truth.items()
    }
    truth["z"] = rng.integers(3, size=(2, 200, 7))
    switched["z"] = permute(np.argsort(order), truth["z"].reshape(400, 7)).reshape(2, 200, 7)
    return truth, switched


def test_match_finds_the_best_pairing():
    scores = np.random.default_rng(1).normal(size=(30, 4, 4))
    for table, order in zip(scores, match(scores), strict=True):
        best = max(permutations(range(4)), key=lambda p: table[range(4), p].sum())
        assert tuple(order) == best


def test_match_marks_references_left_over():
    assert match(np.array([[1.0, 0], [5, 0], [0, 3]])).tolist() == [-1, 0, 1]


def test_align_follows_the_reference(mixture):
    truth, switched = mixture
    features = switched["mu"].reshape(400, 3, 1)
    order = align(features, np.array([[0.003], [0.001], [0.002]]))
    np.testing.assert_array_equal(permute(features, order).ravel(), truth["mu"].ravel())


def test_arrays_are_restored_whatever_their_units(mixture):
    truth, switched = mixture
    result = sb.relabel(switched, assignments="z")
    for name in truth:
        np.testing.assert_array_equal(result[name], truth[name])


def test_a_tree_keeps_its_layout_and_is_not_changed(mixture):
    truth, switched = mixture
    posterior = xr.Dataset(
        {
            "mu": (("chain", "draw", "k"), switched["mu"].copy()),
            "noise": (("chain", "draw", "x", "k"), switched["noise"].swapaxes(2, 3)),
            "z": (("chain", "draw", "row"), switched["z"]),
        }
    )
    tree = xr.DataTree.from_dict({"posterior": posterior, "observed_data": xr.Dataset({"y": 1})})
    result = sb.relabel(tree, "k")
    np.testing.assert_array_equal(result.posterior["mu"], truth["mu"][..., [1, 2, 0]])
    np.testing.assert_array_equal(tree.posterior["mu"], switched["mu"])
    assert result.posterior["noise"].dims == ("chain", "draw", "x", "k")
    assert "observed_data" in result.children


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({}, {}, "Cannot tell which dimension"),
        ({}, {"var_names": ["sigma"]}, "no 'sigma'"),
        ({"z": np.full((2, 200, 7), 3)}, {"assignments": "z"}, "from 0 to 2"),
        ({"mu": np.full((2, 200, 3), np.nan)}, {"assignments": "z"}, "'mu' has missing"),
    ],
)
def test_bad_draws_are_refused(mixture, change, options, message):
    with pytest.raises(sb.InputError, match=message):
        sb.relabel(mixture[1] | change, **options)
