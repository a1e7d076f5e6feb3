//! The experiment of Chen, Chi, Fan, Ma and Yan (2020): n = 1000, r = 5, p = 0.2 and λ = 5σ√(np).
//!
//! The convex and the nonconvex estimates have the same errors, which grow in proportion to the
//! noise, and they are far nearer to each other than to the truth. The default solver, with
//! no settings, removes the bias that this λ leaves.

use thinrank::completion::{Fit, Settings};
use thinrank::factored::Step;
use thinrank::host::{CompletionMethod, CompletionOptions, Matrix, Memory, with_completion};
use thinrank::linalg::vector::{max_abs, norm};
use thinrank::linalg::{Truncation, truncated_svd, truncated_svd_need};
use thinrank::simulate::completion::Problem;
use thinrank::{Random, Result};

const N: usize = 1000;

fn estimate(
    table: &Matrix<f64>,
    method: CompletionMethod<f64>,
    lambda: Option<f64>,
) -> Result<Matrix<f64>> {
    let settings = Settings { lambda, intercept: false, ..Settings::default() };
    let options =
        CompletionOptions { method, rank: lambda.map(|_| 5), settings, ..Default::default() };
    let mut cells = Matrix::zeros(N, N)?;
    let denoise = |fit: &Fit<'_, f64>, _| fit.predict_rows(0, cells.view_mut());
    with_completion(table.view().into(), &options, |_| {}, denoise)??;
    Ok(cells)
}

/// The Frobenius, spectral and entrywise compute_norms.
fn compute_norms(a: &Matrix<f64>) -> Result<[f64; 3]> {
    let (mut u, mut largest, mut v) = (Matrix::zeros(N, 1)?, [0.0], Matrix::zeros(N, 1)?);
    let mut memory = Memory::new(truncated_svd_need(N, N, 1))?;
    let settings = Truncation { tolerance: 1e-4, ..Truncation::default() };
    truncated_svd(
        &a.view(),
        u.view_mut(),
        &mut largest,
        v.view_mut(),
        settings,
        memory.workspace(),
    )?;
    Ok([norm(a.as_slice()), largest[0], max_abs(a.as_slice())])
}

fn main() -> Result<()> {
    println!(
        "{:>6}  {:<22}{:>11}{:>11}{:>11}",
        "σ", "relative to the truth", "Frobenius", "spectral", "entrywise"
    );
    for noise in [1e-6, 1e-5, 1e-4, 1e-3] {
        let problem =
            Problem { rows: N, cols: N, rank: 5, observed_fraction: 0.2, noise, condition: 1.0 };
        let (mut table, mut truth) = (Matrix::zeros(N, N)?, Matrix::zeros(N, N)?);
        let mut memory = Memory::new(problem.need())?;
        problem.generate(
            &mut Random::new(1),
            table.view_mut(),
            Some(truth.view_mut()),
            memory.workspace(),
        )?;

        let lambda = Some(5.0 * f64::from(noise) * (N as f64 * 0.2).sqrt());
        let convex = estimate(&table, CompletionMethod::Convex, lambda)?;
        let nonconvex = estimate(&table, CompletionMethod::GradientDescent(Step::Derived), lambda)?;
        let default = estimate(&table, CompletionMethod::Auto, None)?;
        let truth_norms = compute_norms(&truth)?;
        for (name, a, b) in [
            ("convex error", &convex, &truth),
            ("nonconvex error", &nonconvex, &truth),
            ("convex − nonconvex", &convex, &nonconvex),
            ("default error", &default, &truth),
        ] {
            let distances = compute_norms(&Matrix::from_fn(N, N, |i, j| a.at(i, j) - b.at(i, j))?)?;
            let [frobenius, spectral, entrywise] = [0, 1, 2].map(|k| distances[k] / truth_norms[k]);
            println!(
                "{noise:>6.0e}  {name:<22}{frobenius:>11.2e}{spectral:>11.2e}{entrywise:>11.2e}"
            );
        }
        println!(
            "{noise:>6.0e}  {:<22}{:>11.2e}\n",
            "oracle's error",
            f64::from(problem.oracle_error()) / truth_norms[0]
        );
    }
    Ok(())
}
