//! Operations on slices. If two slices differ in length, the shorter length is used.

use crate::{Mat, Real};

pub use crate::kernel::vector::{add_scaled, copy_scaled, dot, max_abs, rotate, scale, sum};

/// `to = from`.
#[inline]
pub fn copy<E: Copy>(from: &[E], to: &mut [E]) {
    to.iter_mut().zip(from).for_each(|(to, from)| *to = *from);
}

/// The sum of the squares of all entries.
pub fn sum_of_squares<T: Real>(a: Mat<'_, T>) -> T {
    match a.data().get(..a.rows().saturating_mul(a.cols())) {
        Some(all) if a.stride() == a.cols() => dot(all, all),
        _ => a.iter_rows().map(|row| dot(row, row)).sum(),
    }
}

/// The Euclidean norm, accurate even where the squares would overflow or underflow.
pub fn norm<T: Real>(x: &[T]) -> T {
    let squared_norm = dot(x, x);
    if squared_norm.is_finite() && squared_norm > T::MIN_POSITIVE / T::EPSILON {
        return squared_norm.sqrt();
    }
    let scale_factor = max_abs(x).binade();
    scale_factor * x.iter().map(|&entry| (entry / scale_factor).squared()).sum::<T>().sqrt()
}

// The accessors below assert their bounds in debug builds. Release builds must not panic, so there
// an out-of-range read gives NaN or an empty slice, and an out-of-range write has no effect.

/// `x[index]`.
#[inline(always)]
#[cfg_attr(debug_assertions, track_caller)]
pub(crate) fn at<T: Real>(x: &[T], index: usize) -> T {
    debug_assert!(index < x.len(), "index {index} is out of range for length {}", x.len());
    x.get(index).copied().unwrap_or(T::NAN)
}

/// `x[index]`, for entries that have no NaN.
#[inline(always)]
#[cfg_attr(debug_assertions, track_caller)]
pub(crate) fn get<E: Copy + Default>(x: &[E], index: usize) -> E {
    debug_assert!(index < x.len(), "index {index} is out of range for length {}", x.len());
    x.get(index).copied().unwrap_or_default()
}

/// `x[index] = value`.
#[inline(always)]
#[cfg_attr(debug_assertions, track_caller)]
pub(crate) fn set<E>(x: &mut [E], index: usize, value: E) {
    debug_assert!(index < x.len(), "index {index} is out of range for length {}", x.len());
    if let Some(entry) = x.get_mut(index) {
        *entry = value;
    }
}

/// `x.swap(first, second)`.
#[inline(always)]
#[cfg_attr(debug_assertions, track_caller)]
pub(crate) fn swap<E>(x: &mut [E], first: usize, second: usize) {
    debug_assert!(first.max(second) < x.len(), "indices {first}, {second} for length {}", x.len());
    if let Ok([a, b]) = x.get_disjoint_mut([first, second]) {
        core::mem::swap(a, b);
    }
}

/// `&x[first..]`.
#[inline(always)]
#[cfg_attr(debug_assertions, track_caller)]
pub(crate) fn tail<E>(x: &[E], first: usize) -> &[E] {
    debug_assert!(first <= x.len(), "start {first} is out of range for length {}", x.len());
    x.get(first..).unwrap_or_default()
}

/// `&mut x[first..]`.
#[inline(always)]
#[cfg_attr(debug_assertions, track_caller)]
pub(crate) fn tail_mut<E>(x: &mut [E], first: usize) -> &mut [E] {
    debug_assert!(first <= x.len(), "start {first} is out of range for length {}", x.len());
    x.get_mut(first..).unwrap_or_default()
}

/// `&x[..count]`.
#[inline(always)]
#[cfg_attr(debug_assertions, track_caller)]
pub(crate) fn head<E>(x: &[E], count: usize) -> &[E] {
    debug_assert!(count <= x.len(), "count {count} is out of range for length {}", x.len());
    x.get(..count).unwrap_or(x)
}

/// `&mut x[..count]`.
#[inline(always)]
#[cfg_attr(debug_assertions, track_caller)]
pub(crate) fn head_mut<E>(x: &mut [E], count: usize) -> &mut [E] {
    debug_assert!(count <= x.len(), "count {count} is out of range for length {}", x.len());
    let count = count.min(x.len());
    x.get_mut(..count).unwrap_or_default()
}

/// The index of the first maximum of `x[first..]`, in `x`.
#[cfg_attr(target_os = "none", inline(never))]
#[cfg_attr(not(target_os = "none"), inline)]
pub(crate) fn argmax<T: Real>(x: &[T], first: usize) -> usize {
    let mut best = (first, -T::INFINITY);
    for (index, &entry) in (first..).zip(tail(x, first)) {
        crate::kernel::prevent_unroll();
        if entry > best.1 {
            best = (index, entry);
        }
    }
    best.0
}
