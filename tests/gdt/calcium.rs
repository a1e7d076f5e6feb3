//! Demixing calcium movies.

use super::*;
use thinrank::host::{Neurons, demix};
use thinrank::linalg::{Operator, vector::dot};
use thinrank::regression::demix::{self, Decay, Demix};
use thinrank::simulate::calcium::Movie;
use thinrank::{Solver, Workspace};

const MOVIE: Movie = Movie { frames: 400, height: 56, width: 60, neurons: 11, ..Movie::TALK };
const SHAPE: demix::Shape = demix::Shape { frames: 400, height: 56, width: 60, max_neurons: 30 };
const KNOWN_RATE: demix::Settings<f64> =
    demix::Settings { frame_rate: Some(8.64), active_frames: None, active_pixels: None };

fn generate_movie(movie: Movie, seed: u64) -> (Matrix<f64>, Neurons<f64>) {
    let (frames, pixels, neurons) = (movie.frames, movie.height * movie.width, movie.neurons);
    let [mut y, mut footprints, mut spikes, mut traces] =
        [(frames, pixels), (neurons, pixels), (frames, neurons), (frames, neurons)]
            .map(|(rows, cols)| Matrix::zeros(rows, cols).unwrap());
    let random = &mut Random::new(seed);
    movie
        .generate(random, y.view_mut(), footprints.view_mut(), spikes.view_mut(), traces.view_mut())
        .unwrap();
    let [spikes, traces] =
        [spikes, traces].map(|by_frame| Matrix::from_view(by_frame.t()).unwrap());
    (y, Neurons { footprints, traces, spikes })
}

fn correlation(a: &[f64], b: &[f64]) -> f64 {
    let centred = |x: &[f64]| {
        let mean = x.iter().sum::<f64>() / x.len() as f64;
        x.iter().map(|entry| entry - mean).collect::<Vec<_>>()
    };
    let (a, b) = (centred(a), centred(b));
    let correlation = dot(&a, &b) / norm(&a) / norm(&b);
    assert!(correlation.is_finite(), "a series is constant or not finite");
    correlation
}

/// Every planted neuron, and no other, has its footprint, trace and spikes at a correlation of 0.9.
fn assert_recovered<T: Real>(found: &Neurons<T>, truth: &Neurons<f64>) {
    assert_eq!(found.traces.rows(), truth.traces.rows());
    let pairs = [
        (found.footprints.cast(), &truth.footprints),
        (found.traces.cast(), &truth.traces),
        (found.spikes.cast(), &truth.spikes),
    ];
    assert!(pairs.iter().all(|(actual, _)| actual.as_slice().iter().all(|&entry| entry >= 0.0)));
    for planted in 0..truth.traces.rows() {
        let similarity = |neuron| {
            let each = pairs.iter().map(|(actual, expected)| {
                correlation(actual.view().row(neuron), expected.view().row(planted))
            });
            each.fold(1.0, f64::min)
        };
        let best = (0..found.traces.rows()).map(similarity).fold(0.0, f64::max);
        assert!(best > 0.9, "neuron {planted} of {}: {best}", truth.traces.rows());
    }
}

#[test]
fn overlapping_neurons_are_separated_when_faint_bright_busy_small_or_large() {
    let movies = [
        MOVIE,
        Movie { peak: 300.0, ..MOVIE },
        Movie { spikes: 40, separation: 3.0, ..MOVIE },
        Movie { radius: 2.2, separation: 2.5, peak: 5.0, ..MOVIE },
        Movie { radius: 10.0, separation: 9.0, neurons: 4, ..MOVIE },
    ];
    for (seed, movie) in (1..).zip(movies) {
        let (y, truth) = generate_movie(movie, seed);
        let (found, report) = demix(y.view(), SHAPE, KNOWN_RATE).unwrap();
        assert_eq!(
            (report.status, report.max_neurons_reached),
            (Status::Converged, false),
            "{movie:?}"
        );
        assert_recovered(&found, &truth);
    }
}

#[test]
fn the_decay_is_estimated_and_the_units_are_restored() {
    let (y, truth) = generate_movie(MOVIE, 6);
    let scaled = map(&y, |_, _, entry| 1e30 * entry).cast::<f32>();
    let (found, report) = demix(scaled.view(), SHAPE, demix::Settings::default()).unwrap();
    assert!((report.decay - (1.0 - 1.0 / 8.64)).abs() < 0.04, "{report:?}");
    assert_recovered(&found, &truth);
    let signal = Matrix::product(found.traces.t(), &found.footprints).unwrap().cast();
    let planted = Matrix::product(truth.traces.t(), &truth.footprints).unwrap();
    assert!(relative_gap(&map(&signal, |_, _, entry| entry / 1e30), &planted) < 0.3);
}

#[test]
fn a_drifting_background_and_dead_pixels_are_not_neurons() {
    let (y, truth) = generate_movie(MOVIE, 7);
    let y = map(&y, |frame, pixel, entry| {
        let (time, across) = (frame as f64, (pixel % 60) as f64 / 60.0);
        if pixel < 60 { 0.0 } else { entry - 0.02 * time + 4.0 * across * (time / 9.0).sin() }
    });
    let (found, report) = demix(y.view(), SHAPE, KNOWN_RATE).unwrap();
    // The linear drift belongs to the pixels' baselines.
    assert_eq!(report.background_rank, 1);
    assert_recovered(&found, &truth);
}

/// Noise of unit variance. Each pixel is AR(1), with a coefficient from `min_ar` to `max_ar`, and
/// `shared_weight` mixes in its three neighbours below and to the right.
fn generate_noise(
    shape: demix::Shape,
    [min_ar, max_ar, shared_weight]: [f64; 3],
    random: &mut Random,
) -> Matrix<f64> {
    let pixels = shape.pixels();
    let mut states: Vec<(f64, f64)> = (0..pixels)
        .map(|_| (min_ar + (max_ar - min_ar) * random.uniform::<f64>(), random.normal()))
        .collect();
    let independent = Matrix::from_fn(shape.frames, pixels, |_, pixel| {
        let (ar, state) = &mut states[pixel];
        *state = *ar * *state + (1.0 - *ar * *ar).sqrt() * random.normal::<f64>();
        *state
    });
    let independent = independent.unwrap();
    map(&independent, |frame, pixel, entry| {
        let neighbours = [1, shape.width, shape.width + 1];
        let shared: f64 =
            neighbours.iter().map(|step| independent.at(frame, (pixel + step) % pixels)).sum();
        (entry + shared_weight * shared) / (1.0 + 3.0 * shared_weight * shared_weight).sqrt()
    })
}

/// Multiplies a movie, on a baseline that is brighter in the neurons, by an exponential decay to
/// `remaining`.
fn bleach(signal: &Matrix<f64>, footprints: &Matrix<f64>, remaining: f64) -> Matrix<f64> {
    let baseline = |pixel| 50.0 * (1.0 + footprints.view().column(pixel).sum::<f64>());
    let baselines: Vec<f64> = (0..signal.cols()).map(baseline).collect();
    let gains: Vec<f64> = (0..signal.rows())
        .map(|frame| remaining.powf(frame as f64 / signal.rows() as f64))
        .collect();
    map(signal, |frame, pixel, entry| (entry + baselines[pixel]) * gains[frame])
}

const SMALL_FRAME: demix::Shape = demix::Shape { height: 40, width: 40, ..SHAPE };

#[test]
fn correlated_noise_has_no_neurons() {
    let correlations =
        [[0.5, 0.5, 0.0], [0.95, 0.95, 0.0], [0.0, 0.8, 0.0], [0.0, 0.0, 1.0], [0.6, 0.6, 0.5]];
    for (seed, correlation) in (1..).zip(correlations) {
        let noise = generate_noise(SMALL_FRAME, correlation, &mut Random::new(seed));
        let (_, report) =
            demix(noise.cast::<f32>().view(), SMALL_FRAME, Default::default()).unwrap();
        assert_eq!((report.neurons, report.background_rank), (0, 0), "{correlation:?}");
    }
}

#[test]
fn neurons_are_recovered_under_random_brightness_bleaching_and_autocorrelation() {
    for seed in 0..24 {
        let random = &mut Random::new(seed);
        let peak = [6.0, 50.0, 1000.0][random.sample_index(3)];
        let remaining = [1.0, 0.8, 0.6][random.sample_index(3)];
        let ar = [0.0, 0.3, 0.6][random.sample_index(3)];
        let movie = Movie { height: 40, width: 40, neurons: 6, peak, ..MOVIE };
        let (_, truth) = generate_movie(movie, seed);
        let signal = Matrix::product(truth.traces.t(), &truth.footprints).unwrap();
        let noise = generate_noise(SMALL_FRAME, [ar, ar, 0.0], random);
        let y = bleach(&signal, &truth.footprints, remaining);
        let y = map(&y, |frame, pixel, entry| entry + noise.at(frame, pixel));
        let (found, report) =
            demix(y.cast::<f32>().view(), SMALL_FRAME, Default::default()).unwrap();
        let case = format!("seed {seed}, peak {peak}, remaining {remaining}, AR {ar}");
        assert_eq!(report.neurons, 6, "{case}");
        let traces = found.traces.cast::<f64>();
        for expected in truth.traces.view().iter_rows() {
            let correlations = traces.view().iter_rows().map(|trace| correlation(trace, expected));
            let best = correlations.fold(0.0, f64::max);
            assert!(best > 0.9, "{case}: {best}");
        }
    }
}

#[test]
fn bright_neurons_with_wide_rims_are_not_split() {
    let random = &mut Random::new(3);
    let (_, truth) = generate_movie(Movie { neurons: 9, peak: 300.0, ..MOVIE }, 3);
    // Untruncated Gaussian profiles, whose rims exceed the noise over most of the frame.
    let footprints = Matrix::from_fn(9, 1600, |neuron, pixel| {
        let [dy, dx] = [(pixel / 40, neuron / 3), (pixel % 40, neuron % 3)]
            .map(|(position, site)| position as f64 - (8 + 12 * site) as f64);
        (-(dy * dy + dx * dx) / 8.0).exp()
    });
    let signal = Matrix::product(truth.traces.t(), &footprints.unwrap()).unwrap();
    let y = map(&signal, |_, _, entry| entry + random.normal::<f64>());
    let (_, report) = demix(y.view(), SMALL_FRAME, Default::default()).unwrap();
    assert_eq!((report.neurons, report.background_rank), (9, 0));
}

#[test]
fn tiny_and_extreme_movies_give_finite_neurons() {
    let random = &mut Random::new(1);
    for case in 0..300 {
        let frames = [16, 40, 130][random.sample_index(3)];
        let (height, width) = (1 + random.sample_index(10), 1 + random.sample_index(10));
        let [noise, gain] = [(); 2].map(|()| [0.0, 1e-30, 1.0, 8.0, 1e30][random.sample_index(5)]);
        let y = Matrix::from_fn(frames, height * width, |frame, pixel| {
            let is_lit = pixel / width < 4 && pixel % width < 4 && frame >= 3;
            gain * f32::from(is_lit) * 0.8f32.powi(frame as i32) + noise * random.normal::<f32>()
        });
        let shape = demix::Shape { frames, height, width, max_neurons: width };
        let (found, _) = demix(y.unwrap().view(), shape, Default::default()).unwrap();
        let entries = [found.footprints, found.traces, found.spikes].map(Matrix::into_vec).concat();
        assert!(entries.iter().all(|&entry| entry.is_finite() && entry >= 0.0), "case {case}");
    }
}

#[test]
fn bounds_on_neurons_frames_and_pixels_hold() {
    let (y, _) = generate_movie(MOVIE, 8);
    let settings =
        demix::Settings { active_frames: Some(20), active_pixels: Some(150), ..KNOWN_RATE };
    let (found, report) =
        demix(y.view(), demix::Shape { max_neurons: 6, ..SHAPE }, settings).unwrap();
    let count_nonzero_columns = |a: &Matrix<f64>| {
        (0..a.cols()).filter(|&j| a.view().column(j).any(|entry| entry > 0.0)).count()
    };
    assert!(report.max_neurons_reached && (4..=6).contains(&report.neurons), "{report:?}");
    assert!(
        (15..=20).contains(&count_nonzero_columns(&found.spikes))
            && (120..=150).contains(&count_nonzero_columns(&found.footprints))
    );
}

#[test]
fn traces_are_the_decay_of_the_spikes_whatever_the_workspace_held() {
    let (y, _) = generate_movie(MOVIE, 9);
    let (mut reals, mut indices) =
        (vec![f64::NAN; SHAPE.need().reals], vec![u32::MAX; SHAPE.need().indices]);
    let mut solver =
        Demix::new(y.view(), SHAPE, KNOWN_RATE, Workspace::new(&mut reals, &mut indices)).unwrap();
    while solver.step().unwrap() == Status::Running {}
    let (found, report) = demix(y.view(), SHAPE, KNOWN_RATE).unwrap();
    assert_eq!(solver.report(), report);
    assert!(solver.neurons().map(|neuron| neuron.trace).eq(found.traces.view().iter_rows()));
    let (spikes, traces) = (
        Matrix::from_view(found.spikes.t()).unwrap(),
        Matrix::from_view(found.traces.t()).unwrap(),
    );
    let mut filtered = spikes.clone();
    Decay::new(400, 8.64).unwrap().apply(spikes.view(), filtered.view_mut()).unwrap();
    assert!(relative_gap(&filtered, &traces) < 1e-12);
}

#[test]
fn the_decay_has_the_right_transpose_and_serves_gdt_as_a_design() {
    let movie = Movie {
        frames: 60,
        height: 12,
        width: 12,
        neurons: 2,
        active_frames: 6,
        spikes: 3,
        peak: 20.0,
        ..MOVIE
    };
    let ((y, truth), decay) = (generate_movie(movie, 10), Decay::new(60, 8.64).unwrap());
    let (mut forward, mut backward) = (y.clone(), y.clone());
    let other = map(&y, |i, j, _| ((7 * i + j) % 5) as f64);
    decay.apply(y.view(), forward.view_mut()).unwrap();
    decay.apply_transposed(other.view(), backward.view_mut()).unwrap();
    assert!(
        (dot(forward.as_slice(), other.as_slice()) / dot(y.as_slice(), backward.as_slice()) - 1.0)
            .abs()
            < 1e-12
    );

    let shape = Shape { active_rows: 12, active_cols: 120, ..Shape::new(60, 60, 144, 2) };
    let mut memory = Memory::new(shape.operator_need()).unwrap();
    let mut gdt = thinrank::regression::gdt::Gdt::with_operator(
        &decay,
        y.view(),
        shape,
        Settings::default(),
        memory.workspace(),
    )
    .unwrap();
    assert_eq!(gdt.solve(), Ok(Status::Converged));
    gdt.model().coefficients(forward.view_mut()).unwrap();
    assert!(
        relative_gap(&forward, &Matrix::product(truth.spikes.t(), &truth.footprints).unwrap())
            < 0.15
    );
}
