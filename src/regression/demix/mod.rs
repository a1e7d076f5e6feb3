//! Calcium imaging by constrained non-negative matrix factorisation (Pnevmatikakis et al., 2016).
//!
//! Y = G⁻¹ S A + B + E, where G⁻¹ is the AR(1) filter [`Decay`] and B a polynomial baseline
//! for each pixel plus a low-rank background. Each
//! column of S is a sparse non-negative spike train, and each row of A a connected non-negative
//! footprint. `docs/methods/demixing.md` has the steps.

mod background;
mod components;
mod decay;
mod factorisation;
mod footprint;
mod noise;
mod oasis;
mod overlaps;
mod residual;
mod seeds;
mod settings;
mod trend;

pub use decay::Decay;
pub use settings::{Neuron, Report, Settings, Shape};

use crate::error::{check_finite, check_range};
use crate::linalg::vector::{head, set};
use crate::workspace::layout;
use crate::{Error, Mat, Need, Real, Result, Solver, Status, Workspace};
use background::Background;
use factorisation::{Factorisation, TOLERANCE};
use noise::{Autocorrelation, Probe};
use seeds::Seeds;

const MAX_FREE_SUPPORT_SWEEPS: usize = 24;
const MAX_FIXED_SUPPORT_SWEEPS: usize = 300;

/// Scales the estimate of 1 − γ. Bursts bias γ upwards, and too high a γ cannot be fitted, whereas
/// too low a γ only adds small spikes.
const DECAY_RATE_INFLATION: f64 = 1.15;
/// The minimum estimate of 1 − γ: a time constant of 200 frames.
const MIN_DECAY_RATE: f64 = 0.005;

layout! {
    struct Buffers(shape: Shape) {
        fit: workspace(factorisation::Buffers::<f32>::need(shape)),
        seeds: workspace(Seeds::<f32>::need(shape)),
        order: indices(shape.max_neurons),
        scratch: workspace(Background::<f32>::need(shape).max(noise::Buffers::<f32>::need(shape.frames))),
    }
}

impl Shape {
    /// The workspace of [`Demix`]: one copy of the movie, and up to 2T + 8192 words for each neuron.
    pub const fn need(self) -> Need {
        Buffers::<f32>::need(self)
    }
}

#[derive(Clone, Copy)]
enum Phase {
    Load,
    RemoveBackground,
    ScoreSeeds,
    AddComponents,
    /// The number of sweeps so far with free supports.
    Refine(usize),
    /// The number of sweeps since the bounds s₁ and s₂ were imposed.
    Polish(usize),
}

/// Finds the neurons in a movie.
///
/// The first three steps each take a few passes over the movie. Every later step tries one neuron,
/// or updates them all, in time proportional to T times the pixels that they cover.
///
/// ```
/// use thinrank::host::{Matrix, Memory};
/// use thinrank::regression::demix::{Demix, Settings, Shape};
/// use thinrank::{Random, Solver};
///
/// // A square of 3 × 3 pixels that fires in frame 40.
/// let mut random = Random::new(1);
/// let movie = Matrix::from_fn(100, 20 * 20, |frame, pixel| {
///     let lit = (5..8).contains(&(pixel / 20)) && (9..12).contains(&(pixel % 20)) && frame >= 40;
///     random.normal::<f32>() + if lit { 8.0 * 0.9f32.powi(frame as i32 - 40) } else { 0.0 }
/// })?;
/// let shape = Shape { frames: 100, height: 20, width: 20, max_neurons: 5 };
/// let settings = Settings { frame_rate: Some(10.0), ..Settings::default() };
/// let mut memory = Memory::new(shape.need())?;
/// let mut demix = Demix::new(movie.view(), shape, settings, memory.workspace())?;
/// demix.solve()?;
/// assert_eq!(demix.report().neurons, 1);
/// assert!(demix.neurons().all(|neuron| neuron.spikes[40] > 6.0));
/// # Ok::<(), thinrank::Error>(())
/// ```
pub struct Demix<'a, T> {
    movie: Mat<'a, T>,
    settings: Settings<T>,
    fit: Factorisation<'a, T>,
    seeds: Seeds<'a, T>,
    noise: Autocorrelation<T>,
    /// The slots of the final neurons, by descending energy.
    order: &'a mut [u32],
    scratch: Workspace<'a, T>,
    phase: Phase,
    report: Report<T>,
}

impl<'a, T: Real> Demix<'a, T> {
    /// A solver for a movie with one row per frame. Each pixel has its own baseline and noise level.
    ///
    /// # Errors
    /// As for [`Shape::check`], or if `movie` is not finite, a setting is out of range, or the
    /// workspace is shorter than [`Shape::need`].
    pub fn new(
        movie: Mat<'a, T>,
        shape: Shape,
        settings: Settings<T>,
        workspace: Workspace<'a, T>,
    ) -> Result<Self> {
        shape.check(movie.shape())?;
        check_range("active_frames", settings.active_frames.unwrap_or(1), 1, usize::MAX)?;
        check_range("active_pixels", settings.active_pixels.unwrap_or(1), 1, usize::MAX)?;
        let frame_rate = settings.frame_rate.unwrap_or(T::ONE);
        let decay = Decay::new(shape.frames, frame_rate)?.ar_coefficient();
        let Buffers { fit, seeds, order, scratch } = Buffers::partition(shape, workspace)?;
        check_finite("the movie", movie)?;
        let (fit, seeds) = (Factorisation::new(shape, decay, fit)?, Seeds::new(shape, seeds)?);
        let report = Report {
            status: Status::Running,
            iterations: 0,
            neurons: 0,
            max_neurons_reached: false,
            decay,
            background_rank: 0,
        };
        Ok(Self {
            movie,
            settings,
            fit,
            seeds,
            noise: Autocorrelation::WHITE,
            order,
            scratch,
            phase: Phase::Load,
            report,
        })
    }

    /// The neurons, strongest first. There are none until the status is final.
    pub fn neurons(&self) -> impl ExactSizeIterator<Item = Neuron<'_, T>> {
        let slots = head(self.order, self.report.neurons);
        slots.iter().map(|&slot| self.fit.components.neuron(slot as usize))
    }

    /// The state of the fit.
    pub fn report(&self) -> Report<T> {
        self.report
    }

    fn estimate_noise(&mut self, probe: Probe) -> Result<()> {
        self.noise = Autocorrelation::estimate(
            &self.fit.residual,
            probe,
            self.report.decay,
            self.scratch.reborrow(),
        )?;
        self.fit.oasis.inflation = self.noise.inflation;
        Ok(())
    }

    #[inline(never)]
    fn score_seeds(&mut self) -> Result<Phase> {
        self.estimate_noise(Probe::Windows)?;
        let residual = &self.fit.residual;
        let decay = self.seeds.update_scores(residual, &self.noise, residual.bounds());
        if self.settings.frame_rate.is_none() {
            // Each polynomial beyond the mean lowers the estimate of γ by about 2/T.
            let (terms, frames) = residual.basis.shape();
            let bias = T::from_usize(2 * terms.saturating_sub(1)) / T::from_usize(frames);
            let rate = (T::ONE - decay - bias).max(T::from_f64(0.5) * (T::ONE - decay));
            let rate = T::from_f64(DECAY_RATE_INFLATION) * rate;
            self.report.decay = T::ONE - rate.max(T::from_f64(MIN_DECAY_RATE)).min(T::ONE);
            self.fit.oasis.gamma = self.report.decay;
            self.estimate_noise(Probe::Windows)?;
        }
        Ok(Phase::AddComponents)
    }

    /// Fits a component at the best remaining seed, and refits those that it touches.
    #[inline(never)]
    fn add_component(&mut self) -> Phase {
        let slot = self.fit.components.find_free_slot();
        self.report.max_neurons_reached = slot.is_none() && self.seeds.has_candidates();
        let Some(slot) = slot else { return Phase::Refine(0) };
        let Some(window) = self.seeds.pop_best(self.fit.residual.shape) else {
            return Phase::Refine(0);
        };
        let fit = &mut self.fit;
        if self.seeds.is_coherent(&fit.residual, window) {
            fit.initialise_component(slot, window);
        }
        if fit.components.is_occupied(slot) {
            let bounds = fit.components.get(slot).bounds;
            let changed = fit.components.expand_bounds(bounds);
            fit.refit_locally(bounds);
            overlaps::separate_overlaps(fit, bounds);
            let energy = fit.components.get(slot).energy;
            if fit.components.is_occupied(slot) && energy < fit.critical_energy(slot) {
                fit.remove(slot);
                fit.refit_locally(bounds);
            }
            overlaps::remove_redundant_component(fit, bounds);
            self.seeds.update_scores(
                &fit.residual,
                &self.noise,
                fit.components.expand_bounds(changed),
            );
        }
        Phase::AddComponents
    }

    #[inline(never)]
    fn refine(&mut self, sweep: usize) -> Result<Phase> {
        let (frame, fit) = (self.fit.residual.bounds(), &mut self.fit);
        if sweep < 2 {
            overlaps::separate_overlaps(fit, frame);
        }
        if overlaps::remove_redundant_components(fit, sweep < 2) && self.seeds.has_candidates() {
            // A slot is free again, for a neuron that `max_neurons` had excluded.
            return Ok(Phase::AddComponents);
        }
        let converged = fit.sweep(frame) < T::from_f64(TOLERANCE);
        if !converged && sweep < MAX_FREE_SUPPORT_SWEEPS {
            return Ok(Phase::Refine(sweep + 1));
        }
        self.report.max_neurons_reached |= fit.keep_strongest(self.order.len());
        if let Some(count) = self.settings.active_frames {
            fit.restrict_frames(count)?;
        }
        if let Some(count) = self.settings.active_pixels {
            fit.restrict_pixels(count, self.scratch.reborrow().reals(self.movie.cols()))?;
        }
        Ok(Phase::Polish(0))
    }

    /// The first sweep applies the bounds. Then the supports are fixed, since thresholding can cycle.
    #[inline(never)]
    fn polish(&mut self, sweep: usize) -> Result<Phase> {
        self.fit.oasis.has_fixed_support = sweep > 0;
        if sweep < 2 {
            self.fit.components.mark_pending(self.fit.residual.bounds());
        }
        let change = self.fit.sweep(self.fit.residual.bounds());
        let converged = change < T::from_f64(TOLERANCE) && sweep > 0;
        if converged || sweep >= MAX_FIXED_SUPPORT_SWEEPS {
            for slot in self.fit.components.slots() {
                if self.fit.components.is_occupied(slot) {
                    set(self.order, self.fit.components.count_stronger(slot), slot as u32);
                    if !self.fit.unstandardise(slot) {
                        self.report.status = Status::Stalled;
                        return Err(Error::Overflow { name: "a trace" });
                    }
                }
            }
            self.report.neurons = self.fit.components.occupied_slots().count();
            self.report.status = if converged { Status::Converged } else { Status::IterationLimit };
        }
        Ok(Phase::Polish(sweep + 1))
    }
}

impl<T: Real> Solver for Demix<'_, T> {
    #[cfg_attr(feature = "cli", inline(never))]
    fn step(&mut self) -> Result<Status> {
        if self.report.status != Status::Running {
            return Ok(self.report.status);
        }
        self.report.iterations += 1;
        self.phase = match self.phase {
            Phase::Load => {
                self.fit.residual.load(self.movie);
                self.estimate_noise(Probe::Differences)?;
                Phase::RemoveBackground
            }
            Phase::RemoveBackground => {
                self.report.background_rank = background::remove(
                    &mut self.fit.residual,
                    self.noise.inflation,
                    self.scratch.reborrow(),
                )?;
                Phase::ScoreSeeds
            }
            Phase::ScoreSeeds => self.score_seeds()?,
            Phase::AddComponents => self.add_component(),
            Phase::Refine(sweep) => self.refine(sweep)?,
            Phase::Polish(sweep) => self.polish(sweep)?,
        };
        Ok(self.report.status)
    }

    fn iterations(&self) -> usize {
        self.report.iterations
    }
}
