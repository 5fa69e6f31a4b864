//! Connections to a single server, a Sentinel deployment or a cluster.
//!
//! From the top down, `client` routes and retries commands, `nodes` tracks the topology,
//! `node_connection` tracks one server's replication ID, `resp` frames commands and replies, and
//! `socket` does the I/O.

mod client;
mod cluster_nodes;
mod error_reply;
mod failover;
mod node_connection;
mod nodes;
mod options;
mod resp;
mod sentinel;
mod server_state;
mod socket;
mod tls;
mod url;

pub use self::client::{Client, NO_ARGS, RetryPolicy};
pub use self::error_reply::convert_error_reply;
pub use self::nodes::NodeId;
pub use self::options::ConnectionOptions;
