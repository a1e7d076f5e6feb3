//! The stopping rule for a quantity that no longer decreases.

use crate::Real;

/// Detects a window of iterations over which the running minimum m of a quantity decreases by
/// less than a relative tolerance: m(start) − m(end) < `rel_tolerance` · m(end).
#[derive(Clone, Copy)]
pub(crate) struct Plateau<T> {
    min_window_length: usize,
    window_end: usize,
    minimum_at_start: T,
    minimum: T,
    is_eligible: bool,
}

impl<T: Real> Plateau<T> {
    /// A rule whose first window starts at iteration 0, where the quantity is `value`.
    pub(crate) fn new(min_window_length: usize, value: T) -> Self {
        Self {
            min_window_length,
            window_end: min_window_length,
            minimum_at_start: value,
            minimum: value,
            is_eligible: false,
        }
    }

    /// Records `value`, and returns whether a window ends here as a plateau. A window counts only
    /// if `is_eligible` held at one of its iterations.
    ///
    /// A window lasts half of the iterations before it, so that slow linear convergence is not
    /// mistaken for a plateau.
    pub(crate) fn update(
        &mut self,
        iteration: usize,
        value: T,
        is_eligible: bool,
        rel_tolerance: T,
    ) -> bool {
        self.minimum = value.min(self.minimum);
        self.is_eligible |= is_eligible;
        if iteration < self.window_end {
            return false;
        }
        let decrease = self.minimum_at_start - self.minimum;
        let is_plateau = self.is_eligible && decrease < rel_tolerance * self.minimum;
        self.window_end = iteration.saturating_add((iteration / 2).max(self.min_window_length));
        (self.minimum_at_start, self.is_eligible) = (self.minimum, false);
        is_plateau
    }
}

#[cfg(test)]
mod tests {
    use super::Plateau;

    fn find_plateau(value: impl Fn(i32) -> f64, is_eligible: bool) -> Option<i32> {
        let mut plateau = Plateau::new(10, value(0));
        (1..500).find(|&i| plateau.update(i as usize, value(i), is_eligible, 0.01))
    }

    #[test]
    fn only_an_eligible_window_without_decrease_is_a_plateau() {
        let floored = |iteration| 0.5f64.powi(iteration).max(1e-5);
        assert_eq!(find_plateau(floored, true), Some(30));
        assert_eq!(find_plateau(floored, false), None);
        assert_eq!(find_plateau(|iteration| 0.998f64.powi(iteration), true), None);
    }
}
