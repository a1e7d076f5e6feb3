//! The tracker's speed by shape and by input, or with `soak [MILLIONS]` its accuracy over 100
//! million frames in `f32`.

use std::hint::black_box;
use thinrank::host::Memory;
use thinrank::simulate::sensors::{Conditions, SensorArray};
use thinrank::stream::tracker::{Flag, Settings, Shape, Tracker};
use thinrank::{Backend, Real, Result};
use thinrank_benches::time_fastest;

const DEVICE: Shape = Shape { channels: 32, rank: 4 };

/// Millions of frames a second, in the steady state on readings mapped by `change`.
fn measure_throughput<T: Real>(shape: Shape, change: impl Fn(usize, T) -> T) -> Result<f64> {
    let count = (1 << 17) / shape.channels;
    let mut array = SensorArray::new(Conditions { spikes: 0.001, ..Conditions::default() }, 1);
    let (mut truth, mut frames) =
        (vec![T::ZERO; shape.channels], vec![T::ZERO; count * shape.channels]);
    frames.chunks_mut(shape.channels).for_each(|frame| array.next_frame(&mut truth, frame));
    let mut memory = Memory::new(shape.need())?;
    let mut tracker = Tracker::new(shape, Settings::default(), memory.workspace())?;
    let mut run = |frames: &[T]| {
        frames
            .chunks(shape.channels)
            .try_for_each(|frame| tracker.update(frame).map(|estimate| _ = black_box(estimate)))
    };
    run(&frames)?;
    frames
        .iter_mut()
        .enumerate()
        .for_each(|(cell, value)| *value = change(cell % shape.channels, *value));
    (0..20).try_for_each(|_| run(&frames))?;
    Ok(count as f64 / time_fastest(0.15, || run(&frames)) / 1e6)
}

fn print_throughputs() -> Result<()> {
    println!("{:<44} {:>8} {:>8}", "million frames a second, a fifth lost", "f32", "f64");
    let print_row = |name: String, shape| -> Result<()> {
        let (single, double) = (
            measure_throughput::<f32>(shape, |_, x| x)?,
            measure_throughput::<f64>(shape, |_, x| x)?,
        );
        println!("{name:<44} {single:>8.3} {double:>8.3}");
        Ok(())
    };
    for backend in Backend::available() {
        backend.scope(|| print_row(format!("32 channels, rank 4, {}", backend.name()), DEVICE))?;
    }
    for shape in [1, 4, 13, 32, 50, 500, 5000].map(Shape::new) {
        print_row(format!("{} channels, rank {}", shape.channels, shape.rank), shape)?;
    }
    type Change = fn(usize, f32) -> f32;
    let inputs: [(&str, Change); 5] = [
        ("all lost", |_, _| f32::NAN),
        ("all but one lost", |channel, x| if channel == 0 { x } else { f32::NAN }),
        ("all zero", |_, _| 0.0),
        ("times 1e-25", |_, x| x * 1e-25),
        ("subnormal", |_, x| x * 1e-22 * 1e-22),
    ];
    for (name, change) in inputs {
        println!(
            "{:<44} {:>8.3}",
            format!("32 channels, rank 4, {name}"),
            measure_throughput(DEVICE, change)?
        );
    }
    Ok(())
}

fn run_soak_test(millions: usize) -> Result<()> {
    let mut memory = Memory::new(DEVICE.need())?;
    let mut tracker = Tracker::new(DEVICE, Settings::default(), memory.workspace())?;
    let mut array = SensorArray::new(Conditions { spikes: 0.001, ..Conditions::default() }, 1);
    let (mut truth, mut readings) = ([0.0f32; DEVICE.channels], [0.0; DEVICE.channels]);
    let mut errors = Vec::new();
    for million in 1..=millions {
        let (mut squares, mut count) = (0.0, 0.0);
        for _ in 0..1_000_000 {
            array.next_frame(&mut truth, &mut readings);
            let estimate = tracker.update(&readings)?;
            for (channel, _) in estimate.flags().enumerate().filter(|(_, flag)| *flag == Flag::Lost)
            {
                let error =
                    (estimate.values()[channel] - truth[channel]) / SensorArray::scale(channel);
                // The value is NaN until the channel's first reading.
                if million > 1 || !error.is_nan() {
                    (squares, count) = (squares + f64::from(error * error), count + 1.0);
                }
            }
        }
        assert!(f64::is_finite(squares), "non-finite estimate in million {million}");
        errors.push(f64::sqrt(squares / count));
        if million == 2 || million % 10 == 0 {
            println!("million {million:>3}: RMS error {:.5}", errors[million - 1]);
        }
    }
    assert_eq!(tracker.report().frames, millions as u64 * 1_000_000);
    let [_, second, .., last] = errors[..] else {
        panic!("a soak takes at least three million frames")
    };
    let worst = errors[1..].iter().copied().fold(0.0, f64::max);
    println!("over the second million's: last {:.4}, worst {:.4}", last / second, worst / second);
    assert!(last <= 1.02 * second, "RMS error rose from {second} to {last}");
    Ok(())
}

fn main() -> Result<()> {
    let mut words = std::env::args().skip(1);
    match words.next().as_deref() {
        None => print_throughputs(),
        Some("soak") => run_soak_test(
            words.next().map_or(100, |word| word.parse().expect("a number of millions")),
        ),
        Some(other) => panic!("{other} is not `soak`"),
    }
}
