//! The distribution of each response's prediction errors, which gives the intervals, the outlier
//! bound and the change statistic.
//!
//! ```text
//! std(x)² = noise_std² + slope_std² · h(x)        z = (y − prediction) / std(x)
//! ```
//!
//! h is the leverage. Both terms are least-squares standard errors times a calibration factor,
//! which keeps the running mean of z² at one on samples that the model had not seen.

use crate::Real;
use crate::linalg::vector::{at, norm, set};
use crate::workspace::layout;

/// The z at which an error is clipped (Huber, 1964). Gaussian noise exceeds it once in 2,000.
pub(super) const CLIP_Z: f64 = 3.5;
/// An error beyond this z says nothing about the scale.
pub(super) const GROSS_Z: f64 = 7.0;
/// The z² that such an error adds to the calibration, which tolerates one in three being gross.
const GROSS_Z_SQUARED: f64 = 3.0;
/// The memory of the calibration, in readings. It leaves 3.5% of random error in the scale.
const CALIBRATION_WINDOW: f64 = 200.0;
/// The prior weight, in readings, of a new calibration factor of one.
const CALIBRATION_PRIOR_COUNT: f64 = 16.0;
/// The range of the calibration factor, so that it recovers after a period without noise.
const CALIBRATION_RANGE: [f64; 2] = [1e-3, 1e3];
/// The memory of the change statistic, in readings.
const CHANGE_WINDOW: f64 = 16.0;
/// The statistic at which one response has changed: sixteen clipped errors in a row.
const CHANGE_THRESHOLD: f64 = 8.0;
/// The readings of a response that are learned unclipped, and then checked together.
const WARM_UP_LENGTH: usize = 9;
/// A warm-up reading is an outlier at this many median absolute deviations from the median. Nine
/// Gaussian readings have one about once in 200 times.
const WARM_UP_OUTLIER_MADS: f64 = 20.0;
/// The standard deviation of a Gaussian over its median absolute deviation.
const STD_PER_MAD: f64 = 1.4826;

layout! {
    pub(super) struct PredictionErrors(responses: usize) {
        /// Infinite while it is unknown.
        noise_stds: reals(responses),
        slope_stds: reals(responses),
        calibration_factors: reals(responses),
        /// The running mean of min(z², `CLIP_Z`²).
        change_statistics: reals(responses),
        /// The readings since the last change point, up to `CALIBRATION_WINDOW`.
        reading_counts: reals(responses),
        /// The variance in the shared moments over that of one reading.
        variance_inflations: reals(responses),
        warm_up_readings: matrix(responses, WARM_UP_LENGTH),
    }
}

impl<T: Real> PredictionErrors<'_, T> {
    /// Starts a response's warm-up and calibration again.
    pub(super) fn restart(&mut self, response: usize) {
        set(self.calibration_factors, response, T::ONE);
        set(self.change_statistics, response, T::ZERO);
        set(self.reading_counts, response, T::ZERO);
    }

    /// Whether restored values are in their ranges.
    pub(super) fn is_consistent(&self) -> bool {
        let is_non_negative = |values: &[T]| values.iter().all(|&value| value >= T::ZERO);
        [&self.noise_stds, &self.slope_stds, &self.reading_counts, &self.variance_inflations]
            .into_iter()
            .all(|values| is_non_negative(values))
            && self.calibration_factors.iter().all(|&factor| factor > T::ZERO)
    }

    /// Marks a response as past its warm-up.
    pub(super) fn skip_warm_up(&mut self, response: usize) {
        set(self.reading_counts, response, T::from_usize(WARM_UP_LENGTH));
    }

    /// Sets a response's least-squares standard errors; `None` if they are unknown.
    pub(super) fn set_stds(&mut self, response: usize, stds: Option<[T; 2]>) {
        let factor = at(self.calibration_factors, response);
        let [noise_std, slope_std] = stds.unwrap_or([T::INFINITY, T::ZERO]);
        set(self.noise_stds, response, factor * noise_std);
        set(self.slope_stds, response, (factor * slope_std).min(T::MAX));
    }

    /// The standard error of a prediction at this leverage; infinite during warm-up, so that
    /// nothing is then an outlier.
    pub(super) fn gate_std(&self, response: usize, leverage: T) -> T {
        let terms =
            [at(self.noise_stds, response), at(self.slope_stds, response) * leverage.sqrt()];
        let is_warm = at(self.reading_counts, response) >= T::from_usize(WARM_UP_LENGTH);
        if is_warm { norm(&terms).min(T::INFINITY) } else { T::INFINITY }
    }

    /// Adds a reading's z to the change statistic.
    pub(super) fn update_change_statistic(&mut self, response: usize, z: T) {
        let statistic = at(self.change_statistics, response);
        let change = z.min(T::from_f64(CLIP_Z)).squared() - statistic;
        set(self.change_statistics, response, statistic + change / T::from_f64(CHANGE_WINDOW));
    }

    /// Whether a response has changed by itself. One that has been constant has no scale to judge
    /// by, so there a second deviation within a few readings suffices.
    pub(super) fn has_changed(&self, response: usize) -> bool {
        let is_constant = at(self.noise_stds, response) == T::ZERO;
        let threshold = if is_constant { T::ONE } else { T::from_f64(CHANGE_THRESHOLD) };
        at(self.change_statistics, response) > threshold
    }

    /// Moves the calibration factor by a reading's z. The moments hold `memory_fraction` of a full
    /// memory's readings, and the calibration must forget as fast as they do.
    pub(super) fn calibrate(&mut self, response: usize, z: T, memory_fraction: T) {
        let clipped = z.min(T::from_f64(CLIP_Z)).squared();
        let square = if z > T::from_f64(GROSS_Z) { T::from_f64(GROSS_Z_SQUARED) } else { clipped };
        let count = at(self.reading_counts, response);
        let window = count.min(memory_fraction * T::from_f64(CALIBRATION_WINDOW))
            + T::from_f64(CALIBRATION_PRIOR_COUNT);
        let [min, max] = CALIBRATION_RANGE.map(T::from_f64);
        let previous = at(self.calibration_factors, response);
        let factor = (previous * (T::ONE + (square - T::ONE) / window).sqrt()).max(min).min(max);
        set(self.calibration_factors, response, factor);
        let stds = [&self.noise_stds, &self.slope_stds].map(|stds| at(stds, response) / previous);
        self.set_stds(response, Some(stds));
    }

    /// Counts a reading. Returns whether it completes a warm-up that had an outlier by Hampel's
    /// rule, which has then been learned and must be discarded.
    #[inline(never)]
    pub(super) fn count_reading(&mut self, response: usize, value: T) -> bool {
        let count = at(self.reading_counts, response);
        set(self.reading_counts, response, (count + T::ONE).min(T::from_f64(CALIBRATION_WINDOW)));
        let readings = self.warm_up_readings.row_mut(response);
        let Some(reading) = readings.get_mut(count.to_usize()) else {
            return false;
        };
        *reading = value;
        if count.to_usize() + 1 < WARM_UP_LENGTH {
            return false;
        }
        let run_length = readings.iter().take_while(|&&reading| reading == at(readings, 0)).count();
        let centre = find_median(readings);
        readings.iter_mut().for_each(|reading| *reading = (*reading - centre).abs().min(T::MAX));
        let mad = find_median(readings);
        let bound = T::from_f64(WARM_UP_OUTLIER_MADS) * mad;
        let outlier_count = readings.iter().filter(|&&deviation| deviation > bound).count();
        if mad > T::ZERO && !at(self.noise_stds, response).is_finite() {
            self.set_stds(response, Some([T::from_f64(STD_PER_MAD) * mad, T::ZERO]));
        }
        // Without a scale, deviations are quantisation unless there is one, or they end a stuck run.
        let is_quantised = mad == T::ZERO && outlier_count > 1 && 2 * run_length < WARM_UP_LENGTH;
        outlier_count > 0 && !is_quantised
    }
}

/// The median of a few values, by counting.
fn find_median<T: Real>(values: &[T]) -> T {
    let is_upper =
        |&value: &T| 2 * values.iter().filter(|&&other| other <= value).count() > values.len();
    values.iter().copied().filter(is_upper).fold(T::INFINITY, T::min)
}
