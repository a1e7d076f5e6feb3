//! Joins the rows of two tables on their times.

use std::collections::HashMap;

use anyhow::{Result, ensure};
use thinrank::Real;

use super::table::Table;

const ADVICE: &str = "pass --time none to pair the rows by position";

/// The row of each valid time. A duplicate is an error.
fn index_times(file: &str, times: &[f64]) -> Result<HashMap<u64, usize>> {
    let mut rows = HashMap::new();
    for (row, time) in times.iter().enumerate().filter(|(_, time)| time.is_finite()) {
        if let Some(earlier) = rows.insert(time.to_bits(), row) {
            let (first, second) = (earlier + 1, row + 1);
            anyhow::bail!(
                "{file}: data rows {first} and {second} have the same time, so the tables cannot be joined; {ADVICE}"
            );
        }
    }
    Ok(rows)
}

/// Keeps the rows whose time is in both tables, in the order of `x`. The tables are unchanged if
/// one has no time column or their times are the same.
pub fn join_on_time<T: Real>(x: Table<T>, y: Table<T>) -> Result<(Table<T>, Table<T>)> {
    let (x_times, y_times) = (x.read_times(), y.read_times());
    let is_same =
        x_times.iter().map(|time| time.to_bits()).eq(y_times.iter().map(|time| time.to_bits()));
    if is_same || x_times.is_empty() || y_times.is_empty() {
        return Ok((x, y));
    }
    index_times(&x.name, &x_times)?;
    let y_index = index_times(&y.name, &y_times)?;
    let pairs = x_times
        .iter()
        .enumerate()
        .filter_map(|(row, time)| Some((row, *y_index.get(&time.to_bits())?)));
    let (x_rows, y_rows): (Vec<usize>, Vec<usize>) = pairs.unzip();
    ensure!(!x_rows.is_empty(), "{} and {} have no time in common; {ADVICE}", x.name, y.name);
    let count = x_rows.len();
    let message = format!(
        "joined with {} on {count} common times, which leaves out {} and {} rows",
        y.name,
        x.rows - count,
        y.rows - count
    );
    x.notes.add("joined_on_time", message);
    let select_rows =
        |table: &Table<T>, rows| table.select(rows, &(0..table.cols()).collect::<Vec<_>>());
    Ok((select_rows(&x, &x_rows), select_rows(&y, &y_rows)))
}
