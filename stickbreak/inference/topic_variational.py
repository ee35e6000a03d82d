"""LDA's ``vi``: collapsed variational updates, and draws from the result."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from stickbreak.data.stream import StreamedCorpus
from stickbreak.errors import InputError
from stickbreak.inference.chains import Tick, run_chains
from stickbreak.inference.kernels import topic_cvb0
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
from stickbreak.processes.lanes import aligned_zeros, padded
from stickbreak.processes.priors import Gamma

#: Passes between checks of the objective, which are also when α and η move.
_CHECK_EVERY = 4
#: How many times as far as CVB0 itself the passes move, until the last few. It must be below 2.
_STRETCH = 1.8
#: The topics have parted once the gain per pass, in nats a token, has peaked and fallen to this.
_PARTED = 5e-3
#: Further starts are tried while their γ come to no more than this many bytes in all.
_TRIED_BYTES = 2**24


class Effort(NamedTuple):
    """How far to optimise."""

    #: The most passes over the corpus.
    passes: int
    #: Scales the gain per pass below which the fit has converged.
    slack: float = 1.0
    #: The most bytes for a γ in every cell. Past it the stochastic form runs, which keeps none.
    memory: int = 2**30
    #: The most starts, of which the best is kept. Only a small problem gets more than one.
    tries: int = 4
    #: Threads for the stochastic form.
    cores: int = 1


class _Stage(NamedTuple):
    """Passes that go on until the gain per pass is below ``tolerance`` and has stopped growing."""

    stretch: float
    learning: bool
    tolerance: float
    least_checks: int = 2

    def is_over(self, objective: list[float], checks: int) -> bool:
        if checks < self.least_checks:
            return False
        gains = np.diff(objective[-3:]) / _CHECK_EVERY
        # Stretched passes can circle a fixed point for ever, so any loss ends them too.
        before, last = gains if self.stretch > 1 else np.abs(gains)
        growing = last > before + 0.01 * self.tolerance
        return bool(max(before, last) < self.tolerance and not growing)


def _stages(size: int, slack: float) -> list[_Stage]:
    """Part the topics, learn the priors, and settle.

    Until the topics part, the counts say that α and η should be huge, which would keep them from
    ever parting. A small problem can afford to wait out the plateaus between its gains.
    """
    tolerance = slack * float(np.clip(2e-11 * size, 2e-5, 3e-4))
    return [
        _Stage(_STRETCH, False, _PARTED, least_checks=5),
        _Stage(_STRETCH, True, tolerance),
        _Stage(1.0, True, tolerance),
    ]


def _optimise_in_memory(
    problem: Problem, effort: Effort, rng: np.random.Generator, tick: Tick
) -> Approximation:
    """Run CVB0 with a γ for every non-zero cell."""
    model, lengths, cells = problem.model, problem.lengths, as_cells(problem.corpus.matrix)
    fit, documents = Approximation.blank(problem), (cells, 0, len(lengths))
    gamma = aligned_zeros((len(cells.words), fit.word_topic.shape[1]))
    topics, priors = fit.first_topics(rng), fit.priors()
    topic_cvb0.fold_documents(*documents, topics, priors.alpha, gamma, fit.document_topic, 1, 0.0)
    topic_cvb0.add_cells(*documents, gamma, fit.word_topic)
    (stage, *later), checks, stopping = _stages(gamma.size, effort.slack), 0, False
    for done in range(1, effort.passes + 1):
        # Only a plain pass leaves each γ summing to 1.
        last = stopping or done == effort.passes
        expected = Expected(fit.document_topic, fit.word_topic, fit.document_topic.sum(axis=0))
        sums = topic_cvb0.update_documents(
            *documents, gamma, expected, priors, True, 1.0 if last else stage.stretch
        )
        stopping = tick()
        if done % _CHECK_EVERY and not last:
            continue
        log_likelihood = log_predictive(sums, cells.counts) - log_normaliser(lengths, fit.alpha)
        fit.objective.append(log_likelihood / max(lengths.sum(), 1))
        over = stage.is_over(fit.objective, checks := checks + 1)
        fit.passes, fit.converged = done, over and not later
        if last or fit.converged:
            break
        if over:
            (stage, *later), checks = later, 0
        if stage.learning and isinstance(model.alpha, Gamma):
            fit.learn_alpha(model, alpha_gradients(fit.document_topic, lengths, fit.alpha))
        if stage.learning and isinstance(model.eta, Gamma):
            fit.learn_eta(model.eta, fit.word_topic)
        priors = fit.priors()
    # Counting afresh sheds the rounding that the running sums have gathered.
    fit.word_topic[:] = 0
    topic_cvb0.add_cells(*documents, gamma, fit.word_topic)
    return fit


def _gamma_bytes(problem: Problem) -> float:
    if isinstance(problem.corpus, StreamedCorpus):
        return np.inf
    return 4.0 * problem.corpus.matrix.nnz * padded(problem.model.n_topics)


def optimise(
    problem: Problem, effort: Effort, rng: np.random.Generator, tick: Tick
) -> Approximation:
    """Fit by CVB0, ticking after each pass and returning what there is when told to stop."""
    size = _gamma_bytes(problem)
    if size > effort.memory:
        return optimise_in_parts(problem, effort.passes, effort.slack, rng, tick, effort.cores)
    tries = int(np.clip(_TRIED_BYTES // (size + 1), 1, effort.tries))
    fits = [_optimise_in_memory(problem, effort, rng, tick)]
    while len(fits) < tries and not tick(0):
        fits.append(_optimise_in_memory(problem, effort, rng, lambda steps=0: tick(0)))
    return max(fits, key=lambda fit: fit.objective[-1])


def _restart(
    problem: Problem, effort: Effort, n_draws: int, rng: np.random.Generator, tick: Tick
) -> tuple[dict[str, Array], dict[str, Array], bool]:
    """Return one restart's draws, its means, and whether it converged."""
    fit = optimise(problem, effort, rng, tick)
    theta, phi = fit.pseudo_counts()
    values = stack(
        [{"theta": draw_rows(rng, theta), "phi": draw_rows(rng, phi)} for _ in range(n_draws)]
    )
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
        "passes": np.array(fit.passes or len(fit.objective)),
    }
    return values, extras, fit.converged


def _bytes_per_draw(model: LDA, corpus: Any) -> float:
    return 4.0 * model.n_topics * (len(corpus) + len(corpus.vocabulary))


def run(model: LDA, corpus: Any, settings: Settings) -> Draws:
    """Fit once for each chain, and draw θ and φ from the Dirichlets of the expected counts."""
    if settings.executor is not None and isinstance(corpus, StreamedCorpus):
        raise InputError(
            f"executor does not apply to a {type(corpus).__name__}, which is read where it is."
        )
    problem, size = Problem.of(model, corpus), _bytes_per_draw(model, corpus)
    effort = Effort(settings.tune, cores=max(1, settings.cores // settings.chains))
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
