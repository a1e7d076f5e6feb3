//! The tracker at rank 4, with 32 channels and with 8, through ordinary frames and the hardest ones.
#![no_std]
#![no_main]

use bench::{exit_emulator, measure_region, report_metric};
use core::hint::black_box;
use thinrank::simulate::sensors::{Conditions, SensorArray};
use thinrank::stream::tracker::{FaultMonitor, FixedLagSmoother, Settings, Shape, Tracker};
use thinrank::{Need, Result, Storage};

const SHAPE: Shape = Shape { channels: 32, rank: 4 };
const SMALL_SHAPE: Shape = Shape { channels: 8, ..SHAPE };
const LAG: usize = 4;
const NEED: Need = SHAPE.need();
const EXTRA_NEED: Need =
    FaultMonitor::<f32>::need(SHAPE).plus(FixedLagSmoother::<f32>::need(SHAPE, LAG));

/// A name, a number of frames, and the change to a reading given the frame and the channel.
type Episode = (&'static str, usize, fn(f32, usize, usize) -> f32);

const EPISODES: [Episode; 10] = [
    ("frame, first", 40, |reading, _, _| reading),
    ("frame, whole", 20, |reading, _, _| reading),
    (
        "frame",
        20,
        |reading, frame, channel| if (frame * 3 + channel) % 5 == 0 { f32::NAN } else { reading },
    ),
    (
        "frame, spikes",
        10,
        |reading, frame, channel| if frame == channel { reading + 1e4 } else { reading },
    ),
    (
        "frame, every other lost",
        120,
        |reading, frame, _| if frame % 2 == 0 { f32::NAN } else { reading },
    ),
    ("frame, spike after a lost frame", 60, |reading, frame, channel| match frame % 2 {
        0 => f32::NAN,
        _ if frame / 2 == channel => reading + 1e4,
        _ => reading,
    }),
    (
        "frame, all spikes",
        10,
        |reading, frame, _| if frame % 2 == 0 { reading + 1e6 } else { reading },
    ),
    ("frame, all shifted", 10, |reading, _, _| reading + 1e5),
    ("frame, infinite", 2, |_, _, _| f32::INFINITY),
    ("frame, starting again", 24, |reading, frame, _| reading * 1e22 * (1 + frame % 3) as f32),
];

/// A name, and the fractions of readings that are lost and that are spikes.
const MIXTURES: [(&str, f32, f32); 5] = [
    ("frame, half lost", 0.5, 0.0),
    ("frame, a fifth lost and spikes", 0.2, 0.01),
    ("frame, half lost and many spikes", 0.5, 0.1),
    ("frame, most lost and many spikes", 0.85, 0.3),
    ("frame, many spikes", 0.0, 0.1),
];

/// Measures a frame of the large tracker, and its first channels on the small one.
fn measure_frame(name: &str, trackers: &mut [Tracker<f32>; 2], readings: &[f32]) -> Result<()> {
    for (tracker, name) in trackers.iter_mut().zip([name, "small"]) {
        let readings = &readings[..tracker.shape().channels];
        let (tracker, readings) = black_box((tracker, readings));
        measure_region(name, || tracker.update(readings).map(|estimate| _ = black_box(estimate)))?;
    }
    Ok(())
}

fn measure_tracker() -> Result<()> {
    let mut storage = [const { Storage::<f32, { NEED.reals }, { NEED.indices }>::new() }; 2];
    let [large, small] = &mut storage;
    let given = black_box((SHAPE, Settings::default(), large.workspace()));
    let tracker = measure_region("new", || Tracker::new(given.0, given.1, given.2))?;
    report_metric("bytes", NEED.bytes::<f32>() + size_of_val(&tracker));
    report_metric("small bytes", SMALL_SHAPE.need().bytes::<f32>() + size_of_val(&tracker));
    let mut trackers =
        [tracker, Tracker::new(black_box(SMALL_SHAPE), Settings::default(), small.workspace())?];

    let mut array = SensorArray::new(
        Conditions { dropout_probability: 0.0, outages: 0.0, ..Conditions::default() },
        1,
    );
    let (mut truth, mut readings) = ([0.0; SHAPE.channels], [0.0; SHAPE.channels]);
    for (name, frames, corrupt) in EPISODES {
        for frame in 0..frames {
            array.next_frame(&mut truth, &mut readings);
            for (channel, reading) in readings.iter_mut().enumerate() {
                *reading = corrupt(*reading, frame, channel);
            }
            measure_frame(name, &mut trackers, &readings)?;
        }
    }

    let mut trackers = [
        Tracker::new(black_box(SHAPE), Settings::default(), large.workspace())?,
        Tracker::new(black_box(SMALL_SHAPE), Settings::default(), small.workspace())?,
    ];
    for (name, dropout_probability, spikes) in MIXTURES {
        array.conditions = Conditions { dropout_probability, spikes, ..Conditions::default() };
        for _ in 0..120 {
            array.next_frame(&mut truth, &mut readings);
            measure_frame(name, &mut trackers, &readings)?;
        }
    }

    let mut checkpoint = [0; SHAPE.saved_len::<f32>(&[])];
    measure_region("save", || trackers[0].save(black_box(&[]), black_box(&mut checkpoint)))?;
    let given = black_box((&checkpoint[..], large.workspace()));
    measure_additions(&mut measure_region("restore", || Tracker::restore(given.0, given.1))?)
}

/// A frame under the fault monitor, and the fixed-lag smoother's work after it.
fn measure_additions(tracker: &mut Tracker<f32>) -> Result<()> {
    let mut storage = Storage::<f32, { EXTRA_NEED.reals }, { EXTRA_NEED.indices }>::new();
    let (mut workspace, shape) = (storage.workspace(), black_box(SHAPE));
    let mut monitor =
        FaultMonitor::new(shape, workspace.split_off(FaultMonitor::<f32>::need(shape))?)?;
    let mut smoother = FixedLagSmoother::new(shape, black_box(LAG), workspace)?;
    report_metric(
        "monitor bytes",
        FaultMonitor::<f32>::need(SHAPE).bytes::<f32>() + size_of_val(&monitor),
    );
    report_metric(
        "lag bytes",
        FixedLagSmoother::<f32>::need(SHAPE, LAG).bytes::<f32>() + size_of_val(&smoother),
    );

    let mut array = SensorArray::new(Conditions::default(), 2);
    let (mut truth, mut readings) = ([0.0; SHAPE.channels], [0.0; SHAPE.channels]);
    for _ in 0..60 {
        array.next_frame(&mut truth, &mut readings);
        measure_region("monitor", || {
            monitor.update(tracker, black_box(&readings)).map(|estimate| _ = black_box(estimate))
        })?;
        measure_region("lag", || {
            smoother.push(black_box(tracker)).map(|estimate| _ = black_box(estimate))
        })?;
    }
    Ok(())
}

#[board::entry]
fn main() -> ! {
    measure_tracker().unwrap();
    exit_emulator()
}
