//! Workspaces on the heap.

use crate::kernel::pages::{HUGE_PAGE_BYTES, advise_huge_pages};
use crate::kernel::{CACHE_LINE_BYTES, cast::split_pools};
use crate::{Error, Need, Real, Result, Workspace};
use core::marker::PhantomData;
use std::vec::Vec;

/// Smaller allocations are assumed to succeed, as everywhere in `std`.
const MIN_CHECKED_BYTES: usize = 1 << 27;

/// Allocates `count` zeros for `name`, or returns an error where `vec!` would abort the process.
pub(super) fn allocate_zeros<E: Clone + Default>(
    name: &'static str,
    count: usize,
) -> Result<Vec<E>> {
    // `vec!` maps zero pages lazily but is infallible, so a large size is first reserved and freed.
    let bytes = count.saturating_mul(size_of::<E>());
    if bytes > MIN_CHECKED_BYTES && Vec::<E>::new().try_reserve_exact(count).is_err() {
        return Err(Error::Allocation { name, bytes });
    }
    let mut zeros = std::vec![E::default(); count];
    advise_huge_pages(&mut zeros);
    Ok(zeros)
}

/// Memory for a workspace, of a size known at run time.
#[derive(Debug)]
pub struct Memory<T> {
    bytes: Vec<u8>,
    start: usize,
    need: Need,
    real: PhantomData<T>,
}

impl<T: Real> Memory<T> {
    /// Allocates `need`.
    ///
    /// # Errors
    /// If the allocation fails.
    pub fn new(need: Need) -> Result<Self> {
        let size = need.bytes::<T>();
        let alignment =
            if size >= HUGE_PAGE_BYTES / 8 { HUGE_PAGE_BYTES } else { CACHE_LINE_BYTES };
        let padded_size = size.div_ceil(alignment).saturating_add(1).saturating_mul(alignment);
        let bytes: Vec<u8> = allocate_zeros("the workspace", padded_size)?;
        let start = bytes.as_ptr().addr().wrapping_neg() % alignment;
        Ok(Self { bytes, start, need, real: PhantomData })
    }

    /// A workspace of exactly the requested size.
    pub fn workspace(&mut self) -> Workspace<'_, T> {
        let bytes = self.bytes.get_mut(self.start..self.start + self.need.bytes::<T>());
        let (reals, indices) =
            bytes.and_then(|all| split_pools(all, self.need.reals)).unwrap_or_default();
        Workspace::new(reals, indices)
    }
}
