//! Links the tracker for run-time shapes, to measure its flash size.
#![no_std]
#![no_main]

use core::hint::black_box;
use thinrank::stream::tracker::{Estimate, Settings, Shape, Tracker};
use thinrank::{Result, Workspace};

fn create_tracker(
    shape: Shape,
    settings: Settings<f32>,
    workspace: Workspace<f32>,
) -> Result<Tracker<f32>> {
    Tracker::new(shape, settings, workspace)
}

fn update_tracker<'a>(tracker: &'a mut Tracker<f32>, frame: &[f32]) -> Result<Estimate<'a, f32>> {
    tracker.update(frame)
}

#[board::entry]
fn main() -> ! {
    black_box((create_tracker as *const (), update_tracker as *const ()));
    bench::exit_emulator()
}
