//! The two GEMM microkernels, each of which accumulates a tile of C in registers.

use super::product::Product;
use super::{CACHE_LINE_BYTES, MAX_LANES, Simd, outlined};
use crate::Real;
use core::mem::MaybeUninit;

/// Whether A and B are read from main memory at strides too long for the hardware prefetcher.
#[inline(always)]
pub(super) fn needs_prefetch<T>(p: &Product<T>) -> [bool; 2] {
    [p.a.col_stride, p.b.row_stride]
        .map(|stride| p.exceeds_cache && stride * size_of::<T>() >= 1024)
}

/// A tile of `ROWS` rows by `VECTORS` vectors, computed as a sum of outer products: entries of A
/// are broadcast against vectors from the rows of B.
pub(super) struct OuterTile<const ROWS: usize, const VECTORS: usize>;

impl<const ROWS: usize, const VECTORS: usize> OuterTile<ROWS, VECTORS> {
    /// Computes consecutive tiles. Leaves in `p` the rows that fill no tile, or all rows if the
    /// columns need a mask and the tile [uses all registers](Self::uses_all_registers).
    ///
    /// # Safety
    /// `p` is valid, its columns end within the last vector, and `p.b.col_stride` is one if
    /// `LANES > 1`.
    #[inline(always)]
    pub(super) unsafe fn run<T: Real, S: Simd<T>>(simd: S, p: &mut Product<T>) {
        if p.rows < ROWS || Self::uses_all_registers::<T, S>() && p.cols < VECTORS * S::LANES {
            return;
        }
        // SAFETY: the preconditions are the same, and the check above excludes a needed mask.
        unsafe {
            if const { S::LANES > 1 && ROWS * VECTORS >= 8 } && needs_prefetch(p).contains(&true) {
                Self::run_loop::<T, S, true>(simd, p);
            } else {
                Self::run_loop::<T, S, false>(simd, p);
            }
        }
    }

    /// Whether a mask would take the last free register, so that an accumulator would be spilled.
    #[inline(always)]
    const fn uses_all_registers<T, S: Simd<T>>() -> bool {
        S::LANES > 1 && (ROWS + 1) * VECTORS + 2 >= S::REGISTERS
    }

    /// With `PREFETCH`, it prefetches the operands of the next tiles. That is a separate instance,
    /// since two loops over the same accumulators make the compiler copy them in every iteration.
    ///
    /// # Safety
    /// As for [`Self::run`], with no partial vector if the tile uses all registers.
    #[inline(always)]
    unsafe fn run_loop<T: Real, S: Simd<T>, const PREFETCH: bool>(simd: S, p: &mut Product<T>) {
        outlined!(simd, || {
            let Product { b, depth, cols, .. } = *p;
            let mask = simd.mask(cols - (VECTORS - 1) * S::LANES);
            let vector_stride = if S::LANES == 1 { b.col_stride } else { S::LANES };
            let is_masked = !Self::uses_all_registers::<T, S>();
            let [prefetch_a, prefetch_b] = needs_prefetch(p);
            let a_distance = if prefetch_a { 128 } else { 0 };
            let b_distance = if prefetch_b { VECTORS * S::LANES } else { 0 };
            let offsets = Self::compute_row_offsets::<T, S>(p);
            let mut rest = *p;
            while rest.rows >= ROWS {
                let mut sums = [[simd.zero(); VECTORS]; ROWS];
                let (mut a_column, mut b_row) = (rest.a.start, b.start);
                macro_rules! add_outer_product {
                    ($sums:ident) => {
                        let mut vectors = [simd.zero(); VECTORS];
                        for (v, vector) in vectors.iter_mut().enumerate() {
                            let from = b_row.wrapping_add(v * vector_stride);
                            let last = is_masked && v + 1 == VECTORS;
                            // SAFETY: this is a row of B, and the mask stops at its last column.
                            *vector = unsafe {
                                if last { simd.read_masked(from, mask) } else { simd.read(from) }
                            };
                        }
                        for (sums, offset) in $sums.iter_mut().zip(offsets) {
                            // SAFETY: A has `ROWS` more rows and `depth` columns.
                            let entry = simd.splat(unsafe { *a_column.add(offset) });
                            for (sum, vector) in sums.iter_mut().zip(vectors) {
                                *sum = simd.mul_add(entry, vector, *sum);
                            }
                        }
                        a_column = a_column.wrapping_add(rest.a.col_stride);
                        b_row = b_row.wrapping_add(b.row_stride);
                    };
                }
                let mut remaining = depth;
                if const { VECTORS == 1 && S::LANES > 1 && S::REGISTERS >= 32 } && depth >= 16 {
                    // Separate accumulators for even and odd depths hide the multiply-add latency.
                    let mut odd = sums;
                    while remaining >= 2 {
                        add_outer_product!(sums);
                        add_outer_product!(odd);
                        remaining -= 2;
                    }
                    for (sum, odd) in sums.as_flattened_mut().iter_mut().zip(odd.as_flattened()) {
                        *sum = simd.add(*sum, *odd);
                    }
                }
                for _ in 0..remaining {
                    if PREFETCH {
                        simd.prefetch(a_column.wrapping_byte_add(a_distance));
                        let ahead = b_row.wrapping_add(b_distance);
                        for line in 0..size_of::<[S::Vector; VECTORS]>().div_ceil(CACHE_LINE_BYTES)
                        {
                            simd.prefetch(ahead.wrapping_byte_add(CACHE_LINE_BYTES * line));
                        }
                    }
                    add_outer_product!(sums);
                }
                // SAFETY: C has `ROWS` more rows, and the same columns as B.
                unsafe { Self::store(simd, &rest, mask, &sums) };
                rest = rest.skip_rows(ROWS);
            }
            *p = rest;
        });
    }

    /// # Safety
    /// As for [`Self::run`].
    #[inline(always)]
    unsafe fn store<T: Real, S: Simd<T>>(
        simd: S,
        p: &Product<T>,
        mask: S::Mask,
        sums: &[[S::Vector; VECTORS]; ROWS],
    ) {
        if const { S::LANES > 1 } && p.c.col_stride != 1 {
            // SAFETY: the preconditions are the same.
            return unsafe { Self::store_transposed(simd, p, sums) };
        }
        let (alpha, beta) = (simd.splat(p.alpha), simd.splat(p.beta));
        let vector_stride = if S::LANES == 1 { p.c.col_stride } else { S::LANES };
        // A masked store is slow on some processors, so it is used only for a partial vector.
        let has_remainder = S::LANES > 1 && p.cols < VECTORS * S::LANES;
        for (r, sums) in sums.iter().enumerate() {
            for (v, sum) in sums.iter().enumerate() {
                let masked = v + 1 == VECTORS && has_remainder;
                let mut value = simd.mul(alpha, *sum);
                // SAFETY: the vector starts within the tile, and the mask stops at its last column.
                unsafe {
                    let to = p.c.start.add(r * p.c.row_stride + v * vector_stride);
                    if p.beta != T::ZERO {
                        let old = if masked { simd.read_masked(to, mask) } else { simd.read(to) };
                        value = simd.mul_add(beta, old, value);
                    }
                    if masked { simd.write_masked(to, mask, value) } else { simd.write(to, value) }
                }
            }
        }
    }

    /// # Safety
    /// As for [`Self::run`], and `p.c.row_stride` is one.
    #[inline(always)]
    unsafe fn store_transposed<T: Real, S: Simd<T>>(
        simd: S,
        p: &Product<T>,
        sums: &[[S::Vector; VECTORS]; ROWS],
    ) {
        let height = ROWS.next_power_of_two();
        let mut columns = MaybeUninit::<[[[T; MAX_LANES]; 8]; VECTORS]>::uninit();
        let columns = columns.as_mut_ptr().cast::<T>();
        for v in 0..VECTORS {
            let mut vectors = [simd.zero(); MAX_LANES.next_multiple_of(8)];
            for (vector, sums) in vectors.iter_mut().zip(sums) {
                *vector = sums[v];
            }
            simd.interleave(&mut vectors, height);
            for (i, vector) in vectors.into_iter().enumerate().take(height) {
                // SAFETY: no tile has more than 8 rows, so this is within the buffer.
                unsafe { simd.write(columns.add((v * height + i) * S::LANES), vector) };
            }
        }
        for col in 0..p.cols {
            // SAFETY: `height` entries per column are initialized, and C has `ROWS` more rows.
            unsafe {
                p.update_c((0, col), 1, columns.add(col * height).cast::<[T; ROWS]>().read())
            };
        }
    }

    /// The offsets of the rows of A, hidden from the optimiser. It would otherwise recompute them
    /// in the inner loop by a chain of additions that is slower than the multiply-adds.
    #[inline(always)]
    fn compute_row_offsets<T: Real, S: Simd<T>>(p: &Product<T>) -> [usize; ROWS] {
        let mut offsets = [0; ROWS];
        for (r, offset) in offsets.iter_mut().enumerate().skip(1) {
            *offset = r * p.a.row_stride;
            if S::LANES > 1 {
                *offset = core::hint::black_box(*offset);
            }
        }
        offsets
    }
}

/// Computes tiles of `ROWS` by `COLS` entries as inner products, vectorised along the depth, which
/// fills the lanes however narrow C is. Leaves in `p` the rows that fill no tile.
///
/// # Safety
/// `p` is valid and has `COLS` columns; `p.a.col_stride` and `p.b.row_stride` are one.
#[inline(always)]
pub(super) unsafe fn run_inner_tiles<T: Real, S: Simd<T>, const ROWS: usize, const COLS: usize>(
    simd: S,
    p: &mut Product<T>,
) {
    if p.rows < ROWS {
        return;
    }
    outlined!(simd, || {
        let mut rest = *p;
        let unmasked_depth = (p.depth - 1) / S::LANES * S::LANES;
        let mask = simd.mask(p.depth - unmasked_depth);
        while rest.rows >= ROWS {
            let Product { a, b, .. } = rest;
            let mut sums = [[simd.zero(); COLS]; ROWS];
            macro_rules! add_products {
                ($at:expr, $read:ident $(, $mask:ident)?) => {
                    let mut columns = [simd.zero(); COLS];
                    for (c, column) in columns.iter_mut().enumerate() {
                        *column = simd.$read(b.start.add(c * b.col_stride + $at) $(, $mask)?);
                    }
                    for (r, sums) in sums.iter_mut().enumerate() {
                        let row = simd.$read(a.start.add(r * a.row_stride + $at) $(, $mask)?);
                        for (sum, column) in sums.iter_mut().zip(columns) {
                            *sum = simd.mul_add(row, column, *sum);
                        }
                    }
                };
            }
            // SAFETY: `unmasked_depth < depth`, and the mask ends at `depth`.
            unsafe {
                for vector in 0..unmasked_depth / S::LANES {
                    add_products!(vector * S::LANES, read);
                }
                add_products!(unmasked_depth, read_masked, mask);
            }
            let mut totals = [T::ZERO; 16 + MAX_LANES];
            for group in 0..(ROWS * COLS).div_ceil(S::LANES) {
                let mut vectors = [simd.zero(); MAX_LANES];
                for (lane, vector) in vectors.iter_mut().enumerate() {
                    *vector = *sums.as_flattened().get(group * S::LANES + lane).unwrap_or(vector);
                }
                simd.store_at(&mut totals, group * S::LANES, simd.sum_each(vectors));
            }
            for (r, totals) in totals.as_chunks::<COLS>().0.iter().enumerate().take(ROWS) {
                // SAFETY: C has `ROWS` more rows, and `COLS` columns.
                unsafe { rest.update_c((r, 0), rest.c.col_stride, *totals) };
            }
            rest = rest.skip_rows(ROWS);
        }
        *p = rest;
    });
}
