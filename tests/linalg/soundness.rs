//! Each unsafe path of the kernels at its smallest size, for Miri: `.ci/run miri`.

use crate::decompositions::{Kind, check_qr, check_svd};
use crate::for_each_backend;
use crate::products::{check_copy, check_gemm, check_vectors};
use thinrank::host::Matrix;
use thinrank::{Backend, Mat};

/// GEMM packs B into uninitialized stack memory, which it must not read or borrow before writing.
#[test]
fn gemm_reads_only_initialized_panel_entries() {
    for (shape, transposed) in [
        ([9, 17, 3], [true, true]),
        ([17, 9, 5], [false, true]),
        ([17, 17, 2], [false, true]),
        ([2, 2, 70], [false, false]),
        ([1, 3, 40], [false, true]),
    ] {
        for_each_backend!(check_gemm(shape, transposed, -0.5, 1));
    }
    // Contiguous rows of B are packed only if B spans over 32 KiB and A has over 24 rows.
    let (a, b) = (Mat::new(&[1.0; 25 * 3], 25, 3).unwrap(), vec![2.0f32; 6000]);
    for backend in Backend::available() {
        for cols in [8, 16, 21] {
            let b = Mat::with_stride(&b, 3, cols, 2900).unwrap();
            let product = backend.scope(|| Matrix::product(a, b)).unwrap();
            assert_eq!(product.as_slice(), vec![6.0; 25 * cols]);
        }
    }
}

#[test]
fn slice_and_row_accesses_stay_in_bounds() {
    for_each_backend!(check_vectors(11));
    for_each_backend!(check_copy(9, 5, true));
    for_each_backend!(check_svd(Kind::Normal, 4, 3, 1.0, 1));
    for_each_backend!(check_qr(Kind::Normal, 4, 3, 1.0, 1));
}
