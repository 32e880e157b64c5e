//! Selecting from matrices and Lists.

use marlin_grammar::Span;
use marlin_grammar::ast::{Expr, Subscript};

use super::Checker;
use super::call::Arg;
use super::value::Val;
use crate::base::types::Type;
use crate::fault;
use crate::ops::{Index, IntOp, Op, Selection};
use crate::program::ValueId;

/// The checked contents of one pair of brackets.
pub struct Indices {
    pub selection: Selection,
    pub operands: Vec<ValueId>,
    /// The indices that are matrices, each with its position among the operands.
    listed: Vec<(Span, usize)>,
}

impl Indices {
    pub fn picks_one_element(&self) -> bool {
        matches!(self.selection, Selection::Along(Index::One) | Selection::Grid(Index::One, Index::One))
    }

    pub fn after(&self, leading: &[ValueId]) -> Vec<ValueId> {
        [leading, &self.operands].concat()
    }
}

impl<'a> Checker<'a> {
    pub(super) fn index_expr(&mut self, target: &'a Expr, subscripts: &'a [Subscript], span: Span) -> Val<'a> {
        let container = self.operand(target);
        let Some(indices) = self.indices(subscripts, span) else { return Val::Poison };
        self.enter_indexing(span, &[(target.span, &container)], &indices);
        self.select(target.span, &container, &indices)
    }

    pub(super) fn enter_indexing(&mut self, span: Span, operands: &[(Span, &Val)], indices: &Indices) {
        let listed: Vec<_> =
            indices.listed.iter().map(|&(span, index)| (span, Val::Data(indices.operands[index]))).collect();
        let all: Vec<_> = operands.iter().copied().chain(listed.iter().map(|(span, index)| (*span, index))).collect();
        self.enter_site(span, &all);
    }

    pub(super) fn select(&mut self, span: Span, container: &Val, indices: &Indices) -> Val<'a> {
        let args = indices.after(&container.leaves());
        match self.type_of(container) {
            Some(Type::Matrix) if indices.picks_one_element() => self.emit(Op::Element, &args, Type::Float).into(),
            Some(Type::Matrix) => self.emit_indexing(Op::Select(indices.selection), &args[..1], indices).into(),
            Some(Type::List(item)) if indices.selection == Selection::Along(Index::One) => {
                self.emit_value(Op::ListGet, &args, (*item).clone())
            }
            _ => self.cannot_index(span, container),
        }
    }

    /// Selects from, or assigns to, the matrix that `leading` starts with.
    pub(super) fn emit_indexing(&mut self, op: Op, leading: &[ValueId], indices: &Indices) -> Option<ValueId> {
        let mut args = indices.after(leading);
        for &(span, position) in &indices.listed {
            let size = |checker: &mut Self| {
                let [rows, cols] = [Op::Rows, Op::Cols].map(|op| checker.emit_total(op, &leading[..1], Type::Int));
                match indices.selection {
                    Selection::Along(_) => checker.emit_int(IntOp::Multiply, rows, cols),
                    Selection::Grid(Index::Listed, _) if position == 0 => rows,
                    Selection::Grid(..) => cols,
                }
            };
            args[leading.len() + position] = self.as_index(span, indices.operands[position], size)?;
        }
        self.emit(op, &args, Type::Matrix)
    }

    pub(super) fn cannot_index(&mut self, span: Span, container: &Val) -> Val<'a> {
        let help = match self.type_of(container) {
            Some(Type::List(_)) => return self.fail_here(fault!("a List takes one number as its index")),
            Some(Type::Tuple(_, None)) => Some("unpack a tuple with `val (a, b) = ...`"),
            Some(Type::Tuple(..)) => Some("read a field with a dot, as in `p.W`"),
            _ => None,
        };
        self.mismatch(span, container, "only a matrix or a List can be indexed", help).into()
    }

    pub(super) fn indices(&mut self, subscripts: &'a [Subscript], span: Span) -> Option<Indices> {
        let (mut operands, mut listed) = (Vec::new(), Vec::new());
        let kinds: Vec<_> =
            subscripts.iter().map(|one| self.subscript(one, span, &mut operands, &mut listed)).collect();
        let selection = match kinds[..] {
            [only] => Selection::Along(only?),
            [rows, cols] => Selection::Grid(rows?, cols?),
            _ => {
                self.fail(span, fault!("a matrix has two dimensions, but here are {} indices", kinds.len()));
                return None;
            }
        };
        Some(Indices { selection, operands, listed })
    }

    fn subscript(
        &mut self,
        subscript: &'a Subscript,
        span: Span,
        operands: &mut Vec<ValueId>,
        listed: &mut Vec<(Span, usize)>,
    ) -> Option<Index> {
        let (start, end) = match subscript {
            Subscript::Range(None, None) => return Some(Index::All),
            Subscript::Range(start, end) => (start, end),
            Subscript::Stepped(parts) => {
                let vector = self.stepped_range(parts)?;
                listed.push((parts[0].span.to(parts[2].span), operands.len()));
                operands.push(vector);
                return Some(Index::Listed);
            }
            Subscript::Value(index) => {
                let value = self.operand(index);
                if let Some(vector) = value.data().filter(|&value| self.is_matrix(value)) {
                    listed.push((index.span, operands.len()));
                    operands.push(vector);
                    return Some(Index::Listed);
                }
                operands.push(self.position(index.span, &value)?);
                return Some(Index::One);
            }
        };
        let mut bound = |bound: &'a Expr| {
            let value = self.operand(bound);
            self.position(bound.span, &value)
        };
        let (start, end) = (start.as_ref().map(&mut bound), end.as_ref().map(&mut bound));
        let start = start.unwrap_or_else(|| Some(self.int(0)))?;
        operands.push(start);
        let Some(end) = end else { return Some(Index::From) };
        self.enter_site(span, &[]);
        operands.push(self.emit_int(IntOp::Subtract, end?, start));
        Some(Index::Range)
    }

    /// The positions that a `for` over the same range would visit.
    fn stepped_range(&mut self, parts: &'a [Expr; 3]) -> Option<ValueId> {
        let [start, end, step] = parts.each_ref().map(|part| {
            let value = self.operand(part);
            self.position(part.span, &value)
        });
        let (bounds, span) = ([start?, end?, step?], parts[0].span.to(parts[2].span));
        self.enter_site(span, &[]);
        let complaint = "a range's step cannot be 0";
        if self.known_int(bounds[2]) == Some(0) && !self.dead {
            return self.fail_here(fault!("{complaint}")).data();
        }
        self.expect_to_move(bounds[2], complaint)?;
        let args: Vec<_> =
            self.floats(&bounds).into_iter().map(|bound| Arg { name: None, value: Val::Data(bound), span }).collect();
        self.primitive("arange", &args, span).data()
    }

    /// An index as an Int. A Float must turn out to be whole.
    fn position(&mut self, span: Span, value: &Val) -> Option<ValueId> {
        self.enter_site(span, &[]);
        match value.data() {
            Some(float) if *self.ty(float) == Type::Float => self.emit(Op::ToIndex, &[float], Type::Int),
            _ => self.expect(span, value, &Type::Int, &|| "this index".into()),
        }
    }
}
