//! The streaming regression in `f32`: its speed and error beside recursive least squares, how soon
//! it finds a changed support, and a soak.
//!
//! `cargo run --release --bin regression_stream [MILLIONS]`; the soak runs 100 million by default.

use std::time::Instant;
use thinrank::host::{Matrix, Memory};
use thinrank::linalg::vector::{add_scaled, dot, norm, scale};
use thinrank::simulate::regression::Problem;
use thinrank::stream::regression::{Settings, Shape, StreamingRegression};
use thinrank::{Random, Result, linalg};

/// A truth, and the latest block of samples from it.
struct Source {
    problem: Problem,
    random: Random,
    u: Matrix<f32>,
    v: Matrix<f32>,
    x: Matrix<f32>,
    y: Matrix<f32>,
}

impl Source {
    fn new(problem: Problem, seed: u64) -> Result<Self> {
        let Problem { samples: n, predictors: p, responses: k, rank: r, .. } = problem;
        let (mut u, mut v, mut random) =
            (Matrix::zeros(p, r)?, Matrix::zeros(k, r)?, Random::new(seed));
        problem.draw_truth(&mut random, u.view_mut(), v.view_mut())?;
        Ok(Self { problem, random, u, v, x: Matrix::zeros(n, p)?, y: Matrix::zeros(n, k)? })
    }

    fn draw(&mut self) -> Result<impl Iterator<Item = (&[f32], &[f32])> + Clone> {
        let (u, v) = (self.u.view(), self.v.view());
        self.problem.draw_samples(&mut self.random, u, v, self.x.view_mut(), self.y.view_mut())?;
        Ok(self.x.view().iter_rows().zip(self.y.view().iter_rows()))
    }

    fn error(&self, mut theta: Matrix<f32>) -> Result<f32> {
        linalg::gemm(-1.0, &self.u, self.v.t(), 1.0, theta.view_mut())?;
        Ok(norm(theta.as_slice()))
    }

    fn error_of(&self, fit: &StreamingRegression<'_, f32>) -> Result<f32> {
        let mut theta = Matrix::zeros(self.u.rows(), self.v.rows())?;
        fit.model().coefficients(theta.view_mut())?;
        self.error(theta)
    }
}

/// Rls least squares, in `f64` so that rounding does not count against it.
struct Rls {
    inverse: Matrix<f64>,
    theta: Matrix<f64>,
}

impl Rls {
    fn update(&mut self, x: &[f32], y: &[f32], forgetting: f64) {
        let [x, mut error] =
            [x, y].map(|row| row.iter().map(|&v| f64::from(v)).collect::<Vec<_>>());
        let gain: Vec<f64> = self.inverse.view().iter_rows().map(|row| dot(row, &x)).collect();
        let root = (forgetting + dot(&gain, &x)).sqrt();
        let gain: Vec<f64> = gain.iter().map(|gain| gain / root).collect();
        x.iter()
            .zip(self.theta.view().iter_rows())
            .for_each(|(&x, row)| add_scaled(-x, row, &mut error));
        for (row, &row_gain) in gain.iter().enumerate() {
            add_scaled(row_gain / root, &error, self.theta.view_mut().row_mut(row));
            add_scaled(-row_gain, &gain, self.inverse.view_mut().row_mut(row));
        }
        scale(1.0 / forgetting, self.inverse.as_mut_slice());
    }
}

/// Twenty truths of table 1's shape in turn, each for ten memory lengths.
fn compare_with_rls() -> Result<()> {
    let (shape, settings) =
        (Shape { max_rank: 8, max_rows: 20, ..Shape::new(100, 50) }, Settings::default());
    let mut memory = Memory::new(shape.need())?;
    let mut fit = StreamingRegression::new(shape, settings, memory.workspace())?;
    let inverse = Matrix::from_fn(100, 100, |i, j| f64::from(i == j))?;
    let mut peer = Rls { inverse, theta: Matrix::zeros(100, 50)? };
    let (mut errors, mut seconds, mut max_delay) = ([0.0; 2], [0.0; 2], 0);
    for seed in 0..20 {
        let mut source = Source::new(Problem::TABLE_1, seed)?;
        let support: Vec<u32> =
            (0..100).filter(|&row| source.u.at(row as usize, 0) != 0.0).collect();
        let mut detection_delay = usize::MAX;
        for block in 1..=80 {
            let (samples, start) = (source.draw()?, Instant::now());
            samples.clone().try_for_each(|(x, y)| fit.update(x, y))?;
            let middle = Instant::now();
            samples.for_each(|(x, y)| peer.update(x, y, settings.forgetting.into()));
            seconds = [
                seconds[0] + (middle - start).as_secs_f64(),
                seconds[1] + middle.elapsed().as_secs_f64(),
            ];
            if fit.model().active_rows == support {
                detection_delay = detection_delay.min(50 * block);
            }
        }
        max_delay = max_delay.max(detection_delay);
        errors = [errors[0] + source.error_of(&fit)?, errors[1] + source.error(peer.theta.cast())?];
    }
    println!("error of recursive least squares over ours: {:.2}", errors[1] / errors[0]);
    println!("most samples to find a new support exactly: {max_delay} (the memory is 400)");
    println!("microseconds per sample: {:.1}, against {:.1}", seconds[0] / 0.08, seconds[1] / 0.08);
    Ok(())
}

/// A small shape with a large offset and a tenth of the responses missing.
fn soak(millions: usize) -> Result<()> {
    let problem =
        Problem { predictors: 8, responses: 4, rank: 2, rows: 3, cols: 4, ..Problem::TABLE_1 };
    let (mut source, mut dropout_rng) =
        (Source::new(Problem { samples: 1000, ..problem }, 1)?, Random::new(2));
    let shape = Shape::new(8, 4);
    let mut memory = Memory::new(shape.need())?;
    let settings = Settings { samples_per_step: 4, ..Settings::default() };
    let mut fit = StreamingRegression::new(shape, settings, memory.workspace())?;
    for million in 1..=millions {
        let mut error = 0.0;
        for _ in 0..1000 {
            for (x, y) in source.draw()? {
                let read = |col: usize| {
                    if dropout_rng.sample_bernoulli(0.1) { f32::NAN } else { y[col] + 1000.0 }
                };
                fit.update(x, &std::array::from_fn::<_, 4, _>(read))?;
            }
            error += source.error_of(&fit)? / 1000.0;
        }
        assert!(error.is_finite(), "million {million} is not finite");
        if million == 2 || million == millions {
            println!("soak, mean error in million {million}: {error:.4}");
        }
    }
    Ok(())
}

fn main() -> Result<()> {
    compare_with_rls()?;
    soak(std::env::args().nth(1).and_then(|millions| millions.parse().ok()).unwrap_or(100))
}
