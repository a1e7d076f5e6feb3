//! Balancing: the factorisation of U Vᵀ with UᵀU = VᵀV diagonal.

use crate::error::{check_finite, check_shape};
use crate::linalg::vector::{at, copy, scale};
use crate::linalg::{cholesky, gemm, multiply, solve_upper, svd, svd_need};
use crate::workspace::layout;
use crate::{Error, Mat, MatMut, Need, Real, Result, Workspace};

/// Rows of a factor that are handled at a time.
const BLOCK_ROWS: usize = 32;
/// Cholesky attempts on a singular Gram matrix, each with 16 times the previous jitter.
const MAX_JITTER_ATTEMPTS: usize = 6;

layout! {
    struct Buffers(rank: usize) {
        left_transform: matrix(rank, rank),
        right_transform: matrix(rank, rank),
        singular_values: reals(rank),
        scratch: workspace(balance_grams_need(rank).max(Need::matrix(BLOCK_ROWS, rank))),
    }
}

/// The workspace of [`balance`].
pub const fn balance_need(rank: usize) -> Need {
    Buffers::<f32>::need(rank)
}

/// Rewrites U and V as P√Σ and Q√Σ, where P Σ Qᵀ is the SVD of U Vᵀ. The product and the zero rows
/// stay as they are, and `values` receives Σ in descending order.
///
/// It takes 2(m + n)r² multiply-adds and one r × r SVD. It works on Gram matrices, so where the
/// columns of a factor are dependent, a value that should be zero can be √ε times the largest.
///
/// # Errors
/// Unless both factors are finite with one column for each value, the largest value is
/// representable, and the workspace has [`balance_need`]. Then nothing is changed.
///
/// ```
/// use thinrank::factored::{balance, balance_need};
/// use thinrank::{MatMut, host::Memory};
///
/// let (mut u, mut v, mut values) = ([8.0f64, 0.0], [0.5], [0.0]);
/// let mut memory = Memory::new(balance_need(1))?;
/// balance(MatMut::from_column(&mut u), MatMut::from_column(&mut v), &mut values, memory.workspace())?;
/// assert!((u[0] - v[0]).abs() < 1e-12 && (values[0] - 4.0).abs() < 1e-12);
/// # Ok::<(), thinrank::Error>(())
/// ```
pub fn balance<T: Real>(
    left: MatMut<'_, T>,
    right: MatMut<'_, T>,
    values: &mut [T],
    workspace: Workspace<'_, T>,
) -> Result<()> {
    let rank = values.len();
    check_shape("left", left.shape(), (left.rows(), rank))?;
    check_shape("right", right.shape(), (right.rows(), rank))?;
    let Buffers { mut left_transform, mut right_transform, singular_values, mut scratch } =
        Buffers::partition(rank, workspace)?;
    let left_scale = check_finite("left", left.view())?.binade();
    let right_scale = check_finite("right", right.view())?.binade();
    compute_scaled_gram(left.view(), left_scale, &mut left_transform, scratch.reborrow())?;
    compute_scaled_gram(right.view(), right_scale, &mut right_transform, scratch.reborrow())?;
    let grams = (left_transform.view_mut(), right_transform.view_mut());
    balance_grams(grams.0, grams.1, singular_values, scratch.reborrow())?;
    let root_scale = left_scale.sqrt() * right_scale.sqrt();
    singular_values.iter_mut().for_each(|value| *value = *value * root_scale * root_scale);
    if rank > 0 && !at(singular_values, 0).is_finite() {
        return Err(Error::Overflow { name: "the largest singular value" });
    }
    copy(singular_values, values);
    scale(root_scale / left_scale, left_transform.data_mut());
    scale(root_scale / right_scale, right_transform.data_mut());
    transform_rows(left, left_transform.view(), scratch.reborrow())?;
    transform_rows(right, right_transform.view(), scratch)
}

/// The Gram matrix of `factor / divisor`, which cannot overflow.
#[inline(never)]
fn compute_scaled_gram<T: Real>(
    factor: Mat<'_, T>,
    divisor: T,
    gram: &mut MatMut<'_, T>,
    mut scratch: Workspace<'_, T>,
) -> Result<()> {
    let rank = factor.cols();
    let mut buffer = scratch.matrix(BLOCK_ROWS, rank);
    gram.fill(T::ZERO);
    for first in (0..factor.rows().div_ceil(BLOCK_ROWS)).map(|block| block * BLOCK_ROWS) {
        let rows = factor.block_clamped(first..first + BLOCK_ROWS, 0..rank);
        let mut scaled = buffer.block_mut(0..rows.rows(), 0..rank);
        T::copy_scaled(&mut scaled, &rows.into(), T::ONE / divisor);
        gemm(T::ONE, scaled.t(), &scaled, T::ONE, gram.view_mut())?;
    }
    Ok(())
}

/// `rows ← rows · map`, for a square `map`, in blocks of as many rows as `scratch` holds.
#[inline(never)]
pub(crate) fn transform_rows<T: Real>(
    mut rows: MatMut<'_, T>,
    map: Mat<'_, T>,
    mut scratch: Workspace<'_, T>,
) -> Result<()> {
    let rank = map.cols();
    scratch.check(Need::reals(rank))?;
    let block_rows = scratch.size().reals.checked_div(rank).unwrap_or(rows.rows()).max(1);
    let mut buffer = scratch.matrix(block_rows, rank);
    while rows.rows() > 0 {
        let row_count = block_rows.min(rows.rows());
        let (mut block, rest) = rows.split_rows(row_count);
        let mut product = buffer.block_mut(0..block.rows(), 0..rank);
        multiply(&block, map, product.view_mut())?;
        block.copy_from(&product)?;
        rows = rest;
    }
    Ok(())
}

layout! {
    struct GramBuffers(rank: usize) {
        left_cholesky: matrix(rank, rank),
        right_cholesky: matrix(rank, rank),
        core: matrix(rank, rank),
        scratch: workspace(svd_need(rank, rank)),
    }
}

/// The workspace of [`balance_grams`].
pub(crate) const fn balance_grams_need(rank: usize) -> Need {
    GramBuffers::<f32>::need(rank)
}

/// Replaces UᵀU and VᵀV by the matrices A and B for which U A and V B are balanced: both have the Gram
/// matrix diag(`values`), in descending order, and their product is still U Vᵀ.
pub(crate) fn balance_grams<T: Real>(
    mut left: MatMut<'_, T>,
    mut right: MatMut<'_, T>,
    values: &mut [T],
    workspace: Workspace<'_, T>,
) -> Result<()> {
    let mut buffers = GramBuffers::partition(values.len(), workspace)?;
    factor_with_jitter(&left, &mut buffers.left_cholesky)?;
    factor_with_jitter(&right, &mut buffers.right_cholesky)?;
    // With RᵀR = UᵀU, SᵀS = VᵀV and R Sᵀ = P Σ Qᵀ, A and B are R⁻¹ P √Σ and S⁻¹ Q √Σ.
    buffers.multiply_cholesky_factors()?;
    buffers.decompose(&mut left, values, &mut right)?;
    solve_for_transform(&buffers.left_cholesky, values, &mut left)?;
    solve_for_transform(&buffers.right_cholesky, values, &mut right)
}

// Each stage is a call of its own, so that their stack frames do not add up.
impl<T: Real> GramBuffers<'_, T> {
    #[inline(never)]
    fn multiply_cholesky_factors(&mut self) -> Result<()> {
        multiply(&self.left_cholesky, self.right_cholesky.t(), self.core.view_mut())
    }

    #[inline(never)]
    fn decompose(
        &mut self,
        left: &mut MatMut<'_, T>,
        values: &mut [T],
        right: &mut MatMut<'_, T>,
    ) -> Result<()> {
        let (left, right) = (Some(left.view_mut()), Some(right.view_mut()));
        svd(&self.core, left, values, right, self.scratch.reborrow())
    }
}

#[inline(never)]
fn solve_for_transform<T: Real>(
    upper: &MatMut<'_, T>,
    values: &[T],
    map: &mut MatMut<'_, T>,
) -> Result<()> {
    for row in map.iter_rows_mut() {
        row.iter_mut().zip(values).for_each(|(entry, value)| *entry *= value.sqrt());
    }
    solve_upper(upper.view(), map.view_mut())
}

/// The Cholesky factor of a Gram matrix, whose diagonal is raised if it is singular. That affects
/// only the balance of the dependent directions, never the product.
#[inline(never)]
fn factor_with_jitter<T: Real>(gram: &MatMut<'_, T>, upper: &mut MatMut<'_, T>) -> Result<()> {
    let diagonal = (0..gram.rows()).map(|i| gram.at(i, i));
    let largest = diagonal.clone().fold(T::ZERO, T::max);
    let floor = (largest * T::EPSILON.squared()).max(T::MIN_POSITIVE);
    let (mut jitter, mut outcome) = (T::ZERO, Ok(()));
    for _ in 0..MAX_JITTER_ATTEMPTS {
        upper.copy_from(gram)?;
        for (i, entry) in diagonal.clone().enumerate() {
            upper.set(i, i, floor.max(entry + jitter * entry));
        }
        outcome = cholesky(upper.view_mut());
        if !matches!(outcome, Err(Error::Singular { .. })) {
            break;
        }
        jitter = T::from_f64(16.0) * jitter.max(T::EPSILON);
    }
    outcome
}
