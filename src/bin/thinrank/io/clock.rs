//! Reads the time of each row from the table's time columns.

use std::borrow::Cow;

use super::field::{Field, MissingMarkers};
use super::labels::Labels;
use super::timestamp::{DATE_FORMATS, SECONDS_PER_DAY, parse_seconds, parse_timestamp};

/// A format must parse this fraction of the sample's timestamps; the rest may be damaged.
const MIN_PARSED_FRACTION: f64 = 0.9;

/// What the numbers that a [`Clock`] returns mean.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum TimeScale {
    /// Units since 1970.
    Epoch { units_per_second: f64 },
    /// Seconds since the first midnight.
    TimeOfDay,
    /// An unknown unit since an unknown origin.
    Elapsed,
}

impl TimeScale {
    /// Recognizes seconds, milliseconds, microseconds or nanoseconds from 2001 to 2096.
    pub fn from_number(time: f64) -> Self {
        let is_recent = |units: &f64| (1e9..4e9).contains(&(time / units));
        let units = [1.0, 1e3, 1e6, 1e9].into_iter().find(is_recent);
        units.map_or(Self::Elapsed, |units_per_second| Self::Epoch { units_per_second })
    }
}

/// A date format that every row so far is consistent with.
#[derive(Clone)]
struct Candidate {
    format: String,
    previous_time: f64,
}

/// Converts timestamps to numbers.
///
/// Where several formats fit, as day/month and month/day do, the one with the shorter steps wins.
#[derive(Clone)]
pub struct Clock {
    /// The label columns that together hold the timestamp.
    pub label_indices: Vec<usize>,
    pub scale: TimeScale,
    /// Empty if the timestamps are plain numbers.
    candidates: Vec<Candidate>,
    /// Adding this to a time keeps the series continuous where the preferred format changed.
    pub correction: f64,
    /// The seconds of the midnights passed, for times without a date.
    day_offset: f64,
}

fn join_fields(labels: Labels<'_>, indices: &[usize]) -> String {
    let fields = indices.iter().map(|&index| labels.get(index));
    String::from_utf8_lossy(&fields.collect::<Vec<_>>().join(&b'\t')).into_owned()
}

fn parse_number(text: &[u8]) -> Option<f64> {
    Field::parse(text, &MissingMarkers::default()).number()
}

impl Clock {
    /// Infers the format of these columns from sample rows. `allows_numbers` admits plain numbers.
    pub fn infer(
        label_indices: &[usize],
        sample: &[Labels<'_>],
        user_format: Option<&str>,
        allows_numbers: bool,
    ) -> Option<Self> {
        let texts = sample.iter().map(|&labels| join_fields(labels, label_indices));
        let texts: Vec<String> = texts.filter(|text| !text.trim().is_empty()).collect();
        let max_failures = ((1.0 - MIN_PARSED_FRACTION) * texts.len() as f64) as usize;
        let numbers: Vec<f64> =
            texts.iter().filter_map(|text| parse_number(text.as_bytes())).collect();
        let is_numeric = numbers.len() + max_failures >= texts.len();
        // Only 20260501, with or without a time, is both a number and a date.
        let may_be_date = |text: &String| matches!(text.len(), 8 | 12 | 14) && !text.contains('.');
        if is_numeric && !allows_numbers {
            return None;
        }
        let formats = match &user_format {
            Some(format) => std::slice::from_ref(format),
            None if is_numeric && !texts.iter().all(may_be_date) => &[],
            None => &DATE_FORMATS,
        };
        // The failure count and the longest step of each format that fits.
        let score = |format: &&str| {
            if user_format.is_none() && format.contains('\t') != (label_indices.len() > 2) {
                return None;
            }
            let (mut failure_count, mut longest_step, mut previous) = (0, 0.0_f64, f64::NAN);
            for text in &texts {
                match parse_timestamp(format, text) {
                    Some(time) => {
                        longest_step = longest_step.max((time.seconds - previous).abs());
                        previous = time.seconds;
                    }
                    None if failure_count == max_failures => return None,
                    None => failure_count += 1,
                }
            }
            Some((failure_count, longest_step.round() as u64))
        };
        let scores: Vec<_> = formats.iter().map(score).collect();
        let best = scores.iter().flatten().min().copied();
        let fitting =
            formats.iter().zip(&scores).filter(|(_, score)| best.is_some() && **score == best);
        let candidates: Vec<_> = fitting
            .map(|(&format, _)| Candidate { format: format.to_owned(), previous_time: f64::NAN })
            .collect();
        let scale = match candidates.first() {
            Some(first) => {
                match texts.iter().find_map(|text| parse_timestamp(&first.format, text))?.has_date {
                    true => TimeScale::Epoch { units_per_second: 1.0 },
                    false => TimeScale::TimeOfDay,
                }
            }
            None if is_numeric && user_format.is_none() => {
                TimeScale::from_number(*numbers.first()?)
            }
            None => return None,
        };
        let label_indices = label_indices.to_vec();
        Some(Self { label_indices, scale, candidates, correction: 0.0, day_offset: 0.0 })
    }

    /// The date format in use, if another order of its fields would be a valid format too.
    pub fn ambiguous_format(&self) -> Option<&str> {
        let format = &self.candidates.first()?.format;
        (format.contains(['/', '-'])
            && format.contains("%m")
            && !format.contains("%Y-")
            && !format.contains("%Y/"))
        .then_some(format)
    }

    /// The row's time, or NaN if it has no valid timestamp. Rows must be read in order.
    pub fn read(&mut self, labels: Labels<'_>) -> f64 {
        let text: Cow<'_, [u8]> = match self.label_indices[..] {
            [index] => labels.get(index).into(),
            _ => join_fields(labels, &self.label_indices).into_bytes().into(),
        };
        if self.candidates.len() > 1 {
            self.eliminate_candidates(&text);
        }
        let Some(Candidate { format, previous_time }) = self.candidates.first_mut() else {
            return parse_number(&text).unwrap_or(f64::NAN);
        };
        let Some(time) = parse_seconds(format, &text) else { return f64::NAN };
        let step = time - std::mem::replace(previous_time, time);
        if self.scale == TimeScale::TimeOfDay && step.is_finite() {
            self.day_offset -= SECONDS_PER_DAY * (step / SECONDS_PER_DAY).round();
        }
        time + self.day_offset
    }

    /// Keeps the formats that give the shortest step to this timestamp, if any can parse it.
    fn eliminate_candidates(&mut self, text: &[u8]) {
        let parse = |candidate: &Candidate| {
            let time = parse_seconds(&candidate.format, text)?;
            // The step is NaN on the first row, which the cast makes 0.
            Some(((time - candidate.previous_time).abs().round() as u64, time))
        };
        let results: Vec<_> = self.candidates.iter().map(parse).collect();
        let Some(shortest_step) = results.iter().flatten().map(|&(step, _)| step).min() else {
            return;
        };
        let preferred_previous = self.candidates[0].previous_time;
        for (mut candidate, result) in std::mem::take(&mut self.candidates).into_iter().zip(results)
        {
            let Some((_, time)) = result.filter(|&(step, _)| step == shortest_step) else {
                continue;
            };
            // `read` advances the preferred candidate, which is the first.
            if !self.candidates.is_empty() {
                candidate.previous_time = time;
            } else if preferred_previous.is_finite() {
                self.correction += preferred_previous - candidate.previous_time;
            }
            self.candidates.push(candidate);
        }
    }

    /// The fields of a timestamp at `time`, spelled like that of the row `template`.
    pub fn format(&self, time: f64, template: Labels<'_>) -> Vec<String> {
        let text = join_fields(template, &self.label_indices);
        let formatted = match self.candidates.first() {
            Some(Candidate { format, .. }) => parse_timestamp(format, &text)
                .map_or(String::new(), |parsed| parsed.format_like(format, time)),
            // 12 significant digits hide the rounding of the interpolation.
            None => match (text.contains(['e', 'E']), text.split_once(['.', ','])) {
                (true, _) => {
                    format!("{time:.11e}").parse::<f64>().map_or(text, |time| format!("{time:e}"))
                }
                (false, Some((_, fraction))) => format!("{time:.*}", fraction.len()),
                (false, None) => format!("{time:.0}"),
            },
        };
        match self.label_indices.len() {
            1 => vec![formatted.replace('\t', " ")],
            _ => formatted.split('\t').map(str::to_owned).collect(),
        }
    }
}
