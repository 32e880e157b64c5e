//! A stencil on matrices that the cores' own caches hold: each thread takes a band of rows through several rounds.
//!
//! A band has a margin of its neighbours' rows, which goes stale from the edge inwards. So the threads meet only to renew
//! the margins, where otherwise they would wait for each other, and trade cache lines, in every statement.

use std::ops::Range;

use marlin_compiler::diagnostic::Fault;
use marlin_compiler::program::{Segment, SiteId};

use super::reach::Reach;
use super::{LEAST_ROUNDS, Uniform};
use crate::base::{Context, parallel};
use crate::machine::code::{Code, Instruction};
use crate::machine::direct::measure::Place;
use crate::machine::direct::piece::{Kind, Piece};
use crate::machine::direct::{Memory, Run, Schedule, schedule};
use crate::machine::{EAGER, Flow, Machine};
use crate::matrix::{Dense, Matrix};
use crate::value::Value;
use crate::windows::Window;

/// The changing elements of one band. With fewer a round is over too soon, and with more the threads seldom meet anyway.
const CELLS: Range<usize> = if EAGER { 4..1 << 17 } else { 1 << 11..1 << 17 };
/// The margins may add one part in this many to a band.
const MARGIN_SHARE: usize = if EAGER { 1 } else { 8 };

struct Band {
    /// The rows that are its own, and those that it has.
    core: Range<usize>,
    rows: Range<usize>,
    words: Vec<u64>,
    cells: Vec<Value>,
    places: Vec<Place>,
    schedule: Schedule,
    memory: Memory,
}

impl Band {
    /// Some of the whole matrix's rows, in its copy.
    fn window(&self, cell: usize, rows: &Range<usize>) -> Window {
        let all = Window::of(self.cells[cell].dense());
        all.part([rows.start - self.rows.start, 0], [rows.len(), all.size[1]], [1, 1])
    }

    fn round(
        &mut self,
        context: &Context,
        code: &Code,
        uniform: &Uniform,
        piece: &Piece,
    ) -> Result<(), (Fault, SiteId)> {
        let scalars = |addresses: &Range<usize>| {
            code.instructions[addresses.clone()]
                .iter()
                .filter_map(|own| if let Instruction::Scalar(scalar) = own { Some(scalar) } else { None })
        };
        let early = piece
            .nodes
            .iter()
            .filter_map(|node| if let Kind::Early(scalar) = &node.kind { Some(scalar) } else { None });
        scalars(&uniform.before).chain(early).try_for_each(|scalar| scalar.run(&mut self.words))?;
        let Band { words, cells, places, memory, .. } = self;
        Run { context, piece, places, words, cells, memory }.through(&mut self.schedule)?;
        let results: Vec<Value> =
            uniform.passed_on.iter().map(|pair| std::mem::take(&mut self.cells[pair.0])).collect();
        uniform.passed_on.iter().zip(results).for_each(|(pair, result)| self.cells[pair.1] = result);
        scalars(&uniform.after).try_for_each(|scalar| scalar.run(&mut self.words))
    }
}

impl Machine<'_> {
    /// The cells that the loop changes, if each holds a matrix of one height that a round leaves as it was made.
    fn changing_cells(&self, uniform: &Uniform, piece: &Piece, places: &[Place]) -> Option<(Vec<usize>, usize)> {
        let plain = |cell: usize| match &self.cells[cell] {
            Value::Matrix(Matrix::Dense(dense)) if dense.is_row_major() => {
                Some((dense.shape().size(), dense.element()))
            }
            _ => None,
        };
        let made = |cell: usize| {
            piece
                .outputs
                .iter()
                .find(|output| output.1 == cell)
                .map(|&(id, _)| (places[id].size, piece.nodes[id].element))
        };
        let in_place = piece.inputs.iter().filter(|input| input.2).map(|input| input.1);
        let mut changing: Vec<usize> = in_place.chain(uniform.passed_on.iter().map(|pair| pair.1)).collect();
        changing.sort_unstable();
        changing.dedup();
        let rows = plain(*changing.first()?)?.0[0];
        let is_passed_once = |cell: usize| uniform.passed_on.iter().filter(|pair| pair.0 == cell).count() == 1;
        let is_refilled = |cell: usize| uniform.passed_on.iter().any(|pair| pair.1 == cell);
        let stays_alike = |&(from, to): &(usize, usize)| {
            let source = made(from).or_else(|| plain(from).filter(|_| is_refilled(from)));
            is_passed_once(from) && source == plain(to) && (is_refilled(from) || !changing.contains(&from))
        };
        let is_sound = changing.iter().all(|&cell| plain(cell).is_some_and(|own| own.0[0] == rows))
            && uniform.passed_on.iter().all(stays_alike)
            && piece.outputs.iter().all(|output| changing.contains(&output.1) || is_passed_once(output.1))
            && piece.inputs.iter().all(|input| matches!(self.cells[input.1], Value::Matrix(Matrix::Dense(_))));
        is_sound.then_some((changing, rows))
    }

    /// Gives how many rounds it has run.
    pub(super) fn run_by_bands(&mut self, uniform: &Uniform, segment: &Segment, rounds: usize) -> Flow<usize> {
        if self.context.threads == 1 || self.sharing.is_some() || self.begin_round(uniform, segment).is_none() {
            return Ok(0);
        }
        let Some(known) = self.pieces.latest(segment.id, 0) else { return Ok(0) };
        let piece = &known.piece;
        let Some((changing, rows)) = self.changing_cells(uniform, piece, &known.places) else { return Ok(0) };
        let cells: usize = changing.iter().map(|&cell| self.cells[cell].dense().cells()).sum();
        let count = (cells / CELLS.start).min(self.context.threads).min(rows);
        if count < 2 || cells / count >= CELLS.end || 32.0 * cells as f64 >= self.driver.cluster.large[0] {
            return Ok(0);
        }
        let Some(reach) = Reach::of(self.program, segment, known, &changing, rows) else { return Ok(0) };
        let cores = parallel::even_ranges(reach.rows, count);
        let (mut with_margins, mut batch) = (cores.clone(), 0);
        while batch < rounds {
            let wider: Vec<Range<usize>> = with_margins.iter().map(|rows| reach.needed_for(rows.clone())).collect();
            if wider.iter().zip(&cores).any(|(wide, core)| wide.len() - core.len() > core.len() / MARGIN_SHARE) {
                break;
            }
            (with_margins, batch) = (wider, batch + 1);
        }
        if batch < LEAST_ROUNDS {
            return Ok(0);
        }

        let (site, context) = (segment.applies[0].site, Context { threads: 1, ..self.context });
        let (code, words, whole) = (self.code, &self.words, &self.cells);
        let band = |(core, rows): (Range<usize>, Range<usize>)| {
            let mut cells = vec![Value::Nothing; whole.len()];
            let part = |cell: usize, rows: Range<usize>| {
                whole[cell].dense().clone().window(rows, 0..whole[cell].dense().cols())
            };
            for &(id, cell, _) in &piece.inputs {
                cells[cell] = Matrix::from(part(cell, reach.rows_in(id, &rows))).into();
            }
            for &cell in &changing {
                cells[cell] = Matrix::from(part(cell, rows.clone()).copied()?).into();
            }
            let (places, schedule) =
                (reach.places_in(&rows), schedule(piece, known.places.iter().map(Place::class).collect()));
            Ok(Band { core, rows, words: words.clone(), cells, places, schedule, memory: Memory::passing() })
        };
        let mut bands = parallel::map(cores.into_iter().zip(with_margins).collect(), band)
            .map_err(|fault| self.stop(fault, site))?;
        for batch in parallel::even_ranges(rounds, rounds.div_ceil(batch)) {
            context.check_cancelled().map_err(|fault| self.stop(fault, site))?;
            if batch.start > 0 {
                renew_margins(&mut bands, &changing).map_err(|fault| self.stop(fault, site))?;
            }
            let run = |band: &mut Band| Ok(batch.clone().try_for_each(|_| band.round(&context, code, uniform, piece)));
            let outcomes = parallel::map(bands.iter_mut().collect(), run).map_err(|fault| self.stop(fault, site))?;
            outcomes.into_iter().collect::<Result<(), _>>().map_err(|(fault, site)| self.stop(fault, site))?;
        }
        self.words = std::mem::take(&mut bands[0].words);
        changing
            .iter()
            .try_for_each(|&cell| self.gather_bands(cell, &bands))
            .map_err(|fault| self.stop(fault, site))?;
        Ok(rounds)
    }

    fn gather_bands(&mut self, cell: usize, bands: &[Band]) -> Result<(), Fault> {
        let old = self.cells[cell].dense();
        if !old.is_sole_owner() {
            self.cells[cell] = Matrix::from(Dense::scratch(old.rows(), old.cols(), old.element())?).into();
        }
        let whole = Window::of(self.cells[cell].dense());
        parallel::for_each(bands.iter().collect(), |band: &Band| {
            let own = band.window(cell, &band.core);
            // SAFETY: nothing else holds the matrix, and the bands' own rows are apart.
            unsafe { whole.part([band.core.start, 0], own.size, [1, 1]).copy_from(&own) };
        });
        Ok(())
    }
}

fn renew_margins(bands: &mut [Band], changing: &[usize]) -> Result<(), Fault> {
    for &cell in changing {
        for band in &mut *bands {
            // Two cells may have been given one result.
            if let Matrix::Dense(dense) = band.cells[cell].matrix_mut() {
                dense.make_own()?;
            }
        }
        for (to, from) in bands.iter().flat_map(|to| bands.iter().map(move |from| (to, from))) {
            let rows = to.rows.start.max(from.core.start)..to.rows.end.min(from.core.end);
            if to.core != from.core && !rows.is_empty() {
                // SAFETY: each band alone holds its copy, and both have these rows.
                unsafe { to.window(cell, &rows).copy_from(&from.window(cell, &rows)) };
            }
        }
    }
    Ok(())
}
