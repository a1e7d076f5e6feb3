//! Demixing of a calcium movie in one call.

use super::{Matrix, Memory};
use crate::linalg::vector::copy;
use crate::regression::demix::{self, Demix};
use crate::{Mat, Real, Result, Solver};

/// The neurons of a movie, one in each row, strongest first. See [`demix::Neuron`].
#[derive(Clone, Debug, PartialEq)]
pub struct Neurons<T> {
    /// Neurons × pixels.
    pub footprints: Matrix<T>,
    /// Neurons × frames.
    pub traces: Matrix<T>,
    /// Neurons × frames.
    pub spikes: Matrix<T>,
}

/// Runs [`Demix`] to convergence.
///
/// # Errors
/// As for [`Demix::new`], or if the allocation fails.
///
/// ```
/// use thinrank::host::{Matrix, demix};
/// use thinrank::regression::demix::{Settings, Shape};
///
/// let mut random = thinrank::Random::new(1);
/// let noise = Matrix::from_fn(200, 16 * 16, |_, _| random.normal::<f32>())?;
/// let shape = Shape { frames: 200, height: 16, width: 16, max_neurons: 10 };
/// assert_eq!(demix(noise.view(), shape, Settings::default())?.1.neurons, 0);
/// # Ok::<(), thinrank::Error>(())
/// ```
pub fn demix<T: Real>(
    movie: Mat<'_, T>,
    shape: demix::Shape,
    settings: demix::Settings<T>,
) -> Result<(Neurons<T>, demix::Report<T>)> {
    shape.check(movie.shape())?;
    let mut memory = Memory::new(shape.need())?;
    let mut solver = Demix::new(movie, shape, settings, memory.workspace())?;
    solver.solve()?;
    let rows = |length| Matrix::zeros(solver.report().neurons, length);
    let (mut footprints, mut traces, mut spikes) =
        (rows(shape.pixels())?, rows(shape.frames)?, rows(shape.frames)?);
    for (row, neuron) in solver.neurons().enumerate() {
        neuron.draw(footprints.view_mut().row_mut(row));
        copy(neuron.trace, traces.view_mut().row_mut(row));
        copy(neuron.spikes, spikes.view_mut().row_mut(row));
    }
    Ok((Neurons { footprints, traces, spikes }, solver.report()))
}
