//! `thinrank regress`.

mod effects;
mod fit;
mod online;

use std::path::PathBuf;
use std::time::Instant;

use anyhow::{Result, bail};
use thinrank::Real;
use thinrank::host::Matrix;

use crate::evaluate::{Estimates, evaluate_regression};
use crate::job::{Job, log_outcome};
use crate::models::ModelOutput;
use crate::plot;
use effects::{Effects, summarize, write_intercepts, write_plot};
use effects::{create_coefficient_writer, write_coefficients};
use fit::FitOptions;

/// Fit many responses to many predictors, with a sparse, low-rank model
#[derive(clap::Args)]
#[command(after_help = "Examples:
  thinrank regress x.csv y.csv --evaluate --model fit.model
  thinrank regress x.csv y.csv --online --predictions p.csv --std errors.csv")]
pub struct Arguments {
    /// The predictors, one row per sample, as CSV or .npy
    x: PathBuf,
    /// The responses to the same samples; they may have missing values
    #[arg(required_unless_present = "responses")]
    y: Option<PathBuf>,
    /// Take these columns of X as the responses, by name or by number from 1
    #[arg(long, value_name = "COLUMNS", value_delimiter = ',', conflicts_with = "y")]
    responses: Vec<String>,
    #[command(flatten)]
    fit_options: FitOptions,
    /// Write the coefficients, one row per predictor, in the input's units [default: standard
    /// output, unless another output is requested]
    #[arg(long, short = 'o', value_name = "OUT")]
    coef: Option<PathBuf>,
    /// Write the intercepts as one row; a prediction is x × coefficients + intercepts
    #[arg(long, value_name = "OUT")]
    intercepts: Option<PathBuf>,
    /// Mask known responses, and print how well they are predicted
    #[arg(long)]
    evaluate: bool,
    /// Plot the coefficients and their singular values
    #[arg(long, value_name = "OUT.svg", value_parser = plot::parse_svg_path)]
    plot: Option<PathBuf>,
    #[command(flatten)]
    model: ModelOutput,
    #[command(flatten)]
    pub online: online::OnlineOptions,
}

pub fn run<T: Real>(arguments: &Arguments, job: &mut Job) -> Result<()> {
    if arguments.online.online {
        let reader =
            job.open_samples(&arguments.x, arguments.y.as_deref(), &arguments.responses)?;
        let outputs = online::ModelOutputs {
            coefficients: arguments.coef.as_deref(),
            intercepts: arguments.intercepts.as_deref(),
            checkpoint: &arguments.model,
        };
        return arguments.online.run::<T>(reader, &arguments.fit_options, &outputs, job);
    }
    let (x, y) = match &arguments.y {
        Some(y) => job.read_pair::<T>(&arguments.x, y)?,
        None => job.read_split(&arguments.x, &arguments.responses)?,
    };
    if let Some(col) = (0..y.cols()).find(|&col| y.mat().column(col).all(T::is_nan)) {
        bail!("{}: {} has no observed value", y.name, y.layout.describe(col));
    }
    let has_other_output =
        arguments.evaluate || arguments.plot.is_some() || arguments.model.model.is_some();
    let writes_coefficients = arguments.coef.is_some() || !has_other_output;
    let writer = writes_coefficients
        .then(|| create_coefficient_writer(job, arguments.coef.as_deref(), [&x.layout, &y.layout]))
        .transpose()?;

    let start_time = Instant::now();
    let fit = arguments.fit_options.fit(x.mat(), y.mat())?;
    let time = start_time.elapsed();
    job.report.set_fit::<T>(fit.status, fit.iterations, fit.need, time);
    log_outcome(fit.status, fit.iterations, time);
    let effects = Effects::new(&fit, x.mat(), y.mat())?;
    summarize(job, &fit, &effects, &x, &y)?;

    if let Some(writer) = writer {
        write_coefficients(writer, &fit.model.view(), &x.layout)?;
    }
    let model = fit.model.view();
    write_intercepts(job, arguments.intercepts.as_deref(), &model, &y.layout)?;
    let names: Vec<&str> = x.layout.column_names().chain(y.layout.column_names()).collect();
    if let Some(uncertainty) = fit.model.uncertainty() {
        let length = model.saved_len_with_uncertainty(&uncertainty, &names);
        arguments.model.write(job, length, |buffer| {
            model.save_with_uncertainty(&uncertainty, &names, buffer)
        })?;
    } else {
        arguments.model.write(job, model.saved_len(&names), |buffer| model.save(&names, buffer))?;
    }
    if let Some(path) = &arguments.plot {
        write_plot(job, path, &fit, &effects, &x, &y)?;
    }
    if arguments.evaluate {
        evaluate_regression(job, &x, &y, |x, y, new| {
            // A response whose values are all masked is not scored, but must not stop the others.
            let is_empty: Vec<bool> =
                (0..y.cols()).map(|col| y.column(col).all(T::is_nan)).collect();
            let entry = |row, col| if is_empty[col] { T::ZERO } else { y.at(row, col) };
            let given = Matrix::from_fn(y.rows(), y.cols(), entry)?;
            let y = given.view();
            let fit = arguments.fit_options.fit(x, y)?;
            let std = match fit.model.uncertainty() {
                Some(_) => fit.model.predict_std(new)?.into_vec(),
                None => {
                    Effects::new(&fit, x, y)?.standard_errors(&fit, x.rows()).repeat(new.rows())
                }
            };
            Ok(Estimates { values: fit.model.predict(new)?.into_vec(), std })
        })?;
    }
    Ok(())
}
