//! Table 1's regression, with the sizes given.
#![no_std]
#![no_main]

use bench::{exit_emulator, measure_region, report_metric};
use core::hint::black_box;
use thinrank::regression::{Regression, Settings, Shape};
use thinrank::simulate::regression::Problem;
use thinrank::{Mat, MatMut, Need, Random, Result, Solver, Storage, linalg};

const PROBLEM: Problem = Problem::TABLE_1;
const N: usize = PROBLEM.samples;
const P: usize = PROBLEM.predictors;
const K: usize = PROBLEM.responses;
const R: usize = PROBLEM.rank;
const S: usize = PROBLEM.rows;
const SHAPE: Shape = Shape { max_rank: R, max_rows: 2 * S, ..Shape::new(N, P, K) };
const NEED: Need = SHAPE.need();
const SEEDS: u64 = 8;

/// The distance from `theta` to U Vᵀ, which overwrites `theta`.
fn compute_error(mut theta: MatMut<f32>, u: Mat<f32>, v: Mat<f32>) -> Result<f32> {
    linalg::gemm(-1.0, u, v.t(), 1.0, theta.view_mut())?;
    Ok(thinrank::Real::sqrt(linalg::vector::sum_of_squares(theta.view())))
}

/// The error of reduced-rank least squares on the true support.
fn compute_oracle_error(x: Mat<f32>, y: Mat<f32>, u: Mat<f32>, v: Mat<f32>) -> Result<f32> {
    const SVD: Need = linalg::svd_need(S, K);
    let (mut known, mut truth) = ([[0.0; N]; S], [[0.0; R]; S]);
    for (index, row) in (0..P).filter(|&row| u.at(row, 0) != 0.0).enumerate() {
        known[index] = core::array::from_fn(|sample| x.at(sample, row));
        truth[index].copy_from_slice(u.row(row));
    }
    let known = Mat::new(known.as_flattened(), S, N)?;
    let (mut factor, mut fit, mut left, mut right) =
        ([0.0; S * S], [0.0; S * K], [0.0; S * R], [0.0; K * S]);
    let (mut factor, mut fit) = (MatMut::new(&mut factor, S, S)?, MatMut::new(&mut fit, S, K)?);
    let (mut left, mut right) = (MatMut::new(&mut left, S, R)?, MatMut::new(&mut right, K, S)?);
    linalg::gram(known.t(), factor.view_mut())?;
    linalg::cholesky(factor.view_mut())?;
    linalg::multiply(known, y, fit.view_mut())?;
    linalg::solve_upper_transposed(factor.view(), fit.view_mut())?;
    let mut storage = Storage::<f32, { SVD.reals }, { SVD.indices }>::new();
    linalg::svd(&fit, None, &mut [0.0; S], Some(right.view_mut()), storage.workspace())?;
    let right = right.view().block(0..K, 0..R);
    linalg::multiply(&fit, right, left.view_mut())?;
    linalg::solve_upper(factor.view(), left.view_mut())?;
    linalg::multiply(&left, right.t(), fit.view_mut())?;
    compute_error(fit, Mat::new(truth.as_flattened(), S, R)?, v)
}

fn fit(seed: u64) -> Result<()> {
    let (mut x, mut y, mut u, mut v) = ([0.0; N * P], [0.0; N * K], [0.0; P * R], [0.0; K * R]);
    let (mut x, mut y) = (MatMut::new(&mut x, N, P)?, MatMut::new(&mut y, N, K)?);
    let (mut u, mut v) = (MatMut::new(&mut u, P, R)?, MatMut::new(&mut v, K, R)?);
    let random = &mut Random::new(seed);
    PROBLEM.generate(random, x.view_mut(), y.view_mut(), u.view_mut(), v.view_mut())?;

    let mut storage = Storage::<f32, { NEED.reals }, { NEED.indices }>::new();
    let settings = Settings { intercept: false, ..Settings::default() };
    let given = black_box((x.view(), y.view(), SHAPE, settings, storage.workspace()));
    let mut solver =
        measure_region("new", || Regression::new(given.0, given.1, given.2, given.3, given.4))?;
    measure_region("fit", || solver.solve())?;

    let mut theta = [0.0; P * K];
    let mut theta = MatMut::new(&mut theta, P, K)?;
    solver.model().coefficients(theta.view_mut())?;
    report_metric("error", compute_error(theta, u.view(), v.view())?);
    report_metric("oracle", compute_oracle_error(x.view(), y.view(), u.view(), v.view())?);
    report_metric("bytes", (NEED.bytes::<f32>() + size_of_val(&solver)) as f32);
    measure_region("predict", || solver.model().predict(black_box(x.row(0)), &mut [0.0; K]))
}

#[board::entry]
fn main() -> ! {
    (0..SEEDS).try_for_each(fit).unwrap();
    exit_emulator()
}
