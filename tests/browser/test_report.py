import warnings

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

import stickbreak as sb

ODD = "</script><script>document.title='changed'</script> costs $5 <b>or $6</b>"


@pytest.fixture(scope="module")
def topics(tmp_path_factory):
    paragraphs = sb.datasets.state_of_the_union(since=2018)
    paragraphs["text"] = ODD + " " + paragraphs["text"]
    with warnings.catch_warnings(action="ignore", category=sb.CheckWarning):
        fit = sb.fit(sb.LDA(6), paragraphs, random_seed=1)
    path = tmp_path_factory.mktemp("report") / "topics.html"
    fit.report(path)
    return fit, path.as_uri()


def test_a_topic_leads_to_its_words_and_documents(topics, page, screenshot):
    fit, address = topics
    page.goto(address)
    shown = page.locator("article:visible")
    expect(shown.locator("h3")).to_have_text("Topic 0")
    page.locator("nav a").nth(3).click()
    expect(shown.locator("h3")).to_have_text("Topic 3")
    expect(shown.locator(".words .word")).to_have_text(list(fit.top_words(15).loc[3]))
    typical = fit.typical_documents(5).loc[3]
    expect(shown.locator("blockquote p")).to_have_text(list(typical["excerpt"]))
    screenshot(page, "report-topics", full_page=True)
    page.reload()
    expect(shown.locator("h3")).to_have_text("Topic 3")


def test_documents_stay_text(topics, page):
    faults = []
    page.on("pageerror", faults.append)
    page.goto(topics[1])
    expect(page.locator("article:visible blockquote p").first).to_contain_text(ODD)
    assert (page.title().startswith("LDA"), faults) == (True, [])


def test_search_finds_the_topics_that_have_a_word(topics, page):
    fit, address = topics
    word = fit.top_words(1, relevance=0.3).iloc[5, 0]
    page.goto(address)
    page.fill("#search", word.upper())
    expect(page.locator("nav a").nth(5)).to_be_visible()
    expect(page.locator("article:visible .match").first).to_contain_text(word)
    page.fill("#search", "zzzz")
    expect(page.locator("nav a:visible")).to_have_count(0)
    expect(page.locator("#no-match")).to_be_visible()


def test_print_shows_every_topic_and_a_phone_needs_no_sideways_scrolling(topics, page, screenshot):
    page.set_viewport_size({"width": 380, "height": 800})
    page.goto(topics[1] + "#topic-1")
    assert page.evaluate("document.documentElement.scrollWidth") <= 380
    screenshot(page, "report-phone")
    page.emulate_media(media="print")
    expect(page.locator("article:visible")).to_have_count(6)


VOTES = sb.datasets.florida().iloc[:30, :5].rename(columns={"Nader": "$5 or $6 </script>"})
SIZE = pd.DataFrame({"size": np.where(VOTES.sum(axis=1) > 20_000, "large", "small")}, VOTES.index)
BIRDS = sb.datasets.penguins()
SHORT = {"draws": 100, "tune": 100, "chains": 2}
EVERY_MODEL = {
    "pooled": (sb.DirichletMultinomial(), VOTES.loc["Baker"], {}),
    "hierarchical": (sb.HierarchicalDirichletMultinomial(), VOTES, {}),
    "regression": (sb.HierarchicalDirichletMultinomial("size"), VOTES, {"covariates": SIZE}),
    "galaxies": (sb.DPMixture(), sb.datasets.galaxies(), {}),
    "penguins": (sb.FiniteMixture(3), BIRDS.filter(regex="_mm$|_g$"), {}),
    "variational": (sb.DPMixture(), sb.datasets.faithful(), {"method": "vi"}),
    "answers": (sb.DPMixture(sb.Categorical()), BIRDS[["species", "island", "sex"]], SHORT),
    "rates": (sb.DPMixture(sb.Poisson()), VOTES // 100, SHORT),
    "shares": (sb.DPMixture(sb.Multinomial()), VOTES // 10, SHORT),
    "types": (sb.FiniteMixture(2, sb.OverdispersedMultinomial()), VOTES, SHORT),
    "hdp": (sb.HDP(), sb.datasets.state_of_the_union(since=2022)[:150], SHORT),
}


@pytest.mark.filterwarnings("ignore::stickbreak.errors.CheckWarning")
@pytest.mark.parametrize("name", EVERY_MODEL)
def test_every_model_s_page_has_its_verdict_pictures_and_tables(name, page, screenshot, tmp_path):
    model, data, options = EVERY_MODEL[name]
    fit = sb.fit(model, data, random_seed=1, **options)
    fit.report(tmp_path / "fit.html")
    faults = []
    page.on("pageerror", faults.append)
    page.goto((tmp_path / "fit.html").as_uri())
    screenshot(page, f"report-{name}", full_page=True)
    expect(page.locator("#verdict .status")).to_have_text(fit.verdict.status.upper())
    expect(page.locator("#findings p")).to_have_text(fit.highlights())
    widths = page.locator("img").evaluate_all("all => all.map(image => image.naturalWidth)")
    assert min(widths) > 0
    assert page.locator("table:visible").count() == len(fit.tables())
    page.set_viewport_size({"width": 380, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") <= 380
    assert faults == []
