//! Formats numbers, counts and lists for summaries and plots.

/// Prints a line to standard error, and unlike `eprintln!` does not panic if that is closed.
macro_rules! log_info {
    ($($arguments:tt)*) => {{
        use std::io::Write as _;
        let _ = writeln!(std::io::stderr(), $($arguments)*);
    }};
}
pub(crate) use log_info;

/// Replaces the characters that are unsafe on a terminal or invalid in XML.
pub fn sanitize_text(text: &str) -> String {
    text.replace(|c: char| c.is_control() || matches!(c, '\u{fffe}' | '\u{ffff}'), " ")
}

/// A number to four significant digits.
pub fn format_number(value: f64) -> String {
    let exponent = value.abs().log10().floor();
    if value == 0.0 || !value.is_finite() {
        value.to_string()
    } else if (-3.0..7.0).contains(&exponent) {
        format!("{value:.*}", (3.0 - exponent) as usize)
    } else {
        format!("{value:.3e}")
    }
}

/// A count with its noun: "1 row", "3 rows".
pub fn format_count(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// The first `limit` names: "a, b, c and 4 more".
pub fn format_list(names: impl IntoIterator<Item = impl AsRef<str>>, limit: usize) -> String {
    let mut names = names.into_iter().map(|name| sanitize_text(name.as_ref()));
    let mut shown: Vec<String> = names.by_ref().take(limit).collect();
    if let omitted_count @ 1.. = names.count() {
        shown.push(format!("{omitted_count} more"));
    }
    match shown.split_last() {
        None => "none".to_owned(),
        Some((only, [])) => only.clone(),
        Some((last, others)) => format!("{} and {last}", others.join(", ")),
    }
}

/// Converts for plots and reports, which are not generic over the precision.
pub fn to_f64_vec<T: thinrank::Real>(values: &[T]) -> Vec<f64> {
    values.iter().map(|value| value.to_f64()).collect()
}
