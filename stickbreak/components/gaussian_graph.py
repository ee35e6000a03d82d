"""The Gaussian component's part of a PyMC model.

A precision is BᵀB, with B = T W for Bartlett's triangle T and WᵀW = Ψ⁻¹. A mean is
m + B⁻¹ ε / √κ, with standard normal ε. Then B (x − μ) = B (x − m) − ε / √κ needs no inverse.
"""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from stickbreak.components.gaussian_state import LOG_2PI
from stickbreak.data.measurements import Measurements
from stickbreak.processes.compiled import Array


def _learned(name: str, floor: Array, excess: Array, dims: str | None) -> Any:
    """Return floor + Exponential(mean excess) as the variable ``name``, or a fixed floor."""
    if not np.any(excess):
        return pt.as_tensor(floor)
    above = pm.Exponential(f"{name}_excess", 1.0, dims=dims)
    return pm.Deterministic(name, floor + excess * above, dims=dims)


def _bartlett(dof: float, n_clusters: int, d: int) -> Any:
    """Return lower triangles T, of shape (cluster, d, d), with TᵀT ~ Wishart(dof, I)."""
    squares = pm.ChiSquared("bartlett_squares", dof - d + 1 + np.arange(d), shape=(n_clusters, d))
    rows, columns = np.tril_indices(d, -1)
    normals = pm.Normal("bartlett_normals", shape=(n_clusters, len(rows)))
    places = np.zeros((len(rows), d * d))
    places[np.arange(len(rows)), rows * d + columns] = 1
    return pt.sqrt(squares)[:, :, None] * np.eye(d) + (normals @ places).reshape((-1, d, d))


def _deviations(component: Any, data: Measurements) -> Any:
    """Return x − m, with 0 in a gap and a latent point of its interval in a rounded cell."""
    seen = ~np.isnan(data.values)
    deviations = pt.as_tensor(np.where(seen, data.values - component.mean, 0))
    steps = seen * np.array(component.rounding)
    cells = np.nonzero(steps)
    if len(cells[0]) == 0:
        return deviations
    return deviations[cells].inc(
        steps[cells] * pm.Uniform("unrounded", -0.5, 0.5, shape=cells[0].shape)
    )


def _integrate_gaps(root: Any, whitened: Any, gaps: Array, log_f: Any) -> Any:
    """Integrate the missing cells out of ``log_f``, in which they stood at the prior mean.

    With P the precision among a row's m gaps and g = Bᵀ B (x − μ) there, the integral multiplies
    the density by (2π)^(m/2) |P|^(−1/2) exp(gᵀ P⁻¹ g / 2). An identity pads P to full size.
    """
    rows = np.flatnonzero(gaps.any(axis=1))
    masked = root * gaps[rows][:, None, None, :]
    lower = pt.linalg.cholesky(
        masked.mT @ masked + ~gaps[rows][:, None, None] * np.eye(len(gaps.T))
    )
    pulls = (masked * whitened[rows][..., None]).sum(axis=-2)
    solved = pt.linalg.solve_triangular(lower, pulls, lower=True, b_ndim=1)
    log_pivots = pt.log(pt.diagonal(lower, axis1=-2, axis2=-1))
    gain = (solved**2 / 2 - log_pivots).sum(axis=-1)
    return log_f[rows].inc(gain + gaps[rows].sum(axis=1, keepdims=True) * LOG_2PI / 2)


def gaussian_term(component: Any, data: Measurements) -> Any:
    """Add a resolved `Gaussian`'s priors to the current model, and return log f (row, cluster)."""
    floor, excess, correlation = component.prior()
    d, n_clusters = len(data.columns), len(pm.modelcontext(None).coords["cluster"])
    scale = _learned("scale", floor[:d], excess[:d], "column")
    precision = _learned("mean_precision", floor[d], excess[d], None)
    shift = pm.Normal("standard_mean", dims=("cluster", "column")) / pt.sqrt(precision)
    deviations, gaps = _deviations(component, data), np.isnan(data.values)
    per_column, centre = ("cluster", "column"), np.array(component.mean)

    if correlation.shape[-1] == 1:
        root = pt.sqrt(pm.ChiSquared("bartlett_squares", component.dof, dims=per_column) / scale)
        pm.Deterministic("mean", centre + shift / root, dims=per_column)
        if component.covariance == "diag":
            pm.Deterministic("variance", root**-2, dims=per_column)
        else:
            pm.Deterministic("covariance", root[..., None] ** -2, dims=(*per_column, "column_bis"))
        cells = pt.log(root) - ((deviations[:, None] * root - shift) ** 2 + LOG_2PI) / 2
        return (cells * ~gaps[:, None]).sum(axis=-1)

    whitener = np.linalg.inv(np.linalg.cholesky(correlation[0])) / pt.sqrt(scale)
    root = _bartlett(component.dof, n_clusters, d) @ whitener
    factor = pt.linalg.solve_triangular(root, np.eye(d), lower=True)
    pm.Deterministic("mean", centre + (factor * shift[:, None]).sum(axis=-1), dims=per_column)
    pm.Deterministic("covariance", factor @ factor.mT, dims=(*per_column, "column_bis"))
    whitened = (deviations @ root.reshape((-1, d)).T).reshape((-1, n_clusters, d)) - shift
    log_det = pt.log((root * np.eye(d)).sum(axis=-1)).sum(axis=-1)
    log_f = log_det - ((whitened**2).sum(axis=-1) + d * LOG_2PI) / 2
    return _integrate_gaps(root, whitened, gaps, log_f) if gaps.any() else log_f
