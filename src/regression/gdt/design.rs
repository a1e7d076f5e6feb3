//! The design matrix X, as an operator whose entries have unit scale.

use crate::error::check_range;
use crate::linalg::Operator;
use crate::linalg::vector::{add_scaled, at, head, max_abs, norm, scale};
use crate::stats::{ColumnOptions, Missing, Scaling, Standardised};
use crate::{Error, Mat, MatMut, Random, Real, Result, Workspace};

/// The power iterations for ‖XᵀX‖, besides log₂ p.
const POWER_ITERATIONS: usize = 12;
/// The margin on that estimate, which converges from below.
const GRAM_NORM_MARGIN: f64 = 1.05;

/// X in standardised units.
pub(crate) enum Design<'a, T> {
    /// A standardised copy of a matrix.
    Dense { values: Mat<'a, T>, means: &'a [T], scales: &'a [T] },
    /// The caller's operator, divided by `scale`.
    Operator { operator: &'a dyn Operator<T>, scale: T },
}

impl<'a, T: Real> Design<'a, T> {
    /// Takes the memory of a [`Standardised`] copy of `x` from `workspace`.
    #[inline(always)]
    pub(crate) fn from_matrix(
        x: Mat<'_, T>,
        centre: bool,
        scaling: Scaling,
        workspace: &mut Workspace<'a, T>,
    ) -> Result<Self> {
        check_range("samples", x.rows(), 1, usize::MAX)?;
        check_range("predictors", x.cols(), 1, u32::MAX as usize)?;
        let options = ColumnOptions { name: "x", centre, missing: Missing::None };
        let copy = Standardised::from_input(x, options, scaling, workspace)?;
        Ok(Self::Dense { values: copy.values.into_view(), means: copy.means, scales: copy.scales })
    }

    /// Estimates the entries' scale from one product with `probe_count` random vectors.
    #[inline(never)]
    pub(super) fn from_operator(
        operator: &'a dyn Operator<T>,
        probe_count: usize,
        mut scratch: Workspace<'_, T>,
    ) -> Result<Self> {
        let (samples, predictors) = operator.shape();
        let mut probes = scratch.matrix(predictors, probe_count);
        let mut image = scratch.matrix(samples, probe_count);
        Random::new(0).fill_centred(probes.view_mut());
        operator.apply(probes.view(), image.view_mut())?;
        let rms = norm(image.data_mut()) / norm(probes.data_mut()) / T::from_usize(samples).sqrt();
        if !rms.is_finite() {
            return Err(Error::InvalidInput { name: "x", cause: "gives non-finite products" });
        }
        Ok(Self::Operator { operator, scale: if rms < T::MIN_POSITIVE { T::ONE } else { rms } })
    }

    /// The mean that was subtracted from a predictor, and the scale that it was divided by.
    pub(crate) fn mean_and_scale(&self, predictor: usize) -> (T, T) {
        match self {
            Self::Dense { means, scales, .. } => (at(means, predictor), at(scales, predictor)),
            Self::Operator { scale, .. } => (T::ZERO, *scale),
        }
    }

    /// An upper estimate of ‖XᵀX‖/n by power iteration, with n + p reals of scratch.
    #[inline(never)]
    pub(super) fn estimate_gram_norm(&self, mut scratch: Workspace<'_, T>) -> Result<T> {
        let (samples, predictors) = self.shape();
        let (mut vector, mut image) = (scratch.matrix(predictors, 1), scratch.matrix(samples, 1));
        Random::new(0).fill_centred(vector.view_mut());
        let mut eigenvalue = norm(vector.data_mut());
        for _ in 0..POWER_ITERATIONS + predictors.max(1).ilog2() as usize {
            scale(T::ONE / eigenvalue.max(T::MIN_POSITIVE), vector.data_mut());
            self.apply(vector.view(), image.view_mut())?;
            self.apply_transposed(image.view(), vector.view_mut())?;
            eigenvalue = norm(vector.data_mut());
        }
        let bound = T::from_f64(GRAM_NORM_MARGIN) * eigenvalue / T::from_usize(samples);
        // Rounding up to three bits makes the result independent of the random start.
        let resolution = T::from_f64(0.25) * bound.max(T::EPSILON).binade();
        Ok(resolution * T::from_usize((bound.max(T::EPSILON) / resolution).to_usize() + 1))
    }

    /// Converts standardised coefficients, and the predictions at the means of X, to coefficients
    /// and intercepts in the input's units.
    pub(crate) fn unstandardise(
        &self,
        response_scale: T,
        mut theta: MatMut<'_, T>,
        intercepts: &mut [T],
    ) -> Result<()> {
        let mut is_finite = true;
        for (predictor, row) in theta.iter_rows_mut().enumerate() {
            let (mean, predictor_scale) = self.mean_and_scale(predictor);
            scale(response_scale / predictor_scale, row);
            add_scaled(-mean, head(row, intercepts.len()), intercepts);
            is_finite &= max_abs(row).is_finite();
        }
        is_finite &= max_abs(intercepts).is_finite();
        if is_finite { Ok(()) } else { Err(Error::Overflow { name: "a coefficient" }) }
    }

    fn inner(&self) -> &dyn Operator<T> {
        match self {
            Self::Dense { values, .. } => values,
            Self::Operator { operator, .. } => *operator,
        }
    }

    fn divide_by_scale(&self, mut product: MatMut<'_, T>) {
        if let Self::Operator { scale: divisor, .. } = *self {
            product.iter_rows_mut().for_each(|row| scale(T::ONE / divisor, row));
        }
    }
}

impl<T: Real> Operator<T> for Design<'_, T> {
    fn shape(&self) -> (usize, usize) {
        self.inner().shape()
    }

    fn apply(&self, x: Mat<'_, T>, mut y: MatMut<'_, T>) -> Result<()> {
        self.inner().apply(x, y.view_mut()).map(|()| self.divide_by_scale(y))
    }

    fn apply_transposed(&self, x: Mat<'_, T>, mut y: MatMut<'_, T>) -> Result<()> {
        self.inner().apply_transposed(x, y.view_mut()).map(|()| self.divide_by_scale(y))
    }
}
