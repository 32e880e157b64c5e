//! `qr`, `lstsq` and `svd` of a tall matrix in blocks, by a reduction tree.
//!
//! Each strip is factored as `Q * R`. The stack of the Rs has the same factors but for the left one, and is much
//! shorter, so the same is done to it until the driver can finish.

use marlin_compiler::blocks::{Call, Grid, Kernel, Layout, Operand, Schedule, Target, Window, even_cuts};
use marlin_compiler::facts::{Element, Shape};
use marlin_compiler::ops::Op;

use super::dispatch::Dispatch;
use crate::blocks::Blocks;
use crate::matrix::Matrix;
use crate::value::Value;
use crate::{Result, apply, linalg};

/// How many Rs one task takes, if they fit.
const FAN_IN: usize = 8;

impl Dispatch<'_> {
    /// `second` is the right side of `lstsq`, or how many values `svd` gives.
    pub fn by_tree(&mut self, op: &Op, matrix: &Blocks, second: Option<&Value>) -> Result<Value> {
        if matrix.shape.rows >= matrix.shape.cols {
            // Like the one-block versions, it computes in f64 and rounds at the end.
            let element = second
                .and_then(Value::shape)
                .map_or(Element::Mask, |sides| sides.element)
                .max(matrix.shape.element)
                .numeric();
            return match self.reduce(
                op,
                converted(&matrix.clone().into(), Element::F64)?,
                second.cloned(),
                matrix.shape,
            )? {
                Value::Tuple(factors) => {
                    Ok(Value::Tuple(factors.iter().map(|factor| converted(factor, element)).collect::<Result<_>>()?))
                }
                solution => converted(&solution, element),
            };
        }
        let flipped = self.by_tree(op, &matrix.transposed_if(true), second)?;
        Ok(Value::Tuple(flipped.items().iter().rev().cloned().collect()))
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

    fn reduce(&mut self, op: &Op, mut matrix: Value, mut second: Option<Value>, first: Shape) -> Result<Value> {
        let layout =
            matrix.blocks().map(|blocks| (self.tall_strips(blocks, blocks.shape.rows < first.rows), blocks.shape));
        let Some((strips, shape)) = layout.filter(|(strips, _)| strips.bands(0) > 1) else {
            [&mut matrix].into_iter().chain(&mut second).try_for_each(|operand| self.bring(operand))?;
            return match (op, second) {
                (Op::LeastSquares, Some(sides)) => {
                    Ok(Matrix::from(linalg::least_squares(self.context, matrix.matrix(), sides.matrix(), first)?)
                        .into())
                }
                (_, count) => {
                    apply::apply(self.context, op, &mut [matrix].into_iter().chain(count).collect::<Vec<_>>())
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
            Schedule { kernel: Kernel::Apply(Op::Qr), calls, results },
            &[matrix],
            None,
        )?)
        .expect("there are two results");
        if let (Op::LeastSquares, Some(sides)) = (op, &second) {
            let sides = self.by_strips([q, sides.clone()], [&strips, &strips, &stack], true)?;
            return self.reduce(op, r, Some(sides), first);
        }
        let mut factors = self.reduce(op, r, second, first)?.items().to_vec();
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
