//! The angles of Jacobi rotations, and the stopping rule.

use crate::Real;
use crate::kernel::vector::max_lane;
use crate::kernel::{Simd, prevent_unroll};
use crate::linalg::householder::negligible_norm;

/// Convergence is quadratic, and after pivoted QR it takes from three to ten sweeps.
pub(super) const MAX_SWEEPS: usize = 40;

/// The squared norm below which a row's products would underflow.
#[inline(always)]
pub(super) fn min_squared_norm<T: Real>() -> T {
    negligible_norm::<T>().squared() / T::from_f64(16.0)
}

/// Whether angles are approximate: on Arm cores without a floating-point unit. Each rotation stays
/// orthogonal and each sweep recomputes the norms, so accuracy is unaffected.
#[cfg(feature = "micromath")]
const IS_APPROXIMATE: bool =
    cfg!(all(target_arch = "arm", target_os = "none", target_abi = "eabi"));

/// The square root of `radius_squared` = `half`² + `product_squared`, within 7%. The error vanishes
/// with the angle, which keeps convergence quadratic.
#[cfg(feature = "micromath")]
#[inline(always)]
fn approximate_radius(half: f32, product_squared: f32, radius_squared: f32) -> f32 {
    /// What a factor of 32 adds to the bits of a positive number.
    const EXPONENT_OFFSET: u32 = 5 << 23;
    if product_squared.to_bits().wrapping_add(EXPONENT_OFFSET) < radius_squared.to_bits() {
        half.abs()
    } else {
        micromath::F32(radius_squared).sqrt().0
    }
}

/// One rotation in each lane.
pub(super) struct Rotation<V> {
    pub cosine: V,
    pub sine: V,
    /// The squared norm that moves from the second row to the first.
    pub shift: V,
    /// A bit mask of the lanes with a nonzero angle.
    pub active: u32,
}

/// One pass over all pairs of rows.
pub(super) struct Sweep<T, S: Simd<T>> {
    /// The squared cosine below which two rows count as orthogonal.
    tolerance: T,
    /// The largest squared cosine between two rows so far.
    cosine: S::Vector,
    /// The largest squared sine of a rotation so far.
    sine: S::Vector,
}

impl<T: Real, S: Simd<T>> Sweep<T, S> {
    #[inline(always)]
    pub(super) fn new(simd: S, size: usize) -> Self {
        let tolerance = T::EPSILON.squared() * T::from_usize(size);
        Self { tolerance, cosine: simd.zero(), sine: simd.zero() }
    }

    /// For rows with this inner product and these squared norms; `None` if all are orthogonal.
    #[inline(always)]
    pub(super) fn compute_rotation(
        &mut self,
        simd: S,
        product: S::Vector,
        first: S::Vector,
        second: S::Vector,
    ) -> Option<Rotation<S::Vector>> {
        let (zero, one) = (simd.zero(), simd.splat(T::ONE));
        let (product_squared, norm_product) =
            (simd.mul(product, product), simd.abs(simd.mul(first, second)));
        let threshold = simd.mul(simd.splat(self.tolerance), norm_product);
        let active = simd.mask_lt(threshold, product_squared);
        if active == 0 {
            return None;
        }
        // The smaller rotation has the tangent `product / denominator`.
        let half = simd.mul(simd.splat(T::from_f64(0.5)), simd.sub(first, second));
        #[allow(clippy::match_single_binding, reason = "the feature adds an arm")]
        let radius = match simd.mul_add(half, half, product_squared) {
            #[cfg(feature = "micromath")]
            squared if IS_APPROXIMATE && size_of::<T>() == size_of::<f32>() => {
                let [half, product_squared, squared] =
                    [half, product_squared, squared].map(|x| simd.sum(x).to_f32());
                simd.splat(T::from_f32(approximate_radius(half, product_squared, squared)))
            }
            squared => simd.sqrt(squared),
        };
        let radius = simd.select_lt(half, zero, simd.sub(zero, radius), radius);
        let denominator = simd.add(half, radius);
        let inverse =
            simd.div(one, simd.sqrt(simd.mul_add(denominator, denominator, product_squared)));
        let inverse = simd.select_lt(half, zero, simd.sub(zero, inverse), inverse);
        let cosine =
            simd.select_lt(threshold, product_squared, simd.mul(denominator, inverse), one);
        let sine = simd.select_lt(threshold, product_squared, simd.mul(product, inverse), zero);
        let shift = simd.mul(simd.mul(sine, sine), simd.add(radius, radius));
        self.sine = simd.max(simd.mul(sine, sine), self.sine);
        if S::LANES > 1 || simd.mask_lt(simd.mul(self.cosine, norm_product), product_squared) != 0 {
            // Prevents LLVM from hoisting the division out of the branch.
            prevent_unroll();
            self.cosine = simd.max(simd.div(product_squared, norm_product), self.cosine);
        }
        Some(Rotation { cosine, sine, shift, active })
    }

    /// A rotation perturbs other pairs by its sine times their cosine, so another sweep would
    /// change nothing once that product is below ε.
    #[inline(always)]
    pub(super) fn has_converged(&self, simd: S) -> bool {
        let (cosine, sine) = (max_lane(simd, self.cosine), max_lane(simd, self.sine));
        cosine * sine.max(cosine) <= T::EPSILON.squared()
    }
}
