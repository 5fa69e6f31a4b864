//! The subcommands. Each converts its arguments, calls `bloomgate_client` and prints the result.

mod check;
mod dedupe;
mod list;
mod load;
mod manual;
mod remove;
mod session;
mod stats;
mod transfer;

use std::process::ExitCode;

use anyhow::Result;

use self::session::Session;
use crate::args::{Args, Command};

pub fn run_command(args: Args) -> Result<ExitCode> {
    let session = &Session::new(args.connection.into(), args.shard_count);
    match args.command {
        Command::Load(args) => load::run_load(session, args),
        Command::Check(args) => check::run_check(session, args),
        Command::Dedupe(args) => dedupe::run_dedupe(session, args),
        Command::Remove(args) => remove::run_remove(session, args),
        Command::Stats(args) => stats::run_stats(session, args),
        Command::List(args) => return list::run_list(session, args),
        Command::Plan(args) => stats::run_plan(session, args),
        Command::Export(args) => transfer::run_export(session, args),
        Command::Import(args) => transfer::run_import(session, args),
        Command::Copy(args) => transfer::run_copy(session, args),
        Command::AssumeCurrent { pattern } => list::run_assume_current(session, &pattern),
        Command::Delete { key } => remove::run_delete(session, &key),
        Command::Completions { shell } => manual::print_completions(shell),
        Command::Man { output_directory } => manual::write_man_pages(&output_directory),
    }?;
    Ok(ExitCode::SUCCESS)
}
