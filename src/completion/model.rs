//! The column side of a fit, which is enough to impute a new row.

use super::compressed::get_index;
use super::graph::get_component;
use super::missing::compress_row;
use super::outliers::{MIN_RESIDUAL_FRACTION, OUTLIER_THRESHOLD, min_residual_std};
use super::posterior::quadratic_form;
use super::regularizer::Regularizer;
use super::table::ColumnStats;
use super::transform::ColumnTransform;
use crate::error::check_length;
use crate::linalg::vector::{at, dot, head, head_mut, max_abs, set, swap};
use crate::linalg::{CholeskyBatch, multiply};
use crate::workspace::layout;
use crate::{Error, Mat, MatMut, Need, Real, Result, Workspace};
use core::hint::select_unpredictable;

/// Bounds the work of imputing a row, which is solved again after each outlier.
const MAX_ROW_OUTLIERS: usize = 16;

/// Imputes rows that were not in the fit. It borrows a solver's workspace, or stored bytes.
#[derive(Clone, Copy, Debug)]
pub struct Model<'a, T> {
    /// Y, after the column that multiplies a row's offset if there are offsets.
    pub(super) factor: Mat<'a, T>,
    /// The stored [`ColumnStats`].
    pub(super) columns: Mat<'a, T>,
    /// The stored [`ColumnTransform`]s; no rows in a model of format version 1.
    pub(super) transforms: Mat<'a, T>,
    /// The ridge on each unknown of a row.
    pub(super) ridge: &'a [T],
    /// The mean posterior variance of each column of Y.
    pub(super) posterior_variance: &'a [T],
    /// The connected component of each column.
    pub(super) components: &'a [u32],
    pub(super) noise_variance: T,
    pub(super) unmodeled_variance: T,
    pub(super) has_offsets: bool,
}

layout! {
    struct Buffers(cols: usize, width: usize) {
        batch: reals(CholeskyBatch::<T>::length(width)),
        solution: reals(width),
        values: reals(cols),
        indices: indices(cols),
        /// 1 for each connected component in which the row has an entry.
        is_observed: indices(cols),
    }
}

/// The workspace of [`Model::fill_row`].
pub const fn fill_row_need(cols: usize, rank: usize) -> Need {
    Buffers::<f32>::need(cols, rank.saturating_add(1))
}

impl<T: Real> Model<'_, T> {
    /// The number of columns.
    pub const fn cols(&self) -> usize {
        self.columns.rows()
    }

    /// The rank, without the offsets.
    pub const fn rank(&self) -> usize {
        self.factor.cols().saturating_sub(self.has_offsets as usize)
    }

    /// The standard deviation of the noise in a typical cell of a column, or NaN outside the table.
    pub fn noise_std(&self, col: usize) -> T {
        let offset = if col < self.cols() { self.column(col).offset } else { T::NAN };
        self.noise_std_at(col, offset.exp())
    }

    /// Like [`noise_std`](Self::noise_std), for a cell with this estimate. It only differs if
    /// logarithms were fitted, when the noise is proportional to the cell.
    pub fn noise_std_at(&self, col: usize, estimate: T) -> T {
        if col >= self.cols() {
            return T::NAN;
        }
        let std_dev = self.noise_variance.sqrt() / self.column(col).scale;
        self.transform(col).invert_std(std_dev, estimate)
    }

    #[inline(always)]
    pub(super) fn transform(&self, col: usize) -> ColumnTransform<T> {
        ColumnTransform::read(if self.transforms.rows() > 0 {
            self.transforms.row(col)
        } else {
            &[]
        })
    }

    #[inline(always)]
    pub(super) fn column(&self, col: usize) -> ColumnStats<T> {
        ColumnStats::read(self.columns.row(col))
    }

    /// Rejects values that no fit produces.
    pub(super) fn check(&self) -> Result<()> {
        let mut variances = self
            .ridge
            .iter()
            .chain(self.posterior_variance)
            .chain([&self.noise_variance, &self.unmodeled_variance]);
        let is_valid_column = |col| {
            let ColumnStats { scale, std_dev, .. } = self.column(col);
            let component = get_component(self.components, col).unwrap_or(0);
            scale > T::ZERO
                && std_dev >= T::ZERO
                && component < self.cols()
                && self.transform(col).is_valid()
        };
        let is_valid = variances.all(|&v| v >= T::ZERO) && (0..self.cols()).all(is_valid_column);
        is_valid
            .then_some(())
            .ok_or(Error::InvalidInput { name: "the model", cause: "is not fitted" })
    }

    /// Solves for a row's factor, leaving out its worst outlier until there is none (Baarda's data
    /// snooping). Returns whether `batch` holds the inverse, and not the Cholesky factor.
    #[inline(never)]
    fn solve_row(
        &self,
        batch: &mut CholeskyBatch<'_, T>,
        indices: &mut [u32],
        values: &mut [T],
        solution: &mut [T],
    ) -> bool {
        let Self { factor, ridge, posterior_variance: variance, has_offsets: has_offset, .. } =
            *self;
        let regularizer = Regularizer { factor, ridge, variance, has_offset };
        let noise_variance = (self.noise_variance + self.unmodeled_variance).max(T::EPSILON);
        let threshold = T::from_f64(OUTLIER_THRESHOLD) * noise_variance.sqrt();
        let mut count = values.len();
        let min_count =
            ((count / 2).max(self.rank()) + 1).max(count.saturating_sub(MAX_ROW_OUTLIERS));
        loop {
            let entries = (head(indices, count), head(values, count));
            regularizer.load((batch, 0), entries, (T::from_usize(count), T::ONE));
            batch.solve();
            solution.iter_mut().enumerate().for_each(|(k, to)| *to = batch.get(0, batch.rhs(k)));
            let candidate_limit = threshold * min_residual_std(factor.cols(), count);
            let (mut is_inverted, mut worst) = (false, (None, threshold));
            for entry in (0..count).filter(|_| count > min_count) {
                let col = get_index(indices, entry) as usize;
                let residual = (at(values, entry) - dot(factor.row(col), solution)).abs();
                if residual > candidate_limit {
                    if !core::mem::replace(&mut is_inverted, true) {
                        batch.invert();
                    }
                    let leverage = quadratic_form(factor.row(col), |entry| batch.get(0, entry));
                    let fraction = (T::ONE - leverage).max(T::from_f64(MIN_RESIDUAL_FRACTION));
                    let score = residual / fraction.sqrt();
                    let min_outlier = self.transform(col).min_outlier * self.column(col).scale;
                    if score > worst.1 && residual / fraction > min_outlier {
                        worst = (Some(entry), score);
                    }
                }
            }
            let Some(entry) = worst.0 else { return is_inverted };
            count -= 1;
            swap(indices, entry, count);
            swap(values, entry, count);
        }
    }

    /// Fills the NaN entries of `row`, and writes the standard error of every entry's estimate if
    /// `errors` is given. A column that nothing in the row is connected to gets the offsets.
    /// Up to 16 outliers among the other entries are ignored, and left as they are.
    ///
    /// It takes r²/2 multiply-adds for each observed entry, and as many for each standard error.
    ///
    /// # Errors
    /// If a length is wrong, an entry is infinite or too large, or the workspace is shorter than
    /// [`fill_row_need`]. Then the row is unchanged.
    ///
    /// ```
    /// use thinrank::completion::{Completion, Settings, Shape, fill_row_need};
    /// use thinrank::host::{Matrix, Memory};
    /// use thinrank::Solver;
    ///
    /// let table = Matrix::from_fn(30, 3, |row, col| (row * (col + 1)) as f64)?;
    /// let shape = Shape::new(30, 3, 2);
    /// let mut memory = Memory::new(shape.need())?;
    /// let mut solver = Completion::new(shape, table.view().into(), Settings::default(), memory.workspace())?;
    /// solver.solve()?;
    ///
    /// let mut row = [2.5, f64::NAN, 7.5];
    /// solver.model().fill_row(&mut row, None, Memory::new(fill_row_need(3, 2))?.workspace())?;
    /// assert!((row[1] - 5.0).abs() < 1e-6);
    /// # Ok::<(), thinrank::Error>(())
    /// ```
    pub fn fill_row(
        &self,
        row: &mut [T],
        errors: Option<&mut [T]>,
        workspace: Workspace<'_, T>,
    ) -> Result<()> {
        let (cols, width) = (self.cols(), self.factor.cols());
        check_length("the row", row.len(), cols)?;
        check_length("the standard errors", errors.as_ref().map_or(cols, |e| e.len()), cols)?;
        workspace.check(fill_row_need(cols, self.rank()))?;
        let Buffers { batch, solution, values: estimates, indices, is_observed } =
            Buffers::partition(cols, width, workspace)?;
        let count = compress_row(row, indices, estimates);
        let (indices, values) = (head_mut(indices, count), head_mut(estimates, count));
        is_observed.fill(0);
        for (col, value) in indices.iter().map(|&col| col as usize).zip(values.iter_mut()) {
            if !value.is_finite() {
                return Err(Error::NotFinite { name: "the row", row: 0, col });
            }
            let ColumnStats { offset, scale, .. } = self.column(col);
            *value = (self.transform(col).apply(*value, offset) - offset) * scale;
            match get_component(self.components, col) {
                Some(component) => set(is_observed, component, 1),
                None => *value = T::ZERO,
            }
        }
        let mut batch = CholeskyBatch::new(batch, width);
        let Self { factor, posterior_variance: variance, has_offsets: has_offset, .. } = *self;
        let is_inverted = self.solve_row(&mut batch, indices, values, solution);
        let is_connected =
            |col| get_component(self.components, col).and_then(|c| is_observed.get(c)) == Some(&1);
        multiply(factor, Mat::from_row(solution).t(), MatMut::from_column(estimates))?;
        let row_offset =
            |col| if has_offset { at(solution, 0) * factor.at(col, 0) } else { T::ZERO };
        for (col, estimate) in estimates.iter_mut().enumerate() {
            let whitened = if is_connected(col) { *estimate } else { row_offset(col) };
            *estimate = self.column(col).offset + whitened / self.column(col).scale;
        }
        if !max_abs(estimates).is_finite() {
            return Err(Error::Overflow { name: "the row" });
        }
        for (col, (estimate, value)) in estimates.iter_mut().zip(row).enumerate() {
            let noise_variance = self.noise_variance / self.column(col).scale.squared();
            *estimate = self.transform(col).invert(*estimate, noise_variance);
            *value = select_unpredictable(value.is_nan(), *estimate, *value);
        }
        let Some(errors) = errors else { return Ok(()) };
        if !is_inverted {
            batch.invert();
        }
        let terms = variance.iter().zip(&*solution).enumerate();
        let of_column: T =
            terms.map(|(k, (&v, &x))| if has_offset && k == 0 { v } else { v * x * x }).sum();
        for (col, (error, &estimate)) in errors.iter_mut().zip(&*estimates).enumerate() {
            let ColumnStats { scale, std_dev, .. } = self.column(col);
            let of_row = quadratic_form(factor.row(col), |entry| batch.get(0, entry));
            let whitened =
                (of_row * self.noise_variance + of_column + self.unmodeled_variance).sqrt();
            let std_dev = if is_connected(col) { whitened / scale } else { std_dev };
            *error = self.transform(col).invert_std(std_dev, estimate);
        }
        Ok(())
    }
}
