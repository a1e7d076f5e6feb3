//! Every kernel and decomposition, on every back end, against reference implementations.

mod decompositions;
mod products;
mod selection;
mod soundness;
mod views;

use proptest::test_runner::{Config, RngSeed};
use std::io::Write;
use thinrank::host::Matrix;
use thinrank::{Backend, Need, Operand, Random, Real, Workspace};

/// Runs a generic check in both precisions on every available back end.
macro_rules! for_each_backend {
    ($check:ident($($argument:expr),*)) => {
        for backend in thinrank::Backend::available() {
            backend.scope(|| {
                $check::<f32>($($argument),*);
                $check::<f64>($($argument),*);
            });
        }
    };
}
pub(crate) use for_each_backend;

/// A CPU cannot test a back end that it lacks. That is reported even without `--nocapture`, and is
/// a failure if the back end is listed in `THINRANK_REQUIRED_BACKENDS`, such as `avx512,avx2`.
#[test]
fn unavailable_backends_are_reported() {
    let available: Vec<&str> = Backend::available().map(Backend::name).collect();
    let required = std::env::var("THINRANK_REQUIRED_BACKENDS").unwrap_or_default();
    for name in required.split_terminator(',').chain(["scalar"]) {
        assert!(
            available.contains(&name),
            "back end {name} is required; the CPU has {available:?}"
        );
    }
    for backend in Backend::ALL {
        if backend.is_available() {
            assert_eq!(backend.scope(Backend::current), backend);
        } else {
            let name = backend.name();
            writeln!(
                std::io::stderr(),
                "warning: back end {name} is NOT TESTED: this CPU lacks it"
            )
            .unwrap();
        }
    }
}

fn seeded_config(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

fn generate_normal<T: Real>(rows: usize, cols: usize, random: &mut Random) -> Matrix<T> {
    Matrix::from_fn(rows, cols, |_, _| random.normal()).unwrap()
}

/// The textbook product, in double precision.
fn multiply_reference<T: Real>(a: Operand<T>, b: Operand<T>) -> Matrix<f64> {
    let entry = |i, j| (0..a.shape().1).map(|k| a.at(i, k).to_f64() * b.at(k, j).to_f64()).sum();
    Matrix::from_fn(a.shape().0, b.shape().1, entry).unwrap()
}

/// The largest difference, or infinity if any is NaN.
fn max_difference<T: Real>(a: &Matrix<f64>, b: &Matrix<T>) -> f64 {
    assert_eq!(a.shape(), b.shape());
    let differences = a.as_slice().iter().zip(b.as_slice()).map(|(a, b)| (a - b.to_f64()).abs());
    differences.map(|d| if d.is_nan() { f64::INFINITY } else { d }).fold(0.0, f64::max)
}

/// Calls `work` with a workspace of exactly `need`, filled with NaN and `u32::MAX`.
fn with_dirty_workspace<T: Real, R>(need: Need, work: impl FnOnce(Workspace<T>) -> R) -> R {
    work(Workspace::new(&mut vec![T::NAN; need.reals], &mut vec![u32::MAX; need.indices]))
}

/// The needs that are one real or one index short.
fn list_short_needs(need: Need) -> impl Iterator<Item = Need> {
    let reals = need.reals.checked_sub(1).map(|reals| Need { reals, ..need });
    reals.into_iter().chain(need.indices.checked_sub(1).map(|indices| Need { indices, ..need }))
}
