//! Every completion solver and what follows a fit, on small, large, tall and wide tables.
//!
//! `cargo run --release --bin completion [NAME...]` runs the tables whose names are given, or all.

use thinrank::completion::{Fit, Settings, fill_row_need};
use thinrank::factored::Step;
use thinrank::host::{self, CompletionMethod, CompletionOptions, Matrix, Memory};
use thinrank::linalg::vector::{add_scaled, norm};
use thinrank::simulate::completion::Problem;
use thinrank::{Backend, Random, Real, Result};
use thinrank_benches::{measure_two_thread_speedup, time_fastest, with_threads};

const BUDGET_SECONDS: f64 = 0.2;

fn measure<T: Real>(name: &str, problem: Problem) -> Result<()> {
    let Problem { rows, cols, rank, observed_fraction, noise, .. } = problem;
    let (mut table, mut truth) = (Matrix::<T>::zeros(rows, cols)?, Matrix::zeros(rows, cols)?);
    let (random, mut memory) = (&mut Random::new(1), Memory::new(problem.need())?);
    problem.generate(random, table.view_mut(), Some(truth.view_mut()), memory.workspace())?;

    let no_intercept = Settings { intercept: false, ..Settings::default() };
    let with_rank =
        CompletionOptions { rank: Some(rank), settings: no_intercept, ..Default::default() };
    let lambda =
        Some(T::from_f32(5.0 * noise * (rows.max(cols) as f32 * observed_fraction).sqrt()));
    let penalized = |method| CompletionOptions {
        method,
        settings: Settings { lambda, ..no_intercept },
        ..with_rank
    };
    let observations = table.view().into();
    let fit = |options| {
        host::with_completion(observations, &options, |_| {}, |_, _| ()).expect("valid data")
    };
    let time = |options| time_fastest(BUDGET_SECONDS, || fit(options));

    let mut cells = Matrix::zeros(rows, cols)?;
    let time_outputs = |fit: &Fit<'_, T>, _| {
        let errors = time_fastest(BUDGET_SECONDS, || {
            host::with_standard_errors(fit, |errors| errors.rows(0, cells.view_mut()))
        });
        let (model, mut row) = (fit.model(), vec![T::ZERO; cols]);
        let mut memory = Memory::new(fill_row_need(cols, rank)).expect("memory for one row");
        let new_rows = time_fastest(BUDGET_SECONDS, || {
            for given in table.view().iter_rows() {
                row.copy_from_slice(given);
                model.fill_row(&mut row, None, memory.workspace()).expect("valid data");
            }
        });
        [errors, time_fastest(BUDGET_SECONDS, || fit.predict_rows(0, cells.view_mut())), new_rows]
    };
    let output_seconds =
        with_threads(1, || host::with_completion(observations, &with_rank, |_| {}, time_outputs))?;
    let fit_seconds = with_threads(1, || {
        let methods = [
            CompletionMethod::Auto,
            CompletionMethod::GradientDescent(Step::Derived),
            CompletionMethod::Convex,
        ];
        let [als, descent, convex] = methods.map(|method| time(penalized(method)));
        let avx2 = Backend::Avx2.scope(|| time(with_rank));
        [time(with_rank), avx2, time(CompletionOptions::default()), als, descent, convex]
    });
    let speedup = measure_two_thread_speedup(2.0, || fit(with_rank));

    add_scaled(-T::ONE, truth.as_slice(), cells.as_mut_slice());
    print!("{name:<8} {}", std::any::type_name::<T>());
    fit_seconds
        .into_iter()
        .chain(output_seconds)
        .for_each(|seconds| print!("{:>10.3}", seconds * 1e3));
    let error = norm(cells.as_slice()).to_f64() / f64::from(problem.oracle_error());
    println!("{speedup:>14}{error:>10.3}");
    Ok(())
}

fn main() -> Result<()> {
    let requested: Vec<String> = std::env::args().skip(1).collect();
    let headers =
        ["rank given", "on AVX2", "default", "with λ", "gd", "convex", "errors", "fill", "predict"];
    print!("{:<12}", "milliseconds");
    headers.iter().chain(&["     2 threads", "/ oracle"]).for_each(|header| print!("{header:>10}"));
    println!();
    for (name, rows, cols, rank, observed_fraction) in [
        ("tiny", 40, 30, 2, 0.5),
        ("small", 200, 200, 3, 0.3),
        ("paper", 1000, 1000, 5, 0.2),
        ("tall", 30_000, 37, 3, 0.5),
        ("wide", 150, 9000, 7, 0.3),
        ("large", 3000, 3000, 17, 0.08),
    ] {
        if requested.is_empty() || requested.iter().any(|requested| requested == name) {
            let noise = 0.02 / (rows as f32 * cols as f32).sqrt();
            let problem = Problem { rows, cols, rank, observed_fraction, noise, condition: 1.0 };
            measure::<f64>(name, problem)?;
            measure::<f32>(name, problem)?;
        }
    }
    Ok(())
}
