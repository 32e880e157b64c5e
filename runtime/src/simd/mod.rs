//! Precompiled loops for the widest vectors that this processor has, chosen at run time.
//!
//! The loops are plain branch-free Rust. [`vectorized`] has the compiler build each once for every level.

mod blocks;
pub mod derived;
pub mod few;
pub mod folds;
pub mod lookahead;
pub mod math;
pub mod packed;
mod panels;
mod real;
pub mod small;
pub mod squares;
pub mod substitution;
pub mod thin;
mod waves;

use std::sync::LazyLock;

use marlin_compiler::diagnostic::quoted_list;
use marlin_compiler::fault;

pub use blocks::Block;
pub use real::Real;
pub(crate) use real::with_real;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Width {
    Portable,
    #[cfg(target_arch = "x86_64")]
    Avx2,
    #[cfg(target_arch = "x86_64")]
    Avx512,
    #[cfg(target_arch = "aarch64")]
    Neon,
}

/// An instruction set that this processor is known to have.
#[derive(Clone, Copy, Debug)]
pub struct Level(Width);

/// The values of `MARLIN_SIMD`, each with the widest registers that it allows, in bytes.
const CAPS: [(&str, usize); 4] = [("portable", 0), ("neon", 16), ("avx2", 32), ("avx512", 64)];

static BEST: LazyLock<Level> = LazyLock::new(|| {
    let cap = cap().unwrap_or(usize::MAX);
    Level::available().into_iter().rfind(|level| level.register_bytes() <= cap).unwrap_or(Level(Width::Portable))
});

/// What `MARLIN_SIMD` allows.
pub fn cap() -> crate::base::Result<usize> {
    let Some(name) = std::env::var_os("MARLIN_SIMD").filter(|name| !name.is_empty()) else { return Ok(usize::MAX) };
    CAPS.iter().find(|cap| name.eq_ignore_ascii_case(cap.0)).map(|cap| cap.1).ok_or_else(|| {
        fault!("`MARLIN_SIMD` is `{}`", name.display()).help(format!("it takes {}", quoted_list(CAPS.map(|cap| cap.0))))
    })
}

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
        #[cfg(target_arch = "aarch64")]
        let wider = [Some(Width::Neon)];
        #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
        let wider: [Option<Width>; 0] = [];
        [Width::Portable].into_iter().chain(wider.into_iter().flatten()).map(Level).collect()
    }

    #[inline(always)]
    fn register_bytes(self) -> usize {
        match self.0 {
            Width::Portable => 0,
            #[cfg(target_arch = "aarch64")]
            Width::Neon => 16,
            #[cfg(target_arch = "x86_64")]
            Width::Avx2 => 32,
            #[cfg(target_arch = "x86_64")]
            Width::Avx512 => 64,
        }
    }

    /// Whether it has 32 registers of a whole block each.
    #[inline(always)]
    pub fn is_widest(self) -> bool {
        self.register_bytes() == 64
    }

    pub fn has_avx2(self) -> bool {
        self.register_bytes() >= 32
    }

    /// Whether its registers hold a product's patch of sums.
    pub fn holds_patches(self) -> bool {
        self.0 != Width::Portable
    }

    /// Whether multiply-add is one instruction.
    #[inline(always)]
    pub fn is_fused(self) -> bool {
        self.0 != Width::Portable || cfg!(any(target_arch = "aarch64", target_feature = "fma"))
    }

    /// Runs a closure that is compiled for this level, which it gets as a constant. The closure, and all that
    /// it calls on vectors, must be `#[inline(always)]`.
    #[inline(always)]
    pub fn run<R>(self, work: impl FnOnce(Level) -> R) -> R {
        match self.0 {
            Width::Portable => work(Level(Width::Portable)),
            #[cfg(target_arch = "aarch64")]
            Width::Neon => work(Level(Width::Neon)),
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
fn with_avx2<R>(work: impl FnOnce(Level) -> R) -> R {
    work(Level(Width::Avx2))
}

#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx2,fma,popcnt,bmi1,avx512f,avx512dq,avx512vl,avx512bw")]
fn with_avx512<R>(work: impl FnOnce(Level) -> R) -> R {
    work(Level(Width::Avx512))
}

/// Runs a body at the best level. It may give that level a name.
macro_rules! vectorized {
    (|$level:ident| $body:expr) => {
        $crate::simd::Level::best().run(
            #[inline(always)]
            |$level| $body,
        )
    };
    ($body:expr) => {
        $crate::simd::vectorized!(|_level| $body)
    };
}
pub(crate) use vectorized;

/// Asks for a cache line that will be needed soon, in the second-level cache. Any address is harmless.
#[inline(always)]
pub fn prefetch<T>(address: *const T) {
    fetch_into::<2, T>(address)
}

/// The same, in the first-level cache.
#[inline(always)]
pub fn prefetch_near<T>(address: *const T) {
    fetch_into::<3, T>(address)
}

/// `NEARNESS` is as x86 counts it.
#[inline(always)]
fn fetch_into<const NEARNESS: i32, T>(address: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch never faults, and every x86-64 has SSE.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<NEARNESS>(address.cast());
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: a prefetch never faults, and changes no register.
    unsafe {
        std::arch::asm!("prfm pldl2keep, [{}]", in(reg) address, options(nostack, readonly, preserves_flags));
    }
    #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
    let _ = address;
}
