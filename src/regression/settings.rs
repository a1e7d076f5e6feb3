//! The shape, settings and report of the default solver.

use crate::error::check_range;
use crate::{Result, Status};

/// The size of a problem, and upper bounds on the model. Together they fix the workspace.
///
/// ```
/// use thinrank::regression::Shape;
///
/// const SHAPE: Shape = Shape { max_rank: 8, max_rows: 20, ..Shape::new(50, 100, 50) };
/// const _: () = assert!(SHAPE.need().bytes::<f32>() <= 32 * 1024);
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Shape {
    /// The rows of X and Y, n.
    pub samples: usize,
    /// The columns of X, p.
    pub predictors: usize,
    /// The columns of Y, k.
    pub responses: usize,
    /// The largest rank, r.
    pub max_rank: usize,
    /// The most predictors to select, s₁.
    pub max_rows: usize,
    /// The most responses to select, s₂.
    pub max_cols: usize,
    /// Whether Y may hold missing values (NaN). It costs four more copies of Y. Outliers need none.
    pub gaps: bool,
}

impl Shape {
    /// A problem with no missing values and no bounds on the model.
    pub const fn new(samples: usize, predictors: usize, responses: usize) -> Self {
        let unbounded = usize::MAX;
        let (max_rank, max_rows, max_cols) = (unbounded, unbounded, unbounded);
        Self { samples, predictors, responses, max_rank, max_rows, max_cols, gaps: false }
    }

    pub(crate) fn check(&self) -> Result<()> {
        let max = u32::MAX as usize;
        check_range("samples", self.samples, 1, max)?;
        check_range("predictors", self.predictors, 1, max)?;
        check_range("responses", self.responses, 1, max)?;
        check_range("max_rank", self.max_rank, 1, usize::MAX)?;
        check_range("max_rows", self.max_rows, 1, usize::MAX)?;
        check_range("max_cols", self.max_cols, 1, usize::MAX)
    }
}

/// How the rank is chosen.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub enum RankRule {
    /// The criterion where the data meet its assumptions, and validation elsewhere.
    #[default]
    Automatic,
    /// A variant of the criterion of Bunea, She and Wegkamp (2011): count the singular values of
    /// the fit that exceed the largest one of pure noise.
    BuneaSheWegkamp,
    /// Cross-validation.
    Validation,
}

/// How the predictors and responses are chosen.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub enum SparsityRule {
    /// The criterion where the data meet its assumptions, and validation elsewhere.
    #[default]
    Automatic,
    /// An F test for each, at a level that controls the false discovery rate.
    InformationCriterion,
    /// Cross-validation.
    Validation,
}

/// Choices that do not change the workspace.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Settings {
    /// Whether to fit an offset for each response.
    pub intercept: bool,
    /// How the rank is chosen.
    pub rank_rule: RankRule,
    /// How the predictors and responses are chosen. With both rules set to their criteria,
    /// nothing is validated or shrunk.
    pub sparsity_rule: SparsityRule,
    /// The most screening steps that may add candidates in one search.
    pub max_iterations: usize,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            intercept: true,
            rank_rule: RankRule::Automatic,
            sparsity_rule: SparsityRule::Automatic,
            max_iterations: 100,
        }
    }
}

/// The outcome of a fit. The sizes are zero until the status is final.
#[derive(Clone, Copy, Debug, PartialEq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub struct Report<T> {
    /// The solver's status.
    pub status: Status,
    /// The least-squares and ridge systems solved, over all folds.
    pub iterations: usize,
    /// The model's rank.
    pub rank: usize,
    /// The number of selected predictors.
    pub active_rows: usize,
    /// The number of selected responses.
    pub active_cols: usize,
    /// The typical ridge penalty per sample on standardised predictors; zero for least squares.
    pub shrinkage: T,
    /// The cross-validated squared error as a fraction of that of predicting constants, or `None` if
    /// the criteria selected the model without validation.
    pub validation_error: Option<T>,
    /// The cells of Y that were treated as missing because they are outliers.
    pub outlier_count: usize,
    /// The samples that were excluded because of extreme values in X.
    pub excluded_sample_count: usize,
    /// The largest AR(1) coefficient of a response's noise over the rows; zero if independent.
    pub serial_correlation: T,
    /// The factors that the responses' noise shares; zero if it is independent between them.
    pub noise_factor_count: usize,
}
