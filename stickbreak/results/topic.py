"""The fit of a topic model: its check, new documents, plots and export."""

from __future__ import annotations

import warnings
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse as sp
import xarray as xr

from stickbreak.data.cells import show_all
from stickbreak.data.corpus import Corpus
from stickbreak.diagnostics import topic_quality as quality
from stickbreak.diagnostics.report import Check
from stickbreak.diagnostics.topic_stability import (
    LOG_LIKELIHOOD,
    check_chains,
    check_stability,
    check_truncation,
)
from stickbreak.errors import InputError
from stickbreak.inference.runner import Draws
from stickbreak.inference.topic_fold_in import fold_in
from stickbreak.limits import whole_number
from stickbreak.processes.compiled import Array
from stickbreak.processes.multinomial import log_coefficients
from stickbreak.results.summaries import CI_PROB, tails
from stickbreak.results.topic_tables import TopicTables
from stickbreak.results.tree import build_group

if TYPE_CHECKING:
    from matplotlib.figure import Figure

#: New documents that lose this share of their tokens get a warning as well as the figure.
MANY_UNKNOWN = 0.2
#: The most topics that a picture shows: in a panel each, and in a row each.
MOST_PANELS, MOST_ROWS = 12, 40


class Perplexity(NamedTuple):
    """Held-out perplexity, its standard error over documents, and the tokens that were scored."""

    value: float
    se: float
    tokens: int
    dropped_share: float


@dataclass(frozen=True, eq=False, repr=False)
class TopicFit(TopicTables):
    """A fitted `LDA` or `HDP`.

    Topics are numbered from 0 by size, after any seeded ones. ``idata.posterior`` holds aligned
    draws, and ``idata.means`` each chain's means over all its draws, kept or not.
    """

    def resumable(self) -> Draws:
        """Return the draws under the sampler's own labels, from which its chains can go on."""
        if self._is_hdp:
            return self.draws
        back = self.draws.extras["order"].argsort(axis=2)
        theta, phi = (self.idata["posterior"][name].to_numpy() for name in ("theta", "phi"))
        values = {
            "theta": np.take_along_axis(theta, back[:, :, None], axis=3),
            "phi": np.take_along_axis(phi, back[..., None], axis=2),
        }
        return replace(self.draws, values=values)

    def _quantities(self) -> dict[str, Array]:
        """Return the few label-free or aligned quantities by which chains are judged."""
        posterior = self.idata["posterior"]
        quantities = {LOG_LIKELIHOOD: self.idata["sample_stats"]["word_log_likelihood"].to_numpy()}
        for name in ("alpha", "eta", "gamma", "n_topics"):
            if name in posterior:
                trace = self._trace(name)
                quantities[name] = trace.reshape(*trace.shape[:2], -1).sum(axis=2)
        if self.draws.stride == 1:
            theta = posterior["theta"].to_numpy()
            for topic, name in enumerate(
                self._names[self._real][:2] if len(self._names) > 1 else []
            ):
                quantities[f"the share of topic {name}"] = theta[..., topic].mean(axis=2)
        return quantities

    def _diagnose(self) -> Check:
        stability, check = self.stability, Check()
        if len(stability) > 1 and self.method != "advi":
            check = check_stability(stability, self.shares, self.chain)
        tokens = int(self.data.lengths.sum())
        if not self.approximate:
            check = check_chains(self._quantities(), tokens, self.method, check.ok) + check
        if self._is_hdp and self.method != "gibbs":
            check += check_truncation(self.draws.extras["topic_tokens"][:, -1] / max(tokens, 1))
        return check

    def highlights(self) -> list[str]:
        """Return the size of the corpus, and the first topics with their words."""
        lines = [
            f"Documents: {len(self.data):,}. Words: {len(self.data.vocabulary):,}. "
            f"Tokens: {self.data.lengths.sum():,}."
        ]
        if self._is_hdp:
            low, high = np.quantile(self._trace("n_topics"), tails(CI_PROB), method="nearest")
            lines.append(
                f"Occupied topics: {low:.0f} to {high:.0f} ({CI_PROB:.0%} interval). The largest "
                f"{len(self._names) - 1} hold {self.shares.iloc[:-1].sum():.1%} of the tokens."
            )
        table = self.summary(rows=10).iloc[self._real]
        lines += [f"Topic {t.Index} ({t.share:.0%}): {t.words}" for t in table.itertuples()]
        if hidden := len(self.stability) - len(table):
            lines.append(f"And {hidden} more: see top_words().")
        return lines

    def _read(self, new: Any) -> Corpus:
        corpus = self.data.align(new)
        if round(corpus.dropped_share, 9) >= MANY_UNKNOWN:
            warnings.warn(
                f"{corpus.dropped_share:.0%} of the new tokens were dropped, because the fit's "
                "vocabulary does not have those words.",
                stacklevel=3,
            )
        return corpus

    def predict(self, new: Any) -> pd.DataFrame:
        """Return the topic shares of new documents: document × topic.

        Shares approximate the posterior mean under the topics in the tables. Nothing is random,
        and a row depends on its own document alone; one with no known word gets the prior.
        ``attrs["dropped_share"]`` is the share of tokens that were unknown.
        """
        corpus = self._read(new)
        theta = fold_in(corpus.matrix, self._phi, self.alpha.to_numpy(), self.settings.cores)
        table = pd.DataFrame(theta, corpus.ids, self._names)
        table.attrs["dropped_share"] = corpus.dropped_share
        return table

    def _complete(self, corpus: Corpus, random_seed: int) -> tuple[Array, sp.csr_array]:
        seed = whole_number("random_seed", random_seed, 0)
        seen, held_out = quality.split_documents(corpus.matrix, seed)
        means, own = self.idata["means"], self.draws.extras
        phi = own["phi_mean"] if self._is_hdp else means["phi"].to_numpy()
        alpha = own["alpha_mean"] if self._is_hdp else means["alpha"].to_numpy()
        scores = quality.complete_documents(seen, held_out, phi, alpha, self.settings.cores)
        return scores, held_out

    def score(self, new: Any, random_seed: int = 0) -> pd.Series:
        """Return each new document's log predictive probability, by document completion.

        Shares are estimated from a random half of a document's tokens, and the counts of the other
        half are scored, with their multinomial coefficient. Each word's probability is averaged
        over all chains. The split depends only on the document and ``random_seed``, so scores
        add over documents and compare between fits with one vocabulary.
        """
        corpus = self._read(new)
        scores, held_out = self._complete(corpus, random_seed)
        series = pd.Series(scores + log_coefficients(held_out), corpus.ids, name="score")
        series.attrs["dropped_share"] = corpus.dropped_share
        return series

    def perplexity(self, new: Any, random_seed: int = 0) -> Perplexity:
        """Return exp(−mean log probability) of the tokens that `score` holds out."""
        corpus = self._read(new)
        scores, held_out = self._complete(corpus, random_seed)
        tokens = held_out.sum(axis=1)
        if not tokens.any():
            raise InputError("The new documents have no known word, so they have no perplexity.")
        value, error = quality.perplexity(scores, tokens)
        return Perplexity(value, error, int(tokens.sum()), corpus.dropped_share)

    def _posterior_predictive(self, rng: np.random.Generator) -> xr.Dataset:
        """Replicate the corpus from each kept draw, and keep each word's total."""

        def draw(totals: Array, probabilities: Array) -> Array:
            exact = probabilities / probabilities.sum(axis=1, keepdims=True, dtype=float)
            return rng.multinomial(totals, exact).sum(axis=0)

        theta, phi = (self.idata["posterior"][name].to_numpy() for name in ("theta", "phi"))
        lengths = self.data.lengths
        counts = [draw(draw(lengths, theta[at]), phi[at]) for at in np.ndindex(phi.shape[:2])]
        coords = {"word": self.data.vocabulary, "draw": self.idata["posterior"]["draw"].values}
        replicated = {"word_counts": np.reshape(counts, (*phi.shape[:2], -1))}
        return build_group(replicated, {"word_counts": ["word"]}, coords)

    def _shown(self, topics: Any, most: int) -> Array:
        """Return the positions of the topics asked for, by default the first."""
        if topics is None:
            return (
                np.arange(len(self._names))[self._real][:most] if len(self._names) > 1 else np.r_[0]
            )
        wanted = [topics] if pd.api.types.is_scalar(topics) else list(topics)
        positions = self._names.get_indexer(pd.Index(wanted, dtype=object))
        if (positions < 0).any() or not 0 < len(wanted) <= MOST_ROWS:
            raise InputError(
                f"topics must name 1 to {MOST_ROWS} of {show_all(self._names)}, "
                f"not {show_all(wanted)}."
            )
        return positions

    def _legend(self, topics: Any, most: int, n_words: int) -> pd.DataFrame:
        """Return what the plots need to name and colour the topics that they show."""
        from stickbreak.plots.palette import GREY, colour

        positions = self._shown(topics, most)
        table = self.summary(n_words, rows=len(self._names))
        table["unstable"] = (~self.stability["stable"]).reindex(self._names).fillna(False)
        table["colour"] = [colour(k) if k < self._real.stop else GREY for k in range(len(table))]
        return table.iloc[positions]

    def plot(self, topics: Any = None, n: int = 8, relevance: float = 1.0) -> Figure:
        """Return the top words of the first 12 topics, or of ``topics``, with their intervals."""
        from stickbreak.plots.topic import plot_words

        legend = self._legend(topics, MOST_PANELS, 1)
        return plot_words(self.top_word_intervals(n, relevance), legend, len(self.stability))

    def plot_topics(self, topics: Any = None) -> Figure:
        """Return the sizes of the first 40 topics, or of ``topics``, marking the unstable ones."""
        from stickbreak.plots.topic import plot_sizes

        return plot_sizes(self._legend(topics, MOST_ROWS, 5), len(self.stability))

    def plot_shares(self, by: Any, topics: Any = None, ci_prob: float = CI_PROB) -> Figure:
        """Return `shares_by` as lines over numbers or dates, and as points over other groups."""
        from stickbreak.plots.topic import plot_shares

        return plot_shares(self.shares_by(by, ci_prob), self._legend(topics, MOST_PANELS, 3))

    def plot_chains(self) -> Figure:
        """Return each MCMC chain's log likelihood per token and, for an HDP, its topic count."""
        from stickbreak.plots.topic import plot_chains

        if self.approximate:
            raise InputError(f"A fit by {self.method} has no Markov chains to plot.")
        per_token = self._quantities()[LOG_LIKELIHOOD] / max(self.data.lengths.sum(), 1)
        traces = {"Log likelihood per token": per_token}
        return plot_chains(
            traces | ({"Occupied topics": self._trace("n_topics")} if self._is_hdp else {})
        )

    def to_pyldavis(self) -> dict[str, Any]:
        """Return the arguments of ``pyLDAvis.prepare``, which then shows topics in our numbering.

        A topic with a name appears under its position.

        Examples
        --------
        >>> pyLDAvis.prepare(**fit.to_pyldavis())  # doctest: +SKIP
        """
        return {
            "topic_term_dists": self._phi.copy(),
            "doc_topic_dists": self._theta.copy(),
            "doc_lengths": self.data.lengths,
            "vocab": [str(word) for word in self.data.vocabulary],
            "term_frequency": self.data.word_counts,
            "sort_topics": False,
            "start_index": 0,
        }

    def tables(self) -> dict[str, pd.DataFrame]:
        """Return the tables of the report, by title."""
        table = self.summary()
        if isinstance(self.data, Corpus) and len(self.data.vocabulary) > 1:
            table.insert(table.shape[1] - 1, "npmi", self.coherence().reindex(table.index))
        return {"Topics": table}

    def figures(self) -> dict[str, Figure]:
        """Return the pictures of the report, by title."""
        figures = {"Top words": self.plot(), "Topic sizes": self.plot_topics()}
        return figures if self.approximate else figures | {"Chains": self.plot_chains()}
