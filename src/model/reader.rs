//! Reads the two sections of a model file, in place or by copying.

use core::marker::PhantomData;

use super::{Counts, INCONSISTENT, Precision};
use crate::kernel::cast;
use crate::{Error, Real, Result};

/// Reads numbers in the order in which a [`Writer`](super::Writer) stored them.
#[derive(Clone)]
pub(crate) struct Reader<'a, T> {
    /// The format version of the file, which selects the layout of its sections.
    pub version: u16,
    pub(super) reals: &'a [u8],
    pub(super) words: &'a [u8],
    pub(super) precision: PhantomData<T>,
}

fn take_items<'a>(section: &mut &'a [u8], count: usize, item_bytes: usize) -> Result<&'a [u8]> {
    section.split_off(..count.saturating_mul(item_bytes)).ok_or(INCONSISTENT)
}

fn take_array<const N: usize>(section: &mut &[u8]) -> Result<[u8; N]> {
    take_items(section, 1, N)?.try_into().map_err(|_| INCONSISTENT)
}

fn check_field(field: &'static str, actual: usize, min: usize, max: usize) -> Result<usize> {
    (min..=max).contains(&actual).then_some(actual).ok_or(Error::ModelField {
        field,
        actual,
        min,
        max,
    })
}

const MISALIGNED: Error =
    Error::Format { cause: "reading in place requires `Aligned` bytes and a little-endian CPU" };

impl<'a, T: Real> Reader<'a, T> {
    pub fn read_word(&mut self) -> Result<u32> {
        Ok(u32::from_le_bytes(take_array(&mut self.words)?))
    }

    /// A length or an index.
    pub fn read_size(&mut self) -> Result<usize> {
        usize::try_from(self.read_word()?).map_err(|_| INCONSISTENT)
    }

    /// A length or an index that must lie in `min..=max`. `field` names it in the error.
    pub fn read_size_in(&mut self, field: &'static str, min: usize, max: usize) -> Result<usize> {
        check_field(field, self.read_size()?, min, max)
    }

    pub fn read_real(&mut self) -> Result<T> {
        Ok(T::from_bit_pattern(match Precision::of::<T>() {
            Precision::F32 => u64::from(u32::from_le_bytes(take_array(&mut self.reals)?)),
            Precision::F64 => u64::from_le_bytes(take_array(&mut self.reals)?),
        }))
    }

    /// Borrows words from the file, which must be aligned.
    pub fn borrow_words(&mut self, count: usize) -> Result<&'a [u32]> {
        cast::as_indices(take_items(&mut self.words, count, 4)?).ok_or(MISALIGNED)
    }

    /// Borrows reals from the file, which must be aligned.
    pub fn borrow_reals(&mut self, count: usize) -> Result<&'a [T]> {
        cast::as_reals(take_items(&mut self.reals, count, size_of::<T>())?).ok_or(MISALIGNED)
    }

    /// Copies words out of a file at any alignment.
    pub fn copy_words(&mut self, to: &mut [u32]) -> Result<()> {
        to.iter_mut().try_for_each(|to| self.read_word().map(|word| *to = word))
    }

    /// Copies reals out of a file at any alignment.
    pub fn copy_reals(&mut self, to: &mut [T]) -> Result<()> {
        to.iter_mut().try_for_each(|to| self.read_real().map(|value| *to = value))
    }

    /// Checks that exactly `counts` remain, so that the following reads cannot fail partway.
    pub fn check_remaining(&self, counts: Counts) -> Result<()> {
        check_field("real count", self.reals.len() / size_of::<T>(), counts.reals, counts.reals)?;
        check_field("word count", self.words.len() / 4, counts.words, counts.words).map(drop)
    }
}
