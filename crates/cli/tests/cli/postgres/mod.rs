//! Tests of a filter that guards a PostgreSQL table under writes, by the procedures in
//! `docs/guides/guarding.md`.

mod application;
mod database;
mod export;
mod fixture;
mod lost_writes;
mod reloads;
mod service;
mod statements;
