//! Serially dependent noise, modelled as AR(1): eₜ = ρ eₜ₋₁ + white noise.

use crate::linalg::vector::{add_scaled, scale, tail};
use crate::{MatMut, Real};

/// A smaller lag-1 autocorrelation biases no test much.
const MIN_AUTOCORRELATION: f64 = 0.1;
/// The filter keeps this much of a constant, so that its first rows still carry the levels.
const MAX_COEFFICIENT: f64 = 0.995;
/// A series must span this many correlation times for r₂ / r₁ to measure them.
const MIN_CORRELATION_TIMES: f64 = 5.0;

/// The lag-1 autocorrelation of `pair_count` pairs that is significant at `critical_z`.
pub(super) fn compute_threshold<T: Real>(pair_count: usize, critical_z: T) -> T {
    (critical_z / T::from_usize(pair_count).sqrt()).max(T::from_f64(MIN_AUTOCORRELATION))
}

/// The dependence of a series on its past. Both fields are zero unless it is significant.
#[derive(Clone, Copy, Default)]
pub(crate) struct Autocorrelation<T> {
    /// The lag-1 autocorrelation r₁.
    pub coefficient: T,
    /// The correlation time τ = 1 + 2 Σ rₗ dˡ in samples, for rₗ = r₁ dˡ⁻¹: the factor by which
    /// dependence inflates the variance of a slope on a predictor that also decays as dˡ.
    pub time: T,
}

impl<T: Real> Autocorrelation<T> {
    pub fn max(self, other: Self) -> Self {
        Self {
            coefficient: self.coefficient.max(other.coefficient),
            time: self.time.max(other.time),
        }
    }
}

/// Measures a centred series. NaN is ignored.
#[inline(never)]
pub(super) fn estimate_autocorrelation<T: Real>(series: &[T], critical_z: T) -> Autocorrelation<T> {
    let autocovariance = |lag: usize| {
        let products = series.iter().zip(tail(series, lag.min(series.len()))).map(|(&a, &b)| a * b);
        let observed = products.filter(|product| !product.is_nan());
        let (sum, count) = observed.fold((T::ZERO, 0), |(sum, count), x| (sum + x, count + 1));
        (sum / T::from_usize(count), count)
    };
    let [(variance, _), (first, pair_count), (second, _)] = [0, 1, 2].map(autocovariance);
    if first > compute_threshold(pair_count, critical_z) * variance {
        let coefficient = (first / variance).min(T::from_f64(MAX_COEFFICIENT));
        // White noise on top of an AR(1) process lowers r₁, but not the decay d = r₂ / r₁.
        let max_decay = T::ONE - T::from_f64(MIN_CORRELATION_TIMES) / T::from_usize(series.len());
        let decay =
            (second / first).min(max_decay).max(coefficient).min(T::from_f64(MAX_COEFFICIENT));
        let time = T::ONE + (coefficient + coefficient) * decay / (T::ONE - decay.squared());
        Autocorrelation { coefficient, time }
    } else {
        Autocorrelation::default()
    }
}

/// Whether `row` of a matrix whose rows are the samples in `order` follows the previous one in time.
pub(super) fn is_consecutive(order: &[u32], row: usize) -> bool {
    let previous = row.checked_sub(1).and_then(|previous| order.get(previous));
    previous.zip(order.get(row)).is_some_and(|(&previous, &sample)| previous + 1 == sample)
}

/// The transform of Prais and Winsten (1954): aₜ − ρ aₜ₋₁, or √(1 − ρ²) aₜ at the start of a run
/// of consecutive samples. With `transpose`, applies the transposed matrix.
#[inline(never)]
pub(super) fn filter_rows<T: Real>(
    coefficient: T,
    order: &[u32],
    transpose: bool,
    a: &mut MatMut<'_, T>,
) {
    let start_factor = (T::ONE - coefficient.squared()).sqrt();
    for index in 0..a.rows() {
        let row = if transpose { index } else { a.rows() - 1 - index };
        if !is_consecutive(order, row) {
            scale(start_factor, a.row_mut(row));
        } else {
            let [previous, current] = a.two_rows_mut(row - 1, row);
            let (from, to) = if transpose { (current, previous) } else { (previous, current) };
            add_scaled(-coefficient, from, to);
        }
    }
}
