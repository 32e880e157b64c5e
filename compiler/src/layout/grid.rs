//! A matrix cut into tiles. Axis 0 is the rows and axis 1 the columns.

use std::ops::Range;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Window(pub [Range<usize>; 2]);

impl Window {
    pub fn whole(size: [usize; 2]) -> Window {
        Window(size.map(|length| 0..length))
    }

    pub fn size(&self) -> [usize; 2] {
        [self.0[0].len(), self.0[1].len()]
    }

    pub fn corner(&self) -> [usize; 2] {
        [self.0[0].start, self.0[1].start]
    }

    pub fn cells(&self) -> f64 {
        self.0[0].len() as f64 * self.0[1].len() as f64
    }

    pub fn transposed(&self) -> Window {
        Window([self.0[1].clone(), self.0[0].clone()])
    }

    pub fn with(&self, axis: usize, range: Range<usize>) -> Window {
        let mut changed = self.clone();
        changed.0[axis] = range;
        changed
    }

    /// As seen from a corner that is not after its own.
    pub fn seen_from(&self, corner: [usize; 2]) -> Window {
        Window([0, 1].map(|axis| self.0[axis].start - corner[axis]..self.0[axis].end - corner[axis]))
    }

    pub fn moved_by(&self, corner: [usize; 2]) -> Window {
        Window([0, 1].map(|axis| self.0[axis].start + corner[axis]..self.0[axis].end + corner[axis]))
    }

    /// What this part of a result needs of an operand of this size, in which a length of 1 broadcasts.
    pub fn broadcast_from(&self, size: [usize; 2]) -> Window {
        Window([0, 1].map(|axis| if size[axis] == 1 { 0..1 } else { self.0[axis].clone() }))
    }
}

/// What a grid holds for each of its tiles.
pub trait Tile: Clone {
    /// The window counts from the tile's own corner.
    fn part(&self, window: &Window) -> Self;
    fn transposed(&self) -> Self;
}

/// The node of each tile.
pub type Layout = Grid<usize>;

impl Tile for usize {
    fn part(&self, _: &Window) -> usize {
        *self
    }

    fn transposed(&self) -> usize {
        *self
    }
}

/// No tile is empty, so neither is the matrix.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Grid<T> {
    /// The bounds of the bands along each axis, from 0 to the matrix's size.
    pub cuts: [Vec<usize>; 2],
    /// Row by row.
    pub tiles: Vec<T>,
}

pub fn ranges(cuts: &[usize]) -> impl Iterator<Item = Range<usize>> + Clone {
    cuts.windows(2).map(|pair| pair[0]..pair[1])
}

impl<T> Grid<T> {
    pub fn of(cuts: [Vec<usize>; 2], mut tile: impl FnMut(Window) -> T) -> Grid<T> {
        let windows = ranges(&cuts[0]).flat_map(|rows| ranges(&cuts[1]).map(move |cols| Window([rows.clone(), cols])));
        Grid { tiles: windows.map(&mut tile).collect(), cuts }
    }

    pub fn single(size: [usize; 2], tile: T) -> Grid<T> {
        Grid { cuts: size.map(|length| vec![0, length]), tiles: vec![tile] }
    }

    pub fn map<U>(&self, change: impl FnMut(&T) -> U) -> Grid<U> {
        Grid { cuts: self.cuts.clone(), tiles: self.tiles.iter().map(change).collect() }
    }

    pub fn size(&self) -> [usize; 2] {
        [0, 1].map(|axis| self.cuts[axis][self.bands(axis)])
    }

    pub fn bands(&self, axis: usize) -> usize {
        self.cuts[axis].len() - 1
    }

    pub fn band_of(&self, axis: usize, position: usize) -> usize {
        self.cuts[axis].partition_point(|&cut| cut <= position) - 1
    }

    /// The number of the tile that holds an element.
    pub fn number_at(&self, position: [usize; 2]) -> usize {
        self.band_of(0, position[0]) * self.bands(1) + self.band_of(1, position[1])
    }

    pub fn window_of(&self, number: usize) -> Window {
        let band = [number / self.bands(1), number % self.bands(1)];
        Window([0, 1].map(|axis| self.cuts[axis][band[axis]]..self.cuts[axis][band[axis] + 1]))
    }

    pub fn iter(&self) -> impl Iterator<Item = (Window, &T)> {
        self.tiles.iter().enumerate().map(|(number, tile)| (self.window_of(number), tile))
    }

    /// The number of each tile that a window meets, row by row, and the part that they share.
    pub fn overlaps(&self, window: &Window) -> impl Iterator<Item = (usize, Window)> {
        let met = move |axis: usize| {
            let Range { start, end } = window.0[axis];
            let shared = move |band: usize| self.cuts[axis][band].max(start)..self.cuts[axis][band + 1].min(end);
            (self.band_of(axis, start)..=self.band_of(axis, end - 1)).map(move |band| (band, shared(band)))
        };
        met(0).flat_map(move |(row, rows)| {
            met(1).map(move |(col, cols)| (row * self.bands(1) + col, Window([rows.clone(), cols])))
        })
    }

    /// The bounds of the bands within a range, its own ends included.
    pub fn cuts_within(&self, axis: usize, range: &Range<usize>) -> Vec<usize> {
        let inner = &self.cuts[axis][self.band_of(axis, range.start) + 1..=self.band_of(axis, range.end - 1)];
        [&[range.start], inner, &[range.end]].concat()
    }
}

impl<T: Tile> Grid<T> {
    /// The window must lie within one tile.
    fn piece(&self, window: &Window) -> T {
        let number = self.number_at(window.corner());
        self.tiles[number].part(&window.seen_from(self.window_of(number).corner()))
    }

    pub fn window(&self, window: &Window) -> Grid<T> {
        let corner = window.corner();
        let cuts =
            [0, 1].map(|axis| self.cuts_within(axis, &window.0[axis]).iter().map(|cut| cut - corner[axis]).collect());
        Grid::of(cuts, |part| self.piece(&part.moved_by(corner)))
    }

    pub fn transposed(&self) -> Grid<T> {
        Grid::of([self.cuts[1].clone(), self.cuts[0].clone()], |part| self.piece(&part.transposed()).transposed())
    }

    pub fn transposed_if(&self, transpose: bool) -> Grid<T> {
        if transpose { self.transposed() } else { self.clone() }
    }

    /// One or more grids, one after another along an axis.
    pub fn joined(axis: usize, items: Vec<Grid<T>>) -> Grid<T> {
        let (mut cuts, mut starts) = ([vec![0], vec![0]], vec![0]);
        for item in &items {
            let start = starts[starts.len() - 1];
            cuts[axis].extend(item.cuts[axis][1..].iter().map(|cut| start + cut));
            cuts[1 - axis].extend(&item.cuts[1 - axis]);
            starts.push(start + item.size()[axis]);
        }
        cuts[1 - axis].sort_unstable();
        cuts[1 - axis].dedup();
        Grid::of(cuts, |part| {
            let Range { start, end } = part.0[axis];
            let item = starts.partition_point(|&first| first <= start) - 1;
            items[item].piece(&part.with(axis, start - starts[item]..end - starts[item]))
        })
    }

    /// The items of a matrix literal, row by row, with `None` for an empty one. Not all may be empty.
    pub fn of_literal(row_lengths: &[usize], items: impl IntoIterator<Item = Option<Grid<T>>>) -> Grid<T> {
        let mut items = items.into_iter();
        let rows = row_lengths.iter().map(|&length| items.by_ref().take(length).flatten().collect::<Vec<_>>());
        Grid::joined(0, rows.filter(|row| !row.is_empty()).map(|row| Grid::joined(1, row)).collect())
    }
}

impl Layout {
    /// How many of a window's elements each node holds.
    pub fn shares(&self, window: &Window) -> FxHashMap<usize, f64> {
        let mut shares = FxHashMap::default();
        self.overlaps(window).for_each(|(number, part)| *shares.entry(self.tiles[number]).or_default() += part.cells());
        shares
    }

    /// The tiles' nodes, each once, ascending.
    pub fn holders(&self) -> Vec<usize> {
        let mut holders = self.tiles.clone();
        holders.sort_unstable();
        holders.dedup();
        holders
    }
}
