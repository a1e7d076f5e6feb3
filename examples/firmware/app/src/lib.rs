//! A sensor node. It imputes the missing values of each frame, and predicts two expensive sensors
//! from six inexpensive ones: first with a model stored in flash, then with one that it fits
//! between frames. Finally it restarts from a checkpoint.
//!
//! This code is independent of the board, so the host can run it too and compare the logs.
#![no_std]

mod sensors;

pub use sensors::{MAX_CHANNELS, PREDICTOR_COUNT, RESPONSE_COUNT, Sensors};

use thinrank::model::Aligned;
use thinrank::regression::{self, Model, Regression};
use thinrank::stream::tracker::{self, Outlier, Tracker};
use thinrank::{Error, Mat, Need, Real, Result, Solver, Status, Workspace};

/// Read in place, so it takes no RAM. `host-runner calibrate` writes it, in the same format as
/// `thinrank regress --model`.
static CALIBRATION: &Aligned<[u8]> = &Aligned(*include_bytes!("../calibration.model"));

/// The number of samples in the on-device regression.
const SAMPLE_COUNT: usize = 32;
/// Frames from one sample to the next. Consecutive frames would be nearly identical.
const SAMPLE_INTERVAL: usize = 10;
/// The number of frames over which the regression's steps are distributed.
const FIT_FRAME_COUNT: usize = 1000;
/// The number of frames on which a model is scored.
const EVALUATION_FRAME_COUNT: usize = 100;
const REGRESSION_SHAPE: regression::Shape =
    regression::Shape::new(SAMPLE_COUNT, PREDICTOR_COUNT, RESPONSE_COUNT);

pub const fn tracker_shape(channels: usize) -> tracker::Shape {
    tracker::Shape { channels, rank: 4 }
}

/// The workspace that [`run_node`] needs.
pub const fn need(channels: usize) -> Need {
    tracker_shape(channels).need().plus(REGRESSION_SHAPE.need())
}

/// A log record. Each RMSE is relative to the standard deviation of the signal.
#[derive(Debug, defmt::Format)]
pub enum Event {
    Tracked { report: tracker::Report, imputation_rmse: f32 },
    OutlierDetected(Outlier<f32>),
    StoredModelEvaluated { rmse: f32 },
    Fitted { status: Status, rank: usize, predictor_count: usize, rmse: f32 },
    Restored { checkpoint_len: usize, forecast_matches: bool },
    RestoreFailed(Error),
}

struct Node<'a> {
    sensors: &'a mut Sensors,
    tracker: Tracker<'a, f32>,
}

impl Node<'_> {
    /// Reads a frame, and returns it with its missing values and outliers replaced by estimates.
    fn process_frame(&mut self) -> Result<&[f32]> {
        let values = self.tracker.update(self.sensors.read_frame())?.values();
        self.sensors.score_imputations(values);
        Ok(values)
    }

    fn track_frames(&mut self, frame_count: usize) -> Result<Event> {
        for _ in 0..frame_count {
            self.process_frame()?;
        }
        let imputation_rmse = self.sensors.imputation_rmse();
        Ok(Event::Tracked { report: self.tracker.report(), imputation_rmse })
    }

    /// Predicts the response channels from the predictor channels, and returns the RMSE.
    fn evaluate_model(&mut self, model: Model<f32>) -> Result<f32> {
        let (mut predictions, mut squared_error_sum) = ([0.0; RESPONSE_COUNT], 0.0);
        for _ in 0..EVALUATION_FRAME_COUNT {
            model.predict(&self.process_frame()?[..PREDICTOR_COUNT], &mut predictions)?;
            for (channel, &prediction) in (PREDICTOR_COUNT..).zip(&predictions) {
                squared_error_sum += self.sensors.scaled_error(channel, prediction).squared();
            }
        }
        Ok(Real::sqrt(squared_error_sum / (EVALUATION_FRAME_COUNT * RESPONSE_COUNT) as f32))
    }

    /// Collects samples, then takes one solver step after each frame, so that no frame is delayed.
    #[inline(never)]
    fn fit_regression(&mut self, workspace: Workspace<f32>) -> Result<Event> {
        const COLUMN_COUNT: usize = PREDICTOR_COUNT + RESPONSE_COUNT;
        let mut samples = [[0.0; COLUMN_COUNT]; SAMPLE_COUNT];
        for sample in &mut samples {
            self.track_frames(SAMPLE_INTERVAL - 1)?;
            sample.copy_from_slice(&self.process_frame()?[..COLUMN_COUNT]);
        }
        let samples = Mat::new(samples.as_flattened(), SAMPLE_COUNT, COLUMN_COUNT)?;
        let x = samples.block(0..SAMPLE_COUNT, 0..PREDICTOR_COUNT);
        let y = samples.block(0..SAMPLE_COUNT, PREDICTOR_COUNT..COLUMN_COUNT);
        // The solver is borrowed inside its `Result`, because a move would copy it on the stack.
        let mut solver = Regression::new(x, y, REGRESSION_SHAPE, Default::default(), workspace);
        let solver = solver.as_mut().map_err(|error| *error)?;
        // `step` does nothing once the status is final.
        for _ in 0..FIT_FRAME_COUNT {
            self.process_frame()?;
            solver.step()?;
        }
        let regression::Report { status, rank, active_rows: predictor_count, .. } = solver.report();
        let rmse = self.evaluate_model(solver.model())?;
        Ok(Event::Fitted { status, rank, predictor_count, rmse })
    }

    fn log_injected_spike(&mut self, log: &mut impl FnMut(Event)) -> Result<()> {
        while self.tracker.pop_outlier().is_some() {}
        self.sensors.inject_spike(2);
        self.process_frame()?;
        while let Some(outlier) = self.tracker.pop_outlier() {
            log(Event::OutlierDetected(outlier));
        }
        Ok(())
    }

    fn forecast_frame(&self) -> Result<[f32; MAX_CHANNELS]> {
        let mut forecast = [0.0; MAX_CHANNELS];
        self.tracker.forecast(&mut forecast[..self.tracker.shape().channels])?;
        Ok(forecast)
    }
}

/// Returns the checkpoint's length in bytes, and the tracker's forecast at the checkpoint.
#[inline(never)]
fn run_first_boot(
    sensors: &mut Sensors,
    mut workspace: Workspace<f32>,
    flash_page: &mut [u8],
    log: &mut impl FnMut(Event),
) -> Result<(usize, [f32; MAX_CHANNELS])> {
    let shape = tracker_shape(sensors.channels());
    let state = workspace.split_off(shape.need())?;
    let mut node = Node { sensors, tracker: Tracker::new(shape, Default::default(), state)? };
    log(node.track_frames(500)?);
    node.log_injected_spike(log)?;
    log(Event::StoredModelEvaluated { rmse: node.evaluate_model(Model::load(&CALIBRATION.0)?)? });
    log(node.fit_regression(workspace)?);
    Ok((node.tracker.save(&[], flash_page)?, node.forecast_frame()?))
}

#[inline(never)]
fn run_second_boot(
    sensors: &mut Sensors,
    mut workspace: Workspace<f32>,
    checkpoint: &[u8],
    expected_forecast: &[f32; MAX_CHANNELS],
    log: &mut impl FnMut(Event),
) -> Result<()> {
    let checkpoint_len = checkpoint.len();
    // A checkpoint that a power failure truncated returns an error.
    if let Err(error) = Tracker::restore(&checkpoint[..checkpoint_len / 2], workspace.reborrow()) {
        log(Event::RestoreFailed(error));
    }
    let mut node = Node { sensors, tracker: Tracker::restore(checkpoint, workspace)? };
    let forecast_matches = node.forecast_frame()? == *expected_forecast;
    log(Event::Restored { checkpoint_len, forecast_matches });
    log(node.track_frames(200)?);
    Ok(())
}

/// Runs both boots. `flash_page` simulates the page of flash that holds the checkpoint.
pub fn run_node(
    channels: usize,
    mut workspace: Workspace<f32>,
    flash_page: &mut [u8],
    mut log: impl FnMut(Event),
) -> Result<()> {
    let sensors = &mut Sensors::new(channels);
    let (checkpoint_len, forecast) =
        run_first_boot(sensors, workspace.reborrow(), flash_page, &mut log)?;
    run_second_boot(sensors, workspace, &flash_page[..checkpoint_len], &forecast, &mut log)
}
