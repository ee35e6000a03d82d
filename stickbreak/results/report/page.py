"""Gather what a fit found and fill the page's template, which escapes all of it."""

from __future__ import annotations

import base64
import dataclasses
import io
from importlib.metadata import version
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from stickbreak.data.cells import show_all
from stickbreak.data.counts import Counts
from stickbreak.diagnostics.report import MEANINGS
from stickbreak.results.atomic import replacing
from stickbreak.results.report.cells import cell_text
from stickbreak.results.report.topics import topic_panels
from stickbreak.results.summaries import CI_PROB

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from stickbreak.results.base import Fit

#: The most rows and columns shown of any table.
MAX_ROWS, MAX_COLUMNS = 200, 30

_DPI = 144
_LIBRARIES = ("stickbreak", "pymc", "nutpie", "numba", "numpy")


def write_report(fit: Fit, path: str | PathLike[str]) -> None:
    """Write the verdict, the findings, the plots and how ``fit`` was made, as one HTML file."""
    from jinja2 import Environment, FileSystemLoader, StrictUndefined

    environment = Environment(
        loader=FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    with replacing(path) as scratch:
        page = environment.get_template("page.html").render(
            title=type(fit.model).__name__,
            run=fit.describe_run(),
            interval=f"{CI_PROB:.0%}",
            check=fit.verdict,
            meaning=MEANINGS[fit.verdict.status],
            highlights=fit.highlights(),
            topics=topic_panels(fit) if fit.model.family == "topic" else [],
            figures={title: _picture(figure) for title, figure in fit.figures().items()},
            tables={title: _table(table) for title, table in fit.tables().items()},
            evidence={title: _table(table) for title, table in fit.verdict.tables.items()},
            recipe=_recipe(fit),
        )
        scratch.write_text(page, encoding="utf-8", errors="replace")


def _picture(figure: Figure) -> dict[str, Any]:
    import matplotlib.pyplot as plt

    png = io.BytesIO()
    figure.savefig(png, format="png", dpi=_DPI)
    plt.close(figure)
    return {"png": base64.b64encode(png.getvalue()).decode(), "width": figure.get_figwidth() * 96}


def _table(table: pd.DataFrame) -> dict[str, Any]:
    shown = table.iloc[:MAX_ROWS, :MAX_COLUMNS]
    cuts = [
        f"{kept:,} of {size:,} {what}"
        for kept, size, what in zip(shown.shape, table.shape, ("rows", "columns"), strict=True)
        if kept < size
    ]
    return {
        "corner": cell_text(tuple(shown.index.names)),
        "columns": [cell_text(name) for name in shown.columns],
        "numeric": [dtype.kind in "iuf" for dtype in shown.dtypes],
        "rows": [list(map(cell_text, row)) for row in shown.itertuples(name=None)],
        "cut": " and ".join(cuts),
    }


def _recipe(fit: Fit) -> dict[str, str]:
    """Return what someone would need to make the fit again."""
    settings = fit.settings
    run: dict[str, Any] = {
        "method": settings.method,
        "random_seed": settings.seed,
        "chains": settings.chains,
    }
    run["draws"] = settings.draws
    for name, unused in (("tune", 0), ("thin", 1), ("nuts", {})):
        if (value := getattr(settings, name)) != unused:
            run[name] = value
    return {
        "Model": _declaration(fit.model),
        "Data": _data_line(fit),
        "Run": ", ".join(f"{name}={value!r}" for name, value in run.items()),
        "Page written with": ", ".join(f"{name} {version(name)}" for name in _LIBRARIES),
    }


def _data_line(fit: Fit) -> str:
    """Say how much data there was, and which of its columns were used."""
    data = fit.data
    if fit.model.family == "topic":
        return f"{len(data):,} documents, {len(data.vocabulary):,} words"
    data = getattr(data, "counts", data)
    columns = data.categories if isinstance(data, Counts) else data.columns
    return f"{len(data):,} {'row' if len(data) == 1 else 'rows'} of {show_all(columns, 20)}"


def _declaration(value: Any) -> str:
    """Return a model or one of its priors as a call, with long vectors cut short."""
    if dataclasses.is_dataclass(value):
        shown = [field.name for field in dataclasses.fields(value) if field.repr]
        priors = ", ".join(f"{name}={_declaration(getattr(value, name))}" for name in shown)
        return f"{type(value).__name__}({priors})"
    if isinstance(value, dict | pd.Series):
        parts = [f"{key!r}: {_declaration(item)}" for key, item in list(value.items())[:13]]
        return "{" + _first_dozen(parts) + "}"
    if isinstance(value, list | tuple | np.ndarray) and not hasattr(value, "_fields"):
        return f"[{_first_dozen([_declaration(item) for item in value[:13]])}]"
    return f"{value:.6g}" if isinstance(value, float | np.floating) else repr(value)


def _first_dozen(parts: list[str]) -> str:
    return ", ".join(parts[:12] + ["…"] * (len(parts) > 12))
