//! The operators that move matrices in blocks about, or look at them.

use marlin_compiler::blocks::{self, Destination, Rearrangement, Schedule, Target};
use marlin_compiler::facts::Element;
use marlin_compiler::layout::{Grid, Window};
use marlin_compiler::ops::text::{self, Decimals};
use marlin_compiler::ops::{Index, Op, Reduction, Selection, Update};

use super::dispatch::Dispatch;
use super::execute::as_blocks;
use super::held;
use crate::base::Result;
use crate::kernels::positions::{self, Positions};
use crate::matrix::{Dense, Matrix, display};
use crate::memory::Array;
use crate::tiles::Blocks;
use crate::value::Value;

impl Dispatch<'_> {
    /// Gives `None` if the operator is to run on the driver, with the operands as this leaves them.
    pub fn rearrange(&mut self, op: &Op, args: &mut [Value], placed: Rearrangement) -> Result<Option<Value>> {
        let Rearrangement { spread, gathered, result } = placed;
        if let Some(arg) = spread {
            args[arg] = self.spread(std::mem::take(&mut args[arg]))?;
        }
        gathered.into_iter().try_for_each(|arg| self.bring(&mut args[arg]))?;
        let target = if let Destination::Copied { to, .. } = result { Some(to) } else { None };
        let first =
            args.first().and_then(|arg| if let Value::Blocks(blocks) = arg { Some(blocks.clone()) } else { None });
        Ok(Some(match (op, first) {
            (Op::Call(primitive), _) => self.call(primitive, args)?,
            (Op::Cache | Op::Partition, _) if let Some(target) = target => {
                self.make(Schedule::copying(target), &args[..1])?
            }
            (Op::Cache, Some(blocks)) => Value::Blocks(blocks),
            (Op::Format(pieces), _) => {
                Value::ensure_printable(args)?;
                let mut texts = Vec::new();
                for piece in pieces.iter() {
                    if let text::Piece::Value(decimals) = piece {
                        texts.push(self.as_text(&args[texts.len()], *decimals)?);
                    }
                }
                let mut whole = String::new();
                text::assemble(&mut whole, pieces, |whole, position, _| texts[position].add_text(whole, None));
                Value::String(whole.into())
            }
            (Op::Join { row_lengths, .. }, _) if let Some(target) = target => self.join(row_lengths, args, target)?,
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
                let indices = &[row, col].map(|position| Value::Int(position as i64));
                self.assign(
                    &blocks,
                    Selection::Grid(Index::One, Index::One),
                    Update::Replace,
                    args[1].clone(),
                    indices,
                )?
            }
            (&Op::Select(selection), _) if let Some(listed) = blocks::listed_in_blocks(selection, &held(args)) => {
                let part = self.select_by_blocks(selection, args, listed)?;
                self.settled(part)?
            }
            (&Op::AsIndex(flags), Some(index)) => {
                positions::refuse_flags_unless(flags, || self.has_other_than_flags(&index))?;
                Value::Blocks(index)
            }
            (&Op::Select(selection), Some(blocks)) => {
                let part = self.select(&blocks, selection, args)?;
                match target {
                    Some(Target { goes_to_driver: true, .. }) => self.gather(&part)?.into(),
                    Some(_) => part,
                    None => self.settled(part)?,
                }
            }
            (&Op::Assign(selection, update), Some(blocks))
                if let Some(listed) = blocks::assigned_through_blocks(selection, &held(args)) =>
            {
                self.assign_by_blocks(&blocks, selection, update, args, listed)?
            }
            (&Op::Assign(selection, update), Some(blocks)) => {
                self.assign(&blocks, selection, update, std::mem::take(&mut args[1]), &args[2..])?
            }
            _ => return Ok(None),
        }))
    }

    fn join(&mut self, row_lengths: &[usize], items: &[Value], target: Target) -> Result<Value> {
        let shape = target.shape.expect("a join's shape follows from its items'");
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
        self.make(Schedule::copying(target), &[joined.into()])
    }

    fn has_other_than_flags(&mut self, index: &Blocks) -> Result<bool> {
        if self.total(index, Reduction::Min)? < 0.0 || self.total(index, Reduction::Max)? > 1.0 {
            return Ok(true);
        }
        Ok(self.total(index, Reduction::Sum)? != self.total(index, Reduction::Count)?)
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
            Value::Tuple(items) => Value::Tuple(items.with_items(texts(items)?)).to_text(None),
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
