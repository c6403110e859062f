//! A pool of zeroed huge-page mappings, which saves the page fault and clearing of fresh pages.
//!
//! A new mapping takes pages from pooled mappings first, so the resident memory never exceeds the
//! peak of the mappings in use.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};

use memmap2::MmapMut;

pub const HUGE_PAGE: usize = 2 << 20;

/// A zeroed mapping whose first `resident_bytes` bytes are still backed by pages.
struct PooledMapping {
    mapping: MmapMut,
    resident_bytes: usize,
}

static POOL: Mutex<Vec<PooledMapping>> = Mutex::new(Vec::new());

/// Whether pages can be remapped. If not, a pooled mapping of the wrong size is unmapped instead.
static CAN_REMAP: LazyLock<bool> = LazyLock::new(|| {
    map_anonymous(2 * HUGE_PAGE).is_some_and(|mut pages| {
        let (from, to) = pages.split_at_mut(HUGE_PAGE);
        move_pages(from, to)
    })
});

fn lock_pool() -> MutexGuard<'static, Vec<PooledMapping>> {
    POOL.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Returns a zeroed mapping of at least `bytes` bytes, or `None` if the system provides none.
pub fn acquire_mapping(bytes: usize) -> Option<MmapMut> {
    let (len, mut pool) = (bytes.next_multiple_of(HUGE_PAGE), lock_pool());
    let fits = |pooled: &PooledMapping| pooled.mapping.len() == len && pooled.resident_bytes == len;
    if let Some(found) = pool.iter().rposition(fits) {
        return Some(pool.remove(found).mapping);
    }
    let mut mapping = map_anonymous(len)?;
    for page in mapping.chunks_mut(HUGE_PAGE) {
        // The oldest mapping is consumed first, since the newest is the most likely to be reused
        // whole.
        let Some(pooled) = pool.first_mut() else { break };
        pooled.resident_bytes -= HUGE_PAGE;
        if *CAN_REMAP
            && !move_pages(&mut pooled.mapping[pooled.resident_bytes..][..HUGE_PAGE], page)
        {
            // A failed move may leave a hole, which must be neither used nor unmapped later.
            std::mem::forget(mapping);
            pool.clear();
            return map_anonymous(len);
        }
        if pooled.resident_bytes == 0 {
            pool.remove(0);
        }
    }
    Some(mapping)
}

/// Returns a mapping from [`acquire_mapping`] to the pool. It must be all zeros again.
pub fn release_mapping(mapping: MmapMut) {
    let mut pool = lock_pool();
    pool.push(PooledMapping { resident_bytes: mapping.len(), mapping });
    trim_pool(&mut pool);
}

fn trim_pool(pool: &mut Vec<PooledMapping>) {
    if POOL_USER_COUNT.load(Relaxed) == 0 {
        pool.retain(|pooled| pooled.mapping.len() <= 2 * HUGE_PAGE);
        pool.truncate(4);
    }
}

static POOL_USER_COUNT: AtomicUsize = AtomicUsize::new(0);

/// Calls `function`, during which the memory of every dropped [`Buffer`](crate::Buffer) is pooled
/// for reuse. At other times only a few small mappings are pooled.
pub fn with_buffer_pool<T>(function: impl FnOnce() -> T) -> T {
    struct PoolGuard;

    impl Drop for PoolGuard {
        fn drop(&mut self) {
            POOL_USER_COUNT.fetch_sub(1, Relaxed);
            trim_pool(&mut lock_pool());
        }
    }

    POOL_USER_COUNT.fetch_add(1, Relaxed);
    let _guard = PoolGuard;
    function()
}

fn map_anonymous(len: usize) -> Option<MmapMut> {
    let mapping = MmapMut::map_anon(len).ok()?;
    // This is only a hint, and small pages work too.
    #[cfg(target_os = "linux")]
    let _ = mapping.advise(memmap2::Advice::HugePage);
    Some(mapping)
}

/// Moves the pages that back one zeroed range to another. It needs Linux 5.7.
#[cfg(target_os = "linux")]
fn move_pages(from: &mut [u8], to: &mut [u8]) -> bool {
    let flags = libc::MREMAP_MAYMOVE | libc::MREMAP_FIXED | libc::MREMAP_DONTUNMAP;
    let (source, target) = (from.as_mut_ptr().cast(), to.as_mut_ptr().cast::<libc::c_void>());
    // SAFETY: both are whole pages of private anonymous mappings that only this call can reach,
    // and both stay mapped and read as zeros.
    unsafe { libc::mremap(source, from.len(), to.len(), flags, target) == target }
}

#[cfg(not(target_os = "linux"))]
fn move_pages(_: &mut [u8], _: &mut [u8]) -> bool {
    false
}
