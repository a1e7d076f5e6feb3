//! Reads the samples of a regression one at a time, in constant memory.

use anyhow::{Context, Result, bail, ensure};
use thinrank::Real;

use super::clock::Clock;
use super::labels::{Labels, RowBuffer};
use super::layout::Layout;
use super::live::is_live_input_stopped;
use super::reader::TableReader;
use super::table::describe_non_finite;
use crate::format::format_count;

/// A table and its current row.
struct Cursor {
    reader: TableReader,
    row: RowBuffer,
    /// Present if the tables are joined on their times.
    clock: Option<Clock>,
    time: f64,
}

impl Cursor {
    fn new(reader: TableReader, is_joined: bool) -> Self {
        let clock = reader.keys.clock.clone().filter(|_| is_joined);
        Self { reader, row: RowBuffer::default(), clock, time: f64::NEG_INFINITY }
    }

    /// Returns false at the end. A row without a valid time keeps the previous one.
    fn advance(&mut self) -> Result<bool> {
        let has_row = self.reader.read_into(&mut self.row)?;
        if let Some(clock) = self.clock.as_mut().filter(|_| has_row) {
            let previous_time = self.time + clock.correction;
            let time = clock.read(self.row.labels());
            ensure!(
                time.is_nan() || time + clock.correction >= previous_time,
                "{}, line {}: the time decreases, so the tables cannot be joined; \
                 pass --time none to pair the rows by position",
                self.reader.name,
                self.row.line
            );
            self.time = if time.is_nan() { self.time } else { time };
        }
        Ok(has_row)
    }

    /// Whether a row follows that is not empty, counting the current one.
    fn has_more_data(&mut self) -> Result<bool> {
        while self.row.values.iter().all(|value| value.is_nan()) {
            if !self.advance()? {
                return Ok(false);
            }
        }
        Ok(true)
    }
}

/// The predictors or the responses.
pub struct Variables {
    /// The name of their file.
    pub file: String,
    pub layout: Layout,
    /// Each one's column in that file.
    columns: Vec<usize>,
}

impl Variables {
    fn new(reader: &TableReader, columns: Vec<usize>) -> Self {
        let names = columns.iter().filter_map(|&column| reader.layout.names.get(column).cloned());
        let layout = Layout::new(columns.len(), &names.collect::<Vec<_>>());
        Self { file: reader.name.clone(), layout, columns }
    }

    fn from_table(reader: &TableReader) -> Self {
        Self::new(reader, (0..reader.layout.width).collect())
    }

    /// Converts the current row to `T`, in the column order `order`.
    fn gather<T: Real>(&self, cursor: &Cursor, order: &[usize], values: &mut [T]) -> Result<()> {
        for (value, &index) in values.iter_mut().zip(order) {
            let column = self.columns[index];
            *value = T::from_f64(cursor.row.values[column]);
            if value.abs() == T::INFINITY {
                let location = cursor.reader.locate_at(cursor.row.line, column);
                bail!("{location}: {}", describe_non_finite(cursor.row.values[column]));
            }
        }
        Ok(())
    }
}

/// Yields one sample for each row of the predictors' table.
///
/// Two tables that both have times are merged on them, so the responses may be logged less often.
/// Otherwise their rows are paired by position.
pub struct SampleReader {
    pub predictors: Variables,
    pub responses: Variables,
    x: Cursor,
    /// `None` if the responses are columns of `x`.
    y: Option<Cursor>,
    /// Whether `y` holds a row that no sample has taken.
    is_y_pending: bool,
    sample_count: usize,
    joined_count: usize,
}

impl SampleReader {
    pub fn from_pair(x: TableReader, y: TableReader) -> Self {
        let is_joined = x.keys.clock.is_some() && y.keys.clock.is_some();
        let variables = [&x, &y].map(Variables::from_table);
        Self::new(variables, Cursor::new(x, is_joined), Some(Cursor::new(y, is_joined)))
    }

    /// `selectors` name the responses, and the other columns are the predictors.
    pub fn from_table(table: TableReader, selectors: &[String]) -> Result<Self> {
        let columns = table.layout.split_responses(selectors).context("--responses")?;
        let variables = columns.map(|columns| Variables::new(&table, columns));
        Ok(Self::new(variables, Cursor::new(table, false), None))
    }

    fn new([predictors, responses]: [Variables; 2], x: Cursor, y: Option<Cursor>) -> Self {
        Self { predictors, responses, x, y, is_y_pending: false, sample_count: 0, joined_count: 0 }
    }

    /// The table whose labels the results carry: that of the predictors, unless it has none.
    fn labelled_cursor(&self) -> &Cursor {
        self.y.as_ref().filter(|_| self.x.reader.layout.labels.is_empty()).unwrap_or(&self.x)
    }

    /// The layout of a table with one result for each sample and response.
    pub fn result_layout(&self) -> Layout {
        let labels = self.labelled_cursor().reader.layout.label_names();
        self.responses.layout.clone().with_labels(labels)
    }

    /// The current sample's labels.
    pub fn labels(&self) -> Labels<'_> {
        Labels::new(&self.labelled_cursor().row.fields, 0)
    }

    /// Whether reading the next sample may block.
    pub fn may_block(&self) -> bool {
        self.y.iter().chain([&self.x]).any(|cursor| cursor.reader.may_block())
    }

    /// Reads the next sample into `x` and `y`, in the column orders given. False at the end.
    pub fn read<T: Real>(
        &mut self,
        orders: &[Vec<usize>; 2],
        x: &mut [T],
        y: &mut [T],
    ) -> Result<bool> {
        let has_x = self.x.advance()?;
        let has_y =
            if self.x.clock.is_some() { self.seek_time(has_x)? } else { self.pair_row(has_x)? };
        if !has_x || (!has_y && self.x.clock.is_none()) {
            return Ok(false);
        }
        self.sample_count += 1;
        self.predictors.gather(&self.x, &orders[0], x)?;
        y.fill(T::NAN);
        if has_y {
            self.responses.gather(self.y.as_ref().unwrap_or(&self.x), &orders[1], y)?;
        }
        Ok(true)
    }

    /// Advances the responses by one row. Returns whether they have one.
    fn pair_row(&mut self, has_x: bool) -> Result<bool> {
        let Some(y) = &mut self.y else { return Ok(has_x) };
        let has_y = y.advance()?;
        // A signal can end two live inputs one row apart.
        if has_x != has_y && !is_live_input_stopped() {
            let (long, short) = if has_x { (&mut self.x, y) } else { (y, &mut self.x) };
            ensure!(
                !long.has_more_data()?,
                "{} has {} but {} has more; each needs one per sample",
                short.reader.name,
                format_count(self.sample_count, "row"),
                long.reader.name
            );
        }
        Ok(has_y)
    }

    /// Advances the responses to the predictors' time. Returns whether they have a row there.
    fn seek_time(&mut self, has_x: bool) -> Result<bool> {
        let Some(y) = &mut self.y else { return Ok(false) };
        if !has_x {
            let (x, y) = (&self.x.reader.name, &y.reader.name);
            ensure!(
                self.joined_count > 0 || self.sample_count == 0,
                "{x} and {y} have no time in common; pass --time none to pair the rows by position"
            );
            return Ok(false);
        }
        self.is_y_pending = self.is_y_pending || y.advance()?;
        while self.is_y_pending && y.time < self.x.time {
            let message = || format!("left out a row whose time is not in {}", self.x.reader.name);
            y.reader.notes.add_line("unmatched_time", y.row.line, message);
            self.is_y_pending = y.advance()?;
        }
        let is_match = self.is_y_pending && y.time == self.x.time;
        self.is_y_pending &= !is_match;
        self.joined_count += usize::from(is_match);
        Ok(is_match)
    }
}
