//! `thinrank demix`.

use std::path::PathBuf;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use thinrank::Real;
use thinrank::host::Memory;
use thinrank::regression::demix::{Demix, Neuron, Report, Settings, Shape};

use crate::format::{format_count, format_number, log_info, to_f64_vec};
use crate::io::{Labels, Layout, RowWriter, Table};
use crate::job::{Job, log_outcome};
use crate::plot;
use crate::progress::solve_with_progress;

/// Without `--rank` the capacity is one neuron per this many pixels.
const PIXELS_PER_NEURON: usize = 8;
const DEFAULT_MAX_NEURONS: usize = 2000;

/// Find the neurons in a calcium-imaging movie
#[derive(clap::Args)]
#[command(after_help = "Example:\n  thinrank demix movie.npy --frame-rate 8.64 -o traces.csv \
                        --footprints cells.npy --plot neurons.svg")]
pub struct Arguments {
    /// The movie: a frames × height × width .npy, or a table with one row per frame and --width
    movie: PathBuf,
    /// The pixels in one row of a frame, for a movie that comes as a table
    #[arg(long, value_name = "PIXELS", value_parser = clap::value_parser!(u32).range(1..))]
    width: Option<u32>,
    /// Frames per second; calcium then decays by 1/HZ per frame [default: the decay is estimated]
    #[arg(long, value_name = "HZ")]
    frame_rate: Option<f64>,
    /// Find at most this many neurons [default: all above the noise level, up to 2000]
    #[arg(long, visible_alias = "neurons", value_name = "R")]
    rank: Option<usize>,
    /// Allow spikes in at most this many frames
    #[arg(long, value_name = "S1")]
    rows: Option<usize>,
    /// Allow the footprints at most this many pixels together
    #[arg(long, value_name = "S2")]
    cols: Option<usize>,
    /// Write the calcium traces, frames × neurons, here [default: standard output]
    #[arg(short, long, visible_alias = "traces", value_name = "OUT")]
    output: Option<PathBuf>,
    /// Write the spike trains, frames × neurons
    #[arg(long, value_name = "OUT")]
    spikes: Option<PathBuf>,
    /// Write the footprints, neurons × pixels, each with its peak at 1
    #[arg(long, value_name = "OUT")]
    footprints: Option<PathBuf>,
    /// Plot the footprints and the traces
    #[arg(long, value_name = "OUT.svg", value_parser = plot::parse_svg_path)]
    plot: Option<PathBuf>,
}

pub fn run<T: Real>(arguments: &Arguments, job: &mut Job) -> Result<()> {
    let movie = job.read_movie::<T>(&arguments.movie)?;
    let shape = infer_shape(&movie, arguments)?;
    let settings = Settings {
        frame_rate: arguments.frame_rate.map(T::from_f64),
        active_frames: arguments.rows,
        active_pixels: arguments.cols,
    };
    let start_time = Instant::now();
    let mut memory = Memory::new(shape.need())?;
    let mut solver = Demix::new(movie.mat(), shape, settings, memory.workspace())?;
    solve_with_progress(&mut solver, |_| {})?;
    let (time, report) = (start_time.elapsed(), solver.report());
    let neurons: Vec<_> = solver.neurons().collect();
    write_tables(job, arguments, &movie, &neurons)?;
    if let Some(path) = &arguments.plot {
        job.write_plot(
            path,
            &format!("Neurons in {}", movie.name),
            &create_panels(shape, &neurons),
        )?;
    }
    job.report
        .set_fit::<T>(report.status, report.iterations, shape.need(), time)
        .set("neurons", report.neurons)
        .set("rank", report.neurons)
        .set("decay", report.decay.to_f64())
        .set("background_rank", report.background_rank);
    log_outcome(report.status, report.iterations, time);
    summarize(arguments, &report, &neurons);
    Ok(())
}

fn infer_shape<T: Real>(movie: &Table<T>, arguments: &Arguments) -> Result<Shape> {
    let (name, pixels) = (&movie.name, movie.cols());
    let given = arguments.width.map(|width| width as usize);
    let width = movie.frame_width.or(given).with_context(|| {
        format!("{name}: a table does not say how its {pixels} columns form a frame; pass --width")
    })?;
    ensure!(given.unwrap_or(width) == width, "--width must be {width}, the frame width of {name}");
    ensure!(pixels.is_multiple_of(width), "{name}: {pixels} pixels do not make rows of {width}");
    let capacity = pixels.div_ceil(PIXELS_PER_NEURON).min(DEFAULT_MAX_NEURONS);
    let neurons = arguments.rank.map_or(capacity, |rank| rank.min(pixels));
    let shape = Shape { frames: movie.rows, height: pixels / width, width, max_neurons: neurons };
    shape.check(movie.mat().shape()).with_context(|| name.clone())?;
    Ok(shape)
}

fn write_tables<T: Real>(
    job: &mut Job,
    arguments: &Arguments,
    movie: &Table<T>,
    neurons: &[Neuron<'_, T>],
) -> Result<()> {
    let names = (1..=neurons.len()).map(|number| format!("neuron {number}"));
    let layout = Layout::from_names(names).with_labels(movie.layout.label_names());
    let write_series = |mut writer: RowWriter, get_value: fn(&Neuron<'_, T>, usize) -> T| {
        for frame in 0..movie.rows {
            let values: Vec<T> = neurons.iter().map(|neuron| get_value(neuron, frame)).collect();
            writer.write(movie.labels(frame), &values)?;
        }
        writer.finish()
    };
    let writer = job.create_writer(arguments.output.as_deref(), &layout)?;
    write_series(writer, |neuron, frame| neuron.trace[frame])?;
    if let Some(writer) = job.create_optional_writer(arguments.spikes.as_deref(), &layout)? {
        write_series(writer, |neuron, frame| neuron.spikes[frame])?;
    }
    if let Some(path) = &arguments.footprints {
        let mut writer =
            job.create_writer(Some(path), &Layout::new(movie.cols(), &movie.layout.names))?;
        for neuron in neurons {
            writer.write(Labels::default(), &render_footprint(neuron, movie.cols()))?;
        }
        writer.finish()?;
    }
    Ok(())
}

fn render_footprint<T: Real>(neuron: &Neuron<'_, T>, pixels: usize) -> Vec<T> {
    let mut image = vec![T::ZERO; pixels];
    neuron.draw(&mut image);
    image
}

fn create_panels<T: Real>(shape: Shape, neurons: &[Neuron<'_, T>]) -> [plot::Panel; 2] {
    let render = |neuron| to_f64_vec(&render_footprint(neuron, shape.pixels()));
    let images: Vec<_> = neurons.iter().map(render).collect();
    let traces: Vec<_> = neurons.iter().map(|neuron| to_f64_vec(neuron.trace)).collect();
    [plot::plot_footprints(shape.height, shape.width, &images), plot::plot_calcium_traces(&traces)]
}

fn summarize<T: Real>(arguments: &Arguments, report: &Report<T>, neurons: &[Neuron<'_, T>]) {
    if neurons.is_empty() {
        log_info!("No neuron exceeds the noise level.");
        return;
    }
    let spikes = neurons.iter().flat_map(|neuron| neuron.spikes).filter(|&&spike| spike > T::ZERO);
    let pixels: usize = neurons.iter().map(|neuron| neuron.pixels.len()).sum();
    log_info!(
        "Found {} of {} on average, with {} in all.",
        format_count(neurons.len(), "neuron"),
        format_count(pixels / neurons.len(), "pixel"),
        format_count(spikes.count(), "spike")
    );
    let source = if arguments.frame_rate.is_some() { "from the frame rate" } else { "estimated" };
    let decay = format_number(report.decay.to_f64());
    log_info!("Calcium decays by a factor of {decay} per frame ({source}).");
    if report.background_rank > 0 {
        log_info!("Removed a background of rank {}.", report.background_rank);
    }
    if report.max_neurons_reached {
        log_info!("The residual has activity; a higher --rank may find more neurons.");
    }
}
