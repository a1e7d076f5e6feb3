//! The sizes and settings of GDT.

use super::family::Family;
use crate::error::{check_range, check_shape};
use crate::factored::{self, Penalty, Step};
use crate::workspace::const_min;
use crate::{Real, Result};

/// The sizes of a problem and of its model, which fix the workspace.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Shape {
    /// The rows of X and Y, n.
    pub samples: usize,
    /// The columns of X, p.
    pub predictors: usize,
    /// The columns of Y, k.
    pub responses: usize,
    /// The columns of U and V, r.
    pub rank: usize,
    /// The predictors kept, s₁. Keeping all disables their thresholding.
    pub active_rows: usize,
    /// The responses kept, s₂. Keeping all disables their thresholding.
    pub active_cols: usize,
}

impl Shape {
    /// A shape that keeps every predictor and response.
    pub const fn new(samples: usize, predictors: usize, responses: usize, rank: usize) -> Self {
        Self {
            samples,
            predictors,
            responses,
            rank,
            active_rows: predictors,
            active_cols: responses,
        }
    }

    pub(super) const fn factors(self) -> factored::Shape {
        factored::Shape { rows: self.predictors, cols: self.responses, rank: self.rank }
    }

    /// Returns an error for sizes that contradict each other or the data.
    pub(crate) fn check(self, x: (usize, usize), y: (usize, usize)) -> Result<()> {
        check_shape("x", x, (self.samples, self.predictors))?;
        check_shape("y", y, (self.samples, self.responses))?;
        check_range("samples", self.samples, 1, usize::MAX)?;
        check_range("predictors", self.predictors, 1, u32::MAX as usize)?;
        check_range("responses", self.responses, 1, u32::MAX as usize)?;
        check_range("rank", self.rank, 1, const_min(self.predictors, self.responses))?;
        check_range("active_rows", self.active_rows, 1, self.predictors)?;
        check_range("active_cols", self.active_cols, 1, self.responses)
    }
}

/// The loss, the step size and the stopping rules.
#[derive(Clone, Copy, Debug, PartialEq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Settings<T> {
    /// The loss.
    pub family: Family,
    /// Whether each response has an intercept.
    pub intercept: bool,
    /// The step size η. A fixed one applies to standardised predictors and to Y as given.
    pub step: Step<T>,
    /// As in [`factored::Settings`].
    pub tolerance: T,
    /// With thresholding and a derived step, also stop once the objective decreases by less than
    /// this fraction of what fitting noise alone would remove. The theory guarantees convergence
    /// only up to that statistical error, and further steps fit noise. Zero disables this rule.
    pub statistical_tolerance: T,
    /// The most gradient steps on the factors. Initialisation takes up to 101 more.
    pub max_iterations: usize,
}

impl<T: Real> Default for Settings<T> {
    fn default() -> Self {
        Self {
            family: Family::Gaussian,
            intercept: true,
            step: Step::Derived,
            tolerance: T::from_f64(1e-7),
            statistical_tolerance: T::from_f64(0.1),
            max_iterations: 10_000,
        }
    }
}

impl<T: Real> Settings<T> {
    /// The loop's settings, for responses divided by `response_scale`.
    pub(super) fn descent_settings(self, shape: Shape, response_scale: T) -> factored::Settings<T> {
        // Separable labels have no finite optimum without a ridge. It is a tenth of the spectral
        // norm that noise alone gives the gradient on the support.
        let [samples, rows, cols] =
            [shape.samples, shape.active_rows, shape.active_cols].map(T::from_usize);
        let noise = T::from_f64(0.5) * (rows.sqrt() + cols.sqrt()) / samples.sqrt();
        // Each free parameter absorbs about the noise of one entry.
        let rank = T::from_usize(shape.rank).min(rows).min(cols);
        let overfit_fraction =
            rank * (rows + cols - rank) / (samples * T::from_usize(shape.responses));
        let is_thresholded =
            shape.active_rows < shape.predictors || shape.active_cols < shape.responses;
        let stops_early = is_thresholded && self.step == Step::Derived;
        factored::Settings {
            penalty: match self.family {
                Family::Gaussian => Penalty::Balance,
                Family::Logistic => Penalty::Ridge(T::from_f64(0.1) * noise),
            },
            active_rows: Some(shape.active_rows),
            active_cols: Some(shape.active_cols),
            step: match self.step {
                Step::Derived => Step::Derived,
                Step::Fixed(size) => Step::Fixed(size * response_scale),
            },
            tolerance: self.tolerance,
            objective_rel_tolerance: if stops_early {
                self.statistical_tolerance * overfit_fraction
            } else {
                T::ZERO
            },
            max_iterations: self.max_iterations,
        }
    }
}
