//! The gradient loop on two factors, plain GDT, its reference estimators and its applications.

mod algorithm;
mod biclusters;
mod calcium;
mod factored;
mod references;

use thinrank::host::{Matrix, Memory, regress_gdt};
use thinrank::linalg::{self, vector::norm};
use thinrank::regression::gdt::{Settings, Shape};
use thinrank::simulate::regression::Problem;
use thinrank::{Random, Real, Status};

/// X, Y and Θ.
fn draw(problem: Problem, seed: u64) -> [Matrix<f64>; 3] {
    let Problem { samples: n, predictors: p, responses: k, rank, .. } = problem;
    let [mut x, mut y, mut u, mut v] = [(n, p), (n, k), (p, rank), (k, rank)]
        .map(|(rows, cols)| Matrix::zeros(rows, cols).unwrap());
    let random = &mut Random::new(seed);
    problem.generate(random, x.view_mut(), y.view_mut(), u.view_mut(), v.view_mut()).unwrap();
    [x, y, Matrix::product(&u, v.t()).unwrap()]
}

fn map(a: &Matrix<f64>, mut entry: impl FnMut(usize, usize, f64) -> f64) -> Matrix<f64> {
    Matrix::from_fn(a.rows(), a.cols(), |i, j| entry(i, j, a.at(i, j))).unwrap()
}

fn minus(a: &Matrix<f64>, b: &Matrix<f64>) -> Matrix<f64> {
    map(a, |i, j, entry| entry - b.at(i, j))
}

fn relative_gap<T: Real>(a: &Matrix<T>, b: &Matrix<T>) -> f64 {
    norm(minus(&a.cast(), &b.cast()).as_slice()) / norm(b.cast::<f64>().as_slice())
}

fn singular_values(a: &Matrix<f64>) -> Vec<f64> {
    let mut values = vec![0.0; a.rows().min(a.cols())];
    let mut memory = Memory::new(linalg::svd_need(a.rows(), a.cols())).unwrap();
    linalg::svd(a, None, &mut values, None, memory.workspace()).unwrap();
    values
}

/// The coefficients of a fit that must converge.
fn converged<T: Real>(
    x: &Matrix<f64>,
    y: &Matrix<f64>,
    shape: Shape,
    settings: Settings<T>,
) -> Matrix<f64> {
    let (model, report) = regress_gdt(x.cast().view(), y.cast().view(), shape, settings).unwrap();
    assert_eq!(report.status, Status::Converged, "{report:?}");
    model.coefficients().unwrap().cast()
}

const SMALL: Problem = Problem {
    samples: 60,
    predictors: 20,
    responses: 12,
    rank: 2,
    rows: 5,
    cols: 6,
    ..Problem::TABLE_1
};
const SMALL_SHAPE: Shape = Shape { active_rows: 5, active_cols: 6, ..Shape::new(60, 20, 12, 2) };
