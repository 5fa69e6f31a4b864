//! `export`, `import` and `copy`.

use std::io::{self, Write};

use anyhow::{Context, Result, ensure};
use bloomgate_client::transfer::{
    CopyOptions, ImportOptions, copy_filters, export_filter, import_filter,
};
use bloomgate_client::{Client, ConnectionOptions, Module, RemoteFilter};
use indicatif::HumanCount;

use super::session::Session;
use crate::args::{CopyArgs, ExportArgs, ImportArgs};
use crate::reporter::print_message;

pub fn run_export(session: &Session, args: ExportArgs) -> Result<()> {
    let (mut client, key) = session.connect_for_reading(&args.key)?;
    let mut filter = RemoteFilter::open_for_reading(&mut client, &key)?;
    export_filter(&mut filter, &args.file, args.force)
        .with_context(|| format!("cannot export to {}", args.file.display()))
}

pub fn run_import(session: &Session, args: ImportArgs) -> Result<()> {
    let mut client = Client::connect(&session.connection, &session.hooks)?;
    let options = ImportOptions {
        expected_shard_count: session.shard_count,
        overwrite: args.force,
        assumes_current: args.assume_current,
    };
    let is_stale = import_filter(&mut client, &args.key, &args.file, options)
        .with_context(|| format!("cannot import {}", args.file.display()))?;
    if is_stale {
        print_message(&format!(
            "{} is stale, because items may have been added since the file was written; reload \
             it, or run `bloomgate assume-current` if the file has every item",
            args.key
        ));
    }
    Ok(())
}

pub fn run_copy(session: &Session, args: CopyArgs) -> Result<()> {
    let options = CopyOptions {
        source: session.connection.clone(),
        target: ConnectionOptions {
            url: args.to,
            ..session.connection.clone()
        },
        pattern: args.pattern,
        external_module: (args.as_redisbloom.then_some(Module::RedisBloom))
            .or(args.as_valkey_bloom.then_some(Module::ValkeyBloom)),
        overwrite: args.force,
    };
    let report = copy_filters(&options, &session.hooks)?;
    let (module_name, prefixes) = match options.external_module {
        Some(module) => (module.name(), "BF and CF"),
        None => ("Bloomgate", "GBF and GCF"),
    };
    let summary = if report.converted_count == 0 {
        format!("Copied {} filters", HumanCount(report.copied_count))
    } else {
        format!(
            "Handed {} filters to {module_name}; only the {prefixes} commands find their items now",
            HumanCount(report.converted_count)
        )
    };
    writeln!(io::stdout(), "{summary}")?;
    ensure!(
        report.rejected_count == 0,
        "of the matching keys, {} could not be copied",
        HumanCount(report.rejected_count)
    );
    Ok(())
}
