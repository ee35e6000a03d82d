import numpy as np
import pandas as pd
import pytest

from stickbreak.data.measurements import as_measurements
from stickbreak.errors import InputError

BIRDS = pd.DataFrame({"bill": [39.5, None], "mass": [3750, 3800]}, index=["x", "y"])


@pytest.mark.parametrize(
    "data",
    [
        BIRDS,
        BIRDS.astype("float32"),
        BIRDS.convert_dtypes(),
        BIRDS.convert_dtypes().astype(object),
        [[39.5, 3750], [None, 3800]],
        np.ma.masked_equal([[39.5, 3750], [-1, 3800]], -1),
    ],
)
def test_gaps_become_nan_in_float64(data):
    values = as_measurements(data).values
    np.testing.assert_array_equal(values, [[39.5, 3750], [np.nan, 3800]])
    assert (values.dtype, values.flags.c_contiguous) == (np.float64, True)


def test_values_are_a_copy_and_a_vector_is_one_column():
    array = np.array([1.0, 2.0])
    measurements = as_measurements(array)
    array[0] = 9
    assert measurements.values.tolist() == [[1], [2]]


def test_new_rows_are_matched_by_name_or_else_by_position():
    new = BIRDS[["mass", "bill"]].assign(species="Adelie")
    assert as_measurements(new, BIRDS.columns).values[0].tolist() == [39.5, 3750]
    assert list(as_measurements([[1, 2]], BIRDS.columns).columns) == ["bill", "mass"]
    assert as_measurements([1, 2], pd.Index(["mass"])).take([1]).values.tolist() == [[2]]
    with pytest.raises(InputError, match="no column 'mass'"):
        as_measurements(BIRDS[["bill"]], BIRDS.columns)
    with pytest.raises(InputError, match="3 columns, but the fit has 2"):
        as_measurements([[1, 2, 3]], BIRDS.columns)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (BIRDS.assign(species="Adelie"), "'Adelie' at row 'x', column 'species'"),
        (BIRDS.assign(kind=pd.Categorical([1, 2])), "'kind' holds labels"),
        (BIRDS.assign(day=pd.Timestamp("2020-01-01")), "column 'day' is not a number"),
        (BIRDS.fillna(np.inf), "row 'y', column 'bill' is infinite"),
        (BIRDS.fillna(1e200), "past the limit"),
        (BIRDS.iloc[:0], "no rows"),
    ],
)
def test_bad_measurements_are_refused_with_cause_and_place(data, message):
    with pytest.raises(InputError, match=message):
        as_measurements(data)
