//! Separation of layers that are linear combinations of the same blocks.
//!
//! The shear u ← u − t u′, v′ ← v′ + t v leaves u vᵀ + u′v′ᵀ unchanged, so no update of one layer
//! can find it. It is applied wherever it makes the two layers sparser.

use super::noise::NoiseModel;
use crate::linalg::vector::{add_scaled, dot, max_abs, norm, scale};
use crate::{MatMut, Real};
use core::mem::replace;

/// The minimum decrease of the log penalty. Entries near the threshold can cause a smaller one.
const MIN_GAIN: f64 = 3.0;
const MAX_IRLS_ITERATIONS: usize = 40;

/// √(2σ² ln m), about the largest of m = `count` normal variables (Donoho and Johnstone, 1994).
pub(super) fn universal_threshold<T: Real>(variance: T, count: usize) -> T {
    (T::from_f64(2.0) * variance * T::from_usize(count.max(2)).ln()).sqrt()
}

/// Shears the layers, one in each row, and leaves each u of unit norm. Returns whether any moved.
#[inline(never)]
pub(super) fn shear_layers<T: Real>(
    mut left: MatMut<'_, T>,
    mut right: MatMut<'_, T>,
    noise: &NoiseModel<'_, T>,
) -> bool {
    if left.rows() < 2 {
        return false;
    }
    rescale(&mut left, &mut right, noise, |entry, weight| entry * weight);
    let moved = shear_whitened(&mut left, &mut right);
    rescale(&mut left, &mut right, noise, |entry, weight| entry / weight.max(T::MIN_POSITIVE));
    moved
}

/// Maps each entry with the weight of its row or column of the table, and normalises each u.
fn rescale<T: Real>(
    left: &mut MatMut<'_, T>,
    right: &mut MatMut<'_, T>,
    noise: &NoiseModel<'_, T>,
    map: impl Fn(T, T) -> T,
) {
    for (u, v) in left.iter_rows_mut().zip(right.iter_rows_mut()) {
        u.iter_mut().zip(&*noise.row_weights).for_each(|(u, &a)| *u = map(*u, a));
        v.iter_mut().zip(&*noise.col_weights).for_each(|(v, &b)| *v = map(*v, b));
        normalise(u, v);
    }
}

fn normalise<T: Real>(u: &mut [T], v: &mut [T]) {
    let length = norm(u).max(T::EPSILON);
    scale(T::ONE / length, u);
    scale(length, v);
}

fn shear_whitened<T: Real>(left: &mut MatMut<'_, T>, right: &mut MatMut<'_, T>) -> bool {
    let [row_threshold, col_level] =
        [left.cols(), right.cols()].map(|count| universal_threshold(T::ONE, count));
    let mut moved = false;
    for layer in 0..left.rows() {
        for other in (0..left.rows()).filter(|&other| other != layer) {
            let [u, other_u] = left.two_rows_mut(layer, other);
            let [v, other_v] = right.two_rows_mut(layer, other);
            let row_level = row_threshold / norm(v);
            let (mut best_gain, mut best) = (T::from_f64(MIN_GAIN), T::ZERO);
            for shear in [fit_l1_slope(u, other_u, row_level), -fit_l1_slope(other_v, v, col_level)]
            {
                if shear.is_finite() && shear != T::ZERO {
                    let gain = compute_gain(u, -shear, other_u, row_level)
                        + compute_gain(other_v, shear, v, col_level);
                    (best_gain, best) =
                        if gain > best_gain { (gain, shear) } else { (best_gain, best) };
                }
            }
            if best != T::ZERO {
                add_scaled(-best, other_u, u);
                add_scaled(best, v, other_v);
                normalise(u, v);
                moved = true;
            }
        }
    }
    moved
}

/// The decrease of Σ ln(1 + (x/`level`)²), a smooth ℓ₀ penalty, from adding `shear · y` to `x`.
fn compute_gain<T: Real>(x: &[T], shear: T, y: &[T], level: T) -> T {
    let penalty = |entry: T| T::ONE + (entry / level).squared();
    let changed = x.iter().zip(y).filter(|(_, y)| **y != T::ZERO);
    changed.map(|(&x, &y)| (penalty(x) / penalty(x + shear * y)).ln()).sum()
}

/// The t that minimises Σ|x − t·y|, by iteratively reweighted least squares (IRLS).
fn fit_l1_slope<T: Real>(x: &[T], y: &[T], level: T) -> T {
    let mut shear = dot(x, y) / dot(y, y);
    if shear == T::ZERO {
        return shear;
    }
    for _ in 0..MAX_IRLS_ITERATIONS {
        let (mut product, mut square) = (T::ZERO, T::ZERO);
        for (&x, &y) in x.iter().zip(y).filter(|(_, y)| **y != T::ZERO) {
            let weight = y / (x - shear * y).abs().max(T::from_f64(0.1) * level);
            (product, square) = (product + weight * x, square + weight * y);
        }
        let previous = replace(&mut shear, product / square);
        if (shear - previous).abs() * max_abs(y) < T::from_f64(0.01) * level {
            break;
        }
    }
    shear
}
