//! Tracks a generated array of 32 sensors that drops readings and throws spikes, and sets the
//! error of what it fills in beside that of repeating the last reading.
//!
//! The tracker's memory is one array whose size is known at compile time, as it is on a device.

use thinrank::simulate::sensors::{Conditions, SensorArray};
use thinrank::stream::tracker::{Flag, Settings, Shape, Tracker};
use thinrank::{Need, Storage};

const SHAPE: Shape = Shape { channels: 32, rank: 4 };
const NEED: Need = SHAPE.need();
const FRAMES: usize = 20_000;

/// Squared errors against the truth, in units of each signal's standard deviation.
#[derive(Default)]
struct Errors {
    count: f32,
    tracker: f32,
    last_value: f32,
}

fn main() -> thinrank::Result<()> {
    let mut memory = Storage::<f32, { NEED.reals }, { NEED.indices }>::new();
    let mut tracker = Tracker::new(SHAPE, Settings::default(), memory.workspace())?;

    let conditions = Conditions { spikes: 0.01, spike_height: 40.0, ..Conditions::default() };
    let mut array = SensorArray::new(conditions, 1);
    let (mut truth, mut readings) = ([0.0; SHAPE.channels], [0.0; SHAPE.channels]);
    let (mut last, mut gap) = ([f32::NAN; SHAPE.channels], [0; SHAPE.channels]);
    let [mut dropouts, mut outages] = [Errors::default(), Errors::default()];

    for frame in 0..FRAMES {
        array.next_frame(&mut truth, &mut readings);
        let estimate = tracker.update(&readings)?;

        for (channel, flag) in estimate.flags().enumerate() {
            if flag != Flag::Lost {
                (last[channel], gap[channel]) = (readings[channel], 0);
                continue;
            }
            gap[channel] += 1;
            if frame >= FRAMES / 20 {
                let error =
                    |value: f32| ((value - truth[channel]) / SensorArray::scale(channel)).powi(2);
                let errors = if gap[channel] <= 3 { &mut dropouts } else { &mut outages };
                errors.count += 1.0;
                errors.tracker += error(estimate.values()[channel]);
                errors.last_value += error(last[channel]);
            }
        }
    }

    println!(
        "{FRAMES} frames of {} sensors in °C, Pa, % and V, tracked in {} bytes; {} spikes flagged.",
        SHAPE.channels,
        NEED.bytes::<f32>(),
        tracker.report().outliers
    );
    println!(
        "RMS error against the truth, where the signal is 1 and the noise {}:\n",
        conditions.noise
    );
    println!("{:<22} {:>8} {:>8} {:>11}", "lost readings", "count", "tracker", "last value");
    for (name, Errors { count, tracker, last_value }) in
        [("up to 3 in a row", dropouts), ("deeper in an outage", outages)]
    {
        let (ours, held) = ((tracker / count).sqrt(), (last_value / count).sqrt());
        println!("{name:<22} {count:>8} {ours:>8.3} {held:>11.3}");
    }
    Ok(())
}
