//! What the Bloomgate module and its clients must agree on. This crate does no I/O.

pub mod combined_stats;
pub mod errors;
pub mod family;
pub mod names;
pub mod payload;
pub mod shards;
pub mod stats;
