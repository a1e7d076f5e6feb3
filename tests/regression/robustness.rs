//! Dependent noise, outliers and leverage points, and the coverage of the prediction intervals.

use super::*;
use thinrank::host::{Memory, regress};
use thinrank::model::Aligned;
use thinrank::regression::{Model, Regression, Uncertainty};
use thinrank::{Error, Solver};

const TEST_SAMPLES: usize = 600;

/// A signal of rank 2 and variance 2, and the departures from independent Gaussian noise.
#[derive(Clone, Copy, Debug)]
struct Conditions {
    samples: usize,
    predictors: usize,
    responses: usize,
    active_rows: usize,
    noise_std: f64,
    /// The loadings' standard deviation on each of two noise factors.
    factor_std: f64,
    x_autocorrelation: f64,
    noise_autocorrelation: f64,
    outlier_fraction: f64,
    outlier_size: f64,
    bad_row_fraction: f64,
    missing_fraction: f64,
}

const CLEAN: Conditions = Conditions {
    samples: 200,
    predictors: 40,
    responses: 8,
    active_rows: 6,
    noise_std: 0.5,
    factor_std: 0.0,
    x_autocorrelation: 0.0,
    noise_autocorrelation: 0.0,
    outlier_fraction: 0.0,
    outlier_size: 1000.0,
    bad_row_fraction: 0.0,
    missing_fraction: 0.0,
};

/// Corrupted training data, and the clean samples that follow them.
struct Data {
    x: Matrix<f64>,
    y: Matrix<f64>,
    clean_means: Vec<f64>,
    test_x: Matrix<f64>,
    test_signal: Matrix<f64>,
    test_y: Matrix<f64>,
}

struct Score {
    /// The test error against the signal, over that of the uncorrupted responses' means.
    error_ratio: f64,
    /// The same against new readings, which is meaningful also without a signal.
    reading_error_ratio: f64,
    coverage: f64,
    report: Report<f64>,
}

fn generate_ar1(random: &mut Random, rows: usize, cols: usize, coefficient: f64) -> Matrix<f64> {
    let mut state: Vec<f64> = (0..cols).map(|_| random.normal()).collect();
    build_matrix(rows, cols, |_, col| {
        let innovation = (1.0 - coefficient.powi(2)).sqrt() * random.normal::<f64>();
        state[col] = coefficient * state[col] + innovation;
        state[col]
    })
}

fn slice_rows(a: &Matrix<f64>, rows: std::ops::Range<usize>) -> Matrix<f64> {
    Matrix::from_view(a.view().block(rows, 0..a.cols())).unwrap()
}

impl Conditions {
    fn generate(&self, seed: u64) -> Data {
        let Self { samples: n, predictors: p, responses: k, active_rows: s, .. } = *self;
        let (random, total) = (&mut Random::new(seed), n + TEST_SAMPLES);
        let x = generate_ar1(random, total, p, self.x_autocorrelation);
        let scale = |row| if row < s { (s as f64).sqrt().recip() } else { 0.0 };
        let u = build_matrix(p, 2, |row, _| scale(row) * random.normal::<f64>());
        let theta = Matrix::product(&u, &generate_ar1(random, 2, k, 0.0)).unwrap();
        let signal = Matrix::product(&x, &theta).unwrap();
        let [noise, factors] =
            [k, 2].map(|cols| generate_ar1(random, total, cols, self.noise_autocorrelation));
        let shared = Matrix::product(&factors, &generate_ar1(random, 2, k, 0.0)).unwrap();
        let y = build_matrix(total, k, |i, j| {
            signal.at(i, j) + self.noise_std * noise.at(i, j) + self.factor_std * shared.at(i, j)
        });
        let mut draw = |fraction: f64| random.sample_bernoulli(fraction as f32);
        let corrupted_y = build_matrix(n, k, |i, j| {
            match (draw(self.missing_fraction), draw(self.outlier_fraction)) {
                (true, _) => f64::NAN,
                (false, true) => y.at(i, j) + self.outlier_size,
                (false, false) => y.at(i, j),
            }
        });
        let is_bad: Vec<bool> = (0..n).map(|_| draw(self.bad_row_fraction)).collect();
        Data {
            x: build_matrix(n, p, |i, j| {
                if is_bad[i] { 100.0 * random.normal::<f64>() } else { x.at(i, j) }
            }),
            y: corrupted_y,
            clean_means: (0..k)
                .map(|j| y.view().column(j).take(n).sum::<f64>() / n as f64)
                .collect(),
            test_x: slice_rows(&x, n..total),
            test_signal: slice_rows(&signal, n..total),
            test_y: slice_rows(&y, n..total),
        }
    }

    fn score(&self, seed: u64) -> Score {
        self.generate(seed).score()
    }
}

impl Data {
    fn score(&self) -> Score {
        let (model, report) = regress(self.x.view(), self.y.view()).unwrap();
        let predicted = model.predict(self.test_x.view()).unwrap();
        let std = model.predict_std(self.test_x.view()).unwrap();
        let cells = predicted.as_slice().iter().zip(self.test_y.as_slice()).zip(std.as_slice());
        let covered = cells.filter(|&((predicted, y), std)| (predicted - y).abs() <= 1.96 * std);
        let means = map_entries(&predicted, |col, _| self.clean_means[col]);
        Score {
            error_ratio: compute_distance(&predicted, &self.test_signal)
                / compute_distance(&means, &self.test_signal),
            reading_error_ratio: compute_distance(&predicted, &self.test_y)
                / compute_distance(&means, &self.test_y),
            coverage: covered.count() as f64 / std.as_slice().len() as f64,
            report,
        }
    }
}

#[test]
fn clean_data_keep_the_independent_noise_model() {
    for seed in 0..20 {
        let Score { report, coverage, .. } = CLEAN.score(seed);
        let counts =
            (report.outlier_count, report.excluded_sample_count, report.noise_factor_count);
        assert_eq!((counts, report.serial_correlation), ((0, 0, 0), 0.0), "{seed}");
        assert!((0.92..0.98).contains(&coverage), "{seed}: {coverage}");
    }
}

#[test]
fn shared_noise_selects_no_false_predictors() {
    let shared = Conditions {
        samples: 100,
        predictors: 500,
        responses: 40,
        noise_std: 0.2,
        factor_std: 1.0,
        ..CLEAN
    };
    for seed in 0..6 {
        let Score { error_ratio, report, .. } = shared.score(seed);
        assert!(error_ratio < 0.45 && report.active_rows <= 7, "{seed}: {error_ratio}, {report:?}");
        assert!(report.noise_factor_count >= 2);
    }
}

#[test]
fn shared_noise_keeps_the_bound_on_responses() {
    let data = Conditions { factor_std: 1.0, ..CLEAN }.generate(1);
    let shape = Shape { max_cols: 3, ..regression_shape(data.x.view(), data.y.view()) };
    let (_, report) =
        regress_with(data.x.view(), data.y.view(), shape, Settings::default()).unwrap();
    assert!(report.noise_factor_count > 0 && report.active_cols == 3, "{report:?}");
}

#[test]
fn unrelated_autocorrelated_series_give_constants() {
    for coefficient in [0.6, 0.95, 0.999] {
        let unrelated = Conditions {
            active_rows: 0,
            x_autocorrelation: coefficient,
            noise_autocorrelation: coefficient,
            ..CLEAN
        };
        for seed in 0..6 {
            let report = unrelated.score(seed).report;
            assert_eq!(
                (report.rank, report.validation_error),
                (0, Some(1.0)),
                "{coefficient}, {seed}"
            );
        }
    }
}

#[test]
fn related_autocorrelated_series_are_recovered() {
    for noise_autocorrelation in [0.0, 0.95] {
        let related = Conditions { x_autocorrelation: 0.95, noise_autocorrelation, ..CLEAN };
        let mut total_ratio = 0.0;
        for seed in 0..6 {
            let Score { error_ratio, report, .. } = related.score(seed);
            total_ratio += error_ratio;
            assert!(error_ratio < 0.45, "{seed}: {error_ratio}, {report:?}");
            assert!((report.serial_correlation - noise_autocorrelation).abs() < 0.1, "{report:?}");
        }
        // With dependent noise the offsets alone are off by 0.5 √(39 / 200) = 0.22.
        assert!(total_ratio / 6.0 < 0.3, "{total_ratio}");
    }
}

#[test]
fn outliers_and_bad_rows_cost_only_their_samples() {
    let dense = Conditions { active_rows: 40, noise_std: 2.0, ..CLEAN };
    let precise = Conditions { noise_std: 1e-4, outlier_size: 0.1, ..CLEAN };
    for clean in [CLEAN, dense, precise, Conditions { missing_fraction: 0.2, ..CLEAN }] {
        let sum_errors = |conditions: Conditions| {
            (0..4).map(|seed| conditions.score(seed).error_ratio).sum::<f64>()
        };
        let expected = sum_errors(clean);
        for (outlier_fraction, bad_row_fraction) in
            [(0.01, 0.0), (0.08, 0.0), (0.0, 0.04), (0.02, 0.02)]
        {
            let dirty = Conditions { outlier_fraction, bad_row_fraction, ..clean };
            let ratio = sum_errors(dirty) / expected;
            assert!(ratio < 1.2, "{ratio}: {dirty:?}");
        }
    }
}

#[test]
fn sentinels_of_any_size_are_located_in_f32() {
    let data = CLEAN.generate(3);
    let (mut x, mut y) = (data.x.cast::<f32>(), data.y.cast::<f32>());
    let cells = [(5, 2, 1e30), (9, 2, -9999.0), (70, 2, 40.0), (70, 7, 9999.0)];
    cells.into_iter().for_each(|(row, col, value)| y.view_mut().set(row, col, value));
    x.view_mut().set(33, 1, 1e30);
    x.view_mut().row_mut(150).fill(9999.0);
    y.view_mut().row_mut(150).fill(9999.0);
    let shape = regression_shape(x.view(), y.view());
    let mut memory = Memory::new(shape.need()).unwrap();
    let mut solver =
        Regression::new(x.view(), y.view(), shape, Settings::default(), memory.workspace())
            .unwrap();
    solver.solve().unwrap();
    for (row, col) in (0..=200).flat_map(|row| (0..=8).map(move |col| (row, col))) {
        let expected = cells.iter().any(|cell| (cell.0, cell.1) == (row, col))
            || ([33, 150].contains(&row) && col < 8);
        assert_eq!(solver.is_outlier(row, col), expected, "{row}, {col}");
    }
    assert_eq!((solver.report().outlier_count, solver.report().excluded_sample_count), (4, 2));
    let predicted =
        RegressionModel::from_solver(&solver).unwrap().predict(data.test_x.cast().view()).unwrap();
    assert!(
        compute_distance(&predicted.cast(), &data.test_signal)
            < 0.1 * compute_norm(&data.test_signal)
    );
}

#[test]
fn rare_events_and_binary_responses_are_not_outliers() {
    let random = &mut Random::new(4);
    for (baseline_std, gain) in [(0.0, 50.0), (0.001, 50.0), (0.001, 2.0)] {
        let is_event = |row: usize| row * row % 97 < 4;
        let level = |row| if is_event(row) { 1.0 } else { 0.0 };
        let x = build_matrix(300, 5, |i, j| {
            if j == 0 { level(i) + baseline_std * random.normal::<f64>() } else { random.normal() }
        });
        let y = build_matrix(300, 2, |i, j| match j {
            0 => gain * x.at(i, 0) + random.normal::<f64>(),
            _ => f64::from(random.sample_bernoulli(0.03)),
        });
        let (model, report) = regress(x.view(), y.view()).unwrap();
        assert_eq!(
            (report.outlier_count, report.excluded_sample_count),
            (0, 0),
            "{baseline_std}, {gain}"
        );
        assert!((model.coefficients().unwrap().at(0, 0) - gain).abs() < 1.0, "{report:?}");
    }
}

#[test]
fn a_response_on_every_tenth_sample_of_a_log_is_fitted() {
    let mut data =
        Conditions { samples: 600, x_autocorrelation: 0.9, noise_autocorrelation: 0.8, ..CLEAN }
            .generate(2);
    data.y =
        build_matrix(600, 8, |i, j| if j == 0 && i % 10 > 0 { f64::NAN } else { data.y.at(i, j) });
    let predicted =
        regress(data.x.view(), data.y.view()).unwrap().0.predict(data.test_x.view()).unwrap();
    let [actual, expected] = [&predicted, &data.test_signal].map(|a| select_columns(a, &[0]));
    let error = compute_distance(&actual, &expected) / compute_norm(&expected);
    assert!(error < 0.35, "{error}");
}

#[test]
fn random_mixes_beat_the_mean_and_keep_their_coverage() {
    const TRIALS: u64 = 80;
    let (random, mut total_coverage) = (&mut Random::new(11), 0.0);
    let mut low_coverage_count = 0;
    for seed in 0..TRIALS {
        let mut pick = |values: &[f64]| values[random.sample_index(values.len())];
        let conditions = Conditions {
            samples: pick(&[60.0, 120.0, 300.0]) as usize,
            predictors: pick(&[8.0, 30.0, 100.0]) as usize,
            responses: pick(&[1.0, 4.0, 16.0]) as usize,
            active_rows: pick(&[0.0, 3.0, 8.0]) as usize,
            noise_std: pick(&[0.1, 0.5, 1.5]),
            factor_std: pick(&[0.0, 1.0]),
            x_autocorrelation: pick(&[0.0, 0.9]),
            noise_autocorrelation: pick(&[0.0, 0.5, 0.9]),
            outlier_fraction: pick(&[0.0, 0.01, 0.04]),
            outlier_size: pick(&[30.0, 1e4]),
            bad_row_fraction: pick(&[0.0, 0.02]),
            missing_fraction: pick(&[0.0, 0.1]),
        };
        let Score { reading_error_ratio: ratio, coverage, report, .. } = conditions.score(seed);
        assert!(ratio < 1.03 && coverage > 0.7, "{ratio}, {coverage}: {conditions:?}, {report:?}");
        low_coverage_count += u64::from(coverage < 0.88);
        total_coverage += coverage;
    }
    assert!(low_coverage_count <= TRIALS / 16, "{low_coverage_count}");
    let mean_coverage = total_coverage / TRIALS as f64;
    assert!((0.93..0.97).contains(&mean_coverage), "{mean_coverage}");
}

#[test]
fn intervals_match_least_squares_and_widen_with_leverage() {
    let random = &mut Random::new(5);
    let x = build_matrix(30, 1, |_, _| 7.0 + 3.0 * random.normal::<f64>());
    let y = build_matrix(30, 1, |i, _| 40.0 * x.at(i, 0) + random.normal::<f64>());
    let (model, _) = regress(x.view(), y.view()).unwrap();
    let variance = compute_distance(&model.predict(x.view()).unwrap(), &y).powi(2) / 28.0;
    let mean = x.as_slice().iter().sum::<f64>() / 30.0;
    let sum_of_squares: f64 = x.as_slice().iter().map(|x| (x - mean).powi(2)).sum();
    for offset in [0.0, 5.0, 1000.0] {
        let actual =
            model.predict_std(build_matrix(1, 1, |_, _| mean + offset).view()).unwrap().at(0, 0);
        // 2.0484 is the 97.5% quantile of Student's t with 28 degrees of freedom.
        let expected = 2.0484 / 1.96
            * (variance * (1.0 + 1.0 / 30.0 + offset * offset / sum_of_squares)).sqrt();
        assert!((actual / expected - 1.0).abs() < 0.01, "{offset}: {actual}, expected {expected}");
    }
    let (single, _) = regress(x.view().block(0..1, 0..1), y.view().block(0..1, 0..1)).unwrap();
    assert_eq!(single.uncertainty().unwrap().noise_std, [f64::INFINITY]);
}

#[test]
fn a_large_support_has_a_diagonal_leverage_factor() {
    let data =
        Conditions { samples: 300, predictors: 90, active_rows: 90, noise_std: 0.05, ..CLEAN }
            .generate(1);
    let (model, report) = regress(data.x.view(), data.y.view()).unwrap();
    assert_eq!(model.uncertainty().unwrap().leverage_factor.shape(), (1, report.active_rows));
    let coverage = data.score().coverage;
    assert!((0.93..0.97).contains(&coverage), "{coverage}");
}

/// The version 2 file is the version 1 file with the intervals below. Never write either again.
#[test]
fn model_files_of_both_versions_predict() {
    static VERSION_1: &Aligned<[u8]> = &Aligned(*include_bytes!("../models/regression.model"));
    static VERSION_2: &Aligned<[u8]> = &Aligned(*include_bytes!("../models/regression-v2.model"));
    let [old, new] = [VERSION_1, VERSION_2].map(|file| Model::<f32>::load(&file.0).unwrap());
    assert_eq!(RegressionModel::from_view(&old), RegressionModel::from_view(&new));
    let message = Uncertainty::<f32>::load(&VERSION_1.0).unwrap_err().to_string();
    assert!(message.contains("format version 1"), "{message}");

    let uncertainty = Uncertainty::<f32>::load(&VERSION_2.0).unwrap();
    assert_eq!(
        (uncertainty.noise_std, uncertainty.slope_std),
        (&[0.003, 0.004][..], &[0.001, 0.002][..])
    );
    // L = [[0.5, 0], [0.25, 2]] maps this deviation from the centres to (4, 3), of norm 5.
    let (x, mut std) = ([new.centres[0] + 8.0, f32::NAN, new.centres[1] + 0.5], [0.0; 2]);
    new.predict_std(&uncertainty, &x, &mut std).unwrap();
    assert!((std[0] - 0.003f32.hypot(0.005)).abs() + (std[1] - 0.004f32.hypot(0.01)).abs() < 1e-7);
}

#[test]
fn stored_intervals_load_in_place() {
    let data = CLEAN.generate(1);
    let (fit, _) = regress(data.x.view(), data.y.view()).unwrap();
    let (model, uncertainty, mut bytes) =
        (fit.view(), fit.uncertainty().unwrap(), Aligned([0; 2048]));
    let length = model.save_with_uncertainty(&uncertainty, &[], &mut bytes.0).unwrap();
    assert_eq!(length, model.saved_len_with_uncertainty(&uncertainty, &[]));
    let loaded = Uncertainty::<f64>::load(&bytes.0).unwrap();
    assert!(bytes.0.as_ptr_range().contains(&loaded.noise_std.as_ptr().cast()));
    let restored = RegressionModel::from_view(&Model::load(&bytes.0).unwrap()).unwrap();
    assert!(restored.predict_std(data.test_x.view()).is_err());
    assert_eq!(restored.with_uncertainty(&loaded).unwrap(), fit);

    let mut std = [7.0; 8];
    let result = model.predict_std(&uncertainty, &[f64::NAN; 40], &mut std);
    assert!(matches!(result, Err(Error::NotFinite { .. })) && std == [7.0; 8]);
    let negative = Uncertainty { noise_std: &[-1.0; 8], ..uncertainty };
    assert!(model.save_with_uncertainty(&negative, &[], &mut bytes.0).is_err());
    model.save(&[], &mut bytes.0).unwrap();
    let message = Uncertainty::<f64>::load(&bytes.0).unwrap_err().to_string();
    assert_eq!(message, "the model was saved without prediction intervals");
}
