//! After a fault, the tracker must be as accurate as a control that had none.

use super::*;

/// `fault` lasts `frames` frames, and the tracker then has `recovery_frames` frames to recover.
fn assert_recovers(
    frames: usize,
    recovery_frames: usize,
    fault: impl Fn(usize, usize, f32) -> f32,
) {
    for shape in SHAPES {
        let [mut faulted, mut control] = [(); 2].map(|()| Fixture::new_trained(shape, 8));
        faulted.run_with(frames, &fault);
        assert_no_subnormals(&faulted.tracker);
        control.run(frames);
        let [after, baseline] = [faulted, control].map(|mut fixture| {
            fixture.run(recovery_frames);
            fixture.run(2000)
        });
        assert!(
            after.error < 1.15 * baseline.error,
            "{shape:?} {frames} {recovery_frames} {after:?} {baseline:?}"
        );
        assert!(after.outliers < 10, "{shape:?} {after:?}");
    }
}

/// Subnormal numbers are many times slower on most processors.
fn assert_no_subnormals(tracker: &Tracker<f32>) {
    let mut bytes = vec![0; tracker.saved_len(&[])];
    tracker.save(&[], &mut bytes).unwrap();
    let count = u32::from_le_bytes(bytes[12..16].try_into().unwrap()) as usize;
    let reals = bytes[24..].as_chunks().0[..count].iter().map(|&real| f32::from_le_bytes(real));
    assert_eq!(reals.filter(|real| real.is_subnormal()).count(), 0);
}

#[test]
fn whole_frames_lost_for_hours() {
    assert_recovers(12_000, 20, |_, _, _| f32::NAN);
}

#[test]
fn most_channels_lost_for_hours() {
    assert_recovers(12_000, 2500, |_, channel, value| if channel < 2 { value } else { f32::NAN });
}

#[test]
fn one_channel_lost_for_hours() {
    assert_recovers(8000, 1000, |_, channel, value| if channel == 5 { f32::NAN } else { value });
}

#[test]
fn an_idle_array() {
    assert_recovers(8000, 3000, |_, channel, _| [21.0, 101_325.0, 45.0, 0.0][channel % 4]);
}

#[test]
fn a_channel_stuck_at_a_rail() {
    assert_recovers(5000, 1500, |_, channel, value| if channel == 1 { 0.0 } else { value });
}

#[test]
fn infinite_readings() {
    assert_recovers(2000, 20, |frame, channel, value| match (frame + 3 * channel) % 7 {
        0 => f32::INFINITY,
        1 => f32::MIN,
        _ => value,
    });
}

#[test]
fn a_burst_of_garbage() {
    for (frames, size, recovery_frames) in [(3, 1e30, 20), (50, 1e3, 4000), (50, 1e30, 4000)] {
        assert_recovers(frames, recovery_frames, |frame, channel, value| {
            let garbage: f32 = thinrank::Random::new((frame << 8 | channel) as u64).normal();
            value + size * garbage * SensorArray::scale(channel)
        });
    }
}

#[test]
fn a_perfect_ramp_leaves_no_subnormals() {
    for shape in SHAPES {
        let mut fixture = Fixture::new_trained(shape, 9);
        fixture.run_with(25_000, |frame, channel, _| (frame * (channel + 1)) as f32);
        assert_no_subnormals(&fixture.tracker);
    }
}

#[test]
fn a_channel_that_reports_late() {
    for shape in SHAPES {
        let mut late = Fixture::new(shape, Conditions::default(), 8);
        late.run_with(4000, |_, channel, value| if channel == 1 { f32::NAN } else { value });
        let estimate = late.tracker.update(&vec![f32::NAN; shape.channels]).unwrap();
        assert!(
            estimate.values()[1].is_nan()
                && estimate.standard_errors()[1].is_infinite()
                && estimate.standard_errors()[2].is_finite()
        );
        let [after, baseline] = [late, Fixture::new_trained(shape, 8)].map(|mut fixture| {
            fixture.run(1500);
            fixture.run(2000)
        });
        assert!(after.error < 1.15 * baseline.error, "{shape:?} {after:?} {baseline:?}");
    }
}

#[test]
fn a_spike_as_the_very_first_reading() {
    for shape in SHAPES {
        for size in [1e2, 1e6, 1e25] {
            let mut fixture = Fixture::new(shape, Conditions::default(), 8);
            fixture.run_with(3, |frame, channel, value| {
                value + if frame == channel % 8 { size * SensorArray::scale(channel) } else { 0.0 }
            });
            fixture.run(3997);
            let (after, baseline) = (fixture.run(2000), Fixture::new_trained(shape, 8).run(2000));
            assert!(after.error < 1.15 * baseline.error, "{shape:?} {size} {after:?} {baseline:?}");
        }
    }
}

#[test]
fn channels_that_are_never_read_together_beat_their_last_values() {
    for shape in SHAPES {
        let mut fixture = Fixture::new(
            shape,
            Conditions { dropout_probability: 0.0, outages: 0.0, ..Conditions::default() },
            8,
        );
        let frames = generate_stream(shape.channels, 8000, fixture.array.conditions, 8);
        let mut errors = [0.0; 2];
        for (index, [before, frame]) in frames.array_windows().enumerate() {
            let present: Vec<bool> =
                (0..shape.channels).map(|channel| (index + channel) % 2 == 0).collect();
            let values = fixture.tracker.update_masked(frame, &present).unwrap().values();
            for channel in (0..shape.channels).filter(|&channel| index > 4000 && !present[channel])
            {
                for (sum, estimate) in errors.iter_mut().zip([values[channel], before[channel]]) {
                    *sum += ((estimate - frame[channel]) / SensorArray::scale(channel)).powi(2);
                }
            }
        }
        assert!(errors[0] < errors[1], "{shape:?} {errors:?}");
    }
}
