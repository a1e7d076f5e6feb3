//! Matrices as colored cells: heat maps, biclusters and footprints.

use anyhow::Result;
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

use super::curves::MAX_SIGNALS;
use super::page::{
    Area, COLORS, FOREGROUND, Panel, WIDTH, draw_heading, font, format_tick, truncate_label,
};

/// A larger matrix is drawn in blocks.
const MAX_CELLS_PER_SIDE: usize = 160;
const LEFT_MARGIN: i32 = 130;
const MAP_WIDTH: i32 = WIDTH as i32 - LEFT_MARGIN - 130;

/// The names along one side of a matrix, in the order drawn.
pub type Axis = Vec<String>;

/// The rows and columns of one bicluster, each with its loading.
pub struct Bicluster {
    pub rows: Vec<f64>,
    pub cols: Vec<f64>,
}

fn blend(from: RGBColor, to: RGBColor, fraction: f64) -> RGBColor {
    let mix = |a: u8, b: u8| {
        (f64::from(a) + fraction.clamp(0.0, 1.0) * (f64::from(b) - f64::from(a))) as u8
    };
    RGBColor(mix(from.0, to.0), mix(from.1, to.1), mix(from.2, to.2))
}

/// Blue at -1, white at 0 and red at 1.
fn diverging_color(value: f64) -> RGBColor {
    let end = if value < 0.0 { RGBColor(20, 85, 160) } else { RGBColor(185, 35, 35) };
    blend(WHITE, end, value.abs())
}

fn draw_border(area: &Area<'_>, corners: [(i32, i32); 2]) -> Result<()> {
    Ok(area.draw(&Rectangle::new(corners, FOREGROUND.mix(0.4)))?)
}

fn draw_row_label(area: &Area<'_>, text: &str, y: i32) -> Result<()> {
    let style = font(13).pos(Pos::new(HPos::Right, VPos::Center));
    Ok(area.draw_text(text, &style, (LEFT_MARGIN - 6, y))?)
}

/// A matrix reduced to at most [`MAX_CELLS_PER_SIDE`] cells a side, each the largest of its block.
struct Grid {
    rows: Axis,
    cols: Axis,
    cells: Vec<Vec<f64>>,
    limit: f64,
    height: i32,
}

impl Grid {
    fn new(rows: Axis, cols: Axis, value: impl Fn(usize, usize) -> f64) -> Self {
        let (row_count, col_count) =
            (rows.len().min(MAX_CELLS_PER_SIDE), cols.len().min(MAX_CELLS_PER_SIDE));
        let mut cells = vec![vec![0.0_f64; col_count]; row_count];
        for row in 0..rows.len() {
            for col in 0..cols.len() {
                let cell = &mut cells[row * row_count / rows.len()][col * col_count / cols.len()];
                let value = value(row, col);
                if value.abs() > cell.abs() {
                    *cell = value;
                }
            }
        }
        // A few extreme cells would desaturate all the others.
        let mut magnitudes: Vec<f64> =
            cells.iter().flatten().map(|v| v.abs()).filter(|&v| v > 0.0).collect();
        magnitudes.sort_by(f64::total_cmp);
        Self {
            limit: magnitudes.get(magnitudes.len() * 99 / 100).copied().unwrap_or(1.0),
            height: if rows.len() > 80 { 720 } else { (rows.len() as i32 * 13).max(120) },
            rows,
            cols,
            cells,
        }
    }

    fn draw(&self, area: &Area<'_>) -> Result<()> {
        let edge = |index: usize, count: usize, length: i32| {
            (index as i64 * i64::from(length) / count as i64) as i32
        };
        for (i, row) in self.cells.iter().enumerate() {
            let y = |i| edge(i, self.cells.len(), self.height);
            let x = |j| LEFT_MARGIN + edge(j, row.len(), MAP_WIDTH);
            for (j, &value) in row.iter().enumerate().filter(|(_, value)| **value != 0.0) {
                let color = diverging_color(value / self.limit).filled();
                area.draw(&Rectangle::new([(x(j), y(i)), (x(j + 1), y(i + 1))], color))?;
            }
        }
        draw_border(area, [(LEFT_MARGIN, 0), (LEFT_MARGIN + MAP_WIDTH, self.height)])?;
        let labels = |names: &'_ Axis, length: i32| -> Vec<(i32, String)> {
            let stride = (names.len() * 13).div_ceil(length as usize).max(1);
            let position = |(i, name): (usize, &String)| {
                (edge(2 * i + 1, 2 * names.len(), length), truncate_label(name, 16))
            };
            names.iter().enumerate().step_by(stride).map(position).collect()
        };
        let right_aligned = font(13).pos(Pos::new(HPos::Right, VPos::Center));
        for (y, name) in labels(&self.rows, self.height) {
            draw_row_label(area, &name, y)?;
        }
        for (x, name) in labels(&self.cols, MAP_WIDTH) {
            let style = right_aligned.transform(FontTransform::Rotate270);
            area.draw_text(&name, &style, (LEFT_MARGIN + x, self.height + 6))?;
        }
        self.draw_scale(area)
    }

    fn draw_scale(&self, area: &Area<'_>) -> Result<()> {
        let x = LEFT_MARGIN + MAP_WIDTH + 16;
        for step in 0..21 {
            let color = diverging_color(f64::from(10 - step) / 10.0).filled();
            area.draw(&Rectangle::new([(x, 5 * step), (x + 14, 5 * step + 5)], color))?;
        }
        let style = font(13).pos(Pos::new(HPos::Left, VPos::Center));
        for (y, value) in [(3, self.limit), (52, 0.0), (102, -self.limit)] {
            area.draw_text(&format_tick(value), &style, (x + 20, y))?;
        }
        Ok(())
    }

    fn panel_height(&self) -> u32 {
        let longest = self.cols.iter().map(|name| name.chars().count().min(16)).max();
        self.height as u32 + 56 + 7 * longest.unwrap_or(0) as u32
    }
}

/// A matrix in blue and red, with zero white. `value` takes indices into `rows` and `cols`.
pub fn plot_heat_map(
    heading: &str,
    rows: Axis,
    cols: Axis,
    value: impl Fn(usize, usize) -> f64,
) -> Panel {
    let (heading, grid) = (heading.to_owned(), Grid::new(rows, cols, value));
    Panel::wide(grid.panel_height(), move |area| grid.draw(&draw_heading(area, &heading)?))
}

/// The permutation that groups indices with the same signs in the layers.
fn sort_by_signs(count: usize, layers: &[Bicluster], side: fn(&Bicluster) -> &[f64]) -> Vec<usize> {
    let sign = |value: f64| i8::from(value < 0.0) - i8::from(value > 0.0);
    let mut order: Vec<usize> = (0..count).collect();
    order.sort_by_cached_key(|&i| layers.iter().map(|l| sign(side(l)[i])).collect::<Vec<_>>());
    order
}

/// A table with its rows and columns sorted by the layers that they belong to, and a strip per
/// layer that marks its columns. `value` takes the table's own row and column.
pub fn plot_biclusters(
    rows: &[String],
    cols: &[String],
    layers: &[Bicluster],
    value: impl Fn(usize, usize) -> f64,
) -> Panel {
    let row_order = sort_by_signs(rows.len(), layers, |layer| &layer.rows);
    let col_order = sort_by_signs(cols.len(), layers, |layer| &layer.cols);
    let permute =
        |names: &[String], order: &[usize]| order.iter().map(|&i| names[i].clone()).collect();
    let sorted = |i: usize, j: usize| value(row_order[i], col_order[j]);
    let grid = Grid::new(permute(rows, &row_order), permute(cols, &col_order), sorted);
    // Each strip is a list of segments: start, end (as fractions of the side) and the loading's sign.
    let segments = |loadings: &[f64], order: &[usize]| -> Vec<(f64, f64, f64)> {
        let sign = |i: &usize| if loadings[*i] == 0.0 { 0.0 } else { loadings[*i].signum() };
        let mut end = 0.0;
        let segment = |run: &[usize]| {
            let start = end;
            end += run.len() as f64 / order.len() as f64;
            (start, end, sign(&run[0]))
        };
        order.chunk_by(|a, b| sign(a) == sign(b)).map(segment).collect()
    };
    let strips =
        |layer: &Bicluster| (segments(&layer.rows, &row_order), segments(&layer.cols, &col_order));
    let strips: Vec<_> = layers.iter().take(8).map(strips).collect();
    let depth = 13 * strips.len() as i32 + 4;
    Panel::wide(grid.panel_height() + depth as u32, move |area| {
        let heading = "Rows and columns sorted by layer; the strips give each layer's members and their signs";
        let area = draw_heading(area, heading)?;
        let scale = |fraction: f64, length: i32| (fraction * f64::from(length)).round() as i32;
        for (layer, (rows, cols)) in (0..).zip(&strips) {
            draw_row_label(&area, &format!("layer {}", layer + 1), 13 * layer + 5)?;
            for &(from, to, sign) in cols {
                let x = |fraction| LEFT_MARGIN + scale(fraction, MAP_WIDTH);
                let corners = [(x(from), 13 * layer), (x(to), 13 * layer + 10)];
                area.draw(&Rectangle::new(corners, diverging_color(0.7 * sign).filled()))?;
            }
            for &(from, to, sign) in rows {
                let y = |fraction| depth + scale(fraction, grid.height);
                let corners = [(8 + 7 * layer, y(from)), (13 + 7 * layer, y(to))];
                area.draw(&Rectangle::new(corners, diverging_color(0.7 * sign).filled()))?;
            }
        }
        grid.draw(&area.margin(depth, 0, 0, 0))
    })
}

/// Each neuron's footprint, in the color and with the number that [`super::plot_calcium_traces`]
/// shows for it. A footprint holds `height × width` pixels, row by row.
pub fn plot_footprints(height: usize, width: usize, footprints: &[Vec<f64>]) -> Panel {
    // Each pixel goes to the neuron for which it is brightest, relative to that neuron's peak.
    let mut owners = vec![(0, 0.0); height * width];
    let mut peaks = Vec::new();
    for (neuron, footprint) in footprints.iter().enumerate() {
        let pixels = footprint.iter().copied().enumerate();
        let (peak_index, peak) = pixels.max_by(|a, b| a.1.total_cmp(&b.1)).unwrap_or_default();
        peaks.push(peak_index);
        for (owner, value) in owners.iter_mut().zip(footprint) {
            if value / peak > owner.1 {
                *owner = (neuron, value / peak);
            }
        }
    }
    let max_zoom = (880.0 / width as f64).min(640.0 / height as f64);
    let zoom = if max_zoom > 1.0 { max_zoom.floor() } else { max_zoom };
    let to_screen =
        move |row: usize, col: usize| (40 + (col as f64 * zoom) as i32, (row as f64 * zoom) as i32);
    let heading = format!("Footprints in the field of {height} × {width} pixels");
    Panel::wide(to_screen(height, 0).1 as u32 + 50, move |area| {
        let area = draw_heading(area, &heading)?;
        let is_visible = |(_, owner): &(usize, &(usize, f64))| owner.1 > 0.15;
        for (pixel, &(neuron, fraction)) in owners.iter().enumerate().filter(is_visible) {
            let (row, col) = (pixel / width, pixel % width);
            let color = blend(WHITE, COLORS[neuron % COLORS.len()], fraction).filled();
            area.draw(&Rectangle::new([to_screen(row, col), to_screen(row + 1, col + 1)], color))?;
        }
        draw_border(&area, [to_screen(0, 0), to_screen(height, width)])?;
        for (neuron, pixel) in peaks.iter().enumerate().take(MAX_SIGNALS) {
            let position = to_screen(pixel / width, pixel % width + 1);
            area.draw_text(&(neuron + 1).to_string(), &font(14), position)?;
        }
        Ok(())
    })
}
