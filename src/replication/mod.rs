//! Keeps replicas and the AOF identical to this server.
//!
//! A command is *propagated* when it is written to the replication stream and the AOF, and
//! *replayed* when it is read from one of them or from a slot migration.

pub mod aof_tag;
pub mod callback_origin;
pub mod commit;
pub mod creation;
pub mod deferred;
pub mod divergence;
pub mod fence;
pub mod origin;
pub mod propagation;
