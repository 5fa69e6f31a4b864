//! The layers of a generation. A single layer is usually stored inline, which saves a small filter an
//! allocation and each of its lookups a cache miss.

use std::ops::{Deref, DerefMut};

use super::layer::{Layer, Table};
use crate::storage::segment::Defragmenter;

/// The parameters from which a generation's layers are sized.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Sizing {
    /// The capacity of the first layer.
    pub capacity: u64,
    /// The target false-positive rate of all layers together.
    pub fp_rate: f64,
}

/// Only the [`Generation`](super::generation::Generation) chooses the variant.
#[derive(Debug)]
pub enum LayerList<T> {
    /// The only layer, from which the generation derives its [`Sizing`] exactly.
    Inline(Layer<T>),
    Boxed(Box<[Layer<T>]>, Sizing),
}

impl<T: Table> LayerList<T> {
    pub fn into_vec(self) -> Vec<Layer<T>> {
        match self {
            Self::Inline(layer) => vec![layer],
            Self::Boxed(layers, _) => layers.into_vec(),
        }
    }

    /// Returns the memory of the layers and their tables, except for what `self` contains.
    #[inline]
    pub fn heap_bytes(&self) -> u64 {
        match self {
            Self::Inline(layer) => layer.table.memory_bytes(),
            Self::Boxed(layers, _) => layers.iter().map(Layer::memory_bytes).sum(),
        }
    }

    /// Offers the small allocations to `defragmenter`.
    pub fn relocate(&mut self, defragmenter: &mut impl Defragmenter) {
        if let Self::Boxed(layers, _) = self {
            defragmenter.relocate_slice(layers);
        }
        for layer in self.iter_mut() {
            layer.table.relocate(defragmenter);
        }
    }

    /// Drops the layers, the large ones on the background thread.
    pub fn free_async(self) {
        match self {
            Self::Inline(layer) => layer.free_async(),
            Self::Boxed(layers, _) => layers.into_iter().for_each(Layer::free_async),
        }
    }
}

impl<T> Default for LayerList<T> {
    fn default() -> Self {
        Self::Boxed(Box::default(), Sizing::default())
    }
}

impl<T> Deref for LayerList<T> {
    type Target = [Layer<T>];

    #[inline(always)]
    fn deref(&self) -> &[Layer<T>] {
        match self {
            Self::Inline(layer) => std::slice::from_ref(layer),
            Self::Boxed(layers, _) => layers,
        }
    }
}

impl<T> DerefMut for LayerList<T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [Layer<T>] {
        match self {
            Self::Inline(layer) => std::slice::from_mut(layer),
            Self::Boxed(layers, _) => layers,
        }
    }
}
