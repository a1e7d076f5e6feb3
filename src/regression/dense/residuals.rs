//! The residuals of a fit on all included samples, and the dependence that they show.
//!
//! They overwrite the working copy of Y, so the next fit must load it again.

use super::covariance::Whitener;
use super::data::Dense;
use super::serial::{self, Autocorrelation};
use crate::linalg::vector::at;
use crate::linalg::{gemm, multiply};
use crate::regression::bounds::Bounds;
use crate::regression::columns::{column_squares, reciprocal, vectorised};
use crate::regression::design::Design;
use crate::regression::estimate::Estimate;
use crate::regression::pursuit::STRICT_FDR;
use crate::stats::normal_quantile;
use crate::{Need, Real, Result, Workspace};

impl<T: Real> Dense<'_, T> {
    /// The scratch of [`compute_residuals`](Self::compute_residuals).
    pub const fn residuals_need(bounds: &Bounds) -> Need {
        let panel = Need::matrix(bounds.panel_rows, bounds.rows);
        panel.plus(Need::matrix(bounds.panel_rows.saturating_add(bounds.responses), bounds.rank))
    }

    /// Computes the residual of every cell, outliers and excluded samples included.
    #[inline(never)]
    pub fn compute_residuals(
        &mut self,
        estimate: &Estimate<'_, T>,
        mut scratch: Workspace<'_, T>,
    ) -> Result<()> {
        self.copy_responses();
        if estimate.rows == 0 {
            return Ok(());
        }
        let mut panel = scratch.matrix(self.x.rows(), estimate.rows);
        self.gather(estimate.support(), panel.view_mut());
        let mut scores = scratch.matrix(self.x.rows(), estimate.rank);
        multiply(&panel, estimate.u(), scores.view_mut())?;
        let mut loadings = scratch.matrix(estimate.rank, self.y.cols());
        estimate.write_loadings(&mut loadings)?;
        gemm(-T::ONE, &scores, &loadings, T::ONE, self.buffers.responses.view_mut())
    }

    /// Centres the observed residuals, which corrects the offsets, sets the others to zero, and
    /// computes each response's RSS.
    #[inline(never)]
    pub fn mask_residuals(&mut self) {
        for col in (0..self.y.cols()).filter(|&col| at(self.buffers.missing_counts, col) > T::ZERO)
        {
            let observed = (0..self.training_count).filter(|&row| !self.is_masked(row, col));
            let sum: T = observed.clone().map(|row| self.buffers.responses.at(row, col)).sum();
            let count = T::from_usize(observed.count().max(1));
            let mean = if self.intercept { sum / count } else { T::ZERO };
            for row in 0..self.training_count {
                let residual = self.buffers.responses.at(row, col) - mean;
                let residual = if self.is_masked(row, col) { T::ZERO } else { residual };
                self.buffers.responses.set(row, col, residual);
            }
            if let Some(offset) = self.buffers.y_means.get_mut(col) {
                *offset += mean * reciprocal(at(self.buffers.y_factors, col));
            }
        }
        let training = self.buffers.responses.view().row_block(0..self.training_count);
        column_squares(training, self.buffers.sums_of_squares);
    }

    /// The largest significant autocorrelation of any column of the working copy.
    #[inline(never)]
    pub fn estimate_autocorrelation(&self, mut scratch: Workspace<'_, T>) -> Autocorrelation<T> {
        let (series, responses) = (self.training(), self.y.cols());
        let (column, lag_products) = (scratch.reals(series.rows()), scratch.reals(responses));
        lag_products.fill(T::ZERO);
        vectorised::<T, _>(
            #[inline(always)]
            || {
                for row in 1..series.rows() {
                    let pairs = series.row(row - 1).iter().zip(series.row(row));
                    lag_products.iter_mut().zip(pairs).for_each(|(sum, (&a, &b))| *sum += a * b);
                }
            },
        );
        let critical_z = normal_quantile(T::from_f32(STRICT_FDR) / T::from_usize(responses));
        let threshold = serial::compute_threshold(series.rows(), critical_z);
        // Smaller residuals are rounding errors, which can follow a smooth signal.
        let min_rss = T::from_f64(64.0) * T::EPSILON * T::from_usize(series.rows());
        let mut largest = Autocorrelation::default();
        for (col, &lag_product) in lag_products.iter().enumerate() {
            let (rss, missing_count) = self.response_stats(col);
            if rss > min_rss && (lag_product > threshold * rss || missing_count > T::ZERO) {
                for (row, value) in column.iter_mut().enumerate() {
                    *value = if self.is_masked(row, col) { T::NAN } else { series.at(row, col) };
                }
                largest = largest.max(serial::estimate_autocorrelation(column, critical_z));
            }
        }
        largest
    }

    /// Sets the serial correlation to that of the loaded responses, which bounds that of the noise
    /// from above. A first search without the filter could fit the noise until it looks white.
    pub fn fit_null_serial_model(&mut self, scratch: Workspace<'_, T>) {
        self.noise.correlation_time = T::ZERO;
        self.set_autocorrelation(self.estimate_autocorrelation(scratch));
    }

    pub fn set_autocorrelation(
        &mut self,
        Autocorrelation { coefficient, time }: Autocorrelation<T>,
    ) {
        (self.noise.serial_correlation, self.noise.correlation_time) =
            (coefficient, time.max(self.noise.correlation_time));
        let cols = 0..if coefficient > T::ZERO { self.y.cols() } else { 0 };
        let filtered_count = cols.clone().filter(|&col| self.has_consecutive_values(col)).count();
        self.noise.uses_filter = filtered_count > 0;
        self.noise.is_filter_partial = (1..cols.end).contains(&filtered_count);
    }

    /// Whether the masked residuals of a fit on `rows` predictors share a factor.
    #[inline(never)]
    pub fn detect_noise_factor(&mut self, rows: usize) -> bool {
        let dof = self.dof().saturating_sub(rows);
        let residuals = self.buffers.responses.view().row_block(0..self.training_count);
        Whitener::new(self.buffers.whitener, self.y.cols())
            .is_ok_and(|mut whitener| whitener.detect_factor(residuals, dof))
    }
}
