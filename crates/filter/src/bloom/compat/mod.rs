//! Import and export of the serialization formats of Guava, RedisBloom and valkey-bloom.

pub mod guava;
pub mod redisbloom;
pub mod valkey_bloom;
