//! Active defragmentation of a value's allocations.

use redis_module::raw;

/// The context of one `defrag` callback.
pub struct DefragContext(pub(super) *mut raw::RedisModuleDefragCtx);

impl DefragContext {
    /// Lets the server move `slice` to a less fragmented address.
    pub fn move_slice<T>(&mut self, slice: &mut Box<[T]>) {
        if size_of_val(&**slice) == 0 {
            return;
        }
        let original = Box::into_raw(std::mem::take(slice));
        // SAFETY: a non-empty box is one allocation of the server's allocator, and the result
        // replaces it.
        unsafe {
            let start = self.move_allocation(original.cast::<T>());
            *slice = Box::from_raw(std::ptr::slice_from_raw_parts_mut(start, original.len()));
        }
    }

    /// Lets the server move the value in `boxed` to a less fragmented address.
    pub fn move_box<T>(&mut self, boxed: &mut Box<T>) {
        const { assert!(size_of::<T>() > 0) };
        // SAFETY: the box is one allocation of the server's allocator. It is overwritten without
        // being dropped, and nothing unwinds between the read and the write.
        unsafe {
            let start = self.move_allocation(Box::into_raw(std::ptr::read(boxed)));
            std::ptr::write(boxed, Box::from_raw(start));
        }
    }

    /// Returns `original`, or frees it and returns a copy in the same size class. Copying its bytes
    /// is a valid move of any Rust value.
    ///
    /// # Safety
    ///
    /// `original` must be an allocation of the server's allocator, and must not be used afterwards.
    pub(super) unsafe fn move_allocation<T>(&mut self, original: *mut T) -> *mut T {
        // SAFETY: the context is valid during the callback, and the caller owns `original`.
        let copy = unsafe { api!(RedisModule_DefragAlloc)(self.0, original.cast()) };
        if copy.is_null() {
            original
        } else {
            copy.cast()
        }
    }
}
