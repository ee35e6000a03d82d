"""A job far too large for any machine is refused before it starts, with what to change."""

import numpy as np
import pytest
from scipy import sparse
from support.cases import COUNTS, GIBBS, POINTS

import stickbreak as sb

#: A refusal names the limit that was passed, or says what to do about memory.
ADVICE = r"limit|at most|from 1 to|is free\. \w+"
MODELS = GIBBS | {
    "dirichlet": (sb.DirichletMultinomial(), COUNTS),
    "hierarchical": (sb.HierarchicalDirichletMultinomial(), COUNTS),
}
each_model = pytest.mark.parametrize(("model", "data"), MODELS.values(), ids=list(MODELS))


def diagonal(rows, columns):
    cells = np.arange(rows)
    return sparse.csr_array((np.ones(rows, int), (cells, cells)), (rows, columns))


def refused():
    return pytest.raises(sb.InputError, match=ADVICE)


@each_model
def test_too_many_draws(model, data):
    with refused():
        sb.fit(model, data, draws=10**8, chains=1000)


@each_model
def test_too_many_columns(model, data):
    with refused():
        sb.fit(model, diagonal(5, 10**12))


@each_model
def test_too_many_rows(model, data):
    with refused():
        sb.fit(model, np.broadcast_to(1, (10**13, 2)))


@each_model
def test_too_large_a_simulation(model, data):
    with refused():
        model.simulate(10**17)
    with refused():
        sb.calibrate(model, size=10**17)
    with refused():
        sb.calibrate(model, simulations=10**9)
    with refused():
        sb.prior_predictive(model, data, draws=10**8)


@pytest.mark.parametrize(
    "model",
    [
        sb.DirichletMultinomial(),
        sb.HierarchicalDirichletMultinomial(),
        sb.DPMixture(sb.Multinomial()),
        sb.DPMixture(sb.OverdispersedMultinomial()),
        sb.LDA(2),
        sb.HDP(),
    ],
)
def test_counts_that_would_overflow(model):
    with refused():
        sb.fit(model, np.full((2, 2), 2**62))


@pytest.mark.parametrize("size", [10**9, 10**30])
@pytest.mark.parametrize(
    ("declare", "data", "method"),
    [
        (sb.FiniteMixture, POINTS, "gibbs"),
        (lambda size: sb.DPMixture(truncation=size), POINTS, "vi"),
        (sb.LDA, COUNTS, "gibbs"),
        (lambda size: sb.HDP(truncation=size), COUNTS, "nuts"),
    ],
)
def test_too_many_clusters_or_topics(declare, data, method, size):
    with refused():
        sb.fit(declare(size), data, method=method)


@pytest.mark.parametrize(
    "job",
    [
        lambda: sb.fit(sb.LDA(10_000), diagonal(10, 10**7), chains=100),
        lambda: sb.fit(sb.DirichletMultinomial(), COUNTS, method="nuts", draws=10**8, chains=1000),
        lambda: sb.fit(sb.DPMixture(), np.random.default_rng(0).normal(size=(5, 5000))),
        lambda: sb.DirichletMultinomial().simulate(5, n_categories=10**12),
        lambda: sb.DPMixture().simulate((3, 10**6)),
        lambda: sb.DPMixture(sb.Categorical()).simulate((3, 10, 10**12)),
        lambda: sb.prior_predictive(sb.DirichletMultinomial(), diagonal(10**6, 10**6)),
        lambda: sb.sensitivity(sb.DirichletMultinomial(), COUNTS, range(1, 10**12)),
    ],
)
def test_other_jobs_that_cannot_fit(job):
    with refused():
        job()
