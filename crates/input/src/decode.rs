//! Converts a source's bytes to UTF-8 text: decompression, then character decoding.

use std::io::{BufRead, BufReader, Read};

use anyhow::{Result, bail, ensure};
use bloomgate_filter::embed::text::find_text_error;
use encoding_rs::{Encoding, UTF_8};

use crate::block::BLOCK_BYTES;
use crate::options::{ReadOptions, TextEncoding};
use crate::transcode::Transcoder;

/// The file extensions that [`decompress`] supports.
const COMPRESSION_EXTENSIONS: [&str; 4] = ["gz", "zst", "xz", "bz2"];
/// The window of `zstd --long=31`, the largest that the format allows. The decoder commits only as
/// much of it as the data fills.
const MAX_ZSTD_WINDOW_LOG: u32 = 31;
const PARQUET_MAGIC: &[u8] = b"PAR1";

/// Wraps `stream` in the decompressor that the extension of `file_name` selects, if any. Also
/// returns `file_name` without that extension.
pub fn decompress(
    stream: impl Read + 'static,
    file_name: String,
) -> Result<(Box<dyn Read>, String)> {
    let stream = BufReader::with_capacity(BLOCK_BYTES, stream);
    let (stem, extension) = file_name.rsplit_once('.').unwrap_or_default();
    let decompressor: Box<dyn Read> = match extension {
        "gz" => Box::new(flate2::bufread::MultiGzDecoder::new(stream)),
        "zst" => {
            let mut decoder = zstd::Decoder::with_buffer(stream)?;
            decoder.window_log_max(MAX_ZSTD_WINDOW_LOG)?;
            Box::new(decoder)
        }
        "xz" => Box::new(liblzma::bufread::XzDecoder::new_multi_decoder(stream)),
        "bz2" => Box::new(bzip2::bufread::MultiBzDecoder::new(stream)),
        _ => return Ok((Box::new(stream), file_name)),
    };
    Ok((decompressor, stem.to_owned()))
}

/// Decodes `stream` from the encoding of its byte-order mark (BOM), or else `options.encoding`, and
/// strips the BOM. With `options.is_exact`, a BOM is data unless a non-UTF-8 encoding is specified.
/// Also returns that encoding, unless it is UTF-8.
pub fn decode_to_utf8(
    stream: Box<dyn Read>,
    options: &ReadOptions,
) -> Result<(Box<dyn Read>, Option<TextEncoding>)> {
    let mut stream = BufReader::with_capacity(BLOCK_BYTES, stream);
    let prefix = stream.fill_buf()?;
    reject_binary_formats(prefix)?;
    let mut encoding = options.non_utf8_encoding();
    if let Some((bom_encoding, bom_len)) = Encoding::for_bom(prefix)
        && (!options.is_exact || encoding.is_some())
    {
        stream.consume(bom_len);
        encoding = (bom_encoding != UTF_8).then_some(TextEncoding::Standard(bom_encoding));
    }
    let text: Box<dyn Read> = match encoding {
        Some(TextEncoding::Standard(encoding)) => Box::new(Transcoder::new(stream, encoding)),
        Some(TextEncoding::Ascii) | None => Box::new(stream),
    };
    Ok((text, encoding))
}

/// Fails if `prefix` is the start of compressed data, an archive or an office document.
fn reject_binary_formats(prefix: &[u8]) -> Result<()> {
    ensure!(
        !prefix.starts_with(PARQUET_MAGIC) || find_text_error(prefix).is_none(),
        "the input is a Parquet file; export the column as CSV or text"
    );
    use infer::MatcherType::{Archive, Doc};
    let file_type =
        infer::get(prefix).filter(|file_type| matches!(file_type.matcher_type(), Archive | Doc));
    // Valid text is accepted even if it starts with a magic number, such as bzip2's `BZh`.
    let Some(file_type) = file_type.filter(|_| find_text_error(prefix).is_some()) else {
        return Ok(());
    };
    match file_type.extension() {
        extension if COMPRESSION_EXTENSIONS.contains(&extension) => bail!(
            "the input is compressed ({}); decompress it first, or pass a file whose name ends in .{extension}",
            file_type.mime_type()
        ),
        extension if file_type.matcher_type() == Doc => {
            bail!("the input is a document (.{extension}); save it as CSV or text")
        }
        extension => bail!("the input is a .{extension} file, not text; extract the items first"),
    }
}
