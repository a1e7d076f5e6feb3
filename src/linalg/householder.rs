//! Householder QR, and the scaling that it shares with the SVD.
//!
//! The matrix is stored transposed, so that each of its columns is a contiguous row here.

use super::vector::{at, head_mut, scale, set, tail, tail_mut};
use crate::kernel::vector::{add_scaled_on, dot_on, scale_on};
use crate::kernel::{Simd, SimdKernel, outlined, prevent_unroll};
use crate::{MatMut, Operand, Real};

/// The magnitude that the largest entry is scaled to. In `f32`, fourth powers then stay in range
/// from [`negligible_norm`] up to the norm of a large matrix.
const SCALED_MAGNITUDE: f64 = 32768.0;

/// Norms below this, after [`load_scaled`], are far below the rounding error of the largest entry.
#[inline(always)]
pub(super) fn negligible_norm<T: Real>() -> T {
    T::from_f64(SCALED_MAGNITUDE / 256.0) * T::EPSILON
}

/// Copies `a`, scaled by a power of two derived from its `max_magnitude`, so that no square
/// overflows or underflows. Returns the factor that undoes the scaling.
#[inline]
pub(super) fn load_scaled<T: Real>(
    a: &Operand<'_, T>,
    max_magnitude: T,
    to: &mut MatMut<'_, T>,
) -> T {
    let scale_factor = max_magnitude.binade() * T::from_f64(1.0 / SCALED_MAGNITUDE);
    let normal_scale = scale_factor.max(T::MIN_POSITIVE);
    T::copy_scaled(to, a, T::ONE / normal_scale);
    // The reciprocal of a subnormal factor would overflow, so it is applied in two steps.
    if scale_factor < normal_scale {
        to.iter_rows_mut().for_each(|row| scale(normal_scale / scale_factor, row));
    }
    scale_factor
}

/// Factors A = Q R.
pub(super) struct HouseholderQr<'a, 'b, T> {
    /// The columns of A (m × n, with m ≥ n). They are overwritten by those of Q.
    pub columns: &'a mut MatMut<'b, T>,
    /// Receives Rᵀ, square: row j is column j of R.
    pub r_transposed: MatMut<'a, T>,
    /// Scratch: the scalar τ of each step's reflector.
    pub taus: &'a mut [T],
}

impl<T: Real> SimdKernel<T> for HouseholderQr<'_, '_, T> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd<T>>(self, simd: S) {
        let Self { columns, mut r_transposed, taus } = self;
        for step in 0..columns.rows() {
            let column = columns.row_mut(step);
            for (row, entry) in r_transposed.row_mut(step).iter_mut().enumerate() {
                prevent_unroll();
                let r_entry = head_mut(column, step).get_mut(row);
                *entry = r_entry.map_or(T::ZERO, core::mem::take);
            }
            let (diagonal, tau) = make_reflector(simd, tail_mut(column, step));
            r_transposed.set(step, step, diagonal);
            set(taus, step, tau);
            apply_reflector(simd, columns, step, tau);
        }
        for step in (0..columns.rows()).rev() {
            apply_reflector(simd, columns, step, at(taus, step));
            // Column `step` of Q is this reflector applied to axis `step`.
            let (column, diagonal) = (columns.row_mut(step), r_transposed.at(step, step));
            let factor = if diagonal == T::ZERO { T::ZERO } else { T::ONE / diagonal };
            let first = T::ONE + factor * at(column, step);
            scale_on(simd, factor, tail_mut(column, step / S::LANES * S::LANES));
            set(column, step, first);
        }
    }
}

/// Overwrites `x` by the h for which I − τ h hᵀ maps `x` to β times the first axis, and returns
/// (β, τ). Both are zero if `x` is negligible.
#[inline(always)]
fn make_reflector<T: Real, S: Simd<T>>(simd: S, x: &mut [T]) -> (T, T) {
    let (first, norm) = (at(x, 0), dot(simd, x, x).sqrt());
    if norm < negligible_norm::<T>().squared() {
        return (T::ZERO, T::ZERO);
    }
    let shift = norm.copysign(first);
    set(x, 0, first + shift);
    (-shift, T::ONE / (shift * (first + shift)))
}

/// Applies the reflector in row `step` to all later rows.
#[inline(always)]
fn apply_reflector<T: Real, S: Simd<T>>(simd: S, columns: &mut MatMut<'_, T>, step: usize, tau: T) {
    outlined!(simd, || {
        // The reflector is zero before `step`. A vector-aligned start keeps store forwarding.
        let start = step / S::LANES * S::LANES;
        let (done, mut later) = columns.view_mut().split_rows(step + 1);
        let reflector = tail(done.row(step), start);
        for column in later.iter_rows_mut() {
            let column = tail_mut(column, start);
            add_scaled_on(simd, -tau * dot_on(simd, reflector, column), reflector, column);
        }
    });
}

/// An inner product that is inlined with SIMD, and one shared copy on a microcontroller.
#[inline(always)]
pub(super) fn dot<T: Real, S: Simd<T>>(simd: S, x: &[T], y: &[T]) -> T {
    if crate::kernel::MAX_LANES == 1 { super::vector::dot(x, y) } else { dot_on(simd, x, y) }
}
