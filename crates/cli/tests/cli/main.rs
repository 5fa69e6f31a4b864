//! Tests of the CLI, the examples and the client libraries, against real servers.
//!
//! Tests that need another program are ignored by default, and a Make target installs that program
//! and runs them: `test-clients` for Python and Node.js, `test-postgres` for PostgreSQL,
//! `test-prometheus` for redis_exporter, and `test-upgrade` for release 0.2.0.

mod bit_loads;
mod client_libraries;
mod cluster;
mod compact;
mod connection;
mod copy;
mod csv;
mod cuckoo;
mod decoding;
mod dedupe;
mod examples;
mod failures;
mod help;
mod hosts;
mod ignore_case;
mod initial_load;
mod interruptions;
mod json;
mod list;
mod load;
mod load_parity;
mod load_summary;
mod local;
mod parallel_parsing;
mod postgres;
mod prometheus;
mod proxy;
mod python_package;
mod recipes;
mod reconnection;
mod redis_rs;
mod redisbloom;
mod remove;
mod replace;
mod replace_checks;
mod safety_checks;
mod sentinel;
mod shards;
mod signals;
mod stale;
mod stats;
mod structure_check;
mod support;
mod transfer;
mod upgrade;
mod valkey_bloom;
