//! A simulated sensor driver. It also keeps the ground truth, to score the node's estimates.

use thinrank::Real;
use thinrank::simulate::sensors::{Conditions, SensorArray};

pub const MAX_CHANNELS: usize = 32;
/// The first channels are the regression's predictors: the inexpensive sensors.
pub const PREDICTOR_COUNT: usize = 6;
/// The next channels are its responses: the expensive sensors.
pub const RESPONSE_COUNT: usize = 2;
/// The amplitude of an injected spike, in standard deviations of the signal.
const SPIKE_AMPLITUDE: f32 = 20.0;

pub struct Sensors {
    array: SensorArray,
    channels: usize,
    truth: [f32; MAX_CHANNELS],
    readings: [f32; MAX_CHANNELS],
    spike_channel: Option<usize>,
    /// Bit `i` is set once channel `i` has had a reading.
    observed_mask: u32,
    imputed_count: u32,
    squared_error_sum: f32,
}

impl Sensors {
    pub fn new(channels: usize) -> Self {
        Self {
            array: SensorArray::new(Conditions::default(), 7),
            channels,
            truth: [0.0; MAX_CHANNELS],
            readings: [0.0; MAX_CHANNELS],
            spike_channel: None,
            observed_mask: 0,
            imputed_count: 0,
            squared_error_sum: 0.0,
        }
    }

    pub fn channels(&self) -> usize {
        self.channels
    }

    /// Returns the next frame, with NaN for each missing reading.
    pub fn read_frame(&mut self) -> &[f32] {
        let readings = &mut self.readings[..self.channels];
        self.array.next_frame(&mut self.truth, readings);
        if let Some(channel) = self.spike_channel.take() {
            readings[channel] = self.truth[channel] + SPIKE_AMPLITUDE * SensorArray::scale(channel);
        }
        readings
    }

    /// Replaces the reading of `channel` in the next frame with an outlier.
    pub fn inject_spike(&mut self, channel: usize) {
        self.spike_channel = Some(channel);
    }

    /// The error of `estimate` in the latest frame, in standard deviations of the signal.
    pub fn scaled_error(&self, channel: usize, estimate: f32) -> f32 {
        (estimate - self.truth[channel]) / SensorArray::scale(channel)
    }

    /// Accumulates the errors of `estimates` at the latest frame's missing readings.
    pub fn score_imputations(&mut self, estimates: &[f32]) {
        for (channel, &estimate) in estimates.iter().enumerate() {
            // Before a channel's first reading, the tracker has no information about it.
            if self.readings[channel].is_nan() && self.observed_mask >> channel & 1 == 1 {
                self.imputed_count += 1;
                self.squared_error_sum += self.scaled_error(channel, estimate).squared();
            }
            self.observed_mask |= u32::from(!self.readings[channel].is_nan()) << channel;
        }
    }

    /// The root mean square of the accumulated errors.
    pub fn imputation_rmse(&self) -> f32 {
        Real::sqrt(self.squared_error_sum / self.imputed_count as f32)
    }
}
