//! `check`: prints the records whose item may be present, or those whose item is absent.

use std::io::{self, Write};
use std::sync::{Arc, mpsc};
use std::thread;

use anyhow::{Result, anyhow};
use bloomgate_client::{RemoteFilter, read_filter_file};
use bloomgate_input::{
    Batch, Input, ItemlessRecords, MAX_PIPELINED_BATCHES, NoProgress, Operation,
};
use bloomgate_protocol::payload::is_bit_set;
use bloomgate_protocol::shards::Routing;

use super::session::Session;
use crate::args::CheckArgs;

/// One bitmap of the items that may be present, for each shard payload of each batch.
type Bitmaps = Vec<Vec<u8>>;

pub fn run_check(session: &Session, args: CheckArgs) -> Result<()> {
    if args.local {
        let filter = read_filter_file(args.key.as_ref(), session.shard_count)?;
        query_and_print(args, filter.get_routing(), |batches| {
            let payloads = batches.iter().flat_map(Batch::shard_payloads);
            payloads
                .map(|(shard_index, payload)| {
                    let results = filter.get_shard(shard_index).query_payload(payload)?;
                    Ok(results.bitmap().to_owned())
                })
                .collect()
        })
    } else {
        let (mut client, key) = session.connect_for_reading(&args.key)?;
        let mut filter = RemoteFilter::open_for_reading(&mut client, &key)?;
        query_and_print(args, filter.read_routing()?, |batches| {
            filter.query_batches(batches)
        })
    }
}

fn query_and_print(
    args: CheckArgs,
    routing: Routing,
    mut query_batches: impl FnMut(&[Batch]) -> Result<Bitmaps>,
) -> Result<()> {
    let prints_absent = args.absent;
    let input = Input::open(&args.input.into(), Operation::Check)?;
    // A thread prints the results while the next batches are queried.
    let (sender, receiver) = mpsc::sync_channel(0);
    let printer = thread::spawn(move || {
        receiver.iter().try_for_each(|(batches, bitmaps)| {
            print_records(batches, bitmaps, routing.shard_count, prints_absent)
        })
    });
    let query_and_send = move |batches: Vec<Batch>| {
        let bitmaps = query_batches(&batches)?;
        sender
            .send((batches, bitmaps))
            .map_err(|_| anyhow!("the output thread has stopped"))
    };
    let progress = Arc::new(NoProgress);
    let query_result = input.read_batches(routing, MAX_PIPELINED_BATCHES, progress, query_and_send);
    printer
        .join()
        .map_err(|_| anyhow!("the output thread panicked"))??;
    query_result
}

fn print_records(
    batches: Vec<Batch>,
    bitmaps: Bitmaps,
    shard_count: usize,
    prints_absent: bool,
) -> io::Result<()> {
    let itemless_records = if prints_absent {
        ItemlessRecords::Include
    } else {
        ItemlessRecords::Exclude
    };
    let mut bitmaps = bitmaps.iter();
    for batch in batches {
        let mut shard_bitmaps = vec![&[][..]; shard_count];
        for ((shard_index, _), bitmap) in batch.shard_payloads().zip(&mut bitmaps) {
            shard_bitmaps[shard_index] = bitmap;
        }
        let records = batch.select_records(itemless_records, |shard_index, item_index| {
            is_bit_set(shard_bitmaps[shard_index], item_index) != prints_absent
        });
        // Standard output is line-buffered, so these writes are flushed immediately.
        io::stdout().write_all(&batch.header)?;
        io::stdout().write_all(&records)?;
    }
    Ok(())
}
