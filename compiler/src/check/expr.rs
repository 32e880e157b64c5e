//! Expressions: the dispatch, and literals.

use std::rc::Rc;
use std::sync::Arc;

use marlin_grammar::Span;
use marlin_grammar::ast::{Decimals, Expr, ExprKind, Function, Name, StringPart};

use super::Checker;
use super::scope::Slot;
use super::value::{Closure, Val};
use crate::base::facts::Constant;
use crate::base::types::{Type, label};
use crate::fault;
use crate::ops::Op;
use crate::ops::text::Piece;
use crate::program::ValueId;

/// A string under construction.
#[derive(Default)]
pub struct Text {
    pieces: Vec<Piece>,
    values: Vec<ValueId>,
    failed: bool,
}

impl Text {
    pub fn add(&mut self, fixed: &str) {
        self.pieces.push(Piece::Text(fixed.into()));
    }
}

impl<'a> Checker<'a> {
    pub(super) fn expr(&mut self, expr: &'a Expr) -> Val<'a> {
        let held = self.held_count();
        let value = self.within_limits(expr.span, |checker| checker.expr_by_kind(expr));
        self.drop_held(held);
        self.hold_result(expr.span, "", &value);
        self.note(expr.span, &value);
        value
    }

    fn expr_by_kind(&mut self, expr: &'a Expr) -> Val<'a> {
        match &expr.kind {
            ExprKind::Int(value) => Val::Data(self.int(*value)),
            ExprKind::Float(value) => Val::Data(self.constant(Constant::Float(*value))),
            ExprKind::Bool(value) => Val::Data(self.constant(Constant::Bool(*value))),
            ExprKind::String(parts) => self.string(parts, expr.span),
            ExprKind::Name(name) => self.named(name),
            ExprKind::Tuple(items) => Val::Tuple(items.iter().map(|item| self.operand(item)).collect(), None),
            ExprKind::Record(fields) => self.record(fields),
            ExprKind::Matrix(rows) => self.matrix_literal(rows, expr.span),
            ExprKind::Negate(operand) => self.negate(operand, expr.span),
            ExprKind::Not(operand) => self.not(operand, expr.span),
            ExprKind::Binary(operator, left, right) => self.binary_expr(*operator, left, right, expr.span),
            ExprKind::Call { callee, arguments, dotted } => self.call_expr(callee, arguments, *dotted, expr.span),
            ExprKind::Index(target, subscripts) => self.index_expr(target, subscripts, expr.span),
            ExprKind::Lambda(function) => self.closure(None, function),
            ExprKind::Block(statements) => {
                self.in_scope(self.scope.child(self.bindings.len()), |checker| checker.statements(statements))
            }
            ExprKind::If { condition, then, otherwise } => self.if_expr(expr, condition, then, otherwise.as_deref()),
            ExprKind::For { pattern, over, body } => self.for_expr(expr, pattern, over, body),
            ExprKind::Push { pattern, graph, frontier, body } => {
                self.push_expr(expr.span, pattern, graph, frontier.as_deref(), body)
            }
            ExprKind::While { condition, body } => self.while_expr(expr, condition, body),
        }
    }

    /// An expression that must have a value.
    pub(super) fn operand(&mut self, expr: &'a Expr) -> Val<'a> {
        match self.expr(expr) {
            Val::Nothing if !self.is_standard(expr.span) => self.fail(
                expr.span,
                fault!("this has no value").help(
                    "loops, `print` and an `if` without `else` have none; a block's value is its last expression",
                ),
            ),
            value => value,
        }
    }

    pub(super) fn closure(&mut self, name: Option<Arc<str>>, function: &'a Function) -> Val<'a> {
        let closure = Rc::new(Closure { name, function, scope: self.scope.clone(), limit: self.bindings.len() });
        if !self.is_standard(function.body.span) {
            self.uncalled.meet(&closure);
        }
        Val::Closure(closure)
    }

    /// What a use of a name stands for.
    pub(super) fn meaning(&mut self, name: &Name, slot: Slot) -> Val<'a> {
        let value = self.bindings[slot].value.clone();
        self.uncalled.unknowns += usize::from(value.is_void());
        if self.refuse_clash(name, slot) { Val::Poison } else { value }
    }

    /// An unknown name has already been reported, with the other names.
    fn named(&mut self, name: &Name) -> Val<'a> {
        match self.scope.lookup(&name.text) {
            Some(slot) => self.meaning(name, slot),
            None if !self.is_standard(name.span) => Val::Poison,
            None if &*name.text == "_unset" => Val::Nothing,
            None => Val::Primitive(name.text.clone()),
        }
    }

    fn matrix_literal(&mut self, rows: &'a [Vec<Expr>], span: Span) -> Val<'a> {
        let items: Vec<_> = rows.iter().flatten().map(|item| (item.span, self.operand(item))).collect();
        self.enter_site(span, &items.iter().map(|(span, item)| (*span, item)).collect::<Vec<_>>());
        let all_truth = items.iter().all(|(_, item)| matches!(self.type_of(item), Some(Type::Bool | Type::Matrix)));
        let numbers: Vec<_> =
            items.iter().map(|(span, item)| self.number(*span, item, "an item of a matrix")).collect();
        let Some(numbers) = numbers.into_iter().collect::<Option<Vec<_>>>() else { return Val::Poison };
        let numbers = self.floats(&numbers);
        self.emit(Op::Join { row_lengths: rows.iter().map(Vec::len).collect(), all_truth }, &numbers, Type::Matrix)
            .into()
    }

    fn string(&mut self, parts: &'a [StringPart], span: Span) -> Val<'a> {
        let mut text = Text::default();
        for part in parts {
            match part {
                StringPart::Text(fixed) => text.add(fixed),
                StringPart::Hole(hole, decimals) => {
                    let value = self.operand(hole);
                    self.show(&mut text, hole.span, &value, *decimals);
                }
            }
        }
        self.enter_site(span, &[]);
        self.finish_text(text).into()
    }

    pub(super) fn show(&mut self, text: &mut Text, span: Span, value: &Val, decimals: Option<Decimals>) {
        match value {
            Val::Tuple(items, fields) => {
                for (position, item) in items.iter().enumerate() {
                    text.add(if position == 0 { "(" } else { ", " });
                    text.add(&label(fields, position));
                    self.show(text, span, item, decimals);
                }
                text.add(")");
            }
            Val::Data(data) if decimals.is_none() || *self.ty(*data) != Type::String => {
                text.pieces.push(Piece::Value(decimals));
                text.values.push(self.with_field_names(*data));
            }
            _ => {
                let needed = if decimals.is_some() { "decimals are for numbers" } else { "only values can be shown" };
                self.mismatch(span, value, needed, None);
                text.failed = true;
            }
        }
    }

    pub(super) fn finish_text(&mut self, text: Text) -> Option<ValueId> {
        match text.values[..] {
            _ if text.failed => None,
            [only] if text.pieces.len() == 1 && *self.ty(only) == Type::String => Some(only),
            _ => self.emit(Op::Format(text.pieces.into()), &text.values, Type::String),
        }
    }
}
