//! Run-time selection of the SIMD instruction set, and a few instructions that `fearless_simd`
//! lacks.
#![allow(unsafe_code)]

use fearless_simd::{Level, prelude::*, u64x8};

/// A SIMD instruction set that this CPU supports. Every kernel writes identical bytes.
#[derive(Clone, Copy, Debug)]
pub struct Kernel(pub(crate) Level);

impl Kernel {
    /// Returns the fastest kernel that this CPU supports.
    #[inline]
    pub fn best() -> Self {
        Self(Level::new())
    }

    /// Returns every kernel that this CPU supports, fastest first.
    pub fn available() -> Vec<Self> {
        let best = Level::new();
        let levels = [
            Some(best),
            #[cfg(target_arch = "x86_64")]
            best.as_avx2().map(Level::Avx2),
            #[cfg(target_arch = "x86_64")]
            best.as_sse4_2().map(Level::Sse4_2),
            Some(Level::baseline()),
        ];
        let mut kernels: Vec<Self> = levels.into_iter().flatten().map(Self).collect();
        // With `-C target-cpu`, the baseline can be any of the levels before it.
        let baseline_name = Self(Level::baseline()).name();
        if let Some(index) = kernels
            .iter()
            .position(|kernel| kernel.name() == baseline_name)
        {
            kernels.truncate(index + 1);
        }
        kernels.dedup_by_key(|kernel| kernel.name());
        kernels
    }

    /// Returns `avx512`, `avx2`, `sse4.2` or `baseline` (SSE2 on x86-64, NEON on Arm).
    pub fn name(self) -> &'static str {
        match self.0 {
            #[cfg(target_arch = "x86_64")]
            Level::Avx512(_) => "avx512",
            #[cfg(target_arch = "x86_64")]
            Level::Avx2(_) => "avx2",
            #[cfg(target_arch = "x86_64")]
            Level::Sse4_2(_) => "sse4.2",
            _ => "baseline",
        }
    }
}

/// A loop with much work per item prefetches again, this many items ahead. By then many of the lines
/// that were prefetched for the whole batch would otherwise stall it.
pub(crate) const PREFETCH_LOOKAHEAD: usize = 8;

/// Starts loading the cache line at `data`. The address need not be valid.
#[inline(always)]
pub fn prefetch<T>(data: *const T) {
    let address = data.cast::<i8>();
    // SAFETY: a prefetch changes no state and cannot fault, and every x86-64 CPU has SSE.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(address);
    }
    // SAFETY: a prefetch changes no state and cannot fault.
    #[cfg(target_arch = "aarch64")]
    unsafe {
        std::arch::asm!("prfm pldl1keep, [{}]", in(reg) address, options(nostack, readonly, preserves_flags));
    }
    let _ = address;
}

/// Returns true if no bit of `vector` is set.
#[inline(always)]
pub(crate) fn is_zero<S: Simd>(simd: S, vector: u64x8<S>) -> bool {
    #[cfg(target_arch = "x86_64")]
    if let Level::Avx2(_) = simd.level() {
        let (low, high) = vector.split();
        let bits = (low | high).into();
        // SAFETY: the AVX2 level exists only on a CPU that has AVX.
        return unsafe { std::arch::x86_64::_mm256_testz_si256(bits, bits) } != 0;
    }
    let _ = simd;
    !vector.simd_ne(0).any_true()
}

/// False on AMD's CPUs before Zen 3 (family 0x19) and their derivatives, where `PDEP` takes hundreds
/// of cycles.
#[cfg(target_arch = "x86_64")]
static HAS_FAST_PDEP: std::sync::LazyLock<bool> = std::sync::LazyLock::new(|| {
    let signature = std::arch::x86_64::__cpuid(1).eax;
    let family = (signature >> 8 & 0xf) + (signature >> 20 & 0xff);
    !(0xf..0x19).contains(&family)
});

/// For each lane, isolates the set bit of `words[lane]` that has `ranks[lane]` set bits below it.
///
/// Returns `None` unless the kernel has a fast `PDEP`.
#[inline(always)]
pub(crate) fn select_bits<S: Simd>(simd: S, words: u64x8<S>, ranks: u64x8<S>) -> Option<u64x8<S>> {
    #[cfg(target_arch = "x86_64")]
    if simd.level().as_avx512().is_some() || (simd.level().as_avx2().is_some() && *HAS_FAST_PDEP) {
        let mut bits = [0; 8];
        for (lane, bit) in bits.iter_mut().enumerate() {
            // SAFETY: the AVX2 and AVX-512 levels exist only on a CPU that has BMI2.
            *bit = unsafe { std::arch::x86_64::_pdep_u64(1 << (ranks[lane] % 64), words[lane]) };
        }
        return Some(u64x8::load_array(simd, bits));
    }
    let _ = (simd, words, ranks);
    None
}

#[cfg(all(test, target_arch = "x86_64", not(target_feature = "sse4.2")))]
mod tests {
    use super::*;

    #[test]
    fn available_kernels_are_best_and_all_slower_ones() {
        let all_names = ["avx512", "avx2", "sse4.2", "baseline"];
        let best_name = Kernel::best().name();
        let best_index = all_names
            .iter()
            .position(|name| *name == best_name)
            .unwrap();
        let names: Vec<_> = Kernel::available().into_iter().map(Kernel::name).collect();
        assert_eq!(names, all_names[best_index..]);
    }
}
