//! Removal of a low-rank background: neuropil and changes of illumination.
//!
//! Its temporal components are singular vectors of patch means over the inactive pixels. Its
//! loadings at active pixels are interpolated, since regression there would remove calcium too.

use super::residual::{Rect, ResidualMovie, estimate_noise_variance};
use super::settings::Shape;
use crate::linalg::vector::{add_scaled, at, copy, scale, set};
use crate::linalg::{Truncation, gemm, multiply, truncated_svd, truncated_svd_need};
use crate::workspace::{const_min, layout};
use crate::{Mat, MatMut, Real, Result, Workspace};

const MAX_RANK: usize = 8;
/// A component is background if its singular value is this multiple of white noise's largest, and
/// its loading exceeds this z-score in this fraction of the patches.
const MIN_SINGULAR_VALUE_RATIO: f64 = 1.5;
const MIN_LOADING_Z_SCORE: f64 = 2.5;
const MIN_PATCH_PERCENT: usize = 60;

/// The patches along a side of `length` pixels: at most 12, of about 4 pixels or more.
const fn count_patches(length: usize) -> usize {
    const_min(12, length.div_ceil(4))
}

const fn patch_count(shape: Shape) -> usize {
    count_patches(shape.height) * count_patches(shape.width)
}

const fn max_rank(shape: Shape) -> usize {
    const_min(MAX_RANK, const_min(patch_count(shape), shape.frames))
}

layout! {
    pub(super) struct Background(shape: Shape) {
        /// One for an inactive pixel, else zero.
        mask: reals(shape.pixels()),
        image: reals(shape.pixels()),
        blurred_mask: reals(shape.pixels()),
        blur_scratch: matrix(2, shape.pixels()),
        patch_means: matrix(patch_count(shape), shape.frames),
        patch_loadings: matrix(patch_count(shape), max_rank(shape)),
        values: reals(max_rank(shape)),
        temporal: matrix(shape.frames, max_rank(shape)),
        loadings: matrix(shape.pixels(), max_rank(shape)),
        scratch: workspace(truncated_svd_need(patch_count(shape), shape.frames, max_rank(shape))),
    }
}

/// Subtracts the background, and returns its rank.
#[inline(never)]
pub(super) fn remove<T: Real>(
    residual: &mut ResidualMovie<'_, T>,
    noise_variance: T,
    mut workspace: Workspace<'_, T>,
) -> Result<usize> {
    // Each stage partitions the workspace anew, which keeps its views off the stack of the SVD.
    let shape = residual.shape;
    run_stage(shape, workspace.reborrow(), |mut stage| stage.average_patches(residual))?;
    Background::decompose_patches(shape, workspace.reborrow())?;
    run_stage(shape, workspace, |stage| stage.subtract_from(residual, noise_variance))?
}

#[inline(never)]
fn run_stage<'a, T: Real, R>(
    shape: Shape,
    workspace: Workspace<'a, T>,
    stage: impl FnOnce(Background<'a, T>) -> R,
) -> Result<R> {
    Background::partition(shape, workspace).map(stage)
}

/// The radius of a pixel's neighbourhood, which must exceed a neuron's.
fn neighbourhood_radius(shape: Shape) -> usize {
    (shape.height.min(shape.width) / 8).max(8)
}

impl<T: Real> Background<'_, T> {
    /// A pixel is inactive if the lag-1 autocovariance around it, less that of the first `rank`
    /// components, is at most that of noise or its mean over the wider neighbourhood. It must also be
    /// at most twice the harmonic mean, which excludes the rims of bright neurons.
    #[inline(never)]
    fn find_inactive_pixels(&mut self, residual: &ResidualMovie<'_, T>, rank: usize) {
        let (shape, per_frame) = (residual.shape, T::ONE / T::from_usize(residual.shape.frames));
        (0..shape.pixels()).for_each(|pixel| set(self.mask, pixel, residual.autocovariance(pixel)));
        for col in 0..rank {
            let series = self.temporal.view().column(col);
            let lagged = per_frame * series.clone().zip(series.skip(1)).map(|(a, b)| a * b).sum();
            for (entry, loading) in self.mask.iter_mut().zip(self.loadings.view().column(col)) {
                *entry -= lagged * loading.squared();
            }
        }
        let [scratch, reciprocals] = self.blur_scratch.two_rows_mut(0, 1);
        box_blur(shape, 1, self.mask, scratch);
        let noise_level = per_frame.sqrt();
        copy(self.mask, self.image);
        reciprocals.iter_mut().zip(&*self.mask).for_each(|(r, x)| *r = T::ONE / x.max(noise_level));
        for image in [&mut *self.image, &mut *reciprocals] {
            box_blur(shape, neighbourhood_radius(shape), image, scratch);
        }
        for (pixel, entry) in self.mask.iter_mut().enumerate() {
            let limit = at(self.image, pixel)
                .max(noise_level)
                .min(T::from_f64(2.0) / at(reciprocals, pixel));
            let is_inactive = *entry <= limit && residual.noise_std(pixel) > T::ZERO;
            *entry = if is_inactive { T::ONE } else { T::ZERO };
        }
    }

    /// The mean trace of each patch's inactive pixels, in units of its noise.
    #[inline(never)]
    fn average_patches(&mut self, residual: &ResidualMovie<'_, T>) {
        self.find_inactive_pixels(residual, 0);
        let split = |length: usize| {
            let edge = move |i: usize| (i * length).checked_div(count_patches(length)).unwrap_or(0);
            (0..count_patches(length)).map(move |i| (edge(i), edge(i + 1)))
        };
        let Shape { height, width, .. } = residual.shape;
        let patches = split(height).flat_map(|(top, bottom)| {
            split(width).map(move |(left, right)| Rect { top, bottom, left, right })
        });
        for (patch, mean) in patches.zip(self.patch_means.iter_rows_mut()) {
            let pixels = patch.pixels(width).filter(|&pixel| at(self.mask, pixel) > T::ZERO);
            residual.sum_traces(pixels.map(|pixel| (pixel, T::ONE)), mean);
            scale(T::ONE / estimate_noise_variance(mean).sqrt().max(T::EPSILON), mean);
        }
    }

    #[inline(never)]
    fn decompose_patches(shape: Shape, workspace: Workspace<'_, T>) -> Result<()> {
        let (patch_means, patch_loadings, values, temporal, scratch) =
            run_stage(shape, workspace, |stage| {
                (
                    stage.patch_means,
                    stage.patch_loadings,
                    stage.values,
                    stage.temporal,
                    stage.scratch,
                )
            })?;
        let stop = Truncation { tolerance: 1e-2, max_iterations: 8, seed: 0 };
        truncated_svd(&patch_means.view(), patch_loadings, values, temporal, stop, scratch)
            .map(drop)
    }

    fn subtract_from(
        mut self,
        residual: &mut ResidualMovie<'_, T>,
        noise_variance: T,
    ) -> Result<usize> {
        let (rank, shape) = (self.select_components(noise_variance.sqrt()), residual.shape);
        if rank > 0 {
            self.temporal = self.temporal.into_block(0..shape.frames, 0..rank);
            self.loadings = self.loadings.into_block(0..shape.pixels(), 0..rank);
            multiply(&residual.traces_mut(), &self.temporal, self.loadings.view_mut())?;
            self.find_inactive_pixels(residual, rank);
            self.interpolate_loadings(residual);
            gemm(-T::ONE, &self.loadings, self.temporal.t(), T::ONE, residual.traces_mut())?;
        }
        Ok(rank)
    }

    /// Moves the background's temporal components to the front, and returns their count.
    #[inline(never)]
    fn select_components(&mut self, noise_std: T) -> usize {
        let (patches, frames) = self.patch_means.shape();
        let noise_edge = T::from_usize(patches).sqrt() + T::from_usize(frames).sqrt();
        let mut rank = 0;
        for (col, value) in self.values.iter().map(|&value| value / noise_std).enumerate() {
            let is_significant =
                |loading: &T| value * loading.abs() > T::from_f64(MIN_LOADING_Z_SCORE);
            let count = self.patch_loadings.view().column(col).filter(is_significant).count();
            if value > T::from_f64(MIN_SINGULAR_VALUE_RATIO) * noise_edge
                && 100 * count > MIN_PATCH_PERCENT * patches
            {
                self.temporal.iter_rows_mut().for_each(|row| set(row, rank, at(row, col)));
                rank += 1;
            }
        }
        rank
    }

    /// Replaces the loadings of active pixels by normalised convolution, in the input's units.
    #[inline(never)]
    fn interpolate_loadings(&mut self, residual: &ResidualMovie<'_, T>) {
        let pixels = 0..residual.shape.pixels();
        let max_std = pixels.clone().map(|pixel| residual.noise_std(pixel)).fold(T::ZERO, T::max);
        let unit = |pixel| residual.noise_std(pixel) / max_std;
        copy(self.mask, self.blurred_mask);
        smooth(residual.shape, self.blurred_mask, &mut self.blur_scratch);
        for col in 0..self.loadings.cols() {
            for (pixel, (entry, &mask)) in self.image.iter_mut().zip(&*self.mask).enumerate() {
                *entry = mask * self.loadings.at(pixel, col) * unit(pixel);
            }
            smooth(residual.shape, self.image, &mut self.blur_scratch);
            for pixel in pixels.clone().filter(|&pixel| at(self.mask, pixel) == T::ZERO) {
                let divisor = at(self.blurred_mask, pixel) * unit(pixel);
                let is_defined = divisor > T::EPSILON.squared();
                let loading = if is_defined { at(self.image, pixel) / divisor } else { T::ZERO };
                self.loadings.set(pixel, col, loading);
            }
        }
    }
}

/// A narrow blur, plus 1% of a wide one that reaches the centre of a large neuron.
fn smooth<T: Real>(shape: Shape, image: &mut [T], buffers: &mut MatMut<'_, T>) {
    let [wide, scratch] = buffers.two_rows_mut(0, 1);
    box_blur(shape, 2, image, scratch);
    box_blur(shape, 2, image, scratch);
    copy(image, wide);
    box_blur(shape, neighbourhood_radius(shape), wide, scratch);
    add_scaled(T::from_f64(0.01), wide, image);
}

/// Replaces each pixel by the mean of those within `radius` rows and columns of it.
fn box_blur<T: Real>(shape: Shape, radius: usize, image: &mut [T], scratch: &mut [T]) {
    // Each pass averages down the columns, a whole row at a time, and transposes.
    for (rows, cols) in [(shape.height, shape.width), (shape.width, shape.height)] {
        let source = Mat::new(image, rows, cols).unwrap_or_default();
        let mut means = MatMut::new(scratch, rows, cols).unwrap_or_default();
        for (row, mean) in means.iter_rows_mut().enumerate() {
            let window =
                source.block_clamped(row.saturating_sub(radius)..row + radius + 1, 0..cols);
            mean.fill(T::ZERO);
            window.iter_rows().for_each(|line| add_scaled(T::ONE, line, mean));
            scale(T::ONE / T::from_usize(window.rows()), mean);
        }
        T::copy_scaled(&mut MatMut::new(image, cols, rows).unwrap_or_default(), &means.t(), T::ONE);
    }
}
