//! The centre and the extent of the bulk of a sample, by sigma clipping and a forward search
//! (Hadi and Simonoff, 1993): shrink to a clean subset, then readmit all that it makes plausible.

use crate::regression::columns::vectorised;
use crate::regression::estimate::Units;
use crate::workspace::layout;
use crate::{Mat, Real};

/// The clipping radius in mean absolute deviations: 2σ of a normal sample. It gives a breakdown
/// point of 20% for outliers on one side.
const CLIP_RADIUS: f64 = 2.5;
/// Clipping and readmission stop when the radius changes by less than this fraction.
const RADIUS_REL_TOLERANCE: f64 = 0.05;
const MAX_ITERATIONS: usize = 32;
/// Where most values are equal, the others are outliers only at this multiple of their usual size.
const DISCRETE_RADIUS_RATIO: f64 = 100.0;
/// The mean absolute value over the root mean square (Geary, 1935) is 0.8 for a normal sample. A
/// lower ratio than this suggests so many outliers that they mask each other.
const MIN_GEARY_RATIO: f64 = 0.73;

/// The values within `radius` of `centre`.
#[derive(Clone, Copy)]
pub(super) struct Bulk<T> {
    pub centre: T,
    pub radius: T,
    /// Whether most values equal `centre`, as in rare events or low counts.
    pub is_discrete: bool,
}

impl<T: Real> Bulk<T> {
    /// The radius is `critical_z` times the standard deviation of the values within it. NaN is ignored.
    #[inline(never)]
    pub fn estimate(values: &[T], critical_z: T) -> Self {
        let mut bulk = Self::clip(values, T::NAN);
        if bulk.is_discrete {
            let others = Self::clip(values, bulk.centre);
            let size = (others.centre - bulk.centre).abs() + others.radius;
            return Self { radius: T::from_f64(DISCRETE_RADIUS_RATIO) * size, ..bulk };
        }
        for _ in 0..MAX_ITERATIONS {
            let members = values.iter().filter(|&&value| bulk.contains(value));
            let squares = members.map(|&value| ((value - bulk.centre) / bulk.radius).squared());
            let growth = critical_z * compute_mean(squares, values.len()).sqrt();
            bulk.radius *= growth.max(T::ONE);
            if growth.max(T::ONE) < T::from_f64(1.0 + RADIUS_REL_TOLERANCE) {
                break;
            }
        }
        bulk
    }

    pub fn contains(&self, value: T) -> bool {
        (value - self.centre).abs() <= self.radius
    }

    /// Clips the values other than `ignored`. It squares nothing, so no outlier can overflow.
    #[inline(never)]
    fn clip(values: &[T], ignored: T) -> Self {
        let mut bulk = Self { centre: T::ZERO, radius: T::INFINITY, is_discrete: false };
        for _ in 0..MAX_ITERATIONS {
            let previous = bulk;
            let members = values.iter().copied().filter(|&x| x != ignored && previous.contains(x));
            // Deviations from a member make the mean of equal values exact.
            let Some(pivot) = members.clone().next() else { break };
            bulk.centre = pivot + compute_mean(members.clone().map(|x| x - pivot), values.len());
            let deviation = compute_mean(members.map(|x| (x - bulk.centre).abs()), values.len());
            bulk.radius = T::from_f64(CLIP_RADIUS) * deviation;
            bulk.is_discrete = deviation == T::ZERO;
            if bulk.is_discrete
                || bulk.radius > T::from_f64(1.0 - RADIUS_REL_TOLERANCE) * previous.radius
            {
                break;
            }
        }
        bulk
    }
}

/// The mean of at most `max_count` values, without overflow.
fn compute_mean<T: Real>(values: impl Iterator<Item = T>, max_count: usize) -> T {
    let unit = T::ONE / T::from_usize(max_count);
    let (sum, count) = values.fold((T::ZERO, 0), |(sum, count), x| (sum + unit * x, count + 1));
    sum / (unit * T::from_usize(count))
}

layout! {
    /// Statistics of each column that take one vectorised pass. They select the few columns that
    /// need a [`Bulk`].
    pub(super) struct TailScreen(cols: usize) {
        absolute_sums: reals(cols),
        peaks: reals(cols),
    }
}

impl<T: Real> TailScreen<'_, T> {
    /// Measures the deviations of the columns of `a` from their means, in standard units.
    #[inline(never)]
    pub fn measure(&mut self, a: Mat<'_, T>, units: Units<'_, T>) {
        self.absolute_sums.fill(T::ZERO);
        self.peaks.fill(T::ZERO);
        let (sums, peaks) = (&mut *self.absolute_sums, &mut *self.peaks);
        vectorised::<T, _>(
            #[inline(always)]
            || {
                for row in a.iter_rows() {
                    accumulate_row(row, units.means, units.factors, sums, peaks);
                }
            },
        );
    }

    /// For each column of `count` values, whether it may hold one beyond `max_ratio` mean absolute
    /// deviations. That holds for a column with NaN, and not for a constant one.
    pub fn iter_heavy_tailed(&self, count: usize, max_ratio: T) -> impl Iterator<Item = bool> {
        self.absolute_sums.iter().zip(&*self.peaks).map(move |(&sum, &peak)| {
            let mean = sum / T::from_usize(count);
            let is_normal = peak <= max_ratio * mean && mean >= T::from_f64(MIN_GEARY_RATIO);
            !(is_normal || sum == T::ZERO)
        })
    }
}

#[inline(always)]
fn accumulate_row<T: Real>(row: &[T], means: &[T], factors: &[T], sums: &mut [T], peaks: &mut [T]) {
    let totals = sums.iter_mut().zip(peaks);
    for (((&entry, &mean), &factor), (sum, peak)) in row.iter().zip(means).zip(factors).zip(totals)
    {
        let deviation = ((entry - mean) * factor).abs();
        (*sum, *peak) = (*sum + deviation, deviation.max(*peak));
    }
}
