//! The temporal autocorrelation of the noise: an empirical null for every test in demixing.

use super::residual::{Rect, ResidualMovie, compute_lagged_products, estimate_noise_variance};
use super::settings::Shape;
use crate::linalg::vector::{set, sum};
use crate::stats::find_quartile;
use crate::workspace::layout;
use crate::{Random, Real, Result, Workspace};

/// The traces that are sampled, which gives a quartile to about 4% at 600 frames.
const SAMPLE_COUNT: usize = 64;
/// With fewer usable traces, the frame has too little noise to measure.
const MIN_SAMPLE_COUNT: usize = 8;
/// The minimum γ of the matched filter, also used while γ is unknown: a time constant of 10 frames.
const MIN_GAMMA: f64 = 0.9;

/// The traces on which the noise is measured. The lower quartile over them excludes neurons.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Probe {
    /// Differences of adjacent pixels, in which a smooth background cancels.
    Differences,
    /// Sums of 3 × 3 windows, which include noise that is shared between pixels. Only those with
    /// negative skewness count: calcium makes it positive, and half of the noise has it.
    Windows,
}

layout! {
    pub(super) struct Buffers(frames: usize) {
        trace: reals(frames),
        autocovariances: reals(SAMPLE_COUNT),
        inflations: reals(SAMPLE_COUNT),
        indices: indices(SAMPLE_COUNT),
    }
}

/// Second moments of the noise, in units of the variance that its first differences give.
#[derive(Clone, Copy)]
pub(super) struct Autocorrelation<T> {
    /// The sum over lags 1 to 4.
    pub autocovariance: T,
    /// κ ≥ 1: the variance along a calcium transient of unit norm, which is 1 for white noise.
    pub inflation: T,
}

impl<T: Real> Autocorrelation<T> {
    pub(super) const WHITE: Self = Self { autocovariance: T::ZERO, inflation: T::ONE };

    #[inline(never)]
    pub(super) fn estimate(
        residual: &ResidualMovie<'_, T>,
        probe: Probe,
        gamma: T,
        workspace: Workspace<'_, T>,
    ) -> Result<Self> {
        let shape @ Shape { frames, .. } = residual.shape;
        let Buffers { trace, autocovariances, inflations, indices } =
            Buffers::partition(frames, workspace)?;
        let gamma = gamma.max(T::from_f64(MIN_GAMMA));
        let mut random = Random::new(0);
        for sample in 0..SAMPLE_COUNT {
            let pixel = random.sample_index(shape.pixels());
            if probe == Probe::Windows {
                let window = Rect::from_pixel(pixel, shape.width).extend_to_window(shape);
                residual.sum_traces(window.pixels(shape.width).map(|pixel| (pixel, T::ONE)), trace);
            } else {
                let terms = [(pixel, T::ONE), (pixel.saturating_sub(1), -T::ONE)];
                residual.sum_traces(terms.into_iter(), trace);
            }
            // A constant trace gives NaN, which the quartiles ignore.
            let unit = T::from_usize(frames) * estimate_noise_variance(trace);
            let (mut filtered, mut squares, mut cubes) = (T::ZERO, T::ZERO, T::ZERO);
            for &entry in &*trace {
                filtered = gamma * filtered + entry;
                (squares, cubes) =
                    (squares + filtered.squared(), cubes + filtered.squared() * filtered);
            }
            let is_noise = probe == Probe::Differences || cubes < T::ZERO;
            let unit = if is_noise { unit } else { T::NAN };
            set(autocovariances, sample, sum(&compute_lagged_products(trace)) / unit);
            set(inflations, sample, (T::ONE - gamma.squared()) * squares / unit);
        }
        let inflation = find_quartile(inflations, 3, indices)?;
        let autocovariance = find_quartile(autocovariances, 3, indices)?.max(T::ZERO);
        let count = inflations.iter().filter(|inflation| inflation.is_finite()).count();
        let is_coloured = count >= MIN_SAMPLE_COUNT && inflation > T::ONE;
        Ok(if is_coloured { Self { autocovariance, inflation } } else { Self::WHITE })
    }
}
