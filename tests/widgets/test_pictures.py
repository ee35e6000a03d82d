import shutil
import sys
from xml.etree.ElementTree import fromstring

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from support.monte_carlo import assert_mean

import stickbreak as sb
from stickbreak import widgets
from stickbreak.widgets.luck import Luck

PICTURES = [name for name in widgets.__all__ if name not in ("Picture", "model_graph")]


def words_in(picture):
    return list(fromstring(picture.to_svg()).itertext())


def request(picture, **content):
    picture.widget._handle_custom_msg(content, [])
    return picture.widget.frame


@pytest.fixture
def shown(monkeypatch):
    outputs = []
    monkeypatch.setattr("IPython.display.display", lambda output, **_: outputs.append(output))
    return outputs


@pytest.mark.parametrize("name", PICTURES)
def test_every_control_gives_one_finite_frame_at_both_ends_of_every_slider(name):
    picture = getattr(widgets, name)(random_seed=1)
    assert picture.to_svg() == getattr(widgets, name)(random_seed=1).to_svg()
    controls = picture.widget.controls
    for end in ("low", "high"):
        settings = {name: slider[end] for name, slider in controls["sliders"].items()}
        for content in [{"action": "set", "settings": settings}, *controls["buttons"]]:
            before = picture.widget.frame["number"]
            frame = request(picture, **content)
            assert frame["number"] == before + 1
            assert not frame["problem"]
            assert "nan" not in frame["svg"] and "inf" not in frame["svg"]
            assert words_in(picture)[-1] == picture.caption


def test_the_page_can_call_only_actions():
    picture = widgets.Restaurant(n_customers=100, random_seed=1)
    assert request(picture, action="__init__")["problem"] == "This picture cannot __init__."
    assert "full" in request(picture, action="seat", arguments=[0])["problem"]
    assert len(picture.tables) == 100


@pytest.mark.parametrize("alpha", [[0.01, 0.02, 0.01], [0.5, 3, 40]])
def test_luck_draws_are_dirichlet(alpha):
    alpha = np.array(alpha)
    draws = Luck(np.random.default_rng(1), 1, 5000, 3).dirichlet(alpha)
    assert_mean(draws, stats.dirichlet.mean(alpha))
    assert_mean(draws**2, stats.dirichlet.var(alpha) + stats.dirichlet.mean(alpha) ** 2)


def test_the_simplex_adds_counts_to_alpha_and_keeps_labels_as_text():
    picture = widgets.Simplex([3, 2, 2], [100, 300, 199], ["<b>&", "a\0b", 7])
    picture.observe(2)
    assert {"Posterior Dir(103, 302, 202)", "<b>&: 0.170", "a b: 0.498"} <= set(words_in(picture))


def test_the_restaurant_shows_the_seating_rule():
    picture = widgets.Restaurant(n_customers=0)
    for table in (0, 1, 2, 0, 1, 2, 0):
        picture.seat(table)
    assert picture.probabilities * 8 == pytest.approx([3, 2, 2, 1])
    assert {"0.375", "0.250", "0.125"} <= set(words_in(picture))


def test_the_stick_leaves_what_the_process_leaves():
    rng = np.random.default_rng(2)
    left = [widgets.StickBreaking(2, 0.5, 2, random_seed=rng).weights[-1] for _ in range(500)]
    assert_mean([left], 2.5 / 3 * 3 / 3.5)


def test_a_written_word_comes_from_its_topic():
    topics = pd.DataFrame([[0.5, 0.5, 0], [0, 0, 1]], ["x", "y"], ["a", "b", "c"])
    picture = widgets.DocumentWriter(100, topics, 40, random_seed=3)
    assert set(picture.document.itertuples(index=False)) == {("x", "a"), ("x", "b"), ("y", "c")}


def test_documents_gather_as_alpha_grows_and_do_not_overlap():
    picture, spreads = widgets.TopicForces(random_seed=4), []
    for alpha in (0.01, 1, 100):
        picture.set(alpha=alpha)
        places = picture.positions
        spreads.append(places.var(axis=0).sum())
        assert np.sort(np.linalg.norm(places[:, None] - places, axis=-1))[:, 1].min() > 18
    assert spreads == sorted(spreads, reverse=True)


def test_the_worked_conditional_of_queen():
    assert widgets.TopicGibbs().probabilities == pytest.approx(
        [0.27799, 0.38224, 0.33977], abs=5e-6
    )


def test_stepping_through_the_corpus_samples_its_posterior():
    picture, together = widgets.TopicGibbs(alpha=0.5, eta=0.1, random_seed=5), []
    for _ in range(1000):
        picture.sweep()
        together.append(picture.assignments[0] == picture.assignments[2])
    assert_mean([together], 0.56578)


def student_density(point, others):
    """Return the Normal-inverse-Wishart predictive under the picture's prior."""
    precision, dof, total = 0.1 + len(others), 4 + len(others), others.sum(axis=0)
    scale = 0.4 * np.eye(2) + others.T @ others - np.outer(total, total) / precision
    shape = scale * (precision + 1) / (precision * dof)
    return stats.multivariate_t(total / precision, shape, df=dof).pdf(point)


def test_a_point_chooses_by_seating_times_likelihood():
    picture = widgets.MixtureGibbs(alpha=2, random_seed=6)
    (point, *_), others, tables = picture.points, picture.points[1:], picture.tables[1:]
    weights = [np.sum(tables == k) * student_density(point, others[tables == k]) for k in range(3)]
    weights.append(2 * student_density(point, others[:0]))
    assert picture.probabilities == pytest.approx(np.array(weights) / sum(weights))


def test_two_points_share_a_table_as_often_as_they_should():
    picture, together = widgets.MixtureGibbs([[0, 0], [1, 1]], 0.1, random_seed=7), []
    for _ in range(1000):
        picture.step()
        together.append(picture.tables[0] == picture.tables[1])
    first, second = picture.points
    odds = student_density(first, second[None]) / (0.1 * student_density(first, np.empty((0, 2))))
    assert_mean([together], odds / (1 + odds))


def test_without_anywidget_a_picture_is_a_still(shown, monkeypatch):
    monkeypatch.setitem(sys.modules, "anywidget", None)
    picture = widgets.StickBreaking()
    picture._ipython_display_()
    assert shown[0]["image/svg+xml"] == picture.to_svg()
    assert "stickbreak[notebooks]" in shown[1]["text/plain"]


def test_without_graphviz_a_model_graph_is_text(monkeypatch):
    model = sb.DirichletMultinomial().to_pymc([1, 2])
    monkeypatch.setenv("PATH", "")
    (text,) = widgets.model_graph(model)._repr_mimebundle_().values()
    assert "log_p" in text and "Install Graphviz" in text


@pytest.mark.skipif(not shutil.which("dot"), reason="needs Graphviz")
def test_a_wide_model_graph_is_turned_to_fit_the_page():
    import pymc as pm

    with pm.Model() as model:
        pm.Normal("total", sum(pm.Normal(f"part_{k}") for k in range(20)))
    drawing = fromstring(widgets.model_graph(model).svg)
    assert float(drawing.get("width").removesuffix("pt")) < 760


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: widgets.Simplex([1, 1]), "three values"),
        (lambda: widgets.Simplex(0), "alpha_0 must be from 0.001 to 1000"),
        (lambda: widgets.Simplex(counts=[1, -1, 0]), "whole number"),
        (lambda: widgets.Restaurant().set(beta=1), "It has: alpha, discount"),
        (lambda: widgets.Restaurant(n_customers=0).seat(1), "at most 0"),
        (lambda: widgets.DocumentWriter(topics=pd.DataFrame([[2, 3]])), "row sums"),
        (lambda: widgets.TopicGibbs(["a b c d e"]), "document 0 must be at most 4"),
        (lambda: widgets.TopicGibbs(assignments=[0]), "12 topics"),
        (lambda: widgets.MixtureGibbs([1, 2, 3]), "two columns"),
        (lambda: widgets.model_graph(sb.DirichletMultinomial()), "to_pymc"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(sb.InputError, match=message):
        call()
