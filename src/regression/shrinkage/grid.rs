//! The grid of penalties: the points of the ridge path, then those of the sparse path.

use crate::Real;

pub(super) const PATH_LENGTH: usize = 24;
pub(crate) const POINT_COUNT: usize = 2 * PATH_LENGTH;
/// The first λ, which shrinks an orthonormal predictor's coefficient to 3%.
const MAX_PENALTY: f64 = 30.0;
/// The ratio of consecutive λ, so that a path spans nine decades.
const PENALTY_RATIO: f64 = 0.4;

/// The penalty per sample, λ, at a point.
pub(super) fn compute_penalty<T: Real>(point: usize, rows: usize, samples: usize) -> T {
    let first =
        T::from_f64(MAX_PENALTY) * (T::from_usize(rows) / T::from_usize(samples)).max(T::ONE);
    (0..point % PATH_LENGTH).fold(first, |penalty, _| penalty * T::from_f64(PENALTY_RATIO))
}

/// The index after the last point of the path that holds `point`.
pub(crate) const fn path_end(point: usize) -> usize {
    (point / PATH_LENGTH + 1) * PATH_LENGTH
}
