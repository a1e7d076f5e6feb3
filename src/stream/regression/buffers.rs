//! The layout of a streaming regression's workspace.

use super::complete_cases::{CompleteCases, Ridge};
use super::moments::Sums;
use super::prediction_errors::PredictionErrors;
use super::settings::Shape;
use crate::Need;
use crate::regression::bounds::Bounds;
use crate::regression::estimate::Estimate;
use crate::regression::pursuit::Pursuit;
use crate::workspace::layout;

layout! {
    pub(super) struct Buffers(bounds: &Bounds) {
        sums: workspace(Sums::<f32>::need(bounds.predictors, bounds.responses)),
        complete_cases: workspace(CompleteCases::<f32>::need(bounds.predictors, bounds.responses)),
        errors: workspace(PredictionErrors::<f32>::need(bounds.responses)),
        published: workspace(Estimate::<f32>::need(bounds)),
        leverage_factor: matrix(bounds.rows, bounds.rows),
        scratch: workspace(
            Pursuit::<f32>::scratch_need(bounds).max(
                Sample::<f32>::need(bounds)
                    .plus(Ridge::<f32>::scratch_need(bounds.predictors, bounds.max_fit_rows)),
            ),
        ),
    }
}

layout! {
    pub(super) struct Sample(bounds: &Bounds) {
        /// x and then y, or their deviations from the means.
        columns: reals(bounds.predictors.saturating_add(bounds.responses)),
        decay: reals(bounds.predictors.saturating_add(bounds.responses)),
        predictions: reals(bounds.responses),
        /// y with its outliers clipped, or NaN if rejected.
        clipped: reals(bounds.responses),
    }
}

impl Shape {
    /// The workspace of [`StreamingRegression`](super::StreamingRegression): about
    /// (2p + s₁)(p + k) + 3s₁² reals.
    pub const fn need(self) -> Need {
        Pursuit::<f32>::need(&self.bounds()).plus(Buffers::<f32>::need(&self.bounds()))
    }
}
