"""LDA's story of how a document is written."""

from xml.etree.ElementTree import Element

import numpy as np
import pandas as pd

from stickbreak.errors import InputError
from stickbreak.plots.palette import INK, colour
from stickbreak.processes.arguments import Floats, Seed, as_floats, require_all
from stickbreak.processes.compiled import pick
from stickbreak.widgets import svg
from stickbreak.widgets.controls import TOPIC_ALPHA, Button, whole_number_up_to
from stickbreak.widgets.luck import Luck
from stickbreak.widgets.picture import Picture, action

MAX_WORDS = 40
MAX_TOPICS = 5
_SHOWN_WORDS = 6
_LONGEST_WORD = 12

_TOPICS = {
    "river": {"water": 0.3, "bank": 0.2, "boat": 0.2, "current": 0.1, "fish": 0.1, "mud": 0.1},
    "money": {"bank": 0.3, "loan": 0.25, "cash": 0.15, "rate": 0.1, "note": 0.1, "current": 0.1},
    "music": {"song": 0.3, "note": 0.25, "band": 0.15, "drum": 0.1, "tune": 0.1, "choir": 0.1},
}


class DocumentWriter(Picture):
    """Write a document the LDA way: draw its shares, then for each word a topic and a word.

    Parameters
    ----------
    alpha : float
        The pseudo-count of each topic, from 0.01 to 100.
    topics : DataFrame, optional
        Word probabilities with one row per topic, such as ``fit.topics.head(4)``. At most five.
    n_words : int
        How many words are already written, up to 40.
    random_seed : int, optional
    """

    _height = 416

    def __init__(
        self,
        alpha: float = 1.0,
        topics: pd.DataFrame | None = None,
        n_words: int = 20,
        *,
        random_seed: Seed = None,
    ) -> None:
        self._sliders = {"alpha": TOPIC_ALPHA}
        self._buttons = (
            Button("Write a word", "write"),
            Button("Write ten", "write", (10,)),
            Button("Play", "write", repeat=True),
            Button("New document", "new_document"),
        )
        super().__init__(random_seed, alpha=alpha)
        self.topics = pd.DataFrame(_TOPICS).T.fillna(0) if topics is None else pd.DataFrame(topics)
        whole_number_up_to("The number of topics", len(self.topics), 1, MAX_TOPICS)
        self._phi = np.array(as_floats("topics", self.topics), order="C")
        require_all("topics", self._phi, self._phi >= 0, "probabilities")
        totals = self._phi.sum(axis=1)
        require_all("topics' row sums", totals, np.abs(totals - 1) < 1e-3, "1")
        self.new_document()
        self.write(n_words)

    @property
    def theta(self) -> Floats:
        """The document's share of each topic."""
        return self._luck.dirichlet(self.settings["alpha"])

    def _tokens(self) -> list[tuple[int, int]]:
        theta, tokens = self.theta, []
        for for_topic, for_word in self._uniforms[: self.n_words]:
            topic = pick(theta, len(theta), for_topic)
            tokens.append((topic, pick(self._phi[topic], self._phi.shape[1], for_word)))
        return tokens

    @property
    def document(self) -> pd.DataFrame:
        """The words written so far, each with the topic that it came from."""
        pairs = [(self.topics.index[k], self.topics.columns[w]) for k, w in self._tokens()]
        return pd.DataFrame(pairs, columns=["topic", "word"])

    @action
    def write(self, n_words: int = 1) -> None:
        """Add words to the document."""
        n_words = whole_number_up_to("n_words", n_words, 0, MAX_WORDS)
        if self.n_words == MAX_WORDS:
            raise InputError(f"The page is full at {MAX_WORDS} words. Start a new document.")
        self.n_words: int = min(self.n_words + n_words, MAX_WORDS)

    @action
    def new_document(self) -> None:
        """Draw new shares and start on an empty page."""
        self._luck: Luck = Luck(self._rng, len(self.topics))
        self._uniforms: Floats = self._rng.random((MAX_WORDS, 2))
        self.n_words = 0

    def _word(self, word: int) -> str:
        return svg.short(self.topics.columns[word], _LONGEST_WORD)

    @property
    def caption(self) -> str:
        """How the last word came about."""
        start = f"α = {self.settings['alpha']:g} per topic."
        if not self.n_words:
            return f"{start} The shares are drawn, and the page is empty."
        topic, word = self._tokens()[-1]
        return (
            f"{start} The last word drew topic {topic} (probability {self.theta[topic]:.2f}), "
            f"and from it “{self._word(word)}” ({self._phi[topic, word]:.2g})."
        )

    def _topic(self, topic: int, last: tuple[int, int] | None, width: float) -> list[Element]:
        shapes = [svg.text(0, 0, svg.short(f"{topic}: {self.topics.index[topic]}", 18))]
        for rank, word in enumerate(np.argsort(-self._phi[topic], kind="stable")[:_SHOWN_WORDS]):
            y, length = 20 + 17 * rank, (width - 20) * self._phi[topic, word] / self._phi.max()
            edge = INK if last == (topic, word) else "none"
            shapes.append(
                svg.rect(0, y - 7, length, 15, colour(topic), fill_opacity=0.35, stroke=edge)
            )
            shapes.append(svg.text(3, y, f"{self._word(word)} {self._phi[topic, word]:.2g}", 12))
        return shapes

    def _page(self, tokens: list[tuple[int, int]]) -> Element:
        chips, x, y = [], 0.0, 0.0
        for place, (topic, word) in enumerate(tokens, 1):
            width = svg.chip_width(self._word(word))
            if x + width > 728:
                x, y = 0, y + 27
            chip = svg.word_chip(
                self._word(word), topic, colour(topic), width, place == len(tokens)
            )
            chips.append(svg.group([chip], x, y))
            x += width + 5
        return svg.group(chips, 16, 292, min(1, 108 / max(y, 1)))

    def _draw(self) -> list[Element]:
        tokens, n_topics = self._tokens(), len(self.topics)
        width, last = 728 / n_topics, tokens[-1] if tokens else None
        topics = [svg.group(self._topic(k, last, width), width * k) for k in range(n_topics)]
        return [
            svg.heading(16, 20, "The topics φ, which all documents share"),
            svg.group(topics, 16, 44),
            svg.heading(16, 180, "This document's shares, θ ~ Dir(α)"),
            svg.share_bar(16, 194, 728, self.theta, map(colour, range(n_topics))),
            svg.heading(16, 262, "Each word: a topic z ~ θ, and then a word from that topic"),
            self._page(tokens),
        ]
