//! The accelerated proximal gradient loop: FISTA (Beck and Teboulle, 2009) with adaptive restart
//! (O'Donoghue and Candès, 2015). To minimise f(x) + g(x) with the step size η,
//!
//! ```text
//! xₖ₊₁ = prox_ηg(yₖ − η∇f(yₖ))
//! yₖ₊₁ = xₖ₊₁ + k/(k + 3) · (xₖ₊₁ − xₖ)
//! ```
//!
//! where k counts the steps since the last restart.

use crate::{Real, Result};

/// The outcome of a problem's restart test on a trial point.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Trial {
    /// Accept the trial point and extrapolate from it.
    Accept,
    /// Accept the trial point and reset the momentum.
    AcceptAndRestart,
    /// Keep the iterate and reset the momentum.
    Reject,
}

/// A composite problem that stores its own iterate x and extrapolated point y, dense or factored.
pub(crate) trait ProximalProblem<T> {
    /// Computes the trial point prox(y − η∇f(y)) and applies the restart test. y equals x unless
    /// `steps_since_restart` exceeds 1.
    fn compute_trial(&mut self, steps_since_restart: usize) -> Result<Trial>;

    /// With `Some(momentum)`, sets y = trial + `momentum` · (trial − x) and then x = trial. With
    /// `None`, which follows [`Trial::Reject`], sets y = x.
    fn extrapolate(&mut self, momentum: Option<T>) -> Result<()>;
}

/// The momentum schedule.
#[derive(Clone, Copy, Default)]
pub(crate) struct Fista {
    steps_since_restart: usize,
}

impl Fista {
    /// Runs one iteration.
    #[inline(always)]
    pub(crate) fn step<T: Real>(&mut self, problem: &mut impl ProximalProblem<T>) -> Result<Trial> {
        let count = self.steps_since_restart;
        let trial = problem.compute_trial(count)?;
        problem.extrapolate(match trial {
            Trial::Accept => Some(T::from_usize(count) / T::from_usize(count + 3)),
            Trial::AcceptAndRestart => Some(T::ZERO),
            Trial::Reject => None,
        })?;
        self.steps_since_restart = if trial == Trial::Accept { count + 1 } else { 0 };
        Ok(trial)
    }
}
