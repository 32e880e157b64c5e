//! Sorts whole numbers without comparing them one by one, since a branch on that cannot be predicted.
//!
//! One pass deals the keys into buckets that fit the cache. In each, counting brings every key within a few places of its
//! own, and exchanges of neighbours, which are vector instructions, finish it.

use bytemuck::Pod;

use crate::base::{Result, parallel};
use crate::memory::Array;
use crate::simd::vectorized;

/// Up to this many keys, the standard library's sorting networks are faster.
const FEW: usize = 64;
/// The most keys in a slot that exchanges put in order. Fuller slots are counted again.
const CROWD: u32 = 12;
const MOST_SLOT_BITS: u32 = 16;
/// From this many keys on, they are dealt into buckets first.
const MANY: usize = 1 << 16;
const BUCKET_BYTES: usize = 1 << 15;
/// More would have the dealing write to too many cache lines at once.
const MOST_BUCKETS: usize = 1 << 11;
const SAMPLES: usize = 512;
/// How many keys are made at a time.
const BATCH: usize = 512;

/// Signed, since AVX2 compares only those.
pub trait Key: Pod + Ord + Into<i64> + Send + Sync {}

impl Key for i32 {}
impl Key for i64 {}

/// Cuts the keys from the least on into slots of equal width.
#[derive(Clone, Copy)]
struct Slots {
    least: i64,
    shift: u32,
    count: usize,
}

impl Slots {
    fn between(least: i64, greatest: i64, bits: u32) -> Slots {
        Slots::of_width(least, greatest, (u64::BITS - greatest.abs_diff(least).leading_zeros()).saturating_sub(bits))
    }

    fn of_width(least: i64, greatest: i64, shift: u32) -> Slots {
        Slots { least, shift, count: (greatest.abs_diff(least) >> shift) as usize + 1 }
    }

    #[inline(always)]
    fn of(self, key: impl Key) -> usize {
        (key.into().wrapping_sub(self.least) as u64 >> self.shift) as usize
    }

    /// For a key that may lie outside.
    #[inline(always)]
    fn nearest(self, key: impl Key) -> usize {
        self.of(key.into().max(self.least)).min(self.count - 1)
    }
}

/// One thread's scratch space.
pub struct Sorter<K: Key> {
    spare: Array<K>,
    /// The ends of the slots, for each level of counting that is under way.
    ends: Vec<u32>,
}

impl<K: Key> Default for Sorter<K> {
    fn default() -> Self {
        Sorter { spare: Array::default(), ends: Vec::new() }
    }
}

impl<K: Key> Sorter<K> {
    pub fn sort(&mut self, keys: &mut [K]) -> Result<()> {
        if keys.len() <= FEW || keys.len() > u32::MAX as usize {
            keys.sort_unstable();
            return Ok(());
        }
        let (least, greatest) =
            vectorized!(keys.iter().fold((keys[0], keys[0]), |(a, b), &key| (a.min(key), b.max(key))));
        if least == greatest {
            return Ok(());
        }
        let slots = Slots::between(least.into(), greatest.into(), (keys.len().ilog2() + 1).min(MOST_SLOT_BITS));
        let first: i64 = keys[0].into();
        let shared_bits = vectorized!(keys.iter().fold(0, |all, &key| all | (key.into() ^ first))).trailing_zeros();
        let (base, are_slots_exact) = (self.ends.len(), slots.shift <= shared_bits);
        let slots = if are_slots_exact { Slots::of_width(least.into(), greatest.into(), shared_bits) } else { slots };
        self.ends.resize(base + slots.count, 0);
        self.spare.truncate(0);
        self.spare.extend(keys)?;
        let ends = &mut self.ends[base..];
        keys.iter().for_each(|&key| ends[slots.of(key)] += 1);
        let (rounds, fullest) = vectorized!(ends.iter().fold((0, 0), |(rounds, fullest), &count| {
            (rounds.max(if count <= CROWD { count } else { 0 }), fullest.max(count))
        }));
        ends.iter_mut().fold(0, |start, end| start + std::mem::replace(end, start));
        for &key in self.spare.iter() {
            let next = &mut ends[slots.of(key)];
            keys[*next as usize] = key;
            *next += 1;
        }
        if !are_slots_exact {
            let mut start = 0;
            for slot in (base..base + slots.count).take_while(|_| fullest > CROWD) {
                let end = self.ends[slot] as usize;
                if end - start > CROWD as usize {
                    self.sort(&mut keys[start..end])?;
                }
                start = end;
            }
            exchange_neighbours(keys, rounds as usize);
        }
        self.ends.truncate(base);
        Ok(())
    }
}

/// This many rounds sort each stretch of as many keys, if the stretches are in order among themselves.
fn exchange_neighbours<K: Key>(keys: &mut [K], rounds: usize) {
    vectorized!(for round in 0..rounds {
        for pair in keys[round % 2..].as_chunks_mut().0 {
            let [a, b] = *pair;
            *pair = [a.min(b), a.max(b)];
        }
    });
}

/// Sorts `len` keys, which `make` writes from a given position on, as often as it is asked. `finish` then gets each sorted
/// stretch while that is in the cache. Keys that differ only in their last `joined_bits` stay in one stretch.
pub fn sorted<K: Key>(
    len: usize,
    joined_bits: u32,
    make: &(dyn Fn(usize, &mut [K]) + Sync),
    finish: &(dyn Fn(&mut [K]) + Sync),
) -> Result<Array<K>> {
    let mut keys = Array::scratch(len)?;
    let lengths = if len < MANY {
        make(0, &mut keys);
        vec![len]
    } else {
        deal(&mut keys, joined_bits, make)?
    };
    let mut buckets = parallel::split(&mut keys, lengths);
    let per_task = buckets.len().div_ceil(8 * parallel::threads());
    parallel::map(buckets.chunks_mut(per_task).collect(), |buckets| {
        let mut sorter = Sorter::default();
        buckets.iter_mut().try_for_each(|bucket| sorter.sort(bucket).map(|()| finish(bucket)))
    })?;
    Ok(keys)
}

/// Writes the keys bucket by bucket, and gives the buckets' lengths.
fn deal<K: Key>(keys: &mut [K], joined_bits: u32, make: &(dyn Fn(usize, &mut [K]) + Sync)) -> Result<Vec<usize>> {
    let (len, mut sample) = (keys.len(), [K::zeroed(); SAMPLES]);
    sample.chunks_mut(1).enumerate().for_each(|(number, key)| make(number * (len / SAMPLES), key));
    sample.sort_unstable();
    // A few strays, such as a nan, would squeeze all the others into one slot.
    let [least, greatest]: [i64; 2] = [sample[2].into(), sample[SAMPLES - 3].into()];
    let least = least >> joined_bits << joined_bits;
    let slots = Slots::between(least, greatest, (len.ilog2() - 4).min(MOST_SLOT_BITS));
    let slots = Slots::of_width(least, greatest, slots.shift.max(joined_bits));

    let parts = parallel::even_ranges(len, parallel::threads().min(len / (MANY / 2)));
    let counts = parallel::map(parts.clone(), |part| {
        let mut counts = Array::<usize>::zeroed(slots.count)?;
        for_each_key(part, slots, make, |_, slot| counts[slot] += 1);
        Ok(counts)
    })?;
    let room = (BUCKET_BYTES / size_of::<K>()).max(len / MOST_BUCKETS);
    let (mut bucket_of, mut lengths, mut shares) = (Vec::with_capacity(slots.count), vec![0], vec![0; parts.len()]);
    for slot in 0..slots.count {
        let (count, last) = (counts.iter().map(|own| own[slot]).sum::<usize>(), lengths[lengths.len() - 1]);
        if count > 0 && last > 0 && last + count > room {
            lengths.push(0);
            shares.resize(shares.len() + parts.len(), 0);
        }
        let bucket = lengths.len() - 1;
        bucket_of.push(bucket as u16);
        lengths[bucket] += count;
        shares[bucket * parts.len()..].iter_mut().zip(&counts).for_each(|(share, own)| *share += own[slot]);
    }
    let mut places: Vec<Vec<_>> = parts.iter().map(|_| Vec::new()).collect();
    for (number, share) in parallel::split(keys, shares).into_iter().enumerate() {
        places[number % parts.len()].push(share.iter_mut());
    }
    parallel::for_each(parts.into_iter().zip(places).collect(), |(part, mut places)| {
        for_each_key(part, slots, make, |key, slot| {
            if let Some(place) = places[usize::from(bucket_of[slot])].next() {
                *place = key;
            }
        });
    });
    Ok(lengths)
}

#[inline(always)]
fn for_each_key<K: Key>(
    part: std::ops::Range<usize>,
    slots: Slots,
    make: &dyn Fn(usize, &mut [K]),
    mut visit: impl FnMut(K, usize),
) {
    let (mut keys, mut found) = ([K::zeroed(); BATCH], [0u32; BATCH]);
    for start in part.clone().step_by(BATCH) {
        let keys = &mut keys[..BATCH.min(part.end - start)];
        make(start, keys);
        vectorized!(found.iter_mut().zip(&*keys).for_each(|(slot, &key)| *slot = slots.nearest(key) as u32));
        keys.iter().zip(&found).for_each(|(&key, &slot)| visit(key, slot as usize));
    }
}

#[cfg(test)]
mod tests {
    use rand::{Rng, SeedableRng};

    use super::*;

    #[test]
    fn keys_of_any_spread_come_out_as_the_standard_library_sorts_them() {
        let mut random = rand_chacha::ChaCha8Rng::seed_from_u64(1);
        let spreads: [fn(i64) -> i64; 6] = [
            |x| x,
            |x| x % 5,
            |x| x >> (x & 63),
            |_| 7,
            |x| (x % 3) << 62 | x & 0xfff,
            |x| if x % 999 == 0 { x } else { x % 9999 },
        ];
        for (len, spread) in
            [0, 1, 65, 1000, 70_000, 300_000].into_iter().flat_map(|len| spreads.map(|spread| (len, spread)))
        {
            let mut keys: Vec<i64> = (0..len).map(|_| spread(random.random())).collect();
            let found =
                sorted(len, 0, &|start, to: &mut [i64]| to.copy_from_slice(&keys[start..][..to.len()]), &|_| ())
                    .unwrap();
            keys.sort_unstable();
            assert!(found[..] == keys, "{len} keys");
        }
    }
}
