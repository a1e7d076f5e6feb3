//! The temporal update: spike deconvolution by OASIS (Friedrich, Zhou and Paninski, 2017).
//!
//! Minimises ‖y − Bᵀb − c‖² subject to s(t) = c(t) − γ c(t − 1) ≥ 0. A pool is a run of frames
//! without a spike. Pools merge while the spike between them is negative, and then while its
//! z-score is below a threshold.

use super::components::Component;
use super::trend::{Coefficients, MAX_TERMS, compute_coefficients, subtract_baseline};
use crate::linalg::vector::{add_scaled, at, get, head, head_mut, set};
use crate::workspace::layout;
use crate::{Mat, Real, Result, Workspace};

/// The z-score that a spike must exceed. It rises in stages, so that the weakest merge first.
const Z_THRESHOLDS: [f32; 3] = [0.0, 2.0, 3.5];

/// A pool of l frames: the calcium v in its first frame, the precision w = Σ γ²ᵏ of v, and γˡ.
type Pool<T> = [T; 3];
type Hessian<T> = [Coefficients<T>; MAX_TERMS];

fn merge<T: Real>([value, weight, decay]: Pool<T>, next: Pool<T>) -> Pool<T> {
    let cross_weight = decay * next[1];
    let total = weight + decay * cross_weight;
    [(weight * value + cross_weight * next[0]) / total, total, flush_to_zero(decay * next[2])]
}

/// Ends a decay before it reaches subnormal numbers, which are slow.
fn flush_to_zero<T: Real>(factor: T) -> T {
    if factor < T::EPSILON { T::ZERO } else { factor }
}

layout! {
    pub(super) struct Buffers(frames: usize) {
        pools: reals(frames.saturating_mul(3)),
        starts: indices(frames),
        spike_mask: reals(frames),
    }
}

pub(super) struct Oasis<'a, T> {
    pools: &'a mut [Pool<T>],
    /// The first frame of each pool.
    starts: &'a mut [u32],
    /// Zero in the frames where no spike is allowed.
    pub spike_mask: &'a mut [T],
    pub gamma: T,
    /// The noise's `Autocorrelation::inflation`.
    pub inflation: T,
    /// If true, spikes are allowed only where a component already has them.
    pub has_fixed_support: bool,
    /// B, the polynomials of the baseline.
    basis: Mat<'a, T>,
}

impl<'a, T: Real> Oasis<'a, T> {
    pub(super) fn new(basis: Mat<'a, T>, gamma: T, workspace: Workspace<'a, T>) -> Result<Self> {
        let Buffers { pools, starts, spike_mask } = Buffers::partition(basis.cols(), workspace)?;
        spike_mask.fill(T::ONE);
        Ok(Self {
            pools: pools.as_chunks_mut().0,
            starts,
            spike_mask,
            gamma,
            inflation: T::ONE,
            has_fixed_support: false,
            basis,
        })
    }

    /// Fits `raw` = baseline + `calcium` + noise, overwrites `raw` with the noise, and updates the
    /// component's spike count, baseline and variance.
    pub(super) fn deconvolve(
        &mut self,
        raw: &mut [T],
        component: &mut Component<T>,
        calcium: &mut [T],
        spikes: &mut [T],
    ) {
        subtract_baseline(self.basis, component.baseline, raw);
        component.variance = self.inflation * self.estimate_noise_variance(raw);
        let frames = self.pools.iter_mut().zip(&mut *self.starts).zip(&*raw);
        for (frame, ((pool, start), &value)) in frames.enumerate() {
            (*pool, *start) = ([value, T::ONE, self.gamma], frame as u32);
        }
        let (support, mut count) = (self.has_fixed_support.then_some(&*spikes), raw.len());
        for &z in head(&Z_THRESHOLDS, if support.is_some() { 1 } else { Z_THRESHOLDS.len() }) {
            count = self.merge_pools(count, T::from_f32(z * z) * component.variance, support);
        }
        let hessian = self.expand_pools(count, calcium, spikes);
        add_scaled(-T::ONE, calcium, raw);
        add_scaled(T::ONE, &self.solve_baseline_step(hessian, raw), &mut component.baseline);
        component.spike_count = count;
    }

    /// Least squares for the baseline given the pools, whose projector is P: the solution of
    /// B(I − P)Bᵀ Δb = B r.
    #[inline(never)]
    fn solve_baseline_step(&self, mut hessian: Hessian<T>, residual: &[T]) -> Coefficients<T> {
        let mut step = compute_coefficients(self.basis, residual);
        // Gauss–Jordan elimination, since `cholesky_solve` would add 600 bytes to the deepest stack.
        for pivot in 0..MAX_TERMS {
            let (pivot_row, pivot_step) = (get(&hessian, pivot), at(&step, pivot));
            let inverse = T::ONE / at(&pivot_row, pivot);
            for (index, (row, step)) in hessian.iter_mut().zip(&mut step).enumerate() {
                let factor =
                    if index == pivot { T::ONE - inverse } else { at(row, pivot) * inverse };
                row.iter_mut().zip(pivot_row).for_each(|(entry, other)| *entry -= factor * other);
                *step -= factor * pivot_step;
            }
        }
        step
    }

    /// From the negative innovations, which no spike can cause. At least 1.
    fn estimate_noise_variance(&self, trace: &[T]) -> T {
        let pairs = trace.iter().skip(1).zip(trace);
        let innovations =
            pairs.map(|(&next, &last)| (next - self.gamma * last).min(T::ZERO).squared());
        let gain = T::from_f64(0.5) * (T::ONE + self.gamma.squared()) * T::from_usize(trace.len());
        (innovations.sum::<T>() / gain).max(T::ONE)
    }

    /// Merges the first `count` pools until each spike lowers the residual sum of squares by more
    /// than `penalty`. A first pool that does not is dropped. Returns how many remain.
    fn merge_pools(&mut self, count: usize, penalty: T, support: Option<&[T]>) -> usize {
        let (mask, mut length) = (support.unwrap_or(self.spike_mask), 0usize);
        for next in 0..count {
            let (mut pool, mut start) = (get(self.pools, next), get(self.starts, next));
            let has_spike = loop {
                let ([value, weight, _], allowed) = (pool, at(mask, start as usize) != T::ZERO);
                let Some(last) = length.checked_sub(1) else {
                    break allowed && value > T::ZERO && value.squared() * weight > penalty;
                };
                let previous @ [last_value, last_weight, decay] = get(self.pools, last);
                let spike = value - decay * last_value;
                let threshold = penalty * (last_weight + decay.squared() * weight);
                if allowed && spike > T::ZERO && spike.squared() * weight * last_weight > threshold
                {
                    break true;
                }
                (pool, start, length) = (merge(previous, pool), get(self.starts, last), last);
            };
            set(self.pools, length, pool);
            set(self.starts, length, start);
            length += usize::from(has_spike);
        }
        length
    }

    /// Writes the calcium and spikes of the first `count` pools, and returns B(I − P)Bᵀ with
    /// a ridge of one frame.
    fn expand_pools(&self, count: usize, calcium: &mut [T], spikes: &mut [T]) -> Hessian<T> {
        calcium.fill(T::ZERO);
        spikes.fill(T::ZERO);
        let starts = head(self.starts, count).iter().map(|&start| start as usize);
        let ends = starts.clone().skip(1).chain([calcium.len()]);
        let (mut hessian, mut carried) = ([[T::ZERO; MAX_TERMS]; MAX_TERMS], T::ZERO);
        let diagonal = T::ONE + T::ONE / T::from_usize(calcium.len());
        hessian.iter_mut().enumerate().for_each(|(term, row)| set(row, term, diagonal));
        for ((start, end), &[value, weight, _]) in starts.zip(ends).zip(&*self.pools) {
            set(spikes, start, (value - carried).max(T::ZERO));
            let (mut factor, mut products) = (T::ONE, [T::ZERO; MAX_TERMS]);
            for (frame, entry) in head_mut(calcium, end).iter_mut().enumerate().skip(start) {
                for (product, polynomial) in products.iter_mut().zip(self.basis.column(frame)) {
                    *product += factor * polynomial;
                }
                (*entry, factor) = (value * factor, flush_to_zero(factor * self.gamma));
            }
            for (row, product) in hessian.iter_mut().zip(products.map(|product| product / weight)) {
                row.iter_mut().zip(products).for_each(|(entry, other)| *entry -= product * other);
            }
            carried = value * factor;
        }
        hessian
    }

    /// Writes the calcium that `spikes` cause.
    pub(super) fn integrate(&self, spikes: &[T], calcium: &mut [T]) {
        let mut level = T::ZERO;
        for (entry, &spike) in calcium.iter_mut().zip(spikes) {
            level = spike + if level < T::MIN_POSITIVE { T::ZERO } else { self.gamma * level };
            *entry = level;
        }
    }
}
