"""The log density and gradient of the hierarchical Dirichlet-multinomial, for NUTS.

The parameters are log c and a matrix θ of (1 + terms) × categories. A group of rows with design
row z, whose first entry is 1, has log α = log c + log softmax(z θ). Adding a constant to a row of
θ changes nothing, so that spare direction gets a density of its own. It is made as narrow
as independent entries would make it, and a diagonal mass matrix then fits the whole posterior.
"""

import math
from typing import NamedTuple

import numpy as np

from stickbreak.components.overdispersed_terms import SLOPE, VALUE, Terms, fill_group, fill_totals
from stickbreak.processes.compiled import Array, compiled, kernel, log_sum_exp


class Geometry(NamedTuple):
    """The priors, and how a position x maps to θ = scale · x, plus ``centre`` in the first row.

    Where ``stretched``, the first row takes x − exp(−x), which draws in the long left tail of a
    category that was never seen. The spare direction of the first row has the density of
    Σ_j exp(θ_j + log_rates_j) ~ Gamma(total_shape), and that of row p of Σ_j pin_pj θ_pj ~ N(0, 1).
    """

    design: Array
    centre: Array
    scale: Array
    stretched: Array
    log_rates: Array
    total_shape: float
    pin: Array
    start_log_total: float
    alpha: float
    log_total_mean: float
    log_total_sd: float
    effect_sd: float


@kernel
def unpack(position: Array, geometry: Geometry, theta: Array) -> float:
    """Fill θ from a position, and return log c."""
    n_categories = theta.shape[1]
    for p in range(len(theta)):
        for j in range(n_categories):
            theta[p, j] = geometry.scale[p, j] * position[1 + p * n_categories + j]
    for j in range(n_categories):
        theta[0, j] += geometry.centre[j]
        if geometry.stretched[j]:
            theta[0, j] -= math.exp(-position[1 + j])
    return geometry.start_log_total + position[0]


@kernel
def _log_share_prior(theta: Array, geometry: Geometry, gradient: Array) -> float:
    """Return the log prior of the first row of θ up to a constant, and write its gradient."""
    log_sum, total, value = log_sum_exp(theta), 0.0, 0.0
    for j in range(len(theta)):
        gradient[j] = math.exp(theta[j] + geometry.log_rates[j])
        total += gradient[j]
    for j in range(len(theta)):
        value += geometry.alpha * (theta[j] - log_sum)
        gradient[j] *= geometry.total_shape / total - 1
        gradient[j] += geometry.alpha * (1 - len(theta) * math.exp(theta[j] - log_sum))
    return value + geometry.total_shape * math.log(total) - total


@kernel
def _log_effect_prior(theta: Array, sd: float, pin: Array, gradient: Array) -> float:
    """Do the same for a later row, whose differences from their mean are Gaussian."""
    mean = spare = value = 0.0
    for j in range(len(theta)):
        mean += theta[j] / len(theta)
        spare += pin[j] * theta[j]
    for j in range(len(theta)):
        value -= 0.5 * ((theta[j] - mean) / sd) ** 2
        gradient[j] = (mean - theta[j]) / sd**2 - spare * pin[j]
    return value - 0.5 * spare * spare


@compiled(inline="always")
def _sum_cell(terms: Terms, cell: int, table: Array) -> tuple[float, float]:
    """Return a cell's part of the log likelihood, and its derivative in log α."""
    value = slope = 0.0
    for t in range(terms.cell_start[cell], terms.cell_start[cell + 1]):
        value += terms.repeats[t] * table[t, VALUE]
        slope += terms.repeats[t] * table[t, SLOPE]
    return value, slope


@kernel
def _log_likelihood(
    theta: Array, log_total: float, design: Array, terms: Terms, table: Array, gradient: Array
) -> tuple[float, float]:
    """Return the log likelihood and its derivative in log c, and add its gradient in θ."""
    n_categories = theta.shape[1]
    predictor, pull = np.empty(n_categories), np.empty(n_categories)
    fill_totals(terms, log_total, table)
    value, slope = _sum_cell(terms, len(terms.category), table)
    value, slope = -value, -slope
    for group in range(len(design)):
        for j in range(n_categories):
            predictor[j] = theta[0, j]
        for p in range(1, len(theta)):
            for j in range(n_categories):
                predictor[j] += design[group, p] * theta[p, j]
        largest, total = -math.inf, 0.0
        for j in range(n_categories):
            largest = max(largest, predictor[j])
        for j in range(n_categories):
            pull[j] = math.exp(predictor[j] - largest)
            total += pull[j]
        fill_group(terms, group, predictor, log_total - largest - math.log(total), table)

        group_slope = 0.0
        for cell in range(terms.group_start[group], terms.group_start[group + 1]):
            cell_value, cell_slope = _sum_cell(terms, cell, table)
            value += cell_value
            group_slope += cell_slope
            for p in range(len(theta)):
                gradient[p, terms.category[cell]] += design[group, p] * cell_slope
        slope += group_slope
        for p in range(len(theta)):
            factor = design[group, p] * group_slope / total
            for j in range(n_categories):
                gradient[p, j] -= factor * pull[j]
    return value, slope


@kernel
def log_density(
    position: Array, geometry: Geometry, terms: Terms, table: Array
) -> tuple[float, Array]:
    """Return the log posterior density of a position, up to a constant, and its gradient."""
    theta, by_theta = np.empty(geometry.scale.shape), np.empty(geometry.scale.shape)
    log_total = unpack(position, geometry, theta)
    value = _log_share_prior(theta[0], geometry, by_theta[0])
    for p in range(1, len(theta)):
        value += _log_effect_prior(theta[p], geometry.effect_sd, geometry.pin[p - 1], by_theta[p])
    likelihood, slope = _log_likelihood(theta, log_total, geometry.design, terms, table, by_theta)
    distance = (log_total - geometry.log_total_mean) / geometry.log_total_sd
    value += likelihood - 0.5 * distance * distance

    gradient = np.empty(len(position))
    gradient[0] = slope - distance / geometry.log_total_sd
    n_categories = theta.shape[1]
    for p in range(len(theta)):
        for j in range(n_categories):
            gradient[1 + p * n_categories + j] = by_theta[p, j] * geometry.scale[p, j]
    for j in range(n_categories):
        if geometry.stretched[j]:
            stretch = 1 + math.exp(-position[1 + j])
            value += math.log(stretch)
            gradient[1 + j] = gradient[1 + j] * stretch + 1 / stretch - 1
    return value, gradient
