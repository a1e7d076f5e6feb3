//! The regression problems of Yu, Gupta and Kolar (2020): Y = X U Vᵀ + E, with row-sparse U and V.

use crate::error::{check_parameter, check_range, check_shape};
use crate::linalg::vector::{add_scaled, dot, head_mut};
use crate::{Mat, MatMut, Random, Real, Result};

/// A family of problems. X, the noise and the nonzero entries of U and V are normal.
///
/// ```
/// use thinrank::{Random, host::Matrix, simulate::regression::Problem};
///
/// let (mut x, mut y) = (Matrix::<f32>::zeros(50, 100)?, Matrix::zeros(50, 50)?);
/// let (mut u, mut v) = (Matrix::zeros(100, 8)?, Matrix::zeros(50, 8)?);
/// let mut random = Random::new(1);
/// Problem::TABLE_1.generate(&mut random, x.view_mut(), y.view_mut(), u.view_mut(), v.view_mut())?;
/// assert_eq!(u.view().iter_rows().filter(|row| row[0] != 0.0).count(), 10);
/// # Ok::<(), thinrank::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Problem {
    /// The rows of X and Y, n.
    pub samples: usize,
    /// The columns of X, p.
    pub predictors: usize,
    /// The columns of Y, k.
    pub responses: usize,
    /// The columns of U and V, r.
    pub rank: usize,
    /// The nonzero rows of U, s₁.
    pub rows: usize,
    /// The nonzero rows of V, s₂.
    pub cols: usize,
    /// The noise's standard deviation, σ.
    pub noise: f32,
    /// The correlation of adjacent predictors, which form an AR(1) process.
    pub correlation: f32,
}

impl Problem {
    /// Table 1 of the paper: sparse in the predictors.
    pub const TABLE_1: Self = Self::table_3(1);
    /// Table 2 of the paper: sparse in both predictors and responses.
    pub const TABLE_2: Self = Self { cols: 10, ..Self::TABLE_1 };

    /// Table 3 of the paper: table 1 scaled by the factor `zeta`.
    pub const fn table_3(zeta: usize) -> Self {
        let root = zeta.isqrt();
        Self {
            samples: zeta.saturating_mul(50),
            predictors: zeta.saturating_mul(100),
            responses: 50 * root,
            rank: 8 * root,
            rows: zeta.saturating_mul(10),
            cols: 50 * root,
            noise: 1.0,
            correlation: 0.0,
        }
    }

    /// Draws a truth, `u` (p × r) and `v` (k × r), then `x` (n × p) and `y` (n × k) from it.
    ///
    /// # Errors
    /// As for [`draw_truth`](Self::draw_truth) and [`draw_samples`](Self::draw_samples), or if
    /// `x` does not have `samples` rows.
    pub fn generate<T: Real>(
        &self,
        random: &mut Random,
        x: MatMut<'_, T>,
        y: MatMut<'_, T>,
        mut u: MatMut<'_, T>,
        mut v: MatMut<'_, T>,
    ) -> Result<()> {
        check_shape("x", x.shape(), (self.samples, self.predictors))?;
        self.draw_truth(random, u.view_mut(), v.view_mut())?;
        self.draw_samples(random, u.view(), v.view(), x, y)
    }

    /// Draws the factors `u` (p × r) and `v` (k × r) of the coefficients.
    ///
    /// # Errors
    /// If a shape is wrong, `rows` exceeds `predictors`, or `cols` exceeds `responses`.
    pub fn draw_truth<T: Real>(
        &self,
        random: &mut Random,
        u: MatMut<'_, T>,
        v: MatMut<'_, T>,
    ) -> Result<()> {
        self.check_factors(u.view(), v.view())?;
        check_range("rows", self.rows, 0, self.predictors)?;
        check_range("cols", self.cols, 0, self.responses)?;
        draw_sparse_rows(random, self.rows, u);
        draw_sparse_rows(random, self.cols, v);
        Ok(())
    }

    /// Draws any number of samples from a truth: a test set, or the next batch of a stream.
    ///
    /// # Errors
    /// If a shape is wrong, or the correlation is not between −1 and 1.
    pub fn draw_samples<T: Real>(
        &self,
        random: &mut Random,
        u: Mat<'_, T>,
        v: Mat<'_, T>,
        mut x: MatMut<'_, T>,
        mut y: MatMut<'_, T>,
    ) -> Result<()> {
        self.check_factors(u, v)?;
        check_shape("x", x.shape(), (x.rows(), self.predictors))?;
        check_shape("y", y.shape(), (x.rows(), self.responses))?;
        let rho = T::from_f32(self.correlation);
        check_parameter("correlation", rho, rho.abs() <= T::ONE, "from -1 to 1")?;
        let innovation_std = (T::ONE - rho * rho).sqrt();
        for (x, y) in x.iter_rows_mut().zip(y.iter_rows_mut()) {
            let mut previous = random.normal();
            for entry in x.iter_mut() {
                previous = rho * previous + innovation_std * random.normal();
                *entry = previous;
            }
            y.fill_with(|| T::from_f32(self.noise) * random.normal());
            add_signal(x, u, v, y);
        }
        Ok(())
    }

    fn check_factors<T: Real>(&self, u: Mat<'_, T>, v: Mat<'_, T>) -> Result<()> {
        check_shape("u", u.shape(), (self.predictors, self.rank))?;
        check_shape("v", v.shape(), (self.responses, self.rank))
    }
}

/// Selection sampling: each set of `count` rows is equally likely.
fn draw_sparse_rows<T: Real>(random: &mut Random, mut count: usize, mut factor: MatMut<'_, T>) {
    for (remaining, row) in (1..=factor.rows()).rev().zip(factor.iter_rows_mut()) {
        let chosen = random.sample_index(remaining) < count;
        count -= usize::from(chosen);
        row.fill_with(|| if chosen { random.normal() } else { T::ZERO });
    }
}

/// `y += x U Vᵀ`, `BLOCK_RANK` components at a time so that it needs no workspace.
fn add_signal<T: Real>(x: &[T], u: Mat<'_, T>, v: Mat<'_, T>, y: &mut [T]) {
    const BLOCK_RANK: usize = 32;
    for first in (0..u.cols().div_ceil(BLOCK_RANK)).map(|block| block * BLOCK_RANK) {
        let components = first..u.cols().min(first + BLOCK_RANK);
        let mut buffer = [T::ZERO; BLOCK_RANK];
        let scores = head_mut(&mut buffer, components.len());
        for (&entry, row) in x.iter().zip(u.block(0..u.rows(), components.clone()).iter_rows()) {
            if row.first() != Some(&T::ZERO) {
                add_scaled(entry, row, scores);
            }
        }
        for (y, row) in y.iter_mut().zip(v.block(0..v.rows(), components).iter_rows()) {
            *y += dot(row, scores);
        }
    }
}
