//! Batch processing of items: item sources, hashing, selection masks, results and the choice of
//! SIMD instructions. This module does not depend on filters.

pub mod answers;
pub mod buffer;
pub mod hash;
pub mod items;
pub mod kernel;
pub mod lowercase;
pub mod mask;
pub mod payload;
mod split;
pub mod text;
