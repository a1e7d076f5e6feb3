//! Evaluates fits that see a whole table.

use anyhow::{Context, Result, ensure};
use thinrank::{Mat, Real};

use super::masking::{Masker, Pattern};
use super::scores::{Horizon, Scores, print_scores};
use crate::io::Table;
use crate::job::Job;

const FOLD_COUNT: usize = 5;

/// A fit's estimates, in row-major order.
pub struct Estimates<T> {
    pub values: Vec<T>,
    /// The standard error of each value against a reading, noise included; or empty.
    pub std: Vec<T>,
}

impl<T: Real> Estimates<T> {
    fn at(&self, cell: usize) -> (f64, f64) {
        let std = self.std.get(cell).map_or(f64::NAN, |std| std.to_f64());
        (self.values[cell].to_f64(), std)
    }
}

/// The baselines' estimates for each row of a column: the last value, linear interpolation and
/// the mean.
fn compute_baselines(column: &[f64]) -> impl Iterator<Item = [f64; 3]> {
    let known: Vec<usize> = (0..column.len()).filter(|&row| !column[row].is_nan()).collect();
    let mean = known.iter().map(|&row| column[row]).sum::<f64>() / known.len() as f64;
    let mut known_index = 0;
    (0..column.len()).map(move |row| {
        known_index += usize::from(known.get(known_index) == Some(&row));
        let before = known.get(known_index.saturating_sub(1));
        let (Some(&before), Some(&after)) = (before, known.get(known_index).or(before)) else {
            return [f64::NAN; 3];
        };
        let fraction = row.saturating_sub(before) as f64 / (after - before).max(1) as f64;
        let interpolated = column[before] + fraction * (column[after] - column[before]);
        [column[before], interpolated, mean]
    })
}

/// Masks cells of a table, calls `fill` to estimate every cell, and prints the scores.
pub fn evaluate_completion<T: Real>(
    job: &mut Job,
    table: &Table<T>,
    mut fill: impl FnMut(Mat<'_, T>) -> Result<Estimates<T>>,
) -> Result<()> {
    let (rows, cols) = (table.rows, table.cols());
    let mut trials = Vec::new();
    for pattern in Pattern::ALL {
        let mut masker = Masker::new(pattern, cols, Some(rows));
        let mut training: Vec<f64> = table.values.iter().map(|value| value.to_f64()).collect();
        training.chunks_mut(cols).for_each(|row| masker.mask_row(row));
        let training: Vec<T> = training.into_iter().map(T::from_f64).collect();
        if training.iter().zip(&table.values).all(|(kept, value)| kept.is_nan() == value.is_nan()) {
            continue;
        }
        let estimates =
            fill(Mat::new(&training, rows, cols)?).context("with values masked for --evaluate")?;
        let mut scores = Scores::new(pattern, masker.describe(), Horizon::Whole, cols);
        for col in 0..cols {
            let column: Vec<f64> =
                training[col..].iter().step_by(cols).map(|v| v.to_f64()).collect();
            for (row, [last, interpolated, mean]) in compute_baselines(&column).enumerate() {
                if column[row].is_nan() {
                    let (estimate, std) = estimates.at(row * cols + col);
                    scores.add(
                        col,
                        table.row(row)[col].to_f64(),
                        [estimate, last, interpolated, mean],
                        std,
                    );
                }
            }
        }
        trials.push(scores);
    }
    print_scores(job, &table.layout, &trials)
}

/// Masks each row's responses once, a fifth of the rows at a time, and prints the scores.
/// `predict` gets the other rows of X and Y, and then the masked rows of X.
pub fn evaluate_regression<T: Real>(
    job: &mut Job,
    x: &Table<T>,
    y: &Table<T>,
    mut predict: impl FnMut(Mat<'_, T>, Mat<'_, T>, Mat<'_, T>) -> Result<Estimates<T>>,
) -> Result<()> {
    let (rows, cols) = (y.rows, y.cols());
    ensure!(
        rows >= FOLD_COUNT,
        "--evaluate needs {FOLD_COUNT} rows or more, but {} has {rows}",
        y.name
    );
    let mut trials = Vec::new();
    let schemes: [(_, _, &dyn Fn(usize) -> usize); 2] = [
        (Pattern::Scattered, "every fifth row masked in turn", &|row| row % FOLD_COUNT),
        (Pattern::Runs, "a run of a fifth of the rows masked in turn", &|row| {
            row * FOLD_COUNT / rows
        }),
    ];
    for (pattern, title, fold_index) in schemes {
        let mut scores = Scores::new(pattern, title.to_owned(), Horizon::Past, cols);
        for fold in 0..FOLD_COUNT {
            let (masked, training_rows): (Vec<_>, Vec<_>) =
                (0..rows).partition(|&row| fold_index(row) == fold);
            let gather = |table: &Table<T>, rows: &[usize]| -> Vec<T> {
                rows.iter().flat_map(|&row| table.row(row)).copied().collect()
            };
            let estimates = predict(
                Mat::new(&gather(x, &training_rows), training_rows.len(), x.cols())?,
                Mat::new(&gather(y, &training_rows), training_rows.len(), cols)?,
                Mat::new(&gather(x, &masked), masked.len(), x.cols())?,
            )
            .context("with rows masked for --evaluate")?;
            for col in 0..cols {
                let truth = |row| y.row(row)[col].to_f64();
                let training = |row| if fold_index(row) == fold { f64::NAN } else { truth(row) };
                let column: Vec<f64> = (0..rows).map(training).collect();
                let baselines = compute_baselines(&column)
                    .enumerate()
                    .filter(|(row, _)| fold_index(*row) == fold);
                for (index, (row, [last, interpolated, mean])) in baselines.enumerate() {
                    let (estimate, std) = estimates.at(index * cols + col);
                    scores.add(col, truth(row), [estimate, last, interpolated, mean], std);
                }
            }
        }
        trials.push(scores);
    }
    print_scores(job, &y.layout, &trials)
}
