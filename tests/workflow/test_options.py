import numpy as np
import pytest

import stickbreak as sb

MODEL, COUNTS = sb.DirichletMultinomial(), [3, 5]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "gibbs"}, "It has 'exact', 'nuts', 'advi'"),
        ({"tune": 10}, "tune does not apply to method='exact'"),
        ({"nuts": {"target_accept": 0.9}}, "nuts does not apply"),
        ({"covariates": [1]}, "covariates do not apply"),
        ({"checkpoint": "run.nc"}, "checkpoint applies to gibbs"),
        ({"draws": 0}, "draws must be a whole number"),
        ({"draws": 2.5}, "draws must be a whole number"),
        ({"draws": 10**8, "chains": 1000}, "GB of memory"),
        ({"chains": 10**6}, "past the limit"),
        ({"cores": 0}, "cores"),
        ({"random_seed": -1}, "random_seed"),
        ({"method": "advi", "tune": 0}, "at least 1"),
        ({"method": "nuts", "nuts": {"target_accept": 1}}, "below 1"),
        ({"method": "nuts", "nuts": {"acept": 0.9}}, "not an option"),
    ],
)
def test_an_impossible_setting_is_named(options, message):
    with pytest.raises(ValueError, match=message):
        sb.fit(MODEL, COUNTS, **options)


def test_a_class_is_not_a_model():
    with pytest.raises(ValueError, match="the class DirichletMultinomial itself"):
        sb.fit(sb.DirichletMultinomial, COUNTS)


@pytest.mark.filterwarnings("ignore::stickbreak.errors.CheckWarning")
@pytest.mark.parametrize("seed", [None, np.random.default_rng(0)])
def test_any_run_can_be_repeated_from_its_recorded_seed(seed):
    first = sb.fit(MODEL, COUNTS, random_seed=seed)
    again = sb.fit(MODEL, COUNTS, random_seed=first.settings.seed)
    assert again.idata.identical(first.idata)
