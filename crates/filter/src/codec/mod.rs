//! The stored format. One encoder and one validating decoder serve snapshots, incremental dumps and
//! digests, for every family.
//!
//! A filter is stored as a [`header`] chunk followed by data chunks, each in a [`frame`]. The tables
//! of all layers, oldest first, form one byte stream. A data chunk contains a range of one table:
//!
//! ```text
//! u64 stream offset | u64 item count of the layer | body, encoded by the family
//! ```
//!
//! Every data chunk repeats the layer's item count, so that a copy made during inserts does not
//! overestimate its remaining capacity. Passing the chunks of a value to a
//! [`ChunkDecoder`](decoder::ChunkDecoder) reproduces that value, even a partially loaded one.
//!
//! A compat dump is in RedisBloom's format: its header with cursor 1, followed by unframed ranges of
//! the stream. The cursor of a range is its end offset plus 1.

pub mod decoder;
pub mod dump;
pub mod export;
pub mod file;
mod frame;
mod header;
mod header_state;
mod short_form;
mod single_layer;
pub mod table_codec;
pub mod value;
