//! Reduced-rank least squares on the support S (Izenman, 1975).
//!
//! With X_SᵀX_S = RᵀR, the noise in W = R⁻ᵀ X_SᵀY D is white. V holds the leading right singular
//! vectors of W, and U = R⁻¹ W V.

use super::directions::{self, TestSettings};
use super::prune::{self, SupportCounts};
use super::state::Pursuit;
use super::thresholds::{LENIENT_FDR, compute_shrinkage};
use crate::linalg::vector::sum_of_squares;
use crate::linalg::{cholesky, multiply, solve_upper, solve_upper_transposed};
use crate::regression::bounds::Bounds;
use crate::regression::columns::{column_squares, scale_columns, scale_rows};
use crate::regression::design::Design;
use crate::regression::estimate::Estimate;
use crate::{Error, MatMut, Need, Real, Result, Workspace};

/// The rounding error of an RSS, in ε times the response's sum of squares.
const RSS_ROUNDING: f64 = 64.0;
/// An RSS within this multiple of its rounding error does not measure the noise.
const NOISELESS_RATIO: f64 = 16.0;
/// A squared pivot below this multiple of the Gram matrix's rounding error marks a dependent column.
const MIN_PIVOT_RATIO: f64 = 128.0;

pub(super) const fn need(bounds: &Bounds) -> Need {
    let rows = bounds.max_fit_rows;
    let rest = Need::matrix(bounds.panel_rows, rows).max(directions::need(bounds, rows));
    let whitening = Need::matrix(rows, bounds.responses).plus(rest);
    Need::matrix(rows, rows).plus(whitening.max(prune::need(rows)))
}

/// The scratch of one fit, laid out for the support's `initial_rows`. Each phase partitions it
/// again, which keeps the views off the stack.
struct Scratch<'a, T> {
    memory: Workspace<'a, T>,
    initial_rows: usize,
}

impl<T: Real> Scratch<'_, T> {
    /// R and W for a support of `rows`, and the remaining memory.
    #[inline(always)]
    fn partition(&mut self, rows: usize, cols: usize) -> ([MatMut<'_, T>; 2], Workspace<'_, T>) {
        let (mut rest, size) = (self.memory.reborrow(), self.initial_rows);
        let factor = rest.matrix(size, size).into_block(0..rows, 0..rows);
        ([factor, rest.matrix(size, cols).into_block(0..rows, 0..cols)], rest)
    }
}

/// Which tests a fit applies.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum FitMode {
    /// The support holds untested candidates, and the tests are lenient. Unless they were screened
    /// in `all_responses`, the fit has selection bias in the model's directions.
    WithCandidates { all_responses: bool },
    /// Without candidates, which gives unbiased noise variances.
    Refit { false_discovery_rate: f32 },
}

impl<T: Real> Pursuit<'_, T> {
    /// Solves on the support, then prunes it. Returns the loss Σ ln RSSⱼ before pruning.
    #[inline(never)]
    pub fn fit(
        &mut self,
        design: &mut impl Design<T>,
        mode: FitMode,
        memory: Workspace<'_, T>,
    ) -> Result<(T, SupportCounts)> {
        let scratch = &mut Scratch { memory, initial_rows: self.estimate.rows };
        self.compute_factor(design, scratch)?;
        self.compute_cross_product(design, scratch)?;
        let (loss, rows) = (self.whiten(design, scratch)?, self.estimate.rows);
        if rows == 0 {
            self.estimate.rank = 0;
            return Ok((loss, SupportCounts::default()));
        }
        let tests = self.configure_tests(design, mode);
        self.choose_directions(&tests, scratch)?;
        self.solve_factors(&tests, scratch)?;
        Ok((loss, self.prune(design, &tests, scratch)?))
    }

    /// Regresses the responses on the scores X_S U, and selects among them. After a fit to whitened
    /// responses this is the maximum-likelihood V, whatever the noise covariance.
    #[inline(never)]
    pub fn refit_loadings(
        &mut self,
        design: &mut impl Design<T>,
        memory: Workspace<'_, T>,
    ) -> Result<()> {
        let scratch = &mut Scratch { memory, initial_rows: self.estimate.rows };
        self.compute_factor(design, scratch)?;
        self.compute_cross_product(design, scratch)?;
        self.whiten(design, scratch)?;
        self.estimate.rank = self.estimate.rank.min(self.estimate.rows);
        if self.estimate.rank == 0 {
            return Ok(());
        }
        self.project_on_scores(scratch)?;
        let mode = FitMode::Refit { false_discovery_rate: LENIENT_FDR };
        let known_rank = Some(self.estimate.rank);
        let tests = TestSettings { known_rank, ..self.configure_tests(design, mode) };
        self.choose_directions(&tests, scratch)?;
        self.solve_factors(&tests, scratch)
    }

    fn configure_tests(&self, design: &impl Design<T>, mode: FitMode) -> TestSettings<T> {
        TestSettings {
            dof: T::from_usize(design.dof().saturating_sub(self.estimate.rows).max(1)),
            false_discovery_rate: T::from_f32(match mode {
                FitMode::WithCandidates { .. } => LENIENT_FDR,
                FitMode::Refit { false_discovery_rate } => false_discovery_rate,
            }),
            has_candidates: matches!(mode, FitMode::WithCandidates { .. }),
            has_selection_bias: mode == FitMode::WithCandidates { all_responses: false },
            is_whitened: design.is_whitened(),
            known_rank: None,
        }
    }

    #[inline(never)]
    fn project_on_scores(&self, scratch: &mut Scratch<'_, T>) -> Result<()> {
        let ([factor, whitened], rest) =
            scratch.partition(self.estimate.rows, self.bounds.responses);
        directions::project_on_scores(factor.view(), &self.estimate, whitened, rest)
    }

    #[inline(never)]
    fn compute_factor(
        &mut self,
        design: &impl Design<T>,
        scratch: &mut Scratch<'_, T>,
    ) -> Result<()> {
        let ([mut factor, _], mut rest) =
            scratch.partition(self.estimate.rows, self.bounds.responses);
        let mut panel = rest.matrix(self.bounds.panel_rows, self.estimate.rows);
        self.factor_support(design, &mut panel, &mut factor)
    }

    /// Computes X_SᵀY in the buffer of W.
    #[inline(never)]
    fn compute_cross_product(
        &self,
        design: &mut impl Design<T>,
        scratch: &mut Scratch<'_, T>,
    ) -> Result<()> {
        let (support, panel_cols) = (self.estimate.support(), scratch.initial_rows);
        let ([factor, cross], mut rest) = scratch.partition(support.len(), self.bounds.responses);
        let panel = rest.matrix(self.bounds.panel_rows, panel_cols);
        design.cross_product(support, panel.view(), factor.view(), cross)
    }

    #[inline(never)]
    fn choose_directions(
        &mut self,
        tests: &TestSettings<T>,
        scratch: &mut Scratch<'_, T>,
    ) -> Result<()> {
        let ([_, whitened], rest) = scratch.partition(self.estimate.rows, self.bounds.responses);
        directions::choose(&self.bounds, whitened.view(), tests, &mut self.estimate, rest)
    }

    #[inline(never)]
    fn prune(
        &mut self,
        design: &impl Design<T>,
        tests: &TestSettings<T>,
        scratch: &mut Scratch<'_, T>,
    ) -> Result<SupportCounts> {
        // A full support would leave no capacity for the next candidates.
        let capacity = self.capacity(design);
        let reserved = usize::from(tests.has_candidates && capacity < self.bounds.predictors);
        let max_rows = self.bounds.rows.min(capacity.saturating_sub(reserved).max(1));
        let ([factor, _], rest) = scratch.partition(self.estimate.rows, 0);
        self.backward_eliminate(factor.view(), tests, max_rows, rest)
    }

    /// Computes W and the weights D, and returns the loss.
    #[inline(never)]
    fn whiten(&mut self, design: &impl Design<T>, scratch: &mut Scratch<'_, T>) -> Result<T> {
        let ([factor, mut whitened], _) =
            scratch.partition(self.estimate.rows, self.bounds.responses);
        solve_upper_transposed(factor.view(), whitened.view_mut())?;
        column_squares(whitened.view(), self.estimate.factors.weights);
        let loss = self.update_weights(design);
        scale_columns(self.estimate.factors.weights, whitened);
        Ok(loss)
    }

    /// Replaces each response's explained sum of squares, held in `weights`, by 1/σⱼ.
    fn update_weights(&mut self, design: &impl Design<T>) -> T {
        let dof = T::from_usize(design.dof().saturating_sub(self.estimate.rows));
        let mut loss = T::ZERO;
        (self.weighted_rss, self.noiseless) = (T::ZERO, true);
        for (col, weight) in self.estimate.factors.weights.iter_mut().enumerate() {
            let (total, missing_count) = design.response_stats(col);
            if total <= T::EPSILON {
                *weight = T::ZERO;
                continue;
            }
            let rounding = T::from_f64(RSS_ROUNDING) * T::EPSILON * total;
            let (rss, observed_dof) = ((total - *weight).max(rounding), dof - missing_count);
            let is_estimable = observed_dof >= T::from_f64(3.0);
            self.noiseless &= is_estimable && rss <= T::from_f64(NOISELESS_RATIO) * rounding;
            // (dof − 2) / RSS is unbiased for 1/σ². Missing values inflate the coefficients' variance.
            let variance = if is_estimable {
                rss / (observed_dof - T::from_f64(2.0)) * dof / observed_dof
            } else {
                total / dof.max(T::ONE)
            };
            *weight = T::ONE / variance.sqrt();
            self.weighted_rss += rss / variance;
            loss += rss.ln();
        }
        loss
    }

    /// Computes U = R⁻¹ W V, with optimal shrinkage in a refit, and replaces V by D V.
    #[inline(never)]
    fn solve_factors(
        &mut self,
        tests: &TestSettings<T>,
        scratch: &mut Scratch<'_, T>,
    ) -> Result<()> {
        let Estimate { ref mut factors, rows, cols, rank } = self.estimate;
        let ([factor, whitened], mut rest) = scratch.partition(rows, self.bounds.responses);
        let (mut u, v) = (factors.u.block_mut(0..rows, 0..rank), factors.v.col_block_mut(0..rank));
        multiply(&whitened, &v, u.view_mut())?;
        let truncated = sum_of_squares(whitened.view()) - sum_of_squares(u.view());
        self.weighted_rss += truncated.max(T::ZERO);
        if !tests.has_candidates && tests.known_rank.is_none() {
            let values = rest.reals(rank);
            column_squares(u.view(), values);
            let [rows, cols] = [rows, cols].map(|size| (size + 1).saturating_sub(rank));
            values.iter_mut().for_each(|value| *value = compute_shrinkage(*value, rows, cols));
            scale_columns(values, u.view_mut());
        }
        scale_rows(factors.weights, v);
        solve_upper(factor.view(), u)
    }

    /// Gathers the support and factors its Gram matrix, after dropping each predictor that depends
    /// linearly on earlier ones. The results are in the leading columns.
    #[inline(never)]
    pub(super) fn factor_support(
        &mut self,
        design: &impl Design<T>,
        panel: &mut MatMut<'_, T>,
        factor: &mut MatMut<'_, T>,
    ) -> Result<()> {
        let size = T::from_usize(self.estimate.rows);
        let rounding = T::EPSILON * T::from_usize(design.sample_count()) * size.sqrt();
        // After a failure, diagonal jitter lets one factorisation expose all dependent predictors.
        let mut jitter = T::ZERO;
        for _ in 0..=self.estimate.rows.saturating_mul(2) {
            let (rows, support) = (self.estimate.rows, self.estimate.support());
            let mut factor = factor.block_mut(0..rows, 0..rows);
            design.gather(support, panel.col_block_mut(0..rows));
            design.gram(support, panel.view().col_block(0..rows), factor.view_mut())?;
            (0..rows).for_each(|i| factor.set(i, i, factor.at(i, i) + jitter));
            let failed_pivot = match cholesky(factor.view_mut()) {
                Err(Error::Singular { pivot }) => Some(pivot),
                other => other.map(|()| None)?,
            };
            self.retain(|index| match failed_pivot {
                Some(pivot) if index >= pivot => index > pivot,
                _ => factor.at(index, index).squared() >= T::from_f64(MIN_PIVOT_RATIO) * rounding,
            });
            if self.estimate.rows == rows && jitter == T::ZERO {
                break;
            }
            jitter = failed_pivot.map_or(T::ZERO, |_| T::from_f64(8.0) * rounding);
        }
        Ok(())
    }
}
