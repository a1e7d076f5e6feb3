//! Prepares logged readings for an estimator: aligns timestamps to a regular grid, and detects
//! the sentinel values that loggers write for a missing reading.
//!
//! Both work one row at a time, in constant memory, and in `f64`, since `f32` cannot resolve epoch
//! times.

mod sentinel;
mod time_grid;

pub use sentinel::SentinelDetector;
pub use time_grid::{GridStep, TimeGrid};
