//! Working memory for traversing the rows or columns, split into chunks that threads can share.

use super::Shape;
use crate::workspace::layout;
use crate::{MatMut, Real, Workspace};

/// Holds the entries of one row or column.
pub(super) struct Buffer<'b, T> {
    pub indices: &'b mut [u32],
    pub values: &'b mut [T],
}

layout! {
    /// For each chunk: `extra` reals, then a [`Buffer`].
    pub(super) struct Scratch(shape: Shape, extra: usize) {
        reals: matrix(shape.chunk_count(), shape.max_side().saturating_add(extra)),
        indices: indices(shape.max_side().saturating_mul(shape.chunk_count())),
    }
}

/// Consecutive rows or columns from `first` on, with their rows of `N` outputs.
pub(super) struct Chunk<'c, T, const N: usize> {
    pub first: usize,
    pub outputs: [MatMut<'c, T>; N],
    pub buffer: Buffer<'c, T>,
    pub extra: &'c mut [T],
}

impl<T: Real> Scratch<'_, T> {
    pub fn buffer(&mut self) -> Buffer<'_, T> {
        Buffer { indices: self.indices, values: self.reals.row_mut(0) }
    }

    /// The first chunk's `extra` reals, and its buffer of `length` values.
    #[inline(always)]
    pub fn split(&mut self, length: usize) -> (&mut [T], Buffer<'_, T>) {
        let reals = self.reals.row_mut(0);
        let (extra, values) = split_mut(reals, reals.len().wrapping_sub(length));
        (extra, Buffer { indices: self.indices, values })
    }

    pub fn workspace(&mut self) -> Workspace<'_, T> {
        Workspace::new(self.reals.data_mut(), self.indices)
    }

    /// Splits the rows of `outputs` into chunks, and sums what `process` returns for them. `length`
    /// is the buffer length, and `flops` the multiply-adds of all chunks together.
    #[inline]
    pub fn sum_over_chunks<const N: usize>(
        &mut self,
        first: usize,
        outputs: [MatMut<'_, T>; N],
        (length, flops): (usize, usize),
        process: &(impl Fn(Chunk<'_, T, N>) -> T + Sync),
    ) -> T {
        #[cfg(feature = "parallel")]
        if self.reals.rows() > 1 {
            let middle = outputs.first().map_or(0, MatMut::rows) / 2;
            let (mut upper, half) = (outputs, self.reals.rows() / 2);
            let lower = upper.each_mut().map(|output| {
                let row = middle.min(output.rows());
                let (lower, upper) = core::mem::take(output).split_rows(row);
                *output = upper;
                lower
            });
            let reals = self.reals.view_mut().split_rows(half);
            let indices = self.indices.split_at_mut(self.indices.len() / 2);
            let recurse = |first, outputs, reals, indices| {
                Scratch { reals, indices }.sum_over_chunks(first, outputs, (length, flops), process)
            };
            let (lower, upper) = crate::parallel::join(
                flops,
                || recurse(first, lower, reals.0, indices.0),
                || recurse(first + middle, upper, reals.1, indices.1),
            );
            return lower + upper;
        }
        let ((extra, buffer), _) = (self.split(length), flops);
        process(Chunk { first, outputs, buffer, extra })
    }
}

/// `slice.split_at_mut(middle)`, asserted in debug builds.
#[inline(always)]
pub(super) fn split_mut<E>(slice: &mut [E], middle: usize) -> (&mut [E], &mut [E]) {
    debug_assert!(middle <= slice.len(), "split at {middle} of {}", slice.len());
    slice.split_at_mut_checked(middle).unwrap_or_default()
}
