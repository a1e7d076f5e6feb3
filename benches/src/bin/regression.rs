//! The default regression solver on table 3 of Yu, Gupta and Kolar (2020) and on other shapes, with the time as
//! a multiple of one product XᵀY.
//!
//! `cargo run --release --bin regression [ZETA...]`; give 100 for the table's largest size.

use thinrank::host::{Matrix, regress_with, regression_shape};
use thinrank::regression::{Settings, Shape};
use thinrank::simulate::regression::Problem;
use thinrank::{Random, Real, Result, linalg};
use thinrank_benches::{measure_two_thread_speedup, time_fastest, time_interleaved, with_threads};

fn measure_problem<T: Real>(name: &str, problem: Problem, missing_fraction: f32) -> Result<()> {
    let Problem { samples: n, predictors: p, responses: k, rank, rows, .. } = problem;
    let (mut x, mut y) = (Matrix::<T>::zeros(n, p)?, Matrix::zeros(n, k)?);
    let (mut u, mut v) = (Matrix::zeros(p, rank)?, Matrix::zeros(k, rank)?);
    let random = &mut Random::new(1);
    problem.generate(random, x.view_mut(), y.view_mut(), u.view_mut(), v.view_mut())?;
    let mut theta = Matrix::zeros(p, k)?;
    let complete = y.clone();
    y.as_mut_slice()
        .iter_mut()
        .filter(|_| random.sample_bernoulli(missing_fraction))
        .for_each(|y| *y = T::NAN);

    let free = regression_shape(x.view(), y.view());
    let sized = Shape { max_rank: rank, max_rows: 2 * rows, ..free };
    let settings = Settings { intercept: false, ..Settings::default() };
    let fit = |shape| regress_with(x.view(), y.view(), shape, settings).expect("valid data");
    let [product, given, automatic] = with_threads(1, || {
        let mut product =
            || linalg::multiply(x.t(), &complete, theta.view_mut()).expect("shapes fit");
        time_interleaved(0.4, [&mut product, &mut || drop(fit(sized)), &mut || drop(fit(free))])
    });
    let speedup = measure_two_thread_speedup(2.0, || drop(fit(sized)));

    let model = fit(sized).0;
    let predicting = with_threads(1, || time_fastest(0.05, || model.predict(x.view())));

    let mut theta = model.coefficients()?;
    let size = linalg::vector::norm(theta.as_slice());
    linalg::gemm(-T::ONE, &u, v.t(), T::ONE, theta.view_mut())?;
    println!(
        "{name:<18} {:>4} {:>10.3} {:>9.1} {:>10.3} {:>10.3} {:>13} {:>9.1} {:>8.4}",
        std::any::type_name::<T>(),
        given * 1e3,
        given / product,
        automatic * 1e3,
        predicting * 1e3,
        speedup,
        sized.need().bytes::<T>() as f64 / 1e6,
        linalg::vector::norm(theta.as_slice()) / size,
    );
    Ok(())
}

fn main() -> Result<()> {
    let arguments: Vec<usize> =
        std::env::args().skip(1).filter_map(|zeta| zeta.parse().ok()).collect();
    let zetas = if arguments.is_empty() { &[1, 5, 10, 20][..] } else { &arguments };
    let table_3 = |&zeta| (format!("zeta {zeta}"), Problem::table_3(zeta), 0.0);
    let mut cases: Vec<_> = zetas.iter().map(table_3).collect();
    if arguments.is_empty() {
        let base = Problem { rank: 5, rows: 15, ..Problem::table_3(5) };
        let shaped = |samples, predictors, responses| Problem {
            samples,
            predictors,
            responses,
            cols: responses,
            ..base
        };
        let others = [
            ("tall", shaped(20_000, 60, 7), 0.0),
            ("many predictors", shaped(150, 20_000, 13), 0.0),
            ("many responses", shaped(150, 60, 5000), 0.0),
            ("correlated", Problem { correlation: 0.9, ..base }, 0.0),
            ("gaps", base, 0.2),
        ];
        cases.extend(others.map(|(name, problem, missing)| (name.to_owned(), problem, missing)));
    }
    let header = "  sized ms  products    free ms predict ms     2 threads  space MB    error";
    println!("{:<23} {header}", "problem");
    for (name, problem, missing) in cases {
        measure_problem::<f64>(&name, problem, missing)?;
        measure_problem::<f32>(&name, problem, missing)?;
    }
    Ok(())
}
