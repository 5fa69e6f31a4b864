//! Item sources, and their division into batches.

use super::buffer::{BatchBuffer, fill_buffer};
use super::mask::BitMask;
use crate::error::Result;

/// Up to 128 items that are processed together.
#[derive(Clone, Copy)]
pub struct Batch<'a> {
    /// The items. An entry whose index is not in `mask` is empty.
    pub items: &'a [&'a [u8]],
    /// The indices of `items` that are to be processed.
    pub mask: BitMask,
}

/// A source of the items of one operation.
pub trait Items {
    /// Calls `process` with each batch in order, and stops at its first error.
    fn for_each_batch(self, process: impl FnMut(Batch) -> Result<()>) -> Result<()>;
}

/// Adapts an iterator of byte slices. A `None` is skipped, but still gets a negative result, so
/// that results and entries have the same indices.
pub struct Slices<I>(pub I);

impl<'a, T: Into<Option<&'a [u8]>>, I: Iterator<Item = T>> Items for Slices<I> {
    #[inline(always)]
    fn for_each_batch(mut self, mut process: impl FnMut(Batch) -> Result<()>) -> Result<()> {
        loop {
            let (mut items, mut skipped) = (BatchBuffer::new(), BitMask::EMPTY);
            let mut index = 0;
            fill_buffer(&mut items, &mut self.0, |entry| {
                index += 1;
                entry.into().unwrap_or_else(|| {
                    std::hint::cold_path();
                    skipped.set_if(index - 1, true);
                    &[]
                })
            });
            if !items.is_empty() {
                let mask = BitMask::first_n(items.len()).without(skipped);
                process(Batch {
                    items: &items,
                    mask,
                })?;
            }
            if !items.is_full() {
                return Ok(());
            }
        }
    }
}

/// Adapts an iterator of `AsRef<[u8]>` values, buffering one batch of them at a time.
pub struct Values<I>(pub I);

impl<I: Iterator<Item: AsRef<[u8]>>> Items for Values<I> {
    #[inline(always)]
    fn for_each_batch(mut self, mut process: impl FnMut(Batch) -> Result<()>) -> Result<()> {
        let mut values = BatchBuffer::new();
        loop {
            values.clear();
            fill_buffer(&mut values, &mut self.0, |value| value);
            Slices(values.iter().map(AsRef::as_ref)).for_each_batch(&mut process)?;
            if !values.is_full() {
                return Ok(());
            }
        }
    }
}
