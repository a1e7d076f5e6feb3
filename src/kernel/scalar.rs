//! The portable back end, whose vectors have one lane.

use super::Simd;
use super::simd::simd_methods;
use crate::Real;

#[derive(Clone, Copy)]
pub(crate) struct Scalar;

impl<T: Real> Simd<T> for Scalar {
    type Vector = T;
    type Mask = ();
    const LANES: usize = 1;
    const REGISTERS: usize = 32;

    #[inline(never)]
    fn outline<R>(self, work: impl FnOnce() -> R) -> R {
        work()
    }

    simd_methods! {
        [fn] splat(value: T) -> T = value;
        [fn] zero() -> T = T::ZERO;
        [fn] mask(_count: usize) -> () = {};
        [unsafe fn] read(from: *const T) -> T = *from;
        [unsafe fn] write(to: *mut T, value: T) -> () = *to = value;
        // A mask has at least one lane.
        [unsafe fn] read_masked(from: *const T, _mask: ()) -> T = *from;
        [unsafe fn] write_masked(to: *mut T, _mask: (), value: T) -> () = *to = value;
        [fn] add(a: T, b: T) -> T = a + b;
        [fn] sub(a: T, b: T) -> T = a - b;
        [fn] mul(a: T, b: T) -> T = a * b;
        [fn] div(a: T, b: T) -> T = a / b;
        [fn] mul_add(a: T, b: T, c: T) -> T = c + a * b;
        [fn] neg_mul_add(a: T, b: T, c: T) -> T = c - a * b;
        [fn] sqrt(a: T) -> T = a.sqrt();
        [fn] abs(a: T) -> T = a.abs();
        [fn] max(a: T, b: T) -> T = a.max(b);
        [fn] min(a: T, b: T) -> T = a.min(b);
        [fn] select_lt(a: T, b: T, then: T, otherwise: T) -> T = if a < b { then } else { otherwise };
        [fn] mask_lt(a: T, b: T) -> u32 = u32::from(a < b);
        [fn] sum(a: T) -> T = a;
        [fn] shuffle_xor(a: T, _bits: usize) -> T = a;
        [fn] zip(a: T, b: T) -> [T; 2] = [a, b];
    }
}
