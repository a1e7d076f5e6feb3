//! GDT and the reference estimators, in one call each.

use super::{Matrix, Memory, RegressionModel};
use crate::regression::gdt::{self, Gdt};
use crate::regression::reference::{self, Norm, Penalised, Rank};
use crate::{Mat, Real, Result, Solver};
use std::vec::Vec;

/// Runs [`Gdt`] until its status is final.
///
/// # Errors
/// As for [`Gdt::new`], or if the workspace cannot be allocated.
///
/// ```
/// use thinrank::host::{Matrix, regress_gdt};
/// use thinrank::regression::gdt::{Family, Settings, Shape};
///
/// // Three labels, which all follow the sign of the second predictor.
/// let mut random = thinrank::Random::new(1);
/// let x = Matrix::from_fn(60, 5, |_, _| random.normal::<f64>())?;
/// let y = Matrix::from_fn(60, 3, |i, _| f64::from(x.at(i, 1) > 0.0))?;
/// let shape = Shape { active_rows: 1, ..Shape::new(60, 5, 3, 1) };
/// let settings = Settings { family: Family::Logistic, ..Settings::default() };
/// let (model, _report) = regress_gdt(x.view(), y.view(), shape, settings)?;
/// let log_odds = model.predict(thinrank::Mat::from_row(&[0.0, 2.0, 0.0, 0.0, 0.0]))?;
/// assert!(Family::Logistic.mean(log_odds.at(0, 0)) > 0.99);
/// # Ok::<(), thinrank::Error>(())
/// ```
pub fn regress_gdt<T: Real>(
    x: Mat<'_, T>,
    y: Mat<'_, T>,
    shape: gdt::Shape,
    settings: gdt::Settings<T>,
) -> Result<(RegressionModel<T>, gdt::Report<T>)> {
    shape.check(x.shape(), y.shape())?;
    let mut memory = Memory::new(shape.need())?;
    let mut solver = Gdt::new(x, y, shape, settings, memory.workspace())?;
    solver.solve()?;
    Ok((RegressionModel::from_view(&solver.model())?, solver.report()))
}

/// The model y = `intercepts` + x · `theta`, with dense coefficients.
#[derive(Clone, Debug, PartialEq)]
pub struct Coefficients<T> {
    /// Θ, p × k.
    pub theta: Matrix<T>,
    /// One for each response.
    pub intercepts: Vec<T>,
}

impl<T: Real> Coefficients<T> {
    fn zeros(predictors: usize, responses: usize) -> Result<Self> {
        let theta = Matrix::zeros(predictors, responses)?;
        Ok(Self { theta, intercepts: Matrix::zeros(1, responses)?.into_vec() })
    }
}

/// Runs [`Penalised`] until its status is final.
///
/// # Errors
/// As for [`Penalised::new`], or if the workspace cannot be allocated.
///
/// ```
/// use thinrank::regression::reference::{Norm, Settings};
/// use thinrank::{Mat, host::regress_penalised};
///
/// let (x, y) = (Mat::from_column(&[-1.0f64, 1.0]), Mat::from_column(&[1.0, 7.0]));
/// let (fit, _report) = regress_penalised(x, y, Norm::Nuclear, Settings::new(0.5))?;
/// assert!((fit.theta.at(0, 0) - 2.5).abs() < 1e-6 && fit.intercepts == [4.0]);
/// # Ok::<(), thinrank::Error>(())
/// ```
pub fn regress_penalised<T: Real>(
    x: Mat<'_, T>,
    y: Mat<'_, T>,
    norm: Norm,
    settings: reference::Settings<T>,
) -> Result<(Coefficients<T>, reference::Report)> {
    let shape =
        reference::Shape { samples: x.rows(), predictors: x.cols(), responses: y.cols(), norm };
    let mut memory = Memory::new(shape.need())?;
    let mut solver = Penalised::new(x, y, shape, settings, memory.workspace())?;
    solver.solve()?;
    let mut fit = Coefficients::zeros(x.cols(), y.cols())?;
    solver.coefficients(fit.theta.view_mut(), &mut fit.intercepts)?;
    Ok((fit, solver.report()))
}

/// The fit of [`reference::reduced_rank`], and its rank.
///
/// # Errors
/// As for that function, or if the workspace cannot be allocated.
///
/// ```
/// use thinrank::{Mat, host::regress_reduced_rank, regression::reference::Rank};
///
/// let (x, y) = (Mat::from_column(&[-1.0f64, 1.0]), Mat::from_column(&[1.0, 7.0]));
/// let (fit, rank) = regress_reduced_rank(x, y, Rank::AtMost(1), true)?;
/// assert!((fit.theta.at(0, 0) - 3.0).abs() < 1e-12 && rank == 1);
/// # Ok::<(), thinrank::Error>(())
/// ```
pub fn regress_reduced_rank<T: Real>(
    x: Mat<'_, T>,
    y: Mat<'_, T>,
    rank: Rank<T>,
    intercept: bool,
) -> Result<(Coefficients<T>, usize)> {
    let mut memory = Memory::new(reference::reduced_rank_need(x.rows(), x.cols(), y.cols()))?;
    let mut fit = Coefficients::zeros(x.cols(), y.cols())?;
    let (theta, intercepts) = (fit.theta.view_mut(), intercept.then_some(&mut *fit.intercepts));
    let rank = reference::reduced_rank(x, y, rank, theta, intercepts, memory.workspace())?;
    Ok((fit, rank))
}
