//! A fitted regression as a model file. `docs/model-format.md` gives the layout.

use super::model::Model;
use super::uncertainty::Uncertainty;
use crate::error::check_length;
use crate::model::{Counts, INCONSISTENT, Kind, ModelFile, Reader, write};
use crate::{Error, Mat, Real, Result};

impl<'a, T: Real> Model<'a, T> {
    const fn counts(&self, uncertainty: Option<&Uncertainty<'_, T>>) -> Counts {
        let [rows, rank, cols] = self.sizes();
        let selected = rows.saturating_add(cols);
        let vectors = rows.saturating_add(self.responses());
        let reals = selected.saturating_mul(rank).saturating_add(vectors);
        let words = selected.saturating_add(5);
        let Some(uncertainty) = uncertainty else { return Counts { reals, words } };
        let factor = uncertainty.leverage_factor.rows().saturating_mul(rows);
        let extra = factor.saturating_add(self.responses().saturating_mul(2));
        Counts { reals: reals.saturating_add(extra), words: words.saturating_add(1) }
    }

    /// The bytes that [`save`](Self::save) writes.
    pub const fn saved_len(&self, names: &[&str]) -> usize {
        self.counts(None).file_bytes::<T>(names)
    }

    /// The bytes that [`save_with_uncertainty`](Self::save_with_uncertainty) writes.
    pub const fn saved_len_with_uncertainty(
        &self,
        uncertainty: &Uncertainty<'_, T>,
        names: &[&str],
    ) -> usize {
        self.counts(Some(uncertainty)).file_bytes::<T>(names)
    }

    /// Writes the model and returns its length. `names` is empty, or names each predictor and then
    /// each response.
    ///
    /// # Errors
    /// If the model fails [`check`](Self::check), the names are too few, too many or hold NUL, or
    /// the buffer is shorter than [`saved_len`](Self::saved_len). Then the buffer is unchanged.
    ///
    /// ```
    /// use thinrank::{Mat, model::Aligned, regression::Model};
    ///
    /// let (u, v) = (Mat::from_row(&[2.0f32]), Mat::from_row(&[3.0]));
    /// let (active_rows, active_cols) = (&[1], &[0]);
    /// let model = Model { predictors: 2, active_rows, centres: &[0.0], u, active_cols, v, offsets: &[1.0] };
    /// let mut bytes = Aligned([0; 128]);
    /// let length = model.save(&["wind", "sun", "heat"], &mut bytes.0)?;
    /// let mut heat = [0.0];
    /// Model::<f32>::load(&bytes.0[..length])?.predict(&[9.0, 2.0], &mut heat)?;
    /// assert_eq!(heat, [13.0]);
    /// # Ok::<(), thinrank::Error>(())
    /// ```
    pub fn save(&self, names: &[&str], buffer: &mut [u8]) -> Result<usize> {
        self.write_file(None, names, buffer)
    }

    /// Like [`save`](Self::save), and stores the prediction intervals for [`Uncertainty::load`].
    ///
    /// # Errors
    /// As for [`save`](Self::save) and [`Uncertainty::check`].
    pub fn save_with_uncertainty(
        &self,
        uncertainty: &Uncertainty<'_, T>,
        names: &[&str],
        buffer: &mut [u8],
    ) -> Result<usize> {
        uncertainty.check(self)?;
        self.write_file(Some(uncertainty), names, buffer)
    }

    fn write_file(
        &self,
        uncertainty: Option<&Uncertainty<'_, T>>,
        names: &[&str],
        buffer: &mut [u8],
    ) -> Result<usize> {
        self.check()?;
        if !names.is_empty() {
            check_length("names", names.len(), self.predictors.saturating_add(self.responses()))?;
        }
        write(buffer, Kind::Regression, self.counts(uncertainty), names, |writer| {
            let [rows, rank, cols] = self.sizes();
            for size in [self.predictors, self.responses(), rank, rows, cols] {
                writer.write_size(size);
            }
            writer.write_words(self.active_rows);
            writer.write_words(self.active_cols);
            writer.write_reals(self.centres);
            self.u.iter_rows().chain(self.v.iter_rows()).for_each(|row| writer.write_reals(row));
            writer.write_reals(self.offsets);
            if let Some(Uncertainty { noise_std, slope_std, leverage_factor }) = uncertainty {
                writer.write_size(leverage_factor.rows());
                writer.write_reals(noise_std);
                writer.write_reals(slope_std);
                leverage_factor.iter_rows().for_each(|row| writer.write_reals(row));
            }
        })
    }

    /// Reads a model in place, as from flash: nothing is copied. The time is linear in the bytes.
    ///
    /// # Errors
    /// Unless the bytes are [`Aligned`](crate::model::Aligned) and hold an intact regression in `T`.
    pub fn load(bytes: &'a [u8]) -> Result<Self> {
        let mut reader = ModelFile::open(bytes)?.reader::<T>(Kind::Regression)?;
        let model = read_model(&mut reader)?;
        read_uncertainty(&mut reader, &model).map(|_| model)
    }
}

impl<'a, T: Real> Uncertainty<'a, T> {
    /// Reads a stored model's prediction intervals in place, as [`Model::load`] reads the model.
    ///
    /// # Errors
    /// As for [`Model::load`], or if the file has version 1 or was saved without intervals.
    pub fn load(bytes: &'a [u8]) -> Result<Self> {
        let mut reader = ModelFile::open(bytes)?.reader::<T>(Kind::Regression)?;
        let model = read_model(&mut reader)?;
        let cause = match reader.version {
            1 => "has format version 1, which stores no prediction intervals; fit it again",
            _ => "was saved without prediction intervals",
        };
        read_uncertainty(&mut reader, &model)?
            .ok_or(Error::InvalidInput { name: "the model", cause })
    }
}

fn read_model<'a, T: Real>(reader: &mut Reader<'a, T>) -> Result<Model<'a, T>> {
    let (predictors, responses, rank) =
        (reader.read_size()?, reader.read_size()?, reader.read_size()?);
    let rows = reader.read_size_in("active_rows", 0, predictors)?;
    let cols = reader.read_size_in("active_cols", 0, responses)?;
    let model = Model {
        predictors,
        active_rows: reader.borrow_words(rows)?,
        active_cols: reader.borrow_words(cols)?,
        centres: reader.borrow_reals(rows)?,
        u: Mat::new(reader.borrow_reals(rows.saturating_mul(rank))?, rows, rank)?,
        v: Mat::new(reader.borrow_reals(cols.saturating_mul(rank))?, cols, rank)?,
        offsets: reader.borrow_reals(responses)?,
    };
    // With empty factors the file length does not bound the rank, on which prediction loops.
    let is_rank_bounded = rank == 0 || rows > 0 || cols > 0;
    if is_rank_bounded && model.check().is_ok() { Ok(model) } else { Err(INCONSISTENT) }
}

/// Reads the rest of the file, which from version 2 on may hold the intervals.
fn read_uncertainty<'a, T: Real>(
    reader: &mut Reader<'a, T>,
    model: &Model<'_, T>,
) -> Result<Option<Uncertainty<'a, T>>> {
    let end = reader.check_remaining(Counts { reals: 0, words: 0 });
    if end.is_ok() || reader.version == 1 {
        return end.map(|()| None);
    }
    let cols = model.active_rows.len();
    let rows = reader.read_size_in("leverage_factor rows", 0, cols)?;
    let uncertainty = Uncertainty {
        noise_std: reader.borrow_reals(model.responses())?,
        slope_std: reader.borrow_reals(model.responses())?,
        leverage_factor: Mat::new(reader.borrow_reals(rows.saturating_mul(cols))?, rows, cols)?,
    };
    reader.check_remaining(Counts { reals: 0, words: 0 })?;
    uncertainty.check(model).map_or(Err(INCONSISTENT), |()| Ok(Some(uncertainty)))
}
