//! Parses and formats one timestamp, in the spellings that loggers and spreadsheets write.

use jiff::Timestamp;
use jiff::civil::Time;
use jiff::fmt::strtime::BrokenDownTime;
use jiff::fmt::temporal::Pieces;
use jiff::tz::Offset;

pub const SECONDS_PER_DAY: f64 = 86_400.0;

/// `strptime` formats, in order of preference. The empty one is a time of day without a date. A tab
/// joins the fields of a timestamp that spans several columns.
pub const DATE_FORMATS: [&str; 29] = [
    "",
    "%Y-%m-%d",
    "%Y/%m/%d",
    "%Y.%m.%d",
    "%Y%m%d",
    "%Y\t%m\t%d",
    "%y\t%m\t%d",
    "%d.%m.%Y",
    "%d/%m/%Y",
    "%m/%d/%Y",
    "%d-%m-%Y",
    "%m-%d-%Y",
    "%d.%m.%y",
    "%d/%m/%y",
    "%m/%d/%y",
    "%y/%m/%d",
    "%y-%m-%d",
    "%d-%m-%y",
    "%d %b %Y",
    "%d %B %Y",
    "%d-%b-%Y",
    "%d-%b-%y",
    "%b %d, %Y",
    "%B %d, %Y",
    "%b %d %Y",
    "%a, %d %b %Y",
    "%a %b %d %Y",
    "%a %b %d %H:%M:%S %Y",
    "%Y年%m月%d日",
];

const TIME_FORMATS: [&str; 12] = [
    "%H:%M:%S%.f",
    "%H:%M",
    "%I:%M:%S%.f %p",
    "%I:%M %p",
    "%H.%M.%S",
    "%H-%M-%S",
    "%M:%S%.f",
    "%H%M%S",
    "%H%M",
    "%H\t%M\t%S",
    "%H\t%M",
    "%H",
];

/// A timestamp with the spelling that it had.
pub struct ParsedTimestamp<'a> {
    /// Since 1970, or since midnight if there is no date. Without a zone, UTC is assumed.
    pub seconds: f64,
    pub has_date: bool,
    pub has_time: bool,
    separator: &'a str,
    time_format: &'static str,
    fraction_digits: usize,
    zone: &'a str,
    offset_seconds: i32,
}

/// The offset that a suffix such as `Z` or `+02:00` gives. An abbreviation such as `CET` gives 0.
fn parse_zone(text: &str) -> Option<i32> {
    let text = text.trim().trim_start_matches("UTC").trim_start_matches("GMT");
    let is_abbreviation =
        matches!(text.len(), 3 | 4) && text.bytes().all(|b| b.is_ascii_uppercase());
    if matches!(text, "" | "Z") || is_abbreviation {
        return Some(0);
    }
    let parse = |format| BrokenDownTime::parse(format, text).ok()?.offset();
    ["%:z", "%z", "%:::z"].into_iter().find_map(parse).map(Offset::seconds)
}

/// Parses `date_format`, then optionally a time of day in any known format, then optionally a zone.
pub fn parse_timestamp<'a>(date_format: &str, text: &'a str) -> Option<ParsedTimestamp<'a>> {
    let (prefix, length) = BrokenDownTime::parse_prefix(date_format, text).ok()?;
    // `%Y` also matches a two-digit year, which is left to `%y`.
    let date = prefix.year().map(|year| prefix.to_date().ok().filter(|_| year >= 1900));
    let days = match date {
        Some(date) => Offset::UTC.to_timestamp(date?.at(0, 0, 0, 0)).ok()?.as_second() as f64,
        None => 0.0,
    };
    let rest = text.get(length..)?;
    let clock = rest.trim_start_matches(['T', ' ', '\t', '_', ',', '-']);
    let parse_clock = |format: &&'static str| {
        let (time, length) = BrokenDownTime::parse_prefix(format, clock).ok()?;
        let zone = clock.get(length..)?;
        Some((*format, time.to_time().ok()?, zone, parse_zone(zone)?))
    };
    let (time_format, time, zone, offset_seconds) = if rest.is_empty() || prefix.hour().is_some() {
        let offset = prefix.offset().map(Offset::seconds).or_else(|| parse_zone(rest))?;
        ("", prefix.to_time().unwrap_or(Time::midnight()), rest, offset)
    } else {
        // Without a date, only a colon shows that digits are a time.
        let formats = TIME_FORMATS.iter().filter(|format| date.is_some() || format.contains(':'));
        formats.filter_map(parse_clock).next()?
    };
    let fraction =
        clock.rsplit_once('.').filter(|_| time_format.contains("%.f")).unwrap_or_default().1;
    Some(ParsedTimestamp {
        seconds: days + time.duration_since(Time::midnight()).as_secs_f64()
            - f64::from(offset_seconds),
        has_date: date.is_some(),
        has_time: !time_format.is_empty() || prefix.hour().is_some(),
        separator: &rest[..rest.len() - clock.len()],
        time_format,
        fraction_digits: fraction.bytes().take_while(u8::is_ascii_digit).count(),
        zone,
        offset_seconds,
    })
    .filter(|parsed| parsed.has_date || parsed.has_time)
}

/// The `seconds` of [`parse_timestamp`]. ISO 8601 has a parser that is several times faster.
pub fn parse_seconds(date_format: &str, text: &[u8]) -> Option<f64> {
    if date_format == "%Y-%m-%d"
        && let Ok(pieces) = Pieces::parse(text)
    {
        let datetime = pieces.date().to_datetime(pieces.time().unwrap_or(Time::midnight()));
        let timestamp = pieces.to_numeric_offset().unwrap_or(Offset::UTC).to_timestamp(datetime);
        return Some(timestamp.ok()?.as_duration().as_secs_f64());
    }
    Some(parse_timestamp(date_format, str::from_utf8(text).ok()?)?.seconds)
}

impl ParsedTimestamp<'_> {
    /// Formats another time in this timestamp's spelling and zone.
    pub fn format_like(&self, date_format: &str, seconds: f64) -> String {
        let local = seconds + f64::from(self.offset_seconds);
        let fraction = match self.fraction_digits {
            0 => String::new(),
            digits => format!("%.{digits}f"),
        };
        // Spreadsheets omit the time at midnight.
        let time_format = match self.has_time || local % SECONDS_PER_DAY == 0.0 {
            true => self.separator.to_owned() + &self.time_format.replace("%.f", &fraction),
            false => " %H:%M:%S".to_owned(),
        };
        format_seconds(&format!("{date_format}{time_format}"), local, self.fraction_digits)
            + self.zone
    }
}

/// Formats seconds since 1970, rounded to `fraction_digits`. A time out of range gives "".
pub fn format_seconds(format: &str, seconds: f64, fraction_digits: usize) -> String {
    let digits = fraction_digits.min(9) as u32;
    let fraction = ((seconds - seconds.floor()) * f64::from(10_u32.pow(digits))).round() as i128;
    let nanoseconds =
        (seconds.floor() as i64 as i128) * 1_000_000_000 + fraction * 10_i128.pow(9 - digits);
    let timestamp = Timestamp::from_nanosecond(nanoseconds).ok();
    timestamp.and_then(|time| BrokenDownTime::from(time).to_string(format).ok()).unwrap_or_default()
}

/// A duration to four significant digits, such as "10m" or "1h 30m".
pub fn format_duration(seconds: f64) -> String {
    let resolution = 10_f64.powf(seconds.log10().floor() - 3.0).clamp(1e-9, 1.0);
    let duration =
        jiff::SignedDuration::try_from_secs_f64((seconds / resolution).round() * resolution);
    format!("{:#}", duration.unwrap_or(jiff::SignedDuration::MAX))
}
