//! Reproduces tables 1 and 2 of Yu, Gupta and Kolar (2020), and shows linear convergence.
//!
//! `cargo run --release --features std --example gdt_tables`

use thinrank::factored::{self, Step};
use thinrank::host::{self, Matrix, Memory};
use thinrank::linalg::{self, vector::norm};
use thinrank::regression::gdt::{self, Gdt};
use thinrank::regression::{self, reference::Rank};
use thinrank::simulate::regression::Problem;
use thinrank::{Mat, Random, Result, Solver, Status};

const TRIALS: u64 = 50;
const TEST_SAMPLES: usize = 500;
const METHODS: [&str; 4] =
    ["plain GDT", "default, sizes given", "default, nothing given", "oracle"];

/// One draw of a problem.
struct Trial {
    x: Matrix<f64>,
    y: Matrix<f64>,
    u: Matrix<f64>,
    v: Matrix<f64>,
}

impl Trial {
    fn draw(problem: Problem, random: &mut Random) -> Result<Self> {
        let Problem { samples: n, predictors: p, responses: k, rank, .. } = problem;
        let (mut x, mut y) = (Matrix::zeros(n, p)?, Matrix::zeros(n, k)?);
        let (mut u, mut v) = (Matrix::zeros(p, rank)?, Matrix::zeros(k, rank)?);
        problem.generate(random, x.view_mut(), y.view_mut(), u.view_mut(), v.view_mut())?;
        Ok(Self { x, y, u, v })
    }

    /// The coefficients that each of [`METHODS`] finds.
    fn estimates(&self, shape: gdt::Shape) -> Result<[Matrix<f64>; 4]> {
        let (x, y) = (self.x.view(), self.y.view());
        let plain = gdt::Settings { intercept: false, ..Default::default() };
        let unbounded = host::regression_shape(x, y);
        let bounded = regression::Shape {
            max_rank: shape.rank,
            max_rows: shape.active_rows,
            max_cols: shape.active_cols,
            ..unbounded
        };
        let default = |shape| {
            let settings = regression::Settings { intercept: false, ..Default::default() };
            host::regress_with(x, y, shape, settings)?.0.coefficients()
        };
        Ok([
            host::regress_gdt(x, y, shape, plain)?.0.coefficients()?,
            default(bounded)?,
            default(unbounded)?,
            self.oracle()?,
        ])
    }

    /// Reduced-rank least squares on the true predictors and responses.
    fn oracle(&self) -> Result<Matrix<f64>> {
        let mask_columns = |a: &Matrix<f64>, factor: &Matrix<f64>| {
            let entry = |i, j| if factor.at(j, 0) == 0.0 { 0.0 } else { a.at(i, j) };
            Matrix::from_fn(a.rows(), a.cols(), entry)
        };
        let (x, y) = (mask_columns(&self.x, &self.u)?, mask_columns(&self.y, &self.v)?);
        Ok(host::regress_reduced_rank(x.view(), y.view(), Rank::AtMost(self.u.cols()), false)?
            .0
            .theta)
    }
}

/// As published, GDT keeps twice as many rows and columns as matter.
fn published_shape(problem: Problem) -> gdt::Shape {
    let Problem { samples, predictors, responses, rank, rows, cols, .. } = problem;
    gdt::Shape {
        samples,
        predictors,
        responses,
        rank,
        active_rows: 2 * rows,
        active_cols: responses.min(2 * cols),
    }
}

fn difference(a: &Matrix<f64>, b: &Matrix<f64>) -> Result<Matrix<f64>> {
    Matrix::from_fn(a.rows(), a.cols(), |i, j| a.at(i, j) - b.at(i, j))
}

fn spectral_norm(a: &Matrix<f64>) -> Result<f64> {
    let mut values = vec![0.0; a.rows().min(a.cols())];
    linalg::svd(
        a,
        None,
        &mut values,
        None,
        Memory::new(linalg::svd_need(a.rows(), a.cols()))?.workspace(),
    )?;
    Ok(values[0])
}

fn count_nonzero_rows(a: &Matrix<f64>) -> f64 {
    a.view().iter_rows().filter(|row| norm(row) > 1e-9).count() as f64
}

fn print_table(title: &str, problem: Problem, published: [f64; 4]) -> Result<()> {
    let mut means = [[0.0; 4]; METHODS.len()];
    for seed in 0..TRIALS {
        let random = &mut Random::new(seed);
        let trial = Trial::draw(problem, random)?;
        let truth = Matrix::product(&trial.u, trial.v.t())?;
        let mut x = Matrix::zeros(TEST_SAMPLES, problem.predictors)?;
        let mut y = Matrix::zeros(TEST_SAMPLES, problem.responses)?;
        problem.draw_samples(random, trial.u.view(), trial.v.view(), x.view_mut(), y.view_mut())?;
        for (means, theta) in means.iter_mut().zip(trial.estimates(published_shape(problem))?) {
            let errors = difference(&Matrix::product(&x, &theta)?, &y)?.into_vec();
            let metrics = [
                spectral_norm(&difference(&theta, &truth)?)? / spectral_norm(&truth)?,
                norm(&errors) / (errors.len() as f64).sqrt(),
                count_nonzero_rows(&theta),
                count_nonzero_rows(&Matrix::from_view(theta.t())?),
            ];
            means
                .iter_mut()
                .zip(metrics)
                .for_each(|(mean, metric)| *mean += metric / TRIALS as f64);
        }
    }
    println!("{title:<32}{:>8}{:>12}{:>7}{:>9}", "error", "prediction", "rows", "columns");
    for (method, [error, prediction, rows, cols]) in
        [("published GDT", published)].into_iter().chain(METHODS.into_iter().zip(means))
    {
        println!("  {method:<30}{error:>8.4}{prediction:>12.3}{rows:>7.1}{cols:>9.1}");
    }
    println!();
    Ok(())
}

/// Balanced copies of two factors.
fn balance_copies(mut u: Matrix<f64>, mut v: Matrix<f64>) -> Result<(Matrix<f64>, Matrix<f64>)> {
    let (mut values, mut memory) =
        (vec![0.0; u.cols()], Memory::new(factored::balance_need(u.cols()))?);
    factored::balance(u.view_mut(), v.view_mut(), &mut values, memory.workspace())?;
    Ok((u, v))
}

/// A factor with its zero rows restored.
fn scatter_rows(kept: Mat<'_, f64>, row_indices: &[u32], rows: usize) -> Result<Matrix<f64>> {
    let find_index = |row: usize| row_indices.binary_search(&(row as u32));
    Matrix::from_fn(rows, kept.cols(), |row, col| {
        find_index(row).map_or(0.0, |index| kept.at(index, col))
    })
}

/// d(Z, Z*) after each iteration with a fixed step.
fn trace_distances(noise: f32) -> Result<Vec<f64>> {
    let problem = Problem { noise, rank: 3, ..Problem::TABLE_2 };
    let (Trial { x, y, u, v }, shape) =
        (Trial::draw(problem, &mut Random::new(1))?, published_shape(problem));
    let (true_u, true_v) = balance_copies(u, v)?;
    let step = Step::Fixed(0.01);
    let settings = gdt::Settings {
        intercept: false,
        step,
        tolerance: 0.0,
        max_iterations: 2000,
        ..Default::default()
    };
    let mut memory = Memory::new(shape.need())?;
    let mut scratch = Memory::new(factored::subspace_distance_need(
        shape.predictors,
        shape.responses,
        shape.rank,
    ))?;
    let mut solver = Gdt::new(x.view(), y.view(), shape, settings, memory.workspace())?;
    let mut distances = Vec::new();
    while solver.step()? == Status::Running {
        if solver.iterations() > 0 {
            let model = solver.model();
            let u = scatter_rows(model.u, model.active_rows, shape.predictors)?;
            let (u, v) =
                balance_copies(u, scatter_rows(model.v, model.active_cols, shape.responses)?)?;
            let truth = (true_u.view(), true_v.view());
            distances.push(factored::subspace_distance(
                (u.view(), v.view()),
                truth,
                scratch.workspace(),
            )?);
        }
    }
    Ok(distances)
}

fn main() -> Result<()> {
    println!(
        "Means of {TRIALS} problems. The error is relative, in the spectral norm; prediction is test RMSE.\n"
    );
    print_table("Table 1: sparse rows", Problem::TABLE_1, [0.0488, 1.1043, 20.0, 50.0])?;
    print_table("Table 2: sparse rows and columns", Problem::TABLE_2, [0.087, 1.062, 20.0, 20.0])?;

    println!("d(Z, Z*) at rank 3 falls by a constant factor until it meets the statistical error.");
    println!("{:>11}{:>12}{:>12}{:>12}", "iteration", "σ = 0.1", "σ = 0.0001", "σ = 0");
    let runs = [trace_distances(0.1)?, trace_distances(1e-4)?, trace_distances(0.0)?];
    for iteration in (0..=1000).step_by(100) {
        let [a, b, c] = runs.each_ref().map(|run| run[iteration.min(run.len() - 1)]);
        println!("{iteration:>11}{a:>12.1e}{b:>12.1e}{c:>12.1e}");
    }
    Ok(())
}
