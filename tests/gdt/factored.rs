//! The gradient loop, balancing and the subspace distance.

use super::relative_gap;
use thinrank::factored::{self, Descent, Loss, Penalty, Settings, Shape, Step};
use thinrank::host::{Matrix, Memory};
use thinrank::linalg::{self, vector::sum_of_squares};
use thinrank::{Error, Mat, MatMut, Random, Real, Result, Status};

fn normal_matrix<T: Real>(random: &mut Random, rows: usize, cols: usize) -> Matrix<T> {
    Matrix::from_fn(rows, cols, |_, _| random.normal()).unwrap()
}

/// ½·weight·‖U Vᵀ − target‖², whose minimisers are known.
struct FrobeniusLoss<T> {
    target: Matrix<T>,
    weight: T,
}

impl<T: Real> Loss<T> for FrobeniusLoss<T> {
    fn curvature(&self) -> T {
        self.weight
    }

    fn evaluate(&mut self, u: Mat<T>, v: Mat<T>, du: MatMut<T>, dv: MatMut<T>) -> Result<T> {
        let mut residual = self.target.clone();
        linalg::gemm(T::ONE, u, v.t(), -T::ONE, residual.view_mut())?;
        linalg::gemm(self.weight, &residual, v, T::ZERO, du)?;
        linalg::gemm(self.weight, residual.t(), u, T::ZERO, dv)?;
        Ok(T::from_f64(0.5) * self.weight * sum_of_squares(residual.view()))
    }
}

const SHAPE: Shape = Shape { rows: 9, cols: 7, rank: 3 };

/// A matrix with these singular values, times `unit`.
fn diagonal_matrix<T: Real>(unit: f64, values: [f64; 4]) -> Matrix<T> {
    let entry = |i: usize, j| T::from_f64(if i == j && i < 4 { unit * values[i] } else { 0.0 });
    Matrix::from_fn(SHAPE.rows, SHAPE.cols, entry).unwrap()
}

/// Descends from a random start of the given size, and checks that the objective never rises.
fn run_descent<T: Real>(
    loss: &mut FrobeniusLoss<T>,
    settings: Settings<T>,
    size: f64,
) -> (Status, Matrix<T>) {
    let (mut reals, mut indices) =
        (vec![T::NAN; SHAPE.need().reals], vec![0; SHAPE.need().indices]);
    let workspace = thinrank::Workspace::new(&mut reals, &mut indices);
    let mut descent = Descent::new(SHAPE, settings, workspace).unwrap();
    let (mut random, (mut u, mut v)) = (Random::new(3), descent.factors_mut());
    for entry in u.iter_rows_mut().chain(v.iter_rows_mut()).flatten() {
        *entry = T::from_f64(size) * random.normal();
    }
    while descent.status() == Status::Running {
        let before = descent.objective().to_f64();
        descent.step(loss).unwrap();
        assert!(descent.objective().to_f64() <= before * (1.0 + 65.0 * T::EPSILON.to_f64()));
    }
    let (u, v) = descent.factors();
    (descent.status(), Matrix::product(u, v.t()).unwrap())
}

fn check_known_minimisers<T: Real>(tolerance: f64) {
    for (unit, weight) in [(1.0, 1.0), (1e8, 1e-6), (1e-8, 1e6), (1e-4, 1e-4)] {
        let target = diagonal_matrix::<T>(unit, [4.0, 2.0, 1.0, 0.5]);
        let mut loss = FrobeniusLoss { target, weight: T::from_f64(weight) };
        for (penalty, values) in [
            (Penalty::Balance, [4.0, 2.0, 1.0, 0.0]),
            (Penalty::Ridge(T::from_f64(1.5 * unit * weight)), [2.5, 0.5, 0.0, 0.0]),
            (Penalty::Ridge(T::from_f64(1e-5 * unit * weight)), [3.99999, 1.99999, 0.99999, 0.0]),
        ] {
            let settings = Settings { penalty, ..Settings::default() };
            let (status, actual) = run_descent(&mut loss, settings, unit.sqrt());
            assert_eq!(status, Status::Converged, "{unit} {penalty:?}");
            assert!(relative_gap(&actual, &diagonal_matrix(unit, values)) < tolerance);
        }
    }
}

#[test]
fn descent_finds_the_truncated_and_the_shrunk_svd_at_any_scale() {
    check_known_minimisers::<f64>(1e-8);
    check_known_minimisers::<f32>(1e-4);
}

#[test]
fn a_ridge_above_the_largest_value_converges_to_zero() {
    let mut loss =
        FrobeniusLoss { target: diagonal_matrix(1.0, [4.0, 2.0, 1.0, 0.5]), weight: 1.0 };
    let settings = Settings { penalty: Penalty::Ridge(5.0), ..Settings::default() };
    let (status, actual) = run_descent(&mut loss, settings, 1.0);
    assert_eq!(status, Status::Converged);
    assert!(sum_of_squares(actual.view()) < 1e-20);
}

#[test]
fn a_fixed_step_converges_if_short_and_stalls_if_long() {
    let mut loss =
        FrobeniusLoss { target: diagonal_matrix(1.0, [4.0, 2.0, 1.0, 0.5]), weight: 1.0 };
    for (size, expected) in [(0.02, Status::Converged), (50.0, Status::Stalled)] {
        let settings = Settings { step: Step::Fixed(size), ..Settings::default() };
        assert_eq!(run_descent(&mut loss, settings, 0.3).0, expected);
    }
}

#[test]
fn thresholding_keeps_exactly_the_requested_rows_and_columns() {
    let mut loss =
        FrobeniusLoss { target: normal_matrix::<f64>(&mut Random::new(1), 9, 7), weight: 1.0 };
    let settings = Settings { active_rows: Some(5), active_cols: Some(4), ..Settings::default() };
    let (status, actual) = run_descent(&mut loss, settings, 1.0);
    assert_eq!(status, Status::Converged);
    assert_eq!(actual.as_slice().iter().filter(|&&entry| entry != 0.0).count(), 20);
}

#[test]
fn a_short_workspace_is_an_error() {
    let need = thinrank::Need { reals: SHAPE.need().reals - 1, ..SHAPE.need() };
    let mut memory = Memory::<f32>::new(need).unwrap();
    let error = Descent::new(SHAPE, Settings::default(), memory.workspace()).err();
    assert_eq!(error, Some(Error::Workspace { actual: need, expected: SHAPE.need() }));
}

fn check_balance(u: &mut Matrix<f32>, v: &mut Matrix<f32>) -> Vec<f32> {
    let mut values = vec![0.0; u.cols()];
    let mut memory = Memory::new(factored::balance_need(u.cols())).unwrap();
    let product = Matrix::product(&*u, v.t()).unwrap();
    factored::balance(u.view_mut(), v.view_mut(), &mut values, memory.workspace()).unwrap();
    assert!(relative_gap(&Matrix::product(&*u, v.t()).unwrap(), &product) < 3e-5);
    assert!(values.is_sorted_by(|a, b| a >= b));
    values
}

#[test]
fn balancing_gives_equal_diagonal_grams_for_graded_and_extreme_factors() {
    let mut random = Random::new(2);
    for (unit, grade) in [(1.0, 1.0), (1e25, 1.0), (1e-25, 1.0), (1.0, 0.1), (1.0, 10.0f32)] {
        let mut factor = |rows, unit: f32| {
            let entry = |_, j| unit * grade.powi(j as i32) * random.normal::<f32>();
            Matrix::from_fn(rows, 4, entry).unwrap()
        };
        let (mut u, mut v) = (factor(70, unit), factor(33, 1.0 / unit));
        let values = check_balance(&mut u, &mut v);
        for gram in [&u, &v].map(|factor| Matrix::product(factor.t(), factor).unwrap()) {
            for (i, j) in (0..16).map(|entry| (entry / 4, entry % 4)) {
                let scaled = gram.at(i, j) / (values[i] * values[j]).sqrt();
                assert!((scaled - f32::from(i == j)).abs() < 1e-5, "{unit} {grade} {scaled}");
            }
        }
    }
}

#[test]
fn balancing_keeps_the_product_of_dependent_and_zero_columns() {
    let mut random = Random::new(4);
    for rows in [1, 2, 40] {
        let base = normal_matrix::<f32>(&mut random, rows, 4);
        let entry = |i, j: usize| if j == 1 { 0.0 } else { base.at(i, j.min(2)) };
        let mut u = Matrix::from_fn(rows, 4, entry).unwrap();
        let values = check_balance(&mut u, &mut normal_matrix(&mut random, 3, 4));
        assert!(values[2] < 0.01 * values[0]);
    }
}

#[test]
fn the_distance_is_the_minimum_over_rotations() {
    let mut random = Random::new(5);
    let (u, v) = (normal_matrix::<f64>(&mut random, 6, 2), normal_matrix::<f64>(&mut random, 5, 2));
    let rotate = |factor: &Matrix<f64>, angle: f64| {
        let rotation = [angle.cos(), angle.sin(), -angle.sin(), angle.cos()];
        Matrix::product(factor, Mat::new(&rotation, 2, 2).unwrap()).unwrap()
    };
    let mut memory = Memory::new(factored::subspace_distance_need(6, 5, 2)).unwrap();
    let mut distance = |a: &Matrix<f64>, b: &Matrix<f64>| {
        factored::subspace_distance((a.view(), b.view()), (u.view(), v.view()), memory.workspace())
            .unwrap()
    };
    assert!(distance(&rotate(&u, 1.0), &rotate(&v, 1.0)) < 1e-14);

    let (mut a, mut b) = (rotate(&u, 1.0), rotate(&v, 1.2));
    for entry in a.as_mut_slice().iter_mut().chain(b.as_mut_slice()) {
        *entry += 0.2 * random.normal::<f64>();
    }
    let frobenius_distance =
        |a, b: Matrix<f64>| relative_gap(a, &b) * sum_of_squares(b.view()).sqrt();
    let angles = (0..6283).map(|step| f64::from(step) / 1000.0);
    let sums = angles.map(|angle| {
        frobenius_distance(&a, rotate(&u, angle)) + frobenius_distance(&b, rotate(&v, angle))
    });
    assert!((distance(&a, &b) - sums.fold(f64::MAX, f64::min)).abs() < 1e-5);
}

#[test]
fn an_attached_loss_makes_a_solver_with_the_same_iterates() {
    let new_loss =
        || FrobeniusLoss { target: diagonal_matrix(1.0, [4.0, 2.0, 1.0, 0.5]), weight: 1.0 };
    let mut memories = [(); 2].map(|()| Memory::<f64>::new(SHAPE.need()).unwrap());
    let [mut unattached, attached] = memories.each_mut().map(|memory| {
        let mut descent = Descent::new(SHAPE, Settings::default(), memory.workspace()).unwrap();
        Random::new(1).fill_normal(descent.factors_mut().0);
        descent
    });
    let mut attached = attached.with_loss(new_loss());
    assert_eq!(thinrank::Solver::solve(&mut attached), Ok(Status::Converged));
    assert_eq!(unattached.solve(&mut new_loss()), Ok(Status::Converged));
    assert_eq!(attached.objective(), unattached.objective());
    assert!((attached.objective() - 0.125).abs() < 1e-12);
}
