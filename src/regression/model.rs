//! A fitted regression, and prediction from it.

use super::columns::chunk_ranges;
use crate::error::{check_finite, check_length, check_shape};
use crate::linalg::multiply;
use crate::linalg::vector::{add_scaled, at, copy, dot, head_mut, set};
use crate::workspace::layout;
use crate::{Error, Mat, MatMut, Need, Real, Result, Workspace};

/// The samples that [`Model::predict_rows`] multiplies at a time.
const BATCH: usize = 96;

/// The model y = `offsets` + (x − `centres`) U Vᵀ, in the data's own units. Only the nonzero rows
/// of U and V are held. It borrows its numbers: from a solver, or from bytes in flash.
///
/// ```
/// use thinrank::{Mat, regression::Model};
///
/// let model = Model {
///     predictors: 3,
///     active_rows: &[2],
///     centres: &[10.0f32],
///     u: Mat::from_row(&[2.0]),
///     active_cols: &[0],
///     v: Mat::from_row(&[3.0]),
///     offsets: &[1.0, 5.0],
/// };
/// let mut y = [0.0; 2];
/// model.predict(&[0.0, 0.0, 11.0], &mut y)?;
/// assert_eq!(y, [7.0, 5.0]);
/// # Ok::<(), thinrank::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Model<'a, T> {
    /// The length of x, p.
    pub predictors: usize,
    /// The selected predictors, ascending.
    pub active_rows: &'a [u32],
    /// Subtracted from each selected predictor, so that large offsets lose no precision.
    pub centres: &'a [T],
    /// One row of U for each selected predictor.
    pub u: Mat<'a, T>,
    /// The selected responses, ascending. The others are predicted by their offset.
    pub active_cols: &'a [u32],
    /// One row of V for each selected response.
    pub v: Mat<'a, T>,
    /// Each response's prediction at the centres.
    pub offsets: &'a [T],
}

layout! {
    struct Batch(sizes: [usize; 3]) {
        centred: matrix(BATCH, sizes[0]),
        scores: matrix(BATCH, sizes[1]),
        fitted: matrix(BATCH, sizes[2]),
    }
}

impl<T: Real> Model<'_, T> {
    /// The length of y, k.
    pub const fn responses(&self) -> usize {
        self.offsets.len()
    }

    /// The columns of U and V, r. Zero for a model that predicts constants.
    pub const fn rank(&self) -> usize {
        self.u.cols()
    }

    /// Checks that the fields are consistent, for a model that the caller built.
    ///
    /// # Errors
    /// If sizes disagree, a number is not finite, or the selections do not ascend within range.
    pub fn check(&self) -> Result<()> {
        check_length("centres", self.centres.len(), self.active_rows.len())?;
        check_shape("u", self.u.shape(), (self.active_rows.len(), self.rank()))?;
        check_shape("v", self.v.shape(), (self.active_cols.len(), self.rank()))?;
        check_selection("rows", self.active_rows, self.predictors)?;
        check_selection("cols", self.active_cols, self.responses())?;
        check_finite("u", self.u)?;
        check_finite("v", self.v)?;
        check_finite("centres", Mat::from_row(self.centres))?;
        check_finite("offsets", Mat::from_row(self.offsets)).map(drop)
    }

    /// Predicts one sample in (s₁ + s₂)·r multiply-adds. Only the selected predictors are read.
    ///
    /// # Errors
    /// If a length is wrong or a selected predictor is not finite. Then `y` is unchanged.
    pub fn predict(&self, x: &[T], y: &mut [T]) -> Result<()> {
        const WIDTH: usize = if crate::kernel::MAX_LANES == 1 { 8 } else { 64 };
        check_length("x", x.len(), self.predictors)?;
        check_length("y", y.len(), self.responses())?;
        self.check_sample(0, x)?;
        copy(self.offsets, y);
        for directions in chunk_ranges(self.rank(), WIDTH) {
            let mut buffer = [T::ZERO; WIDTH];
            let scores = head_mut(&mut buffer, directions.len());
            let u = self.u.col_block(directions.clone());
            for (entry, loadings) in self.centre_sample(x).zip(u.iter_rows()) {
                add_scaled(entry, loadings, scores);
            }
            let v = self.v.col_block(directions);
            self.add_to_selected(v.iter_rows().map(|loadings| dot(loadings, scores)), y);
        }
        Ok(())
    }

    /// The workspace of [`predict_rows`](Self::predict_rows).
    pub const fn predict_rows_need(&self) -> Need {
        Batch::<T>::need(self.sizes())
    }

    /// Predicts each row of `x`, as [`predict`](Self::predict) does but at the speed of GEMM.
    ///
    /// # Errors
    /// If a shape is wrong, a selected predictor is not finite, or the workspace is short. Then
    /// `y` is unchanged.
    pub fn predict_rows(
        &self,
        x: Mat<'_, T>,
        mut y: MatMut<'_, T>,
        workspace: Workspace<'_, T>,
    ) -> Result<()> {
        check_shape("x", x.shape(), (x.rows(), self.predictors))?;
        check_shape("y", y.shape(), (x.rows(), self.responses()))?;
        let Batch { mut centred, mut scores, mut fitted } =
            Batch::partition(self.sizes(), workspace)?;
        x.iter_rows().enumerate().try_for_each(|(row, x)| self.check_sample(row, x))?;
        for batch in chunk_ranges(x.rows(), BATCH) {
            let x = x.row_block(batch.clone());
            let [mut centred, mut scores, mut fitted] =
                [&mut centred, &mut scores, &mut fitted].map(|a| a.row_block_mut(0..x.rows()));
            for (to, x) in centred.iter_rows_mut().zip(x.iter_rows()) {
                to.iter_mut().zip(self.centre_sample(x)).for_each(|(to, entry)| *to = entry);
            }
            multiply(&centred, self.u, scores.view_mut())?;
            multiply(&scores, self.v.t(), fitted.view_mut())?;
            for (row, fitted) in batch.zip(fitted.view().iter_rows()) {
                copy(self.offsets, y.row_mut(row));
                self.add_to_selected(fitted.iter().copied(), y.row_mut(row));
            }
        }
        Ok(())
    }

    /// Writes the full coefficient matrix Θ = U Vᵀ (p × k), zeros included.
    ///
    /// # Errors
    /// If `theta` has another shape.
    pub fn coefficients(&self, mut theta: MatMut<'_, T>) -> Result<()> {
        check_shape("theta", theta.shape(), (self.predictors, self.responses()))?;
        theta.fill(T::ZERO);
        for (&row, u) in self.active_rows.iter().zip(self.u.iter_rows()) {
            let coefficients = self.v.iter_rows().map(|v| dot(u, v));
            self.add_to_selected(coefficients, theta.row_mut(row as usize));
        }
        Ok(())
    }

    /// Writes the prediction at x = 0, which goes with [`coefficients`](Self::coefficients).
    ///
    /// # Errors
    /// Unless there is one entry for each response.
    pub fn intercepts(&self, intercepts: &mut [T]) -> Result<()> {
        check_length("intercepts", intercepts.len(), self.responses())?;
        copy(self.offsets, intercepts);
        for direction in 0..self.rank() {
            let terms = self.centres.iter().zip(self.u.column(direction));
            let score: T = terms.map(|(&centre, u)| centre * u).sum();
            self.add_to_selected(self.v.column(direction).map(|v| -score * v), intercepts);
        }
        Ok(())
    }

    /// The rank r, between the numbers s₁ and s₂ of selected predictors and responses.
    pub(super) const fn sizes(&self) -> [usize; 3] {
        [self.active_rows.len(), self.rank(), self.active_cols.len()]
    }

    pub(super) fn centre_sample(&self, x: &[T]) -> impl Iterator<Item = T> {
        let selected = self.active_rows.iter().map(|&row| at(x, row as usize));
        selected.zip(self.centres).map(|(entry, &centre)| entry - centre)
    }

    fn add_to_selected(&self, terms: impl Iterator<Item = T>, y: &mut [T]) {
        for (&col, term) in self.active_cols.iter().zip(terms) {
            set(y, col as usize, at(y, col as usize) + term);
        }
    }

    pub(crate) fn check_sample(&self, row: usize, x: &[T]) -> Result<()> {
        match self.active_rows.iter().find(|&&col| !at(x, col as usize).is_finite()) {
            Some(&col) => Err(Error::NotFinite { name: "x", row, col: col as usize }),
            None => Ok(()),
        }
    }
}

fn check_selection(name: &'static str, selection: &[u32], count: usize) -> Result<()> {
    let ascends = selection.is_sorted_by(|a, b| a < b);
    if ascends && selection.last().is_none_or(|&last| (last as usize) < count) {
        Ok(())
    } else {
        Err(Error::InvalidInput {
            name,
            cause: "must be strictly ascending and within the model's size",
        })
    }
}
