//! Standard errors from the posterior covariances Σ of the factors' rows:
//!
//! ```text
//! Var(xᵀ y) = yᵀ Σ_x y + xᵀ Σ_y x + tr(Σ_x Σ_y).
//! ```
//!
//! To that come the variance of components too weak to detect, and for a weakly connected table the
//! drift of the factors' basis between row and column, σ²·R·‖x̃‖²·‖ỹ‖². R is their effective
//! resistance, and x̃ and ỹ are the factors' rows scaled to unit variance.

use super::entries::Axis;
use super::laplacian::Laplacian;
use super::posterior::{MEAN_VARIANCE, PRIOR_VARIANCE, RIDGE};
use super::regularizer::Regularizer;
use super::scratch::{Chunk, Scratch, split_mut};
use super::table::ColumnStats;
use super::{Fit, Shape};
use crate::kernel::sparse::packed_index;
use crate::linalg::vector::{at, dot, head};
use crate::linalg::{CholeskyBatch, multiply};
use crate::parallel::sum_over_blocks;
use crate::workspace::layout;
use crate::{Mat, MatMut, Need, Real, Result, Workspace};

/// The rows whose covariances are computed together. In a large table they are enough to share
/// between threads, and to amortize a pass over the columns' covariances.
const fn block_rows(shape: Shape) -> usize {
    if shape.chunk_count() > 1 { 128 } else { 16 }
}

/// Each row and column has two packed symmetric matrices as features, and the variance of a cell
/// is the inner product of its row's features with its column's.
const fn feature_count(width: usize) -> usize {
    packed_index(width, 0).saturating_mul(2)
}

/// The number of Laplacian eigenvectors that approximate the effective resistance.
const MODE_COUNT: usize = 6;
/// The few rows in a bottleneck span the factor space unevenly, which the resistance leaves out.
/// Set by the coverage on bands and crosses.
const DRIFT_INFLATION: f64 = 4.0;

layout! {
    struct Buffers(shape: Shape, width: usize) {
        col_features: matrix(shape.cols, feature_count(width)),
        row_features: matrix(block_rows(shape), feature_count(width)),
        /// The eigenvectors, then three vectors to compute them in. The first then holds ‖x̃‖², ‖ỹ‖².
        embedding: matrix(MODE_COUNT + 3, shape.rows.saturating_add(shape.cols)),
        scratch: workspace(Scratch::<T>::need(shape, scratch_length(width))),
    }
}

const fn scratch_length(width: usize) -> usize {
    CholeskyBatch::<f32>::length(width).saturating_add(width)
}

impl Shape {
    /// The workspace of [`StandardErrors`], for a fit of rank up to `max_rank`: about
    /// (cols + 24)·(`max_rank` + 2)² + 9·(rows + cols) reals, with
    /// 200 for the 24 if `cells` is 65,536 or more.
    pub const fn errors_need(self) -> Need {
        Buffers::<f32>::need(self, self.width())
    }
}

/// The standard errors of a fit's cells, against the noiseless table.
///
/// They count the uncertainty in the row's and the column's factors and offsets, and the bias
/// from a given λ. A cell that the offsets alone estimate gets its column's standard deviation.
///
/// ```
/// use thinrank::completion::{Completion, Settings, Shape, StandardErrors};
/// use thinrank::host::{Matrix, Memory};
/// use thinrank::{Random, Solver};
///
/// let mut random = Random::new(1);
/// let table = Matrix::from_fn(40, 30, |i, j| (i * j) as f64 + random.normal::<f64>())?;
/// let shape = Shape::new(40, 30, 3);
/// let mut memory = Memory::new(shape.need())?;
/// let mut solver = Completion::new(shape, table.view().into(), Settings::default(), memory.workspace())?;
/// solver.solve()?;
///
/// let mut memory = Memory::new(shape.errors_need())?;
/// let error = StandardErrors::new(solver.fit(), memory.workspace())?.at(7, 9);
/// assert!((solver.fit().at(7, 9) - 63.0).abs() < 3.0 * error && error < 0.6);
/// # Ok::<(), thinrank::Error>(())
/// ```
pub struct StandardErrors<'e, 'a, T> {
    fit: &'e Fit<'a, T>,
    col_features: MatMut<'e, T>,
    row_features: MatMut<'e, T>,
    /// Empty unless the table is weakly connected.
    embedding: Mat<'e, T>,
    scratch: Scratch<'e, T>,
    /// The block of rows that `row_features` holds.
    block: Option<usize>,
}

impl<'e, 'a, T: Real> StandardErrors<'e, 'a, T> {
    /// Computes the columns' covariances, in about half a pass.
    ///
    /// # Errors
    /// If no step has been taken, or the workspace is shorter than [`Shape::errors_need`].
    pub fn new(fit: &'e Fit<'a, T>, workspace: Workspace<'e, T>) -> Result<Self> {
        fit.check_started()?;
        let width = fit.posterior.width();
        let Buffers { mut col_features, row_features, embedding, scratch } =
            Buffers::partition(fit.shape, width, workspace)?;
        let mut scratch = Scratch::partition(fit.shape, scratch_length(width), scratch)?;
        compute_features(fit, (Axis::Cols, 0), col_features.view_mut(), &mut scratch);
        let embedding = compute_embedding(fit, embedding, &mut scratch);
        Ok(Self { fit, col_features, row_features, embedding, scratch, block: None })
    }

    /// Loads the block that contains `row`, and returns the row's index in it.
    fn load_block(&mut self, row: usize) -> usize {
        let (height, width) = (block_rows(self.fit.shape), self.row_features.cols());
        let first = row / height * height;
        if self.block.replace(first) != Some(first) {
            let out =
                self.row_features.block_mut(0..height.min(self.fit.shape.rows - first), 0..width);
            compute_features(self.fit, (Axis::Rows, first), out, &mut self.scratch);
        }
        row - first
    }

    /// The standard error of one cell, or NaN outside the table. It costs r² multiply-adds, and a
    /// solve of up to 128 rows whenever the block of rows changes, so iterate row by row.
    pub fn at(&mut self, row: usize, col: usize) -> T {
        if !self.fit.contains(row, col) {
            return T::NAN;
        }
        let index = self.load_block(row);
        let variance = dot(self.row_features.row(index), self.col_features.row(col));
        to_standard_error(self.fit, &self.embedding, row, col, variance)
    }

    /// Writes the standard errors of the rows from `first` on, as many as `out` has.
    ///
    /// # Errors
    /// Unless the table has those rows, and the columns of `out`.
    pub fn rows(&mut self, first: usize, mut out: MatMut<'_, T>) -> Result<()> {
        self.fit.check_rows(first, &out)?;
        let (fit, embedding, mut row) = (self.fit, self.embedding, first);
        while out.rows() > 0 {
            let index = self.load_block(row);
            let count = out.rows().min(self.row_features.rows() - index);
            let (mut block, rest) = out.split_rows(count);
            let features =
                self.row_features.view().block(index..index + count, 0..self.row_features.cols());
            multiply(features, self.col_features.t(), block.view_mut())?;
            let flops = count.saturating_mul(block.cols()).saturating_mul(32);
            sum_over_blocks(block, 16, flops, |offset, mut block| {
                for (row, values) in (row + offset..).zip(block.iter_rows_mut()) {
                    for (col, value) in values.iter_mut().enumerate() {
                        *value = to_standard_error(fit, &embedding, row, col, *value);
                    }
                }
                T::ZERO
            });
            (row, out) = (row + count, rest);
        }
        Ok(())
    }
}

#[inline(never)]
fn compute_embedding<'e, T: Real>(
    Fit { table, posterior, .. }: &Fit<'_, T>,
    mut embedding: MatMut<'e, T>,
    scratch: &mut Scratch<'_, T>,
) -> Mat<'e, T> {
    if !table.scaling.is_weakly_connected {
        return Mat::default();
    }
    let (modes, mut work) = embedding.view_mut().split_rows(MODE_COUNT);
    Laplacian { table, buffer: scratch.buffer() }.embed(modes, work.data_mut());
    let mut norms = work.row_mut(0).iter_mut();
    for factor in &posterior.factors {
        for (row, norm) in factor.mean.view().iter_rows().zip(&mut norms) {
            let term = |k| at(row, k).squared() / factor.stats.at(PRIOR_VARIANCE, k);
            *norm = T::from_usize(posterior.first) + posterior.components().map(term).sum();
        }
    }
    embedding.into_view()
}

/// `variance` is the posterior variance in whitened units.
#[inline(always)]
fn to_standard_error<T: Real>(
    fit: &Fit<'_, T>,
    embedding: &Mat<'_, T>,
    row: usize,
    col: usize,
    variance: T,
) -> T {
    let Fit { table, posterior, .. } = fit;
    let ColumnStats { scale, weight, mut std_dev, .. } = table.column(col);
    if table.graph.connects(row, col) {
        let unmodeled = if weight > T::ZERO { posterior.unmodeled_variance } else { T::ZERO };
        let mut variance = variance.max(T::ZERO) + unmodeled;
        if embedding.rows() > 0 {
            let ends = |k| (embedding.at(k, row), embedding.at(k, fit.shape.rows + col));
            let resistance: T = (0..MODE_COUNT).map(ends).map(|(a, b)| (a - b).squared()).sum();
            let (row_norm, col_norm) = ends(MODE_COUNT);
            variance += T::from_f64(DRIFT_INFLATION)
                * posterior.noise_variance
                * resistance
                * row_norm
                * col_norm;
        }
        std_dev = variance.sqrt() / scale;
    }
    if !table.scaling.is_bounded {
        return std_dev.min(T::MAX);
    }
    let transform = table.transform(col);
    transform
        .invert_std(std_dev, if transform.is_logarithmic() { fit.at(row, col) } else { T::ZERO })
}

/// Writes the features of the rows or columns from `first` on.
#[inline(never)]
fn compute_features<T: Real>(
    fit: &Fit<'_, T>,
    (axis, first): (Axis, usize),
    out: MatMut<'_, T>,
    scratch: &mut Scratch<'_, T>,
) {
    let Fit { table, posterior, .. } = fit;
    let ([own, other], width) = (axis.orient(posterior.factors.each_ref()), posterior.width());
    let regularizer = Regularizer {
        factor: other.columns(0..width),
        ridge: own.stats.row(RIDGE),
        variance: if posterior.narrow_axis == Some(axis) {
            &[]
        } else {
            other.stats.row(MEAN_VARIANCE)
        },
        has_offset: table.has_offsets,
    };
    let entries_per_row = table.entries.total() / own.mean.rows().max(1) + width;
    let flops = out.rows().saturating_mul(packed_index(width, 32)).saturating_mul(entries_per_row);
    scratch.sum_over_chunks(first, [out], (other.mean.rows(), flops), &|chunk| {
        let Chunk { first: mut major, outputs: [mut out], mut buffer, extra } = chunk;
        let (bias, batch) = split_mut(extra, width);
        let mut batch = CholeskyBatch::new(batch, width);
        while out.rows() > 0 {
            let lanes = batch.lanes.max(1).min(out.rows());
            let (mut block, rest) = out.split_rows(lanes);
            for lane in 0..lanes {
                let (indices, values) = table.entries.read(axis, major + lane, &mut buffer);
                // Only G is needed, and the unscaled values could overflow.
                values.fill(T::ZERO);
                let stats = ColumnStats::read(axis.select(&table.stats).row(major + lane));
                regularizer.load(
                    (&mut batch, lane),
                    (indices, values),
                    (table.reader(axis).variance_count(indices), stats.offset_ridge_scale()),
                );
            }
            batch.solve();
            batch.invert();
            for (lane, out) in block.iter_rows_mut().enumerate() {
                let mean = head(own.mean.row(major + lane), width);
                write_features(fit, (axis, mean), &|entry| batch.get(lane, entry), bias, out);
            }
            (major, out) = (major + lanes, rest);
        }
        T::ZERO
    });
}

/// With Σ = σ²·`inverse`, writes [Σ + bias biasᵀ, x xᵀ + Σ] for a row with mean x, and [y yᵀ, Σ]
/// for a column with mean y, whose off-diagonal entries are doubled.
#[inline(always)]
fn write_features<T: Real>(
    Fit { posterior, .. }: &Fit<'_, T>,
    (axis, mean): (Axis, &[T]),
    inverse: &impl Fn(usize) -> T,
    bias: &mut [T],
    out: &mut [T],
) {
    bias.fill(T::ZERO);
    if let Some(lambda) = posterior.penalty.filter(|_| axis == Axis::Rows) {
        for (a, bias) in bias.iter_mut().enumerate().skip(posterior.first) {
            let term = |b: usize| inverse(packed_index(a.max(b), a.min(b))) * at(mean, b);
            *bias = lambda * posterior.components().map(term).sum();
        }
    }
    let (left, right) = split_mut(out, out.len() / 2);
    let mut entries = left.iter_mut().zip(right).enumerate();
    for (a, (&mean_a, &bias_a)) in mean.iter().zip(&*bias).enumerate() {
        let lower = mean.iter().zip(&*bias).take(a + 1).enumerate();
        for ((b, (&mean_b, &bias_b)), (entry, (left, right))) in lower.zip(&mut entries) {
            let (outer, covariance) = (mean_a * mean_b, posterior.noise_variance * inverse(entry));
            (*left, *right) = if axis == Axis::Rows {
                let of_components = if b >= posterior.first { covariance } else { T::ZERO };
                (covariance + bias_a * bias_b, outer + of_components)
            } else {
                let multiplicity = if a == b { T::ONE } else { T::from_f64(2.0) };
                (multiplicity * outer, multiplicity * covariance)
            };
        }
    }
}
