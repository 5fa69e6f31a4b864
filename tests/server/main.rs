//! Integration tests against a real server, with one file for each behaviour. `REDIS_SERVER`
//! selects the server program, and `BESIDE=1` selects coexistence mode.
//!
//! Tests marked `#[ignore]` need gigabytes of memory, Java, another module or a specific server
//! version. The Makefile has a target for each group.

mod access;
mod background_thread;
mod bulk;
mod coexistence;
mod compact;
mod corruption;
mod counting;
mod cuckoo;
mod cuckoo_limit;
mod divergence;
mod dumps;
mod exists_in;
mod expiry;
mod golden;
mod guava;
mod huge;
mod initial_load;
mod keyspace;
mod limits;
mod manual;
mod memory;
mod merge;
mod migration;
mod monitoring;
mod nocase;
mod options;
mod persistence;
mod rates;
mod rebuild;
mod redisbloom;
mod redisbloom_aof;
mod redisbloom_cuckoo;
mod reentrancy;
mod replays;
mod rollback;
mod settings;
mod small_filters;
mod soak;
mod staleness;
mod support;
mod valkey_bloom;
mod wait_command;
mod window;
mod window_expiry;
mod wire;
