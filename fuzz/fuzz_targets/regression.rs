//! The default regression solver on any small table: a valid model within its bounds, or an
//! error that matches the data.
#![no_main]

use arbitrary::Arbitrary;
use libfuzzer_sys::fuzz_target;
use thinrank::host::Matrix;
use thinrank::model::Aligned;
use thinrank::regression::{Model, RankRule, Regression, Settings, Shape, SparsityRule};
use thinrank::{Error, Solver, Status, Workspace};

#[derive(Arbitrary, Debug)]
struct Input {
    sizes: [u8; 6],
    rules: [u8; 2],
    gaps: bool,
    intercept: bool,
    /// Indices of cells, with arbitrary bit patterns.
    arbitrary_cells: Vec<(u8, f32)>,
    /// The other cells, as small integers, which produce ties and dependent columns.
    cells: Vec<i8>,
}

fuzz_target!(|input: Input| {
    let [samples, predictors, responses, rank, rows, cols] =
        std::array::from_fn(|i| 1 + usize::from(input.sizes[i]) % [20, 8, 4, 5, 9, 5][i]);
    let mut cells = input.cells.iter().cycle().map(|&cell| f32::from(cell));
    let width = predictors + responses;
    let mut table = Matrix::from_fn(samples, width, |_, _| cells.next().unwrap_or(0.0)).unwrap();
    for &(index, value) in input.arbitrary_cells.iter().take(12) {
        table.as_mut_slice()[usize::from(index) % (samples * width)] = value;
    }
    let x = table.view().block(0..samples, 0..predictors);
    let y = table.view().block(0..samples, predictors..width);
    let shape = Shape {
        samples,
        predictors,
        responses,
        max_rank: rank,
        max_rows: rows,
        max_cols: cols,
        gaps: input.gaps,
    };
    let ranks = [RankRule::Automatic, RankRule::BuneaSheWegkamp, RankRule::Validation];
    let sparsities =
        [SparsityRule::Automatic, SparsityRule::InformationCriterion, SparsityRule::Validation];
    let settings = Settings {
        intercept: input.intercept,
        rank_rule: ranks[usize::from(input.rules[0]) % 3],
        sparsity_rule: sparsities[usize::from(input.rules[1]) % 3],
        ..Settings::default()
    };

    let (mut reals, mut indices) =
        (vec![f32::NAN; shape.need().reals], vec![!0; shape.need().indices]);
    let workspace = Workspace::new(&mut reals, &mut indices);
    let mut solver = Regression::new(x, y, shape, settings, workspace).unwrap();
    let outcome = solver.solve();
    assert_eq!(solver.step(), outcome, "a final status or an error must persist");
    match outcome {
        Ok(status) => assert_ne!(status, Status::Running),
        Err(Error::NotFinite { name: "x", row, col }) => {
            return assert!(!x.at(row, col).is_finite());
        }
        Err(Error::NotFinite { name: "y", row, col }) => {
            return assert!(!y.at(row, col).is_finite());
        }
        Err(Error::InvalidInput { name: "y", .. }) => {
            return assert!((0..responses).any(|col| y.column(col).all(f32::is_nan)));
        }
        Err(Error::Overflow { .. }) => {
            let extreme = |cell: &f32| *cell != 0.0 && !(1e-25..1e25).contains(&cell.abs());
            return assert!(table.as_slice().iter().any(extreme));
        }
        Err(error) => panic!("{error}"),
    }

    let (model, report) = (solver.model(), solver.report());
    assert!(
        report.rank <= rank && report.active_rows <= rows && report.active_cols <= cols,
        "{report:?}"
    );
    let (uncertainty, mut bytes) = (solver.uncertainty().unwrap(), Aligned([0; 1024]));
    let length = model.save_with_uncertainty(&uncertainty, &[], &mut bytes.0).unwrap();
    let loaded = Model::<f32>::load(&bytes.0[..length]).unwrap();
    assert_eq!(
        (loaded.active_rows, loaded.active_cols, loaded.offsets),
        (model.active_rows, model.active_cols, model.offsets)
    );

    // On the independent samples that it fitted, the model is never much worse than its offsets.
    let mut fitted = vec![0.0; responses];
    let mut squares = vec![[0.0f64; 2]; responses];
    for (row, (x, y)) in x.iter_rows().zip(y.iter_rows()).enumerate() {
        model.predict(x, &mut fitted).unwrap();
        for col in (0..responses).filter(|&col| !y[col].is_nan() && !solver.is_outlier(row, col)) {
            squares[col][0] += (f64::from(y[col]) - f64::from(fitted[col])).powi(2);
            squares[col][1] += (f64::from(y[col]) - f64::from(model.offsets[col])).powi(2);
        }
    }
    if report.serial_correlation == 0.0 && table.as_slice().iter().all(|cell| cell.abs() < 1e6) {
        let ratios = squares
            .iter()
            .filter(|[_, null_rss]| *null_rss > 1e-6)
            .map(|[model_rss, null_rss]| model_rss / null_rss);
        assert!(ratios.sum::<f64>() <= 1.01 * responses as f64, "{squares:?}");
    }
});
