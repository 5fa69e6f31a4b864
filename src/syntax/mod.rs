//! Parsing, formatting and documenting command arguments. Nothing here calls the server, so it can
//! be fuzzed without one.

pub mod bulk;
pub mod create_options;
pub mod grammar;
pub mod option_table;
pub mod rebuild;
pub mod reserve_args;
pub mod rotate;
pub mod stale;
pub mod values;
