"""The validation leaves out no model, component or exact runner."""

import runpy
from pathlib import Path

import stickbreak as sb
from stickbreak.components.base import Component
from stickbreak.inference.runner import APPROXIMATE
from stickbreak.models.base import Model
from stickbreak.workflow.options import family_of


def public_subclasses(base):
    names = set(sb.__all__) - {"blocks", "sklearn", "widgets"}
    found = (getattr(sb, name) for name in names)
    return {kind for kind in found if isinstance(kind, type) and issubclass(kind, base)}


def test_every_exact_runner_of_every_model_is_calibrated():
    cases = runpy.run_path(str(Path(__file__).parents[1] / "validation" / "calibration.py"))
    runs = [(model, method) for _, model, method, _ in cases["SIMULATED"]]
    runs += [(model, "nuts") for _, model, _, _ in cases["COMPILED"]]
    offered = {
        (type(model), method)
        for model, _ in runs
        for method in family_of(model).runners(model)
        if method not in APPROXIMATE
    }
    assert {(type(model), method) for model, method in runs} == offered
    assert {kind for kind, _ in offered} == public_subclasses(Model)
    for method in ("gibbs", "nuts"):
        mixtures = [model for model, used in runs if used == method and model.family == "mixture"]
        assert {type(model.component) for model in mixtures} == public_subclasses(Component)
