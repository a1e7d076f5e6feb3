//! Biclustering by sparse SVD (Lee, Shen, Huang and Marron, 2010), with the hard thresholding of
//! Yang, Ma and Buja (2014): Y = 1 μᵀ + Σ d u vᵀ + E, where each layer is sparse in u and in v.
//!
//! `docs/methods/biclustering.md` has the steps. For one set of rows and columns shared by all
//! layers, give [`Identity`](crate::linalg::Identity) to [`Gdt`](super::gdt::Gdt::with_operator).

mod layers;
mod noise;
mod settings;
mod shear;
mod significance;
mod sparse_vector;

pub use settings::{Model, Report, Settings, Shape};

use crate::error::check_range;
use crate::linalg::vector::{at, head};
use crate::stats::{ColumnOptions, Missing, Scaling, Standardised};
use crate::{Error, Mat, Need, Real, Result, Solver, Status, Workspace};
use layers::Layers;

/// Sweeps stop once no u rotates by more than this angle, in radians.
const TOLERANCE: f64 = 1e-3;
/// The sweeps in which the noise variance is re-estimated. It is then fixed, so that they converge.
const ADAPTIVE_SWEEPS: usize = 20;
const MAX_SWEEPS: usize = 500;

impl Shape {
    /// The workspace of [`SparseSvd`]: one copy of the table, and the layers.
    pub const fn need(self) -> Need {
        Standardised::<f32>::need(self.rows, self.cols).plus(Layers::<f32>::need(self))
    }
}

/// The solver. Each row and each column may have its own noise level, of any distribution.
///
/// A step adds one layer or refits them all, at under two passes over the table per update of a layer.
///
/// ```
/// use thinrank::host::{Matrix, Memory};
/// use thinrank::regression::sparse_svd::{Settings, Shape, SparseSvd};
/// use thinrank::{Random, Solver};
///
/// let mut random = Random::new(1);
/// let block = |i, j| if i < 5 && j >= 22 { 6.0 } else { 0.0 };
/// let table = Matrix::from_fn(20, 30, |i, j| block(i, j) + random.normal::<f32>())?;
/// let shape = Shape { rows: 20, cols: 30, max_layers: 4 };
/// let mut memory = Memory::new(shape.need())?;
/// let mut svd = SparseSvd::new(table.view(), shape, Settings::default(), memory.workspace())?;
/// svd.solve()?;
/// assert_eq!(svd.model().values.len(), 1);
/// assert!(svd.model().left.row(0)[..5].iter().all(|&loading| loading > 0.3));
/// # Ok::<(), thinrank::Error>(())
/// ```
pub struct SparseSvd<'a, T> {
    layers: Layers<'a, T>,
    offsets: &'a mut [T],
    /// What the table was divided by.
    unit: T,
    /// The sweeps so far; `None` while layers are being added.
    sweep_count: Option<usize>,
    report: Report<T>,
}

impl<'a, T: Real> SparseSvd<'a, T> {
    /// A solver with no layers yet.
    ///
    /// # Errors
    /// If the shape contradicts the table or itself, the table is not finite, a bound is zero, or
    /// the workspace is shorter than [`Shape::need`].
    pub fn new(
        table: Mat<'_, T>,
        shape: Shape,
        settings: Settings,
        mut workspace: Workspace<'a, T>,
    ) -> Result<Self> {
        shape.check(table.shape())?;
        check_range("active_rows", settings.active_rows.unwrap_or(1), 1, usize::MAX)?;
        check_range("active_cols", settings.active_cols.unwrap_or(1), 1, usize::MAX)?;
        workspace.check(shape.need())?;
        let memory = workspace.workspace(Standardised::<T>::need(shape.rows, shape.cols));
        let mut copy = Standardised::partition(shape.rows, shape.cols, memory)?;
        let (centre, missing) = (settings.intercept, Missing::None);
        copy.load(table, ColumnOptions { name: "the table", centre, missing }, Scaling::Common)?;
        let (status, unit) = (Status::Running, at(copy.scales, 0));
        Ok(Self {
            layers: Layers::new(copy.values, shape, settings, workspace)?,
            offsets: copy.means,
            unit,
            sweep_count: None,
            report: Report { status, iterations: 0, layers: 0, explained: T::ZERO, noise: unit },
        })
    }

    /// The layers; none until the status is final.
    pub fn model(&self) -> Model<'_, T> {
        let (buffers, count) = (&self.layers.buffers, self.report.layers);
        Model {
            left: buffers.left.view().block(0..count, 0..buffers.left.cols()),
            values: head(buffers.values, count),
            right: buffers.right.view().block(0..count, 0..buffers.right.cols()),
            offsets: self.offsets,
        }
    }

    /// The state of the fit.
    pub fn report(&self) -> Report<T> {
        self.report
    }

    fn finish(&mut self, status: Status) -> Result<()> {
        self.report.status = status;
        let (explained, variance) = self.layers.summarise_residual();
        (self.report.explained, self.report.noise) = (explained, self.unit * variance.sqrt());
        let finished = self.layers.finish(self.unit, self.offsets);
        self.report.layers =
            finished.ok_or(Error::Overflow { name: "a layer's singular value" })?;
        Ok(())
    }
}

impl<T: Real> Solver for SparseSvd<'_, T> {
    fn step(&mut self) -> Result<Status> {
        if self.report.status != Status::Running {
            return Ok(self.report.status);
        }
        self.report.iterations += 1;
        let Some(sweep_count) = self.sweep_count else {
            self.sweep_count =
                (!self.layers.add_layer()? && !self.layers.lower_variance_floor()?).then_some(0);
            return Ok(Status::Running);
        };
        self.sweep_count = Some(sweep_count + 1);
        let is_adaptive = sweep_count < ADAPTIVE_SWEEPS;
        let converged = self.layers.sweep(is_adaptive)? < T::from_f64(TOLERANCE);
        if converged && is_adaptive {
            self.sweep_count = Some(ADAPTIVE_SWEEPS);
        } else if converged {
            self.finish(Status::Converged)?;
        } else if sweep_count >= MAX_SWEEPS {
            self.finish(Status::IterationLimit)?;
        }
        Ok(self.report.status)
    }

    fn iterations(&self) -> usize {
        self.report.iterations
    }
}
