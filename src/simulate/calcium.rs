//! Calcium-imaging movies: Y = baseline + G⁻¹ S A + E, with round neurons of which many overlap.

use crate::error::{check_parameter, check_range, check_shape};
use crate::linalg::{Operator, gemm};
use crate::regression::demix::Decay;
use crate::{MatMut, Random, Real, Result};

/// A footprint's radius in standard deviations of its Gaussian profile.
const RADIUS_IN_STD_DEVS: f32 = 2.2;

/// A family of movies. The noise is normal with variance 1, and the baselines are near 100.
///
/// ```
/// use thinrank::{Random, host::Matrix, simulate::calcium::Movie};
///
/// let movie = Movie { frames: 200, height: 30, width: 30, neurons: 3, ..Movie::TALK };
/// let (mut y, mut footprints) = (Matrix::<f32>::zeros(200, 900)?, Matrix::zeros(3, 900)?);
/// let (mut spikes, mut traces) = (Matrix::zeros(200, 3)?, Matrix::zeros(200, 3)?);
/// let random = &mut Random::new(1);
/// movie.generate(random, y.view_mut(), footprints.view_mut(), spikes.view_mut(), traces.view_mut())?;
/// assert_eq!(spikes.view().column(0).filter(|&spike| spike > 0.0).count(), movie.spikes);
/// # Ok::<(), thinrank::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Movie {
    /// The length, T.
    pub frames: usize,
    /// The rows of pixels in a frame.
    pub height: usize,
    /// The pixels in a row.
    pub width: usize,
    /// The neurons, r. Half of them, rounded up to whole pairs, overlap a neighbour.
    pub neurons: usize,
    /// The frames in which any neuron may fire, s₁.
    pub active_frames: usize,
    /// The spikes of each neuron.
    pub spikes: usize,
    /// The radius of a footprint, in pixels.
    pub radius: f32,
    /// The distance between the centres of an overlapping pair, in pixels.
    pub separation: f32,
    /// The height of a spike at a neuron's centre, in standard deviations of the noise.
    pub peak: f32,
    /// Frames per second, as in [`Decay::new`].
    pub frame_rate: f32,
}

impl Movie {
    /// The sizes of the movie in Yu, Gupta and Kolar (2020). The footprints cover about 3000 pixels.
    pub const TALK: Self = Self {
        frames: 559,
        height: 135,
        width: 131,
        neurons: 50,
        active_frames: 100,
        spikes: 8,
        radius: 4.4,
        separation: 4.0,
        peak: 3.0,
        frame_rate: 8.64,
    };

    /// Draws the `footprints` A (r × pixels), `spikes` S and `traces` G⁻¹S (both T × r), and the
    /// movie `y` (T × pixels).
    ///
    /// # Errors
    /// If a shape is wrong, there are more spikes than active frames or more of those than frames,
    /// the radius is not positive, or the frame rate is below 1.
    pub fn generate<T: Real>(
        &self,
        random: &mut Random,
        mut y: MatMut<'_, T>,
        mut footprints: MatMut<'_, T>,
        mut spikes: MatMut<'_, T>,
        mut traces: MatMut<'_, T>,
    ) -> Result<()> {
        let pixels = self.height.saturating_mul(self.width);
        check_shape("y", y.shape(), (self.frames, pixels))?;
        check_shape("footprints", footprints.shape(), (self.neurons, pixels))?;
        check_shape("spikes", spikes.shape(), (self.frames, self.neurons))?;
        check_shape("traces", traces.shape(), spikes.shape())?;
        check_range("active_frames", self.active_frames, self.spikes, self.frames)?;
        check_parameter("radius", self.radius, self.radius > 0.0, "positive")?;
        let decay = Decay::new(self.frames, T::from_f32(self.frame_rate))?;
        self.draw_footprints(random, &mut footprints);
        self.draw_spikes(random, &mut spikes);
        decay.apply(spikes.view(), traces.view_mut())?;
        let baselines = Random::new(random.next_u32().into());
        for frame in y.iter_rows_mut() {
            let mut baselines = baselines.clone();
            frame.fill_with(|| {
                T::from_f64(80.0) + T::from_f64(40.0) * baselines.uniform() + random.normal()
            });
        }
        gemm(T::ONE, &traces, &footprints, T::ONE, y)
    }

    /// Each single neuron or pair gets a cell of a grid, and a random position near its centre.
    fn draw_footprints<T: Real>(&self, random: &mut Random, footprints: &mut MatMut<'_, T>) {
        let pairs = self.neurons.div_ceil(4).min(self.neurons / 2);
        let sites = self.neurons - pairs;
        let grid_cols = sites.saturating_sub(1).isqrt() + 1;
        let grid_rows = (sites + grid_cols - 1).checked_div(grid_cols).unwrap_or(1);
        let cell = [self.height as f32 / grid_rows as f32, self.width as f32 / grid_cols as f32];
        let jitter = cell.map(|size| Real::max(size - 2.0 * self.radius - self.separation, 0.0));
        let (mut rows, mut pairs_left) = (footprints.iter_rows_mut(), pairs);
        let positions = (0..grid_rows).flat_map(|row| (0..grid_cols).map(move |col| (row, col)));
        for (sites_left, (row, col)) in (1..=sites).rev().zip(positions) {
            let row = (row as f32 + 0.5) * cell[0] + (random.uniform::<f32>() - 0.5) * jitter[0];
            let col = (col as f32 + 0.5) * cell[1] + (random.uniform::<f32>() - 0.5) * jitter[1];
            let paired = random.sample_index(sites_left) < pairs_left;
            pairs_left -= usize::from(paired);
            let (dy, dx) = (random.normal::<f32>(), random.normal::<f32>());
            let shift = 0.5 * self.separation / Real::sqrt(dy * dy + dx * dx);
            let shifts: &[f32] = if paired { &[shift, -shift] } else { &[0.0] };
            for (shift, footprint) in shifts.iter().zip(&mut rows) {
                self.draw_disc((row + shift * dy, col + shift * dx), footprint);
            }
        }
    }

    /// A Gaussian profile, truncated at `radius`.
    fn draw_disc<T: Real>(&self, centre: (f32, f32), footprint: &mut [T]) {
        let positions = (0..self.height).flat_map(|row| (0..self.width).map(move |col| (row, col)));
        for (weight, (row, col)) in footprint.iter_mut().zip(positions) {
            let square = (row as f32 - centre.0).squared() + (col as f32 - centre.1).squared();
            let square = square / self.radius.squared();
            let exponent = T::from_f32(-0.5 * RADIUS_IN_STD_DEVS.squared() * square);
            *weight = if square <= 1.0 { exponent.exp() } else { T::ZERO };
        }
    }

    /// Selection sampling, of the active frames among all and of each neuron's among those.
    fn draw_spikes<T: Real>(&self, random: &mut Random, spikes: &mut MatMut<'_, T>) {
        let active_rng = Random::new(random.next_u32().into());
        for neuron in 0..self.neurons {
            let (mut active_rng, mut active_left, mut spikes_left) =
                (active_rng.clone(), self.active_frames, self.spikes);
            for frame in 0..self.frames {
                let active = active_rng.sample_index(self.frames - frame) < active_left;
                let fires = active && random.sample_index(active_left) < spikes_left;
                active_left -= usize::from(active);
                spikes_left -= usize::from(fires);
                spikes.set(frame, neuron, if fires { T::from_f32(self.peak) } else { T::ZERO });
            }
        }
    }
}
