"""The public corpora of the topic benchmarks and validation, as count matrices."""

import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import CountVectorizer

import stickbreak as sb


def posts(path):
    """Return newsgroup posts as counts of words with three or more letters, and their groups."""
    table = pd.read_json(path, lines=True)
    vectoriser = CountVectorizer(
        stop_words="english", token_pattern=r"\b[a-zA-Z]{3,}\b", min_df=5, max_df=0.5
    )
    counts = vectoriser.fit_transform(table["text"])
    return sb.Corpus(
        counts, vocabulary=vectoriser.get_feature_names_out(), metadata=table[["group"]]
    )


def train_and_test(folder, name, most=None):
    """Return four fifths of a corpus's documents and the rest, leaving out empty ones."""
    if name == "20news":
        corpus = posts(folder / "20news.jsonl.gz")
    else:
        corpus = sb.Corpus.read(folder / f"docword.{name}.txt.gz")
    order = np.random.default_rng(0).permutation(np.flatnonzero(corpus.lengths))[:most]
    train, test = (corpus.take(np.sort(part)) for part in np.split(order, [len(order) * 4 // 5]))
    # The peers know only the words that they were trained on.
    known = np.flatnonzero(train.word_counts)
    return [
        sb.Corpus(part.matrix[:, known], vocabulary=corpus.vocabulary[known])
        for part in (train, test)
    ]
