//! The SVD, which uses all the other kernels, at every rank and at extreme scales.

use thinrank::{MatMut, Need, Operand, Random, Real, Result, Storage, linalg};

const MAX_DIMENSION: usize = 14;
const NEED: Need = linalg::svd_need(MAX_DIMENSION, MAX_DIMENSION);

fn make_view<T: Real>(buffer: &mut [T], rows: usize, cols: usize) -> Result<MatMut<'_, T>> {
    MatMut::new(&mut buffer[..rows * cols], rows, cols)
}

fn assert_near_zero<T: Real>(shape: (usize, usize), error: impl Fn(usize, usize) -> T) {
    for (i, j) in (0..shape.0).flat_map(|i| (0..shape.1).map(move |j| (i, j))) {
        assert!(error(i, j).abs() <= T::from_f64(40.0) * T::EPSILON, "{shape:?}: {}", error(i, j));
    }
}

fn assert_orthonormal<T: Real>(factor: Operand<T>) {
    let (length, size) = factor.shape();
    assert_near_zero((size, size), |i, j| {
        let product: T = (0..length).map(|k| factor.at(k, i) * factor.at(k, j)).sum();
        product - T::from_usize(usize::from(i == j))
    });
}

pub fn test_svd<T: Real>(random: &mut Random) -> Result<()> {
    let mut storage = Storage::<T, { NEED.reals }, { NEED.indices }>::new();
    let [mut a, mut u, mut v] = [[T::ZERO; MAX_DIMENSION * MAX_DIMENSION]; 3];
    for case in 0..150 {
        let [rows, cols] = [(); 2].map(|()| 1 + random.sample_index(MAX_DIMENSION));
        let size = rows.min(cols);
        let rank = if case % 2 == 0 { size } else { 1 + random.sample_index(size) };
        let (mut u, mut v) = (make_view(&mut u, rows, size)?, make_view(&mut v, cols, size)?);
        let mut a = make_view(&mut a, rows, cols)?;
        random.fill_normal(u.view_mut());
        random.fill_normal(v.view_mut());
        let (left, right) = (u.view().block(0..rows, 0..rank), v.view().block(0..cols, 0..rank));
        linalg::gemm(
            T::from_f64([1e-30, 1.0, 1e30][case % 3]),
            left,
            right.t(),
            T::ZERO,
            a.view_mut(),
        )?;

        let values = &mut [T::ZERO; MAX_DIMENSION][..size];
        linalg::svd(&a, Some(u.view_mut()), values, Some(v.view_mut()), storage.workspace())?;
        assert!(values.is_sorted_by(|a, b| a >= b));
        assert_orthonormal((&u).into());
        assert_orthonormal((&v).into());
        assert_near_zero((rows, cols), |i, j| {
            let reconstructed: T = (0..size).map(|k| u.at(i, k) * values[k] * v.at(j, k)).sum();
            (reconstructed - a.at(i, j)) / values[0]
        });
    }
    Ok(())
}
