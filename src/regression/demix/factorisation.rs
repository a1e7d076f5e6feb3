//! Hierarchical alternating least squares (HALS): block coordinate descent over the components.

use super::components::{self, Component, Components};
use super::footprint::{RegionGrower, refit_weights};
use super::oasis::{self, Oasis};
use super::residual::{Rect, ResidualMovie};
use super::settings::Shape;
use super::trend::{Coefficients, compute_coefficients, project_out};
use crate::linalg::keep_top_rows;
use crate::linalg::vector::{at, copy, dot, head, max_abs, norm, scale, set};
use crate::workspace::layout;
use crate::{MatMut, Real, Result, Workspace};

/// A local refit stops after this many sweeps, or once the traces change by this fraction of
/// their energy.
const MAX_LOCAL_SWEEPS: usize = 6;
const LOCAL_TOLERANCE: f64 = 1e-3;

/// Global sweeps stop once they change the traces by less than this fraction of their energy.
pub(super) const TOLERANCE: f64 = 1e-5;
/// A component's update is negligible below `TOLERANCE`, or below this energy in units of its noise
/// variance: half of what estimating one parameter adds.
const NEGLIGIBLE_ENERGY: f64 = 0.5;

layout! {
    pub(super) struct Buffers(shape: Shape) {
        residual: workspace(ResidualMovie::<f32>::need(shape)),
        components: workspace(components::Buffers::<f32>::need(shape)),
        oasis: workspace(oasis::Buffers::<f32>::need(shape.frames)),
        grower: workspace(RegionGrower::need(shape)),
        scratch_traces: matrix(2, shape.frames),
        dense_footprint: reals(shape.pixels()),
    }
}

/// The components, and the movie less their sum.
pub(super) struct Factorisation<'a, T> {
    pub residual: ResidualMovie<'a, T>,
    pub components: Components<'a, T>,
    pub oasis: Oasis<'a, T>,
    grower: RegionGrower<'a>,
    pub scratch_traces: MatMut<'a, T>,
    /// A frame to scatter a footprint into. Zero between uses.
    pub dense_footprint: &'a mut [T],
}

impl<'a, T: Real> Factorisation<'a, T> {
    pub(super) fn new(shape: Shape, gamma: T, workspace: Workspace<'a, T>) -> Result<Self> {
        let buffers = Buffers::partition(shape, workspace)?;
        buffers.dense_footprint.fill(T::ZERO);
        let residual = ResidualMovie::new(shape, buffers.residual);
        Ok(Self {
            components: Components::new(shape, buffers.components)?,
            oasis: Oasis::new(residual.basis, gamma, buffers.oasis)?,
            residual,
            grower: RegionGrower::new(shape, buffers.grower),
            scratch_traces: buffers.scratch_traces,
            dense_footprint: buffers.dense_footprint,
        })
    }

    /// Fits a component to the mean trace of `window`. The slot stays free if that has no spike.
    #[inline(never)]
    pub(super) fn initialise_component(&mut self, slot: usize, window: Rect) {
        let pixels = window.pixels(self.residual.shape.width);
        let weight = T::ONE / T::from_usize(pixels.clone().count()).sqrt();
        let [raw, negative] = self.scratch_traces.two_rows_mut(0, 1);
        self.residual.sum_traces(pixels.clone().map(|pixel| (pixel, weight)), raw);
        // A sparse trace of mean zero is at its baseline in most of its negative frames.
        negative.iter_mut().zip(&*raw).for_each(|(part, &value)| *part = value.min(T::ZERO));
        let count = negative.iter().filter(|&&part| part < T::ZERO).count();
        scale(T::from_usize(raw.len()) / T::from_usize(count.max(1)), negative);
        let baseline = compute_coefficients(self.residual.basis, negative);
        let covariances = pixels.map(|pixel| (pixel, dot(self.residual.trace(pixel), raw)));
        let peak = covariances.reduce(|best, next| if next.1 > best.1 { next } else { best });
        self.fit_raw_trace(slot, peak.unwrap_or_default().0, baseline);
    }

    /// Sweeps over the components that touch `region` until they converge.
    pub(super) fn refit_locally(&mut self, region: Rect) {
        self.components.mark_pending(region);
        (0..MAX_LOCAL_SWEEPS).find(|_| self.sweep(region) < T::from_f64(LOCAL_TOLERANCE));
    }

    /// Updates each pending component that touches `region`, so that the cost follows the
    /// components that have not converged. Returns the change of the traces in `region`, as a
    /// fraction of their energy.
    pub(super) fn sweep(&mut self, region: Rect) -> T {
        let (mut change, mut total) = (T::ZERO, T::MIN_POSITIVE);
        for slot in self.components.slots() {
            if !self.components.touches(slot, region) {
                continue;
            }
            let Component { energy, variance, bounds, .. } = self.components.get(slot);
            total += energy;
            if self.components.is_pending(slot) {
                self.components.clear_pending(slot);
                let step = energy * self.update_component(slot);
                change += step;
                if step
                    > (T::from_f64(TOLERANCE) * energy)
                        .max(T::from_f64(NEGLIGIBLE_ENERGY) * variance)
                {
                    self.components.mark_pending(bounds);
                }
            }
        }
        change / total
    }

    /// Fits the trace given the footprint, then the footprint given the trace. Returns the squared
    /// sine of the angle between the old and the new trace.
    fn update_component(&mut self, slot: usize) -> T {
        self.add_to_residual(slot, T::ONE);
        let (old, (pixels, weights)) = (self.components.get(slot), self.components.footprint(slot));
        let (length, [raw, previous]) = (norm(weights), self.scratch_traces.two_rows_mut(0, 1));
        let footprint = pixels.iter().zip(weights);
        self.residual.sum_traces(footprint.map(|(&pixel, &w)| (pixel as usize, w / length)), raw);
        copy(self.components.traces.row(slot), previous);
        self.fit_raw_trace(slot, old.peak, old.baseline.map(|term| term * length));
        let (previous, trace) = (self.scratch_traces.row(1), self.components.traces.row(slot));
        let cosine = dot(previous, trace) / norm(previous) / norm(trace);
        if self.components.is_occupied(slot) { T::ONE - cosine.squared() } else { T::ONE }
    }

    /// Fits a component to the first scratch trace, and subtracts it from the residual.
    fn fit_raw_trace(&mut self, slot: usize, peak: usize, baseline: Coefficients<T>) {
        let mut component = Component { peak, baseline, ..self.components.get(slot) };
        let Components { traces, spikes, .. } = &mut self.components;
        let (raw, trace) = (self.scratch_traces.row_mut(0), traces.row_mut(slot));
        self.oasis.deconvolve(raw, &mut component, trace, spikes.row_mut(slot));
        project_out(self.residual.basis, trace);
        let (squares, mut buffers) = (dot(trace, trace), self.components.footprint_buffers(slot));
        if squares.max(T::ZERO) <= T::EPSILON {
            component.pixel_count = 0;
        } else if self.oasis.has_fixed_support {
            refit_weights(&self.residual, &mut component, &mut buffers);
        } else {
            self.grower.grow(&self.residual, self.oasis.inflation, &mut component, &mut buffers);
        }
        component.energy = squares * norm(head(buffers.weights, component.pixel_count)).squared();
        self.components.set(slot, component);
        self.add_to_residual(slot, -T::ONE);
    }

    /// The energy that a component must exceed to be significant.
    pub(super) fn critical_energy(&self, slot: usize) -> T {
        self.components.get(slot).critical_energy(self.oasis.inflation)
    }

    /// Adds `sign` times a component to the residual.
    #[inline(never)]
    pub(super) fn add_to_residual(&mut self, slot: usize, sign: T) {
        self.residual.add(sign, self.components.footprint(slot), self.components.traces.row(slot));
    }

    /// Frees a slot, and returns its signal to the residual.
    #[inline(never)]
    pub(super) fn remove(&mut self, slot: usize) {
        self.add_to_residual(slot, T::ONE);
        self.components.set(slot, Component::default());
    }

    /// Removes all but the `count` strongest components. Returns whether there were more.
    pub(super) fn keep_strongest(&mut self, count: usize) -> bool {
        let has_excess = self.components.occupied_slots().count() > count;
        for slot in self.components.slots().filter(|_| has_excess) {
            if self.components.count_stronger(slot) >= count {
                self.remove(slot);
            }
        }
        has_excess
    }

    /// Hard(S, s₁): allows spikes only in the `count` frames where they have the most energy.
    pub(super) fn restrict_frames(&mut self, count: usize) -> Result<()> {
        let energies = &mut *self.oasis.spike_mask;
        energies.fill(T::ZERO);
        for slot in self.components.occupied_slots() {
            let length = norm(self.components.footprint(slot).1);
            for (energy, &spike) in energies.iter_mut().zip(self.components.spikes.row(slot)) {
                *energy += (length * spike).squared();
            }
        }
        keep_top_rows(MatMut::from_column(energies), count, self.scratch_traces.row_mut(0))
    }

    /// Hard(Aᵀ, s₂): allows footprints only on the `count` pixels where they have the most energy.
    pub(super) fn restrict_pixels(&mut self, count: usize, lengths: &mut [T]) -> Result<()> {
        let energies = &mut *self.dense_footprint;
        for slot in self.components.occupied_slots() {
            let (pixels, weights) = self.components.footprint(slot);
            let length = norm(self.components.traces.row(slot));
            for (pixel, &weight) in pixels.iter().map(|&pixel| pixel as usize).zip(weights) {
                set(energies, pixel, at(energies, pixel) + (length * weight).squared());
            }
        }
        keep_top_rows(MatMut::from_column(energies), count, lengths)?;
        self.grower.exclude_zeros(energies);
        energies.fill(T::ZERO);
        Ok(())
    }

    /// Scales a footprint to a peak of 1, and its trace and spikes to the input's units. Returns
    /// whether those are finite.
    pub(super) fn unstandardise(&mut self, slot: usize) -> bool {
        let pixel_count = self.components.get(slot).pixel_count;
        let buffers = self.components.footprint_buffers(slot);
        for (weight, &pixel) in buffers.weights.iter_mut().zip(head(buffers.pixels, pixel_count)) {
            *weight *= self.residual.noise_std(pixel as usize);
        }
        let peak = max_abs(head(buffers.weights, pixel_count));
        buffers.weights.iter_mut().take(pixel_count).for_each(|weight| *weight /= peak);
        scale(peak, self.components.spikes.row_mut(slot));
        let trace = self.components.traces.row_mut(slot);
        self.oasis.integrate(self.components.spikes.row(slot), trace);
        peak > T::ZERO && max_abs(trace).is_finite()
    }
}
