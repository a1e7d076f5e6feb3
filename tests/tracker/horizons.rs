//! Absent frames, forecasts, denoising and the fixed-lag smoother.

use super::*;
use thinrank::host::Matrix;
use thinrank::stream::tracker::FixedLagSmoother;

#[test]
fn advancing_equals_updates_without_readings() {
    let [mut advanced, mut updated] = [(); 2].map(|()| Fixture::new_trained(SHAPES[0], 1));
    let missing = [f32::NAN; SHAPES[0].channels];
    advanced.tracker.advance(20);
    for _ in 0..20 {
        updated.tracker.update(&missing).unwrap();
    }
    let (first, second) =
        (advanced.tracker.update(&missing).unwrap(), updated.tracker.update(&missing).unwrap());
    assert_eq!(
        (first.values(), first.standard_errors()),
        (second.values(), second.standard_errors())
    );
}

#[test]
fn after_any_pause_the_intervals_span_the_signal_and_the_model_is_kept() {
    let mut fixture = Fixture::new_trained(SHAPES[0], 2);
    fixture.tracker.advance(1 << 60);
    assert_eq!(fixture.tracker.report().frames, (1 << 60) + 4000);
    let estimate = fixture.tracker.update(&[f32::NAN; SHAPES[0].channels]).unwrap();
    for (channel, &error) in estimate.standard_errors().iter().enumerate() {
        assert!((0.6..4.0).contains(&(error / SensorArray::scale(channel))), "{channel} {error}");
    }
    fixture.run(3);
    assert!(fixture.run(200).error < 0.05);
}

#[test]
fn forecasts_equal_updates_without_readings_and_widen() {
    let (shape, mut tracker) = (SHAPES[1], Fixture::new_trained(SHAPES[1], 3).tracker);
    let mut values = Matrix::zeros(12, shape.channels).unwrap();
    let (mut errors, mut next) = (values.clone(), vec![0.0; shape.channels]);
    tracker
        .forecast_frames(values.view_mut(), errors.view_mut(), allocate_workspace(shape))
        .unwrap();
    tracker.forecast(&mut next).unwrap();
    for (channel, next) in next.into_iter().enumerate() {
        assert!((next - values.at(0, channel)).abs() < 0.1 * errors.at(0, channel));
        assert!(errors.at(11, channel) > 2.0 * errors.at(0, channel));
    }
    for row in 0..12 {
        let estimate = tracker.update(&vec![f32::NAN; shape.channels]).unwrap();
        assert_eq!(
            (estimate.values(), estimate.standard_errors()),
            (values.view().row(row), errors.view().row(row))
        );
    }
}

#[test]
fn denoising_removes_most_of_the_noise_of_a_redundant_array() {
    let Fixture { mut tracker, mut array, .. } = Fixture::new_trained(SHAPES[0], 4);
    let (mut truth, mut readings, mut squares) = ([0.0; 32], [0.0; 32], Vec::new());
    for _ in 0..500 {
        array.next_frame(&mut truth, &mut readings);
        let denoised = tracker.update(&readings).unwrap().denoised().enumerate();
        let observed = denoised.filter(|&(channel, _)| readings[channel].is_finite());
        squares.extend(observed.map(|(channel, value)| {
            ((value - truth[channel]) / SensorArray::scale(channel)).powi(2)
        }));
    }
    let error = (squares.iter().sum::<f32>() / squares.len() as f32).sqrt();
    assert!(error < 0.55 * array.conditions.noise, "{error}");
}

/// The RMS error and the coverage at the missing readings of three weakly related channels.
fn score_lag(lag: usize) -> (f32, f32) {
    let (shape, conditions) = (
        Shape::new(3),
        Conditions { noise: 0.01, dropout_probability: 0.0, outages: 0.0, ..Conditions::default() },
    );
    let (mut tracker, mut random) = (create_tracker::<f32>(shape), thinrank::Random::new(5));
    let mut memory = Memory::new(FixedLagSmoother::<f32>::need(shape, lag)).unwrap();
    let mut smoother = FixedLagSmoother::new(shape, lag, memory.workspace()).unwrap();
    let truth = generate_stream(3, 4000, conditions, 5);
    let (mut masks, mut results) = (Vec::new(), Vec::new());
    for frame in &truth {
        masks.push([(); 3].map(|()| random.sample_bernoulli(0.7)));
        tracker.update_masked(frame, &masks[masks.len() - 1]).unwrap();
        results.extend(
            smoother
                .push(&tracker)
                .unwrap()
                .map(|e| [e.values().to_vec(), e.standard_errors().to_vec()]),
        );
    }
    assert_eq!(results.len(), truth.len() - lag);
    while let Some(estimate) = smoother.pop(&tracker) {
        results.push([estimate.values().to_vec(), estimate.standard_errors().to_vec()]);
    }
    assert_eq!(results.len(), truth.len());
    let (mut squares, mut covered_count) = (Vec::new(), 0.0);
    for (frame, channel) in
        (1000..4000).flat_map(|frame| (0..3).map(move |channel| (frame, channel)))
    {
        let error = results[frame][0][channel] - truth[frame][channel];
        if masks[frame][channel] {
            assert!(error == 0.0 || error.abs() > 3.0 * results[frame][1][channel]);
        } else {
            squares.push((error / SensorArray::scale(channel)).powi(2));
            covered_count += f32::from(error.abs() < 1.96 * results[frame][1][channel]);
        }
    }
    let count = squares.len() as f32;
    ((squares.iter().sum::<f32>() / count).sqrt(), covered_count / count)
}

#[test]
fn a_lag_lowers_the_error_and_keeps_the_coverage() {
    let scores = [0, 1, 4].map(score_lag);
    assert!(scores[1].0 < 0.85 * scores[0].0 && scores[2].0 < 0.6 * scores[0].0, "{scores:?}");
    assert!(scores.iter().all(|score| (0.9..0.995).contains(&score.1)), "{scores:?}");
}
