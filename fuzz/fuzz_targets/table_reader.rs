//! The command's table reader. Any bytes give full rows or an error, whatever their line ends and
//! encoding; a table gives its numbers back in every dialect; and a word among numbers is an error.
#![no_main]

#[allow(dead_code, unused_imports, reason = "the command uses more of it than this target does")]
#[path = "../../src/bin/thinrank"]
mod command {
    pub mod format;
    pub mod io;
    pub mod progress;
}
use command::{format, io, progress};

use arbitrary::{Arbitrary, Unstructured};
use io::{FrameOptions, FrameReader, Grid, ReadOptions, Table, TableReader, Triplets};
use libfuzzer_sys::fuzz_target;
use std::io::Cursor;

/// Each row's bits, with one pattern for every missing value.
type Cells = Vec<Vec<u64>>;

fn to_canonical_bits(value: f64) -> u64 {
    if value.is_nan() { u64::MAX } else { value.to_bits() }
}

fn read_cells(mut rows: TableReader) -> anyhow::Result<Cells> {
    let (width, mut cells) = (rows.layout.width, Vec::new());
    while let Some(row) = rows.next_row()? {
        assert!(width > 0 && row.values.len() == width);
        cells.push(row.values.iter().copied().map(to_canonical_bits).collect());
    }
    Ok(cells)
}

fn open(text: &[u8], options: &ReadOptions) -> anyhow::Result<TableReader> {
    TableReader::from_text("t", Box::new(Cursor::new(text.to_vec())), false, options)
}

fn read(text: &[u8]) -> Result<Cells, String> {
    open(text, &ReadOptions::default()).and_then(read_cells).map_err(|error| format!("{error:#}"))
}

fn check_text(bytes: &[u8]) {
    let plain = read(bytes);
    if let Ok(table) = open(bytes, &ReadOptions::default()).and_then(Table::<f32>::read) {
        let row = |row| table.exact_row(row).into_iter().map(to_canonical_bits).collect();
        assert_eq!(Ok((0..table.rows).map(row).collect()), plain);
    }
    let options = ReadOptions { is_triplets: true, ..ReadOptions::default() };
    if let Ok(Triplets { cells, axes, .. }) = open(bytes, &options).and_then(Triplets::<f32>::read)
    {
        assert!(cells.iter().all(|cell| (cell.row as usize) < axes[0].length));
        assert!(cells.iter().all(|cell| (cell.col as usize) < axes[1].length));
    }
    let options = FrameOptions::default();
    let frames = open(bytes, &options.extend(&ReadOptions::default()))
        .and_then(|rows| FrameReader::new(rows, &options));
    if let Ok(grid) = frames.and_then(|mut frames| Grid::read(&mut frames)) {
        assert_eq!(grid.series.iter().map(|rows| rows.len()).sum::<usize>(), grid.table.rows);
    }
    if let Ok(text) = str::from_utf8(bytes)
        && !text.contains(['\r', '\u{feff}'])
    {
        let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
        assert_eq!(
            read(&windows.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>()),
            plain
        );
    }
}

fn check_array(header: &str, data: &[u8]) {
    let length = (header.len() as u16).to_le_bytes();
    let file = [b"\x93NUMPY\x01\x00", &length[..], header.as_bytes(), data].concat();
    let options = ReadOptions { is_movie: true, ..ReadOptions::default() };
    if let Ok(rows) = TableReader::from_npy("t", Box::new(Cursor::new(file)), &options) {
        let count = rows.shape().unwrap()[0];
        assert_eq!(read_cells(rows).expect("the length was checked on opening").len(), count);
    }
}

#[derive(Arbitrary, Debug)]
struct Dialect {
    separator: u8,
    missing: u8,
    header: bool,
    title: bool,
    clock: bool,
    quoted: bool,
    padded: bool,
    invalid_cell: Option<(u8, u8)>,
}

fn check_generated_table(input: &mut Unstructured<'_>) -> arbitrary::Result<()> {
    let dialect = Dialect::arbitrary(input)?;
    let (rows, cols) = (input.int_in_range(3..=9)?, input.int_in_range(2..=5)?);
    let separator = [",", ";", "\t"][usize::from(dialect.separator % 3)];
    let missing = ["", "NA", "nan", "Null"][usize::from(dialect.missing % 4)];
    let mut number = |row| -> arbitrary::Result<f64> {
        // The last two rows have no missing values, so that a word in any column has a number beside it.
        let is_missing = row + 2 < rows && input.ratio(1, 4)?;
        Ok(if is_missing { f64::NAN } else { f64::from(input.arbitrary::<i16>()?) / 8.0 + 0.0625 })
    };
    let numbers = (0..rows).map(|row| (0..cols).map(|_| number(row)).collect());
    let numbers: Vec<Vec<f64>> = numbers.collect::<Result<_, _>>()?;
    let format_value = |value: &f64| match (value.is_nan(), separator) {
        (true, _) => missing.to_owned(),
        (false, ";") => value.to_string().replace('.', ","),
        _ => value.to_string(),
    };
    let mut lines: Vec<Vec<String>> =
        numbers.iter().map(|row| row.iter().map(format_value).collect()).collect();
    // A word with no number above it may be a name or a unit.
    let follows_number =
        |row: u8| numbers[..usize::from(row) % rows].iter().flatten().any(|x| !x.is_nan());
    let invalid_cell = dialect.invalid_cell.filter(|&(row, _)| follows_number(row));
    if let Some((row, col)) = invalid_cell {
        lines[usize::from(row) % rows][usize::from(col) % cols] = "fault".to_owned();
    }
    if dialect.clock {
        lines.iter_mut().for_each(|line| line.insert(0, "2024-03-01 10:00".to_owned()));
    }
    if dialect.header {
        lines.insert(0, (0..lines[0].len()).map(|column| format!("c{column}")).collect());
    }
    let mut text = String::from(if dialect.title { "Test rig\n\n" } else { "" });
    let (quote, space) =
        (if dialect.quoted { "\"" } else { "" }, if dialect.padded { " " } else { "" });
    for line in lines {
        let line: Vec<_> = line.iter().map(|cell| format!("{quote}{cell}{quote}")).collect();
        text += &(line.join(&format!("{separator}{space}")) + "\n");
    }
    let expected = numbers.iter().map(|row| row.iter().copied().map(to_canonical_bits).collect());
    match (invalid_cell, read(text.as_bytes())) {
        (None, actual) => assert_eq!(actual, Ok(expected.collect()), "{text}"),
        (Some(_), actual) => assert!(actual.is_err_and(|error| error.contains("fault")), "{text}"),
    }
    Ok(())
}

fuzz_target!(|bytes: &[u8]| {
    let mut input = Unstructured::new(bytes.get(1..).unwrap_or_default());
    match bytes.first().map(|choice| choice % 4) {
        Some(0) => check_text(input.take_rest()),
        Some(1) => drop(check_generated_table(&mut input)),
        Some(2) => drop(input.arbitrary().map(|(header, data)| check_array(header, data))),
        _ => {
            let Ok((item, fortran, shape)) = <(&str, bool, &str)>::arbitrary(&mut input) else {
                return;
            };
            let order = if fortran { "True" } else { "False" };
            let header =
                format!("{{'descr': '{item}', 'fortran_order': {order}, 'shape': ({shape}), }}");
            check_array(&header, input.take_rest());
        }
    }
});
