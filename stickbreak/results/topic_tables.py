"""The tables of a fitted topic model."""

from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp

from stickbreak.data.cells import as_frame, require_columns
from stickbreak.data.corpus_sources import match_rows
from stickbreak.diagnostics.topic_quality import npmi
from stickbreak.diagnostics.topic_stability import stability_table
from stickbreak.errors import InputError
from stickbreak.limits import require_memory, whole_number
from stickbreak.models.hdp import HDP
from stickbreak.processes.compiled import Array
from stickbreak.processes.priors import Gamma
from stickbreak.results.base import Fit
from stickbreak.results.summaries import CI_PROB, SUMMARY_ROWS
from stickbreak.results.topic_intervals import beta_variance, intervals, long_table

#: The last topic of an HDP, which takes the mass of all that are not shown.
OTHER = "other"


def _largest(scores: Array, n: int) -> Array:
    """Return the columns of each row's ``n`` largest scores, in order, with ties by position."""
    n = min(whole_number("n", n), scores.shape[1])
    ranked = []
    for row, floor in zip(scores, np.partition(scores, -n, axis=1)[:, -n], strict=True):
        high = np.flatnonzero(row >= floor)
        ranked.append(high[np.argsort(-row[high], kind="stable")[:n]])
    return np.array(ranked)


def _ranks(ranked: Array) -> pd.Index:
    return pd.RangeIndex(1, ranked.shape[1] + 1, name="rank")


@dataclass(frozen=True, eq=False, repr=False)
class TopicTables(Fit):
    """What a topic model found. Every table numbers the topics alike.

    Attributes
    ----------
    chain
        The chain that the tables come from, or None if all chains found the same topics and the
        tables average them.
    """

    chain: int | None

    @property
    def _chains(self) -> slice:
        return slice(None) if self.chain is None else slice(self.chain, self.chain + 1)

    @property
    def _is_hdp(self) -> bool:
        return isinstance(self.model, HDP)

    @property
    def _names(self) -> pd.Index:
        return self.idata["means"].indexes["topic"]

    @property
    def _real(self) -> slice:
        """The topics without an HDP's ``other``."""
        return slice(len(self._names) - self._is_hdp)

    def _mean(self, name: str) -> Array:
        return self.idata["means"][name].to_numpy()[self._chains].mean(axis=0, dtype=float)

    def _kept(self, name: str) -> Array:
        draws = self.idata["posterior"][name].to_numpy()[self._chains]
        return draws.reshape(-1, *draws.shape[2:])

    def _trace(self, name: str) -> Array:
        return self.idata["traces" if "traces" in self.idata else "posterior"][name].to_numpy()

    @cached_property
    def _phi(self) -> Array:
        phi = self._mean("phi")
        return phi / phi.sum(axis=1, keepdims=True)

    @cached_property
    def _theta(self) -> Array:
        theta = self._mean("theta")
        return theta / theta.sum(axis=1, keepdims=True)

    @property
    def topics(self) -> pd.DataFrame:
        """Each word's posterior mean probability in each topic: topic × word."""
        return pd.DataFrame(self._phi, self._names, self.data.vocabulary)

    @property
    def document_topics(self) -> pd.DataFrame:
        """Each topic's posterior mean share of each document: document × topic."""
        return pd.DataFrame(self._theta, self.data.ids, self._names)

    @property
    def alpha(self) -> pd.Series:
        """Each topic's pseudo-count in a document: its posterior mean, unless it was fixed."""
        return pd.Series(self._mean("alpha"), self._names, name="alpha")

    @property
    def topic_tokens(self) -> pd.Series:
        """The posterior mean number of tokens in each topic."""
        return pd.Series(self._mean("tokens"), self._names, name="tokens")

    @property
    def shares(self) -> pd.Series:
        """Each topic's share of the corpus's tokens, or of the prior if there are none."""
        sizes = self.topic_tokens if self.data.lengths.any() else self.alpha
        return (sizes / sizes.sum()).rename("share")

    @property
    def stability(self) -> pd.DataFrame:
        """Which topics every chain found.

        ``agreement`` is the least probability that a topic has in common with its match in
        another chain. ``found_in`` counts the chains in which that is at least 0.7, and
        ``stable`` says whether all do. With one chain, neither can be told.
        """
        overlap = self.idata["means"]["overlap"].to_numpy()
        return stability_table(overlap[:, self._real], self._names[self._real])

    @property
    def n_topics(self) -> pd.Series:
        """An HDP's posterior probability of each number of topics that hold any token."""
        if not self._is_hdp:
            raise InputError("LDA's number of topics is fixed, at fit.model.n_topics.")
        drawn = pd.Series(self._trace("n_topics").ravel().round().astype(int), name="n_topics")
        return drawn.value_counts(normalize=True).sort_index().rename("probability")

    def _top(self, n: int, relevance: float = 1.0) -> Array:
        if not isinstance(relevance, Real) or not 0 <= relevance <= 1:
            raise InputError(f"relevance must be a number from 0 to 1, not {relevance!r}.")
        if relevance == 1:
            return _largest(self._phi, n)
        overall = np.maximum(self.shares.to_numpy() @ self._phi, 1e-300)
        return _largest(self._phi / overall ** (1 - relevance), n)

    def top_words(self, n: int = 10, relevance: float = 1.0) -> pd.DataFrame:
        """Return each topic's ``n`` first words: topic × rank.

        Words are ranked by λ log φ + (1 − λ) log(φ / p(word)), where λ is ``relevance`` (Sievert
        and Shirley 2014). 1 ranks by probability; 0.6 favours words that set a topic apart.
        """
        top = self._top(n, relevance)
        return pd.DataFrame(self.data.vocabulary.to_numpy()[top], self._names, _ranks(top))

    def top_word_intervals(
        self, n: int = 10, relevance: float = 1.0, ci_prob: float = CI_PROB
    ) -> pd.DataFrame:
        """Return the top words by (topic, rank), each with its probability and interval.

        With fewer than 200 kept draws the intervals are a Beta approximation.
        """
        top = self._top(n, relevance)
        at = np.arange(len(top))[:, None], top
        eta = self._kept("eta").mean() if isinstance(self.model.eta, Gamma) else self.model.eta
        total = self._mean("tokens")[:, None] + eta * len(self.data.vocabulary)
        mean = self._phi[at]
        columns = intervals(mean, beta_variance(mean, total), self._kept("phi")[:, *at], ci_prob)
        words = {"word": self.data.vocabulary.to_numpy()[top]}
        return long_table(words | columns, topic=self._names, rank=_ranks(top))

    def typical_documents(self, n: int = 5) -> pd.DataFrame:
        """Return by (topic, rank) the documents that most surely belong to each topic.

        They are ranked by the topic's share less two standard deviations, so that a document of
        a few words does not come first by chance.
        """
        lengths, theta = self.data.lengths, self._theta.T
        assured = theta - 2 * np.sqrt(beta_variance(theta, lengths + self.alpha.sum()))
        top = _largest(np.where(lengths > 0, assured, -np.inf), n)
        top = top[:, : np.count_nonzero(lengths)]
        columns = {
            "document": self.data.ids.to_numpy()[top],
            "share": np.take_along_axis(theta, top, axis=1),
            "tokens": lengths[top],
        }
        if self.data.excerpts is not None:
            starts = self.data.excerpts[top.ravel()]
            columns["excerpt"] = np.array([" ".join(text.split()) for text in starts], object)
        return long_table(columns, topic=self._names, rank=_ranks(top))

    def coherence(self, n: int = 10, reference: Any = None) -> pd.Series:
        """Return the NPMI coherence of each topic's ``n`` top words, from −1 to 1.

        Two words occur together if a document of ``reference``, by default the fitted corpus,
        holds both. A pair that never does scores −1, also when one word is absent altogether.
        """
        top = self._top(whole_number("n", n, 2))[self._real]
        if top.shape[1] < 2:
            raise InputError("Coherence needs a vocabulary of at least two words.")
        corpus = self.data if reference is None else self.data.align(reference)
        return pd.Series(npmi(corpus.matrix, top), self._names[self._real], name="npmi")

    def _groups(self, by: Any) -> tuple[Array, pd.Index]:
        """Return each document's group number, −1 if it has none, and the groups."""
        if pd.api.types.is_scalar(by):
            if not self.data.metadata.shape[1]:
                raise InputError(
                    f"The corpus has no metadata, so no column {by!r}. Pass a value for each "
                    "document, or fit a DataFrame."
                )
            require_columns(self.data.metadata.columns, [by])
            column = self.data.metadata[by]
        else:
            ids = self.data.ids if isinstance(by, pd.Series) else pd.RangeIndex(len(self.data))
            table = as_frame(by if isinstance(by, pd.Series) else pd.Series(by))
            column = match_rows(table, ids, "by").iloc[:, 0].rename(getattr(by, "name", None))
        codes, groups = pd.factorize(column, sort=True)
        if not len(groups):
            raise InputError("No document has a value to be grouped by.")
        return codes, groups.rename(column.name or "group")

    def shares_by(self, by: Any, ci_prob: float = CI_PROB) -> pd.DataFrame:
        """Return by (group, topic) the mean share of each topic in each group's documents.

        ``by`` names a metadata column or gives a value for each document; documents with a missing
        value are left out. Intervals carry the posterior's uncertainty about these documents, not
        about others like them. With fewer than 200 kept draws they are a Beta approximation.
        """
        codes, groups = self._groups(by)
        members = np.flatnonzero(codes >= 0)
        sizes = np.bincount(codes[members])
        cells = (1 / sizes[codes[members]], (codes[members], members))
        average = sp.csr_array(cells, shape=(len(groups), len(codes)))
        kept = self._kept("theta")
        size = 24.0 * len(kept) * len(groups) * len(self._names)
        require_memory(size, f"Shares for {len(groups):,} groups", "Bin the values with pd.cut.")
        total = self.data.lengths[:, None] + self.alpha.sum()
        variance = average.power(2) @ beta_variance(self._theta, total)
        draws = np.array([(average @ draw).T for draw in kept])
        by_topic = intervals((average @ self._theta).T, variance.T, draws, ci_prob)
        columns = {name: values.T for name, values in by_topic.items()}
        columns["documents"] = sizes.repeat(len(self._names))
        table = long_table(columns, group=groups, topic=self._names)
        return table.rename_axis([groups.name if groups.name != "topic" else "group", "topic"])

    def _captions(self, n: int) -> pd.Series:
        words = self.top_words(n)
        return pd.Series([", ".join(map(str, row)) for row in words.to_numpy()], words.index)

    def summary(self, n_words: int = 8, rows: int = SUMMARY_ROWS) -> pd.DataFrame:
        """Return the first ``rows`` topics: share of the tokens, stability and top words."""
        table = self.shares.to_frame()
        if self.idata["posterior"].sizes["chain"] > 1:
            found = self.stability.reindex(self._names)
            table = table.assign(found_in=found["found_in"].astype("Int64"))
            table = table.assign(agreement=found["agreement"])
        return table.assign(words=self._captions(n_words)).head(whole_number("rows", rows))
