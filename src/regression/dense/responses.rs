//! The working copy of Y: loading it, imputing its masked cells, and held-out errors.
//!
//! A cell is masked if it is missing or an outlier, or if the serial filter mixes it with one that
//! is. A shape with `gaps` imputes masked cells by conjugate gradients. Any other has no memory for
//! that but only a few outliers, for which the EM iteration converges quickly.

use super::data::{Buffers, Dense, standardise_rows};
use super::imputation::{Imputation, Smoother};
use super::serial::{filter_rows, is_consecutive};
use crate::linalg::cholesky_solve;
use crate::linalg::vector::{add_scaled, at, copy, dot, head, set};
use crate::regression::columns::{column_means, column_squares, reciprocal, shift_columns, slice};
use crate::regression::estimate::Units;
use crate::{Mat, MatMut, Real, Result};

/// The largest weight of a response in validation. More would mostly add variance.
const MAX_RESPONSE_WEIGHT: f64 = 20.0;
const MAX_EM_ITERATIONS: usize = 40;
/// The EM iteration stops when no cell moves by more than this many noise standard deviations,
/// which it estimates from the first `NOISE_SAMPLE_COUNT` samples.
const EM_TOLERANCE: f64 = 0.05;
const NOISE_SAMPLE_COUNT: usize = 8;

/// A response's weight in validation, if `missing_count` of its `count` values are missing.
pub(crate) fn compute_response_weight<T: Real>(count: T, missing_count: T) -> T {
    (count / (count - missing_count)).min(T::from_f64(MAX_RESPONSE_WEIGHT))
}

impl<T: Real> Dense<'_, T> {
    /// Trains on the included samples outside `fold`.
    pub fn hold_out(&mut self, fold: Option<usize>) {
        self.order_samples(fold);
        self.load_responses();
    }

    /// Whether any cell is masked.
    pub fn has_masked_cells(&self) -> bool {
        self.has_nan || self.mask.cell_count > 0
    }

    /// Whether the cell of Y at `row` of the working copy is missing or an outlier.
    pub(super) fn is_masked(&self, row: usize, col: usize) -> bool {
        self.buffers.order.get(row).is_none_or(|&sample| {
            self.y.at(sample as usize, col).is_nan() || self.mask.is_outlier(sample as usize, col)
        })
    }

    /// Whether a response keeps a third of its training values under the serial filter.
    #[inline(never)]
    pub(super) fn has_consecutive_values(&self, col: usize) -> bool {
        let order = head(self.buffers.order, self.training_count);
        let observed = (0..order.len()).filter(|&row| !self.is_masked(row, col));
        let is_kept = |&row: &usize| !is_consecutive(order, row) || !self.is_masked(row - 1, col);
        3 * observed.clone().filter(is_kept).count() >= observed.count()
    }

    /// Copies Y in standard units, with nothing masked or filtered.
    #[inline(never)]
    pub(super) fn copy_responses(&mut self) {
        let Buffers { y_means, y_factors, responses, order, .. } = &mut self.buffers;
        let units = Units { means: y_means, factors: y_factors };
        standardise_rows(self.y, order, units, responses.view_mut(), copy);
        self.is_cached = false;
    }

    /// Copies Y, filtered if the filter applies, with zeros in the masked cells.
    #[inline(never)]
    pub(super) fn load_responses(&mut self) {
        self.copy_responses();
        let has_masked_cells = self.has_masked_cells();
        for col in
            0..if self.is_filtering && self.noise.is_filter_partial { self.y.cols() } else { 0 }
        {
            if !self.has_consecutive_values(col) {
                self.buffers.responses.iter_rows_mut().for_each(|row| set(row, col, T::ZERO));
            }
        }
        let Buffers { responses, order, missing_counts, imputation, .. } = &mut self.buffers;
        for (row, &sample) in responses.iter_rows_mut().zip(&**order).filter(|_| has_masked_cells) {
            self.mask.iter_outliers(sample as usize).for_each(|col| set(row, col, T::NAN));
        }
        if self.is_filtering {
            let training = &mut responses.row_block_mut(0..self.training_count);
            filter_rows(self.noise.serial_correlation, order, false, training);
        }
        missing_counts.fill(T::ZERO);
        if has_masked_cells {
            if let Ok(mut imputation) = Imputation::new(imputation, self.y.shape()) {
                imputation.find_missing(responses);
            }
            for (index, row) in responses.iter_rows_mut().enumerate() {
                let weight = if index < self.training_count { T::ONE } else { T::ZERO };
                for (cell, count) in row.iter_mut().zip(missing_counts.iter_mut()) {
                    (*cell, *count) =
                        if cell.is_nan() { (T::ZERO, *count + weight) } else { (*cell, *count) };
                }
            }
        }
        self.update_response_stats(self.needs_centring());
    }

    /// Computes each response's sum of squares. With `recentre`, subtracts its training mean first.
    #[inline(never)]
    pub(super) fn update_response_stats(&mut self, recentre: bool) {
        let (updates_means, training) = (!self.needs_centring(), 0..self.training_count);
        let Buffers { y_means, y_factors, responses, sums_of_squares, .. } = &mut self.buffers;
        if recentre && self.intercept {
            let shifts = &mut **sums_of_squares;
            column_means(responses.view().row_block(training.clone()), shifts);
            shift_columns(shifts, responses.view_mut());
            let columns = y_means.iter_mut().zip(&**y_factors).zip(&*shifts);
            for ((mean, &factor), &shift) in columns.filter(|_| updates_means) {
                *mean += shift * reciprocal(factor);
            }
        }
        column_squares(responses.view().row_block(training), sums_of_squares);
    }

    /// Whether masked cells are imputed by [`impute`](Self::impute), or else by EM.
    pub fn uses_conjugate_gradients(&self) -> bool {
        self.has_masked_cells() && !self.buffers.imputation.is_empty()
    }

    /// Imputes what `smoother` predicts. `scratch` has the shape of its coefficients.
    #[inline(always)]
    pub fn impute(
        &mut self,
        smoother: &Smoother<'_, T>,
        scratch: &mut MatMut<'_, T>,
    ) -> Result<()> {
        if self.uses_conjugate_gradients() {
            let training = &mut self.buffers.responses.row_block_mut(0..self.training_count);
            let mut imputation = Imputation::new(self.buffers.imputation, self.y.shape())?;
            imputation.solve(smoother, self.intercept, training, scratch)?;
            self.update_response_stats(true);
        }
        Ok(())
    }

    /// Iterates least squares on `x`, whose Gram matrix has this `factor`, and the E step.
    #[inline(never)]
    pub(super) fn impute_by_em(
        &mut self,
        x: &Mat<'_, T>,
        factor: &Mat<'_, T>,
        coefficients: &mut MatMut<'_, T>,
    ) -> Result<()> {
        for _ in 0..MAX_EM_ITERATIONS {
            T::gemm(T::ONE, &x.t(), &self.training().into(), T::ZERO, coefficients);
            cholesky_solve(*factor, coefficients.view_mut())?;
            if self.has_em_converged(x, &coefficients.view()) {
                break;
            }
        }
        Ok(())
    }

    /// Takes an E step, and compares its size with the smallest noise of an imputed response.
    #[inline(never)]
    fn has_em_converged(&mut self, x: &Mat<'_, T>, coefficients: &Mat<'_, T>) -> bool {
        let predict =
            |row, col| x.row(row).iter().zip(coefficients.column(col)).map(|(&x, b)| x * b).sum();
        let y = self.training();
        let imputed = (0..y.cols()).filter(|&col| at(self.buffers.missing_counts, col) > T::ZERO);
        let rows = 0..y.rows().min(NOISE_SAMPLE_COUNT);
        let rss =
            |col| rows.clone().map(|row| (y.at(row, col) - predict(row, col)).squared()).sum::<T>();
        let variance = imputed.map(rss).fold(T::INFINITY, T::min) / T::from_usize(rows.len());
        let tolerance =
            T::from_f64(EM_TOLERANCE) * variance.sqrt() + T::from_f64(16.0) * T::EPSILON;
        self.impute_outliers(&predict) <= tolerance
    }

    /// The E step: sets each masked training cell to `predict(row, col)`. Returns the largest change.
    #[inline(never)]
    pub fn impute_outliers(&mut self, predict: &dyn Fn(usize, usize) -> T) -> T {
        let Buffers { responses, order, .. } = &mut self.buffers;
        let (order, mut max_change) = (head(order, self.training_count), T::ZERO);
        for (index, &sample) in order.iter().enumerate() {
            let end =
                index + if self.is_filtering && is_consecutive(order, index + 1) { 2 } else { 1 };
            for col in self.mask.iter_outliers(sample as usize) {
                for row in index..end {
                    let value = predict(row, col);
                    max_change = (value - responses.at(row, col)).abs().max(max_change);
                    responses.set(row, col, value);
                }
            }
        }
        self.is_cached = false;
        self.update_response_stats(true);
        max_change
    }

    /// Weights each response by its inverse observed fraction, so that validation does not neglect
    /// one that is rarely read.
    fn sum_observed_squares(&self, residual: &[T], y: &[T]) -> T {
        let count = T::from_usize(self.training_count);
        let cells = residual.iter().zip(y).zip(&*self.buffers.missing_counts);
        let observed = cells.filter(|((_, y), _)| !y.is_nan());
        observed
            .map(|((&e, _), &missing)| e.squared() * compute_response_weight(count, missing))
            .sum()
    }

    /// Writes to `errors[r]` the held-out squared error, over unmasked cells, of the first r
    /// columns of `scores` times the first r rows of `loadings`.
    #[inline(never)]
    pub fn compute_held_out_errors(
        &self,
        scores: Mat<'_, T>,
        loadings: Mat<'_, T>,
        errors: &mut [T],
        residual: &mut [T],
    ) {
        errors.fill(T::ZERO);
        let held_out = self.training_count..self.training_count + self.held_out_count;
        for (row, &sample) in slice(self.buffers.order, held_out).iter().enumerate() {
            let (sample, y) = (sample as usize, self.y.row(sample as usize));
            let has_outliers = self.mask.iter_outliers(sample).next().is_some();
            copy(self.held_out().row(row), residual);
            for (rank, error) in errors.iter_mut().enumerate() {
                if let Some(last) = rank.checked_sub(1) {
                    add_scaled(-scores.at(row, last), loadings.row(last), residual);
                }
                if has_outliers {
                    self.mask.iter_outliers(sample).for_each(|col| set(residual, col, T::ZERO));
                }
                *error += if self.has_nan {
                    self.sum_observed_squares(residual, y)
                } else {
                    dot(residual, residual)
                };
            }
        }
    }
}
