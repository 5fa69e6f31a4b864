//! Growth, sliding windows and rebuilds, implemented once for every table family.
//!
//! An [`Engine`](filter::Engine) is a filter: a current [`Generation`](generation::Generation), and
//! older ones while a window or a rebuild needs them. A generation is a list of
//! [`Layer`](layer::Layer)s. The [`Family`](layout::Family) defines a layer's table, and the
//! [`LayoutDef`](layout::LayoutDef) defines hashing and sizing.
//!
//! Items are processed in batches: the whole batch is hashed, and then each layer prefetches and
//! probes its blocks for the whole batch. The result equals that of processing one item at a time.
//! Functions with a `simd` parameter are inlined into the [`kernels`].

// The data structures.
pub mod config;
pub mod generation;
pub mod generation_set;
pub mod kernels;
pub mod layer;
pub mod layer_list;
pub mod layout;
pub mod loss_event;
pub mod rebuild_state;
pub mod window_state;

// `Engine`, and one module for each group of its operations.
mod dirty;
pub mod filter;
pub mod insert;
mod lookup;
pub mod rebuild;
mod remove;
pub mod staleness;
pub mod stats;
pub mod window;
