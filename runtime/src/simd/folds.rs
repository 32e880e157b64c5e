//! Sums and extremes of slices.

use super::{Block, Level, Real};

type Wide = [f64; 8];

/// Going through this many takes as long as one branch that was not foreseen.
const FEW_BLOCKS: usize = 12;

/// Adds up in f64 whatever `add` makes of each element's distance from `centre`.
#[inline(always)]
fn accumulate<T: Real>(
    items: &[T],
    centre: f64,
    add: impl Fn(Wide, Wide) -> Wide,
    add_one: impl Fn(f64, f64) -> f64,
    level: Level,
) -> f64 {
    let (blocks, rest) = items.as_chunks::<8>();
    let mut total = 0.0;
    if !blocks.is_empty() {
        // Several sums hide the latency of an addition.
        let ((rounds, last), mut sums) = (blocks.as_chunks::<4>(), [Wide::splat(0.0, level); 4]);
        let centred = Wide::splat(centre, level);
        for round in rounds {
            for part in 0..4 {
                sums[part] = add(sums[part], round[part].map(T::wide).minus(centred, level));
            }
        }
        for block in last {
            sums[0] = add(sums[0], block.map(T::wide).minus(centred, level));
        }
        total = sums[0].plus(sums[1], level).plus(sums[2].plus(sums[3], level), level).total(level);
    }
    for item in rest {
        total = add_one(total, item.wide() - centre);
    }
    total
}

/// The sum of `item - centre`.
#[inline(always)]
pub fn sum<T: Real>(items: &[T], centre: f64, level: Level) -> f64 {
    accumulate(
        items,
        centre,
        #[inline(always)]
        |sum, block| sum.plus(block, level),
        |sum, item| sum + item,
        level,
    )
}

/// The sum of the squares of `scale * (item - centre)`.
#[inline(always)]
pub fn sum_of_squares<T: Real>(items: &[T], centre: f64, scale: f64, level: Level) -> f64 {
    accumulate(
        items,
        centre,
        #[inline(always)]
        |sum, block| {
            let scaled = block.times(Wide::splat(scale, level), level);
            scaled.times_plus(scaled, sum, level)
        },
        |sum, item| sum + (scale * item) * (scale * item),
        level,
    )
}

/// The least and the greatest magnitude other than zero, or two zeros. An inf or nan comes out as the greatest.
/// Of an f64 they have the first 20 digits, or for the tiniest, a bound.
#[inline(always)]
pub fn magnitudes<T: Real>(items: &[T]) -> (f64, f64) {
    // Without their signs, floats are ordered as their bits are. Taking 1 away moves a zero to the far end.
    let (mut least, mut greatest) = (u32::MAX, 0);
    let mut note = |magnitude: u32| (least, greatest) = (least.min(magnitude.wrapping_sub(1)), greatest.max(magnitude));
    if size_of::<T>() == size_of::<f32>() {
        for &bits in bytemuck::cast_slice::<T, u32>(items) {
            note(bits & u32::MAX >> 1);
        }
        return (f32::from_bits(least.wrapping_add(1)).into(), f32::from_bits(greatest).into());
    }
    // AVX2 has no least and greatest of 64 bits.
    for &bits in bytemuck::cast_slice::<T, u64>(items) {
        note((bits >> 32) as u32 & u32::MAX >> 1 | (bits as u32).min(1));
    }
    let widened = |high: u32| f64::from_bits(u64::from(high) << 32);
    (if least == 0 { f64::from_bits(1) } else { widened(least.wrapping_add(1)) }, widened(greatest))
}

#[inline(always)]
pub fn has_nan<T: Real>(items: &[T]) -> bool {
    let mut found = false;
    for item in items {
        found |= item.partial_cmp(item).is_none();
    }
    found
}

/// A bit for each of up to 64 items that passes a test.
#[inline(always)]
pub fn mask_of<T: Copy>(items: &[T], holds: impl Fn(T) -> bool) -> u64 {
    let mut mask = 0;
    for (bit, &item) in items.iter().enumerate().take(64) {
        mask |= u64::from(holds(item)) << bit;
    }
    mask
}

/// Whether `new` replaces `best`. The first nan beats everything.
#[inline(always)]
pub fn beats(least: bool, new: f64, best: f64) -> bool {
    (if least { new < best } else { new > best }) | (new.is_nan() & !best.is_nan())
}

/// The least or greatest item, and if asked for, its first position; or the first nan.
#[inline(always)]
pub fn extreme<T: Real>(items: &[T], least: bool, with_position: bool, level: Level) -> (f64, usize) {
    let lanes = T::Block::LANES;
    if let Some(last_start) = items.len().checked_sub(lanes) {
        // The last block may overlap the one before it, which changes no extreme.
        let (blocks, last) = (T::Block::split(items).0, T::Block::split(&items[last_start..]).0[0]);
        let (mut best, mut numbers) = (last, last.equal_lanes(last, level));
        for &block in blocks {
            best = if least { best.least(block, level) } else { best.greatest(block, level) };
            numbers &= block.equal_lanes(block, level);
        }
        if numbers.count_ones() as usize == lanes {
            let best = if least { best.least_lane(level) } else { best.greatest_lane(level) };
            let mut position = 0;
            if with_position && blocks.len() > FEW_BLOCKS {
                let (wanted, mut hits) = (T::Block::splat(best, level), 0);
                for &block in blocks.iter().chain([&last]) {
                    hits = block.equal_lanes(wanted, level);
                    if hits != 0 {
                        break;
                    }
                    position += lanes;
                }
                position = position.min(last_start) + hits.trailing_zeros() as usize;
            } else if with_position {
                // Going backwards needs no early exit, whose branch could not be predicted.
                position = last_start + last.equal_lanes(T::Block::splat(best, level), level).trailing_zeros() as usize;
                for (number, block) in blocks.iter().enumerate().rev() {
                    let hits = block.equal_lanes(T::Block::splat(best, level), level);
                    position = std::hint::select_unpredictable(
                        hits != 0,
                        number * lanes + hits.trailing_zeros() as usize,
                        position,
                    );
                }
            }
            return (best.wide(), position);
        }
        if !with_position {
            return (f64::NAN, 0);
        }
    }
    let mut found = (items.first().map_or(0.0, |first| first.wide()), 0);
    for (position, item) in items.iter().enumerate().skip(1) {
        found = std::hint::select_unpredictable(beats(least, item.wide(), found.0), (item.wide(), position), found);
    }
    found
}

/// As [`extreme`], for `HALF` items or more, up to twice as many. They fill one block, which `2 * HALF` must not exceed.
#[inline(always)]
pub fn extreme_of_few<T: Real, const HALF: usize>(items: &[T], least: bool, level: Level) -> (f64, usize) {
    let (mut block, last_start) = (T::Block::splat(T::ZERO, level), items.len() - HALF);
    let (first, last) = (&items[..HALF], &items[last_start..][..HALF]);
    for lane in 0..T::Block::LANES {
        block[lane] = if lane < HALF { first[lane] } else { last[lane % HALF] };
    }
    if block.equal_lanes(block, level).count_ones() as usize != T::Block::LANES {
        return extreme(items, least, true, level);
    }
    let best = if least { block.least_lane(level) } else { block.greatest_lane(level) };
    let lane = block.equal_lanes(T::Block::splat(best, level), level).trailing_zeros() as usize;
    (block[lane].wide(), std::hint::select_unpredictable(lane < HALF, lane, (last_start + lane).wrapping_sub(HALF)))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::simd::thin::dot;

    fn check<T: Real>(level: Level) {
        for len in (1..70).chain([1000]) {
            let numbers: Vec<f64> = (0..len).map(|position| ((position * 37 + len) % 23) as f64 - 11.0).collect();
            let mut items: Vec<T> = numbers.iter().map(|&number| T::of(number)).collect();
            let squares: f64 = numbers.iter().map(|number| number * number).sum();
            assert_eq!(sum(&items, 1.0, level), numbers.iter().sum::<f64>() - len as f64);
            assert_eq!(sum_of_squares(&items, 0.0, 2.0, level), 4.0 * squares);
            assert_eq!(dot(&items, &items, level).wide(), squares);
            for (least, pick) in [(true, f64::min as fn(f64, f64) -> f64), (false, f64::max)] {
                let best = numbers.iter().copied().reduce(pick).unwrap();
                if (4..=8).contains(&len) {
                    assert_eq!(extreme_of_few::<T, 4>(&items, least, level), extreme(&items, least, true, level));
                } else if (9..=T::Block::LANES).contains(&len) {
                    assert_eq!(extreme_of_few::<T, 8>(&items, least, level), extreme(&items, least, true, level));
                }
                assert_eq!(
                    extreme(&items, least, true, level),
                    (best, numbers.iter().position(|&x| x == best).unwrap())
                );
            }
            items[len / 2] = T::of(f64::NAN);
            assert!(
                matches!(extreme(&items, true, true, level), (nan, position) if nan.is_nan() && position == len / 2)
            );
        }
    }

    #[test]
    fn every_level_agrees_with_plain_loops_at_odd_lengths() {
        for level in Level::available() {
            check::<f32>(level);
            check::<f64>(level);
        }
    }
}
