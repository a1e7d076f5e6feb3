//! Initializes Y and the hyperparameters from a stored model.

use super::Model;
use super::entries::Axis;
use super::posterior::Posterior;
use super::table::{ColumnStats, Table};
use crate::linalg::vector::{at, copy_scaled, tail};
use crate::{Error, Real, Result};

/// `table` and `posterior` must be freshly preprocessed, with the model's columns and offsets.
#[inline(never)]
pub(super) fn load_model<T: Real>(
    model: &Model<'_, T>,
    table: &mut Table<'_, T>,
    posterior: &mut Posterior<'_, T>,
) -> Result<()> {
    posterior.rank = model.rank().min(posterior.spare_rank());
    let (components, allows_weights) = (posterior.components(), table.scaling.allows_weights);
    let (occupied, mut variance_ratio) = (table.occupied()[1], T::ZERO);
    for (col, y) in posterior.factors[1].columns_mut(components.clone()).iter_rows_mut().enumerate()
    {
        let (stored, column) = (model.column(col), table.column(col));
        if allows_weights && column.weight > T::ZERO && stored.weight > T::ZERO {
            let scale = column.scale * stored.weight / column.weight;
            table.scaling.is_weighted |= stored.weight != T::ONE;
            table.set_column(col, ColumnStats { scale, std_dev: column.std_dev, ..stored });
        }
        let is_empty = table.entries.count(Axis::Cols, col) == 0;
        let ratio = if is_empty { T::ZERO } else { table.column(col).scale / stored.scale };
        copy_scaled(ratio, tail(model.factor.row(col), components.start), y);
        variance_ratio += ratio.squared() / occupied;
    }
    let noise_variance = (model.noise_variance * variance_ratio).min(posterior.noise_variance);
    posterior.noise_variance = noise_variance.max(T::EPSILON.squared());
    for k in components {
        let col_variance = posterior.factors[1].column_norm_squared(k) / occupied;
        if !col_variance.is_finite() {
            posterior.rank = 0;
            return Err(Error::Overflow { name: "the model, beside this table," });
        }
        let variances = [model.noise_variance / at(model.ridge, k), col_variance];
        for (factor, variance) in posterior.factors.iter_mut().zip(variances) {
            factor.init_stats(k, variance.min(T::ONE / T::EPSILON));
        }
    }
    posterior.load_offset_weights(table);
    posterior.update_ridges(table);
    posterior.covariances.fill(T::ZERO);
    Ok(())
}
