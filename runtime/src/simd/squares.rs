//! Transposes a square of four rows in registers, which the compiler would do element by element.

use super::Real;

#[inline(always)]
pub fn turned<T: Real>(square: [[T; 4]; 4]) -> [[T; 4]; 4] {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 has SSE2, and each cast is between floats of one size in all.
    return unsafe {
        use std::arch::x86_64::*;
        use std::mem::transmute_copy;
        if size_of::<T>() == size_of::<f32>() {
            let [mut a, mut b, mut c, mut d]: [__m128; 4] = transmute_copy(&square);
            _MM_TRANSPOSE4_PS(&mut a, &mut b, &mut c, &mut d);
            transmute_copy(&[a, b, c, d])
        } else {
            let [a, b, c, d]: [[__m128d; 2]; 4] = transmute_copy(&square);
            transmute_copy(&[0, 1].map(
                #[inline(always)]
                |half| {
                    let (a, b, c, d) = (a[half], b[half], c[half], d[half]);
                    [_mm_unpacklo_pd(a, b), _mm_unpacklo_pd(c, d), _mm_unpackhi_pd(a, b), _mm_unpackhi_pd(c, d)]
                },
            ))
        }
    };
    #[cfg(not(target_arch = "x86_64"))]
    std::array::from_fn(|row| square.map(|column| column[row]))
}
