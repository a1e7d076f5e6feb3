//! Detaches a fit from its workspace, so that `host` can own both.

use super::entries::EntryState;
use super::table::{Scaling, Table};
use super::{Fit, Observations, Report, Settings, Shape};
use crate::{Real, Result, Workspace};

/// The scalars of a finished [`Fit`], which together with its workspace restore it.
pub(crate) struct Snapshot<T> {
    shape: Shape,
    settings: Settings<T>,
    report: Report<T>,
    scaling: Scaling<T>,
    entries: EntryState,
    posterior: (T, T, Option<T>),
}

impl<T: Real> Snapshot<T> {
    pub(crate) fn new(fit: &Fit<'_, T>) -> Self {
        let Fit { shape, settings, table: Table { scaling, .. }, .. } = *fit;
        let posterior =
            (fit.posterior.noise_variance, fit.posterior.unmodeled_variance, fit.posterior.penalty);
        Self {
            shape,
            settings,
            report: fit.report(),
            scaling,
            entries: fit.table.entries.state,
            posterior,
        }
    }

    /// The fit must have used sparse storage, which holds a copy of the observations.
    pub(crate) fn restore<'a>(&self, workspace: Workspace<'a, T>) -> Result<Fit<'a, T>> {
        let Self { shape: Shape { rows, cols, .. }, report, .. } = *self;
        let observations = Observations::Cells { rows, cols, cells: &[] };
        let mut fit = Fit::new(self.shape, observations, &self.settings, workspace, false)?;
        let Fit { table, posterior, .. } = &mut fit;
        (table.scaling, table.entries.state) = (self.scaling, self.entries);
        table.graph.occupied = [rows - report.empty_rows, cols - report.empty_cols];
        table.graph.component_count = report.connected_component_count;
        (posterior.noise_variance, posterior.unmodeled_variance, posterior.penalty) =
            self.posterior;
        (posterior.rank, posterior.uses_shrinkage) = (report.rank, report.uses_shrinkage);
        (fit.iterations, fit.status) = (report.iterations, report.status);
        Ok(fit)
    }
}
