//! Storage for the components: one slot of the workspace for each candidate neuron.

use super::residual::Rect;
use super::settings::{Neuron, Shape};
use super::trend::{Coefficients, MAX_TERMS};
use crate::linalg::vector::{get, head, head_mut, set, tail, tail_mut};
use crate::workspace::layout;
use crate::{MatMut, Real, Result, Workspace};
use core::ops::Range;

const INDEX_FIELDS: usize = 7;
const REAL_FIELDS: usize = 2 + MAX_TERMS;

/// The scalars of a component. A free slot has no pixels.
#[derive(Clone, Copy, Default)]
pub(super) struct Component<T> {
    pub pixel_count: usize,
    pub spike_count: usize,
    /// The pixel with the largest weight.
    pub peak: usize,
    pub bounds: Rect,
    /// ‖footprint‖² ‖trace‖².
    pub energy: T,
    /// The raw trace's level without calcium.
    pub baseline: Coefficients<T>,
    /// The variance of the raw trace's noise along a calcium transient.
    pub variance: T,
}

impl<T: Real> Component<T> {
    /// What noise alone could explain: 2 per weight (AIC), 3.5² per spike, and 30 for the search.
    pub(super) fn critical_energy(self, inflation: T) -> T {
        let temporal = T::from_usize(12 * self.spike_count + 30);
        inflation * T::from_usize(2 * self.pixel_count) + self.variance * temporal
    }
}

/// The full capacity of a footprint, and the trace that it is fitted to.
pub(super) struct FootprintBuffers<'a, T> {
    pub pixels: &'a mut [u32],
    pub weights: &'a mut [T],
    pub trace: &'a [T],
}

layout! {
    pub(super) struct Buffers(shape: Shape) {
        indices: indices(shape.slot_count().saturating_mul(INDEX_FIELDS)),
        reals: reals(shape.slot_count().saturating_mul(REAL_FIELDS)),
        pending: indices(shape.slot_count()),
        pixels: indices(shape.slot_count().saturating_mul(shape.footprint_capacity())),
        weights: matrix(shape.slot_count(), shape.footprint_capacity()),
        traces: matrix(shape.slot_count(), shape.frames),
        spikes: matrix(shape.slot_count(), shape.frames),
    }
}

pub(super) struct Components<'a, T> {
    indices: &'a mut [[u32; INDEX_FIELDS]],
    reals: &'a mut [[T; REAL_FIELDS]],
    /// Nonzero for a component whose update could change it.
    pending: &'a mut [u32],
    pixels: &'a mut [u32],
    weights: MatMut<'a, T>,
    /// Each component's detrended calcium trace.
    pub traces: MatMut<'a, T>,
    pub spikes: MatMut<'a, T>,
    /// The slots from this index on have never been used.
    used_count: usize,
}

impl<'a, T: Real> Components<'a, T> {
    pub(super) fn new(shape: Shape, workspace: Workspace<'a, T>) -> Result<Self> {
        let Buffers { indices, reals, pending, pixels, weights, traces, spikes } =
            Buffers::partition(shape, workspace)?;
        indices.fill(0);
        pending.fill(0);
        reals.fill(T::ZERO);
        let (indices, reals) = (indices.as_chunks_mut().0, reals.as_chunks_mut().0);
        Ok(Self { indices, reals, pending, pixels, weights, traces, spikes, used_count: 0 })
    }

    pub(super) fn get(&self, slot: usize) -> Component<T> {
        let [pixel_count, spike_count, peak, top, bottom, left, right] =
            get(self.indices, slot).map(|index| index as usize);
        let [energy, variance, baseline @ ..] = get(self.reals, slot);
        let bounds = Rect { top, bottom, left, right };
        Component { pixel_count, spike_count, peak, bounds, energy, baseline, variance }
    }

    pub(super) fn set(&mut self, slot: usize, new: Component<T>) {
        let Rect { top, bottom, left, right } = new.bounds;
        let indices = [new.pixel_count, new.spike_count, new.peak, top, bottom, left, right];
        set(self.indices, slot, indices.map(|index| index as u32));
        let [b0, b1, b2, b3] = new.baseline;
        set(self.reals, slot, [new.energy, new.variance, b0, b1, b2, b3]);
        self.used_count = self.used_count.max(slot + 1);
    }

    /// Every slot that may be occupied.
    pub(super) fn slots(&self) -> Range<usize> {
        0..self.used_count
    }

    pub(super) fn is_occupied(&self, slot: usize) -> bool {
        get(self.indices, slot)[0] > 0
    }

    pub(super) fn occupied_slots(&self) -> impl Iterator<Item = usize> {
        self.slots().filter(|&slot| self.is_occupied(slot))
    }

    pub(super) fn find_free_slot(&self) -> Option<usize> {
        (0..self.indices.len()).find(|&slot| !self.is_occupied(slot))
    }

    /// Whether a slot has a component that touches `region`.
    #[inline]
    pub(super) fn touches(&self, slot: usize, region: Rect) -> bool {
        let [pixel_count, _, _, top, bottom, left, right] =
            get(self.indices, slot).map(|index| index as usize);
        pixel_count > 0 && Rect { top, bottom, left, right }.touches(region)
    }

    /// Schedules an update of each component that touches `region`.
    pub(super) fn mark_pending(&mut self, region: Rect) {
        for slot in self.slots() {
            if self.touches(slot, region) {
                set(self.pending, slot, 1);
            }
        }
    }

    pub(super) fn is_pending(&self, slot: usize) -> bool {
        get(self.pending, slot) != 0
    }

    pub(super) fn clear_pending(&mut self, slot: usize) {
        set(self.pending, slot, 0);
    }

    /// The bounding box of `region` and the components that touch it.
    pub(super) fn expand_bounds(&self, region: Rect) -> Rect {
        let neighbours = self.slots().filter(|&slot| self.touches(slot, region));
        neighbours.fold(region, |bounds, slot| bounds.union(self.get(slot).bounds))
    }

    /// A component's index in the order of descending energy. Ties go to the earlier slot.
    pub(super) fn count_stronger(&self, slot: usize) -> usize {
        let energy = self.get(slot).energy;
        let is_stronger = |&other: &usize| (self.get(other).energy, slot) > (energy, other);
        self.occupied_slots().filter(is_stronger).count()
    }

    /// A component's pixels and their weights.
    pub(super) fn footprint(&self, slot: usize) -> (&[u32], &[T]) {
        let count = self.get(slot).pixel_count;
        let pixels = tail(self.pixels, slot * self.weights.cols());
        (head(pixels, count), head(self.weights.row(slot), count))
    }

    pub(super) fn footprint_buffers(&mut self, slot: usize) -> FootprintBuffers<'_, T> {
        let weights = self.weights.row_mut(slot);
        let pixels = head_mut(tail_mut(self.pixels, slot * weights.len()), weights.len());
        FootprintBuffers { pixels, weights, trace: self.traces.row(slot) }
    }

    pub(super) fn neuron(&self, slot: usize) -> Neuron<'_, T> {
        let (pixels, footprint) = self.footprint(slot);
        Neuron { pixels, footprint, trace: self.traces.row(slot), spikes: self.spikes.row(slot) }
    }
}
