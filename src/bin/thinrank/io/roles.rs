//! Infers which columns of a text table are numeric, and which are times, keys or other labels.

use std::collections::BTreeSet;

use csv::ByteRecord;

use super::clock::TimeScale;
use super::field::{Field, is_formatted_number, trim_field};

/// One record of the sample that a table's structure is inferred from.
pub struct Line {
    pub number: u64,
    pub record: ByteRecord,
    pub fields: Vec<Field>,
}

impl Line {
    pub fn width(&self) -> usize {
        self.fields.len()
    }

    pub fn number_count(&self) -> usize {
        self.fields.iter().filter_map(|field| field.number()).count()
    }

    pub fn word_count(&self) -> usize {
        self.fields.iter().filter(|&&field| field == Field::Text).count()
    }
}

/// How a column is read.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Role {
    Numeric,
    /// Numeric, but with no number so far. A word passes through.
    Unobserved,
    /// Labels by the column's name or by an option: any text is valid.
    Label,
    /// Labels whose numbers are times.
    Time,
    /// Labels because the sample has only words. A later number is an error.
    Text,
    /// The empty column after a delimiter at the end of each line.
    Trailing,
}

const TIME_NAMES: &str = "time timestamp date datetime epoch unixtime unix uptime elapsed millis \
                          micros second seconds ts zeit datum";
const TIME_UNITS: &str = "s ms us µs ns sec min h utc local stamp id";
const COUNTER_NAMES: &str = "index frame sample id tick ticks record seq";
const DESCRIPTION_NAMES: &str = "name label class note notes comment comments event";
pub const SERIES_NAMES: &str =
    "id series subject patient participant station site device node mote";
pub const CHANNEL_NAMES: &str = "sensor channel variable parameter metric signal tag topic field \
                                 measurement entity key name";
/// The names of adjacent columns that together make a timestamp.
const DATE_PART_NAMES: [&str; 6] = [
    "year yr yy yyyy",
    "month mon mo mm",
    "day dy dd",
    "hour hr hh",
    "minute min mn mm",
    "second sec ss",
];

fn split_words(name: &str) -> Vec<&str> {
    name.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).collect()
}

fn contains_word(list: &str, word: &str) -> bool {
    list.split(' ').any(|entry| entry.eq_ignore_ascii_case(word))
}

/// The name without a suffix as in `user_id` or `userId`, if it has one.
fn strip_id_suffix(name: &str) -> Option<&str> {
    let strip = |suffixes: &[&str]| suffixes.iter().find_map(|suffix| name.strip_suffix(suffix));
    let camel_case_stem = strip(&["Id", "ID"]).filter(|stem| stem.ends_with(char::is_lowercase));
    camel_case_stem.or(strip(&["_id", " id", "_ID", " ID"]))
}

/// Whether a space-separated list contains `name`, in any letter case and with any id suffix.
pub fn matches_name(list: &str, name: &str) -> bool {
    let name = name.trim_matches(['#', '_']);
    contains_word(list, name) || strip_id_suffix(name).is_some_and(|stem| contains_word(list, stem))
}

pub fn is_time_name(name: &str) -> bool {
    match split_words(name)[..] {
        // A capital T is a temperature, and Ts that of a surface.
        [word] => word == "t" || (word != "Ts" && contains_word(TIME_NAMES, word)),
        [word, unit] => {
            (contains_word("t", word) || contains_word(TIME_NAMES, word))
                && (contains_word(TIME_UNITS, unit) || contains_word(TIME_NAMES, unit))
        }
        _ => false,
    }
}

fn is_counter_name(name: &str) -> bool {
    matches!(name, "#" | "Unnamed: 0")
        || contains_word(COUNTER_NAMES, name)
        || strip_id_suffix(name).is_some()
}

/// Whether a column of this name usually times, numbers or describes the rows.
pub fn is_label_name(name: &str) -> bool {
    is_time_name(name) || is_counter_name(name) || contains_word(DESCRIPTION_NAMES, name)
}

/// The columns named year, month, day and optionally hour, minute and second, in that order.
pub fn find_date_parts(names: &[String]) -> Vec<usize> {
    let start =
        names.iter().position(|name| matches_name(DATE_PART_NAMES[0], name)).unwrap_or(names.len());
    let parts = names[start..].iter().zip(DATE_PART_NAMES);
    let count = parts.take_while(|(name, list)| matches_name(list, name)).count();
    (start..start + count).filter(|_| count >= 3).collect()
}

/// The sample's fields in one column.
pub struct ColumnSample<'a> {
    pub numbers: Vec<f64>,
    pub words: Vec<&'a [u8]>,
    pub is_empty: bool,
}

impl<'a> ColumnSample<'a> {
    pub fn new(rows: &[&'a Line], column: usize) -> Self {
        let rows = || rows.iter().filter(|row| column < row.width());
        let text_rows = rows().filter(|row| row.fields[column] == Field::Text);
        Self {
            numbers: rows().filter_map(|row| row.fields[column].number()).collect(),
            words: text_rows.map(|row| &row.record[column]).collect(),
            is_empty: rows().all(|row| trim_field(&row.record[column]).is_empty()),
        }
    }

    /// Whether at most one step in nine goes the other way, as on a clock that restarts at times.
    fn is_nearly_monotonic(&self) -> bool {
        let rise_count = self.numbers.array_windows().filter(|[a, b]| a < b).count();
        let fall_count = self.numbers.array_windows().filter(|[a, b]| a > b).count();
        8 * rise_count.min(fall_count) <= rise_count.max(fall_count)
    }

    pub fn has_only_integers(&self) -> bool {
        self.numbers.iter().all(|number| number.fract() == 0.0)
    }

    pub fn count_distinct(&self) -> usize {
        let numbers: BTreeSet<u64> = self.numbers.iter().map(|number| number.to_bits()).collect();
        numbers.len() + self.words.iter().collect::<BTreeSet<_>>().len()
    }

    /// Whether the values are words or integers that each occur once.
    pub fn has_unique_ids(&self) -> bool {
        self.has_only_integers() && self.count_distinct() == self.numbers.len() + self.words.len()
    }

    /// Whether the values are words or integers that occur twice or more on average.
    pub fn has_repeated_ids(&self) -> bool {
        let count = self.numbers.len() + self.words.len();
        self.has_only_integers() && count >= 4 && 2 * self.count_distinct() <= count
    }

    /// Infers the role from the values, the name, which is `None` without a header, and the unit.
    pub fn infer_role(&self, position: usize, name: Option<&str>, unit: &str) -> Role {
        let is_epoch = |&number: &f64| TimeScale::from_number(number) != TimeScale::Elapsed;
        let is_time = match name {
            Some(name) => {
                is_time_name(name) || (position == 0 && (unit == "s" || is_time_name(unit)))
            }
            None => position == 0 && self.numbers.iter().all(is_epoch) && self.numbers.is_sorted(),
        };
        // pandas and R leave the column of row names unnamed.
        let (is_row_name, name) = (position == 0 && name == Some(""), name.unwrap_or_default());
        // Unlike a motor's d-axis current `id`, serial numbers are integers that do not fluctuate.
        let is_serial =
            || self.has_unique_ids() || (self.has_only_integers() && self.is_nearly_monotonic());
        if is_time && !self.numbers.is_empty() && self.is_nearly_monotonic() {
            Role::Time
        } else if is_row_name
            || (is_counter_name(name) && is_serial())
            || ((matches_name(SERIES_NAMES, name) || strip_id_suffix(name).is_some())
                && self.has_repeated_ids())
            || (is_label_name(name) && self.words.len() >= self.numbers.len())
        {
            Role::Label
        } else {
            self.infer_role_from_values()
        }
    }

    pub fn infer_role_from_values(&self) -> Role {
        match (self.numbers.first(), self.words.first()) {
            (None, None) => Role::Unobserved,
            (None, Some(word)) if !is_formatted_number(word) => Role::Text,
            _ => Role::Numeric,
        }
    }
}
