//! What the three solvers share when λ is given.

use super::entries::Axis;
use super::noise::estimate_noise_variance;
use super::posterior::Posterior;
use super::prior::rebalance;
use super::table::Table;
use crate::linalg::vector::copy;
use crate::{Mat, Real, Result, Workspace};

/// Singular values below this fraction of the threshold λ/p count as zero.
const MIN_RELATIVE_SINGULAR_VALUE: f64 = 1e-4;
/// The maximum fraction of the residual sum of squares that is attributed to shrinkage bias.
const MAX_BIAS_FRACTION: f64 = 0.5;

/// Copies `factors` into the components. Empty rows and columns get exactly zero.
#[inline(never)]
pub(super) fn set_components<T: Real>(
    factors: &[Mat<'_, T>; 2],
    table: &Table<'_, T>,
    posterior: &mut Posterior<'_, T>,
) {
    posterior.rank = factors[0].cols();
    let components = posterior.components();
    for ((target, source), axis) in posterior.factors.iter_mut().zip(factors).zip(Axis::BOTH) {
        for (major, row) in target.columns_mut(components.clone()).iter_rows_mut().enumerate() {
            match table.entries.count(axis, major) {
                0 => row.fill(T::ZERO),
                _ => copy(source.row(major), row),
            }
        }
    }
}

/// Balances the factors, drops the components that λ has shrunk to zero, and estimates σ² from
/// `rss` less the shrinkage bias. Returns the fit's degrees of freedom.
#[inline(never)]
pub(super) fn rebalance_and_truncate<T: Real>(
    rss: T,
    table: &Table<'_, T>,
    posterior: &mut Posterior<'_, T>,
    workspace: Workspace<'_, T>,
) -> Result<T> {
    rebalance(table, posterior, false, workspace)?;
    let (lambda, fraction) = (posterior.penalty.unwrap_or_default(), table.observed_fraction());
    let floor = T::from_f64(MIN_RELATIVE_SINGULAR_VALUE) * lambda / fraction;
    let values = posterior.components().map(|k| posterior.factors[1].column_norm_squared(k));
    let (mut rank, mut effective_rank) = (0, T::ZERO);
    for value in values.take_while(|&value| value > floor) {
        (rank, effective_rank) = (rank + 1, effective_rank + value / (value + lambda / fraction));
    }
    let perimeter = table.occupied()[0] + table.occupied()[1];
    let offset_dof = if table.has_offsets { perimeter - T::ONE } else { T::ZERO };
    let dof = effective_rank * (perimeter - effective_rank) + offset_dof;
    let bias =
        (lambda.squared() / fraction * effective_rank).min(T::from_f64(MAX_BIAS_FRACTION) * rss);
    (posterior.rank, posterior.noise_variance) =
        (rank, estimate_noise_variance(table, rss - bias, dof));
    posterior.update_ridges(table);
    Ok(dof.max(T::ONE))
}
