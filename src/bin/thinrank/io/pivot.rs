//! Groups the rows of a table by series, and those of a long-format log into frames.

use std::collections::HashMap;

use anyhow::{Result, ensure};
use thinrank::preprocess::{GridStep, TimeGrid};

use super::labels::{LabelStore, RowBuffer};
use super::layout::{Layout, RowMap};
use super::reader::TableReader;

/// The readings of one frame lie within this fraction of the shortest sampling interval.
const MAX_FRAME_SPAN: f64 = 0.75;
/// Bounds the memory of a table whose channel column holds mostly distinct names.
const MAX_PIVOTED_CELLS: usize = 1 << 28;

/// One frame, with its position on the time grid.
pub struct Frame {
    pub row: RowBuffer,
    pub time: f64,
    pub step: GridStep,
    pub starts_series: bool,
}

impl Default for Frame {
    fn default() -> Self {
        Self {
            row: RowBuffer::default(),
            time: f64::NAN,
            step: GridStep::Next,
            starts_series: false,
        }
    }
}

/// One row of the input.
#[derive(Clone, Copy)]
struct Entry {
    index: usize,
    line: u64,
    time: f64,
    /// `None` if the table is not in long format, or the row names no channel.
    channel: Option<usize>,
}

/// Numbers distinct keys in order of appearance.
fn intern(keys: &mut HashMap<Vec<u8>, usize>, key: &[u8]) -> usize {
    keys.get(key).copied().unwrap_or_else(|| {
        keys.insert(key.to_vec(), keys.len());
        keys.len() - 1
    })
}

/// Sorts the readings of one series by time, and returns the shortest of the channels' intervals.
/// If a clock restarts, the file's order is kept.
fn sort_readings(entries: &mut [Entry], channel_count: usize) -> f64 {
    let mut times = vec![Vec::new(); channel_count];
    for entry in entries.iter().filter(|entry| entry.time.is_finite()) {
        entry.channel.inspect(|&channel| times[channel].push(entry.time));
    }
    let is_monotonic = |times: &Vec<f64>| times.is_sorted() || times.iter().rev().is_sorted();
    if times.iter().all(is_monotonic) {
        // A row without a time stays behind the row that precedes it.
        let mut previous = f64::NEG_INFINITY;
        let mut keyed = entries
            .iter()
            .map(|&entry| {
                previous = if entry.time.is_finite() { entry.time } else { previous };
                (previous, entry)
            })
            .collect::<Vec<_>>();
        keyed.sort_by(|a, b| a.0.total_cmp(&b.0));
        entries.iter_mut().zip(keyed).for_each(|(entry, (_, sorted))| *entry = sorted);
    }
    times
        .into_iter()
        .filter_map(|times| TimeGrid::from_sample(times).interval())
        .reduce(f64::min)
        .unwrap_or(0.0)
}

/// Reads the whole table. In long format, `layout` becomes that of the frames.
pub fn group_rows(reader: &mut TableReader, layout: &mut Layout) -> Result<(Vec<Frame>, RowMap)> {
    let (mut keys, source_width) = (reader.keys.clone(), layout.width);
    let (mut labels, mut values) = (LabelStore::new(layout.labels.len()), Vec::new());
    let (mut series_ids, mut channel_names) = (HashMap::new(), HashMap::new());
    let (mut series, mut series_index) = (Vec::<Vec<Entry>>::new(), 0);
    let (mut row, mut index) = (RowBuffer::default(), 0);
    while reader.read_into(&mut row)? {
        let get_key = |label: Option<usize>| {
            label.map(|label| row.labels().get(label)).filter(|key| !key.is_empty())
        };
        series_index =
            get_key(keys.series_label).map_or(series_index, |id| intern(&mut series_ids, id));
        let channel = get_key(keys.channel_label).map(|name| intern(&mut channel_names, name));
        let time = keys
            .clock
            .as_mut()
            .map_or(f64::NAN, |clock| clock.read(row.labels()) + clock.correction);
        series.resize_with(series.len().max(series_index + 1), Vec::new);
        series[series_index].push(Entry { index, line: row.line, time, channel });
        labels.push(row.labels());
        values.extend_from_slice(&row.values);
        index += 1;
    }
    let mut map = RowMap::new(layout.clone(), keys.channel_label);
    map.frame_labels.extend(
        keys.clock.iter().flat_map(|clock| clock.label_indices.clone()).chain(keys.series_label),
    );
    if keys.channel_label.is_some() {
        let mut names: Vec<_> = channel_names.into_iter().collect();
        names.sort_by_key(|&(_, channel)| channel);
        ensure!(!names.is_empty(), "{}: no row names a channel", reader.name);
        let names = names.iter().map(|(name, _)| String::from_utf8_lossy(name));
        let label_names = map.source_layout.label_names();
        *layout = Layout {
            time_scale: layout.time_scale,
            ..Layout::from_names(names).with_labels(label_names)
        };
    }

    let correction = keys.clock.map_or(0.0, |clock| clock.correction);
    let mut frames: Vec<Frame> = Vec::new();
    // The frame in which each channel last had a reading.
    let mut last_frames = vec![usize::MAX; layout.width];
    for entries in &mut series {
        let max_span = MAX_FRAME_SPAN
            * keys.channel_label.map_or(0.0, |_| sort_readings(entries, layout.width));
        let first_frame = frames.len();
        for &Entry { index, line, time, channel } in entries.iter() {
            let time = time - correction;
            let is_in_frame = |frame: &Frame| match channel {
                Some(channel) => {
                    (time - frame.time).abs() <= max_span
                        && last_frames[channel] != frames.len() - 1
                }
                None => keys.channel_label.is_some(),
            };
            if !frames[first_frame..].last().is_some_and(is_in_frame) {
                let cell_count = frames.len().saturating_mul(layout.width);
                ensure!(
                    cell_count < MAX_PIVOTED_CELLS,
                    "{}: too large to pivot; pass --long none",
                    reader.name
                );
                let mut row = RowBuffer {
                    line,
                    values: vec![f64::NAN; layout.width],
                    ..RowBuffer::default()
                };
                row.fields
                    .extend((0..layout.labels.len()).map(|label| labels.get(index).get(label)));
                let starts_series = frames.len() == first_frame && first_frame > 0;
                frames.push(Frame { row, time, step: GridStep::Next, starts_series });
            }
            let (frame_index, readings) =
                (frames.len() - 1, &values[index * source_width..][..source_width]);
            let cells = &mut frames[frame_index].row.values;
            if let Some(channel) = channel {
                (cells[channel], last_frames[channel]) = (readings[0], frame_index);
            } else if keys.channel_label.is_none() {
                cells.copy_from_slice(readings);
            }
            map.add_line(frame_index, channel, index);
        }
    }
    map.source_labels = labels;
    Ok((frames, map))
}
