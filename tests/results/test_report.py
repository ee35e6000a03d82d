import re
from html import unescape

import pandas as pd
import pytest

import stickbreak as sb
from stickbreak.results.report.cells import cell_text

ODD = ["</script><b>bold</b>", "$5 or $6", "{{ 7 * 7 }}", '"><img src=x>']


@pytest.fixture(scope="module")
def fit():
    return sb.fit(sb.DirichletMultinomial(0.5), pd.Series([30, 20, 10, 5], ODD), random_seed=7)


@pytest.fixture(scope="module")
def page(fit, tmp_path_factory):
    path = tmp_path_factory.mktemp("report") / "page.html"
    fit.report(path)
    return path.read_text(encoding="utf-8")


def test_the_page_gives_the_verdict_first_and_then_how_to_repeat_the_fit(fit, page):
    text = unescape(page)
    parts = [fit.verdict.findings[0].message, *fit.highlights(), "data:image/png", "alpha=0.5"]
    places = [text.index(part) for part in parts]
    assert places == sorted(places)
    assert "random_seed=7, chains=4" in text


def test_labels_stay_text_and_nothing_is_fetched(page):
    assert all(label in unescape(page) for label in ODD)
    assert not re.search("<b>bold|</script>|<img src=x", page)
    assert all(source.startswith("data:") for source in re.findall(r'(?:src|href)="([^"]*)', page))


def test_a_failure_leaves_the_earlier_page_whole(fit, tmp_path, monkeypatch):
    path = tmp_path / "page.html"
    path.write_text("earlier")
    monkeypatch.setattr(type(fit), "figures", lambda self: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        fit.report(path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["earlier"]


def test_cells_are_easy_to_read():
    cells = [3750.4, 0.123456, float("nan"), 2009, ("a", 1), "007"]
    assert list(map(cell_text, cells)) == ["3,750", "0.1235", "", "2009", "a · 1", "007"]
