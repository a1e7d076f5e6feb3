//! Top-s selection agrees with a stable sort.
#![no_main]

use libfuzzer_sys::fuzz_target;
use thinrank::Real;
use thinrank::linalg::select_top;

fn check_selection<T: Real>(scores: &[T], count: usize) {
    let mut selected = vec![u32::MAX; count];
    if select_top(scores, &mut selected).is_err() {
        return assert!(count > scores.len() && selected.iter().all(|&slot| slot == u32::MAX));
    }
    let mut expected: Vec<u32> = (0..scores.len() as u32).collect();
    let rank = |i: u32| Some(scores[i as usize]).filter(|score| !score.is_nan());
    expected.sort_by(|&a, &b| rank(b).partial_cmp(&rank(a)).unwrap());
    expected.truncate(count);
    expected.sort();
    assert_eq!(selected, expected);
}

fuzz_target!(|input: (u8, Vec<f32>, Vec<f64>)| {
    check_selection(&input.1, input.0.into());
    check_selection(&input.2, input.0.into());
});
