//! Slow baselines, such as photobleaching, as polynomials in time.
//!
//! The polynomials are projected out of every pixel and every stored trace. Each component
//! estimates its own baseline together with its spikes, which restores the calcium that the
//! projection removed (Frisch–Waugh–Lovell).

use crate::linalg::vector::{add_scaled, dot, norm, scale};
use crate::workspace::const_min;
use crate::{Mat, MatMut, Real};

/// The terms of a cubic, which fits an exponential decay to one half within 0.02%.
pub(super) const MAX_TERMS: usize = 4;
/// Each term beyond the constant needs this many frames, or it would resemble one transient.
const FRAMES_PER_TERM: usize = 128;

/// A baseline in the orthonormal basis. Unused terms are zero.
pub(super) type Coefficients<T> = [T; MAX_TERMS];

pub(super) const fn count_terms(frames: usize) -> usize {
    const_min(1 + frames / FRAMES_PER_TERM, MAX_TERMS)
}

/// Fills the rows of `basis` with the orthonormal polynomials of degree 0, 1, …
pub(super) fn fill_basis<T: Real>(basis: &mut MatMut<'_, T>) {
    let centre = T::from_usize(basis.cols()) * T::from_f64(0.5);
    for degree in 0..basis.rows() {
        let (lower, mut rest) = basis.view_mut().split_rows(degree);
        let row = rest.row_mut(0);
        for (frame, entry) in row.iter_mut().enumerate() {
            let time = T::from_usize(frame) / centre - T::ONE;
            *entry = (0..degree).fold(T::ONE, |power, _| power * time);
        }
        project_out(lower.view(), row);
        scale(T::ONE / norm(row), row);
    }
}

pub(super) fn compute_coefficients<T: Real>(basis: Mat<'_, T>, trace: &[T]) -> Coefficients<T> {
    let mut coefficients = [T::ZERO; MAX_TERMS];
    coefficients.iter_mut().zip(basis.iter_rows()).for_each(|(c, row)| *c = dot(row, trace));
    coefficients
}

pub(super) fn subtract_baseline<T: Real>(
    basis: Mat<'_, T>,
    baseline: Coefficients<T>,
    trace: &mut [T],
) {
    basis.iter_rows().zip(baseline).for_each(|(row, c)| add_scaled(-c, row, trace));
}

pub(super) fn project_out<T: Real>(basis: Mat<'_, T>, trace: &mut [T]) {
    subtract_baseline(basis, compute_coefficients(basis, trace), trace);
}
