//! The offline smoother, against known signals and linear interpolation.

mod accuracy;
mod edge_cases;
mod invalid_input;

use std::f64::consts::TAU;

use thinrank::Random;
use thinrank::host::{self, Matrix, Smoothed};
use thinrank::stream::smoother::Settings;

type Log = Matrix<f64>;

fn generate_log(rows: usize, channels: usize, entry: impl FnMut(usize, usize) -> f64) -> Log {
    Matrix::from_fn(rows, channels, entry).unwrap()
}

/// Unit-variance channels driven by `rank` autoregressive factors.
fn generate_factor_log(rows: usize, channels: usize, rank: usize, seed: u64) -> Log {
    let mut random = Random::new(seed);
    let loadings =
        generate_log(rank, channels, |_, _| random.normal::<f64>() / (rank as f64).sqrt());
    let mut state = vec![0.0; rank];
    let factors = generate_log(rows, rank, |_, factor| {
        state[factor] = 0.98 * state[factor] + 0.2 * random.normal::<f64>();
        state[factor]
    });
    Matrix::product(&factors, &loadings).unwrap()
}

fn compute_tone(row: usize, period: f64, phase: f64) -> f64 {
    (TAU * row as f64 / period + phase).sin()
}

fn map_cells(log: &Log, mut map: impl FnMut(usize, usize, f64) -> f64) -> Log {
    generate_log(log.rows(), log.cols(), |row, channel| map(row, channel, log.at(row, channel)))
}

fn add_noise(log: &Log, std: f64, seed: u64) -> Log {
    let mut random = Random::new(!seed);
    map_cells(log, |_, _, value| value + std * random.normal::<f64>())
}

fn remove_cells(log: &Log, mut is_lost: impl FnMut(usize, usize) -> bool) -> Log {
    map_cells(log, |row, channel, value| if is_lost(row, channel) { f64::NAN } else { value })
}

/// Removes about a fifth of the log, in runs of `length` rows, from each channel or from all.
fn remove_runs(log: &Log, length: usize, is_blackout: bool) -> Log {
    remove_cells(log, |row, channel| {
        let key = row / length * log.cols() + if is_blackout { 0 } else { channel };
        Random::new(key as u64).sample_bernoulli(0.2)
    })
}

fn smooth_log(log: &Log) -> Smoothed<f64> {
    host::smooth(log.view(), Settings::default()).unwrap()
}

fn interpolate_linearly(log: &Log) -> Log {
    map_cells(log, |row, channel, _| {
        let is_known = |&row: &usize| log.at(row, channel).is_finite();
        let (before, after) = ((0..=row).rfind(is_known), (row..log.rows()).find(is_known));
        let (first, last) = (before.or(after).unwrap(), after.or(before).unwrap());
        let fraction = row.saturating_sub(first) as f64 / (last - first).max(1) as f64;
        log.at(first, channel) + fraction * (log.at(last, channel) - log.at(first, channel))
    })
}

/// The mean of `term(index)` over the cells that are missing in `log`.
fn average_over_missing(log: &Log, term: impl Fn(usize) -> f64) -> f64 {
    let missing = || (0..log.as_slice().len()).filter(|&index| log.as_slice()[index].is_nan());
    missing().map(term).sum::<f64>() / missing().count() as f64
}

/// The root-mean-square error over the cells that are missing in `log`.
fn compute_error(estimates: &Log, truth: &Log, log: &Log) -> f64 {
    average_over_missing(log, |index| {
        (estimates.as_slice()[index] - truth.as_slice()[index]).powi(2)
    })
    .sqrt()
}

fn compute_coverage(smoothed: &Smoothed<f64>, truth: &Log, log: &Log) -> f64 {
    let std = smoothed.standard_errors.as_ref().unwrap().as_slice();
    average_over_missing(log, |index| {
        f64::from(
            (smoothed.values.as_slice()[index] - truth.as_slice()[index]).abs()
                <= 1.96 * std[index],
        )
    })
}
