"""A PyMC model's graph, for readers with or without Graphviz."""

import re
from dataclasses import dataclass
from importlib.util import find_spec
from shutil import which
from typing import Any

from stickbreak.errors import InputError
from stickbreak.widgets.svg import WIDTH, still


@dataclass(frozen=True, repr=False)
class ModelGraph:
    """A model as text and, if Graphviz could draw it, as an SVG image."""

    text: str
    svg: str | None

    def _repr_mimebundle_(self, **_: object) -> dict[str, str]:
        if self.svg is None:
            return {"text/plain": f"{self.text}\n\nInstall Graphviz to see this as a graph."}
        return still(self.svg, self.text)

    def __repr__(self) -> str:
        return self.text


def _draw(model: Any) -> str:
    """Lay the graph out from the top down, or sideways if that fits a page better."""

    def overhang(drawing: str) -> int:
        points = int(re.findall(r'<svg width="(\d+)', drawing)[0])
        return max(points - WIDTH, 0)

    graph, drawings = model.to_graphviz(), []
    for direction in ("TB", "LR"):
        graph.graph_attr["rankdir"] = direction
        drawings.append(graph.pipe(format="svg", encoding="utf-8"))
    return min(drawings, key=overhang)


def model_graph(model: Any) -> ModelGraph:
    """Show a PyMC model as a graph, or as a list of its variables where Graphviz is missing.

    Parameters
    ----------
    model : pymc.Model
        Such as ``sb.DPMixture().to_pymc(data)``.
    """
    import pymc as pm

    if not isinstance(model, pm.Model):
        raise InputError(
            f"model_graph takes a PyMC model, not {type(model).__name__}. Pass model.to_pymc(data)."
        )
    drawable = find_spec("graphviz") is not None and which("dot") is not None
    return ModelGraph(model.str_repr(), _draw(model) if drawable else None)
