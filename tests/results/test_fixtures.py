"""Fits that earlier releases saved open whole."""

import json
from pathlib import Path

import pytest
from support.saved import findings

import stickbreak as sb
from stickbreak.results.storage import FORMAT_VERSION

FIXTURES = Path(__file__).parents[1] / "fixtures"


@pytest.mark.filterwarnings("ignore::stickbreak.errors.CheckWarning")
@pytest.mark.parametrize(
    "path", sorted(FIXTURES.glob("*/*.nc")), ids=lambda path: f"{path.parent.name}-{path.stem}"
)
def test_a_saved_fit_opens_and_goes_on(path):
    fit = sb.load(path)
    found = findings(fit)
    for name, values in json.loads(path.with_suffix(".json").read_text()).items():
        # Predictions are computed anew, in float32 for topics. Stored arrays must not move.
        tolerance = 1e-4 if name == "predicted" else 0
        assert found[name] == pytest.approx(values, abs=tolerance, nan_ok=True), name
    assert repr(fit).startswith(fit.check().headline)
    assert len(fit.summary())
    if fit.method == "gibbs":
        assert sb.resume(fit, draws=2).idata["posterior"].sizes["draw"] == 12


def test_the_current_format_has_a_fit_of_every_model():
    saved = {type(sb.load(path).model) for path in FIXTURES.glob(f"format_{FORMAT_VERSION}/*.nc")}
    public = (getattr(sb, name) for name in sb.__all__ if name[0].isupper())
    assert saved == {model for model in public if hasattr(model, "to_pymc")}
