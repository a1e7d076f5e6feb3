//! Low-rank, two-way sparse regression: Y ≈ X U Vᵀ, with few nonzero rows in U and in V.
//!
//! [`Regression`] is the default solver, and gives a [`Model`]. The submodules hold the published
//! algorithm (Yu, Gupta and Kolar, 2020), reference estimators, sparse SVD and demixing.

pub mod demix;
pub mod gdt;
pub mod reference;
pub mod sparse_svd;

pub(crate) mod bounds;
pub(crate) mod columns;
mod dense;
pub(crate) mod design;
pub(crate) mod estimate;
mod intervals;
mod model;
mod noise;
pub(crate) mod pursuit;
mod settings;
mod shrinkage;
mod solver;
mod storage;
pub(crate) mod uncertainty;

pub use model::Model;
pub use settings::{RankRule, Report, Settings, Shape, SparsityRule};
pub use solver::Regression;
pub use uncertainty::Uncertainty;
