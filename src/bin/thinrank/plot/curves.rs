//! Convergence, singular values and stacked signals.

use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

use super::page::{COLORS, Panel, XAxis, draw_axes, draw_heading, font, format_tick, pad_range};

/// The maximum number of points in a line; a longer one keeps the extremes of each bucket.
const MAX_POINTS: usize = 1800;
pub(super) const MAX_SIGNALS: usize = 24;

fn decimate(values: &[f64]) -> Vec<(f64, f64)> {
    let bucket_length = (2 * values.len()).div_ceil(MAX_POINTS).max(1);
    let points = values.iter().enumerate().map(|(i, &y)| ((i + 1) as f64, y));
    let points: Vec<_> = points.filter(|(_, y)| y.is_finite()).collect();
    let extremes = |points: &[(f64, f64)]| {
        let compare_y = |a: &&(f64, f64), b: &&(f64, f64)| a.1.total_cmp(&b.1);
        let low = *points.iter().min_by(compare_y).unwrap_or(&points[0]);
        let high = *points.iter().max_by(compare_y).unwrap_or(&points[0]);
        if low.0 < high.0 { [low, high] } else { [high, low] }
    };
    let mut points: Vec<_> = points.chunks(bucket_length).flat_map(extremes).collect();
    points.dedup();
    points
}

/// A quantity at each iteration, such as the objective; on a log scale if it falls a hundredfold.
pub fn plot_convergence(quantity: &str, values: &[f64]) -> Panel {
    let heading = format!("Convergence: {quantity}");
    let mut points = decimate(values);
    let y_values = || points.iter().map(|point| point.1);
    let low = y_values().fold(f64::MAX, f64::min);
    let logarithmic = low > 0.0 && y_values().any(|y| y > 100.0 * low);
    if logarithmic {
        points.iter_mut().for_each(|point| point.1 = point.1.log10());
    }
    let x = 0.5..values.len().max(1) as f64 + 0.5;
    Panel::narrow(move |area| {
        let area = draw_heading(area, &heading)?;
        let label = |&y: &f64| format_tick(if logarithmic { 10f64.powf(y) } else { y });
        let y = pad_range(points.iter().map(|point| point.1));
        let mut chart = draw_axes(&area, (x.clone(), y), &XAxis::counting("iteration"), &label)?;
        chart.draw_series([PathElement::new(points.clone(), COLORS[0].stroke_width(2))])?;
        if points.len() <= 60 {
            chart.draw_series(points.iter().map(|&p| Circle::new(p, 3, COLORS[0].filled())))?;
        }
        Ok(())
    })
}

/// One bar for each singular value.
pub fn plot_singular_values(values: &[f64]) -> Panel {
    let values = values.to_vec();
    Panel::narrow(move |area| {
        let suffix = if values.is_empty() { ": none, the rank is 0" } else { "" };
        let area = draw_heading(area, &format!("Singular values{suffix}"))?;
        let x = 0.4..values.len().max(4) as f64 + 0.6;
        let y = 0.0..pad_range(values.iter().copied().chain([0.0])).end;
        let mut chart =
            draw_axes(&area, (x, y), &XAxis::counting("component"), &|&y| format_tick(y))?;
        let bar = |(index, &value): (usize, &f64)| {
            let x = (index + 1) as f64;
            Rectangle::new([(x - 0.35, 0.0), (x + 0.35, value)], COLORS[0].filled())
        };
        chart.draw_series(values.iter().enumerate().map(bar))?;
        Ok(())
    })
}

/// Numbered signals of equal length above one another, each scaled to its own range.
pub fn plot_calcium_traces(signals: &[Vec<f64>]) -> Panel {
    let heading = match signals.len() {
        ..=MAX_SIGNALS => "Calcium traces".to_owned(),
        count => format!("Calcium traces (the first {MAX_SIGNALS} of {count})"),
    };
    let length = signals.first().map_or(1, Vec::len);
    let lines: Vec<_> = signals.iter().take(MAX_SIGNALS).map(|values| decimate(values)).collect();
    Panel::wide(110 + 28 * lines.len() as u32, move |area| {
        let area = draw_heading(area, &heading)?;
        let ranges = (0.0..length as f64 + 1.0, 0.0..lines.len().max(1) as f64);
        let mut chart = draw_axes(&area, ranges, &XAxis::counting("frame"), &|_| String::new())?;
        for (index, points) in lines.iter().enumerate() {
            let base = (lines.len() - 1 - index) as f64;
            let y = pad_range(points.iter().map(|point| point.1));
            let normalize =
                |&(x, value): &(f64, f64)| (x, base + (value - y.start) / (y.end - y.start));
            let color = COLORS[index % COLORS.len()];
            let path: Vec<_> = points.iter().map(normalize).collect();
            chart.draw_series([PathElement::new(path, color)])?;
            let style = font(14).pos(Pos::new(HPos::Right, VPos::Center));
            let label = EmptyElement::at((0.0, base + 0.4))
                + Text::new((index + 1).to_string(), (-8, 0), style);
            chart.plotting_area().draw(&label)?;
        }
        Ok(())
    })
}
