//! Reads and writes tables as delimited text or `.npy` arrays, and manages the output files.

mod delimited;
mod dialect;
mod field;
mod layout;
mod live;
mod npy;
mod options;
mod output;
mod reader;
mod records;
mod roles;
mod table;
mod triplets;
mod writer;

pub use layout::{Labels, Layout};
pub use live::stop_live_input;
pub use options::ReadOptions;
pub use output::{Outputs, Sink, remove_staged_files};
pub use reader::TableReader;
pub use table::{Table, check_row_counts, describe_non_finite};
pub use triplets::Triplets;
pub use writer::{Format, RowWriter};
