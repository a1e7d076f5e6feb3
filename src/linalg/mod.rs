//! Dense linear algebra over the caller's buffers: products, decompositions and selection.
//!
//! Outputs come after inputs. A routine that needs a workspace has a `const fn …_need` beside it.

mod cholesky;
mod gram_schmidt;
mod householder;
mod jacobi;
mod operator;
mod product;
mod qr;
mod select;
mod svd;
mod truncated;
pub mod vector;

pub(crate) use cholesky::CholeskyBatch;
pub use cholesky::{cholesky, cholesky_solve, solve_upper, solve_upper_transposed};
pub use operator::{Identity, Operator};
pub use product::{gemm, gram, multiply};
pub use qr::{qr, qr_need};
pub use select::{keep_top_rows, select_top};
pub use svd::{svd, svd_need};
pub use truncated::{
    Truncation, subspace_step, subspace_step_need, truncated_svd, truncated_svd_need,
};
