//! The interface of the iterative solvers.

use crate::Result;

/// The state of a solver. Every status but `Running` is final and leaves the best iterate in place.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub enum Status {
    /// More steps are needed.
    Running,
    /// The tolerance is met.
    Converged,
    /// The iteration limit was reached before the tolerance was met.
    IterationLimit,
    /// No step improves the fit, though the tolerance is not met.
    Stalled,
}

impl Status {
    /// The status in snake case, as it appears in reports.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Running => "running",
            Self::Converged => "converged",
            Self::IterationLimit => "iteration_limit",
            Self::Stalled => "stalled",
        }
    }
}

/// A fit that advances in bounded steps, so that firmware can run it between frames.
pub trait Solver {
    /// Does a bounded amount of work, initialisation included. Once the status is final, further
    /// calls return it again and change nothing.
    ///
    /// # Errors
    /// If the data are invalid.
    fn step(&mut self) -> Result<Status>;

    /// The number of completed iterations.
    fn iterations(&self) -> usize;

    /// Steps until the status is final, which the solver's iteration limit guarantees.
    ///
    /// # Errors
    /// As for [`step`](Self::step).
    fn solve(&mut self) -> Result<Status> {
        loop {
            let result = self.step();
            if !matches!(result, Ok(Status::Running)) {
                return result;
            }
        }
    }
}
