//! Links the SVD for run-time shapes, to measure its flash size.
#![no_std]
#![no_main]

use core::hint::black_box;
use thinrank::{Mat, MatMut, Result, Workspace, linalg};

type Factor<'a> = Option<MatMut<'a, f32>>;

fn compute_svd(
    a: Mat<f32>,
    u: Factor,
    values: &mut [f32],
    v: Factor,
    workspace: Workspace<f32>,
) -> Result<()> {
    linalg::svd(a, u, values, v, workspace)
}

#[board::entry]
fn main() -> ! {
    black_box(compute_svd as *const ());
    bench::exit_emulator()
}
