//! The sizes, settings and results of demixing.

use crate::error::{check_range, check_shape};
use crate::linalg::vector::set;
use crate::workspace::const_min;
use crate::{Real, Result, Status};

/// Fewer frames cannot separate calcium transients from noise.
const MIN_FRAMES: usize = 16;
const MAX_FOOTPRINT_PIXELS: usize = 4096;

/// The sizes of a movie and the maximum number of neurons, which fix the workspace.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Shape {
    /// The length of the movie, T.
    pub frames: usize,
    /// The rows of pixels in a frame.
    pub height: usize,
    /// The pixels in a row.
    pub width: usize,
    /// The maximum number of neurons, r. The strongest are found first.
    pub max_neurons: usize,
}

impl Shape {
    /// The pixels in a frame, k.
    pub const fn pixels(self) -> usize {
        self.height.saturating_mul(self.width)
    }

    /// Exceeds `max_neurons`, since two overlapping neurons can be three components for a while.
    pub(super) const fn slot_count(self) -> usize {
        self.max_neurons.saturating_add(2 + self.max_neurons / 16)
    }

    pub(super) const fn footprint_capacity(self) -> usize {
        const_min(self.pixels(), MAX_FOOTPRINT_PIXELS)
    }

    /// Validates the sizes against a `movie` of (frames, pixels), before memory is allocated.
    ///
    /// # Errors
    /// If they differ, `frames` is below 16, or `max_neurons` is not from 1 to the pixel count.
    pub fn check(self, movie: (usize, usize)) -> Result<()> {
        check_shape("the movie", movie, (self.frames, self.pixels()))?;
        check_range("the number of frames", self.frames, MIN_FRAMES, usize::MAX)?;
        check_range("the number of pixels", self.pixels(), 1, u32::MAX as usize)?;
        check_range("the number of neurons", self.max_neurons, 1, self.pixels())
    }
}

/// Prior knowledge of a movie. Whatever is `None` is estimated from the data.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Settings<T> {
    /// Frames per second, which gives γ = 1 − 1/`frame_rate`.
    pub frame_rate: Option<T>,
    /// The maximum number of frames with a spike of any neuron, s₁.
    pub active_frames: Option<usize>,
    /// The maximum number of pixels in the union of the footprints, s₂.
    pub active_pixels: Option<usize>,
}

/// One neuron. It adds `trace[t] · footprint[i]` to the pixel `pixels[i]` of frame t.
#[derive(Clone, Copy, Debug)]
pub struct Neuron<'a, T> {
    /// The row-major indices of its pixels, in no particular order.
    pub pixels: &'a [u32],
    /// The weight of each pixel: positive, with a maximum of 1.
    pub footprint: &'a [T],
    /// The calcium in each frame: non-negative, in the movie's units.
    pub trace: &'a [T],
    /// The increment of the calcium in each frame: zero, or positive at a spike.
    pub spikes: &'a [T],
}

impl<T: Real> Neuron<'_, T> {
    /// Writes the footprint into `frame`, which has every pixel, and leaves the others unchanged.
    pub fn draw(&self, frame: &mut [T]) {
        for (&pixel, &weight) in self.pixels.iter().zip(self.footprint) {
            set(frame, pixel as usize, weight);
        }
    }
}

/// The state of a fit.
#[derive(Clone, Copy, Debug, PartialEq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub struct Report<T> {
    /// The solver's status.
    pub status: Status,
    /// The steps taken.
    pub iterations: usize,
    /// The number of neurons found.
    pub neurons: usize,
    /// Whether `max_neurons` was reached with candidates left.
    pub max_neurons_reached: bool,
    /// The AR(1) coefficient γ, as given or estimated.
    pub decay: T,
    /// The rank of the background that was removed.
    pub background_rank: usize,
}
