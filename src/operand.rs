//! A matrix argument that may be transposed.

use crate::{Mat, MatMut, Real};

/// A matrix or its transpose, as the input of a product or a decomposition.
///
/// A column-major `m × n` matrix is `Mat::new(data, n, m)?.t()`.
#[derive(Clone, Copy, Debug)]
pub struct Operand<'a, T> {
    pub(crate) stored: Mat<'a, T>,
    pub(crate) transposed: bool,
}

impl<T: Real> Operand<'_, T> {
    /// (rows, columns), after any transposition.
    #[inline]
    pub const fn shape(&self) -> (usize, usize) {
        let (rows, cols) = self.stored.shape();
        if self.transposed { (cols, rows) } else { (rows, cols) }
    }

    /// The transpose.
    #[inline]
    pub const fn t(self) -> Self {
        Self { stored: self.stored, transposed: !self.transposed }
    }

    /// One entry.
    #[cfg_attr(debug_assertions, track_caller)]
    #[inline]
    pub fn at(&self, row: usize, col: usize) -> T {
        if self.transposed { self.stored.at(col, row) } else { self.stored.at(row, col) }
    }

    /// The submatrix with these rows and columns.
    #[inline]
    #[cfg_attr(debug_assertions, track_caller)]
    pub fn block(self, rows: core::ops::Range<usize>, cols: core::ops::Range<usize>) -> Self {
        let (rows, cols) = if self.transposed { (cols, rows) } else { (rows, cols) };
        Self { stored: self.stored.block(rows, cols), ..self }
    }
}

impl<'a, T> From<Mat<'a, T>> for Operand<'a, T> {
    #[inline]
    fn from(stored: Mat<'a, T>) -> Self {
        Self { stored, transposed: false }
    }
}

impl<'a, T: Real> From<&'a MatMut<'_, T>> for Operand<'a, T> {
    #[inline]
    fn from(stored: &'a MatMut<'_, T>) -> Self {
        stored.view().into()
    }
}
