//! Compatibility with valkey-bloom: its replication stream and AOF, `BF.LOAD` and its settings.

pub mod commands;
mod creation;
pub mod settings;
