//! The two Bloom filter families: bit arrays ([`table`]), and bit arrays with counters
//! ([`counting`]).
//!
//! A [`geometry`] maps an item's hash to bit positions. A [layout](layouts) selects a hash function
//! and a geometry, and sizes the layers.

pub mod bit_range;
mod codec;
pub mod compat;
pub mod counting;
pub mod geometry;
pub mod layouts;
pub mod merge;
pub mod prefetch;
pub mod sparse;
mod swap;
pub mod table;
mod table_storage;
