//! Sparse SVD.

use super::*;
use std::ops::Range;
use thinrank::host::{SparseLayers, bicluster};
use thinrank::regression::sparse_svd::Settings;

type Block = (Range<usize>, Range<usize>, f64);

const BLOCKS: [Block; 3] = [(0..25, 0..30, 3.0), (40..52, 20..45, -3.0), (70..78, 100..110, 3.0)];

/// The blocks on a level for each column, plus noise.
fn generate_table(blocks: &[Block], noise: f64, seed: u64) -> Matrix<f64> {
    let mut random = Random::new(seed);
    let entry = |i, j| {
        let within = blocks.iter().filter(|(rows, cols, _)| rows.contains(&i) && cols.contains(&j));
        within.map(|block| block.2).sum::<f64>() + j as f64 + noise * random.normal::<f64>()
    };
    Matrix::from_fn(80, 120, entry).unwrap()
}

fn fit<T: Real>(table: &Matrix<f64>, settings: Settings) -> SparseLayers<T> {
    let (layers, report) = bicluster(table.cast().view(), 8, settings).unwrap();
    assert_eq!(report.status, Status::Converged);
    layers
}

fn reconstruct<T: Real>(layers: &SparseLayers<T>) -> Matrix<f64> {
    let scores = map(&layers.left.cast(), |layer, _, entry| entry * layers.values[layer].to_f64());
    let sum = Matrix::product(scores.t(), &layers.right.cast()).unwrap();
    map(&sum, |_, j, entry| entry + layers.offsets[j].to_f64())
}

fn count_support_errors(loadings: &[f64], members: &Range<usize>) -> usize {
    (0..loadings.len()).filter(|i| (loadings[*i] != 0.0) != members.contains(i)).count()
}

#[test]
fn planted_blocks_are_found_with_their_rows_and_columns() {
    for (seed, noise) in [(1, 1.0), (2, 1.0), (3, 1.0), (4, 0.01), (5, 0.0)] {
        let layers = fit::<f64>(&generate_table(&BLOCKS, noise, seed), Settings::default());
        assert_eq!(layers.values.len(), 3, "{seed}");
        for (layer, (rows, cols, _)) in BLOCKS.iter().enumerate() {
            let error_count = count_support_errors(layers.left.view().row(layer), rows)
                + count_support_errors(layers.right.view().row(layer), cols);
            assert!(error_count <= 3, "seed {seed}, layer {layer}: {error_count}");
        }
        let error = minus(&reconstruct(&layers), &generate_table(&BLOCKS, 0.0, 0));
        assert!(norm(error.as_slice()) < 20.0 * noise + 0.01);
    }
}

#[test]
fn noise_and_constants_have_no_layers() {
    for seed in 0..10 {
        assert!(
            fit::<f32>(&generate_table(&[], seed as f64, seed), Settings::default())
                .values
                .is_empty()
        );
    }
}

/// Entries of mean 0 and variance 1, with heavy tails, skewness or few distinct values.
fn sample_noise(distribution: usize, random: &mut Random) -> f64 {
    let mut student_t = |dof: usize| {
        let chi_squared: f64 = (0..dof).map(|_| random.normal::<f64>().powi(2)).sum();
        random.normal::<f64>() * ((dof - 2) as f64 / chi_squared).sqrt()
    };
    match distribution {
        0 => student_t(3),
        1 => student_t(5),
        2 => {
            ((0..50).filter(|_| random.sample_bernoulli(0.002)).count() as f64 - 0.1)
                / 0.1f64.sqrt()
        }
        3 => (f64::from(random.sample_bernoulli(0.05)) - 0.05) / 0.0475f64.sqrt(),
        4 => (random.normal::<f64>().exp() - 1.6487) / 2.16,
        _ => random.normal(),
    }
}

/// Noise of a random shape and distribution, whose level may vary by row and by column.
fn generate_mixed_noise(seed: u64) -> Matrix<f64> {
    let random = &mut Random::new(seed);
    let (rows, cols) = [(200, 100), (160, 240), (400, 40)][random.sample_index(3)];
    let [row_stds, col_stds] = [rows, cols].map(|count| {
        let log_std = [0.0, 0.3, 0.5][random.sample_index(3)];
        (0..count).map(|_| (log_std * random.normal::<f64>()).exp()).collect::<Vec<_>>()
    });
    let distribution = random.sample_index(6);
    let entry = |i: usize, j: usize| row_stds[i] * col_stds[j] * sample_noise(distribution, random);
    Matrix::from_fn(rows, cols, entry).unwrap()
}

#[test]
fn non_normal_and_heteroscedastic_noise_has_no_layers() {
    for seed in 0..60 {
        let layers = fit::<f32>(&generate_mixed_noise(seed), Settings::default());
        let sizes = [&layers.left, &layers.right]
            .map(|side| (count_support_errors(&side.cast().into_vec(), &(0..0)), side.cols()));
        assert!(layers.values.is_empty(), "seed {seed}: (members, length) {sizes:?}");
    }
}

#[test]
fn a_block_in_non_normal_and_heteroscedastic_noise_is_recovered() {
    for seed in 100..140 {
        let noise = generate_mixed_noise(seed);
        let table = map(&noise, |i, j, entry| entry + 4.0 * f64::from(i < 20 && j < 15));
        let layers = fit::<f64>(&table, Settings::default());
        assert_eq!(layers.values.len(), 1, "seed {seed}");
        let error_count = count_support_errors(layers.left.view().row(0), &(0..20))
            + count_support_errors(layers.right.view().row(0), &(0..15));
        assert!(error_count <= 7, "seed {seed}: {error_count}");
        // The trivial estimate, each column's mean, has an error of about 4 √(20 · 15).
        let signal = map(&reconstruct(&layers), |_, j, entry| entry - layers.offsets[j]);
        let error = minus(&signal, &minus(&table, &noise));
        assert!(norm(error.as_slice()) < 0.5 * 4.0 * 300f64.sqrt(), "seed {seed}");
    }
}

#[test]
fn outliers_and_a_noisy_row_or_column_are_not_layers() {
    let table = map(&generate_table(&BLOCKS[..1], 1.0, 8), |i, j, entry| {
        let gain = if i == 50 || j == 70 { 20.0 } else { 1.0 };
        if (i, j) == (60, 90) { 9999.0 } else { gain * (entry - j as f64) }
    });
    let layers = fit::<f64>(&table, Settings::default());
    assert_eq!(layers.values.len(), 1);
    assert!(count_support_errors(layers.left.view().row(0), &BLOCKS[0].0) <= 2);
    assert!(count_support_errors(layers.right.view().row(0), &BLOCKS[0].1) <= 2);
}

#[test]
fn columns_may_have_different_units() {
    let unit = |j: usize| [1e-3, 1.0, 1e3][j % 3];
    let table = map(&generate_table(&BLOCKS, 1.0, 9), |_, j, entry| unit(j) * entry);
    let layers = fit::<f64>(&table, Settings::default());
    assert_eq!(layers.values.len(), 3);
    let fitted = map(&reconstruct(&layers), |_, j, entry| entry / unit(j));
    assert!(norm(minus(&fitted, &generate_table(&BLOCKS, 0.0, 0)).as_slice()) < 22.0);
}

#[test]
fn a_noiseless_block_in_a_small_table_is_exact() {
    let table = Matrix::from_fn(12, 10, |i, j| if i < 4 && j < 4 { 5.0 } else { 1.0 }).unwrap();
    let layers = fit::<f64>(&table, Settings::default());
    assert!(layers.values.len() == 1 && (layers.values[0] - 16.0).abs() < 1e-9, "{layers:?}");
}

#[test]
fn tiny_and_extreme_tables_give_finite_layers() {
    let random = &mut Random::new(1);
    for case in 0..600 {
        let (rows, cols) = (1 + random.sample_index(14), 1 + random.sample_index(14));
        let [noise, gain] = [(); 2].map(|()| [0.0, 1e-30, 0.1, 1.0, 1e30][random.sample_index(5)]);
        let block = |i, j| f32::from(i < 4 && j < 5) - 2.0 * f32::from(i % 5 == 3 && j > 2);
        let entry = |i, j| gain * block(i, j) + noise * random.normal::<f32>();
        let table = Matrix::from_fn(rows, cols, entry).unwrap();
        let settings = Settings { intercept: case % 2 == 0, ..Settings::default() };
        let (layers, report) = bicluster(table.view(), rows.min(cols), settings).unwrap();
        let parts =
            [&layers.values, &layers.offsets, layers.left.as_slice(), layers.right.as_slice()];
        assert!(parts.concat().iter().all(|entry| entry.is_finite()), "case {case}");
        assert!((0.0..=1.0).contains(&report.explained), "case {case}");
    }
}

#[test]
fn scaling_and_reversing_a_table_do_the_same_to_its_layers() {
    let table = generate_table(&BLOCKS, 1.0, 6);
    let transform = |a: &Matrix<f64>| map(a, |i, j, _| -1e30 * a.at(79 - i, 119 - j));
    let plain = reconstruct(&fit::<f64>(&table, Settings::default()));
    assert!(
        relative_gap(
            &reconstruct(&fit::<f32>(&transform(&table), Settings::default())),
            &transform(&plain)
        ) < 1e-4
    );
}

#[test]
fn bounds_on_rows_and_columns_hold() {
    let settings = Settings { active_rows: Some(9), active_cols: Some(11), intercept: true };
    let layers = fit::<f64>(&generate_table(&BLOCKS, 1.0, 7), settings);
    for (side, bound) in [(&layers.left, 9), (&layers.right, 11)] {
        assert_eq!(
            side.view().iter_rows().map(|row| count_support_errors(row, &(0..0))).max(),
            Some(bound)
        );
    }
}
