//! The distance between two factorisations up to rotation (Yu, Gupta and Kolar, 2020).

use crate::error::{check_finite, check_shape};
use crate::linalg::vector::{head_mut, norm, scale};
use crate::linalg::{gemm, multiply, svd, svd_need};
use crate::workspace::{const_max, layout};
use crate::{Mat, MatMut, Need, Real, Result, Workspace};

const MAX_REWEIGHTINGS: usize = 50;

layout! {
    struct Buffers(rows: usize, cols: usize, rank: usize) {
        difference: reals(const_max(rows, cols).saturating_mul(rank)),
        rotation: matrix(rank, rank),
        left_vectors: matrix(rank, rank),
        right_vectors: matrix(rank, rank),
        values: reals(rank),
        scratch: workspace(svd_need(rank, rank)),
    }
}

/// The workspace of [`subspace_distance`], for factors of `rows` and `cols` rows.
pub const fn subspace_distance_need(rows: usize, cols: usize, rank: usize) -> Need {
    Buffers::<f32>::need(rows, cols, rank)
}

/// The subspace distance d(Z, Z*): the minimum of ‖U − U*R‖ + ‖V − V*R‖ over orthogonal R, in the
/// Frobenius norm. [`balance`](super::balance) the true factors first.
///
/// It starts from the R that minimises the sum of the two squares, which is within √2 of the
/// minimum, and reweights iteratively. Each of at most 50 iterations takes
/// 2(m + n)r² multiply-adds.
///
/// # Errors
/// If the shapes differ, a factor is not finite, or the workspace is shorter than
/// [`subspace_distance_need`].
///
/// ```
/// use thinrank::factored::{subspace_distance, subspace_distance_need};
/// use thinrank::{Mat, host::Memory};
///
/// let estimate = (Mat::from_column(&[-1.0f64, -2.5]), Mat::from_column(&[-3.0]));
/// let truth = (Mat::from_column(&[1.0, 2.0]), Mat::from_column(&[3.0]));
/// let mut memory = Memory::new(subspace_distance_need(2, 1, 1))?;
/// assert_eq!(subspace_distance(estimate, truth, memory.workspace())?, 0.5);
/// # Ok::<(), thinrank::Error>(())
/// ```
pub fn subspace_distance<T: Real>(
    estimate: (Mat<'_, T>, Mat<'_, T>),
    truth: (Mat<'_, T>, Mat<'_, T>),
    workspace: Workspace<'_, T>,
) -> Result<T> {
    let ((rows, rank), cols) = (estimate.0.shape(), estimate.1.rows());
    check_shape("the right factor", estimate.1.shape(), (cols, rank))?;
    check_shape("the true left factor", truth.0.shape(), (rows, rank))?;
    check_shape("the true right factor", truth.1.shape(), (cols, rank))?;
    let mut buffers = Buffers::partition(rows, cols, rank, workspace)?;
    let pairs = [(estimate.0, truth.0), (estimate.1, truth.1)];
    let mut divisor = T::MIN_POSITIVE;
    for (factor, target) in pairs {
        check_finite("a true factor", target)?;
        divisor = divisor.max(check_finite("a factor", factor)?.binade());
    }
    let (mut weights, mut best) = ([T::from_f64(0.5); 2], T::INFINITY);
    for _ in 0..MAX_REWEIGHTINGS {
        buffers.rotation.fill(T::ZERO);
        for ((factor, target), weight) in pairs.into_iter().zip(weights) {
            let (mut scaled, cross) = buffers.copy_factor(factor)?;
            scale(weight / divisor, scaled.data_mut());
            gemm(T::ONE, target.t(), &scaled, T::ONE, cross)?;
        }
        let (p, q) = (buffers.left_vectors.view_mut(), buffers.right_vectors.view_mut());
        svd(&buffers.rotation, Some(p), buffers.values, Some(q), buffers.scratch.reborrow())?;
        multiply(&buffers.left_vectors, buffers.right_vectors.t(), buffers.rotation.view_mut())?;
        let mut norms = [T::ZERO; 2];
        for ((factor, target), factor_distance) in pairs.into_iter().zip(&mut norms) {
            let (mut difference, rotation) = buffers.copy_factor(factor)?;
            gemm(-T::ONE, target, &rotation, T::ONE, difference.view_mut())?;
            *factor_distance = norm(difference.data_mut());
        }
        let distance = norms[0] + norms[1];
        let is_converged = distance >= best * (T::ONE - T::EPSILON.sqrt());
        best = best.min(distance);
        if is_converged || norms[0].min(norms[1]) <= T::EPSILON * distance {
            break;
        }
        weights = [norms[1] / distance, norms[0] / distance];
    }
    Ok(best)
}

impl<T: Real> Buffers<'_, T> {
    /// A packed copy of `factor`, and the rotation.
    fn copy_factor(&mut self, factor: Mat<'_, T>) -> Result<(MatMut<'_, T>, MatMut<'_, T>)> {
        let (rows, rank) = factor.shape();
        let mut copy = MatMut::new(head_mut(self.difference, rows * rank), rows, rank)?;
        copy.copy_from(factor)?;
        Ok((copy, self.rotation.view_mut()))
    }
}
