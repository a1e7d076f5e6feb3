//! A validated model file of any kind.

use core::marker::PhantomData;

use super::checksum::crc32;
use super::header::{CHECKSUM_BYTES, HEADER_BYTES, Header};
use super::writer::write_sections;
use super::{Kind, Precision, Reader, VALUE_OVERFLOW, Writer};
use crate::{Error, Real, Result};

/// Bytes that are aligned for reading a model in place.
///
/// `include_bytes!` alone guarantees no alignment, so write
/// `static MODEL: &Aligned<[u8]> = &Aligned(*include_bytes!("pump.model"));`
/// and read from `&MODEL.0`.
#[derive(Clone, Copy, Debug)]
#[repr(C, align(8))]
pub struct Aligned<Bytes: ?Sized>(pub Bytes);

/// A model or checkpoint whose length, version and checksum have been checked.
#[derive(Clone, Copy, Debug)]
pub struct ModelFile<'a> {
    header: Header,
    /// The reals, the words and the names.
    sections: &'a [u8],
}

impl<'a> ModelFile<'a> {
    /// Checks a file, in one pass over it. Bytes after its end are ignored, so `bytes` may be a
    /// whole page of flash.
    ///
    /// # Errors
    /// If `bytes` is not a model file, or is truncated, corrupt or of a later version.
    pub fn open(bytes: &'a [u8]) -> Result<Self> {
        let header = Header::decode(bytes)?;
        let (body, checksum) = bytes
            .get(..header.file_bytes())
            .and_then(|file| file.split_last_chunk::<CHECKSUM_BYTES>())
            .ok_or(Error::Truncated { actual: bytes.len(), expected: header.file_bytes() })?;
        let (actual, expected) = (crc32(body), u32::from_le_bytes(*checksum));
        if actual != expected {
            return Err(Error::Checksum { actual, expected });
        }
        let sections = body.get(HEADER_BYTES..).unwrap_or_default();
        Ok(Self { header, sections })
    }

    /// The kind of model.
    pub fn kind(&self) -> Kind {
        self.header.kind
    }

    /// The precision of the stored reals.
    pub fn precision(&self) -> Precision {
        self.header.precision
    }

    /// The file's length if its numbers are stored in `precision`.
    pub fn bytes(&self, precision: Precision) -> usize {
        self.header.counts.bytes(precision, self.header.name_bytes)
    }

    /// The names of the columns: none, or one per channel, or one per predictor and then one per
    /// response. An unnamed column's name is empty, as is one that is not UTF-8.
    pub fn names(&self) -> impl Iterator<Item = &'a str> + Clone + use<'a> {
        let mut rest = self.split_sections().2;
        core::iter::from_fn(move || {
            let name = rest.split_off(..rest.iter().position(|&byte| byte == 0)?)?;
            rest.split_off_first();
            Some(str::from_utf8(name).unwrap_or_default())
        })
    }

    /// Writes the same model with its numbers in `precision`, and returns its length, which is
    /// [`bytes(precision)`](Self::bytes). This is how a fit in `f64` reaches a device as `f32`.
    ///
    /// # Errors
    /// If the buffer is too short or a number too large for `f32`. The buffer is
    /// then unchanged.
    pub fn convert(&self, precision: Precision, buffer: &mut [u8]) -> Result<usize> {
        match (self.precision(), precision) {
            (Precision::F32, Precision::F32) => self.convert_as::<f32, f32>(buffer),
            (Precision::F32, Precision::F64) => self.convert_as::<f32, f64>(buffer),
            (Precision::F64, Precision::F32) => self.convert_as::<f64, f32>(buffer),
            (Precision::F64, Precision::F64) => self.convert_as::<f64, f64>(buffer),
        }
    }

    fn convert_as<From: Real, To: Real>(&self, buffer: &mut [u8]) -> Result<usize> {
        let mut reader = self.reader::<From>(self.kind())?;
        let mut lookahead = reader.clone();
        while let Ok(value) = lookahead.read_real() {
            if value.is_finite() && !To::from_f64(value.to_f64()).is_finite() {
                return Err(VALUE_OVERFLOW);
            }
        }
        let header = Header { precision: Precision::of::<To>(), ..self.header };
        let fill = |writer: &mut Writer<'_, To>| {
            while let Ok(value) = reader.read_real() {
                writer.write_real(To::from_f64(value.to_f64()));
            }
            while let Ok(word) = reader.read_word() {
                writer.write_word(word);
            }
        };
        write_sections(buffer, &header, fill, |names| {
            names.iter_mut().zip(self.split_sections().2).for_each(|(to, from)| *to = *from);
        })
    }

    fn split_sections(&self) -> (&'a [u8], &'a [u8], &'a [u8]) {
        let (counts, mut rest) = (self.header.counts, self.sections);
        let mut section = |bytes| rest.split_off(..bytes).unwrap_or_default();
        let reals = section(counts.reals * self.precision() as usize);
        (reals, section(counts.words * 4), rest)
    }

    /// Starts reading a file that must be of this kind and of `T`'s precision.
    pub(crate) fn reader<T: Real>(&self, expected: Kind) -> Result<Reader<'a, T>> {
        let mismatch =
            |property, actual, expected| Err(Error::ModelMismatch { property, actual, expected });
        if self.kind() != expected {
            return mismatch("kind", self.kind().name(), expected.name());
        }
        if self.precision() != Precision::of::<T>() {
            return mismatch("precision", self.precision().name(), Precision::of::<T>().name());
        }
        let (reals, words, _) = self.split_sections();
        Ok(Reader { version: self.header.version, reals, words, precision: PhantomData })
    }
}
