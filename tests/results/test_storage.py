import datetime as dt
import json
from decimal import Decimal

import arviz as az
import h5py
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import stickbreak as sb
from stickbreak.results.encoding import Encoder, decode

LABELS = {
    "text": pd.Index(["NA", "007", "a/b \0 हिन्दी"], name="word"),
    "empty text": pd.Index(["", " ", "nan"]),
    "integers": pd.Index([10, -2, 2**62]),
    "floats": pd.Index([0.1, 15.2, np.inf]),
    "mixed": pd.Index([1, "1", 2.5]),
    "booleans": pd.Index([True, False, "maybe"]),
    "tuples": pd.MultiIndex.from_tuples([("a", 1), ("a", 2), ("b", 1)], names=["x", "y"]),
    "times": pd.date_range("2020-03-28", periods=3, tz="Europe/Paris"),
    "naive times": pd.date_range("2020-03-28", periods=3),
    "dates": pd.Index([dt.date(2020, 1, day) for day in (1, 2, 3)]),
    "periods": pd.period_range("2020", periods=3, freq="Q"),
    "intervals": pd.CategoricalIndex(pd.cut([1, 5, 9], 3)),
    "nullable": pd.Index([1, 2, 3], dtype="Int64"),
    "decimals": pd.Index([Decimal("1.10"), b"raw", frozenset("a")]),
}


def fit(data):
    return sb.fit(sb.DirichletMultinomial(), data, random_seed=1, draws=200)


@pytest.fixture
def saved(tmp_path):
    fit({"a": 3, "b": 5}).save(tmp_path / "fit.nc")
    return tmp_path / "fit.nc"


@pytest.mark.parametrize("labels", LABELS.values(), ids=LABELS)
def test_labels_survive(labels, tmp_path):
    table = pd.DataFrame(np.arange(9).reshape(3, 3), labels, labels)
    before = fit(table)
    before.add_log_likelihood()
    before.save(tmp_path / "fit.nc")
    after = sb.load(tmp_path / "fit.nc")
    assert after.idata.identical(before.idata)
    assert (after.model, after.settings.seed, repr(after)) == (before.model, 1, repr(before))
    pd.testing.assert_frame_equal(after.predict(table), before.predict(table), check_freq=False)
    pd.testing.assert_index_equal(after.data.rows, labels, check_freq=False)


def test_a_label_that_cannot_be_saved_is_refused_before_sampling():
    with pytest.raises(ValueError, match="a fit cannot keep"):
        fit({object(): 1, "b": 2})


def test_a_table_of_metadata_survives():
    table = pd.DataFrame(
        {"n": [1, 2], "s": ["x", None], "c": pd.Categorical(["u", None]), "o": [[1], pd.NA]}
    )
    encode = Encoder()
    manifest = json.loads(json.dumps(encode(table)))
    pd.testing.assert_frame_equal(decode(manifest, lambda i: encode.arrays[i].copy()), table)


def test_arviz_opens_the_file(saved):
    assert "p[a]" in az.summary(az.from_netcdf(saved)).index


def test_a_failed_save_leaves_the_earlier_file_whole(saved, monkeypatch):
    def fail_midway(self, path, **options):
        path.write_bytes(b"half")
        raise OSError("No space left on device")

    before = saved.read_bytes()
    monkeypatch.setattr(xr.DataTree, "to_netcdf", fail_midway)
    with pytest.raises(OSError, match="No space"):
        fit([1, 2]).save(saved)
    assert saved.read_bytes() == before
    assert list(saved.parent.iterdir()) == [saved]


def test_a_loaded_fit_can_be_saved_over_its_own_file(saved):
    loaded = sb.load(saved)
    loaded.save(saved)
    assert sb.load(saved).idata.identical(loaded.idata)


def test_a_missing_folder_or_file_is_named(tmp_path):
    with pytest.raises(ValueError, match="folder does not exist"):
        fit([1, 2]).save(tmp_path / "nowhere" / "fit.nc")
    with pytest.raises(ValueError, match="no such file"):
        sb.load(tmp_path / "fit.nc")


@pytest.mark.parametrize("keep", [0, 100, -500])
def test_a_truncated_file_is_refused(saved, keep):
    saved.write_bytes(saved.read_bytes()[:keep])
    with pytest.raises(ValueError, match="truncated"):
        sb.load(saved)


def test_a_damaged_draw_is_refused(saved):
    draw = sb.load(saved).idata.posterior["p"].to_numpy()[0, 0].tobytes()
    saved.write_bytes(saved.read_bytes().replace(draw, bytes(len(draw))))
    with pytest.raises(ValueError, match="damaged"):
        sb.load(saved)


def test_foreign_and_newer_files_are_refused(saved, tmp_path):
    xr.Dataset({"x": ("i", [1])}).to_netcdf(tmp_path / "other.nc", engine="h5netcdf")
    with pytest.raises(ValueError, match="did not write it"):
        sb.load(tmp_path / "other.nc")
    with h5py.File(saved, "r+") as file:
        file.attrs["stickbreak_format"] = 99
    with pytest.raises(ValueError, match="Upgrade"):
        sb.load(saved)


@pytest.mark.parametrize(
    ("module", "name"),
    [("builtins", "print"), ("stickbreak.results.storage", "Path"), ("this", "s")],
)
def test_a_file_can_name_only_our_own_records(module, name):
    with pytest.raises(ValueError, match="not part of stickbreak"):
        decode(["record", module, name, ["dict"]], None)


@pytest.mark.parametrize(
    "times", [pd.period_range("2020", periods=500), pd.date_range("2020", periods=500, tz="UTC")]
)
def test_many_time_labels_share_one_array(times):
    encode = Encoder()
    manifest = encode(times.to_numpy())
    assert len(encode.arrays) == 1
    assert list(decode(manifest, encode.arrays.__getitem__)) == list(times)
