//! Seeded test problems with a known truth, written into the caller's buffers.

pub mod calcium;
pub mod completion;
pub mod regression;
pub mod sensors;
