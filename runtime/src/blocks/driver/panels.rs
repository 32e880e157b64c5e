//! The tasks of LU, of QR, of Cholesky, and of substitution.
//!
//! The factorizations look left: a strip takes in all the finished ones and is then factored, so it is written only a
//! few times. The latest of those come in the smallest groups, and so other nodes can do the rest meanwhile.

use std::ops::Range;
use std::sync::Arc;

use marlin_compiler::facts::Element;
use marlin_compiler::layout::{Grid, Tile as _, Window, even_cuts, ranges};

use super::delivery::Delivery;
use super::dispatch::Dispatch;
use crate::base::Result;
use crate::blocks::worker::Work;
use crate::linalg::Form;
use crate::linalg::panels::{Panel, Part, row_of};
use crate::linalg::symmetry::Asymmetry;
use crate::matrix::Dense;
use crate::tiles::{Block, Blocks, Panels, Strip, Tile};

/// Products run at full speed with panels this wide.
const WIDTH: usize = 512;
/// Each task of a solve adds to a history that an engine must be able to replay.
const MOST_REMOTE_PANELS: usize = 400;

/// Numbers from the driver, which travel with a task.
pub fn inline(numbers: &[f64]) -> Result<Grid<Tile>> {
    Ok(Blocks::on_driver(&row_of(numbers)?).grid)
}

impl Dispatch<'_> {
    /// Bands of rows for strips of this length.
    pub fn bands(&self, rows: usize, length: usize) -> Vec<Range<usize>> {
        let fitting = (self.cluster.task_bytes() / 4.0 / 8.0 / length as f64) as usize;
        let wanted = if self.cluster.is_remote { WIDTH.max(rows / MOST_REMOTE_PANELS) } else { 2 * WIDTH };
        ranges(&even_cuts(0..rows, self.cluster.forced.split.unwrap_or(rows.div_ceil(wanted.min(fitting).max(1)))))
            .collect()
    }

    /// The given columns of each band, ready for the nodes in turn.
    pub fn strips(
        &mut self,
        blocks: &Blocks,
        bands: &[Range<usize>],
        cols: impl Fn(&Range<usize>) -> Range<usize>,
    ) -> Result<Vec<Strip>> {
        let windows: Vec<Window> = bands.iter().map(|rows| Window([rows.clone(), cols(rows)])).collect();
        let needs = windows.iter().zip((0..self.cluster.nodes).cycle()).map(|(window, node)| (0, window, node));
        let mut delivery = Delivery::new(vec![Some(blocks.clone())], None);
        delivery.prepare(self, needs.clone(), false)?;
        Ok(needs
            .map(|need @ (_, window, node)| Strip { rows: window.0[0].clone(), node, tiles: delivery.tiles(need) })
            .collect())
    }

    /// Submits one task, whose operands are taken as dense f64.
    pub fn on_panel<const N: usize>(
        &mut self,
        node: usize,
        work: Panel,
        operands: &[&Grid<Tile>],
    ) -> Result<[Arc<Block>; N]> {
        let mut draft = self.draft(node, Work::Panel(work));
        let arguments = operands.iter().map(|tiles| draft.matrix(tiles, Element::F64, false)).collect();
        draft.call_whole(arguments, N);
        let outputs = self.submit(vec![draft])?.swap_remove(0);
        // The embedded engine has run it already, and its inputs can go.
        if !self.cluster.is_remote || self.pending_count() > 32 * self.cluster.nodes {
            self.settle()?;
        }
        Ok(std::array::from_fn(|output| outputs[output].clone()))
    }

    /// Brings small outputs to the driver.
    pub fn fetch_all(&mut self, blocks: impl IntoIterator<Item = Arc<Block>>) -> Result<Vec<Dense>> {
        self.settle()?;
        let fetch = |block: Arc<Block>| {
            let size = block.shape().size();
            self.gather(&Blocks::new(Tile::alone(block, size), Element::F64, false).into())?.to_f64()
        };
        blocks.into_iter().map(fetch).collect()
    }

    pub fn scaled(&mut self, strip: &Strip, rows: &[f64], cols: &[f64], element: Element) -> Result<Strip> {
        let [scaled] =
            self.on_panel(strip.node, Panel::Scale(element), &[&strip.tiles, &inline(rows)?, &inline(cols)?])?;
        Ok(strip.replaced_by(scaled))
    }

    /// The strips before the one with this number, in groups that fit a task. There is always at least one group.
    fn groups_before(&self, number: usize, strips: &[Strip]) -> Vec<Range<usize>> {
        let [height, length] = strips[0].tiles.size();
        let most = ((self.cluster.task_bytes() / (8 * height * length) as f64) as usize).saturating_sub(1).max(1);
        let (mut groups, mut end, mut size) = (Vec::new(), number, if self.cluster.nodes > 1 { 1 } else { most });
        while end > 0 || groups.is_empty() {
            groups.insert(0, end.saturating_sub(size)..end);
            (end, size) = (groups[0].start, most.min(size * if self.cluster.nodes > 4 { 2 } else { most }));
        }
        groups
    }

    /// LU or QR, as the `part` of the left factor says.
    pub fn factor_panels(&mut self, part: Part, mut strips: Vec<Strip>) -> Result<Panels> {
        let mut records: Vec<Grid<Tile>> = Vec::new();
        for number in 0..strips.len() {
            for group in self.groups_before(number, &strips) {
                let (own, firsts) =
                    (&strips[number], strips[group.clone()].iter().map(|strip| strip.rows.start).collect());
                let finished = group.clone().flat_map(|earlier| [&strips[earlier].tiles, &records[earlier]]);
                let operands: Vec<_> = [&own.tiles].into_iter().chain(finished).collect();
                let then_factor = (group.end == number).then_some(own.rows.start);
                let work = Panel::Substitute { part, is_transposed: false, firsts, then_factor };
                strips[number] = if then_factor.is_some() {
                    let [factors, record] = self.on_panel(own.node, work, &operands)?;
                    let size = part.record_size(own.rows.len(), own.tiles.size()[1] - own.rows.start);
                    records.push(Tile::alone(record, size));
                    own.replaced_by(factors)
                } else {
                    own.replaced_by(self.on_panel::<1>(own.node, work, &operands)?[0].clone())
                };
            }
        }
        Ok(Panels { strips, records, parts: vec![part, Part::Upper] })
    }

    /// The strips of the upper factor, each from the diagonal on.
    pub fn cholesky(&mut self, matrix: &Blocks) -> Result<Vec<Strip>> {
        let size = matrix.shape.rows;
        let (bands, from_diagonal) = (self.bands(size, size), |rows: &Range<usize>| rows.start..size);
        let (mut strips, mirrored) = (
            self.strips(matrix, &bands, from_diagonal)?,
            self.strips(&matrix.transposed_if(true), &bands, from_diagonal)?,
        );
        let mut measures = Vec::new();
        for (strip, mirrored) in strips.iter_mut().zip(mirrored) {
            let [mean, measure] = self.on_panel(strip.node, Panel::Symmetrize, &[&strip.tiles, &mirrored.tiles])?;
            *strip = strip.replaced_by(mean);
            measures.push(measure);
        }
        let as_asymmetry = |measure: Dense| Asymmetry::from_numbers(std::array::from_fn(|col| measure.get(0, col)));
        let found =
            self.fetch_all(measures)?.into_iter().map(as_asymmetry).fold(Asymmetry::up_to(0.0), Asymmetry::merged);
        if found.is_in_doubt(matrix.shape.element)? {
            self.check_pairs(matrix)?;
        }
        for number in 0..strips.len() {
            for group in self.groups_before(number, &strips) {
                let own = &strips[number];
                let same_columns = |earlier: &Strip| {
                    let window =
                        Window([0..earlier.rows.len(), own.rows.start - earlier.rows.start..size - earlier.rows.start]);
                    Grid::single(window.size(), earlier.tiles.tiles[0].part(&window))
                };
                let finished: Vec<_> = strips[group.clone()].iter().map(same_columns).collect();
                let operands: Vec<_> = [&own.tiles].into_iter().chain(&finished).collect();
                let [next] =
                    self.on_panel(own.node, Panel::Eliminate { then_factor: group.end == number }, &operands)?;
                strips[number] = own.replaced_by(next);
            }
        }
        Ok(strips)
    }

    /// Each row of `sides` is one right side. They travel from panel to panel.
    pub fn substitute(&mut self, panels: &Panels, form: Form, mut sides: Strip) -> Result<Strip> {
        let is_transposed = form == Form::Plain;
        let mut parts = panels.parts.clone();
        if is_transposed {
            parts.reverse();
        }
        for part in parts {
            let mut numbers: Vec<usize> = (0..panels.strips.len()).collect();
            if (part == Part::Upper) != is_transposed {
                numbers.reverse();
            }
            // Many sides stay where they are, since each node then fetches a panel once for all of its own.
            let stays = 4 * sides.rows.len() > panels.strips[0].rows.len() || self.cluster.nodes == 1;
            let count = if stays {
                self.groups_before(numbers.len(), &panels.strips).iter().map(Range::len).max().unwrap_or(1)
            } else {
                1
            };
            for group in numbers.chunks(count) {
                let finished = group.iter().flat_map(|&number| {
                    [&panels.strips[number].tiles, panels.records.get(number).unwrap_or(&panels.strips[number].tiles)]
                });
                let operands: Vec<_> = [&sides.tiles].into_iter().chain(finished).collect();
                let firsts = group.iter().map(|&number| panels.strips[number].rows.start).collect();
                let node = if stays { sides.node } else { panels.strips[group[0]].node };
                let [next] = self.on_panel(
                    node,
                    Panel::Substitute { part, is_transposed, firsts, then_factor: None },
                    &operands,
                )?;
                sides = sides.replaced_by(next);
            }
        }
        Ok(sides)
    }
}
