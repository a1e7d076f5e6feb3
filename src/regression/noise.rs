//! Selection of the noise model, by alternating a search with tests of its residuals, as in
//! feasible generalised least squares (Cochrane and Orcutt, 1949).
//!
//! Outliers are settled first, since they hide dependence; then the serial correlation; then the
//! noise that the responses share. Data that pass every test take one search.

use super::dense::Dense;
use super::design::Design;
use super::estimate::Estimate;
use crate::{Real, Result, Workspace};

/// The most searches on all samples. The last noise model then stands.
const MAX_SEARCHES: usize = 12;
/// The serial correlation has converged when 1 − ρ changes by less than this factor.
const SERIAL_TOLERANCE_RATIO: f64 = 1.5;
/// Choosing s of p predictors lowers the logarithm of one direction's RSS by up to 2 s ln(p/s) / n,
/// which can hide a noise factor. Above these values, for an inconclusive and a conclusive fit, a
/// search with whitening runs even if the residuals show no factor.
const MAX_SELECTION_GAIN: [f64; 2] = [0.25, 2.0];

/// What a search on all samples found.
pub(super) struct FitSummary<'s, 'a, T> {
    pub estimate: &'s Estimate<'a, T>,
    pub predictors: usize,
    pub is_conclusive: bool,
}

#[derive(Clone, Copy, Default)]
pub(super) struct NoiseSelection {
    search_count: usize,
}

impl NoiseSelection {
    /// Returns true if the noise model changed, with the samples loaded for another search.
    /// Otherwise `data` holds the masked residuals.
    #[inline(never)]
    pub fn update<T: Real>(
        &mut self,
        data: &mut Dense<'_, T>,
        fit: &FitSummary<'_, '_, T>,
        mut scratch: Workspace<'_, T>,
    ) -> Result<bool> {
        self.search_count += 1;
        // The last searches are kept for the dependence, in case outliers never settle.
        let tests_outliers = self.search_count + 3 < MAX_SEARCHES;
        data.compute_residuals(fit.estimate, scratch.reborrow())?;
        let cells_changed =
            tests_outliers && data.update_outliers(fit.estimate.support(), scratch.reborrow())?;
        let mut samples_changed = false;
        if !cells_changed {
            data.mask_residuals();
            samples_changed = tests_outliers && data.readmit_samples();
        }
        if cells_changed || samples_changed {
            data.restandardise(samples_changed, scratch.reborrow())?;
            data.fit_null_serial_model(scratch);
            return Ok(true);
        }
        if self.search_count < MAX_SEARCHES && update_dependence(data, fit, scratch) {
            data.hold_out(None);
            return Ok(true);
        }
        data.noise.uses_whitening = data.factors.count > 0;
        Ok(false)
    }
}

#[inline(never)]
fn update_dependence<T: Real>(
    data: &mut Dense<'_, T>,
    fit: &FitSummary<'_, '_, T>,
    scratch: Workspace<'_, T>,
) -> bool {
    let autocorrelation = data.estimate_autocorrelation(scratch);
    let (old, new) = (data.noise.serial_correlation, autocorrelation.coefficient);
    let ratio = (T::ONE - old) / (T::ONE - new);
    if (old > T::ZERO) != (new > T::ZERO)
        || ratio.max(T::ONE / ratio) > T::from_f64(SERIAL_TOLERANCE_RATIO)
    {
        data.set_autocorrelation(autocorrelation);
        return true;
    }
    if data.noise.uses_whitening || fit.estimate.factors.weights.len() < 2 {
        return false;
    }
    let [rows, predictors] = [fit.estimate.rows, fit.predictors].map(T::from_usize);
    let gain = (rows + rows) * (predictors / rows).ln() / T::from_usize(data.sample_count());
    let [if_inconclusive, if_conclusive] = MAX_SELECTION_GAIN.map(T::from_f64);
    let may_hide_factor = gain > if fit.is_conclusive { if_conclusive } else { if_inconclusive };
    data.noise.uses_whitening = may_hide_factor || data.detect_noise_factor(fit.estimate.rows);
    data.noise.uses_whitening
}
