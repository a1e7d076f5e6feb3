//! Regression with a convex penalty, by FISTA.

use crate::error::{check_length, check_parameter, check_range, check_shape};
use crate::factored::Fista;
use crate::regression::gdt::proximal::{Buffers, Norm, PenalisedProblem};
use crate::regression::gdt::{Family, design::Design, loss::GlmLoss};
use crate::stats::{Plateau, Scaling, Standardised};
use crate::{Mat, MatMut, Need, Real, Result, Solver, Status, Workspace};

/// A step shorter than this many ε‖Θ‖ can be rounding error, whose size depends on the shape.
const MAX_ROUNDING_STEP: f64 = 512.0;
/// The solver has stalled if such steps shrink by less than `MIN_STEP_DECREASE` in this many.
const STALL_WINDOW: usize = 40;
const MIN_STEP_DECREASE: f64 = 0.1;

/// The sizes of a problem and its penalty, which fix the workspace.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Shape {
    /// The rows of X and Y, n.
    pub samples: usize,
    /// The columns of X, p.
    pub predictors: usize,
    /// The columns of Y, k.
    pub responses: usize,
    /// The penalty.
    pub norm: Norm,
}

impl Shape {
    /// The workspace of [`Penalised`]: about np + 2nk + 3pk reals, and an SVD's for the nuclear norm.
    pub const fn need(self) -> Need {
        Standardised::<f32>::need(self.samples, self.predictors)
            .plus(GlmLoss::<f32>::need(self.samples, self.responses, 0))
            .plus(Buffers::<f32>::need(self.predictors, self.responses, self.scratch_need()))
    }

    const fn scratch_need(self) -> Need {
        let sizes = (self.samples, self.predictors, self.responses);
        PenalisedProblem::<f32>::scratch_need(sizes, self.norm)
    }
}

/// The weight of the penalty, the loss, and when to stop.
#[derive(Clone, Copy, Debug, PartialEq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Settings<T> {
    /// λ, in the input's units.
    pub lambda: T,
    /// The loss.
    pub family: Family,
    /// Whether each response has an intercept, which is not penalised.
    pub intercept: bool,
    /// Stop once the optimality conditions hold to within this fraction of λ. Values below √ε are
    /// raised to it.
    pub tolerance: T,
    /// The iteration limit.
    pub max_iterations: usize,
}

impl<T: Real> Settings<T> {
    /// Squared loss with intercepts, at this λ.
    pub fn new(lambda: T) -> Self {
        let (family, tolerance) = (Family::Gaussian, T::from_f64(1e-6));
        Self { lambda, family, intercept: true, tolerance, max_iterations: 100_000 }
    }
}

/// The state of a fit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub struct Report {
    /// The solver's status.
    pub status: Status,
    /// The steps taken.
    pub iterations: usize,
    /// The nonzero entries, rows or singular values of Θ.
    pub kept: usize,
}

/// Minimises the mean loss plus λ times a [`Norm`] of Θ, by FISTA (Beck and Teboulle, 2009).
/// Y may have missing values (NaN). The penalty applies in the predictors' own units.
///
/// A step takes 2npk multiply-adds, and for the nuclear norm an SVD of Θ.
///
/// ```
/// use thinrank::host::{Matrix, Memory};
/// use thinrank::regression::reference::{Norm, Penalised, Settings, Shape};
/// use thinrank::{Random, Solver, Status};
///
/// let mut random = Random::new(1);
/// let x = Matrix::from_fn(40, 6, |_, _| random.normal::<f64>())?;
/// let y = Matrix::from_fn(40, 3, |i, j| x.at(i, 4) * j as f64)?;
/// let shape = Shape { samples: 40, predictors: 6, responses: 3, norm: Norm::Rows };
/// let mut memory = Memory::new(shape.need())?;
/// let mut lasso = Penalised::new(x.view(), y.view(), shape, Settings::new(0.1), memory.workspace())?;
/// assert_eq!((lasso.solve()?, lasso.report().kept), (Status::Converged, 1));
/// # Ok::<(), thinrank::Error>(())
/// ```
pub struct Penalised<'a, T> {
    problem: PenalisedProblem<'a, T>,
    fista: Fista,
    tolerance: T,
    max_iterations: usize,
    /// The consecutive steps that can be rounding error, and the rule on their norms.
    short_step_count: usize,
    plateau: Plateau<T>,
    report: Report,
}

impl<'a, T: Real> Penalised<'a, T> {
    /// A solver that starts from Θ = 0.
    ///
    /// # Errors
    /// If the shape contradicts the data, X is not finite, Y does not suit the family, a setting is
    /// out of range, or the workspace is shorter than [`Shape::need`].
    pub fn new(
        x: Mat<'_, T>,
        y: Mat<'_, T>,
        shape: Shape,
        settings: Settings<T>,
        mut workspace: Workspace<'a, T>,
    ) -> Result<Self> {
        let Settings { lambda, family, intercept, tolerance, max_iterations } = settings;
        check_shape("x", x.shape(), (shape.samples, shape.predictors))?;
        check_shape("y", y.shape(), (shape.samples, shape.responses))?;
        check_parameter("lambda", lambda, lambda > T::ZERO, "positive")?;
        check_parameter("tolerance", tolerance, tolerance >= T::ZERO, "zero or more")?;
        check_range("max_iterations", max_iterations, 1, usize::MAX)?;
        workspace.check(shape.need())?;
        let design = Design::from_matrix(x, intercept, Scaling::Common, &mut workspace)?;
        let loss = GlmLoss::new(design, y, (family, intercept), 0, &mut workspace)?;
        let lambda = lambda / loss.response_scale / loss.design.mean_and_scale(0).1;
        let buffers = Buffers::partition(x.cols(), y.cols(), shape.scratch_need(), workspace)?;
        let mut problem = PenalisedProblem::new(loss, shape.norm, buffers);
        problem.lambda = lambda.min(T::MAX.sqrt());
        Ok(Self {
            problem,
            fista: Fista::default(),
            tolerance: tolerance.max(T::EPSILON.sqrt()),
            max_iterations,
            short_step_count: 0,
            plateau: Plateau::new(STALL_WINDOW, T::INFINITY),
            report: Report { status: Status::Running, iterations: 0, kept: 0 },
        })
    }

    /// The current state of the fit.
    pub fn report(&self) -> Report {
        self.report
    }

    /// Writes the current Θ (p × k) and its k intercepts, at the cost of one step.
    ///
    /// # Errors
    /// If a shape is wrong, or a coefficient is too large for the precision.
    pub fn coefficients(&mut self, mut theta: MatMut<'_, T>, intercepts: &mut [T]) -> Result<()> {
        let PenalisedProblem { loss, buffers, .. } = &mut self.problem;
        check_shape("theta", theta.shape(), buffers.estimate.shape())?;
        check_length("intercepts", intercepts.len(), theta.cols())?;
        loss.compute_gradient(buffers.estimate.view(), buffers.trial.view_mut())?;
        loss.write_offsets(intercepts);
        theta.copy_from(&buffers.estimate)?;
        loss.design.unstandardise(loss.response_scale, theta, intercepts)
    }
}

impl<T: Real> Solver for Penalised<'_, T> {
    #[cfg_attr(feature = "cli", inline(never))]
    fn step(&mut self) -> Result<Status> {
        let Self { problem, plateau, report, .. } = self;
        if report.status != Status::Running {
            return Ok(report.status);
        }
        self.fista.step(problem)?;
        (report.iterations, report.kept) = (report.iterations + 1, problem.support_size);
        let (step_norm, rounding) = (problem.step_norm, T::EPSILON * problem.estimate_norm());
        self.short_step_count += 1;
        if step_norm > T::from_f64(MAX_ROUNDING_STEP) * rounding {
            (*plateau, self.short_step_count) = (Plateau::new(STALL_WINDOW, step_norm), 0);
        }
        let min_decrease = T::from_f64(MIN_STEP_DECREASE);
        let is_plateau = plateau.update(self.short_step_count, step_norm, true, min_decrease);
        // Rounding can cancel a step, so a norm below that level does not show optimality.
        if step_norm.max(rounding) <= self.tolerance * problem.lambda * problem.step_size {
            report.status = Status::Converged;
        } else if step_norm <= rounding || is_plateau {
            report.status = Status::Stalled;
        } else if report.iterations >= self.max_iterations {
            report.status = Status::IterationLimit;
        }
        Ok(report.status)
    }

    fn iterations(&self) -> usize {
        self.report.iterations
    }
}
