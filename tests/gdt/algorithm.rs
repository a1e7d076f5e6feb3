//! GDT as in Algorithm 1.

use super::*;
use thinrank::factored::Step;
use thinrank::linalg::Identity;
use thinrank::regression::gdt::{Family, Gdt};
use thinrank::{Error, Solver, Workspace};

/// Settings that continue past the statistical error, to the optimum itself.
fn exact_settings<T: Real>() -> Settings<T> {
    Settings { statistical_tolerance: T::ZERO, ..Settings::default() }
}

#[test]
fn gdt_reproduces_the_published_errors() {
    for (problem, cols, published) in
        [(Problem::TABLE_1, 50, 0.0488), (Problem::TABLE_2, 20, 0.087)]
    {
        let shape = Shape { active_rows: 20, active_cols: cols, ..Shape::new(50, 100, 50, 8) };
        let errors = (0..20).map(|seed| {
            let [x, y, truth] = draw(problem, seed);
            let actual = converged(
                &x,
                &y,
                shape,
                Settings::<f64> { intercept: false, ..Settings::default() },
            );
            assert_eq!(actual.as_slice().iter().filter(|&&entry| entry != 0.0).count(), 20 * cols);
            singular_values(&minus(&actual, &truth))[0] / singular_values(&truth)[0]
        });
        let ratio = errors.sum::<f64>() / 20.0 / published;
        assert!((0.8..1.2).contains(&ratio), "{ratio}");
    }
}

#[test]
fn noiseless_data_with_missing_values_and_intercepts_are_recovered() {
    let [x, y, truth] = draw(Problem { noise: 0.0, ..SMALL }, 1);
    let y = map(&y, |i, j, entry| if (i + 2 * j) % 7 == 0 { f64::NAN } else { entry + j as f64 });
    let (model, _) = regress_gdt(x.view(), y.view(), SMALL_SHAPE, Settings::default()).unwrap();
    assert!(relative_gap(&model.coefficients().unwrap(), &truth) < 1e-4);
    let at_zero = model.predict(Matrix::zeros(1, 20).unwrap().view()).unwrap();
    assert!((0..12).all(|j| (at_zero.at(0, j) - j as f64).abs() < 1e-4));
}

#[test]
fn units_offsets_order_and_precision_do_not_change_the_answer() {
    let [x, y, _] = draw(SMALL, 2);
    let baseline = converged::<f64>(&x, &y, SMALL_SHAPE, exact_settings());
    let unit = |j: usize| 10f64.powi(j as i32 + 5);
    let transformed_x = map(&x, |i, j, _| (x.at(59 - i, 19 - j) + 50.0) * unit(j));
    let transformed_y = map(&y, |i, j, _| (y.at(59 - i, 11 - j) - 80.0) * 1e30);
    let transformed =
        converged::<f32>(&transformed_x, &transformed_y, SMALL_SHAPE, exact_settings());
    let restored = map(&baseline, |i, j, _| transformed.at(19 - i, 11 - j) * unit(19 - i) / 1e30);
    assert!(relative_gap(&restored, &baseline) < 1e-3);
}

#[test]
fn the_published_fixed_step_reaches_the_same_fit() {
    let [x, y, _] = draw(SMALL, 2);
    let fixed = Settings { step: Step::Fixed(0.01), ..exact_settings() };
    let derived = converged::<f64>(&x, &y, SMALL_SHAPE, exact_settings());
    assert!(relative_gap(&converged(&x, &y, SMALL_SHAPE, fixed), &derived) < 1e-4);
}

#[test]
fn correlated_predictors_never_raise_the_objective_and_stepping_matches_solving() {
    let [x, y, _] = draw(Problem { correlation: 0.9, ..SMALL }, 3);
    let need = SMALL_SHAPE.need();
    let (mut reals, mut indices) = (vec![f64::NAN; need.reals], vec![u32::MAX; need.indices]);
    let workspace = Workspace::new(&mut reals, &mut indices);
    let mut gdt =
        Gdt::new(x.view(), y.view(), SMALL_SHAPE, Settings::default(), workspace).unwrap();
    while gdt.report().status == Status::Running {
        let before = gdt.report().objective;
        gdt.step().unwrap();
        gdt.model().check().unwrap();
        assert!(gdt.report().objective <= before * (1.0 + 1e-13));
    }
    let (model, report) =
        regress_gdt(x.view(), y.view(), SMALL_SHAPE, Settings::default()).unwrap();
    assert_eq!((gdt.step(), gdt.report()), (Ok(Status::Converged), report));
    assert_eq!(thinrank::host::RegressionModel::from_view(&gdt.model()), Ok(model));
}

#[test]
fn the_statistical_stop_ends_well_within_the_statistical_error() {
    for (seed, correlation, noise) in [(1, 0.0, 1.0), (2, 0.9, 1.0), (3, 0.9, 0.01), (4, 0.99, 0.1)]
    {
        let [x, y, truth] = draw(Problem { correlation, noise, ..SMALL }, seed);
        let [early, optimum] = [Settings::default(), exact_settings()]
            .map(|settings| converged::<f64>(&x, &y, SMALL_SHAPE, settings));
        assert!(relative_gap(&early, &optimum) < 0.5 * relative_gap(&truth, &optimum), "{seed}");
    }
}

#[test]
fn a_subnormal_predictor_counts_as_constant() {
    let [x, y, _] = draw(SMALL, 4);
    let shape = Shape { active_rows: 20, ..SMALL_SHAPE };
    let [subnormal, constant] = [1e-41, 0.0].map(|factor| {
        let x = map(&x, |_, j, entry| if j % 3 == 0 { factor * entry } else { entry });
        converged::<f32>(&x, &y, shape, Settings::default())
    });
    assert_eq!(subnormal, constant);
}

#[test]
fn constant_data_give_the_constant_model() {
    let [x, y, _] = draw(SMALL, 4);
    for (x, y) in [(&map(&x, |_, _, _| 0.1), &y), (&x, &map(&y, |_, _, _| 0.1))] {
        let actual = converged::<f32>(x, y, SMALL_SHAPE, Settings::default());
        assert_eq!(norm(actual.as_slice()), 0.0);
    }
}

#[test]
fn the_logistic_loss_finds_the_support_and_the_probabilities() {
    let [x, odds, truth] = draw(Problem { samples: 1500, noise: 0.0, ..SMALL }, 5);
    let mut random = Random::new(6);
    let probabilities = map(&odds, |_, _, z| Family::Logistic.mean(z - 1.0));
    let y = map(&probabilities, |_, j, probability| {
        f64::from(j > 0 && random.uniform::<f64>() < probability)
    });
    let settings = Settings { family: Family::Logistic, ..Settings::default() };
    let (model, report) =
        regress_gdt(x.view(), y.view(), Shape { samples: 1500, ..SMALL_SHAPE }, settings).unwrap();
    assert_eq!(report.status, Status::Converged);
    assert!(model.view().active_rows.iter().all(|&row| norm(truth.view().row(row as usize)) > 0.0));
    let actual = map(&model.predict(x.view()).unwrap(), |_, _, z| Family::Logistic.mean(z));
    assert!(
        relative_gap(
            &actual,
            &map(&probabilities, |_, j, probability| probability * f64::from(j > 0))
        ) < 0.1
    );
}

#[test]
fn the_identity_design_gives_a_two_way_sparse_svd() {
    let [_, _, truth] = draw(SMALL, 7);
    let mut random = Random::new(8);
    let y = map(&truth, |_, _, entry| entry + 0.01 * random.normal::<f64>());
    let shape = Shape { samples: 20, ..SMALL_SHAPE };
    let (mut memory, mut actual) = (Memory::new(shape.operator_need()).unwrap(), truth.clone());
    let settings = Settings { intercept: false, ..Settings::default() };
    let mut gdt =
        Gdt::with_operator(&Identity(20), y.view(), shape, settings, memory.workspace()).unwrap();
    assert_eq!(gdt.solve(), Ok(Status::Converged));
    gdt.model().coefficients(actual.view_mut()).unwrap();
    assert!(relative_gap(&actual, &truth) < 0.4 * relative_gap(&y, &truth));
}

#[test]
fn invalid_input_is_named_in_the_error() {
    let [x, y, _] = draw(SMALL, 1);
    let get_error = |x: &Matrix<f64>, y: &Matrix<f64>, shape, family| {
        regress_gdt(x.view(), y.view(), shape, Settings { family, ..Settings::default() })
            .unwrap_err()
    };
    let corrupt = |a, invalid| map(a, |i, j, entry| if (i, j) == (3, 2) { invalid } else { entry });
    assert_eq!(
        get_error(&corrupt(&x, f64::NAN), &y, SMALL_SHAPE, Family::Gaussian),
        Error::NotFinite { name: "x", row: 3, col: 2 }
    );
    assert_eq!(
        get_error(&x, &corrupt(&y, f64::INFINITY), SMALL_SHAPE, Family::Gaussian),
        Error::NotFinite { name: "y", row: 3, col: 2 }
    );
    assert!(get_error(&x, &y, SMALL_SHAPE, Family::Logistic).to_string().contains("label"));
    let oversized = Shape { rank: usize::MAX, ..SMALL_SHAPE };
    assert!(get_error(&x, &y, oversized, Family::Gaussian).to_string().contains("rank"));
}
