//! A formula along vectors of f64 that are not long, with next to nothing to set up. Compiled loops call it.

use std::mem::MaybeUninit;
use std::sync::Arc;

use marlin_compiler::facts::Precision;
use marlin_compiler::ops::{Formula, Reduction};

use super::{copy_line, few};
use crate::cells::native::Entry;
use crate::cells::{Kernel, Mode, TILE};
use crate::kernels::summary::Summary;

pub const LONGEST_LINE: usize = 2048;
const MOST_TILES: usize = 32;

/// The step counts bytes, and is positive.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Line {
    address: *mut u8,
    step: isize,
}

impl Line {
    #[inline]
    fn meets(&self, other: &Line, len: usize) -> bool {
        self.address.addr().abs_diff(other.address.addr()) < len * size_of::<f64>()
    }
}

pub struct LineFormula {
    kernel: Arc<Kernel>,
    streams: usize,
    pub scalars: usize,
}

impl LineFormula {
    /// The formula has one output, which is its last term. `None` if it is too long.
    pub fn new(formula: &Formula, scalars: usize) -> Option<LineFormula> {
        let (kernel, streams) = (Kernel::of(formula, Mode::default()), formula.stream_count());
        kernel.expect(usize::MAX / 2);
        (streams + 1 + kernel.temporaries() <= MOST_TILES).then_some(LineFormula { kernel, streams, scalars })
    }

    /// The function that does all of [`LineFormula::run`] for lines whose elements lie side by side and do not overlap.
    pub fn native(&self) -> Option<Entry> {
        self.kernel.one_loop()
    }

    /// The f64s of scratch space that it needs.
    pub fn scratch(&self) -> usize {
        (self.streams + 1) * LONGEST_LINE + self.kernel.temporaries() * TILE
    }

    /// `lines` are the streams and then the output, which is written as if all had been read before.
    ///
    /// # Safety
    /// Each line must have `len` elements, up to [`LONGEST_LINE`]. Nothing else may touch the output or the scratch space.
    #[inline]
    pub unsafe fn run(&self, lines: *const Line, scalars: &[f64], len: usize, scratch: *mut f64) {
        const WIDTH: isize = size_of::<f64>() as isize;
        let mut tiles = [MaybeUninit::<*mut u8>::uninit(); MOST_TILES];
        let (streams, count) = (self.streams, self.streams + 1 + self.kernel.temporaries());
        let own = |position: usize| scratch.wrapping_add(position * LONGEST_LINE).cast::<u8>();
        // SAFETY: promised by the caller. The first `count` tiles are set before they are read.
        unsafe {
            let output = *lines.add(streams);
            for (position, tile) in tiles[..streams].iter_mut().enumerate() {
                let line = *lines.add(position);
                let is_in_the_way = output.step == WIDTH && line.address != output.address && line.meets(&output, len);
                if line.step == WIDTH && !is_in_the_way {
                    tile.write(line.address);
                } else {
                    copy_line(line.address, line.step, *tile.write(own(position)), WIDTH, len, Precision::F64);
                }
            }
            tiles[streams].write(if output.step == WIDTH { output.address } else { own(streams) });
            for (temporary, tile) in tiles[streams + 1..count].iter_mut().enumerate() {
                tile.write(own(streams + 1).add(temporary * TILE * size_of::<f64>()));
            }
            let tiles = std::slice::from_raw_parts_mut(tiles.as_mut_ptr().cast::<*mut u8>(), count);
            let mut left = len;
            while left > TILE && !self.kernel.is_one_loop() {
                self.kernel.run(tiles, scalars, TILE);
                tiles[..=streams].iter_mut().for_each(|tile| *tile = tile.add(TILE * size_of::<f64>()));
                left -= TILE;
            }
            self.kernel.run(tiles, scalars, left);
            if output.step != WIDTH {
                copy_line(own(streams), WIDTH, output.address, output.step, len, Precision::F64);
            }
        }
    }
}

/// With the bits that a piece gets for a vector: from [`few::reduce`], or from a sweep, a tile at a time.
pub fn reduce(reduction: Reduction, items: &[f64]) -> f64 {
    if items.len() <= TILE {
        return few::reduce(reduction, items);
    }
    let mut whole = Summary::default();
    items.chunks(TILE).for_each(|tile| whole.merge(reduction, Summary::of(reduction, false, tile)));
    whole.finish(reduction)
}
