//! The singular value decomposition with both factors.
#![no_std]
#![no_main]

use bench::{
    SVD_SEED_COUNT, exit_emulator, for_each_svd_shape, generate_entries, measure_region,
    report_metric,
};
use core::hint::black_box;
use thinrank::{Mat, MatMut, Need, Result, Storage, linalg};

const MAX_ENTRY_COUNT: usize = 256;
const NEED: Need = linalg::svd_need(32, 16);

/// The largest absolute entry of `a · diag(scales) · bᵀ − expected`.
fn compute_max_error(a: Mat<f32>, b: Mat<f32>, expected: Mat<f32>, scales: &[f32]) -> f32 {
    let mut max_error = 0.0f32;
    for (i, left) in a.iter_rows().enumerate() {
        for (j, right) in b.iter_rows().enumerate() {
            let sum: f32 = left.iter().zip(right).zip(scales).map(|((l, r), s)| l * r * s).sum();
            let error = (sum - expected.at(i, j)).abs();
            max_error = if error.is_nan() { f32::INFINITY } else { max_error.max(error) };
        }
    }
    max_error
}

fn measure_svd(rows: usize, cols: usize) -> Result<()> {
    let mut storage = Storage::<f32, { NEED.reals }, { NEED.indices }>::new();
    let (mut u, mut values, mut v) = ([0.0; MAX_ENTRY_COUNT], [0.0; 16], [0.0; MAX_ENTRY_COUNT]);
    for seed in 0..SVD_SEED_COUNT {
        let a = generate_entries::<MAX_ENTRY_COUNT>(seed);
        let a = Mat::new(&a[..rows * cols], rows, cols)?;
        let mut u = MatMut::new(&mut u[..rows * cols], rows, cols)?;
        let mut v = MatMut::new(&mut v[..cols * cols], cols, cols)?;
        let (left, right) = (Some(u.view_mut()), Some(v.view_mut()));
        let arguments = black_box((a, left, &mut values[..cols], right, storage.workspace()));
        measure_region(format_args!("svd {rows}x{cols}"), || {
            linalg::svd(arguments.0, arguments.1, arguments.2, arguments.3, arguments.4)
        })?;
        report_metric("svd error", compute_max_error(u.view(), v.view(), a, &values));
    }
    Ok(())
}

#[board::entry]
fn main() -> ! {
    macro_rules! measure_shape {
        ($rows:literal, $cols:literal) => {
            measure_svd($rows, $cols).unwrap()
        };
    }
    for_each_svd_shape!(measure_shape);
    exit_emulator()
}
