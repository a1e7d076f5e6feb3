//! The summary and the report of `thinrank complete`.

use std::time::Duration;

use anyhow::Result;
use thinrank::completion::Fit;
use thinrank::{Need, Real, host};

use super::input::Input;
use crate::format::{format_count, format_list, format_number, log_info};
use crate::job::{Job, log_outcome};

/// The maximum number of rows, columns or connected components that a warning names.
const MAX_NAMES: usize = 8;

pub fn summarize<T: Real>(
    job: &mut Job,
    input: &Input<T>,
    fit: &Fit<'_, T>,
    (need, time): (Need, Duration),
    has_lambda: bool,
) -> Result<()> {
    let (report, shape) = (fit.report(), fit.shape());
    let (noise, lambda) = (report.noise_std.to_f64(), report.lambda.to_f64());
    job.report
        .set_fit::<T>(report.status, report.iterations, need, time)
        .set("rank", report.rank)
        .set("noise", noise)
        .set("lambda", lambda)
        .set("shrunk", report.uses_shrinkage || has_lambda)
        .set("weighted", report.weighted)
        .set("logarithmic", report.is_logarithmic)
        .set("outliers", report.outlier_count)
        .set("observed", report.observed)
        .set("repeats", report.duplicate_count)
        .set("blocks", report.connected_component_count)
        .set("singular_values", fit.singular_values().map(T::to_f64).collect::<Vec<_>>());
    let kind = match (has_lambda, report.uses_shrinkage) {
        (true, _) => format!("shrunk by λ = {}", format_number(lambda)),
        (false, true) => "shrunk, since the singular values decay into the noise".to_owned(),
        (false, false) => "de-biased".to_owned(),
    };
    log_outcome(report.status, report.iterations, time);
    let (observed, rank) = (report.observed, report.rank);
    log_info!("{observed} of {} × {} cells observed: rank {rank}, {kind}.", shape.rows, shape.cols);
    if report.is_logarithmic {
        log_info!(
            "The table is skewed and positive, so its logarithms were fitted; their noise is about {}.",
            format_number(noise)
        );
    } else if report.weighted {
        let levels = (0..shape.cols).map(|col| fit.model().noise_std(col).to_f64());
        let (low, high) = (levels.clone().fold(f64::MAX, f64::min), levels.fold(0.0, f64::max));
        let (low, high) = (format_number(low), format_number(high));
        log_info!("The noise ranges from {low} to {high}, and columns are weighted by it.");
    } else {
        log_info!("The noise is about {}.", format_number(noise));
    }
    if report.outlier_count > 0 {
        log_info!("Left {} out of the fit.", format_count(report.outlier_count, "outlier"));
    }
    if report.duplicate_count > 0 {
        log_info!("Averaged {}.", format_count(report.duplicate_count, "duplicate cell"));
    }
    if has_lambda && lambda > 0.0 {
        certify(job, fit)?;
    }
    report_unidentifiable(job, input, fit);
    if input.layout().time_scale.is_some() {
        log_info!(
            "`complete` ignores the time column; `thinrank smooth` uses it, and fills whole rows too."
        );
    }
    Ok(())
}

fn certify<T: Real>(job: &mut Job, fit: &Fit<'_, T>) -> Result<()> {
    let certificate = host::certify(fit)?;
    let gap = certificate.relative_gap.to_f64();
    job.report
        .set("objective", certificate.objective.to_f64())
        .set("relative_gap", gap)
        .set("rank_too_low", certificate.rank_too_low);
    log_info!("The objective is within {}% of the convex optimum.", format_number(100.0 * gap));
    if certificate.rank_too_low {
        log_info!("That optimum has a rank above {}: raise --rank or --lambda.", fit.report().rank);
    }
    Ok(())
}

fn report_unidentifiable<T: Real>(job: &mut Job, input: &Input<T>, fit: &Fit<'_, T>) {
    let rows: Vec<_> = (0..fit.shape().rows).map(|row| fit.row_component(row)).collect();
    let cols: Vec<_> = (0..fit.shape().cols).map(|col| fit.col_component(col)).collect();
    for (components, is_row, noun, key) in
        [(&rows, true, "row", "empty_rows"), (&cols, false, "column", "empty_cols")]
    {
        let empty: Vec<usize> =
            (0..components.len()).filter(|&index| components[index].is_none()).collect();
        if !empty.is_empty() {
            let names = format_list(
                empty.iter().map(|&index| input.row_or_column_name(is_row, index)),
                MAX_NAMES,
            );
            let count = format_count(empty.len(), noun);
            let stays_missing = !is_row && matches!(input, Input::Table(_));
            let outcome = if stays_missing {
                "whose cells stay missing"
            } else {
                "which the offsets alone fill"
            };
            log_info!("Nothing is observed in {count}, {outcome}: {names}.");
        }
        job.report.set(key, empty);
    }
    let count = fit.report().connected_component_count;
    if count > 1 {
        let mut members = vec![Vec::new(); count.min(MAX_NAMES)];
        for (col, component) in cols.iter().enumerate() {
            if let Some(members) = component.and_then(|component| members.get_mut(component)) {
                members.push(col);
            }
        }
        log_info!("The offsets alone fill the cells between these {count} connected components:");
        for (component, cols) in members.iter().enumerate() {
            let row_count = rows.iter().filter(|&&row| row == Some(component)).count();
            let names =
                format_list(cols.iter().map(|&col| input.row_or_column_name(false, col)), 4);
            log_info!("  {} with {names}", format_count(row_count, "row"));
        }
        if count > MAX_NAMES {
            log_info!("  and {} more, which --report lists", count - MAX_NAMES);
        }
        job.report.set("row_blocks", rows).set("col_blocks", cols);
    }
}
