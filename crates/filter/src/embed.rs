//! The low-level API for a server that hosts filters. Most programs should use the [root-level
//! types](crate) instead.
//!
//! An [`Engine`] is a filter of one [`Family`]. Its caller supplies the memory [`Budget`], the
//! [`Kernel`], the time, and the ids and seeds of rebuilds. The same calls therefore produce the
//! same bytes on every machine, and a copy stays equal by replaying them. A [`Value`] is an engine
//! that may be partially restored.
//!
//! This module serves the Bloomgate server, and can change in any release.

pub use crate::batch::answers::fill_negative;
pub use crate::batch::hash::parse_seed;
pub use crate::batch::items::{Batch, Items, Slices, Values};
pub use crate::batch::kernel::{Kernel, prefetch};
pub use crate::batch::payload::{Format, Payload};
pub use crate::bloom::bit_range::{BitBuilder, BitRange, ItemHashes};
pub use crate::bloom::counting::table::CountingTable;
pub use crate::bloom::prefetch::PrefetchQueue;
pub use crate::bloom::table::BloomTable;
pub use crate::codec::decoder::{ChunkDecoder, is_header};
pub use crate::codec::table_codec::{COMPAT_HEADER_CURSOR, RdbReader, TableCodec};
pub use crate::codec::value::Value;
pub use crate::cuckoo::report::CuckooInfo;
pub use crate::cuckoo::table::CuckooTable;
pub use crate::engine::config::{
    CuckooParams, Dimensions, FilterConfig, LayoutId, MAX_CAPACITY, MAX_EXPANSION, MIN_FP_RATE,
    ValkeyParams, validate_capacity, validate_expansion, validate_fp_rate,
};
pub use crate::engine::filter::{DumpId, Engine};
pub use crate::engine::insert::InsertOptions;
pub use crate::engine::layer::{FillEstimate, OnDuplicate, SupportsRemove, Table};
pub use crate::engine::layout::{Family, LayoutDef, ValidatedConfig};
pub use crate::engine::loss_event::{LossCause, LossEvent};
pub use crate::engine::rebuild::{GenerationSize, InheritedParams, RebuildParams};
pub use crate::engine::rebuild_state::RebuildId;
pub use crate::engine::staleness::Freshness;
pub use crate::engine::stats::{LayerInfo, PendingLoad, Summary, Totals};
pub use crate::engine::window::{Clock, Expiry, Rotation};
pub use crate::storage::budget::{AllocationRequest, Budget, unlimited};
pub use crate::storage::segment::Defragmenter;

/// The background thread, which prefaults the pages of new tables and frees dropped tables.
pub mod background {
    pub use crate::storage::background::{is_freeing, pending_prefault_count, start};
}

/// The id of each layout.
pub mod layouts {
    pub use crate::bloom::layouts::blocked::BLOCKED;
    pub use crate::bloom::layouts::classic::{CLASSIC, new_classic_config};
    pub use crate::bloom::layouts::compact::COMPACT;
    pub use crate::bloom::layouts::counting::COUNTING;
    pub use crate::bloom::layouts::guava::GUAVA;
    pub use crate::bloom::layouts::redisbloom::REDISBLOOM;
    pub use crate::bloom::layouts::valkey::VALKEY;
    pub use crate::cuckoo::packed::layout::PACKED;
    pub use crate::cuckoo::redisbloom::layout::CUCKOO_REDISBLOOM;
}

/// The text parser behind [`Format::Text`].
pub mod text {
    pub use crate::batch::text::{LineCount, TextError, TextLines, find_text_error, trim};
}

/// Import and export of Guava's `BloomFilter` format.
pub mod guava {
    pub use crate::bloom::compat::guava::{export, import};
}

/// Import and export of valkey-bloom's formats.
pub mod valkey_bloom {
    pub use crate::bloom::compat::valkey_bloom::{
        ENCODING_VERSION, RdbField, read_payload, read_value, write_value,
    };
}

/// The export file format of the CLI.
pub mod export {
    pub use crate::codec::export::{FileHeader, Reader, Writer};
}
