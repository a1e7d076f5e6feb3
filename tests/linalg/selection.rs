use crate::seeded_config;
use proptest::prelude::*;
use thinrank::host::Matrix;
use thinrank::linalg::{keep_top_rows, select_top};
use thinrank::{Error, Real};

fn check_selection<T: Real>(scores: &[T], count: usize) {
    let mut expected: Vec<u32> = (0..scores.len() as u32).collect();
    let rank = |i: u32| Some(scores[i as usize]).filter(|score| !score.is_nan());
    expected.sort_by(|&a, &b| rank(b).partial_cmp(&rank(a)).unwrap());
    expected.truncate(count);
    expected.sort();
    let mut selected = vec![u32::MAX; count];
    select_top(scores, &mut selected).unwrap();
    assert_eq!(selected, expected);
}

fn score_strategy() -> impl Strategy<Value = f64> {
    let special =
        prop::sample::select(&[0.0, -0.0, 1.0, f64::NAN, f64::INFINITY, f64::NEG_INFINITY]);
    prop_oneof![
        special,
        -1.0..1.0,
        any::<f64>(),
        (0..4u64).prop_map(|i| f64::from_bits(1f64.to_bits() + i))
    ]
}

proptest! {
    #![proptest_config(seeded_config(1000))]

    #[test]
    fn selection_agrees_with_a_stable_sort(scores in prop::collection::vec(score_strategy(), 0..80), count: usize) {
        let count = count % (scores.len() + 1);
        check_selection(&scores, count);
        check_selection(&scores.iter().map(|&score| score as f32).collect::<Vec<_>>(), count);
    }
}

#[test]
fn rows_of_largest_norm_are_kept_at_any_scale() {
    for scale in [1e-30f32, 1.0, 1e30] {
        let rows = [[1.0, 1.0], [0.0, -5.0], [2.0, 0.0], [0.0, 2.0]];
        for (count, kept) in [(0, vec![]), (2, vec![1, 2]), (9, vec![0, 1, 2, 3])] {
            let mut a = Matrix::from_fn(4, 2, |i, j| rows[i][j] * scale).unwrap();
            keep_top_rows(a.view_mut(), count, &mut [f32::NAN; 4]).unwrap();
            let entry =
                |i: usize, j: usize| if kept.contains(&i) { rows[i][j] * scale } else { 0.0 };
            assert_eq!(a, Matrix::from_fn(4, 2, entry).unwrap());
        }
    }
}

#[test]
fn selecting_more_than_the_length_returns_an_error() {
    assert!(matches!(
        select_top(&[1.0f32], &mut [0; 2]),
        Err(Error::OutOfRange { actual: 1, min: 2, .. })
    ));
}
