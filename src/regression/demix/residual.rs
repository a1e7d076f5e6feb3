//! The standardised residual movie, stored pixel by pixel.

use super::settings::Shape;
use super::trend;
use crate::kernel::vector::{add_scaled_on, apply, dot_on, fold, max_abs_on, sum_on};
use crate::kernel::{Simd, SimdKernel, dispatch};
use crate::linalg::vector::{add_scaled, at, dot, head, head_mut, tail};
use crate::parallel::sum_over_blocks;
use crate::{Mat, MatMut, Need, Real, Workspace};

/// Pixels transposed at a time, few enough to stay in the cache while they are standardised.
const BLOCK_PIXELS: usize = 64;

/// Rows are padded to this many entries, so that each starts on a cache line.
const ALIGNMENT: usize = 16;

/// A rectangle of pixels. `bottom` and `right` are exclusive.
#[derive(Clone, Copy, Default)]
pub(super) struct Rect {
    pub top: usize,
    pub bottom: usize,
    pub left: usize,
    pub right: usize,
}

impl Rect {
    pub(super) const EMPTY: Self = Self { top: usize::MAX, bottom: 0, left: usize::MAX, right: 0 };

    /// The pixel with row-major index `pixel` in a frame of this `width`.
    pub(super) fn from_pixel(pixel: usize, width: usize) -> Self {
        let top = pixel.checked_div(width).unwrap_or(0);
        let left = pixel - top * width;
        Self { top, bottom: top + 1, left, right: left + 1 }
    }

    /// The 3 × 3 window with the same top left corner, within the frame.
    pub(super) fn extend_to_window(self, shape: Shape) -> Self {
        Self {
            bottom: shape.height.min(self.top + 3),
            right: shape.width.min(self.left + 3),
            ..self
        }
    }

    pub(super) fn union(self, other: Self) -> Self {
        Self {
            top: self.top.min(other.top),
            bottom: self.bottom.max(other.bottom),
            left: self.left.min(other.left),
            right: self.right.max(other.right),
        }
    }

    /// Whether the two overlap or share an edge.
    #[inline]
    pub(super) fn touches(self, other: Self) -> bool {
        self.top <= other.bottom
            && other.top <= self.bottom
            && self.left <= other.right
            && other.left <= self.right
    }

    /// The row-major indices of the pixels in a frame of this width.
    pub(super) fn pixels(self, width: usize) -> impl Iterator<Item = usize> + Clone {
        (self.top..self.bottom)
            .flat_map(move |row| row * width + self.left..row * width + self.right)
    }
}

/// One row for each pixel: its detrended residual trace in units of its noise, then the noise's
/// standard deviation and the lag-1 autocovariance.
pub(super) struct ResidualMovie<'a, T> {
    rows: MatMut<'a, T>,
    /// The orthonormal polynomials that are projected out of every trace, one in each row.
    pub basis: Mat<'a, T>,
    pub shape: Shape,
}

impl<'a, T: Real> ResidualMovie<'a, T> {
    const fn row_length(frames: usize) -> usize {
        frames.saturating_add(2).div_ceil(ALIGNMENT).saturating_mul(ALIGNMENT)
    }

    pub(super) const fn need(shape: Shape) -> Need {
        Need::matrix(shape.pixels(), Self::row_length(shape.frames))
            .plus(Need::matrix(trend::count_terms(shape.frames), shape.frames))
    }

    pub(super) fn new(shape: Shape, mut workspace: Workspace<'a, T>) -> Self {
        let rows = workspace.matrix(shape.pixels(), Self::row_length(shape.frames));
        let mut basis = workspace.matrix(trend::count_terms(shape.frames), shape.frames);
        trend::fill_basis(&mut basis);
        Self { rows, basis: basis.into_view(), shape }
    }

    pub(super) fn bounds(&self) -> Rect {
        Rect { top: 0, bottom: self.shape.height, left: 0, right: self.shape.width }
    }

    /// Transposes and standardises a finite movie with one row for each frame.
    #[inline(never)]
    pub(super) fn load(&mut self, movie: Mat<'_, T>) {
        let (frames, basis) = (self.shape.frames, self.basis);
        let work = (8 * frames).saturating_mul(movie.cols());
        sum_over_blocks(self.rows.view_mut(), BLOCK_PIXELS, work, |first, mut block| {
            let source = movie.block(0..frames, first..first + block.rows()).t();
            T::copy_scaled(&mut block.block_mut(0..block.rows(), 0..frames), &source, T::ONE);
            for row in block.iter_rows_mut() {
                if let Some((trace, [std, lagged, ..])) = row.split_at_mut_checked(frames) {
                    (*std, *lagged) = dispatch(Standardise(trace, basis));
                }
            }
            T::ZERO
        });
    }

    pub(super) fn trace(&self, pixel: usize) -> &[T] {
        head(self.rows.row(pixel), self.shape.frames)
    }

    pub(super) fn traces_mut(&mut self) -> MatMut<'_, T> {
        self.rows.block_mut(0..self.rows.rows(), 0..self.shape.frames)
    }

    /// The standard deviation of a pixel's noise in the input's units; zero if it is constant.
    pub(super) fn noise_std(&self, pixel: usize) -> T {
        self.rows.at(pixel, self.shape.frames)
    }

    /// A pixel's lag-1 autocovariance when it was loaded.
    pub(super) fn autocovariance(&self, pixel: usize) -> T {
        self.rows.at(pixel, self.shape.frames + 1)
    }

    /// Adds `sign` times the product of a footprint and a trace.
    pub(super) fn add(&mut self, sign: T, (pixels, weights): (&[u32], &[T]), trace: &[T]) {
        for (&pixel, &weight) in pixels.iter().zip(weights) {
            let row = head_mut(self.rows.row_mut(pixel as usize), trace.len());
            add_scaled(sign * weight, trace, row);
        }
    }

    /// Writes the weighted sum of some pixels' traces.
    pub(super) fn sum_traces(&self, pixels: impl Iterator<Item = (usize, T)>, total: &mut [T]) {
        total.fill(T::ZERO);
        pixels.for_each(|(pixel, weight)| add_scaled(weight, self.trace(pixel), total));
    }
}

/// Σ x(t) x(t + k) for the lags k = 1 to 4.
pub(super) fn compute_lagged_products<T: Real>(trace: &[T]) -> [T; 4] {
    [1, 2, 3, 4].map(|lag| align_at_lag(trace, lag)).map(|(earlier, later)| dot(earlier, later))
}

/// The pairs (x(t), x(t + `lag`)), as two slices of equal length.
#[inline(always)]
fn align_at_lag<T>(trace: &[T], lag: usize) -> (&[T], &[T]) {
    let later = tail(trace, lag);
    (head(trace, later.len()), later)
}

/// Half the mean squared first difference (von Neumann), to which slow calcium adds little.
pub(super) fn estimate_noise_variance<T: Real>(trace: &[T]) -> T {
    dispatch(NoiseVariance(trace))
}

struct NoiseVariance<'a, T>(&'a [T]);

impl<T: Real> SimdKernel<T> for NoiseVariance<'_, T> {
    type Output = T;

    #[inline(always)]
    fn run<S: Simd<T>>(self, simd: S) -> T {
        let squares = fold(
            simd,
            align_at_lag(self.0, 1),
            #[inline(always)]
            |sum, last, next| simd.mul_add(simd.sub(next, last), simd.sub(next, last), sum),
            #[inline(always)]
            |a, b| simd.add(a, b),
        );
        simd.sum(squares) / T::from_usize(2 * self.0.len().saturating_sub(1).max(1))
    }
}

/// Detrends a trace and scales its noise to 1. Returns the old noise level and lag-1 autocovariance.
struct Standardise<'a, T>(&'a mut [T], Mat<'a, T>);

impl<T: Real> SimdKernel<T> for Standardise<'_, T> {
    type Output = (T, T);

    #[inline(always)]
    fn run<S: Simd<T>>(self, simd: S) -> (T, T) {
        let (frames, trace) = (T::from_usize(self.0.len()), self.0);
        let unit = max_abs_on(simd, trace).binade();
        shift_and_scale(simd, at(trace, 0) / unit, T::ONE / unit, trace);
        let noise = NoiseVariance(trace).run(simd).sqrt();
        let gain = if noise > T::ZERO { T::ONE / noise } else { T::ZERO };
        shift_and_scale(simd, gain * sum_on(simd, trace) / frames, gain, trace);
        for polynomial in self.1.iter_rows().skip(1) {
            add_scaled_on(simd, -dot_on(simd, polynomial, trace), polynomial, trace);
        }
        let (earlier, later) = align_at_lag(trace, 1);
        (noise * unit, dot_on(simd, earlier, later) / frames)
    }
}

/// `x = gain · x − shift`.
#[inline(always)]
fn shift_and_scale<T: Real, S: Simd<T>>(simd: S, shift: T, gain: T, x: &mut [T]) {
    let (shift, gain) = (simd.splat(-shift), simd.splat(gain));
    apply(
        simd,
        x,
        #[inline(always)]
        |x| simd.mul_add(gain, x, shift),
    );
}
