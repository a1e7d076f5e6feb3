//! Degenerate data, invalid input, exact workspaces, and the model on its own.

use super::*;
use proptest::prelude::*;
use thinrank::host::{Memory, regress};
use thinrank::model::Aligned;
use thinrank::regression::{Model, Regression};
use thinrank::{Error, Solver, Status, Workspace};

#[test]
fn duplicated_constant_and_binary_predictors() {
    fn check<T: Real>() {
        let mut case =
            Case::<T>::new(Problem { samples: 80, predictors: 30, ..Problem::TABLE_1 }, 1);
        let noise = Case::<T>::new(Problem { rows: 0, ..case.problem }, 2).y;
        case.x = map_entries(&case.x, |col, x| {
            if col % 2 == 0 { T::from_usize((x > T::ZERO).into()) } else { x }
        });
        let signal = Matrix::product(&case.x, &case.truth()).unwrap();
        let y = build_matrix(80, 50, |i, j| signal.at(i, j) + noise.at(i, j));
        let x = build_matrix(80, 95, |i, j| match j {
            0..90 => case.x.at(i, j % 30) * T::from_usize(1 + j / 30),
            _ => T::from_f64(0.1),
        });
        let (model, report) = regress(x.view(), y.view()).unwrap();
        assert!(
            report.active_rows == 10 && model.view().active_rows.iter().all(|&row| row < 90),
            "{report:?}"
        );
        // Each of the 466 free parameters adds one noise variance.
        assert!(compute_distance(&model.predict(x.view()).unwrap(), &signal).powi(2) < 1.2 * 466.0);
    }
    check::<f32>();
    check::<f64>();
}

#[test]
fn a_few_samples_without_noise_give_the_true_predictor_alone() {
    fn check<T: Real>(seed: u64) {
        let mut random = Random::new(seed);
        let x = build_matrix(12, 3, |_, _| random.normal::<T>());
        let y = build_matrix(12, 1, |i, _| T::ONE + x.at(i, 1) + x.at(i, 1));
        assert_eq!(regress(x.view(), y.view()).unwrap().0.view().active_rows, [1], "{seed}");
    }
    (0..20).for_each(check::<f32>);
    (0..20).for_each(check::<f64>);
}

#[test]
fn constants_alone_give_the_means() {
    let (x, y) = (build_matrix(20, 3, |_, _| 4.0f32), build_matrix(20, 2, |i, j| (i * j) as f32));
    let (model, report) = regress(x.view(), y.view()).unwrap();
    assert_eq!(report.rank, 0);
    assert!((model.view().offsets[1] - 9.5).abs() < 1e-5 && model.view().offsets[0] == 0.0);
}

#[test]
fn invalid_data_give_an_error_with_the_index() {
    let case = Case::<f32>::new(Problem::TABLE_1, 1);
    let corrupt = |a: &Matrix<f32>, value| {
        build_matrix(50, a.cols(), |i, j| if (i, j) == (3, 4) { value } else { a.at(i, j) })
    };
    let expected = |name| Some(Error::NotFinite { name, row: 3, col: 4 });
    for value in [f32::NAN, f32::INFINITY] {
        assert_eq!(regress(corrupt(&case.x, value).view(), case.y.view()).err(), expected("x"));
        let y = corrupt(&case.y, value);
        assert_eq!(
            regress_with(case.x.view(), y.view(), case.shape(), no_intercept()).err(),
            expected("y")
        );
    }
    assert_eq!(regress(case.x.view(), corrupt(&case.y, f32::INFINITY).view()).err(), expected("y"));
    let unobserved = map_entries(&case.y, |col, y| if col == 2 { f32::NAN } else { y });
    assert!(matches!(
        regress(case.x.view(), unobserved.view()),
        Err(Error::InvalidInput { name: "y", .. })
    ));
    let short = case.y.view().block(0..49, 0..50);
    assert!(matches!(regress(case.x.view(), short), Err(Error::Shape { name: "y", .. })));
}

#[test]
fn a_model_round_trips_and_all_prediction_methods_agree() {
    let mut case = Case::<f64>::new(Problem { samples: 200, ..Problem::TABLE_2 }, 1);
    case.x = map_entries(&case.x, |col, x| x + col as f64);
    let (owned, _) = case.fit(case.shape(), Settings::default());
    let mut bytes = Aligned([0; 4096]);
    let length = owned.view().save(&[], &mut bytes.0).unwrap();
    assert_eq!(length, owned.view().saved_len(&[]));
    let model = Model::<f64>::load(&bytes.0[..length]).unwrap();
    assert_eq!(RegressionModel::from_view(&model), RegressionModel::from_view(&owned.view()));

    let batch = owned.predict(case.x.view()).unwrap();
    let (mut single, mut intercepts) = (map_entries(&batch, |_, _| 0.0), [0.0; 50]);
    for (x, y) in case.x.view().iter_rows().zip(single.view_mut().iter_rows_mut()) {
        model.predict(x, y).unwrap();
    }
    model.intercepts(&mut intercepts).unwrap();
    let dense = Matrix::product(&case.x, &owned.coefficients().unwrap()).unwrap();
    assert!(compute_distance(&batch, &single) < 1e-10);
    assert!(compute_distance(&batch, &map_entries(&dense, |col, y| y + intercepts[col])) < 1e-9);

    let mut y = [7.0; 50];
    assert!(matches!(model.predict(&[f64::NAN; 100], &mut y), Err(Error::NotFinite { .. })));
    assert_eq!(y, [7.0; 50]);
    bytes.0[100] ^= 1;
    assert!(Model::<f64>::load(&bytes.0[..length]).is_err());
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 600,
        rng_seed: proptest::test_runner::RngSeed::Fixed(3),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    /// Any shape fits in exactly its workspace, whatever its initial contents, within its bounds.
    #[test]
    fn every_shape_gives_a_model_within_its_bounds(
        (samples, predictors, responses) in (1..40usize, 1..30usize, 1..20usize),
        (rank, rows, cols) in (1..12usize, 1..36usize, 1..24usize),
        (noise, correlation) in (prop::sample::select(&[0.0f32, 1.0, 9.0]), prop::sample::select(&[0.0f32, 0.9, 1.0])),
        (gaps, intercept, seed) in any::<(bool, bool, u64)>(),
        (has_outliers, has_shared_noise, is_integrated) in any::<(bool, bool, bool)>(),
    ) {
        let truth = Problem { samples, predictors, responses, rank: 2, rows: predictors.min(3), cols: responses, noise, correlation };
        let (mut case, mut random) = (Case::<f32>::new(truth, seed), Random::new(!seed));
        let factor = build_matrix(samples, 1, |_, _| if has_shared_noise { 9.0 * random.normal::<f32>() } else { 0.0 });
        case.y = build_matrix(samples, responses, |i, j| case.y.at(i, j) + factor.at(i, 0));
        for a in [&mut case.x, &mut case.y] {
            let outlier_probability = if has_outliers { 0.1 / a.cols() as f32 } else { 0.0 };
            *a = build_matrix(samples, a.cols(), |i, j| match random.sample_bernoulli(outlier_probability) {
                true => [9999.0, -1e30][j % 2],
                false if is_integrated => a.view().column(j).take(i + 1).sum(),
                false => a.at(i, j),
            });
        }
        let y = build_matrix(samples, responses, |i, j| if gaps && i > 0 && random.sample_bernoulli(0.3) { f32::NAN } else { case.y.at(i, j) });
        let shape = Shape { max_rank: rank, max_rows: rows, max_cols: cols, gaps, ..case.shape() };
        let (x, y, settings) = (case.x.view(), y.view(), Settings { intercept, ..Settings::default() });
        let (mut reals, mut indices) = (vec![f32::NAN; shape.need().reals], vec![u32::MAX; shape.need().indices]);
        let short = Regression::new(x, y, shape, settings, Workspace::new(&mut reals[1..], &mut indices));
        let is_rejected = matches!(short, Err(Error::Workspace { .. }));
        prop_assert!(is_rejected);

        let mut stepped = Regression::new(x, y, shape, settings, Workspace::new(&mut reals, &mut indices))?;
        while stepped.step()? == Status::Running {
            stepped.model().check()?;
        }
        let report = stepped.report();
        prop_assert_eq!(stepped.step()?, report.status);
        prop_assert!(report.rank <= rank && report.active_rows <= rows && report.active_cols <= cols, "{:?}", report);

        let mut memory = Memory::new(shape.need())?;
        let mut solved = Regression::new(x, y, shape, settings, memory.workspace())?;
        solved.solve()?;
        prop_assert_eq!(solved.report(), report);
        prop_assert_eq!(RegressionModel::from_solver(&solved)?, RegressionModel::from_solver(&stepped)?);
    }
}

#[test]
fn noise_near_the_rounding_of_f32_needs_no_validation() {
    for seed in 0..4 {
        let case = Case::<f32>::new(Problem { noise: 0.08, ..Problem::table_3(5) }, seed);
        let (model, report) = case.fit(case.sized(), no_intercept());
        assert_eq!(
            (report.validation_error, model.view().active_rows),
            (None, &find_support(&case.u)[..])
        );
    }
}
