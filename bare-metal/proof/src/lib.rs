//! The proof's programs are linked and never run. Their panic handler calls a function that does
//! not exist, so they link only if the optimiser has removed every path to it. They have no
//! allocator either, and Rust builds no program that could allocate without one.
#![no_std]

use core::hint::black_box;
use core::marker::PhantomData;
use thinrank::{Mat, MatMut, Real, Result, factored::Loss, linalg::Operator};

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    unsafe extern "C" {
        safe fn a_panic_is_reachable() -> !;
    }
    a_panic_is_reachable()
}

/// A value of which the compiler knows only the type.
#[inline(always)]
pub fn opaque_value<V>() -> V {
    // SAFETY: this is never run.
    unsafe { black_box(core::ptr::dangling::<V>()).read() }
}

/// Forces the compiler to compute a value, directly into the caller's memory.
#[inline(always)]
pub fn force_evaluation<V>(compute: impl FnOnce() -> V) {
    // SAFETY: this is never run.
    unsafe { opaque_value::<*mut V>().write(compute()) }
}

/// A user's implementation of a trait, whose methods may return any value.
pub struct UserImpl<T>(PhantomData<T>);

impl<T: Real> Loss<T> for UserImpl<T> {
    fn curvature(&self) -> T {
        opaque_value()
    }

    fn evaluate(&mut self, u: Mat<T>, v: Mat<T>, du: MatMut<T>, dv: MatMut<T>) -> Result<T> {
        black_box((u, v, du, dv));
        opaque_value()
    }
}

impl<T: Real> Operator<T> for UserImpl<T> {
    fn shape(&self) -> (usize, usize) {
        opaque_value()
    }

    fn apply(&self, from: Mat<T>, to: MatMut<T>) -> Result<()> {
        black_box((from, to));
        opaque_value()
    }

    fn apply_transposed(&self, from: Mat<T>, to: MatMut<T>) -> Result<()> {
        black_box((from, to));
        opaque_value()
    }
}

impl<V> Iterator for UserImpl<V> {
    type Item = V;

    fn next(&mut self) -> Option<V> {
        opaque_value()
    }
}

impl<V> Clone for UserImpl<V> {
    fn clone(&self) -> Self {
        opaque_value()
    }
}

/// A program that calls the whole interface with this type of real.
#[macro_export]
macro_rules! program {
    ($real:ty) => {
        #[allow(dead_code, reason = "only the generated calls use it")]
        type T = $real;
        include!(concat!(env!("OUT_DIR"), "/calls.rs"));

        #[board::entry]
        fn main() -> ! {
            loop {
                reference_all_entries();
                core::hint::spin_loop();
            }
        }
    };
}
