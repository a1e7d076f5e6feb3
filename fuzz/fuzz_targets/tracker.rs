//! Any sequence of operations preserves accepted readings, and leaves the results finite for every
//! channel that has had a reading. A replica that is saved and restored along the way agrees bit for
//! bit, and calls that return an error change nothing.
#![no_main]

use arbitrary::Arbitrary;
use libfuzzer_sys::fuzz_target;
use thinrank::host::{Matrix, Memory};
use thinrank::simulate::sensors::{Conditions, SensorArray};
use thinrank::stream::tracker::{FaultMonitor, FixedLagSmoother, Flag, Settings, Shape, Tracker};
use thinrank::{Backend, Workspace};

#[derive(Arbitrary, Debug)]
enum Operation {
    /// Simulated frames, times a gain and plus an offset, with some channels masked out.
    Run {
        frame_count: u8,
        gain: f32,
        offset: f32,
        missing_mask: u32,
    },
    /// One frame, given several times.
    Repeat {
        readings: [f32; 4],
        frame_count: u8,
    },
    WrongLength(u8),
    Restore,
    Corrupt {
        index: u16,
        bit: u8,
    },
    PopOutlier,
    Advance(u64),
    Forecast(u8),
    ResetChannel(u8),
    PopSmoothed,
}

#[derive(Arbitrary, Debug)]
struct Case {
    channels: u8,
    rank: u8,
    backend: u8,
    memory: u8,
    lag: u8,
    replaces_values: bool,
    operations: Vec<Operation>,
}

fn save_checkpoint(tracker: &Tracker<f32>) -> Vec<u8> {
    let mut bytes = vec![0; tracker.saved_len(&[])];
    tracker.save(&[], &mut bytes).unwrap();
    bytes
}

fn to_bits(values: &[f32]) -> Vec<u32> {
    values.iter().map(|value| value.to_bits()).collect()
}

/// A value is finite, or NaN with an infinite standard error before the channel's first reading.
#[track_caller]
fn assert_valid(values: &[f32], standard_errors: &[f32]) {
    for (&value, &error) in values.iter().zip(standard_errors) {
        let is_unobserved = value.is_nan() && error == f32::INFINITY;
        assert!(is_unobserved || value.is_finite() && error >= 0.0, "{value} ± {error}");
    }
}

/// All the state but the replica, whose workspace is reused on each restore.
struct Harness<'a> {
    tracker: Tracker<'a, f32>,
    smoother: FixedLagSmoother<'a, f32>,
    monitor: FaultMonitor<'a, f32>,
    /// A separate tracker, because the monitor changes the one that it updates.
    monitored_tracker: Tracker<'a, f32>,
    has_reading: Vec<bool>,
}

impl Harness<'_> {
    fn process_frame(&mut self, replica: &mut Tracker<f32>, frame: &[f32], missing_mask: u32) {
        let present: Vec<bool> = (0..frame.len()).map(|j| missing_mask >> j & 1 == 0).collect();
        let readings: Vec<f32> =
            (0..frame.len()).map(|j| if present[j] { frame[j] } else { f32::NAN }).collect();
        let estimate = self.tracker.update_masked(frame, &present).unwrap();
        let expected = replica.update(&readings).unwrap();
        assert_eq!(to_bits(estimate.values()), to_bits(expected.values()));
        assert_eq!(to_bits(estimate.standard_errors()), to_bits(expected.standard_errors()));
        assert_valid(estimate.values(), estimate.standard_errors());
        for (channel, flag) in estimate.flags().enumerate() {
            let (value, reading) = (estimate.values()[channel], readings[channel]);
            self.has_reading[channel] |= flag == Flag::Accepted;
            assert_eq!(value.is_finite(), self.has_reading[channel]);
            assert_eq!(flag == Flag::Lost, reading.is_nan());
            assert!(matches!(flag, Flag::Lost | Flag::Outlier) || value == reading);
        }
        if let Some(smoothed) = self.smoother.push(&self.tracker).unwrap() {
            assert_valid(smoothed.values(), smoothed.standard_errors());
        }
        let monitored = self.monitor.update(&mut self.monitored_tracker, &readings).unwrap();
        assert_valid(monitored.values(), monitored.standard_errors());
        for (channel, flag) in monitored.flags().enumerate() {
            assert!(flag != Flag::Accepted || monitored.values()[channel] == readings[channel]);
        }
        let is_fault = |flag| matches!(flag, Flag::Stuck | Flag::Drift | Flag::Noisy);
        assert!(self.monitor.faults().all(|(_, flag)| is_fault(flag)));
    }
}

fn check_case(case: &Case) {
    let shape = Shape { channels: 1 + case.channels as usize % 20, rank: case.rank as usize % 7 };
    let settings = Settings { memory: 25.0 + f32::from(case.memory), ..Settings::default() };
    let lag = usize::from(case.lag % 8);
    let (monitor_need, smoother_need) =
        (FaultMonitor::<f32>::need(shape), FixedLagSmoother::<f32>::need(shape, lag));
    let mut memories = [shape.need(), shape.need(), shape.need(), monitor_need, smoother_need]
        .map(|need| Memory::new(need).unwrap());
    let [tracker_memory, monitored_memory, forecast_memory, monitor_memory, smoother_memory] =
        &mut memories;
    let mut harness = Harness {
        tracker: Tracker::new(shape, settings, tracker_memory.workspace()).unwrap(),
        smoother: FixedLagSmoother::new(shape, lag, smoother_memory.workspace()).unwrap(),
        monitor: FaultMonitor::new(shape, monitor_memory.workspace()).unwrap(),
        monitored_tracker: Tracker::new(shape, settings, monitored_memory.workspace()).unwrap(),
        has_reading: vec![false; shape.channels],
    };
    harness.monitor.set_replacement(case.replaces_values);
    let mut dirty = vec![f32::NAN; shape.need().reals];
    let mut replica = Tracker::new(shape, settings, Workspace::new(&mut dirty, &mut [])).unwrap();
    let mut array = SensorArray::new(Conditions::default(), 1);
    let [mut truth, mut frame, mut forecast] = [(); 3].map(|()| vec![0.0; shape.channels]);
    for operation in case.operations.iter().take(16) {
        match *operation {
            Operation::Run { frame_count, gain, offset, missing_mask } => {
                // Long enough for a few runs to pass the monitor's warm-up.
                for _ in 0..frame_count {
                    array.next_frame(&mut truth, &mut frame);
                    frame.iter_mut().for_each(|reading| *reading = *reading * gain + offset);
                    harness.process_frame(&mut replica, &frame, missing_mask);
                }
            }
            Operation::Repeat { readings, frame_count } => {
                frame.iter_mut().zip(readings.iter().cycle()).for_each(|(to, from)| *to = *from);
                (0..=frame_count % 96).for_each(|_| harness.process_frame(&mut replica, &frame, 0));
            }
            Operation::WrongLength(excess) => {
                let frame = vec![1.0; shape.channels + 1 + excess as usize];
                assert!(replica.update(&frame).is_err());
                assert!(harness.monitor.update(&mut harness.monitored_tracker, &frame).is_err());
            }
            Operation::Restore => {
                let bytes = save_checkpoint(&replica);
                dirty.fill(f32::NAN);
                replica = Tracker::restore(&bytes, Workspace::new(&mut dirty, &mut [])).unwrap();
            }
            Operation::Corrupt { index, bit } => {
                let mut bytes = save_checkpoint(&replica);
                let index = index as usize % bytes.len();
                bytes[index] ^= 1 << (bit % 8);
                assert!(Shape::from_checkpoint::<f32>(&bytes).is_err());
            }
            Operation::PopOutlier => {
                assert_eq!(harness.tracker.pop_outlier(), replica.pop_outlier());
            }
            Operation::Advance(frame_count) => {
                harness.tracker.advance(frame_count);
                harness.monitored_tracker.advance(frame_count);
                replica.advance(frame_count);
            }
            Operation::Forecast(horizon) => {
                let horizon = usize::from(horizon % 16);
                let mut values = Matrix::zeros(horizon, shape.channels).unwrap();
                let (mut errors, workspace) = (values.clone(), forecast_memory.workspace());
                replica.forecast_frames(values.view_mut(), errors.view_mut(), workspace).unwrap();
                for row in 0..horizon {
                    assert_valid(values.view().row(row), errors.view().row(row));
                }
            }
            Operation::ResetChannel(channel) => {
                let channel = usize::from(channel);
                assert_eq!(
                    harness.monitor.reset_channel(channel).is_ok(),
                    channel < shape.channels
                );
                assert!(harness.monitor.faults().all(|(faulty, _)| faulty != channel));
            }
            Operation::PopSmoothed => {
                if let Some(smoothed) = harness.smoother.pop(&harness.tracker) {
                    assert_valid(smoothed.values(), smoothed.standard_errors());
                }
            }
        }
        harness.tracker.forecast(&mut forecast).unwrap();
        assert!(forecast.iter().map(|value| value.is_finite()).eq(harness.has_reading.clone()));
    }
    assert_eq!(harness.tracker.report(), replica.report());
}

fuzz_target!(|case: Case| {
    Backend::ALL[case.backend as usize % Backend::ALL.len()].scope(|| check_case(&case));
});
