//! The streaming regression: accuracy, change points, missing values, invalid input and checkpoints.

mod conditions;

use super::{Case, build_matrix, compute_distance, find_support, map_entries};
use thinrank::host::{Matrix, Memory, RegressionModel};
use thinrank::simulate::regression::Problem;
use thinrank::stream::regression::{Settings, Shape, StreamingRegression};
use thinrank::{Error, Random, Workspace, linalg};

const SHAPE: Shape = Shape { max_rank: 8, max_rows: 20, ..Shape::new(100, 50) };
const SMALL: Problem =
    Problem { predictors: 12, responses: 6, rank: 2, rows: 4, cols: 6, ..Problem::TABLE_1 };

fn new_fit(shape: Shape, memory: &mut Memory<f32>) -> StreamingRegression<'_, f32> {
    StreamingRegression::new(shape, Settings::default(), memory.workspace()).unwrap()
}

fn feed_rows(fit: &mut StreamingRegression<'_, f32>, x: &Matrix<f32>, y: &Matrix<f32>) {
    x.view().iter_rows().zip(y.view().iter_rows()).for_each(|(x, y)| fit.update(x, y).unwrap());
}

fn copy_model(fit: &StreamingRegression<'_, f32>) -> RegressionModel<f32> {
    RegressionModel::from_view(&fit.model()).unwrap()
}

fn save_to_vec(fit: &StreamingRegression<'_, f32>) -> Vec<u8> {
    let mut bytes = vec![0; fit.saved_len(&[])];
    assert_eq!(fit.save(&[], &mut bytes), Ok(bytes.len()));
    bytes
}

/// The error of what recursive least squares computes: least squares with the same forgetting.
fn least_squares_error(case: &Case<f32>) -> f64 {
    let apply_weights = |a: &Matrix<f32>| {
        build_matrix(a.rows(), a.cols(), |i, j| {
            f64::from(a.at(i, j)) * 0.9975f64.powf((a.rows() - i) as f64 / 2.0)
        })
    };
    let (x, y) = (apply_weights(&case.x), apply_weights(&case.y));
    let (mut gram, mut theta) =
        (Matrix::product(x.t(), &x).unwrap(), Matrix::product(x.t(), &y).unwrap());
    linalg::cholesky(gram.view_mut()).unwrap();
    linalg::cholesky_solve(gram.view(), theta.view_mut()).unwrap();
    compute_distance(&theta.cast(), &case.truth())
}

#[test]
fn it_beats_recursive_least_squares_and_follows_a_change() {
    let mut memory = Memory::new(SHAPE.need()).unwrap();
    let mut fit = new_fit(SHAPE, &mut memory);
    let (mut error, mut rls_error) = (0.0, 0.0);
    for seed in 0..4 {
        // Three memory lengths of each truth.
        let case = Case::new(Problem { samples: 1200, ..Problem::TABLE_1 }, seed);
        for (index, (x, y)) in case.x.view().iter_rows().zip(case.y.view().iter_rows()).enumerate()
        {
            fit.update(x, y).unwrap();
            if index + 1 == 250 {
                assert_eq!(fit.model().active_rows, find_support(&case.u));
            }
        }
        assert_eq!(fit.model().active_rows, find_support(&case.u));
        error += case.error(&copy_model(&fit));
        rls_error += least_squares_error(&case);
    }
    assert!(3.0 * error < rls_error, "{error} against {rls_error}");
}

/// The root mean square error against the noiseless responses, after streaming the case with x and
/// y in other units.
fn compute_stream_error(
    case: &Case<f32>,
    x_unit: impl Fn(usize, f32) -> f32,
    mut reading: impl FnMut(usize, usize, f32) -> f32,
    to_original_units: impl Fn(usize, f32) -> f32,
    before: impl FnOnce(&mut StreamingRegression<'_, f32>),
) -> f64 {
    let shape = Shape::new(12, 6);
    let mut memory = Memory::new(shape.need()).unwrap();
    let mut fit = new_fit(shape, &mut memory);
    before(&mut fit);
    let x = map_entries(&case.x, x_unit);
    feed_rows(&mut fit, &x, &build_matrix(x.rows(), 6, |i, j| reading(i, j, case.y.at(i, j))));
    let predicted = map_entries(&copy_model(&fit).predict(x.view()).unwrap(), to_original_units);
    compute_distance(&predicted, &Matrix::product(&case.x, &case.truth()).unwrap())
        / (6.0 * x.rows() as f64).sqrt()
}

#[test]
fn extreme_units_offsets_idling_and_dropouts_cost_little() {
    let case = Case::new(Problem { samples: 3000, ..SMALL }, 1);
    let (identity, as_read) = (|_, value| value, |_, _, value| value);
    let baseline = compute_stream_error(&case, identity, as_read, identity, |_| {});
    assert!(baseline < 0.1, "{baseline}");

    let unit = |col: usize| [1e-20, 1e20][col % 2];
    let units = compute_stream_error(
        &case,
        |j, x| x * unit(j),
        |_, j, y| y * unit(j),
        |j, y| y / unit(j),
        |_| {},
    );
    let offsets = compute_stream_error(
        &case,
        |_, x| x + 101_325.0,
        |_, _, y| y + 101_325.0,
        |_, y| y - 101_325.0,
        |_| {},
    );
    let idle = compute_stream_error(&case, identity, as_read, identity, |fit| {
        feed_rows(fit, &case.x, &case.y);
        (0..60_000).for_each(|_| fit.update(&[0.0; 12], &[1.0; 6]).unwrap());
    });
    for error in [units, offsets, idle] {
        assert!(error < 1.1 * baseline, "{units}, {offsets}, {idle} against {baseline}");
    }

    let mut random = Random::new(2);
    let with_dropouts = |i, j, y| {
        if random.sample_bernoulli(0.3) || (j == 1 && i < 500) { f32::NAN } else { y + 1e4 }
    };
    let missing = compute_stream_error(&case, identity, with_dropouts, |_, y| y - 1e4, |_| {});
    assert!(missing < 1.6 * baseline, "{missing} against {baseline}");
}

#[test]
fn a_checkpoint_continues_bit_for_bit_from_every_move() {
    let (case, shape) = (Case::<f32>::new(Problem { samples: 90, ..SMALL }, 3), Shape::new(12, 6));
    let (mut reals, mut indices) =
        (vec![f32::NAN; shape.need().reals], vec![9; shape.need().indices]);
    let workspace = Workspace::new(&mut reals, &mut indices);
    let mut uninterrupted =
        StreamingRegression::new(shape, Settings::default(), workspace).unwrap();
    let mut bytes = save_to_vec(&uninterrupted);
    // A sparse response, an outlier during warm-up and one after it, and a change point.
    let readings = build_matrix(90, 6, |row, col| match col {
        0 if row % 3 > 0 => f32::NAN,
        1 if row == 2 || row == 40 => 9999.0,
        2 if row >= 50 => case.y.at(row, col) + 500.0,
        _ => case.y.at(row, col),
    });
    for (x, y) in case.x.view().iter_rows().zip(readings.view().iter_rows()) {
        let mut memory =
            Memory::new(Shape::from_checkpoint::<f32>(&bytes).unwrap().need()).unwrap();
        let mut resumed = StreamingRegression::restore(&bytes, memory.workspace()).unwrap();
        resumed.update(x, y).unwrap();
        uninterrupted.update(x, y).unwrap();
        bytes = save_to_vec(&resumed);
        assert_eq!(bytes, save_to_vec(&uninterrupted));
    }
    assert_eq!((uninterrupted.model().rank(), uninterrupted.report().change_count), (2, 1));

    let mut memory = Memory::<f32>::new(shape.need()).unwrap();
    assert!(StreamingRegression::restore(&bytes[..bytes.len() - 1], memory.workspace()).is_err());
    bytes[200] ^= 4;
    assert!(StreamingRegression::restore(&bytes, memory.workspace()).is_err());
}

#[test]
fn an_invalid_or_empty_sample_changes_nothing() {
    let (case, shape) = (Case::<f32>::new(SMALL, 3), Shape::new(12, 6));
    let mut memory = Memory::new(shape.need()).unwrap();
    let mut fit = new_fit(shape, &mut memory);
    feed_rows(&mut fit, &case.x, &case.y);
    let before = save_to_vec(&fit);
    assert!(matches!(fit.update(&[0.0; 11], &[0.0; 6]), Err(Error::Length { name: "x", .. })));
    assert!(matches!(
        fit.update(&[f32::NAN; 12], &[0.0; 6]),
        Err(Error::NotFinite { name: "x", .. })
    ));
    assert!(matches!(
        fit.update(&[0.0; 12], &[f32::INFINITY; 6]),
        Err(Error::NotFinite { name: "y", .. })
    ));
    assert!(matches!(fit.update(&[f32::MAX; 12], &[0.0; 6]), Err(Error::Overflow { .. })));
    assert_eq!(fit.update(&[1.0; 12], &[f32::NAN; 6]), Ok(()));
    assert_eq!(save_to_vec(&fit), before);
}

/// Release 0.1.0 saved this after 601 samples of y = (2x₀ + 5, x₀ − x₂, x₃) with noise of 0.1. The
/// last response was read on every tenth sample.
static VERSION_1: &[u8] = include_bytes!("../models/streaming-sparse.model");

#[test]
fn a_version_1_checkpoint_keeps_its_model_and_gains_intervals_and_sparse_fits() {
    let mut memory = Memory::new(Shape::from_checkpoint::<f32>(VERSION_1).unwrap().need()).unwrap();
    let mut fit = StreamingRegression::<f32>::restore(VERSION_1, memory.workspace()).unwrap();
    let predict = |fit: &StreamingRegression<'_, f32>| {
        let (mut y, mut stds) = ([0.0; 3], [0.0; 3]);
        fit.model().predict(&[1.0; 4], &mut y).unwrap();
        fit.model().predict_std(&fit.uncertainty(), &[1.0; 4], &mut stds).unwrap();
        (y, stds)
    };
    let (y, stds) = predict(&fit);
    let released: [f32; 3] = [7.0043197, 0.014161602, 0.6790633];
    assert!(y.iter().zip(released).all(|(y, expected)| (y - expected).abs() < 1e-5), "{y:?}");
    assert!(stds[..2].iter().all(|std| (0.08..0.16).contains(std)) && stds[2] > 0.2, "{stds:?}");

    let mut random = Random::new(1);
    for time in 0..4000 {
        // After 40 new readings, the bias that 0.1.0 left in the sparse response is gone.
        assert!(time != 400 || (predict(&fit).0[2] - 1.0).abs() < 0.06);
        let x: [f32; 4] = std::array::from_fn(|_| random.normal());
        let sparse = if time % 10 == 0 { x[3] } else { f32::NAN };
        let y = [2.0 * x[0] + 5.0, x[0] - x[2], sparse].map(|y| y + 0.1 * random.normal::<f32>());
        fit.update(&x, &y).unwrap();
    }
    let (y, stds) = predict(&fit);
    assert!(y.iter().zip([7.0, 0.0, 1.0]).all(|(y, truth)| (y - truth).abs() < 0.06), "{y:?}");
    assert!(stds.iter().all(|std| (0.07..0.14).contains(std)), "{stds:?}");
    assert_eq!(save_to_vec(&fit)[8..10], [2, 0]);
}

/// Saved after 200 samples of y = 5 + (1, 2)(2x₀ − x₂) with noise of 0.001. The second response
/// was read on every fourth sample.
static VERSION_2: &[u8] = include_bytes!("../models/streaming-v2.model");

#[test]
fn a_version_2_checkpoint_opens_with_its_intervals_and_counts() {
    let mut memory = Memory::new(Shape::from_checkpoint::<f32>(VERSION_2).unwrap().need()).unwrap();
    let mut fit = StreamingRegression::<f32>::restore(VERSION_2, memory.workspace()).unwrap();
    (0..3).for_each(|_| fit.update(&[0.0; 3], &[5.0, f32::NAN]).unwrap());
    let (x, mut y, mut stds) = ([1.0, 7.0, -1.0], [0.0; 2], [0.0; 2]);
    fit.model().predict(&x, &mut y).unwrap();
    fit.model().predict_std(&fit.uncertainty(), &x, &mut stds).unwrap();
    assert!((y[0] - 8.0).abs() < 0.002 && (y[1] - 11.0).abs() < 0.002, "{y:?}");
    assert!(stds.iter().all(|std| (0.0007..0.01).contains(std)), "{stds:?}");
    assert_eq!(fit.report().sample_count, 203);
}

#[test]
fn extreme_values_leave_a_valid_model_and_a_restorable_checkpoint() {
    let extremes = [0.0, 1e-42, 1e-30, 1e19, -1e30, 8e37, f32::MAX, f32::NAN, f32::NAN];
    for seed in 0..300 {
        let mut random = Random::new(seed);
        let [predictors, responses, max_rank, max_rows, max_cols] =
            [6, 4, 3, 6, 4].map(|max| 1 + random.sample_index(max));
        let shape = Shape { predictors, responses, max_rank, max_rows, max_cols };
        let forgetting = [0.9, 0.99][random.sample_index(2)];
        let settings = Settings { forgetting, intercept: seed % 4 > 0, ..Settings::default() };
        let [mut first, mut second] = [(); 2].map(|()| Memory::new(shape.need()).unwrap());
        let mut fit = StreamingRegression::new(shape, settings, first.workspace()).unwrap();
        let mut scales = vec![1.0f32; predictors + responses];
        for _ in 0..120 {
            let common = random.normal::<f32>();
            let mut cells: Vec<f32> = scales
                .iter()
                .map(|scale| scale * (common + 0.1 * random.normal::<f32>()))
                .collect();
            let (index, extreme) =
                (random.sample_index(cells.len()), extremes[random.sample_index(9)]);
            match random.sample_index(20) {
                0 if extreme.is_finite() => scales[index] = extreme,
                0..8 => cells[index] = extreme,
                _ => {}
            }
            let (before, (x, y)) = (save_to_vec(&fit), cells.split_at(predictors));
            let mut resumed = StreamingRegression::restore(&before, second.workspace()).unwrap();
            let outcome = fit.update(x, y);
            assert_eq!(resumed.update(x, y), outcome);
            assert!(save_to_vec(&resumed) == save_to_vec(&fit), "seed {seed}");
            match outcome {
                Ok(()) | Err(Error::Overflow { name: "a coefficient" }) => {}
                Err(error) => assert!(save_to_vec(&fit) == before, "seed {seed}: {error}"),
            }
            fit.model().check().unwrap();
            fit.uncertainty().check(&fit.model()).unwrap();
        }
    }
}
