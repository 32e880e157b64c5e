//! The windows of one image, which lies in the order (y, x, channel). Each function takes a range of the windows, which
//! count row by row, and a matrix with a row for each of those.

use std::ops::Range;

use ndarray::{ArrayView2, ArrayViewMut2};

use crate::matrix::Real;
use crate::simd::vectorized;

/// Channels and short runs are taken this many at a time.
const GROUP: usize = 8;

#[derive(Clone, Copy)]
pub struct Geometry {
    pub height: usize,
    pub width: usize,
    /// The side of a window.
    pub size: usize,
    pub stride: usize,
    pub pad: usize,
}

impl Geometry {
    /// How many windows fit down and across.
    pub fn counts(&self) -> [usize; 2] {
        [self.height, self.width].map(|side| (side + 2 * self.pad - self.size) / self.stride + 1)
    }

    /// The top left corner of each window, in the padded image.
    #[inline(always)]
    fn corners(&self, windows: Range<usize>) -> impl Iterator<Item = [usize; 2]> {
        let (across, stride) = (self.counts()[1], self.stride);
        let mut next = [windows.start / across, windows.start % across];
        windows.map(move |_| {
            let [y, x] = next;
            next = if x + 1 < across { [y, x + 1] } else { [y + 1, 0] };
            [y * stride, x * stride]
        })
    }

    /// The positions along a window's side that lie inside the image.
    #[inline(always)]
    fn inside(&self, start: usize, side: usize) -> Range<usize> {
        let first = self.pad.saturating_sub(start).min(self.size);
        first..(side + self.pad).saturating_sub(start).clamp(first, self.size)
    }

    /// The lines of a window within the image: their length, and where each starts in the patch and in the image.
    #[inline(always)]
    fn lines(&self, [top, left]: [usize; 2], channels: usize) -> (usize, impl Iterator<Item = [usize; 2]>) {
        let (Geometry { width, size, pad, .. }, across) = (*self, self.inside(left, self.width));
        let down = if across.is_empty() { 0..0 } else { self.inside(top, self.height) };
        let starts = move |y: usize| [y * size + across.start, (top + y - pad) * width + left + across.start - pad];
        ((across.end - across.start) * channels, down.map(move |y| starts(y).map(|pixel| pixel * channels)))
    }

    fn channels<T>(&self, image: &[T]) -> usize {
        image.len() / (self.height * self.width)
    }
}

pub fn patches<T: Real>(geometry: Geometry, image: &[T], windows: Range<usize>, patches: &mut [T]) {
    let (channels, size) = (geometry.channels(image), geometry.size);
    let (line, pitch) = (size * channels, geometry.width * channels);
    vectorized!(for (first, corner) in (0..).step_by(size * line).zip(geometry.corners(windows)) {
        let [top, left] = corner.map(|start| start.wrapping_sub(geometry.pad));
        let is_whole = top < geometry.height
            && top + size <= geometry.height
            && left < geometry.width
            && left + size <= geometry.width;
        let source = top.wrapping_mul(pitch).wrapping_add(left.wrapping_mul(channels));
        // Whole groups are copied, and the next line is written over what was too much.
        let reach = line.next_multiple_of(GROUP);
        if is_whole
            && source + (size - 1) * pitch + reach <= image.len()
            && first + (size - 1) * line + reach <= patches.len()
        {
            for y in 0..size {
                for at in (0..line.div_ceil(GROUP)).map(|group| group * GROUP) {
                    // SAFETY: the last line's groups have been found to end inside both slices.
                    unsafe {
                        let group: [T; GROUP] = *image.as_ptr().add(source + y * pitch + at).cast();
                        *patches.as_mut_ptr().add(first + y * line + at).cast() = group;
                    }
                    // Or else the compiler makes a call to copy these few bytes.
                    std::hint::black_box(());
                }
            }
            continue;
        }
        let (patch, (length, lines)) = (&mut patches[first..first + size * line], geometry.lines(corner, channels));
        patch.fill(T::ZERO);
        lines.for_each(|[to, from]| patch[to..to + length].copy_from_slice(&image[from..from + length]));
    });
}

pub fn add_patches<T: Real>(geometry: Geometry, patches: ArrayView2<T>, windows: Range<usize>, image: &mut [T]) {
    let channels = geometry.channels(image);
    vectorized!(for (patch, corner) in patches.rows().into_iter().zip(geometry.corners(windows)) {
        let (patch, (length, lines)) = (patch.to_slice().unwrap_or_default(), geometry.lines(corner, channels));
        for [from, to] in lines {
            let ((totals, last_totals), (groups, last)) =
                (image[to..to + length].as_chunks_mut::<GROUP>(), patch[from..from + length].as_chunks::<GROUP>());
            for (total, group) in totals.iter_mut().zip(groups) {
                *total = side_by_side(*total, *group, |total, more| total + more);
                std::hint::black_box(());
            }
            last_totals.iter_mut().zip(last).for_each(|(total, &more)| *total += more);
        }
    });
}

#[inline(always)]
fn side_by_side<T: Real, const N: usize>(mut a: [T; N], b: [T; N], combine: impl Fn(T, T) -> T) -> [T; N] {
    for lane in 0..N {
        a[lane] = combine(a[lane], b[lane]);
    }
    a
}

/// N channels of a window without padding.
#[derive(Clone, Copy)]
struct Window<const N: usize> {
    first: usize,
    size: usize,
    channels: usize,
    pitch: usize,
}

#[inline(always)]
fn group<T: Real, const N: usize>(numbers: &[T], first: usize) -> [T; N] {
    *numbers[first..first + N].as_array().expect("the range has that length")
}

impl<const N: usize> Window<N> {
    #[inline(always)]
    fn for_each_pixel(self, mut visit: impl FnMut(usize)) {
        for y in 0..self.size {
            for x in 0..self.size {
                visit(self.first + y * self.pitch + x * self.channels);
            }
        }
    }

    /// A nan wins.
    #[inline(always)]
    fn greatest<T: Real>(self, image: &[T]) -> [T; N] {
        let mut best = group(image, self.first);
        let better = |best: T, new: T| if (new > best) | new.partial_cmp(&new).is_none() { new } else { best };
        self.for_each_pixel(
            #[inline(always)]
            |at| best = side_by_side(best, group(image, at), better),
        );
        best
    }

    /// 1 for each channel of a pixel that counts: where it is the greatest, or without those, everywhere.
    #[inline(always)]
    fn marks<T: Real>(image: &[T], at: usize, greatest: Option<[T; N]>) -> [T; N] {
        let mark = |own: T, best: T| if own == best { T::of(1.0) } else { T::ZERO };
        greatest.map_or(
            [T::of(1.0); N],
            #[inline(always)]
            |best| side_by_side(group(image, at), best, mark),
        )
    }

    /// Each of the numbers over the count of the pixels that share it.
    #[inline(always)]
    fn shares<T: Real>(self, numbers: [T; N], image: &[T], greatest: Option<[T; N]>) -> [T; N] {
        let mut counts = [T::ZERO; N];
        self.for_each_pixel(
            #[inline(always)]
            |at| counts = side_by_side(counts, Self::marks(image, at, greatest), |a, b| a + b),
        );
        side_by_side(numbers, counts, |number, count| if count > T::ZERO { number / count } else { T::ZERO })
    }
}

#[inline(always)]
fn where_marked<T: Real, const N: usize>(marks: [T; N], numbers: [T; N]) -> [T; N] {
    side_by_side(marks, numbers, |mark, number| if mark > T::ZERO { number } else { T::ZERO })
}

/// Runs a body for each group of channels of each window, with that window's row and the group's first channel.
macro_rules! for_each_group {
    ($geometry:ident, $image:ident, $windows:ident, $rows:expr, |$window:ident, $row:pat_param, $channel:ident| $body:expr) => {{
        let (channels, size) = ($geometry.channels($image), $geometry.size);
        let pitch = $geometry.width * channels;
        vectorized!(for ($row, [top, left]) in $rows.zip($geometry.corners($windows)) {
            let corner = top * pitch + left * channels;
            for $channel in (0..channels / GROUP).map(|group| group * GROUP) {
                let $window = Window::<GROUP> { first: corner + $channel, size, channels, pitch };
                $body
            }
            for $channel in channels / GROUP * GROUP..channels {
                let $window = Window::<1> { first: corner + $channel, size, channels, pitch };
                $body
            }
        })
    }};
}

fn rows_of<'a, T>(matrix: ArrayViewMut2<'a, T>) -> impl Iterator<Item = &'a mut [T]> {
    matrix.into_outer_iter_mut().map(|row| row.into_slice().unwrap_or_default())
}

pub fn window_max<T: Real>(geometry: Geometry, image: &[T], windows: Range<usize>, results: ArrayViewMut2<T>) {
    for_each_group!(geometry, image, windows, rows_of(results), |window, row, channel| {
        let best = window.greatest(image);
        row[channel..channel + best.len()].copy_from_slice(&best);
    });
}

/// The mean of the image's pixels; with a `guide`, of those where that is greatest.
pub fn window_mean<T: Real>(
    geometry: Geometry,
    image: &[T],
    guide: Option<&[T]>,
    windows: Range<usize>,
    results: ArrayViewMut2<T>,
) {
    for_each_group!(geometry, image, windows, rows_of(results), |window, row, channel| {
        let (greatest, guide) = (
            guide.map(
                #[inline(always)]
                |guide| window.greatest(guide),
            ),
            guide.unwrap_or(image),
        );
        let mut sums = [T::ZERO; _];
        window.for_each_pixel(
            #[inline(always)]
            |at| {
                sums =
                    side_by_side(sums, where_marked(Window::marks(guide, at, greatest), group(image, at)), |a, b| {
                        a + b
                    });
            },
        );
        row[channel..channel + sums.len()].copy_from_slice(&window.shares(sums, guide, greatest));
    });
}

/// The transpose of [`window_mean`], which adds to the image.
pub fn add_shares<T: Real>(
    geometry: Geometry,
    numbers: ArrayView2<T>,
    guide: Option<&[T]>,
    windows: Range<usize>,
    image: &mut [T],
) {
    let rows = numbers.rows().into_iter().map(|row| row.to_slice().unwrap_or_default());
    for_each_group!(geometry, image, windows, rows, |window, row, channel| {
        let (greatest, guide) = (
            guide.map(
                #[inline(always)]
                |guide| window.greatest(guide),
            ),
            guide.unwrap_or_default(),
        );
        let shares = window.shares(group(row, channel), guide, greatest);
        window.for_each_pixel(
            #[inline(always)]
            |at| {
                let sums =
                    side_by_side(group(image, at), where_marked(Window::marks(guide, at, greatest), shares), |a, b| {
                        a + b
                    });
                image[at..at + sums.len()].copy_from_slice(&sums);
            },
        );
    });
}
