"""The other topic modelling tools, behind the few calls that the benchmark makes of them."""

import tempfile
import time
from pathlib import Path
from subprocess import DEVNULL, PIPE, Popen

import numpy as np
import tomotopy as tp
from gensim.matutils import Sparse2Corpus
from gensim.models import LdaModel
from sklearn.decomposition import LatentDirichletAllocation


def token_lists(matrix):
    """Return each document's tokens, with a word's column as its spelling."""
    tokens = matrix.indices.repeat(matrix.data).astype(str)
    return [part.tolist() for part in np.split(tokens, matrix.sum(axis=1).cumsum()[:-1])]


def loaded(model, matrix):
    """Return a tomotopy model with the documents in it, ready for its first sweep."""
    for tokens in token_lists(matrix):
        model.add_doc(tokens)
    model.train(0, workers=1)
    return model


def tomotopy_lda(matrix, n_topics, alpha, eta):
    """Return tomotopy's LDA under fixed priors."""
    model = tp.LDAModel(k=n_topics, alpha=alpha, eta=eta, seed=1)
    model.optim_interval = 0
    return loaded(model, matrix)


def tomotopy_topics(model):
    """Return the topics (topic, word) and α of tomotopy's LDA or HDP."""
    if isinstance(model, tp.HDPModel):
        live = [k for k in range(model.k) if model.is_live_topic(k)]
        tokens = np.array(model.get_count_by_topics(), float)[live]
        alpha = model.alpha * tokens / tokens.sum()
    else:
        live, alpha = range(model.k), np.array(model.alpha, float)
    columns = np.argsort(np.array(list(model.used_vocabs), int))
    return np.array([model.get_topic_word_dist(k) for k in live], float)[:, columns], alpha


def _mallet(command, **options):
    """Run a command of MALLET's, and return the time at which it logged each tenth sweep."""
    flags = [
        part for name, x in options.items() for part in (f"--{name.replace('_', '-')}", str(x))
    ]
    with Popen(["mallet", command, *flags], stdout=DEVNULL, stderr=PIPE, text=True) as process:
        lines = [(time.perf_counter(), line) for line in process.stderr]
    if process.returncode:
        raise RuntimeError("".join(line for _, line in lines))
    return [at for at, line in lines if "LL/token" in line]


def mallet(matrix, n_topics, **options):
    """Return MALLET's counts (topic, word), and the seconds that its last ten sweeps took."""
    with tempfile.TemporaryDirectory() as folder:
        text, data, result = (Path(folder) / name for name in ("text", "data", "result"))
        text.write_text("".join(f"d x {' '.join(tokens)}\n" for tokens in token_lists(matrix)))
        _mallet("import-file", input=text, output=data, keep_sequence="true", token_regex="[0-9]+")
        options |= {"num_topics": n_topics, "random_seed": 1, "show_topics_interval": 0}
        times = _mallet("train-topics", input=data, word_topic_counts_file=result, **options)
        counts = np.zeros((n_topics, matrix.shape[1]))
        for _, word, *cells in map(str.split, result.read_text().splitlines()):
            for topic, count in (cell.split(":") for cell in cells):
                counts[int(topic), int(word)] = int(count)
    return counts, times[-1] - times[-2]


def _pairs(matrix):
    return list(Sparse2Corpus(matrix, documents_columns=False))


def _gensim(n_words, n_topics, **options):
    words = {word: str(word) for word in range(n_words)}
    return LdaModel(num_topics=n_topics, id2word=words, random_state=1, **options)


def defaults(matrix, n_topics):
    """Return the topics and α of the Python peers, each with all its default settings."""
    sampled = loaded(tp.LDAModel(k=n_topics, seed=1), matrix)
    sampled.train(workers=1)
    batch = LatentDirichletAllocation(n_topics, random_state=1, n_jobs=2).fit(matrix)
    online = _gensim(matrix.shape[1], n_topics, corpus=_pairs(matrix))
    return {
        "tomotopy": tomotopy_topics(sampled),
        "scikit-learn": (batch.components_, np.full(n_topics, batch.doc_topic_prior_)),
        "gensim": (online.get_topics(), online.alpha),
    }


def predictors(model, matrix):
    """Return calls that give the shares of documents under a tomotopy model's topics.

    Each tool has the documents in its own form beforehand, and two cores if it can use them.
    """
    phi, alpha = tomotopy_topics(model)
    batch = LatentDirichletAllocation(len(phi), doc_topic_prior=alpha[0], max_iter=0, n_jobs=2)
    with np.errstate(over="ignore"):
        batch.fit(matrix[:2]).exp_dirichlet_component_ = phi
    online, pairs = _gensim(phi.shape[1], len(phi), alpha=alpha), _pairs(matrix)
    online.expElogbeta = phi.astype(np.float32)

    def sampled(sweeps):
        documents = [model.make_doc(tokens) for tokens in token_lists(matrix)]
        return lambda: np.array(model.infer(documents, sweeps, workers=2)[0])

    return {
        "scikit-learn": lambda: batch.transform(matrix),
        "gensim": lambda: online.inference(pairs)[0],
        **{f"tomotopy, {sweeps} sweeps": sampled(sweeps) for sweeps in (10, 30, 100)},
    }
