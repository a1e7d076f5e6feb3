//! The sizes, settings and results of the sparse SVD.

use crate::error::{check_range, check_shape};
use crate::{Mat, Result, Status};

/// The sizes of a table and the maximum number of layers, which fix the workspace.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Shape {
    /// The rows of the table.
    pub rows: usize,
    /// The columns of the table.
    pub cols: usize,
    /// The maximum number of layers. The search ends sooner if the next is not significant.
    pub max_layers: usize,
}

impl Shape {
    /// Validates the sizes against each other and the table's.
    pub(crate) fn check(self, table: (usize, usize)) -> Result<()> {
        check_shape("the table", table, (self.rows, self.cols))?;
        check_range("the number of rows", self.rows, 1, u32::MAX as usize)?;
        check_range("the number of columns", self.cols, 1, u32::MAX as usize)?;
        check_range("the number of layers", self.max_layers, 1, self.rows.min(self.cols))
    }
}

/// Bounds on a layer. Within them, it keeps the rows and columns that are significant.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Settings {
    /// The maximum number of rows in a layer, s₁.
    pub active_rows: Option<usize>,
    /// The maximum number of columns in a layer, s₂.
    pub active_cols: Option<usize>,
    /// Whether each column has an offset.
    pub intercept: bool,
}

impl Default for Settings {
    fn default() -> Self {
        Self { active_rows: None, active_cols: None, intercept: true }
    }
}

/// Layers that add up to the table: entry (i, j) is about
/// `offsets[j]` + Σ `values[l]` · `left[l][i]` · `right[l][j]`.
#[derive(Clone, Copy, Debug)]
pub struct Model<'a, T> {
    /// Each layer's u as a row of unit norm, which is zero at the table's rows outside the layer.
    pub left: Mat<'a, T>,
    /// The layers' singular values d, in descending order.
    pub values: &'a [T],
    /// Like `left`, for the table's columns.
    pub right: Mat<'a, T>,
    /// Each column's offset: its level outside the layers.
    pub offsets: &'a [T],
}

/// The state of a fit.
#[derive(Clone, Copy, Debug, PartialEq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub struct Report<T> {
    /// The solver's status.
    pub status: Status,
    /// The steps taken.
    pub iterations: usize,
    /// The layers in the model; none until the status is final.
    pub layers: usize,
    /// The fraction of the table's variance that they explain.
    pub explained: T,
    /// The standard deviation of the residual.
    pub noise: T,
}
