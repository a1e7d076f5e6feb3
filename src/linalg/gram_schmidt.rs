//! Modified Gram–Schmidt, before and after the Jacobi sweeps of the SVD.
//!
//! The matrix is stored transposed, so that each of its columns is a contiguous row here.

use super::householder::{dot, negligible_norm};
use super::vector::{argmax, at, set};
use crate::kernel::vector::{add_scaled_on, dot_on, scale_on};
use crate::kernel::{Simd, SimdKernel, prevent_unroll};
use crate::{MatMut, Real};

/// Computes a square R with RᵀR = AᵀA by QR with column pivoting. R is triangular up to the column
/// permutation, and as accurate as Householder's (Björck 1967).
///
/// Pivots are raised to [`negligible_norm`], far below rounding error, so R always has full rank.
pub(super) struct PivotedGramSchmidt<'a, 'b, T> {
    /// The columns of A. They are overwritten.
    pub columns: &'a mut MatMut<'b, T>,
    /// Receives R.
    pub r: &'a mut MatMut<'b, T>,
    /// Scratch: each column's remaining squared norm, or NaN once it has been a pivot.
    pub squared_norms: &'a mut [T],
}

impl<T: Real> SimdKernel<T> for PivotedGramSchmidt<'_, '_, T> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd<T>>(self, simd: S) {
        let Self { columns, r, squared_norms } = self;
        let mut last_recomputed = T::INFINITY;
        for (step, entries) in r.iter_rows_mut().enumerate() {
            // Norms are downdated, and recomputed once cancellation has lost half the digits.
            let mut pivot = argmax(squared_norms, 0);
            if step == 0 || at(squared_norms, pivot) < last_recomputed * T::EPSILON.sqrt() {
                for (entry, column) in squared_norms.iter_mut().zip(columns.view().iter_rows()) {
                    if step == 0 || !entry.is_nan() {
                        *entry = dot(simd, column, column);
                    }
                }
                pivot = argmax(squared_norms, 0);
                last_recomputed = at(squared_norms, pivot);
            }
            set(squared_norms, pivot, T::NAN);
            let column = columns.row(pivot);
            let norm = dot(simd, column, column).sqrt().max(negligible_norm());
            let inverse = T::ONE / norm;
            for (other, (entry, squared)) in entries.iter_mut().zip(&mut *squared_norms).enumerate()
            {
                prevent_unroll();
                *entry = T::ZERO;
                if !squared.is_nan() {
                    let [x, y] = columns.two_rows_mut(pivot, other);
                    let coefficient = inverse * dot_on(simd, x, y);
                    (*entry, *squared) = (coefficient, *squared - coefficient.squared());
                    add_scaled_on(simd, -coefficient * inverse, x, y);
                }
            }
            set(entries, pivot, norm);
        }
    }
}

/// Orthonormalises columns in order. A linearly dependent one is replaced by a coordinate axis.
pub(super) struct Orthonormalise<'a, 'b, T>(pub &'a mut MatMut<'b, T>);

impl<T: Real> SimdKernel<T> for Orthonormalise<'_, '_, T> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd<T>>(self, simd: S) {
        // An axis that has been tried lies in the span from then on, so none is tried twice.
        let mut axes = 0..self.0.cols();
        for step in 0..self.0.rows() {
            let (previous, mut later) = self.0.view_mut().split_rows(step);
            let column = later.row_mut(0);
            // Each repeat removes a quarter of the squared norm, or consumes an axis.
            loop {
                let squared_norm = dot(simd, column, column);
                if squared_norm <= negligible_norm::<T>().squared() {
                    let Some(axis) = axes.next() else { break };
                    scale_on(simd, T::ZERO, column);
                    set(column, axis, T::ONE);
                    continue;
                }
                let (mut removed, noise_floor) =
                    (T::ZERO, T::from_f64(4.0) * T::EPSILON.squared() * squared_norm);
                for basis_vector in previous.view().iter_rows() {
                    let coefficient = dot_on(simd, basis_vector, column);
                    // With SIMD, the branch would cost more than the work that it saves.
                    if S::LANES > 1 || coefficient.squared() > noise_floor {
                        removed += coefficient.squared();
                        add_scaled_on(simd, -coefficient, basis_vector, column);
                    }
                }
                if removed < T::from_f64(0.25) * squared_norm || !squared_norm.is_finite() {
                    scale_on(simd, T::ONE / (squared_norm - removed).sqrt(), column);
                    break;
                }
            }
        }
    }
}
