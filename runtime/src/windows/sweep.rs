//! Takes a formula over windows of any strides, on all threads if they are large.

use std::cell::RefCell;
use std::ops::Range;
use std::sync::Arc;

use marlin_compiler::facts::Precision;
use marlin_compiler::ops::{Formula, Reduction};
use smallvec::SmallVec;

use super::line::LONGEST_LINE;
use super::{Window, copy_line};
use crate::base::{Context, Result, parallel};
use crate::cells::{Kernel, Mode, PARTIAL_SUMS, TILE, is_among};
use crate::kernels::summary::{BLOCK, Summary};
use crate::matrix::with_real;

/// Rows shorter than this take longer to start on than a column takes to gather.
const SHORT_ROW: usize = 16;
/// The least work for a thread, in additions and in elements read or written.
const LEAST_SHARE: usize = 50_000;
/// Shares of this much work are worth balancing, at the price of which core's cache has their rows.
const LARGE_SHARE: usize = 1 << 22;
const MOST_SHARES: usize = 256;
/// From this many elements on, the second-level cache may not hold all windows.
const BEYOND_CACHE: usize = 1 << 13;
/// What starting on a row costs, in elements.
const ROW_COST: usize = 64;

#[repr(align(64))]
#[derive(Clone)]
struct Tile([f64; TILE]);

thread_local!(static TILES: RefCell<Vec<Tile>> = RefCell::default());

type AfterShare<'a> = dyn Fn(usize, usize) + Sync + 'a;

pub struct Sweep {
    formula: Formula,
    streams: usize,
    work_per_element: usize,
    /// If there is one, the last output is not stored but reduced.
    fold: Option<Reduction>,
    kernel: Option<Arc<Kernel>>,
}

impl Sweep {
    /// The formula must have no more streams than [`Mode`] has bits for.
    pub fn new(formula: Formula, fold: Option<Reduction>) -> Sweep {
        let streams = formula.stream_count();
        let work_per_element = formula.cost() as usize + streams + formula.outputs.len();
        Sweep { formula, streams, work_per_element, fold, kernel: None }
    }

    /// `windows` are the streams and then the stored outputs. Gives the reduction, if there is one.
    ///
    /// # Safety
    /// The windows must be of this size, and of the formula's precisions. Nothing else may touch the outputs, which must
    /// be apart from each other and from the streams, except that the last term's may be exactly a stream.
    #[inline]
    pub unsafe fn run(
        &mut self,
        context: &Context,
        size: [usize; 2],
        windows: &mut [Window],
        scalars: &[f64],
    ) -> Result<Summary> {
        // SAFETY: promised by the caller.
        unsafe { self.run_with(context, size, windows, scalars, &|_, _| {}) }
    }

    /// The thread that has done one of some shares of the windows' lines then calls `after_share` with both numbers.
    ///
    /// # Safety
    /// As for [`Sweep::run`].
    pub unsafe fn run_with(
        &mut self,
        context: &Context,
        size: [usize; 2],
        windows: &mut [Window],
        scalars: &[f64],
        after_share: &AfterShare,
    ) -> Result<Summary> {
        if size.contains(&0) {
            return Ok(Summary::default());
        }
        let size = arranged(size, windows, self.streams);
        // SAFETY: promised by the caller. A sweep that reduces changes none of its streams, so it can be repeated.
        unsafe {
            let summary = self.arranged_run(context, size, windows, scalars, false, after_share)?;
            // A plain sum may have overflowed only on the way.
            if self.fold == Some(Reduction::Sum) && !summary.finish(Reduction::Sum).is_finite() {
                return self.arranged_run(context, size, windows, scalars, true, after_share);
            }
            Ok(summary)
        }
    }

    /// # Safety
    /// As for [`Sweep::run`].
    #[inline]
    unsafe fn arranged_run(
        &mut self,
        context: &Context,
        size: [usize; 2],
        windows: &[Window],
        scalars: &[f64],
        is_careful: bool,
        after_share: &AfterShare,
    ) -> Result<Summary> {
        let cells = size[0] * size[1];
        let with_step = |step: isize| {
            let has_step =
                |window: &Window| window.strides[1] == step && (step == 0 || window.precision == Precision::F64);
            windows[..self.streams]
                .iter()
                .enumerate()
                .map(|(stream, window)| u64::from(has_step(window)) << stream)
                .sum()
        };
        // Up to the longest line, a sum has the bits that compiled loops give.
        let is_summed = self.fold == Some(Reduction::Sum) && cells > LONGEST_LINE && size[1] >= TILE / 4 && !is_careful;
        let is_double = self.formula.outputs.last().is_some_and(|last| last.element.precision() == Precision::F64);
        let mode = Mode { steady: with_step(0), backwards: with_step(-8), summed: usize::from(is_summed && is_double) };
        self.kernel.take_if(|kernel| kernel.mode != mode);
        let kernel = self.kernel.get_or_insert_with(|| Kernel::of(&self.formula, mode));
        kernel.expect(cells + ROW_COST * size[0]);
        let folded = self.fold.zip(self.formula.outputs.last()).map(|(fold, last)| (fold, last.element.precision()));
        let goes_back = self.fold.is_none() && cells >= BEYOND_CACHE && parallel::turns_back();

        let work = cells.saturating_mul(self.work_per_element);
        // A sum's shares depend on the shapes alone, so that it repeats exactly.
        let threads = if self.fold.is_some() { 2 } else { context.threads };
        let shares = (work / LEAST_SHARE).min(threads * (work / LARGE_SHARE / threads).clamp(1, MOST_SHARES / 2));
        // Within a large share, the processor fetches ahead better if the rows go forwards.
        let job =
            Job { kernel, windows, streams: self.streams, scalars, folded, goes_back: goes_back && work < LARGE_SHARE };
        if shares <= 1 || cells <= LONGEST_LINE {
            // SAFETY: promised by the caller.
            let summary = unsafe { job.run(0..size[0], 0..size[1]) };
            after_share(0, 1);
            return Ok(summary);
        }
        let share = |number: usize| {
            context.check_cancelled()?;
            let number = if goes_back { parallel::mirrored(number, shares) } else { number };
            let axis = usize::from(size[0] < 4 * shares && size[0] < size[1]);
            let mut ranges = size.map(|side| 0..side);
            ranges[axis] = parallel::even_range(size[axis], shares, number);
            let [rows, cols] = ranges;
            // SAFETY: promised by the caller, and the shares are apart.
            let summary = unsafe { job.run(rows, cols) };
            after_share(number, shares);
            Ok(summary)
        };
        parallel::in_halves(0..shares, &share, &|mut first: Summary, second| {
            self.fold.into_iter().for_each(|fold| first.merge(fold, second));
            first
        })
    }
}

/// Turns and joins the windows' rows so that they are long, and contiguous if possible. Gives the new size.
#[inline]
pub(super) fn arranged(size: [usize; 2], windows: &mut [Window], streams: usize) -> [usize; 2] {
    let [rows, cols] = size;
    if rows == 1 {
        return size;
    }
    if cols > 1 && windows.iter().all(|window| window.strides[0] == window.strides[1] * cols as isize) {
        return [1, rows * cols];
    }
    let leading = windows[streams..].last().or(windows.iter().find(|window| !window.strides.contains(&0)));
    let lies_by_columns = leading.is_some_and(|window| window.strides[0].abs() < window.strides[1].abs());
    let [inner, outer] = if lies_by_columns { [rows, cols] } else { [cols, rows] };
    if lies_by_columns == (inner < SHORT_ROW && outer > inner) {
        return size;
    }
    windows.iter_mut().for_each(|window| *window = window.transposed());
    [cols, rows]
}

struct Job<'a> {
    kernel: &'a Kernel,
    windows: &'a [Window],
    streams: usize,
    scalars: &'a [f64],
    folded: Option<(Reduction, Precision)>,
    goes_back: bool,
}

impl Job<'_> {
    /// # Safety
    /// As for [`Sweep::run`], in these rows and columns.
    #[inline]
    unsafe fn run(&self, rows: Range<usize>, cols: Range<usize>) -> Summary {
        let count = self.windows.len() + usize::from(self.folded.is_some()) + self.kernel.temporaries();
        TILES.with_borrow_mut(|own| {
            if own.len() < count {
                own.resize(count, Tile([0.0; TILE]));
            }
            let mut tiles: SmallVec<[*mut u8; 24]> = SmallVec::new();
            own[..count].iter_mut().for_each(|tile| tiles.push(tile.0.as_mut_ptr().cast()));
            // SAFETY: promised by the caller.
            let mut through = |cols: Range<usize>| unsafe { self.through(rows.clone(), cols, &mut tiles) };
            if !self.goes_back || rows.len() > 1 {
                return through(cols);
            }
            cols.clone()
                .step_by(BEYOND_CACHE / 2)
                .rev()
                .for_each(|first| _ = through(first..cols.end.min(first + BEYOND_CACHE / 2)));
            Summary::default()
        })
    }

    /// # Safety
    /// As for [`Job::run`]. There must be a tile for each window, for what is reduced, and for each temporary.
    #[inline]
    unsafe fn through(&self, rows: Range<usize>, cols: Range<usize>, tiles: &mut [*mut u8]) -> Summary {
        let (kernel, windows) = (self.kernel, self.windows);
        let is_packed = |window: &Window| window.strides[1] != window.precision.bytes() as isize;
        let is_backwards = |position: usize| is_among(kernel.mode.backwards, position);
        let is_summed = kernel.mode.summed > 0;
        let needs_tiles = self.folded.is_some() && !is_summed
            || !kernel.is_one_loop()
            || windows
                .iter()
                .enumerate()
                .any(|(at, window)| is_packed(window) && !kernel.is_steady(at) && !is_backwards(at));
        let longest = if needs_tiles {
            TILE
        } else if is_summed {
            BLOCK
        } else {
            usize::MAX
        };
        let rows = rows.clone().map(|row| if self.goes_back { rows.start + rows.end - 1 - row } else { row });
        if let (Some(entry), false, true) = (kernel.one_loop(), needs_tiles, kernel.mode == Mode::default()) {
            // Rows may be short, so the usual case gets a loop with nothing to decide.
            for row in rows {
                tiles.iter_mut().zip(windows).for_each(|(tile, window)| *tile = window.at(row, cols.start));
                // SAFETY: promised by the caller.
                unsafe { entry(tiles.as_ptr() as usize, self.scalars.as_ptr() as usize, cols.len()) };
            }
            return Summary::default();
        }
        let (mut summary, mut numbers) = (Summary::default(), SmallVec::<[f64; 16]>::new());
        for row in rows {
            // SAFETY: promised by the caller; what goes through a tile is no longer than one.
            unsafe {
                let mut scalars = self.scalars;
                if kernel.mode.steady != 0 {
                    numbers.clear();
                    numbers.extend_from_slice(scalars);
                    let steady = windows.iter().enumerate().filter(|window| kernel.is_steady(window.0));
                    steady.for_each(|(_, window)| numbers.push(window.get(row, 0)));
                    scalars = &numbers;
                }
                let mut col = cols.start;
                while col < cols.end {
                    let len = longest.min(cols.end - col);
                    for (position, (window, tile)) in windows.iter().zip(&mut *tiles).enumerate() {
                        let width = window.precision.bytes() as isize;
                        if !is_packed(window) {
                            *tile = window.at(row, col);
                        } else if is_backwards(position) {
                            *tile = window.at(row, col + len - 1);
                        } else if position < self.streams && window.strides[1] != 0 {
                            copy_line(window.at(row, col), window.strides[1], *tile, width, len, window.precision);
                        }
                    }
                    let starts_block = (col - cols.start).is_multiple_of(BLOCK);
                    let sums =
                        tiles.get(windows.len()).filter(|_| is_summed).map(|tile| tile.cast::<[f64; PARTIAL_SUMS]>());
                    sums.filter(|_| starts_block).into_iter().for_each(|sums| *sums = [0.0; PARTIAL_SUMS]);
                    kernel.run(tiles, scalars, len);
                    for (window, &tile) in
                        windows.iter().zip(&*tiles).skip(self.streams).filter(|pair| is_packed(pair.0))
                    {
                        let width = window.precision.bytes() as isize;
                        copy_line(tile, width, window.at(row, col), window.strides[1], len, window.precision);
                    }
                    if let Some(sums) = sums {
                        let in_block = (col - cols.start) % BLOCK + len;
                        if in_block == BLOCK || col + len == cols.end {
                            summary.merge(Reduction::Sum, Summary::of_sum((*sums).iter().sum(), in_block));
                        }
                    } else if let Some((reduction, precision)) = self.folded {
                        let part = with_real!(precision, T => {
                            Summary::of(reduction, false, std::slice::from_raw_parts(tiles[windows.len()].cast::<T>(), len))
                        });
                        summary.merge(reduction, part);
                    }
                    col += len;
                }
            }
        }
        summary
    }
}
