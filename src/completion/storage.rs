//! Serialization of a [`Model`]. `docs/model-format.md` gives the layout.

use super::Model;
use super::table::COLUMN_STAT_COUNT;
use super::transform::TRANSFORM_FIELD_COUNT;
use crate::model::{Counts, INCONSISTENT, Kind, ModelFile, Reader, write};
use crate::{Mat, Real, Result};

/// The sizes of version 1. Version 2 appends the unmodeled variance and the column transforms.
const fn base_counts(cols: usize, width: usize) -> Counts {
    let per_column = cols.saturating_mul(width.saturating_add(COLUMN_STAT_COUNT));
    Counts {
        reals: per_column.saturating_add(width.saturating_mul(2)).saturating_add(1),
        words: cols.saturating_add(3),
    }
}

const fn counts(cols: usize, width: usize) -> Counts {
    let Counts { reals, words } = base_counts(cols, width);
    let appended = cols.saturating_mul(TRANSFORM_FIELD_COUNT).saturating_add(1);
    Counts { reals: reals.saturating_add(appended), words }
}

fn borrow_matrix<'a, T: Real>(from: &mut Reader<'a, T>, m: usize, n: usize) -> Result<Mat<'a, T>> {
    Mat::new(from.borrow_reals(m.saturating_mul(n))?, m, n)
}

impl<'a, T: Real> Model<'a, T> {
    /// The length of the bytes that [`save`](Self::save) writes.
    pub const fn saved_len(&self, names: &[&str]) -> usize {
        counts(self.cols(), self.factor.cols()).file_bytes::<T>(names)
    }

    /// Writes the model, with a name for each column or none, and returns its length.
    ///
    /// # Errors
    /// If the solver has not taken its first step, there are too many or too few names, one holds
    /// a NUL character, or the buffer is shorter than [`saved_len`](Self::saved_len).
    pub fn save(&self, names: &[&str], buffer: &mut [u8]) -> Result<usize> {
        self.check()?;
        if !names.is_empty() {
            crate::error::check_length("names", names.len(), self.cols())?;
        }
        let (cols, width) = self.factor.shape();
        write::<T>(buffer, Kind::Completion, counts(cols, width), names, |writer| {
            writer.write_size(cols);
            writer.write_size(width);
            writer.write_word(u32::from(self.has_offsets));
            writer.write_words(self.components);
            writer.write_real(self.noise_variance);
            let rows = self.columns.iter_rows().chain(self.factor.iter_rows());
            writer.write_reals(self.ridge);
            writer.write_reals(self.posterior_variance);
            rows.for_each(|row| writer.write_reals(row));
            writer.write_real(self.unmodeled_variance);
            (0..cols).for_each(|col| writer.write_reals(&self.transform(col).to_array()));
        })
    }

    /// Reads a model in place, from bytes that are [`Aligned`](crate::model::Aligned). It takes one pass
    /// over them, for the checksum.
    ///
    /// # Errors
    /// If the bytes are misaligned, corrupt, or not a completion model in the precision `T`.
    ///
    /// ```
    /// use thinrank::completion::Model;
    /// use thinrank::host::{CompletionOptions, Matrix, with_completion};
    /// use thinrank::model::Aligned;
    ///
    /// let table = Matrix::from_fn(20, 3, |row, col| (row * (col + 1)) as f32)?;
    /// let mut bytes = Aligned([0; 256]);
    /// let options = CompletionOptions::default();
    /// let save = |fit: &thinrank::completion::Fit<f32>, _| fit.model().save(&[], &mut bytes.0);
    /// let length = with_completion(table.view().into(), &options, |_| {}, save)??;
    /// assert_eq!(Model::<f32>::load(&bytes.0[..length])?.cols(), 3);
    /// # Ok::<(), thinrank::Error>(())
    /// ```
    pub fn load(bytes: &'a [u8]) -> Result<Self> {
        let mut reader = ModelFile::open(bytes)?.reader::<T>(Kind::Completion)?;
        let cols = reader.read_size()?;
        let width = reader.read_size_in("width", 0, cols.saturating_add(1))?;
        let offsets =
            reader.read_size_in("has_offsets", width.saturating_sub(cols), width.min(1))?;
        let has_transforms = reader.version >= 2;
        let expected = if has_transforms { counts(cols, width) } else { base_counts(cols, width) };
        reader.check_remaining(Counts { words: cols, ..expected })?;
        let model = Self {
            components: reader.borrow_words(cols)?,
            noise_variance: reader.read_real()?,
            ridge: reader.borrow_reals(width)?,
            posterior_variance: reader.borrow_reals(width)?,
            columns: borrow_matrix(&mut reader, cols, COLUMN_STAT_COUNT)?,
            factor: borrow_matrix(&mut reader, cols, width)?,
            unmodeled_variance: if has_transforms { reader.read_real()? } else { T::ZERO },
            transforms: borrow_matrix(
                &mut reader,
                if has_transforms { cols } else { 0 },
                TRANSFORM_FIELD_COUNT,
            )?,
            has_offsets: offsets == 1,
        };
        let scalars = [model.noise_variance, model.unmodeled_variance];
        let arrays = [
            model.ridge,
            model.posterior_variance,
            model.columns.data(),
            model.factor.data(),
            &scalars,
        ];
        if arrays.into_iter().flatten().all(|value| value.is_finite()) && model.check().is_ok() {
            Ok(model)
        } else {
            Err(INCONSISTENT)
        }
    }
}
