//! Fits a regression as the options of `thinrank regress` specify.

use std::num::NonZeroUsize;

use anyhow::{Result, ensure};
use thinrank::host::{Memory, RegressionModel, regress_with, regression_shape};
use thinrank::regression::gdt::{self, Gdt};
use thinrank::regression::{RankRule, Regression, Report, Settings, Shape, SparsityRule};
use thinrank::{Mat, Need, Real, Solver, Status};

use crate::progress::solve_with_progress;

#[derive(clap::Args)]
pub struct FitOptions {
    /// The largest rank [default: chosen from the data]
    #[arg(long, value_name = "R")]
    pub rank: Option<NonZeroUsize>,
    /// The maximum number of predictors to keep [default: chosen from the data]
    #[arg(long, value_name = "S1")]
    pub rows: Option<NonZeroUsize>,
    /// The maximum number of responses to keep [default: chosen from the data]
    #[arg(long, value_name = "S2")]
    pub cols: Option<NonZeroUsize>,
    /// The solver
    #[arg(long, value_enum, default_value_t)]
    method: Method,
    /// Choose the rank by this rule alone
    #[arg(long, value_enum, value_name = "RULE")]
    rank_rule: Option<RankChoice>,
    /// Choose the predictors and responses by this rule alone
    #[arg(long, value_enum, value_name = "RULE")]
    sparsity_rule: Option<SparsityChoice>,
    /// Fit no offsets, and do not center the data
    #[arg(long)]
    pub no_intercept: bool,
}

#[derive(Clone, Copy, Default, clap::ValueEnum)]
enum Method {
    /// Greedy pursuit with backward elimination, and shrinkage if cross-validation favors it
    #[default]
    Auto,
    /// Gradient descent with hard thresholding, as published; it keeps exactly the sizes given
    Gd,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum RankChoice {
    /// Count the singular values above the noise threshold
    BuneaSheWegkamp,
    /// Cross-validation
    Validation,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum SparsityChoice {
    /// Keep terms whose F statistic exceeds a multiple-testing threshold
    InformationCriterion,
    /// Cross-validation
    Validation,
}

pub struct Fit<T> {
    pub model: RegressionModel<T>,
    pub status: Status,
    pub iterations: usize,
    pub need: Need,
    /// The default solver's report; `None` for gradient descent.
    pub report: Option<Report<T>>,
    /// The row and column of each cell of Y that the fit ignored, row by row.
    pub outliers: Vec<(usize, usize)>,
    /// The objective at each step of gradient descent.
    pub objectives: Vec<f64>,
}

impl FitOptions {
    fn settings(&self) -> Settings {
        Settings {
            intercept: !self.no_intercept,
            rank_rule: match self.rank_rule {
                None => RankRule::Automatic,
                Some(RankChoice::BuneaSheWegkamp) => RankRule::BuneaSheWegkamp,
                Some(RankChoice::Validation) => RankRule::Validation,
            },
            sparsity_rule: match self.sparsity_rule {
                None => SparsityRule::Automatic,
                Some(SparsityChoice::InformationCriterion) => SparsityRule::InformationCriterion,
                Some(SparsityChoice::Validation) => SparsityRule::Validation,
            },
            ..Settings::default()
        }
    }

    pub fn fit<T: Real>(&self, x: Mat<'_, T>, y: Mat<'_, T>) -> Result<Fit<T>> {
        let [rank, rows, cols] = [self.rank, self.rows, self.cols]
            .map(|size| size.map_or(usize::MAX, NonZeroUsize::get));
        let shape =
            Shape { max_rank: rank, max_rows: rows, max_cols: cols, ..regression_shape(x, y) };
        if let Method::Gd = self.method {
            return self.fit_gdt(x, y, shape);
        }
        let mut memory = Memory::new(shape.need())?;
        let mut solver = Regression::new(x, y, shape, self.settings(), memory.workspace())?;
        let status = solve_with_progress(&mut solver, |_| {})?;
        let report = solver.report();
        let has_outliers = report.outlier_count + report.excluded_sample_count > 0;
        let rows = 0..if has_outliers { y.rows() } else { 0 };
        let cells = rows.flat_map(|row| (0..y.cols()).map(move |col| (row, col)));
        Ok(Fit {
            model: RegressionModel::from_solver(&solver)?,
            status,
            iterations: report.iterations,
            need: shape.need(),
            report: Some(report),
            outliers: cells.filter(|&(row, col)| solver.is_outlier(row, col)).collect(),
            objectives: Vec::new(),
        })
    }

    /// Plain GDT. Without a rank, the default solver chooses it and any other size that is not
    /// given, with twice its sparsity as Yu, Gupta and Kolar (2020) advise.
    fn fit_gdt<T: Real>(&self, x: Mat<'_, T>, y: Mat<'_, T>, bounds: Shape) -> Result<Fit<T>> {
        let mut shape = gdt::Shape::new(x.rows(), x.cols(), y.cols(), bounds.max_rank);
        if self.rank.is_none() {
            let (_, chosen) = regress_with(x, y, bounds, self.settings())?;
            shape.rank = chosen.rank.max(1);
            shape.active_rows = (2 * chosen.active_rows).clamp(1, x.cols());
            shape.active_cols = (2 * chosen.active_cols).clamp(1, y.cols());
        }
        shape.active_rows = self.rows.map_or(shape.active_rows, NonZeroUsize::get);
        shape.active_cols = self.cols.map_or(shape.active_cols, NonZeroUsize::get);
        let (rank, max_rank) = (shape.rank, x.cols().min(y.cols()));
        ensure!(rank <= max_rank, "--rank is {rank}, but these tables allow at most {max_rank}");
        let settings = gdt::Settings { intercept: !self.no_intercept, ..Default::default() };
        let mut memory = Memory::new(shape.need())?;
        let mut solver = Gdt::new(x, y, shape, settings, memory.workspace())?;
        let mut objectives = Vec::new();
        let status = solve_with_progress(&mut solver, |solver| {
            objectives.push(solver.report().objective.to_f64())
        })?;
        objectives.retain(|objective| objective.is_finite());
        Ok(Fit {
            model: RegressionModel::from_view(&solver.model())?,
            status,
            iterations: solver.iterations(),
            need: shape.need(),
            report: None,
            outliers: Vec::new(),
            objectives,
        })
    }
}
