//! The GEMM driver: microkernel selection, cache blocking, packing and parallelism, after Goto and
//! van de Geijn (2008). Only B is packed, on the stack.

use super::copy::copy_block;
use super::product::{Product, Strided};
use super::tile::{OuterTile, needs_prefetch, run_inner_tiles};
use super::{CACHE_LINE_BYTES, MAX_LANES, Simd, SimdKernel, dispatch, outlined, prefer_cortex_m};
use crate::{MatMut, Operand, Real, parallel};
use core::mem::MaybeUninit;

/// The depth of a block for the outer-product microkernel (k_c in the paper).
const BLOCK_DEPTH: usize = 256;
/// Rows of an `f64` block of A, which stays in L2 while every panel of B passes over it (m_c).
const BLOCK_ROWS: usize = 240;
/// The size of a packed panel: `BLOCK_DEPTH` rows of four vectors.
const PANEL_BYTES: usize = BLOCK_DEPTH * 4 * MAX_LANES * size_of::<f32>();
/// B is read in place if it spans at most this much, the size of a typical L1 cache.
const L1_BYTES: usize = 32 << 10;
/// An operand larger than this is assumed to be read from main memory.
const CACHE_BYTES: usize = 4 << 20;

pub(super) fn gemm<T: Real>(alpha: T, a: &Operand<T>, b: &Operand<T>, beta: T, c: &mut MatMut<T>) {
    let ((rows, depth), cols) = (a.shape(), c.cols());
    debug_assert_eq!((b.shape(), c.rows()), ((depth, cols), rows), "B or C does not match A");
    if b.shape() != (depth, cols) || c.rows() != rows || rows == 0 || cols == 0 {
        return;
    }
    if depth == 0 {
        let scale = |entry: T| if beta == T::ZERO { beta } else { beta * entry };
        return c.iter_rows_mut().flatten().for_each(|entry| *entry = scale(*entry));
    }
    let (a, b, c) = (Strided::from_operand(a), Strided::from_operand(b), Strided::from_view_mut(c));
    let exceeds_cache = MAX_LANES > 1 && rows.max(cols) * depth > CACHE_BYTES / size_of::<T>();
    dispatch(ValidProduct(Product { a, b, c, rows, cols, depth, alpha, beta, exceeds_cache }));
}

struct ValidProduct<T>(Product<T>);

impl<T: Real> SimdKernel<T> for ValidProduct<T> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd<T>>(self, simd: S) {
        let p = &self.0;
        // SAFETY: `p` is valid, and meets the precondition of the selected microkernel.
        unsafe {
            if const { S::LANES == 1 } {
                multiply_scalar(simd, *p);
            } else if p.b.col_stride == 1 && p.rows.max(p.depth) <= 16 && p.cols <= S::LANES {
                // Evaluating the cost model would take as long as the product.
                multiply_outer_panel(simd, 1, &mut { *p });
            } else {
                let (kind, p) = select_microkernel::<T, S>(*p);
                run_parallel(simd, kind, p, 1);
            }
        }
    }
}

/// `(0..total).step_by(size)` for a nonzero `size`, without its panic path.
#[inline(always)]
fn block_starts(total: usize, size: usize) -> impl Iterator<Item = usize> {
    core::iter::successors(Some(0), move |first| Some(first + size))
        .take_while(move |&first| first < total)
}

/// Packs nothing, since a microcontroller has no data cache and little stack.
///
/// # Safety
/// `p` is valid, and `p.c.col_stride` is one.
#[inline(always)]
unsafe fn multiply_scalar<T: Real, S: Simd<T>>(simd: S, p: Product<T>) {
    prefer_cortex_m! {
        // SAFETY: `T` is `f32` here, and the preconditions are the same.
        unsafe { super::cortex_m::product::multiply(core::mem::transmute_copy(&p)) }
    }
    let tiled_cols = p.cols / 4 * 4;
    // SAFETY: each block has as many columns as its tiles.
    unsafe {
        for first in block_starts(tiled_cols, 4) {
            let mut block = p.col_block(first, 4);
            OuterTile::<4, 4>::run(simd, &mut block);
            OuterTile::<1, 4>::run(simd, &mut block);
        }
        for first in tiled_cols..p.cols {
            let mut block = p.col_block(first, 1);
            OuterTile::<4, 1>::run(simd, &mut block);
            OuterTile::<1, 1>::run(simd, &mut block);
        }
    }
}

#[derive(Clone, Copy)]
enum MicrokernelKind {
    Outer,
    /// Requires `a.col_stride == 1`.
    Inner,
}

/// Picks the microkernel, and C or Cᵀ, with the least estimated number of vector operations.
#[inline(always)]
fn select_microkernel<T: Real, S: Simd<T>>(p: Product<T>) -> (MicrokernelKind, Product<T>) {
    // The cost of storing one entry of a transposed C, and the least cost of a tile row per depth
    // step: a tile that is one vector wide is bound by loads.
    let (scatter_cost, min_row_cost) = if S::REGISTERS >= 32 { (0.4, 1.3) } else { (1.5, 1.15) };
    let estimate_costs = |p: &Product<T>| {
        let (rows, cols, depth) = (p.rows as f32, p.cols as f32, p.depth as f32);
        let col_vectors = p.cols.div_ceil(S::LANES) as f32;
        let (depth_vectors, lanes) = (p.depth.div_ceil(S::LANES) as f32, S::LANES as f32);
        let packing = |stride: usize, width: f32| {
            if stride == 1 { 0.0 } else { 100.0 + 5.0 * depth_vectors * width }
        };
        let storing = match p.c.col_stride {
            1 => 2.0 * col_vectors,
            _ => scatter_cost * cols * (1.0 + depth / BLOCK_DEPTH as f32),
        };
        let outer = rows * (depth * Real::max(col_vectors, min_row_cost) + storing)
            + packing(p.b.col_stride, lanes * col_vectors);
        let inner = rows * cols * (1.1 * depth_vectors + 3.0)
            + packing(p.b.row_stride, Real::max(cols, lanes));
        (outer, if p.a.col_stride == 1 { inner } else { f32::INFINITY })
    };
    let (direct, transposed) = (estimate_costs(&p), estimate_costs(&p.transposed()));
    let transpose = Real::min(transposed.0, transposed.1) < Real::min(direct.0, direct.1);
    let ((outer, inner), p) = if transpose { (transposed, p.transposed()) } else { (direct, p) };
    (if inner < outer { MicrokernelKind::Inner } else { MicrokernelKind::Outer }, p)
}

/// Recursively halves `p`, which is one of `tasks` parallel tasks. An entry's order of operations
/// depends only on `kind`, the depth and whether C is one vector wide, so splitting changes no bit.
///
/// # Safety
/// `p` is valid and meets the precondition of `kind`.
unsafe fn run_parallel<T: Real, S: Simd<T>>(
    simd: S,
    kind: MicrokernelKind,
    p: Product<T>,
    tasks: usize,
) {
    // One vector multiply-add here takes about as long as four scalar ones in the solvers.
    let flops = p.rows.saturating_mul(4 * p.cols.div_ceil(S::LANES)).saturating_mul(p.depth);
    let by_rows = p.rows > p.cols || p.cols <= 3 * S::LANES;
    let tall = if by_rows { p } else { p.transposed() };
    // Each task packs its own panels, so only large ones are split further for load balancing.
    let is_large = tall.rows >= 192 && parallel::is_parallel(flops / 16);
    // SAFETY: blocks of a valid product are valid, and the halves share no entry of C.
    unsafe {
        if is_large || tall.rows >= 16 && parallel::get_thread_count(flops) > tasks {
            let middle = (tall.rows / 2).next_multiple_of(if by_rows { 4 } else { S::LANES });
            let halves = [tall.row_block(0, middle), tall.skip_rows(middle)];
            let [first, second] = if by_rows { halves } else { halves.map(Product::transposed) };
            let make_task = |half| move || run_parallel(simd, kind, half, 2 * tasks);
            parallel::join(flops, make_task(first), make_task(second));
        } else if let MicrokernelKind::Inner = kind {
            multiply_inner(simd, p);
        } else if p.b.col_stride == 1
            && (p.rows <= 24 || p.depth * p.b.row_stride * size_of::<T>() <= L1_BYTES)
        {
            multiply_outer(simd, p, None);
        } else {
            with_panel(|panel| multiply_outer(simd, p, Some(panel)));
        }
    }
}

/// Calls `work` with `PANEL_BYTES` of uninitialized stack, in a frame that only packing pays for.
#[inline(never)]
fn with_panel<T>(work: impl FnOnce(*mut T)) {
    #[repr(align(64))]
    struct Panel(MaybeUninit<[u8; PANEL_BYTES]>);
    let mut panel = Panel(MaybeUninit::uninit());
    work(panel.0.as_mut_ptr().cast());
}

/// # Safety
/// As for [`copy_block`].
#[inline(never)]
unsafe fn pack<T: Real, S: Simd<T>>(
    simd: S,
    to: Strided<T>,
    from: Strided<T>,
    shape: (usize, usize),
) {
    // SAFETY: the preconditions are the same.
    outlined!(simd, || unsafe { copy_block(simd, to, from, shape, T::ONE) });
}

/// # Safety
/// `p` is valid. `panel` holds `PANEL_BYTES`, and is `None` only if `p.b.col_stride` is one.
unsafe fn multiply_outer<T: Real, S: Simd<T>>(simd: S, p: Product<T>, panel: Option<*mut T>) {
    let max_vectors = match p.rows {
        _ if S::REGISTERS < 32 => 2,
        // Tiles of three vectors have eight rows, which divides these common ranks.
        8 | 16 => 3,
        _ => 4,
    };
    // With long strides each depth step touches another page, and narrow tiles revisit them often.
    let limits_pages = S::REGISTERS < 32 && needs_prefetch(&p).contains(&true);
    let depth = if limits_pages { BLOCK_DEPTH / 2 } else { BLOCK_DEPTH };
    let is_one_panel = p.cols <= max_vectors * S::LANES;
    let rows = if is_one_panel { p.rows } else { BLOCK_ROWS * size_of::<f64>() / size_of::<T>() };
    for first in block_starts(p.depth, depth) {
        let p = p.depth_block(first, depth);
        for first in block_starts(p.rows, rows) {
            let mut rest = p.row_block(first, rows);
            while rest.cols > 0 {
                // A panel of one vector is bound by loads, so the last two share the remainder.
                let vectors = match rest.cols.div_ceil(S::LANES) {
                    remaining @ ..=3 => remaining,
                    remaining if remaining == max_vectors + 1 => max_vectors - 1,
                    remaining => remaining.min(max_vectors),
                };
                let mut block = rest.col_block(0, vectors * S::LANES);
                rest = rest.col_block(block.cols, rest.cols);
                // SAFETY: B's block has `vectors <= 4` and `depth <= BLOCK_DEPTH`, so it fits the
                // panel. The tiles read only the entries that `pack` has initialized.
                unsafe {
                    if let Some(start) = panel {
                        let packed = Strided::row_major(start, vectors * S::LANES);
                        pack(simd, packed, block.b, (block.depth, block.cols));
                        block.b = packed;
                    }
                    multiply_outer_panel(simd, vectors, &mut block);
                }
            }
        }
    }
}

/// # Safety
/// As for [`OuterTile::run`], with `VECTORS` equal to `vectors`.
#[inline(always)]
unsafe fn multiply_outer_panel<T: Real, S: Simd<T>>(simd: S, vectors: usize, p: &mut Product<T>) {
    macro_rules! tiles {
        ($vectors:literal: $($rows:literal)+) => {{ $(OuterTile::<$rows, $vectors>::run(simd, p);)+ }};
    }
    // SAFETY: the preconditions are the same.
    unsafe {
        // `const` guards keep the other back ends' tiles from being instantiated.
        match vectors {
            1 => tiles!(1: 8 6 5 4 3 2 1),
            2 if const { S::REGISTERS >= 32 } => tiles!(2: 8 4 2 1),
            // In 6 + 2 rows, the second tile would be bound by the latency of its accumulators.
            2 if p.rows == 8 => tiles!(2: 4),
            2 => tiles!(2: 6 5 4 3 2 1),
            _ if const { S::REGISTERS < 32 } => tiles!(3: 3 2 1),
            3 => tiles!(3: 8 4 2 1),
            _ => tiles!(4: 6 5 4 3 2 1),
        }
    }
}

/// # Safety
/// `p` is valid, and `p.a.col_stride` is one.
unsafe fn multiply_inner<T: Real, S: Simd<T>>(simd: S, p: Product<T>) {
    /// Columns of B in one panel, which share one pass over A.
    const PANEL_COLS: usize = 12;
    let depth = PANEL_BYTES / PANEL_COLS / CACHE_LINE_BYTES * CACHE_LINE_BYTES / size_of::<T>();
    let multiply = |panel: Option<*mut T>| {
        for first in block_starts(p.depth, depth) {
            let p = p.depth_block(first, depth);
            for first in block_starts(p.cols, PANEL_COLS) {
                let mut p = p.col_block(first, PANEL_COLS);
                // SAFETY: the panel holds `PANEL_COLS` contiguous columns of length `depth`.
                unsafe {
                    if let Some(start) = panel {
                        let packed = Strided::row_major(start, depth);
                        pack(simd, packed, p.b.t(), (p.cols, p.depth));
                        p.b = packed.t();
                    }
                    multiply_inner_panel(simd, p);
                }
            }
        }
    };
    if p.b.row_stride == 1 { multiply(None) } else { with_panel(|panel| multiply(Some(panel))) }
}

/// # Safety
/// `p` is valid, and `p.a.col_stride` and `p.b.row_stride` are one.
#[inline(always)]
unsafe fn multiply_inner_panel<T: Real, S: Simd<T>>(simd: S, p: Product<T>) {
    macro_rules! tiles {
        ($p:ident, $cols:literal: $($rows:literal)+) => {{ $(run_inner_tiles::<T, S, $rows, $cols>(simd, $p);)+ }};
    }
    let max_cols = if S::REGISTERS >= 32 { 4 } else { 3 };
    let rows = if p.cols <= max_cols { p.rows } else { 16 };
    for first_row in block_starts(p.rows, rows) {
        for first_col in block_starts(p.cols, max_cols) {
            let block = &mut p.row_block(first_row, rows).col_block(first_col, max_cols);
            // SAFETY: each tile has as many columns as the block.
            unsafe {
                match block.cols {
                    1 => tiles!(block, 1: 8 4 1),
                    2 => tiles!(block, 2: 4 1),
                    4 if const { S::REGISTERS >= 32 } => tiles!(block, 4: 4 1),
                    _ => tiles!(block, 3: 4 1),
                }
            }
        }
    }
}
