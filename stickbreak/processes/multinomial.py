"""The multinomial coefficient, which turns a sequence's probability into that of its counts."""

import numpy as np
from scipy import sparse

from stickbreak.processes.compiled import Array


def log_coefficients(counts: sparse.csr_array) -> Array:
    """Return log n! − Σ_k log n_k! for each row of a canonical sparse table of counts."""
    from scipy.special import gammaln

    cells = sparse.csr_array(
        (gammaln(counts.data + 1.0), counts.indices, counts.indptr), counts.shape
    )
    return gammaln(counts.sum(axis=1, dtype=np.float64) + 1) - cells.sum(axis=1)
