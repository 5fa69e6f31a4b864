//! Formats a filter's configuration as the arguments of the RESERVE that is propagated for it.

use bloomgate_filter::Growth;
use bloomgate_filter::embed::{Family, ValidatedConfig, layouts};

use super::grammar::{BITS, HASHES};
use super::option_table::{
    BLOOM_LAYOUT, BUCKETSIZE, ERROR, EXPANSION, FILLING, MAXITERATIONS, NOCASE, NONSCALING,
    NORENEW, PXAT, REDISBLOOM, SEED, TIGHTENING, WINDOW,
};

/// Calls `emit` with each argument, after the key, of a RESERVE that creates exactly `config` under
/// any settings. `capacity` is `config.capacity`, or a value that the layout rounds up to it.
#[inline(always)]
pub fn format_reserve_args<T: Family>(
    config: &ValidatedConfig<T>,
    capacity: u64,
    expires_at_ms: Option<u64>,
    mut emit_bytes: impl FnMut(&[u8]),
) {
    let mut emit = |text: &str| emit_bytes(text.as_bytes());
    let mut buffer = itoa::Buffer::new();
    if let Some(dimensions) = config.dimensions {
        emit(BITS);
        emit(buffer.format(dimensions.bit_count));
        emit(HASHES);
        emit(buffer.format(dimensions.hash_count));
    } else if let Some(cuckoo_params) = config.cuckoo_params {
        emit(buffer.format(capacity));
        if config.layout != layouts::CUCKOO_REDISBLOOM {
            emit(ERROR.keyword);
            emit(ryu::Buffer::new().format(config.fp_rate));
        }
        emit(BUCKETSIZE.keyword);
        emit(buffer.format(cuckoo_params.bucket_size));
        emit(MAXITERATIONS.keyword);
        emit(buffer.format(cuckoo_params.max_iterations));
        emit(EXPANSION.keyword);
        emit(buffer.format(config.growth.factor().unwrap_or(0)));
    } else {
        emit(ryu::Buffer::new().format(config.fp_rate));
        emit(buffer.format(capacity));
        match config.growth {
            Growth::Expansion(factor) => {
                emit(EXPANSION.keyword);
                emit(buffer.format(factor));
            }
            Growth::Fixed => emit(NONSCALING.keyword),
        }
    }
    if let Some(window_seconds) = config.window_seconds {
        emit(WINDOW.keyword);
        emit(buffer.format(window_seconds));
    }
    if config.no_refresh {
        emit(NORENEW.keyword);
    }
    if config.ignores_case {
        emit(NOCASE.keyword);
    }
    if config.is_initializing {
        emit(FILLING.keyword);
    }
    if let Some(time_ms) = expires_at_ms {
        emit(PXAT.keyword);
        emit(buffer.format(time_ms));
    }
    let Some(layout) = T::layout(config.layout) else {
        return;
    };
    if config.layout == layouts::REDISBLOOM {
        // RedisBloom's BF.RESERVE ignores one unknown argument, but rejects two.
        emit(REDISBLOOM.keyword);
    } else if !layout.is_seeded || layout.has_ribbon_layer {
        // The keyword is the same for every family.
        emit(BLOOM_LAYOUT.keyword);
        emit(layout.name);
    }
    if layout.is_seeded {
        emit(SEED.keyword);
        emit(buffer.format(config.seed));
    }
    if let Some(params) = config.valkey_params {
        emit(TIGHTENING.keyword);
        emit(ryu::Buffer::new().format(params.tightening_ratio));
        emit(SEED.keyword);
        emit_bytes(&params.seed);
    }
}
