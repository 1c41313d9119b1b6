//! Has the processor fetch memory that is soon needed, without waiting for it.

use std::sync::Arc;

const CACHE_LINE: usize = 64;

#[inline(always)]
pub(crate) fn prefetch<T: ?Sized>(value: &T) {
    prefetch_start(value, size_of_val(value));
}

/// Only its first `bytes`.
#[inline(always)]
pub(crate) fn prefetch_start<T: ?Sized>(value: &T, bytes: usize) {
    let start = std::ptr::from_ref(value).cast::<u8>();
    for line in 0..bytes.div_ceil(CACHE_LINE) {
        branches::prefetch_read_data::<_, 0>(start.wrapping_add(line * CACHE_LINE));
    }
    branches::prefetch_read_data::<_, 0>(start.wrapping_add(bytes.saturating_sub(1)));
}

/// Its reference count, which lies just before the value. Changing one stalls the processor until it has arrived.
#[inline]
pub(crate) fn prefetch_count<T>(shared: &Arc<T>) {
    branches::prefetch_read_data::<_, 0>(
        Arc::as_ptr(shared).wrapping_byte_sub(2 * size_of::<usize>()),
    );
}
