//! Times plain GDT, the reference estimators, sparse SVD and demixing, on one thread.
//!
//! `cargo run --release --bin gdt` prints the table. With the arguments `movie SEED` it writes a
//! simulated movie, its footprints and its traces to standard output, for `peers/gdt.py`.

use std::io::Write;

use thinrank::host::{self, Matrix};
use thinrank::regression::demix;
use thinrank::regression::gdt::{self, Family};
use thinrank::regression::reference::{self, Norm, Rank};
use thinrank::simulate::{calcium::Movie, regression::Problem};
use thinrank::{Backend, Mat, Random, Real};
use thinrank_benches::{time_fastest, with_threads};

const BUDGET: f64 = 0.05;

/// A name, and a call that runs the fit and returns its iteration count.
type Benchmark<'a> = (String, Box<dyn Fn() -> usize + 'a>);

/// Prints milliseconds in f64, in f32, and in f32 with AVX2 with_avx2 where there is any.
fn print_timings(double: Vec<Benchmark<'_>>, single: Vec<Benchmark<'_>>) {
    let avx2 = Backend::available().find(|backend| backend.name() == "avx2");
    for ((name, double), (_, single)) in double.iter().zip(&single) {
        let with_avx2 =
            avx2.map_or(f64::NAN, |backend| backend.scope(|| time_fastest(BUDGET, single)));
        let mut iterations = 0;
        let seconds = [
            time_fastest(BUDGET, || iterations = double()),
            time_fastest(BUDGET, single),
            with_avx2,
        ];
        let [double, single, with_avx2] = seconds.map(|seconds| 1e3 * seconds);
        println!("{name:<58}{iterations:>7}{double:>10.2}{single:>10.2}{with_avx2:>10.2}");
    }
}

fn regression_benchmarks<'a, T: Real>(
    problem: Problem,
    [x, y, labels]: [Mat<'a, T>; 3],
) -> Vec<Benchmark<'a>> {
    let Problem { samples: n, predictors: p, responses: k, rank, rows, .. } = problem;
    let shape = gdt::Shape { active_rows: p.min(2 * rows), ..gdt::Shape::new(n, p, k, rank) };
    let fit_gdt = move |y, family| {
        let settings = gdt::Settings { family, ..Default::default() };
        host::regress_gdt(x, y, shape, settings).unwrap().1.iterations
    };
    let convex = move |norm, noise: f64| {
        let settings = reference::Settings::new(T::from_f64(
            (noise.sqrt() + (k as f64).sqrt()) / (n as f64).sqrt(),
        ));
        host::regress_penalised(x, y, norm, settings).unwrap().1.iterations
    };
    let reduced =
        move || host::regress_reduced_rank(x, y, Rank::AtMost(rank), true).map(|_| 1).unwrap();
    let name = |method: &str| format!("{method}, n {n}, p {p}, k {k}, r {rank}");
    vec![
        (name("plain GDT"), Box::new(move || fit_gdt(y, Family::Gaussian))),
        (name("logistic GDT"), Box::new(move || fit_gdt(labels, Family::Logistic))),
        (name("multi-task lasso"), Box::new(move || convex(Norm::Rows, 2.0 * (p as f64).ln()))),
        (name("nuclear norm"), Box::new(move || convex(Norm::Nuclear, p as f64))),
        (name("reduced rank"), Box::new(reduced)),
    ]
}

fn time_regressions(problem: Problem) {
    let Problem { samples: n, predictors: p, responses: k, rank, .. } = problem;
    let [mut x, mut y, mut u, mut v] = zeros::<f64>([(n, p), (n, k), (p, rank), (k, rank)]);
    problem
        .generate(&mut Random::new(1), x.view_mut(), y.view_mut(), u.view_mut(), v.view_mut())
        .unwrap();
    let labels = Matrix::from_fn(n, k, |i, j| f64::from(y.at(i, j) > 0.0)).unwrap();
    let double = [x, y, labels];
    let single = double.each_ref().map(Matrix::cast::<f32>);
    print_timings(
        regression_benchmarks(problem, double.each_ref().map(Matrix::view)),
        regression_benchmarks(problem, single.each_ref().map(Matrix::view)),
    );
}

fn bicluster_benchmarks<T: Real>(table: &Matrix<T>) -> Vec<Benchmark<'_>> {
    let fit = || host::bicluster(table.view(), 20, Default::default()).unwrap().1.iterations;
    vec![(format!("sparse SVD, {} × {}, 4 blocks", table.rows(), table.cols()), Box::new(fit))]
}

fn time_biclustering(rows: usize, cols: usize) {
    let mut random = Random::new(1);
    let block = |i, j| f64::from(10 * i / rows == 10 * j / cols && 10 * i / rows < 4);
    let table =
        Matrix::from_fn(rows, cols, |i, j| 3.0 * block(i, j) + random.normal::<f64>()).unwrap();
    print_timings(bicluster_benchmarks(&table), bicluster_benchmarks(&table.cast::<f32>()));
}

fn demix_benchmarks<T: Real>(movie: Movie, y: &Matrix<T>) -> Vec<Benchmark<'_>> {
    let Movie { frames, height, width, neurons, .. } = movie;
    let shape = demix::Shape { frames, height, width, max_neurons: neurons };
    let fit = move || host::demix(y.view(), shape, Default::default()).unwrap().1.iterations;
    vec![(
        format!("demix, {frames} frames of {height} × {width}, {neurons} neurons"),
        Box::new(fit),
    )]
}

/// The movie, the footprints and the traces.
fn generate_movie(movie: Movie, seed: u64) -> [Matrix<f32>; 3] {
    let (frames, pixels, neurons) = (movie.frames, movie.height * movie.width, movie.neurons);
    let [mut y, mut footprints, mut spikes, mut traces] =
        zeros([(frames, pixels), (neurons, pixels), (frames, neurons), (frames, neurons)]);
    let random = &mut Random::new(seed);
    movie
        .generate(random, y.view_mut(), footprints.view_mut(), spikes.view_mut(), traces.view_mut())
        .unwrap();
    [y, footprints, traces]
}

fn zeros<T: Real>(shapes: [(usize, usize); 4]) -> [Matrix<T>; 4] {
    shapes.map(|(rows, cols)| Matrix::zeros(rows, cols).unwrap())
}

fn print_table() {
    println!("{:<58}{:>7}{:>10}{:>10}{:>10}", "milliseconds", "steps", "f64", "f32", "f32 AVX2");
    let tall = Problem {
        samples: 4000,
        predictors: 37,
        responses: 7,
        cols: 7,
        rank: 3,
        ..Problem::TABLE_1
    };
    let wide = Problem {
        samples: 90,
        predictors: 3000,
        responses: 21,
        cols: 21,
        rank: 5,
        ..Problem::TABLE_1
    };
    [Problem::TABLE_1, Problem::table_3(5), tall, wide].into_iter().for_each(time_regressions);
    for (rows, cols) in [(60, 200), (1000, 1000), (20_000, 50), (100, 10_000), (3000, 3300)] {
        time_biclustering(rows, cols);
    }
    let long = Movie {
        frames: 5590,
        height: 43,
        width: 41,
        neurons: 5,
        spikes: 80,
        active_frames: 1000,
        ..Movie::TALK
    };
    let large = Movie { height: 270, width: 262, neurons: 200, ..Movie::TALK };
    for movie in [Movie::TALK, long, large] {
        let [y, ..] = generate_movie(movie, 1);
        print_timings(demix_benchmarks(movie, &y.cast::<f64>()), demix_benchmarks(movie, &y));
    }
}

fn main() -> std::io::Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    match &arguments[..] {
        [] => with_threads(1, print_table),
        [command, seed] if command == "movie" => {
            for part in generate_movie(Movie::TALK, seed.parse().map_err(std::io::Error::other)?) {
                let bytes: Vec<u8> =
                    part.as_slice().iter().flat_map(|entry| entry.to_le_bytes()).collect();
                std::io::stdout().write_all(&bytes)?;
            }
        }
        _ => return Err(std::io::Error::other("usage: gdt [movie SEED]")),
    }
    Ok(())
}
