//! Runs the `bloomgate` CLI, and generates its input files of email addresses.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::Path;
use std::process::Command;

use bloomgate_harness::{Server, module_path};

pub const CSV_HEADER: &str = "id,name,mail,joined\n";

/// The format of a generated file. Each record has one email address.
#[derive(Clone, Copy)]
pub enum FileFormat {
    Lines,
    /// The address is in the column `mail`. Every fourth row has a quoted field.
    Csv,
    /// Like `Csv`, with every field quoted.
    QuotedCsv,
    /// The address is in the field `user.mail`.
    JsonLines,
}

/// Writes `record_count` records with distinct addresses to `path`, and syncs the file.
pub fn generate_input_file(path: &Path, format: FileFormat, record_count: u64) {
    write_records(path, format, record_count)
        .unwrap_or_else(|error| panic!("cannot write {}: {error}", path.display()));
}

fn write_records(path: &Path, format: FileFormat, record_count: u64) -> io::Result<()> {
    const CSV_NAMES: [&str; 4] = ["Ada Lovelace", "Bob", "Grace Hopper", "\"Turing, Alan\""];
    let mut writer = BufWriter::new(File::create(path)?);
    if matches!(format, FileFormat::Csv | FileFormat::QuotedCsv) {
        writer.write_all(CSV_HEADER.as_bytes())?;
    }
    for id in 0..record_count {
        let address = format!("user{id}@mail{}.example", id % 997);
        match format {
            FileFormat::Lines => writeln!(writer, "{address}"),
            FileFormat::Csv => {
                let name = CSV_NAMES[id as usize % CSV_NAMES.len()];
                writeln!(writer, "{id},{name},{address},2026-01-02")
            }
            FileFormat::QuotedCsv => {
                writeln!(writer, r#""{id}","Ada Lovelace","{address}","2026-01-02""#)
            }
            FileFormat::JsonLines => writeln!(
                writer,
                r#"{{"id":{id},"user":{{"name":"Ada Lovelace","mail":"{address}"}},"active":true}}"#
            ),
        }?;
    }
    writer.into_inner()?.sync_all()
}

/// Returns the command that runs the CLI against `server`, with the whitespace-separated `args`.
pub fn build_cli_command(server: &Server, args: &str) -> Command {
    build_release_cli_command(module_path(), server, args)
}

/// Like [`build_cli_command`], for the CLI in the directory of the module at `module_path`.
pub fn build_release_cli_command(module_path: &Path, server: &Server, args: &str) -> Command {
    let mut command = Command::new(module_path.with_file_name("bloomgate"));
    command
        .args(args.split_whitespace())
        .env("REDIS_URL", server.url());
    command
}
