//! The rank, the selected responses and V, by subspace iteration on W with hard thresholding of
//! the rows of V (Ma, 2013).

use super::thresholds::{Criterion, count_significant_values};
use crate::linalg::vector::{dot, head, head_mut};
use crate::linalg::{multiply, qr, qr_need, select_top, svd, svd_need};
use crate::regression::bounds::Bounds;
use crate::regression::estimate::Estimate;
use crate::workspace::{const_min, layout};
use crate::{Mat, MatMut, Need, Real, Result, Workspace};

/// The iteration limit. Slower convergence means singular values too close for their order to matter.
const MAX_ITERATIONS: usize = 12;
/// The iteration stops when the explained sum of squares gains at most this many noise variances.
const GAIN_TOLERANCE: f64 = 0.05;

/// The parameters of the tests in one fit.
pub(super) struct TestSettings<T> {
    /// The residual degrees of freedom of each response.
    pub dof: T,
    pub false_discovery_rate: T,
    pub has_candidates: bool,
    /// Whether predictors were screened in the directions being tested.
    pub has_selection_bias: bool,
    /// See [`Design::is_whitened`](crate::regression::design::Design::is_whitened).
    pub is_whitened: bool,
    /// A rank that an earlier fit has tested. Its singular values are not tested or shrunk again.
    pub known_rank: Option<usize>,
}

layout! {
    struct Buffers(rows: usize, responses: usize, width: usize) {
        left: matrix(rows, width),
        right: matrix(responses, width),
        values: reals(width),
        scratch: workspace(
            qr_need(rows, width).max(svd_need(responses, width)).max(Need::reals(responses))
        ),
    }
}

pub(super) const fn need(bounds: &Bounds, rows: usize) -> Need {
    Buffers::<f32>::need(rows, bounds.responses, const_min(bounds.rank, rows))
}

/// Writes an orthonormal V that is zero outside the selected responses. The rank is at least 1.
pub(super) fn choose<T: Real>(
    bounds: &Bounds,
    whitened: Mat<'_, T>,
    tests: &TestSettings<T>,
    estimate: &mut Estimate<'_, T>,
    mut scratch: Workspace<'_, T>,
) -> Result<()> {
    let max_width = bounds.rank.min(whitened.rows());
    // The subspace grows only while the rank fills it, so a loose `max_rank` costs no time.
    let mut width = (estimate.rank + estimate.rank / 4 + 2).max(16);
    for _ in 0..usize::BITS {
        width = if 3 * width > 2 * max_width { max_width } else { width };
        iterate_subspace(bounds, whitened, tests, width, estimate, scratch.reborrow())?;
        if estimate.rank < width || width == max_width {
            break;
        }
        width *= 3;
    }
    Ok(())
}

#[inline(never)]
fn iterate_subspace<T: Real>(
    bounds: &Bounds,
    whitened: Mat<'_, T>,
    tests: &TestSettings<T>,
    width: usize,
    estimate: &mut Estimate<'_, T>,
    scratch: Workspace<'_, T>,
) -> Result<()> {
    let (rows, responses) = whitened.shape();
    let Buffers { mut left, mut right, values, mut scratch } =
        Buffers::partition(rows, responses, width, scratch)?;
    let mut v = estimate.factors.v.col_block_mut(0..width);
    left.fill(T::ZERO);
    (0..rows).zip((0..width).cycle()).for_each(|(row, col)| left.set(row, col, T::ONE));
    multiply(whitened.t(), &left, v.view_mut())?;
    // The top s of p standard normal variables have a mean square near 1 + 2 ln(p / s).
    let bias = T::from_f64(2.0) * (T::from_usize(bounds.predictors) / T::from_usize(rows)).ln();
    let inflation = if tests.has_selection_bias { T::ONE + bias } else { T::ONE };

    let max_cols = if tests.is_whitened { responses } else { bounds.cols };
    let (mut rank, mut cols, mut explained) = (width, responses, T::ZERO);
    for iteration in 0..if tests.has_candidates { 2 } else { MAX_ITERATIONS } {
        multiply(whitened, &v, left.view_mut())?;
        qr(left.view_mut(), None, scratch.reborrow())?;
        multiply(whitened.t(), &left, right.view_mut())?;
        let (previous_sizes, previous_explained) = ((rank, cols), explained);
        // The first iteration has no rank to test with, and only enforces `max_cols`.
        let test = (iteration > 0 && !tests.is_whitened).then_some(tests);
        let scores = scratch.reborrow().reals(responses);
        cols = count_responses(right.view().col_block(0..rank), test, scores).min(max_cols);
        let selected = head_mut(estimate.factors.cols, cols);
        select_top(scores, selected)?;
        zero_other_rows(selected, &mut right);
        svd(&right, Some(v.view_mut()), values, None, scratch.reborrow())?;
        zero_other_rows(selected, &mut v);
        rank = match tests.known_rank {
            Some(rank) => rank.min(width).min(cols),
            None => count_significant_values(values, (rows, cols), inflation).max(1),
        };
        explained = dot(head(values, rank), head(values, rank));
        let is_exact = width == rows.min(responses) && cols == responses;
        let tolerance = T::from_f64(GAIN_TOLERANCE) + T::from_f64(8.0) * T::EPSILON * explained;
        let has_converged = is_exact || explained - previous_explained <= tolerance;
        if iteration > 0 && (rank, cols) == previous_sizes && has_converged {
            break;
        }
    }
    (estimate.rank, estimate.cols) = (rank, cols);
    Ok(())
}

/// Projects the columns of `whitened` on those of R U, the estimate's scores in the basis X_S R⁻¹.
#[inline(never)]
pub(super) fn project_on_scores<T: Real>(
    factor: Mat<'_, T>,
    estimate: &Estimate<'_, T>,
    whitened: MatMut<'_, T>,
    scratch: Workspace<'_, T>,
) -> Result<()> {
    let Buffers { mut left, mut right, scratch, .. } =
        Buffers::partition(whitened.rows(), whitened.cols(), estimate.rank, scratch)?;
    multiply(factor, estimate.u(), left.view_mut())?;
    qr(left.view_mut(), None, scratch)?;
    multiply(whitened.t(), &left, right.view_mut())?;
    multiply(&left, right.t(), whitened)
}

/// Writes each response's explained sum of squares, and counts the significant ones.
fn count_responses<T: Real>(
    loadings: Mat<'_, T>,
    tests: Option<&TestSettings<T>>,
    scores: &mut [T],
) -> usize {
    scores.iter_mut().zip(loadings.iter_rows()).for_each(|(score, row)| *score = dot(row, row));
    let (total, rank) = loadings.shape();
    let Some(&TestSettings { dof, false_discovery_rate, has_candidates, .. }) = tests else {
        return total;
    };
    let criterion = Criterion { numerator_dof: rank, dof, total, false_discovery_rate };
    // The critical value rises as the count falls, so this step-up procedure is monotone.
    let mut count = total;
    for _ in 0..total {
        let critical_value = criterion.critical_value(count);
        let significant = scores.iter().filter(|&&score| score >= critical_value).count();
        if significant >= count {
            break;
        }
        count = significant;
    }
    count.max(if has_candidates { rank } else { 1 })
}

fn zero_other_rows<T: Real>(selected: &[u32], a: &mut MatMut<'_, T>) {
    let mut selected = selected.iter().peekable();
    for (row, values) in a.iter_rows_mut().enumerate() {
        if selected.next_if(|&&next| next as usize == row).is_none() {
            values.fill(T::ZERO);
        }
    }
}
