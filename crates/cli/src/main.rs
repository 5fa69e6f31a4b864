//! The `bloomgate` CLI: arguments, output and signals. `bloomgate_client` implements the commands.

mod allocator;
mod args;
mod commands;
mod reporter;
mod signals;

use std::io;
use std::process::ExitCode;

use clap::Parser;

fn main() -> ExitCode {
    allocator::retain_freed_memory();
    match commands::run_command(args::Args::parse()) {
        Ok(exit_code) => exit_code,
        // The reader of standard output has exited, as in `bloomgate check ... | head`.
        Err(error)
            if error.downcast_ref().map(io::Error::kind) == Some(io::ErrorKind::BrokenPipe) =>
        {
            ExitCode::SUCCESS
        }
        Err(error) => {
            reporter::print_message(&format!("{error:#}"));
            ExitCode::FAILURE
        }
    }
}
