use std::panic::{AssertUnwindSafe, catch_unwind};
use thinrank::host::{Matrix, Memory};
use thinrank::{Error, Mat, MatMut, Need, Random, Storage};

#[test]
fn views_must_fit_their_slices() {
    let data = [0.0f32; 7];
    assert!(matches!(Mat::new(&data, 2, 3), Err(Error::Length { actual: 7, expected: 6, .. })));
    assert!(matches!(Mat::with_stride(&data, 2, 3, 5), Err(Error::Length { expected: 8, .. })));
    assert!(matches!(
        Mat::with_stride(&data, 2, 3, 2),
        Err(Error::OutOfRange { name: "stride", .. })
    ));
    assert!(Mat::new(&data, usize::MAX, 2).is_err());
    assert!(Mat::with_stride(&data, usize::MAX, 1, usize::MAX).is_err());
    assert_eq!(Mat::with_stride(&data, 2, 3, 4).unwrap().shape(), (2, 3));
}

#[test]
fn out_of_range_access_panics_in_debug_builds_and_has_no_effect_in_release_builds() {
    let accesses: [fn(&mut MatMut<f32>) -> bool; 7] = [
        |a| a.at(0, 2).is_nan(),
        |a| a.at(2, 0).is_nan(),
        |a| a.row(2).is_empty(),
        |a| a.view().block(1..9, 1..9).shape() == (1, 1),
        |a| a.block_mut(5..9, 0..2).shape() == (0, 2),
        |a| a.two_rows_mut(1, 1) == [[0.0; 0]; 2],
        |a| {
            a.set(0, 2, 0.0);
            true
        },
    ];
    for (index, access) in accesses.into_iter().enumerate() {
        let mut data = [9.0; 8];
        let mut a = MatMut::with_stride(&mut data, 2, 2, 3).unwrap();
        let result = catch_unwind(AssertUnwindSafe(|| access(&mut a))).ok();
        assert_eq!(result, (!cfg!(debug_assertions)).then_some(true), "access {index}");
        assert_eq!(data, [9.0; 8]);
    }
}

#[test]
fn clamped_blocks_and_splits_stay_within_the_view() {
    let mut data = [1.0f32, 2.0, 9.0, 3.0, 4.0, 9.0, 9.0, 9.0];
    let a = MatMut::with_stride(&mut data, 2, 2, 3).unwrap();
    assert_eq!(a.view().block_clamped(1..9, 1..9).row(0), [4.0]);
    assert_eq!(a.view().block_clamped(5..9, 0..2).shape(), (0, 2));
    let (mut above, mut below) = a.split_rows(1);
    above.fill(5.0);
    below.fill(6.0);
    assert_eq!(data, [5.0, 5.0, 9.0, 6.0, 6.0, 9.0, 9.0, 9.0]);
}

#[test]
fn needs_combine_and_saturate() {
    let (a, b) = (Need { reals: 5, indices: 1 }, Need { reals: 2, indices: 3 });
    assert_eq!(
        (a.plus(b), a.max(b)),
        (Need { reals: 7, indices: 4 }, Need { reals: 5, indices: 3 })
    );
    assert_eq!((a.bytes::<f32>(), a.bytes::<f64>()), (24, 44));
    assert_eq!(Need::matrix(usize::MAX, 2).plus(a).bytes::<f32>(), usize::MAX);
}

#[test]
fn failed_split_leaves_the_workspace_unchanged() {
    let mut storage = Storage::<f32, 5, 2>::new();
    let mut workspace = storage.workspace();
    let error = workspace.split_off(Need::reals(6)).unwrap_err();
    assert_eq!(error.to_string(), "the workspace has 5 reals and 2 indices, but needs 6 and 0");
    assert_eq!(workspace.split_off(Need::reals(2)).unwrap().size(), Need::reals(2));
    assert_eq!(workspace.size(), Need { reals: 3, indices: 2 });
}

#[test]
fn host_memory_has_the_requested_size_or_returns_an_error() {
    for need in
        [Need::NONE, Need { reals: 33, indices: 5 }, Need { reals: 1 << 20, indices: 1 << 19 }]
    {
        assert_eq!(Memory::<f64>::new(need).unwrap().workspace().size(), need);
    }
    assert!(Memory::<f32>::new(Need::reals(usize::MAX)).is_err());
    let error = Matrix::<f32>::zeros(1 << 30, 1 << 30).unwrap_err();
    assert_eq!(error.to_string(), "failed to allocate 4611686018427387904 bytes for a matrix");
}

#[test]
fn normal_draws_have_the_expected_moments() {
    let mut random = Random::new(0);
    let draws: Vec<f64> = (0..100_000).map(|_| random.normal()).collect();
    for (power, expected, tolerance) in [(1, 0.0, 0.01), (2, 1.0, 0.02), (4, 3.0, 0.1)] {
        let moment = draws.iter().map(|x| x.powi(power)).sum::<f64>() / draws.len() as f64;
        assert!((moment - expected).abs() < tolerance, "moment {power} is {moment}");
    }
    let mut order: Vec<usize> = (0..50).collect();
    random.shuffle(&mut order);
    assert!(!order.is_sorted());
    order.sort();
    assert!(order.into_iter().eq(0..50));
}
