"""Collapsed Gibbs sampling for LDA, one word at a time."""

from collections.abc import Sequence
from xml.etree.ElementTree import Element

import numpy as np
from numpy.typing import NDArray

from stickbreak.errors import InputError
from stickbreak.models.topic_collapsed import token_conditional
from stickbreak.plots.palette import GREY, INK, colour
from stickbreak.processes.arguments import Floats, Seed
from stickbreak.widgets import svg
from stickbreak.widgets.controls import TOPIC_ALPHA, Button, Slider, whole_number_up_to
from stickbreak.widgets.picture import Picture, action

_DOCUMENTS = (
    "ipad apple itunes",
    "apple mirror queen",
    "queen joker ladygaga",
    "queen ladygaga mirror",
)
_ASSIGNMENTS = (0, 1, 2, 1, 0, 1, 2, 2, 0, 1, 0, 1)
_ROW, _COLUMN = 26, 30


class TopicGibbs(Picture):
    """Step through LDA's collapsed Gibbs sampler, with both count tables in view.

    The outlined word is taken out of the counts, and the bars give its conditional. Click any
    word to see its own.

    Parameters
    ----------
    documents : sequence of str or of token lists, optional
        Up to six documents of up to four words, with ten distinct words. Strings are split at
        spaces. The default is a four-document corpus, with the third one's "queen" outlined.
    n_topics : int
        From 2 to 4.
    alpha, eta : float
        The pseudo-counts of each topic in a document and of each word in a topic.
    assignments : sequence of int, optional
        The starting topic of each word, in reading order and numbered from 0.
    random_seed : int, optional

    Attributes
    ----------
    assignments : array of int
    position : int
        The outlined word's place in reading order.
    """

    def __init__(
        self,
        documents: Sequence[str | Sequence[str]] | None = None,
        n_topics: int = 3,
        alpha: float = 1.0,
        eta: float = 1.0,
        *,
        assignments: Sequence[int] | None = None,
        random_seed: Seed = None,
    ) -> None:
        self._sliders = {"alpha": TOPIC_ALPHA, "eta": Slider("η (per word)", 0.01, 100)}
        self._buttons = (
            Button("Resample this word", "step"),
            Button("Sweep", "sweep"),
            Button("Play", "step", repeat=True),
            Button("Shuffle", "shuffle"),
        )
        super().__init__(random_seed, alpha=alpha, eta=eta)
        self._n_topics = whole_number_up_to("n_topics", n_topics, 2, 4)
        self._read(_DOCUMENTS if documents is None else documents)
        self.shuffle()
        if documents is None and assignments is None and n_topics == 3:
            assignments, self.position = _ASSIGNMENTS, 6
        if assignments is not None:
            if np.shape(assignments) != self._words.shape:
                raise InputError(f"assignments must hold {len(self._words)} topics, one a word.")
            self.assignments[:] = [
                whole_number_up_to("An assignment", k, 0, n_topics - 1) for k in assignments
            ]
        self._rule_top = 84 + _ROW * max(len(self._vocabulary) + 1, self._n_documents)
        self._height = self._rule_top + 52 + _ROW * n_topics

    def _read(self, documents: Sequence[str | Sequence[str]]) -> None:
        if isinstance(documents, str):
            raise InputError("documents must be a list of documents, not one string.")
        self._n_documents = whole_number_up_to("The number of documents", len(documents), 1, 6)
        lists = [words.split() if isinstance(words, str) else list(words) for words in documents]
        lengths = [
            whole_number_up_to(f"The length of document {d}", len(words), 1, 4)
            for d, words in enumerate(lists)
        ]
        tokens = [word for words in lists for word in words]
        vocabulary = list(dict.fromkeys(tokens))
        whole_number_up_to("The number of distinct words", len(vocabulary), 1, 10)
        self._vocabulary = [svg.short(word, 8) for word in vocabulary]
        self._words = np.array([vocabulary.index(word) for word in tokens])
        self._documents = np.repeat(np.arange(len(lists)), lengths)

    def _counts(self, rows: NDArray[np.int64]) -> NDArray[np.int64]:
        """Return the topic counts of each document or word, without the outlined token."""
        table = np.zeros((rows.max() + 1, self._n_topics), np.int64)
        np.add.at(table, (rows, self.assignments), 1)
        table[rows[self.position], self.assignments[self.position]] -= 1
        return table

    def _factors(self) -> tuple[NDArray[np.int64], ...]:
        """Return, by topic, the counts of this document, of this word, and of all words."""
        by_word = self._counts(self._words)
        in_document = self._counts(self._documents)[self._documents[self.position]]
        return in_document, by_word[self._words[self.position]], by_word.sum(axis=0)

    @property
    def probabilities(self) -> Floats:
        """The outlined word's chance of each topic, given all the other words' topics."""
        in_document, of_word, totals = self._factors()
        alpha, eta = self.settings["alpha"], self.settings["eta"]
        return token_conditional(in_document, of_word, totals, alpha, eta, len(self._vocabulary))

    def _resample(self) -> None:
        chances = self.probabilities
        topic = self._rng.choice(self._n_topics, p=chances)
        self.assignments[self.position] = topic
        word = self._vocabulary[self._words[self.position]]
        self._last = f" Before it, “{word}” drew topic {topic} (probability {chances[topic]:.2f})."
        self.position = (self.position + 1) % len(self._words)

    @action
    def select(self, position: int) -> None:
        """Outline the word at this place in reading order."""
        self.position = whole_number_up_to("position", position, 0, len(self._words) - 1)
        self._last = ""

    @action
    def step(self) -> None:
        """Draw the outlined word's topic from its conditional, and move to the next word."""
        self._resample()

    @action
    def sweep(self) -> None:
        """Resample every word once."""
        for _ in self._words:
            self._resample()

    @action
    def shuffle(self) -> None:
        """Give every word a topic at random."""
        self.assignments: NDArray[np.int64] = self._rng.integers(
            self._n_topics, size=len(self._words)
        )
        self.position, self._last = 0, ""

    @property
    def caption(self) -> str:
        """Which word is being resampled, and what the last one drew."""
        word = self._vocabulary[self._words[self.position]]
        document = self._documents[self.position]
        return f"“{word}” in document {document} is out of the counts.{self._last}"

    def _corpus(self) -> list[Element]:
        shapes = [svg.note(0, _ROW * (d + 1), d) for d in range(self._n_documents)]
        for i, (d, w) in enumerate(zip(self._documents, self._words, strict=True)):
            word, topic, chosen = self._vocabulary[w], self.assignments[i], i == self.position
            chip = svg.word_chip(
                word, "?" if chosen else topic, GREY if chosen else colour(topic), 80, chosen
            )
            svg.clickable(chip, f"{word} in document {d}", "select", i)
            x = 14 + 84 * int(np.count_nonzero(self._documents[:i] == d))
            shapes.append(svg.group([chip], x, _ROW * int(d + 1)))
        return [svg.heading(0, -26, "Documents"), *shapes]

    def _table(
        self, title: str, table: NDArray[np.int64], names: Sequence[object], used: set[int]
    ) -> list[Element]:
        shapes = [svg.heading(_COLUMN * self._n_topics, -26, title, "end")]
        for k in range(self._n_topics):
            shapes.append(svg.note(_COLUMN * (k + 0.5), 0, k, "middle"))
        for row, name in enumerate(names):
            y = _ROW * (row + 1)
            shapes.append(svg.note(-6, y, name, "end"))
            for k, count in enumerate(table[row]):
                shade = 0.06 + 0.16 * min(count, 4)
                shapes.append(svg.rect(_COLUMN * k, y - 12, _COLUMN, 24, colour(k), opacity=shade))
                shapes.append(svg.text(_COLUMN * (k + 0.5), y, count, anchor="middle"))
            edge = INK if row in used else "none"
            shapes.append(svg.rect(0, y - 12, _COLUMN * self._n_topics, 24, "none", stroke=edge))
        return shapes

    def _rule(self) -> list[Element]:
        alpha, eta, n_words = self.settings["alpha"], self.settings["eta"], len(self._vocabulary)
        shapes = [
            svg.heading(0, 0, "The conditional"),
            svg.note(70, 22, "(in this document + α)"),
            svg.note(205, 22, f"× (of this word + η) / (all + {n_words} η)"),
            svg.note(440, 22, "normalised"),
        ]
        for k, (n_dk, n_kw, n_k, p) in enumerate(
            zip(*self._factors(), self.probabilities, strict=True)
        ):
            y = 46 + _ROW * k
            shapes += [
                svg.text(0, y, f"topic {k}"),
                svg.text(70, y, f"({n_dk} + {alpha:g})"),
                svg.text(205, y, f"× ({n_kw} + {eta:g}) / ({n_k} + {n_words * eta:g})"),
                svg.text(440, y, f"{p:.3f}"),
                svg.rect(486, y - 8, 240 * p, 16, colour(k)),
            ]
        return shapes

    def _draw(self) -> list[Element]:
        document, word = self._documents[self.position], self._words[self.position]
        by_word = self._counts(self._words)
        by_document = self._table(
            "Document × topic", self._counts(self._documents), range(self._n_documents), {document}
        )
        words = self._table(
            "Word × topic",
            np.vstack([by_word, by_word.sum(axis=0)]),
            [*self._vocabulary, "all"],
            {word, len(by_word)},
        )
        width = _COLUMN * self._n_topics
        return [
            svg.group(self._corpus(), 16, 46),
            svg.group(by_document, 515 - width, 46),
            svg.group(words, 726 - width, 46),
            svg.group(self._rule(), 16, self._rule_top),
        ]
