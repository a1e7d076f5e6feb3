//! What holds for any stream: units, order, precision, back ends, checkpoints and errors.

use super::*;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use thinrank::model::{ModelFile, Precision};
use thinrank::{Backend, Error, Workspace};

fn create_spiky_conditions() -> Conditions {
    Conditions { spikes: 0.005, ..Conditions::default() }
}

/// Every value, then every standard error, of each frame.
fn track<T: Real>(
    tracker: &mut Tracker<T>,
    frames: &[Vec<f32>],
    convert: impl Fn(&[f32], usize) -> T,
) -> Vec<[Vec<T>; 2]> {
    let results = frames.iter().map(|frame| {
        let frame: Vec<T> = (0..frame.len()).map(|channel| convert(frame, channel)).collect();
        let estimate = tracker.update(&frame).unwrap();
        [estimate.values().to_vec(), estimate.standard_errors().to_vec()]
    });
    results.collect()
}

fn get_reading(frame: &[f32], channel: usize) -> f32 {
    frame[channel]
}

fn save_checkpoint<T: Real>(tracker: &Tracker<T>) -> Vec<u8> {
    let mut bytes = vec![0; tracker.saved_len(&[])];
    assert_eq!(tracker.save(&[], &mut bytes), Ok(bytes.len()));
    bytes
}

/// Rounding can change the decision on a borderline spike, so runs agree in the RMS of the filled
/// values' differences, which is returned in standard errors.
fn measure_disagreement<T: Real>(
    frames: &[Vec<f32>],
    ours: &[[Vec<T>; 2]],
    other: impl Fn(usize, usize) -> f64,
) -> f64 {
    let cells =
        (frames.len() / 2..frames.len()).flat_map(|i| (0..frames[0].len()).map(move |j| (i, j)));
    let squares: Vec<f64> = cells
        .filter(|&(i, j)| frames[i][j].is_nan())
        .map(|(i, j)| ((ours[i][0][j].to_f64() - other(i, j)) / ours[i][1][j].to_f64()).powi(2))
        .collect();
    (squares.iter().sum::<f64>() / squares.len() as f64).sqrt()
}

#[test]
fn precisions_back_ends_and_orders_of_channels_agree() {
    for shape in SHAPES {
        let frames = generate_stream(shape.channels, 3000, Conditions::default(), 1);
        let exact =
            track(&mut create_tracker(shape), &frames, |frame, channel| f64::from(frame[channel]));
        for backend in Backend::available() {
            let single = backend.scope(|| track(&mut create_tracker(shape), &frames, get_reading));
            let distance = measure_disagreement(&frames, &exact, |i, j| single[i][0][j].into());
            assert!(distance < 0.1, "{shape:?} {backend:?} {distance}");
        }
        let last = shape.channels - 1;
        let reversed = track(&mut create_tracker(shape), &frames, |frame, channel| {
            f64::from(frame[last - channel])
        });
        let distance = measure_disagreement(&frames, &exact, |i, j| reversed[i][0][last - j]);
        assert!(distance < 1e-6, "{shape:?} {distance}");
        let moved = track(&mut create_tracker(shape), &frames, |frame, channel| {
            1e6 - 1.8 * f64::from(frame[channel])
        });
        let distance = measure_disagreement(&frames, &exact, |i, j| (1e6 - moved[i][0][j]) / 1.8);
        assert!(distance < 0.1, "{shape:?} {distance}");
    }
}

#[test]
fn a_spike_in_one_lane_leaves_the_others_as_on_the_scalar_back_end() {
    // Early readings often lie far outside the range so far, which is when a level shift is tested.
    let shape = Shape { channels: 16, rank: 4 };
    for seed in 0..20 {
        let conditions = Conditions { spikes: 0.02, ..Conditions::default() };
        let frames = generate_stream(shape.channels, 100, conditions, seed);
        let run = |backend: Backend| {
            backend.scope(|| track(&mut create_tracker(shape), &frames, |f, j| f64::from(f[j])))
        };
        let expected = run(Backend::Scalar);
        for backend in Backend::available() {
            for (actual, expected) in run(backend).iter().zip(&expected) {
                for (a, b) in actual[0].iter().zip(&expected[0]) {
                    let is_equal = (a - b).abs() <= 1e-7 * b.abs() || a.is_nan() && b.is_nan();
                    assert!(is_equal, "{backend:?}, seed {seed}: expected {b}, got {a}");
                }
            }
        }
    }
}

fn generate_shapes() -> impl Strategy<Value = Shape> {
    (1usize..40, 0usize..10).prop_map(|(channels, rank)| Shape { channels, rank })
}

proptest! {
    #![proptest_config(Config { cases: 32, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn units_of_any_size_scale_the_answer_exactly(shape in generate_shapes(), seed: u64, powers in prop::array::uniform8(-70i32..70)) {
        let mut frames = generate_stream(shape.channels, 400, create_spiky_conditions(), seed);
        // No estimate is NaN after this.
        frames.insert(0, vec![1.0; shape.channels]);
        let unit = |channel: usize| 2f32.powi(powers[channel % 8]);
        let expected = track(&mut create_tracker(shape), &frames, get_reading);
        let scaled = track(&mut create_tracker(shape), &frames, |frame, channel| frame[channel] * unit(channel));
        for (expected, scaled) in expected.iter().flatten().zip(scaled.iter().flatten()) {
            prop_assert!((0..shape.channels).all(|j| expected[j] * unit(j) == scaled[j]));
        }
    }

    #[test]
    fn a_checkpoint_continues_bit_for_bit(shape in generate_shapes(), seed: u64, cut in 0usize..400) {
        let mut frames = generate_stream(shape.channels, 500, Conditions { spikes: 0.05, ..create_spiky_conditions() }, seed);
        frames.iter_mut().step_by(7).for_each(|frame| frame.fill(f32::NAN));
 frames[0].fill(1.0);
        let settings = Settings { memory: 100.0, ..Settings::default() };
        let mut first = Tracker::new(shape, settings, allocate_workspace(shape)).unwrap();
        track(&mut first, &frames[..cut], get_reading);
        let bytes = save_checkpoint(&first);
        prop_assert_eq!(Shape::from_checkpoint::<f32>(&bytes), Ok(shape));
        let mut stale_memory = vec![f32::NAN; shape.need().reals];
        let mut second = Tracker::restore(&bytes, Workspace::new(&mut stale_memory, &mut [])).unwrap();
        prop_assert_eq!(second.settings(), settings);
        prop_assert!(track(&mut first, &frames[cut..], get_reading) == track(&mut second, &frames[cut..], get_reading));
        prop_assert!(save_checkpoint(&first) == save_checkpoint(&second));
    }

    #[test]
    fn any_bits_give_finite_values(shape in generate_shapes(), seed: u64, fraction in 0.0f32..1.0) {
        let (mut random, mut tracker) = (thinrank::Random::new(seed), create_tracker::<f32>(shape));
        let mut forecast = vec![0.0; shape.channels];
 tracker.update(&forecast).unwrap();
        for mut frame in generate_stream(shape.channels, 600, create_spiky_conditions(), seed) {
            for reading in &mut frame {
                *reading = if random.sample_bernoulli(fraction) { f32::from_bits(random.next_u32()) } else { *reading };
            }
            let estimate = tracker.update(&frame).unwrap();
            prop_assert!(estimate.values().iter().all(|value| value.is_finite()));
            prop_assert!(estimate.standard_errors().iter().all(|&error| error >= 0.0));
            tracker.forecast(&mut forecast).unwrap();
            prop_assert!(forecast.iter().all(|value| value.is_finite()));
        }
    }
}

#[test]
fn a_checkpoint_in_f64_carries_on_in_f32() {
    let (shape, frames) =
        (SHAPES[1], generate_stream(SHAPES[1].channels, 2000, Conditions::default(), 2));
    let widen = |frame: &[f32], channel: usize| f64::from(frame[channel]);
    let mut double = create_tracker(shape);
    track(&mut double, &frames[..1500], widen);
    let bytes = save_checkpoint(&double);
    assert!(matches!(
        Tracker::<f32>::restore(&bytes, allocate_workspace(shape)),
        Err(Error::ModelMismatch { .. })
    ));
    let mut narrowed = vec![0; bytes.len()];
    ModelFile::open(&bytes).unwrap().convert(Precision::F32, &mut narrowed).unwrap();
    let single = track(
        &mut Tracker::restore(&narrowed, allocate_workspace(shape)).unwrap(),
        &frames[1500..],
        get_reading,
    );
    let exact = track(&mut double, &frames[1500..], widen);
    assert!(measure_disagreement(&frames[1500..], &exact, |i, j| single[i][0][j].into()) < 0.02);
}

#[test]
fn a_truncated_or_corrupt_checkpoint_is_rejected() {
    let shape = Shape::new(3);
    let mut tracker = create_tracker(shape);
    track(&mut tracker, &generate_stream(3, 100, create_spiky_conditions(), 3), get_reading);
    let (mut bytes, mut memory) = (save_checkpoint(&tracker), allocate_workspace::<f32>(shape));
    for at in 0..bytes.len() {
        assert!(Tracker::restore(&bytes[..at], memory.reborrow()).is_err());
        bytes[at] ^= 1 << (at % 8);
        assert!(Tracker::restore(&bytes, memory.reborrow()).is_err());
        bytes[at] ^= 1 << (at % 8);
    }
    assert_eq!(Tracker::restore(&bytes, memory).unwrap().report().frames, 100);
}

#[test]
fn a_failed_call_names_its_cause_and_changes_nothing() {
    let shape = Shape::new(3);
    let mut tracker = create_tracker(shape);
    track(&mut tracker, &generate_stream(3, 100, create_spiky_conditions(), 3), get_reading);
    let before = save_checkpoint(&tracker);
    let length = |name, actual| Some(Error::Length { name, actual, expected: 3 });
    assert_eq!(tracker.update(&[1.0; 4]).err(), length("frame", 4));
    assert_eq!(tracker.update_masked(&[1.0; 3], &[true]).err(), length("present", 1));
    assert_eq!(tracker.forecast(&mut []).err(), length("next", 0));
    assert_eq!(tracker.save(&["only"], &mut [0; 4096]).err(), length("names", 1));
    assert!(matches!(tracker.save(&[], &mut [0; 64]), Err(Error::Length { name: "buffer", .. })));
    assert_eq!(save_checkpoint(&tracker), before);

    let mut short = vec![0.0; shape.need().reals - 1];
    let mut describe_error = |shape, settings| {
        Tracker::<f32>::new(shape, settings, Workspace::new(&mut short, &mut []))
            .unwrap_err()
            .to_string()
    };
    let default = Settings::default();
    assert!(describe_error(shape, default).starts_with("the workspace"));
    assert!(describe_error(Shape::new(0), default).starts_with("channels"));
    assert!(describe_error(Shape::new(usize::MAX), default).starts_with("channels"));
    assert!(describe_error(Shape { rank: 65, ..shape }, default).starts_with("rank"));
    assert!(describe_error(shape, Settings { memory: f32::NAN, ..default }).starts_with("memory"));
    assert!(
        describe_error(shape, Settings { outlier_threshold: 1.0, ..default })
            .starts_with("outlier")
    );
}
