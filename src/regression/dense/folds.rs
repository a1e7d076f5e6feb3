//! Folds: stratified for independent samples, and contiguous for serially dependent ones.

use crate::Real;
use crate::linalg::vector::{at, swap};

/// About the most that unrelated random walks gain over constants in blocked cross-validation.
const MAX_LEAKAGE: f64 = 0.67;

/// Small samples take more folds, so that each fit trains on nearly all of the data.
pub(crate) const fn count_folds(samples: usize) -> usize {
    match samples {
        0..=8 => samples,
        9..=100 => 8,
        _ => 5,
    }
}

pub(crate) const fn max_fold_size(samples: usize) -> usize {
    samples.div_ceil(5)
}

/// Writes the indices of `keys` in ascending order of key. Heapsort cannot panic, unlike `sort`.
pub(super) fn argsort<T: Real>(keys: &[T], indices: &mut [u32]) {
    indices.iter_mut().zip(0..).for_each(|(slot, index)| *slot = index);
    let key = |heap: &[u32], node: usize| heap.get(node).map(|&index| at(keys, index as usize));
    let sift_down = |heap: &mut [u32], mut parent: usize, end: usize| {
        while 2 * parent + 1 < end {
            let left = 2 * parent + 1;
            let child = left + usize::from(left + 1 < end && key(heap, left + 1) > key(heap, left));
            if key(heap, child) <= key(heap, parent) {
                break;
            }
            swap(heap, parent, child);
            parent = child;
        }
    };
    let count = indices.len();
    (0..count / 2).rev().for_each(|parent| sift_down(indices, parent, count));
    for end in (1..count).rev() {
        swap(indices, 0, end);
        sift_down(indices, 0, end);
    }
}

/// Writes the `sorted` samples outside `fold`, then those in it, and returns the number outside.
/// Folds take the samples in rotation or, if `is_blocked`, as contiguous blocks.
pub(super) fn split_samples(
    sorted: &[u32],
    fold: usize,
    is_blocked: bool,
    order: &mut [u32],
) -> usize {
    let (count, fold_count) = (sorted.len(), count_folds(order.len()).max(1));
    let boundary = |fold: usize| count / fold_count * fold + (count % fold_count).min(fold);
    let block = boundary(fold)..boundary(fold + 1);
    let is_held_out = |&(index, _): &(usize, &u32)| {
        if is_blocked { block.contains(&index) } else { index % fold_count == fold }
    };
    let training = sorted.iter().enumerate().filter(|sample| !is_held_out(sample));
    let samples = training.clone().chain(sorted.iter().enumerate().filter(is_held_out));
    order.iter_mut().zip(samples).for_each(|(slot, (_, &sample))| *slot = sample);
    training.count()
}

/// The fraction of the noise in a block that the samples next to it can predict: its correlation
/// `time` over the block's length, up to `MAX_LEAKAGE`.
pub(crate) fn estimate_leakage<T: Real>(samples: usize, time: T) -> T {
    (time * T::from_usize(count_folds(samples)) / T::from_usize(samples))
        .min(T::from_f64(MAX_LEAKAGE))
}
