//! Fetches the next strip's operands from memory while this strip is being computed.
//!
//! The processor fetches ahead only while a loop reads a stream, so memory would idle during all the work on
//! what is already in the cache. Kernels call [`tick`] at short intervals, and the next strip's cache lines
//! are spread evenly over as many ticks as the last strip had.

use std::cell::Cell;

use super::prefetch;

const LINE: usize = 64;
const MOST_STREAMS: usize = 4;
/// More lines than this at once would stall the thread until they came.
const MOST_LINES_PER_TICK: usize = 64;

struct Stream {
    next: Cell<*const u8>,
    end: Cell<*const u8>,
    step: Cell<usize>,
}

struct Lookahead {
    streams: [Stream; MOST_STREAMS],
    count: Cell<usize>,
    ticks: Cell<usize>,
}

thread_local! {
    static LOOKAHEAD: Lookahead = const {
        Lookahead {
            streams: [const { Stream { next: Cell::new(std::ptr::null()), end: Cell::new(std::ptr::null()), step: Cell::new(0) } }; MOST_STREAMS],
            count: Cell::new(0),
            ticks: Cell::new(0),
        }
    };
}

/// Sets the ranges of memory, as starts and numbers of bytes, that the coming ticks fetch. They are never read.
pub fn aim(ranges: impl Iterator<Item = (*const u8, usize)>) {
    LOOKAHEAD.with(|lookahead| {
        let ticks = lookahead.ticks.replace(0).max(1);
        lookahead.count.set(0);
        for (stream, (start, bytes)) in lookahead.streams.iter().zip(ranges) {
            stream.next.set(start);
            stream.end.set(start.wrapping_add(bytes));
            stream.step.set(LINE * bytes.div_ceil(LINE * ticks).min(MOST_LINES_PER_TICK));
            lookahead.count.update(|count| count + 1);
        }
    });
}

#[inline(always)]
pub fn tick() {
    LOOKAHEAD.with(
        #[inline(always)]
        |lookahead| {
            lookahead.ticks.update(|ticks| ticks.wrapping_add(1));
            for stream in lookahead.streams.iter().take(lookahead.count.get()) {
                let mut next = stream.next.get();
                let stop = next.wrapping_add(stream.step.get()).min(stream.end.get());
                while next < stop {
                    prefetch(next);
                    next = next.wrapping_add(LINE);
                }
                stream.next.set(next);
            }
        },
    );
}
