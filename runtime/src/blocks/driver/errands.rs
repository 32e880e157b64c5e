//! Tasks of one call each, whose results have sizes that depend on the data, and the regrouping of rows between them.

use std::ops::Range;
use std::sync::Arc;

use marlin_compiler::blocks::Kernel;
use marlin_compiler::facts::{Constant, Element};
use marlin_compiler::layout::{Grid, Window, even_cuts, ranges};

use super::delivery::Delivery;
use super::dispatch::Dispatch;
use super::execute::as_blocks;
use crate::base::Result;
use crate::blocks::empty;
use crate::blocks::worker::{Argument, Routine, Work};
use crate::matrix::{Dense, Matrix};
use crate::memory::Array;
use crate::tiles::{Block, Blocks, Exchange, Input, Tile};
use crate::value::Value;

/// The driver prepares this many at a time, since each may have a window on every strip of a matrix.
const WAVE: usize = 8;

/// A node, and the operands of the call there.
pub type Errand = (usize, Vec<Value>);

/// Whole rows of a matrix.
pub struct Piece {
    pub node: usize,
    pub rows: Range<usize>,
    pub value: Value,
}

impl From<Routine> for Work {
    fn from(routine: Routine) -> Work {
        Work::Routine(routine)
    }
}

pub fn primitive(name: &str) -> Work {
    Work::Kernel(Kernel::Primitive(name.into()))
}

pub fn int(number: usize) -> Value {
    Value::Int(number as i64)
}

pub fn column(numbers: &[usize]) -> Result<Value> {
    Ok(Dense::column(Array::collect(numbers.len(), numbers.iter().map(|&number| number as f64))?).into())
}

pub fn row_count(matrix: &Value) -> usize {
    matrix.shape().map_or(0, |shape| shape.rows)
}

/// A view on some rows of a matrix that may be anywhere. `None` if there are none.
pub fn rows_of(matrix: &Value, rows: Range<usize>) -> Option<Blocks> {
    let window = |blocks: &Blocks| blocks.window(&Window([rows.clone(), 0..blocks.shape.cols]));
    if rows.is_empty() { None } else { matrix.blocks().map(window).or_else(|| as_blocks(matrix).as_ref().map(window)) }
}

/// Matrices of one width, one below the other. Nothing moves. Without any rows it is an empty column.
pub fn stacked(parts: impl IntoIterator<Item = Option<Blocks>>) -> Result<Value> {
    let parts: Vec<Blocks> = parts.into_iter().flatten().collect();
    let Some(element) = parts.iter().map(|part| part.shape.element).max() else {
        return empty([0, 1], Element::F64, false);
    };
    let sparse = parts.iter().all(|part| part.shape.sparse);
    Ok(Blocks::new(Grid::joined(0, parts.into_iter().map(|part| part.grid).collect()), element, sparse).into())
}

/// A vector that may be anywhere, as a column.
pub fn upright(vector: &Value) -> Value {
    transposed_if(vector.clone(), vector.shape().is_some_and(|shape| shape.cols != 1))
}

pub fn transposed_if(matrix: Value, transpose: bool) -> Value {
    match matrix {
        Value::Matrix(matrix) if transpose => matrix.transposed().into(),
        Value::Blocks(blocks) if transpose => blocks.transposed_if(true).into(),
        other => other,
    }
}

pub fn stack_of(parts: &[Value]) -> Result<Value> {
    stacked(parts.iter().map(as_blocks))
}

/// What the senders' matrices hold for one receiver.
pub fn inbox(exchange: &Exchange, outboxes: &[Value], receiver: usize) -> Result<Value> {
    stacked(outboxes.iter().zip(exchange.rows_for(receiver)).map(|(outbox, rows)| rows_of(outbox, rows)))
}

/// The same numbers, dense, in a type that holds them all. Blocks are converted when they are read.
pub fn read_as(mut matrix: Value, element: Element) -> Result<Value> {
    match matrix.blocks() {
        Some(blocks) => Ok(Blocks::new(blocks.grid.clone(), element, false).into()),
        None => Ok(matrix.take_matrix().into_dense()?.converted(element)?.into()),
    }
}

impl Dispatch<'_> {
    /// Gives each result of all the errands. A result is one block, or an empty matrix on the driver.
    pub fn errands<const N: usize>(
        &mut self,
        work: impl Into<Work>,
        errands: impl IntoIterator<Item = Result<Errand>>,
    ) -> Result<[Vec<Value>; N]> {
        let mut results = self.errands_with(N, work.into(), errands)?.into_iter();
        Ok([(); N].map(|()| results.next().unwrap_or_default()))
    }

    pub fn errands_with(
        &mut self,
        outputs: usize,
        work: Work,
        errands: impl IntoIterator<Item = Result<Errand>>,
    ) -> Result<Vec<Vec<Value>>> {
        self.varied_errands(outputs, errands.into_iter().map(|errand| Ok((work.clone(), errand?))))
    }

    /// Each with work of its own.
    pub fn varied_errands(
        &mut self,
        outputs: usize,
        errands: impl IntoIterator<Item = Result<(Work, Errand)>>,
    ) -> Result<Vec<Vec<Value>>> {
        let (mut errands, mut made) = (errands.into_iter().peekable(), Vec::new());
        while errands.peek().is_some() {
            let wave = errands.by_ref().take(WAVE.max(self.cluster.nodes)).collect::<Result<Vec<_>>>()?;
            // The wave before this one runs meanwhile.
            let earlier = self.pending_count();
            made.extend(self.submit_wave(outputs, wave)?);
            self.settle_first(earlier)?;
        }
        self.settle()?;
        let value = |block: &Arc<Block>| match block.shape() {
            shape if shape.cells() == 0.0 => empty(shape.size(), shape.element, shape.sparse),
            shape => Ok(Blocks::new(Tile::alone(block.clone(), shape.size()), shape.element, shape.sparse).into()),
        };
        (0..outputs).map(|output| made.iter().map(|blocks| value(&blocks[output])).collect()).collect()
    }

    fn submit_wave(&mut self, outputs: usize, wave: Vec<(Work, Errand)>) -> Result<Vec<Vec<Arc<Block>>>> {
        let (works, wave): (Vec<Work>, Vec<Errand>) = wave.into_iter().unzip();
        let args = || wave.iter().flat_map(|(node, args)| args.iter().map(|arg| (*node, arg)));
        self.cut_long_lineage(args().map(|arg| arg.1))?;
        let mut delivery = Delivery::new(args().map(|arg| as_blocks(arg.1)).collect(), None);
        let wholes: Vec<_> =
            delivery.operands.iter().map(|arg| Some(Window::whole(arg.as_ref()?.shape.size()))).collect();
        let needs: Vec<_> = args()
            .zip(&wholes)
            .enumerate()
            .map(|(arg, ((node, _), whole))| Some((arg, whole.as_ref()?, node)))
            .collect();
        delivery.prepare(self, needs.iter().flatten().copied(), false)?;
        let (mut needs, mut drafts) = (needs.into_iter(), Vec::new());
        for (work, (node, args)) in works.into_iter().zip(&wave) {
            let mut draft = self.draft(*node, work);
            let mut argument = |(arg, need): (&Value, Option<_>)| match (arg.shape(), need) {
                (None, _) => draft.argument(Argument::Scalar(arg.constant().unwrap_or(Constant::Nothing))),
                (Some(shape), Some(need)) => draft.matrix(&delivery.tiles(need), shape.element, shape.sparse),
                (Some(shape), None) => draft.matrix(&Blocks::on_driver(arg.matrix()).grid, shape.element, shape.sparse),
            };
            let arguments = args.iter().zip(needs.by_ref()).map(&mut argument).collect();
            draft.call_whole(arguments, outputs);
            draft.made = args.iter().map(Value::bytes).sum();
            drafts.push(draft);
        }
        self.submit(drafts)
    }

    /// As [`Dispatch::errands_with`], with nothing in the place of each result where there is no errand.
    pub fn some_errands(
        &mut self,
        outputs: usize,
        work: impl Into<Work>,
        errands: impl IntoIterator<Item = Result<Option<Errand>>>,
    ) -> Result<Vec<Vec<Value>>> {
        let mut is_run = Vec::new();
        let errands = errands.into_iter().map(Result::transpose).inspect(|errand| is_run.push(errand.is_some()));
        let results = self.errands_with(outputs, work.into(), errands.flatten())?;
        let spaced = |results: Vec<Value>| {
            let mut results = results.into_iter();
            is_run.iter().map(|&is_run| is_run.then(|| results.next()).flatten().unwrap_or_default()).collect()
        };
        Ok(results.into_iter().map(spaced).collect())
    }

    /// For a matrix that many errands need: each node is then sent it once.
    pub fn shared(&mut self, value: Value) -> Result<Value> {
        let Value::Matrix(matrix) = &value else { return Ok(value) };
        let shape = matrix.exact_shape();
        if shape.cells() == 0.0 || !self.cluster.is_remote {
            return Ok(value);
        }
        let block = Block::sent(shape, Input::Stored(self.driver.engine.put(matrix.clone())?));
        Ok(Blocks::new(Tile::alone(block, shape.size()), shape.element, shape.sparse).into())
    }

    /// Each matrix as one block on its node.
    pub fn copied_to(&mut self, matrices: impl IntoIterator<Item = Result<(usize, Value)>>) -> Result<Vec<Value>> {
        let errands = matrices.into_iter().map(|placed| placed.map(|(node, matrix)| (node, vec![matrix])));
        self.errands(Work::Kernel(Kernel::Copy), errands).map(|[copies]| copies)
    }

    /// Small results of one width, one below the other, on the driver.
    pub fn collected(&mut self, parts: &[Value]) -> Result<Dense> {
        self.gather_uncounted(&stack_of(parts)?).and_then(|all: Matrix| all.to_f64())
    }

    /// As few strips as are short enough for work that takes this many bytes for each row, wherever those lie.
    pub fn even_shares(&self, matrix: &Value, row_bytes: f64) -> Vec<Blocks> {
        let count = (row_count(matrix) as f64 * row_bytes / self.cluster.strip_bytes() / 2.0).ceil() as usize;
        ranges(&even_cuts(0..row_count(matrix), count)).filter_map(|rows| rows_of(matrix, rows)).collect()
    }

    /// Strips that stay where they lie, and are short enough for work that takes this many bytes for each row.
    pub fn pieces(&self, matrix: &Value, row_bytes: f64) -> Vec<Piece> {
        let Some(blocks) = as_blocks(matrix) else { return Vec::new() };
        let (layout, most) = (&blocks.layout, self.cluster.strip_bytes());
        let mut pieces = Vec::new();
        for (band, nodes) in ranges(&layout.cuts[0]).zip(layout.tiles.chunks(layout.bands(1))) {
            let count = nodes.len().max((band.len() as f64 * row_bytes / most).ceil() as usize);
            for (rows, &node) in ranges(&even_cuts(band, count)).zip(nodes.iter().cycle()) {
                pieces.push(Piece {
                    node,
                    value: blocks.window(&Window([rows.clone(), 0..blocks.shape.cols])).into(),
                    rows,
                });
            }
        }
        pieces
    }
}
