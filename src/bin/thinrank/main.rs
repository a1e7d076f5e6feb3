//! The `thinrank` command.

mod commands;
mod domains;
mod evaluate;
mod format;
mod io;
mod job;
mod models;
mod options;
mod plot;
mod progress;
#[cfg(unix)]
mod signals;

use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;
use thinrank::model::Precision;

use format::{log_info, sanitize_text};

/// Low-rank estimation: fill missing values in logs and tables, and fit sparse regressions.
///
/// Tables are CSV or .npy files, and `-` is standard input. Results go to standard output unless a
/// file is named, and summaries to standard error.
#[derive(Parser)]
#[command(version, max_term_width = 100)]
#[command(after_help = "Example:\n  thinrank track log.csv --evaluate --plot log.svg")]
struct Arguments {
    #[command(subcommand)]
    command: commands::Command,

    #[command(flatten)]
    options: options::Options,
}

fn run(Arguments { command, options }: Arguments) -> Result<()> {
    #[cfg(unix)]
    signals::install_handlers()?;
    options.start_thread_pool()?;
    let precision = options.precision.unwrap_or_else(|| command.default_precision());
    options.backend.unwrap_or_else(thinrank::Backend::current).scope(|| {
        let mut job = job::Job::new(options, precision)?;
        let result = match precision {
            Precision::F32 => command.run::<f32>(&mut job),
            Precision::F64 => command.run::<f64>(&mut job),
        };
        // The notes may explain an error, so they are printed before it.
        if !result.as_ref().is_err_and(is_broken_pipe) {
            job.report_notes();
        }
        result.and_then(|()| job.finish())
    })
}

/// Whether the reader of the output closed it, as `head` does.
fn is_broken_pipe(error: &anyhow::Error) -> bool {
    error.downcast_ref().map(std::io::Error::kind) == Some(std::io::ErrorKind::BrokenPipe)
}

fn main() -> ExitCode {
    match run(Arguments::parse()) {
        Err(error) if !is_broken_pipe(&error) => {
            log_info!("error: {}", sanitize_text(&format!("{error:#}")));
            ExitCode::FAILURE
        }
        _ => ExitCode::SUCCESS,
    }
}
