//! The [`Uncertainty`] of a batch fit, from its residuals.
//!
//! For least squares on s predictors, a new reading at x has the error variance σ²(1 + 1/n + h(x)),
//! where h is the leverage. A fit of rank r spends a·s + (1 − a)·r degrees of freedom on a response
//! whose row of V has the squared norm a, which scales h. Serial dependence inflates 1/n, and the
//! total is raised to the cross-validated error where that is larger.

use super::bounds::Bounds;
use super::columns::reciprocal;
use super::dense::{Dense, compute_response_weight};
use super::design::Design;
use super::estimate::Estimate;
use super::shrinkage::Choice;
use super::uncertainty::{Uncertainty, compute_leverage_factor};
use crate::linalg::vector::{at, dot, sum_of_squares};
use crate::workspace::{const_max, const_min};
use crate::{Error, MatMut, Need, Real, Result, Workspace};

/// A larger support stores only a diagonal L: a square one would outweigh the model many times.
const MAX_SQUARE_FACTOR: usize = 64;
/// The fraction of a response's samples that the offset, and the slopes, are each taken to spend
/// at most. Beyond it the RSS says little, and the cross-validated error sets the scale.
const MAX_OFFSET_FRACTION: f64 = 0.34;
const MAX_SLOPE_FRACTION: f64 = 0.6;

pub(super) const fn need(bounds: &Bounds) -> Need {
    let size = const_min(bounds.rows, MAX_SQUARE_FACTOR);
    let factor = Need::reals(const_max(size * size, bounds.rows));
    let gram = Need::matrix(bounds.panel_rows.saturating_add(size), size);
    Need::matrix(2, bounds.responses).plus(factor).plus(gram)
}

/// Needs the masked residuals in `data`. The result lives in `memory`.
#[inline(never)]
pub(super) fn estimate_uncertainty<'a, T: Real>(
    data: &Dense<'_, T>,
    estimate: &Estimate<'_, T>,
    choice: Option<&Choice<T>>,
    mut memory: Workspace<'a, T>,
) -> Result<Uncertainty<'a, T>> {
    let (responses, rows) = (estimate.factors.weights.len(), estimate.rows);
    let (noise_std, slope_std) = (memory.reals(responses), memory.reals(responses));
    let mut factor = memory.matrix(if rows > MAX_SQUARE_FACTOR { 1 } else { rows }, rows);
    let penalty = choice.map_or(T::ZERO, |choice| choice.shrinkage);
    let model_dof = write_leverage_factor(data, estimate.support(), penalty, &mut factor, memory)?;
    write_stds(data, estimate, choice, model_dof, [&mut *noise_std, &mut *slope_std]);
    Ok(Uncertainty { noise_std, slope_std, leverage_factor: factor.into_view() })
}

/// Writes L with LᵀL = (XᵀX + nλI)⁻¹, or a diagonal L of the same mean leverage, in the data's
/// units. Returns the trace of the hat matrix.
#[inline(never)]
fn write_leverage_factor<T: Real>(
    data: &Dense<'_, T>,
    support: &[u32],
    penalty: T,
    factor: &mut MatMut<'_, T>,
    mut scratch: Workspace<'_, T>,
) -> Result<T> {
    let (samples, size) = (T::from_usize(data.sample_count()), T::from_usize(support.len()));
    let mut model_dof = (size / (T::ONE + penalty)).min(samples);
    let mut is_square = factor.rows() == factor.cols();
    if is_square {
        let mut panel = scratch.matrix(data.total_sample_count(), support.len());
        let mut gram = scratch.matrix(support.len(), support.len());
        data.gather(support, panel.view_mut());
        data.gram(support, panel.view(), gram.view_mut())?;
        let ridge = samples * penalty.max(T::from_f64(8.0) * T::EPSILON * size);
        (0..support.len()).for_each(|i| gram.set(i, i, gram.at(i, i) + ridge));
        match compute_leverage_factor(gram, factor.view_mut()) {
            Err(Error::Singular { .. }) => is_square = false,
            result => model_dof = result.map(|()| size - ridge * sum_of_squares(factor.view()))?,
        }
    }
    if !is_square {
        let (value, last_row) = ((model_dof / (samples * size)).sqrt(), factor.rows() - 1);
        factor.fill(T::ZERO);
        (0..support.len()).for_each(|col| factor.set(col.min(last_row), col, value));
    }
    let [x, _] = data.units();
    for row in factor.iter_rows_mut() {
        row.iter_mut().zip(support).for_each(|(entry, &col)| *entry *= at(x.factors, col as usize));
    }
    Ok(model_dof.max(T::ZERO))
}

#[inline(never)]
fn write_stds<T: Real>(
    data: &Dense<'_, T>,
    estimate: &Estimate<'_, T>,
    choice: Option<&Choice<T>>,
    model_dof: T,
    [noise_std, slope_std]: [&mut [T]; 2],
) {
    let (samples, coefficient) =
        (T::from_usize(data.sample_count()), data.noise.serial_correlation);
    let inflation = (T::ONE + coefficient.squared()) / (T::ONE - coefficient.squared());
    let offset_dof =
        (samples - T::from_usize(data.dof())) * (T::ONE + coefficient) / (T::ONE - coefficient);
    let rank = T::from_usize(estimate.rank).min(model_dof);
    let (mut expected_error, [_, y]) = (T::ZERO, data.units());
    for (col, (noise, slope)) in noise_std.iter_mut().zip(slope_std.iter_mut()).enumerate() {
        let ((rss, missing_count), v) = (data.response_stats(col), estimate.v().row(col));
        let count = (samples - missing_count).max(T::ONE);
        let squared_norm =
            (dot(v, v) * reciprocal(at(estimate.factors.weights, col).squared())).min(T::ONE);
        let dof =
            if squared_norm > T::ZERO { rank + squared_norm * (model_dof - rank) } else { T::ZERO };
        let offset_fraction = (offset_dof / count).min(T::from_f64(MAX_OFFSET_FRACTION));
        let slope_fraction = (dof / count).min(T::from_f64(MAX_SLOPE_FRACTION));
        let residual_dof = count * (T::ONE - offset_fraction - slope_fraction);
        let variance = rss / residual_dof;
        expected_error += count
            * compute_response_weight(samples, missing_count)
            * variance
            * (T::ONE + offset_fraction + slope_fraction / (T::ONE - slope_fraction));
        let unit = compute_t_ratio(residual_dof / inflation) * reciprocal(at(y.factors, col));
        *slope = unit * (variance * slope_fraction * samples * reciprocal(model_dof)).sqrt();
        let is_estimable = count > samples - T::from_usize(data.dof());
        *noise = if is_estimable {
            unit * (variance * (T::ONE + offset_fraction)).sqrt()
        } else {
            T::INFINITY
        };
    }
    let optimism = choice.map_or(T::ONE, |choice| choice.error * reciprocal(expected_error));
    let factor = optimism.max(T::ONE).min(T::MAX).sqrt();
    // `min` also replaces the NaN that an overflow can give.
    noise_std.iter_mut().for_each(|std| *std = (*std * factor).min(T::INFINITY));
    slope_std.iter_mut().for_each(|std| *std = (*std * factor).min(T::MAX));
}

/// The 97.5% quantile of Student's t over that of the normal (Abramowitz and Stegun, 26.7.5).
fn compute_t_ratio<T: Real>(dof: T) -> T {
    let terms = [0.81, 1.304, 1.44, 1.21, 1.0].map(T::from_f64);
    terms.into_iter().fold(T::ZERO, |sum, term| sum / dof.max(T::ONE) + term)
}
