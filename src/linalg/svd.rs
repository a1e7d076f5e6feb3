//! The singular value decomposition.

use super::gram_schmidt::{Orthonormalise, PivotedGramSchmidt};
use super::householder::{load_scaled, negligible_norm};
use super::jacobi::JacobiSweeps;
use super::vector::{argmax, scale, swap};
use crate::error::{check_finite, check_length, check_shape};
use crate::kernel::vector::{dot_on, swap_on};
use crate::kernel::{MAX_LANES, Scalar, dispatch};
use crate::workspace::{const_max, const_min, layout};
use crate::{Error, Mat, MatMut, Need, Operand, Real, Result, Workspace};

layout! {
    struct Buffers(long: usize, short: usize) {
        columns: matrix(short, long),
        r: matrix(short, short),
        squared_norms: reals(short),
    }
}

/// The workspace of [`svd`].
pub const fn svd_need(rows: usize, cols: usize) -> Need {
    Buffers::<f32>::need(const_max(rows, cols), const_min(rows, cols))
}

/// The thin decomposition `a` = U diag(`values`) Vᵀ of an m × n matrix of any shape and rank.
///
/// With q = min(m, n), `u` is m × q, `v` is n × q, and the q `values` are in descending order. Both
/// factors have orthonormal columns, and either may be omitted. The method is QR with column
/// pivoting, then a bounded number of one-sided Jacobi sweeps: about 3q²·max(m, n) + 12q³
/// multiply-adds.
///
/// # Errors
/// If `a` is not finite, an output has the wrong shape, the largest value would overflow, or the
/// workspace is shorter than [`svd_need`]. Then no output is changed.
///
/// ```
/// use thinrank::{Mat, MatMut, Need, Storage, linalg};
///
/// const NEED: Need = linalg::svd_need(3, 2);
/// let mut storage = Storage::<f32, { NEED.reals }, { NEED.indices }>::new();
/// let a = Mat::new(&[0.0, 2.0, 3.0, 0.0, 4.0, 0.0], 3, 2)?;
/// let (mut values, mut v) = ([0.0; 2], [0.0; 4]);
/// linalg::svd(a, None, &mut values, Some(MatMut::new(&mut v, 2, 2)?), storage.workspace())?;
/// assert_eq!(values, [5.0, 2.0]);
/// # Ok::<(), thinrank::Error>(())
/// ```
#[inline]
pub fn svd<'a, T: Real>(
    a: impl Into<Operand<'a, T>>,
    mut u: Option<MatMut<'_, T>>,
    values: &mut [T],
    mut v: Option<MatMut<'_, T>>,
    workspace: Workspace<'_, T>,
) -> Result<()> {
    let (u, v) = (u.as_mut().map(MatMut::view_mut), v.as_mut().map(MatMut::view_mut));
    decompose(a.into(), [u, v], values, workspace)
}

#[inline(never)]
fn decompose<T: Real>(
    mut a: Operand<'_, T>,
    mut factors: [Option<MatMut<'_, T>>; 2],
    values: &mut [T],
    workspace: Workspace<'_, T>,
) -> Result<()> {
    let (rows, cols) = a.shape();
    let size = rows.min(cols);
    check_length("values", values.len(), size)?;
    for (factor, (name, length)) in factors.iter().zip([("u", rows), ("v", cols)]) {
        if let Some(factor) = factor {
            check_shape(name, factor.shape(), (length, size))?;
        }
    }
    let Buffers { mut columns, mut r, squared_norms } =
        Buffers::partition(rows.max(cols), size, workspace)?;
    let max_magnitude = check_finite("a", a.stored)?;
    let [mut long, mut short] = factors.each_mut().map(Option::as_mut);
    if rows < cols {
        (long, short) = (short, long);
    } else {
        a = a.t();
    }

    // RᵀR = AᵀA, and rotations turn the rows of R into those of Σ Vᵀ.
    let unscale = load_scaled(&a, max_magnitude, &mut columns);
    dispatch(PivotedGramSchmidt { columns: &mut columns, r: &mut r, squared_norms });
    dispatch(JacobiSweeps { rows: &mut r, squared_norms });
    sort_rows_by_norm(&mut r, squared_norms);

    let max_norm = squared_norms.first().map_or(T::ZERO, |first| first.sqrt());
    if !(unscale * max_norm).is_finite() {
        return Err(Error::Overflow { name: "the largest singular value" });
    }
    for ((value, squared), row) in values.iter_mut().zip(squared_norms).zip(r.iter_rows_mut()) {
        let norm = squared.sqrt();
        *value = if norm < T::from_f64(4.0) * negligible_norm() { T::ZERO } else { unscale * norm };
        scale(T::ONE / norm.max(T::MIN_POSITIVE), row);
    }
    if let Some(short) = short {
        T::copy_scaled(short, &r.t(), T::ONE);
    }
    // A V = U Σ up to the rounding error of σ₁, and orthonormalising in descending order
    // moves no column by more than that. It costs less than accumulating the rotations.
    if let Some(long) = long {
        load_scaled(&a.t(), max_magnitude, long);
        multiply_by_transpose(r.view(), long.view(), &mut columns);
        dispatch(Orthonormalise(&mut columns));
        T::copy_scaled(long, &columns.t(), T::ONE);
    }
    Ok(())
}

/// `c = a · bᵀ`. On a microcontroller GEMM would nearly double the SVD's code size.
#[inline(always)]
fn multiply_by_transpose<T: Real>(a: Mat<'_, T>, b: Mat<'_, T>, c: &mut MatMut<'_, T>) {
    if MAX_LANES > 1 {
        return T::gemm(T::ONE, &a.into(), &b.t(), T::ZERO, c);
    }
    for (entries, x) in c.iter_rows_mut().zip(a.iter_rows()) {
        entries.iter_mut().zip(b.iter_rows()).for_each(|(entry, y)| *entry = dot_on(Scalar, x, y));
    }
}

/// Selection sort, since pivoting leaves the rows nearly sorted.
fn sort_rows_by_norm<T: Real>(rows: &mut MatMut<'_, T>, squared_norms: &mut [T]) {
    for index in 0..squared_norms.len() {
        let largest = argmax(squared_norms, index);
        if largest != index {
            swap(squared_norms, index, largest);
            let [x, y] = rows.two_rows_mut(index, largest);
            swap_on(Scalar, x, y);
        }
    }
}
