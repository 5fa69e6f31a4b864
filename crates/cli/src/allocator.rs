//! Configures the C library's allocator for a stream of short-lived batches.
#![allow(unsafe_code)]

/// Makes glibc keep freed memory for reuse. By default it returns each batch's pages to the kernel,
/// and faulting them in again takes a tenth of a load's time.
pub fn retain_freed_memory() {
    // SAFETY: `mallopt` only sets a parameter, and no other thread exists yet.
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    unsafe {
        const RETAINED_BYTES: i32 = 16 << 20;
        libc::mallopt(libc::M_MMAP_THRESHOLD, RETAINED_BYTES);
        libc::mallopt(libc::M_TRIM_THRESHOLD, 2 * RETAINED_BYTES);
    }
}
