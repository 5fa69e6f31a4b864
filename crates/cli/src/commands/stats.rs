//! `stats` and `plan`: print the statistics of an existing filter, or of one that `load` would
//! create.

use std::io::{self, Write};

use anyhow::Result;
use bloomgate_client::{RemoteFilter, read_filter_file};
use bloomgate_local::{FilterSpec, KindOptions, predict_stats};
use bloomgate_protocol::combined_stats::CombinedStats;
use bloomgate_protocol::stats::StatValue;
use indicatif::{DecimalBytes, HumanCount};
use serde_json::{Map, Value, json};

use super::session::Session;
use crate::args::{PlanArgs, StatsArgs};

pub fn run_stats(session: &Session, args: StatsArgs) -> Result<()> {
    let stats = if args.local {
        read_filter_file(args.key.as_ref(), session.shard_count)?.compute_stats()
    } else {
        let (mut client, key) = session.connect_for_reading(&args.key)?;
        RemoteFilter::open_for_reading(&mut client, &key)?.read_stats()?
    };
    print_stats(stats, args.json)
}

pub fn run_plan(session: &Session, args: PlanArgs) -> Result<()> {
    let kind = KindOptions::from(args.kind);
    let spec = FilterSpec {
        kind,
        fp_rate: args.error,
        capacity: args.capacity.get(),
        ttl_seconds: None,
        is_initializing: kind.window.seconds.is_none(),
    };
    print_stats(predict_stats(&spec, session.shard_count)?, args.json)
}

fn print_stats(stats: CombinedStats, as_json: bool) -> Result<()> {
    let shards_field = stats
        .shard_count
        .map(|count| (c"shards", StatValue::Integer(count.get().into())));
    let fields = stats
        .fields
        .into_iter()
        .chain(shards_field)
        .map(|(name, value)| (name.to_string_lossy(), value));
    let mut output = io::stdout().lock();
    if as_json {
        let object: Map<_, _> = fields
            .map(|(name, value)| (name.into_owned(), convert_to_json(value)))
            .collect();
        return Ok(writeln!(output, "{}", Value::Object(object))?);
    }
    for (name, value) in fields {
        if let Some(text) = format_field(&name, value) {
            writeln!(output, "{name:<14} {text}")?;
        }
    }
    Ok(())
}

fn convert_to_json(value: StatValue) -> Value {
    match value {
        StatValue::Integer(number) => json!(number),
        StatValue::Double(number) => json!(number),
        StatValue::Boolean(flag) => json!(flag),
        StatValue::Text(text) => json!(text),
        StatValue::Null => Value::Null,
    }
}

/// Formats the value of the output line `label`. Returns `None` if the line is omitted.
fn format_field(label: &str, value: StatValue) -> Option<String> {
    use StatValue::{Boolean, Double, Integer, Null, Text};
    Some(match (label, value) {
        (_, Null)
        | ("window" | "window_bytes", Integer(0))
        | ("norenew" | "diverged" | "loader_connected" | "nocase", Boolean(false)) => return None,
        (_, Boolean(flag)) => if flag { "yes" } else { "no" }.to_owned(),
        (_, Text(text)) => text,
        ("bytes" | "window_bytes", Integer(bytes)) => {
            format!("{} ({})", HumanCount(bytes), DecimalBytes(bytes))
        }
        ("capacity" | "items" | "distinct", Integer(count)) => HumanCount(count).to_string(),
        ("fill", Double(ratio)) => format!("{:.1}%", 100.0 * ratio),
        ("current_error", Double(fp_rate)) => format!("{fp_rate:.2e}"),
        ("window", Integer(seconds)) => format!("{seconds} s"),
        (_, number) => convert_to_json(number).to_string(),
    })
}
