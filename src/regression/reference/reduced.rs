//! Reduced-rank regression (Izenman, 1975): Θ = X⁺Y V Vᵀ, where V holds the leading right singular
//! vectors of the fitted values X X⁺Y.

use crate::error::{check_length, check_parameter, check_range, check_shape};
use crate::linalg::vector::{at, copy, head, scale};
use crate::linalg::{multiply, svd, svd_need};
use crate::regression::gdt::design::Design;
use crate::stats::{ColumnOptions, Missing, Scaling, Standardised};
use crate::workspace::{const_min, layout};
use crate::{Mat, MatMut, Need, Real, Result, Workspace};

/// How the rank is set.
#[derive(Clone, Copy, Debug, PartialEq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub enum Rank<T> {
    /// At most this.
    AtMost(usize),
    /// The one that minimises ‖Y − XΘ‖²/(2n) + λ·rank(Θ) for this λ, as Bunea, She and Wegkamp
    /// (2011) study it. For noise of variance σ², λ = σ²(√k + √rank(X))²/(2n) is the level that
    /// noise alone reaches.
    Penalty(T),
}

layout! {
    struct Buffers(n: usize, p: usize, k: usize) {
        basis: matrix(n, const_min(n, p)),
        spectrum: reals(const_min(n, p)),
        right_vectors: matrix(p, const_min(n, p)),
        /// Y in the basis of the columns of X.
        fitted: matrix(const_min(n, p), k),
        fitted_spectrum: reals(const_min(const_min(n, p), k)),
        directions: matrix(k, const_min(const_min(n, p), k)),
        scores: matrix(const_min(n, p), const_min(const_min(n, p), k)),
        scratch: workspace(svd_need(n, p).max(svd_need(const_min(n, p), k))),
    }
}

/// The workspace of [`reduced_rank`].
pub const fn reduced_rank_need(samples: usize, predictors: usize, responses: usize) -> Need {
    Standardised::<f32>::need(samples, predictors)
        .plus(Standardised::<f32>::need(samples, responses))
        .plus(Buffers::<f32>::need(samples, predictors, responses))
}

/// Writes the least-squares `theta` (p × k) of bounded rank, and returns that rank. With
/// `intercepts`, those are fitted too. Where the predictors are dependent, `theta` is the solution
/// of minimum norm for standardised predictors.
///
/// It takes one SVD of X, and one of the fitted values.
///
/// # Errors
/// If the shapes disagree, X or Y is not finite, λ is negative, a coefficient is too large for the
/// precision, or the workspace is shorter than [`reduced_rank_need`].
///
/// ```
/// use thinrank::host::{Matrix, Memory};
/// use thinrank::regression::reference::{Rank, reduced_rank, reduced_rank_need};
///
/// let x = Matrix::from_fn(5, 2, |i, j| (i as f64).powi(j as i32 + 1))?;
/// let y = Matrix::from_fn(5, 3, |i, j| (i * j) as f64)?;
/// let (mut theta, mut memory) = (Matrix::zeros(2, 3)?, Memory::new(reduced_rank_need(5, 2, 3))?);
/// let rank = Rank::Penalty(1e-6);
/// assert_eq!(reduced_rank(x.view(), y.view(), rank, theta.view_mut(), None, memory.workspace())?, 1);
/// assert!((theta.at(0, 2) - 2.0).abs() < 1e-12);
/// # Ok::<(), thinrank::Error>(())
/// ```
pub fn reduced_rank<T: Real>(
    x: Mat<'_, T>,
    y: Mat<'_, T>,
    rank: Rank<T>,
    mut theta: MatMut<'_, T>,
    intercepts: Option<&mut [T]>,
    mut workspace: Workspace<'_, T>,
) -> Result<usize> {
    let ((n, p), k, centre) = (x.shape(), y.cols(), intercepts.is_some());
    check_shape("y", y.shape(), (n, k))?;
    check_range("responses", k, 1, usize::MAX)?;
    check_shape("theta", theta.shape(), (p, k))?;
    check_length("intercepts", intercepts.as_ref().map_or(k, |given| given.len()), k)?;
    if let Rank::Penalty(lambda) = rank {
        check_parameter("Rank::Penalty", lambda, lambda >= T::ZERO, "zero or more")?;
    }
    workspace.check(reduced_rank_need(n, p, k))?;
    let design = Design::from_matrix(x, centre, Scaling::PerColumn, &mut workspace)?;
    let options = ColumnOptions { name: "y", centre, missing: Missing::None };
    let targets = Standardised::from_input(y, options, Scaling::Common, &mut workspace)?;
    let response_scale = at(targets.scales, 0);
    let mut buffers = Buffers::partition(n, p, k, workspace)?;
    if let Design::Dense { values, .. } = design {
        buffers.project(values, targets.values.view())?;
    }
    let (max_rank, threshold) = match rank {
        Rank::AtMost(max_rank) => (max_rank, T::ZERO),
        Rank::Penalty(lambda) => (k, (T::from_usize(2 * n) * lambda).sqrt() / response_scale),
    };
    let threshold = threshold.max(rank_tolerance::<T>(n, k) * at(buffers.fitted_spectrum, 0));
    let rank = buffers
        .fitted_spectrum
        .iter()
        .take(max_rank)
        .take_while(|&&value| value > threshold)
        .count();
    buffers.solve(rank, theta.view_mut())?;
    let intercepts = intercepts.unwrap_or_default();
    copy(head(targets.means, intercepts.len()), intercepts);
    design.unstandardise(response_scale, theta, intercepts).map(|()| rank)
}

/// The fraction of the largest singular value below which one counts as zero.
fn rank_tolerance<T: Real>(rows: usize, cols: usize) -> T {
    T::from_f64(4.0) * T::EPSILON * T::from_usize(rows.max(cols)).sqrt()
}

impl<T: Real> Buffers<'_, T> {
    /// Projects Y on the columns of X, and decomposes that. `spectrum` receives the inverse singular values of X.
    fn project(&mut self, x: Mat<'_, T>, y: Mat<'_, T>) -> Result<()> {
        let (basis, right_vectors) = (self.basis.view_mut(), self.right_vectors.view_mut());
        svd(x, Some(basis), self.spectrum, Some(right_vectors), self.scratch.reborrow())?;
        multiply(self.basis.t(), y, self.fitted.view_mut())?;
        let threshold = rank_tolerance::<T>(x.rows(), x.cols()) * at(self.spectrum, 0);
        for (value, row) in self.spectrum.iter_mut().zip(self.fitted.iter_rows_mut()) {
            if *value > threshold {
                *value = T::ONE / *value;
            } else {
                row.fill(T::ZERO);
            }
        }
        let directions = Some(self.directions.view_mut());
        svd(&self.fitted, None, self.fitted_spectrum, directions, self.scratch.reborrow())
    }

    /// The least-squares coefficients, projected on the leading directions of the fitted values.
    fn solve(&mut self, rank: usize, theta: MatMut<'_, T>) -> Result<()> {
        let directions = self.directions.view().block(0..theta.cols(), 0..rank);
        let mut scores = self.scores.block_mut(0..self.fitted.rows(), 0..rank);
        multiply(&self.fitted, directions, scores.view_mut())?;
        scores.iter_rows_mut().zip(&*self.spectrum).for_each(|(row, &inverse)| scale(inverse, row));
        multiply(&scores, directions.t(), self.fitted.view_mut())?;
        multiply(&self.right_vectors, &self.fitted, theta)
    }
}
