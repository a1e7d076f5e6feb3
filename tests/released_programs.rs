//! The programs in the README, the manual and the output of `thinrank size` of release 0.1.0.
//! Users have copied them, so their calls must keep compiling and working without edits.

use static_cell::ConstStaticCell;
use thinrank::model::Aligned;
use thinrank::{Mat, Need, Result, Solver, Status, Storage};

/// Declares `NEED` and `MEMORY` as `thinrank size` prints them.
macro_rules! declare_memory {
    ($need:expr) => {
        const NEED: Need = $need;
        static MEMORY: ConstStaticCell<Storage<f32, { NEED.reals }, { NEED.indices }>> =
            ConstStaticCell::new(Storage::new());
    };
}

#[test]
fn readme_program_imputes_a_dropout() -> Result<()> {
    use thinrank::stream::tracker::{Settings, Shape, Tracker};

    const SHAPE: Shape = Shape { channels: 3, rank: 2 };
    const NEED: Need = SHAPE.need();

    let mut memory = Storage::<f32, { NEED.reals }, { NEED.indices }>::new();
    let mut tracker = Tracker::new(SHAPE, Settings::default(), memory.workspace())?;
    for time in 0..1000 {
        let wave = (time as f32 * 0.1).sin();
        let pascals = 101_325.0 - 80.0 * wave;
        let reading = if time < 990 { pascals } else { f32::NAN };
        let estimate = tracker.update(&[20.0 + wave, reading, 0.002 * wave])?;
        assert!((estimate.values()[1] - pascals).abs() < 2.0);
    }
    Ok(())
}

#[test]
fn firmware_program_fits_in_its_memory_bound() -> Result<()> {
    use thinrank::simulate::sensors::{Conditions, SensorArray};
    use thinrank::stream::tracker::{Settings, Shape, Tracker};

    const SHAPE: Shape = Shape { channels: 32, rank: 4 };
    declare_memory!(SHAPE.need());
    const _: () = assert!(NEED.bytes::<f32>() <= 10 * 1024);

    let mut tracker = Tracker::new(SHAPE, Settings::default(), MEMORY.take().workspace())?;
    let mut sensors = SensorArray::new(Conditions::default(), 7);
    let (mut truth, mut frame) = ([0.0; SHAPE.channels], [0.0; SHAPE.channels]);
    let mut imputed_count = 0;
    for time in 0..500 {
        sensors.next_frame(&mut truth, &mut frame);
        let estimate = tracker.update(&frame)?;
        if time > 400 && frame[0].is_nan() {
            let (value, error) = (estimate.values()[0], estimate.standard_errors()[0]);
            assert!(error.is_finite() && (value - truth[0]).abs() < 5.0 * error);
            imputed_count += 1;
        }
    }
    assert!(imputed_count > 0);
    Ok(())
}

#[test]
fn size_complete_declares_a_solver() -> Result<()> {
    use thinrank::completion::{Completion, Settings, Shape};

    const SHAPE: Shape = Shape { rows: 8, cols: 4, max_rank: 2, cells: 0 };
    declare_memory!(SHAPE.need());

    let mut values: [f32; 32] = std::array::from_fn(|i| ((i / 4 + 1) * (i % 4 + 1)) as f32);
    values[13] = f32::NAN;
    let table = Mat::new(&values, 8, 4)?;
    let mut solver =
        Completion::new(SHAPE, table.into(), Settings::default(), MEMORY.take().workspace())?;
    assert_eq!(solver.solve()?, Status::Converged);
    Ok(())
}

#[test]
fn size_regress_declares_a_solver() -> Result<()> {
    use thinrank::regression::{Regression, Settings, Shape};

    const SHAPE: Shape = Shape {
        samples: 8,
        predictors: 3,
        responses: 2,
        max_rank: 2,
        max_rows: 3,
        max_cols: 2,
        gaps: false,
    };
    declare_memory!(SHAPE.need());

    let x: [f32; 24] = std::array::from_fn(|i| ((i * i) as f32).sin());
    let y: [f32; 16] = std::array::from_fn(|i| x[i / 2 * 3] * (i % 2 + 1) as f32);
    let (x, y) = (Mat::new(&x, 8, 3)?, Mat::new(&y, 8, 2)?);
    let mut solver = Regression::new(x, y, SHAPE, Settings::default(), MEMORY.take().workspace())?;
    assert_eq!(solver.solve()?, Status::Converged);
    Ok(())
}

#[test]
fn size_stream_declares_an_estimator() {
    use thinrank::stream::regression::{Settings, Shape, StreamingRegression};

    const SHAPE: Shape =
        Shape { predictors: 3, responses: 2, max_rank: 2, max_rows: 3, max_cols: 2 };
    declare_memory!(SHAPE.need());

    let fit = StreamingRegression::new(SHAPE, Settings::default(), MEMORY.take().workspace());
    assert_eq!(fit.err(), None);
}

#[test]
fn size_model_loads_a_regression() -> Result<()> {
    use thinrank::regression::Model;

    static MODEL: &Aligned<[u8]> = &Aligned(*include_bytes!("models/regression.model"));

    let (x, mut y) = ([1.0, 7.0, -1.0], [f32::NAN; 2]);
    Model::<f32>::load(&MODEL.0)?.predict(&x, &mut y)?;
    assert!(y.iter().all(|value| value.is_finite()));
    Ok(())
}

#[test]
fn size_model_loads_a_completion() -> Result<()> {
    use thinrank::completion::{Model, fill_row_need};

    static MODEL: &Aligned<[u8]> = &Aligned(*include_bytes!("models/completion.model"));
    declare_memory!(fill_row_need(3, 1));

    let mut row = [1.0, f32::NAN, 3.0];
    Model::<f32>::load(&MODEL.0)?.fill_row(&mut row, None, MEMORY.take().workspace())?;
    assert!(row[1].is_finite());
    Ok(())
}

#[test]
fn size_model_restores_a_tracker() -> Result<()> {
    use thinrank::stream::tracker::{Shape, Tracker};

    const SHAPE: Shape = Shape { channels: 3, rank: 2 };
    static MODEL: &Aligned<[u8]> = &Aligned(*include_bytes!("models/tracker.model"));
    declare_memory!(SHAPE.need());

    assert_eq!(Tracker::restore(&MODEL.0, MEMORY.take().workspace())?.shape(), SHAPE);
    Ok(())
}

#[test]
fn size_model_restores_a_streaming_regression() {
    use thinrank::stream::regression::{Shape, StreamingRegression};

    const SHAPE: Shape =
        Shape { predictors: 3, responses: 2, max_rank: 2, max_rows: 3, max_cols: 2 };
    static MODEL: &Aligned<[u8]> = &Aligned(*include_bytes!("models/streaming.model"));
    declare_memory!(SHAPE.need());

    assert_eq!(StreamingRegression::restore(&MODEL.0, MEMORY.take().workspace()).err(), None);
}
