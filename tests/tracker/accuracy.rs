//! Errors against the truth, error bars, forecasts and spikes.

use super::*;

const COMPLETE: Conditions = Conditions {
    noise: 0.05,
    dropout_probability: 0.0,
    outages: 0.0,
    outage_frames: 40,
    spikes: 0.0,
    spike_height: 0.0,
};

#[test]
fn fills_gaps_to_below_the_noise() {
    for (shape, seed) in SHAPES.into_iter().zip(1..) {
        let errors = Fixture::new_trained(shape, seed).run(3000);
        assert!(errors.error < 0.05, "{shape:?} {errors:?}");
        assert!(errors.error < 0.1 * errors.last_value_error, "{shape:?} {errors:?}");
        assert!(errors.outliers <= 10, "{shape:?} {errors:?}");
    }
}

#[test]
fn beats_the_last_value_from_the_start() {
    for shape in SHAPES {
        let mut fixture =
            Fixture::new(shape, Conditions { outages: 0.0, ..Conditions::default() }, 3);
        fixture.run(20);
        let errors = fixture.run(200);
        assert!(errors.error < 0.9 * errors.last_value_error, "{shape:?} {errors:?}");
    }
}

#[test]
fn works_on_one_or_two_channels_and_at_any_rank() {
    for (channels, rank) in [(1, 0), (1, 1), (2, 1), (2, 2), (3, 9), (17, 0), (33, 5), (70, 21)] {
        let conditions = Conditions { outages: 0.0, noise: 0.02, ..Conditions::default() };
        let mut fixture = Fixture::new(Shape { channels, rank }, conditions, 4);
        fixture.run(2000);
        let errors = fixture.run(3000);
        assert!(errors.error < 0.76 * errors.last_value_error, "{channels} {rank} {errors:?}");
    }
}

/// The fraction of hidden readings within 1.96 standard errors.
fn measure_coverage(shape: Shape, hidden: impl Fn(usize, usize) -> bool) -> f32 {
    let (mut tracker, mut covered_count, mut count) = (create_tracker::<f32>(shape), 0.0, 0.0);
    for (frame, readings) in generate_stream(shape.channels, 8000, COMPLETE, 5).iter().enumerate() {
        let present: Vec<bool> =
            (0..shape.channels).map(|channel| !hidden(frame, channel)).collect();
        let estimate = tracker.update_masked(readings, &present).unwrap();
        for channel in (0..shape.channels).filter(|&channel| frame > 2000 && !present[channel]) {
            let error = (estimate.values()[channel] - readings[channel]).abs();
            covered_count += f32::from(error < 1.96 * estimate.standard_errors()[channel]);
            count += 1.0;
        }
    }
    covered_count / count
}

#[test]
fn intervals_hold() {
    let is_drawn = |a: usize, b: usize, fraction| {
        thinrank::Random::new((a << 8 | b) as u64).sample_bernoulli(fraction)
    };
    for shape in SHAPES {
        let coverages = [
            measure_coverage(shape, |frame, channel| is_drawn(frame, channel, 0.2)),
            measure_coverage(shape, |frame, channel| is_drawn(frame, channel, 0.6)),
            measure_coverage(shape, |frame, channel| is_drawn(frame / 40, channel, 0.15)),
        ];
        assert!(
            coverages.iter().all(|fraction| (0.88..0.99).contains(fraction)),
            "{shape:?} {coverages:?}"
        );
        let blackouts = measure_coverage(shape, |frame, _| frame % 400 >= 300);
        assert!(blackouts > 0.85, "{shape:?} {blackouts}");
    }
}

#[test]
fn forecasts_beat_the_last_frame() {
    for shape in SHAPES {
        let (mut tracker, frames) =
            (create_tracker::<f32>(shape), generate_stream(shape.channels, 4000, COMPLETE, 6));
        let (mut forecast, mut errors) = (vec![0.0; shape.channels], [0.0; 2]);
        for (index, [frame, next]) in frames.array_windows().enumerate() {
            tracker.update(frame).unwrap();
            tracker.forecast(&mut forecast).unwrap();
            for channel in (0..shape.channels).filter(|_| index > 2000) {
                for (sum, estimate) in errors.iter_mut().zip([forecast[channel], frame[channel]]) {
                    *sum += ((estimate - next[channel]) / SensorArray::scale(channel)).powi(2);
                }
            }
        }
        assert!(errors[0] < 0.6 * errors[1], "{shape:?} {errors:?}");
    }
}

#[test]
fn spikes_are_flagged_and_cost_under_a_tenth() {
    for shape in SHAPES {
        for (seed, spike_height) in [(1, 10.0), (2, 10.0), (3, 30.0), (4, 1e3), (5, 1e9)] {
            let [clean, spiky] = [0.0, 0.01].map(|spikes| {
                let conditions = Conditions { spikes, spike_height, ..Conditions::default() };
                let mut fixture = Fixture::new(shape, conditions, seed);
                fixture.run(3000);
                fixture.run(4000)
            });
            let spikes = 4000.0 * shape.channels as f32 * 0.01 * 0.85 * 0.95;
            let context = format!("{shape:?} {spike_height} {clean:?} {spiky:?} of {spikes}");
            assert!(spiky.error < 1.1 * clean.error, "{context}");
            assert!((0.75..1.15).contains(&(spiky.outliers as f32 / spikes)), "{context}");
        }
    }
}

#[test]
fn a_level_shift_is_accepted_within_twenty_frames() {
    for shape in SHAPES {
        for (height, every) in [(0.6, 99), (3.0, 99), (-100.0, 99), (1e4, 99), (3.0, 1), (1e4, 1)] {
            let mut fixture = Fixture::new_trained(shape, 7);
            // A channel that is out while it shifts cannot know of it.
            fixture.array.conditions.outages = 0.0;
            let before = fixture.run(1000);
            let shift = |_, channel, value| {
                value
                    + if channel % every == 0 { height * SensorArray::scale(channel) } else { 0.0 }
            };
            fixture.run_with(20, shift);
            let after = fixture.run_with(300, shift);
            let context = format!("{shape:?} {height} {every} {before:?} {after:?}");
            assert!(after.outliers <= 2 + 30 * usize::from(every == 1), "{context}");
            assert!(
                after.error < if every == 1 { after.last_value_error } else { 2.0 * before.error },
                "{context}"
            );
        }
    }
}

#[test]
fn the_queue_keeps_the_latest_outliers() {
    use thinrank::stream::tracker::{Outlier, RECENT_OUTLIERS};
    let mut tracker = create_tracker::<f32>(Shape::new(20));
    tracker.update(&[f32::INFINITY; 20]).unwrap();
    let mut frame = [1.0; 20];
    frame[17] = f32::NEG_INFINITY;
    let flags: Vec<Flag> = tracker.update(&frame).unwrap().flags().collect();
    assert_eq!(flags[16..19], [Flag::Accepted, Flag::Outlier, Flag::Accepted]);
    let queued: Vec<_> = std::iter::from_fn(|| tracker.pop_outlier()).collect();
    assert_eq!((queued.len(), tracker.report().outliers), (RECENT_OUTLIERS, 21));
    assert_eq!(queued[0], Outlier { frame: 0, channel: 13, reading: f32::INFINITY });
    assert_eq!(queued[7], Outlier { frame: 1, channel: 17, reading: f32::NEG_INFINITY });
}
