//! Scaled matrix copies and transposes, which also pack the panels of GEMM.

use super::product::Strided;
use super::{CACHE_LINE_BYTES, MAX_LANES, Simd, SimdKernel, dispatch, prevent_unroll, vector};
use crate::{MatMut, Operand, Real};
use core::{mem::MaybeUninit, slice::from_raw_parts_mut};

pub(super) fn copy_scaled<T: Real>(to: &mut MatMut<T>, from: &Operand<T>, factor: T) {
    struct ScaledCopy<T>(Strided<T>, Strided<T>, (usize, usize), T);
    impl<T: Real> SimdKernel<T> for ScaledCopy<T> {
        type Output = ();
        #[inline(always)]
        fn run<S: Simd<T>>(self, simd: S) {
            // SAFETY: both come from views of this shape, and the destination is borrowed mutably.
            unsafe { copy_block(simd, self.0, self.1, self.2, self.3) }
        }
    }
    let (rows, cols) = to.shape();
    debug_assert_eq!((rows, cols), from.shape(), "the shapes must be equal");
    if (rows, cols) == from.shape() && rows > 0 && cols > 0 {
        let (to, from) = (Strided::from_view_mut(to), Strided::from_operand(from));
        let is_packed = from.col_stride == 1 && from.row_stride == cols && to.row_stride == cols;
        let shape = if is_packed { (1, rows * cols) } else { (rows, cols) };
        dispatch(ScaledCopy(to, from, shape, factor));
    }
}

/// `to = factor · from`. `to` may be uninitialized: it is never read or borrowed as `[T]`.
///
/// # Safety
/// For this shape, `from` is valid for reads and `to` for writes, and they do not overlap.
/// `to.col_stride` is one, and so is one of the strides of `from`.
#[inline(always)]
pub(super) unsafe fn copy_block<T: Real, S: Simd<T>>(
    simd: S,
    to: Strided<T>,
    from: Strided<T>,
    (rows, cols): (usize, usize),
    factor: T,
) {
    // SAFETY: every index below is within the shape, and masks end at its edges.
    unsafe {
        if from.col_stride != 1 && (S::LANES == 1 || rows.min(cols) * 4 <= S::LANES) {
            for row in 0..rows {
                let target = to.at(row, 0).cast::<MaybeUninit<T>>();
                let (chunks, remainder) = from_raw_parts_mut(target, cols).as_chunks_mut::<4>();
                let mut source = from.at(row, 0);
                let mut read_next = || {
                    let entry = *source;
                    source = source.wrapping_add(from.col_stride);
                    MaybeUninit::new(factor * entry)
                };
                for chunk in chunks {
                    prevent_unroll();
                    *chunk = [read_next(), read_next(), read_next(), read_next()];
                }
                for entry in remainder {
                    prevent_unroll();
                    *entry = read_next();
                }
            }
        } else if from.col_stride == 1 && S::LANES > 1 && cols == 2 * S::LANES {
            // The usual panel width on back ends with 16 registers.
            for row in 0..rows {
                simd.prefetch(from.at(row, cols));
                for col in [0, S::LANES] {
                    let vector = simd.mul(simd.splat(factor), simd.read(from.at(row, col)));
                    simd.write(to.at(row, col), vector);
                }
            }
        } else if from.col_stride == 1 {
            for row in 0..rows {
                if cols <= 4 * S::LANES {
                    // Prefetch the adjacent panel, which is packed next.
                    for offset in (0..cols * size_of::<T>()).step_by(CACHE_LINE_BYTES) {
                        simd.prefetch(from.at(row, cols).wrapping_byte_add(offset));
                    }
                }
                vector::write_scaled(simd, factor, from.at(row, 0), to.at(row, 0), cols);
            }
        } else {
            let factor = simd.splat(factor);
            for col in (0..cols.div_ceil(S::LANES)).map(|block| block * S::LANES) {
                let width = (cols - col).min(S::LANES);
                for row in (0..rows.div_ceil(S::LANES)).map(|block| block * S::LANES) {
                    let height = (rows - row).min(S::LANES);
                    let mut tile = [simd.zero(); MAX_LANES];
                    for (i, vector) in tile.iter_mut().enumerate().take(S::LANES) {
                        let column = from.at(row, col + i.min(width - 1));
                        *vector = simd.mul(factor, simd.read_masked(column, simd.mask(height)));
                    }
                    simd.transpose(&mut tile);
                    for (i, vector) in tile.into_iter().enumerate().take(S::LANES) {
                        if i < height {
                            simd.write_partial(to.at(row + i, col), width, vector);
                        }
                    }
                }
            }
        }
    }
}
