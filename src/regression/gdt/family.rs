//! The losses of one response against its linear predictor.

use crate::error::check_parameter;
use crate::{Mat, Real, Result};

/// How a response y depends on its linear predictor z = intercept + xᵀθ.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub enum Family {
    /// y = z + noise, with the loss ½(z − y)².
    #[default]
    Gaussian,
    /// y is a label, 1 with probability 1/(1 + e⁻ᶻ) and otherwise 0, with the loss ln(1 + eᶻ) − yz.
    /// Each response is a label of its own. Values between 0 and 1 are proportions.
    Logistic,
}

impl Family {
    /// The expected response at the linear predictor `z`, which is what a model predicts.
    pub fn mean<T: Real>(self, z: T) -> T {
        match self {
            Self::Gaussian => z,
            Self::Logistic => T::ONE / (T::ONE + (-z).exp()),
        }
    }

    /// The largest second derivative of the loss.
    pub(crate) fn curvature<T: Real>(self) -> T {
        match self {
            Self::Gaussian => T::ONE,
            Self::Logistic => T::from_f64(0.25),
        }
    }

    /// The loss and its derivative in `z`; both zero where `y` is missing.
    #[inline(always)]
    pub(super) fn loss_and_gradient<T: Real>(self, z: T, y: T) -> (T, T) {
        let pair = match self {
            Self::Gaussian => (T::from_f64(0.5) * (z - y).squared(), z - y),
            Self::Logistic => {
                let tail = (-z.abs()).exp();
                let sum = T::ONE + tail;
                // The last term restores what rounding removed from 1 + tail.
                let softplus = z.max(T::ZERO) - y * z + (sum.ln() + (tail - (sum - T::ONE)) / sum);
                (softplus, if z < T::ZERO { tail / sum - y } else { T::ONE - y - tail / sum })
            }
        };
        if y.is_nan() { (T::ZERO, T::ZERO) } else { pair }
    }

    /// The first and second derivatives in `z`; both zero where `y` is missing.
    #[inline(always)]
    pub(super) fn gradient_and_hessian<T: Real>(self, z: T, y: T) -> (T, T) {
        let mean = self.mean(z);
        let hessian = if self == Self::Gaussian { T::ONE } else { mean * (T::ONE - mean) };
        if y.is_nan() { (T::ZERO, T::ZERO) } else { (mean - y, hessian) }
    }

    /// Returns an error for a logistic response outside [0, 1].
    pub(super) fn check_responses<T: Real>(self, y: Mat<'_, T>) -> Result<()> {
        let labels = y.iter_rows().flatten().filter(|label| !label.is_nan());
        labels.take_while(|_| self == Self::Logistic).try_for_each(|&label| {
            let is_valid = label >= T::ZERO && label <= T::ONE;
            check_parameter("a label in y", label, is_valid, "from 0 to 1")
        })
    }
}
