//! Errors per column, and the table that shows them.

use std::fmt::Write as _;

use anyhow::{Result, ensure};
use serde_json::{Map, Value, json};

use super::masking::Pattern;
use crate::format::{format_number, sanitize_text};
use crate::io::Layout;
use crate::job::Job;

/// The maximum number of columns printed; the report has them all.
const MAX_PRINTED_COLUMNS: usize = 64;

/// The estimator, then the baselines.
const METHODS: [&str; 4] = ["thinrank", "last value", "interpolation", "mean"];

/// Which readings of a column the estimator may use.
#[derive(Clone, Copy, PartialEq)]
pub enum Horizon {
    /// Not the later ones. Interpolation, which does, is shown but is left out of the ratio.
    Past,
    Whole,
}

#[derive(Clone, Default)]
struct ColumnErrors {
    masked_count: u64,
    /// The root of the summed squared errors: the estimator's, then each baseline's.
    norms: [f64; METHODS.len()],
    interval_count: u64,
    covered_count: u64,
}

impl ColumnErrors {
    fn errors(&self) -> impl Iterator<Item = f64> {
        self.norms.iter().map(|norm| norm / (self.masked_count as f64).sqrt())
    }

    /// The estimator's error over the best baseline's.
    fn ratio(&self, horizon: Horizon) -> f64 {
        let [estimator, last_value, interpolation, mean] = self.norms;
        let interpolation = if horizon == Horizon::Whole { interpolation } else { f64::INFINITY };
        estimator / last_value.min(interpolation).min(mean)
    }

    fn coverage(&self) -> f64 {
        self.covered_count as f64 / self.interval_count as f64
    }
}

/// The errors of one trial.
pub struct Scores {
    pattern: Pattern,
    title: String,
    horizon: Horizon,
    columns: Vec<ColumnErrors>,
}

fn format_percent(fraction: f64) -> String {
    if fraction.is_nan() { "-".to_owned() } else { format!("{:.0}%", fraction * 100.0) }
}

impl Scores {
    pub fn new(pattern: Pattern, title: String, horizon: Horizon, column_count: usize) -> Self {
        Self { pattern, title, horizon, columns: vec![ColumnErrors::default(); column_count] }
    }

    /// Scores one masked value, given an estimate by each of [`METHODS`]. A value that a baseline
    /// cannot estimate is left out for all; `std` is NaN where there is no interval.
    pub fn add(&mut self, column: usize, truth: f64, estimates: [f64; METHODS.len()], std: f64) {
        if !truth.is_finite() || estimates[1..].iter().any(|estimate| estimate.is_nan()) {
            return;
        }
        let stats = &mut self.columns[column];
        stats.masked_count += 1;
        for (norm, estimate) in stats.norms.iter_mut().zip(estimates) {
            *norm = norm.hypot(estimate - truth);
        }
        stats.interval_count += u64::from(!std.is_nan());
        stats.covered_count += u64::from((estimates[0] - truth).abs() <= 1.96 * std);
    }

    fn scored_columns(&self) -> impl Iterator<Item = (usize, &ColumnErrors)> {
        self.columns.iter().enumerate().filter(|(_, stats)| stats.masked_count > 0)
    }

    /// The geometric mean of the ratios, since the columns' units differ, and the coverage.
    fn summarize(&self) -> (f64, f64) {
        let logs = self.scored_columns().map(|(_, stats)| stats.ratio(self.horizon).ln());
        let logs: Vec<f64> = logs.filter(|log| log.is_finite()).collect();
        let total =
            |count: fn(&ColumnErrors) -> u64| self.columns.iter().map(count).sum::<u64>() as f64;
        (
            (logs.iter().sum::<f64>() / logs.len() as f64).exp(),
            total(|stats| stats.covered_count) / total(|stats| stats.interval_count),
        )
    }

    fn format_table(&self, layout: &Layout) -> Result<String> {
        let name = |column| sanitize_text(&layout.name(column));
        let shown = || self.scored_columns().take(MAX_PRINTED_COLUMNS);
        let width = shown().map(|(j, _)| name(j).chars().count()).fold(7, usize::max);
        let ratio =
            |ratio: f64| if ratio.is_finite() { format!("{ratio:.2}") } else { "-".to_owned() };
        let mut text = format!("Root-mean-square error with {}\n", self.title);
        let mut line =
            |name: &str, masked_count: &str, errors: Vec<String>, ratio: &str, coverage: &str| {
                let errors: String = errors.iter().map(|error| format!("{error:>14}")).collect();
                writeln!(text, "{name:<width$}{masked_count:>8}{errors}{ratio:>8}{coverage:>11}")
            };
        let methods = METHODS.into_iter().map(str::to_owned).collect();
        line("channel", "hidden", methods, "ratio", "95% cover")?;
        for (column, stats) in shown() {
            let (errors, coverage) =
                (stats.errors().map(format_number).collect(), format_percent(stats.coverage()));
            line(
                &name(column),
                &stats.masked_count.to_string(),
                errors,
                &ratio(stats.ratio(self.horizon)),
                &coverage,
            )?;
        }
        let masked_count: u64 = self.columns.iter().map(|stats| stats.masked_count).sum();
        let blanks = METHODS.into_iter().map(|_| String::new()).collect();
        let (overall, coverage) = self.summarize();
        line("all", &masked_count.to_string(), blanks, &ratio(overall), &format_percent(coverage))?;
        if let more @ 1.. = self.scored_columns().count().saturating_sub(MAX_PRINTED_COLUMNS) {
            writeln!(text, "{more} more channels count in \"all\"; --report lists every one.")?;
        }
        Ok(text)
    }

    fn to_json(&self, layout: &Layout) -> Value {
        let channel = |(column, stats): (usize, &ColumnErrors)| {
            let errors =
                METHODS.into_iter().map(str::to_owned).zip(stats.errors().map(Value::from));
            json!({
                "name": layout.name(column),
                "hidden": stats.masked_count,
                "rmse": errors.collect::<Map<_, _>>(),
                "ratio": stats.ratio(self.horizon),
                "coverage": stats.coverage(),
            })
        };
        let (ratio, coverage) = self.summarize();
        json!({"ratio": ratio, "coverage": coverage, "channels": self.scored_columns().map(channel).collect::<Value>()})
    }
}

/// Prints the trials' tables and adds them to the report.
pub fn print_scores(job: &mut Job, layout: &Layout, trials: &[Scores]) -> Result<()> {
    let scored: Vec<&Scores> =
        trials.iter().filter(|scores| scores.scored_columns().next().is_some()).collect();
    ensure!(!scored.is_empty(), "there are too few known values to mask any for --evaluate");
    let mut text = String::new();
    for scores in &scored {
        writeln!(text, "{}", scores.format_table(layout)?)?;
    }
    text +=
        "The ratio is thinrank's error over the best baseline's: below 1, thinrank is better.\n";
    if scored.iter().any(|scores| scores.horizon == Horizon::Past) {
        text += "Interpolation reads later rows of the column, so the ratio leaves it out. \
                 `thinrank smooth` reads them too.\n";
    }
    let key = |scores: &Scores| format!("{:?}", scores.pattern).to_lowercase();
    let entry = |scores: &&Scores| (key(scores), scores.to_json(layout));
    job.report.set("evaluation", scored.iter().map(entry).collect::<Map<_, _>>());
    job.outputs.print(&text)
}
