//! Robust PCA separates a generated video into its background and its moving objects.
//!
//! Each frame is a row. The background is low rank although the lighting changes, and the objects
//! are sparse. Run it with `cargo run --release --features std --example video_background`.

use std::ops::ControlFlow;
use thinrank::completion::Robustness;
use thinrank::host::{CompletionOptions, Matrix, fit_completion};
use thinrank::{Random, Result};

const WIDTH: usize = 48;
const HEIGHT: usize = 20;
const FRAME_COUNT: usize = 200;
const NOISE_STD: f32 = 0.01;
const PRINTED_FRAME: usize = 20;

/// A textured scene under a flickering lamp and a second light from one side.
fn render_background(frame: usize, pixel: usize) -> f32 {
    let (time, x, y) = (frame as f32, (pixel % WIDTH) as f32, (pixel / WIDTH) as f32);
    let texture = 0.4 + 0.2 * (x / 4.0).sin() * (y / 3.0).cos();
    texture * (1.0 + 0.1 * (time / 20.0).sin()) + 0.1 * (time / 33.0).cos() * x / WIDTH as f32
}

/// A disc that moves right and a box that moves left.
fn is_foreground(frame: usize, pixel: usize) -> bool {
    let (x, y) = (pixel % WIDTH, pixel / WIDTH);
    let in_disc = x.abs_diff(frame * 2 / 3 % WIDTH).pow(2) + 4 * y.abs_diff(5).pow(2) < 25;
    in_disc || x.abs_diff(WIDTH - 1 - frame / 2 % WIDTH) < 3 && y.abs_diff(14) < 3
}

fn format_row(pixels: &[f32]) -> String {
    const SHADES: [char; 8] = [' ', '.', ':', '-', '=', '+', '#', '@'];
    pixels.iter().map(|&pixel| SHADES[((pixel * 8.0) as usize).min(7)]).collect()
}

fn main() -> Result<()> {
    let mut random = Random::new(1);
    let video = Matrix::from_fn(FRAME_COUNT, WIDTH * HEIGHT, |frame, pixel| {
        let value = if is_foreground(frame, pixel) { 1.0 } else { render_background(frame, pixel) };
        value + NOISE_STD * random.normal::<f32>()
    })?;

    let mut options = CompletionOptions::default();
    options.settings.robustness = Robustness::Sparse;
    let mut fit = fit_completion(video.view().into(), &options, |_| ControlFlow::Continue(()))?;
    let (foreground, mut background) = (fit.outliers()?, video.clone());
    let fit = fit.view()?;
    fit.predict_rows(0, background.view_mut())?;

    println!("{:WIDTH$}|{:WIDTH$}|foreground", format!("frame {PRINTED_FRAME}"), "background");
    for y in 0..HEIGHT {
        let panels = [&video, &background, &foreground]
            .map(|frames| format_row(&frames.view().row(PRINTED_FRAME)[y * WIDTH..][..WIDTH]));
        println!("{}", panels.join("|"));
    }

    let (mut squares, mut misclassified) = (0.0, 0);
    for (frame, pixel) in (0..FRAME_COUNT).flat_map(|f| (0..WIDTH * HEIGHT).map(move |p| (f, p))) {
        squares += (background.at(frame, pixel) - render_background(frame, pixel)).powi(2);
        misclassified += usize::from(fit.is_outlier(frame, pixel) != is_foreground(frame, pixel));
    }
    let count = video.as_slice().len();
    let error = (squares / count as f32).sqrt();
    println!("rank {}; background RMS error {error:.4} at noise {NOISE_STD}", fit.report().rank);
    println!("{misclassified} of {count} pixels misclassified");
    Ok(())
}
