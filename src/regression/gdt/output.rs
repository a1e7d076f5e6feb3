//! The nonzero rows of the factors, as a model in the input's units.

use super::loss::GlmLoss;
use super::settings::Shape;
use crate::linalg::vector::{copy_scaled, head, max_abs, set};
use crate::regression::Model;
use crate::workspace::layout;
use crate::{Error, Mat, MatMut, Real, Result};

layout! {
    /// The arrays of a [`Model`].
    pub(super) struct Output(shape: Shape) {
        /// The rows of `u` and of `v` that are in use.
        counts: indices(2),
        rows: indices(shape.active_rows),
        means: reals(shape.active_rows),
        u: matrix(shape.active_rows, shape.rank),
        cols: indices(shape.active_cols),
        v: matrix(shape.active_cols, shape.rank),
        offsets: reals(shape.responses),
    }
}

impl<T: Real> Output<'_, T> {
    /// Copies the factors at which `loss` was last evaluated. Empty ones give a constant model.
    #[inline(never)]
    pub(super) fn update(
        &mut self,
        loss: &GlmLoss<'_, T>,
        (left, right): (Mat<'_, T>, Mat<'_, T>),
    ) -> Result<()> {
        let Self { counts, rows, means, u, cols, v, offsets } = self;
        let root = loss.response_scale.sqrt();
        let row_count = gather_rows(left, |row| root / loss.design.mean_and_scale(row).1, rows, u);
        let col_count = gather_rows(right, |_| root, cols, v);
        for (mean, &row) in means.iter_mut().zip(head(rows, row_count)) {
            *mean = loss.design.mean_and_scale(row as usize).0;
        }
        loss.write_offsets(offsets);
        counts.fill(0);
        if !max_abs(head(u.view().data(), row_count * u.cols())).is_finite() {
            return Err(Error::Overflow { name: "a coefficient" });
        }
        set(counts, 0, row_count as u32);
        set(counts, 1, col_count as u32);
        Ok(())
    }

    pub(super) fn model(&self, predictors: usize) -> Model<'_, T> {
        let counts = self.counts.first_chunk().unwrap_or(&[0; 2]);
        let [row_count, col_count] = counts.map(|count| count as usize);
        Model {
            predictors,
            active_rows: head(self.rows, row_count),
            centres: head(self.means, row_count),
            u: self.u.view().block(0..row_count, 0..self.u.cols()),
            active_cols: head(self.cols, col_count),
            v: self.v.view().block(0..col_count, 0..self.v.cols()),
            offsets: self.offsets,
        }
    }
}

/// Copies the nonzero rows, each times its gain, and their indices. Returns their number.
fn gather_rows<T: Real>(
    factor: Mat<'_, T>,
    gain: impl Fn(usize) -> T,
    indices: &mut [u32],
    gathered: &mut MatMut<'_, T>,
) -> usize {
    let mut count = 0;
    for (index, row) in factor.iter_rows().enumerate() {
        if row.iter().any(|&entry| entry != T::ZERO) {
            set(indices, count, index as u32);
            copy_scaled(gain(index), row, gathered.row_mut(count));
            count += 1;
        }
    }
    count
}
