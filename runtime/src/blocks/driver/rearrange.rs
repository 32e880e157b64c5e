//! The operators that move matrices in blocks about, or look at them.

use marlin_compiler::blocks::{self, Grid, Schedule, Target, Window};
use marlin_compiler::facts::{Element, Shape};
use marlin_compiler::ops::text::{self, Decimals};
use marlin_compiler::ops::{Index, Op, Reduction, Selection, Update};

use super::dispatch::Dispatch;
use super::execute::as_blocks;
use super::held;
use crate::Result;
use crate::blocks::Blocks;
use crate::kernels::positions::{self, Positions};
use crate::matrix::{Dense, Matrix, display};
use crate::memory::Array;
use crate::value::Value;

impl Dispatch<'_> {
    /// Gives `None` if the operator is to run on the driver, with the operands as this leaves them.
    pub fn rearrange(&mut self, op: &Op, args: &mut [Value], result: Option<Shape>) -> Result<Option<Value>> {
        if self.cluster.forced.split.is_some() && matches!(op, Op::Select(_) | Op::Assign(..) | Op::Write) {
            let matrix = usize::from(*op == Op::Write);
            args[matrix] = self.spread(std::mem::take(&mut args[matrix]))?;
        }
        let first =
            args.first().and_then(|arg| if let Value::Blocks(blocks) = arg { Some(blocks.clone()) } else { None });
        Ok(Some(match (op, first) {
            (Op::Read | Op::ReadLibsvm, _) => self.read(op, args)?,
            (Op::Write, _) => return self.write(args),
            (Op::Cache, _) => self.spread(std::mem::take(&mut args[0]))?,
            (Op::Partition, _) => match args[0].shape().filter(|shape| shape.cells() > 0.0) {
                Some(shape) => self.laid_out(&args[0], self.cluster.dealt(&shape, [args[1].size(), args[2].size()]))?,
                None => return Ok(None),
            },
            (Op::Format(pieces), _) => {
                Value::ensure_printable(args)?;
                let mut texts = Vec::new();
                for piece in pieces.iter() {
                    if let text::Piece::Value(decimals) = piece {
                        texts.push(self.as_text(&args[texts.len()], *decimals)?);
                    }
                }
                Value::String(text::assemble(pieces, |position, _| texts[position].to_text(None)).into())
            }
            (Op::Join { row_lengths, .. }, _) if args.iter().any(|arg| arg.blocks().is_some()) => {
                self.join(row_lengths, args, result)?
            }
            (Op::Rows, Some(blocks)) => Value::Int(blocks.shape.rows as i64),
            (Op::Cols, Some(blocks)) => Value::Int(blocks.shape.cols as i64),
            (Op::IsSparse, Some(blocks)) => Value::Bool(blocks.shape.sparse),
            (Op::Transpose, Some(blocks)) => blocks.transposed_if(true).into(),
            (Op::Element, Some(blocks)) => {
                let (row, col) = positions::of_element(blocks.size(), args[1].int(), args.get(2).map(Value::int))?;
                Value::Float(self.gather(&blocks.window(&Window([row..row + 1, col..col + 1])).into())?.get(0, 0))
            }
            (Op::SetElement, Some(blocks)) => {
                let (row, col) = positions::of_element(blocks.size(), args[2].int(), args.get(3).map(Value::int))?;
                let indices = &mut [row, col].map(|position| Value::Int(position as i64));
                self.assign(
                    &blocks,
                    Selection::Grid(Index::One, Index::One),
                    Update::Replace,
                    args[1].clone(),
                    indices,
                )?
            }
            (&Op::Select(selection), Some(blocks)) => self.select(&blocks, selection, args)?,
            (&Op::Assign(selection, update), Some(blocks)) => {
                self.assign(&blocks, selection, update, std::mem::take(&mut args[1]), &mut args[2..])?
            }
            (Op::Select(_) | Op::Assign(..) | Op::Output(_) | Op::Plot | Op::Graph(_), _) => {
                return args.iter_mut().try_for_each(|arg| self.bring(arg)).map(|()| None);
            }
            _ => return Ok(None),
        }))
    }

    fn join(&mut self, row_lengths: &[usize], items: &[Value], result: Option<Shape>) -> Result<Value> {
        let shape = result.expect("a join's shape follows from its items'");
        let grid = |item: &Value| {
            if item.shape().is_some() {
                return Ok(as_blocks(item).map(|blocks| blocks.grid));
            }
            let single = Matrix::from(Dense::column(Array::copy_of(&[item.float()])?));
            let single = if shape.sparse { single.to_sparse()?.into() } else { single };
            Ok(Some(Blocks::on_driver(&single).grid))
        };
        let grids = items.iter().map(grid).collect::<Result<Vec<_>>>()?;
        let joined = Blocks::new(Grid::of_literal(row_lengths, grids), shape.element, shape.sparse);
        let target = Target::tiles(
            self.cluster,
            joined.shape,
            blocks::layout_of_join(self.cluster, &joined.shape, &held(items)),
        );
        self.make(Schedule::copying(target), &[joined.into()])
    }

    pub fn count_nonzeros(&mut self, blocks: &Blocks) -> Result<usize> {
        Ok(self.total(blocks, Reduction::Count)? as usize)
    }

    /// A value as a String. Of a matrix in blocks, only what shows is fetched.
    fn as_text(&mut self, value: &Value, decimals: Option<Decimals>) -> Result<Value> {
        let mut texts =
            |items: &[Value]| items.iter().map(|item| self.as_text(item, decimals)).collect::<Result<Vec<_>>>();
        let text = match value {
            Value::List(items) => Value::List(texts(items)?.into()).to_text(None),
            Value::Tuple(items) => Value::Tuple(texts(items)?.into()).to_text(None),
            Value::Blocks(blocks) => {
                let shown = display::shown(blocks.size());
                let listed = |axis: usize| {
                    Array::collect(shown[axis].len(), shown[axis].iter().flatten().copied()).map(Positions::Listed)
                };
                let corners = self.picked(blocks, [listed(0)?, listed(1)?])?;
                let corners = self.gather(&corners)?.converted(Element::F64)?;
                let nonzeros = blocks.shape.sparse.then(|| self.count_nonzeros(blocks)).transpose()?;
                let place = |axis: usize, position: usize| {
                    shown[axis].iter().flatten().take_while(|&&other| other < position).count()
                };
                display::table(blocks.size(), nonzeros, decimals, |row, col| corners.get(place(0, row), place(1, col)))
            }
            other => other.to_text(decimals),
        };
        Ok(Value::String(text.into()))
    }
}
