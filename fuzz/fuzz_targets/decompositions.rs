//! For entries of any bit pattern, the SVD, QR and Cholesky reconstruct the input or return an error.
#![no_main]

use libfuzzer_sys::fuzz_target;
use thinrank::host::{Matrix, Memory};
use thinrank::{Backend, Error, Real, linalg};

/// Checks `a = left · diag(weights) · right` in f64, relative to the largest entry of `a`.
fn assert_product<T: Real>(a: &Matrix<T>, left: &Matrix<T>, weights: &[T], right: &Matrix<T>) {
    let scale = linalg::vector::max_abs(a.as_slice()).max(T::MIN_POSITIVE).to_f64();
    let bound = 8.0 * (a.rows() + a.cols()).pow(2) as f64 * T::EPSILON.to_f64();
    for (i, j) in (0..a.rows()).flat_map(|i| (0..a.cols()).map(move |j| (i, j))) {
        let term =
            |k| left.at(i, k).to_f64() * (T::to_f64(weights[k]) * right.at(k, j).to_f64() / scale);
        let error = (0..weights.len()).map(term).sum::<f64>() - a.at(i, j).to_f64() / scale;
        assert!(error.abs() <= bound, "entry ({i}, {j}) is off by {error}");
    }
}

fn assert_orthonormal<T: Real>(q: &Matrix<T>) {
    let identity =
        Matrix::from_fn(q.cols(), q.cols(), |i, j| T::from_f64(f64::from(i == j))).unwrap();
    assert_product(&identity, &Matrix::from_view(q.t()).unwrap(), &vec![T::ONE; q.rows()], q);
}

fn assert_error_is_expected<T: Real>(error: Error, a: &Matrix<T>) {
    let largest = linalg::vector::max_abs(a.as_slice());
    match error {
        Error::NotFinite { row, col, .. } => assert!(!a.at(row, col).is_finite()),
        Error::Overflow { .. } => assert!(largest > T::MAX / T::from_f64(32.0)),
        Error::OutOfRange { .. } => assert!(a.cols() > a.rows()),
        _ => panic!("{error}"),
    }
}

fn check_decompositions<T: Real>(a: &Matrix<T>) {
    let (rows, cols) = a.shape();
    let size = rows.min(cols);
    let mut memory =
        Memory::new(linalg::svd_need(rows, cols).max(linalg::qr_need(rows, cols))).unwrap();
    let [mut u, mut v] = [rows, cols].map(|length| Matrix::zeros(length, size).unwrap());
    let mut values = vec![T::ONE; size];
    match linalg::svd(a, Some(u.view_mut()), &mut values, Some(v.view_mut()), memory.workspace()) {
        Ok(()) => {
            assert!(values.is_sorted_by(|a, b| a >= b));
            assert_orthonormal(&u);
            assert_orthonormal(&v);
            assert_product(a, &u, &values, &Matrix::from_view(v.t()).unwrap());
        }
        Err(error) => {
            assert_error_is_expected(error, a);
            assert!(values.iter().all(|&value| value == T::ONE));
        }
    }

    let ones = vec![T::ONE; cols];
    let (mut q, mut r) = (a.clone(), Matrix::zeros(cols, cols).unwrap());
    match linalg::qr(q.view_mut(), Some(r.view_mut()), memory.workspace()) {
        Ok(()) => {
            assert_orthonormal(&q);
            assert_product(a, &q, &ones, &r);
        }
        Err(error) => {
            assert_error_is_expected(error, a);
            assert!(
                q.as_slice()
                    .iter()
                    .zip(a.as_slice())
                    .all(|(q, a)| q.to_bit_pattern() == a.to_bit_pattern())
            );
        }
    }

    let symmetric = Matrix::from_fn(size, size, |i, j| a.at(i.min(j), i.max(j))).unwrap();
    let mut r = symmetric.clone();
    if linalg::cholesky(r.view_mut()).is_ok() {
        assert_product(&symmetric, &Matrix::from_view(r.t()).unwrap(), &ones[..size], &r);
    }
}

/// Entries are drawn from a palette, which makes copies, zeros and mixed scales common.
fn build_matrix<T: Real>([rows, cols]: [u8; 2], palette: [T; 8], codes: &[u8]) -> Matrix<T> {
    let mut codes = codes.iter().cycle();
    let entry = |_, _| {
        codes.next().map_or(T::ZERO, |&code| {
            palette[usize::from(code % 8)] * T::from_f64((code / 8).into())
        })
    };
    Matrix::from_fn((rows % 20).into(), (cols % 20).into(), entry).unwrap()
}

fuzz_target!(|input: (u8, [u8; 2], [f32; 8], [f64; 8], &[u8])| {
    let (choice, shape, singles, doubles, codes) = input;
    let backends: Vec<Backend> = Backend::available().collect();
    backends[usize::from(choice) % backends.len()].scope(|| match choice < 128 {
        true => check_decompositions(&build_matrix(shape, singles, codes)),
        false => check_decompositions(&build_matrix(shape, doubles, codes)),
    });
});
