//! No estimator allocates: a counting allocator monitors each from `new` to its result.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use thinrank::completion::{self, Completion, Convex, GradientDescent, StandardErrors};
use thinrank::factored::Step;
use thinrank::host::{Matrix, Memory};
use thinrank::regression::{self, Regression, gdt};
use thinrank::stream::regression::{self as streaming, StreamingRegression};
use thinrank::stream::smoother::{self, Smoother};
use thinrank::stream::tracker::{self, FaultMonitor, FixedLagSmoother, Tracker};
use thinrank::{Need, Random, Result, Solver, Status, Workspace};

thread_local! {
    static ALLOCATIONS: Cell<usize> = const { Cell::new(0) };
}

struct CountingAllocator;

// SAFETY: every request is forwarded unchanged to the system allocator.
unsafe impl GlobalAlloc for CountingAllocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: the preconditions are the same.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the preconditions are the same.
        unsafe { System.dealloc(block, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: CountingAllocator = CountingAllocator;

fn count_allocations(need: Need, work: impl FnOnce(Workspace<f32>) -> Result<()>) -> usize {
    let mut memory = Memory::new(need).unwrap();
    let before = ALLOCATIONS.get();
    work(memory.workspace()).unwrap();
    ALLOCATIONS.get() - before
}

/// 60 samples of 12 predictors, and 8 responses of rank 2 with every ninth entry missing.
fn generate_samples() -> (Matrix<f32>, Matrix<f32>) {
    let mut random = Random::new(1);
    let x = Matrix::from_fn(60, 12, |_, _| random.normal::<f32>()).unwrap();
    let response = |i: usize, j: usize| match (8 * i + j) % 9 {
        0 => f32::NAN,
        _ => x.at(i, 2) * j as f32 - 3.0 * x.at(i, 5) + 0.1 * random.normal::<f32>(),
    };
    let y = Matrix::from_fn(60, 8, response).unwrap();
    (x, y)
}

fn assert_converges(solver: &mut impl Solver) -> Result<()> {
    assert_eq!(solver.solve()?, Status::Converged);
    Ok(())
}

#[test]
fn allocator_counts_an_allocation() {
    let boxed = |_: Workspace<f32>| {
        std::hint::black_box(Box::new(1));
        Ok(())
    };
    assert_eq!(count_allocations(Need::NONE, boxed), 1);
}

#[test]
fn regression_allocates_nothing() {
    let (x, y) = generate_samples();
    let (x, y) = (x.view(), y.view());
    let shape = regression::Shape { gaps: true, ..regression::Shape::new(60, 12, 8) };
    let gdt_shape = gdt::Shape { active_rows: 4, ..gdt::Shape::new(60, 12, 8, 2) };
    let count = count_allocations(shape.need().max(gdt_shape.need()), |mut memory| {
        let mut solver = Regression::new(x, y, shape, Default::default(), memory.reborrow())?;
        assert_converges(&mut solver)?;
        solver.model().predict(x.row(0), &mut [0.0; 8])?;
        assert_converges(&mut gdt::Gdt::new(x, y, gdt_shape, Default::default(), memory)?)
    });
    assert_eq!(count, 0);
}

#[test]
fn completion_allocates_nothing() {
    let table = generate_samples().1;
    let (table, shape) = (table.view().into(), completion::Shape::new(60, 8, 4));
    let settings = completion::Settings { lambda: Some(2.0), ..Default::default() };
    let diagnostics_need = shape.certificate_need().max(shape.errors_need());
    let need =
        shape.need().plus(diagnostics_need).max(shape.descent_need()).max(shape.convex_need());
    let count = count_allocations(need, |mut memory| {
        let step = Step::Derived;
        assert_converges(&mut GradientDescent::new(
            shape,
            table,
            settings,
            step,
            memory.reborrow(),
        )?)?;
        assert_converges(&mut Convex::new(shape, table, settings, memory.reborrow())?)?;
        let mut solver = Completion::new(shape, table, settings, memory.split_off(shape.need())?)?;
        assert_converges(&mut solver)?;
        solver.fit().certify(memory.reborrow())?;
        assert!(StandardErrors::new(solver.fit(), memory)?.at(0, 0) > 0.0);
        Ok(())
    });
    assert_eq!(count, 0);
}

#[test]
fn smoothing_allocates_nothing() {
    let (_, mut log) = generate_samples();
    log.as_mut_slice().iter_mut().step_by(7).for_each(|value| *value = f32::NAN);
    let count = count_allocations(smoother::Shape::new(log.rows(), log.cols()).need(), |memory| {
        Smoother::new(log.view(), Default::default(), memory)?.solve().map(drop)
    });
    assert_eq!(count, 0);
}

#[test]
fn streams_and_their_checkpoints_allocate_nothing() {
    let ((x, y), mut page) = (generate_samples(), vec![0; 1 << 14]);
    let (frames, pairs) = (tracker::Shape::new(8), streaming::Shape::new(12, 8));
    let count = count_allocations(frames.need().max(pairs.need()), |mut memory| {
        let mut tracker = Tracker::new(frames, Default::default(), memory.reborrow())?;
        y.view().iter_rows().try_for_each(|frame| tracker.update(frame).map(drop))?;
        tracker.save(&[], &mut page)?;
        Tracker::restore(&page, memory.reborrow())?;

        let mut fit = StreamingRegression::new(pairs, Default::default(), memory.reborrow())?;
        x.view().iter_rows().zip(y.view().iter_rows()).try_for_each(|(x, y)| fit.update(x, y))?;
        fit.save(&[], &mut page)?;
        StreamingRegression::restore(&page, memory).map(drop)
    });
    assert_eq!(count, 0);
}

#[test]
fn monitoring_smoothing_and_forecasting_allocate_nothing() -> Result<()> {
    let ((_, y), shape, lag) = (generate_samples(), tracker::Shape::new(8), 3);
    let mut monitor_memory = Memory::new(FaultMonitor::<f32>::need(shape))?;
    let mut smoother_memory = Memory::new(FixedLagSmoother::<f32>::need(shape, lag))?;
    let mut forecast_memory = Memory::new(shape.need())?;
    let (mut values, mut errors) = (Matrix::zeros(5, 8)?, Matrix::zeros(5, 8)?);
    let count = count_allocations(shape.need(), |memory| {
        let mut tracker = Tracker::new(shape, Default::default(), memory)?;
        let mut monitor = FaultMonitor::new(shape, monitor_memory.workspace())?;
        let mut smoother = FixedLagSmoother::new(shape, lag, smoother_memory.workspace())?;
        // 1,200 frames outlast the monitor's warm-up.
        for frame in (0..20).flat_map(|_| y.view().iter_rows()) {
            monitor.update(&mut tracker, frame)?;
            smoother.push(&tracker)?;
        }
        while smoother.pop(&tracker).is_some() {}
        tracker.advance(1000);
        tracker.forecast_frames(values.view_mut(), errors.view_mut(), forecast_memory.workspace())
    });
    assert_eq!(count, 0);
    Ok(())
}
