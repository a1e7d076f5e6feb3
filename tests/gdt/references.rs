//! The reference estimators.

use super::*;
use thinrank::host::{regress_penalised, regress_reduced_rank};
use thinrank::regression::gdt::Family;
use thinrank::regression::reference::{self, Norm, Rank};

#[test]
fn reduced_rank_regression_agrees_with_gdt_without_thresholding() {
    let [x, y, _] = draw(SMALL, 9);
    let gdt_theta = converged::<f64>(&x, &y, Shape::new(60, 20, 12, 2), Settings::default());
    let noise_level = (12f64.sqrt() + 20f64.sqrt()).powi(2) / 120.0;
    for rank in [Rank::AtMost(2), Rank::Penalty(1.2 * noise_level)] {
        let (fit, rank) = regress_reduced_rank(x.view(), y.view(), rank, true).unwrap();
        assert!(rank == 2 && relative_gap(&fit.theta, &gdt_theta) < 1e-4);
    }
}

#[test]
fn reduced_rank_regression_weights_duplicate_predictors_equally() {
    let [x, y, _] = draw(Problem { samples: 15, ..SMALL }, 10);
    let x = map(&x, |i, j, _| x.at(i, j % 5));
    let theta = regress_reduced_rank(x.view(), y.view(), Rank::AtMost(3), true).unwrap().0.theta;
    assert!(relative_gap(&map(&theta, |i, j, _| theta.at(i % 5, j)), &theta) < 1e-10);
}

/// At the optimum the gradient Xᵀ(Y − XΘ)/n has the dual norm λ, and its product with Θ is λ‖Θ‖.
#[test]
fn the_convex_estimators_meet_their_optimality_conditions() {
    let [x, y, _] = draw(Problem { samples: 16, correlation: 0.5, ..SMALL }, 11);
    let (x, weight) = (map(&x, |_, _, entry| 30.0 * entry + 5.0), 20.0);
    for penalty in [Norm::Entries, Norm::Rows, Norm::Nuclear] {
        let component_norms = |a: &Matrix<f64>| match penalty {
            Norm::Entries => a.as_slice().iter().map(|entry| entry.abs()).collect(),
            Norm::Rows => a.view().iter_rows().map(norm).collect(),
            Norm::Nuclear => singular_values(a),
        };
        let settings = reference::Settings::new(weight);
        let (fit, report) = regress_penalised(x.view(), y.view(), penalty, settings).unwrap();
        assert_eq!(report.status, Status::Converged);
        assert_eq!(
            report.kept,
            component_norms(&fit.theta).iter().filter(|&&size| size > 1e-12).count()
        );
        let fitted = Matrix::product(&x, &fit.theta).unwrap();
        let residual = map(&y, |i, j, y| (y - fitted.at(i, j) - fit.intercepts[j]) / 16.0);
        assert!(residual.view().column(0).sum::<f64>().abs() < 1e-12);
        let gradient = Matrix::product(x.t(), &residual).unwrap();
        let inner_product = linalg::vector::dot(gradient.as_slice(), fit.theta.as_slice());
        assert!(
            (component_norms(&gradient).into_iter().fold(0.0, f64::max) / weight - 1.0).abs()
                < 1e-5
        );
        assert!(
            (inner_product / component_norms(&fit.theta).iter().sum::<f64>() / weight - 1.0).abs()
                < 1e-5
        );

        let settings = reference::Settings::new(weight as f32);
        let single =
            regress_penalised(x.cast().view(), y.cast().view(), penalty, settings).unwrap();
        assert_eq!(single.1.status, Status::Converged);
        assert!(relative_gap(&single.0.theta.cast(), &fit.theta) < 5e-3);
    }
}

#[test]
fn the_nuclear_norm_stops_at_rounding_error() {
    let [x, y, _] = draw(Problem::table_3(5), 1);
    let settings = reference::Settings { max_iterations: 400, ..reference::Settings::new(2.0f32) };
    let (_, report) =
        regress_penalised(x.cast().view(), y.cast().view(), Norm::Nuclear, settings).unwrap();
    assert_ne!(report.status, Status::IterationLimit);
}

/// The gradient is computed here from the definition of each loss, over the observed entries.
#[test]
fn each_loss_is_minimised_with_missing_values_and_with_or_without_intercepts() {
    let [x, y, _] = draw(SMALL, 12);
    let label = |i, j, entry: f64| if i % 12 == j { f64::NAN } else { f64::from(entry > 0.5) };
    let (y, lambda) = (map(&y, label), 0.02);
    for family in [Family::Gaussian, Family::Logistic] {
        for intercept in [false, true] {
            let settings =
                reference::Settings { family, intercept, ..reference::Settings::new(lambda) };
            let (fit, _) = regress_penalised(x.view(), y.view(), Norm::Entries, settings).unwrap();
            let linear = Matrix::product(&x, &fit.theta).unwrap();
            let residual = map(&y, |i, j, y| {
                let mean = family.mean(linear.at(i, j) + fit.intercepts[j]);
                if y.is_nan() { 0.0 } else { (y - mean) / 60.0 }
            });
            let gradient = Matrix::product(x.t(), &residual).unwrap();
            for (&slope, &theta) in gradient.as_slice().iter().zip(fit.theta.as_slice()) {
                let violation = if theta == 0.0 {
                    slope.abs() - lambda
                } else {
                    (slope - lambda * theta.signum()).abs()
                };
                assert!(violation < 1e-4 * lambda, "{family:?} {intercept} {violation}");
            }
            let sum = residual.view().column(0).sum::<f64>();
            assert!(if intercept { sum.abs() < 1e-7 } else { fit.intercepts[0] == 0.0 });
        }
    }
}
