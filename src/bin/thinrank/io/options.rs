//! The options that control how input tables are read.

use anyhow::{Result, ensure};
use encoding_rs::Encoding;

/// How to read input tables.
#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Reading tables")]
pub struct ReadOptions {
    /// A number or word that marks a missing value, such as -200 (may be repeated); `none` keeps
    /// sentinels such as -9999 as data
    #[arg(long, global = true, value_name = "VALUE", allow_hyphen_values = true)]
    pub missing: Vec<String>,

    /// Columns that pass through as labels, by name or by number from 1
    #[arg(long, global = true, value_name = "COLUMNS", value_delimiter = ',')]
    pub labels: Vec<String>,

    /// Columns that hold data, although named like a time or an index
    #[arg(long, global = true, value_name = "COLUMNS", value_delimiter = ',')]
    pub numeric: Vec<String>,

    /// Whether the first row names the columns [default: inferred from the file]
    #[arg(long, global = true, value_name = "yes|no", hide_possible_values = true,
          value_parser = clap::builder::BoolishValueParser::new())]
    pub header: Option<bool>,

    /// The encoding of text without a byte-order mark, such as windows-1252 [default: utf-8]
    #[arg(long, global = true, value_name = "NAME", value_parser = parse_encoding)]
    pub encoding: Option<&'static Encoding>,

    /// Skip this many lines at the top of a text table
    #[arg(long, global = true, value_name = "N", default_value_t = 0, hide_default_value = true)]
    pub skip_rows: usize,

    /// Fail at a damaged line, instead of reading it as missing values
    #[arg(long, global = true)]
    pub strict: bool,

    /// The columns that hold each row's time, or `none` [default: inferred]
    #[arg(long, global = true, value_name = "COLUMNS", value_delimiter = ',')]
    pub time: Vec<String>,

    /// The strptime format of the dates or timestamps, such as %m/%d/%Y [default: inferred]
    #[arg(long, global = true, value_name = "FORMAT")]
    pub time_format: Option<String>,

    /// The rows are frames, which `series` and `long` may group.
    #[arg(skip)]
    pub is_time_series: bool,
    #[arg(skip)]
    pub series: Option<String>,
    #[arg(skip)]
    pub long: Option<String>,

    /// The input is a file that can be read again if the sample was misleading.
    #[arg(skip)]
    pub can_reopen: bool,

    /// The table lists sparse cells.
    #[arg(skip)]
    pub is_triplets: bool,

    /// An array may have three dimensions, of which the last two are flattened.
    #[arg(skip)]
    pub is_movie: bool,
}

fn parse_encoding(name: &str) -> Result<&'static Encoding, &'static str> {
    Encoding::for_label_no_replacement(name.as_bytes()).ok_or("unknown encoding")
}

impl ReadOptions {
    /// The column selectors of all options, each with its option.
    pub fn selectors(&self) -> impl Iterator<Item = (&str, &String)> {
        let lists = [
            ("--labels", &self.labels[..]),
            ("--numeric", &self.numeric),
            ("--time", &self.time),
            ("--series", self.series.as_slice()),
            ("--long", self.long.as_slice()),
        ];
        let selectors = lists
            .into_iter()
            .flat_map(|(option, list)| list.iter().map(move |selector| (option, selector)));
        selectors.filter(|(_, selector)| *selector != "none")
    }
}

/// The positions of the columns that `selector` means: a name, a number from 1, or either of those
/// after `name:` or `column:`. `names` is empty without a header.
pub fn select_columns(selector: &str, names: &[String], width: usize) -> Result<Vec<usize>> {
    let selector = selector.trim();
    let name = selector.strip_prefix("name:").unwrap_or(selector);
    // Letter case matters only where it distinguishes two names.
    let is_exact = names.iter().any(|other| other == name);
    let matches = |other: &str| other == name || (!is_exact && other.eq_ignore_ascii_case(name));
    let mut positions: Vec<usize> = (0..names.len()).filter(|&j| matches(&names[j])).collect();
    let number = selector.strip_prefix("column:").unwrap_or(selector).parse::<usize>().ok();
    if let Some(number) = number.filter(|number| (1..=width).contains(number)) {
        ensure!(
            positions.iter().all(|&position| position + 1 == number),
            "{selector:?} is ambiguous, as both a column's number and another's name; pass \
             column:{selector} or name:{selector}"
        );
        positions = vec![number - 1];
    }
    Ok(positions)
}
