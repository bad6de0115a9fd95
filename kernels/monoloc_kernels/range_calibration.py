"""Robust line fit and its inversion, for the per-room calibration of the range network."""

import math

import numpy as np

from monoloc_kernels.arrays import Float64Array
from monoloc_kernels.jit import kernel

Pair = tuple[float, float]

_IRLS_ITERATIONS = 8


@kernel
def fit_robust_line(
    points: Float64Array, prior_mean: Pair, prior_sigma: Pair, noise_prior: Pair, student_dof: float
) -> tuple[Pair, tuple[Pair, Pair], float]:
    """Return intercept and slope, their covariance, and the noise variance that all points share.

    Bayesian regression with Student's t errors, by iteratively reweighted least squares (IRLS).
    Rows of `points` are x, y and the point's own variance. `noise_prior` is the shared sigma and
    its pseudo-count.
    """
    noise_sigma, pseudo_count = noise_prior
    weights, noise_variance = np.full(len(points), 1.0), noise_sigma**2
    intercept = slope = intercept_variance = slope_variance = covariance = 0.0
    for _ in range(_IRLS_ITERATIONS):
        sum_w, sum_x, sum_xx = prior_sigma[0] ** -2.0, 0.0, prior_sigma[1] ** -2.0
        sum_y, sum_xy = sum_w * prior_mean[0], sum_xx * prior_mean[1]
        for i, (x, y, variance) in enumerate(points):
            w = weights[i] / (variance + noise_variance)
            sum_w, sum_x, sum_xx = sum_w + w, sum_x + w * x, sum_xx + w * x * x
            sum_y, sum_xy = sum_y + w * y, sum_xy + w * x * y
        determinant = sum_w * sum_xx - sum_x * sum_x
        intercept_variance, slope_variance = sum_xx / determinant, sum_w / determinant
        covariance = -sum_x / determinant
        intercept = intercept_variance * sum_y + covariance * sum_xy
        slope = covariance * sum_y + slope_variance * sum_xy
        excess = 0.0
        for i, (x, y, variance) in enumerate(points):
            square = (y - intercept - slope * x) ** 2
            square += intercept_variance + x * (2 * covariance + x * slope_variance)
            weights[i] = (student_dof + 1) / (student_dof + square / (variance + noise_variance))
            excess += weights[i] * square - variance
        scatter = pseudo_count * noise_sigma**2 + max(excess, 0.0)
        noise_variance = scatter / (pseudo_count + len(points))
    matrix = (intercept_variance, covariance), (covariance, slope_variance)
    return (intercept, slope), matrix, noise_variance


@kernel
def compute_posterior_moments(
    table: Float64Array, observed: float, variance: float
) -> tuple[float, float]:
    """Return the posterior mean and sigma on a grid, given `observed` with noise `variance`.

    Each row of `table` is a grid value, its prior, and the mean and variance of the observation at
    that value.
    """
    mass = first_moment = second_moment = 0.0
    for row in range(len(table)):
        value, total_variance = table[row, 0], table[row, 3] + variance
        # The limit prevents underflow to zero.
        squared_z = min((table[row, 2] - observed) ** 2 / total_variance, 1000.0)
        posterior = table[row, 1] * math.exp(-squared_z / 2) / math.sqrt(total_variance)
        mass, first_moment, second_moment = (
            mass + posterior,
            first_moment + posterior * value,
            second_moment + posterior * value**2,
        )
    return first_moment / mass, math.sqrt(
        max(second_moment / mass - (first_moment / mass) ** 2, 0.0)
    )
