//! Matrix completion, through the public interface.

mod accuracy;
mod edge_cases;
mod invariants;
mod penalized;
mod robustness;

use std::ops::ControlFlow;
use thinrank::completion::{Fit, Observations, Report, Settings};
use thinrank::host::{
    CompletionFit, CompletionOptions, Matrix, Memory, fit_completion, with_completion,
    with_standard_errors,
};
use thinrank::simulate::completion::Problem;
use thinrank::{Random, Real};

/// Rank 3, with noise of about a tenth of a cell.
const SMALL: Problem =
    Problem { rows: 120, cols: 90, rank: 3, observed_fraction: 0.4, noise: 0.002, condition: 2.0 };

/// A table with missing values, and its truth.
fn generate_table<T: Real>(problem: Problem, seed: u64) -> (Matrix<T>, Matrix<T>) {
    let [mut table, mut truth] =
        [(); 2].map(|()| Matrix::zeros(problem.rows, problem.cols).unwrap());
    let (mut random, mut memory) = (Random::new(seed), Memory::new(problem.need()).unwrap());
    problem
        .generate(&mut random, table.view_mut(), Some(truth.view_mut()), memory.workspace())
        .unwrap();
    (table, truth)
}

fn map<T: Real>(table: &Matrix<T>, mut entry: impl FnMut(usize, usize, T) -> T) -> Matrix<T> {
    Matrix::from_fn(table.rows(), table.cols(), |i, j| entry(i, j, table.at(i, j))).unwrap()
}

fn distance<T: Real, U: Real>(a: &Matrix<T>, b: &Matrix<U>) -> f64 {
    let differences = a.as_slice().iter().zip(b.as_slice()).map(|(a, b)| a.to_f64() - b.to_f64());
    differences.map(|d| d * d).sum::<f64>().sqrt()
}

fn predict_all<T: Real>(fit: &Fit<'_, T>) -> Matrix<T> {
    let mut cells = Matrix::zeros(fit.shape().rows, fit.shape().cols).unwrap();
    fit.predict_rows(0, cells.view_mut()).unwrap();
    cells
}

fn without_offsets<T: Real>() -> CompletionOptions<'static, T> {
    let settings = Settings { intercept: false, ..Settings::default() };
    CompletionOptions { settings, ..CompletionOptions::default() }
}

struct CompletionResult<T> {
    cells: Matrix<T>,
    errors: Matrix<T>,
    report: Report<T>,
}

impl<T: Real> CompletionResult<T> {
    fn fit<'a>(
        observations: impl Into<Observations<'a, T>>,
        options: &CompletionOptions<'_, T>,
    ) -> Self {
        let read = |fit: &Fit<'_, T>, _| {
            let mut errors = Matrix::zeros(fit.shape().rows, fit.shape().cols).unwrap();
            with_standard_errors(fit, |all| all.rows(0, errors.view_mut())).unwrap().unwrap();
            Self { cells: predict_all(fit), errors, report: fit.report() }
        };
        with_completion(observations.into(), options, |_| {}, read).unwrap()
    }

    fn fit_default(table: &Matrix<T>) -> Self {
        Self::fit(table.view(), &CompletionOptions::default())
    }

    /// The fraction of cells whose 95% interval holds the truth.
    fn coverage(&self, truth: &Matrix<T>) -> f64 {
        let covered = map(truth, |i, j, truth| {
            T::from_f64(f64::from(
                (self.cells.at(i, j) - truth).abs() < T::from_f64(1.96) * self.errors.at(i, j),
            ))
        });
        covered.as_slice().iter().copied().sum::<T>().to_f64() / covered.as_slice().len() as f64
    }
}
