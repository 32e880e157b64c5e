//! When to use several threads, and how to cut work for them.

use std::cell::Cell;
use std::ops::Range;

use rayon::prelude::*;

use crate::base::Result;

/// About 20 µs of simple work, which is several times the cost of handing it to another thread.
const TASK_ELEMENTS: usize = 1 << 15;

/// Work outside a run's pool stays on its thread. rayon's global pool would outlive the run, and a forked process would
/// wait for its threads for ever.
pub fn threads() -> usize {
    if rayon::current_thread_index().is_some() { rayon::current_num_threads() } else { 1 }
}

pub fn pays(elements: usize) -> bool {
    elements >= 2 * TASK_ELEMENTS && threads() > 1
}

pub fn rows_per_task(row_work: usize) -> usize {
    TASK_ELEMENTS.div_ceil(row_work.max(1))
}

/// Calls `work` with the position of each piece of `items`, and the piece; on all threads if there are several.
pub fn for_each_piece<T: Send>(items: &mut [T], piece: usize, work: impl Fn(usize, &mut [T]) + Sync) {
    if items.len() > piece.max(1) && threads() > 1 {
        items.par_chunks_mut(piece.max(1)).enumerate().for_each(|(number, items)| work(number * piece, items));
    } else {
        items.chunks_mut(piece.max(1)).enumerate().for_each(|(number, items)| work(number * piece, items));
    }
}

pub fn for_each<T: Send>(tasks: Vec<T>, work: impl Fn(T) + Sync + Send) {
    if threads() > 1 { tasks.into_par_iter().with_max_len(1).for_each(work) } else { tasks.into_iter().for_each(work) }
}

pub fn all<T: Send>(tasks: Vec<T>, holds: impl Fn(T) -> bool + Sync + Send) -> bool {
    if tasks.len() > 1 && threads() > 1 {
        tasks.into_par_iter().with_max_len(1).all(holds)
    } else {
        tasks.into_iter().all(holds)
    }
}

/// The results of the tasks, in order. Of several errors, the first task's is the one reported.
pub fn map<T: Send, R: Send>(tasks: Vec<T>, work: impl Fn(T) -> Result<R> + Sync + Send) -> Result<Vec<R>> {
    if tasks.len() <= 1 || threads() == 1 {
        return tasks.into_iter().map(work).collect();
    }
    tasks.into_par_iter().with_max_len(1).map(work).collect::<Vec<_>>().into_iter().collect()
}

pub fn sort_by_key<T: Send, K: Ord>(items: &mut [T], key: impl Fn(&T) -> K + Sync) {
    // Sorting does a dozen times as much with each element as the simple work that `pays` is about.
    if pays(12 * items.len()) { items.par_sort_unstable_by_key(key) } else { items.sort_unstable_by_key(key) }
}

/// `0..len` in `count` nearly equal ranges.
pub fn even_ranges(len: usize, count: usize) -> Vec<Range<usize>> {
    (0..count).map(|part| even_range(len, count, part)).collect()
}

pub fn even_range(len: usize, count: usize, part: usize) -> Range<usize> {
    let bound = |part: usize| (len as u128 * part as u128 / count as u128) as usize;
    bound(part)..bound(part + 1)
}

/// Merges the tasks' results by halves. This thread starts on the first half, so it tends to meet the same data each time.
pub fn in_halves<R: Send>(
    tasks: Range<usize>,
    work: &(impl Fn(usize) -> Result<R> + Sync),
    merge: &(impl Fn(R, R) -> R + Sync),
) -> Result<R> {
    if tasks.len() == 1 {
        return work(tasks.start);
    }
    let middle = tasks.start.midpoint(tasks.end);
    let (first, second) =
        (|| in_halves(tasks.start..middle, work, merge), || in_halves(middle..tasks.end, work, merge));
    let (first, second) = beside(first, second);
    Ok(merge(first?, second?))
}

/// Whether this pass over much memory should go backwards. Taking turns lets each start on what is still in the cache.
pub fn turns_back() -> bool {
    thread_local!(static GOES_BACK: Cell<bool> = const { Cell::new(true) });
    GOES_BACK.with(|goes_back| {
        goes_back.update(|went_back| !went_back);
        goes_back.get()
    })
}

/// The task that takes another's place when each thread goes through its own stretch of them backwards.
pub fn mirrored(task: usize, count: usize) -> usize {
    let length = count.div_ceil(threads());
    let first = task / length * length;
    first + (count.min(first + length) - 1 - task)
}

/// As [`map`], for tasks that are consecutive parts of a pass over memory. In a short pass each thread keeps to its own
/// stretch, since fetching a part from another core's cache costs more than helping that core saves.
pub fn map_to_and_fro<R: Send>(
    count: usize,
    is_short: bool,
    work: impl Fn(usize) -> Result<R> + Sync + Send,
) -> Result<Vec<R>> {
    let goes_back = turns_back();
    let order: Vec<usize> = (0..count).map(|task| if goes_back { mirrored(task, count) } else { task }).collect();
    let stretches = order.chunks(if is_short { count.div_ceil(threads()) } else { 1 }).collect();
    let stretch = |tasks: &[usize]| Ok(tasks.iter().map(|&task| (task, work(task))).collect::<Vec<_>>());
    let mut results: Vec<_> = map(stretches, stretch)?.into_iter().flatten().collect();
    results.sort_unstable_by_key(|result| result.0);
    results.into_iter().map(|result| result.1).collect()
}

/// This thread starts on the first.
pub fn beside<A: Send, B: Send>(first: impl FnOnce() -> A + Send, second: impl FnOnce() -> B + Send) -> (A, B) {
    if threads() > 1 { rayon::join(first, second) } else { (first(), second()) }
}

/// How many tasks to make of this much work: enough to balance, and none too small.
pub fn task_count(elements: usize) -> usize {
    if pays(elements) { (elements / TASK_ELEMENTS).min(8 * threads()) } else { 1 }
}

/// Cuts a slice into consecutive pieces of the given lengths.
pub fn split<T>(mut items: &mut [T], lengths: impl IntoIterator<Item = usize>) -> Vec<&mut [T]> {
    lengths.into_iter().map(|length| items.split_off_mut(..length).unwrap_or_default()).collect()
}
