//! Decodes `STATS` replies, and holds those of a filter's shards.

use anyhow::Result;
use bloomgate_protocol::family::Family;
use bloomgate_protocol::shards::Routing;
use bloomgate_protocol::stats::{FilterStats, StatValue};
use redis::{Value, from_redis_value};

/// Decodes a `STATS` reply.
pub fn decode_stats(reply: Value) -> Result<FilterStats> {
    let mut fields = Vec::new();
    for (name, value) in from_redis_value::<Vec<(String, Value)>>(reply)? {
        let value = match value {
            Value::Nil => StatValue::Null,
            Value::Int(number) => StatValue::Integer(number as u64),
            text => StatValue::Text(from_redis_value(text)?),
        };
        fields.push((name, value));
    }
    Ok(FilterStats::from_fields(fields)?)
}

/// A filter's family and per-shard statistics at one time.
#[derive(Clone, Debug)]
pub struct FilterState {
    pub family: Family,
    /// Indexed by shard. An unsharded filter has one element.
    pub shards: Vec<FilterStats>,
}

impl FilterState {
    /// Returns true if the initial load of any shard is unfinished.
    pub fn is_initializing(&self) -> bool {
        self.shards.iter().any(|stats| stats.is_initializing)
    }

    /// Returns true if the initial load or a rebuild of any shard is unfinished.
    pub fn is_load_in_progress(&self) -> bool {
        self.shards.iter().any(FilterStats::is_load_in_progress)
    }

    pub fn get_routing(&self) -> Routing {
        Routing {
            shard_count: self.shards.len(),
            ignores_case: self.shards.iter().any(|stats| stats.ignores_case),
        }
    }

    /// Returns true if any shard has a sliding window.
    pub fn has_window(&self) -> bool {
        self.shards.iter().any(FilterStats::has_window)
    }
}
