//! Transparent huge pages. Page faults on fresh 4 KiB pages can cost more than a whole fit.

/// The size and alignment of a huge page.
pub(crate) const HUGE_PAGE_BYTES: usize = 2 << 20;

/// Advises Linux to use huge pages within `memory`. Has no effect on other systems.
pub(crate) fn advise_huge_pages<E>(memory: &mut [E]) {
    let offset = memory.as_ptr().addr().wrapping_neg() % HUGE_PAGE_BYTES;
    let length = size_of_val(memory).saturating_sub(offset) / HUGE_PAGE_BYTES * HUGE_PAGE_BYTES;
    if length > 0 {
        #[cfg(all(target_os = "linux", not(miri)))]
        {
            use core::ffi::{c_int, c_void};
            const MADV_HUGEPAGE: c_int = 14;
            unsafe extern "C" {
                fn madvise(start: *mut c_void, length: usize, advice: c_int) -> c_int;
            }
            // SAFETY: the range lies within `memory`, and this advice never changes contents.
            unsafe { madvise(memory.as_mut_ptr().byte_add(offset).cast(), length, MADV_HUGEPAGE) };
        }
    }
}
