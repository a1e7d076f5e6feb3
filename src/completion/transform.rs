//! The map between a column's readings and the scale on which the table is low rank.

use crate::Real;
use crate::domain::wrap;

/// The number of fields of [`ColumnTransform`].
pub(super) const TRANSFORM_FIELD_COUNT: usize = 5;

#[derive(Clone, Copy, PartialEq)]
pub(super) struct ColumnTransform<T> {
    /// The bounds of estimates. If `lower` exceeds `upper`, estimates are NaN.
    pub lower: T,
    pub upper: T,
    /// The period of a circular column, or zero.
    pub period: T,
    /// Positive if logarithms are fitted: the value that replaces readings of zero or less.
    pub log_floor: T,
    /// The smallest residual on the fitted scale that can be an outlier.
    pub min_outlier: T,
}

impl<T: Real> ColumnTransform<T> {
    pub fn identity() -> Self {
        let (lower, upper) = (-T::INFINITY, T::INFINITY);
        Self { lower, upper, period: T::ZERO, log_floor: T::ZERO, min_outlier: T::INFINITY }
    }

    /// The identity if `stored` is empty.
    #[inline(always)]
    pub fn read(stored: &[T]) -> Self {
        match *stored {
            [lower, upper, period, log_floor, min_outlier] => {
                Self { lower, upper, period, log_floor, min_outlier }
            }
            _ => Self::identity(),
        }
    }

    pub fn to_array(self) -> [T; TRANSFORM_FIELD_COUNT] {
        [self.lower, self.upper, self.period, self.log_floor, self.min_outlier]
    }

    pub fn changes_estimates(self) -> bool {
        Self { min_outlier: T::INFINITY, ..self } != Self::identity()
    }

    pub fn is_valid(self) -> bool {
        let is_size = |value: T| value >= T::ZERO && value.is_finite();
        let has_bounds = !self.lower.is_nan() && !self.upper.is_nan();
        has_bounds && is_size(self.period) && is_size(self.log_floor) && self.min_outlier >= T::ZERO
    }

    #[inline(always)]
    pub fn is_logarithmic(self) -> bool {
        self.log_floor > T::ZERO
    }

    #[inline(always)]
    pub fn stays_missing(self) -> bool {
        self.lower > self.upper
    }

    /// A reading on the fitted scale. An angle is unwrapped to within half a period of `center`.
    #[inline]
    pub fn apply(self, reading: T, center: T) -> T {
        if self.is_logarithmic() {
            if reading > T::ZERO { reading } else { self.log_floor }.ln()
        } else if self.period > T::ZERO {
            wrap(reading, center - T::from_f64(0.5) * self.period, self.period)
        } else {
            reading
        }
    }

    /// `reading` − `estimate`, by the shorter arc for angles.
    pub fn subtract(self, reading: T, estimate: T) -> T {
        let unwrapped = Self { log_floor: T::ZERO, ..self }.apply(reading, estimate);
        (unwrapped - estimate).max(-T::MAX).min(T::MAX)
    }

    /// The expected reading, given its mean and its noise variance on the fitted scale.
    #[inline]
    pub fn invert(self, mean: T, noise_variance: T) -> T {
        if self.stays_missing() || mean.is_nan() {
            T::NAN
        } else if self.period > T::ZERO {
            wrap(mean, self.lower, self.period)
        } else if self.is_logarithmic() {
            let expected = (mean + T::from_f64(0.5) * noise_variance).exp();
            expected.min(T::MAX).max(self.lower).min(self.upper)
        } else {
            mean.max(self.lower).min(self.upper)
        }
    }

    /// A standard deviation around `estimate` in the table's units, from one on the fitted scale.
    #[inline]
    pub fn invert_std(self, std_dev: T, estimate: T) -> T {
        if self.stays_missing() {
            T::NAN
        } else if self.is_logarithmic() {
            // The distance to the upper end of the 95% interval, which is the longer side.
            let z = T::from_f64(1.96);
            let ratio = ((z * std_dev).exp() - T::ONE) / z;
            (estimate * ratio.max(std_dev)).min(T::MAX)
        } else {
            std_dev.min(T::MAX)
        }
    }
}
