use crate::{for_each_backend, generate_normal, max_difference, multiply_reference, seeded_config};
use proptest::prelude::*;
use thinrank::host::Matrix;
use thinrank::linalg::{gemm, gram, multiply, vector};
use thinrank::{Error, Operand, Random, Real};

/// A random operand inside a border of NaN, which exposes any out-of-bounds read.
struct PaddedOperand<T>(Matrix<T>, bool);

impl<T: Real> PaddedOperand<T> {
    fn new(rows: usize, cols: usize, transposed: bool, random: &mut Random) -> Self {
        let (rows, cols) = if transposed { (cols, rows) } else { (rows, cols) };
        let mut stored = Matrix::from_fn(rows + 2, cols + 2, |_, _| T::NAN).unwrap();
        random.fill_normal(stored.view_mut().into_block(1..rows + 1, 1..cols + 1));
        Self(stored, transposed)
    }

    fn operand(&self) -> Operand<'_, T> {
        let inside = self.0.view().block(1..self.0.rows() - 1, 1..self.0.cols() - 1);
        if self.1 { inside.t() } else { inside.into() }
    }
}

pub fn check_gemm<T: Real>([m, n, k]: [usize; 3], [ta, tb]: [bool; 2], beta: f64, seed: u64) {
    let random = &mut Random::new(seed);
    let (a, b) = (PaddedOperand::<T>::new(m, k, ta, random), PaddedOperand::new(k, n, tb, random));
    let mut c = generate_normal::<T>(m + 1, n + 17, random);
    let (before, product) = (c.cast::<f64>(), multiply_reference(a.operand(), b.operand()));
    let mut target = c.view_mut().into_block(0..m, 0..n);
    if beta == 0.0 {
        target.fill(T::NAN);
    }
    gemm(T::from_f64(-1.5), a.operand(), b.operand(), T::from_f64(beta), target).unwrap();
    let expected = Matrix::from_fn(m + 1, n + 17, |i, j| match i < m && j < n {
        true => beta * before.at(i, j) - 1.5 * product.at(i, j),
        false => before.at(i, j),
    });
    let error = max_difference(&expected.unwrap(), &c) / T::EPSILON.to_f64();
    assert!(error <= 8.0 * (k + 2) as f64, "{m}×{n}×{k}, {ta} {tb}: {error} ε");
}

fn check_gram<T: Real>(rows: usize, cols: usize, transposed: bool, seed: u64) {
    let a = PaddedOperand::<T>::new(rows, cols, transposed, &mut Random::new(seed));
    let mut c = Matrix::from_fn(cols, cols, |_, _| T::NAN).unwrap();
    gram(a.operand(), c.view_mut()).unwrap();
    assert_eq!(c, Matrix::from_view(c.t()).unwrap());
    let error = max_difference(&multiply_reference(a.operand().t(), a.operand()), &c);
    assert!(error <= 8.0 * rows as f64 * T::EPSILON.to_f64());
}

pub fn check_copy<T: Real>(rows: usize, cols: usize, transposed: bool) {
    let a = PaddedOperand::<T>::new(rows, cols, transposed, &mut Random::new(0));
    let expected = Matrix::from_fn(rows, cols, |i, j| a.operand().at(i, j)).unwrap();
    assert_eq!(Matrix::from_view(a.operand()).unwrap(), expected);
}

/// Small integers, so that every order of summation gives the same bits.
pub fn check_vectors<T: Real>(length: usize) {
    let numbers =
        |step: usize| (0..length).map(|i| T::from_f64((i * step % 11) as f64 - 5.0)).collect();
    let (x, y): (Vec<T>, Vec<T>) = (numbers(3), numbers(7));
    let map_pairs = |f: fn(T, T) -> T| x.iter().zip(&y).map(|(&x, &y)| f(x, y)).collect::<Vec<_>>();
    assert_eq!(vector::dot(&x, &y), map_pairs(|x, y| x * y).into_iter().sum());
    assert_eq!(vector::sum(&x), x.iter().copied().sum());
    assert_eq!(vector::max_abs(&x), x.iter().fold(T::ZERO, |most, x| x.abs().max(most)));

    let mut longer = [&y[..], &[T::MAX]].concat();
    vector::add_scaled(T::from_f64(2.0), &x, &mut longer[..length]);
    assert_eq!(longer, [map_pairs(|x, y| y + x + x), vec![T::MAX]].concat());
    let (mut p, mut q) = (x.clone(), y.clone());
    vector::rotate(T::from_f64(2.0), T::ONE, &mut p, &mut q);
    assert_eq!((&p, &q), (&map_pairs(|x, y| x + x + y), &map_pairs(|x, y| y + y - x)));
    vector::copy_scaled(-T::ONE, &x, &mut p);
    vector::scale(T::from_f64(2.0), &mut p);
    assert_eq!(p, map_pairs(|x, _| -x - x));
    for index in 0..length {
        let mut with_nan = x.clone();
        with_nan[index] = T::NAN;
        assert_eq!(vector::max_abs(&with_nan), T::INFINITY);
    }
}

fn size_strategy() -> impl Strategy<Value = usize> {
    prop_oneof![0..6usize, 0..20usize, 0..90usize]
}

proptest! {
    #![proptest_config(seeded_config(400))]

    #[test]
    fn gemm_matches_the_reference(
        shape in [size_strategy(), size_strategy(), size_strategy()],
        transposed: [bool; 2],
        beta in prop::sample::select(&[0.0, 1.0, -0.5]),
        seed: u64,
    ) {
        for_each_backend!(check_gemm(shape, transposed, beta, seed));
    }

    #[test]
    fn copies_are_exact(rows in size_strategy(), cols in size_strategy(), transposed: bool) {
        for_each_backend!(check_copy(rows, cols, transposed));
    }
}

proptest! {
    #![proptest_config(seeded_config(40))]

    #[test]
    fn gram_is_symmetric_and_matches_the_reference(rows in size_strategy(), cols in 0..150usize, transposed: bool, seed: u64) {
        for_each_backend!(check_gram(rows, cols, transposed, seed));
    }
}

#[test]
fn gemm_matches_the_reference_across_cache_blocks() {
    for shape in [
        [500, 70, 9],
        [9, 1100, 1000],
        [30, 81, 530],
        [19, 13, 2900],
        [3, 1, 3000],
        [700, 2, 300],
        [2, 700, 300],
    ] {
        for transposed in [[false, false], [false, true], [true, false], [true, true]] {
            for_each_backend!(check_gemm(shape, transposed, -0.5, 1));
        }
    }
}

#[test]
fn vector_operations_are_exact_at_every_length() {
    for length in 0..150 {
        for_each_backend!(check_vectors(length));
    }
}

#[test]
fn norm_is_accurate_at_extreme_scales() {
    for scale in [1e-30f32, 1.0, 1e30] {
        assert!((vector::norm(&[3.0 * scale, -4.0 * scale]) / scale - 5.0).abs() < 1e-6);
    }
    assert_eq!(vector::norm::<f32>(&[0.0; 3]), 0.0);
}

#[test]
fn shape_errors_name_the_argument() {
    let (a, mut c) = (Matrix::<f32>::zeros(2, 3).unwrap(), Matrix::zeros(2, 3).unwrap());
    let error = multiply(&a, &a, c.view_mut());
    assert_eq!(error, Err(Error::Shape { name: "b", actual: (2, 3), expected: (3, 3) }));
    let error = multiply(&a, a.t(), c.view_mut()).unwrap_err();
    assert_eq!(error.to_string(), "c is 2 × 3, but must be 2 × 2");
}

#[cfg(feature = "parallel")]
#[test]
fn products_do_not_depend_on_the_thread_count() {
    let random = &mut Random::new(3);
    let pools = [1, 3].map(|threads| rayon::ThreadPoolBuilder::new().num_threads(threads).build());
    let large = [[700, 90, 600], [40, 1100, 1000], [3000, 3, 900]];
    // Deep products are parallelised however small C is, down to halves of one or two vectors.
    let deep = [[16, 7, 40_000], [37, 17, 9000], [9, 49, 9000], [5, 25, 20_000], [61, 66, 3000]];
    for [m, n, k] in large.into_iter().chain(deep) {
        let mut generate_both_layouts = |rows, cols| {
            [(rows, cols), (cols, rows)].map(|(r, c)| generate_normal::<f32>(r, c, random))
        };
        let ([a, a_t], [b, b_t]) = (generate_both_layouts(m, k), generate_both_layouts(k, n));
        for (a, b) in [((&a).into(), (&b).into()), (a_t.t(), (&b).into()), ((&a).into(), b_t.t())] {
            let (a, b): (Operand<f32>, Operand<f32>) = (a, b);
            for backend in thinrank::Backend::available() {
                let [one, three] = pools.each_ref().map(|pool| {
                    let product = || backend.scope(|| Matrix::product(a, b).unwrap());
                    pool.as_ref().unwrap().install(product)
                });
                assert!(one == three, "{m} × {n} × {k} on {backend:?}");
            }
        }
    }
}
