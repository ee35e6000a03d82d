"""Tiny mixtures whose exact answers come from SciPy alone."""

import math
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import special, stats

import stickbreak as sb

MEAN, PRECISION, DOF = np.array([0.5, -1.0, 2.0]), 0.4, 4.5
SCALE = np.array([[2.0, 0.6, -0.3], [0.6, 1.0, 0.2], [-0.3, 0.2, 3.0]])
POINTS = np.array(
    [[-0.9, -1.6, 1.1], [-0.2, -1.2, 2.4], [0.6, -0.7, 1.6], [1.5, -0.5, 3.2], [2.1, 0.3, 0.9]]
)
GAPPY = np.vstack([POINTS[:4], [np.nan, 0.3, np.nan]])
COUNTS = np.array([[0, 4], [1, np.nan], [3, 2], [7, 1], [5, 0]])
WORDS = np.array([[3, 0, 1], [2, 1, 0], [0, 0, 0], [1, 4, 2], [0, 1, 1]])
ANSWERS = pd.DataFrame({"vote": ["y", "y", None, "n", "n"], "seat": ["a", "b", "a", "c", "c"]})


def gaussian_evidence(rows, mean=MEAN, scale=SCALE):
    """A chain of Student predictives. Only the last row may have gaps."""
    kappa, dof, total = PRECISION, DOF - len(mean) + 1, 1.0
    for x in rows:
        seen = ~np.isnan(x)
        shape = scale[np.ix_(seen, seen)] * (kappa + 1) / (kappa * dof)
        total *= stats.multivariate_t.pdf(x[seen], mean[seen], shape, dof)
        scale = scale + kappa / (kappa + 1) * np.outer(x - mean, x - mean)
        mean, kappa, dof = (kappa * mean + x) / (kappa + 1), kappa + 1, dof + 1
    return total


def diagonal_evidence(rows):
    return math.prod(
        gaussian_evidence(x[~np.isnan(x), None], MEAN[[j]], SCALE[np.ix_([j], [j])])
        for j, x in enumerate(rows.T)
    )


def poisson_evidence(rows):
    """A chain of negative binomial predictives in each column, under Gamma(2, 0.5)."""
    total = 1.0
    for column in rows.T:
        x = column[~np.isnan(column)]
        shapes, rates = 2 + np.cumsum(x) - x, 0.5 + np.arange(len(x))
        total *= stats.nbinom.pmf(x, shapes, rates / (rates + 1)).prod()
    return total


def urn_evidence(rows, eta=0.6):
    """A chain of Dirichlet-multinomial predictives, for one η or for each of a vector."""
    alpha, total = np.multiply.outer(eta, np.ones(rows.shape[1])), np.ones(np.shape(eta))
    for x in rows[rows.any(axis=1)]:
        total = total * stats.dirichlet_multinomial.pmf(x, alpha, x.sum())
        alpha = alpha + x
    return total


def answers_evidence(rows, eta=0.6):
    return math.prod(
        urn_evidence(pd.get_dummies(ANSWERS[name], dtype=int).to_numpy()[rows], eta)
        for name in ANSWERS
    )


class Case(NamedTuple):
    """A component, five rows, and the marginal likelihood of those at some positions."""

    component: Any
    table: Any
    evidence: Any


def _case(component, table, evidence):
    return Case(component, table, cache(lambda rows: evidence(table[list(rows)])))


_FULL = sb.Gaussian("full", MEAN, PRECISION, DOF, SCALE)
_DIAGONAL = sb.Gaussian("diag", MEAN, PRECISION, DOF, np.diag(SCALE))
CASES = {
    "full": _case(_FULL, POINTS, gaussian_evidence),
    "full with gaps": _case(_FULL, GAPPY, gaussian_evidence),
    "diagonal with gaps": _case(_DIAGONAL, GAPPY, diagonal_evidence),
    "poisson": _case(sb.Poisson(2, 0.5), COUNTS, poisson_evidence),
    "multinomial": _case(sb.Multinomial(0.6), WORDS, urn_evidence),
    "categorical": Case(sb.Categorical(0.6), ANSWERS, cache(lambda r: answers_evidence(list(r)))),
}
PRIORS = {
    "dirichlet": lambda component, alpha=0.8: sb.DPMixture(component, alpha),
    "pitman-yor": lambda component, alpha=0.8: sb.DPMixture(component, alpha, discount=0.35),
    "finite": lambda component, alpha=2.4: sb.FiniteMixture(3, component, alpha),
}


def partitions(n):
    """Return every partition of n rows, with clusters numbered as they first appear."""
    found = [[0]]
    for _ in range(1, n):
        found = [[*z, k] for z in found for k in range(max(z) + 2)]
    return np.array(found)


def partition_prior(model, labels, alpha):
    """Seat the rows one by one or, in a finite mixture, count the partition's labellings."""
    sizes = np.bincount(labels)
    if isinstance(model, sb.FiniteMixture):
        share = alpha / model.n_components
        labelled = math.prod(special.poch(share, n) for n in sizes)
        return (
            math.perm(model.n_components, len(sizes)) * labelled / special.poch(alpha, len(labels))
        )
    chance = 1.0
    for i in range(1, len(labels)):
        size, tables = np.sum(labels[:i] == labels[i]), labels[:i].max() + 1
        weight = size - model.discount if size else alpha + model.discount * tables
        chance = chance * weight / (i + alpha)
    return chance


def exact_joint(model, evidence, n=5, alpha=None):
    """Return p(partition, rows) for each partition, by cell if α or the evidence is a vector."""
    alpha = model.alpha if alpha is None else alpha
    return np.array(
        [
            partition_prior(model, z, alpha)
            * math.prod(evidence(tuple(np.flatnonzero(z == k))) for k in range(z.max() + 1))
            for z in partitions(n)
        ]
    )


def features(assignments):
    """Describe (..., row) partitions by which pairs are together and by their cluster count."""
    n = assignments.shape[-1]
    together = assignments[..., :, None] == assignments[..., None, :]
    count = np.rint((1 / together.sum(axis=-1)).sum(axis=-1, keepdims=True))
    pairs = together[..., *np.triu_indices(n, 1)]
    return np.concatenate([pairs, count, count == 2, count == 3], axis=-1, dtype=float)


def exact_features(joint, n=5):
    """Return the posterior means of `features`."""
    chances = joint.reshape(len(joint), -1).sum(axis=1)
    return chances @ features(partitions(n)) / chances.sum()
