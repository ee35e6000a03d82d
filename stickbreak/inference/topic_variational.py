"""LDA's ``vi``: collapsed variational updates, and draws from the result."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from stickbreak.data.stream import ShardedCorpus
from stickbreak.errors import InputError
from stickbreak.inference.chains import Tick, run_chains
from stickbreak.inference.kernels import topic_cvb0
from stickbreak.inference.kernels.lanes import aligned_zeros, padded
from stickbreak.inference.kernels.topic_cvb0 import Expected
from stickbreak.inference.runner import Draws, Settings
from stickbreak.inference.stacking import budget_stride, stack
from stickbreak.inference.topic_approximation import (
    Approximation,
    Problem,
    alpha_gradients,
    log_normaliser,
    log_predictive,
)
from stickbreak.inference.topic_fold_in import as_cells
from stickbreak.inference.topic_priors import draw_rows
from stickbreak.inference.topic_stochastic import optimise_in_parts
from stickbreak.limits import require_memory
from stickbreak.models.lda import LDA
from stickbreak.processes.compiled import Array
from stickbreak.processes.priors import Gamma

#: Passes between checks of the objective, which are also when α and η move.
_CHECK_EVERY = 3
#: Passes before α and η first move. Until the topics part, the counts say they should be huge.
_PARTING = 15


class Effort(NamedTuple):
    """How far to optimise."""

    #: The most passes over the corpus.
    passes: int
    #: Scales the gain per pass below which the fit has converged.
    slack: float = 1.0
    #: The most bytes for a γ in every cell. Past it the stochastic form runs, which keeps none.
    memory: int = 2**30


#: Enough to start a Gibbs chain, of which several run at once.
START = Effort(passes=150, slack=5.0, memory=3 * 2**26)


def _has_converged(objective: list[float], tolerance: float) -> bool:
    """Say whether the gain per pass is small and has stopped growing, as it does at first."""
    gains = np.abs(np.diff(objective[_PARTING // _CHECK_EVERY :])) / _CHECK_EVERY
    return bool(len(gains) >= 3 and gains[-2:].max() < tolerance and gains[-1] <= gains[-2] + 1e-7)


def _optimise_in_memory(
    problem: Problem, effort: Effort, rng: np.random.Generator, tick: Tick
) -> Approximation:
    """Run CVB0 with a γ for every non-zero cell."""
    model, lengths, cells = problem.model, problem.lengths, as_cells(problem.corpus.matrix)
    fit, n_documents = Approximation.blank(problem), len(lengths)
    gamma = aligned_zeros((len(cells.words), fit.word_topic.shape[1]))
    # In nats a token. A small problem can afford to wait out the plateaus between its gains.
    tolerance = effort.slack * np.clip(5e-12 * gamma.size, 2e-5, 5e-4)
    topics, priors = fit.first_topics(rng), fit.priors()
    topic_cvb0.fold_documents(
        cells, 0, n_documents, topics, priors.alpha, gamma, fit.document_topic, 1, 0.0
    )
    topic_cvb0.add_cells(cells, 0, n_documents, gamma, fit.word_topic)
    for done in range(1, effort.passes + 1):
        expected = Expected(fit.document_topic, fit.word_topic, fit.document_topic.sum(axis=0))
        sums = topic_cvb0.update_documents(cells, 0, n_documents, gamma, expected, priors, True)
        stopping = tick() or done == effort.passes
        if done % _CHECK_EVERY and not stopping:
            continue
        log_likelihood = log_predictive(sums, cells.counts) - log_normaliser(lengths, fit.alpha)
        fit.objective.append(log_likelihood / max(lengths.sum(), 1))
        fit.converged = _has_converged(fit.objective, tolerance)
        if stopping or fit.converged:
            break
        if done >= _PARTING and isinstance(model.alpha, Gamma):
            fit.learn_alpha(model, alpha_gradients(fit.document_topic, lengths, fit.alpha))
        if done >= _PARTING and isinstance(model.eta, Gamma):
            fit.learn_eta(model.eta, fit.word_topic)
        priors = fit.priors()
    # Counting afresh sheds the rounding that the running sums have gathered.
    fit.word_topic[:] = 0
    topic_cvb0.add_cells(cells, 0, n_documents, gamma, fit.word_topic)
    return fit


def _gamma_bytes(problem: Problem) -> float:
    if isinstance(problem.corpus, ShardedCorpus):
        return np.inf
    return 4.0 * problem.corpus.matrix.nnz * padded(problem.model.n_topics)


def optimise(
    problem: Problem, effort: Effort, rng: np.random.Generator, tick: Tick
) -> Approximation:
    """Fit by CVB0, ticking after each pass and returning what there is when told to stop."""
    if _gamma_bytes(problem) > effort.memory:
        return optimise_in_parts(problem, effort.passes, effort.slack, rng, tick)
    return _optimise_in_memory(problem, effort, rng, tick)


def _restart(
    problem: Problem, effort: Effort, n_draws: int, rng: np.random.Generator, tick: Tick
) -> tuple[dict[str, Array], dict[str, Array], bool]:
    """Return one restart's draws, its means, and whether it converged."""
    fit = optimise(problem, effort, rng, tick)
    theta, phi = fit.pseudo_counts()
    values = stack([{"theta": draw_rows(rng, theta), "phi": draw_rows(rng, phi)} for _ in range(n_draws)])
    for name in ("alpha", "eta"):
        if isinstance(getattr(problem.model, name), Gamma):
            values[name] = np.repeat([getattr(fit, name)], n_draws, axis=0)
    theta /= theta.sum(axis=1, keepdims=True)
    phi /= phi.sum(axis=1, keepdims=True)
    extras = {
        "theta_mean": theta,
        "phi_mean": phi,
        "alpha_mean": fit.alpha,
        "topic_tokens": fit.word_topic.sum(axis=0, dtype=float)[: len(phi)],
        "objective": np.array(fit.objective),
    }
    return values, extras, fit.converged


def _bytes_per_draw(model: LDA, corpus: Any) -> float:
    return 4.0 * model.n_topics * (len(corpus) + len(corpus.vocabulary))


def run(model: LDA, corpus: Any, settings: Settings) -> Draws:
    """Fit once for each chain, and draw θ and φ from the Dirichlets of the expected counts."""
    if settings.executor is not None and isinstance(corpus, ShardedCorpus):
        raise InputError(
            f"executor does not apply to a {type(corpus).__name__}, which is read where it is."
        )
    problem, effort, size = (
        Problem.of(model, corpus),
        Effort(settings.tune),
        _bytes_per_draw(model, corpus),
    )
    kept = _gamma_bytes(problem) if _gamma_bytes(problem) <= effort.memory else 0
    require_memory(
        min(settings.chains, settings.cores) * (kept + 4 * size),
        f"A variational fit with {model.n_topics:,} topics",
        "Use fewer topics or cores, or a smaller vocabulary.",
    )
    stride = budget_stride(settings.chains, settings.draws, size)
    job = partial(_restart, problem, effort, len(range(0, settings.draws, stride)))
    results, complete = run_chains(job, settings)
    drawn, means, converged = zip(*results, strict=True)
    values, extras = stack(drawn), stack(means)
    for padded_trace, mean in zip(extras["objective"], means, strict=True):
        padded_trace[len(mean["objective"]) :] = np.nan
    traces = {
        name: values[name][:, :1].repeat(settings.draws, axis=1)
        for name in values
        if name in ("alpha", "eta")
    }
    return Draws(
        values, traces, stride=stride, complete=complete, converged=all(converged), extras=extras
    )


def defaults(model: LDA, corpus: Any) -> dict[str, int]:
    """Return one restart of at most 1,000 passes, with 200 draws or as many as take 16 MB."""
    draws = int(np.clip(2**24 / _bytes_per_draw(model, corpus), 1, 200))
    return {"draws": draws, "tune": 1000, "chains": 1}
