//! Loads, queries and transfers Bloomgate's filters, on a server or in a file.
//!
//! A [`Client`] connects to a single server, a Sentinel deployment or a cluster. A [`RemoteFilter`]
//! is a filter on that server. `bloomgate_local` has the filters in this process's memory.
//!
//! This crate prints nothing and installs no signal handler: the caller supplies [`Hooks`] for
//! warnings, progress and cancellation. Errors are [`anyhow::Error`]s, whose messages name options
//! by the CLI's flags. An error that a caller can handle contains a [`ClientError`] or a
//! [`load::LoadError`].

mod connection;
mod dedupe;
mod error;
mod external;
mod family;
mod filter_file;
mod hooks;
pub mod inventory;
mod keys;
pub mod load;
mod remote;
mod remove;
mod spec;
mod stats;
pub mod transfer;

pub use self::connection::{Client, ConnectionOptions};
pub use self::dedupe::{BatchInsertResult, Deduplicator};
pub use self::error::{ClientError, ErrorExt, RejectionReason};
pub use self::family::Module;
pub use self::filter_file::read_filter_file;
pub use self::hooks::{Cancellation, Hooks, Phase, Reporter, TimeoutHandler};
pub use self::keys::ShardedKey;
pub use self::remote::RemoteFilter;
pub use self::remove::{RemoveReport, delete_filter, remove_items};
pub use self::spec::{ParameterMismatch, SizeOptions};
