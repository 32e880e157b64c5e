//! The types of arithmetic, comparisons and logic.

use marlin_grammar::Span;
use marlin_grammar::ast::{Expr, ExprKind, Operator};

use super::Checker;
use super::expr::Text;
use super::value::Val;
use crate::base::facts::Constant;
use crate::base::types::Type;
use crate::fault;
use crate::ops::{Cell, IntOp, Op};
use crate::program::ValueId;

fn cell_of(operator: Operator) -> Cell {
    match operator {
        Operator::Add => Cell::Add,
        Operator::Subtract => Cell::Subtract,
        Operator::Multiply | Operator::MultiplyEach => Cell::Multiply,
        Operator::Divide | Operator::DivideEach => Cell::Divide,
        Operator::Remainder => Cell::Remainder,
        Operator::Power | Operator::PowerEach => Cell::Power,
        Operator::Equal => Cell::Equal,
        Operator::NotEqual => Cell::NotEqual,
        Operator::Less => Cell::Less,
        Operator::LessOrEqual => Cell::LessOrEqual,
        Operator::Greater => Cell::Greater,
        Operator::GreaterOrEqual => Cell::GreaterOrEqual,
        Operator::And => Cell::And,
        Operator::Or => Cell::Or,
        Operator::Min => Cell::Min,
        Operator::Max => Cell::Max,
    }
}

impl<'a> Checker<'a> {
    /// A value that must be a scalar or a matrix, in the given role.
    pub(super) fn number(&mut self, span: Span, value: &Val, role: &str) -> Option<ValueId> {
        match self.type_of(value) {
            Some(Type::Bool | Type::Int | Type::Float | Type::Matrix) => value.data(),
            found => {
                let help = match found {
                    Some(Type::String) => {
                        Some("put a number into text like \"loss {x}\"; several Strings go in a tuple or a List")
                    }
                    Some(Type::Tuple(_, Some(_))) => {
                        Some("`each` works on every field, as in `each((W, dW) => W - 0.1 * dW, p, slopes)`")
                    }
                    _ => None,
                };
                self.mismatch(span, value, &format!("{role} must be a number or a matrix"), help)
            }
        }
    }

    pub(super) fn is_matrix(&self, value: ValueId) -> bool {
        *self.ty(value) == Type::Matrix
    }

    /// Widens the scalars among the values to Float.
    pub(super) fn floats(&mut self, values: &[ValueId]) -> Vec<ValueId> {
        values
            .iter()
            .map(|&value| if self.is_matrix(value) { value } else { self.widen(value, &Type::Float) })
            .collect()
    }

    /// Applies a function of elements to scalars and matrices, keeping Ints where the language does.
    pub(super) fn cell(&mut self, cell: Cell, args: &[ValueId]) -> Option<ValueId> {
        if args.iter().all(|&arg| self.ty(arg).is_whole())
            && let Some(result) = self.cell_on_ints(cell, args)
        {
            return Some(result);
        }
        let ty = match cell.is_predicate() {
            _ if args.iter().any(|&arg| self.is_matrix(arg)) => Type::Matrix,
            true => Type::Bool,
            false => Type::Float,
        };
        let args = self.floats(args);
        self.emit(Op::Cell(cell), &args, ty)
    }

    fn cell_on_ints(&mut self, cell: Cell, args: &[ValueId]) -> Option<ValueId> {
        let (a, zero) = (args[0], self.int(0));
        Some(match cell {
            Cell::Power => return None,
            Cell::Not => self.emit_int(IntOp::Equal, a, zero),
            Cell::Negate => self.emit_int(IntOp::Subtract, zero, a),
            Cell::Abs => {
                let negated = self.emit_int(IntOp::Subtract, zero, a);
                self.emit_int(IntOp::Max, a, negated)
            }
            Cell::Sign => {
                let (low, high) = (self.int(-1), self.int(1));
                let capped = self.emit_int(IntOp::Min, a, high);
                self.emit_int(IntOp::Max, capped, low)
            }
            _ => self.emit_int(IntOp::like(cell)?, a, args[1]),
        })
    }

    /// `where` on scalars or matrices.
    pub(super) fn choose(&mut self, args: [ValueId; 3]) -> Option<ValueId> {
        let [condition, a, b] = args;
        match self.ty(a).common(self.ty(b)) {
            Some(ty) if ty.is_scalar() && !self.is_matrix(condition) => {
                let args = [condition, self.widen(a, &ty), self.widen(b, &ty)];
                self.emit(Op::Choose, &args, ty)
            }
            _ => self.cell(Cell::Where, &args),
        }
    }

    pub(super) fn negate(&mut self, operand: &'a Expr, span: Span) -> Val<'a> {
        let value = self.operand(operand);
        self.enter_site(span, &[]);
        self.number(operand.span, &value, "the operand of `-`")
            .and_then(|value| self.cell(Cell::Negate, &[value]))
            .into()
    }

    pub(super) fn not(&mut self, operand: &'a Expr, span: Span) -> Val<'a> {
        let value = self.operand(operand);
        self.enter_site(span, &[]);
        self.truth(operand.span, &value, "the operand of `!`").and_then(|value| self.cell(Cell::Not, &[value])).into()
    }

    /// A value that must be a Bool or a matrix.
    pub(super) fn truth(&mut self, span: Span, value: &Val, role: &str) -> Option<ValueId> {
        let matrix = value.data().filter(|&value| self.is_matrix(value));
        matrix.or_else(|| self.expect(span, value, &Type::Bool, &|| role.into()))
    }

    pub(super) fn binary_expr(&mut self, operator: Operator, left: &'a Expr, right: &'a Expr, span: Span) -> Val<'a> {
        let a = self.operand(left);
        if matches!(operator, Operator::And | Operator::Or) {
            return self.logic(operator, (left.span, &a), right, span);
        }
        let b = self.operand(right);
        let power = matches!(operator, Operator::Power | Operator::PowerEach) && matches!(right.kind, ExprKind::Int(_));
        match (a.data(), b.data()) {
            (Some(base), Some(exponent)) if power && self.ty(base).is_whole() => {
                self.enter_site(span, &[]);
                Val::Data(self.emit_int(IntOp::Power, base, exponent))
            }
            _ => self.binary(operator, (left.span, &a), (right.span, &b), span),
        }
    }

    pub(super) fn binary(
        &mut self,
        operator: Operator,
        left: (Span, &Val),
        right: (Span, &Val),
        span: Span,
    ) -> Val<'a> {
        self.enter_site(span, &[left, right]);
        let cell = cell_of(operator);
        if let (Some(a), Some(b)) = (left.1.data(), right.1.data())
            && [a, b].iter().all(|&side| *self.ty(side) == Type::String)
            && (cell == Cell::Add || cell.is_predicate())
        {
            return self.on_strings(cell, [a, b], span).into();
        }
        let role = format!("an operand of `{}`", operator.symbol());
        let Some(a) = self.number(left.0, left.1, &role) else { return Val::Poison };
        let Some(b) = self.number(right.0, right.1, &role) else { return Val::Poison };
        match (operator, self.is_matrix(a), self.is_matrix(b)) {
            (Operator::Multiply, true, true) => self.emit(Op::Product, &[a, b], Type::Matrix).into(),
            (Operator::Divide, true, true) => self.fail_here(fault!("`/` cannot divide by a matrix").help(
                "divide element by element with `./`, solve a system with `solve(A, b)`, \
                 or turn a 1×1 matrix into a number with `scalar`",
            )),
            (Operator::Power, true, _) | (Operator::Power, _, true) => self.fail_here(
                fault!("`^` is for scalars").help("raise every element with `.^`, or write out a product: `A * A`"),
            ),
            _ => self.cell(cell, &[a, b]).into(),
        }
    }

    fn on_strings(&mut self, cell: Cell, strings: [ValueId; 2], span: Span) -> Option<ValueId> {
        if cell == Cell::Add {
            let mut text = Text::default();
            strings.into_iter().for_each(|string| self.show(&mut text, span, &Val::Data(string), None));
            return self.finish_text(text);
        }
        let (order, zero) = (self.emit(Op::CompareStrings, &strings, Type::Int)?, self.int(0));
        self.cell(cell, &[order, zero])
    }

    fn logic(&mut self, operator: Operator, left: (Span, &Val), right: &'a Expr, span: Span) -> Val<'a> {
        let role = format!("an operand of `{}`", operator.symbol());
        let Some(a) = self.truth(left.0, left.1, &role) else {
            self.expr(right);
            return Val::Poison;
        };
        let right_side = |checker: &mut Self| {
            let value = checker.operand(right);
            let b = checker.truth(right.span, &value, &role)?;
            checker.enter_site(span, &[left, (right.span, &value)]);
            if checker.is_matrix(a) == checker.is_matrix(b) {
                return Some(b);
            }
            let fault = fault!("`{}` cannot mix a Bool with a matrix", operator.symbol());
            checker.fail_here(fault.help("reduce the mask with `any` or `all`, or test the Bool with `if`")).data()
        };
        if self.is_matrix(a) {
            return right_side(self).and_then(|b| self.cell(cell_of(operator), &[a, b])).into();
        }
        let settled = Val::Data(self.constant(Constant::Bool(operator == Operator::Or)));
        let vars = self.assigned_vars(right);
        self.branch(a, vars, span, &|checker, holds| {
            if holds == (operator == Operator::And) {
                (right_side(checker).into(), right.span)
            } else {
                (settled.clone(), left.0)
            }
        })
    }
}
