"""Sphinx settings. Build with ``sphinx-build -W docs docs/_build``, which needs no network."""

import logging
import shutil
from importlib import metadata
from pathlib import Path

project = "stickbreak"
release = metadata.version(project)

extensions = ["myst_nb", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
exclude_patterns = ["_build", "jupyter_execute"]
default_role = "literal"

myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 3
nb_execution_mode = "off"
nb_ipywidgets_js = {}

autodoc_member_order = "bysource"
autodoc_typehints = "none"
napoleon_google_docstring = False
napoleon_use_ivar = True

html_theme = "furo"
html_title = project
html_show_copyright = False
html_static_path = ["_static"]
html_css_files = ["notebooks.css"]

# The theme's highlighter turns on INFO messages for every library.
logging.getLogger("pytensor.configparser").setLevel(logging.WARNING)

DOCS = Path(__file__).parent


def copy_notebooks(app):
    """Bring the notebooks, with their stored outputs, inside the folder that Sphinx reads."""
    shutil.rmtree(DOCS / "notebooks", ignore_errors=True)
    (DOCS / "notebooks").mkdir()
    for notebook in (DOCS.parent / "notebooks").glob("*.ipynb"):
        shutil.copy2(notebook, DOCS / "notebooks")


def follow_the_copies(app, name, source):
    """Turn links between ``docs/`` and ``notebooks/`` in the repository into links on the site."""
    source[0] = source[0].replace("](../notebooks/", "](notebooks/").replace("](../docs/", "](../")


def setup(app):
    app.connect("builder-inited", copy_notebooks)
    app.connect("source-read", follow_the_copies)
