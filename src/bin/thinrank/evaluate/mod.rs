//! `--evaluate`: masks known values, and scores their estimates beside simple baselines.

mod batch;
mod masking;
mod scores;
mod stream;

pub use batch::{Estimates, evaluate_completion, evaluate_regression};
pub use masking::Pattern;
pub use scores::print_scores;
pub use stream::Trial;
