//! The options that every subcommand takes.

use std::path::PathBuf;

use anyhow::{Context, Result};
use thinrank::Backend;
use thinrank::model::Precision;

use crate::format::format_list;
use crate::io::ReadOptions;

#[derive(clap::Args)]
#[command(next_help_heading = "Every command")]
pub struct Options {
    /// Compute in this precision [default: f64; f32 for smooth, demix and size; a resumed or sized model's]
    #[arg(long, global = true, value_name = "f32|f64", value_parser = parse_precision)]
    pub precision: Option<Precision>,

    /// Use at most this many threads; results do not depend on it [default: all cores]
    #[arg(long, global = true, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    threads: Option<u32>,

    /// Use these kernels: avx512, avx2, neon or scalar [default: the fastest available]
    #[arg(long, global = true, value_name = "NAME", value_parser = parse_backend)]
    pub backend: Option<Backend>,

    /// Write the status, the sizes chosen and the time taken as JSON
    #[arg(long, global = true, value_name = "OUT.json")]
    pub report: Option<PathBuf>,

    #[command(flatten)]
    pub read_options: ReadOptions,
}

impl Options {
    /// Starts the threads at once, since rayon panics if it cannot start them on first use.
    pub fn start_thread_pool(&self) -> Result<()> {
        let core_count = std::thread::available_parallelism().map_or(1, usize::from);
        // A count of 0 selects rayon's default.
        let thread_count = self.threads.map_or(0, |threads| core_count.min(threads as usize));
        let pool = rayon::ThreadPoolBuilder::new().num_threads(thread_count);
        pool.use_current_thread().build_global().context("cannot start threads; pass --threads 1")
    }
}

pub fn parse_precision(name: &str) -> Result<Precision, &'static str> {
    match name {
        "f32" => Ok(Precision::F32),
        "f64" => Ok(Precision::F64),
        _ => Err("expected f32 or f64"),
    }
}

fn parse_backend(name: &str) -> Result<Backend, String> {
    let names = || format_list(Backend::available().map(Backend::name), Backend::ALL.len());
    let found = Backend::available().find(|backend| backend.name() == name);
    found.ok_or_else(|| format!("this processor supports {}", names()))
}
