//! Time grids and sentinel detection.

use thinrank::Random;
use thinrank::preprocess::{GridStep, SentinelDetector, TimeGrid};

fn classify(times: &[f64]) -> Vec<GridStep> {
    let mut grid = TimeGrid::from_sample(times.iter().copied());
    times.iter().map(|&time| grid.push(time)).collect()
}

fn pause(absent_count: u64) -> GridStep {
    GridStep::Pause { absent_count }
}

#[test]
fn absent_frames_are_counted_through_jitter_at_any_scale_and_direction() {
    for seed in 0..20 {
        for (interval, origin) in [(600.0, 1.79e9), (1e-6, 0.0), (-20.0, 1e6)] {
            let mut random = Random::new(seed);
            let loss_rate = 0.03 * seed as f64;
            let frames: Vec<u32> =
                (0..600).filter(|_| random.uniform::<f64>() >= loss_rate).collect();
            let mut jitter = || 0.3 * (random.uniform::<f64>() - 0.5);
            let times: Vec<f64> =
                frames.iter().map(|&k| origin + interval * (f64::from(k) + jitter())).collect();
            for (step, [before, after]) in classify(&times)[1..].iter().zip(frames.array_windows())
            {
                let absent_count = u64::from(after - before - 1);
                let expected = if absent_count == 0 { GridStep::Next } else { pause(absent_count) };
                assert_eq!(*step, expected, "seed {seed}, interval {interval}, frame {after}");
            }
        }
    }
}

#[test]
fn duplicates_resets_and_glitches_are_not_pauses() {
    use GridStep::{Duplicate, Next, Reset};
    let times =
        [50.0, 60.0, 70.0, 70.0, 80.0, 90.0, 0.0, 110.0, 120.0, f64::NAN, 140.0, 5.0, 15.0, 45.0];
    let expected = [
        Next,
        Next,
        Next,
        Duplicate,
        Next,
        Next,
        Reset,
        Next,
        Next,
        Next,
        Next,
        Reset,
        Next,
        pause(2),
    ];
    assert_eq!(classify(&times), expected);
}

#[test]
fn a_clock_coarser_than_the_sampling_has_no_duplicates() {
    let times: Vec<f64> = (0..200).chain(300..400).map(|row| f64::from(row / 10)).collect();
    let steps: Vec<_> =
        classify(&times).into_iter().filter(|&step| step != GridStep::Next).collect();
    assert_eq!(steps, [pause(100)]);
}

#[test]
fn the_interval_is_learned_without_a_sample_and_kept_across_series() {
    let mut grid = TimeGrid::new();
    assert_eq!([0.0, 2.0, 4.0, 6.0, 12.0].map(|time| grid.push(time))[4], pause(2));
    grid.restart();
    assert_eq!([100.0, 104.0].map(|time| grid.push(time)), [GridStep::Next, pause(1)]);
    assert_eq!(grid.interval(), Some(2.0));
}

#[test]
fn a_common_sentinel_is_missing_only_far_from_the_readings() {
    let cases: [(&[f64], f64, bool); 9] = [
        (&[21.0, 23.0], -9999.0, true),
        (&[21.0, 23.0], -127.0, true),
        (&[0.0, 360.0], 999.0, true),
        (&[0.0, 3000.0], -999.0, true),
        (&[], -9999.0, true),
        (&[], 999.9, false),
        (&[1003.0, 1004.0], 999.9, false),
        (&[-8000.0, 8000.0], -9999.0, false),
        (&[21.0, 23.0], -9998.0, false),
    ];
    for (readings, value, expected) in cases {
        let mut detector = SentinelDetector::new();
        assert!(readings.iter().all(|&reading| !detector.detect(reading)));
        assert_eq!(
            [detector.detect(value), detector.detect(value)],
            [expected; 2],
            "{value} after {readings:?}"
        );
    }
}
