//! The default completion of a 64 × 64 table of rank 3 with 40% of its cells, read in place.
#![no_std]
#![no_main]

use bench::{exit_emulator, measure_region, report_metric};
use core::hint::black_box;
use thinrank::completion::{Completion, Observations, Settings, Shape};
use thinrank::simulate::completion::Problem;
use thinrank::{Mat, MatMut, Need, Random, Result, Solver, Status, Storage, Workspace};

const SIDE: usize = 64;
const SEEDS: u64 = 5;
/// The noise is a tenth of a typical cell.
const PROBLEM: Problem = Problem {
    rows: SIDE,
    cols: SIDE,
    rank: 3,
    observed_fraction: 0.4,
    noise: 0.0027,
    condition: 1.0,
};
const SHAPE: Shape = Shape { rows: SIDE, cols: SIDE, max_rank: 3, cells: 0 };
const NEED: Need = SHAPE.need();
const STORAGE_NEED: Need = NEED.max(PROBLEM.need());

/// Creates the solver in the caller's storage, so that no copy of it stays on the stack of the fit.
#[inline(never)]
fn create_solver<'s, 'a>(
    storage: &'s mut Option<Completion<'a, f32>>,
    given: (Shape, Observations<'a, f32>, Settings<f32>, Workspace<'a, f32>),
) -> Result<&'s mut Completion<'a, f32>> {
    Ok(storage.insert(Completion::new(given.0, given.1, given.2, given.3)?))
}

fn fit(name: &str, offsets: bool, seed: u64) -> Result<()> {
    let mut storage = Storage::<f32, { STORAGE_NEED.reals }, { STORAGE_NEED.indices }>::new();
    let (mut table, mut truth) = ([0.0; SIDE * SIDE], [0.0; SIDE * SIDE]);
    let views = (MatMut::new(&mut table, SIDE, SIDE)?, MatMut::new(&mut truth, SIDE, SIDE)?);
    PROBLEM.generate(&mut Random::new(seed), views.0, Some(views.1), storage.workspace())?;

    let table = Mat::new(&table, SIDE, SIDE)?;
    let given = black_box((
        SHAPE,
        table.into(),
        Settings { intercept: offsets, initial_rank: Some(3), ..Settings::default() },
        storage.workspace(),
    ));
    let mut solver = None;
    let status = measure_region(name, || create_solver(&mut solver, given)?.solve())?;
    let solver = solver.expect("the region made it");
    assert_eq!(status, Status::Converged);

    let errors = truth.iter().enumerate().map(|(i, t)| solver.fit().at(i / SIDE, i % SIDE) - t);
    report_metric("error", thinrank::Real::sqrt(errors.map(|error| error * error).sum::<f32>()));
    report_metric("oracle", PROBLEM.oracle_error());
    report_metric("passes", solver.iterations() as f32);
    report_metric("bytes", NEED.bytes::<f32>() as f32);
    Ok(())
}

#[board::entry]
fn main() -> ! {
    for seed in 0..SEEDS {
        fit("fit", true, seed).unwrap();
        fit("without offsets", false, seed).unwrap();
    }
    exit_emulator()
}
