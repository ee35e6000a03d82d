import ast
import subprocess
import sys
from pathlib import Path

import stickbreak as sb

PACKAGE = Path(sb.__file__).parent
LAYERS = [
    *("errors", "limits", "data", "processes", "components", "models", "blocks", "inference"),
    *("diagnostics", "plots", "results", "workflow", "widgets", "datasets", "sklearn", "cli"),
]


def imported_layers(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom) and (node.module or "").startswith("stickbreak."):
            yield node.module.split(".")[1]


def test_a_folder_imports_only_from_those_before_it():
    upward = [
        (path.relative_to(PACKAGE), imported)
        for path in PACKAGE.rglob("*.py")
        if (layer := path.relative_to(PACKAGE).parts[0].removesuffix(".py")) in LAYERS
        for imported in imported_layers(path)
        if LAYERS.index(imported) > LAYERS.index(layer)
    ]
    assert upward == []


def test_every_public_name_resolves():
    assert all(getattr(sb, name) is not None for name in sb.__all__)


def test_declaring_models_imports_neither_pymc_nor_plotting():
    script = (
        "import sys, stickbreak as sb\n"
        "sb.fit, sb.DirichletMultinomial(), sb.DPMixture(), sb.LDA(2)\n"
        "print(sorted({'pymc', 'pytensor', 'matplotlib', 'arviz', 'sklearn'} & set(sys.modules)))"
    )
    done = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    )
    assert done.stdout.strip() == "[]"
