//! Sensors in different units that measure four latent AR(2) factors, with missing readings.

use crate::{Random, Real};

/// The number of latent factors that all channels depend on.
pub const LATENT_FACTOR_COUNT: usize = 4;

/// Each factor's two AR coefficients, and the standard deviation of the innovation that gives it
/// unit variance. Their periods are about 200, 60 and 20 frames, and none.
const AR2_PARAMETERS: [[f32; 3]; LATENT_FACTOR_COUNT] = [
    [1.959_12, -0.9604, 0.010_06],
    [1.930_31, -0.9409, 0.035_34],
    [1.815_14, -0.9025, 0.129_01],
    [1.6, -0.64, 0.168_66],
];

/// The offsets and scales that channels cycle through: °C, Pa, % and V.
const UNITS: [(f32, f32); 4] = [(21.0, 2.0), (101_325.0, 150.0), (45.0, 6.0), (0.0, 0.002)];

/// The noise and faults of the readings.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Conditions {
    /// The noise's standard deviation, as a fraction of the signal's.
    pub noise: f32,
    /// The probability that a single reading is missing.
    pub dropout_probability: f32,
    /// The fraction of readings that is missing in channel outages.
    pub outages: f32,
    /// The frames in an outage.
    pub outage_frames: u32,
    /// The fraction of readings that are spikes, of either sign.
    pub spikes: f32,
    /// The height of a spike, in standard deviations of the noise.
    pub spike_height: f32,
}

impl Default for Conditions {
    fn default() -> Self {
        Self {
            noise: 0.05,
            dropout_probability: 0.15,
            outages: 0.05,
            outage_frames: 40,
            spikes: 0.0,
            spike_height: 20.0,
        }
    }
}

/// An unbounded stream with a known truth. It needs no memory for its channels, and the same seed
/// gives the same truth and the same noise under any [`Conditions`].
///
/// ```
/// use thinrank::simulate::sensors::{Conditions, SensorArray};
///
/// let mut array = SensorArray::new(Conditions::default(), 7);
/// let (mut truth, mut readings) = ([0.0f32; 32], [0.0; 32]);
/// array.next_frame(&mut truth, &mut readings);
/// assert!((truth[1] - 101_325.0).abs() < 5.0 * SensorArray::scale(1));
/// ```
#[derive(Clone, Debug)]
pub struct SensorArray {
    /// May be changed between frames.
    pub conditions: Conditions,
    seed: u64,
    random: Random,
    /// The last two values of each factor.
    factors: [[f32; 2]; LATENT_FACTOR_COUNT],
    /// Draws the channels that are down, from the same state in each frame of an outage.
    outage_rng: Random,
    outage_remaining: u32,
}

impl SensorArray {
    /// An array whose stream is fixed by `seed`.
    pub const fn new(conditions: Conditions, seed: u64) -> Self {
        let random = Random::new(!seed);
        Self {
            conditions,
            seed,
            random,
            factors: [[0.0; 2]; LATENT_FACTOR_COUNT],
            outage_rng: Random::new(0),
            outage_remaining: 0,
        }
    }

    /// The standard deviation of a channel's signal, in its own units.
    pub const fn scale(channel: usize) -> f32 {
        UNITS[channel % UNITS.len()].1
    }

    /// Writes the next frame: the noiseless values, and the readings with NaN for those missing. The
    /// shorter slice sets the number of channels.
    pub fn next_frame<T: Real>(&mut self, truth: &mut [T], readings: &mut [T]) {
        let Conditions { noise, dropout_probability, outages, outage_frames, spikes, spike_height } =
            self.conditions;
        for ([last, previous], [a, b, innovation_std]) in
            self.factors.iter_mut().zip(AR2_PARAMETERS)
        {
            (*last, *previous) =
                (a * *last + b * *previous + innovation_std * self.random.normal::<f32>(), *last);
        }
        let outage_seed = self.random.next_u32();
        if self.outage_remaining == 0 {
            (self.outage_rng, self.outage_remaining) =
                (Random::new(outage_seed.into()), outage_frames);
        }
        self.outage_remaining = self.outage_remaining.saturating_sub(1);
        let (mut loading_rng, mut outage_rng) = (Random::new(self.seed), self.outage_rng.clone());
        let channels = truth.iter_mut().zip(readings).zip(UNITS.iter().cycle());
        for ((truth, reading), &(offset, scale)) in channels {
            let (mut signal, mut power) = (0.0, f32::MIN_POSITIVE);
            for [factor, _] in self.factors {
                let loading = loading_rng.uniform::<f32>() - 0.5;
                (signal, power) = (signal + loading * factor, power + loading * loading);
            }
            let signal = signal / Real::sqrt(power);
            let mut error: f32 = self.random.normal();
            let draw: f32 = self.random.uniform();
            if draw < spikes {
                error += if draw < 0.5 * spikes { spike_height } else { -spike_height };
            }
            let in_units = |value: f32| T::from_f32(offset) + T::from_f32(scale * value);
            let missing = self.random.sample_bernoulli(dropout_probability)
                | outage_rng.sample_bernoulli(outages);
            *truth = in_units(signal);
            *reading = if missing { T::NAN } else { in_units(signal + noise * error) };
        }
    }
}
