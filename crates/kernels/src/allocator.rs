//! A global allocator that backs large vectors with huge pages.

use std::alloc::{GlobalAlloc, Layout, System};

use crate::pages::HUGE_PAGE;

/// The system's allocator, which on Linux requests huge pages for allocations of 4 MiB or more.
/// Reading and sorting a long list then takes far fewer page faults.
pub struct HugePageAllocator;

/// Returns `address`, after advising the kernel about the `len` bytes there.
#[inline]
fn advise_huge_pages(address: *mut u8, len: usize) -> *mut u8 {
    if len >= 2 * HUGE_PAGE && !address.is_null() {
        // The range starts with the allocator's header, so that its mapping is not split and can
        // still be resized in place.
        #[cfg(target_os = "linux")]
        // SAFETY: this advice changes neither contents nor permissions, and may fail harmlessly.
        unsafe {
            let offset = address.addr() % libc::sysconf(libc::_SC_PAGESIZE) as usize;
            libc::madvise(address.wrapping_sub(offset).cast(), offset + len, libc::MADV_HUGEPAGE);
        }
    }
    address
}

// SAFETY: every call is passed on to `System`, whose result is returned unchanged.
unsafe impl GlobalAlloc for HugePageAllocator {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        advise_huge_pages(unsafe { System.alloc(layout) }, layout.size())
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        advise_huge_pages(unsafe { System.alloc_zeroed(layout) }, layout.size())
    }

    #[inline]
    unsafe fn realloc(&self, address: *mut u8, layout: Layout, new_size: usize) -> *mut u8 {
        advise_huge_pages(unsafe { System.realloc(address, layout, new_size) }, new_size)
    }

    #[inline]
    unsafe fn dealloc(&self, address: *mut u8, layout: Layout) {
        unsafe { System.dealloc(address, layout) }
    }
}

#[cfg(test)]
mod tests {
    #[global_allocator]
    static ALLOCATOR: super::HugePageAllocator = super::HugePageAllocator;

    #[test]
    fn a_vector_keeps_its_contents_as_it_grows_past_the_threshold() {
        let mut values = vec![0; 1 << 20];
        (1..=3 << 20).for_each(|value: u32| values.push(value));
        let (zeros, pushed) = values.split_at(1 << 20);
        assert!(zeros.iter().all(|&value| value == 0));
        assert!(pushed.iter().copied().eq(1..=3 << 20));
    }
}
