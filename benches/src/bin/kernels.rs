//! GEMM and the SVD beside faer and nalgebra, on one thread. Name `gemm`, `peak` or `svd` to run
//! that part alone.

use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::svd::{ComputeSvdVectors, svd_scratch};
use faer::{Accum, Par};
use std::hint::black_box;
use thinrank::host::{Matrix, Memory};
use thinrank::{Backend, MatMut, Need, Operand, Random, Real, linalg};
use thinrank_benches::{geometric_mean, time_fastest, time_interleaved, with_threads};

trait BenchReal: Real + faer::traits::RealField + nalgebra::RealField {}
impl BenchReal for f32 {}
impl BenchReal for f64 {}

/// The caller, then m × n × k, then which of A and B is transposed.
type Case = (&'static str, [usize; 3], [bool; 2]);

const PLAIN: [bool; 2] = [false, false];
const A_T: [bool; 2] = [true, false];
const B_T: [bool; 2] = [false, true];

const SOLVER_SHAPES: [Case; 16] = [
    ("X U, table 1", [50, 8, 100], PLAIN),
    ("Xᵀ R, table 1", [100, 8, 50], A_T),
    ("(X U) Vᵀ, table 1", [50, 50, 8], B_T),
    ("Gram of the support, table 1", [20, 20, 50], A_T),
    ("Y V, ζ = 5", [250, 16, 100], PLAIN),
    ("Xᵀ R, ζ = 5", [500, 16, 250], A_T),
    ("Xᵀ R, ζ = 20", [2000, 32, 1000], A_T),
    ("X U on the support, ζ = 20", [1000, 32, 400], PLAIN),
    ("Gram of the support, ζ = 20", [400, 64, 1000], A_T),
    ("Xᵀ Y on the support, ζ = 20", [400, 200, 1000], A_T),
    ("Uᵀ U, rank 5", [5, 5, 1000], A_T),
    ("U R, rank 5", [1000, 5, 5], PLAIN),
    ("U R, rank 16", [3000, 16, 16], PLAIN),
    ("U Vᵀ, rank 5", [1000, 1000, 5], B_T),
    ("U Vᵀ, rank 40", [512, 512, 40], B_T),
    ("Y v, rank 1", [500, 1, 500], PLAIN),
];

const SQUARE_SHAPES: [Case; 5] = [
    ("square", [8, 8, 8], PLAIN),
    ("square", [32, 32, 32], PLAIN),
    ("square", [100, 100, 100], PLAIN),
    ("square", [256, 256, 256], PLAIN),
    ("square", [512, 512, 512], PLAIN),
];

/// Aligned to a cache line, for thinrank and its peers alike.
fn generate_normal<T: Real>(count: usize) -> &'static mut [T] {
    let all = Vec::leak(vec![T::ZERO; count + 16]);
    let start = all.as_ptr().align_offset(64);
    Random::new(count as u64).fill_normal(MatMut::from_row(all));
    &mut all[start..start + count]
}

fn make_views<T: Real>(
    data: &[T],
    rows: usize,
    cols: usize,
    transposed: bool,
) -> (Operand<'_, T>, faer::MatRef<'_, T>) {
    if transposed {
        let (ours, theirs) = make_views(data, cols, rows, false);
        return (ours.t(), theirs.transpose());
    }
    (
        thinrank::Mat::new(data, rows, cols).unwrap().into(),
        faer::MatRef::from_row_major_slice(data, rows, cols),
    )
}

/// Seconds for thinrank and for faer, which gets the better of the two layouts of C.
fn time_gemm<T: BenchReal>((_, [m, n, k], [ta, tb]): Case, budget: f64) -> [f64; 2] {
    let ((a, faer_a), (b, faer_b)) = (
        make_views::<T>(generate_normal(m * k), m, k, ta),
        make_views(generate_normal(k * n), k, n, tb),
    );
    let [ours, by_rows, by_cols] = [(); 3].map(|()| generate_normal::<T>(m * n));
    let faer = |c: faer::MatMut<T>| {
        faer::linalg::matmul::matmul(
            c,
            Accum::Replace,
            black_box(faer_a),
            faer_b,
            T::ONE,
            Par::Seq,
        );
    };
    let seconds = time_interleaved(
        budget,
        [
            &mut || linalg::multiply(black_box(a), b, MatMut::new(ours, m, n).unwrap()).unwrap(),
            &mut || faer(faer::MatMut::from_row_major_slice_mut(by_rows, m, n)),
            &mut || faer(faer::MatMut::from_column_major_slice_mut(by_cols, m, n)),
        ],
    );
    assert!(ours.iter().zip(&*by_rows).all(|(a, b)| (a.to_f64() - b.to_f64()).abs() < 1e-2));
    [seconds[0], seconds[1].min(seconds[2])]
}

fn print_gemm_table(title: &str, cases: &[Case]) {
    println!("{title}: GFLOP/s and speed over faer's, in f32 and f64");
    let (mut ratios, mut peak_fractions) = (vec![], vec![]);
    let peak = run_fma_loop().map(|flops| flops / time_fastest(0.05, run_fma_loop));
    for &case in cases {
        let (name, [m, n, k], _) = case;
        print!("  {name:30} {:>14}", format!("{m}×{n}×{k}"));
        for ([ours, theirs], width) in
            [(time_gemm::<f32>(case, 0.12), 1.0), (time_gemm::<f64>(case, 0.12), 2.0)]
        {
            peak_fractions
                .extend(peak.map(|peak| 2.0 * width * (m * n * k) as f64 / theirs / peak));
            print!(" {:8.1} {:5.2}×", 2e-9 * (m * n * k) as f64 / ours, theirs / ours);
            ratios.push(theirs / ours);
        }
        println!();
    }
    let min_ratio = ratios.iter().copied().fold(f64::INFINITY, f64::min);
    println!("  geometric mean {:.2}×, minimum {min_ratio:.2}×", geometric_mean(&ratios));
    let near_peak = peak_fractions.iter().filter(|&&fraction| fraction > 1.0 / 1.3).count();
    println!(
        "  in {near_peak} of {} cases, 1.3× faer would exceed the core's peak",
        peak_fractions.len()
    );
}

/// Independent chains of fused multiply-adds that never leave the registers; returns the f32 flops.
#[cfg(target_arch = "x86_64")]
fn run_fma_loop() -> Option<f64> {
    use std::arch::x86_64::*;
    macro_rules! chains {
        ($features:literal, $lanes:literal, $splat:ident, $fma:ident) => {{
            #[target_feature(enable = $features)]
            fn run() -> f64 {
                let (step, mut sums) = (black_box($splat(1e-3)), black_box([$splat(0.0); 12]));
                for _ in 0..100_000 {
                    sums.iter_mut().for_each(|sum| *sum = $fma(step, step, *sum));
                }
                black_box(sums);
                2.0 * 12.0 * 100_000.0 * $lanes
            }
            // SAFETY: the current back end's instructions are available.
            Some(unsafe { run() })
        }};
    }
    match Backend::current() {
        Backend::Avx512 => chains!("avx512f", 16.0, _mm512_set1_ps, _mm512_fmadd_ps),
        Backend::Avx2 => chains!("avx2,fma", 8.0, _mm256_set1_ps, _mm256_fmadd_ps),
        _ => None,
    }
}

#[cfg(not(target_arch = "x86_64"))]
fn run_fma_loop() -> Option<f64> {
    None
}

fn print_peak<T: Real>() {
    let Some(flops) = run_fma_loop() else {
        return println!("no peak is measured on this processor");
    };
    let (a, b, c) = (
        make_views::<T>(generate_normal(1 << 18), 512, 512, false).0,
        make_views(generate_normal(1 << 18), 512, 512, false).0,
        generate_normal(1 << 18),
    );
    let [peak_seconds, ours] = time_interleaved(
        0.5,
        [&mut || _ = run_fma_loop(), &mut || {
            linalg::multiply(a, b, MatMut::new(c, 512, 512).unwrap()).unwrap();
        }],
    );
    let (peak, rate) =
        (flops * 4.0 / size_of::<T>() as f64 / peak_seconds, 2.0 * 512f64.powi(3) / ours);
    let name = std::any::type_name::<T>();
    println!(
        "512³ in {name}: {:.0} of a peak of {:.0} GFLOP/s, {:.0}%",
        rate / 1e9,
        peak / 1e9,
        100.0 * rate / peak
    );
}

/// Seconds for thinrank, and for the faster peer. All cycle through the same several matrices, so
/// that no branch predictor learns one. nalgebra gets its static sizes as well.
fn time_svd<T: BenchReal, const M: usize, const N: usize>() -> [f64; 2] {
    let inputs: Vec<&[T]> = generate_normal::<T>(16 * M * N).chunks(M * N).collect();
    let need: Need = linalg::svd_need(M, N);
    let mut memory = Memory::new(need).unwrap();
    let (mut u, mut values, mut v) =
        (Matrix::zeros(M, N).unwrap(), [T::ZERO; N], Matrix::zeros(N, N).unwrap());
    let thin = ComputeSvdVectors::Thin;
    let mut buffer =
        MemBuffer::new(svd_scratch::<T>(M, N, thin, thin, Par::Seq, Default::default()));
    let (mut faer_u, mut faer_s, mut faer_v) =
        (faer::Mat::zeros(M, N), faer::diag::Diag::zeros(N), faer::Mat::zeros(N, N));
    let seconds = time_interleaved(
        0.2,
        [
            &mut || {
                for input in &inputs {
                    let a = make_views(input, M, N, true).0;
                    linalg::svd(
                        a,
                        Some(u.view_mut()),
                        &mut values,
                        Some(v.view_mut()),
                        memory.workspace(),
                    )
                    .unwrap();
                }
            },
            &mut || {
                for input in &inputs {
                    let (a, stack) = (make_views(input, M, N, true).1, MemStack::new(&mut buffer));
                    let (u, v) = (Some(faer_u.as_mut()), Some(faer_v.as_mut()));
                    faer::linalg::svd::svd(
                        a,
                        faer_s.as_mut(),
                        u,
                        v,
                        Par::Seq,
                        stack,
                        Default::default(),
                    )
                    .unwrap();
                }
            },
            &mut || {
                inputs.iter().for_each(|input| {
                    _ = black_box(nalgebra::DMatrix::from_column_slice(M, N, input).svd(true, true))
                })
            },
            &mut || inputs.iter().for_each(|input| run_static_svd(M, N, input)),
        ],
    );
    assert!((values[0].to_f64() - faer_s[0].to_f64()).abs() < 1e-3);
    [seconds[0], seconds[1].min(seconds[2]).min(seconds[3])].map(|all| all / inputs.len() as f64)
}

macro_rules! svd_shapes {
    ($($m:literal x $n:literal),+) => {
        fn run_static_svd<T: BenchReal>(rows: usize, cols: usize, input: &[T]) {
            $(if (rows, cols) == ($m, $n) {
                black_box(nalgebra::SMatrix::<T, $m, $n>::from_column_slice(input).svd(true, true));
            })+
        }

        fn print_svd_table() {
            println!("SVD with U and V: µs and speed over the faster peer's, in f32 and f64");
            let mut ratios = vec![];
            $(
                print!("  {:>6}", format!("{}×{}", $m, $n));
                for [ours, theirs] in [time_svd::<f32, $m, $n>(), time_svd::<f64, $m, $n>()] {
                    print!(" {:8.2} {:5.2}×", ours * 1e6, theirs / ours);
                    ratios.push(theirs / ours);
                }
                println!();
            )+
            println!("  geometric mean {:.2}×", geometric_mean(&ratios));
        }
    };
}

svd_shapes!(4 x 4, 8 x 8, 16 x 8, 32 x 8, 16 x 16, 32 x 16, 32 x 32, 64 x 32);

fn main() {
    let parts: Vec<String> = std::env::args().skip(1).collect();
    let is_selected = |part: &str| parts.is_empty() || parts.iter().any(|name| name == part);
    with_threads(1, || {
        println!("back end: {}", Backend::current().name());
        if is_selected("gemm") {
            print_gemm_table("GEMM, the solvers' shapes", &SOLVER_SHAPES);
            print_gemm_table("GEMM, square", &SQUARE_SHAPES);
        }
        if is_selected("peak") {
            print_peak::<f32>();
            print_peak::<f64>();
        }
        if is_selected("svd") {
            print_svd_table();
        }
    });
}
