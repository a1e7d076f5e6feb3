//! Indexes the observations and standardizes the columns, which gives a fit of rank zero.

use super::Robustness;
use super::column_summary::{ColumnOptions, is_resolvable, summarize_columns};
use super::entries::Axis;
use super::laplacian::Laplacian;
use super::noise::{LogVariance, LogVariancePrior};
use super::posterior::{Factor, PRIOR_VARIANCE, Posterior};
use super::prior::update_offset_mean;
use super::scratch::Scratch;
use super::table::{ColumnStats, Table};
use crate::linalg::vector::{head_mut, norm};
use crate::{Real, Result};

/// Columns whose standard deviations differ by a larger factor have unrelated units.
const MAX_COMMON_UNIT_RATIO: f64 = 30.0;
/// Added to the initial prior variance of the column offsets, in whitened units.
const OFFSET_VARIANCE_FLOOR: f64 = 0.01;

/// `lambda` is in the table's units.
#[inline(never)]
pub(super) fn preprocess<T: Real>(
    (lambda, options): (Option<T>, ColumnOptions),
    table: &mut Table<'_, T>,
    posterior: &mut Posterior<'_, T>,
    scratch: &mut Scratch<'_, T>,
) -> Result<()> {
    table.entries.build()?;
    table.graph.label_components(&table.entries, scratch.buffer());
    // An error leaves the fit as one that has not started.
    summarize_columns(options, table, scratch.buffer())
        .inspect_err(|_| table.graph.component_count = 0)?;
    posterior.noise_variance = choose_scales(table, lambda.is_none(), options.robustness);
    // The cap is far beyond any singular value, and still safe to square.
    let (unit, cap) = (table.scaling.unit, T::ONE / T::EPSILON.squared());
    (posterior.rank, posterior.penalty) = (0, lambda.map(|lambda| (lambda / unit).min(cap)));
    table.scaling.is_weakly_connected = lambda.is_none() && posterior.spare_rank() > 0 && {
        // The factors are not yet in use.
        let vectors = posterior.factors.each_mut().map(|Factor { mean, .. }| {
            let length = mean.rows();
            head_mut(mean.data_mut(), length)
        });
        Laplacian { table, buffer: scratch.buffer() }.is_weakly_connected(vectors)
    };
    table.stats[0].fill(T::ZERO);
    if table.has_offsets {
        let ([rows, cols], offset_std) = (&mut posterior.factors, update_offset_mean(table));
        rows.columns_mut(0..1).fill(T::ONE);
        rows.stats.set(PRIOR_VARIANCE, 0, T::ONE);
        let variance = (offset_std / unit).squared() + T::from_f64(OFFSET_VARIANCE_FLOOR);
        cols.stats.set(PRIOR_VARIANCE, 0, variance);
        for col in 0..table.cols() {
            if table.entries.count(Axis::Cols, col) == 0 {
                let (column, offset) = (table.column(col), table.scaling.offset_mean);
                let std_dev = norm(&[column.std_dev, offset_std]);
                table.set_column(col, ColumnStats { offset, std_dev, ..column });
            }
        }
    }
    posterior.load_offset_weights(table);
    posterior.update_ridges(table);
    Ok(())
}

/// Sets the scales as if all of each column's variance were noise, and returns that variance in
/// whitened units. Without `allow_weights` all columns get the same scale.
#[inline(never)]
fn choose_scales<T: Real>(
    table: &mut Table<'_, T>,
    allow_weights: bool,
    robustness: Robustness,
) -> T {
    let estimate = |table: &Table<'_, T>, col| {
        let std_dev = Some(table.column(col).std_dev).filter(|&std_dev| is_resolvable(std_dev))?;
        let dof = table.entries.count(Axis::Cols, col).saturating_sub(table.has_offsets.into());
        LogVariance::new(T::from_f64(2.0) * std_dev.ln(), T::from_usize(dof))
    };
    let prior = LogVariancePrior::fit(table.cols(), &|col| estimate(table, col));
    let (mut min_std, mut max_std, mut max_offset) = (T::INFINITY, T::ZERO, T::ZERO);
    for col in 0..table.cols() {
        let pooled = (T::from_f64(0.5) * prior.shrink(|| estimate(table, col))).exp();
        table.set_column(col, ColumnStats { scale: pooled, ..table.column(col) });
        (min_std, max_std) = (pooled.min(min_std), pooled.max(max_std));
        max_offset = table.column(col).offset.abs().max(max_offset);
    }
    let (varies, is_mixed) =
        (prior.column_count > 0, max_std > T::from_f64(MAX_COMMON_UNIT_RATIO) * min_std);
    // In robust PCA, a lower weight would hide a column's outliers.
    let allow_weights = allow_weights && (is_mixed || robustness != Robustness::Sparse);
    table.scaling.allows_weights = allow_weights;
    let typical = if varies { (T::from_f64(0.5) * prior.mean).exp() } else { max_offset };
    let unit = if varies && !allow_weights { max_std } else { typical };
    let (unit, use_weights) =
        (if is_resolvable(unit) { unit } else { T::ONE }, varies && allow_weights);
    let is_mixed = use_weights && is_mixed;
    (table.scaling.unit, table.scaling.has_mixed_units) = (unit, is_mixed);
    table.scaling.is_weighted = use_weights && max_std > min_std;
    for col in 0..table.cols() {
        let ColumnStats { offset, scale: pooled, weight, std_dev } = table.column(col);
        let pooled = if varies { pooled } else { unit };
        let noise_std = if use_weights { pooled } else { unit };
        let weight = if is_mixed { weight } else { weight * unit / noise_std };
        let (scale, std_dev) = (T::ONE / noise_std, pooled.max(std_dev));
        table.set_column(col, ColumnStats { offset, scale, weight, std_dev });
    }
    (typical / unit).squared().max(T::EPSILON)
}
