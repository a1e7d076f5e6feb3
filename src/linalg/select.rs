//! Top-s selection in linear time, without reordering the input.

use super::vector::norm;
use crate::error::{check_length, check_range};
use crate::{MatMut, Real, Result};

/// Each pass narrows the range of keys by this many bits.
const DIGIT_BITS: u32 = 5;

/// An integer with the order of the scores, with NaN lowest and both zeros equal.
#[inline(always)]
fn to_sort_key<T: Real>(score: T) -> u64 {
    let (middle, magnitude) = ((-T::ZERO).to_bit_pattern(), score.abs().to_bit_pattern());
    match score {
        _ if score.is_nan() => 0,
        _ if score < T::ZERO => middle - magnitude,
        _ => middle + magnitude,
    }
}

/// A filter that accepts exactly the top scores, in one pass over them in order.
struct Cutoff {
    /// Keys above `high` are accepted, and so are the first `ties` in `low..=high`.
    low: u64,
    high: u64,
    ties: usize,
}

impl Cutoff {
    /// Radix selection: at most 13 passes, and usually two or three.
    fn new<T: Real>(scores: &[T], count: usize) -> Self {
        let keys = scores.iter().map(|&score| to_sort_key(score));
        let (low, high) =
            keys.clone().fold((u64::MAX, 0), |(low, high), key| (low.min(key), high.max(key)));
        let mut cutoff = Self { low, high, ties: count };
        let mut candidates = scores.len();
        while cutoff.low < cutoff.high && cutoff.ties > 0 && cutoff.ties < candidates {
            let range = cutoff.high - cutoff.low;
            let shift = (u64::BITS - range.leading_zeros()).saturating_sub(DIGIT_BITS);
            let mut counts = [0u32; 1 << DIGIT_BITS];
            for offset in keys.clone().map(|key| key.wrapping_sub(cutoff.low)) {
                counts[(offset >> shift) as usize % counts.len()] += u32::from(offset <= range);
            }
            for (digit, &bucket_size) in counts.iter().enumerate().rev() {
                candidates = bucket_size as usize;
                if candidates >= cutoff.ties {
                    cutoff.low += (digit as u64) << shift;
                    cutoff.high = cutoff.high.min(cutoff.low.saturating_add((1 << shift) - 1));
                    break;
                }
                cutoff.ties -= candidates;
            }
        }
        cutoff
    }

    #[inline(always)]
    fn accepts<T: Real>(&mut self, score: T) -> bool {
        let key = to_sort_key(score);
        let tied = (self.low..=self.high).contains(&key) && self.ties > 0;
        self.ties -= usize::from(tied);
        tied || key > self.high
    }
}

/// Fills `selected` with the ascending indices of the `selected.len()` largest scores. Ties go to
/// the lower index, and NaN ranks last. The time is linear.
///
/// # Errors
/// If `scores` is shorter than `selected`, or longer than `u32::MAX`.
///
/// ```
/// let mut chosen = [0; 2];
/// thinrank::linalg::select_top(&[1.0f32, 7.0, 3.0, 3.0], &mut chosen)?;
/// assert_eq!(chosen, [1, 2]);
/// # Ok::<(), thinrank::Error>(())
/// ```
pub fn select_top<T: Real>(scores: &[T], selected: &mut [u32]) -> Result<()> {
    check_range("the number of scores", scores.len(), selected.len(), u32::MAX as usize)?;
    let mut cutoff = Cutoff::new(scores, selected.len());
    let accepted = scores.iter().enumerate().filter(|(_, score)| cutoff.accepts(**score));
    selected.iter_mut().zip(accepted).for_each(|(slot, (index, _))| *slot = index as u32);
    Ok(())
}

/// Hard thresholding: zeroes all but the `count` rows of `a` with the largest norms, breaking ties
/// as [`select_top`] does. `norms` receives the norms before thresholding. The time is linear.
///
/// # Errors
/// Unless `norms` has one entry for each row, and there are at most `u32::MAX` rows.
///
/// ```
/// use thinrank::{MatMut, linalg};
///
/// let mut a = [1.0f32, 1.0, 3.0, 4.0];
/// linalg::keep_top_rows(MatMut::new(&mut a, 2, 2)?, 1, &mut [0.0; 2])?;
/// assert_eq!(a, [0.0, 0.0, 3.0, 4.0]);
/// # Ok::<(), thinrank::Error>(())
/// ```
pub fn keep_top_rows<T: Real>(mut a: MatMut<'_, T>, count: usize, norms: &mut [T]) -> Result<()> {
    check_length("norms", norms.len(), a.rows())?;
    check_range("the number of rows", a.rows(), 0, u32::MAX as usize)?;
    norms.iter_mut().zip(a.view().iter_rows()).for_each(|(row_norm, row)| *row_norm = norm(row));
    let mut cutoff = Cutoff::new(norms, count);
    for (row, &row_norm) in a.iter_rows_mut().zip(&*norms) {
        if !cutoff.accepts(row_norm) {
            row.fill(T::ZERO);
        }
    }
    Ok(())
}
