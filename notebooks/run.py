"""Execute the notebooks, and fail on an error, a warning or an unintended failed check.

    python notebooks/run.py [--save] [NOTEBOOK ...]

A cell that is meant to show a failed check carries the tag ``fails-check``, and must show one.
``--save`` stores the new outputs, with still pictures in place of the live ones.
"""

import argparse
import os
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import nbformat
from nbclient import NotebookClient
from nbclient.exceptions import CellExecutionError, CellTimeoutError
from traitlets.config import Config

from stickbreak import Check

FAILED = Check.of("failed", "").headline
INTENDED = "fails-check"
LIVE = "application/vnd.jupyter.widget-view+json"
# Run before the first cell, so that a fit whose check is never shown cannot fail unnoticed.
STRICT = "import warnings, stickbreak; warnings.simplefilter('error', stickbreak.CheckWarning)"


def execute(notebook: nbformat.NotebookNode, folder: str) -> None:
    """Run every cell in a fresh kernel, and keep only the outputs that need no kernel."""
    NotebookClient(
        notebook,
        timeout=600,
        config=Config(KernelManager={"transport_encryption": "auto"}),
        record_timing=False,
        store_widget_state=False,
        coalesce_streams=True,
        resources={"metadata": {"path": folder}},
        extra_arguments=[f"--IPKernelApp.exec_lines={STRICT}"],
    ).execute()
    notebook.metadata.pop("widgets", None)
    for cell in notebook.cells:
        if cell.cell_type == "code":
            cell.outputs = [output for output in cell.outputs if LIVE not in output.get("data", {})]


def faults(notebook: nbformat.NotebookNode) -> list[str]:
    """Return what is wrong with an executed notebook's outputs."""
    found = []
    for cell in notebook.cells:
        if cell.cell_type != "code":
            continue
        place = f"In [{cell.execution_count}]"
        texts = [
            out.get("text") or out.get("data", {}).get("text/plain", "") for out in cell.outputs
        ]
        failed, intended = FAILED in "".join(texts), INTENDED in cell.metadata.get("tags", ())
        if failed and not intended:
            found.append(f"{place} shows a failed check:\n{''.join(texts)}")
        if intended and not failed:
            found.append(f"{place} is tagged {INTENDED}, but shows no failed check.")
        found += [f"{place} warns:\n{o.text}" for o in cell.outputs if o.get("name") == "stderr"]
    return found


def main() -> int:
    """Run the notebooks named on the command line, or all of them."""
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("notebooks", nargs="*", type=Path, help="default: all of them")
    parser.add_argument("--save", action="store_true", help="store the outputs of those that pass")
    arguments = parser.parse_args()
    # Under any backend but Jupyter's own, a kernel drops most of its pictures.
    os.environ.pop("MPLBACKEND", None)
    passed = True
    for path in arguments.notebooks or sorted(Path(__file__).parent.glob("*.ipynb")):
        notebook = nbformat.read(path, as_version=4)
        start = time.perf_counter()
        try:
            with TemporaryDirectory() as folder:
                execute(notebook, folder)
            found = faults(notebook)
        except (CellExecutionError, CellTimeoutError) as error:
            found = [str(error)]
        seconds = time.perf_counter() - start
        print(f"{'FAILED' if found else 'ok':6} {seconds:4.0f} s  {path.name}", flush=True)
        for fault in found:
            print(fault, flush=True)
        if arguments.save and not found:
            nbformat.write(notebook, path)
        passed = passed and not found
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
