//! The inner loop that adds one number at all of a vertex's targets, precompiled because Cranelift cannot prefetch.

/// From this many vertices on, an accumulator outgrows the second-level cache.
pub const FEWEST_VERTICES: usize = 1 << 18;
/// How many edges ahead a target's sum is asked for. That usually lies with a later vertex.
const LOOKAHEAD: usize = 256;

/// Takes the edges `first..last` of `edges` in all. The result means nothing.
///
/// # Safety
/// `targets` must have that many elements, and `sums` one for each of these edges' targets, which no other thread uses.
pub unsafe extern "C" fn add(
    sums: *mut f64,
    targets: *const u32,
    edges: usize,
    first: usize,
    last: usize,
    value: f64,
) -> usize {
    // SAFETY: promised by the caller. A later target's sum is only asked for, which is harmless at any address.
    unsafe {
        let far_from_the_end = last.min(edges.saturating_sub(LOOKAHEAD)).max(first);
        for edge in first..far_from_the_end {
            crate::simd::prefetch_near(sums.wrapping_add(*targets.add(edge + LOOKAHEAD) as usize));
            *sums.add(*targets.add(edge) as usize) += value;
        }
        (far_from_the_end..last).for_each(|edge| *sums.add(*targets.add(edge) as usize) += value);
    }
    0
}
