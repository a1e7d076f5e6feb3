//! The nuclear-norm problem, by FISTA with singular value thresholding and continuation in λ
//! (Toh and Yun, 2010).

use super::penalized::{rebalance_and_truncate, set_components};
use super::residual::{Residual, SparsePlusLowRank};
use super::{Fit, Observations, Settings, Shape};
use crate::factored::{Fista, ProximalProblem, Trial};
use crate::linalg::vector::{at, head, head_mut, sum, sum_of_squares};
use crate::linalg::{gemm, multiply, subspace_step, subspace_step_need};
use crate::workspace::layout;
use crate::{MatMut, Need, Random, Real, Result, Solver, Status, Workspace};
use core::cell::RefCell;
use core::ops::Range;

/// The singular values that are computed beyond the rank, from which it can grow.
const OVERSAMPLING: usize = 4;
/// λ is approached from above by this factor per step, which keeps the iterates' rank low.
const CONTINUATION: f64 = 0.7;
/// The initial step size times p, which is about the loss's curvature along low-rank directions.
const INITIAL_STEP_SIZE: f64 = 0.7;
/// After this many growing steps in a row, the step size is multiplied by the damping factor: it
/// is stable only without momentum, which the objective is too coarse to show in `f32`.
const MAX_GROWING_STEPS: u32 = 5;
const DAMPING_FACTOR: f64 = 0.85;
/// It stops once `HORIZON` steps of the current length, at step size 1/p, would stay within the
/// tolerance, for `MIN_SHORT_STEPS` iterations in a row.
const HORIZON: f64 = 10.0;
const MIN_SHORT_STEPS: u32 = 3;

layout! {
    struct Buffers(shape: Shape, width: usize) {
        /// The factors of the extrapolated point: the iterate's, then those of the one before.
        point_left: matrix(shape.rows, shape.rank().saturating_mul(2)),
        point_right: matrix(shape.cols, shape.rank().saturating_mul(2)),
        /// The factors of the trial point.
        left: matrix(shape.rows, width),
        right: matrix(shape.cols, width),
        values: reals(width),
        inner: reals(width.saturating_mul(width).saturating_mul(2)),
        scratch: workspace(subspace_step_need(shape.rows, shape.cols, width)),
    }
}

impl Shape {
    /// The workspace of a [`Convex`]: [`need`](Self::need), and five more copies of the factors.
    pub const fn convex_need(self) -> Need {
        let width = self.oversample(self.rank(), OVERSAMPLING);
        Fit::<f32>::need(self).plus(Buffers::<f32>::need(self, width))
    }
}

/// Minimises ½‖P(Z − M)‖² + λ‖Z‖_* from Z = 0, by singular-value thresholding with momentum.
///
/// It shares no start and no step with the factored solvers, so it can check them. Z is never
/// formed: a step costs about 7r multiply-adds per observed cell. If the optimum's rank exceeds
/// `max_rank`, the result has that rank, and its [certificate](Fit::certify) says so.
///
/// ```
/// use thinrank::completion::{Convex, Settings, Shape};
/// use thinrank::host::{Matrix, Memory};
/// use thinrank::Solver;
///
/// let table = Matrix::from_fn(9, 8, |i, j| if i == j { f64::NAN } else { (i + 9) as f64 })?;
/// let shape = Shape::new(9, 8, 4);
/// let settings = Settings { lambda: Some(0.01), intercept: false, ..Settings::default() };
/// let mut memory = Memory::new(shape.convex_need())?;
/// let mut solver = Convex::new(shape, table.view().into(), settings, memory.workspace())?;
/// solver.solve()?;
/// assert!((solver.fit().at(4, 4) - 13.0).abs() < 0.01);
/// # Ok::<(), thinrank::Error>(())
/// ```
pub struct Convex<'a, T> {
    fit: Fit<'a, T>,
    /// [`Buffers`], partitioned on each use to keep the solver small.
    memory: Workspace<'a, T>,
    fista: Fista,
    /// The number of factor columns of the extrapolated point.
    point_rank: usize,
    iterate: Evaluation<T>,
    trial: Evaluation<T>,
    step_norm_squared: T,
    short_steps: u32,
    growing_steps: u32,
    step_size: T,
    /// The current λ of the continuation.
    lambda: T,
}

#[derive(Clone, Copy)]
struct Evaluation<T> {
    rank: usize,
    rss: T,
    nuclear_norm: T,
}

impl<'a, T: Real> Convex<'a, T> {
    /// A solver that has not yet read the cells.
    ///
    /// # Errors
    /// If λ is not given, the workspace is shorter than [`Shape::convex_need`], and as for
    /// [`Completion::new`](super::Completion::new).
    #[inline]
    pub fn new(
        shape: Shape,
        observations: Observations<'a, T>,
        settings: Settings<T>,
        mut workspace: Workspace<'a, T>,
    ) -> Result<Self> {
        settings.require_lambda()?;
        workspace.check(shape.convex_need())?;
        let fit = Fit::new(
            shape,
            observations,
            &settings,
            workspace.workspace(Fit::<T>::need(shape)),
            true,
        )?;
        let start = Evaluation { rank: 0, rss: T::INFINITY, nuclear_norm: T::ZERO };
        Ok(Self {
            fit,
            memory: workspace,
            fista: Fista::default(),
            point_rank: 0,
            iterate: start,
            trial: start,
            step_norm_squared: T::ZERO,
            short_steps: 0,
            growing_steps: 0,
            step_size: T::ONE,
            lambda: T::INFINITY,
        })
    }

    super::fit::accessors!();

    /// Computes the leading singular triplets of the extrapolated point after a gradient step.
    #[inline(never)]
    fn decompose(&mut self, width: usize) -> Result<()> {
        let Buffers { point_left, point_right, left, right, values, inner, scratch } =
            partition(self.fit.shape, &mut self.memory)?;
        let factors = [point_left, point_right].map(|f| columns(f, 0..self.point_rank).into_view());
        let operator = SparsePlusLowRank {
            residual: Residual { table: &self.fit.table, factors },
            step: self.step_size,
            memory: RefCell::new((&mut self.fit.scratch, inner)),
        };
        let [left, right] = [left, right].map(|factor| columns(factor, 0..width));
        subspace_step(&operator, left, head_mut(values, width), right, scratch)
    }

    /// Soft-thresholds those singular values, which leaves the trial point as `left`·`right`ᵀ.
    #[inline(never)]
    fn threshold(&mut self, width: usize) -> Result<Evaluation<T>> {
        let Buffers { mut left, right, values, .. } = partition(self.fit.shape, &mut self.memory)?;
        let largest = at(values, 0);
        let lambda = T::from_f64(CONTINUATION) * self.lambda.min(largest / self.step_size);
        self.lambda = lambda.max(self.fit.posterior.penalty.unwrap_or_default());
        let values = head_mut(values, width.min(self.fit.shape.rank()));
        values.iter_mut().for_each(|value| *value -= self.step_size * self.lambda);
        let rank = values.iter().take_while(|&&value| value > T::EPSILON * largest).count();
        for row in left.iter_rows_mut() {
            row.iter_mut().zip(head(values, rank)).for_each(|(entry, &value)| *entry *= value);
        }
        let factors = [left, right].map(|factor| columns(factor, 0..rank).into_view());
        let rss =
            Residual { table: &self.fit.table, factors }.sum_of_squares(&mut self.fit.scratch);
        Ok(Evaluation { rank, rss, nuclear_norm: sum(head(values, rank)) })
    }

    /// ‖trial − iterate‖², within the trial's row space and then outside it, so nothing cancels.
    #[inline(never)]
    fn compute_step_norm_squared(&mut self) -> Result<T> {
        let Buffers { point_left, point_right, left, right, inner, .. } =
            partition(self.fit.shape, &mut self.memory)?;
        let ([x, y], rank) = (self.fit.posterior.means(), self.trial.rank);
        let [left, right] = [left, right].map(|factor| columns(factor, 0..rank).into_view());
        let mut overlap = Workspace::new(inner, &mut []).matrix(y.cols(), rank);
        multiply(y.t(), right, overlap.view_mut())?;
        let (mut within, mut outside) =
            (columns(point_left, 0..rank), columns(point_right, 0..y.cols()));
        within.copy_from(left)?;
        gemm(-T::ONE, x, &overlap, T::ONE, within.view_mut())?;
        outside.copy_from(y)?;
        gemm(-T::ONE, right, overlap.t(), T::ONE, outside.view_mut())?;
        let squares = |k| [y, outside.view()].map(|f| f.column(k).map(T::squared).sum::<T>());
        Ok(sum_of_squares(within.view()) + (0..y.cols()).map(squares).map(|[a, b]| a * b).sum())
    }

    fn reduce_step_size(&mut self, factor: T) {
        self.step_size = (factor * self.step_size).max(T::ONE);
    }

    #[inline(always)]
    fn iterate(&mut self) -> Result<Status> {
        let mut fista = self.fista;
        let trial = fista.step(self)?;
        self.fista = fista;
        if trial == Trial::Reject {
            return Ok(Status::Running);
        }
        let Fit { table, posterior, scratch, settings, .. } = &mut self.fit;
        let dof = rebalance_and_truncate(self.iterate.rss, table, posterior, scratch.workspace())?;
        let horizon = T::from_f64(HORIZON) / (self.step_size * table.observed_fraction());
        let tolerance = settings.tolerance().squared() * dof * posterior.noise_variance;
        let is_short =
            self.step_norm_squared <= (tolerance / horizon.squared()).max(table.rounding_floor());
        let is_final_lambda = self.lambda <= posterior.penalty.unwrap_or_default().max(T::EPSILON);
        self.short_steps = if is_short && is_final_lambda { self.short_steps + 1 } else { 0 };
        Ok(if self.short_steps >= MIN_SHORT_STEPS { Status::Converged } else { Status::Running })
    }
}

impl<T: Real> ProximalProblem<T> for Convex<'_, T> {
    /// Rejects a trial that raises the objective beyond rounding, unless it is a plain unit step.
    #[inline(always)]
    fn compute_trial(&mut self, steps_since_restart: usize) -> Result<Trial> {
        let width = self.fit.shape.oversample(self.fit.posterior.rank, OVERSAMPLING);
        self.decompose(width)?;
        self.trial = self.threshold(width)?;
        let objective =
            |at: Evaluation<T>| T::from_f64(0.5) * at.rss + self.lambda * at.nuclear_norm;
        let floor = self.fit.table.rounding_floor();
        let rounding = floor + (floor * self.trial.rss).sqrt() * T::from_f64(1e-3);
        let limit = objective(self.iterate) * (T::ONE + T::from_f64(64.0) * T::EPSILON) + rounding;
        let has_momentum = steps_since_restart > 1;
        let is_rejected =
            objective(self.trial) > limit && (has_momentum || self.step_size > T::ONE);
        if !is_rejected {
            let step = self.compute_step_norm_squared()? * self.fit.table.observed_fraction();
            self.growing_steps =
                if step > self.step_norm_squared { self.growing_steps + 1 } else { 0 };
            self.step_norm_squared = step;
        }
        if is_rejected && !has_momentum {
            self.reduce_step_size(T::from_f64(0.5));
        } else if self.growing_steps >= if is_rejected { 1 } else { MAX_GROWING_STEPS } {
            self.reduce_step_size(T::from_f64(DAMPING_FACTOR));
            self.growing_steps = 0;
        }
        Ok(if is_rejected { Trial::Reject } else { Trial::Accept })
    }

    #[inline(never)]
    fn extrapolate(&mut self, momentum: Option<T>) -> Result<()> {
        let Buffers { point_left, point_right, left, right, .. } =
            partition(self.fit.shape, &mut self.memory)?;
        let (rank, weights) =
            momentum.map_or((0, [T::ONE; 2]), |m| (self.trial.rank, [T::ONE + m, -m]));
        let trial = [left, right].map(|factor| columns(factor, 0..rank).into_view());
        let sources = trial.into_iter().zip(self.fit.posterior.means()).zip([weights, [T::ONE; 2]]);
        for (mut point, ((new, old), weights)) in [point_left, point_right].into_iter().zip(sources)
        {
            T::copy_scaled(&mut columns(point.view_mut(), 0..rank), &new.into(), weights[0]);
            T::copy_scaled(&mut columns(point, rank..rank + old.cols()), &old.into(), weights[1]);
        }
        self.point_rank = rank + if weights[1] == T::ZERO { 0 } else { self.fit.posterior.rank };
        if momentum.is_some() {
            set_components(&trial, &self.fit.table, &mut self.fit.posterior);
            self.iterate = self.trial;
        }
        Ok(())
    }
}

fn partition<'m, T: Real>(
    shape: Shape,
    memory: &'m mut Workspace<'_, T>,
) -> Result<Buffers<'m, T>> {
    Buffers::partition(shape, shape.oversample(shape.rank(), OVERSAMPLING), memory.reborrow())
}

fn columns<T: Real>(matrix: MatMut<'_, T>, range: Range<usize>) -> MatMut<'_, T> {
    let rows = 0..matrix.rows();
    matrix.into_block(rows, range)
}

impl<T: Real> Solver for Convex<'_, T> {
    #[cfg_attr(feature = "cli", inline(never))]
    fn step(&mut self) -> Result<Status> {
        if !self.fit.is_started() {
            self.fit.initialize(Default::default())?;
            let Buffers { right, .. } = partition(self.fit.shape, &mut self.memory)?;
            Random::new(self.fit.settings.seed).fill_centred(right);
            self.step_size =
                (T::from_f64(INITIAL_STEP_SIZE) / self.fit.table.observed_fraction()).max(T::ONE);
        } else if self.fit.status == Status::Running {
            let status = self.iterate()?;
            self.fit.finish_iteration(status);
        }
        Ok(self.fit.status)
    }

    fn iterations(&self) -> usize {
        self.fit.iterations
    }
}
