//! Fork-join parallelism with the feature `parallel`, and sequential loops without it.
//!
//! The partition into tasks depends on sizes alone, so results never depend on the thread count.
#![cfg_attr(not(feature = "parallel"), allow(unused_variables))]

use crate::{MatMut, Real};

/// Multiply-adds below which waking another thread costs more than it saves.
#[cfg(feature = "parallel")]
const MIN_PARALLEL_FLOPS: usize = 1 << 20;
/// The same for a thread outside the pool, which must wake two and then be woken itself.
#[cfg(feature = "parallel")]
const MIN_POOL_ENTRY_FLOPS: usize = 1 << 22;

/// The number of threads to use for `flops` multiply-adds.
#[inline]
pub(crate) fn get_thread_count(flops: usize) -> usize {
    #[cfg(feature = "parallel")]
    if flops >= MIN_POOL_ENTRY_FLOPS
        || flops >= MIN_PARALLEL_FLOPS && rayon::current_thread_index().is_some()
    {
        return rayon::current_num_threads();
    }
    1
}

/// Whether `flops` multiply-adds run on more than one thread.
#[inline]
pub(crate) fn is_parallel(flops: usize) -> bool {
    get_thread_count(flops) > 1
}

/// Runs `step` in the thread pool if [`is_parallel`], so that its tasks pay for entering it once.
#[inline(always)]
pub(crate) fn run_in_pool<R: Send>(flops: usize, step: impl FnOnce() -> R + Send) -> R {
    #[cfg(feature = "parallel")]
    if is_parallel(flops) {
        let backend = crate::Backend::current();
        return rayon::scope(move |_| backend.scope(step));
    }
    step()
}

/// Runs both closures, in parallel if [`is_parallel`] holds for their total `flops`.
#[inline]
pub(crate) fn join<A: Send, B: Send>(
    flops: usize,
    first: impl FnOnce() -> A + Send,
    second: impl FnOnce() -> B + Send,
) -> (A, B) {
    #[cfg(feature = "parallel")]
    if is_parallel(flops) {
        let backend = crate::Backend::current();
        return rayon::join(move || backend.scope(first), move || backend.scope(second));
    }
    (first(), second())
}

/// Calls `process_block(first_row, block)` on consecutive blocks of `block_rows` rows, and returns
/// the sum of the results. `flops` is the total over all calls.
#[inline]
pub(crate) fn sum_over_blocks<T: Real>(
    rows: MatMut<'_, T>,
    block_rows: usize,
    flops: usize,
    process_block: impl Fn(usize, MatMut<'_, T>) -> T + Sync,
) -> T {
    sum_blocks_from(0, rows, block_rows.max(1), flops, &process_block)
}

#[cfg(feature = "parallel")]
fn sum_blocks_from<T: Real>(
    first: usize,
    rows: MatMut<'_, T>,
    block_rows: usize,
    flops: usize,
    process_block: &(impl Fn(usize, MatMut<'_, T>) -> T + Sync),
) -> T {
    if rows.rows() <= block_rows {
        return process_block(first, rows);
    }
    let middle = rows.rows().div_ceil(block_rows) / 2 * block_rows;
    let (above, below) = rows.split_rows(middle);
    let (a, b) = join(
        flops,
        || sum_blocks_from(first, above, block_rows, flops / 2, process_block),
        || sum_blocks_from(first + middle, below, block_rows, flops / 2, process_block),
    );
    a + b
}

#[cfg(not(feature = "parallel"))]
#[inline]
fn sum_blocks_from<T: Real>(
    mut first: usize,
    mut rows: MatMut<'_, T>,
    block_rows: usize,
    flops: usize,
    process_block: &impl Fn(usize, MatMut<'_, T>) -> T,
) -> T {
    let mut sum = T::ZERO;
    while rows.rows() > 0 {
        let block_rows = block_rows.min(rows.rows());
        let (block, rest) = rows.split_rows(block_rows);
        sum += process_block(first, block);
        (first, rows) = (first.saturating_add(block_rows), rest);
    }
    sum
}
