//! Selects the ports of test servers.

use std::net::TcpListener;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

/// Returns a free port below the ephemeral range, whose cluster bus port (10,000 higher) is also
/// free. The search starts at an offset derived from the process id, so concurrent runs rarely
/// collide.
pub fn find_free_port() -> u16 {
    static ATTEMPT_COUNT: AtomicU32 = AtomicU32::new(0);
    let next_candidate = || {
        11_000
            + (std::process::id()
                .wrapping_mul(397)
                .wrapping_add(ATTEMPT_COUNT.fetch_add(1, Relaxed))
                % 10_000) as u16
    };
    let is_free = |port| TcpListener::bind(("127.0.0.1", port)).is_ok();
    std::iter::repeat_with(next_candidate)
        .take(10_000)
        .find(|&port| is_free(port) && is_free(port + 10_000))
        .expect("a port in 11000..21000 should be free")
}
