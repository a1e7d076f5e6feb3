//! The sizes and settings of the gradient loop.

use super::{Penalty, balance_need};
use crate::error::{check_parameter, check_range};
use crate::workspace::{const_max, layout};
use crate::{Mat, MatMut, Need, Real, Result};

/// The sizes of U (`rows` × `rank`) and V (`cols` × `rank`).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Shape {
    /// The rows of U Vᵀ.
    pub rows: usize,
    /// The columns of U Vᵀ.
    pub cols: usize,
    /// The columns of each factor, r.
    pub rank: usize,
}

layout! {
    pub(super) struct Buffers(shape: Shape) {
        point: reals(shape.entry_count()),
        gradient: reals(shape.entry_count()),
        trial: reals(shape.entry_count()),
        trial_gradient: reals(shape.entry_count()),
        scratch: workspace(
            Need::reals(const_max(shape.rows, shape.cols))
                .max(Need::reals(shape.rank).plus(balance_need(shape.rank))),
        ),
    }
}

impl Shape {
    /// The workspace of a [`Descent`](super::Descent): about four copies of the factors.
    pub const fn need(self) -> Need {
        Buffers::<f32>::need(self)
    }

    const fn entry_count(self) -> usize {
        self.rows.saturating_add(self.cols).saturating_mul(self.rank)
    }

    /// Z = [U; V] as its two factors.
    pub(super) fn split<T: Real>(self, stacked: &mut [T]) -> [MatMut<'_, T>; 2] {
        let (left, right) = stacked.split_at_mut_checked(self.rows * self.rank).unwrap_or_default();
        [(left, self.rows), (right, self.cols)]
            .map(|(factor, rows)| MatMut::new(factor, rows, self.rank).unwrap_or_default())
    }

    pub(super) fn view<T: Real>(self, stacked: &[T]) -> [Mat<'_, T>; 2] {
        let (left, right) = stacked.split_at_checked(self.rows * self.rank).unwrap_or_default();
        [(left, self.rows), (right, self.cols)]
            .map(|(factor, rows)| Mat::new(factor, rows, self.rank).unwrap_or_default())
    }
}

/// How the step size η is chosen.
#[derive(Clone, Copy, Debug, PartialEq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub enum Step<T> {
    /// The Barzilai–Borwein step, with backtracking whenever the objective would increase. Rows
    /// outside the support take a step of at most 2/L, since longer ones select rows that fit noise.
    Derived,
    /// A constant. If the objective would increase, the solver has [stalled](crate::Status::Stalled).
    Fixed(T),
}

/// The penalty, constraints and stopping rules of a [`Descent`](super::Descent).
#[derive(Clone, Copy, Debug, PartialEq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Settings<T> {
    /// The term that is added to the loss.
    pub penalty: Penalty<T>,
    /// The rows of U that each step keeps, s₁. `None` keeps all.
    pub active_rows: Option<usize>,
    /// The rows of V that each step keeps, s₂. `None` keeps all.
    pub active_cols: Option<usize>,
    /// The step size.
    pub step: Step<T>,
    /// Stop once a step of size 1/L, with L = curvature·‖Z‖² + λ, would change the support's rows
    /// by less than this fraction of ‖Z‖. Values below 4ε are raised to it.
    pub tolerance: T,
    /// Also stop, once that change is under 0.03%, if the last third of the steps (at least ten) has
    /// lowered the objective by less than this fraction. Zero disables this rule.
    pub objective_rel_tolerance: T,
    /// The limit on evaluations of the loss.
    pub max_iterations: usize,
}

impl<T: Real> Default for Settings<T> {
    fn default() -> Self {
        Self {
            penalty: Penalty::Balance,
            active_rows: None,
            active_cols: None,
            step: Step::Derived,
            tolerance: T::from_f64(1e-10),
            objective_rel_tolerance: T::ZERO,
            max_iterations: 10_000,
        }
    }
}

impl<T: Real> Settings<T> {
    pub(super) fn check(&self, shape: Shape) -> Result<()> {
        let Self { tolerance, objective_rel_tolerance: decrease, .. } = *self;
        self.penalty.check()?;
        check_range("active_rows", self.active_rows.unwrap_or(0), 0, shape.rows)?;
        check_range("active_cols", self.active_cols.unwrap_or(0), 0, shape.cols)?;
        check_parameter("tolerance", tolerance, tolerance >= T::ZERO, "zero or more")?;
        check_parameter("objective_rel_tolerance", decrease, decrease >= T::ZERO, "zero or more")?;
        if let Step::Fixed(size) = self.step {
            check_parameter("Step::Fixed", size, size > T::ZERO, "positive")?;
        }
        check_range("max_iterations", self.max_iterations, 1, usize::MAX)
    }

    /// For U and for V, the rows to keep if that is not all of them.
    pub(super) fn support_sizes(&self, shape: Shape) -> [Option<usize>; 2] {
        [
            self.active_rows.filter(|&count| count < shape.rows),
            self.active_cols.filter(|&count| count < shape.cols),
        ]
    }
}
