"""The notebooks as stored, and the runner that executes them (``python notebooks/run.py``)."""

import runpy
from pathlib import Path

import nbformat
import pytest
from nbclient.exceptions import CellExecutionError

FOLDER = Path(__file__).parents[2] / "notebooks"
runner = runpy.run_path(str(FOLDER / "run.py"))
PARTS = (
    *("**The question.**", "**Predict.**", "## Prior check", "## Fit", "diagnosis"),
    *("## Predictive check", "## The answer", "## Exercises", "<details>"),
)


@pytest.mark.parametrize("path", sorted(FOLDER.glob("*.ipynb")), ids=lambda path: path.stem)
def test_a_stored_notebook_reads_without_running(path):
    notebook = nbformat.read(path, as_version=4)
    code = [cell for cell in notebook.cells if cell.cell_type == "code"]
    assert [cell.execution_count for cell in code] == list(range(1, len(code) + 1))
    assert runner["faults"](notebook) == []
    assert runner["LIVE"] not in nbformat.writes(notebook), "Store it with notebooks/run.py --save"
    prose = "".join(cell.source for cell in notebook.cells if cell.cell_type == "markdown")
    for part in PARTS:
        assert part.lower() in prose.lower()
    assert any("model_graph(" in cell.source for cell in code)


def notebook_of(*cells):
    return nbformat.v4.new_notebook(
        cells=[nbformat.v4.new_code_cell(code, metadata={"tags": tags}) for code, tags in cells]
    )


def test_the_runner_tells_intended_failures_from_unintended_ones(tmp_path):
    failed = "from stickbreak import Check; Check.of('failed', 'Stuck.')"
    notebook = notebook_of(
        (failed, ["fails-check"]),
        (failed, []),
        ("1", ["fails-check"]),
        ("import warnings; warnings.warn('Old.')", []),
        (f"{failed}.warn()", []),
    )
    with pytest.raises(CellExecutionError, match="CheckWarning"):
        runner["execute"](notebook, str(tmp_path))
    assert [fault.splitlines()[0] for fault in runner["faults"](notebook)] == [
        "In [2] shows a failed check:",
        "In [3] is tagged fails-check, but shows no failed check.",
        "In [4] warns:",
    ]
