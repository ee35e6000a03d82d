"""What LDA and the HDP share: their data, their topics' prior and their likelihood."""

from __future__ import annotations

from abc import abstractmethod
from dataclasses import dataclass
from itertools import chain
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse as sp

from stickbreak.data.corpus import MAX_TOKENS, Corpus
from stickbreak.data.stream import as_documents
from stickbreak.errors import InputError
from stickbreak.limits import require_memory, whole_number
from stickbreak.models.base import Model, RandomSeed, Simulation
from stickbreak.processes.compiled import Array
from stickbreak.processes.priors import Concentration, Gamma, as_concentration

#: The default prior of η, each word's pseudo-count in a topic.
ETA_PRIOR = Gamma(2, 10)
#: The range of a concentration, within which single precision holds every product.
LEAST, MOST = 1e-12, 1e12
#: The most topics in a model.
MOST_TOPICS = 10_000


def topic_count(name: str, value: object, minimum: int = 1) -> int:
    """Return the setting ``name`` as a number of topics."""
    if (count := whole_number(name, value, minimum)) > MOST_TOPICS:
        raise InputError(f"{name}={count:,} is past the limit of {MOST_TOPICS:,} topics.")
    return count


def bounded_concentration(name: str, value: object) -> Concentration:
    """Return the setting ``name`` as a concentration that the topic kernels can use."""
    concentration = as_concentration(name, value)
    if concentration is not None and not LEAST <= typical(concentration) <= MOST:
        raise InputError(f"{name} must be from {LEAST:g} to {MOST:g}, not {value!r}.")
    return concentration


def typical(concentration: Any) -> Any:
    """Return a fixed concentration, or the prior mean of a learned one."""
    return concentration.mean if isinstance(concentration, Gamma) else concentration


def draw_concentration(concentration: Any, rng: np.random.Generator) -> float:
    """Return a fixed concentration, or a draw of a learned one from its prior."""
    if not isinstance(concentration, Gamma):
        return concentration
    return max(rng.gamma(concentration.shape, 1 / concentration.rate), 1e-300)


class _Size(NamedTuple):
    """The shape of a simulated corpus."""

    n_documents: int
    n_words: int = 200
    length: int = 100


def _as_size(size: Any) -> _Size:
    """Return ``simulate``'s size: a number of documents, or (documents, words, tokens in each)."""
    parts = tuple(size) if isinstance(size, tuple | list) else (size,)
    if not 1 <= len(parts) <= len(_Size._fields):
        raise InputError(f"size must be n_documents or (n_documents, n_words, length): {size!r}.")
    shape = _Size(*map(whole_number, _Size._fields, parts, strict=False))
    tokens = shape.n_documents * shape.length
    if tokens > MAX_TOKENS:
        raise InputError(f"size asks for {tokens:,} tokens, past the limit of {MAX_TOKENS:,}.")
    require_memory(40 * tokens + 100 * shape.n_words, "The simulated corpus", "Lower size.")
    return shape


def write_documents(
    document_topic: Array, phi: Array, like: Corpus, rng: np.random.Generator
) -> Corpus:
    """Draw a word for every token, given how many of each document's tokens each topic has."""
    rows = np.arange(len(document_topic))
    documents = np.concatenate([rows.repeat(counts) for counts in document_topic.T])
    totals = document_topic.sum(axis=0)
    words = np.concatenate([rng.choice(len(p), n, p=p) for p, n in zip(phi, totals, strict=True)])
    cells = (np.ones(len(words), np.int64), (documents, words))
    return Corpus(sp.csr_array(cells, like.matrix.shape), vocabulary=like.vocabulary, ids=like.ids)


@dataclass(frozen=True)
class TopicModel(Model):
    """Documents as mixtures of topics, each topic a distribution over words."""

    family: ClassVar[str] = "topic"

    if TYPE_CHECKING:

        @property
        def eta(self) -> Concentration: ...

    def _validate(self, data: Any) -> Any:
        return as_documents(data)

    def simulate(self, size: Any, *, random_seed: RandomSeed = None) -> Simulation:
        """Draw a corpus and its parameters from the prior, as `simulate_like` does.

        ``size`` is the number of documents, or (documents, words, tokens in a document), where
        the last two default to 200 and 100. Any seed words lead the vocabulary.
        """
        n_documents, n_words, length = _as_size(size)
        seeded = dict.fromkeys(chain(*(getattr(self, "seed_words", None) or {}).values()))
        if len(seeded) > n_words:
            raise InputError(f"{len(seeded)} seed words do not fit in a vocabulary of {n_words}.")
        vocabulary = [*seeded | dict.fromkeys(f"w{i}" for i in range(n_words))][:n_words]
        cells = (np.full(n_documents, length), (np.arange(n_documents), np.zeros(n_documents, int)))
        blank = Corpus(sp.csr_array(cells, (n_documents, n_words)), vocabulary=vocabulary)
        return self.simulate_like(blank, random_seed=random_seed)

    @abstractmethod
    def simulate_like(self, data: Any, *, random_seed: RandomSeed = None) -> Simulation:
        """Draw parameters from the prior, and a corpus with the words and lengths of ``data``."""

    def word_prior(self, vocabulary: pd.Index) -> sp.csr_array:
        """Return the pseudo-counts that seed words add to η, as (seeded topic, word)."""
        return sp.csr_array((0, len(vocabulary)))

    def _add_words(self, corpus: Corpus, log_theta: Any, n_topics: int) -> None:
        """Add the topics and the words' likelihood to the current PyMC model.

        Each token's topic is summed out, so a non-zero cell adds n_dw log Σ_k θ_dk φ_kw.
        """
        import pymc as pm

        from stickbreak.processes.dirichlet_block import log_dirichlet

        seeds = self.word_prior(corpus.vocabulary)
        seeds.resize(n_topics, len(corpus.vocabulary))
        eta = add_concentration("eta", self.eta)
        even = np.broadcast_to(corpus.word_counts / n_topics, seeds.shape)
        log_phi = log_dirichlet("log_phi", eta + seeds.toarray(), even, dims=("topic", "word"))
        theta = pm.Deterministic("theta", pm.math.exp(log_theta), dims=("document", "topic"))
        phi = pm.Deterministic("phi", pm.math.exp(log_phi), dims=("topic", "word"))
        cells = corpus.matrix.tocoo()
        probabilities = (theta[cells.row] * phi.T[cells.col]).sum(axis=1)
        pm.Potential("words", (cells.data * pm.math.log(probabilities)).sum())


def require_in_memory(corpus: Any) -> None:
    """Refuse a corpus that is on disk or on Dask workers, as asking for its matrix does."""
    _ = corpus.matrix


def pymc_coords(corpus: Any, n_topics: int) -> dict[str, Any]:
    """Return the coordinates of a topic model's PyMC form, if its graph can be held."""
    require_memory(
        80.0 * n_topics * (corpus.matrix.nnz + 4 * sum(corpus.matrix.shape)),
        f"The PyMC form with {n_topics:,} topics",
        "Use fewer topics, or method='gibbs'.",
    )
    return {"document": corpus.ids, "topic": range(n_topics), "word": corpus.vocabulary}


def add_concentration(name: str, concentration: Any) -> Any:
    """Add a concentration to the current PyMC model, as a Gamma variable or as data."""
    import pymc as pm

    if isinstance(concentration, Gamma):
        return pm.Gamma(name, concentration.shape, concentration.rate)
    return pm.Data(name, concentration)
