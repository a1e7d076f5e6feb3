//! Matrix-free linear operators.

use super::multiply;
use crate::{Mat, MatMut, Operand, Real, Result};

/// A linear map A that can be applied to blocks of columns.
pub trait Operator<T: Real> {
    /// (rows, columns) of A.
    fn shape(&self) -> (usize, usize);

    /// `y = A · x`.
    ///
    /// # Errors
    /// If the shapes do not match.
    fn apply(&self, x: Mat<'_, T>, y: MatMut<'_, T>) -> Result<()>;

    /// `y = Aᵀ · x`.
    ///
    /// # Errors
    /// If the shapes do not match.
    fn apply_transposed(&self, x: Mat<'_, T>, y: MatMut<'_, T>) -> Result<()>;
}

macro_rules! dense_operator {
    ($type:ident) => {
        impl<T: Real> Operator<T> for $type<'_, T> {
            fn shape(&self) -> (usize, usize) {
                $type::shape(self)
            }

            fn apply(&self, x: Mat<'_, T>, y: MatMut<'_, T>) -> Result<()> {
                multiply(*self, x, y)
            }

            fn apply_transposed(&self, x: Mat<'_, T>, y: MatMut<'_, T>) -> Result<()> {
                multiply(self.t(), x, y)
            }
        }
    };
}

dense_operator!(Mat);
dense_operator!(Operand);

/// The identity of this size.
#[derive(Clone, Copy, Debug)]
pub struct Identity(pub usize);

impl<T: Real> Operator<T> for Identity {
    fn shape(&self) -> (usize, usize) {
        (self.0, self.0)
    }

    fn apply(&self, x: Mat<'_, T>, mut y: MatMut<'_, T>) -> Result<()> {
        crate::error::check_shape("x", x.shape(), (self.0, x.cols()))?;
        y.copy_from(x)
    }

    fn apply_transposed(&self, x: Mat<'_, T>, y: MatMut<'_, T>) -> Result<()> {
        self.apply(x, y)
    }
}
