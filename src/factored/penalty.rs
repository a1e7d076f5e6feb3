//! The two penalties that remove the scale ambiguity between U and V.

use crate::error::check_parameter;
use crate::linalg::gemm;
use crate::linalg::vector::{add_scaled, sum_of_squares};
use crate::{Mat, MatMut, Real, Result};

/// The term g(U, V) that is added to the loss.
#[derive(Clone, Copy, Debug, PartialEq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub enum Penalty<T> {
    /// g(U, V) = ¼‖UᵀU − VᵀV‖², times the loss's curvature so that it suits any units. It is zero
    /// for balanced factors, so it leaves the best product unchanged.
    Balance,
    /// ½λ(‖U‖² + ‖V‖²), which for balanced factors is λ times the nuclear norm of U Vᵀ.
    Ridge(T),
}

impl<T: Real> Penalty<T> {
    pub(super) fn check(self) -> Result<()> {
        check_parameter("Penalty::Ridge", self.ridge(), self.ridge() >= T::ZERO, "zero or more")
    }

    pub(super) fn ridge(self) -> T {
        match self {
            Self::Balance => T::ZERO,
            Self::Ridge(weight) => weight,
        }
    }

    /// Returns the penalty, and adds its gradients to those given. `imbalance` is r × r scratch.
    pub(super) fn add_gradients(
        self,
        curvature: T,
        [left, right]: [Mat<'_, T>; 2],
        mut gradients: [MatMut<'_, T>; 2],
        imbalance: &mut MatMut<'_, T>,
    ) -> Result<T> {
        if let Self::Ridge(weight) = self {
            for (factor, gradient) in [left, right].iter().zip(&mut gradients) {
                add_scaled(weight, factor.data(), gradient.data_mut());
            }
            return Ok(T::from_f64(0.5) * weight * (sum_of_squares(left) + sum_of_squares(right)));
        }
        let [left_gradient, right_gradient] = gradients;
        gemm(T::ONE, left.t(), left, T::ZERO, imbalance.view_mut())?;
        gemm(-T::ONE, right.t(), right, T::ONE, imbalance.view_mut())?;
        gemm(curvature, left, imbalance.view(), T::ONE, left_gradient)?;
        gemm(-curvature, right, imbalance.view(), T::ONE, right_gradient)?;
        Ok(T::from_f64(0.25) * curvature * sum_of_squares(imbalance.view()))
    }
}
