//! Low-rank tables with noise and missing values.

use crate::error::{check_parameter, check_range, check_shape};
use crate::linalg::vector::{scale, tail_mut};
use crate::linalg::{multiply, qr, qr_need};
use crate::workspace::{const_max, layout};
use crate::{MatMut, Need, Random, Real, Result, Workspace};

/// The experiment of Chen, Chi, Fan, Ma and Yan (2020): the truth is U D Vᵀ with random orthonormal
/// U and V, and each cell is observed independently, with Gaussian noise.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Problem {
    /// The number of rows.
    pub rows: usize,
    /// The number of columns.
    pub cols: usize,
    /// The rank of the truth, r.
    pub rank: usize,
    /// The probability that a cell is observed, p.
    pub observed_fraction: f32,
    /// The standard deviation of the noise, σ.
    pub noise: f32,
    /// The singular values decay geometrically from 1 to 1 / `condition`.
    pub condition: f32,
}

layout! {
    struct Buffers(rows: usize, cols: usize, rank: usize) {
        left: matrix(rows, rank),
        right: matrix(cols, rank),
        scratch: workspace(qr_need(const_max(rows, cols), rank)),
    }
}

impl Problem {
    /// The workspace of [`generate`](Self::generate).
    pub const fn need(&self) -> Need {
        Buffers::<f32>::need(self.rows, self.cols, self.rank)
    }

    /// The Frobenius error of an oracle that knows the row and column spaces: σ √(r (m + n − r) / p).
    pub fn oracle_error(&self) -> f32 {
        let dof = self.rows.saturating_add(self.cols).saturating_sub(self.rank);
        self.noise * Real::sqrt(dof as f32 * self.rank as f32 / self.observed_fraction)
    }

    /// Draws a table, with NaN for missing values, and writes the noiseless table to `truth` if given.
    ///
    /// # Errors
    /// If a shape does not match, the rank exceeds `rows` or `cols`, the condition number is below 1, or
    /// the workspace is shorter than [`need`](Self::need).
    pub fn generate<T: Real>(
        &self,
        random: &mut Random,
        mut table: MatMut<'_, T>,
        truth: Option<MatMut<'_, T>>,
        workspace: Workspace<'_, T>,
    ) -> Result<()> {
        let Self { rows, cols, rank, observed_fraction, noise, condition } = *self;
        check_shape("table", table.shape(), (rows, cols))?;
        check_shape("truth", truth.as_ref().map_or((rows, cols), MatMut::shape), (rows, cols))?;
        check_range("rank", rank, 0, rows.min(cols))?;
        check_parameter("condition", condition, condition >= 1.0, "at least 1")?;
        let Buffers { mut left, mut right, mut scratch } =
            Buffers::partition(rows, cols, rank, workspace)?;
        for factor in [&mut left, &mut right] {
            random.fill_normal(factor.view_mut());
            qr(factor.view_mut(), None, scratch.reborrow())?;
        }
        let ratio = (-T::from_f32(condition).ln() / T::from_usize(rank.max(2) - 1)).exp();
        for row in left.iter_rows_mut() {
            (1..rank).for_each(|first| scale(ratio, tail_mut(row, first)));
        }
        multiply(&left, right.t(), table.view_mut())?;
        if let Some(mut truth) = truth {
            truth.copy_from(&table)?;
        }
        for cell in table.iter_rows_mut().flatten() {
            let observed = random.sample_bernoulli(observed_fraction);
            *cell = if observed { *cell + T::from_f32(noise) * random.normal() } else { T::NAN };
        }
        Ok(())
    }
}
