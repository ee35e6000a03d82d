"""Every Python block of the README and the docs runs, top to bottom within its page."""

import re
import runpy
from pathlib import Path

import matplotlib.pyplot as plt
import pytest
from markdown_it import MarkdownIt

import stickbreak

ROOT = Path(__file__).parents[2]


def script_of(markdown):
    """Return a page's Python blocks, on the same line numbers as in the page."""
    script = ""
    for token in MarkdownIt().parse(markdown):
        if token.type == "fence" and token.info.strip() == "python":
            script += "\n" * (token.map[0] + 1 - script.count("\n")) + token.content
    return script


PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
SCRIPTS = {page.stem: script_of(page.read_text(encoding="utf-8")) for page in PAGES}


def test_blocks_keep_their_line_numbers():
    page = "# Title\n```python\na = 1\n```\n```sh\nls\n```\n- item\n  ```python\n  b = 2\n  ```\n"
    assert script_of(page) == "\n\na = 1\n\n\n\n\n\n\nb = 2\n"


@pytest.mark.parametrize("page", [name for name, script in SCRIPTS.items() if script])
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("agg")
    script = tmp_path / f"{page}_md.py"
    script.write_text(SCRIPTS[page], encoding="utf-8")
    try:
        runpy.run_path(str(script), run_name="__main__")
    finally:
        plt.close("all")


def test_the_api_page_lists_every_public_name():
    page = (ROOT / "docs/api.md").read_text(encoding="utf-8")
    assert set(stickbreak.__all__) <= set(re.findall(r":: stickbreak\.(\w+)", page))
