//! `dedupe`: prints the records whose item is new.

mod pending_output;

use std::sync::{Arc, mpsc};
use std::thread;

use anyhow::{Result, anyhow, ensure};
use bloomgate_client::{Deduplicator, Hooks};
use bloomgate_input::{Batch, Input, NoProgress, Operation};

use self::pending_output::PendingOutput;
use super::session::Session;
use crate::args::DedupeArgs;
use crate::signals::install_signal_handlers;

/// The maximum number of batches in one critical section. Inserting and printing overlap within a
/// section, and both finish at its end.
const MAX_BATCHES_PER_SECTION: usize = 16;

pub fn run_dedupe(session: &Session, args: DedupeArgs) -> Result<()> {
    let (mut client, key) = session.connect_for_writing(&args.key)?;
    let input = Input::open(&args.input.into(), Operation::Dedupe)?;
    let mut deduplicator = Deduplicator::open(
        &mut client,
        &key,
        &input,
        args.size.into(),
        args.window_args.into(),
        args.ignore_case,
    )?;
    install_signal_handlers()?;
    let (output, hooks) = (PendingOutput::new()?, &session.hooks);
    let (routing, progress) = (deduplicator.read_routing()?, Arc::new(NoProgress));
    input.read_batches(routing, MAX_BATCHES_PER_SECTION, progress, |batches| {
        let output_to_save = output.clone();
        hooks.run_critical_section(
            move || output_to_save.save_to_file(),
            || dedupe_batches(&mut deduplicator, batches, &output, hooks),
        )
    })
}

/// Inserts each batch while a thread prints the new records of the previous one. Records that may
/// have been inserted but were not printed are saved to a file.
fn dedupe_batches(
    deduplicator: &mut Deduplicator,
    batches: Vec<Batch>,
    output: &PendingOutput,
    hooks: &Hooks,
) -> Result<()> {
    let result = thread::scope(|scope| {
        // The channel has no buffer, so at most two batches are ever pending.
        let (sender, receiver) = mpsc::sync_channel(0);
        let printer =
            scope.spawn(move || receiver.iter().try_for_each(|()| output.print_next_batch()));
        let insert_result = batches.into_iter().try_for_each(|batch| {
            hooks.ensure_not_cancelled()?;
            let batch = Arc::new(batch);
            output.mark_in_flight(&batch);
            let result = deduplicator.insert_batch(&batch);
            output.acknowledge_batch(batch, result.new_item_bitmaps, result.unacknowledged_shard);
            // The batch is printed after an error too, because an inserted item is never new again.
            let is_printer_running = sender.send(()).is_ok();
            if let Some(error) = result.error {
                return Err(error);
            }
            ensure!(is_printer_running, "the output thread has stopped");
            Ok(())
        });
        drop(sender);
        let print_result = printer
            .join()
            .map_err(|_| anyhow!("the output thread panicked"))?;
        print_result.and(insert_result)
    });
    output.save_to_file();
    result
}
