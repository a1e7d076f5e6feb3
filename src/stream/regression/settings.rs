//! The sizes, settings and report of a streaming regression.

use crate::Result;
use crate::error::{check_parameter, check_range};
use crate::regression::{self, bounds::Bounds};

/// The size of a stream's samples, and upper bounds on its model. Together they fix the workspace.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Shape {
    /// The length of x, p.
    pub predictors: usize,
    /// The length of y, k.
    pub responses: usize,
    /// The largest rank, r.
    pub max_rank: usize,
    /// The most predictors to select, s₁.
    pub max_rows: usize,
    /// The most responses to select, s₂.
    pub max_cols: usize,
}

impl Shape {
    /// A shape with no bounds on the model.
    pub const fn new(predictors: usize, responses: usize) -> Self {
        Self {
            predictors,
            responses,
            max_rank: predictors,
            max_rows: predictors,
            max_cols: responses,
        }
    }

    pub(super) const fn as_batch(&self) -> regression::Shape {
        let Self { predictors, responses, max_rank, max_rows, max_cols } = *self;
        regression::Shape {
            max_rank,
            max_rows,
            max_cols,
            ..regression::Shape::new(u32::MAX as usize, predictors, responses)
        }
    }

    pub(super) const fn bounds(&self) -> Bounds {
        Bounds::new(&self.as_batch(), self.predictors)
    }
}

/// Choices that do not change the workspace.
#[derive(Clone, Copy, Debug, PartialEq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Settings {
    /// What each sample's weight is multiplied by when the next arrives. The memory is
    /// 1 / (1 − `forgetting`) samples: 400 by default. A response that is often missing counts only
    /// its own readings.
    pub forgetting: f32,
    /// Whether to fit an offset for each response.
    pub intercept: bool,
    /// The solver makes one move in this many samples, and renews the model in three moves.
    pub samples_per_step: u32,
}

impl Default for Settings {
    fn default() -> Self {
        Self { forgetting: 0.9975, intercept: true, samples_per_step: 1 }
    }
}

impl Settings {
    pub(super) fn check(self) -> Result<()> {
        let in_range = (0.9..=0.99999).contains(&self.forgetting);
        check_parameter("forgetting", self.forgetting, in_range, "from 0.9 to 0.99999")?;
        check_range("samples_per_step", self.samples_per_step as usize, 1, usize::MAX)
    }
}

/// Counts since the start, which saturate. A version 1 checkpoint restores them as zeros.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub struct Report {
    /// The samples that had a reading of any response.
    pub sample_count: u32,
    /// The readings that were more than 3.5 standard errors from their prediction.
    pub outlier_count: u32,
    /// The change points, at which the past of one response or of all was discarded.
    pub change_count: u32,
}
