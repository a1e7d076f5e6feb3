//! The spatial update: least squares for each pixel, thresholded to one connected region.

use super::components::{Component, FootprintBuffers};
use super::residual::{Rect, ResidualMovie};
use super::settings::Shape;
use crate::linalg::vector::{dot, get, set};
use crate::{Need, Real, Workspace};

/// A pixel is a member above this many standard errors and this fraction of the peak weight.
const MEMBER_THRESHOLD: (f64, f64) = (2.0, 0.05);
/// The region grows through a pixel only above these, so that it does not leak into a neighbour.
const GROWTH_THRESHOLD: (f64, f64) = (3.0, 0.2);

/// The mark of a pixel that no footprint may contain.
const EXCLUDED: u32 = u32::MAX;

/// Regresses the footprint's pixels on the trace, and drops those without a positive weight.
pub(super) fn refit_weights<T: Real>(
    residual: &ResidualMovie<'_, T>,
    component: &mut Component<T>,
    FootprintBuffers { pixels, weights, trace }: &mut FootprintBuffers<'_, T>,
) {
    let squares = dot(trace, trace);
    for index in 0..core::mem::take(&mut component.pixel_count) {
        let pixel = get(pixels, index);
        let weight = dot(residual.trace(pixel as usize), trace) / squares;
        set(pixels, component.pixel_count, pixel);
        set(weights, component.pixel_count, weight);
        component.pixel_count += usize::from(weight > T::ZERO);
    }
}

/// Breadth-first search over the pixels.
pub(super) struct RegionGrower<'a> {
    /// The `generation` of the last search that visited each pixel.
    marks: &'a mut [u32],
    queue: &'a mut [u32],
    generation: u32,
}

impl<'a> RegionGrower<'a> {
    pub(super) const fn need(shape: Shape) -> Need {
        Need::indices(shape.pixels().saturating_add(4 * shape.footprint_capacity() + 1))
    }

    pub(super) fn new<T: Real>(shape: Shape, mut workspace: Workspace<'a, T>) -> Self {
        let marks = workspace.indices(shape.pixels());
        marks.fill(0);
        Self { marks, queue: workspace.indices(workspace.size().indices), generation: 0 }
    }

    /// Excludes the pixels where `mask` is zero from every later footprint.
    pub(super) fn exclude_zeros<T: Real>(&mut self, mask: &[T]) {
        let pixels = self.marks.iter_mut().zip(mask);
        pixels.filter(|(_, entry)| **entry == T::ZERO).for_each(|(mark, _)| *mark = EXCLUDED);
    }

    /// Regresses pixels on the trace, outwards from the component's peak, and writes the members.
    #[inline(never)]
    pub(super) fn grow<T: Real>(
        &mut self,
        residual: &ResidualMovie<'_, T>,
        noise_variance: T,
        component: &mut Component<T>,
        FootprintBuffers { pixels, weights, trace }: &mut FootprintBuffers<'_, T>,
    ) {
        self.generation = self.generation.saturating_add(1);
        let (squares, Shape { height, width, .. }) = (dot(trace, trace), residual.shape);
        let (standard_error, mut largest) = ((noise_variance / squares).sqrt(), T::ZERO);
        let (mut next, mut queue_length) = (0, self.enqueue(0, component.peak));
        (component.pixel_count, component.bounds) = (0, Rect::EMPTY);
        while next < queue_length && component.pixel_count < weights.len() {
            let pixel = get(self.queue, next) as usize;
            next += 1;
            let weight = dot(residual.trace(pixel), trace) / squares;
            if weight > largest {
                (largest, component.peak) = (weight, pixel);
            }
            let exceeds = |(z_score, fraction)| {
                weight
                    > (T::from_f64(z_score) * standard_error).max(T::from_f64(fraction) * largest)
            };
            let cell @ Rect { top: row, left: col, .. } = Rect::from_pixel(pixel, width);
            if exceeds(MEMBER_THRESHOLD) {
                set(pixels, component.pixel_count, pixel as u32);
                set(weights, component.pixel_count, weight);
                component.pixel_count += 1;
                component.bounds = component.bounds.union(cell);
            }
            if exceeds(GROWTH_THRESHOLD) {
                let (above, left) = (row.wrapping_sub(1), col.wrapping_sub(1));
                for (row, col) in [(above, col), (row + 1, col), (row, left), (row, col + 1)] {
                    if row < height && col < width {
                        queue_length = self.enqueue(queue_length, row * width + col);
                    }
                }
            }
        }
    }

    /// Appends a pixel that this search has not visited, and returns the queue's new length.
    fn enqueue(&mut self, length: usize, pixel: usize) -> usize {
        if get(self.marks, pixel) >= self.generation {
            return length;
        }
        set(self.marks, pixel, self.generation);
        set(self.queue, length, pixel as u32);
        length + 1
    }
}
