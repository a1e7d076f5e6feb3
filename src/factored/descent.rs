//! Projected gradient descent on Z = [U; V]:
//!
//! ```text
//! Z ← Hard(Z − η∇[f(U Vᵀ) + g(U, V)])
//! ```
//!
//! Hard keeps the s₁ rows of U and the s₂ rows of V with the largest norms (Yu, Gupta and Kolar,
//! 2020). η alternates between the two step sizes of Barzilai and Borwein (1988).

use super::settings::Buffers;
use super::{Loss, Penalty, Settings, Shape, Step, balance};
use crate::error::check_parameter;
use crate::linalg::keep_top_rows;
use crate::linalg::vector::{add_scaled, copy, dot, head_mut, scale, sum_of_squares};
use crate::stats::Plateau;
use crate::{Error, Mat, MatMut, Real, Result, Solver, Status, Workspace};
use core::mem::swap;

/// A small ridge balances the factors slowly, so they are balanced exactly at this step interval.
const BALANCE_INTERVAL: usize = 16;
/// Above this relative gradient norm, slow progress is due to conditioning and is no plateau.
const NEAR_STATIONARY_TOLERANCE: f64 = 3e-4;
/// The fewest iterations over which the objective can show a plateau.
const MIN_PLATEAU_WINDOW: usize = 10;
/// The factor on η after a rejected step.
const BACKTRACKING_FACTOR: f64 = 0.25;
/// The largest factor by which η grows in one step.
const MAX_STEP_GROWTH: f64 = 1024.0;
/// The floor on ‖Z‖² as a fraction of its initial value, for factors that converge to zero.
const MIN_NORM_SQUARED_FRACTION: f64 = 1e-4;

/// Gradient descent on U and V, with a penalty and optional hard thresholding of their rows. The
/// objective never increases by more than its rounding error.
///
/// Write the initial point into [`factors_mut`](Self::factors_mut). Then pass the same loss to each
/// step, or attach it with [`with_loss`](Self::with_loss), which gives a [`Solver`]. A step costs
/// one evaluation of the loss and at most 2(m + n)r² further multiply-adds.
///
/// ```
/// use thinrank::factored::{Descent, Loss, Settings, Shape};
/// use thinrank::host::{Matrix, Memory};
/// use thinrank::linalg::{gemm, multiply, vector::sum_of_squares};
/// use thinrank::{Mat, MatMut, Random, Result, Status};
///
/// /// ½‖U Vᵀ − M‖²
/// struct Distance(Matrix<f64>);
///
/// impl Loss<f64> for Distance {
///     fn curvature(&self) -> f64 {
///         1.0
///     }
///
///     fn evaluate(&mut self, u: Mat<f64>, v: Mat<f64>, du: MatMut<f64>, dv: MatMut<f64>) -> Result<f64> {
///         let mut residual = self.0.clone();
///         gemm(1.0, u, v.t(), -1.0, residual.view_mut())?;
///         multiply(&residual, v, du)?;
///         multiply(residual.t(), u, dv)?;
///         Ok(0.5 * sum_of_squares(residual.view()))
///     }
/// }
///
/// let mut loss = Distance(Matrix::from_fn(6, 4, |i, j| (i + j) as f64)?);
/// let shape = Shape { rows: 6, cols: 4, rank: 2 };
/// let mut memory = Memory::new(shape.need())?;
/// let mut descent = Descent::new(shape, Settings::default(), memory.workspace())?;
/// let (u, v) = descent.factors_mut();
/// Random::new(1).fill_normal(u);
/// Random::new(2).fill_normal(v);
/// assert_eq!(descent.solve(&mut loss)?, Status::Converged);
/// assert!(descent.objective() < 1e-12);
/// # Ok::<(), thinrank::Error>(())
/// ```
pub struct Descent<'a, T, L = ()> {
    state: State<'a, T>,
    loss: L,
}

impl<'a, T: Real> Descent<'a, T> {
    /// A solver whose factors are zero.
    ///
    /// # Errors
    /// If a setting is out of range, or the workspace is shorter than [`Shape::need`].
    pub fn new(shape: Shape, settings: Settings<T>, workspace: Workspace<'a, T>) -> Result<Self> {
        settings.check(shape)?;
        let buffers = Buffers::partition(shape, workspace)?;
        buffers.point.fill(T::ZERO);
        let state = State {
            shape,
            settings,
            buffers,
            objective: T::INFINITY,
            step_size: T::ZERO,
            min_norm_squared: T::ZERO,
            iterations: 0,
            steps_since_balance: 0,
            is_trial_accepted: false,
            plateau: Plateau::new(MIN_PLATEAU_WINDOW, T::INFINITY),
            status: Status::Running,
        };
        Ok(Self { state, loss: () })
    }

    /// Attaches the loss, so that the result implements [`Solver`].
    pub fn with_loss<L: Loss<T>>(self, loss: L) -> Descent<'a, T, L> {
        Descent { state: self.state, loss }
    }

    /// Evaluates the loss at one trial point, and accepts it unless the objective increases. Once
    /// the status is final, further calls return it again.
    ///
    /// # Errors
    /// If the loss returns an error, or is not finite at the initial point.
    pub fn step(&mut self, loss: &mut (impl Loss<T> + ?Sized)) -> Result<Status> {
        self.state.step(loss)
    }

    /// Steps until the status is final.
    ///
    /// # Errors
    /// As for [`step`](Self::step).
    pub fn solve(&mut self, loss: &mut (impl Loss<T> + ?Sized)) -> Result<Status> {
        while self.step(loss)? == Status::Running {}
        Ok(self.status())
    }
}

impl<T: Real, L> Descent<'_, T, L> {
    /// U and V: the best iterate so far.
    pub fn factors(&self) -> (Mat<'_, T>, Mat<'_, T>) {
        self.state.shape.view(self.state.buffers.point).into()
    }

    /// U and V, to write an initial point into. Resets the iteration count and the status.
    /// A column that is zero in both factors stays zero.
    pub fn factors_mut(&mut self) -> (MatMut<'_, T>, MatMut<'_, T>) {
        let state = &mut self.state;
        (state.iterations, state.status, state.objective) = (0, Status::Running, T::INFINITY);
        state.shape.split(state.buffers.point).into()
    }

    /// The loss plus the penalty at [`factors`](Self::factors); infinite before the first step.
    pub fn objective(&self) -> T {
        self.state.objective
    }

    /// The evaluations of the loss so far.
    pub fn iterations(&self) -> usize {
        self.state.iterations
    }

    /// The status that the last step returned.
    pub fn status(&self) -> Status {
        self.state.status
    }

    /// Whether the last step evaluated the loss at the current factors.
    pub(crate) fn is_trial_accepted(&self) -> bool {
        self.state.is_trial_accepted
    }
}

impl<T: Real, L: Loss<T>> Solver for Descent<'_, T, L> {
    fn step(&mut self) -> Result<Status> {
        self.state.step(&mut self.loss)
    }

    fn iterations(&self) -> usize {
        self.state.iterations
    }
}

struct State<'a, T> {
    shape: Shape,
    settings: Settings<T>,
    buffers: Buffers<'a, T>,
    objective: T,
    step_size: T,
    min_norm_squared: T,
    iterations: usize,
    steps_since_balance: usize,
    is_trial_accepted: bool,
    plateau: Plateau<T>,
    status: Status,
}

impl<T: Real> State<'_, T> {
    fn step(&mut self, loss: &mut (impl Loss<T> + ?Sized)) -> Result<Status> {
        self.is_trial_accepted = false;
        if self.status != Status::Running {
            return Ok(self.status);
        }
        let is_rebalancing = matches!(self.settings.penalty, Penalty::Ridge(_))
            && self.settings.step == Step::Derived
            && self.steps_since_balance >= BALANCE_INTERVAL;
        copy(self.buffers.point, self.buffers.trial);
        if is_rebalancing {
            self.balance_trial()?;
        } else if self.iterations > 0 {
            self.take_gradient_step(loss.curvature());
        }
        self.threshold_trial()?;
        let objective = self.evaluate_trial(loss)?;
        if self.iterations == 0 {
            self.initialise_step_size(objective, loss.curvature())?;
        } else if !is_rebalancing {
            self.test_trial(objective, loss.curvature());
        } else if objective <= self.objective + self.objective_rounding() {
            self.accept_trial(objective);
        }
        self.steps_since_balance = if is_rebalancing { 0 } else { self.steps_since_balance + 1 };
        self.iterations += 1;
        if self.status == Status::Running && self.iterations >= self.settings.max_iterations {
            self.status = Status::IterationLimit;
        }
        Ok(self.status)
    }

    /// Z − η∇, with η limited to 2/L on the rows outside the support.
    #[inline(never)]
    fn take_gradient_step(&mut self, curvature: T) {
        add_scaled(-self.step_size, self.buffers.gradient, self.buffers.trial);
        let sizes = self.settings.support_sizes(self.shape);
        if self.settings.step != Step::Derived || sizes == [None; 2] {
            return;
        }
        let lipschitz = self.norm_and_lipschitz(curvature).1;
        let damping = (T::from_f64(2.0) / (lipschitz * self.step_size)).min(T::ONE);
        let factors = self.shape.view(self.buffers.point).into_iter().zip(sizes);
        for ((factor, size), mut trial) in factors.zip(self.shape.split(self.buffers.trial)) {
            let rows = factor.iter_rows().zip(trial.iter_rows_mut());
            rows.filter(|(row, _)| size.is_some() && is_zero(row))
                .for_each(|(_, row)| scale(damping, row));
        }
    }

    #[inline(always)]
    fn balance_trial(&mut self) -> Result<()> {
        let [left, right] = self.shape.split(self.buffers.trial);
        let mut scratch = self.buffers.scratch.reborrow();
        balance(left, right, scratch.reals(self.shape.rank), scratch)
    }

    /// Hard(U, s₁) and Hard(V, s₂).
    #[inline(never)]
    fn threshold_trial(&mut self) -> Result<()> {
        let sizes = self.settings.support_sizes(self.shape);
        let norms = self.buffers.scratch.reborrow().reals(self.shape.rows.max(self.shape.cols));
        for (factor, size) in self.shape.split(self.buffers.trial).into_iter().zip(sizes) {
            if let Some(size) = size {
                let norms = head_mut(norms, factor.rows());
                keep_top_rows(factor, size, norms)?;
            }
        }
        Ok(())
    }

    #[inline(never)]
    fn evaluate_trial(&mut self, loss: &mut (impl Loss<T> + ?Sized)) -> Result<T> {
        let factors = self.shape.view(self.buffers.trial);
        let [mut left, mut right] = self.shape.split(self.buffers.trial_gradient);
        let value = loss.evaluate(factors[0], factors[1], left.view_mut(), right.view_mut())?;
        let square = &mut self.buffers.scratch.reborrow().matrix(self.shape.rank, self.shape.rank);
        let penalty = self.settings.penalty;
        Ok(value + penalty.add_gradients(loss.curvature(), factors, [left, right], square)?)
    }

    fn initialise_step_size(&mut self, objective: T, curvature: T) -> Result<()> {
        check_parameter("Loss::curvature", curvature, curvature > T::ZERO, "positive")?;
        if !objective.is_finite() {
            return Err(Error::Overflow { name: "the objective at the initial point" });
        }
        self.accept_trial(objective);
        self.steps_since_balance = 0;
        self.plateau = Plateau::new(MIN_PLATEAU_WINDOW, objective);
        self.min_norm_squared =
            T::from_f64(MIN_NORM_SQUARED_FRACTION) * dot(self.buffers.point, self.buffers.point);
        self.step_size = match self.settings.step {
            Step::Derived => T::ONE / self.norm_and_lipschitz(curvature).1,
            Step::Fixed(size) => size,
        };
        Ok(())
    }

    /// Afterwards the trial's buffers hold the previous iterate.
    fn accept_trial(&mut self, objective: T) {
        swap(&mut self.buffers.point, &mut self.buffers.trial);
        swap(&mut self.buffers.gradient, &mut self.buffers.trial_gradient);
        (self.objective, self.is_trial_accepted) = (objective, true);
    }

    fn objective_rounding(&self) -> T {
        T::from_f64(64.0) * T::EPSILON * self.objective.abs()
    }

    /// ‖Z‖, and the gradient's local Lipschitz estimate L = curvature · ‖Z‖² + λ.
    fn norm_and_lipschitz(&self, curvature: T) -> (T, T) {
        let norm_squared = dot(self.buffers.point, self.buffers.point).max(self.min_norm_squared);
        let lipschitz = curvature * norm_squared + self.settings.penalty.ridge();
        (norm_squared.sqrt(), lipschitz.max(T::MIN_POSITIVE))
    }

    /// Accepts or rejects the trial point, and sets the next step size and the status.
    #[inline(never)]
    fn test_trial(&mut self, objective: T, curvature: T) {
        let rounding = self.objective_rounding();
        let is_lower = objective <= self.objective + rounding
            && (objective < self.objective - rounding || self.trapezoid_change() <= T::ZERO);
        if is_lower {
            self.accept_trial(objective);
        }
        let (norm, lipschitz) = self.norm_and_lipschitz(curvature);
        let tolerance = self.settings.tolerance.max(T::from_f64(4.0) * T::EPSILON);
        let gradient_norm = self.support_norm_squared(self.buffers.gradient).sqrt();
        let is_stationary = |tolerance| gradient_norm <= tolerance * lipschitz * norm;
        let is_plateau = self.plateau.update(
            self.iterations,
            self.objective,
            is_stationary(T::from_f64(NEAR_STATIONARY_TOLERANCE)),
            self.settings.objective_rel_tolerance,
        );
        add_scaled(-T::ONE, self.buffers.point, self.buffers.trial);
        let step_norm_squared = dot(self.buffers.trial, self.buffers.trial);
        // A step that changed the support is long, whatever the gradient on the new support.
        let is_step_short = !is_lower || step_norm_squared <= tolerance * norm.squared();
        let is_fixed = self.settings.step != Step::Derived;
        if is_plateau || (is_stationary(tolerance) && is_step_short) {
            self.status = Status::Converged;
        } else if !is_lower {
            self.step_size *= T::from_f64(BACKTRACKING_FACTOR);
            if is_fixed || self.step_size * lipschitz < T::EPSILON.squared() {
                self.status = Status::Stalled;
            }
        } else if step_norm_squared == T::ZERO && (is_fixed || self.step_size * lipschitz > T::ONE)
        {
            self.status = Status::Stalled;
        } else if !is_fixed {
            self.update_step_size(step_norm_squared);
        }
    }

    /// Twice the objective's change by the trapezoid rule. Gradients resolve a change that is
    /// below the objective's rounding error.
    fn trapezoid_change(&self) -> T {
        let Buffers { point, gradient, trial, trial_gradient, .. } = &self.buffers;
        let steps = trial.iter().zip(&**point).map(|(&to, &from)| to - from);
        let slopes = gradient.iter().zip(&**trial_gradient).map(|(&from, &to)| from + to);
        steps.zip(slopes).map(|(step, slope)| step * slope).sum()
    }

    /// With the last step s, which `trial` holds negated, and the gradient's change y: the short
    /// step size sᵀy/yᵀy if it is under half of the long one sᵀs/sᵀy, or else the long one.
    fn update_step_size(&mut self, step_norm_squared: T) {
        add_scaled(-T::ONE, self.buffers.gradient, self.buffers.trial_gradient);
        let inner_product = dot(self.buffers.trial, self.buffers.trial_gradient);
        self.step_size = if inner_product > T::ZERO {
            let long = step_norm_squared / inner_product;
            let short = inner_product / self.support_norm_squared(self.buffers.trial_gradient);
            let chosen = if short < T::from_f64(0.5) * long { short } else { long };
            chosen.min(T::from_f64(MAX_STEP_GROWTH) * self.step_size)
        } else {
            T::from_f64(2.0) * self.step_size
        };
    }

    /// ‖`stacked`‖² over the rows in the support of Z.
    fn support_norm_squared(&self, stacked: &[T]) -> T {
        let sizes = self.settings.support_sizes(self.shape);
        let factors = self.shape.view(self.buffers.point).into_iter().zip(sizes);
        let sums = factors.zip(self.shape.view(stacked)).map(|((factor, size), values)| {
            if size.is_none() {
                return sum_of_squares(values);
            }
            let rows = factor.iter_rows().zip(values.iter_rows());
            rows.filter(|(row, _)| !is_zero(row)).map(|(_, values)| dot(values, values)).sum()
        });
        sums.sum()
    }
}

fn is_zero<T: Real>(row: &[T]) -> bool {
    row.iter().all(|&entry| entry == T::ZERO)
}
