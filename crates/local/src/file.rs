//! Opens and writes filter files. `bloomgate_filter` defines their format.

use std::fs::{File, Permissions};
use std::io::{BufReader, BufWriter, Read, Write};
use std::num::NonZeroU16;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use bloomgate_filter::embed::export::{FileHeader, Reader, Writer};
use bloomgate_protocol::family::Family;
use tempfile::NamedTempFile;

/// The mode of a new file, before the umask is applied.
const DEFAULT_FILE_MODE: u32 = 0o666;

pub type FileReader = Reader<BufReader<File>>;
pub type FileWriter<'a, 'b> = Writer<&'a mut BufWriter<&'b File>>;

/// The content of a filter file's header.
#[derive(Clone, Copy)]
pub struct FileMetadata {
    pub family: Family,
    /// `None` if the filter is unsharded.
    pub shard_count: Option<NonZeroU16>,
}

/// Opens the file at `path`, and reads its header.
pub fn open_filter_file(path: &Path) -> Result<(FileReader, FileMetadata)> {
    let (reader, header) = Reader::new(BufReader::new(File::open(path)?))?;
    let family = Family::ALL
        .into_iter()
        .find(|family| family.type_id() == header.type_id)
        .with_context(|| {
            format!(
                "the file is damaged, or from a later release: its filter type {} is unknown",
                header.type_id
            )
        })?;
    let shard_count = header.shard_count;
    Ok((
        reader,
        FileMetadata {
            family,
            shard_count,
        },
    ))
}

/// Validates the end of the file, after its last shard was read.
pub fn finish_reading(reader: FileReader) -> Result<()> {
    ensure!(
        reader.finish()?.read(&mut [0])? == 0,
        "the file is damaged: it has data after the end of the filter"
    );
    Ok(())
}

/// Writes a whole filter to `file`, and syncs it. `write_shards` must write every shard.
pub fn write_contents(
    file: &File,
    metadata: FileMetadata,
    write_shards: impl FnOnce(&mut FileWriter) -> Result<()>,
) -> Result<()> {
    let mut output = BufWriter::new(file);
    let header = FileHeader {
        type_id: metadata.family.type_id(),
        shard_count: metadata.shard_count,
    };
    let mut writer = Writer::new(&mut output, header)?;
    write_shards(&mut writer)?;
    writer.finish()?;
    output.flush()?;
    Ok(file.sync_all()?)
}

/// Creates a temporary file in the directory of `path`, with the mode of the file at `path` if
/// there is one.
pub fn create_temporary_file(path: &Path) -> Result<NamedTempFile> {
    let existing_mode = path.metadata().ok().map(|metadata| metadata.permissions());
    let default_mode = Permissions::from_mode(DEFAULT_FILE_MODE);
    let file = tempfile::Builder::new()
        .permissions(existing_mode.clone().unwrap_or(default_mode))
        .tempfile_in(path.parent().unwrap_or(path))?;
    if let Some(mode) = existing_mode {
        // The umask may have cleared some bits of `mode` at creation.
        file.as_file().set_permissions(mode)?;
    }
    Ok(file)
}
