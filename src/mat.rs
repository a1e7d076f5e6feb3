//! Matrix views over the caller's slices.
//!
//! Debug builds assert every index and range. Release builds never panic: there an out-of-range
//! row is empty, an entry reads as NaN and ignores writes, and a block is clamped. The `_clamped`
//! methods are for ranges that deliberately extend past the view, such as the last of equal blocks.

use crate::error::check_shape;
use crate::kernel::rows;
use crate::{Error, Operand, Real, Result};
use core::ops::Range;

/// The shape of a row-major view. `stride >= cols`, and the view's slice holds `span()` entries.
/// Without columns the stride is zero. The safety of `kernel` relies on all three.
#[derive(Clone, Copy, Debug, Default)]
struct Extent {
    rows: usize,
    cols: usize,
    stride: usize,
}

impl Extent {
    #[inline]
    const fn new(length: usize, rows: usize, cols: usize, stride: usize) -> Result<Self> {
        if stride < cols {
            return Err(Error::OutOfRange {
                name: "stride",
                actual: stride,
                min: cols,
                max: usize::MAX,
            });
        }
        let extent = Self { rows, cols, stride: if cols == 0 { 0 } else { stride } };
        if length < extent.span() {
            return Err(Error::Length {
                name: "matrix data",
                actual: length,
                expected: extent.span(),
            });
        }
        Ok(extent)
    }

    #[inline]
    const fn packed(length: usize, rows: usize, cols: usize) -> Result<Self> {
        let expected = rows.saturating_mul(cols);
        if length != expected {
            return Err(Error::Length { name: "matrix data", actual: length, expected });
        }
        Ok(Self { rows, cols, stride: cols })
    }

    #[inline]
    const fn span(self) -> usize {
        if self.rows == 0 || self.cols == 0 {
            return 0;
        }
        (self.rows - 1).saturating_mul(self.stride).saturating_add(self.cols)
    }

    #[inline(always)]
    #[cfg_attr(debug_assertions, track_caller)]
    fn assert_contains(self, rows: &Range<usize>, cols: &Range<usize>) {
        debug_assert!(
            rows.start <= rows.end
                && rows.end <= self.rows
                && cols.start <= cols.end
                && cols.end <= self.cols,
            "rows {rows:?} and columns {cols:?} are out of range for a {} × {} view",
            self.rows,
            self.cols
        );
    }

    /// The offset of a block's first entry, and its extent.
    #[inline]
    fn block(self, rows: Range<usize>, cols: Range<usize>) -> (usize, Self) {
        let width = cols.end.min(self.cols).saturating_sub(cols.start);
        let block = Self {
            rows: rows.end.min(self.rows).saturating_sub(rows.start),
            cols: width,
            stride: if width == 0 { 0 } else { self.stride },
        };
        let is_inside = rows.start < self.rows && cols.start < self.cols;
        (if is_inside { rows.start * self.stride + cols.start } else { 0 }, block)
    }
}

/// A read-only, row-major view of a matrix.
///
/// ```
/// use thinrank::Mat;
///
/// static GAINS: [f32; 6] = [1.0, 2.0, 3.0, 4.0, 5.0, 6.0];
/// let gains = Mat::new(&GAINS, 2, 3)?;
/// assert_eq!(gains.row(1), [4.0, 5.0, 6.0]);
/// assert_eq!(gains.t().shape(), (3, 2));
/// # Ok::<(), thinrank::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Mat<'a, T> {
    data: &'a [T],
    extent: Extent,
}

/// A writable, row-major view of a matrix.
#[derive(Debug)]
pub struct MatMut<'a, T> {
    data: &'a mut [T],
    extent: Extent,
}

/// The methods that `Mat` and `MatMut` share.
macro_rules! view {
    ($view:ident, $slice:ty, $borrow:lifetime) => {
        impl<'a, T: Real> $view<'a, T> {
            /// Views `data` as `rows` rows of `cols` entries.
            ///
            /// # Errors
            /// [`Error::Length`] unless `data` has exactly `rows * cols` entries.
            #[inline]
            pub const fn new(data: $slice, rows: usize, cols: usize) -> Result<Self> {
                match Extent::packed(data.len(), rows, cols) {
                    Ok(extent) => Ok(Self { data, extent }),
                    Err(error) => Err(error),
                }
            }

            /// Views `data` as rows that start `stride` entries apart.
            ///
            /// # Errors
            /// If the rows would overlap, or reach past the end of `data`.
            #[inline]
            pub const fn with_stride(
                data: $slice,
                rows: usize,
                cols: usize,
                stride: usize,
            ) -> Result<Self> {
                match Extent::new(data.len(), rows, cols, stride) {
                    Ok(extent) => Ok(Self { data, extent }),
                    Err(error) => Err(error),
                }
            }

            /// Views `data` as one row.
            #[inline]
            pub const fn from_row(data: $slice) -> Self {
                let cols = data.len();
                Self { data, extent: Extent { rows: 1, cols, stride: cols } }
            }

            /// Views `data` as one column.
            #[inline]
            pub const fn from_column(data: $slice) -> Self {
                let rows = data.len();
                Self { data, extent: Extent { rows, cols: 1, stride: 1 } }
            }

            /// The number of rows.
            #[inline]
            pub const fn rows(&self) -> usize {
                self.extent.rows
            }

            /// The number of columns.
            #[inline]
            pub const fn cols(&self) -> usize {
                self.extent.cols
            }

            /// (rows, columns).
            #[inline]
            pub const fn shape(&self) -> (usize, usize) {
                (self.extent.rows, self.extent.cols)
            }

            /// The distance between the starts of consecutive rows, in entries.
            #[inline]
            pub const fn stride(&self) -> usize {
                self.extent.stride
            }

            /// One entry.
            #[inline(always)]
            #[cfg_attr(debug_assertions, track_caller)]
            pub fn at(&self, row: usize, col: usize) -> T {
                debug_assert!(col < self.cols(), "column {col} of {}", self.cols());
                self.row(row).get(col).copied().unwrap_or(T::NAN)
            }

            /// One row.
            #[inline(always)]
            #[cfg_attr(debug_assertions, track_caller)]
            pub fn row(&self, row: usize) -> &$borrow [T] {
                debug_assert!(row < self.rows(), "row {row} of {}", self.rows());
                rows::row(Mat { data: self.data, extent: self.extent }, row).unwrap_or_default()
            }
        }

        impl<T> Default for $view<'_, T> {
            fn default() -> Self {
                Self { data: Default::default(), extent: Extent::default() }
            }
        }
    };
}

view!(Mat, &'a [T], 'a);
view!(MatMut, &'a mut [T], '_);

impl<'a, T: Real> Mat<'a, T> {
    /// The transpose, as an operand. No data is copied.
    #[inline]
    pub const fn t(self) -> Operand<'a, T> {
        Operand { stored: self, transposed: true }
    }

    /// The rows in order.
    #[inline]
    pub fn iter_rows(self) -> impl DoubleEndedIterator<Item = &'a [T]> + ExactSizeIterator + Clone {
        (0..self.rows()).map(move |row| self.row(row))
    }

    /// The entries of one column.
    #[inline]
    pub fn column(self, col: usize) -> impl ExactSizeIterator<Item = T> + Clone {
        (0..self.rows()).map(move |row| self.at(row, col))
    }

    /// The submatrix with these rows and columns.
    #[inline]
    #[cfg_attr(debug_assertions, track_caller)]
    pub fn block(self, rows: Range<usize>, cols: Range<usize>) -> Self {
        self.extent.assert_contains(&rows, &cols);
        self.block_clamped(rows, cols)
    }

    /// The intersection of the view with these rows and columns.
    #[inline]
    pub fn block_clamped(self, rows: Range<usize>, cols: Range<usize>) -> Self {
        let (start, extent) = self.extent.block(rows, cols);
        self.data.get(start..).map(|data| Self { data, extent }).unwrap_or_default()
    }

    /// These rows, with all columns.
    #[inline]
    #[cfg_attr(debug_assertions, track_caller)]
    pub(crate) fn row_block(self, rows: Range<usize>) -> Self {
        self.block(rows, 0..self.cols())
    }

    /// These columns, with all rows.
    #[inline]
    #[cfg_attr(debug_assertions, track_caller)]
    pub(crate) fn col_block(self, cols: Range<usize>) -> Self {
        self.block(0..self.rows(), cols)
    }

    /// The underlying slice, from the first entry on.
    #[inline]
    pub(crate) const fn data(self) -> &'a [T] {
        self.data
    }
}

impl<'a, T: Real> MatMut<'a, T> {
    /// A read-only view of the same entries.
    #[inline]
    pub const fn view(&self) -> Mat<'_, T> {
        Mat { data: self.data, extent: self.extent }
    }

    /// Converts into a read-only view with the same lifetime.
    #[inline]
    pub const fn into_view(self) -> Mat<'a, T> {
        Mat { data: self.data, extent: self.extent }
    }

    /// Reborrows the view for a shorter lifetime.
    #[inline]
    pub const fn view_mut(&mut self) -> MatMut<'_, T> {
        MatMut { data: self.data, extent: self.extent }
    }

    /// The transpose, as an operand. No data is copied.
    #[inline]
    pub const fn t(&self) -> Operand<'_, T> {
        self.view().t()
    }

    /// Writes one entry.
    #[inline(always)]
    #[cfg_attr(debug_assertions, track_caller)]
    pub fn set(&mut self, row: usize, col: usize, value: T) {
        debug_assert!(col < self.cols(), "column {col} of {}", self.cols());
        if let Some(entry) = self.row_mut(row).get_mut(col) {
            *entry = value;
        }
    }

    /// One row.
    #[inline(always)]
    #[cfg_attr(debug_assertions, track_caller)]
    pub fn row_mut(&mut self, row: usize) -> &mut [T] {
        debug_assert!(row < self.rows(), "row {row} of {}", self.rows());
        rows::row_mut(self, row).unwrap_or_default()
    }

    /// Two different rows.
    #[inline(always)]
    #[cfg_attr(debug_assertions, track_caller)]
    pub fn two_rows_mut(&mut self, first: usize, second: usize) -> [&mut [T]; 2] {
        let (count, pair) = (self.rows(), rows::two_rows_mut(self, first, second));
        debug_assert!(pair.is_some(), "rows {first} and {second} must differ and be below {count}");
        pair.unwrap_or_default()
    }

    /// The rows in order.
    #[inline]
    pub fn iter_rows_mut(&mut self) -> impl ExactSizeIterator<Item = &mut [T]> {
        rows::iter_rows_mut(self)
    }

    /// The submatrix with these rows and columns.
    #[inline]
    #[cfg_attr(debug_assertions, track_caller)]
    pub fn block_mut(&mut self, rows: Range<usize>, cols: Range<usize>) -> MatMut<'_, T> {
        self.view_mut().into_block(rows, cols)
    }

    /// Like [`block_mut`](Self::block_mut), but consumes the view and keeps its lifetime.
    #[inline]
    #[cfg_attr(debug_assertions, track_caller)]
    pub fn into_block(self, rows: Range<usize>, cols: Range<usize>) -> Self {
        self.extent.assert_contains(&rows, &cols);
        self.into_block_clamped(rows, cols)
    }

    /// The intersection of the view with these rows and columns.
    #[inline]
    pub fn into_block_clamped(self, rows: Range<usize>, cols: Range<usize>) -> Self {
        let (start, extent) = self.extent.block(rows, cols);
        self.data.get_mut(start..).map(|data| Self { data, extent }).unwrap_or_default()
    }

    /// The rows before `row`, and those from it on.
    #[inline]
    #[cfg_attr(debug_assertions, track_caller)]
    pub fn split_rows(self, row: usize) -> (Self, Self) {
        self.extent.assert_contains(&(0..row), &(0..0));
        let Self { data, extent } = self;
        let row = row.min(extent.rows);
        let middle = row.saturating_mul(extent.stride).min(data.len());
        let (above, below) = data.split_at_mut_checked(middle).unwrap_or_default();
        (
            Self { data: above, extent: Extent { rows: row, ..extent } },
            Self { data: below, extent: Extent { rows: extent.rows - row, ..extent } },
        )
    }

    /// Sets every entry.
    pub fn fill(&mut self, value: T) {
        self.iter_rows_mut().for_each(|row| row.fill(value));
    }

    /// Copies a matrix, or a transpose, of the same shape.
    ///
    /// # Errors
    /// [`Error::Shape`] if the shapes differ.
    #[inline]
    pub fn copy_from<'b>(&mut self, source: impl Into<Operand<'b, T>>) -> Result<()> {
        let source = source.into();
        check_shape("source", source.shape(), self.shape())?;
        T::copy_scaled(self, &source, T::ONE);
        Ok(())
    }

    /// These rows, with all columns.
    #[inline]
    #[cfg_attr(debug_assertions, track_caller)]
    pub(crate) fn row_block_mut(&mut self, rows: Range<usize>) -> MatMut<'_, T> {
        self.block_mut(rows, 0..self.cols())
    }

    /// These columns, with all rows.
    #[inline]
    #[cfg_attr(debug_assertions, track_caller)]
    pub(crate) fn col_block_mut(&mut self, cols: Range<usize>) -> MatMut<'_, T> {
        self.block_mut(0..self.rows(), cols)
    }

    /// The underlying slice, from the first entry on.
    #[inline]
    pub(crate) const fn data_mut(&mut self) -> &mut [T] {
        self.data
    }
}
