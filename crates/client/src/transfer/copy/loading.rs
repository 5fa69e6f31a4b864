//! Loads a source key's dump into a staging key, in the form that the target's module reads.

use std::mem;

use anyhow::{Result, ensure};
use bloomgate_filter::embed::{BloomTable, ChunkDecoder, Family, Value, layouts, unlimited};

use crate::connection::Client;
use crate::error::ClientError;
use crate::external::valkey_bloom;
use crate::family::{KeyType, Module};
use crate::transfer::dump::{DumpHeader, DumpSource, is_redisbloom_layout};
use crate::transfer::staging::StagingKey;

/// Creates `staging` on `target` as a copy of `source`, and returns the header of the dump.
pub fn load_staging_key(
    source: &mut DumpSource,
    target: &mut Client,
    staging: &StagingKey,
) -> Result<DumpHeader> {
    if staging.key_type.module == Module::ValkeyBloom {
        return restore_for_valkey_bloom(source, target, staging);
    }
    let mut is_header = true;
    source.read_all_chunks(|cursor, chunk| {
        target.hooks.ensure_not_cancelled()?;
        if mem::take(&mut is_header) {
            ensure_compatible_layout(staging.key_type, cursor)?;
        }
        staging.load_chunk(target, cursor, chunk)
    })
}

fn restore_for_valkey_bloom(
    source: &mut DumpSource,
    target: &mut Client,
    staging: &StagingKey,
) -> Result<DumpHeader> {
    let layout_name = BloomTable::layout(layouts::VALKEY).map(|layout| layout.name);
    let mut value: Option<Value<BloomTable>> = None;
    let header = source.read_all_chunks(|cursor, chunk| {
        target.hooks.ensure_not_cancelled()?;
        if let Some(value) = &mut value {
            return Ok(value.load_chunk(cursor, chunk)?);
        }
        let decoder = ChunkDecoder::new(cursor, chunk, &unlimited)
            .ok()
            .filter(|decoder| Some(decoder.summary(0).layout) == layout_name)
            .ok_or_else(|| build_layout_error(Module::ValkeyBloom))?;
        value = Some(Value::Loading(Box::new(decoder)));
        Ok(())
    })?;
    let value = value.ok_or_else(ClientError::new_filter_not_found)?;
    staging.restore_payload(target, &valkey_bloom::encode_filter(value.ready()?)?)?;
    Ok(header)
}

/// Fails if a dump whose header has `header_cursor` cannot be loaded as `target_type`.
pub fn ensure_compatible_layout(target_type: KeyType, header_cursor: u64) -> Result<()> {
    ensure!(
        is_redisbloom_layout(target_type.family, header_cursor) || !target_type.is_external(),
        build_layout_error(target_type.module)
    );
    Ok(())
}

fn build_layout_error(module: Module) -> ClientError {
    let name = module.name();
    ClientError::from_rejection(format!(
        "{name} can read only its own layout; add the items to a new {name} filter"
    ))
}
