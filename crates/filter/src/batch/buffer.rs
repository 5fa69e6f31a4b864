//! A stack buffer with one value for each item of a batch.
#![allow(unsafe_code)]

use arrayvec::ArrayVec;

use super::mask::BATCH_SIZE;

pub type BatchBuffer<T> = ArrayVec<T, BATCH_SIZE>;

/// Appends the converted `values` to `buffer` until it is full.
///
/// Unlike `ArrayVec::extend`, this is always inlined, so that `convert` is compiled with the kernel's
/// instruction set. Unlike `ArrayVec::push`, it keeps the length in a register.
#[inline(always)]
pub fn fill_buffer<I: Iterator, T>(
    buffer: &mut BatchBuffer<T>,
    values: &mut I,
    mut convert: impl FnMut(I::Item) -> T,
) {
    let mut len = buffer.len();
    while len < BATCH_SIZE
        && let Some(value) = I::next(values)
    {
        // SAFETY: `len` is below the capacity.
        unsafe { buffer.as_mut_ptr().add(len).write(convert(value)) };
        len += 1;
    }
    // SAFETY: the first `len` values are initialized.
    unsafe { buffer.set_len(len) };
}
