//! The layouts of the two Bloom families, one per file.
//!
//! A replica that replays a filter's inserts repeats the computations that size its layers, and
//! must get the same integers. The sizing is therefore part of the stored format. It uses `libm`,
//! because the standard library's results may differ between platforms.

pub mod blocked;
pub mod classic;
pub mod compact;
pub mod counting;
pub mod guava;
pub mod redisbloom;
mod sizing;
pub mod valkey;

use super::counting::table::CountingTable;
use super::table::BloomTable;
use crate::engine::config::LayoutId;
use crate::engine::kernels::impl_kernels;
use crate::engine::layout::{Family, LayoutDef};

impl_kernels!(BloomTable);
impl_kernels!(CountingTable, removal);

impl Family for BloomTable {
    const LAYOUTS: &'static [LayoutDef<Self>] = &[
        blocked::LAYOUT,
        classic::LAYOUT,
        redisbloom::LAYOUT,
        guava::LAYOUT,
        compact::LAYOUT,
        valkey::LAYOUT,
    ];
    const DEFAULT_LAYOUT: LayoutId = blocked::BLOCKED;
}

impl Family for CountingTable {
    const LAYOUTS: &'static [LayoutDef<Self>] = &[counting::LAYOUT];
    const DEFAULT_LAYOUT: LayoutId = counting::COUNTING;
}
