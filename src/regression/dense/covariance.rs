//! Noise that the responses share: Σ = D + ΛΛᵀ, a factor model.
//!
//! The residual E of a least-squares fit has EᵀE = YᵀY − WᵀW, where W = R⁻ᵀX_SᵀY. A factor is an
//! eigenvector of its correlation matrix whose eigenvalue exceeds the largest that independent
//! noise gives, (1 + √(k / dof))² (Johnstone, 2001). Shrinking Y along each factor whitens the
//! noise, which turns the pursuit into canonical correlation analysis.

use crate::kernel::vector::{add_scaled_on, dot_on, scale_on};
use crate::kernel::{Simd, SimdKernel, dispatch_noinline};
use crate::linalg::vector::{copy, dot, norm, scale};
use crate::regression::columns::{column_squares, reciprocal};
use crate::workspace::layout;
use crate::{Mat, MatMut, Real, Result, Workspace};

/// The margin for the fluctuation of the largest eigenvalue. A smaller factor biases no test much.
const EIGENVALUE_MARGIN: f64 = 1.25;
const MAX_FACTORS: usize = 16;
/// The power iterations that detect a factor, and those that determine one to remove.
const DETECTION_ITERATIONS: usize = 2;
const WHITENING_ITERATIONS: usize = 8;
/// Whitening leaves this fraction of the noise variance, so that linearly dependent responses do
/// not amplify rounding errors.
const MIN_REMAINING_VARIANCE: f64 = 1e-3;
/// An RSS below this many ε times the response's sum of squares is mostly cancellation error.
const MIN_RSS_RATIO: f64 = 1024.0;

/// The factors that whitening removed.
#[derive(Clone, Copy, Default)]
pub(crate) struct NoiseFactors<T> {
    pub count: usize,
    /// The variance of the strongest, in units of one response's noise variance.
    pub max_eigenvalue: T,
}

layout! {
    pub(super) struct Whitener(responses: usize) {
        /// 1 / √RSS of each response, or 0 if it has no noise.
        weights: reals(responses),
        /// An eigenvector times `weights`, and its product with EᵀE.
        direction: reals(responses),
        product: reals(responses),
    }
}

impl<'a, T: Real> Whitener<'a, T> {
    /// Views `memory` for this many responses.
    #[inline(always)]
    pub fn new(memory: &'a mut [T], responses: usize) -> Result<Self> {
        Self::partition(responses, Workspace::new(memory, &mut []))
    }

    /// Whether the columns of `residual` share a factor.
    pub fn detect_factor(&mut self, residual: Mat<'_, T>, dof: usize) -> bool {
        self.find_factor(&residual, &residual.row_block(0..0), dof, DETECTION_ITERATIONS).is_some()
    }

    /// Applies the same whitening to `y` and `w`. The transform has determinant 1, so that
    /// Σ ln RSSⱼ is comparable between fits.
    #[inline(never)]
    pub fn whiten(
        &mut self,
        y: &mut MatMut<'_, T>,
        w: &mut MatMut<'_, T>,
        dof: usize,
    ) -> NoiseFactors<T> {
        let (mut remaining, mut factors) = (T::ONE, NoiseFactors::default());
        for _ in 0..MAX_FACTORS {
            let floor = T::from_f64(MIN_REMAINING_VARIANCE) / remaining;
            let factor = self.find_factor(&y.view(), &w.view(), dof, WHITENING_ITERATIONS);
            let Some((eigenvalue, count)) = factor.filter(|_| floor < T::from_f64(0.5)) else {
                break;
            };
            factors.count += 1;
            factors.max_eigenvalue = eigenvalue.max(factors.max_eigenvalue);
            let mean_of_others = ((count - eigenvalue) / (count - T::ONE)).max(floor);
            remaining *= mean_of_others;
            let shrinkage = (mean_of_others / eigenvalue).sqrt();
            let entries = self.product.iter_mut().zip(&*self.direction).zip(&*self.weights);
            for ((loading, &direction), &weight) in entries {
                *loading = (shrinkage - T::ONE) * direction * reciprocal(weight.squared());
            }
            let gain = (-shrinkage.ln() / T::from_usize(y.cols())).exp();
            let (direction, loadings) = (&*self.direction, &*self.product);
            dispatch_noinline(RankOneUpdate { gain, a: y.view_mut(), direction, loadings });
            dispatch_noinline(RankOneUpdate { gain, a: w.view_mut(), direction, loadings });
        }
        factors
    }

    /// If the leading eigenvalue is significant, returns it and the number of noisy responses.
    #[inline(never)]
    fn find_factor(
        &mut self,
        y: &Mat<'_, T>,
        w: &Mat<'_, T>,
        dof: usize,
        iterations: usize,
    ) -> Option<(T, T)> {
        let count = self.update_weights(y, w);
        if count < T::from_f64(2.0) || dof < 3 {
            return None;
        }
        // The largest row is a start that depends neither on the order nor on the signs.
        let norms = y.iter_rows().map(|row| (dot(row, row), row));
        copy(norms.reduce(|max, next| if next.0 > max.0 { next } else { max })?.1, self.product);
        let mut eigenvalue = T::ZERO;
        for _ in 0..iterations {
            let weights = &*self.weights;
            self.product.iter_mut().zip(weights).for_each(|(entry, &weight)| *entry *= weight);
            scale(reciprocal(norm(self.product)), self.product);
            for ((direction, &entry), &weight) in
                self.direction.iter_mut().zip(&*self.product).zip(weights)
            {
                *direction = entry * weight;
            }
            self.product.fill(T::ZERO);
            for (sign, a) in [(T::ONE, y), (-T::ONE, w)] {
                dispatch_noinline(GramProduct {
                    sign,
                    a,
                    direction: self.direction,
                    product: self.product,
                });
            }
            eigenvalue = dot(self.direction, self.product);
        }
        let edge = (T::ONE + (count / T::from_usize(dof)).sqrt()).squared();
        (eigenvalue > T::from_f64(EIGENVALUE_MARGIN) * edge).then_some((eigenvalue, count))
    }

    /// Returns the number of nonzero weights.
    #[inline(never)]
    fn update_weights(&mut self, y: &Mat<'_, T>, w: &Mat<'_, T>) -> T {
        column_squares(*y, self.weights);
        column_squares(*w, self.product);
        for (weight, &explained) in self.weights.iter_mut().zip(&*self.product) {
            let rss = *weight - explained;
            let is_noisy = rss > T::from_f64(MIN_RSS_RATIO) * T::EPSILON * weight.max(T::EPSILON);
            *weight = if is_noisy { T::ONE / rss.sqrt() } else { T::ZERO };
        }
        T::from_usize(self.weights.iter().filter(|&&weight| weight > T::ZERO).count())
    }
}

/// `product` += `sign` · aᵀa · `direction`, in one pass over a.
struct GramProduct<'a, T> {
    sign: T,
    a: &'a Mat<'a, T>,
    direction: &'a [T],
    product: &'a mut [T],
}

impl<T: Real> SimdKernel<T> for GramProduct<'_, T> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd<T>>(self, simd: S) {
        for row in self.a.iter_rows() {
            add_scaled_on(simd, self.sign * dot_on(simd, row, self.direction), row, self.product);
        }
    }
}

/// a = `gain` · a (I + `direction` · `loadings`ᵀ).
struct RankOneUpdate<'a, T> {
    gain: T,
    a: MatMut<'a, T>,
    direction: &'a [T],
    loadings: &'a [T],
}

impl<T: Real> SimdKernel<T> for RankOneUpdate<'_, T> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd<T>>(mut self, simd: S) {
        for row in self.a.iter_rows_mut() {
            add_scaled_on(simd, dot_on(simd, row, self.direction), self.loadings, row);
            scale_on(simd, self.gain, row);
        }
    }
}
