//! Chooses which known values to mask.

use std::collections::VecDeque;

use thinrank::Random;
use thinrank::stream::smoother::GapSampler;

const MASKED_FRACTION: f64 = 0.1;
/// In rows.
const MAX_RUN_LENGTH: usize = 20;
/// The delays in rows, for long and short tables, after which a table's own losses are replayed.
/// They are prime, so that a regular sampling pattern does not map to itself.
const REPLAY_DELAYS: [usize; 2] = [101, 7];
/// Longer gaps are replayed in pieces of this many rows.
const MAX_REPLAYED_GAP: usize = 500;

/// How the masked values are distributed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Pattern {
    /// As the table's own missing values are. Nothing is masked in a column that has none.
    Observed,
    /// One at a time, as when samples are dropped.
    Scattered,
    /// In consecutive rows of a column, as in a sensor outage.
    Runs,
}

impl Pattern {
    pub const ALL: [Self; 3] = [Self::Observed, Self::Scattered, Self::Runs];
}

/// Generates a deterministic mask row by row.
pub enum Masker {
    Replay(Replay),
    Runs(Runs),
}

impl Masker {
    /// `row_count`, where it is known, shortens the runs and the delay of a short table.
    pub fn new(pattern: Pattern, width: usize, row_count: Option<usize>) -> Self {
        let row_count = row_count.unwrap_or(usize::MAX);
        match pattern {
            Pattern::Observed => {
                let [long, short] = REPLAY_DELAYS;
                Self::Replay(Replay::new(width, if row_count >= 4 * long { long } else { short }))
            }
            Pattern::Scattered => Self::Runs(Runs::new(width, 1)),
            Pattern::Runs => {
                Self::Runs(Runs::new(width, (row_count / 10).clamp(2, MAX_RUN_LENGTH)))
            }
        }
    }

    /// Sets the masked cells of the next row to NaN.
    pub fn mask_row(&mut self, row: &mut [f64]) {
        match self {
            Self::Replay(replay) => replay.mask_row(row),
            Self::Runs(runs) => runs.mask_row(row),
        }
    }

    pub fn describe(&self) -> String {
        let prefix = format!("{}% of the known values masked", MASKED_FRACTION * 100.0);
        match self {
            Self::Replay(_) => {
                format!("up to {prefix}, in the pattern of the table's own missing values")
            }
            Self::Runs(Runs { run_length: 1, .. }) => format!("{prefix}, scattered"),
            Self::Runs(Runs { run_length, .. }) => {
                format!("{prefix}, in runs of {run_length} rows")
            }
        }
    }
}

/// Masks a sample of the gaps that the table had a fixed number of rows earlier.
pub struct Replay {
    row_index: usize,
    /// Whether each cell of the last rows was missing, oldest first.
    history: VecDeque<bool>,
    columns: Vec<ReplayColumn>,
}

#[derive(Clone)]
struct ReplayColumn {
    sampler: GapSampler,
    reading_count: usize,
    /// The number of readings that a delayed gap has covered.
    covered_count: usize,
}

impl Replay {
    fn new(width: usize, delay: usize) -> Self {
        let sampler = GapSampler::new(0, MAX_REPLAYED_GAP);
        let column = ReplayColumn { sampler, reading_count: 0, covered_count: 0 };
        Self {
            row_index: 0,
            history: vec![false; width * delay].into(),
            columns: vec![column; width],
        }
    }

    fn mask_row(&mut self, row: &mut [f64]) {
        for (cell, column) in row.iter_mut().zip(&mut self.columns) {
            let was_missing = self.history.pop_front().unwrap_or(false);
            self.history.push_back(!cell.is_finite());
            column.reading_count += usize::from(cell.is_finite());
            column.covered_count += usize::from(cell.is_finite() && was_missing);
            let probability =
                MASKED_FRACTION * column.reading_count as f64 / column.covered_count.max(1) as f64;
            if column.sampler.sample(self.row_index, was_missing, probability as f32) {
                *cell = f64::NAN;
            }
        }
        self.row_index += 1;
    }
}

/// Masks runs of one length at random distances, independently in each column.
pub struct Runs {
    random: Random,
    run_length: usize,
    /// For each column, the number of rows until its next run ends.
    countdowns: Vec<usize>,
}

impl Runs {
    fn new(width: usize, run_length: usize) -> Self {
        let mut random = Random::new(run_length as u64);
        let countdowns = (0..width).map(|_| sample_countdown(&mut random, run_length)).collect();
        Self { random, run_length, countdowns }
    }

    fn mask_row(&mut self, row: &mut [f64]) {
        for (cell, countdown) in row.iter_mut().zip(&mut self.countdowns) {
            *cell = if *countdown <= self.run_length { f64::NAN } else { *cell };
            *countdown -= 1;
            if *countdown == 0 {
                *countdown = sample_countdown(&mut self.random, self.run_length);
            }
        }
    }
}

fn sample_countdown(random: &mut Random, run_length: usize) -> usize {
    let mean_spacing = run_length as f64 * (1.0 - MASKED_FRACTION) / MASKED_FRACTION;
    run_length + 1 + (random.uniform::<f64>() * (2.0 * mean_spacing - 1.0)) as usize
}
