//! Whether a candidate layer is stronger than the best that noise could give.
//!
//! The statistic is the score Σ uᵢ vⱼ g(zᵢⱼ) over whitened entries z. The transform g shrinks each
//! entry to its normal score (van der Waerden) in the residual, so that a bound for normal noise
//! also holds for heavy-tailed, skewed and discrete noise.

use super::noise::NoiseModel;
use super::settings::Settings;
use crate::linalg::vector::{at, set, sum};
use crate::stats::normal_quantile;
use crate::{Mat, Real};

/// The histogram's bins are spaced by the leading bits of an `f32`: 8 per octave from ½ to 2¹⁵,
/// first for positive entries and then for negative ones.
const MIN_MAGNITUDE: f32 = 0.5;
const BIN_SHIFT: u32 = 20;
const BINS_PER_SIGN: usize = 128;
pub(super) const BIN_COUNT: usize = 2 * BINS_PER_SIGN;

/// Larger tables are subsampled by rows to about this many entries, which resolves 4σ.
const MAX_HISTOGRAM_ENTRIES: usize = 1 << 14;

/// 2 ln(1/α), for a significance level α of 1% in the union bound.
const MARGIN: f64 = 9.2;

/// A layer u vᵀ that has been subtracted from the residual.
pub(super) struct Candidate<'a, T> {
    pub u: &'a [T],
    pub v: &'a [T],
    /// The weighted mean of u, which the intercept absorbs.
    pub u_mean: T,
    /// The whitened sum of squares that it explains.
    pub energy: T,
    /// The whitened variance of the residual.
    pub variance: T,
}

/// A union bound on the energy of the best layer in standard normal noise, given the (nonzero
/// entries, length) of u and of v.
pub(super) fn compute_critical_energy<T: Real>(sides: [(usize, usize); 2]) -> T {
    let (mut singular_value, mut log_count) = (T::ZERO, T::ZERO);
    for (size, length) in sides {
        let size = T::from_usize(size.max(1));
        singular_value += size.sqrt();
        log_count += size * (T::from_usize(length) / size).ln();
    }
    (singular_value + T::ONE).squared() + T::from_f64(2.0) * log_count + T::from_f64(MARGIN)
}

/// The (nonzero entries, length) of a layer's u or v.
pub(super) fn measure_support<T: Real>(side: &[T]) -> (usize, usize) {
    (side.iter().filter(|&&entry| entry != T::ZERO).count(), side.len())
}

/// The smallest ratio of the squared score to its critical value: for the whole candidate, without
/// its strongest row, and without its strongest column. A single row or column cannot be told from
/// one with another noise distribution. Zero if free variances explain the candidate.
#[inline(never)]
pub(super) fn compute_significance<T: Real>(
    candidate: &Candidate<'_, T>,
    (residual, common_row): (Mat<'_, T>, &[T]),
    noise: &NoiseModel<'_, T>,
    settings: Settings,
    histogram: &mut [T],
) -> T {
    let Candidate { u, v, u_mean, energy, variance } = *candidate;
    let (a, b, inverse_std) = (&*noise.row_weights, &*noise.col_weights, T::ONE / variance.sqrt());
    let whiten = |row: usize, col: usize| {
        inverse_std * at(a, row) * at(b, col) * (residual.at(row, col) + at(common_row, col))
    };
    let (rows, cols) = (measure_support(u), measure_support(v));
    let critical_energy = compute_critical_energy([rows, cols]);
    let ([row_dof, col_dof], total) = (noise.dof(), energy / variance);
    let row_rss = |row| (0..v.len()).map(|col| whiten(row, col).squared()).sum();
    let col_rss = |col| (0..u.len()).map(|row| whiten(row, col).squared()).sum();
    if !exceeds_with_free_variances((u, u_mean, a), total, row_dof, row_rss, critical_energy)
        || !exceeds_with_free_variances((v, T::ZERO, b), total, col_dof, col_rss, critical_energy)
    {
        return T::ZERO;
    }
    histogram.fill(T::ZERO);
    let sample_count = MAX_HISTOGRAM_ENTRIES.div_ceil(v.len().max(1)).min(u.len());
    let stride = u.len().checked_div(sample_count).unwrap_or(1);
    for row in (0..sample_count).map(|sample| sample * stride) {
        let scale = inverse_std * at(a, row);
        for ((&entry, &shift), &b) in residual.row(row).iter().zip(common_row).zip(b) {
            let bin = find_bin(scale * b * (entry + shift));
            set(histogram, bin, at(histogram, bin) + if b > T::ZERO { T::ONE } else { T::ZERO });
        }
    }
    convert_to_normal_scores(histogram);

    // Each sum starts at the score of the entries themselves, and loses what g removes from them.
    let [(top_row, row_fraction), (top_col, col_fraction)] =
        [find_dominant(u, u_mean, a), find_dominant(v, T::ZERO, b)];
    let (mut loss, mut row_loss, mut col_loss) = (T::ZERO, T::ZERO, T::ZERO);
    for row in (0..u.len()).filter(|&row| at(u, row) != T::ZERO) {
        let factor = inverse_std * at(a, row) * (at(u, row) - u_mean);
        let mut total = T::ZERO;
        for col in (0..v.len()).filter(|&col| at(v, col) != T::ZERO) {
            let fitted = factor * at(b, col) * at(v, col);
            let z = fitted + whiten(row, col);
            let excess = (z.abs() - at(histogram, find_bin(z))).max(T::ZERO).copysign(z);
            total += fitted * excess;
            col_loss += if col == top_col { fitted * excess } else { T::ZERO };
        }
        loss += total;
        row_loss += if row == top_row { total } else { T::ZERO };
    }
    let compute_ratio = |fraction: T, loss: T, sides| {
        let energy = fraction * total;
        ((energy - loss).max(T::ZERO).squared() / energy / compute_critical_energy(sides))
            .max(T::ZERO)
    };
    let ratio_without = |fraction: T, top_loss: T, (size, length): (usize, usize), bound| match size
    {
        _ if bound == Some(1) => T::INFINITY,
        0 | 1 => T::ZERO,
        _ => compute_ratio(T::ONE - fraction, loss - top_loss, [(size - 1, length), (1, 1)]),
    };
    compute_ratio(T::ONE, loss, [rows, cols])
        .min(ratio_without(row_fraction, row_loss, rows, settings.active_rows))
        .min(ratio_without(col_fraction, col_loss, cols, settings.active_cols))
}

/// Whether the likelihood ratio statistic Σ (dof − 1) ln(1 + energyᵢ / rssᵢ) over the members of one
/// side exceeds `critical_energy`. It assumes nothing about each member's noise level.
fn exceeds_with_free_variances<T: Real>(
    (side, mean, weights): (&[T], T, &[T]),
    energy: T,
    dof: T,
    compute_rss: impl Fn(usize) -> T,
    critical_energy: T,
) -> bool {
    let squares = |index| (at(weights, index) * (at(side, index) - mean)).squared();
    let mut members = (0..side.len()).filter(|&index| at(side, index) != T::ZERO);
    let unit = energy / members.clone().map(squares).sum();
    let mut statistic = T::ZERO;
    members.any(|index| {
        let ratio = unit * squares(index) / compute_rss(index).max(T::EPSILON);
        statistic += (dof - T::ONE) * (T::ONE + ratio).ln();
        statistic > critical_energy
    })
}

/// The member with the most whitened energy, and its fraction of the total.
fn find_dominant<T: Real>(side: &[T], mean: T, weights: &[T]) -> (usize, T) {
    let (mut top, mut total) = ((0, T::ZERO), T::ZERO);
    for (index, (&entry, &weight)) in side.iter().zip(weights).enumerate() {
        let energy = (weight * (entry - mean)).squared();
        total += energy;
        top = if entry != T::ZERO && energy > top.1 { (index, energy) } else { top };
    }
    (top.0, top.1 / total)
}

fn find_bin<T: Real>(z: T) -> usize {
    let steps = z.abs().to_f32().to_bits().saturating_sub(MIN_MAGNITUDE.to_bits()) >> BIN_SHIFT;
    (steps as usize).min(BINS_PER_SIGN - 1) + if z < T::ZERO { BINS_PER_SIGN } else { 0 }
}

/// Replaces each count by the normal score of the bin's mid-rank in its tail. Beyond the sample's
/// extreme, the tail probability falls as 1/|z|, like that of the Cauchy distribution.
#[inline(never)]
fn convert_to_normal_scores<T: Real>(histogram: &mut [T]) {
    /// 2^(−1/8): the ratio of the magnitudes of adjacent bins.
    const BIN_RATIO: f64 = 0.917;
    let (half, total) = (T::from_f64(0.5), T::ONE + sum(histogram));
    for tail in histogram.as_chunks_mut::<BINS_PER_SIGN>().0 {
        let mut beyond = sum(tail);
        let mut prior = half;
        for entry in tail.iter_mut() {
            prior *= if beyond > T::ZERO { T::ONE } else { T::from_f64(BIN_RATIO) };
            let probability = (beyond - half * *entry + prior) / total;
            (beyond, *entry) = (beyond - *entry, normal_quantile(probability));
        }
        // The first bin also has the entries below `MIN_MAGNITUDE`, which are left as they are.
        tail.iter_mut().for_each(|score| *score = score.max(T::from_f32(MIN_MAGNITUDE)));
    }
}
