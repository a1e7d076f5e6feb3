//! The loss of a regression, f(Θ) = (1/n) Σ loss(XΘ + intercepts, Y), in standardised units.

use super::design::Design;
use super::family::Family;
use crate::error::{check_range, check_shape};
use crate::factored::Loss;
use crate::linalg::vector::{at, scale, sum, sum_of_squares};
use crate::linalg::{Operator, gemm, multiply};
use crate::regression::columns::vectorised;
use crate::stats::{ColumnOptions, Missing, Scaling, Standardised};
use crate::workspace::layout;
use crate::{Mat, MatMut, Need, Real, Result, Workspace};

const MAX_NEWTON_STEPS: usize = 40;

/// The bound on a logistic intercept, which a label that never varies would drive to infinity.
const MAX_LOG_ODDS: f64 = 15.0;

layout! {
    struct Buffers(samples: usize, responses: usize, rank: usize) {
        /// The linear predictors, and then the loss's derivatives in them.
        derivatives: matrix(samples, responses),
        scores: matrix(samples, rank),
        offsets: reals(responses),
        /// Two sums for each response.
        sums: matrix(2, responses),
    }
}

/// The data, and the loss at any coefficients. The intercepts are profiled out: every
/// evaluation sets them to their optimum, which leaves the gradient's formula as it is.
pub(crate) struct GlmLoss<'a, T> {
    pub(crate) design: Design<'a, T>,
    pub(crate) family: Family,
    intercept: bool,
    targets: Mat<'a, T>,
    means: &'a [T],
    /// The divisor of all responses.
    pub(crate) response_scale: T,
    buffers: Buffers<'a, T>,
}

impl<'a, T: Real> GlmLoss<'a, T> {
    pub(crate) const fn need(samples: usize, responses: usize, rank: usize) -> Need {
        Standardised::<T>::need(samples, responses)
            .plus(Buffers::<T>::need(samples, responses, rank))
    }

    #[inline(always)]
    pub(crate) fn new(
        design: Design<'a, T>,
        y: Mat<'_, T>,
        (family, intercept): (Family, bool),
        rank: usize,
        workspace: &mut Workspace<'a, T>,
    ) -> Result<Self> {
        let (samples, responses) = (design.shape().0, y.cols());
        check_shape("y", y.shape(), (samples, responses))?;
        check_range("responses", responses, 1, u32::MAX as usize)?;
        let centre = intercept && family == Family::Gaussian;
        let options = ColumnOptions { name: "y", centre, missing: Missing::Columns };
        let scaling = if family == Family::Gaussian { Scaling::Common } else { Scaling::None };
        let copy = Standardised::from_input(y, options, scaling, workspace)?;
        family.check_responses(y)?;
        let memory = workspace.split_off(Buffers::<T>::need(samples, responses, rank))?;
        let buffers = Buffers::partition(samples, responses, rank, memory)?;
        buffers.offsets.fill(T::ZERO);
        let (targets, response_scale) = (copy.values.into_view(), at(copy.scales, 0));
        Ok(Self { design, family, intercept, targets, means: copy.means, response_scale, buffers })
    }

    /// Writes ∇f(`theta`).
    pub(crate) fn compute_gradient(
        &mut self,
        theta: Mat<'_, T>,
        mut gradient: MatMut<'_, T>,
    ) -> Result<()> {
        self.design.apply(theta, self.buffers.derivatives.view_mut())?;
        self.differentiate();
        self.design.apply_transposed(self.buffers.derivatives.view(), gradient.view_mut())?;
        scale(self.inverse_sample_count(), gradient.data_mut());
        Ok(())
    }

    /// The root mean square of the last evaluation's residuals.
    pub(crate) fn residual_rms(&self) -> T {
        let squares = sum_of_squares(self.buffers.derivatives.view());
        (squares * self.inverse_sample_count() / T::from_usize(self.targets.cols())).sqrt()
    }

    /// The last evaluation's linear predictors at the means of X, in the input's units.
    pub(crate) fn write_offsets(&self, offsets: &mut [T]) {
        let pairs = self.means.iter().zip(&*self.buffers.offsets);
        for (offset, (&mean, &shift)) in offsets.iter_mut().zip(pairs) {
            *offset = mean + self.response_scale * shift;
        }
    }

    fn inverse_sample_count(&self) -> T {
        T::ONE / T::from_usize(self.targets.rows())
    }

    /// Sums each response's first and second derivatives over the samples. With `IS_FINAL`, sums
    /// its loss instead, and replaces each linear predictor by the first derivative.
    #[inline(always)]
    fn sum_terms<const IS_FINAL: bool>(&mut self, family: Family) {
        let Buffers { derivatives, offsets, sums, .. } = &mut self.buffers;
        sums.fill(T::ZERO);
        let [firsts, seconds] = sums.two_rows_mut(0, 1);
        for (fitted, targets) in derivatives.iter_rows_mut().zip(self.targets.iter_rows()) {
            let entries = fitted.iter_mut().zip(targets).zip(&**offsets);
            for (((z, &y), &offset), (first, second)) in
                entries.zip(firsts.iter_mut().zip(&mut *seconds))
            {
                if IS_FINAL {
                    let (loss, derivative) = family.loss_and_gradient(*z + offset, y);
                    (*first, *z) = (*first + loss, derivative);
                } else {
                    let (gradient, hessian) = family.gradient_and_hessian(*z + offset, y);
                    (*first, *second) = (*first + gradient, *second + hessian);
                }
            }
        }
    }

    /// Newton's method on each intercept. For the Gaussian loss the first step is exact.
    #[inline(always)]
    fn fit_offsets(&mut self, family: Family) {
        if family == Family::Gaussian {
            self.buffers.offsets.fill(T::ZERO);
        }
        let max_log_odds = T::from_f64(MAX_LOG_ODDS);
        for _ in 0..MAX_NEWTON_STEPS {
            self.sum_terms::<false>(family);
            let sums = self.buffers.sums.row(0).iter().zip(self.buffers.sums.row(1));
            let mut max_change = T::ZERO;
            for (offset, (&derivative, &hessian)) in self.buffers.offsets.iter_mut().zip(sums) {
                let newton = -derivative / hessian.max(T::EPSILON);
                if family == Family::Gaussian {
                    *offset = newton;
                    continue;
                }
                // The logistic loss has |f‴| ≤ f″, so a step damped like this never overshoots.
                let step = (T::ONE + newton.abs()).ln().copysign(newton);
                let updated = (*offset + step).max(-max_log_odds).min(max_log_odds);
                max_change = (updated - *offset).abs().max(max_change);
                *offset = updated;
            }
            if max_change <= T::EPSILON.sqrt() {
                break;
            }
        }
    }

    /// Replaces the linear predictors by the loss's derivatives, and returns its value.
    #[inline(never)]
    fn differentiate(&mut self) -> T {
        // A constant family in each arm lets the compiler vectorise the Gaussian loops.
        vectorised::<T, _>(
            #[inline(always)]
            || match self.family {
                Family::Gaussian => self.differentiate_as(Family::Gaussian),
                Family::Logistic => self.differentiate_as(Family::Logistic),
            },
        );
        sum(self.buffers.sums.row(0)) * self.inverse_sample_count()
    }

    #[inline(always)]
    fn differentiate_as(&mut self, family: Family) {
        if self.intercept {
            self.fit_offsets(family);
        }
        self.sum_terms::<true>(family);
    }
}

impl<T: Real> Loss<T> for GlmLoss<'_, T> {
    fn curvature(&self) -> T {
        self.family.curvature()
    }

    fn evaluate(
        &mut self,
        left: Mat<'_, T>,
        right: Mat<'_, T>,
        left_gradient: MatMut<'_, T>,
        right_gradient: MatMut<'_, T>,
    ) -> Result<T> {
        self.design.apply(left, self.buffers.scores.view_mut())?;
        multiply(&self.buffers.scores, right.t(), self.buffers.derivatives.view_mut())?;
        let (value, weight) = (self.differentiate(), self.inverse_sample_count());
        let Buffers { derivatives, scores, .. } = &mut self.buffers;
        gemm(weight, derivatives.t(), scores.view(), T::ZERO, right_gradient)?;
        gemm(weight, derivatives.view(), right, T::ZERO, scores.view_mut())?;
        self.design.apply_transposed(scores.view(), left_gradient)?;
        Ok(value)
    }
}
