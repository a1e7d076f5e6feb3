//! Complete-case moments for the responses that are often missing.
//!
//! Such a response gets a slot with the moments of its own samples. Before each fit on a support
//! S, its ridge estimate β from those moments replaces its column of the shared ones:
//!
//! ```text
//! Xᵀy ← XᵀX_S β + (its own gradient outside S)
//! ```
//!
//! The pursuit then recovers β on S, and screens the other predictors by the response's own samples.

use super::moments::{Moments, ROUNDING, Sums};
use crate::linalg::vector::{at, copy, dot, max_abs, set};
use crate::linalg::{cholesky, cholesky_solve};
use crate::regression::columns::reciprocal;
use crate::workspace::{const_max, const_min, layout};
use crate::{MatMut, Need, Real, Result, Workspace};

/// A response takes a slot below this observed fraction.
const ACQUIRE_FRACTION: f64 = 0.9;
/// It frees the slot above this one.
const RELEASE_FRACTION: f64 = 0.95;
/// The slots together take as many reals as the shared moments, or this many if that is more.
const MIN_MEMORY_BUDGET: usize = 4096;
/// The fewest residual degrees of freedom for which Student's t has a variance.
pub(super) const MIN_DOF: f64 = 3.0;
/// Cholesky factorisations in one estimate: two, and retries with a larger ridge.
const MAX_FACTORISATIONS: usize = 5;

/// The number of slots. A single response needs none, since a sample without it is skipped.
const fn slot_count(predictors: usize, responses: usize) -> usize {
    let budget = const_max(Sums::<f32>::need(predictors, responses).reals, MIN_MEMORY_BUDGET);
    match budget.checked_div(Sums::<f32>::need(predictors, 1).reals) {
        Some(count) if responses > 1 => const_min(const_max(count, 2), responses),
        _ => 0,
    }
}

layout! {
    pub(super) struct CompleteCases(predictors: usize, responses: usize) {
        /// For each slot, one more than the index of its response; zero if it is free.
        owners: indices(slot_count(predictors, responses)),
        /// One row of [`Sums`] for each slot.
        slots: matrix(slot_count(predictors, responses), Sums::<f32>::need(predictors, 1).reals),
    }
}

layout! {
    /// Each predictor is in units of the larger of its own and its shared standard deviation, and
    /// the response in units of its own.
    pub(super) struct Ridge(support_size: usize) {
        /// The two standard deviations in those units.
        own_stds: reals(support_size),
        shared_stds: reals(support_size),
        /// The shared mean less the own mean.
        mean_shifts: reals(support_size),
        cross: reals(support_size),
        coefficients: reals(support_size),
        factor: matrix(support_size, support_size),
        /// The shared covariance, with `mean_shifts` as a last column.
        right_sides: matrix(support_size, support_size.saturating_add(1)),
    }
}

impl<T: Real> CompleteCases<'_, T> {
    /// The slot of a response, if it has one.
    pub(super) fn find_slot(&self, response: usize) -> Option<usize> {
        self.owners.iter().position(|&owner| owner as usize == response + 1)
    }

    /// Frees a response's slot, if it has one.
    pub(super) fn release(&mut self, response: usize) {
        if let Some(slot) = self.find_slot(response) {
            set(self.owners, slot, 0);
        }
    }

    fn own_moments(&mut self, slot: usize, shared: &Moments<'_, T>) -> Result<Moments<'_, T>> {
        let memory = Workspace::new(self.slots.row_mut(slot), &mut []);
        let sums = Sums::partition(shared.predictors(), 1, memory)?;
        Ok(Moments { sums, intercept: shared.intercept })
    }

    /// Gives the slots to the responses that are observed least, before `shared` takes `y`.
    #[inline(never)]
    pub(super) fn assign_slots(&mut self, shared: &Moments<'_, T>, y: &[T]) -> Result<()> {
        for (response, &value) in y.iter().enumerate() {
            let fraction = shared.next_observed_fraction(response, value);
            if fraction > T::from_f64(RELEASE_FRACTION) {
                self.release(response);
            }
            let needs_slot = fraction > T::ZERO && fraction < T::from_f64(ACQUIRE_FRACTION);
            if !needs_slot || self.find_slot(response).is_some() {
                continue;
            }
            // An owner is evicted only by a reading of a response that is under half as frequent.
            let mut best = (None, if value.is_nan() { T::ONE } else { fraction + fraction });
            for (slot, &owner) in self.owners.iter().enumerate() {
                let rival = (owner as usize).checked_sub(1);
                let rival_fraction =
                    rival.map_or(T::INFINITY, |rival| at(shared.sums.observed_fractions, rival));
                if rival_fraction > best.1 {
                    best = (Some(slot), rival_fraction);
                }
            }
            if let Some(slot) = best.0 {
                set(self.owners, slot, response as u32 + 1);
                self.own_moments(slot, shared)?.copy_response(shared, response);
            }
        }
        Ok(())
    }

    /// Adds the pair (`x`, `value`) to a slot. `scratch` has two rows of at least p + 1 reals.
    #[inline(never)]
    pub(super) fn add_sample(
        &mut self,
        slot: usize,
        shared: &Moments<'_, T>,
        (x, value): (&[T], T),
        forgetting: T,
        mut scratch: Workspace<'_, T>,
    ) -> Result<()> {
        let (sample, decay) = (scratch.reals(x.len() + 1), scratch.reals(x.len() + 1));
        copy(x, sample);
        set(sample, x.len(), value);
        let mut own = self.own_moments(slot, shared)?;
        // Old own means can be out of range of a sample that the shared means accept.
        if own.centre(sample).is_ok() {
            own.discount(forgetting);
            own.update(sample, &[value], decay);
        }
        Ok(())
    }

    /// Fits a slot's response on `support`, and writes that fit into `shared`. Returns the
    /// response's standard deviations [at the shared means, per unit of root leverage], or `None`
    /// if it has too few samples, which leaves `shared` unchanged.
    #[inline(never)]
    pub(super) fn transfer_fit(
        &mut self,
        (slot, response): (usize, usize),
        shared: &mut Moments<'_, T>,
        support: &[u32],
        scratch: Workspace<'_, T>,
    ) -> Result<Option<[T; 2]>> {
        let own = self.own_moments(slot, shared)?;
        let mut ridge = Ridge::partition(support.len(), scratch)?;
        ridge.load(&own, shared, support);
        let Some(variance) = ridge.solve(&own, support) else {
            return Ok(None);
        };
        let [offset_leverage, mean_leverage] = ridge.compute_leverages(shared, support)?;
        let (own_count, own_std) = (own.count(), at(own.sums.stds, own.predictors()));
        let intercept = if own.intercept { T::ONE } else { T::ZERO };
        let inflations = [
            T::ONE + (intercept + offset_leverage) / own_count,
            mean_leverage * shared.count() / own_count,
        ];
        let stds = inflations.map(|inflation| own_std * (variance * inflation).sqrt());
        let is_stored = ridge.store(&own, variance, shared, response, support);
        Ok((is_stored && max_abs(&stds).is_finite()).then_some(stds))
    }
}

impl<T: Real> Ridge<'_, T> {
    pub(super) const fn scratch_need(predictors: usize, support_size: usize) -> Need {
        Self::need(support_size).max(Need::matrix(2, predictors.saturating_add(1)))
    }

    #[inline(never)]
    fn load(&mut self, own: &Moments<'_, T>, shared: &Moments<'_, T>, support: &[u32]) {
        for (index, &row) in support.iter().enumerate() {
            let row = row as usize;
            let (own_std, shared_std) = (at(own.sums.stds, row), at(shared.sums.stds, row));
            let factor = reciprocal(own_std.max(shared_std));
            let shift = at(shared.sums.means, row) - at(own.sums.means, row);
            let correlation = own.sums.correlations.at(row, own.predictors());
            set(self.own_stds, index, own_std * factor);
            set(self.shared_stds, index, shared_std * factor);
            set(self.mean_shifts, index, shift * factor);
            set(self.cross, index, own_std * factor * correlation);
        }
    }

    /// Solves by least squares for the noise variance σ², and then with the ridge σ²/n of a
    /// standard normal prior, which holds the directions that the own samples do not span.
    #[inline(never)]
    fn solve(&mut self, own: &Moments<'_, T>, support: &[u32]) -> Option<T> {
        let (count, energy) = (own.count(), at(own.sums.energies, 0));
        let t_variance = |residual: T, size: usize| {
            let dof = own.residual_dof(size);
            (dof >= T::from_f64(MIN_DOF)).then(|| residual * count / (dof - T::from_f64(2.0)))
        };
        let marginal_variance = t_variance(energy, 0)?;
        let (mut ridge, mut variance) = (Moments::min_ridge(support.len()), None);
        for _ in 0..MAX_FACTORISATIONS {
            own.gather_covariance(support, self.own_stds, ridge, &mut self.factor);
            copy(self.cross, self.coefficients);
            let solution = MatMut::from_column(self.coefficients);
            let outcome = cholesky(self.factor.view_mut());
            if outcome.and_then(|()| cholesky_solve(self.factor.view(), solution)).is_err() {
                ridge *= T::from_f64(16.0);
            } else if variance.is_some() {
                return variance;
            } else {
                let rounding = T::from_f64(ROUNDING) * T::EPSILON * energy;
                let residual = (energy - dot(self.cross, self.coefficients)).max(rounding);
                let estimate = t_variance(residual, support.len()).unwrap_or(marginal_variance);
                (ridge, variance) = (ridge.max(estimate / count), Some(estimate));
            }
        }
        None
    }

    /// With the ridged own covariance G, the shared one Σ and the mean shift δ: δᵀG⁻¹δ and
    /// tr(G⁻¹Σ)/s. They grow as the predictors leave the region of the response's own samples.
    #[inline(never)]
    fn compute_leverages(&mut self, shared: &Moments<'_, T>, support: &[u32]) -> Result<[T; 2]> {
        let (size, solved) = (support.len(), &mut self.right_sides);
        shared.gather_covariance(support, self.shared_stds, T::ZERO, solved);
        (0..size).for_each(|row| solved.set(row, size, at(self.mean_shifts, row)));
        cholesky_solve(self.factor.view(), solved.view_mut())?;
        let offset: T = (0..size).map(|row| at(self.mean_shifts, row) * solved.at(row, size)).sum();
        let trace: T = (0..size).map(|row| solved.at(row, row)).sum();
        Ok([offset.max(T::ZERO), trace.max(T::ZERO) / T::from_usize(size.max(1))])
    }

    /// Writes the response's shared column, unless its mean overflows. Returns whether it did.
    #[inline(never)]
    fn store(
        &mut self,
        own: &Moments<'_, T>,
        variance: T,
        shared: &mut Moments<'_, T>,
        response: usize,
        support: &[u32],
    ) -> bool {
        let (own_col, col) = (own.predictors(), own.predictors() + response);
        let own_std = at(own.sums.stds, own_col);
        let mean = at(own.sums.means, own_col) + own_std * dot(self.mean_shifts, self.coefficients);
        if !mean.is_finite() {
            return false;
        }
        let mut explained = T::ZERO;
        let mut support_indices = support.iter().enumerate().peekable();
        for row in 0..own_col {
            let (own_row, shared_row) =
                (own.sums.correlations.row(row), shared.sums.correlations.row(row));
            let (mut fitted, mut gradient) = (T::ZERO, at(own_row, own_col));
            for (index, &other) in support.iter().enumerate() {
                let coefficient = at(self.coefficients, index);
                fitted +=
                    at(shared_row, other as usize) * at(self.shared_stds, index) * coefficient;
                gradient -= at(own_row, other as usize) * at(self.own_stds, index) * coefficient;
            }
            if let Some((index, _)) = support_indices.next_if(|(_, next)| **next as usize == row) {
                explained += fitted * at(self.shared_stds, index) * at(self.coefficients, index);
                gradient = T::ZERO;
            }
            // The diagonal is one, or zero for a predictor that is now constant.
            let correlation = fitted + gradient * at(shared_row, row);
            shared.sums.correlations.set(row, col, correlation);
        }
        // The pursuit counts the shared samples, so it must see proportionally more noise.
        let own_dof = own.residual_dof(support.len()).max(T::from_f64(MIN_DOF));
        let residual = variance * shared.residual_dof(support.len()).max(T::ONE) / own_dof;
        set(shared.sums.energies, response, explained.max(T::ZERO) + residual);
        set(shared.sums.stds, col, own_std);
        set(shared.sums.means, col, mean);
        set(shared.sums.mean_remainders, col, T::ZERO);
        true
    }
}
