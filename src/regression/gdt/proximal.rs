//! FISTA on the full coefficient matrix Θ, for min f(Θ) + λ‖Θ‖ with a convex norm.

use super::loss::GlmLoss;
use crate::factored::{ProximalProblem, Trial};
use crate::linalg::vector::{add_scaled, copy_scaled, dot, norm, scale};
use crate::linalg::{multiply, svd, svd_need};
use crate::regression::columns::scale_columns;
use crate::workspace::{const_min, layout};
use crate::{MatMut, Need, Real, Result, Workspace};
use core::mem::swap;

/// A convex penalty on the coefficients Θ.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub enum Norm {
    /// ℓ₁, the sum of the entries' magnitudes: a lasso for each response.
    Entries,
    /// ℓ₂,₁, the sum of the rows' norms: the multi-task lasso.
    Rows,
    /// The sum of the singular values.
    Nuclear,
}

layout! {
    struct SvdBuffers(rows: usize, cols: usize) {
        left: matrix(rows, const_min(rows, cols)),
        right: matrix(cols, const_min(rows, cols)),
        values: reals(const_min(rows, cols)),
        scratch: workspace(svd_need(rows, cols)),
    }
}

impl Norm {
    /// The proximal map: soft-thresholds each entry, row norm or singular value. Returns how many
    /// remain nonzero.
    #[inline(never)]
    fn soft_threshold<T: Real>(
        self,
        threshold: T,
        mut theta: MatMut<'_, T>,
        scratch: Workspace<'_, T>,
    ) -> Result<usize> {
        let ((rows, cols), mut count) = (theta.shape(), 0);
        match self {
            Self::Entries => theta.data_mut().iter_mut().for_each(|entry| {
                *entry = (entry.abs() - threshold).max(T::ZERO).copysign(*entry);
                count += usize::from(*entry != T::ZERO);
            }),
            Self::Rows => theta.iter_rows_mut().for_each(|row| {
                let factor = (T::ONE - threshold / norm(row)).max(T::ZERO);
                scale(factor, row);
                count += usize::from(factor > T::ZERO);
            }),
            Self::Nuclear => {
                let SvdBuffers { mut left, mut right, values, scratch } =
                    SvdBuffers::partition(rows, cols, scratch)?;
                svd(&theta, Some(left.view_mut()), values, Some(right.view_mut()), scratch)?;
                count = values.iter().take_while(|&&value| value > threshold).count();
                values.iter_mut().for_each(|value| *value -= threshold);
                scale_columns(values, right.view_mut());
                let right = right.view().block(0..cols, 0..count);
                multiply(left.view().block(0..rows, 0..count), right.t(), theta)?;
            }
        }
        Ok(count)
    }
}

layout! {
    pub(crate) struct Buffers(predictors: usize, responses: usize, scratch_need: Need) {
        estimate: matrix(predictors, responses),
        extrapolated_point: matrix(predictors, responses),
        /// Free between steps.
        trial: matrix(predictors, responses),
        /// Free between steps.
        scratch: workspace(scratch_need),
    }
}

/// A penalised regression and its iterates, which start from Θ = 0. The momentum restarts
/// whenever it opposes the proximal step.
pub(crate) struct PenalisedProblem<'a, T> {
    pub loss: GlmLoss<'a, T>,
    pub buffers: Buffers<'a, T>,
    norm: Norm,
    /// λ in standardised units.
    pub lambda: T,
    /// Whether `lambda` is multiplied by the residuals' root mean square, as in the scaled lasso.
    pub is_lambda_relative: bool,
    /// 1/L, which the first step computes.
    pub step_size: T,
    /// The last proximal step's norm: the step size times the violation of optimality.
    pub step_norm: T,
    /// The nonzero entries, rows or singular values of Θ.
    pub support_size: usize,
}

impl<'a, T: Real> PenalisedProblem<'a, T> {
    /// The scratch of a step, for the sizes (n, p, k).
    pub(crate) const fn scratch_need((n, p, k): (usize, usize, usize), norm: Norm) -> Need {
        Need::reals(n.saturating_add(p)).max(match norm {
            Norm::Entries | Norm::Rows => Need::NONE,
            Norm::Nuclear => SvdBuffers::<T>::need(p, k),
        })
    }

    #[inline(always)]
    pub(crate) fn new(loss: GlmLoss<'a, T>, norm: Norm, mut buffers: Buffers<'a, T>) -> Self {
        buffers.estimate.fill(T::ZERO);
        buffers.extrapolated_point.fill(T::ZERO);
        Self {
            loss,
            buffers,
            norm,
            lambda: T::ZERO,
            is_lambda_relative: false,
            step_size: T::ZERO,
            step_norm: T::INFINITY,
            support_size: 0,
        }
    }

    /// ‖Θ‖.
    pub(crate) fn estimate_norm(&self) -> T {
        norm(self.buffers.estimate.view().data())
    }
}

impl<T: Real> ProximalProblem<T> for PenalisedProblem<'_, T> {
    /// Leaves x − trial in `estimate`.
    #[inline(never)]
    fn compute_trial(&mut self, _steps_since_restart: usize) -> Result<Trial> {
        let Buffers { estimate, extrapolated_point, trial, scratch } = &mut self.buffers;
        if self.step_size == T::ZERO {
            let bound = self.loss.design.estimate_gram_norm(scratch.reborrow())?;
            self.step_size = T::ONE / (self.loss.family.curvature::<T>() * bound);
        }
        self.loss.compute_gradient(extrapolated_point.view(), trial.view_mut())?;
        scale(-self.step_size, trial.data_mut());
        add_scaled(T::ONE, extrapolated_point.data_mut(), trial.data_mut());
        let lambda_scale = if self.is_lambda_relative { self.loss.residual_rms() } else { T::ONE };
        let threshold = self.step_size * (self.lambda * lambda_scale);
        self.support_size =
            self.norm.soft_threshold(threshold, trial.view_mut(), scratch.reborrow())?;

        let (change, step) = (estimate.data_mut(), extrapolated_point.data_mut());
        add_scaled(-T::ONE, trial.data_mut(), step);
        add_scaled(-T::ONE, trial.data_mut(), change);
        self.step_norm = norm(step);
        Ok(if dot(step, change) < T::ZERO { Trial::AcceptAndRestart } else { Trial::Accept })
    }

    fn extrapolate(&mut self, momentum: Option<T>) -> Result<()> {
        let Buffers { estimate, extrapolated_point: point, trial, .. } = &mut self.buffers;
        copy_scaled(-momentum.unwrap_or_default(), estimate.data_mut(), point.data_mut());
        add_scaled(T::ONE, trial.data_mut(), point.data_mut());
        swap(estimate, trial);
        Ok(())
    }
}
