//! Which rows a round of a stencil reads for each row that it writes.
//!
//! Nodes that element-wise work joins row by row form a *group*. Where a group touches the matrices that the loop
//! changes, it does so at a few offsets. A band of those matrices' rows then clips the whole group alike.

use std::ops::Range;

use marlin_compiler::program::{Program, Segment};
use petgraph::unionfind::UnionFind;
use rustc_hash::FxHashMap;

use crate::machine::direct::Known;
use crate::machine::direct::measure::Place;
use crate::machine::direct::piece::{Id, Kind, Look, Size, Span, Waste};

pub struct Reach<'a> {
    known: &'a Known,
    pub rows: usize,
    groups: Vec<usize>,
    /// For each group that touches the changing matrices, the least and the greatest row that its first row is there.
    offsets: FxHashMap<usize, [usize; 2]>,
}

impl<'a> Reach<'a> {
    /// `changing` are the cells that the loop changes, each of this many rows. `None` for a piece that is no stencil.
    pub fn of(
        program: &Program,
        segment: &Segment,
        known: &'a Known,
        changing: &[usize],
        rows: usize,
    ) -> Option<Reach<'a>> {
        let (nodes, places) = (&known.piece.nodes, &known.places);
        let is_steady = |word: usize| program.values[word].varies_to < segment.depth;
        let is_plain = |span: Span| match span {
            Span::All => true,
            Span::Plain(_, words) => words.into_iter().all(is_steady),
            Span::Stepped(_) => false,
        };
        let is_whole = |id: Id| {
            matches!(nodes[id].kind, Kind::Assign { .. })
                || matches!(nodes[id].kind, Kind::Input { cell } if changing.contains(&cell))
        };
        let (mut sets, mut touches, mut broadcast) = (UnionFind::new(nodes.len()), Vec::new(), Vec::new());
        let mut join = |operand: Id, id: Id| match places[operand].size[0] == places[id].size[0] {
            true => _ = sets.union(operand, id),
            false => broadcast.push(operand),
        };
        for (id, node) in nodes.iter().enumerate() {
            match node.kind {
                Kind::Input { .. } | Kind::Early(_) | Kind::Side { .. } => {}
                Kind::Expect(word, other) => [word].into_iter().chain(other).all(is_steady).then_some(())?,
                Kind::View { of, look } => {
                    let is_grid = matches!(look, Look::Grid(down, across) if is_plain(down) && is_plain(across));
                    let is_on_a_matrix = is_whole(of) || matches!(nodes[of].kind, Kind::Input { .. });
                    (is_on_a_matrix && (is_grid || matches!(look, Look::Along(span) if is_plain(span))))
                        .then_some(())?;
                    touches.extend(is_whole(of).then_some((id, places[id].corner[0])));
                }
                Kind::Cell { size, .. } if node.waste == Waste::Never => {
                    (!matches!(size, Size::Given(sides) if !sides.into_iter().all(is_steady))).then_some(())?;
                    node.kind.operands().into_iter().for_each(|operand| join(operand, id));
                }
                Kind::Assign { target, part, value } => {
                    join(target, id);
                    value.node().into_iter().for_each(|value| join(value, part));
                    is_whole(target).then_some(())?;
                }
                _ => return None,
            }
            if is_whole(id) || known.piece.outputs.iter().any(|output| output.0 == id) {
                touches
                    .push((places[id].size[0] == rows && !matches!(node.kind, Kind::View { .. })).then_some((id, 0))?);
            }
        }
        let mut reach = Reach { known, rows, groups: sets.into_labeling(), offsets: FxHashMap::default() };
        for (id, row) in touches {
            let ends = reach.offsets.entry(reach.groups[id]).or_insert([row; 2]);
            *ends = [ends[0].min(row), ends[1].max(row)];
        }
        // Such a matrix would have to be clipped for one use, and whole for another.
        let is_torn = |node: &Kind| matches!(*node, Kind::View { of, .. } if !is_whole(of) && reach.is_clipped(of));
        (!broadcast.into_iter().any(|id| reach.is_clipped(id)) && !nodes.iter().any(|node| is_torn(&node.kind)))
            .then_some(reach)
    }

    fn is_clipped(&self, id: Id) -> bool {
        self.offsets.contains_key(&self.groups[id])
    }

    /// The rows that must be right before a round, for these to be right after it.
    pub fn needed_for(&self, mut rows: Range<usize>) -> Range<usize> {
        for node in self.known.piece.nodes.iter().rev() {
            let Kind::Assign { part, .. } = node.kind else { continue };
            let (Place { corner: [top, _], size: [height, _], .. }, [least, most]) =
                (self.known.places[part], self.offsets[&self.groups[part]]);
            let written = rows.start.max(top)..rows.end.min(top + height);
            if !written.is_empty() {
                rows = rows.start.min(written.start - top + least)..rows.end.max(written.end - top + most);
            }
        }
        rows
    }

    /// The rows of a node that a band has.
    pub fn rows_in(&self, id: Id, band: &Range<usize>) -> Range<usize> {
        let height = self.known.places[id].size[0];
        let Some(&[least, most]) = self.offsets.get(&self.groups[id]) else { return 0..height };
        Some(band.start.saturating_sub(least)..height.min(band.end.saturating_sub(most)))
            .filter(|rows| !rows.is_empty())
            .unwrap_or(0..0)
    }

    /// The piece's places for a copy of a band.
    pub fn places_in(&self, band: &Range<usize>) -> Vec<Place> {
        let clipped = |(id, &(mut place)): (Id, &Place)| {
            let rows = self.rows_in(id, band);
            if let Kind::View { of, .. } = self.known.piece.nodes[id].kind {
                place.corner[0] =
                    if rows.is_empty() { 0 } else { place.corner[0] + rows.start - self.rows_in(of, band).start };
            }
            place.size[0] = rows.len();
            place
        };
        self.known.places.iter().enumerate().map(clipped).collect()
    }
}
