//! Layouts in strips of whole rows, and how those of matrices with different numbers of rows line up.

use std::ops::Range;

use super::{Grid, Layout, even_cuts, ranges};

/// Each band of blocks becomes as many strips, which stay with those blocks' nodes.
pub fn whole_rows(layout: &Layout, width: usize) -> Layout {
    let (mut cuts, mut tiles) = (vec![0], Vec::new());
    for (band, nodes) in ranges(&layout.cuts[0]).zip(layout.tiles.chunks(layout.bands(1))) {
        let ends = &even_cuts(band, nodes.len())[1..];
        tiles.extend(&nodes[..ends.len()]);
        cuts.extend(ends);
    }
    Grid { cuts: [cuts, vec![0, width]], tiles }
}

/// The rows of a matrix of `to` rows that lie where these do in one of `from` rows.
pub fn matching_rows(rows: &Range<usize>, from: usize, to: usize) -> Range<usize> {
    let matching = |row: usize| (row as u128 * to as u128 / from as u128) as usize;
    matching(rows.start)..matching(rows.end)
}

/// The same strips for a matrix of this many rows, cut only at multiples of `unit`.
pub fn rescaled(strips: &Layout, rows: usize, unit: usize) -> Layout {
    let (mut cuts, mut tiles) = (vec![0], Vec::new());
    for (band, &node) in ranges(&strips.cuts[0]).zip(&strips.tiles) {
        let end = matching_rows(&band, strips.size()[0], rows / unit).end * unit;
        if cuts.last() < Some(&end) {
            cuts.push(end);
            tiles.push(node);
        }
    }
    Grid { cuts: [cuts, strips.cuts[1].clone()], tiles }
}
