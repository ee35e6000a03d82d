"""Documents pulled between topics."""

from xml.etree.ElementTree import Element

import numpy as np

from stickbreak.plots.palette import colour
from stickbreak.processes.arguments import Floats, Seed
from stickbreak.widgets import svg
from stickbreak.widgets.controls import TOPIC_ALPHA, Button, whole_number_up_to
from stickbreak.widgets.luck import Luck
from stickbreak.widgets.picture import Picture, action

_DOCUMENT_RADIUS, _TOPIC_RADIUS = 9, 17


def _settle(theta: Floats, anchors: Floats, start: Floats) -> Floats:
    """Return where the documents come to rest, from offsets ``start``.

    Springs of strength θ_k to each topic balance at Σ θ_k anchor_k. Overlapping discs push each
    other apart, and the springs weaken over the steps until no overlap is left.
    """
    balance = theta @ anchors
    places = balance + start
    reach = (
        _DOCUMENT_RADIUS
        + 2
        + np.repeat([_DOCUMENT_RADIUS, _TOPIC_RADIUS], [len(theta), len(anchors)])
    )
    for pull in np.geomspace(0.3, 0.003, 120):
        places += pull * (balance - places)
        offsets = places[:, None] - np.concatenate([places, anchors])
        distances = np.maximum(np.linalg.norm(offsets, axis=-1), 1e-9)
        push = np.maximum(reach - distances, 0) / distances
        places += 0.35 * (push[..., None] * offsets).sum(axis=1)
    return places


def _ring(shares: Floats) -> list[Element]:
    """Return a pie, drawn as dashes of a thick circle."""
    return [
        svg.circle(
            0,
            0,
            _DOCUMENT_RADIUS / 2,
            fill="none",
            stroke=colour(k),
            stroke_width=_DOCUMENT_RADIUS,
            pathLength=100,
            stroke_dasharray=f"0 {100 * shares[:k].sum():.1f} {100 * share:.1f} 100",
        )
        for k, share in enumerate(shares)
        if share > 0.005
    ]


class TopicForces(Picture):
    """Each topic pulls each document as hard as its share in it, and α decides the shares.

    A small α parks every document beside one topic. A large α leaves them all in the middle.

    Parameters
    ----------
    alpha : float
        The pseudo-count of each topic, from 0.01 to 100.
    n_topics : int
        From 2 to 8.
    n_documents : int
        Up to 60.
    random_seed : int, optional
    """

    _height = 400

    def __init__(
        self,
        alpha: float = 0.3,
        n_topics: int = 4,
        n_documents: int = 40,
        *,
        random_seed: Seed = None,
    ) -> None:
        self._sliders = {"alpha": TOPIC_ALPHA}
        self._buttons = (Button("New documents", "new_documents"),)
        super().__init__(random_seed, alpha=alpha)
        self._n_documents = whole_number_up_to("n_documents", n_documents, 1, 60)
        n_topics = whole_number_up_to("n_topics", n_topics, 2, 8)
        angles = 2 * np.pi * (np.arange(n_topics) - 0.5) / n_topics
        ring = np.column_stack([np.sin(angles), -np.cos(angles)])
        self._anchors = [380, 200] + [260, 135] * ring / np.abs(ring).max()
        self.new_documents()

    @property
    def theta(self) -> Floats:
        """Each document's share of each topic."""
        return self._luck.dirichlet(self.settings["alpha"])

    @property
    def positions(self) -> Floats:
        """Where each document is drawn, in pixels."""
        return _settle(self.theta, self._anchors, self._start)

    @action
    def new_documents(self) -> None:
        """Draw the documents afresh."""
        self._luck: Luck = Luck(self._rng, self._n_documents, len(self._anchors))
        self._start: Floats = self._rng.normal(0, 3, (self._n_documents, 2))

    @property
    def caption(self) -> str:
        """How far one topic dominates a document."""
        return (
            f"α = {self.settings['alpha']:g} per topic. Each pie is a document, and its largest "
            f"topic holds {self.theta.max(axis=1).mean():.0%} of it on average."
        )

    def _draw(self) -> list[Element]:
        theta, places = self.theta, self.positions
        springs = [
            svg.line(x, y, to_x, to_y, colour(k), stroke_opacity=round(0.6 * shares[k], 2))
            for (x, y), shares in zip(places, theta, strict=True)
            for k, (to_x, to_y) in enumerate(self._anchors)
        ]
        pies = [svg.group(_ring(s), x, y) for (x, y), s in zip(places, theta, strict=True)]
        topics = []
        for k, (x, y) in enumerate(self._anchors):
            disc = svg.circle(
                x, y, _TOPIC_RADIUS - 2, fill="white", stroke=colour(k), stroke_width=4
            )
            topics += [disc, svg.heading(x, y, k, "middle")]
        return [svg.group(springs), svg.group(pies), svg.group(topics)]
