//! Matrices in the form U Vᵀ, and gradient descent on the two factors.
//!
//! [`Descent`] is the solver of two published algorithms. With [`Penalty::Balance`] and
//! row thresholding it is GDT; with [`Penalty::Ridge`] and a loss over the observed cells it is
//! gradient descent for completion. Any other smooth [`Loss`] runs through it as well.

mod balance;
mod descent;
mod distance;
mod fista;
mod loss;
mod penalty;
mod settings;

pub use balance::{balance, balance_need};
pub(crate) use balance::{balance_grams, balance_grams_need, transform_rows};
pub use descent::Descent;
pub use distance::{subspace_distance, subspace_distance_need};
pub(crate) use fista::{Fista, ProximalProblem, Trial};
pub use loss::Loss;
pub use penalty::Penalty;
pub use settings::{Settings, Shape, Step};
