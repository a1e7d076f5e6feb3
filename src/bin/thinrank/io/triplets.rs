//! A sparse table, given as one line of row id, column id and value per cell.

use std::collections::HashMap;

use anyhow::{Result, bail, ensure};
use thinrank::Real;
use thinrank::completion::Cell;

use super::dialect::MatrixMarket;
use super::layout::Layout;
use super::reader::TableReader;
use super::roles::matches_name;
use super::table::describe_non_finite;

/// Integers are indices if the largest is below this, or below [`MAX_INDICES_PER_ID`] times the
/// number of distinct ones. Otherwise they are ids, so that memory follows the distinct ones.
const MIN_INDEX_LIMIT: u64 = 10_000;
const MAX_INDICES_PER_ID: u64 = 16;

/// An integer id, or else the index of a text id with this bit set.
const TEXT_ID: u64 = 1 << 63;

/// The ids along the rows or the columns.
#[derive(Default)]
pub struct Axis {
    pub length: usize,
    /// The header's name for this axis.
    pub title: String,
    /// The integer that stands for index 0, if the ids are indices.
    pub base: Option<u64>,
    ids: Vec<u64>,
    indices: HashMap<u64, u32>,
    texts: Vec<String>,
    text_ids: HashMap<Vec<u8>, u64>,
}

impl Axis {
    /// Returns `None` for an empty field or a fraction.
    fn parse_id(&mut self, text: &[u8]) -> Option<u64> {
        let has_leading_zero = matches!(text, [b'0', b'0'..=b'9', ..]);
        let integer = str::from_utf8(text).ok().and_then(|text| text.parse::<u64>().ok());
        match (
            integer,
            integer.is_none().then(|| fast_float2::parse::<f64, _>(text).ok()).flatten(),
        ) {
            (Some(id), _) if id < TEXT_ID && !has_leading_zero => return Some(id),
            (_, Some(id)) if id.is_finite() && id.fract() != 0.0 => return None,
            // NumPy writes 3 as 3.000000e+00.
            (_, Some(id)) if (0.0..1e15).contains(&id) && text.contains(&b'.') => {
                return Some(id as u64);
            }
            _ if text.is_empty() => return None,
            _ => {}
        }
        Some(self.text_ids.get(text).copied().unwrap_or_else(|| {
            let id = TEXT_ID | self.texts.len() as u64;
            self.texts.push(String::from_utf8_lossy(text).into_owned());
            self.text_ids.insert(text.to_vec(), id);
            id
        }))
    }

    /// An unknown id is appended. Returns `None` for an index out of range.
    fn find_index(&mut self, id: u64) -> Option<u32> {
        if let Some(base) = self.base {
            return id
                .checked_sub(base)
                .filter(|&index| index < self.length as u64)
                .map(|index| index as u32);
        }
        let index = *self.indices.entry(id).or_insert_with(|| {
            self.ids.push(id);
            self.ids.len() as u32 - 1
        });
        self.length = self.ids.len();
        Some(index)
    }

    pub fn has_ids(&self) -> bool {
        self.base.is_none()
    }

    /// The id of an index, as the file spells it.
    pub fn name(&self, index: usize) -> String {
        self.format_id(self.base.map_or_else(|| self.ids[index], |base| base + index as u64))
    }

    fn format_id(&self, id: u64) -> String {
        if id < TEXT_ID { id.to_string() } else { self.texts[(id - TEXT_ID) as usize].clone() }
    }
}

/// The row axis and the column axis.
pub type Axes = [Axis; 2];

/// Axes whose ids are indices from 0, as those of a dense table are.
pub fn create_index_axes((rows, cols): (usize, usize)) -> Axes {
    [(rows, "row"), (cols, "col")].map(|(length, title)| Axis {
        length,
        title: title.to_owned(),
        base: Some(0),
        ..Axis::default()
    })
}

/// Calls `on_line` with the ids and the value of each line that is not empty.
fn read_lines(
    reader: &mut TableReader,
    axes: &mut Axes,
    mut on_line: impl FnMut([u64; 2], f64) -> Result<()>,
) -> Result<()> {
    let labels = reader.keys.triplet_labels;
    while let Some(row) = reader.next_row()? {
        let value = row.values.first().copied().unwrap_or(f64::NAN);
        let texts = labels.map(|label| row.labels.get(label));
        let result = match [0, 1].map(|axis| axes[axis].parse_id(texts[axis])) {
            [Some(row), Some(col)] => on_line([row, col], value),
            _ if value.is_nan() && texts.contains(&&b""[..]) => Ok(()),
            [row, _] => {
                let axis = usize::from(row.is_some());
                let text = String::from_utf8_lossy(texts[axis]).into_owned();
                let column = reader.layout.describe_labels().nth(labels[axis]).unwrap_or_default();
                bail!(
                    "{}, line {}, {column}: {text:?} is not an index or an id",
                    reader.name,
                    reader.line()
                );
            }
        };
        if let Err(error) = result {
            bail!("{}, line {}: {error}", reader.name, reader.line());
        }
    }
    Ok(())
}

/// Cells in file order.
pub struct Triplets<T> {
    /// The file's name, for messages.
    pub name: String,
    /// A value is NaN where it is missing.
    pub cells: Vec<Cell<T>>,
    pub axes: Axes,
}

/// The row and column ids of a line, and its value.
type Entry = ([u64; 2], f64);

/// Reads the lines, and decides whether their ids are indices.
fn read_entries(reader: &mut TableReader, max_value: f64) -> Result<(Vec<Entry>, Axes)> {
    let market = reader.matrix_market();
    let is_pattern = market.is_some_and(|market| market.is_pattern);
    ensure!(
        reader.layout.width == 1 || is_pattern,
        "{}: expected a row, a column and a value on each line",
        reader.name
    );
    let (mut axes, mut entries) = (Axes::default(), Vec::new());
    read_lines(reader, &mut axes, |ids @ [row, col], value| {
        ensure!(value.is_nan() || value.abs() <= max_value, describe_non_finite(value));
        let value = if is_pattern { 1.0 } else { value };
        entries.push((ids, value));
        if let Some(MatrixMarket { shape: [rows, cols], mirror_sign, .. }) = market {
            let is_inside = (1..=rows).contains(&row) && (1..=cols).contains(&col);
            ensure!(
                is_inside,
                "the index is outside the declared {rows} × {cols} matrix, counted from 1"
            );
            entries
                .extend(mirror_sign.filter(|_| row != col).map(|sign| ([col, row], sign * value)));
        }
        Ok(())
    })?;
    ensure!(!entries.is_empty(), "{}: has no cells", reader.name);

    let titles = reader.keys.triplet_labels.map(|label| reader.layout.labels[label].name.clone());
    let base = u64::from(market.is_some());
    let mut are_indices = true;
    let distinct_ids = [0, 1].map(|axis| {
        let mut ids: Vec<u64> = entries.iter().map(|(ids, _)| ids[axis]).collect();
        ids.sort_unstable();
        ids.dedup();
        let end = market.map_or(ids[ids.len() - 1].saturating_add(1), |market| market.shape[axis]);
        // Under names such as `user`, only integers that start at 0 are indices.
        let is_index_name =
            titles[axis].is_empty() || matches_name("row col column i j", &titles[axis]);
        are_indices &= (is_index_name || ids[0] == 0)
            && end <= MIN_INDEX_LIMIT.max(MAX_INDICES_PER_ID * ids.len() as u64);
        (ids, end)
    });
    for ((axis, (ids, end)), (title, default)) in
        axes.iter_mut().zip(distinct_ids).zip(titles.into_iter().zip(["row", "col"]))
    {
        axis.title = if are_indices || title.is_empty() { default.to_owned() } else { title };
        if are_indices {
            (axis.base, axis.length) = (Some(base), end as usize);
        } else {
            ids.into_iter().for_each(|id| _ = axis.find_index(id));
        }
    }
    Ok((entries, axes))
}

impl<T: Real> Triplets<T> {
    pub fn read(mut reader: TableReader) -> Result<Self> {
        let max_value = if size_of::<T>() == size_of::<f32>() { f32::MAX.into() } else { f64::MAX };
        let (entries, mut axes) = read_entries(&mut reader, max_value)?;
        let to_cell = |(ids, value): Entry| {
            let [row, col] =
                [0, 1].map(|axis| axes[axis].find_index(ids[axis]).unwrap_or_default());
            Cell { row, col, value: T::from_f64(value) }
        };
        let cells = entries.into_iter().map(to_cell).collect();
        Ok(Self { name: reader.name, cells, axes })
    }
}

/// The layout of the dense table: with ids, they are its header and its first column.
pub fn create_dense_layout([rows, cols]: &Axes) -> Layout {
    match cols.has_ids() {
        true => Layout::from_names((0..cols.length).map(|col| cols.name(col)))
            .with_labels([&rows.title]),
        false => Layout::new(cols.length, &[]),
    }
}

/// Reads lines of row id and column id as indices. An id that is new extends its axis.
pub fn read_cell_indices(mut reader: TableReader, axes: &mut Axes) -> Result<Vec<(u32, u32)>> {
    let mut lines = Vec::new();
    read_lines(&mut reader, axes, |ids, _| {
        lines.push(ids);
        Ok(())
    })?;
    ensure!(!lines.is_empty(), "{}: has no cells", reader.name);
    let [rows, cols] = axes;
    let to_indices = |[row, col]: [u64; 2]| match (rows.find_index(row), cols.find_index(col)) {
        (Some(row), Some(col)) => Ok((row, col)),
        _ => bail!(
            "{}: row {}, column {} lies outside the table, which is {} × {} counted from {}; a \
             line of triplets with an empty value enlarges a table",
            reader.name,
            rows.format_id(row),
            cols.format_id(col),
            rows.length,
            cols.length,
            rows.name(0)
        ),
    };
    lines.into_iter().map(to_indices).collect()
}
