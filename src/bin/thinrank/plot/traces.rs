//! Channels over time, with a 95% band around each run of filled values.

use std::ops::Range;

use anyhow::Result;
use plotters::prelude::*;
use thinrank::Real;

use super::page::{
    Area, COLORS, FOREGROUND, Panel, XAxis, draw_axes, draw_heading, font, format_tick, pad_range,
    truncate_label,
};
use super::time_axis::TimeAxis;
use crate::io::{Layout, TimeScale};

const WINDOW_ROWS: usize = 240;
const MAX_CHANNELS: usize = 5;
const CHANNEL_HEIGHT: u32 = 112;
/// Lines are broken at a step this many times the median, which is a pause.
const MAX_JOINED_STEP: f64 = 2.5;
const FILL_COLOR: RGBColor = COLORS[1];

#[derive(Clone, Copy)]
struct Point {
    /// The reading, or the estimate where that is missing.
    value: f64,
    /// Half the width of the 95% interval, where the reading is missing.
    margin: Option<f64>,
}

#[derive(Default)]
struct Window {
    first_row: usize,
    points: Vec<Point>,
    /// The time of each row, or none.
    times: Vec<f64>,
}

/// Consumes rows in constant memory, and keeps the window that best shows the filled values.
pub struct Traces {
    names: Vec<String>,
    time_scale: Option<TimeScale>,
    current: Window,
    best: Window,
    best_score: f64,
}

/// The runs of consecutive missing values.
fn find_missing_runs(points: &[Point]) -> impl Iterator<Item = Range<usize>> {
    let mut end = 0;
    let runs = points.chunk_by(|a, b| a.margin.is_some() == b.margin.is_some());
    runs.filter_map(move |run| {
        end += run.len();
        run[0].margin.map(|_| end - run.len()..end)
    })
}

/// Higher for many or long runs of missing values that are surrounded by readings.
fn score_channel(points: &[Point]) -> f64 {
    let missing_count: usize = find_missing_runs(points).map(|run| run.len()).sum();
    let interior_runs =
        find_missing_runs(points).filter(|run| run.start > 0 && run.end < points.len());
    let run_score: f64 = interior_runs.map(|run| (run.len() as f64).powf(0.85)).sum();
    (1.0 + run_score) * (1.0 - missing_count as f64 / points.len().max(1) as f64).powi(2)
}

impl Traces {
    pub fn new(layout: &Layout) -> Self {
        Self {
            names: (0..layout.width).map(|column| layout.name(column)).collect(),
            time_scale: layout.time_scale,
            current: Window::default(),
            best: Window::default(),
            best_score: -1.0,
        }
    }

    /// Sets the time of the next row. If every row has one, they make the x axis.
    pub fn set_time(&mut self, time: f64) {
        // A row without a timestamp, such as a damaged one, is drawn at the previous time.
        let previous = self.current.times.last().copied().filter(|_| time.is_nan());
        self.current.times.push(previous.unwrap_or(time));
    }

    /// Adds a row: its readings with NaN where missing, and each channel's estimate and standard error.
    pub fn push<T: Real>(&mut self, readings: &[f64], estimates: &[T], std: &[T]) {
        for ((&reading, estimate), std) in readings.iter().zip(estimates).zip(std) {
            let margin = (!reading.is_finite()).then(|| 1.96 * std.to_f64());
            let value = if margin.is_some() { estimate.to_f64() } else { reading };
            self.current.points.push(Point { value, margin });
        }
        if self.current.points.len() >= WINDOW_ROWS * self.names.len() {
            self.close_window();
        }
    }

    /// The channels with the highest scores, in the table's order.
    fn select_channels(&self, window: &Window) -> Vec<(usize, Vec<Point>)> {
        let width = self.names.len();
        let points = |channel| window.points.iter().skip(channel).step_by(width).copied().collect();
        let mut channels: Vec<(usize, Vec<Point>)> = (0..width).map(|j| (j, points(j))).collect();
        channels
            .sort_by_cached_key(|(_, points)| std::cmp::Reverse(score_channel(points).to_bits()));
        channels.truncate(MAX_CHANNELS);
        channels.sort_by_key(|(channel, _)| *channel);
        channels
    }

    fn close_window(&mut self) {
        let next = Window { first_row: self.current.first_row + WINDOW_ROWS, ..Window::default() };
        let closed = std::mem::replace(&mut self.current, next);
        let total: f64 =
            self.select_channels(&closed).iter().map(|(_, points)| score_channel(points)).sum();
        // The first window shows the estimator's warm-up, so any other is preferred.
        if total >= self.best_score || self.best.first_row == 0 {
            (self.best, self.best_score) = (closed, total);
        }
    }

    pub fn into_panel(mut self) -> Panel {
        if self.best.points.is_empty() || self.current.points.len() > self.best.points.len() / 2 {
            self.close_window();
        }
        let (channels, times) = (self.select_channels(&self.best), &self.best.times);
        let row_count = self.best.points.len() / self.names.len();
        // Times that restart cannot make an axis.
        let is_ordered =
            times.len() == row_count && (times.is_sorted() || times.iter().rev().is_sorted());
        let (start, end) =
            (times.first().copied().unwrap_or(0.0), times.last().copied().unwrap_or(0.0));
        let time_axis = self.time_scale.filter(|_| is_ordered && (end - start).abs() > 0.0);
        let time_axis = time_axis.map(|scale| TimeAxis::new(scale, start.min(end), start.max(end)));
        let xs: Vec<f64> = match &time_axis {
            Some(axis) => times.iter().map(|&time| axis.to_x(time)).collect(),
            None => (1..=row_count).map(|row| (self.best.first_row + row) as f64).collect(),
        };
        Panel::wide(70 + CHANNEL_HEIGHT * channels.len() as u32, move |area| {
            draw_legend(area)?;
            let mut rest = area.margin(22, 0, 0, 0);
            for (index, (channel, points)) in channels.iter().enumerate() {
                let is_last = index + 1 == channels.len();
                let channel_area;
                (channel_area, rest) =
                    rest.split_vertically(CHANNEL_HEIGHT + if is_last { 40 } else { 0 });
                let channel_area =
                    draw_heading(&channel_area, &truncate_label(&self.names[*channel], 60))?;
                let format_time = |&x: &f64| {
                    time_axis.as_ref().map_or(String::new(), |axis| axis.format_label(x))
                };
                let mut x_axis = match &time_axis {
                    Some(axis) => XAxis { title: Some(&axis.title), format_label: &format_time },
                    None => XAxis::counting("row"),
                };
                x_axis.title.take_if(|_| !is_last);
                draw_channel(&channel_area, &xs, points, &x_axis)?;
            }
            Ok(())
        })
    }
}

fn draw_legend(area: &Area<'_>) -> Result<()> {
    area.draw(&PathElement::new([(570, 12), (594, 12)], FOREGROUND))?;
    area.draw_text("readings", &font(15), (600, 7))?;
    area.draw(&Rectangle::new([(680, 4), (704, 20)], FILL_COLOR.mix(0.2).filled()))?;
    area.draw(&PathElement::new([(680, 12), (704, 12)], FILL_COLOR.stroke_width(2)))?;
    Ok(area.draw_text("filled values, with 95% interval", &font(15), (710, 7))?)
}

fn draw_channel(area: &Area<'_>, xs: &[f64], points: &[Point], x_axis: &XAxis<'_>) -> Result<()> {
    // A very wide interval is clipped, so that it does not flatten the readings.
    let inner = pad_range(points.iter().map(|point| point.value));
    let max_overshoot = 0.3 * (inner.end - inner.start);
    let edge = |point: &Point, side: f64| {
        let edge = point.value + side * point.margin.unwrap_or(0.0);
        edge.max(inner.start - max_overshoot).min(inner.end + max_overshoot)
    };
    let y = pad_range(points.iter().flat_map(|point| [edge(point, -1.0), edge(point, 1.0)]));
    let (first, last) = (xs.first().copied().unwrap_or(0.0), xs.last().copied().unwrap_or(0.0));
    let padding = if first == last { 0.5 } else { 0.005 * (last - first).abs() };
    let x = first.min(last) - padding..first.max(last) + padding;
    // A narrow range needs more than four digits; its ticks are at least a fifth of it apart.
    let decimals = (-((y.end - y.start) / 5.0).log10()).ceil().clamp(0.0, 20.0) as usize;
    let is_narrow = y.end - y.start < 0.01 * y.end.abs() && decimals < 8;
    let label = |&y: &f64| if is_narrow { format!("{y:.decimals$}") } else { format_tick(y) };
    let mut chart = draw_axes(area, (x, y), x_axis, &label)?;
    let line = |rows: Range<usize>, side: f64| -> Vec<(f64, f64)> {
        let drawn = rows.filter(|&row| points[row].value.is_finite());
        drawn.map(|row| (xs[row], edge(&points[row], side))).collect()
    };
    let mut steps: Vec<f64> = xs.array_windows().map(|[a, b]| (b - a).abs()).collect();
    steps.sort_by(f64::total_cmp);
    let max_step = steps.get(steps.len() / 2).map_or(0.0, |median| MAX_JOINED_STEP * median);
    let are_joined = |a: usize, b: usize| b == a + 1 && (xs[b] - xs[a]).abs() <= max_step;
    let (observed, filled): (Vec<usize>, Vec<usize>) =
        (0..points.len()).partition(|&row| points[row].margin.is_none());
    for run in filled.chunk_by(|&a, &b| are_joined(a, b)) {
        let (start, end) = (run[0], run[0] + run.len());
        let joins_previous = start > 0 && are_joined(start - 1, start);
        let joins_next = end < points.len() && are_joined(end - 1, end);
        let rows = start - usize::from(joins_previous)..end + usize::from(joins_next);
        let mut outline = line(rows.clone(), 1.0);
        outline.extend(line(rows.clone(), -1.0).into_iter().rev());
        chart.draw_series([Polygon::new(outline, FILL_COLOR.mix(0.2))])?;
        chart.draw_series([PathElement::new(line(rows, 0.0), FILL_COLOR.stroke_width(2))])?;
    }
    // Readings are drawn last and with markers, so that an isolated one is visible among the fills.
    for run in observed.chunk_by(|&a, &b| are_joined(a, b)) {
        let path = line(run[0]..run[0] + run.len(), 0.0);
        let radius = if run.len() == 1 { 2 } else { 1 };
        chart.draw_series(
            path.iter().map(|&point| Circle::new(point, radius, FOREGROUND.filled())),
        )?;
        chart.draw_series([PathElement::new(path, FOREGROUND)])?;
    }
    Ok(())
}
