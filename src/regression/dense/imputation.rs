//! Missing values in Y, by the missing-plot technique (Yates, 1933).
//!
//! For a linear fit Ŷ = H Y, imputing the fixed point f = (H y)ₘ on the missing cells m gives each
//! response exactly the fit to its observed samples. The system (I − H)ₘₘ f = Hₘₒ yₒ is positive
//! definite, with a condition number set by the missing fraction and not by X. Conjugate gradients
//! solve it for all responses at once, warm-started from the last solution.

use crate::linalg::cholesky_solve;
use crate::linalg::vector::{add_scaled, at, copy, dot, head_mut, scale, set, sum};
use crate::workspace::layout;
use crate::{Mat, MatMut, Real, Result, Workspace};

const MAX_ITERATIONS: usize = 40;
/// The tolerance on the squared residual: relative to its initial value, plus relative to the
/// noise variance.
const REL_TOLERANCE: f64 = 1e-8;
const NOISE_TOLERANCE: f64 = 0.01;
/// A Rayleigh quotient below this marks a null direction: the response has too few observations.
const MIN_CURVATURE: f64 = 1e-4;

/// The hat matrix H from responses to their fitted values, apart from the intercept: X (RᵀR)⁻¹ Xᵀ, or
/// without `x` the dual form I − λ (RᵀR)⁻¹, where RᵀR is a kernel matrix plus λ I.
pub(crate) struct Smoother<'a, T> {
    pub x: Option<Mat<'a, T>>,
    pub factor: Mat<'a, T>,
    pub penalty: T,
}

impl<T: Real> Smoother<'_, T> {
    /// The right-hand sides for the rows of `y`, as the columns of `scratch`.
    #[inline(never)]
    fn compute_rhs(&self, y: &MatMut<'_, T>, scratch: &mut MatMut<'_, T>) {
        let y = y.view().block(0..y.rows(), 0..self.sample_count()).t();
        match self.x {
            Some(x) => T::gemm(T::ONE, &x.t(), &y, T::ZERO, scratch),
            None => T::copy_scaled(scratch, &y, T::ONE),
        }
    }

    /// (I − H) of each row of `y`, from the solutions in `scratch`.
    #[inline(never)]
    fn compute_residual(&self, y: &MatMut<'_, T>, scratch: &MatMut<'_, T>, to: &mut MatMut<'_, T>) {
        let to = &mut to.block_mut(0..y.rows(), 0..self.sample_count());
        let Some(x) = self.x else { return T::copy_scaled(to, &scratch.t(), self.penalty) };
        T::copy_scaled(to, &y.view().block(0..y.rows(), 0..x.rows()).into(), T::ONE);
        T::gemm(-T::ONE, &scratch.t(), &x.t(), T::ONE, to);
    }

    fn sample_count(&self) -> usize {
        self.x.unwrap_or(self.factor).rows()
    }
}

layout! {
    /// One row for each response.
    pub(super) struct Imputation(samples: usize, responses: usize) {
        /// 1 at a missing value, and 0 elsewhere.
        mask: matrix(responses, samples),
        residual: matrix(responses, samples),
        direction: matrix(responses, samples),
        product: matrix(responses, samples),
        /// The squared residual at which each response converges; infinite once it has.
        tolerances: reals(responses),
    }
}

impl<'a, T: Real> Imputation<'a, T> {
    /// Views `memory` for a Y of this shape. It fails if `memory` is empty.
    #[inline(always)]
    pub fn new(memory: &'a mut [T], (samples, responses): (usize, usize)) -> Result<Self> {
        Self::partition(samples, responses, Workspace::new(memory, &mut []))
    }

    /// Records the NaN entries of `y`.
    pub fn find_missing(&mut self, y: &MatMut<'_, T>) {
        T::copy_scaled(&mut self.mask, &y.t(), T::ONE);
        for mask in self.mask.iter_rows_mut() {
            mask.iter_mut().for_each(|cell| *cell = if cell.is_nan() { T::ONE } else { T::ZERO });
        }
    }

    /// Iterates the imputed values of the training samples `y` to the fixed point. `scratch` has a
    /// row for each of the factor's, and a column for each response.
    pub fn solve(
        &mut self,
        smoother: &Smoother<'_, T>,
        intercept: bool,
        y: &mut MatMut<'_, T>,
        scratch: &mut MatMut<'_, T>,
    ) -> Result<()> {
        self.start(y);
        for iteration in 0..=MAX_ITERATIONS {
            smoother.compute_rhs(&self.direction, scratch);
            cholesky_solve(smoother.factor, scratch.view_mut())?;
            smoother.compute_residual(&self.direction, scratch, &mut self.product);
            if self.iterate(y, intercept, iteration == 0) {
                break;
            }
        }
        Ok(())
    }

    #[inline(never)]
    fn start(&mut self, y: &MatMut<'_, T>) {
        T::copy_scaled(&mut self.direction.block_mut(0..y.cols(), 0..y.rows()), &y.t(), T::ONE);
        self.tolerances.fill(T::ZERO);
    }

    /// One step of conjugate gradients for each response, or if `first`, when the direction
    /// is y itself, the initial residual. Returns whether all have converged.
    #[inline(never)]
    fn iterate(&mut self, y: &mut MatMut<'_, T>, intercept: bool, first: bool) -> bool {
        let (samples, count) = (y.rows(), T::from_usize(y.rows()));
        for (col, tolerance) in self.tolerances.iter_mut().enumerate().filter(|x| x.1.is_finite()) {
            let [residual, direction, product] =
                [&mut self.residual, &mut self.direction, &mut self.product]
                    .map(|part| head_mut(part.row_mut(col), samples));
            let mean = if intercept { sum(direction) / count } else { T::ZERO };
            let noise = if first { dot(product, product) / count - mean * mean } else { T::ZERO };
            let cells = product.iter_mut().zip(self.mask.row(col));
            cells.for_each(|(entry, &mask)| *entry = mask * (*entry - mean));

            let before = if first { dot(product, product) } else { dot(residual, residual) };
            let mut after = before;
            if first {
                let rounding = (T::from_f64(8.0) * T::EPSILON).squared() * count;
                let noise = (noise - before / count).max(T::ZERO);
                *tolerance = T::from_f64(NOISE_TOLERANCE) * noise
                    + T::from_f64(REL_TOLERANCE) * before
                    + rounding;
                copy(product, residual);
                direction.fill(T::ZERO);
            } else {
                let curvature = dot(direction, product);
                after = T::ZERO;
                if curvature > T::from_f64(MIN_CURVATURE) * before {
                    let step = before / curvature;
                    let cells = y.iter_rows_mut().zip(direction.iter());
                    cells.for_each(|(y, &change)| set(y, col, at(y, col) - step * change));
                    add_scaled(-step, product, residual);
                    after = dot(residual, residual);
                }
            }
            if after > *tolerance {
                scale(after / before, direction);
                add_scaled(T::ONE, residual, direction);
            } else {
                *tolerance = T::INFINITY;
            }
        }
        self.tolerances.iter().all(|tolerance| !tolerance.is_finite())
    }
}
