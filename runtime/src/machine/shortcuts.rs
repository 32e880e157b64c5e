//! Work on Lists, Strings and scalars straight in their registers. In a loop, the general way would take most of the time.

use std::sync::Arc;

use marlin_compiler::ops::text::{self, Piece};
use marlin_compiler::ops::{Conduct, Op};
use marlin_compiler::program::{Apply, Operand};
use marlin_compiler::types::Type;
use smallvec::SmallVec;

use super::{Flow, Machine};
use crate::apply;
use crate::value::Value;

/// The general way looks at the limit of a String's length.
const LONGEST: usize = 1 << 24;

impl Machine<'_> {
    /// `None`, with nothing changed, leaves it to the general way.
    #[inline]
    pub(super) fn by_shortcut(&mut self, apply: &Apply) -> Option<Flow<()>> {
        if apply.result_unused || self.driver.is_needed_for(None) {
            return None;
        }
        match (&apply.op, &apply.args[..]) {
            (Op::ListGet, &[Operand { value: list, last: false }, index]) => {
                let item = self.cells[self.code.cell_of[list]].items().get(self.words[index.value] as usize)?.clone();
                self.store(apply.result, item);
                Some(Ok(()))
            }
            (Op::ListSet | Op::ListAppend, &[Operand { value: list, last: true }, item, ref index @ ..]) => {
                let (from, to) = (self.code.cell_of[list], self.code.cell_of[apply.result]);
                let position = index.first().map(|index| self.words[index.value] as usize);
                let is_inside = position.is_none_or(|position| position < self.cells[from].items().len());
                // A matrix may have to be made plain first.
                (is_inside && *self.program.ty(item.value) != Type::Matrix).then_some(())?;
                let item = self.load(item);
                if from != to {
                    self.cells[to] = std::mem::take(&mut self.cells[from]);
                }
                let list = self.cells[to].list_mut();
                let done = match position {
                    Some(position) => list.set(position, item),
                    None => list.push(item),
                };
                Some(done.map_err(|fault| self.stop(fault, apply.site)))
            }
            (Op::Format(pieces), args) => self.format(apply, pieces, args).map(Ok),
            (Op::RandomKey, []) => {
                self.words[apply.result] = self.keys.next_key() as u64;
                Some(Ok(()))
            }
            (Op::Draw(_), _) => Some(self.apply_simply(apply)),
            (Op::Call(primitive), args)
                if primitive.conduct == [Conduct::Unplanned]
                    && args
                        .iter()
                        .all(|arg| matches!(self.program.ty(arg.value), Type::Graph | Type::String | Type::Int)) =>
            {
                Some(self.apply_simply(apply))
            }
            _ => None,
        }
    }

    fn apply_simply(&mut self, apply: &Apply) -> Flow<()> {
        let mut args: SmallVec<[Value; 6]> = apply.args.iter().map(|&arg| self.load(arg)).collect();
        let result = apply::apply(&self.context, &apply.op, &mut args).map_err(|fault| self.stop(fault, apply.site))?;
        self.store(apply.result, result);
        Ok(())
    }

    fn format(&mut self, apply: &Apply, pieces: &[Piece], args: &[Operand]) -> Option<()> {
        let is_short = |arg: &Operand| match self.program.ty(arg.value) {
            Type::String => self.cells[self.code.cell_of[arg.value]].text().len() * args.len() < LONGEST,
            other => other.is_scalar(),
        };
        args.iter().all(is_short).then_some(())?;
        let (mut text, pieces, args) = match (pieces, args) {
            ([Piece::Value(_), later @ ..], [first, rest @ ..])
                if first.last
                    && rest.iter().all(|arg| arg.value != first.value)
                    && *self.program.ty(first.value) == Type::String =>
            {
                let Value::String(start) = self.load(*first) else { unreachable!("it is a String") };
                (start, later, rest)
            }
            _ => (Arc::new(String::with_capacity(24)), pieces, args),
        };
        text::assemble(Arc::make_mut(&mut text), pieces, |text, position, decimals| {
            self.load(args[position]).add_text(text, decimals)
        });
        self.store(apply.result, Value::String(text));
        Some(())
    }
}
