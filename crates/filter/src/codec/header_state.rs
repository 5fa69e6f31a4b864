//! The part of a header that differs between format versions, and so determines the version.
//!
//! ```text
//! format 1: nothing
//! format 2: u8 flags
//! format 3: u16 flags | if the filter is stale, u64 event: Unix time in ms << 8 | cause
//! ```

use std::fmt;

use bytes::{Buf, BufMut};

use super::frame::FormatVersion;
use super::table_codec::TableCodec;
use crate::engine::filter::Engine;
use crate::engine::loss_event::LossEvent;
use crate::error::{Result, ensure_valid_data};

pub mod flag {
    pub const NO_REFRESH: u16 = 1;
    pub const INITIALIZING: u16 = 1 << 1;
    pub const CLEAN: u16 = 1 << 2;
    pub const DELTA_GENERATION: u16 = 1 << 3;
    pub const STARTED_DIRTY: u16 = 1 << 4;
    /// This flag and the following ones need format 3.
    pub const DIVERGED: u16 = 1 << 5;
    pub const TRACKED: u16 = 1 << 6;
    pub const STALE: u16 = 1 << 7;
    pub const REBUILD_AFTER_EVENT: u16 = 1 << 8;
    pub const IGNORES_CASE: u16 = 1 << 9;
}

#[derive(Clone, Copy, PartialEq)]
pub struct HeaderState {
    pub version: FormatVersion,
    flags: u16,
    pub stale_event: Option<LossEvent>,
}

impl HeaderState {
    /// Returns the state that `filter` would have if it were marked with `unapplied_event`. The
    /// version is the lowest that can represent it, so that as many releases as possible read it.
    pub fn from_filter<F: TableCodec>(
        filter: &Engine<F>,
        unapplied_event: Option<LossEvent>,
    ) -> Self {
        let stale_event = unapplied_event
            .map(|event| filter.align_event(event))
            .or(filter.stale_event());
        let window = filter.window_state();
        let flags = [
            (
                flag::NO_REFRESH,
                window.is_some_and(|window| window.no_refresh),
            ),
            (flag::INITIALIZING, filter.is_initializing()),
            (flag::CLEAN, filter.is_marked_clean()),
            (flag::DELTA_GENERATION, filter.has_delta_generation()),
            (flag::STARTED_DIRTY, filter.started_dirty()),
            (flag::DIVERGED, filter.is_diverged()),
            (flag::IGNORES_CASE, filter.ignores_case()),
            (flag::TRACKED, filter.is_marked_tracked()),
            (flag::STALE, stale_event.is_some()),
            (
                flag::REBUILD_AFTER_EVENT,
                filter.is_rebuild_after_event() && unapplied_event.is_none(),
            ),
        ];
        let flags = flags
            .into_iter()
            .map(|(flag, is_set)| flag * u16::from(is_set))
            .sum();
        Self {
            version: choose_version(filter, flags),
            flags,
            stale_event,
        }
    }

    pub fn has_flag(self, flag: u16) -> bool {
        self.flags & flag != 0
    }

    pub fn encode(self, output: &mut Vec<u8>) {
        match self.version {
            FormatVersion::V1 => {}
            FormatVersion::V2 => output.put_u8(self.flags as u8),
            FormatVersion::V3 => output.put_u16_le(self.flags),
        }
        if let Some(event) = self.stale_event {
            output.put_u64_le(event.to_bits());
        }
    }

    pub fn decode(version: FormatVersion, body: &mut &[u8]) -> Result<Self> {
        let flags = match version {
            FormatVersion::V1 => 0,
            FormatVersion::V2 => body.try_get_u8()?.into(),
            FormatVersion::V3 => body.try_get_u16_le()?,
        };
        let mut stale_event = None;
        if version == FormatVersion::V3 && flags & flag::STALE != 0 {
            let bits = body.try_get_u64_le()?;
            stale_event = LossEvent::from_bits(bits);
            ensure_valid_data!(
                stale_event.is_some(),
                "the loss event has cause={}; expected 1 to 3",
                bits as u8
            )?;
        }
        Ok(Self {
            version,
            flags,
            stale_event,
        })
    }
}

impl fmt::Display for HeaderState {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let (flags, version) = (self.flags, self.version as u8);
        write!(formatter, "flags={flags:#04x} in format {version}")
    }
}

fn choose_version<F: TableCodec>(filter: &Engine<F>, flags: u16) -> FormatVersion {
    let is_multiset_with_mode = F::IS_MULTISET && filter.mode().is_some();
    let has_ribbon_layer = filter
        .generations()
        .any(|generation| generation.layout().has_ribbon_layer);
    let has_valkey_layout = filter
        .layers()
        .any(|layer| layer.table.valkey_params().is_some());
    if flags >= flag::DIVERGED || has_valkey_layout {
        FormatVersion::V3
    } else if flags != 0 || is_multiset_with_mode || has_ribbon_layer || !F::IS_IN_FORMAT_1 {
        FormatVersion::V2
    } else {
        FormatVersion::V1
    }
}
