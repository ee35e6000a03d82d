import numpy as np
import pytest

from stickbreak.diagnostics.mixture import check_chains, check_truncation


@pytest.fixture
def noise():
    return np.random.default_rng(0).normal(size=(4, 1000))


def status(**quantities):
    return check_chains(quantities, "Run longer.").status


def test_a_constant_or_nearly_constant_cluster_count_is_no_failure(noise):
    counts = np.full(noise.shape, 3)
    assert status(n_clusters=counts) == "ok"
    counts[0, 100:145] = 4
    assert status(n_clusters=counts, alpha=noise) == "ok"


def test_sound_chains_in_different_places_are_multimodal(noise):
    apart = np.array([[0], [0], [0], [1]])
    assert status(log_likelihood=noise + 10 * apart) == "multimodal"
    assert status(n_clusters=np.full(noise.shape, 3) + apart, alpha=noise) == "multimodal"


def test_chains_that_drift_or_jump_once_fail(noise):
    assert status(log_likelihood=noise.cumsum(axis=1)) == "failed"
    noise[0, 500:] += 10
    assert status(log_likelihood=noise) == "failed"


def test_a_binding_truncation_fails_and_says_what_to_do():
    assert check_truncation(5, binds=False).ok
    check = check_truncation(5, binds=True)
    assert check.status == "failed"
    assert "truncation=10" in check.findings[0].message
