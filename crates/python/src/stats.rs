//! Converts statistics to and from Python values.

use std::num::NonZeroU16;

use bloomgate_protocol::combined_stats::CombinedStats;
use bloomgate_protocol::stats::{FilterStats, StatValue};
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict};

use crate::errors::ServerError;

/// A field's name and value in an undecoded reply.
type ReplyField<'py> = (Bound<'py, PyBytes>, Bound<'py, PyAny>);

/// Returns the fields of `STATS`, and `shards`.
pub fn convert_stats(py: Python<'_>, stats: CombinedStats) -> PyResult<Bound<'_, PyDict>> {
    let fields = PyDict::new(py);
    for (name, value) in stats.fields {
        match value {
            StatValue::Integer(integer) => fields.set_item(name, integer),
            StatValue::Double(double) => fields.set_item(name, double),
            StatValue::Boolean(flag) => fields.set_item(name, flag),
            StatValue::Text(text) => fields.set_item(name, text),
            StatValue::Null => fields.set_item(name, py.None()),
        }?;
    }
    fields.set_item("shards", stats.shard_count)?;
    Ok(fields)
}

/// Combines the `STATS` replies of all shards of a filter.
#[pyfunction]
pub fn combine_stats<'py>(
    py: Python<'py>,
    replies: Vec<Vec<ReplyField<'py>>>,
    is_sharded: bool,
) -> PyResult<Bound<'py, PyDict>> {
    let shards: Vec<_> = replies
        .iter()
        .map(|reply| decode_reply(reply))
        .collect::<PyResult<_>>()?;
    let shard_count = NonZeroU16::new(shards.len() as u16).filter(|_| is_sharded);
    convert_stats(py, CombinedStats::from_shards(&shards, shard_count))
}

fn decode_reply(reply: &[ReplyField]) -> PyResult<FilterStats> {
    let decode_text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    let fields = reply.iter().map(|(name, value)| {
        // A RESP3 boolean is an integer in Python, as it is in RESP2.
        let value = (value.extract().map(StatValue::Integer).ok())
            .or_else(|| value.extract().map(StatValue::Double).ok())
            .or_else(|| value.extract().map(decode_text).map(StatValue::Text).ok());
        (
            decode_text(name.as_bytes()),
            value.unwrap_or(StatValue::Null),
        )
    });
    FilterStats::from_fields(fields).map_err(|error| ServerError::new_err(error.to_string()))
}
