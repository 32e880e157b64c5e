//! Walks over the syntax tree.

use crate::Span;
use crate::ast::{Expr, ExprKind, Name, Pattern, Sequence, Statement, StringPart, Subscript};

impl Expr {
    /// Calls `visit` on each operand. Statements of a block and bodies of functions are not operands.
    pub fn for_each_operand<'a>(&'a self, visit: &mut dyn FnMut(&'a Expr)) {
        match &self.kind {
            ExprKind::Int(_) | ExprKind::Float(_) | ExprKind::Bool(_) | ExprKind::Name(_) => {}
            ExprKind::Lambda(_) | ExprKind::Block(_) => {}
            ExprKind::String(parts) => {
                for part in parts {
                    if let StringPart::Hole(value, _) = part {
                        visit(value);
                    }
                }
            }
            ExprKind::Tuple(items) => items.iter().for_each(visit),
            ExprKind::Record(fields) => fields.iter().for_each(|(_, value)| visit(value)),
            ExprKind::Matrix(rows) => rows.iter().flatten().for_each(visit),
            ExprKind::Negate(operand) | ExprKind::Not(operand) => visit(operand),
            ExprKind::Binary(_, first, second) | ExprKind::While { condition: first, body: second } => {
                visit(first);
                visit(second);
            }
            ExprKind::Call { callee, arguments, .. } => {
                visit(callee);
                arguments.iter().for_each(|argument| visit(&argument.value));
            }
            ExprKind::Index(target, subscripts) => {
                visit(target);
                subscripts.iter().flat_map(Subscript::operands).for_each(visit);
            }
            ExprKind::If { condition, then, otherwise } => {
                [condition, then].into_iter().chain(otherwise).for_each(|part| visit(part));
            }
            ExprKind::For { over, body, .. } => over.operands().chain([&**body]).for_each(visit),
            ExprKind::Push { graph, frontier, body, .. } => {
                [graph].into_iter().chain(frontier).chain([body]).for_each(|part| visit(part))
            }
        }
    }

    /// Calls `visit` on every statement nested in this expression, but not in the functions that it defines.
    pub fn for_each_statement<'a>(&'a self, visit: &mut dyn FnMut(&'a Statement)) {
        let ExprKind::Block(statements) = &self.kind else {
            return self.for_each_operand(&mut |operand| operand.for_each_statement(visit));
        };
        for statement in statements {
            visit(statement);
            match statement {
                Statement::Bind { value, .. } | Statement::Return(Some(value), _) | Statement::Expr(value) => {
                    value.for_each_statement(visit);
                }
                Statement::Assign { target, value, .. } => {
                    target.for_each_statement(visit);
                    value.for_each_statement(visit);
                }
                _ => {}
            }
        }
    }

    /// Whether its value, on every path, is that of a `push`.
    pub fn ends_in_push(&self) -> bool {
        match &self.kind {
            ExprKind::Push { .. } => true,
            ExprKind::Block(statements) => {
                matches!(statements.last(), Some(Statement::Expr(last)) if last.ends_in_push())
            }
            ExprKind::If { then, otherwise: Some(otherwise), .. } => then.ends_in_push() && otherwise.ends_in_push(),
            _ => false,
        }
    }

    /// The names that change when this expression is the target of an assignment.
    pub fn assigned_names(&self) -> Vec<&Name> {
        match &self.kind {
            ExprKind::Name(name) if &*name.text != "_" => vec![name],
            ExprKind::Index(target, _) => target.assigned_names(),
            ExprKind::Tuple(items) => items.iter().flat_map(Expr::assigned_names).collect(),
            _ => self.as_field().map(|(record, _)| record.assigned_names()).unwrap_or_default(),
        }
    }

    /// The two sides of `record.name`.
    pub fn as_field(&self) -> Option<(&Expr, &Name)> {
        let ExprKind::Call { callee, arguments, dotted: true } = &self.kind else { return None };
        let (ExprKind::Name(name), [record]) = (&callee.kind, &arguments[..]) else { return None };
        Some((&record.value, name))
    }
}

impl Subscript {
    pub fn operands(&self) -> impl Iterator<Item = &Expr> {
        let parts = match self {
            Subscript::Value(value) => [Some(value), None, None],
            Subscript::Range(start, end) => [start.as_ref(), end.as_ref(), None],
            Subscript::Stepped(parts) => parts.each_ref().map(Some),
        };
        parts.into_iter().flatten()
    }
}

impl Sequence {
    pub fn operands(&self) -> impl Iterator<Item = &Expr> {
        let parts = match self {
            Sequence::Range { start, end, step } => [Some(start), Some(end), step.as_ref()],
            Sequence::Items(items) => [Some(items), None, None],
        };
        parts.into_iter().flatten()
    }
}

impl Pattern {
    pub fn names(&self) -> Vec<&Name> {
        match self {
            Pattern::Name(name) if &*name.text == "_" => Vec::new(),
            Pattern::Name(name) => vec![name],
            Pattern::Tuple(parts, _) => parts.iter().flat_map(Pattern::names).collect(),
        }
    }
}

impl Statement {
    /// A span at which to report a problem with the statement as a whole.
    pub fn span(&self) -> Span {
        match self {
            Statement::Bind { pattern: Pattern::Name(name), .. } | Statement::Def { name, .. } => name.span,
            Statement::Param { parameter, .. } => parameter.name.span,
            Statement::Assign { target: expr, .. } | Statement::Expr(expr) => expr.span,
            Statement::Bind { pattern: Pattern::Tuple(_, span), .. }
            | Statement::Import { span, .. }
            | Statement::Break(span)
            | Statement::Continue(span)
            | Statement::Return(_, span) => *span,
        }
    }
}
