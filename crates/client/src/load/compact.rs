//! Builds compact (ribbon) filters from an input, in this process.

use std::env;

use anyhow::Result;
use bloomgate_filter::ListBuilder;
use bloomgate_filter::embed::{BloomTable, Engine};
use bloomgate_input::{Batch, Input, MAX_PIPELINED_BATCHES};
use bloomgate_local::generate_seed;
use bloomgate_protocol::shards::Routing;

use super::report::PassStats;
use crate::hooks::{Hooks, Phase};

/// The memory for collecting the item hashes of all shards. The excess goes to temporary files.
const COLLECTION_MEMORY_BYTES: usize = 64 << 20;

/// Reads `input`, and returns one compact filter for each shard of `routing`.
pub fn build_compact_shards(
    input: &Input,
    fp_rate: f64,
    routing: Routing,
    hooks: &Hooks,
) -> Result<(Vec<Engine<BloomTable>>, PassStats)> {
    let mut pass = PassStats::default();
    let memory_bytes = COLLECTION_MEMORY_BYTES / routing.shard_count;
    let create_builder = |_| {
        let builder =
            ListBuilder::with_room(fp_rate, generate_seed(), memory_bytes, env::temp_dir())?;
        if routing.ignores_case {
            builder.ignore_case()
        } else {
            Ok(builder)
        }
    };
    let mut builders: Vec<ListBuilder> = (0..routing.shard_count)
        .map(create_builder)
        .collect::<Result<_, _>>()?;
    let progress = hooks.start_pass(Phase::Reading, input);
    input.read_batches(routing, MAX_PIPELINED_BATCHES, progress, |batches| {
        for (shard_index, payload) in batches.iter().flat_map(Batch::shard_payloads) {
            builders[shard_index].insert_all(payload.items())?;
        }
        pass.record_batches(batches);
        Ok(())
    })?;
    input.ensure_unchanged()?;

    let progress = hooks.reporter.start_phase(Phase::Building, None);
    let build_result: Result<Vec<_>, _> = builders
        .into_iter()
        .map(ListBuilder::build_engine)
        .collect();
    progress.finish();
    let engines = build_result?;
    for engine in &engines {
        pass.new_item_count += engine.summary(0).item_count;
    }
    Ok((engines, pass))
}
