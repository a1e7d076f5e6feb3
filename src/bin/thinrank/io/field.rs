//! Parses one field of a text table.

/// The content of a field.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Field {
    /// A number with a decimal point, or with no decimal mark.
    Number(f64),
    /// A number with a decimal comma.
    CommaNumber(f64),
    Missing,
    Text,
}

impl Field {
    /// Numeric missing-value markers stay numbers here, since they show that a column is numeric.
    pub fn parse(text: &[u8], markers: &MissingMarkers) -> Self {
        let text = trim_field(text);
        let user_words = markers.words.iter().map(String::as_str);
        let is_text = |word: &str| text.eq_ignore_ascii_case(word.as_bytes());
        match fast_float2::parse::<f64, _>(text) {
            Ok(value) if value.is_nan() => Self::Missing,
            Ok(value) => Self::Number(value),
            Err(_) if MISSING_WORDS.into_iter().chain(user_words).any(is_text) => Self::Missing,
            Err(_) => parse_decimal_comma(text).map_or(Self::Text, Self::CommaNumber),
        }
    }

    pub fn number(self) -> Option<f64> {
        match self {
            Self::Number(value) | Self::CommaNumber(value) => Some(value),
            Self::Missing | Self::Text => None,
        }
    }
}

const MISSING_WORDS: [&str; 6] = ["", "na", "n/a", "#n/a", "null", "none"];

/// The arguments of `--missing`.
#[derive(Clone, Debug, Default)]
pub struct MissingMarkers {
    pub values: Vec<f64>,
    words: Vec<String>,
}

impl MissingMarkers {
    pub fn new(arguments: &[String]) -> Self {
        let mut markers = Self::default();
        for argument in arguments {
            match Field::parse(argument.as_bytes(), &Self::default()).number() {
                Some(value) => markers.values.push(value),
                None => markers.words.push(argument.clone()),
            }
        }
        markers
    }
}

/// Removes surrounding spaces, and the quotes that a leading space hid from the CSV parser.
pub fn trim_field(text: &[u8]) -> &[u8] {
    match (text.first(), text.trim_ascii()) {
        (Some(b' '), [b'"', inner @ .., b'"']) => inner.trim_ascii(),
        (_, trimmed) => trimmed,
    }
}

fn parse_decimal_comma(text: &[u8]) -> Option<f64> {
    let comma_index = text.iter().position(|&byte| byte == b',')?;
    let mut buffer = [0; 64];
    let copy = buffer.get_mut(..text.len())?;
    copy.copy_from_slice(text);
    copy[comma_index] = b'.';
    fast_float2::parse(copy).ok()
}

/// Whether the text is a number formatted for display, such as `1,234.5`, `(3)`, `12%` or `3.3 V`.
///
/// A column of these is an error: passing it through as labels would drop a channel.
pub fn is_formatted_number(text: &[u8]) -> bool {
    let text = String::from_utf8_lossy(trim_field(text));
    let is_digit = |c: char| c.is_ascii_digit() || ('０'..='９').contains(&c);
    let body = text.trim_start_matches(['(', '-', '−', '+', '$', '€', '£', '¥', '<', '>', ' ']);
    let digits = body.trim_end_matches(|c| !is_digit(c));
    let suffix = &body[digits.len()..];
    let groups: Vec<&str> =
        digits.split([',', '.', '．', '\'', '’', ' ', '\u{a0}', '\u{202f}']).collect();
    let mut inner_groups = groups.iter().skip(1).rev().skip(1);
    // Short inner groups make a date such as 31.01.2024; letters after an integer make a name.
    let is_name = groups.len() == 1 && suffix.starts_with(|c: char| c.is_alphabetic() || c == '_');
    groups.iter().all(|group| !group.is_empty() && group.chars().all(is_digit))
        && inner_groups.all(|group| group.len() == 3)
        && suffix.chars().count() <= 5
        && !is_name
}

/// Truncates and quotes a field for an error message.
pub fn quote_field(text: &[u8]) -> String {
    let text = String::from_utf8_lossy(trim_field(text));
    let ellipsis = if text.chars().nth(40).is_some() { "…" } else { "" };
    format!("{:?}", format!("{text:.40}{ellipsis}"))
}

/// Whether a spreadsheet would evaluate this text as a formula.
pub fn is_formula(text: &[u8]) -> bool {
    matches!(text.trim_ascii().first(), Some(b'=' | b'+' | b'-' | b'@'))
        && Field::parse(text, &MissingMarkers::default()) == Field::Text
}

/// A header field as a column name, without the apostrophe that escapes a formula.
pub fn parse_name(text: &[u8]) -> String {
    let text = trim_field(text);
    let unescaped = text.strip_prefix(b"'").filter(|rest| is_formula(rest));
    String::from_utf8_lossy(unescaped.unwrap_or(text)).into_owned()
}

/// Whether the text is like `#DIV/0!` or `#NAME?`.
pub fn is_spreadsheet_error(text: &[u8]) -> bool {
    matches!(trim_field(text), [b'#', b'A'..=b'Z', .., b'!' | b'?'])
}

pub fn is_comment(record: &csv::ByteRecord) -> bool {
    record[0].starts_with(b"#") && !is_spreadsheet_error(&record[0])
}
