//! Sparse responses, outliers, change points and intervals, alone and in random mixes.

use thinrank::Random;
use thinrank::host::Memory;
use thinrank::stream::regression::{Report, Settings, Shape, StreamingRegression};

const SENTINEL: f64 = 9999.0;

/// A stream whose responses each depend on two predictors, with a signal of unit variance.
#[derive(Clone, Copy, Debug)]
struct Stream {
    seed: u64,
    predictors: usize,
    responses: usize,
    noise_std: f64,
    /// The lag-one autocorrelation of the predictors.
    autocorrelation: f64,
    length: usize,
    /// The first sample that is scored.
    scored_from: usize,
}

const STREAM: Stream = Stream {
    seed: 1,
    predictors: 12,
    responses: 3,
    noise_std: 0.05,
    autocorrelation: 0.0,
    length: 3000,
    scored_from: 1000,
};

/// One sample, which a test may alter. `readings` are what the fit is given.
struct Sample {
    x: Vec<f64>,
    truth: Vec<f64>,
    readings: Vec<f64>,
}

impl Sample {
    fn shift_response(&mut self, response: usize, shift: f64) {
        self.truth[response] += shift;
        self.readings[response] += shift;
    }
}

/// One response's scores over all scored samples, whether or not it was read there.
#[derive(Clone, Copy, Debug, Default)]
struct Score {
    /// The RMS errors of the fit and of the running mean of the valid readings, over the noise.
    error: f64,
    running_mean_error: f64,
    /// The fraction of clean new readings within 1.96 standard errors.
    coverage: f64,
}

impl Stream {
    fn run(self, mut alter: impl FnMut(usize, &mut Sample)) -> (Vec<Score>, Report) {
        let (p, k, mut random) = (self.predictors, self.responses, Random::new(self.seed));
        let shape = Shape::new(p, k);
        let mut memory = Memory::<f32>::new(shape.need()).unwrap();
        let mut fit =
            StreamingRegression::new(shape, Settings::default(), memory.workspace()).unwrap();
        let mut state: Vec<f64> = (0..p).map(|_| random.normal()).collect();
        let innovation_std = (1.0 - self.autocorrelation.powi(2)).sqrt();
        let (mut scores, mut means) = (vec![Score::default(); k], vec![(0.0, 0.0); k]);
        let (mut predictions, mut stds) = (vec![0.0; k], vec![0.0; k]);
        let weight = 1.0 / (self.length - self.scored_from) as f64;
        let to_f32 = |values: &[f64]| values.iter().map(|&value| value as f32).collect::<Vec<_>>();
        for time in 0..self.length {
            for value in &mut state {
                *value = self.autocorrelation * *value + innovation_std * random.normal::<f64>();
            }
            let signal = |j: usize| 20.0 + 0.8 * state[j % p] - 0.6 * state[(j + 2) % p];
            let truth: Vec<f64> = (0..k).map(signal).collect();
            let noise: Vec<f64> = (0..k).map(|_| self.noise_std * random.normal::<f64>()).collect();
            let readings = truth.iter().zip(&noise).map(|(truth, noise)| truth + noise).collect();
            let mut sample = Sample { x: state.clone(), truth, readings };
            alter(time, &mut sample);
            let x = to_f32(&sample.x);
            fit.model().predict(&x, &mut predictions).unwrap();
            fit.model().predict_std(&fit.uncertainty(), &x, &mut stds).unwrap();
            for (j, (score, (mean, count))) in scores.iter_mut().zip(&mut means).enumerate() {
                let error = f64::from(predictions[j]) - sample.truth[j];
                if time >= self.scored_from && !sample.x.contains(&SENTINEL) {
                    let is_covered = (error - noise[j]).abs() <= 1.96 * f64::from(stds[j]);
                    score.error += weight * error.powi(2);
                    score.running_mean_error += weight * (*mean - sample.truth[j]).powi(2);
                    score.coverage += weight * f64::from(is_covered);
                }
                if sample.readings[j].abs() < SENTINEL {
                    *count += 1.0;
                    *mean += (sample.readings[j] - *mean) / *count;
                }
            }
            fit.update(&x, &to_f32(&sample.readings)).unwrap();
        }
        for score in &mut scores {
            score.error = score.error.sqrt() / self.noise_std;
            score.running_mean_error = score.running_mean_error.sqrt() / self.noise_std;
        }
        (scores, fit.report())
    }

    /// Checks that every response's error is under `max_error` noise standard deviations, and that
    /// its intervals cover about 95%.
    #[track_caller]
    fn check(self, max_error: f64, alter: impl FnMut(usize, &mut Sample)) -> Report {
        let (scores, report) = self.run(alter);
        let is_good =
            |score: &Score| score.error < max_error && (0.9..0.99).contains(&score.coverage);
        assert!(scores.iter().all(is_good), "{self:?}: {scores:#?}");
        report
    }
}

fn keep_every(period: usize, time: usize, reading: &mut f64) {
    *reading = if time.is_multiple_of(period) { *reading } else { f64::NAN };
}

#[test]
fn a_sparse_response_gets_the_fit_to_its_own_samples() {
    for (period, noise_std, max_error) in [(10, 0.005, 0.3), (10, 0.3, 0.3), (40, 0.05, 0.6)] {
        let stream = Stream { noise_std, ..STREAM };
        stream.check(max_error, |time, sample| keep_every(period, time, &mut sample.readings[1]));
    }
    // Its samples need not resemble the others'.
    STREAM.check(0.4, |_, sample| {
        sample.readings[1] = if sample.x[1] > 1.0 { sample.readings[1] } else { f64::NAN };
    });
}

#[test]
fn a_response_that_stops_or_slows_keeps_its_calibration() {
    for period in [100, usize::MAX] {
        STREAM.check(0.25, |time, sample| {
            if time > 800 {
                keep_every(period, time, &mut sample.readings[0]);
            }
        });
    }
}

#[test]
fn sparse_responses_without_a_slot_are_weighted() {
    let stream = Stream { predictors: 48, responses: 5, length: 4000, scored_from: 2500, ..STREAM };
    stream.check(0.7, |time, sample| {
        (1..5).for_each(|j| keep_every(10, time + j, &mut sample.readings[j]));
    });
}

#[test]
fn an_outlier_changes_nothing_wherever_it_falls() {
    for responses in [1, 3] {
        for outlier_time in (0..12).chain([500]) {
            let stream = Stream { responses, length: 700, scored_from: 100, ..STREAM };
            let report = stream.check(0.25, |time, sample| {
                sample.readings[0] =
                    if time == outlier_time { SENTINEL } else { sample.readings[0] };
            });
            assert_eq!(report.change_count, 0);
        }
    }
}

#[test]
fn the_fit_recovers_from_a_stuck_reference_of_any_length() {
    for (responses, stuck_count) in [(1, 1), (3, 1), (3, 3)] {
        for length in (4..40).step_by(3) {
            let stream = Stream { responses, length: 1100, scored_from: 450, ..STREAM };
            stream.check(0.35, |time, sample| {
                if (300..300 + length).contains(&time) {
                    sample.readings[..stuck_count].fill(SENTINEL);
                }
            });
        }
    }
}

#[test]
fn a_wild_predictor_is_not_learned() {
    STREAM.check(0.2, |time, sample| {
        sample.x[0] = if time % 500 == 250 { SENTINEL } else { sample.x[0] }
    });
}

#[test]
fn a_wild_unselected_predictor_can_be_selected_later() {
    Stream { scored_from: 1300, ..STREAM }.check(0.3, |time, sample| {
        sample.shift_response(0, if time >= 1000 { sample.x[9] } else { 0.0 });
        sample.x[9] = if time == 900 { SENTINEL } else { sample.x[9] };
    });
}

#[test]
fn a_step_in_one_response_is_followed_and_is_one_change_point() {
    for (period, scored_from) in [(1, 1080), (10, 1600)] {
        let report = Stream { scored_from, ..STREAM }.check(0.4, |time, sample| {
            sample.shift_response(1, if time >= 1000 { 3.0 } else { 0.0 });
            keep_every(period, time, &mut sample.readings[1]);
        });
        assert_eq!(report.change_count, 1);
    }
}

#[test]
fn the_first_effect_of_an_idle_predictor_is_no_outlier() {
    STREAM.check(0.25, |time, sample| {
        sample.x[9] = f64::from(time > 500 && time % 50 == 0);
        sample.shift_response(0, 5.0 * sample.x[9]);
    });
}

#[test]
fn intervals_cover_from_the_first_samples() {
    let coverages = (0..40).flat_map(|seed| {
        let stream = Stream { seed, length: 40, scored_from: 4, ..STREAM };
        stream.run(|_, _| {}).0.into_iter().map(|score| score.coverage)
    });
    let coverage = coverages.sum::<f64>() / 120.0;
    assert!((0.9..0.99).contains(&coverage), "{coverage}");
}

#[test]
fn random_mixes_beat_the_running_mean_and_keep_their_coverage() {
    let mut coverages = Vec::new();
    for seed in 0..40 {
        let mut random = Random::new(1000 + seed);
        let mut choose = |values: &[f64]| values[random.sample_index(values.len())];
        let stream = Stream {
            seed,
            predictors: choose(&[3.0, 8.0, 16.0]) as usize,
            responses: choose(&[1.0, 2.0, 5.0]) as usize,
            noise_std: choose(&[0.01, 0.1, 1.0]),
            autocorrelation: choose(&[0.0, 0.5, 0.95]),
            length: 3000,
            scored_from: 1500,
        };
        let periods: Vec<_> =
            (0..stream.responses).map(|_| choose(&[1.0, 1.0, 4.0, 15.0])).collect();
        let (dropout_rate, outlier_rate) = (choose(&[0.0, 0.03, 0.3]), choose(&[0.0, 0.002, 0.05]));
        let (outlier_size, step) = (choose(&[SENTINEL, -1e20]), choose(&[0.0, 0.0, 30.0]));
        let (scores, _) = stream.run(|time, sample| {
            sample.shift_response(0, if time >= 400 { step } else { 0.0 });
            for (reading, &period) in sample.readings.iter_mut().zip(&periods) {
                *reading = if random.sample_bernoulli(outlier_rate as f32) {
                    outlier_size
                } else {
                    *reading
                };
                *reading =
                    if random.sample_bernoulli(dropout_rate as f32) { f64::NAN } else { *reading };
                keep_every(period as usize, time, reading);
            }
        });
        for score in scores {
            let is_accurate = score.error < 0.8 && score.error < 0.8 * score.running_mean_error;
            assert!(is_accurate && score.coverage > 0.88, "{stream:?} {periods:?}: {score:?}");
            coverages.push(score.coverage);
        }
    }
    let coverage = coverages.iter().sum::<f64>() / coverages.len() as f64;
    assert!((0.94..0.96).contains(&coverage), "{coverage}");
}
