//! NEON on AArch64. This file is only compiled where the target guarantees it.

use super::Simd;
use super::simd::{arithmetic_methods, simd_methods};
use core::arch::aarch64::*;
use core::mem::transmute;

#[derive(Clone, Copy)]
pub(super) struct Neon;

macro_rules! neon {
    ($real:ty, $v:ty, $lanes:literal, $weights:expr; $splat:ident $read:ident $write:ident
     $add:ident $sub:ident $mul:ident $div:ident $sqrt:ident $fma:ident $fms:ident $abs:ident
     $less:ident $select:ident $sum:ident $zip1:ident $zip2:ident $and:ident $sum_bits:ident) => {
        impl Simd<$real> for Neon {
            type Vector = $v;
            type Mask = usize;
            const LANES: usize = $lanes;
            const REGISTERS: usize = 32;

            #[inline(never)]
            fn outline<R>(self, work: impl FnOnce() -> R) -> R {
                work()
            }

            arithmetic_methods!($real: $splat $read $write $add $sub $mul $div $sqrt);
            simd_methods! {
                [fn] mask(count: usize) -> usize = count;
                [unsafe fn] read_masked(from: *const $real, count: usize) -> $v = {
                    if count >= $lanes {
                        return $read(from);
                    }
                    let lanes: [$real; $lanes] =
                        core::array::from_fn(|i| if i < count { *from.add(i) } else { 0.0 });
                    $read(lanes.as_ptr())
                };
                [unsafe fn] write_masked(to: *mut $real, count: usize, vector: $v) -> () = {
                    let mut lanes = [0.0; $lanes];
                    $write(lanes.as_mut_ptr(), vector);
                    for (i, lane) in lanes.into_iter().enumerate() {
                        if i < count {
                            *to.add(i) = lane;
                        }
                    }
                };
                [fn] mul_add(a: $v, b: $v, c: $v) -> $v = $fma(c, a, b);
                [fn] neg_mul_add(a: $v, b: $v, c: $v) -> $v = $fms(c, a, b);
                [fn] abs(a: $v) -> $v = $abs(a);
                [fn] max(a: $v, b: $v) -> $v = $select($less(b, a), a, b);
                [fn] min(a: $v, b: $v) -> $v = $select($less(a, b), a, b);
                [fn] select_lt(a: $v, b: $v, then: $v, otherwise: $v) -> $v =
                    $select($less(a, b), then, otherwise);
                [fn] mask_lt(a: $v, b: $v) -> u32 = $sum_bits($and($less(a, b), $weights)) as u32;
                [fn] sum(a: $v) -> $real = $sum(a);
                [fn] shuffle_xor(a: $v, bits: usize) -> $v = {
                    let bytes = vld1q_u8([0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15].as_ptr());
                    let order = veorq_u8(bytes, vdupq_n_u8((bits * size_of::<$real>()) as u8));
                    transmute::<uint8x16_t, $v>(vqtbl1q_u8(transmute::<$v, uint8x16_t>(a), order))
                };
                [fn] zip(a: $v, b: $v) -> [$v; 2] = [$zip1(a, b), $zip2(a, b)];
            }
        }
    };
}

neon!(f32, float32x4_t, 4, vld1q_u32([1, 2, 4, 8].as_ptr()); vdupq_n_f32 vld1q_f32 vst1q_f32
    vaddq_f32 vsubq_f32 vmulq_f32 vdivq_f32 vsqrtq_f32 vfmaq_f32 vfmsq_f32 vabsq_f32
    vcltq_f32 vbslq_f32 vaddvq_f32 vzip1q_f32 vzip2q_f32 vandq_u32 vaddvq_u32);
neon!(f64, float64x2_t, 2, vld1q_u64([1, 2].as_ptr()); vdupq_n_f64 vld1q_f64 vst1q_f64
    vaddq_f64 vsubq_f64 vmulq_f64 vdivq_f64 vsqrtq_f64 vfmaq_f64 vfmsq_f64 vabsq_f64
    vcltq_f64 vbslq_f64 vaddvq_f64 vzip1q_f64 vzip2q_f64 vandq_u64 vaddvq_u64);
