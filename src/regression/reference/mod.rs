//! The estimators that GDT is compared with. Each minimises ‖Y − XΘ‖²/(2n) plus a penalty.
//!
//! | Penalty | Estimator |
//! |---|---|
//! | λ·rank(Θ), or a given rank | [`reduced_rank`], in closed form |
//! | λ times the nuclear norm | [`Penalised`] with [`Norm::Nuclear`] |
//! | λ times the sum of the rows' norms, ℓ₂,₁ | [`Penalised`] with [`Norm::Rows`] |

mod penalised;
mod reduced;

pub use super::gdt::proximal::Norm;
pub use penalised::{Penalised, Report, Settings, Shape};
pub use reduced::{Rank, reduced_rank, reduced_rank_need};
