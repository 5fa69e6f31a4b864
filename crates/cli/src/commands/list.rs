//! `list`: prints every filter, largest first, with its health. `assume-current` resets the health
//! `stale`.

use std::io::{self, BufWriter, Write};
use std::process::ExitCode;

use anyhow::{Result, ensure};
use bloomgate_client::Client;
use bloomgate_client::inventory::{ListEntry, assume_current, list_filters};
use bloomgate_input::escape_bytes;
use indicatif::{DecimalBytes, HumanCount};
use serde_json::{Value, json};

use super::session::Session;
use crate::args::ListArgs;

const UNHEALTHY_EXIT_CODE: u8 = 3;
const HEADINGS: [&str; 7] = [
    "SIZE", "ITEMS", "CAPACITY", "ERROR", "KIND", "HEALTH", "KEY",
];

type Row = [String; HEADINGS.len()];

pub fn run_list(session: &Session, args: ListArgs) -> Result<ExitCode> {
    let mut client = Client::connect_to_any_module(&session.connection, &session.hooks)?;
    let entries = list_filters(&mut client, &args.pattern)?;
    match print_entries(&entries, args.json) {
        // The exit code must report the health even in `bloomgate list | head`.
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => {}
        result => result?,
    }
    Ok(if entries.iter().all(ListEntry::is_healthy) {
        ExitCode::SUCCESS
    } else {
        ExitCode::from(UNHEALTHY_EXIT_CODE)
    })
}

pub fn run_assume_current(session: &Session, pattern: &str) -> Result<()> {
    let mut client = Client::connect(&session.connection, &session.hooks)?;
    let filter_count = assume_current(&mut client, pattern)?;
    ensure!(filter_count > 0, "no filter matches the pattern {pattern}");
    let filter_count = HumanCount(filter_count as u64);
    Ok(writeln!(
        io::stdout(),
        "Marked {filter_count} filters as current"
    )?)
}

fn print_entries(entries: &[ListEntry], as_json: bool) -> io::Result<()> {
    let mut output = BufWriter::new(io::stdout().lock());
    if as_json {
        write!(output, "[")?;
        for (index, entry) in entries.iter().enumerate() {
            let separator = if index == 0 { "" } else { "," };
            write!(output, "{separator}\n{}", convert_to_json(entry))?;
        }
        writeln!(output, "\n]")?;
    } else {
        write_row(&mut output, HEADINGS.map(str::to_owned))?;
        for entry in entries {
            write_row(&mut output, format_row(entry))?;
        }
    }
    output.flush()
}

fn format_row(entry: &ListEntry) -> Row {
    let shard_suffix = entry
        .shard_count
        .map_or_default(|count| format!("/{count}"));
    let external_suffix = if entry.is_external { "*" } else { "" };
    let health = if entry.problems.is_empty() {
        "ok".to_owned()
    } else {
        list_problem_names(entry).join(",")
    };
    [
        DecimalBytes(entry.memory_bytes).to_string(),
        HumanCount(entry.item_count).to_string(),
        HumanCount(entry.capacity).to_string(),
        json!(entry.fp_rate).to_string(),
        format!("{}{shard_suffix}{external_suffix}", entry.kind),
        health,
        escape_bytes(&entry.key),
    ]
}

fn write_row(output: &mut impl Write, row: Row) -> io::Result<()> {
    let [size, item_count, capacity, fp_rate, kind, health, key] = row;
    writeln!(
        output,
        "{size:>10}  {item_count:>13}  {capacity:>13}  {fp_rate:<7}  {kind:<11}  {health:<11}  {key}"
    )
}

fn convert_to_json(entry: &ListEntry) -> Value {
    let key = str::from_utf8(&entry.key).map_or_else(|_| escape_bytes(&entry.key), str::to_owned);
    json!({
        "key": key,
        "kind": entry.kind,
        "foreign": entry.is_external,
        "shards": entry.shard_count,
        "bytes": entry.memory_bytes,
        "items": entry.item_count,
        "capacity": entry.capacity,
        "error": entry.fp_rate,
        "current_error": entry.estimated_fp_rate,
        "problems": list_problem_names(entry),
    })
}

fn list_problem_names(entry: &ListEntry) -> Vec<&'static str> {
    entry
        .problems
        .iter()
        .map(|problem| problem.name())
        .collect()
}
