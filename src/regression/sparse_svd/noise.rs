//! The noise model Var(Eᵢⱼ) = 1 / (aᵢ bⱼ)², with one weight for each row and each column.
//!
//! The weights are moderated by empirical Bayes, so they are constant if the noise is homoscedastic.

use super::settings::Shape;
use crate::linalg::vector::{dot, head, head_mut};
use crate::regression::columns::vectorised;
use crate::stats::find_quartile;
use crate::workspace::{const_max, layout};
use crate::{Mat, Real, Result, Workspace};

/// The floor on a column's noise variance, as a fraction of its initial variance: the first value,
/// the factor per sweep, and the last value, at which rounding errors are still not significant.
const INITIAL_FLOOR: f64 = 0.25;
const FLOOR_DECAY: f64 = 0.6;
const MIN_FLOOR: f64 = 1e-8;

/// The interquartile range of the standard normal distribution.
const NORMAL_IQR: f64 = 1.349;

/// What the weights are estimated for.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Purpose {
    /// Finding a further layer. Its energy is still in the residual, so an excess of variance is
    /// attributed to noise only beyond the limit of `moderate`.
    Search,
    Refit,
}

layout! {
    pub(super) struct Buffers(shape: Shape) {
        row_weights: reals(shape.rows),
        col_weights: reals(shape.cols),
        variances: reals(shape.cols),
        initial_variances: reals(shape.cols),
        scratch: reals(const_max(shape.rows, shape.cols)),
        indices: indices(const_max(shape.rows, shape.cols)),
    }
}

pub(super) struct NoiseModel<'a, T> {
    /// Each aᵢ, at most 1. A row below the median variance gets no extra weight, because in sparse
    /// counts a row's variance is confounded with its mean.
    pub row_weights: &'a mut [T],
    /// Each bⱼ; zero for a constant column.
    pub col_weights: &'a mut [T],
    /// Each column's residual variance, before moderation and the floor.
    pub variances: &'a mut [T],
    initial_variances: &'a mut [T],
    scratch: &'a mut [T],
    indices: &'a mut [u32],
    has_intercept: bool,
    /// The expected sum of squares of a whitened column.
    column_dof: T,
    /// The number of columns that are not constant.
    varying_count: usize,
    floor: T,
    /// The fraction of its deviation that a row's, and a column's, log variance keeps.
    retention: [T; 2],
}

impl<'a, T: Real> NoiseModel<'a, T> {
    /// A model whose weights are undefined until the first `update`.
    #[inline(never)]
    pub(super) fn new(
        shape: Shape,
        has_intercept: bool,
        workspace: Workspace<'a, T>,
    ) -> Result<Self> {
        let Buffers { row_weights, col_weights, variances, initial_variances, scratch, indices } =
            Buffers::partition(shape, workspace)?;
        row_weights.fill(T::ONE);
        Ok(Self {
            row_weights,
            col_weights,
            variances,
            initial_variances,
            scratch,
            indices,
            has_intercept,
            column_dof: T::from_usize(shape.rows.saturating_sub(usize::from(has_intercept)).max(1)),
            varying_count: 0,
            floor: T::from_f64(INITIAL_FLOOR),
            retention: [T::ZERO; 2],
        })
    }

    /// Re-estimates the weights from `residual` + 1 `common_row`ᵀ. With an intercept, also shifts
    /// `common_row` so that each column has a weighted mean of zero.
    #[inline(never)]
    pub(super) fn update(
        &mut self,
        residual: Mat<'_, T>,
        common_row: &mut [T],
        purpose: Purpose,
    ) -> Result<()> {
        if self.varying_count == 0 {
            self.measure_columns(residual, common_row);
            for (initial, &variance) in self.initial_variances.iter_mut().zip(&*self.variances) {
                // A smaller variance, as a fraction of the table's, could overflow its weight.
                let varies = variance > T::MIN_POSITIVE.sqrt();
                *initial = if varies { variance } else { T::ZERO };
                self.varying_count += usize::from(varies);
            }
            self.update_col_weights(purpose)?;
        }
        if self.varying_count > 0 {
            self.update_row_weights(residual, common_row, purpose)?;
            self.measure_columns(residual, common_row);
            self.update_col_weights(purpose)?;
        }
        Ok(())
    }

    /// Whether the floor exceeds a column's variance, and can still be lowered.
    pub(super) fn is_floor_active(&self) -> bool {
        let mut columns = self.variances.iter().zip(&*self.initial_variances);
        self.floor > T::from_f64(MIN_FLOOR)
            && columns.any(|(&variance, &initial)| variance < self.floor * initial)
    }

    pub(super) fn lower_floor(&mut self) {
        self.floor *= T::from_f64(FLOOR_DECAY);
    }

    /// The whitened variance that remains once a layer has explained `energy`.
    pub(super) fn remaining_variance(&self, energy: T) -> T {
        let total = self.column_dof * T::from_usize(self.varying_count);
        (T::ONE - energy / total).max(self.whitened_floor())
    }

    /// The degrees of freedom of a row's and of a column's variance.
    pub(super) fn dof(&self) -> [T; 2] {
        let rows = self.row_weights.len().saturating_sub(usize::from(self.has_intercept));
        [self.varying_count, rows].map(T::from_usize)
    }

    /// The factor by which the weights underestimate the variance in a layer of `sizes` rows and
    /// columns, if it was fitted to noise and removed `energy` from the residual.
    pub(super) fn compute_selection_bias(&self, energy: T, sizes: [usize; 2]) -> T {
        let sides = sizes.into_iter().zip(self.dof()).zip(self.retention);
        sides.fold(T::ONE, |bias, ((size, dof), retention)| {
            bias * (T::ONE + retention * energy / (T::from_usize(size) * dof))
        })
    }

    /// The mean of the columns' floors in whitened units: 1 if all of them are active.
    fn whitened_floor(&self) -> T {
        let columns = self.col_weights.iter().zip(&*self.initial_variances);
        let total: T = columns.map(|(&weight, &initial)| weight * (weight * initial)).sum();
        self.floor * total / T::from_usize(self.varying_count.max(1))
    }

    #[inline(never)]
    fn measure_columns(&mut self, residual: Mat<'_, T>, common_row: &mut [T]) {
        let (sums, squares) = (head_mut(self.scratch, common_row.len()), &mut *self.variances);
        sums.fill(T::ZERO);
        squares.fill(T::ZERO);
        vectorised::<T, _>(
            #[inline(always)]
            || {
                for (row, weight) in residual.iter_rows().zip(self.row_weights.iter()) {
                    let (precision, totals) =
                        (weight.squared(), sums.iter_mut().zip(&mut *squares));
                    for ((sum, square), (&entry, &shift)) in
                        totals.zip(row.iter().zip(&*common_row))
                    {
                        *sum += precision * (entry + shift);
                        *square += precision * (entry + shift).squared();
                    }
                }
            },
        );
        let total_precision = dot(self.row_weights, self.row_weights);
        for ((square, shift), &sum) in squares.iter_mut().zip(common_row).zip(&*sums) {
            let mean = if self.has_intercept { sum / total_precision } else { T::ZERO };
            (*square, *shift) =
                ((*square - sum * mean).max(T::ZERO) / self.column_dof, *shift - mean);
        }
    }

    #[inline(never)]
    fn update_col_weights(&mut self, purpose: Purpose) -> Result<()> {
        let columns = self.variances.iter().zip(&*self.initial_variances);
        for (weight, (&variance, &initial)) in self.col_weights.iter_mut().zip(columns) {
            *weight =
                if initial > T::ZERO { variance.max(self.floor * initial).ln() } else { T::NAN };
        }
        (_, self.retention[1]) =
            moderate(self.col_weights, self.column_dof, -T::INFINITY, purpose, self.indices)?;
        for (weight, &initial) in self.col_weights.iter_mut().zip(&*self.initial_variances) {
            let variance = weight.exp().max(self.floor * initial);
            *weight = if initial > T::ZERO { T::ONE / variance.sqrt() } else { T::ZERO };
        }
        Ok(())
    }

    #[inline(never)]
    fn update_row_weights(
        &mut self,
        residual: Mat<'_, T>,
        common_row: &[T],
        purpose: Purpose,
    ) -> Result<()> {
        let (floor, dof) = (self.whitened_floor(), T::from_usize(self.varying_count));
        for (weight, row) in self.row_weights.iter_mut().zip(residual.iter_rows()) {
            vectorised::<T, _>(
                #[inline(always)]
                || {
                    let columns = row.iter().zip(common_row).zip(&*self.col_weights);
                    for (whitened, ((&entry, &shift), &b)) in self.scratch.iter_mut().zip(columns) {
                        *whitened = b * (entry + shift);
                    }
                },
            );
            let whitened = head(self.scratch, row.len());
            *weight = (dot(whitened, whitened) / dof).max(T::MIN_POSITIVE).ln();
        }
        let (log_median, retention) =
            moderate(self.row_weights, dof, floor.ln(), purpose, self.indices)?;
        self.retention[0] = retention;
        let mut total = T::ZERO;
        for weight in self.row_weights.iter_mut() {
            let ratio = (*weight - log_median).exp();
            total += ratio.min(T::ONE);
            *weight = T::ONE / ratio.max(T::ONE).sqrt();
        }
        let mean_dof =
            if self.has_intercept { total / T::from_usize(residual.rows()) } else { T::ZERO };
        self.column_dof = (total - mean_dof).max(T::ONE);
        Ok(())
    }
}

/// Shrinks log variances with `dof` degrees of freedom towards their median, or `min_centre` if that
/// is larger. Returns that centre, and one minus the shrinkage. NaN entries are ignored.
///
/// The shrinkage is the ratio of their sampling variance to their robust variance. It is limited
/// (Efron and Morris, 1972) to what the largest of that many χ² variables can deviate (Laurent and
/// Massart, 2000), so that a few rows or columns can still differ from the rest.
#[inline(never)]
fn moderate<T: Real>(
    logs: &mut [T],
    dof: T,
    min_centre: T,
    purpose: Purpose,
    scratch: &mut [u32],
) -> Result<(T, T)> {
    let (two, centre) = (T::from_f64(2.0), find_quartile(logs, 2, scratch)?.max(min_centre));
    let iqr = find_quartile(logs, 1, scratch)? - find_quartile(logs, 3, scratch)?;
    let shrinkage = (two / dof / (iqr / T::from_f64(NORMAL_IQR)).squared()).min(T::ONE);
    let tail = T::from_usize(logs.len()).ln() / dof;
    let limit = (T::ONE + two * tail.sqrt() + two * tail).ln();
    for log in logs {
        let factor = if purpose == Purpose::Search && *log > centre { T::ONE } else { shrinkage };
        *log += (factor * (centre - *log)).max(-limit).min(limit);
    }
    Ok((centre, T::ONE - shrinkage))
}
