"""Whether a small table could be a sample from one Gaussian.

For one Gaussian, the scores of the principal components are a uniformly random set of orthonormal
columns, whatever its covariance. So both tests here hold for any correlation between the columns.
"""

import numpy as np

from stickbreak.processes.compiled import Array

#: The share of Gaussian tables that Shapiro and Wilk's test refuses, and its most rows.
_SHAPE_ALARMS, _SHAPE_ROWS = 0.04, 5000
#: A table is clumped if it is more so than this many Gaussian ones. Past these rows, shape tells.
_SIMULATIONS, _CLUMP_ROWS = 99, 100


def passes_for_gaussian(standard: Array) -> bool:
    """Judge a standardised table, by its complete rows if they are at least a third of it.

    In a wide table, only the components above noise (the Marchenko-Pastur edge) can tell anything.
    """
    complete = standard[~np.isnan(standard).any(axis=1)]
    standard = complete if 3 * len(complete) >= len(standard) else np.nan_to_num(standard)
    standard = standard - standard.mean(axis=0)
    scores, singular, _ = np.linalg.svd(standard, full_matrices=False)
    n, d = standard.shape
    is_wide = n < 2 * d
    scores = scores[:, singular > (1.05 * (np.sqrt(n) + np.sqrt(d)) if is_wide else 1e-6)]
    if n < 3 or scores.size == 0:
        return True
    samples = scores if is_wide or d == 1 else np.hstack([scores, standard])
    return _have_normal_shape(samples) and not (n <= _CLUMP_ROWS and _is_clumped(scores))


def _have_normal_shape(samples: Array) -> bool:
    from scipy.stats import shapiro

    samples = samples[:: -(-len(samples) // _SHAPE_ROWS)]
    if not np.ptp(samples, axis=0).all():
        return False
    return bool(shapiro(samples, axis=0).pvalue.min() > _SHAPE_ALARMS / samples.shape[1])


def _is_clumped(scores: Array) -> bool:
    """Compare the rows' mean log distance to their nearest neighbours with that in simulations."""
    normals = np.random.default_rng(0).standard_normal((_SIMULATIONS, *scores.shape))
    simulated = np.linalg.qr(normals - normals.mean(axis=1, keepdims=True)).Q
    tables = np.concatenate([scores[None], simulated])
    lengths = np.vecdot(tables, tables)
    squares = lengths[:, None] + lengths[..., None] - 2 * tables @ tables.mT
    nearest = np.where(np.eye(len(scores)), np.inf, squares).min(axis=2)
    return bool(np.log(np.maximum(nearest, 1e-12)).mean(axis=1).argmin() == 0)
