//! The default regression solver, its model, and the streaming regression.

mod accuracy;
mod edge_cases;
mod invariance;
mod robustness;
mod stream;

use thinrank::host::{
    Matrix, RegressionModel, regress_reduced_rank, regress_with, regression_shape,
};
use thinrank::regression::reference::Rank;
use thinrank::regression::{Report, Settings, Shape};
use thinrank::simulate::regression::Problem;
use thinrank::{Random, Real};

/// One draw of a problem.
struct Case<T> {
    problem: Problem,
    x: Matrix<T>,
    y: Matrix<T>,
    u: Matrix<T>,
    v: Matrix<T>,
}

impl<T: Real> Case<T> {
    fn new(problem: Problem, seed: u64) -> Self {
        let Problem { samples: n, predictors: p, responses: k, rank: r, .. } = problem;
        let [mut x, mut y, mut u, mut v] =
            [(n, p), (n, k), (p, r), (k, r)].map(|(rows, cols)| Matrix::zeros(rows, cols).unwrap());
        let random = &mut Random::new(seed);
        problem.generate(random, x.view_mut(), y.view_mut(), u.view_mut(), v.view_mut()).unwrap();
        Self { problem, x, y, u, v }
    }

    fn truth(&self) -> Matrix<T> {
        Matrix::product(&self.u, self.v.t()).unwrap()
    }

    fn shape(&self) -> Shape {
        regression_shape(self.x.view(), self.y.view())
    }

    /// The bounds of Yu, Gupta and Kolar (2020): the rank, and twice each sparsity level.
    fn sized(&self) -> Shape {
        let Problem { rank, rows, cols, .. } = self.problem;
        Shape { max_rank: rank, max_rows: 2 * rows, max_cols: 2 * cols, ..self.shape() }
    }

    fn fit(&self, shape: Shape, settings: Settings) -> (RegressionModel<T>, Report<T>) {
        regress_with(self.x.view(), self.y.view(), shape, settings).unwrap()
    }

    fn error(&self, model: &RegressionModel<T>) -> f64 {
        compute_distance(&model.coefficients().unwrap(), &self.truth())
    }

    /// The error of reduced-rank regression on the true support.
    fn oracle_error(&self) -> f64 {
        let (rows, cols) = (find_support(&self.u), find_support(&self.v));
        let (x, y) = (select_columns(&self.x, &rows), select_columns(&self.y, &cols));
        let rank = Rank::AtMost(self.problem.rank);
        let (fit, _) = regress_reduced_rank(x.view(), y.view(), rank, false).unwrap();
        let truth = self.truth();
        let truth = build_matrix(rows.len(), cols.len(), |i, j| {
            truth.at(rows[i] as usize, cols[j] as usize)
        });
        compute_distance(&fit.theta, &truth)
    }
}

fn no_intercept() -> Settings {
    Settings { intercept: false, ..Settings::default() }
}

fn build_matrix<T: Real>(
    rows: usize,
    cols: usize,
    entry: impl FnMut(usize, usize) -> T,
) -> Matrix<T> {
    Matrix::from_fn(rows, cols, entry).unwrap()
}

fn map_entries<T: Real>(a: &Matrix<T>, mut map: impl FnMut(usize, T) -> T) -> Matrix<T> {
    build_matrix(a.rows(), a.cols(), |row, col| map(col, a.at(row, col)))
}

fn select_columns<T: Real>(a: &Matrix<T>, cols: &[u32]) -> Matrix<T> {
    build_matrix(a.rows(), cols.len(), |row, col| a.at(row, cols[col] as usize))
}

fn find_support<T: Real>(factor: &Matrix<T>) -> Vec<u32> {
    (0..factor.rows() as u32).filter(|&row| factor.at(row as usize, 0) != T::ZERO).collect()
}

fn compute_distance<T: Real>(a: &Matrix<T>, b: &Matrix<T>) -> f64 {
    assert_eq!(a.shape(), b.shape());
    let squares = a.as_slice().iter().zip(b.as_slice()).map(|(&a, &b)| (a - b).to_f64().powi(2));
    squares.sum::<f64>().sqrt()
}

fn compute_norm<T: Real>(a: &Matrix<T>) -> f64 {
    compute_distance(a, &map_entries(a, |_, _| T::ZERO))
}
