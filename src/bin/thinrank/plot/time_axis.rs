//! The x axis of a plot over time.

use super::page::format_tick;
use crate::io::{TimeScale, format_seconds};

const MINUTE: f64 = 60.0;
const HOUR: f64 = 3600.0;
const DAY: f64 = 86_400.0;
/// Round intervals between ticks, in seconds.
const TICK_INTERVALS: [f64; 22] = [
    0.001,
    0.01,
    0.1,
    1.0,
    5.0,
    15.0,
    MINUTE,
    2.0 * MINUTE,
    5.0 * MINUTE,
    15.0 * MINUTE,
    30.0 * MINUTE,
    HOUR,
    3.0 * HOUR,
    6.0 * HOUR,
    12.0 * HOUR,
    DAY,
    2.0 * DAY,
    7.0 * DAY,
    14.0 * DAY,
    30.0 * DAY,
    91.0 * DAY,
    365.25 * DAY,
];
const MAX_TICK_COUNT: f64 = 9.0;

/// Maps times to x coordinates in which the ticks fall on integers.
pub struct TimeAxis {
    pub title: String,
    /// The interval between ticks, in units of the time column.
    tick_interval: f64,
    /// The `strftime` format of a tick and the units per second, for times on a calendar.
    calendar: Option<(&'static str, f64)>,
}

impl TimeAxis {
    pub fn new(scale: TimeScale, start: f64, end: f64) -> Self {
        let units_per_second = match scale {
            TimeScale::Elapsed => {
                return Self { title: "time".into(), tick_interval: 1.0, calendar: None };
            }
            TimeScale::TimeOfDay => 1.0,
            TimeScale::Epoch { units_per_second } => units_per_second,
        };
        let span = (end - start) / units_per_second;
        let interval = TICK_INTERVALS
            .into_iter()
            .find(|interval| span / interval <= MAX_TICK_COUNT)
            .unwrap_or(365.25 * DAY);
        let has_date = scale != TimeScale::TimeOfDay;
        let format = match interval {
            ..1.0 => "%H:%M:%S%.3f",
            ..MINUTE => "%H:%M:%S",
            DAY.. if has_date => "%Y-%m-%d",
            _ if has_date && span > DAY => "%b %-d %H:%M",
            _ => "%H:%M",
        };
        let title = match has_date {
            true => format_seconds("time, from %Y-%m-%d", start / units_per_second, 0),
            false => "time".into(),
        };
        Self {
            title,
            tick_interval: interval * units_per_second,
            calendar: Some((format, units_per_second)),
        }
    }

    pub fn to_x(&self, time: f64) -> f64 {
        time / self.tick_interval
    }

    pub fn format_label(&self, x: f64) -> String {
        match self.calendar {
            Some(_) if (x - x.round()).abs() > 0.01 => String::new(),
            Some((format, units_per_second)) => {
                format_seconds(format, x.round() * self.tick_interval / units_per_second, 3)
            }
            None if x.fract() == 0.0 => x.to_string(),
            None => format_tick(x),
        }
    }
}
