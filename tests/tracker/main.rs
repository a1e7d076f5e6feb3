//! The tracker on generated streams: its accuracy, its recovery from faults, and its guarantees.

mod accuracy;
mod faults;
mod guarantees;
mod horizons;
mod recovery;
mod reference;
mod signals;

use thinrank::Real;
use thinrank::host::Memory;
use thinrank::simulate::sensors::{Conditions, SensorArray};
use thinrank::stream::tracker::{Flag, Settings, Shape, Tracker};

/// The shape for a device, and one with the default rank.
const SHAPES: [Shape; 2] = [Shape { channels: 32, rank: 4 }, Shape::new(20)];

/// A tracker for as long as the test runs.
fn create_tracker<T: Real>(shape: Shape) -> Tracker<'static, T> {
    Tracker::new(shape, Settings::default(), allocate_workspace(shape)).unwrap()
}

fn allocate_workspace<T: Real>(shape: Shape) -> thinrank::Workspace<'static, T> {
    Box::leak(Box::new(Memory::new(shape.need()).unwrap())).workspace()
}

/// A tracker on a simulated array.
struct Fixture {
    tracker: Tracker<'static, f32>,
    array: SensorArray,
    last: Vec<f32>,
}

/// The errors at the missing readings of a run, in units of the signal.
#[derive(Debug, Default)]
struct Errors {
    error: f32,
    last_value_error: f32,
    outliers: usize,
}

impl Fixture {
    fn new(shape: Shape, conditions: Conditions, seed: u64) -> Self {
        let last = vec![0.0; shape.channels];
        Self { tracker: create_tracker(shape), array: SensorArray::new(conditions, seed), last }
    }

    fn new_trained(shape: Shape, seed: u64) -> Self {
        let mut fixture = Self::new(shape, Conditions::default(), seed);
        fixture.run(4000);
        fixture
    }

    fn run(&mut self, frames: usize) -> Errors {
        self.run_with(frames, |_, _, value| value)
    }

    /// `change` is given the frame, the channel and a value, and applies to the truth as well.
    fn run_with(&mut self, frames: usize, change: impl Fn(usize, usize, f32) -> f32) -> Errors {
        let (mut truth, mut readings) = (self.last.clone(), self.last.clone());
        let (mut sums, mut count) = (Errors::default(), 0.0);
        for frame in 0..frames {
            self.array.next_frame(&mut truth, &mut readings);
            for (channel, (truth, reading)) in truth.iter_mut().zip(&mut readings).enumerate() {
                *truth = change(frame, channel, *truth);
                *reading =
                    if reading.is_nan() { f32::NAN } else { change(frame, channel, *reading) };
            }
            let estimate = self.tracker.update(&readings).unwrap();
            for (channel, flag) in estimate.flags().enumerate() {
                let value = estimate.values()[channel];
                let standard_error = estimate.standard_errors()[channel];
                assert!(if value.is_nan() {
                    standard_error == f32::INFINITY
                } else {
                    value.is_finite() && standard_error >= 0.0
                });
                let error =
                    |value: f32| ((value - truth[channel]) / SensorArray::scale(channel)).powi(2);
                sums.outliers += usize::from(flag == Flag::Outlier);
                if flag != Flag::Lost {
                    self.last[channel] = readings[channel];
                } else if truth[channel].is_finite() && value.is_finite() {
                    sums.error += error(value);
                    sums.last_value_error += error(self.last[channel]);
                    count += 1.0;
                }
            }
        }
        let rms = |sum: f32| (sum / count).sqrt();
        Errors { error: rms(sums.error), last_value_error: rms(sums.last_value_error), ..sums }
    }
}

/// The readings of a simulated array, a frame to a row.
fn generate_stream(
    channels: usize,
    frames: usize,
    conditions: Conditions,
    seed: u64,
) -> Vec<Vec<f32>> {
    let (mut array, mut truth) = (SensorArray::new(conditions, seed), vec![0.0; channels]);
    let next = |_| {
        let mut readings = vec![0.0; channels];
        array.next_frame(&mut truth, &mut readings);
        readings
    };
    (0..frames).map(next).collect()
}
