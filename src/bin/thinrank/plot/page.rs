//! The page, and the fonts, colors and axes that its panels share.

use std::ops::Range;

use anyhow::Result;
use plotters::coord::Shift;
use plotters::coord::types::RangedCoordf64;
use plotters::prelude::*;

use crate::format::{format_number, sanitize_text};

pub const WIDTH: u32 = 960;
const TITLE_HEIGHT: u32 = 44;

pub const FOREGROUND: RGBColor = RGBColor(45, 50, 60);
const GRID: RGBColor = RGBColor(232, 234, 238);
/// Colors by Okabe and Ito, which color-blind readers can tell apart.
pub const COLORS: [RGBColor; 6] = [
    RGBColor(0, 114, 178),
    RGBColor(213, 94, 0),
    RGBColor(0, 158, 115),
    RGBColor(204, 121, 167),
    RGBColor(230, 159, 0),
    RGBColor(86, 180, 233),
];

pub type Area<'a> = DrawingArea<SVGBackend<'a>, Shift>;
type Drawing = Box<dyn Fn(&Area<'_>) -> Result<()>>;

/// One plot on a page.
pub struct Panel {
    height: u32,
    /// Whether it may share its row with the next narrow panel.
    narrow: bool,
    draw: Drawing,
}

impl Panel {
    pub fn wide(height: u32, draw: impl Fn(&Area<'_>) -> Result<()> + 'static) -> Self {
        Self { height, narrow: false, draw: Box::new(draw) }
    }

    pub fn narrow(draw: impl Fn(&Area<'_>) -> Result<()> + 'static) -> Self {
        Self { narrow: true, ..Self::wide(280, draw) }
    }
}

pub fn font(size: u32) -> TextStyle<'static> {
    ("sans-serif", size).into_font().color(&FOREGROUND)
}

/// Truncates a name to `limit` characters.
pub fn truncate_label(name: &str, limit: usize) -> String {
    let name = sanitize_text(name);
    match name.chars().nth(limit) {
        Some(_) => name.chars().take(limit - 1).chain(['…']).collect(),
        None => name,
    }
}

/// A tick's label, without trailing zeros.
pub fn format_tick(value: f64) -> String {
    let text = format_number(value);
    let (digits, exponent) = text.split_at(text.find('e').unwrap_or(text.len()));
    match digits.contains('.') {
        true => digits.trim_end_matches('0').trim_end_matches('.').to_owned() + exponent,
        false => text,
    }
}

/// A range a little wider than the finite values, and never empty.
pub fn pad_range(values: impl IntoIterator<Item = f64>) -> Range<f64> {
    let finite = values.into_iter().filter(|value| value.abs() < 1e300);
    let (low, high) = finite.fold((f64::MAX, f64::MIN), |(low, high), v| (low.min(v), high.max(v)));
    if low > high {
        return 0.0..1.0;
    }
    let margin = (0.06 * (high - low)).max(1e-6 * high.abs());
    let margin = if margin > 1e-300 { margin } else { 1.0 };
    low - margin..high + margin
}

/// The page as an SVG document.
pub fn render(title: &str, panels: &[Panel]) -> Result<String> {
    let runs = panels.chunk_by(|left, right| left.narrow && right.narrow);
    let rows: Vec<&[Panel]> = runs.flat_map(|run| run.chunks(2)).collect();
    let height = TITLE_HEIGHT + rows.iter().map(|row| row[0].height).sum::<u32>();
    let mut svg = String::new();
    {
        let page = SVGBackend::with_string(&mut svg, (WIDTH, height)).into_drawing_area();
        page.fill(&WHITE)?;
        page.draw_text(&truncate_label(title, 90), &font(22), (16, 14))?;
        let mut rest = page.margin(TITLE_HEIGHT, 0, 0, 0);
        for row in rows {
            let row_area;
            (row_area, rest) = rest.split_vertically(row[0].height);
            for (panel, area) in row.iter().zip(row_area.split_evenly((1, row.len()))) {
                (panel.draw)(&area)?;
            }
        }
        page.present()?;
    }
    Ok(svg)
}

/// Writes a panel's heading and returns the area below it.
pub fn draw_heading<'a>(area: &Area<'a>, heading: &str) -> Result<Area<'a>> {
    area.draw_text(&truncate_label(heading, 130), &font(16), (16, 8))?;
    Ok(area.margin(30, 6, 8, 20))
}

type Chart<'a, 'b> = ChartContext<'a, SVGBackend<'b>, Cartesian2d<RangedCoordf64, RangedCoordf64>>;

/// The x axis of a chart.
pub struct XAxis<'a> {
    /// Without a title, the axis has no labels.
    pub title: Option<&'a str>,
    pub format_label: &'a dyn Fn(&f64) -> String,
}

impl<'a> XAxis<'a> {
    /// An axis that labels only integers.
    pub fn counting(title: &'a str) -> Self {
        let format_label = &|x: &f64| if x.fract() == 0.0 { format!("{x}") } else { String::new() };
        Self { title: Some(title), format_label }
    }
}

/// Axes with a light grid.
pub fn draw_axes<'a, 'b>(
    area: &'a Area<'b>,
    (x, y): (Range<f64>, Range<f64>),
    x_axis: &XAxis<'_>,
    y_label: &dyn Fn(&f64) -> String,
) -> Result<Chart<'a, 'b>> {
    let mut chart = ChartBuilder::on(area)
        .x_label_area_size(if x_axis.title.is_some() { 36 } else { 0 })
        .y_label_area_size(64)
        .build_cartesian_2d(x, y)?;
    chart
        .configure_mesh()
        .max_light_lines(0)
        .bold_line_style(GRID)
        .axis_style(FOREGROUND.mix(0.4))
        .label_style(font(14))
        .x_desc(x_axis.title.unwrap_or_default())
        .x_label_formatter(x_axis.format_label)
        .y_labels(5)
        .y_label_formatter(y_label)
        .draw()?;
    Ok(chart)
}

/// Parses the argument of `--plot`.
pub fn parse_svg_path(path: &str) -> Result<std::path::PathBuf, &'static str> {
    let is_svg = path == "-" || path.to_lowercase().ends_with(".svg");
    is_svg.then(|| path.into()).ok_or("plots are SVG, so the name must end in .svg")
}
