//! `qr`, `lstsq` and `svd` of a tall matrix in blocks, by a reduction tree.
//!
//! Each strip is factored as `Q * R`. The stack of the Rs has the same factors but for the left one, and is much
//! shorter, so the same is done to it until the driver can finish.

use marlin_compiler::blocks::{Call, Kernel, Operand, Schedule, Target};
use marlin_compiler::facts::{Element, Shape};
use marlin_compiler::layout::{Grid, Layout, Window, even_cuts};

use super::dispatch::Dispatch;
use super::execute::as_blocks;
use crate::base::Result;
use crate::linalg;
use crate::linalg::scaling::{largest, reciprocal_power};
use crate::primitives::Tree;
use crate::tiles::{Blocks, Strip};
use crate::value::Value;

/// How many Rs one task takes, if they fit.
const FAN_IN: usize = 8;

impl Dispatch<'_> {
    /// `others` are the operands after the matrix.
    pub fn by_tree(&mut self, tree: Tree, matrix: &Blocks, others: &[Value]) -> Result<Value> {
        if matrix.shape.rows < matrix.shape.cols {
            let flipped = self.by_tree(tree, &matrix.transposed_if(true), others)?;
            return Ok(Value::Tuple(flipped.items().iter().rev().cloned().collect()));
        }
        // Like the one-block versions, it computes in f64 and rounds at the end.
        let sides = others.first().and_then(Value::shape);
        let element = sides.map_or(Element::Mask, |sides| sides.element).max(matrix.shape.element).numeric();
        let whole = converted(&matrix.clone().into(), Element::F64)?;
        let found = match self.reduce(tree, whole.clone(), others.to_vec(), matrix.shape) {
            Err(fault) if fault.message() == linalg::not_finite().message() => None,
            Ok(Value::Matrix(solution)) if !largest(solution.to_f64()?.as_slice()).is_finite() => None,
            found => Some(found?),
        };
        match found.map_or_else(|| self.reduce_shrunk(tree, &whole, others, matrix.shape), Ok)? {
            Value::Tuple(factors) => {
                Ok(Value::Tuple(factors.iter().map(|factor| converted(factor, element)).collect::<Result<_>>()?))
            }
            solution => converted(&solution, element),
        }
    }

    /// The triangles hold the norms of columns, which may overflow although no element does.
    fn reduce_shrunk(&mut self, tree: Tree, matrix: &Value, others: &[Value], shape: Shape) -> Result<Value> {
        let factor = reciprocal_power(4.0 * shape.cells().sqrt());
        let others = others.iter().map(|other| self.multiplied(other, factor)).collect::<Result<_>>()?;
        let matrix = self.multiplied(matrix, factor)?;
        let found = self.reduce(tree, matrix, others, shape)?;
        let Value::Tuple(factors) = &found else { return Ok(found) };
        let mut factors = factors.to_vec();
        factors[1] = self.multiplied(&factors[1], 1.0 / factor)?;
        self.bring(&mut factors[1])?;
        Ok(Value::Tuple(factors.into()))
    }

    /// Leaves a value that is no matrix as it is.
    fn multiplied(&mut self, value: &Value, factor: f64) -> Result<Value> {
        let Some(matrix) = as_blocks(value) else { return Ok(value.clone()) };
        let (strips, ones) = (self.whole_strips(&matrix)?, vec![1.0; matrix.shape.cols]);
        let scale = |strip: &Strip| Ok(self.scaled(strip, &vec![factor; strip.rows.len()], &ones, Element::F64)?.tiles);
        let strips = strips.iter().map(scale).collect::<Result<_>>()?;
        self.settle()?;
        self.settled(Blocks::new(Grid::joined(0, strips), Element::F64, false).into())
    }

    /// Strips of at least twice as many rows as columns, which stay where most of their rows are.
    fn tall_strips(&self, matrix: &Blocks, is_stack: bool) -> Layout {
        let Shape { rows, cols, .. } = matrix.shape;
        let fitting = (self.cluster.task_bytes() / 48.0 / cols as f64) as usize;
        let own = if is_stack { FAN_IN * cols } else { rows.div_ceil(matrix.layout.bands(0).max(self.cluster.nodes)) };
        let count = rows.div_ceil(own.min(fitting).max(1)).min(rows / (2 * cols)).max(1);
        Grid::of([even_cuts(0..rows, count), vec![0, cols]], |strip| {
            matrix.layout.tiles[matrix.layout.number_at(strip.corner())]
        })
    }

    fn reduce(&mut self, tree: Tree, matrix: Value, mut others: Vec<Value>, first: Shape) -> Result<Value> {
        let layout =
            matrix.blocks().map(|blocks| (self.tall_strips(blocks, blocks.shape.rows < first.rows), blocks.shape));
        let Some((strips, shape)) = layout.filter(|(strips, _)| strips.bands(0) > 1) else {
            others.insert(0, matrix);
            others.iter_mut().try_for_each(|operand| self.bring(operand))?;
            return match tree {
                Tree::Factors(entry) => entry.run(self.context, &mut others),
                Tree::LeastSquares => {
                    let rounding = others[2].given().map(Value::matrix);
                    Ok(linalg::least_squares(self.context, others[0].matrix(), others[1].matrix(), rounding, first)?
                        .into())
                }
            };
        };
        let cols = shape.cols;
        let stack = Grid {
            cuts: [(0..=strips.bands(0)).map(|band| band * cols).collect(), vec![0, cols]],
            tiles: strips.tiles.clone(),
        };
        let call = |((strip, &node), (square, _)): ((Window, &usize), (Window, &usize))| Call {
            node,
            operands: vec![Operand::Part(0, strip.clone())],
            targets: vec![strip.clone(), square],
            region: strip,
        };
        let calls = strips.iter().zip(stack.iter()).map(call).collect();
        let results = [&strips, &stack].map(|layout| target(layout, cols)).into();
        let [q, r] = <[Value; 2]>::try_from(self.run(
            Schedule { kernel: Kernel::Primitive("qr".into()), calls, results },
            &[matrix],
            None,
        )?)
        .expect("there are two results");
        if let Tree::LeastSquares = tree {
            others[0] = self.by_strips([q, others[0].clone()], [&strips, &strips, &stack], true)?;
            return self.reduce(tree, r, others, first);
        }
        let mut factors = self.reduce(tree, r, others, first)?.items().to_vec();
        factors[0] = self.by_strips([q, factors[0].clone()], [&strips, &stack, &strips], false)?;
        factors[0] = self.settled(factors[0].clone())?;
        Ok(Value::Tuple(factors.into()))
    }

    /// Multiplies each strip of Q, or its transpose, by the matching band of another matrix. The layouts give the bands
    /// of the two and of the result.
    fn by_strips(
        &mut self,
        operands: [Value; 2],
        [left, right, result]: [&Layout; 3],
        is_transposed: bool,
    ) -> Result<Value> {
        let cols = operands[1].shape().map_or(0, |shape| shape.cols);
        if cols == 0 {
            return crate::blocks::empty([result.size()[0], 0], Element::F64, false);
        }
        let band = |layout: &Layout, number: usize| layout.window_of(number).with(1, 0..cols);
        let call = |(number, &node): (usize, &usize)| {
            let parts = [Operand::Part(0, left.window_of(number)), Operand::Part(1, band(right, number))];
            Call {
                node,
                operands: [parts, [Operand::Int(1), Operand::Int(is_transposed.into())]].concat(),
                targets: vec![band(result, number)],
                region: band(result, number),
            }
        };
        let calls = left.tiles.iter().enumerate().map(call).collect();
        let operands = [converted(&operands[0], Element::F64)?, converted(&operands[1], Element::F64)?];
        self.make(Schedule { kernel: Kernel::Product, calls, results: vec![target(result, cols)] }, &operands)
    }
}

/// Tiles are converted as they are read.
pub fn converted(matrix: &Value, element: Element) -> Result<Value> {
    match matrix {
        Value::Blocks(blocks) => Ok(Blocks::new(blocks.grid.clone(), element, blocks.shape.sparse).into()),
        _ => matrix.matrix().clone().converted(element).map(Value::from),
    }
}

fn target(bands: &Layout, cols: usize) -> Target {
    let shape = Shape { rows: bands.size()[0], cols, element: Element::F64, sparse: false, density: 1.0 };
    Target::kept(shape, Grid { cuts: [bands.cuts[0].clone(), vec![0, cols]], tiles: bands.tiles.clone() })
}
