//! Gradient descent with hard thresholding (GDT): Algorithm 1 of Yu, Gupta and Kolar (2020).
//!
//! ```text
//! minimise f(U Vᵀ) + ¼‖UᵀU − VᵀV‖²  with at most s₁ nonzero rows in U and s₂ in V
//! ```
//!
//! The initial point is the rank-r SVD of a lasso estimate, and [`Descent`] does the rest. The
//! default solver of [`regression`](super) chooses r, s₁ and s₂ itself, and is faster and more
//! accurate. This one is the published baseline, and accepts other losses and designs.

pub(super) mod design;
mod family;
pub(super) mod loss;
mod output;
pub(super) mod proximal;
mod settings;

pub use family::Family;
pub use settings::{Settings, Shape};

use super::Model;
use super::columns::scale_columns;
use crate::factored::{Descent, Fista};
use crate::linalg::vector::add_scaled;
use crate::linalg::{Operator, Truncation, truncated_svd, truncated_svd_need};
use crate::stats::{Scaling, Standardised};
use crate::{Mat, Need, Real, Result, Solver, Status, Workspace};
use design::Design;
use loss::GlmLoss;
use output::Output;
use proximal::{Buffers, Norm, PenalisedProblem};

const MAX_LASSO_STEPS: usize = 100;
/// The lasso only has to reach the basin of attraction, so it stops at this relative step norm.
const LASSO_TOLERANCE: f64 = 5e-4;
/// λ = ½σ√(ln p / n), with σ taken as 1.5 times the residuals' root mean square, which so small a
/// λ drives below the noise.
const LASSO_LAMBDA_FACTOR: f64 = 0.75;
/// The fraction of a gradient step that is added to the lasso estimate. A direction that the
/// estimate lacks would otherwise stay zero in both factors.
const GRADIENT_PERTURBATION: f64 = 0.01;

impl Shape {
    /// The workspace of [`Gdt::new`]: about np + 2nk + 3pk reals.
    pub const fn need(self) -> Need {
        Standardised::<f32>::need(self.samples, self.predictors).plus(self.operator_need())
    }

    /// The workspace of [`Gdt::with_operator`], which does not copy X.
    pub const fn operator_need(self) -> Need {
        GlmLoss::<f32>::need(self.samples, self.responses, self.rank)
            .plus(self.factors().need())
            .plus(Output::<f32>::need(self))
            .plus(Buffers::<f32>::need(self.predictors, self.responses, self.scratch_need()))
    }

    const fn scratch_need(self) -> Need {
        let Self { samples: n, predictors: p, responses: k, rank, .. } = self;
        let svd = Need::reals(rank).plus(truncated_svd_need(p, k, rank));
        svd.max(PenalisedProblem::<f32>::scratch_need((n, p, k), Norm::Entries))
    }
}

/// The state of a fit.
#[derive(Clone, Copy, Debug, PartialEq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub struct Report<T> {
    /// The solver's status.
    pub status: Status,
    /// The gradient steps on the factors, rejected ones included.
    pub iterations: usize,
    /// f(U, V) + g(U, V) in the units of Y; infinite during initialisation.
    pub objective: T,
}

/// The GDT solver. Y may have missing values (NaN).
///
/// A step of the initial lasso takes 2npk multiply-adds, and a gradient step n(2p + 3k)r.
///
/// ```
/// use thinrank::host::{Matrix, Memory};
/// use thinrank::regression::gdt::{Gdt, Settings, Shape};
/// use thinrank::{Random, Solver, Status};
///
/// let mut random = Random::new(1);
/// let x = Matrix::from_fn(30, 10, |_, _| random.normal::<f32>())?;
/// let y = Matrix::from_fn(30, 4, |i, j| (x.at(i, 2) - x.at(i, 7)) * j as f32)?;
/// let shape = Shape { active_rows: 2, ..Shape::new(30, 10, 4, 1) };
/// let mut memory = Memory::new(shape.need())?;
/// let mut gdt = Gdt::new(x.view(), y.view(), shape, Settings::default(), memory.workspace())?;
/// assert_eq!(gdt.solve()?, Status::Converged);
/// assert_eq!(gdt.model().active_rows, [2, 7]);
/// # Ok::<(), thinrank::Error>(())
/// ```
pub struct Gdt<'a, T> {
    /// Owns the loss.
    lasso: PenalisedProblem<'a, T>,
    /// The lasso's momentum and step count; `None` once the factors are initialised.
    initialisation: Option<(Fista, usize)>,
    descent: Descent<'a, T>,
    output: Output<'a, T>,
}

impl<'a, T: Real> Gdt<'a, T> {
    /// A solver for Y = XΘ + E. It works on standardised predictors, as the theory assumes, and
    /// gives the model in the input's units.
    ///
    /// # Errors
    /// If the shape contradicts the data or itself, X is not finite, Y does not suit the family, a
    /// setting is out of range, or the workspace is shorter than [`Shape::need`].
    pub fn new(
        x: Mat<'_, T>,
        y: Mat<'_, T>,
        shape: Shape,
        settings: Settings<T>,
        mut workspace: Workspace<'a, T>,
    ) -> Result<Self> {
        shape.check(x.shape(), y.shape())?;
        workspace.check(shape.need())?;
        let design =
            Design::from_matrix(x, settings.intercept, Scaling::PerColumn, &mut workspace)?;
        Self::with_design(design, y, shape, settings, workspace)
    }

    /// A solver for an X that is known only by its products, with columns of similar norm:
    /// [`Identity`](crate::linalg::Identity) for a two-way sparse SVD of Y, or
    /// [`Decay`](super::demix::Decay) for calcium imaging.
    ///
    /// # Errors
    /// As for [`new`](Self::new), with [`Shape::operator_need`].
    pub fn with_operator(
        x: &'a dyn Operator<T>,
        y: Mat<'_, T>,
        shape: Shape,
        settings: Settings<T>,
        mut workspace: Workspace<'a, T>,
    ) -> Result<Self> {
        shape.check(x.shape(), y.shape())?;
        workspace.check(shape.operator_need())?;
        let design = Design::from_operator(x, shape.rank, workspace.reborrow())?;
        Self::with_design(design, y, shape, settings, workspace)
    }

    #[inline(always)]
    fn with_design(
        design: Design<'a, T>,
        y: Mat<'_, T>,
        shape: Shape,
        settings: Settings<T>,
        mut workspace: Workspace<'a, T>,
    ) -> Result<Self> {
        let Shape { samples, predictors, responses, rank, .. } = shape;
        let (family, intercept) = (settings.family, settings.intercept);
        let loss = GlmLoss::new(design, y, (family, intercept), rank, &mut workspace)?;
        let settings = settings.descent_settings(shape, loss.response_scale);
        let factors = shape.factors();
        let descent_memory = workspace.workspace(factors.need());
        let mut output = Output::partition(shape, workspace.workspace(Output::<T>::need(shape)))?;
        output.update(&loss, Default::default())?;
        let buffers = Buffers::partition(predictors, responses, shape.scratch_need(), workspace)?;
        let mut lasso = PenalisedProblem::new(loss, Norm::Entries, buffers);
        let rate = (T::from_usize(predictors).ln() / T::from_usize(samples)).sqrt();
        (lasso.lambda, lasso.is_lambda_relative) = (T::from_f64(LASSO_LAMBDA_FACTOR) * rate, true);
        // Constructed last, so that it needs no temporary copy on the stack.
        let descent = Descent::new(factors, settings, descent_memory)?;
        Ok(Self { lasso, initialisation: Some(Default::default()), descent, output })
    }

    /// The best iterate so far. With [`Family::Logistic`] it predicts log-odds.
    pub fn model(&self) -> Model<'_, T> {
        self.output.model(self.lasso.buffers.estimate.rows())
    }

    /// The current state of the fit.
    pub fn report(&self) -> Report<T> {
        let scale = self.lasso.loss.response_scale;
        let objective = self.descent.objective() * scale * scale;
        Report { status: self.descent.status(), iterations: self.iterations(), objective }
    }

    /// U = P√Σ and V = Q√Σ, from the rank-r SVD P Σ Qᵀ of the lasso estimate.
    #[inline(never)]
    fn initialise_factors(&mut self) -> Result<()> {
        let Buffers { estimate, trial: gradient, scratch, .. } = &mut self.lasso.buffers;
        self.lasso.loss.compute_gradient(estimate.view(), gradient.view_mut())?;
        let step_size = T::from_f64(GRADIENT_PERTURBATION) * self.lasso.step_size;
        add_scaled(-step_size, gradient.data_mut(), estimate.data_mut());

        let ((mut u, mut v), mut scratch) = (self.descent.factors_mut(), scratch.reborrow());
        let values = scratch.reals(u.cols());
        let settings = Truncation { tolerance: 1e-6, max_iterations: 20, seed: 0 };
        truncated_svd(&estimate.view(), u.view_mut(), values, v.view_mut(), settings, scratch)?;
        values.iter_mut().for_each(|value| *value = value.sqrt());
        scale_columns(values, u);
        scale_columns(values, v);
        Ok(())
    }
}

impl<T: Real> Solver for Gdt<'_, T> {
    #[cfg_attr(feature = "cli", inline(never))]
    fn step(&mut self) -> Result<Status> {
        if let Some((fista, step_count)) = &mut self.initialisation {
            let tolerance = T::from_f64(LASSO_TOLERANCE) * self.lasso.estimate_norm();
            if *step_count < MAX_LASSO_STEPS && self.lasso.step_norm > tolerance {
                fista.step(&mut self.lasso)?;
                *step_count += 1;
            } else {
                self.initialise_factors()?;
                self.initialisation = None;
            }
            return Ok(Status::Running);
        }
        let status = self.descent.step(&mut self.lasso.loss)?;
        if self.descent.is_trial_accepted() {
            self.output.update(&self.lasso.loss, self.descent.factors())?;
        }
        Ok(status)
    }

    fn iterations(&self) -> usize {
        self.descent.iterations()
    }
}
