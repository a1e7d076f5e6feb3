//! The subcommands.

mod bicluster;
mod complete;
mod demix;
mod predict;
mod regress;
mod size;
mod smooth;
mod track;

use anyhow::Result;
use thinrank::Real;
use thinrank::model::Precision;

use crate::job::Job;
use crate::models::read_precision;

#[derive(clap::Subcommand)]
pub enum Command {
    Track(track::Arguments),
    Smooth(smooth::Arguments),
    Complete(complete::Arguments),
    Regress(regress::Arguments),
    Predict(predict::Arguments),
    Bicluster(bicluster::Arguments),
    Demix(demix::Arguments),
    Size(size::Arguments),
}

impl Command {
    /// That of a stored model, or else one that keeps every digit of a logged number.
    pub fn default_precision(&self) -> Precision {
        let (model_path, fallback) = match self {
            Self::Track(arguments) => (arguments.resume.as_deref(), Precision::F64),
            Self::Regress(arguments) => (arguments.online.resume.as_deref(), Precision::F64),
            Self::Size(arguments) => (arguments.model_path(), Precision::F32),
            // A movie is large, and has far fewer digits than f32 holds.
            Self::Demix(_) => (None, Precision::F32),
            // The log is read, centred and scaled in f64 whatever the precision of the fit.
            Self::Smooth(_) => (None, Precision::F32),
            _ => (None, Precision::F64),
        };
        model_path.and_then(read_precision).unwrap_or(fallback)
    }

    pub fn run<T: Real>(&self, job: &mut Job) -> Result<()> {
        match self {
            Self::Track(arguments) => track::run::<T>(arguments, job),
            Self::Smooth(arguments) => smooth::run::<T>(arguments, job),
            Self::Complete(arguments) => complete::run::<T>(arguments, job),
            Self::Regress(arguments) => regress::run::<T>(arguments, job),
            Self::Predict(arguments) => predict::run::<T>(arguments, job),
            Self::Bicluster(arguments) => bicluster::run::<T>(arguments, job),
            Self::Demix(arguments) => demix::run::<T>(arguments, job),
            Self::Size(arguments) => size::run::<T>(arguments, job),
        }
    }
}
