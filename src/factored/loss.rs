//! The interface of a loss on U Vᵀ.

use crate::{Mat, MatMut, Real, Result};

/// A smooth function f of the product U Vᵀ, which need never be formed.
///
/// [`Descent`](super::Descent) has an example.
pub trait Loss<T: Real> {
    /// The typical second derivative of f along a change of U Vᵀ of unit length: 1 for
    /// ½‖U Vᵀ − M‖², and the observed fraction if only some cells count.
    ///
    /// It sets the first step and the scale of the tolerance, so its order of magnitude suffices.
    fn curvature(&self) -> T;

    /// Returns f(`left` · `right`ᵀ), and overwrites the gradients with ∇f·V and ∇fᵀ·U.
    ///
    /// A value that is not finite is not an error: the solver then tries a shorter step.
    ///
    /// # Errors
    /// If the factors have the wrong shape for this loss.
    fn evaluate(
        &mut self,
        left: Mat<'_, T>,
        right: Mat<'_, T>,
        left_gradient: MatMut<'_, T>,
        right_gradient: MatMut<'_, T>,
    ) -> Result<T>;
}
