//! The columns of a table: the numeric ones, and the labels that pass through between them.

use std::rc::Rc;

use anyhow::{Result, ensure};

use super::clock::TimeScale;
use super::labels::LabelStore;
use super::options::select_columns;

/// A time or label column.
#[derive(Clone, Debug, PartialEq)]
pub struct LabelColumn {
    /// The index among all columns.
    pub position: usize,
    pub name: String,
}

/// The columns of a table.
#[derive(Clone, Default)]
pub struct Layout {
    /// The number of numeric columns.
    pub width: usize,
    /// The names of the numeric columns; empty if the table has no header.
    pub names: Vec<String>,
    pub labels: Vec<LabelColumn>,
    /// Whether the numbers were stored as `f32`, and so are formatted with its digits.
    pub is_f32: bool,
    /// The meaning of the rows' times, if the table has a time column.
    pub time_scale: Option<TimeScale>,
    /// How to write the rows, if they are frames that differ from the input's lines.
    pub row_map: Option<Rc<RowMap>>,
}

impl Layout {
    /// `width` numeric columns. `names` is empty for a table without a header.
    pub fn new(width: usize, names: &[String]) -> Self {
        Self { width, names: names.to_vec(), ..Self::default() }
    }

    pub fn from_names(names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        let names: Vec<String> = names.into_iter().map(Into::into).collect();
        Self::new(names.len(), &names)
    }

    /// The same numeric columns, after label columns with these names.
    pub fn with_labels(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        let names = names.into_iter().map(Into::into).enumerate();
        self.labels = names.map(|(position, name)| LabelColumn { position, name }).collect();
        self
    }

    pub fn label_names(&self) -> impl Iterator<Item = &str> {
        self.labels.iter().map(|label| label.name.as_str())
    }

    /// One name for each numeric column, each empty if the table has no header.
    pub fn column_names(&self) -> impl Iterator<Item = &str> {
        (0..self.width).map(|column| self.names.get(column).map_or("", String::as_str))
    }

    /// The index of a numeric column among all columns.
    pub fn position(&self, column: usize) -> usize {
        self.labels.iter().fold(column, |index, label| index + usize::from(label.position <= index))
    }

    /// The positions of the columns that `selector`, a name or a number from 1, means.
    pub fn select(&self, selector: &str) -> Result<Vec<usize>> {
        let mut names: Vec<String> = self.column_names().map(str::to_owned).collect();
        self.labels.iter().for_each(|label| names.insert(label.position, label.name.clone()));
        select_columns(selector, &names, names.len())
    }

    /// The numeric columns that `selector` means; an error if there is none.
    pub fn select_numeric(&self, selector: &str) -> Result<Vec<usize>> {
        let positions = self.select(selector)?;
        let columns: Vec<usize> =
            (0..self.width).filter(|&j| positions.contains(&self.position(j))).collect();
        ensure!(!columns.is_empty(), "there is no numeric column {selector:?}");
        Ok(columns)
    }

    /// The numeric columns that `selectors` do not name, and those that they do.
    pub fn split_responses(&self, selectors: &[String]) -> Result<[Vec<usize>; 2]> {
        let lists = selectors.iter().map(|selector| self.select_numeric(selector));
        let responses = lists.collect::<Result<Vec<_>>>()?.concat();
        let predictors: Vec<usize> = (0..self.width).filter(|j| !responses.contains(j)).collect();
        ensure!(!predictors.is_empty(), "every column is named, so no predictor is left");
        Ok([predictors, responses])
    }

    /// A numeric column's name, or `column 3` if it has none.
    pub fn name(&self, column: usize) -> String {
        match self.names.get(column) {
            Some(name) if !name.is_empty() => name.clone(),
            _ => describe_column(self.position(column), ""),
        }
    }

    /// A numeric column as messages give it: `column 3 ("flow")`.
    pub fn describe(&self, column: usize) -> String {
        describe_column(self.position(column), self.names.get(column).map_or("", String::as_str))
    }

    pub fn describe_labels(&self) -> impl Iterator<Item = String> {
        self.labels.iter().map(|label| describe_column(label.position, &label.name))
    }
}

pub fn describe_column(position: usize, name: &str) -> String {
    match name {
        "" => format!("column {}", position + 1),
        _ => format!("column {} ({name:?})", position + 1),
    }
}

/// One line of the input.
#[derive(Clone, Copy)]
pub struct SourceLine {
    pub index: usize,
    /// The channel of its value, in long format.
    pub channel: Option<usize>,
}

/// Maps frames back to the lines of the input that they were made from.
pub struct RowMap {
    pub source_layout: Layout,
    pub source_labels: LabelStore,
    /// The label column that names the channel, in long format.
    pub channel_label: Option<usize>,
    /// The label columns that describe a whole frame: its time and its series.
    pub frame_labels: Vec<usize>,
    /// Whether every frame is written, in frame order, and not only the input's lines.
    pub is_regridded: bool,
    /// The lines of each frame.
    pub frames: Vec<Vec<SourceLine>>,
}

impl RowMap {
    pub fn new(source_layout: Layout, channel_label: Option<usize>) -> Self {
        let (source_labels, frame_labels, frames) = Default::default();
        Self {
            source_layout,
            source_labels,
            channel_label,
            frame_labels,
            is_regridded: false,
            frames,
        }
    }

    pub fn add_line(&mut self, frame: usize, channel: Option<usize>, index: usize) {
        self.frames.resize_with(self.frames.len().max(frame + 1), Vec::new);
        self.frames[frame].push(SourceLine { index, channel });
    }
}
