//! Regression in one call.

use super::{Matrix, Memory};
use crate::error::check_shape;
use crate::linalg::vector::max_abs;
use crate::regression::{Model, Regression, Report, Settings, Shape, Uncertainty};
use crate::{Error, Mat, Real, Result, Solver};
use std::vec::Vec;

/// Fits `y` (n × k, NaN where missing) from `x` (n × p) with [`Regression`], choosing everything from
/// the data.
///
/// # Errors
/// If the rows differ in number, an entry is infinite, or `x` holds NaN.
///
/// ```
/// use thinrank::host::{Matrix, regress};
///
/// let x = Matrix::from_fn(30, 5, |i, j| ((i * i * (j + 2) + j) % 31) as f64)?;
/// let y = Matrix::from_fn(30, 2, |i, j| x.at(i, 3) * (j + 1) as f64 - 4.0)?;
/// let (model, report) = regress(x.view(), y.view())?;
/// assert_eq!((model.view().active_rows, report.rank), (&[3][..], 1));
/// assert!((model.predict(x.view())?.at(7, 1) - y.at(7, 1)).abs() < 1e-9);
/// # Ok::<(), thinrank::Error>(())
/// ```
pub fn regress<T: Real>(x: Mat<'_, T>, y: Mat<'_, T>) -> Result<(RegressionModel<T>, Report<T>)> {
    regress_with(x, y, regression_shape(x, y), Settings::default())
}

/// The shape of these data, which allows missing values if `y` has any, with no bounds on the model.
pub fn regression_shape<T: Real>(x: Mat<'_, T>, y: Mat<'_, T>) -> Shape {
    let gaps = y.iter_rows().any(|row| !max_abs(row).is_finite());
    Shape { gaps, ..Shape::new(x.rows(), x.cols(), y.cols()) }
}

/// Like [`regress`], within the bounds of `shape` and with these settings.
///
/// # Errors
/// As for [`Regression::new`] and [`regress`].
///
/// ```
/// use thinrank::host::{Matrix, regress_with, regression_shape};
/// use thinrank::regression::{Settings, Shape};
///
/// let mut random = thinrank::Random::new(1);
/// let x = Matrix::from_fn(50, 5, |_, _| random.normal::<f64>())?;
/// let y = Matrix::from_fn(50, 1, |i, _| 3.0 * x.at(i, 2) + 0.1 * x.at(i, 4))?;
/// let shape = Shape { max_rows: 1, ..regression_shape(x.view(), y.view()) };
/// let (model, _report) = regress_with(x.view(), y.view(), shape, Settings::default())?;
/// assert_eq!(model.view().active_rows, [2]);
/// # Ok::<(), thinrank::Error>(())
/// ```
pub fn regress_with<T: Real>(
    x: Mat<'_, T>,
    y: Mat<'_, T>,
    shape: Shape,
    settings: Settings,
) -> Result<(RegressionModel<T>, Report<T>)> {
    let mut memory = Memory::new(shape.need())?;
    let mut solver = Regression::new(x, y, shape, settings, memory.workspace())?;
    solver.solve()?;
    Ok((RegressionModel::from_solver(&solver)?, solver.report()))
}

/// A regression [`Model`] that owns its data.
#[derive(Clone, Debug, PartialEq)]
pub struct RegressionModel<T> {
    predictors: usize,
    rows: Vec<u32>,
    centres: Vec<T>,
    u: Matrix<T>,
    cols: Vec<u32>,
    v: Matrix<T>,
    offsets: Vec<T>,
    uncertainty: Option<OwnedUncertainty<T>>,
}

#[derive(Clone, Debug, PartialEq)]
struct OwnedUncertainty<T> {
    noise_std: Vec<T>,
    slope_std: Vec<T>,
    leverage_factor: Matrix<T>,
}

impl<T: Real> RegressionModel<T> {
    /// Copies a model out of a solver or a file.
    ///
    /// # Errors
    /// As for [`Model::check`].
    pub fn from_view(model: &Model<'_, T>) -> Result<Self> {
        model.check()?;
        Ok(Self {
            predictors: model.predictors,
            rows: model.active_rows.to_vec(),
            centres: model.centres.to_vec(),
            u: Matrix::from_view(model.u)?,
            cols: model.active_cols.to_vec(),
            v: Matrix::from_view(model.v)?,
            offsets: model.offsets.to_vec(),
            uncertainty: None,
        })
    }

    /// Copies a solver's model, with its prediction intervals if the fit has finished.
    ///
    /// # Errors
    /// If an allocation fails, or a number overflows.
    pub fn from_solver(solver: &Regression<'_, T>) -> Result<Self> {
        let model = Self::from_view(&solver.model())?;
        match solver.uncertainty() {
            Some(uncertainty) => model.with_uncertainty(&uncertainty),
            None => Ok(model),
        }
    }

    /// Adds a copy of the prediction intervals, out of a solver or a file.
    ///
    /// # Errors
    /// As for [`Uncertainty::check`].
    pub fn with_uncertainty(self, uncertainty: &Uncertainty<'_, T>) -> Result<Self> {
        uncertainty.check(&self.view())?;
        let uncertainty = Some(OwnedUncertainty {
            noise_std: uncertainty.noise_std.to_vec(),
            slope_std: uncertainty.slope_std.to_vec(),
            leverage_factor: Matrix::from_view(uncertainty.leverage_factor)?,
        });
        Ok(Self { uncertainty, ..self })
    }

    /// The model y = `intercepts` + x U Vᵀ, keeping the nonzero rows of `u` (p × r) and `v` (k × r).
    ///
    /// # Errors
    /// If the shapes disagree or a number is not finite.
    pub fn from_factors(u: Mat<'_, T>, v: Mat<'_, T>, intercepts: &[T]) -> Result<Self> {
        check_shape("v", v.shape(), (intercepts.len(), u.cols()))?;
        let ((rows, kept_u), (cols, kept_v)) = (nonzero_rows(u)?, nonzero_rows(v)?);
        let centres = std::vec![T::ZERO; rows.len()];
        let (predictors, offsets) = (u.rows(), intercepts.to_vec());
        let model = Self {
            predictors,
            rows,
            centres,
            u: kept_u,
            cols,
            v: kept_v,
            offsets,
            uncertainty: None,
        };
        model.view().check()?;
        Ok(model)
    }

    /// A borrowed view: the selections, the factors, and prediction without a heap.
    pub fn view(&self) -> Model<'_, T> {
        Model {
            predictors: self.predictors,
            active_rows: &self.rows,
            centres: &self.centres,
            u: self.u.view(),
            active_cols: &self.cols,
            v: self.v.view(),
            offsets: &self.offsets,
        }
    }

    /// Predicts each row of `x`.
    ///
    /// # Errors
    /// As for [`Model::predict_rows`].
    pub fn predict(&self, x: Mat<'_, T>) -> Result<Matrix<T>> {
        let model = self.view();
        let mut y = Matrix::zeros(x.rows(), model.responses())?;
        model.predict_rows(x, y.view_mut(), Memory::new(model.predict_rows_need())?.workspace())?;
        Ok(y)
    }

    /// The prediction intervals, which a model from [`regress`] or [`regress_with`] has.
    pub fn uncertainty(&self) -> Option<Uncertainty<'_, T>> {
        self.uncertainty.as_ref().map(|owned| Uncertainty {
            noise_std: &owned.noise_std,
            slope_std: &owned.slope_std,
            leverage_factor: owned.leverage_factor.view(),
        })
    }

    /// The standard error of each prediction for the rows of `x`, against a new reading.
    ///
    /// # Errors
    /// As for [`predict`](Self::predict), or if the model has no [`uncertainty`](Self::uncertainty).
    pub fn predict_std(&self, x: Mat<'_, T>) -> Result<Matrix<T>> {
        let absent =
            Error::InvalidInput { name: "the model", cause: "has no prediction intervals" };
        let (model, uncertainty) = (self.view(), self.uncertainty().ok_or(absent)?);
        check_shape("x", x.shape(), (x.rows(), self.predictors))?;
        let mut std = Matrix::zeros(x.rows(), model.responses())?;
        for (row, (x, std)) in x.iter_rows().zip(std.view_mut().iter_rows_mut()).enumerate() {
            model.check_sample(row, x)?;
            model.predict_std(&uncertainty, x, std)?;
        }
        Ok(std)
    }

    /// The full coefficient matrix Θ (p × k).
    ///
    /// # Errors
    /// If the allocation fails.
    pub fn coefficients(&self) -> Result<Matrix<T>> {
        let mut theta = Matrix::zeros(self.predictors, self.offsets.len())?;
        self.view().coefficients(theta.view_mut())?;
        Ok(theta)
    }
}

fn nonzero_rows<T: Real>(factor: Mat<'_, T>) -> Result<(Vec<u32>, Matrix<T>)> {
    let nonzero = |&row: &u32| factor.row(row as usize).iter().any(|&entry| entry != T::ZERO);
    let rows: Vec<u32> = (0..factor.rows() as u32).filter(nonzero).collect();
    let kept = Matrix::from_fn(rows.len(), factor.cols(), |i, j| factor.at(rows[i] as usize, j))?;
    Ok((rows, kept))
}
