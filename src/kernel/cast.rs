//! Zero-copy casts from bytes to numbers.

use crate::Real;

/// # Safety
/// Every bit pattern is a valid `E`.
unsafe fn cast_slice<E>(bytes: &[u8]) -> Option<&[E]> {
    // SAFETY: `align_to` ensures alignment and length, and the caller ensures validity.
    let (before, numbers, after) = unsafe { bytes.align_to::<E>() };
    (cfg!(target_endian = "little") && before.is_empty() && after.is_empty()).then_some(numbers)
}

/// Little-endian bytes as reals, or `None` if they are misaligned or the processor is big-endian.
pub(crate) fn as_reals<T: Real>(bytes: &[u8]) -> Option<&[T]> {
    // SAFETY: `Real` is sealed to `f32` and `f64`.
    unsafe { cast_slice(bytes) }
}

/// Little-endian bytes as indices, under the same conditions as [`as_reals`].
pub(crate) fn as_indices(bytes: &[u8]) -> Option<&[u32]> {
    // SAFETY: every bit pattern is a `u32`.
    unsafe { cast_slice(bytes) }
}

/// Aligned bytes as `count` reals followed by indices.
#[cfg(feature = "std")]
pub(crate) fn split_pools<T: Real>(
    bytes: &mut [u8],
    count: usize,
) -> Option<(&mut [T], &mut [u32])> {
    let (reals, indices) = bytes.split_at_mut_checked(count.checked_mul(size_of::<T>())?)?;
    // SAFETY: every bit pattern is valid for bytes, both reals and `u32`.
    unsafe { Some((reals.align_to_mut().1, indices.align_to_mut().1)) }
}
