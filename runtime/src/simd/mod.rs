//! Precompiled loops for the widest vectors that this processor has, chosen at run time.
//!
//! The loops are plain branch-free Rust. [`vectorized`] has the compiler build each once for every level.

pub mod math;
pub mod thin;

use std::sync::LazyLock;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Width {
    Portable,
    #[cfg(target_arch = "x86_64")]
    Avx2,
    #[cfg(target_arch = "x86_64")]
    Avx512,
}

/// An instruction set that this processor is known to have.
#[derive(Clone, Copy, Debug)]
pub struct Level(Width);

static BEST: LazyLock<Level> = LazyLock::new(|| Level::available().pop().unwrap_or(Level(Width::Portable)));

impl Level {
    pub fn best() -> Level {
        *BEST
    }

    /// Narrowest first.
    pub fn available() -> Vec<Level> {
        #[cfg(target_arch = "x86_64")]
        let wider = {
            use std::arch::is_x86_feature_detected as has;
            let avx2 = has!("avx2") && has!("fma") && has!("popcnt") && has!("bmi1");
            let avx512 = avx2 && has!("avx512f") && has!("avx512dq") && has!("avx512vl") && has!("avx512bw");
            [avx2.then_some(Width::Avx2), avx512.then_some(Width::Avx512)]
        };
        #[cfg(not(target_arch = "x86_64"))]
        let wider: [Option<Width>; 0] = [];
        [Width::Portable].into_iter().chain(wider.into_iter().flatten()).map(Level).collect()
    }

    /// Runs a closure, which must be `#[inline(always)]`, and tells it whether multiply-add is one instruction.
    #[inline(always)]
    pub fn run<R>(self, work: impl FnOnce(bool) -> R) -> R {
        match self.0 {
            Width::Portable => work(cfg!(any(target_arch = "aarch64", target_feature = "fma"))),
            // SAFETY: a Level is made only for an instruction set that was detected.
            #[cfg(target_arch = "x86_64")]
            Width::Avx2 => unsafe { with_avx2(work) },
            // SAFETY: as above.
            #[cfg(target_arch = "x86_64")]
            Width::Avx512 => unsafe { with_avx512(work) },
        }
    }
}

#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx2,fma,popcnt,bmi1")]
fn with_avx2<R>(work: impl FnOnce(bool) -> R) -> R {
    work(true)
}

#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx2,fma,popcnt,bmi1,avx512f,avx512dq,avx512vl,avx512bw")]
fn with_avx512<R>(work: impl FnOnce(bool) -> R) -> R {
    work(true)
}

/// Runs a body at the best level. It may name a Bool that says whether multiply-add is one instruction.
macro_rules! vectorized {
    (|$fused:ident| $body:expr) => {
        $crate::simd::Level::best().run(
            #[inline(always)]
            |$fused| $body,
        )
    };
    ($body:expr) => {
        $crate::simd::vectorized!(|_fused| $body)
    };
}
pub(crate) use vectorized;

/// Asks for a cache line that will be needed soon. Any address is harmless.
#[inline(always)]
pub fn prefetch<T>(address: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch never faults, and every x86-64 has SSE.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T1 }>(address.cast());
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = address;
}
