//! The scalar types `f32` and `f64`.

use crate::kernel::Element;
use core::fmt::{Debug, Display, LowerExp};
use core::iter::Sum;
use core::ops::{Add, AddAssign, Div, DivAssign, Mul, MulAssign, Neg, Sub, SubAssign};

/// `f32` or `f64`. Sealed: the kernels exist for these two only.
pub trait Real:
    Element
    + Copy
    + Default
    + PartialOrd
    + Debug
    + Display
    + LowerExp
    + Send
    + Sync
    + Sum
    + Neg<Output = Self>
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Div<Output = Self>
    + AddAssign
    + SubAssign
    + MulAssign
    + DivAssign
    + 'static
{
    /// Zero.
    const ZERO: Self;
    /// One.
    const ONE: Self;
    /// The machine epsilon ε: the distance from one to the next larger number.
    const EPSILON: Self;
    /// The smallest positive number that is not subnormal.
    const MIN_POSITIVE: Self;
    /// The largest finite number.
    const MAX: Self;
    /// Positive infinity.
    const INFINITY: Self;
    /// Not a number, which marks a missing value.
    const NAN: Self;

    /// The nearest value. A literal is converted at compile time.
    fn from_f64(value: f64) -> Self;
    /// The nearest value, without double-precision arithmetic in `f32`.
    fn from_f32(value: f32) -> Self;
    /// The value nearest to a count.
    fn from_usize(count: usize) -> Self;
    /// The same value as `f64`.
    fn to_f64(self) -> f64;
    /// The nearest `f32`.
    fn to_f32(self) -> f32;
    /// Rounds towards zero and saturates; NaN gives zero.
    fn to_usize(self) -> usize;
    /// The IEEE 754 bits, zero-extended to 64 bits.
    fn to_bit_pattern(self) -> u64;
    /// The inverse of [`to_bit_pattern`](Real::to_bit_pattern).
    fn from_bit_pattern(bits: u64) -> Self;
    /// The magnitude.
    fn abs(self) -> Self;
    /// This magnitude with the sign of `sign`.
    fn copysign(self, sign: Self) -> Self;
    /// The correctly rounded square root, in hardware if available.
    fn sqrt(self) -> Self;
    /// The largest integer that is at most this value.
    fn floor(self) -> Self;
    /// The natural logarithm.
    fn ln(self) -> Self;
    /// The exponential.
    fn exp(self) -> Self;
    /// Neither infinite nor NaN.
    fn is_finite(self) -> bool;
    /// Whether this is NaN.
    fn is_nan(self) -> bool;
    /// The largest power of two that is at most this magnitude, kept within the range where
    /// both it and its reciprocal are normal. Scaling by it is exact.
    fn binade(self) -> Self;

    /// The square.
    #[inline(always)]
    fn squared(self) -> Self {
        self * self
    }

    /// The larger value, or `other` if `self` is NaN. It is one comparison; the standard `max`
    /// is a library call on a Cortex-M4F.
    #[inline(always)]
    fn max(self, other: Self) -> Self {
        if self > other { self } else { other }
    }

    /// The smaller value, or `other` if `self` is NaN.
    #[inline(always)]
    fn min(self, other: Self) -> Self {
        if self < other { self } else { other }
    }
}

macro_rules! real {
    ($type:ident, $bits:ident, $floor:ident, $ln:ident, $exp:ident) => {
        impl Real for $type {
            const ZERO: Self = 0.0;
            const ONE: Self = 1.0;
            const EPSILON: Self = $type::EPSILON;
            const MIN_POSITIVE: Self = $type::MIN_POSITIVE;
            const MAX: Self = $type::MAX;
            const INFINITY: Self = $type::INFINITY;
            const NAN: Self = $type::NAN;

            #[inline(always)]
            fn from_f64(value: f64) -> Self {
                value as Self
            }
            #[inline(always)]
            fn from_f32(value: f32) -> Self {
                value as Self
            }
            #[inline(always)]
            fn from_usize(count: usize) -> Self {
                count as Self
            }
            #[inline(always)]
            fn to_f64(self) -> f64 {
                self as f64
            }
            #[inline(always)]
            fn to_f32(self) -> f32 {
                self as f32
            }
            #[inline(always)]
            fn to_usize(self) -> usize {
                self as usize
            }
            #[inline(always)]
            fn to_bit_pattern(self) -> u64 {
                self.to_bits() as u64
            }
            #[inline(always)]
            fn from_bit_pattern(bits: u64) -> Self {
                Self::from_bits(bits as $bits)
            }
            #[inline(always)]
            fn abs(self) -> Self {
                $type::abs(self)
            }
            #[inline(always)]
            fn copysign(self, sign: Self) -> Self {
                $type::copysign(self, sign)
            }
            #[inline(always)]
            fn sqrt(self) -> Self {
                Element::square_root(self)
            }
            #[inline]
            fn floor(self) -> Self {
                libm::$floor(self)
            }
            #[inline]
            fn ln(self) -> Self {
                libm::$ln(self)
            }
            #[inline]
            fn exp(self) -> Self {
                libm::$exp(self)
            }
            #[inline(always)]
            fn is_finite(self) -> bool {
                $type::is_finite(self)
            }
            #[inline(always)]
            fn is_nan(self) -> bool {
                $type::is_nan(self)
            }
            #[inline]
            fn binade(self) -> Self {
                const LOWEST: $bits = $type::MIN_POSITIVE.to_bits();
                const HIGHEST: $bits = (1.0 / $type::MIN_POSITIVE).to_bits();
                let exponent = self.to_bits() & $type::INFINITY.to_bits();
                Self::from_bits(exponent.clamp(LOWEST, HIGHEST))
            }
        }
    };
}

real!(f32, u32, floorf, logf, expf);
real!(f64, u64, floor, log, exp);
