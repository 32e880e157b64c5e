//! Arithmetic on blocks of 64 bytes, in the registers of a [`Level`].
//!
//! The compiler vectorizes plain element-by-element loops well, but not sums held in registers: it leaves
//! them scalar or turns them into gathers. Those loops are written on blocks.

#[cfg(target_arch = "aarch64")]
use std::arch::aarch64::*;
#[cfg(target_arch = "x86_64")]
use std::arch::x86_64::*;
use std::ops::IndexMut;

use bytemuck::Pod;

use super::{Level, Width};

pub trait Block: Pod + IndexMut<usize, Output = Self::Lane> {
    type Lane: Pod;
    const LANES: usize;

    /// Filled lane by lane, a block of sums would be kept in as many scalars.
    fn splat(value: Self::Lane, level: Level) -> Self;
    fn plus(self, other: Self, level: Level) -> Self;
    fn minus(self, other: Self, level: Level) -> Self;
    fn times(self, other: Self, level: Level) -> Self;
    fn times_plus(self, factor: Self, addend: Self, level: Level) -> Self;
    /// With a nan, the result is unspecified.
    fn least(self, other: Self, level: Level) -> Self;
    /// With a nan, the result is unspecified.
    fn greatest(self, other: Self, level: Level) -> Self;
    /// A bit for each lane in which the two are equal.
    fn equal_lanes(self, other: Self, level: Level) -> u32;

    /// The sum of the lanes, taken pairwise.
    fn total(self, level: Level) -> Self::Lane;
    fn least_lane(self, level: Level) -> Self::Lane;
    fn greatest_lane(self, level: Level) -> Self::Lane;

    /// The whole blocks at the start of a slice, and the rest.
    #[inline(always)]
    fn split(items: &[Self::Lane]) -> (&[Self], &[Self::Lane]) {
        let (whole, rest) = items.split_at(items.len() / Self::LANES * Self::LANES);
        (bytemuck::cast_slice(whole), rest)
    }

    #[inline(always)]
    fn split_mut(items: &mut [Self::Lane]) -> (&mut [Self], &mut [Self::Lane]) {
        let (whole, rest) = items.split_at_mut(items.len() / Self::LANES * Self::LANES);
        (bytemuck::cast_slice_mut(whole), rest)
    }
}

/// # Safety
/// Both types must be floats, or arrays or registers of them.
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
#[inline(always)]
unsafe fn cast<From: Copy, To: Copy>(from: From) -> To {
    const { assert!(size_of::<From>() == size_of::<To>()) };
    // SAFETY: the sizes are equal, and any bits are valid floats.
    unsafe { std::mem::transmute_copy(&from) }
}

/// The body of a method, for each level. `$half` and `$quarter` are the types of registers of 256 and 128 bits.
macro_rules! by_level {
    ($level:ident, $half:ty, $quarter:ty, ($($block:ident),*), $avx512:expr, $avx2:expr, $neon:expr, $portable:expr) => {
        match $level.0 {
            // SAFETY: a Level is made only for an instruction set that was detected.
            #[cfg(target_arch = "x86_64")]
            Width::Avx512 => unsafe {
                $(let $block = cast($block);)*
                $avx512
            },
            // SAFETY: as above.
            #[cfg(target_arch = "x86_64")]
            Width::Avx2 => unsafe {
                $(let $block: [$half; 2] = cast($block);)*
                $avx2
            },
            // SAFETY: as above.
            #[cfg(target_arch = "aarch64")]
            Width::Neon => unsafe {
                $(let $block: [$quarter; 4] = cast($block);)*
                $neon
            },
            Width::Portable => $portable,
        }
    };
}

macro_rules! implement_block {
    (
        $lane:ty, $lanes:literal, $half:ty, $quarter:ty,
        splat: $wide_splat:ident $narrow_splat:ident $neon_splat:ident;
        lanewise: $($name:ident $wide:ident $narrow:ident $neon:ident $scalar:expr),*;
        across: $($across:ident $reduce:ident $halves:ident $quarters:ident $combine:expr),*;
        fused: $wide_fused:ident $narrow_fused:ident $neon_fused:ident;
        compare: $wide_compare:ident $narrow_compare:ident $bits:ident
    ) => {
        impl Block for [$lane; $lanes] {
            type Lane = $lane;
            const LANES: usize = $lanes;

            #[inline(always)]
            fn splat(value: $lane, level: Level) -> Self {
                by_level!(level, $half, $quarter, (), cast($wide_splat(value)),
                    cast([$narrow_splat(value), $narrow_splat(value)]),
                    cast([$neon_splat(value), $neon_splat(value), $neon_splat(value), $neon_splat(value)]), [value; $lanes])
            }

            $(#[inline(always)]
            fn $name(self, b: Self, level: Level) -> Self {
                let a = self;
                by_level!(level, $half, $quarter, (a, b), cast($wide(a, b)), cast([$narrow(a[0], b[0]), $narrow(a[1], b[1])]),
                    cast([$neon(a[0], b[0]), $neon(a[1], b[1]), $neon(a[2], b[2]), $neon(a[3], b[3])]),
                    std::array::from_fn(|lane| $scalar(a[lane], b[lane])))
            })*

            $(#[inline(always)]
            fn $across(self, level: Level) -> $lane {
                let a = self;
                by_level!(level, $half, $quarter, (a), $reduce(a),
                    fold_lanes(cast::<_, [$lane; $lanes / 2]>($halves(a[0], a[1])), $combine),
                    fold_lanes(cast::<_, [$lane; $lanes / 4]>($quarters($quarters(a[0], a[2]), $quarters(a[1], a[3]))), $combine),
                    fold_lanes(a, $combine))
            })*

            #[inline(always)]
            fn times_plus(self, b: Self, c: Self, level: Level) -> Self {
                let a = self;
                by_level!(level, $half, $quarter, (a, b, c), cast($wide_fused(a, b, c)),
                    cast([$narrow_fused(a[0], b[0], c[0]), $narrow_fused(a[1], b[1], c[1])]),
                    cast([$neon_fused(c[0], a[0], b[0]), $neon_fused(c[1], a[1], b[1]), $neon_fused(c[2], a[2], b[2]),
                        $neon_fused(c[3], a[3], b[3])]),
                    a.times(b, level).plus(c, level))
            }

            #[inline(always)]
            fn equal_lanes(self, b: Self, level: Level) -> u32 {
                let (a, one_by_one) = (self, |a: Self, b: Self| (0..$lanes).map(|lane| u32::from(a[lane] == b[lane]) << lane).sum());
                by_level!(level, $half, $quarter, (a, b), $wide_compare::<_CMP_EQ_OQ>(a, b).into(),
                    ($bits($narrow_compare::<_CMP_EQ_OQ>(a[0], b[0]))
                        | $bits($narrow_compare::<_CMP_EQ_OQ>(a[1], b[1])) << ($lanes / 2)) as u32,
                    one_by_one(cast(a), cast(b)), one_by_one(a, b))
            }
        }
    };
}

implement_block! {
    f64, 8, __m256d, float64x2_t,
    splat: _mm512_set1_pd _mm256_set1_pd vdupq_n_f64;
    lanewise: plus _mm512_add_pd _mm256_add_pd vaddq_f64 std::ops::Add::add,
        minus _mm512_sub_pd _mm256_sub_pd vsubq_f64 std::ops::Sub::sub,
        times _mm512_mul_pd _mm256_mul_pd vmulq_f64 std::ops::Mul::mul,
        least _mm512_min_pd _mm256_min_pd vminq_f64 f64::min, greatest _mm512_max_pd _mm256_max_pd vmaxq_f64 f64::max;
    across: total _mm512_reduce_add_pd _mm256_add_pd vaddq_f64 std::ops::Add::add,
        least_lane _mm512_reduce_min_pd _mm256_min_pd vminq_f64 lesser,
        greatest_lane _mm512_reduce_max_pd _mm256_max_pd vmaxq_f64 greater;
    fused: _mm512_fmadd_pd _mm256_fmadd_pd vfmaq_f64;
    compare: _mm512_cmp_pd_mask _mm256_cmp_pd _mm256_movemask_pd
}

implement_block! {
    f32, 16, __m256, float32x4_t,
    splat: _mm512_set1_ps _mm256_set1_ps vdupq_n_f32;
    lanewise: plus _mm512_add_ps _mm256_add_ps vaddq_f32 std::ops::Add::add,
        minus _mm512_sub_ps _mm256_sub_ps vsubq_f32 std::ops::Sub::sub,
        times _mm512_mul_ps _mm256_mul_ps vmulq_f32 std::ops::Mul::mul,
        least _mm512_min_ps _mm256_min_ps vminq_f32 f32::min, greatest _mm512_max_ps _mm256_max_ps vmaxq_f32 f32::max;
    across: total _mm512_reduce_add_ps _mm256_add_ps vaddq_f32 std::ops::Add::add,
        least_lane _mm512_reduce_min_ps _mm256_min_ps vminq_f32 lesser,
        greatest_lane _mm512_reduce_max_ps _mm256_max_ps vmaxq_f32 greater;
    fused: _mm512_fmadd_ps _mm256_fmadd_ps vfmaq_f32;
    compare: _mm512_cmp_ps_mask _mm256_cmp_ps _mm256_movemask_ps
}

/// One instruction, since it need not mind a nan.
#[inline(always)]
fn lesser<T: PartialOrd>(a: T, b: T) -> T {
    if a < b { a } else { b }
}

#[inline(always)]
fn greater<T: PartialOrd>(a: T, b: T) -> T {
    if a > b { a } else { b }
}

/// Combines lanes pairwise. Their number must be a power of two.
#[inline(always)]
fn fold_lanes<T: Copy, const N: usize>(mut lanes: [T; N], combine: impl Fn(T, T) -> T) -> T {
    let mut half = N / 2;
    while half > 0 {
        for lane in 0..half {
            lanes[lane] = combine(lanes[lane], lanes[lane + half]);
        }
        half /= 2;
    }
    lanes[0]
}
