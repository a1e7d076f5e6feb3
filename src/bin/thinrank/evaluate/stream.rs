//! Evaluates an estimator that sees one row at a time.

use thinrank::Real;

use super::masking::{Masker, Pattern};
use super::scores::{Horizon, Scores};

/// One masking pattern on a stream, in bounded memory. It needs its own estimator: pass that the
/// result of [`Trial::mask`], and pass its estimates to [`Trial::score`].
pub struct Trial {
    pub scores: Scores,
    masker: Masker,
    truth: Vec<f64>,
    masked: Vec<f64>,
    baselines: Vec<Baselines>,
}

/// The state of one channel's baseline estimators.
#[derive(Clone)]
struct Baselines {
    last_value: f64,
    mean: f64,
    count: f64,
    /// The number of rows since `last_value`.
    elapsed_rows: f64,
    /// The masked readings since then, which interpolation can only estimate at the next reading.
    pending: Vec<MaskedReading>,
}

#[derive(Clone)]
struct MaskedReading {
    elapsed_rows: f64,
    truth: f64,
    estimate: f64,
    std: f64,
}

impl Trial {
    pub fn new(pattern: Pattern, width: usize) -> Self {
        let masker = Masker::new(pattern, width, None);
        let scores = Scores::new(pattern, masker.describe(), Horizon::Past, width);
        let baselines = vec![
            Baselines {
                last_value: f64::NAN,
                mean: 0.0,
                count: 0.0,
                elapsed_rows: 0.0,
                pending: Vec::new()
            };
            width
        ];
        Self { scores, masker, truth: vec![0.0; width], masked: vec![0.0; width], baselines }
    }

    /// The frame with some of its readings set to NaN.
    pub fn mask(&mut self, frame: &[f64]) -> &[f64] {
        self.truth.copy_from_slice(frame);
        self.masked.copy_from_slice(frame);
        self.masker.mask_row(&mut self.masked);
        &self.masked
    }

    /// Scores the estimates and standard errors for the last masked frame.
    pub fn score<T: Real>(&mut self, estimates: &[T], std: &[T]) {
        for (channel, baselines) in self.baselines.iter_mut().enumerate() {
            let truth = self.truth[channel];
            baselines.elapsed_rows += 1.0;
            if self.masked[channel].is_finite() {
                let Baselines { last_value, mean, elapsed_rows, .. } = *baselines;
                for reading in baselines.pending.drain(..) {
                    let interpolated =
                        last_value + (truth - last_value) * reading.elapsed_rows / elapsed_rows;
                    let all = [reading.estimate, last_value, interpolated, mean];
                    self.scores.add(channel, reading.truth, all, reading.std);
                }
                baselines.count += 1.0;
                baselines.mean += (truth - mean) / baselines.count;
                (baselines.last_value, baselines.elapsed_rows) = (truth, 0.0);
            } else if truth.is_finite() {
                let (estimate, std) = (estimates[channel].to_f64(), std[channel].to_f64());
                baselines.pending.push(MaskedReading {
                    elapsed_rows: baselines.elapsed_rows,
                    truth,
                    estimate,
                    std,
                });
            }
        }
    }
}
