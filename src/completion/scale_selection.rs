//! Chooses between fitting the readings of a skewed positive table and fitting their logarithms.
//!
//! Both are fitted at low rank, and compared by their mean absolute error in the table's units.

use super::entries::Axis;
use super::posterior::{MIN_RESIDUAL_DOF, Posterior};
use super::scratch::Buffer;
use super::table::Table;
use crate::Real;
use crate::linalg::vector::dot;

/// The logarithms must lower the log error by this much. They can win by less at the cost of a
/// higher squared error, because the absolute error favors the median.
const MIN_LOG_IMPROVEMENT: f64 = 0.1;
/// The linear fit may take this many times the passes of the logarithmic one before they are compared.
const PASS_BUDGET_RATIO: u32 = 3;

#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum ScaleSelection<T> {
    #[default]
    Finished,
    Logarithmic,
    Linear {
        log_score: T,
        deadline: u32,
    },
}

impl<T: Real> ScaleSelection<T> {
    pub fn is_overdue(self, iterations: usize) -> bool {
        matches!(self, Self::Linear { deadline, .. } if iterations >= deadline as usize)
    }

    /// Takes the score of the current fit. Returns whether to restart on the other scale.
    pub fn advance(&mut self, score: T, iterations: usize) -> bool {
        let (next, restart) = match *self {
            Self::Logarithmic => {
                let deadline = (iterations as u32).saturating_mul(PASS_BUDGET_RATIO + 1);
                (Self::Linear { log_score: score, deadline }, true)
            }
            Self::Linear { log_score, .. } => {
                (Self::Finished, log_score < score - T::from_f64(MIN_LOG_IMPROVEMENT))
            }
            Self::Finished => (Self::Finished, false),
        };
        *self = next;
        restart
    }
}

/// The mean over entries of the logarithm of their column's mean absolute error. The errors of
/// fitted entries are inflated as in generalized cross-validation, for `dof` degrees of freedom.
#[inline(never)]
pub(super) fn score_fit<T: Real>(
    dof: T,
    table: &Table<'_, T>,
    posterior: &Posterior<'_, T>,
    mut buffer: Buffer<'_, T>,
) -> T {
    let inflation =
        T::ONE / (T::ONE - dof / table.entry_count()).max(T::from_f64(MIN_RESIDUAL_DOF));
    let ([x, y], mut score, mut total) = (posterior.means(), T::ZERO, T::ZERO);
    for col in (0..table.cols()).filter(|&col| table.column(col).weight > T::ZERO) {
        let (rows, readings, inlier_count) =
            table.entries.read_with_outliers(Axis::Cols, col, &mut buffer);
        let (count, mut error) = (T::from_usize(rows.len()), T::MIN_POSITIVE);
        for (entry, (&row, &reading)) in rows.iter().zip(&*readings).enumerate() {
            let (row, weight) =
                (row as usize, if entry < inlier_count { inflation } else { T::ONE });
            let estimate =
                table.to_estimate(row, col, dot(x.row(row), y.row(col)), posterior.noise_variance);
            error += weight * (estimate - reading).abs() / count;
        }
        (score, total) = (score + count * error.ln(), total + count);
    }
    score / total
}
