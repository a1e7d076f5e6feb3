//! Writes a model file into the caller's buffer.

use core::marker::PhantomData;

use super::checksum::crc32;
use super::header::{CHECKSUM_BYTES, HEADER_BYTES, Header};
use super::{Counts, INCONSISTENT, Kind, Precision};
use crate::{Error, Real, Result};

/// Fills the two sections of a file, each in the order in which a [`Reader`](super::Reader)
/// will read it.
pub(crate) struct Writer<'a, T> {
    reals: &'a mut [u8],
    words: &'a mut [u8],
    overflowed: bool,
    precision: PhantomData<T>,
}

/// Copies `bytes` to the front of `section` and advances past them, if they fit.
fn append_bytes(section: &mut &mut [u8], bytes: &[u8]) -> bool {
    let Some(front) = section.split_off_mut(..bytes.len()) else {
        return false;
    };
    front.iter_mut().zip(bytes).for_each(|(to, from)| *to = *from);
    true
}

impl<T: Real> Writer<'_, T> {
    pub fn write_word(&mut self, word: u32) {
        self.overflowed |= !append_bytes(&mut self.words, &word.to_le_bytes());
    }

    pub fn write_words(&mut self, words: &[u32]) {
        words.iter().for_each(|&word| self.write_word(word));
    }

    /// Stores a length or an index as one word.
    pub fn write_size(&mut self, size: usize) {
        self.overflowed |= u32::try_from(size).is_err();
        self.write_word(size as u32);
    }

    pub fn write_real(&mut self, value: T) {
        self.overflowed |= !match Precision::of::<T>() {
            Precision::F32 => {
                append_bytes(&mut self.reals, &(value.to_bit_pattern() as u32).to_le_bytes())
            }
            Precision::F64 => append_bytes(&mut self.reals, &value.to_bit_pattern().to_le_bytes()),
        };
    }

    pub fn write_reals(&mut self, values: &[T]) {
        values.iter().for_each(|&value| self.write_real(value));
    }
}

/// Writes a whole file and returns its length. `fill` must store exactly `counts`.
///
/// If `buffer` is too short or a name contains NUL, it returns an error and changes no byte.
pub(crate) fn write<T: Real>(
    buffer: &mut [u8],
    kind: Kind,
    counts: Counts,
    names: &[&str],
    fill: impl FnOnce(&mut Writer<'_, T>),
) -> Result<usize> {
    if names.iter().any(|name| name.bytes().any(|byte| byte == 0)) {
        return Err(Error::InvalidInput {
            name: "names",
            cause: "must not contain a NUL character",
        });
    }
    let header = Header {
        version: kind.current_version(),
        kind,
        precision: Precision::of::<T>(),
        counts,
        name_bytes: counts.file_bytes::<T>(names) - counts.file_bytes::<T>(&[]),
    };
    write_sections(buffer, &header, fill, |mut section| {
        for name in names {
            append_bytes(&mut section, name.as_bytes());
            append_bytes(&mut section, &[0]);
        }
    })
}

pub(super) fn write_sections<T: Real>(
    buffer: &mut [u8],
    header: &Header,
    fill: impl FnOnce(&mut Writer<'_, T>),
    fill_names: impl FnOnce(&mut [u8]),
) -> Result<usize> {
    let (actual, expected) = (buffer.len(), header.file_bytes());
    let (body, checksum) = buffer
        .get_mut(..expected)
        .and_then(|file| file.split_last_chunk_mut::<CHECKSUM_BYTES>())
        .ok_or(Error::Length { name: "buffer", actual, expected })?;
    let encoded_header: [[u8; 4]; HEADER_BYTES / 4] = header.encode()?;
    let mut rest = &mut *body;
    append_bytes(&mut rest, encoded_header.as_flattened());
    let mut section = |bytes| rest.split_off_mut(..bytes).unwrap_or_default();
    let mut writer = Writer {
        reals: section(header.counts.reals * size_of::<T>()),
        words: section(header.counts.words * 4),
        overflowed: false,
        precision: PhantomData,
    };
    fill(&mut writer);
    if writer.overflowed || !writer.reals.is_empty() || !writer.words.is_empty() {
        return Err(INCONSISTENT);
    }
    fill_names(rest);
    *checksum = crc32(body).to_le_bytes();
    Ok(expected)
}
