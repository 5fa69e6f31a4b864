//! Reads items from files, streams and shell commands, in constant memory. This crate prints
//! nothing.
//!
//! [`Input`] is the entry point. It opens each source, decompresses it and decodes it to UTF-8. A
//! [`BlockReader`] passes that text to the parser of its [`Format`], which writes the items to an
//! [`ItemSink`] such as a [`Batch`].

mod batch;
mod block;
mod composite;
mod decode;
mod distinct;
mod error;
mod file_identity;
mod formats;
mod input;
mod lookahead;
mod options;
mod parallel;
mod producer;
mod progress;
mod quoting;
mod reader;
mod sink;
mod source;
mod transcode;
mod validation;

pub use self::batch::{Batch, ItemlessRecords};
pub use self::error::InvalidTextError;
pub use self::file_identity::FileIdentity;
pub use self::input::{Input, ItemCounts, MAX_PIPELINED_BATCHES};
pub use self::options::{Column, Delimiter, Format, Operation, ReadOptions, TextEncoding};
pub use self::progress::{NoProgress, ProgressListener};
pub use self::quoting::{escape_bytes, quote_truncated};
pub use self::reader::BlockReader;
pub use self::sink::ItemSink;
