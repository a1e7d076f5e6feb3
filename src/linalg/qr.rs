//! The QR factorisation.

use super::householder::{HouseholderQr, load_scaled};
use super::vector::scale;
use crate::error::{check_finite, check_range, check_shape};
use crate::kernel::dispatch;
use crate::workspace::layout;
use crate::{Error, MatMut, Need, Real, Result, Workspace};

layout! {
    struct Buffers(rows: usize, cols: usize) {
        columns: matrix(cols, rows),
        r_transposed: matrix(cols, cols),
        taus: reals(cols),
    }
}

/// The workspace of [`qr`].
pub const fn qr_need(rows: usize, cols: usize) -> Need {
    Buffers::<f32>::need(rows, cols)
}

/// Replaces `a` (m × n, with m ≥ n) by Q with orthonormal columns, where `a` = Q R and R is upper
/// triangular with no negative entry on its diagonal. R (n × n) is written to `r` if given.
///
/// Q is orthonormal whatever the rank of `a`. It takes about 2mn² multiply-adds.
///
/// # Errors
/// If `a` is wide or not finite, `r` has the wrong shape, R would overflow, or the workspace is
/// shorter than [`qr_need`]. Then `a` and `r` are unchanged.
///
/// ```
/// use thinrank::{MatMut, host::Memory, linalg};
///
/// let (mut a, mut r) = ([3.0f64, 4.0], [0.0]);
/// let mut memory = Memory::new(linalg::qr_need(2, 1))?;
/// linalg::qr(MatMut::from_column(&mut a), Some(MatMut::from_row(&mut r)), memory.workspace())?;
/// assert!((a[0] - 0.6).abs() < 1e-15 && r == [5.0]);
/// # Ok::<(), thinrank::Error>(())
/// ```
#[cfg_attr(feature = "cli", inline(never))]
pub fn qr<T: Real>(
    mut a: MatMut<'_, T>,
    r: Option<MatMut<'_, T>>,
    workspace: Workspace<'_, T>,
) -> Result<()> {
    let (rows, cols) = a.shape();
    check_range("the number of columns of a", cols, 0, rows)?;
    if let Some(r) = &r {
        check_shape("r", r.shape(), (cols, cols))?;
    }
    let Buffers { mut columns, mut r_transposed, taus } =
        Buffers::partition(rows, cols, workspace)?;
    let unscale = load_scaled(&a.t(), check_finite("a", a.view())?, &mut columns);
    dispatch(HouseholderQr { columns: &mut columns, r_transposed: r_transposed.view_mut(), taus });
    for col in 0..cols {
        if r_transposed.at(col, col) < T::ZERO {
            scale(-T::ONE, columns.row_mut(col));
            (col..cols)
                .for_each(|later| r_transposed.set(later, col, -r_transposed.at(later, col)));
        }
    }
    if let Some(mut r) = r {
        if !(unscale * check_finite("r", r_transposed.view())?).is_finite() {
            return Err(Error::Overflow { name: "r" });
        }
        T::copy_scaled(&mut r, &r_transposed.t(), unscale);
    }
    a.copy_from(columns.t())
}
