//! Starting points for components: 3 × 3 windows with significant temporal autocovariance.

use super::noise::Autocorrelation;
use super::residual::{Rect, ResidualMovie, compute_lagged_products, estimate_noise_variance};
use super::settings::Shape;
use crate::linalg::vector::{argmax, at, head, set, sum, tail};
use crate::workspace::layout;
use crate::{Real, Result, Workspace};

/// The z-score, under the noise's autocorrelation, that a window's autocovariance at lags 1 to 4 must exceed.
const Z_THRESHOLD: f64 = 5.0;
/// The time constant, in frames, that the test of coherence assumes at least: about calcium's.
const MIN_TIME_CONSTANT: f64 = 8.0;

layout! {
    pub(super) struct Seeds(shape: Shape) {
        /// For the window at every second row and column. Negative once it has been tried.
        scores: reals(shape.height.div_ceil(2).saturating_mul(shape.width.div_ceil(2))),
        /// The largest score in each row of windows, so that finding the best is not a full scan.
        row_maxima: reals(shape.height.div_ceil(2)),
        trace: reals(shape.frames),
    }
}

impl<'a, T: Real> Seeds<'a, T> {
    pub(super) fn new(shape: Shape, workspace: Workspace<'a, T>) -> Result<Self> {
        let seeds = Self::partition(shape, workspace)?;
        seeds.scores.fill(T::ZERO);
        seeds.row_maxima.fill(T::ZERO);
        Ok(seeds)
    }

    /// Scores the windows that intersect `region`. Returns the ratio of the significant ones'
    /// autocovariance at successive lags, which estimates γ.
    #[inline(never)]
    pub(super) fn update_scores(
        &mut self,
        residual: &ResidualMovie<'_, T>,
        noise: &Autocorrelation<T>,
        region: Rect,
    ) -> T {
        let (Self { scores, trace, .. }, shape) = (&mut *self, residual.shape);
        let frames = T::from_usize(shape.frames);
        let standard_error = T::from_f64(2.0) * frames.sqrt() * noise.inflation;
        let threshold = frames * noise.autocovariance + T::from_f64(Z_THRESHOLD) * standard_error;
        let (mut earlier, mut later) = (T::MIN_POSITIVE, T::ZERO);
        let [top, left] = [region.top, region.left].map(|start| start.saturating_sub(1) / 2);
        let [bottom, right] = [region.bottom, region.right].map(|end| end.div_ceil(2));
        for index in (Rect { top, bottom, left, right }).pixels(shape.width.div_ceil(2)) {
            if at(scores, index) < T::ZERO {
                continue;
            }
            let pixels = locate_window(shape, index).pixels(shape.width);
            residual.sum_traces(pixels.clone().map(|pixel| (pixel, T::ONE)), trace);
            let [first, second, third, fourth] = compute_lagged_products(trace);
            let score = first + second + third + fourth;
            let is_significant = score > threshold * T::from_usize(pixels.count())
                && score > threshold * estimate_noise_variance(trace);
            set(scores, index, if is_significant { score } else { T::ZERO });
            if is_significant {
                (earlier, later) = (earlier + (score - fourth), later + (score - first));
            }
        }
        (top..bottom).for_each(|row| self.update_row_maximum(shape, row));
        later / earlier
    }

    fn update_row_maximum(&mut self, shape: Shape, row: usize) {
        let scores = get_row(self.scores, shape, row);
        set(self.row_maxima, row, scores.iter().copied().fold(T::ZERO, T::max));
    }

    pub(super) fn has_candidates(&self) -> bool {
        self.row_maxima.iter().any(|&score| score > T::ZERO)
    }

    /// Whether the lagged covariance between different pixels of `window` is significant. Noise
    /// that is independent between pixels has none, whatever each pixel's autocorrelation.
    #[inline(never)]
    pub(super) fn is_coherent(&mut self, residual: &ResidualMovie<'_, T>, window: Rect) -> bool {
        let (pixels, frames) =
            (window.pixels(residual.shape.width), T::from_usize(self.trace.len()));
        residual.sum_traces(pixels.clone().map(|pixel| (pixel, T::ONE)), self.trace);
        let mut cross_score = sum(&compute_lagged_products(self.trace));
        let (mut total, mut squares, mut power) = (T::ZERO, T::ZERO, T::ZERO);
        for pixel in pixels {
            let score = sum(&compute_lagged_products(residual.trace(pixel)));
            // Bartlett's formula, for white noise plus an AR(1) process of this variance. In units
            // of the first differences, its time constant is at least that variance, and the
            // movie's length bounds what it can show.
            let variance = score.max(T::ZERO) / (T::from_f64(4.0) * frames);
            let time_constant =
                variance.max(T::from_f64(MIN_TIME_CONSTANT)).min(frames / T::from_f64(8.0));
            let inflation = T::ONE + variance * (T::from_f64(8.0) * time_constant).sqrt();
            (cross_score, power) = (cross_score - score, power + T::ONE + variance);
            (total, squares) = (total + inflation, squares + inflation.squared());
        }
        // Slow noise has few degrees of freedom, so the score is skewed like χ² (Cornish–Fisher).
        let (spread, z) = ((total.squared() - squares).sqrt(), T::from_f64(Z_THRESHOLD));
        let skewness = spread / (power * frames.sqrt());
        let quantile = z + skewness * (z.squared() - T::ONE) / T::from_f64(6.0);
        cross_score > quantile * T::from_f64(2.0) * frames.sqrt() * spread
    }

    /// The best window that has not been tried.
    #[inline(never)]
    pub(super) fn pop_best(&mut self, shape: Shape) -> Option<Rect> {
        let row = self.has_candidates().then(|| argmax(self.row_maxima, 0))?;
        let index = row * shape.width.div_ceil(2) + argmax(get_row(self.scores, shape, row), 0);
        set(self.scores, index, -T::ONE);
        self.update_row_maximum(shape, row);
        Some(locate_window(shape, index))
    }
}

fn get_row<T>(scores: &[T], shape: Shape, row: usize) -> &[T] {
    let length = shape.width.div_ceil(2);
    head(tail(scores, row * length), length)
}

fn locate_window(shape: Shape, index: usize) -> Rect {
    let cell = Rect::from_pixel(index, shape.width.div_ceil(2));
    Rect { top: 2 * cell.top, left: 2 * cell.left, ..cell }.extend_to_window(shape)
}
