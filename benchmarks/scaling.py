"""LDA's ``vi`` beyond memory and beyond one process: memory, quality, workers and traffic.

The large corpora are drawn from 20 topics fitted to 20 Newsgroups, so they have its vocabulary and
word frequencies. Peak memory is read from Linux's /proc, and traffic from the loopback interface,
which should be otherwise quiet.
"""

import re
import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.compute as pc
from corpora import train_and_test
from harness import main, row, timed

import stickbreak as sb

TOPICS, MEAN_LENGTH, BLOCK = 20, 80, 25_000
VI = {"method": "vi", "progressbar": False, "random_seed": 0}


@cache
def source(data):
    """Return the fit whose topics write the large corpora."""
    return sb.fit(sb.LDA(TOPICS), train_and_test(data, "20news")[0], draws=1, **VI)


def write_texts(fit, n_documents, rng):
    """Draw documents from a fit's topics, with words taken from a fine table of quantiles."""
    quantiles = (np.arange(2**19) + 0.5) / 2**19
    tables = np.array([np.searchsorted(p, quantiles) for p in fit.topics.cumsum(axis=1).to_numpy()])
    tables, words = tables.astype(np.int32), pa.array(fit.topics.columns.tolist())
    for start in range(0, n_documents, BLOCK):
        lengths = 1 + rng.negative_binomial(
            3, 3 / (MEAN_LENGTH + 2), min(BLOCK, n_documents - start)
        )
        counts = rng.multinomial(lengths, rng.dirichlet(fit.alpha, len(lengths)))
        topics = np.tile(np.arange(TOPICS), len(lengths)).repeat(counts.ravel())
        tokens = words.take(tables[topics, rng.integers(len(quantiles), size=len(topics))])
        documents = pa.ListArray.from_arrays(np.r_[0, lengths.cumsum()], tokens)
        yield pc.binary_join(documents, " ").to_pylist()


def write_files(fit, folder, n_documents, n_files):
    """Write a corpus with one document a line, and return its paths and some held-out texts."""
    rng, paths = np.random.default_rng(0), [Path(folder, f"{n}.txt") for n in range(n_files)]
    for path in paths:
        with path.open("w") as file:
            for texts in write_texts(fit, n_documents // n_files, rng):
                print(*texts, sep="\n", file=file)
    return paths, next(write_texts(fit, 3000, rng))


def stream_and_fit(path, held_out):
    """Do in a fresh process all that a user would, and return what it took."""
    reading, corpus = timed(sb.StreamedCorpus, path)
    fitting, fit = timed(sb.fit, sb.LDA(TOPICS), corpus, **VI)
    repr(fit), fit.top_words(), fit.document_topics
    fit.save(path.with_suffix(".nc"))
    perplexity = fit.perplexity(corpus.align(held_out)).value
    peak = int(re.search(r"VmHWM:\s+(\d+) kB", Path("/proc/self/status").read_text())[1]) * 1024
    return repr(corpus), reading, fitting, fit.check().status, perplexity, peak, corpus.vocabulary


def million(data, quick):
    fit, n_documents = source(data), 10_000 if quick else 1_000_000
    with (
        tempfile.TemporaryDirectory() as folder,
        ProcessPoolExecutor(1, get_context("spawn")) as process,
    ):
        (path,), held_out = write_files(fit, folder, n_documents, 1)
        found = process.submit(stream_and_fit, path, held_out).result()
        size = path.stat().st_size
    corpus, reading, fitting, status, perplexity, peak, words = found
    # The split of each document depends on its columns, so the truth is given the same ones.
    truth = true_perplexity(fit, sb.Corpus(held_out, vocabulary=words))
    row(
        f"{corpus}, {size / 1e6:,.0f} MB of text, K = {TOPICS}: peak memory",
        f"{peak / 1e9:.2f} GB",
        "",
        "",
        "under 2 GB",
    )
    row("Its time to read, and to fit", f"{reading:.0f} s, {fitting:.0f} s ({status})", "", "", "")
    row(
        "Its perplexity",
        f"{perplexity:,.0f}",
        f"{truth:,.0f} under the true topics",
        f"{perplexity / truth:.3f}",
        "",
    )


def true_perplexity(fit, corpus):
    """Return the perplexity of a corpus under the topics that wrote it, over its own words."""
    from stickbreak.diagnostics.topic_quality import complete_documents, split_documents

    phi = fit.topics[corpus.vocabulary].to_numpy()
    seen, rest = split_documents(corpus.matrix, 0)
    phi = phi / phi.sum(axis=1, keepdims=True)
    scores = complete_documents(seen, rest, phi[None], fit.alpha.to_numpy()[None], 1)
    return np.exp(-scores.sum() / rest.sum())


def quality(data, quick):
    """Compare the mean held-out perplexity over seeds, streamed and in memory."""
    cases = [("20news", 20, 3), ("20news", 100, 1), ("kos", 20, 3), ("nips", 20, 3)]
    for name, n_topics, n_seeds in [("kos", 5, 1)] if quick else cases:
        train, test = train_and_test(data, name)
        results = []
        for corpus in (sb.StreamedCorpus(train.matrix, vocabulary=train.vocabulary), train):
            runs = [
                timed(sb.fit, sb.LDA(n_topics), corpus, **VI | {"random_seed": seed})
                for seed in range(n_seeds)
            ]
            results.append(np.mean([(fit.perplexity(test).value, s) for s, fit in runs], axis=0))
        streamed, in_memory = (f"{value:,.0f} in {seconds:.1f} s" for value, seconds in results)
        row(
            f"Perplexity streamed, {name}, K = {n_topics}, seeds: {n_seeds}",
            streamed,
            f"{in_memory} in memory",
            f"{results[0][0] / results[1][0]:.3f}",
            "the same",
        )


def on_cluster(paths, n_workers):
    """Return the seconds to count and to fit, the fit, its rounds and the bytes that it sent."""
    import dask.bag
    from distributed import Client, LocalCluster

    local = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    local["scheduler_kwargs"] = {"dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=n_workers, **local) as cluster, Client(cluster) as client:
        # A small fit loads the library and its kernels on every worker.
        few = dask.bag.from_sequence(["cat dog"] * 8, npartitions=8)
        sb.fit(sb.LDA(TOPICS), few, **VI)
        counting, corpus = timed(sb.StreamedCorpus, dask.bag.read_text(paths))
        gather, rounds = client.gather, []
        client.gather = lambda futures: rounds.append(None) or gather(futures)
        before = psutil.net_io_counters(pernic=True)["lo"].bytes_sent
        fitting, fit = timed(sb.fit, sb.LDA(TOPICS), corpus, **VI)
        sent = psutil.net_io_counters(pernic=True)["lo"].bytes_sent - before
    return counting, fitting, fit, len(rounds), sent


def workers(data, quick):
    n_documents = 4000 if quick else 160_000
    with tempfile.TemporaryDirectory() as folder:
        paths, _ = write_files(source(data), folder, n_documents, 8)
        one, two = (on_cluster(paths, n_workers) for n_workers in (1, 2))
    for work, at in (("count", 0), ("fit", 1)):
        row(
            f"Dask, {n_documents:,} documents: time to {work}",
            f"{two[at]:.1f} s on 2 workers",
            f"{one[at]:.1f} s on 1",
            f"{one[at] / two[at]:.2f}x",
            "",
        )
    same = one[2].idata["posterior"].equals(two[2].idata["posterior"])
    row("Their draws", "identical" if same else "DIFFERENT", "", "", "identical")
    sent = [f"{run[4] / run[3] / 1e6:.1f} MB" for run in (one, two)]
    words = len(two[2].data.vocabulary)
    row(
        f"Sent in each of {two[3]} rounds, {words:,} words × {TOPICS} topics",
        f"{sent[1]} on 2 workers",
        f"{sent[0]} on 1",
        "",
        "",
    )


if __name__ == "__main__":
    columns = ("Work", "stickbreak", "Compared with", "Ratio", "Target")
    main(__doc__, [million, quality, workers], columns)
