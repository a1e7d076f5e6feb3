//! Assigns each column of a text table its role, from the sample and the options.

use anyhow::{Context, Result, bail, ensure};

use super::clock::Clock;
use super::dialect::Dialect;
use super::field::{is_comment, parse_name, quote_field, trim_field};
use super::labels::Labels;
use super::layout::{LabelColumn, Layout, describe_column};
use super::options::{ReadOptions, select_columns};
use super::roles::{CHANNEL_NAMES, ColumnSample, Line, Role, SERIES_NAMES};
use super::roles::{find_date_parts, is_time_name, matches_name};

const VALUE_NAMES: &str = "value val rating score count reading weight state";
const TRIPLET_ROW_NAMES: &str = "row i user customer subject sample source";
const TRIPLET_COLUMN_NAMES: &str = "col column j item movie film product variable target";

/// The meaning of a table's label columns. The indices count label columns only.
#[derive(Clone, Default)]
pub struct Keys {
    pub clock: Option<Clock>,
    /// The times of the sample's rows.
    pub sample_times: Vec<f64>,
    /// A column that is named like a time, if there is no clock.
    pub unparsed_time_label: Option<usize>,
    /// Tells which series a row belongs to.
    pub series_label: Option<usize>,
    /// Whether the rows of different series alternate.
    pub is_interleaved: bool,
    /// Tells which channel the row's one value belongs to, in long format.
    pub channel_label: Option<usize>,
    /// The row and column ids of triplets.
    pub triplet_labels: [usize; 2],
}

/// The columns of a text table.
pub struct Schema {
    /// The name of every column; empty without a header.
    pub names: Vec<String>,
    pub roles: Vec<Role>,
    pub layout: Layout,
    pub keys: Keys,
}

fn parse_names(header: &Line, width: usize, rows: &[&Line]) -> Vec<String> {
    let mut names: Vec<String> = header.record.iter().map(parse_name).collect();
    // NumPy writes its header as a comment.
    if let Some(name) = names[0].strip_prefix("# ") {
        names[0] = name.to_owned();
    } else if names[0] == "#" && names.len() == width + 1 {
        names.remove(0);
    }
    if width == names.len() + 1 && ColumnSample::new(rows, names.len()).is_empty {
        names.push(String::new());
    } else if width == names.len() + 1 && ColumnSample::new(rows, 0).has_unique_ids() {
        // R writes no header field above the row names.
        names.insert(0, String::new());
    }
    names
}

/// The positions of the row id, the column id and the value: by name, and else in file order.
fn find_triplet_columns(names: &[String], samples: &[ColumnSample<'_>]) -> [Option<usize>; 3] {
    let find = |list| names.iter().position(|name| matches_name(list, name));
    let mut columns = [TRIPLET_ROW_NAMES, TRIPLET_COLUMN_NAMES, VALUE_NAMES].map(find);
    let is_free = |columns: [Option<usize>; 3], position| {
        !columns.contains(&Some(position))
            && (samples.len() <= 3 || !names.get(position).is_some_and(|name| is_time_name(name)))
    };
    // A fraction cannot be an id.
    let has_fractions =
        |&position: &usize| is_free(columns, position) && !samples[position].has_only_integers();
    columns[2] = columns[2]
        .or((0..samples.len().min(3)).rev().find(has_fractions).filter(|_| samples.len() > 2));
    for index in 0..3 {
        columns[index] =
            columns[index].or((0..samples.len()).find(|&position| is_free(columns, position)));
    }
    columns
}

/// Finds the timestamp: a date beside a time of day, or else the first column that holds one.
fn infer_clock(roles: &[Role], sample: &[Labels<'_>], format: Option<&str>) -> Option<Clock> {
    let pairs =
        (1..roles.len()).filter(|_| roles.len() <= 16).flat_map(|j| [[j - 1, j], [j, j - 1]]);
    let is_date = |index: usize| Clock::infer(&[index], sample, None, false).is_some();
    let has_colon = |index: usize| {
        sample.iter().any(|labels| labels.get(index).iter().any(|b| b":.".contains(b)))
    };
    let mut pairs =
        pairs.filter(|&[date, time]| has_colon(time) && (format.is_some() || is_date(date)));
    let single = |index: usize| Clock::infer(&[index], sample, format, roles[index] == Role::Time);
    pairs
        .find_map(|pair| Clock::infer(&pair, sample, format, false))
        .or_else(|| (0..roles.len()).find_map(single))
}

impl Schema {
    /// `is_whole` tells whether the sample holds the whole table.
    pub fn infer(dialect: &Dialect, is_whole: bool, options: &ReadOptions) -> Result<Self> {
        let first_row = dialect.body.first().context("has no rows of data")?;
        let rows: Vec<&Line> = dialect
            .body
            .iter()
            .filter(|row| {
                row.width() == dialect.width && (row.number_count() > 0 || !is_comment(&row.record))
            })
            .collect();
        let names = dialect
            .header
            .as_ref()
            .map_or(Vec::new(), |header| parse_names(header, dialect.width, &rows));
        let width = if names.is_empty() { dialect.width } else { names.len() };
        let samples: Vec<_> =
            (0..width).map(|position| ColumnSample::new(&rows, position)).collect();
        let select = |selectors: &[String]| -> Result<Vec<usize>> {
            let lists = selectors.iter().map(|selector| select_columns(selector, &names, width));
            Ok(lists.collect::<Result<Vec<_>>>()?.concat())
        };

        let infer_role = |(position, sample): (usize, &ColumnSample<'_>)| {
            let unit = dialect.units.first().and_then(|line| line.record.get(position));
            let name = names.get(position).map(String::as_str);
            match width {
                1 => sample.infer_role_from_values(),
                _ => sample.infer_role(position, name, &parse_name(unit.unwrap_or_default())),
            }
        };
        let mut roles: Vec<Role> = samples.iter().enumerate().map(infer_role).collect();
        let is_unnamed = names.last().map_or(is_whole || options.can_reopen, String::is_empty);
        if width > 1 && is_unnamed && samples[width - 1].is_empty {
            roles[width - 1] = Role::Trailing;
        }
        let time_columns =
            if options.time.is_empty() { find_date_parts(&names) } else { select(&options.time)? };
        let [series_column, channel_column] =
            [&options.series, &options.long].map(|option| select(option.as_slice()));
        let (series_column, mut channel_column) =
            (series_column?.first().copied(), channel_column?.first().copied());
        let has_name = |list, position: usize| {
            names.get(position).is_some_and(|name| matches_name(list, name))
        };
        if options.is_time_series
            && options.long.is_none()
            && (0..width).any(|j| has_name(VALUE_NAMES, j))
        {
            channel_column =
                (0..width).find(|&j| has_name(CHANNEL_NAMES, j) && samples[j].has_repeated_ids());
        }
        let labels =
            select(&options.labels)?.into_iter().chain(series_column).chain(channel_column);
        for position in labels {
            roles[position] = if roles[position] == Role::Time { Role::Time } else { Role::Label };
        }
        time_columns.iter().for_each(|&position| roles[position] = Role::Time);
        // The clock of a long or stacked table restarts often, and is known by its name alone.
        let has_key = channel_column.is_some()
            || (0..width).any(|j| has_name(SERIES_NAMES, j) && roles[j] == Role::Label);
        if let Some(position) =
            names.iter().position(|name| options.is_time_series && has_key && is_time_name(name))
        {
            roles[position] = Role::Time;
        }
        select(&options.numeric)?.into_iter().for_each(|position| roles[position] = Role::Numeric);
        let triplet_columns = options.is_triplets.then(|| find_triplet_columns(&names, &samples));
        if let Some([.., value_column]) = triplet_columns {
            for (position, role) in
                roles.iter_mut().enumerate().filter(|(_, role)| **role != Role::Trailing)
            {
                *role = if Some(position) == value_column { Role::Numeric } else { Role::Label };
            }
        }

        let mut schema =
            Self { layout: build_layout(&names, &roles), names, roles, keys: Keys::default() };
        if let Some(columns) = triplet_columns {
            let [Some(row), Some(col), _] = columns.map(|position| schema.find_label(position?))
            else {
                bail!("expected a row id and a column id on each line, found {width} fields");
            };
            schema.keys.triplet_labels = [row, col];
            return Ok(schema);
        }
        let (line, first_field) = (first_row.number, quote_field(&first_row.record[0]));
        ensure!(
            schema.layout.width > 0,
            "has no numeric column; line {line} starts with {first_field}"
        );
        schema.infer_keys(&rows, &time_columns, options)?;
        if options.is_time_series {
            schema.infer_grouping(&rows, &samples, [series_column, channel_column], options)?;
        }
        Ok(schema)
    }

    fn find_label(&self, position: usize) -> Option<usize> {
        self.layout.labels.iter().position(|label| label.position == position)
    }

    fn infer_keys(
        &mut self,
        rows: &[&Line],
        time_columns: &[usize],
        options: &ReadOptions,
    ) -> Result<()> {
        let labels = &self.layout.labels;
        let collect_labels = |row: &&Line| {
            labels
                .iter()
                .map(|label| trim_field(row.record.get(label.position).unwrap_or_default()))
                .collect()
        };
        let records: Vec<csv::ByteRecord> = rows.iter().map(collect_labels).collect();
        let sample: Vec<Labels<'_>> = records.iter().map(|record| Labels::new(record, 0)).collect();
        let indices: Vec<usize> =
            time_columns.iter().filter_map(|&position| self.find_label(position)).collect();
        let roles: Vec<Role> = labels.iter().map(|label| self.roles[label.position]).collect();
        let format = options.time_format.as_deref();
        self.keys.clock = match indices[..] {
            [] if !options.time.is_empty() => None,
            [] => infer_clock(&roles, &sample, format),
            _ => Clock::infer(&indices, &sample, format, true),
        };
        let is_required = format.is_some() || (!options.time.is_empty() && !indices.is_empty());
        if let (None, true, Some(first)) = (&self.keys.clock, is_required, sample.first()) {
            let text = quote_field(first.get(indices.first().copied().unwrap_or(0)));
            bail!(
                "cannot read {text} as a time; pass its --time-format, such as \"%d.%m.%Y %H:%M\""
            );
        }
        let is_unparsed = self.keys.clock.is_none() && options.time.is_empty();
        self.keys.unparsed_time_label =
            labels.iter().position(|label| is_unparsed && is_time_name(&label.name));
        if let Some(mut clock) = self.keys.clock.clone() {
            self.keys.sample_times = sample.iter().map(|&labels| clock.read(labels)).collect();
        }
        Ok(())
    }

    /// Finds the columns that tell the series and the channel of a row, unless options name them.
    fn infer_grouping(
        &mut self,
        rows: &[&Line],
        samples: &[ColumnSample<'_>],
        [mut series_column, mut channel_column]: [Option<usize>; 2],
        options: &ReadOptions,
    ) -> Result<()> {
        let count_changes = |position: usize| {
            rows.array_windows()
                .filter(|[a, b]| a.record.get(position) != b.record.get(position))
                .count()
        };
        let equal_time_count =
            self.keys.sample_times.array_windows().filter(|[a, b]| a == b).count();
        let shares_times = 4 * equal_time_count >= rows.len();
        let time_labels = self.keys.clock.as_ref().map_or(&[][..], |clock| &clock.label_indices);
        let others =
            self.layout.labels.iter().enumerate().filter(|(index, _)| !time_labels.contains(index));
        let candidates: Vec<&LabelColumn> = others.map(|(_, label)| label).collect();
        // A key has a known name and repeats, or it alternates among the rows of one timestamp.
        let find_named = |list, other: Option<usize>| {
            let is_key = |position: usize| {
                Some(position) != other && (shares_times || samples[position].has_repeated_ids())
            };
            candidates
                .iter()
                .find(|label| matches_name(list, &label.name) && is_key(label.position))
                .map(|label| label.position)
        };
        let is_alternating = |&position: &usize| {
            shares_times
                && samples[position].has_repeated_ids()
                && 2 * count_changes(position) > rows.len()
        };
        let alternating = candidates.iter().map(|label| label.position).find(is_alternating);
        let can_be_long = self.layout.width == 1 && self.keys.clock.is_some();
        if options.long.is_some() && channel_column.is_some() {
            ensure!(
                can_be_long,
                "--long needs a time column and one numeric column; see --time and --labels"
            );
        } else if options.long.is_none() && can_be_long {
            let unnamed = alternating.filter(|&position| Some(position) != series_column);
            channel_column =
                channel_column.or(find_named(CHANNEL_NAMES, series_column)).or(unnamed);
        }
        let unpivoted_column = channel_column.take_if(|_| !can_be_long);
        if options.series.is_none() {
            let other = alternating.filter(|_| !can_be_long).or(unpivoted_column);
            series_column = find_named(SERIES_NAMES, channel_column).or(other);
        }
        let distinct_count = series_column.map_or(0, |position| samples[position].count_distinct());
        self.keys.is_interleaved = series_column
            .is_some_and(|position| shares_times || count_changes(position) >= distinct_count);
        self.keys.series_label = series_column.and_then(|position| self.find_label(position));
        self.keys.channel_label = channel_column.and_then(|position| self.find_label(position));
        Ok(())
    }

    pub fn describe(&self, position: usize) -> String {
        describe_column(position, self.names.get(position).map_or("", String::as_str))
    }
}

fn build_layout(names: &[String], roles: &[Role]) -> Layout {
    let mut layout = Layout::default();
    for (position, role) in roles.iter().enumerate() {
        let name = names.get(position).cloned();
        match role {
            Role::Numeric | Role::Unobserved => {
                layout.width += 1;
                layout.names.extend(name);
            }
            Role::Trailing => {}
            _ => layout.labels.push(LabelColumn { position, name: name.unwrap_or_default() }),
        }
    }
    layout
}
