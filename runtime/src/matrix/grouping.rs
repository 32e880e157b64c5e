//! Brings entries into the order of their groups, such as rows, on all threads.
//!
//! Writing each straight to its place would miss the cache every time. So they are first dealt into a few hundred buckets of
//! neighbouring groups, and each bucket is then put in order by itself.

use std::ops::Range;

use bytemuck::Pod;

use crate::base::{Result, parallel};
use crate::memory::Array;

const BUCKET_BITS: u32 = 8;

/// Entries of a group, an index and a value, in pieces that threads can go through side by side, and more than once.
pub trait Listing<I, V>: Sync {
    fn pieces(&self) -> usize;
    fn for_each(&self, piece: usize, visit: impl FnMut(usize, I, V));
}

/// The entries that a function gives for each of some ranges.
pub struct InRanges<F>(pub Vec<Range<usize>>, pub F);

impl<I, V, Entries: Iterator<Item = (usize, I, V)>, F: Fn(Range<usize>) -> Entries + Sync> Listing<I, V>
    for InRanges<F>
{
    fn pieces(&self) -> usize {
        self.0.len()
    }

    #[inline]
    fn for_each(&self, piece: usize, mut visit: impl FnMut(usize, I, V)) {
        self.1(self.0[piece].clone()).for_each(|(group, index, value)| visit(group, index, value));
    }
}

pub struct Grouped<I: Pod, V: Pod> {
    /// Each group's first entry, and then the number of entries.
    pub starts: Array<usize>,
    pub indices: Array<I>,
    pub values: Array<V>,
}

/// Within a group, the entries keep their order.
pub fn grouped<I: Pod + Send, V: Pod + Send>(groups: usize, listing: &impl Listing<I, V>) -> Result<Grouped<I, V>> {
    let shift = (usize::BITS - groups.leading_zeros()).saturating_sub(BUCKET_BITS).clamp(6, u16::BITS);
    let (buckets, pieces) = (groups.div_ceil(1 << shift), listing.pieces());
    let counts = parallel::map((0..pieces).collect(), |piece| {
        let mut counts = vec![0; buckets];
        listing.for_each(piece, |group, _, _| counts[group >> shift] += 1);
        Ok(counts)
    })?;
    let lengths: Vec<usize> = (0..buckets).map(|bucket| counts.iter().map(|own| own[bucket]).sum()).collect();
    let total = lengths.iter().sum();
    let (mut nearby, mut indices, mut values) =
        (Array::<u16>::scratch(total)?, Array::scratch(total)?, Array::scratch(total)?);

    let shares = || (0..buckets).flat_map(|bucket| counts.iter().map(move |own| own[bucket]));
    let mut places: Vec<Vec<_>> = (0..pieces).map(|_| Vec::with_capacity(buckets)).collect();
    let rooms = parallel::split(&mut nearby, shares()).into_iter().zip(parallel::split(&mut indices, shares()));
    for (number, ((nearby, indices), values)) in rooms.zip(parallel::split(&mut values, shares())).enumerate() {
        places[number % pieces].push(nearby.iter_mut().zip(indices).zip(values));
    }
    parallel::for_each(places.into_iter().enumerate().collect(), |(piece, mut places)| {
        listing.for_each(piece, |group, index, value| {
            if let Some(((nearby, index_place), value_place)) = places[group >> shift].next() {
                (*nearby, *index_place, *value_place) = ((group & !(usize::MAX << shift)) as u16, index, value);
            }
        });
    });

    let (mut starts, mut first) = (Array::<usize>::scratch(groups + 1)?, 0);
    starts[0] = 0;
    let own = || lengths.iter().copied();
    let rooms = parallel::split(&mut indices, own()).into_iter().zip(parallel::split(&mut values, own()));
    let mut buckets: Vec<_> = rooms
        .zip(starts[1..].chunks_mut(1 << shift))
        .map(|((indices, values), ends)| {
            first += indices.len();
            Bucket {
                first: first - indices.len(),
                nearby: &nearby[first - indices.len()..first],
                indices,
                values,
                ends,
            }
        })
        .collect();
    let per_task = buckets.len().div_ceil(4 * parallel::task_count(total + groups) - 3).max(1);
    parallel::map(buckets.chunks_mut(per_task).collect(), |buckets| {
        let mut spare = Default::default();
        buckets.iter_mut().try_for_each(|bucket| bucket.arrange(&mut spare))
    })?;
    Ok(Grouped { starts, indices, values })
}

struct Bucket<'a, I, V> {
    /// How many entries the earlier buckets have.
    first: usize,
    /// Each entry's group, counted from the bucket's first.
    nearby: &'a [u16],
    indices: &'a mut [I],
    values: &'a mut [V],
    ends: &'a mut [usize],
}

impl<I: Pod, V: Pod> Bucket<'_, I, V> {
    fn arrange(&mut self, (indices, values): &mut (Array<I>, Array<V>)) -> Result<()> {
        indices.truncate(0);
        values.truncate(0);
        indices.extend(self.indices)?;
        values.extend(self.values)?;
        self.ends.fill(0);
        self.nearby.iter().for_each(|&group| self.ends[usize::from(group)] += 1);
        self.ends.iter_mut().fold(self.first, |start, end| start + std::mem::replace(end, start));
        for ((&group, &index), &value) in self.nearby.iter().zip(indices.iter()).zip(values.iter()) {
            let next = &mut self.ends[usize::from(group)];
            (self.indices[*next - self.first], self.values[*next - self.first]) = (index, value);
            *next += 1;
        }
        Ok(())
    }
}
