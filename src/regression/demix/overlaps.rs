//! Moves on several components at once, out of local minima that coordinate descent cannot leave.

use super::factorisation::Factorisation;
use super::residual::Rect;
use crate::Real;
use crate::linalg::vector::{add_scaled, at, copy, dot, head, max_abs, set};

/// A component is redundant if its neighbours explain all but this fraction of its trace.
const MIN_UNIQUE_FRACTION: f64 = 0.1;
/// The regressors and the coordinate descent sweeps of that non-negative least squares problem.
const MAX_NEIGHBOURS: usize = 16;
const NNLS_SWEEPS: usize = 6;

/// A footprint contains a multiple of another if it lacks less than this fraction of its energy.
const MAX_UNCOVERED_FRACTION: f64 = 0.01;
/// The fraction of its peak that a footprint may have at a pixel outside its truncated support.
const TRUNCATED_WEIGHT: f64 = 0.04;
/// A neuron with this many times fewer pixels may really lie inside a large one.
const MAX_SIZE_RATIO: usize = 3;

/// Removes the redundant component in `region` with the least unique energy, if there is one.
#[inline(never)]
pub(super) fn remove_redundant_component<T: Real>(fit: &mut Factorisation<'_, T>, region: Rect) {
    let redundant = fit.components.slots().filter_map(|slot| {
        fit.components.touches(slot, region).then(|| Some((slot, test_redundancy(fit, slot)?)))?
    });
    if let Some((slot, _)) = redundant.reduce(|a, b| if b.1 < a.1 { b } else { a }) {
        let bounds = fit.components.get(slot).bounds;
        fit.remove(slot);
        fit.refit_locally(bounds);
    }
}

/// Removes the redundant components among the pending ones, or among all if `test_all`. Returns
/// whether there were any.
#[inline(never)]
pub(super) fn remove_redundant_components<T: Real>(
    fit: &mut Factorisation<'_, T>,
    test_all: bool,
) -> bool {
    let mut found = false;
    for slot in fit.components.slots() {
        let is_due = test_all || fit.components.is_pending(slot);
        if is_due && fit.components.is_occupied(slot) && test_redundancy(fit, slot).is_some() {
            remove_redundant_component(fit, fit.components.get(slot).bounds);
            found = true;
        }
    }
    found
}

/// If a component is redundant, the energy that no non-negative sum of its neighbours explains.
#[inline(never)]
fn test_redundancy<T: Real>(fit: &mut Factorisation<'_, T>, slot: usize) -> Option<T> {
    let (components, component) = (&fit.components, fit.components.get(slot));
    let is_neighbour =
        |&other: &usize| other != slot && components.touches(other, component.bounds);
    let (mut neighbours, mut slots) =
        ([None; MAX_NEIGHBOURS], components.slots().filter(is_neighbour));
    neighbours.fill_with(|| Some((slots.next()? as u32, T::ZERO)));
    let (trace, residual) = (components.traces.row(slot), fit.scratch_traces.row_mut(0));
    copy(trace, residual);
    for _ in 0..NNLS_SWEEPS {
        for (other, weight) in neighbours.iter_mut().flatten() {
            let regressor = components.traces.row(*other as usize);
            let change = (dot(residual, regressor) / dot(regressor, regressor)).max(-*weight);
            add_scaled(-change, regressor, residual);
            *weight += change;
        }
    }
    let unique = component.energy * dot(residual, residual) / dot(trace, trace);
    let minimum = T::from_f64(MIN_UNIQUE_FRACTION) * component.energy;
    (unique < fit.critical_energy(slot).max(minimum)).then_some(unique)
}

/// Where a footprint a in `region` contains t times a neighbour's a′, sets a ← a − t a′ and
/// c′ ← c′ + t c, which leaves c aᵀ + c′a′ᵀ unchanged.
#[inline(never)]
pub(super) fn separate_overlaps<T: Real>(fit: &mut Factorisation<'_, T>, region: Rect) {
    for outer in fit.components.slots() {
        if !fit.components.touches(outer, region) {
            continue;
        }
        for inner in fit.components.slots().filter(|&inner| inner != outer) {
            let component = fit.components.get(outer);
            if fit.components.is_occupied(outer)
                && fit.components.touches(inner, component.bounds)
                && component.pixel_count < MAX_SIZE_RATIO * fit.components.get(inner).pixel_count
                && let Some(multiple) = find_contained_multiple(fit, outer, inner)
            {
                transfer_overlap(fit, outer, inner, multiple);
                fit.refit_locally(component.bounds);
            }
        }
    }
}

fn scatter_footprint<T: Real>(fit: &mut Factorisation<'_, T>, slot: usize, factor: T) {
    let (pixels, weights) = fit.components.footprint(slot);
    for (&pixel, &weight) in pixels.iter().zip(weights) {
        set(fit.dense_footprint, pixel as usize, factor * weight);
    }
}

/// The largest t of 0.2, 0.3, …, 0.9 such that `outer`'s footprint contains t times `inner`'s.
/// Both have about unit norm.
#[inline(never)]
fn find_contained_multiple<T: Real>(
    fit: &mut Factorisation<'_, T>,
    outer: usize,
    inner: usize,
) -> Option<T> {
    scatter_footprint(fit, outer, T::ONE);
    let (pixels, weights) = fit.components.footprint(inner);
    let floor = T::from_f64(TRUNCATED_WEIGHT) * max_abs(fit.components.footprint(outer).1);
    let is_contained = |&multiple: &T| {
        let deficits = pixels.iter().zip(weights).map(|(&pixel, &weight)| {
            let cover = at(fit.dense_footprint, pixel as usize).max(floor) / multiple;
            (weight - cover).max(T::ZERO).squared()
        });
        deficits.sum::<T>() < T::from_f64(MAX_UNCOVERED_FRACTION) * dot(weights, weights)
    };
    let multiples = (2..10).map(|tenths| T::from_f64(0.1) * T::from_usize(tenths));
    let largest = multiples.take_while(is_contained).last();
    scatter_footprint(fit, outer, T::ZERO);
    largest
}

#[inline(never)]
fn transfer_overlap<T: Real>(fit: &mut Factorisation<'_, T>, outer: usize, inner: usize, t: T) {
    fit.add_to_residual(outer, T::ONE);
    fit.add_to_residual(inner, T::ONE);
    scatter_footprint(fit, inner, t);
    let (source, mut target) = (fit.components.get(outer), fit.components.get(inner));
    let buffers = fit.components.footprint_buffers(outer);
    for (weight, &pixel) in buffers.weights.iter_mut().zip(head(buffers.pixels, source.pixel_count))
    {
        *weight = (*weight - at(fit.dense_footprint, pixel as usize)).max(T::EPSILON);
    }
    scatter_footprint(fit, inner, T::ZERO);
    let [source_trace, target_trace] = fit.components.traces.two_rows_mut(outer, inner);
    add_scaled(t, source_trace, target_trace);
    add_scaled(t, &source.baseline, &mut target.baseline);
    fit.components.set(inner, target);
    fit.add_to_residual(outer, -T::ONE);
    fit.add_to_residual(inner, -T::ONE);
}
