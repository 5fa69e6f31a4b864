//! The options and capacities that RedisBloom's RESERVE accepts.

use bloomgate_filter::embed::{FilterConfig, layouts};

use crate::syntax::create_options::{CreateOptions, Defaults};

const MAX_CAPACITY: u64 = 1 << 30;
const MIN_CUCKOO_BUCKET_COUNT: u64 = 2;

/// Returns true if RedisBloom has every option that is set in `options`.
pub fn supports_options(options: &CreateOptions, defaults: Defaults) -> bool {
    let is_cuckoo = defaults.cuckoo_params.is_some();
    let has_native_option = options.has_seed_or_layout()
        || options.window_seconds.is_some()
        || options.ignores_case
        || options.is_initializing
        || options.key_expiry.is_some()
        || (is_cuckoo && options.fp_rate.is_some());
    !has_native_option
}

/// Returns true if RedisBloom accepts the capacity that `options` and `defaults` give.
pub fn supports_capacity(options: &CreateOptions, defaults: Defaults) -> bool {
    let min_capacity = defaults.cuckoo_params.map_or(1, |default_params| {
        MIN_CUCKOO_BUCKET_COUNT
            * u64::from(options.bucket_size.unwrap_or(default_params.bucket_size))
    });
    (min_capacity..=MAX_CAPACITY).contains(&options.capacity.unwrap_or(defaults.capacity))
}

/// Returns the capacity to propagate for `config`. RedisBloom rounds a cuckoo filter's capacity up,
/// which can exceed its own limit. In that case the result is the smallest capacity that rounds up
/// to `config.capacity`.
#[inline]
pub fn get_propagated_capacity(config: &FilterConfig) -> u64 {
    match config.cuckoo_params {
        Some(params)
            if config.layout == layouts::CUCKOO_REDISBLOOM && config.capacity > MAX_CAPACITY =>
        {
            config.capacity / 2 + u64::from(params.bucket_size)
        }
        _ => config.capacity,
    }
}
