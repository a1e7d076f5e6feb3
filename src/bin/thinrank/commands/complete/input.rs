//! The inputs of `thinrank complete`.

use std::path::Path;

use anyhow::{Result, ensure};
use csv::ByteRecord;
use thinrank::Real;
use thinrank::completion::{Cell, Model, Observations};

use crate::io::{Axes, Labels, Layout, RowWriter, Table, Triplets};
use crate::io::{create_dense_layout, create_index_axes};
use crate::job::Job;
use crate::models::StoredModel;

/// The table in either of its forms.
pub enum Input<T> {
    Table(Box<Table<T>>),
    Cells {
        name: String,
        layout: Layout,
        axes: Box<Axes>,
        row_ids: ByteRecord,
        cells: Vec<Cell<T>>,
    },
}

/// The cells to write, as (row, column).
pub type RequestedCells = Vec<(u32, u32)>;

impl<T: Real> Input<T> {
    /// Reads the table, and the list of cells to write if there is one.
    pub fn read(
        job: &mut Job,
        path: &Path,
        triplets: bool,
        cells_path: Option<&Path>,
    ) -> Result<(Self, Option<RequestedCells>)> {
        let read_cells = |job: &mut Job, axes: &mut Axes| {
            cells_path.map(|path| job.read_cells(path, axes)).transpose()
        };
        if !triplets {
            let table = job.read_table(path)?;
            let requested = read_cells(job, &mut create_index_axes(table.mat().shape()))?;
            return Ok((Self::Table(Box::new(table)), requested));
        }
        let Triplets { name, cells, mut axes } = job.read_triplets(path)?;
        let requested = read_cells(job, &mut axes)?;
        let id_count = if axes[0].has_ids() { axes[0].length } else { 0 };
        let row_ids = (0..id_count).map(|row| axes[0].name(row)).collect();
        let (layout, axes) = (create_dense_layout(&axes), Box::new(axes));
        Ok((Self::Cells { name, layout, axes, row_ids, cells }, requested))
    }

    pub fn name(&self) -> &str {
        match self {
            Self::Table(table) => &table.name,
            Self::Cells { name, .. } => name,
        }
    }

    pub fn layout(&self) -> &Layout {
        match self {
            Self::Table(table) => &table.layout,
            Self::Cells { layout, .. } => layout,
        }
    }

    /// The layout of a list of cells. Indices are numbers, and ids are labels.
    pub fn create_cell_layout(&self, value_name: &str) -> Layout {
        match self {
            Self::Cells { axes, .. } if axes[0].has_ids() => {
                Layout::from_names([value_name]).with_labels(axes.iter().map(|axis| &axis.title))
            }
            _ => Layout::from_names(["row", "col", value_name]),
        }
    }

    /// Writes one line of a list of cells, with the row and column as the input gives them.
    pub fn write_cell(
        &self,
        writer: &mut RowWriter,
        (row, col): (u32, u32),
        value: T,
    ) -> Result<()> {
        let base = match self {
            Self::Cells { axes, .. } if axes[0].has_ids() => {
                return writer.write_named(
                    &[axes[0].name(row as usize), axes[1].name(col as usize)],
                    &[value],
                );
            }
            Self::Cells { axes, .. } => axes[0].base.unwrap_or(0) as f64,
            Self::Table(_) => 0.0,
        };
        // Indices above 2²⁴ would be rounded in `f32`.
        let indices = [base + f64::from(row), base + f64::from(col)];
        writer.write_filled(Labels::default(), &indices, &[T::ZERO, T::ZERO, value])
    }

    pub fn observations(&self) -> Observations<'_, T> {
        match self {
            Self::Table(table) => table.mat().into(),
            Self::Cells { layout, axes, cells, .. } => {
                Observations::Cells { rows: axes[0].length, cols: layout.width, cells }
            }
        }
    }

    pub fn labels(&self, row: usize) -> Labels<'_> {
        match self {
            Self::Table(table) => table.labels(row),
            Self::Cells { row_ids, .. } => Labels::new(row_ids, row),
        }
    }

    /// The name of a row, or else of a column.
    pub fn row_or_column_name(&self, is_row: bool, index: usize) -> String {
        match self {
            Self::Table(table) if is_row => table.row_name(index),
            Self::Table(table) => table.layout.name(index),
            Self::Cells { axes, .. } => {
                let axis = &axes[usize::from(!is_row)];
                format!("{} {}", axis.title, axis.name(index))
            }
        }
    }
}

/// The model of an earlier fit, whose columns must be the table's.
pub fn read_start<'s, T: Real>(stored: &'s StoredModel, input: &Input<T>) -> Result<Model<'s, T>> {
    let model = Model::load(stored.bytes())?;
    let (saved, names) = (stored.names(0, model.cols()), &input.layout().names);
    ensure!(
        saved.is_empty() || names.is_empty() || saved == names,
        "{} must have the columns of the --start model, in the same order",
        input.name()
    );
    Ok(model)
}
