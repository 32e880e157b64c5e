//! Statements, and the top level of scripts and modules.

use marlin_grammar::Span;
use marlin_grammar::ast::{Expr, ExprKind, Statement};

use super::value::Val;
use super::{Checker, hints};
use crate::base::diagnostic::closest;
use crate::base::types::Type;
use crate::fault;
use crate::ops::Op;

impl<'a> Checker<'a> {
    /// Binds what is always in scope.
    pub(super) fn start(&mut self) {
        self.bind_predefined();
        self.statements(self.modules.statements(self.modules.prelude));
        // The prelude's own helpers stay out of sight.
        let inside = std::mem::take(&mut self.scope);
        self.bind_predefined();
        for name in self.modules.exports(self.modules.prelude) {
            self.bind(&name.text, self.exported(&inside, &name.text), None);
        }
        self.first_own = self.bindings.len();
        self.prelude_scope = self.scope.clone();
        self.scope = self.scope.child(self.bindings.len());
    }

    pub(super) fn script(&mut self) {
        self.start();
        self.drop_held(0);
        for (number, statement) in (1..).zip(self.modules.statements(self.sources.script())) {
            self.place_before_statement(number);
            self.statement(statement, false);
        }
        if self.request.is_resumable {
            self.take_fingerprints();
        }
        self.site = 0;
        self.refuse_unknown_params();
        self.hand_over_outputs();
    }

    pub(super) fn hand_over_outputs(&mut self) {
        for name in &self.request.clone().outputs {
            let Some(slot) = self.scope.lookup(name) else {
                let names = self.scope.visible_names();
                let guess = closest(name, names.iter().map(|name| &**name));
                let fault = fault!("the script has no top-level `{name}` to give as an output");
                self.fail_here(fault.help_if(guess.is_some(), &format!("did you mean `{}`?", guess.unwrap_or(""))));
                continue;
            };
            if self.bindings[slot].value.is_function() {
                self.fail_here(fault!("`{name}` is a function, so it cannot be an output"));
            } else if let Some(value) = self.pack(Span::default(), &self.bindings[slot].value.clone()) {
                let value = self.with_field_names(value);
                self.emit(Op::Output(name.as_str().into()), &[value], Type::Nothing);
            }
        }
    }

    /// The value of a block's statements: that of the last one.
    pub(super) fn statements(&mut self, statements: &'a [Statement]) -> Val<'a> {
        let mut value = Val::Nothing;
        for (position, statement) in statements.iter().enumerate() {
            value = self.statement(statement, position + 1 == statements.len());
            if matches!(value, Val::Never) {
                break;
            }
        }
        value
    }

    pub(super) fn statement(&mut self, statement: &'a Statement, gives_value: bool) -> Val<'a> {
        let held = self.held_count();
        let value = self.statement_by_kind(statement, gives_value);
        self.drop_results(held);
        value
    }

    fn statement_by_kind(&mut self, statement: &'a Statement, gives_value: bool) -> Val<'a> {
        match statement {
            Statement::Expr(expr) if gives_value => return self.expr(expr),
            Statement::Expr(expr) => return self.without_value(expr),
            Statement::Bind { mutable, pattern, value } => match self.operand(value) {
                Val::Never => return Val::Never,
                value => self.bind_pattern(pattern, value, *mutable),
            },
            Statement::Assign { target, operator, value: expr } => match self.operand(expr) {
                Val::Never => return Val::Never,
                value => self.assign(target, *operator, value, expr.span),
            },
            Statement::Def { name, function, .. } => {
                let closure = self.closure(Some(name.text.clone()), function);
                self.bind(&name.text, closure, None);
            }
            Statement::Param { parameter, .. } => self.param(parameter),
            Statement::Import { span, .. } => self.import(*span),
            Statement::Break(span) | Statement::Continue(span) => {
                let Some(targets) = self.frame.innermost_loop.clone() else { return Val::Poison };
                return match statement {
                    Statement::Break(_) => self.jump(targets.leave, Val::Nothing, *span),
                    _ => self.jump(targets.repeat, targets.next, *span),
                };
            }
            Statement::Return(value, span) => {
                let value = value.as_ref().map_or(Val::Nothing, |value| self.expr(value));
                return self.frame.return_target.map_or(Val::Poison, |target| self.jump(target, value, *span));
            }
        }
        Val::Nothing
    }

    /// An expression whose value, if it had one, would be lost.
    pub(super) fn without_value(&mut self, expr: &'a Expr) -> Val<'a> {
        let value = match &expr.kind {
            // Each way drops its own `push`, so that neither has to find what has changed.
            ExprKind::If { condition, then, otherwise: Some(otherwise) } if expr.ends_in_push() => {
                let condition = self.condition(condition);
                let way = |holds: bool| if holds { &**then } else { &**otherwise };
                self.branch(condition, self.assigned_vars(expr), expr.span, &|checker, holds| {
                    (checker.without_value(way(holds)), way(holds).span)
                })
            }
            _ => self.expr(expr),
        };
        if matches!(value, Val::Never) {
            return value;
        }
        if !value.is_void() && !matches!(value, Val::Nothing) && !expr.ends_in_push() {
            let mut last = expr;
            while let ExprKind::Block(statements) = &last.kind
                && let Some(Statement::Expr(inner)) = statements.last()
            {
                last = inner;
            }
            let text = self.sources.text(last.span);
            let help = match () {
                _ if text.starts_with('-') => "to go on with the line above, end that line with the `-`",
                _ if text.contains("append(") => "`append` gives a new List: write `L = append(L, x)`",
                _ if last.span != expr.span => "a loop, or an `if` without `else`, has no value; use `val` or `return`",
                _ => "bind it with `val`, assign it to a var, or `print` it",
            };
            let dropped = || fault!("this gives {}, which is never used", self.describe(&value)).help(help);
            let fault = hints::arrow_assignment(last, &self.sources).map_or_else(dropped, hints::arrow_fault);
            self.fail(last.span, fault);
        }
        Val::Nothing
    }
}
