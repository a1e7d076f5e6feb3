//! Every back end's product matches the reference. Each buffer ends where its view does, so
//! AddressSanitizer sees any access past an edge.
#![no_main]

use arbitrary::Arbitrary;
use libfuzzer_sys::fuzz_target;
use thinrank::{Backend, Mat, MatMut, Operand, Random, Real, linalg};

#[derive(Arbitrary, Debug)]
struct Input {
    sizes: [u8; 3],
    /// The index of the size, if any, that is scaled to exceed a cache block.
    long_dimension: u8,
    padding: [u8; 3],
    transposed: [bool; 2],
    alpha: i8,
    beta: i8,
    seed: u64,
}

/// Small integers, so that every order of summation gives the same bits.
fn generate_buffer<T: Real>([rows, cols, stride]: [usize; 3], random: &mut Random) -> Vec<T> {
    let length = if rows * cols == 0 { 0 } else { (rows - 1) * stride + cols };
    (0..length).map(|_| T::from_f64(random.sample_index(7) as f64 - 3.0)).collect()
}

fn make_operand<T: Real>(
    data: &[T],
    [rows, cols, stride]: [usize; 3],
    transposed: bool,
) -> Operand<'_, T> {
    let stored = Mat::with_stride(data, rows, cols, stride).unwrap();
    if transposed { stored.t() } else { stored.into() }
}

fn check_gemm<T: Real>(input: &Input) {
    let mut sizes = input.sizes.map(|size| usize::from(size % 80));
    if let Some(long) = sizes.get(usize::from(input.long_dimension)).copied() {
        sizes = sizes.map(|size| size % 18);
        sizes[usize::from(input.long_dimension)] = long * 19;
    }
    let ([m, n, k], [ta, tb]) = (sizes, input.transposed);
    let layout = |rows, cols, transposed: bool, index: usize| {
        let (rows, cols) = if transposed { (cols, rows) } else { (rows, cols) };
        [rows, cols, cols + usize::from(input.padding[index] % 4)]
    };
    let layouts = [layout(m, k, ta, 0), layout(k, n, tb, 1), layout(m, n, false, 2)];
    let random = &mut Random::new(input.seed);
    let [a, b, c] = layouts.map(|layout| generate_buffer::<T>(layout, random));
    let (a, b, stride) =
        (make_operand(&a, layouts[0], ta), make_operand(&b, layouts[1], tb), layouts[2][2]);
    let (alpha, beta) = (T::from_f64(input.alpha.into()), T::from_f64(input.beta.into()));

    let mut expected = c.clone();
    for (i, j) in (0..m).flat_map(|i| (0..n).map(move |j| (i, j))) {
        let sum: T = (0..k).map(|l| a.at(i, l) * b.at(l, j)).sum();
        expected[i * stride + j] = alpha * sum + beta * c[i * stride + j];
    }
    for backend in Backend::available() {
        let mut c = c.clone();
        let view = MatMut::with_stride(&mut c, m, n, stride).unwrap();
        backend.scope(|| linalg::gemm(alpha, a, b, beta, view)).unwrap();
        assert_eq!(c, expected, "{backend:?}");
    }
}

fuzz_target!(|input: Input| if input.seed.is_multiple_of(2) {
    check_gemm::<f32>(&input)
} else {
    check_gemm::<f64>(&input)
});
