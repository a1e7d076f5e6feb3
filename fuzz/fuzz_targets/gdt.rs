//! Plain GDT, the reference estimators, sparse SVD and demixing: finite input gives finite output
//! or an error, the constraints hold, and no objective rises.
#![no_main]

use arbitrary::Arbitrary;
use libfuzzer_sys::fuzz_target;
use thinrank::factored::Step;
use thinrank::host::{self, Matrix, Memory};
use thinrank::linalg::vector::norm;
use thinrank::regression::gdt::{self, Family, Gdt};
use thinrank::regression::reference::{self, Norm, Rank};
use thinrank::regression::{demix, sparse_svd};
use thinrank::{Random, Result, Solver, Status};

#[derive(Arbitrary, Debug)]
struct Case {
    estimator: u8,
    sizes: [u8; 6],
    seed: u8,
    /// Powers of two that scale the two inputs, and the noise in them.
    exponents: [i8; 3],
    intercept: bool,
    logistic: bool,
    setting: Option<f32>,
    /// Entries written over the data.
    overrides: Vec<(bool, u16, f32)>,
}

impl Case {
    fn size(&self, index: usize, max: u8) -> usize {
        usize::from(1 + self.sizes[index] % max)
    }

    /// X or Y, as `input` selects: a pattern plus noise, scaled, with its overrides.
    fn data(
        &self,
        input: bool,
        (rows, cols): (usize, usize),
        pattern: impl Fn(usize, usize) -> f32,
    ) -> Matrix<f32> {
        let mut random = Random::new(2 * u64::from(self.seed) + u64::from(input));
        let unit = 2f32.powi(self.exponents[usize::from(input)].into());
        let noise = 2f32.powi(self.exponents[2].min(2).into());
        let mut data = Matrix::from_fn(rows, cols, |i, j| {
            unit * (pattern(i, j) + noise * random.normal::<f32>())
        })
        .unwrap();
        for &(_, index, value) in self.overrides.iter().filter(|entry| entry.0 == input) {
            data.as_mut_slice()[usize::from(index) % (rows * cols)] = value;
        }
        data
    }

    fn regression(&self) -> (Matrix<f32>, Matrix<f32>, Family) {
        let (n, p, k) = (self.size(0, 12), self.size(1, 9), self.size(2, 6));
        let x = self.data(false, (n, p), |i, j| ((i * (j + 1)) % 5) as f32);
        let mut y = self.data(true, (n, k), |i, j| ((i % 5) * j) as f32 - 2.0);
        if !self.logistic {
            return (x, y, Family::Gaussian);
        }
        y.as_mut_slice().iter_mut().for_each(|label| *label = 0.5 + 0.5 * label.signum());
        (x, y, Family::Logistic)
    }
}

fn all_finite(values: &[f32]) -> bool {
    values.iter().all(|value| value.is_finite())
}

fn count_nonzero(values: &[f32]) -> usize {
    values.iter().filter(|&&value| value != 0.0).count()
}

fn check_gdt(case: &Case) -> Result<()> {
    let (x, y, family) = case.regression();
    let unconstrained = gdt::Shape::new(x.rows(), x.cols(), y.cols(), case.size(3, 4));
    let shape = gdt::Shape {
        active_rows: case.size(4, 9).min(x.cols()),
        active_cols: case.size(5, 6).min(y.cols()),
        ..unconstrained
    };
    let step = case.setting.map_or(Step::Derived, Step::Fixed);
    let settings = gdt::Settings {
        family,
        intercept: case.intercept,
        step,
        max_iterations: 40,
        ..Default::default()
    };
    let mut memory = Memory::new(shape.need())?;
    let mut solver = Gdt::new(x.view(), y.view(), shape, settings, memory.workspace())?;
    while solver.report().status == Status::Running {
        let before = solver.report().objective;
        solver.step()?;
        assert!(solver.report().objective <= before * (1.0 + 1e-5) + f32::MIN_POSITIVE);
        let model = solver.model();
        model.check().unwrap();
        assert!(
            model.active_rows.len() <= shape.active_rows
                && model.active_cols.len() <= shape.active_cols
        );
    }
    Ok(())
}

fn check_penalised(case: &Case) -> Result<()> {
    let (x, y, family) = case.regression();
    let penalty = [Norm::Entries, Norm::Rows, Norm::Nuclear][case.size(3, 3) - 1];
    let weighted = reference::Settings::new(case.setting.unwrap_or(0.1));
    let settings =
        reference::Settings { family, intercept: case.intercept, max_iterations: 40, ..weighted };
    let (fit, report) = host::regress_penalised(x.view(), y.view(), penalty, settings)?;
    assert!(all_finite(fit.theta.as_slice()) && all_finite(&fit.intercepts));
    assert!(report.kept > 0 || count_nonzero(fit.theta.as_slice()) == 0);
    Ok(())
}

fn check_reduced_rank(case: &Case) -> Result<()> {
    let ((x, y, _), bound) = (case.regression(), case.size(3, 4));
    let rule = case.setting.map_or(Rank::AtMost(bound), Rank::Penalty);
    let (fit, rank) = host::regress_reduced_rank(x.view(), y.view(), rule, case.intercept)?;
    assert!(all_finite(fit.theta.as_slice()) && all_finite(&fit.intercepts));
    assert!(rank <= x.cols().min(y.cols()) && (case.setting.is_some() || rank <= bound));
    Ok(())
}

fn check_biclusters(case: &Case) -> Result<()> {
    let block =
        |i: usize, j: usize| f32::from(i < 4 && j < 5) - 2.0 * f32::from(i % 5 == 3 && j > 2);
    let table = case.data(false, (case.size(0, 16), case.size(1, 12)), block);
    let (rows, cols) = (case.size(4, 16), case.size(5, 12));
    let settings = sparse_svd::Settings {
        active_rows: Some(rows),
        active_cols: Some(cols),
        intercept: case.intercept,
    };
    let (layers, report) = host::bicluster(table.view(), case.size(3, 3), settings)?;
    assert!(
        all_finite(&layers.values)
            && all_finite(&layers.offsets)
            && (0.0..=1.0).contains(&report.explained)
    );
    assert!(layers.values.is_sorted_by(|a, b| a >= b));
    for (loadings, bound) in [(&layers.left, rows), (&layers.right, cols)] {
        assert!(
            loadings
                .view()
                .iter_rows()
                .all(|row| count_nonzero(row) <= bound && (norm(row) - 1.0).abs() < 1e-3)
        );
    }
    Ok(())
}

fn check_demix(case: &Case) -> Result<()> {
    let (frames, height, width) = (15 + case.size(0, 30), case.size(1, 10), case.size(2, 10));
    let transient = |frame: usize, onset: usize| {
        frame.checked_sub(onset).map_or(0.0, |age| 8.0 * 0.8f32.powi(age as i32))
    };
    let movie = case.data(false, (frames, height * width), |frame, pixel| {
        let (row, col) = (pixel / width, pixel % width);
        f32::from(row < 4 && col < 4) * transient(frame, 3)
            + f32::from((2..6).contains(&row) && col < 3) * transient(frame, 11)
    });
    let shape = demix::Shape { frames, height, width, max_neurons: case.size(3, 4) };
    let (active_frames, active_pixels) = (case.size(4, 20), case.size(5, 100));
    let settings = demix::Settings {
        frame_rate: case.setting,
        active_frames: Some(active_frames),
        active_pixels: Some(active_pixels),
    };
    let (neurons, report) = host::demix(movie.view(), shape, settings)?;
    let count_used_cols = |a: &Matrix<f32>| {
        (0..a.cols()).filter(|&j| a.view().column(j).any(|entry| entry > 0.0)).count()
    };
    assert!(report.neurons <= shape.max_neurons);
    assert!(
        count_used_cols(&neurons.spikes) <= active_frames
            && count_used_cols(&neurons.footprints) <= active_pixels
    );
    for part in [&neurons.footprints, &neurons.traces, &neurons.spikes] {
        assert!(all_finite(part.as_slice()) && part.as_slice().iter().all(|&entry| entry >= 0.0));
    }
    Ok(())
}

fuzz_target!(|case: Case| {
    let estimators =
        [check_gdt, check_penalised, check_reduced_rank, check_biclusters, check_demix];
    // An error is a valid outcome for these inputs.
    let _ = estimators[usize::from(case.estimator) % estimators.len()](&case);
});
