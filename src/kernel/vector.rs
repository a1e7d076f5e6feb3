//! BLAS level 1 loops over slices.
//!
//! Each loop has two forms: `name_on(simd, …)` for use inside a [`SimdKernel`], and `name(…)`,
//! which dispatches.

use super::{
    MAX_LANES, Simd, SimdKernel, dispatch, get_common_length, inlined, prefer_cortex_m,
    prevent_unroll,
};
use crate::Real;

/// Vectors per loop iteration: enough to hide the latency of a multiply-add, and on a
/// microcontroller the cost of the branch.
const UNROLL: usize = 4;

/// Folds `step(sum, x, y)` over the vectors of two slices. A partial vector is padded with zeros.
#[inline(always)]
pub(crate) fn fold<T: Real, S: Simd<T>>(
    simd: S,
    (x, y): (&[T], &[T]),
    step: impl Fn(S::Vector, S::Vector, S::Vector) -> S::Vector,
    merge: impl Fn(S::Vector, S::Vector) -> S::Vector,
) -> S::Vector {
    let mut remaining = get_common_length(x, y);
    let (mut x, mut y) = (x.as_ptr(), y.as_ptr());
    let mut sum = simd.zero();
    // SAFETY: both pointers stay valid for `remaining` entries.
    unsafe {
        if remaining >= UNROLL * S::LANES {
            let mut sums = [simd.zero(); UNROLL];
            while remaining >= UNROLL * S::LANES {
                for (i, sum) in sums.iter_mut().enumerate() {
                    *sum =
                        step(*sum, simd.read(x.add(i * S::LANES)), simd.read(y.add(i * S::LANES)));
                }
                (x, y) = (x.add(UNROLL * S::LANES), y.add(UNROLL * S::LANES));
                remaining -= UNROLL * S::LANES;
                prevent_unroll();
            }
            sum = merge(merge(sums[0], sums[1]), merge(sums[2], sums[3]));
        }
        while remaining >= S::LANES {
            sum = step(sum, simd.read(x), simd.read(y));
            (x, y, remaining) = (x.add(S::LANES), y.add(S::LANES), remaining - S::LANES);
            prevent_unroll();
        }
        if remaining > 0 {
            let mask = simd.mask(remaining);
            sum = step(sum, simd.read_masked(x, mask), simd.read_masked(y, mask));
        }
    }
    sum
}

/// Replaces each vector of `y`, and of `x` if `WRITE_X`, by `map(x, y)`. Without `READ_Y`, `y` may
/// be uninitialized, and `map` receives `x` twice.
///
/// # Safety
/// Both pointers are valid for those accesses to `remaining` entries, and are equal or disjoint.
#[inline(always)]
unsafe fn map_raw<T: Real, S: Simd<T>, const WRITE_X: bool, const READ_Y: bool>(
    simd: S,
    (mut x, mut y, mut remaining): (*mut T, *mut T, usize),
    map: impl Fn(S::Vector, S::Vector) -> [S::Vector; 2],
) {
    macro_rules! map_chunks {
        ($count:expr) => {
            while remaining >= $count * S::LANES {
                // All loads come first: consecutive loads are pipelined on a Cortex-M.
                let mut pairs = [[simd.zero(); 2]; $count];
                for (i, pair) in pairs.iter_mut().enumerate() {
                    let first = simd.read(x.add(i * S::LANES));
                    *pair = map(first, if READ_Y { simd.read(y.add(i * S::LANES)) } else { first });
                }
                for (i, pair) in pairs.into_iter().enumerate() {
                    if WRITE_X {
                        simd.write(x.add(i * S::LANES), pair[0]);
                    }
                    simd.write(y.add(i * S::LANES), pair[1]);
                }
                (x, y) = (x.add($count * S::LANES), y.add($count * S::LANES));
                remaining -= $count * S::LANES;
                prevent_unroll();
            }
        };
    }
    // SAFETY: both pointers stay valid for `remaining` entries.
    unsafe {
        map_chunks!(UNROLL);
        map_chunks!(1);
        if remaining > 0 {
            let mask = simd.mask(remaining);
            let first = simd.read_masked(x, mask);
            let pair = map(first, if READ_Y { simd.read_masked(y, mask) } else { first });
            if WRITE_X {
                simd.write_masked(x, mask, pair[0]);
            }
            simd.write_masked(y, mask, pair[1]);
        }
    }
}

/// `y = map(x, y)`, vector by vector.
#[inline(always)]
pub(crate) fn update<T: Real, S: Simd<T>>(
    simd: S,
    x: &[T],
    y: &mut [T],
    map: impl Fn(S::Vector, S::Vector) -> S::Vector,
) {
    let length = get_common_length(x, y);
    let slices = (x.as_ptr().cast_mut(), y.as_mut_ptr(), length);
    // SAFETY: both slices have `length` entries, and `x` is only read.
    unsafe { map_raw::<T, S, false, true>(simd, slices, inlined!(|x, y| [x, map(x, y)])) }
}

/// `[x, y] = map(x, y)`, vector by vector.
#[inline(always)]
fn update_both<T: Real, S: Simd<T>>(
    simd: S,
    x: &mut [T],
    y: &mut [T],
    map: impl Fn(S::Vector, S::Vector) -> [S::Vector; 2],
) {
    let length = get_common_length(x, y);
    // SAFETY: both slices have `length` entries, and are writable.
    unsafe { map_raw::<T, S, true, true>(simd, (x.as_mut_ptr(), y.as_mut_ptr(), length), map) }
}

/// `x = map(x)`, vector by vector.
#[inline(always)]
pub(crate) fn apply<T: Real, S: Simd<T>>(
    simd: S,
    x: &mut [T],
    map: impl Fn(S::Vector) -> S::Vector,
) {
    let (length, x) = (x.len(), x.as_mut_ptr());
    // SAFETY: the slice has `length` entries, and each is read before it is written.
    unsafe { map_raw::<T, S, false, false>(simd, (x, x, length), inlined!(|x, _| [x, map(x)])) }
}

/// `y = factor · x`, where `y` may be uninitialized.
///
/// # Safety
/// `x` is valid for reading `length` entries and `y` for writing them, and they do not overlap.
#[inline(always)]
pub(super) unsafe fn write_scaled<T: Real, S: Simd<T>>(
    simd: S,
    factor: T,
    x: *const T,
    y: *mut T,
    length: usize,
) {
    let scale = inlined!(|x, _| [x, simd.mul(simd.splat(factor), x)]);
    // SAFETY: `x` is only read and `y` only written.
    unsafe { map_raw::<T, S, false, false>(simd, (x.cast_mut(), y, length), scale) }
}

/// The products `x · y`, summed within each lane.
#[inline(always)]
pub(crate) fn dot_lanes<T: Real, S: Simd<T>>(simd: S, x: &[T], y: &[T]) -> S::Vector {
    let step = inlined!(|sum, x, y| simd.mul_add(x, y, sum));
    fold(simd, (x, y), step, inlined!(|a, b| simd.add(a, b)))
}

/// The maximum of the lanes and zero.
#[inline(always)]
pub(crate) fn max_lane<T: Real, S: Simd<T>>(simd: S, vector: S::Vector) -> T {
    let mut lanes = [T::ZERO; MAX_LANES];
    simd.store(&mut lanes, vector);
    lanes.into_iter().take(S::LANES).fold(T::ZERO, |largest, lane| lane.max(largest))
}

/// Without SIMD, `name` is never inlined, and `name_on` calls it unless the loop is `hot`.
macro_rules! loops {
    (@inlined) => { MAX_LANES > 1 };
    (@inlined hot) => { true };
    ($(
        $(#[$doc:meta])*
        $([$hot:ident])?
        fn $name:ident, $name_on:ident($simd:ident, $($argument:ident: $type:ty),+) -> $result:ty $body:block
    )+) => {$(
        #[inline(always)]
        #[allow(dead_code, clippy::needless_lifetimes, reason = "generated for every loop")]
        pub(crate) fn $name_on<'a, T: Real, S: Simd<T>>($simd: S, $($argument: $type),+) -> $result {
            if const { loops!(@inlined $($hot)?) } $body else { $name($($argument),+) }
        }

        $(#[$doc])*
        #[allow(clippy::needless_lifetimes, reason = "the struct `Call` needs a named lifetime")]
        #[cfg_attr(target_os = "none", inline(never))]
        pub fn $name<'a, T: Real>($($argument: $type),+) -> $result {
            struct Call<'a, T> { $($argument: $type),+ }
            impl<T: Real> SimdKernel<T> for Call<'_, T> {
                type Output = $result;
                #[inline(always)]
                fn run<S: Simd<T>>(self, $simd: S) -> $result {
                    let Self { $($argument),+ } = self;
                    $body
                }
            }
            dispatch(Call { $($argument),+ })
        }
    )+};
}

loops! {
    /// The inner product.
    [hot] fn dot, dot_on(simd, x: &'a [T], y: &'a [T]) -> T {
        prefer_cortex_m!(super::cortex_m::vector::dot(x, y));
        simd.sum(dot_lanes(simd, x, y))
    }

    /// The sum of the entries.
    fn sum, sum_on(simd, x: &'a [T]) -> T {
        simd.sum(fold(simd, (x, x), #[inline(always)] |sum, x, _| simd.add(sum, x),
            #[inline(always)] |a, b| simd.add(a, b)))
    }

    /// The largest magnitude, which is infinite if any entry is infinite or NaN.
    fn max_abs, max_abs_on(simd, x: &'a [T]) -> T {
        if const { S::LANES == 1 } {
            // Magnitudes have the order of their bit patterns, which compare without an FPU.
            let bits = x.iter().inspect(|_| prevent_unroll()).map(|entry| entry.abs().to_bit_pattern());
            let max = match size_of::<T>() {
                4 => bits.fold(0, |max, bits| u32::max(max, bits as u32)).into(),
                _ => bits.fold(0, u64::max),
            };
            return T::from_bit_pattern(max.min(T::INFINITY.to_bit_pattern()));
        }
        let infinity = simd.splat(T::INFINITY);
        max_lane(simd, fold(simd, (x, x),
            #[inline(always)] |largest, x, _| simd.max(simd.min(simd.abs(x), infinity), largest),
            #[inline(always)] |a, b| simd.max(a, b)))
    }

    /// `y += factor · x`.
    [hot] fn add_scaled, add_scaled_on(simd, factor: T, x: &'a [T], y: &'a mut [T]) -> () {
        prefer_cortex_m!(super::cortex_m::vector::add_scaled(factor, x, y));
        let factor = simd.splat(factor);
        update(simd, x, y, #[inline(always)] |x, y| simd.mul_add(factor, x, y));
    }

    /// `y = factor · x`.
    fn copy_scaled, copy_scaled_on(simd, factor: T, x: &'a [T], y: &'a mut [T]) -> () {
        let length = get_common_length(x, y);
        // SAFETY: both slices have `length` entries, and `y` is borrowed mutably.
        unsafe { write_scaled(simd, factor, x.as_ptr(), y.as_mut_ptr(), length) }
    }

    /// `x *= factor`.
    fn scale, scale_on(simd, factor: T, x: &'a mut [T]) -> () {
        let factor = simd.splat(factor);
        apply(simd, x, #[inline(always)] |x| simd.mul(factor, x));
    }

    /// Swaps the entries of `x` and `y`.
    fn exchange, swap_on(simd, x: &'a mut [T], y: &'a mut [T]) -> () {
        update_both(simd, x, y, #[inline(always)] |x, y| [y, x]);
    }

    /// The Givens rotation `x, y = cosine · x + sine · y, cosine · y − sine · x`.
    [hot] fn rotate, rotate_on(simd, cosine: T, sine: T, x: &'a mut [T], y: &'a mut [T]) -> () {
        prefer_cortex_m!(super::cortex_m::vector::rotate(cosine, sine, x, y));
        let (cosine, sine) = (simd.splat(cosine), simd.splat(sine));
        update_both(simd, x, y, #[inline(always)] |x, y| {
            [simd.mul_add(sine, y, simd.mul(cosine, x)), simd.neg_mul_add(sine, x, simd.mul(cosine, y))]
        });
    }
}
