//! One byte format for fitted models and checkpoints: versioned, little-endian and checksummed.
//!
//! Each estimator writes and reads its own kind. [`ModelFile`] opens any of them, to read its
//! kind and its names or to change its precision. `docs/model-format.md` specifies the layout.

mod checksum;
mod file;
mod header;
mod reader;
mod writer;

pub use file::{Aligned, ModelFile};
pub(crate) use header::Counts;
pub use header::{Kind, MAGIC, Precision};
pub(crate) use reader::Reader;
pub(crate) use writer::{Writer, write};

use crate::Error;

const VALUE_OVERFLOW: Error = Error::Overflow { name: "a number in the model" };
/// For a file with a valid checksum whose fields no writer in this crate could have produced.
pub(crate) const INCONSISTENT: Error = Error::Format { cause: "its fields are inconsistent" };
