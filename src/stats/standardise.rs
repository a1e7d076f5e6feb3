//! Column standardisation that neither overflows nor loses precision to a large offset.

use crate::kernel::{Simd, SimdKernel, dispatch_noinline};
use crate::linalg::vector::{at, max_abs, norm, scale, tail};
use crate::parallel::{is_parallel, join};
use crate::workspace::layout;
use crate::{Error, Mat, Need, Real, Result, Workspace};

/// The cost of loading one entry from memory, in multiply-adds.
const LOAD_COST: usize = 16;
/// With fewer columns, two threads would share most of their cache lines.
const MIN_PARALLEL_COLS: usize = 32;
/// The entries of a row block that stays in the L1 cache while its columns are reduced.
const BLOCK_ENTRIES: usize = 2048;

/// Which missing values (NaN) a matrix may have.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Missing {
    None,
    /// Any, provided that each column has an observed value.
    Entries,
    /// Any. A column without an observed value counts as constant zero.
    Columns,
}

/// How [`measure_columns`] treats a matrix.
#[derive(Clone, Copy)]
pub(crate) struct ColumnOptions {
    /// The matrix's name in errors.
    pub name: &'static str,
    /// If false, the means are zero.
    pub centre: bool,
    pub missing: Missing,
}

/// The scratch of [`measure_columns`].
pub(crate) const fn measure_columns_need(cols: usize) -> Need {
    Need::matrix(2, cols)
}

/// Writes each column's mean, and the reciprocal of its root mean square about that mean. The
/// reciprocal is zero for a column that is constant up to rounding.
#[inline(never)]
pub(crate) fn measure_columns<T: Real>(
    a: Mat<'_, T>,
    options: ColumnOptions,
    means: &mut [T],
    inverse_stds: &mut [T],
    mut scratch: Workspace<'_, T>,
) -> Result<()> {
    let ColumnOptions { name, centre, missing } = options;
    scratch.check(measure_columns_need(a.cols()))?;
    let (sums, missing_counts) = (scratch.reals(a.cols()), scratch.reals(a.cols()));
    // Deviations are taken from the first observed entry, so a constant column has none.
    for (col, mean) in means.iter_mut().enumerate() {
        let first = a.column(col).find(|entry| missing == Missing::None || !entry.is_nan());
        if first.is_none() && missing != Missing::Columns {
            return Err(Error::InvalidInput { name, cause: "has a column with no observed value" });
        }
        *mean = first.filter(|_| centre).unwrap_or_default();
    }
    let row_count = T::from_usize(a.rows());
    Reduction { a, means, factors: means, totals: [sums, inverse_stds, missing_counts] }.compute();
    if !max_abs(sums).is_finite()
        || !max_abs(means).is_finite()
        || (missing == Missing::None && max_abs(missing_counts) > T::ZERO)
    {
        return Err(find_non_finite(a, options));
    }
    let observed_count = |col| (row_count - at(missing_counts, col)).max(T::ONE);
    for (col, (mean, peak)) in means.iter_mut().zip(inverse_stds.iter_mut()).enumerate() {
        if centre {
            *mean += at(sums, col) * (row_count / observed_count(col));
        }
        let rounding =
            (T::from_f64(2.0) * T::EPSILON * mean.abs()).max(T::MIN_POSITIVE / T::EPSILON.sqrt());
        *peak = if *peak > rounding { T::ONE / *peak } else { T::ZERO };
    }
    Reduction { a, means, factors: inverse_stds, totals: [sums] }.compute();
    for (col, (factor, &squares)) in inverse_stds.iter_mut().zip(&*sums).enumerate() {
        *factor *= if squares > T::ZERO { (observed_count(col) / squares).sqrt() } else { T::ZERO };
    }
    Ok(())
}

/// The first entry that `options` do not allow. If there is none, a column's range overflows.
#[cold]
fn find_non_finite<T: Real>(a: Mat<'_, T>, options: ColumnOptions) -> Error {
    let ColumnOptions { name, missing, .. } = options;
    let is_invalid =
        |entry: &T| !entry.is_finite() && (missing == Missing::None || !entry.is_nan());
    let mut rows = a.iter_rows().enumerate();
    let index = rows.find_map(|(row, values)| Some((row, values.iter().position(is_invalid)?)));
    index.map_or(Error::Overflow { name }, |(row, col)| Error::NotFinite { name, row, col })
}

/// Reduces each column of `a` into `totals`, from its deviations d = entry − mean.
///
/// With three totals they are Σd/n, max |d| and the number of missing values, and `factors` is
/// unused. With one it is Σ(d · factor)². Missing values have d = 0.
struct Reduction<'a, T, const N: usize> {
    a: Mat<'a, T>,
    means: &'a [T],
    factors: &'a [T],
    totals: [&'a mut [T]; N],
}

impl<T: Real, const N: usize> Reduction<'_, T, N> {
    /// One thread reduces a whole column, so the thread count changes no result.
    #[inline(never)]
    fn compute(mut self) {
        let ((rows, cols), cost) = (self.a.shape(), LOAD_COST.saturating_mul(self.a.data().len()));
        if !is_parallel(cost) || cols < MIN_PARALLEL_COLS {
            return dispatch_noinline(self);
        }
        let middle = cols / 2;
        let right = Self {
            a: self.a.block(0..rows, middle..cols),
            means: tail(self.means, middle),
            factors: tail(self.factors, middle),
            totals: self
                .totals
                .each_mut()
                .map(|all| all.split_off_mut(middle..).unwrap_or_default()),
        };
        self.a = self.a.block(0..rows, 0..middle);
        join(cost, || dispatch_noinline(self), || dispatch_noinline(right));
    }
}

impl<T: Real, const N: usize> SimdKernel<T> for Reduction<'_, T, N> {
    type Output = ();

    /// The totals stay in registers over a block of rows. Otherwise two threads would contend for
    /// a cache line at every row.
    #[inline(always)]
    fn run<S: Simd<T>>(mut self, simd: S) {
        self.totals.iter_mut().for_each(|totals| totals.fill(T::ZERO));
        let ((rows, cols), zero, one) = (self.a.shape(), simd.zero(), simd.splat(T::ONE));
        let (weight, negative) = (simd.splat(T::ONE / T::from_usize(rows)), simd.splat(-T::ONE));
        let height = (BLOCK_ENTRIES / cols.max(1)).max(8);
        for first in (0..rows.div_ceil(height)).map(|block| block * height) {
            let block = self.a.block(first..rows.min(first + height), 0..cols);
            for col in (0..cols.div_ceil(S::LANES)).map(|vector| vector * S::LANES) {
                let (mean, factor) =
                    (simd.load_at(self.means, col), simd.load_at(self.factors, col));
                let mut totals = [zero; N];
                for (vector, values) in totals.iter_mut().zip(&self.totals) {
                    *vector = simd.load_at(values, col);
                }
                for row in block.iter_rows() {
                    let entry = simd.load_at(row, col);
                    // −1 < |entry| is false only for NaN.
                    let magnitude = simd.abs(entry);
                    let deviation =
                        simd.select_lt(negative, magnitude, simd.sub(entry, mean), zero);
                    if let [sum, peak, missing] = totals.as_mut_slice() {
                        *sum = simd.add(*sum, simd.mul(weight, deviation));
                        *peak = simd.max(simd.abs(deviation), *peak);
                        *missing =
                            simd.add(*missing, simd.select_lt(negative, magnitude, zero, one));
                    } else if let [squares] = totals.as_mut_slice() {
                        let scaled = simd.mul(deviation, factor);
                        *squares = simd.add(*squares, simd.mul(scaled, scaled));
                    }
                }
                for (vector, values) in totals.into_iter().zip(&mut self.totals) {
                    simd.store_at(values, col, vector);
                }
            }
        }
    }
}

/// Which columns of a [`Standardised`] share a scale.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Scaling {
    /// Every scale is 1.
    None,
    /// All columns are divided by their joint root mean square, which preserves a penalty's meaning.
    Common,
    /// Each column is divided by its own root mean square.
    PerColumn,
}

layout! {
    /// A copy with `values` = (input − `means`) / `scales`, column by column. Missing values stay
    /// NaN, and a constant column becomes zero.
    pub(crate) struct Standardised(rows: usize, cols: usize) {
        values: matrix(rows, cols),
        means: reals(cols),
        scales: reals(cols),
        scratch: workspace(measure_columns_need(cols)),
    }
}

impl<'a, T: Real> Standardised<'a, T> {
    /// A standardised copy of `input`, whose memory is taken from `workspace`.
    #[inline(always)]
    pub(crate) fn from_input(
        input: Mat<'_, T>,
        options: ColumnOptions,
        scaling: Scaling,
        workspace: &mut Workspace<'a, T>,
    ) -> Result<Self> {
        let (rows, cols) = input.shape();
        let mut copy = Self::partition(rows, cols, workspace.split_off(Self::need(rows, cols))?)?;
        copy.load(input, options, scaling).map(|()| copy)
    }

    /// Copies and standardises `input`.
    #[inline(always)]
    pub(crate) fn load(
        &mut self,
        input: Mat<'_, T>,
        options: ColumnOptions,
        scaling: Scaling,
    ) -> Result<()> {
        measure_columns(input, options, self.means, self.scales, self.scratch.reborrow())?;
        self.write_values(input, scaling);
        Ok(())
    }

    /// Replaces the reciprocal deviations in `scales` by the scales, and writes `values`.
    #[inline(never)]
    fn write_values(&mut self, input: Mat<'_, T>, scaling: Scaling) {
        let factors = self.scratch.reborrow().reals(input.cols());
        for (std, factor) in self.scales.iter_mut().zip(factors.iter_mut()) {
            *factor = *std;
            *std = if *factor > T::ZERO { T::ONE / *factor } else { T::ZERO };
        }
        scale(T::ONE / T::from_usize(input.cols()).sqrt(), self.scales);
        let joint_std = norm(self.scales);
        for (scale, factor) in self.scales.iter_mut().zip(factors.iter_mut()) {
            let varies = *factor > T::ZERO;
            *scale = match scaling {
                Scaling::Common if joint_std > T::ZERO => joint_std,
                Scaling::PerColumn if varies => T::ONE / *factor,
                _ => T::ONE,
            };
            *factor = if varies { T::ONE / *scale } else { T::ZERO };
        }
        for (row, values) in input.iter_rows().zip(self.values.iter_rows_mut()) {
            let transforms = self.means.iter().zip(&*factors);
            for ((value, &entry), (&mean, &factor)) in values.iter_mut().zip(row).zip(transforms) {
                *value = (entry - mean) * factor;
            }
        }
    }
}
