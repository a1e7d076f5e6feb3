//! Outliers in Y, which are then treated as missing, and bad leverage points in X, whose samples
//! are excluded (the terms of Rousseeuw and van Zomeren, 1990).

use super::bulk::{Bulk, TailScreen};
use super::data::Dense;
use crate::linalg::vector::{at, tail};
use crate::regression::columns::{column_squares, reciprocal};
use crate::regression::design::Design;
use crate::regression::estimate::Units;
use crate::regression::pursuit::{Criterion, STRICT_FDR};
use crate::{Real, Result, Workspace};

/// With fewer degrees of freedom an outlier cannot be told from the noise.
const MIN_DOF: usize = 8;
/// A cell beyond this many standard deviations of its column's bulk is extreme.
const EXTREME_Z: f64 = 5.0;
/// One cell at this multiple of `EXTREME_Z` makes its sample a leverage point.
const GROSS_RATIO: f64 = 4.0;
/// A sample agrees with the fit if its mean squared standardised prediction error is below this.
const MAX_MEAN_SQUARED_Z: f64 = 9.0;
/// A predictor that is extreme in this many samples has a second mode or a heavy tail.
const MIN_RECURRENCES: usize = 3;
/// New outliers count only if they add this fraction to their response's RSS.
const MIN_RSS_INCREASE: f64 = 0.1;
/// One pass marks only outliers within this factor of the largest. That one can hide a real
/// effect from the fit, and the effect would then look like smaller outliers.
const MAX_MAGNITUDE_RATIO: f64 = 8.0;
/// An outlier is readmitted below this fraction of the radius, so that passes cannot cycle.
const READMISSION_RATIO: f64 = 0.8;
/// A residual below this many √ε standard deviations of its response may be rounding error.
const MIN_RADIUS: f64 = 8.0;

impl<T: Real> Dense<'_, T> {
    /// The extreme cells that make a sample a leverage point, if none of them is gross.
    fn min_extreme_count(&self) -> usize {
        (self.x.cols() / 8).max(3)
    }

    /// Excludes the leverage points, unless they are over a third of the samples. Least squares
    /// would fit them whether they are right or not. Returns whether it excluded any.
    #[inline(never)]
    pub(super) fn exclude_leverage_points(
        &mut self,
        mut scratch: Workspace<'_, T>,
    ) -> Result<bool> {
        let (samples, min_count) = (self.x.rows(), self.min_extreme_count() as u32);
        let (column, extreme_z) = (scratch.reals(samples), T::from_f64(EXTREME_Z));
        let mut screen = TailScreen::partition(self.x.cols(), scratch)?;
        screen.measure(self.x, self.units()[0]);
        let counts = &mut *self.buffers.sorted;
        counts.fill(0);
        let is_heavy_tailed = screen.iter_heavy_tailed(samples, T::from_f64(1.5) * extreme_z);
        for (col, _) in is_heavy_tailed.enumerate().filter(|x| x.1 && samples > MIN_DOF) {
            column.iter_mut().zip(self.x.column(col)).for_each(|(to, from)| *to = from);
            let bulk = Bulk::estimate(column, extreme_z);
            let gross = Bulk { radius: T::from_f64(GROSS_RATIO) * bulk.radius, ..bulk };
            for (count, &value) in counts.iter_mut().zip(&*column) {
                let weight =
                    if gross.contains(value) { (!bulk.contains(value)).into() } else { min_count };
                *count = count.saturating_add(weight);
            }
        }
        let points = counts.iter().enumerate().filter(|&(_, &count)| count >= min_count);
        if points.clone().count() <= samples / 3 {
            points.for_each(|(sample, _)| self.mask.set_excluded(sample, true));
        }
        Ok(self.mask.excluded_count > 0)
    }

    /// Updates the mask from the residuals of a fit on `support`. Returns whether it changed.
    #[inline(never)]
    pub fn update_outliers(
        &mut self,
        support: &[u32],
        mut scratch: Workspace<'_, T>,
    ) -> Result<bool> {
        let (dof, responses) = (self.dof().saturating_sub(support.len()), self.y.cols());
        if dof < MIN_DOF {
            return Ok(false);
        }
        // Grubbs' test, with a Bonferroni correction over all cells.
        let total = self.y.rows().saturating_mul(responses);
        let false_discovery_rate = T::from_f32(STRICT_FDR);
        let test =
            Criterion { numerator_dof: 1, dof: T::from_usize(dof), total, false_discovery_rate };
        let critical_z = test.critical_value(1).sqrt();
        let column = scratch.reals(self.training_count);
        let (means, factors) = (scratch.reals(responses), scratch.reals(responses));
        means.fill(T::ZERO);
        column_squares(self.training(), factors);
        factors.iter_mut().for_each(|x| *x = reciprocal(*x / T::from_usize(column.len())).sqrt());
        let mut screen = TailScreen::partition(responses, scratch)?;
        screen.measure(self.training(), Units { means, factors });
        let mut has_changed = false;
        for (col, is_heavy_tailed) in screen.iter_heavy_tailed(column.len(), critical_z).enumerate()
        {
            if is_heavy_tailed || at(self.buffers.missing_counts, col) > T::ZERO {
                has_changed |= self.test_response(col, support, critical_z, column);
            }
        }
        Ok(has_changed)
    }

    #[inline(never)]
    fn test_response(
        &mut self,
        col: usize,
        support: &[u32],
        critical_z: T,
        column: &mut [T],
    ) -> bool {
        let samples = || self.buffers.order.iter().map(|&sample| sample as usize);
        column.iter_mut().zip(samples()).for_each(|(to, sample)| *to = self.y.at(sample, col));
        let observed_count = column.iter().filter(|y| !y.is_nan()).count();
        if observed_count <= support.len() + MIN_DOF {
            return false;
        }
        let marginal = Bulk::estimate(column, critical_z);
        column.iter_mut().zip(self.training().column(col)).for_each(|(to, from)| *to = from);
        let bulk = Bulk::estimate(column, critical_z);
        let min_radius = T::from_f64(MIN_RADIUS) * T::EPSILON.sqrt();
        let radius = if bulk.is_discrete { min_radius } else { bulk.radius.max(min_radius) };

        // Each residual becomes its deviation if the cell is an outlier, and otherwise zero.
        let (factor, dof) = (at(self.buffers.y_factors, col), observed_count - support.len());
        let (mut peak, mut rss_increase) = (T::ZERO, T::ZERO);
        for (value, sample) in column.iter_mut().zip(samples()) {
            let (y, deviation) = (self.y.at(sample, col), (*value - bulk.centre).abs());
            let is_marked = self.mask.is_outlier(sample, col);
            let threshold = if is_marked {
                // The fit did not use this cell, so its residual is a prediction error.
                let columns = support.iter().map(|&row| row as usize);
                let inflation = (T::from_usize(dof) + self.sum_squared_scores(sample, columns))
                    * T::from_usize(observed_count);
                T::from_f64(READMISSION_RATIO) * radius * inflation.sqrt() / T::from_usize(dof)
            } else {
                radius
            };
            // An extreme value that the fit mostly explains is an effect, with noise to its scale.
            let is_exempt = if marginal.contains(y) {
                marginal.is_discrete
            } else {
                deviation < T::from_f64(0.5) * (y - marginal.centre).abs() * factor
            };
            *value = if deviation > threshold && !is_exempt { deviation } else { T::ZERO };
            if !is_marked {
                peak = value.max(peak);
                rss_increase += (critical_z * *value / radius).squared();
            }
        }
        let is_material =
            rss_increase > T::from_f64(MIN_RSS_INCREASE) * T::from_usize(observed_count);
        let min_deviation =
            if is_material { peak / T::from_f64(MAX_MAGNITUDE_RATIO) } else { T::INFINITY };
        let mut has_changed = false;
        for (&deviation, &sample) in column.iter().zip(&*self.buffers.order) {
            let was_outlier = self.mask.is_outlier(sample as usize, col);
            let is_outlier = deviation > if was_outlier { T::ZERO } else { min_deviation };
            self.mask.set_outlier(sample as usize, col, is_outlier);
            has_changed |= is_outlier != was_outlier;
        }
        has_changed
    }

    /// Readmits each excluded sample whose responses agree with the fit to the others, if there is
    /// also evidence that it is real. Needs the masked residuals. Returns whether it readmitted any.
    #[inline(never)]
    pub fn readmit_samples(&mut self) -> bool {
        let count_before = self.mask.excluded_count;
        for row in self.training_count..self.y.rows() {
            let Some(&sample) = self.buffers.order.get(row) else { break };
            let sample = sample as usize;
            let (residuals, count) =
                (self.buffers.responses.row(row), T::from_usize(self.training_count));
            let variances =
                self.buffers.sums_of_squares.iter().map(|&rss| (rss / count).max(T::EPSILON));
            let ratios =
                residuals.iter().zip(variances).map(|(&e, variance)| e.squared() / variance);
            let observed = ratios.zip(self.y.row(sample)).filter(|(_, y)| !y.is_nan());
            let mean_ratio =
                observed.clone().map(|x| x.0).sum::<T>() / T::from_usize(observed.count());
            let leverage = self.sum_squared_scores(sample, 0..self.x.cols()) / count;
            let is_consistent = mean_ratio < T::from_f64(MAX_MEAN_SQUARED_Z) * (T::ONE + leverage);
            if is_consistent && (self.has_extreme_response(sample) || self.is_recurring(sample)) {
                self.mask.set_excluded(sample, false);
            }
        }
        self.mask.excluded_count < count_before
    }

    fn has_extreme_response(&self, sample: usize) -> bool {
        let mut scores = self.units()[1].standardise(self.y.row(sample));
        scores.any(|z| z.abs() > T::from_f64(EXTREME_Z))
    }

    /// Whether the sample is extreme only in a few predictors, each of which is so repeatedly.
    fn is_recurring(&self, sample: usize) -> bool {
        let is_extreme =
            |sample, col| self.standardise_cell(sample, col).abs() > T::from_f64(EXTREME_Z);
        let mut extreme_cols = (0..self.x.cols()).filter(|&col| is_extreme(sample, col));
        let excluded = tail(self.buffers.order, self.training_count).iter();
        (1..self.min_extreme_count()).contains(&extreme_cols.clone().count())
            && extreme_cols.all(|col| {
                let mut others = excluded.clone().filter(|&&other| is_extreme(other as usize, col));
                others.nth(MIN_RECURRENCES - 1).is_some()
            })
    }

    fn standardise_cell(&self, sample: usize, col: usize) -> T {
        (self.x.at(sample, col) - at(self.buffers.x_means, col)) * at(self.buffers.x_factors, col)
    }

    /// n times the sample's leverage, if these predictors were uncorrelated.
    fn sum_squared_scores(&self, sample: usize, cols: impl Iterator<Item = usize>) -> T {
        cols.map(|col| self.standardise_cell(sample, col).squared()).sum()
    }
}
