//! Column-wise operations on row-major matrices.

use crate::kernel::vector::update;
use crate::kernel::{Simd, SimdKernel, dispatch};
use crate::linalg::vector::{head, head_mut, scale, tail};
use crate::{Mat, MatMut, Real};
use core::iter::successors;
use core::ops::Range;

/// Runs an `#[inline(always)]` closure of plain element-wise loops, compiled for the current
/// instruction set.
#[inline(always)]
pub(crate) fn vectorised<T: Real, R>(work: impl FnOnce() -> R) -> R {
    struct Plain<F>(F);
    impl<T, R, F: FnOnce() -> R> SimdKernel<T> for Plain<F> {
        type Output = R;
        #[inline(always)]
        fn run<S: Simd<T>>(self, _: S) -> R {
            (self.0)()
        }
    }
    dispatch::<T, _>(Plain(work))
}

macro_rules! row_loops {
    ($(
        $(#[$doc:meta])*
        fn $name:ident($($argument:ident: $type:ty),+) |$simd:ident, $x:ident, $y:ident|
        for $row:pat in $rows:expr => ($from:expr, $to:expr) = $map:expr;
    )+) => {$(
        $(#[$doc])*
        pub(crate) fn $name<'a, T: Real>($($argument: $type),+) {
            struct Call<'a, T> { $($argument: $type),+ }
            impl<T: Real> SimdKernel<T> for Call<'_, T> {
                type Output = ();
                #[inline(always)]
                #[allow(unused_mut, reason = "only some arguments are written")]
                fn run<S: Simd<T>>(self, $simd: S) {
                    let Self { $(mut $argument),+ } = self;
                    for $row in $rows {
                        update($simd, $from, $to, #[inline(always)] |$x, $y| $map);
                    }
                }
            }
            dispatch(Call { $($argument),+ })
        }
    )+};
}

row_loops! {
    /// Multiplies each column by its factor.
    fn scale_columns(factors: &'a [T], a: MatMut<'a, T>) |simd, factor, entry|
    for row in a.iter_rows_mut() => (head(factors, row.len()), row) = simd.mul(entry, factor);

    /// Subtracts each column's shift.
    fn shift_columns(shifts: &'a [T], a: MatMut<'a, T>) |simd, shift, entry|
    for row in a.iter_rows_mut() => (head(shifts, row.len()), row) = simd.sub(entry, shift);

    /// Adds each column's sum to its total.
    fn add_column_sums(a: Mat<'a, T>, totals: &'a mut [T]) |simd, entry, total|
    for row in a.iter_rows() => (row, head_mut(totals, row.len())) = simd.add(total, entry);

    /// Adds each column's sum of squares to its total.
    fn add_column_squares(a: Mat<'a, T>, totals: &'a mut [T]) |simd, entry, total|
    for row in a.iter_rows() => (row, head_mut(totals, row.len())) = simd.mul_add(entry, entry, total);
}

/// Multiplies each row by its factor.
pub(crate) fn scale_rows<T: Real>(factors: &[T], mut a: MatMut<'_, T>) {
    for (row, &factor) in a.iter_rows_mut().zip(factors) {
        row.iter_mut().for_each(|entry| *entry *= factor);
    }
}

/// Writes each column's sum of squares.
pub(crate) fn column_squares<T: Real>(a: Mat<'_, T>, squares: &mut [T]) {
    squares.fill(T::ZERO);
    add_column_squares(a, squares);
}

/// Writes each column's mean.
pub(crate) fn column_means<T: Real>(a: Mat<'_, T>, means: &mut [T]) {
    means.fill(T::ZERO);
    add_column_sums(a, means);
    scale(T::ONE / T::from_usize(a.rows().max(1)), means);
}

/// Writes the columns of the identity from `first` on.
pub(crate) fn fill_identity<T: Real>(first: usize, a: &mut MatMut<'_, T>) {
    a.fill(T::ZERO);
    (0..a.cols()).for_each(|col| a.set(first + col, col, T::ONE));
}

/// The reciprocal, or zero for zero.
#[inline]
pub(crate) fn reciprocal<T: Real>(value: T) -> T {
    if value > T::ZERO { T::ONE / value } else { T::ZERO }
}

/// Consecutive ranges of at most `width` that cover `0..count`.
pub(crate) fn chunk_ranges(count: usize, width: usize) -> impl Iterator<Item = Range<usize>> {
    let range = move |start: usize| start..count.min(start.saturating_add(width.max(1)));
    successors(Some(range(0)), move |last| Some(range(last.end))).take_while(|x| !x.is_empty())
}

/// `&values[range]`.
pub(crate) fn slice<E>(values: &[E], range: Range<usize>) -> &[E] {
    head(tail(values, range.start), range.len())
}
