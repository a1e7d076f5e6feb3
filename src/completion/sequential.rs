//! The start for structured masks, such as bands and overlapping blocks.
//!
//! A spectral start gives distant parts of such a table unrelated bases, which ALS cannot align.
//! So one dense block is fitted first, and then the rows and columns that overlap the fitted part
//! most are admitted in rounds, as in the sequential completion of Bishop and Yu (2014).

use super::entries::Axis;
use super::scratch::Buffer;
use super::table::Table;
use crate::Real;

/// A round admits the rows or columns with at least this many quarters of the largest overlap.
const OVERLAP_QUARTERS: usize = 3;
/// The passes in each round, of which the first admits.
const PASSES_PER_ROUND: u16 = 3;
/// After this many rounds, everything that is left is admitted at once.
const MAX_ROUNDS: u16 = 400;

#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum SequentialStart {
    /// All entries are fitted.
    #[default]
    Finished,
    /// The first block is being fitted.
    Seed,
    Growing {
        passes: u16,
        has_grown: bool,
    },
}

impl SequentialStart {
    /// Restricts the table to a block around a row of about the mean degree.
    #[inline(never)]
    pub fn begin<T: Real>(table: &mut Table<'_, T>, mut buffer: Buffer<'_, T>) -> Self {
        let mean_degree = table.entries.total().checked_div(table.graph.occupied[0]).unwrap_or(0);
        let rows =
            (0..table.stats[0].rows()).filter(|&row| table.entries.count(Axis::Rows, row) > 0);
        let pivot =
            rows.min_by_key(|&row| table.entries.count(Axis::Rows, row).abs_diff(mean_degree));
        table.entries.restrict_to_row(pivot.unwrap_or(0), &mut buffer);
        admit_best(Axis::Rows, table, &mut buffer);
        Self::Seed
    }

    /// Call before each sweep of `axis`.
    #[inline(never)]
    pub fn admit<T: Real>(
        &mut self,
        axis: Axis,
        table: &mut Table<'_, T>,
        mut buffer: Buffer<'_, T>,
    ) {
        if let Self::Growing { passes, has_grown } = self
            && passes.is_multiple_of(PASSES_PER_ROUND)
        {
            *has_grown |= admit_best(axis, table, &mut buffer);
        }
    }

    /// Call after each pass.
    #[inline(never)]
    pub fn advance<T: Real>(&mut self, table: &mut Table<'_, T>, mut buffer: Buffer<'_, T>) {
        let Self::Growing { passes, has_grown } = *self else { return };
        let is_last_pass = (passes + 1).is_multiple_of(PASSES_PER_ROUND);
        if has_grown && passes < MAX_ROUNDS * PASSES_PER_ROUND {
            *self = Self::Growing { passes: passes + 1, has_grown: !is_last_pass };
        } else {
            table.entries.admit_all(&mut buffer);
            *self = Self::Finished;
        }
    }
}

/// Returns whether any row or column of `axis` was admitted.
fn admit_best<T: Real>(axis: Axis, table: &mut Table<'_, T>, buffer: &mut Buffer<'_, T>) -> bool {
    let majors = 0..axis.select(&table.stats).rows();
    let entries = &mut table.entries;
    let best =
        majors.clone().map(|major| entries.count_overlap(axis, major, buffer)).max().unwrap_or(0);
    let min_overlap = (best * OVERLAP_QUARTERS).div_ceil(4).max(1);
    for major in majors {
        if entries.count_overlap(axis, major, buffer) >= min_overlap {
            entries.admit(axis, major, buffer);
        }
    }
    best > 0
}
