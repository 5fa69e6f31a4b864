//! `load`: loads the input into a key or a file, and prints a summary.

use std::io::{self, IsTerminal, Write};
use std::time::{Duration, Instant};

use anyhow::Result;
use bloomgate_client::load::{
    LoadOptions, LoadReport, load_file, load_key, wait_until_reload_is_due,
};
use bloomgate_input::{Batch, Input, Operation, ReadOptions, quote_truncated};
use indicatif::{DecimalBytes, HumanCount};
use unicode_normalization::is_nfc;

use super::session::Session;
use crate::args::LoadArgs;
use crate::reporter::print_message;

/// The number of items that are checked for an unusual representation.
const SAMPLE_ITEM_COUNT: usize = 1_000;
/// The default of `--promotion-delay`.
const DEFAULT_PROMOTION_DELAY: Duration = Duration::from_mins(1);

pub fn run_load(session: &Session, args: LoadArgs) -> Result<()> {
    let options = LoadOptions {
        size: args.size.into(),
        kind: args.kind.into(),
        replace: args.replace,
        allowed_risks: args.allow.into_iter().map(Into::into).collect(),
        promotion_delay: match args.promotion_delay {
            None if args.if_stale => DEFAULT_PROMOTION_DELAY,
            delay => delay.unwrap_or_default(),
        },
    };
    let mut connection = (!args.local)
        .then(|| session.connect_for_writing(&args.key))
        .transpose()?;
    if args.if_stale
        && let Some((client, key)) = &mut connection
        && !wait_until_reload_is_due(client, key, options.promotion_delay)?
    {
        return Ok(());
    }
    let started_at = Instant::now();
    let read_options = ReadOptions::from(args.input);
    let input = match &args.from_command {
        Some(command) => Input::from_command(command, &read_options),
        None => Input::open(&read_options, Operation::Load)?,
    };
    let report = match connection {
        Some((mut client, key)) => load_key(&mut client, &key, &input, &options)?,
        None => load_file(
            args.key.as_ref(),
            session.shard_count,
            &input,
            &options,
            &session.hooks,
        )?,
    };
    print_summary(&args.key, &report, started_at.elapsed())
}

fn print_summary(name: &str, report: &LoadReport, duration: Duration) -> Result<()> {
    let (pass, totals) = (&report.pass, &report.filter_stats.totals);
    let mut output = io::stdout();
    let new_count_text = if pass.is_new_count_unknown {
        String::new()
    } else {
        format!(" ({} new)", HumanCount(pass.new_item_count))
    };
    writeln!(
        output,
        "Loaded {} items{new_count_text} into {name} in {:.1} s; it takes {} at an error rate of {}",
        HumanCount(pass.counts.total),
        duration.as_secs_f64(),
        DecimalBytes(totals.memory_bytes),
        totals.fp_rate,
    )?;
    if pass.skipped_rule_count > 0 {
        print_message(&format!(
            "skipped {} rules that name no host",
            HumanCount(pass.skipped_rule_count)
        ));
    }
    if totals.is_stale && !totals.has_window() {
        print_message(&format!(
            "{name} is stale, so a negative result is an error until a reload with --replace \
             that starts after the crash or failover"
        ));
    }
    if let Some(batch) = &pass.first_batch {
        if output.is_terminal()
            && let Some(first_item) = batch.items().next()
        {
            writeln!(output, "The first item is {}", quote_truncated(first_item))?;
        }
        warn_about_representation(batch);
    }
    Ok(())
}

/// Warns about items that applications probably query with different bytes.
fn warn_about_representation(batch: &Batch) {
    let sample_items = || batch.items().take(SAMPLE_ITEM_COUNT);
    let is_integral_float = |item: &[u8]| {
        let digits = item.strip_suffix(b".0").unwrap_or_default();
        !digits.is_empty() && digits.iter().all(u8::is_ascii_digit)
    };
    if let Some(first_item) = sample_items().next()
        && sample_items().all(is_integral_float)
    {
        print_message(&format!(
            "the items are integers with a decimal point, such as {}, and match only queries in \
             that form",
            quote_truncated(first_item)
        ));
    }
    let is_decomposed = |item: &&[u8]| str::from_utf8(item).is_ok_and(|text| !is_nfc(text));
    if let Some(item) = sample_items().find(is_decomposed) {
        print_message(&format!(
            "{} has combining characters (Unicode's NFD), and matches only queries in that form",
            quote_truncated(item)
        ));
    }
}
