//! Finds the entries of a dense row that are not NaN.

use crate::Real;
use crate::kernel::{Simd, SimdKernel, dispatch};
use crate::linalg::vector::at;

/// In bytes. Branches on missing values defeat the hardware prefetcher.
const PREFETCH_DISTANCE: usize = 4096;

/// Writes the indices and values of the observed entries, as far as they fit, and counts them all.
#[inline(always)]
pub(super) fn compress_row<T: Real>(row: &[T], indices: &mut [u32], values: &mut [T]) -> usize {
    dispatch(CompressRow(row, indices, values))
}

struct CompressRow<'a, T>(&'a [T], &'a mut [u32], &'a mut [T]);

impl<T: Real> SimdKernel<T> for CompressRow<'_, T> {
    type Output = usize;

    #[inline(always)]
    fn run<S: Simd<T>>(self, simd: S) -> usize {
        // One word of flags at a time: a branch per entry would be mispredicted.
        let (Self(row, indices, values), mut count) = (self, 0);
        for (word, chunk) in row.chunks(64).enumerate() {
            let mut bits = ObservedBits(chunk).run(simd);
            while bits != 0 {
                let col = bits.trailing_zeros() as usize;
                if let (Some(index), Some(value)) = (indices.get_mut(count), values.get_mut(count))
                {
                    (*index, *value) = ((word * 64 + col) as u32, at(chunk, col));
                }
                (count, bits) = (count + 1, bits & (bits - 1));
            }
        }
        count
    }
}

/// A bit for each of 1 to 64 entries, set unless it is NaN.
#[inline(always)]
pub(super) fn find_observed<T: Real>(chunk: &[T]) -> u64 {
    dispatch(ObservedBits(chunk))
}

struct ObservedBits<'a, T>(&'a [T]);

impl<T: Real> SimdKernel<T> for ObservedBits<'_, T> {
    type Output = u64;

    #[inline(always)]
    fn run<S: Simd<T>>(self, simd: S) -> u64 {
        if S::LANES == 1 && self.0.len() <= 32 {
            let push_bit = |bits: u32, value: &T| 2 * bits + u32::from(!value.is_nan());
            return self.0.iter().rev().fold(0, push_bit).into();
        }
        let mut observed = 0u64;
        for (index, vector) in self.0.chunks(S::LANES).enumerate() {
            simd.prefetch(vector.as_ptr().wrapping_byte_add(PREFETCH_DISTANCE));
            let bits = simd.mask_lt(simd.splat(-T::ONE), simd.abs(simd.load(vector)));
            observed |= u64::from(bits).wrapping_shl((index * S::LANES) as u32);
        }
        observed & u64::MAX.wrapping_shr(64u32.wrapping_sub(self.0.len() as u32))
    }
}

/// The number of entries that are not NaN.
pub(super) fn count_observed<T: Real>(row: &[T]) -> usize {
    row.chunks(64).map(|chunk| find_observed(chunk).count_ones() as usize).sum()
}
