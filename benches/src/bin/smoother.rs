//! The offline smoother in `f32` on long and on wide logs: time, memory and error.
//!
//! `cargo run --release --bin smoother`

use std::time::Instant;
use thinrank::host::{self, Matrix};
use thinrank::stream::smoother::{Settings, Shape};
use thinrank::{Random, Result};

const NOISE_STD: f32 = 0.1;
const LOST_FRACTION: f32 = 0.2;

/// Unit-variance mixtures of `rank` autoregressive factors, plus noise.
fn generate_readings(shape: Shape, rank: usize, random: &mut Random) -> Result<Matrix<f32>> {
    let scale = (rank as f32).sqrt().recip();
    let loadings = Matrix::from_fn(rank, shape.channels, |_, _| scale * random.normal::<f32>())?;
    let mut state = vec![0.0; rank];
    let factors = Matrix::from_fn(shape.rows, rank, |_, factor| {
        state[factor] = 0.98 * state[factor] + 0.2 * random.normal::<f32>();
        state[factor]
    })?;
    let mut readings = Matrix::product(&factors, &loadings)?;
    readings.as_mut_slice().iter_mut().for_each(|x| *x += NOISE_STD * random.normal::<f32>());
    Ok(readings)
}

fn main() -> Result<()> {
    println!("     rows  channels  seconds  µs per cell  workspace MB  error / noise");
    for (rows, channels, rank) in [(100_000, 16, 4), (1_000_000, 16, 4), (10_000, 1000, 10)] {
        let (shape, mut random) = (Shape::new(rows, channels), Random::new(1));
        let readings = generate_readings(shape, rank, &mut random)?;
        let log = Matrix::from_fn(rows, channels, |row, channel| {
            if random.sample_bernoulli(LOST_FRACTION) {
                f32::NAN
            } else {
                readings.at(row, channel)
            }
        })?;
        let mut settings = Settings::default();
        settings.standard_errors = false;
        let start_time = Instant::now();
        let smoothed = host::smooth(log.view(), settings)?;
        let seconds = start_time.elapsed().as_secs_f64();

        let pairs = smoothed.values.as_slice().iter().zip(readings.as_slice());
        let squared_error: f64 = pairs.map(|(a, b)| f64::from(a - b).powi(2)).sum();
        let lost_count = log.as_slice().iter().filter(|x| x.is_nan()).count();
        println!(
            "{rows:9} {channels:9} {seconds:8.1} {:12.2} {:13.0} {:14.2}",
            seconds * 1e6 / (rows * channels) as f64,
            shape.need().bytes::<f32>() as f64 / 1e6,
            (squared_error / lost_count as f64).sqrt() / f64::from(NOISE_STD)
        );
    }
    Ok(())
}
