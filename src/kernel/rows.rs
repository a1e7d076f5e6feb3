//! Rows of a view, checked against its shape alone. On a microcontroller, a second bounds check
//! against its slice would cost more than the arithmetic on a short row.
//!
//! Safety relies on the views' invariant: every row, even an empty one, lies within the slice, and
//! rows do not overlap.

use super::prevent_unroll;
use crate::{Mat, MatMut, Real};
use core::slice::{from_raw_parts, from_raw_parts_mut};

#[inline(always)]
pub(crate) fn row<T: Real>(a: Mat<'_, T>, row: usize) -> Option<&[T]> {
    prevent_unroll();
    // SAFETY: the view has this row.
    (row < a.rows())
        .then(|| unsafe { from_raw_parts(a.data().as_ptr().add(row * a.stride()), a.cols()) })
}

#[inline(always)]
pub(crate) fn row_mut<'a, T: Real>(a: &'a mut MatMut<'_, T>, row: usize) -> Option<&'a mut [T]> {
    prevent_unroll();
    let (start, cols, stride) = (a.data_mut().as_mut_ptr(), a.cols(), a.stride());
    // SAFETY: the view has this row, and stays borrowed.
    (row < a.rows()).then(|| unsafe { from_raw_parts_mut(start.add(row * stride), cols) })
}

#[inline(always)]
pub(crate) fn two_rows_mut<'a, T: Real>(
    a: &'a mut MatMut<'_, T>,
    first: usize,
    second: usize,
) -> Option<[&'a mut [T]; 2]> {
    let (start, cols, stride) = (a.data_mut().as_mut_ptr(), a.cols(), a.stride());
    // SAFETY: the view has both rows and stays borrowed, and they differ.
    let row = |row: usize| unsafe { from_raw_parts_mut(start.add(row * stride), cols) };
    (first < a.rows() && second < a.rows() && first != second).then(|| [row(first), row(second)])
}

#[inline(always)]
pub(crate) fn iter_rows_mut<'a, T: Real>(
    a: &'a mut MatMut<'_, T>,
) -> impl ExactSizeIterator<Item = &'a mut [T]> {
    struct SendPointer<T>(*mut T);
    // SAFETY: it represents the exclusive borrow of the view.
    unsafe impl<T: Real> Send for SendPointer<T> {}
    let (start, cols, stride) = (SendPointer(a.data_mut().as_mut_ptr()), a.cols(), a.stride());
    (0..a.rows()).map(move |row| {
        prevent_unroll();
        let start = &start;
        // SAFETY: the view has this row, stays borrowed, and each row is yielded once.
        unsafe { from_raw_parts_mut(start.0.add(row * stride), cols) }
    })
}
