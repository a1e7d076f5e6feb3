//! Critical values under the null hypothesis of pure noise, in units of the noise variance.

use crate::Real;
use crate::stats::normal_quantile;

/// The false discovery rate (FDR) for effects that are well separated from the noise.
pub(crate) const STRICT_FDR: f32 = 0.001;
/// The FDR while candidates are in the support, and for effects that decay into the noise.
pub(crate) const LENIENT_FDR: f32 = 0.03;
/// The largest significance level: about that of Akaike's criterion for one coefficient.
const MAX_LEVEL: f64 = 0.15;
/// A singular value must exceed the expected largest one of noise by this factor.
const RANK_MARGIN: f64 = 1.1;

/// An F test for one of `total` selections, at a level adapted to control the FDR (Benjamini and
/// Hochberg, 1995). The critical value grows as log(total / selected).
#[derive(Clone, Copy)]
pub(crate) struct Criterion<T> {
    /// The coefficients that one selection adds.
    pub numerator_dof: usize,
    /// The degrees of freedom of the noise estimate.
    pub dof: T,
    pub total: usize,
    pub false_discovery_rate: T,
}

impl<T: Real> Criterion<T> {
    /// The decrease in RSS that each of `selected` selections must exceed.
    #[inline(never)]
    pub fn critical_value(&self, selected: usize) -> T {
        let rejected = self.total.saturating_sub(selected) + 1;
        let odds = T::from_usize(selected.max(1)) / T::from_usize(rejected);
        let level = self.false_discovery_rate * odds * odds.max(T::ONE);
        let z = normal_quantile(level.min(T::from_f64(MAX_LEVEL)));
        // The χ² quantile of Wilson and Hilferty (1931), then Bartlett's correction for finite dof.
        let count = T::from_usize(self.numerator_dof.max(1));
        let variance = T::from_f64(2.0 / 9.0) / count;
        let root = T::ONE - variance + z * variance.sqrt();
        let chi_squared = count * root * root * root;
        let exponent = chi_squared / (self.dof + T::from_f64(0.5) * count - T::ONE).max(T::ONE);
        if exponent < T::from_f64(0.01) {
            return self.dof * exponent;
        }
        self.dof * (exponent.min(T::from_f64(40.0)).exp() - T::ONE)
    }
}

/// The number of leading singular values with dᵢ > 1.1 (√(`inflation` (rows − i)) + √(cols − i)).
///
/// Bunea, She and Wegkamp (2011) use one threshold, a multiple of √rows + √cols, on all predictors
/// with one noise variance. Here the fit is on the selected predictors, each response has its own
/// variance, the threshold falls with i, and `inflation` corrects for selection bias.
pub(super) fn count_significant_values<T: Real>(
    values: &[T],
    (rows, cols): (usize, usize),
    inflation: T,
) -> usize {
    let edge = |i| (T::from_usize(rows - i) * inflation).sqrt() + T::from_usize(cols - i).sqrt();
    let indexed = (0..rows.min(cols)).zip(values);
    indexed.take_while(|&(i, &value)| value > T::from_f64(RANK_MARGIN) * edge(i)).count()
}

/// The Frobenius-optimal factor for a singular value of a `rows` × `cols` matrix with unit noise
/// (Gavish and Donoho, 2017). It is at least ½, since the value has passed the rank test.
pub(super) fn compute_shrinkage<T: Real>(squared_value: T, rows: usize, cols: usize) -> T {
    let [rows, cols] = [rows, cols].map(|size| T::from_usize(size) / squared_value);
    let square = (T::ONE - rows - cols).max(T::ZERO).squared() - T::from_f64(4.0) * rows * cols;
    square.max(T::from_f64(0.25)).sqrt()
}
