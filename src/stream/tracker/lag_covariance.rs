//! The Kalman filter's covariance for an AR(3) state, as the entries 00, 01, 02, 11, 12 and 22.

use super::vector::{Vector, dot, scale};
use crate::Real;
use crate::kernel::Simd;

/// Inflates variances by more than the rounding error, to keep the matrix positive semidefinite.
const JITTER: f32 = 1e-4;

pub(super) type LagCovariance<T, S> = [Vector<T, S>; 6];

/// The covariance after one step of x₀ ← Σ aₖxₖ + noise.
#[inline(always)]
pub(super) fn predict<T: Real, S: Simd<T>>(
    [p00, p01, p02, p11, p12, p22]: LagCovariance<T, S>,
    coefficients: [Vector<T, S>; 3],
    step_variance: Vector<T, S>,
) -> LagCovariance<T, S> {
    let cross = [
        dot(coefficients, [p00, p01, p02]),
        dot(coefficients, [p01, p11, p12]),
        dot(coefficients, [p02, p12, p22]),
    ];
    [dot(coefficients, cross).max(0.0) + step_variance, cross[0], cross[1], p00, p01, p11]
}

/// Conditions on a measurement of x₀ whose innovation has this `precision`, and returns the gain.
#[inline(always)]
pub(super) fn update<T: Real, S: Simd<T>>(
    covariance: &mut LagCovariance<T, S>,
    precision: Vector<T, S>,
) -> [Vector<T, S>; 3] {
    let [p00, p01, p02, p11, p12, p22] = *covariance;
    let gain = scale(precision, [p00, p01, p02]);
    let remainder = gain[0].complement().max(0.0);
    *covariance = [
        p00 * remainder,
        p01 * remainder,
        p02 * remainder,
        (p11 * (1.0 + JITTER)).sub_product(gain[1], p01),
        p12.sub_product(gain[1], p02),
        (p22 * (1.0 + JITTER)).sub_product(gain[2], p02),
    ];
    gain
}
