"""Topic models beside tomotopy, MALLET, scikit-learn and gensim. ``mallet`` must be on the path.

    python benchmarks/topics.py --data FOLDER

Priors are α = 0.1 and η = 0.01 unless a row is about defaults. Every perplexity is by document
completion on the same held-out fifth of the documents, from a tool's topics and α alone.
"""

import subprocess
import sys
import tempfile
import warnings
from functools import cache
from pathlib import Path

import numpy as np
import scipy.sparse as sp
import tomotopy as tp
import topic_peers as peers
from corpora import train_and_test
from harness import main, row, timed

import stickbreak as sb
from stickbreak.diagnostics import topic_quality as quality
from stickbreak.inference.runner import Settings
from stickbreak.inference.topic_fold_in import fold_in, word_log_likelihood
from stickbreak.inference.topic_gibbs import LDASampler

ALPHA, ETA = 0.1, 0.01
MEMORY_JOB = """
import scipy.sparse, stickbreak as sb
sb.fit(sb.LDA(100), scipy.sparse.load_npz({path!r}), random_seed=1, progressbar=False, **{length})
print(next(line.split()[1] for line in open("/proc/self/status") if "VmHWM" in line))
"""


def fit(model, corpus, **options):
    return sb.fit(model, corpus, random_seed=1, progressbar=False, cores=2, **options)


class Task:
    """A corpus with held-out documents, split in halves for the one evaluator."""

    def __init__(self, folder, name, quick):
        self.name, self.length = name, {"tune": 20, "draws": 10} if quick else {}
        self.train, test = train_and_test(folder, name, 100 if quick else None)
        self.test = test.take(np.flatnonzero(test.lengths > 1))
        self.seen, self.held_out = quality.split_documents(self.test.matrix, 0)

    def perplexity(self, phi, alpha, theta=None):
        phi = np.asarray(phi, float) / np.sum(np.asarray(phi), axis=1, keepdims=True)
        theta = fold_in(self.seen, phi, np.asarray(alpha)) if theta is None else theta
        scores = word_log_likelihood(self.held_out, theta / theta.sum(axis=1, keepdims=True), phi)
        return np.exp(-scores.sum() / self.held_out.sum())

    def score(self, result):
        """Return the perplexity of a fit's tables, with no averaging over chains that differ."""
        return self.perplexity(result.topics, result.alpha)


@cache
def tasks(folder, quick):
    found = [
        Task(folder, name, quick) for name in (["kos"] if quick else ["20news", "nips", "kos"])
    ]
    small = found[-1].train.take(range(20))
    for model, method in ((sb.LDA(3), "vi"), (sb.LDA(200), "gibbs"), (sb.HDP(), "gibbs")):
        fit(model, small, method=method, tune=20, draws=10).perplexity(small)  # Load the kernels.
    return found


def _our_sweeps(corpus, n_topics):
    """Return the seconds of sweeps 41 to 50 from a random start, and of one log likelihood,
    which MALLET computes after every ten."""
    sampler = LDASampler(sb.LDA(n_topics, ALPHA, ETA), corpus, Settings("gibbs", 1, tune=50))
    rng = np.random.default_rng(1)
    topics = rng.integers(n_topics, size=corpus.lengths.sum(), dtype=np.uint32)
    state = sampler.state_of(topics, np.full(n_topics, ALPHA), ETA)
    last_ten = [timed(sampler.sweep, state, rng, index)[0] for index in range(50)][40:]
    return sum(last_ten) + timed(sampler.record, state)[0]


def sweeps(folder, quick):
    """One thread each, and the same ten sweeps."""
    for task in tasks(folder, quick):
        matrix, millions = task.train.matrix, 10 * task.train.lengths.sum() / 1e6
        for k in (20, 100, 500):
            ours = millions / _our_sweeps(task.train, k)
            model = peers.tomotopy_lda(matrix, k, ALPHA, ETA)
            model.train(40, workers=1)
            dense = millions / timed(model.train, 10, workers=1)[0]
            sparse = millions / peers.mallet(matrix, k, alpha=k * ALPHA, num_iterations=50)[1]
            row(
                f"Gibbs, million tokens/s on a core, {task.name}, K = {k}",
                f"{ours:.1f}",
                f"tomotopy {dense:.1f}, MALLET {sparse:.1f}",
                f"{ours / max(dense, sparse):.1f}x",
                "≥ 2x",
            )


@cache
def _long_run(task, n_topics):
    """Return the seconds of tomotopy's 1,000 sweeps on two threads, its perplexity and model."""
    model = peers.tomotopy_lda(task.train.matrix, n_topics, ALPHA, ETA)
    seconds = timed(model.train, 1000, workers=2)[0]
    return seconds, task.perplexity(*peers.tomotopy_topics(model)), model


def _race(work, ours, our_score, peer, theirs, their_score, target):
    row(
        work,
        f"{ours:.3g} s → {our_score:,.0f}",
        f"{peer} {theirs:.3g} s → {their_score:,.0f}",
        f"{theirs / ours:.1f}x, perplexity {our_score / their_score - 1:+.1%}",
        target,
    )


def variational(folder, quick):
    for task in tasks(folder, quick):
        for k in (20, 100):
            seconds, result = timed(fit, sb.LDA(k, ALPHA, ETA), task.train, method="vi")
            work, peer = f"`vi`, {task.name}, K = {k}", _long_run(task, k)[:2]
            _race(work, seconds, task.score(result), "tomotopy", *peer, "≥ 10x, within 1%")


def new_documents(folder, quick):
    """Under the same topics, against the fastest peer within 1% of us, or else the best."""
    for task in tasks(folder, quick):
        for k in (20, 100):
            model = _long_run(task, k)[2]
            topics = peers.tomotopy_topics(model)
            seconds, theta = timed(fold_in, task.seen, *topics, cores=2)
            ours, runs = task.perplexity(*topics, theta), []
            for name, predict in peers.predictors(model, task.seen).items():
                taken, theta = timed(predict)
                runs.append((name, taken, task.perplexity(*topics, theta)))
            best = min(runs, key=lambda run: (max(run[2], 1.01 * ours), run[1]))
            target = f"≥ 2x (fastest at any quality: {min(run[1] for run in runs):.3g} s)"
            _race(f"New documents, {task.name}, K = {k}", seconds, ours, *best, target)


@cache
def _default_run(task):
    seconds, result = timed(fit, sb.LDA(20), task.train, **task.length)
    return seconds, task.score(result), result.perplexity(task.test).value, result.verdict.status


def _against_defaults(task, theirs):
    _, ours, averaged, _ = _default_run(task)
    scores = {name: task.perplexity(*topics) for name, topics in theirs.items()}
    row(
        f"Perplexity with defaults, {task.name}, K = 20",
        f"{ours:,.0f} ({averaged:,.0f} over all chains)",
        ", ".join(f"{name} {score:,.0f}" for name, score in scores.items()),
        f"{ours / min(scores.values()) - 1:+.1%}",
        "lower",
    )


def defaults(folder, quick):
    for task in tasks(folder, quick):
        seconds, score, _, status = _default_run(task)
        work = f"Default fit, 4 chains ({status}), {task.name}, K = 20"
        _race(work, seconds, score, "tomotopy", *_long_run(task, 20)[:2], "> 1x")
        _against_defaults(task, peers.defaults(task.train.matrix, 20))


def hdp(folder, quick):
    """The goal is within 1% of the peer's best in 20 s on two threads. We lengthen one chain."""
    for task in tasks(folder, quick):
        model = tp.HDPModel(initial_k=20, alpha=1, gamma=1, eta=ETA, seed=1)
        model.optim_interval = 0
        peers.loaded(model, task.train.matrix)
        path, spent = [], 0
        while spent < (0.5 if quick else 20):
            spent += timed(model.train, 20, workers=2)[0]
            path.append((task.perplexity(*peers.tomotopy_topics(model)), spent))
        goal = 1.01 * min(path)[0]
        theirs = next(spent for score, spent in path if score <= goal)
        for tune in 5 * 2 ** np.arange(6):
            options = {"chains": 1, "tune": tune, "draws": 5}
            seconds, result = timed(fit, sb.HDP(1, 1, ETA), task.train, **options)
            if (score := task.score(result)) <= goal:
                break
        _race(f"HDP, {task.name}", seconds, score, "tomotopy", theirs, goal, "≥ 2x")


def memory(folder, quick):
    """The peak resident memory of a whole process that fits all the documents, on Linux."""
    task = tasks(folder, quick)[0]
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch) / "counts.npz"
        sp.save_npz(path, sp.vstack([task.train.matrix, task.test.matrix]))
        job = MEMORY_JOB.format(path=str(path), length=task.length)
        kibibytes = int(subprocess.check_output([sys.executable, "-W", "ignore", "-c", job]))
    row(f"Peak memory, {task.name}, K = 100", f"{kibibytes * 1024e-9:.2f} GB", "", "", "< 1.5 GB")


def mallet_defaults(folder, quick):
    """A case of its own, because MALLET's default of 1,000 sweeps takes minutes."""
    for task in tasks(folder, quick):
        counts = peers.mallet(task.train.matrix, 20, num_threads=2)[0]
        _against_defaults(task, {"MALLET": (counts + 0.01, np.full(20, 5 / 20))})


if __name__ == "__main__":
    warnings.simplefilter("ignore", sb.CheckWarning)
    warnings.filterwarnings("ignore", "The training result may differ")
    main(__doc__, [sweeps, variational, new_documents, defaults, hdp, memory, mallet_defaults])
