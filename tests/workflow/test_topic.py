"""Alignment, on made-up draws whose true labels are known."""

import numpy as np
import pytest

import stickbreak as sb
from stickbreak.inference.runner import Draws, Settings
from stickbreak.workflow.topic import assemble

SIZES = np.array([0.5, 0.3, 0.2])
PHI = 0.9 * np.repeat(np.eye(3, 4), 2, axis=1) / 2 + 0.1 / 8
CORPUS = sb.Corpus(np.ones((5, 8)), vocabulary=list("abcdefgh"))


def made_up_fit(model, labels, phi=PHI, levels=0):
    """Return the fit of draws in which raw label j of a draw is true topic labels[..., j]."""
    rng = np.random.default_rng(0)
    chains, draws, _ = labels.shape
    topics = rng.gamma(2000 * np.broadcast_to(phi, (chains, draws, 3, 8)))
    topics = np.take_along_axis(topics / topics.sum(-1, keepdims=True), labels[..., None], 2)
    theta = np.take_along_axis(
        rng.dirichlet(500 * SIZES, (chains, draws, 5)), labels[:, :, None], 3
    )
    traces = {"log_likelihood": rng.normal(size=(chains, draws)) + levels}
    if isinstance(model.alpha, sb.Gamma):
        traces["alpha"] = SIZES[labels] * rng.lognormal(0, 0.01, labels.shape)
    extras = {
        "theta_mean": theta.mean(1),
        "phi_mean": topics.mean(1),
        "alpha_mean": SIZES[labels].mean(1),
        "topic_tokens": 8 * theta.mean(1).sum(1),
    }
    made = Draws({"theta": theta, "phi": topics} | traces, traces, extras=extras)
    return assemble(model, CORPUS, Settings("gibbs", 0, draws, chains=chains), made)


def shuffled(*shape):
    return np.random.default_rng(1).permuted(np.tile(np.arange(3), (*shape, 1)), axis=-1)


@pytest.mark.parametrize("labels", [shuffled(4, 200), shuffled(4, 1).repeat(200, axis=1)])
def test_label_switching_is_undone_in_every_variable(labels):
    fit = made_up_fit(sb.LDA(3, alpha=sb.Gamma(1, 1), eta=0.1), labels)
    posterior = fit.idata.posterior
    assert np.abs(posterior["phi"] - PHI).max() < 0.06
    assert np.abs(posterior["theta"] - SIZES).max() < 0.11
    assert np.abs(posterior["alpha"] - SIZES).max() < 0.03
    np.testing.assert_allclose(fit.topics, PHI, atol=0.002)
    np.testing.assert_allclose(fit.shares, SIZES, atol=0.002)
    np.testing.assert_allclose(fit.predict([[]]).iloc[0], SIZES, atol=0.002)
    assert fit.chain is None
    assert fit.check().ok


def test_chains_with_different_topics_are_never_blended():
    phi = np.tile(PHI, (4, 1, 1, 1))
    phi[2, 0, 2] = np.roll(PHI[2], 2)
    levels = np.array([[0], [0], [30], [0]])
    fit = made_up_fit(sb.LDA(3, alpha=1, eta=0.1), shuffled(4, 1).repeat(200, 1), phi, levels)
    assert fit.chain == 2
    np.testing.assert_allclose(fit.topics, phi[2, 0], atol=0.003)
    assert fit.stability["found_in"].tolist() == [4, 4, 1]
    check = fit.check()
    assert check.status == "multimodal"
    assert "Trust topics 0, 1." in " ".join(repr(check).split())
    assert "chain 2" in " ".join(repr(check).split())
    # Only chain 2 knows the word g, and three of the four know e: all four are averaged.
    scores = fit.score([["g"], ["e"]]).to_numpy()
    expected = np.einsum("ck,ckw->w", np.tile(SIZES, (4, 1)), phi[:, 0])[[6, 4]] / 4
    np.testing.assert_allclose(np.exp(scores), expected, rtol=0.02)


@pytest.mark.parametrize(
    ("model", "names", "order"),
    [
        (sb.LDA(3, alpha=1, eta=0.1, seed_words={"small": ["e"]}), ["small", 1, 2], [2, 0, 1]),
        (sb.LDA(3, alpha=[2, 3, 5], eta=0.1), [0, 1, 2], [2, 1, 0]),
    ],
)
def test_labels_that_the_prior_tells_apart_are_kept(model, names, order):
    fit = made_up_fit(model, np.tile([2, 1, 0], (2, 100, 1)))
    assert fit.topics.index.tolist() == fit.document_topics.columns.tolist() == names
    np.testing.assert_allclose(fit.topics, PHI[order], atol=0.003)
