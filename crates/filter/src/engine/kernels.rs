//! The entry points into the SIMD kernels, and the loops over layers that they share.
//!
//! `dispatch!` compiles its body once for each instruction set. Generic code would repeat that in
//! every crate that uses a filter, so each family implements [`Kernels`] with non-generic
//! functions, which are compiled only in this crate. The two single-item functions are small, and
//! are inlined instead: a call would add a fifth to their instructions.
//!
//! A single hash enters `dispatch!` as two words. Captured whole, it would be written by two stores
//! and read by one wider load, which defeats store forwarding and serializes consecutive lookups.

use fearless_simd::Simd;

use super::layer::{Kernels, Layer, OnDuplicate, SupportsRemove, Table};
use crate::batch::hash::Hash;
use crate::batch::kernel::Kernel;
use crate::batch::mask::{BitMask, InsertResult};

/// Implements [`Kernels`] for a table type, and with `removal` also
/// [`RemovalKernels`](super::layer::RemovalKernels).
macro_rules! impl_kernels {
    ($table:ty $(, $removal:ident)?) => {
        const _: () = {
            use fearless_simd::dispatch;
            use $crate::batch::hash::Hash;
            use $crate::batch::kernel::Kernel;
            use $crate::batch::mask::{BitMask, InsertResult};
            use $crate::engine::kernels;
            use $crate::engine::layer::{Kernels, Layer, OnDuplicate, Table};

            impl Kernels for $table {
                #[inline(always)]
                fn contains_hash(kernel: Kernel, layers: &[Layer<Self>], Hash(low, high): Hash) -> bool {
                    dispatch!(kernel.0, simd => kernels::contains_one(simd, layers, Hash(low, high)))
                }

                fn contains_hashes(
                    kernel: Kernel,
                    layers: &[Layer<Self>],
                    hashes: &[Hash],
                    mask: BitMask,
                ) -> BitMask {
                    match hashes {
                        [hash] if Self::contains_hash(kernel, layers, *hash) => mask,
                        [_] => BitMask::EMPTY,
                        _ => dispatch!(kernel.0, simd => kernels::contains_many(simd, layers, hashes, mask)),
                    }
                }

                #[inline]
                fn insert_hash(kernel: Kernel, layers: &mut [Layer<Self>], Hash(low, high): Hash) -> InsertResult {
                    assert!(!<Self as Table>::IS_MULTISET);
                    dispatch!(kernel.0, simd => kernels::insert_one(simd, layers, Hash(low, high)))
                }

                fn insert_hashes(
                    kernel: Kernel,
                    layers: &mut [Layer<Self>],
                    hashes: &[Hash],
                    mask: BitMask,
                    on_duplicate: OnDuplicate,
                ) -> InsertResult {
                    dispatch!(kernel.0, simd => kernels::insert_many(simd, layers, hashes, mask, on_duplicate))
                }
            }

            $(impl_kernels!(@$removal $table);)?
        };
    };
    (@removal $table:ty) => {
        impl $crate::engine::layer::RemovalKernels for $table {
            fn remove_hash(kernel: Kernel, layers: &mut [Layer<Self>], Hash(low, high): Hash) -> bool {
                dispatch!(kernel.0, simd => kernels::remove_one(simd, layers, Hash(low, high)))
            }

            fn remove_hashes(
                kernel: Kernel,
                layers: &mut [Layer<Self>],
                hashes: &[Hash],
                mask: BitMask,
            ) -> BitMask {
                dispatch!(kernel.0, simd => kernels::remove_many(simd, layers, hashes, mask))
            }

            fn count_hash(kernel: Kernel, layers: &[Layer<Self>], Hash(low, high): Hash) -> u64 {
                dispatch!(kernel.0, simd => kernels::count_one(simd, layers, Hash(low, high)))
            }
        }
    };
}
pub(crate) use impl_kernels;

/// Returns true if any of `layers` may contain `hash`. For one item, speculative execution replaces
/// prefetching.
#[inline(always)]
pub fn contains_one<T: Table, S: Simd>(simd: S, layers: &[Layer<T>], hash: Hash) -> bool {
    match layers {
        // Before a loop, the compiler precomputes the probes of every layout.
        [layer] => layer.table.contains(simd, hash),
        _ => any_layer_contains(simd, layers, hash),
    }
}

#[inline(always)]
fn any_layer_contains<T: Table, S: Simd>(simd: S, layers: &[Layer<T>], hash: Hash) -> bool {
    // A closure would be compiled without the kernel's instruction set.
    for layer in layers.iter().rev() {
        if layer.table.contains(simd, hash) {
            return true;
        }
    }
    false
}

/// Returns the indices in `mask` whose hash any of `layers` may contain. The newest layer is the
/// largest, so it is probed first.
#[inline(always)]
pub fn contains_many<T: Table, S: Simd>(
    simd: S,
    layers: &[Layer<T>],
    hashes: &[Hash],
    mask: BitMask,
) -> BitMask {
    let mut missing = mask;
    for layer in layers.iter().rev() {
        if missing.is_empty() {
            break;
        }
        missing = missing.without(layer.table.contains_batch(simd, hashes, missing));
    }
    mask.without(missing)
}

/// Inserts `hash` into the newest layer, unless one of `layers` may contain it.
#[inline(always)]
pub fn insert_one<T: Table, S: Simd>(simd: S, layers: &mut [Layer<T>], hash: Hash) -> InsertResult {
    let Some((newest, older)) = layers.split_last_mut() else {
        return InsertResult::default();
    };
    if !older.is_empty() {
        newest.table.prefetch(&[hash], BitMask::SINGLE);
        if any_layer_contains(simd, older, hash) {
            return InsertResult::complete(BitMask::EMPTY);
        }
    }
    newest.insert(simd, &[hash], BitMask::SINGLE, OnDuplicate::Skip)
}

/// Inserts into the newest layer the hashes that no older layer contains. In a family that counts
/// duplicates, the others are counted in the oldest layer that contains them. So an older layer
/// never starts to match another item, and the oldest match is always the layer that has the item.
#[inline(always)]
pub fn insert_many<T: Table + Kernels, S: Simd>(
    simd: S,
    layers: &mut [Layer<T>],
    hashes: &[Hash],
    mask: BitMask,
    on_duplicate: OnDuplicate,
) -> InsertResult {
    let kernel = Kernel(simd.level());
    let Some((newest, older)) = layers.split_last_mut() else {
        return InsertResult::default();
    };
    newest.table.prefetch(hashes, mask);
    let in_older = match older {
        [] => BitMask::EMPTY,
        _ => T::contains_hashes(kernel, older, hashes, mask),
    };
    let result = newest.insert(simd, hashes, mask.without(in_older), on_duplicate);
    if T::IS_MULTISET && on_duplicate == OnDuplicate::Count {
        let mut uncounted = in_older.without(result.unprocessed);
        for layer in older.chunks_mut(1) {
            if uncounted.is_empty() {
                break;
            }
            let present = T::contains_hashes(kernel, layer, hashes, uncounted);
            T::insert_hashes(kernel, layer, hashes, present, on_duplicate);
            uncounted = uncounted.without(present);
        }
    }
    result
}

/// Removes `hash` from the oldest layer that matches it, and returns true if there was one.
#[inline(always)]
pub fn remove_one<T: SupportsRemove, S: Simd>(
    simd: S,
    layers: &mut [Layer<T>],
    hash: Hash,
) -> bool {
    let Some((newest, older)) = layers.split_last_mut() else {
        return false;
    };
    // The cache misses of all layers overlap.
    newest.table.prefetch(&[hash], BitMask::SINGLE);
    for layer in &*older {
        layer.table.prefetch(&[hash], BitMask::SINGLE);
    }
    let mut matching_layer = newest;
    for layer in older {
        if layer.table.contains(simd, hash) {
            matching_layer = layer;
            break;
        }
    }
    !matching_layer
        .remove(simd, &[hash], BitMask::SINGLE)
        .is_empty()
}

/// Removes each hash from the oldest layer that matches it, which is where its insert went.
#[inline(always)]
pub fn remove_many<T: SupportsRemove, S: Simd>(
    simd: S,
    layers: &mut [Layer<T>],
    hashes: &[Hash],
    mask: BitMask,
) -> BitMask {
    let mut missing = mask;
    let newest_index = layers.len().wrapping_sub(1);
    for (index, layer) in layers.iter_mut().enumerate() {
        // Most items are not in an older layer, and a query rules them out faster than a removal.
        let candidates = if index == newest_index {
            missing
        } else {
            T::contains_hashes(
                Kernel(simd.level()),
                std::slice::from_ref(layer),
                hashes,
                missing,
            )
        };
        if !candidates.is_empty() {
            missing = missing.without(layer.remove(simd, hashes, candidates));
        }
    }
    mask.without(missing)
}

/// Returns the count of `hash` in the oldest layer that matches it.
#[inline(always)]
pub fn count_one<T: SupportsRemove, S: Simd>(simd: S, layers: &[Layer<T>], hash: Hash) -> u64 {
    for layer in layers {
        if layer.table.contains(simd, hash) {
            return layer.table.count(simd, hash);
        }
    }
    0
}
