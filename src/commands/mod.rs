//! The command table and the handlers, which are generic over the family.
//!
//! A read handler sends its own reply. A write handler records its effects in a
//! [`WriteContext`](crate::replication::propagation::WriteContext), which `dispatch` then commits.

pub mod access;
pub mod batch;
pub mod builder;
mod clear;
pub mod create;
pub mod dispatch;
mod exists_in;
pub mod insert;
mod inspect;
mod lookup;
mod merge;
mod rebuild;
pub mod remove;
mod rotate;
mod stale;
pub mod table;
mod transfer;
