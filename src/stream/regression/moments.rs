//! Running XᵀX and XᵀY with forgetting, as a design for the batch solver's pursuit.
//!
//! They are held as correlations and standard deviations, so that no choice of units can
//! overflow, and an idle input causes no covariance windup.

use crate::error::check_finite;
use crate::linalg::gemm;
use crate::linalg::vector::{at, copy, copy_scaled, head, max_abs, set, tail};
use crate::regression::columns::{add_column_squares, reciprocal, scale_columns, vectorised};
use crate::regression::design::{Design, Target};
use crate::regression::estimate::Units;
use crate::regression::uncertainty::compute_leverage_factor;
use crate::workspace::layout;
use crate::{Error, Mat, MatMut, Real, Result, Workspace};

/// The fraction of a response's energy, in ε, below which its residual is rounding error.
pub(super) const ROUNDING: f64 = 64.0;
/// By Chebyshev's inequality, at most 1% of any column lies beyond this many standard deviations.
const FAR_Z: f64 = 10.0;

layout! {
    /// The columns are the predictors and then the responses.
    pub(super) struct Sums(predictors: usize, responses: usize) {
        /// The sum of the samples' weights, and of their squares.
        weight_sums: reals(2),
        /// Of each predictor with each column.
        correlations: matrix(predictors, predictors.saturating_add(responses)),
        means: reals(predictors.saturating_add(responses)),
        /// The rounding error of each mean, for compensated summation.
        mean_remainders: reals(predictors.saturating_add(responses)),
        stds: reals(predictors.saturating_add(responses)),
        /// Each response's correlation with itself, which rounds as the others do.
        energies: reals(responses),
        /// The weighted fraction of samples in which each response was present.
        observed_fractions: reals(responses),
    }
}

pub(super) struct Moments<'a, T> {
    pub sums: Sums<'a, T>,
    pub intercept: bool,
}

impl<T: Real> Moments<'_, T> {
    pub fn predictors(&self) -> usize {
        self.sums.correlations.rows()
    }

    /// The sum of the samples' weights.
    pub fn weight(&self) -> T {
        at(self.sums.weight_sums, 0)
    }

    /// The degrees of freedom that a fit on this many predictors leaves, which may be negative.
    pub fn residual_dof(&self, support_size: usize) -> T {
        T::from_usize(self.dof()) - T::from_usize(support_size)
    }

    /// A response's observed fraction once `value` has been added.
    pub fn next_observed_fraction(&self, response: usize, value: T) -> T {
        let gain = T::ONE / (self.weight() + T::ONE);
        update_fraction(at(self.sums.observed_fractions, response), gain, value)
    }

    /// Returns an error if an entry of a sample is too far from its mean to be added.
    pub fn check_range<'s>(&self, sample: impl Iterator<Item = &'s T>) -> Result<()> {
        let mut pairs = sample.zip(&*self.sums.means);
        let is_valid = pairs.all(|(&entry, &mean)| is_in_range(entry - mean));
        if is_valid { Ok(()) } else { Err(Error::Overflow { name: "the sample" }) }
    }

    /// Whether `value` lies outside the range that a column has had.
    pub fn is_far(&self, col: usize, value: T) -> bool {
        (value - at(self.sums.means, col)).abs() > T::from_f64(FAR_Z) * at(self.sums.stds, col)
    }

    /// The nearest value that is not far. A column that has been constant has no range to keep.
    pub fn clip_to_range(&self, col: usize, value: T) -> T {
        let (mean, radius) =
            (at(self.sums.means, col), T::from_f64(FAR_Z) * at(self.sums.stds, col));
        if radius > T::ZERO { value.max(mean - radius).min(mean + radius) } else { value }
    }

    /// Replaces each prediction that has overflowed by its response's mean.
    pub fn limit_predictions(&self, predictions: &mut [T]) {
        for (value, &mean) in predictions.iter_mut().zip(tail(self.sums.means, self.predictors())) {
            if value.is_nan() || !is_in_range(*value - mean) {
                *value = mean;
            }
        }
    }

    /// Forgets a response's readings, and takes `value` as its mean.
    pub fn clear_response(&mut self, response: usize, value: T) {
        let col = self.predictors() + response;
        (0..self.predictors()).for_each(|row| self.sums.correlations.set(row, col, T::ZERO));
        set(self.sums.means, col, if self.intercept { value } else { T::ZERO });
        set(self.sums.mean_remainders, col, T::ZERO);
        set(self.sums.stds, col, T::ZERO);
        set(self.sums.energies, response, T::ZERO);
        set(self.sums.observed_fractions, response, T::ZERO);
        if self.sums.observed_fractions.iter().all(|&fraction| fraction == T::ZERO) {
            // No other response needs the past samples.
            self.discount(T::ZERO);
        }
    }

    /// Becomes the moments of one response of `shared`. With the observed fraction π, its readings
    /// have π of the weight there, and keep π of that, since imputed values may have biased them.
    #[inline(never)]
    pub fn copy_response(&mut self, shared: &Moments<'_, T>, response: usize) {
        let (predictors, own, from) = (self.predictors(), &mut self.sums, &shared.sums);
        let select = |from: &[T], to: &mut [T]| {
            copy(head(from, predictors), to);
            set(to, predictors, at(from, predictors + response));
        };
        let rows = from.correlations.view().iter_rows().zip(own.correlations.iter_rows_mut());
        rows.for_each(|(from, to)| select(from, to));
        select(from.means, own.means);
        select(from.mean_remainders, own.mean_remainders);
        select(from.stds, own.stds);
        let fraction = at(from.observed_fractions, response);
        copy_scaled(fraction.squared(), from.weight_sums, own.weight_sums);
        own.energies.fill(at(from.energies, response));
        own.observed_fractions.fill(if fraction > T::ZERO { T::ONE } else { T::ZERO });
    }

    /// The ridge that covers the rounding error of a correlation matrix of this size.
    pub fn min_ridge(size: usize) -> T {
        T::from_f64(16.0) * T::EPSILON * T::from_usize(size).sqrt()
    }

    /// Writes the covariance of `support` for these standard deviations, plus `ridge` · I.
    pub fn gather_covariance(&self, support: &[u32], stds: &[T], ridge: T, to: &mut MatMut<'_, T>) {
        for (index, (to, &row)) in to.iter_rows_mut().zip(support).enumerate() {
            let (correlations, row_std) =
                (self.sums.correlations.row(row as usize), at(stds, index));
            for ((entry, &col), &std) in to.iter_mut().zip(support).zip(stds) {
                *entry = row_std * std * at(correlations, col as usize);
            }
            set(to, index, at(to, index) + ridge);
        }
    }

    /// Writes R⁻ᵀ in the data's units, where RᵀR = X_SᵀX_S; zeros if that cannot be represented.
    #[inline(never)]
    pub fn write_leverage_factor(
        &self,
        support: &[u32],
        mut factor: MatMut<'_, T>,
        mut scratch: Workspace<'_, T>,
    ) {
        let size = support.len();
        let (mut gram, scales) = (scratch.matrix(size, size), scratch.reals(size));
        scales.fill(T::ONE);
        self.gather_covariance(support, scales, Self::min_ridge(size), &mut gram);
        let outcome = compute_leverage_factor(gram, factor.view_mut());
        for (scale, &row) in scales.iter_mut().zip(support) {
            *scale = reciprocal(at(self.sums.stds, row as usize)) / self.count().sqrt();
        }
        scale_columns(scales, factor.view_mut());
        if outcome.and_then(|()| check_finite("factor", factor.view())).is_err() {
            factor.fill(T::ZERO);
        }
    }

    /// Subtracts the means from a sample, or returns an error if a deviation would overflow.
    pub fn centre(&self, sample: &mut [T]) -> Result<()> {
        let means = self.sums.means.iter().zip(self.sums.mean_remainders.iter());
        for (entry, (&mean, &remainder)) in sample.iter_mut().zip(means) {
            *entry = (*entry - mean) - remainder;
        }
        if max_abs(sample).is_finite() && is_in_range(max_abs(sample)) {
            Ok(())
        } else {
            Err(Error::Overflow { name: "the sample" })
        }
    }

    /// Multiplies the weight of every sample so far.
    pub fn discount(&mut self, factor: T) {
        if let [weight, squared_weight] = self.sums.weight_sums {
            (*weight, *squared_weight) = (*weight * factor, *squared_weight * factor * factor);
        }
    }

    /// Adds a sample's `deviations`, with the missing values of `y` imputed. `decay` is scratch.
    #[inline(never)]
    pub fn update(&mut self, deviations: &mut [T], y: &[T], decay: &mut [T]) {
        self.sums.weight_sums.iter_mut().for_each(|sum| *sum += T::ONE);
        let (gain, predictors) = (T::ONE / self.weight(), self.predictors());
        let Sums {
            correlations, means, mean_remainders, stds, energies, observed_fractions, ..
        } = &mut self.sums;
        for (col, (fraction, &y)) in (predictors..).zip(observed_fractions.iter_mut().zip(y)) {
            // A response's first reading sets its mean, however late it comes.
            if *fraction == T::ZERO && !y.is_nan() && self.intercept {
                set(means, col, y);
                set(deviations, col, T::ZERO);
            }
            *fraction = update_fraction(*fraction, gain, y);
        }
        let old = (T::ONE - gain).sqrt();
        let new = gain.sqrt() * if self.intercept { old } else { T::ONE };
        let split_means = means.iter_mut().zip(mean_remainders.iter_mut());
        let columns = deviations.iter_mut().zip(decay.iter_mut()).zip(stds.iter_mut());
        for (((deviation, decay), std), (mean, remainder)) in columns.zip(split_means) {
            if self.intercept {
                let (before, change) = (*mean, *remainder + gain * *deviation);
                *mean += change;
                *remainder = flush_subnormal(change - (*mean - before));
            }
            [*std, *decay, *deviation] = normalise_pair(old * *std, new * *deviation, *mean);
        }
        let (decay, update) = (&*decay, &*deviations);
        vectorised::<T, _>(
            #[inline(always)]
            || {
                for (row, (&row_decay, &row_update)) in
                    correlations.iter_rows_mut().zip(decay.iter().zip(update))
                {
                    for (entry, (&decay, &other)) in row.iter_mut().zip(decay.iter().zip(update)) {
                        let updated = row_decay * decay * *entry + row_update * other;
                        *entry =
                            if updated.abs() < T::EPSILON.squared() { T::ZERO } else { updated };
                    }
                }
            },
        );
        let columns = tail(decay, predictors).iter().zip(tail(update, predictors));
        for (energy, (&decay, &update)) in energies.iter_mut().zip(columns) {
            *energy = decay * decay * *energy + update * update;
        }
    }

    /// The units of X and of Y. `factors` is scratch, one for each column.
    pub fn units<'s>(&'s self, factors: &'s mut [T]) -> [Units<'s, T>; 2] {
        let pairs = factors.iter_mut().zip(self.sums.stds.iter());
        pairs.for_each(|(factor, &std)| *factor = reciprocal(std));
        let (means, predictors) = (&*self.sums.means, self.predictors());
        [
            Units { means: head(means, predictors), factors: head(factors, predictors) },
            Units { means: tail(means, predictors), factors: tail(factors, predictors) },
        ]
    }

    /// The effective sample count.
    pub fn count(&self) -> T {
        T::from_usize(self.sample_count())
    }

    fn cross_correlations(&self) -> Mat<'_, T> {
        let (rows, cols) = self.sums.correlations.shape();
        self.sums.correlations.view().block(0..rows, rows..cols)
    }
}

/// The observed fraction after the value `y`. It stays positive once a response has had a reading.
fn update_fraction<T: Real>(fraction: T, gain: T, y: T) -> T {
    let floor = if fraction > T::ZERO { T::EPSILON } else { T::ZERO };
    let indicator = if y.is_nan() { T::ZERO } else { T::ONE };
    (fraction + gain * (indicator - fraction)).max(floor)
}

/// Whether a deviation from a mean is NaN or small enough to update the moments with.
fn is_in_range<T: Real>(deviation: T) -> bool {
    deviation.is_nan() || deviation.abs() < T::from_f64(0.25) * T::MAX
}

/// Zero for a value so small that arithmetic on it could become subnormal, which is slow.
fn flush_subnormal<T: Real>(value: T) -> T {
    if value.abs() < T::MIN_POSITIVE / T::EPSILON { T::ZERO } else { value }
}

/// The norm of (`old`, `new`), and each over that norm; zeros for a column that is constant
/// up to the rounding of its `mean`.
fn normalise_pair<T: Real>(old: T, new: T, mean: T) -> [T; 3] {
    let unit = flush_subnormal(new.abs().max(old));
    if unit == T::ZERO || unit < T::from_f64(1e-3) * T::EPSILON * mean.abs() {
        return [T::ZERO; 3];
    }
    let negligible = |part: T| if part.abs() < T::EPSILON.squared() { T::ZERO } else { part };
    let (old, new) = (negligible(old / unit), negligible(new / unit));
    let length = (old * old + new * new).sqrt();
    [unit * length, old / length, new / length]
}

impl<T: Real> Design<T> for Moments<'_, T> {
    /// As many equally weighted samples would give the same variance.
    fn sample_count(&self) -> usize {
        let squared_weight = at(self.sums.weight_sums, 1);
        (self.weight().squared() * reciprocal(squared_weight) + T::from_f64(0.5)).to_usize()
    }

    fn dof(&self) -> usize {
        self.sample_count().saturating_sub(usize::from(self.intercept))
    }

    /// No value counts as missing, since the moments already hold the noise that missing ones add.
    fn response_stats(&self, col: usize) -> (T, T) {
        (self.count() * at(self.sums.energies, col), T::ZERO)
    }

    /// The columns of XᵀX.
    fn gather(&self, rows: &[u32], mut panel: MatMut<'_, T>) {
        let count = self.count();
        for (to, from) in panel.iter_rows_mut().zip(self.sums.correlations.view().iter_rows()) {
            to.iter_mut().zip(rows).for_each(|(to, &row)| *to = count * at(from, row as usize));
        }
    }

    fn gram(&self, rows: &[u32], panel: Mat<'_, T>, mut gram: MatMut<'_, T>) -> Result<()> {
        for (to, &row) in gram.iter_rows_mut().zip(rows) {
            copy(panel.row(row as usize), to);
        }
        Ok(())
    }

    fn cross_product(
        &mut self,
        rows: &[u32],
        _panel: Mat<'_, T>,
        _factor: Mat<'_, T>,
        mut cross: MatMut<'_, T>,
    ) -> Result<()> {
        let count = self.count();
        for (to, &row) in cross.iter_rows_mut().zip(rows) {
            copy_scaled(count, self.cross_correlations().row(row as usize), to);
        }
        Ok(())
    }

    fn add_gradient_norms(
        &self,
        panel: Mat<'_, T>,
        target: &Target<'_, T>,
        fit: Mat<'_, T>,
        scores: &mut [T],
        mut scratch: Workspace<'_, T>,
    ) -> Result<()> {
        let mut gradient = scratch.matrix(self.predictors(), fit.cols());
        target.combine(self.cross_correlations(), gradient.view_mut())?;
        let mut transposed = scratch.matrix(fit.cols(), self.predictors());
        transposed.copy_from(gradient.t())?;
        gemm(-T::ONE, fit.t(), panel.t(), self.count(), transposed.view_mut())?;
        add_column_squares(transposed.view(), scores);
        Ok(())
    }
}
