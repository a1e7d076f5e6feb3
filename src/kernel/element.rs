//! The entry points of the kernels, per scalar type.

use super::SimdKernel;
use crate::{MatMut, Operand};

/// The supertrait that seals [`Real`](crate::Real). The large kernels are methods here so that they
/// are compiled once, with this crate, and not again in every crate that uses it.
#[doc(hidden)]
pub trait Element: Sized + 'static {
    /// What an out-of-range read of a 4 × 4 tile gives in a release build.
    const ZERO_TILE: &'static [[Self; 4]; 4];
    fn square_root(self) -> Self;
    fn dispatch<K: SimdKernel<Self>>(kernel: K) -> K::Output;
    /// `c = alpha · a · b + beta · c`. A shape mismatch is asserted, or else has no effect.
    fn gemm(alpha: Self, a: &Operand<Self>, b: &Operand<Self>, beta: Self, c: &mut MatMut<Self>);
    /// `to = factor · from`. A shape mismatch is asserted, or else has no effect.
    fn copy_scaled(to: &mut MatMut<Self>, from: &Operand<Self>, factor: Self);
}

/// Runs a kernel on the current back end.
#[inline(always)]
pub(crate) fn dispatch<T: Element, K: SimdKernel<T>>(kernel: K) -> K::Output {
    T::dispatch(kernel)
}

/// [`dispatch`], in a separate stack frame on bare metal, to keep the caller's frame small.
#[cfg_attr(target_os = "none", inline(never))]
#[cfg_attr(not(target_os = "none"), inline(always))]
pub(crate) fn dispatch_noinline<T: Element, K: SimdKernel<T>>(kernel: K) -> K::Output {
    T::dispatch(kernel)
}
