//! One bit for each cell of Y that is an outlier, and one for each excluded sample.

use crate::linalg::vector::{head, tail};
use crate::regression::settings::Shape;
use crate::{Need, Real, Workspace};

const WORD_BITS: usize = u32::BITS as usize;

/// A row of bits for each sample: bit 0 excludes the sample, and bit 1 + j marks response j.
pub(super) struct OutlierMask<'a> {
    words: &'a mut [u32],
    words_per_sample: usize,
    pub cell_count: usize,
    pub excluded_count: usize,
}

impl<'a> OutlierMask<'a> {
    pub const fn need(shape: &Shape) -> Need {
        Need::indices(shape.samples.saturating_mul(shape.responses / WORD_BITS + 1))
    }

    pub fn new<T: Real>(shape: &Shape, workspace: &mut Workspace<'a, T>) -> Self {
        let words = workspace.indices(Self::need(shape).indices);
        words.fill(0);
        let words_per_sample = shape.responses / WORD_BITS + 1;
        Self { words, words_per_sample, cell_count: 0, excluded_count: 0 }
    }

    pub fn is_excluded(&self, sample: usize) -> bool {
        self.get_bit(sample, 0)
    }

    pub fn set_excluded(&mut self, sample: usize, value: bool) {
        let previous = self.replace_bit(sample, 0, value);
        self.excluded_count = self.excluded_count + usize::from(value) - usize::from(previous);
    }

    pub fn is_outlier(&self, sample: usize, col: usize) -> bool {
        self.get_bit(sample, col + 1)
    }

    pub fn set_outlier(&mut self, sample: usize, col: usize, value: bool) {
        let previous = self.replace_bit(sample, col + 1, value);
        self.cell_count = self.cell_count + usize::from(value) - usize::from(previous);
    }

    /// The responses that are outliers in this sample, ascending.
    pub fn iter_outliers(&self, sample: usize) -> impl Iterator<Item = usize> {
        let words = head(tail(self.words, sample * self.words_per_sample), self.words_per_sample);
        let nonzero = words.iter().enumerate().filter(|&(_, &word)| word != 0);
        nonzero.flat_map(|(index, &word)| {
            let set_bits = (0..WORD_BITS).filter(move |bit| word >> bit & 1 != 0);
            set_bits.filter_map(move |bit| (index * WORD_BITS + bit).checked_sub(1))
        })
    }

    fn get_bit(&self, sample: usize, bit: usize) -> bool {
        let word = self.words.get(sample * self.words_per_sample + bit / WORD_BITS);
        debug_assert!(word.is_some(), "sample {sample} is out of range");
        word.is_some_and(|word| word >> (bit % WORD_BITS) & 1 != 0)
    }

    fn replace_bit(&mut self, sample: usize, bit: usize, value: bool) -> bool {
        let previous = self.get_bit(sample, bit);
        if let Some(word) = self.words.get_mut(sample * self.words_per_sample + bit / WORD_BITS) {
            *word ^= u32::from(previous != value) << (bit % WORD_BITS);
        }
        previous
    }
}
