"""One step of EM for a mixture of Dirichlet-multinomials."""

import math

import numpy as np

from stickbreak.components.overdispersed_mode import SharePrior, climb, term_weights
from stickbreak.components.overdispersed_terms import Terms, fill_table, row_log_pmf
from stickbreak.processes.compiled import Array, kernel, log_sum_exp


@kernel
def em_step(
    terms: Terms,
    prior: SharePrior,
    sharpness: float,
    weights: Array,
    log_shares: Array,
    log_totals: Array,
    membership: Array,
) -> float:
    """Fill ``membership`` (cluster, row), then move the weights and parameters uphill in place.

    Memberships are raised to the power ``sharpness``. At 1, which is plain EM, the result is the
    log likelihood before the move.
    """
    n_clusters, n_rows = membership.shape
    tables = np.empty((n_clusters, len(terms.counts), 3))
    joint = np.empty((n_rows, n_clusters))
    for k in range(n_clusters):
        table, log_weight = tables[k], math.log(weights[k])
        fill_table(terms, log_shares[k], log_totals[k], table)
        for row in range(n_rows):
            joint[row, k] = sharpness * (log_weight + row_log_pmf(terms, row, table))
        weights[k] = 1e-12
    log_likelihood = 0.0
    for row in range(n_rows):
        log_density = log_sum_exp(joint[row])
        log_likelihood += log_density
        for k in range(n_clusters):
            membership[k, row] = math.exp(joint[row, k] - log_density)
            weights[k] += membership[k, row] / n_rows
    for k in range(n_clusters):
        own = term_weights(terms, membership[k])
        log_totals[k] = climb(terms, own, tables[k], prior, log_shares[k], log_totals[k])
    return log_likelihood
