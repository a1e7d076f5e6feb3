//! One run of a subcommand: its inputs, its outputs and its report.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde_json::{Map, Value};
use thinrank::model::Precision;
use thinrank::{Backend, Need, Real, Status};

use crate::format::{format_count, format_list, log_info};
use crate::io::SampleReader;
use crate::io::{Axes, Content, Format, FrameOptions, FrameReader, Layout, Notes, Outputs};
use crate::io::{ReadOptions, RowWriter, Sink, Table, TableReader, Triplets};
use crate::io::{check_row_counts, join_on_time, read_cell_indices};
use crate::options::Options;
use crate::plot::{self, Panel};

/// The JSON object that `--report` writes.
#[derive(Default)]
pub struct Report(Map<String, Value>);

impl Report {
    pub fn set(&mut self, key: &str, value: impl Into<Value>) -> &mut Self {
        self.0.insert(key.to_owned(), value.into());
        self
    }

    /// Sets what every fit reports. `time` runs from the parsed input to the fitted model.
    pub fn set_fit<T: Real>(
        &mut self,
        status: Status,
        iterations: usize,
        need: Need,
        time: Duration,
    ) -> &mut Self {
        self.set("status", status.name()).set("iterations", iterations);
        self.set("workspace_bytes", need.bytes::<T>()).set("fit_seconds", time.as_secs_f64())
    }
}

/// Prints how a fit ended: "Converged after 5 iterations in 1.2ms."
pub fn log_outcome(status: Status, iterations: usize, time: Duration) {
    let outcome = match status {
        Status::Converged => "Converged",
        Status::Running | Status::IterationLimit => "Did not converge: stopped at the limit",
        Status::Stalled => "Did not converge: no step reduced the objective",
    };
    log_info!("{outcome} after {} in {time:.1?}.", format_count(iterations, "iteration"));
}

fn check_column_selectors(options: &ReadOptions, layouts: &[&Layout]) -> Result<()> {
    for (option, selector) in options.selectors() {
        let exists =
            |layout: &&Layout| layout.select(selector).is_ok_and(|found| !found.is_empty());
        ensure!(layouts.iter().any(exists), "{option}: there is no column {selector:?}");
    }
    Ok(())
}

/// No file changes until [`Job::finish`], so a subcommand may fail at any point.
pub struct Job {
    pub report: Report,
    pub outputs: Outputs,
    pub precision: Precision,
    report_sink: Option<Sink>,
    read_options: ReadOptions,
    is_stdin_used: bool,
    /// The name and the notes of each input.
    notes: Vec<(String, Notes)>,
}

impl Job {
    pub fn new(options: Options, precision: Precision) -> Result<Self> {
        let (mut report, mut outputs) = (Report::default(), Outputs::default());
        report.set("backend", Backend::current().name()).set("precision", precision.to_string());
        let report_sink =
            options.report.map(|path| outputs.create(Some(&path), Content::Other)).transpose()?;
        let read_options = options.read_options;
        Ok(Self {
            report,
            outputs,
            precision,
            report_sink,
            read_options,
            is_stdin_used: false,
            notes: Vec::new(),
        })
    }

    fn open(
        &mut self,
        path: &Path,
        options: &ReadOptions,
        content: Content,
        is_streaming: bool,
    ) -> Result<TableReader> {
        ensure!(
            path != Path::new("-") || !std::mem::replace(&mut self.is_stdin_used, true),
            "only one table can come from standard input"
        );
        self.outputs.add_input(path, content)?;
        let reader = TableReader::open(path, options, is_streaming)?;
        let (file, layout) = (&reader.name, &reader.layout);
        self.notes.push((file.clone(), reader.notes.clone()));
        if options.is_triplets {
            let [used, ignored] = reader.describe_triplet_columns();
            if !layout.names.is_empty() || !ignored.is_empty() || layout.position(0) != 2 {
                let fields = used
                    .iter()
                    .zip(["rows", "columns", "values"])
                    .map(|(column, role)| format!("{role} from {column}"));
                reader.notes.add("triplet_columns", format!("read {}", format_list(fields, 3)));
            }
            if !ignored.is_empty() {
                reader.notes.add("ignored_columns", format!("ignored {}", format_list(ignored, 8)));
            }
            return Ok(reader);
        }
        if options.header.is_none() && layout.column_names().all(|name| name.parse::<f64>().is_ok())
        {
            reader.notes.add(
                "numeric_header",
                "read a row of numbers as the header; pass --header no if it is data".to_owned(),
            );
        }
        if !layout.labels.is_empty() {
            log_info!("Labels, not data, in {file}: {}.", format_list(layout.describe_labels(), 8));
        }
        Ok(reader)
    }

    /// Opens the only table of a run, which the filled table may replace.
    fn open_source(
        &mut self,
        path: &Path,
        options: &ReadOptions,
        is_streaming: bool,
    ) -> Result<TableReader> {
        let reader = self.open(path, options, Content::Series, is_streaming)?;
        check_column_selectors(options, &[&reader.layout]).map(|()| reader)
    }

    /// Opens a table to read row by row. Rows from a pipe are returned as they arrive.
    pub fn open_stream(&mut self, path: &Path) -> Result<TableReader> {
        self.open_source(path, &self.read_options.clone(), true)
    }

    /// Opens a time series to read frame by frame. Call [`Job::report_time_grid`] at its end.
    pub fn open_frames(
        &mut self,
        path: &Path,
        options: &FrameOptions,
        is_streaming: bool,
    ) -> Result<FrameReader> {
        FrameReader::new(
            self.open_source(path, &options.extend(&self.read_options), is_streaming)?,
            options,
        )
    }

    pub fn report_time_grid(&mut self, frames: &FrameReader) {
        let (interval, absent_count) = frames.summarize();
        self.report.set("sampling_interval", interval).set("absent_frames", absent_count);
    }

    /// Opens a regression's samples to read one by one. Without `y`, `responses` are columns of `x`.
    pub fn open_samples(
        &mut self,
        x: &Path,
        y: Option<&Path>,
        responses: &[String],
    ) -> Result<SampleReader> {
        let options = self.read_options.clone();
        let x = self.open(x, &options, Content::Other, true)?;
        let y = y.map(|y| self.open(y, &options, Content::Other, true)).transpose()?;
        let layouts: Vec<_> = y.iter().chain([&x]).map(|reader| &reader.layout).collect();
        check_column_selectors(&options, &layouts)?;
        match y {
            Some(y) => Ok(SampleReader::from_pair(x, y)),
            None => SampleReader::from_table(x, responses),
        }
    }

    /// Reads a whole table, with NaN for missing values.
    pub fn read_table<T: Real>(&mut self, path: &Path) -> Result<Table<T>> {
        Table::read(self.open_source(path, &self.read_options.clone(), false)?)
    }

    /// Reads complete predictors, and their responses, which may have missing values. The rows are
    /// joined on their times if both tables have them, and are otherwise paired by position.
    pub fn read_pair<T: Real>(&mut self, x: &Path, y: &Path) -> Result<(Table<T>, Table<T>)> {
        let options = self.read_options.clone();
        let x = self.open(x, &options, Content::Other, false)?;
        let y = self.open(y, &options, Content::Other, false)?;
        check_column_selectors(&options, &[&x.layout, &y.layout])?;
        if let (Some(x_shape), Some(y_shape)) = (x.shape(), y.shape()) {
            check_row_counts((&x.name, x_shape[0]), (&y.name, y_shape[0]))?;
        }
        let (x, y) = join_on_time(Table::read(x)?, Table::read(y)?)?;
        let x = x.require_complete("predictors")?;
        let y = y.require_rows_of(&x)?;
        Ok((x, y))
    }

    /// Reads one table as predictors and responses. `selectors` name the responses.
    pub fn read_split<T: Real>(
        &mut self,
        path: &Path,
        selectors: &[String],
    ) -> Result<(Table<T>, Table<T>)> {
        let mut table = self.read_table::<T>(path)?;
        table.drop_trailing_empty_rows(1);
        let [predictors, responses] =
            table.layout.split_responses(selectors).context("--responses")?;
        let rows: Vec<usize> = (0..table.rows).collect();
        Ok((
            table.select(&rows, &predictors).require_complete("predictors")?,
            table.select(&rows, &responses),
        ))
    }

    /// Reads a movie as one row per frame.
    pub fn read_movie<T: Real>(&mut self, path: &Path) -> Result<Table<T>> {
        let options = ReadOptions { is_movie: true, ..self.read_options.clone() };
        Table::read(self.open(path, &options, Content::Other, false)?)?.require_complete("a movie")
    }

    fn open_triplets(&mut self, path: &Path) -> Result<TableReader> {
        let options = ReadOptions { is_triplets: true, ..self.read_options.clone() };
        self.open(path, &options, Content::Other, false)
    }

    /// Reads lines of row id, column id and value.
    pub fn read_triplets<T: Real>(&mut self, path: &Path) -> Result<Triplets<T>> {
        Triplets::read(self.open_triplets(path)?)
    }

    /// Reads lines of row id and column id, as indices on `axes`.
    pub fn read_cells(&mut self, path: &Path, axes: &mut Axes) -> Result<Vec<(u32, u32)>> {
        read_cell_indices(self.open_triplets(path)?, axes)
    }

    /// Starts the filled version of the input table, which is the only output that may replace it.
    pub fn create_filled_writer(
        &mut self,
        path: Option<&Path>,
        layout: &Layout,
    ) -> Result<RowWriter> {
        let format = Format::from_path(path)?;
        RowWriter::new(self.outputs.create(path, Content::Series)?, layout, format)
    }

    /// Starts a table in a file, or on standard output for `None`.
    pub fn create_writer(&mut self, path: Option<&Path>, layout: &Layout) -> Result<RowWriter> {
        let format = Format::from_path(path)?;
        RowWriter::new(self.outputs.create(path, Content::Other)?, layout, format)
    }

    /// Starts a table if its option was given.
    pub fn create_optional_writer(
        &mut self,
        path: Option<&Path>,
        layout: &Layout,
    ) -> Result<Option<RowWriter>> {
        path.map(|path| self.create_writer(Some(path), layout)).transpose()
    }

    pub fn write_plot(&mut self, path: &Path, title: &str, panels: &[Panel]) -> Result<()> {
        self.outputs
            .create(Some(path), Content::Other)?
            .write(plot::render(title, panels)?.as_bytes())
    }

    /// Prints the notes on the inputs, and adds them to the report.
    pub fn report_notes(&mut self) {
        self.notes.iter().for_each(|(file, notes)| notes.log(file));
        let notes = self.notes.iter().flat_map(|(file, notes)| notes.to_json(file));
        self.report.set("input_notes", notes.collect::<Value>());
    }

    /// Writes the report and commits every output file.
    pub fn finish(self) -> Result<()> {
        if let Some(mut sink) = self.report_sink {
            sink.write(format!("{:#}\n", Value::Object(self.report.0)).as_bytes())?;
        }
        self.outputs.commit()
    }
}
