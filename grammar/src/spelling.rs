//! A statement as text that is the same whatever its comments, spaces, line breaks and brackets are.
//!
//! Checkpoints hold hashes of this text, and the labels. So both must stay as they are for all syntax that has been
//! released, even if the tree changes.

use std::collections::HashMap;

use crate::Span;
use crate::ast::{
    Expr, ExprKind, Function, ImportTarget, Name, Parameter, Pattern, Size, Statement, StringPart, Subscript,
};

#[derive(Default)]
pub struct Spelling {
    pub text: String,
    /// Of each expression: `loop#2` is the statement's second loop, and `fit#1` its first call of `fit`.
    pub labels: HashMap<Span, String>,
    counts: HashMap<String, usize>,
}

impl Spelling {
    pub fn of(statement: &Statement) -> Spelling {
        let mut spelling = Spelling::default();
        spelling.statement(statement);
        spelling
    }

    fn word(&mut self, word: &str) {
        self.text.extend([word, " "]);
    }

    /// With its length, so that it needs no escapes.
    fn quoted(&mut self, text: &str) {
        self.word(&format!("{}:{text}", text.len()));
    }

    fn name(&mut self, name: &Name) {
        self.quoted(&name.text);
    }

    fn group(&mut self, head: &str, inside: impl FnOnce(&mut Self)) {
        self.text.extend(["(", head, " "]);
        inside(self);
        self.text.push(')');
    }

    fn statement(&mut self, statement: &Statement) {
        match statement {
            Statement::Bind { mutable, pattern, value } => self.group(if *mutable { "var" } else { "val" }, |own| {
                own.pattern(pattern);
                own.expr(value);
            }),
            Statement::Param { parameter, .. } => self.parameter(parameter),
            Statement::Def { name, function, .. } => self.group("def", |own| {
                own.name(name);
                own.function(function);
            }),
            Statement::Import { target: ImportTarget::Module(name), .. } => {
                self.group("module", |own| own.quoted(name))
            }
            Statement::Import { target: ImportTarget::File(path), .. } => self.group("file", |own| own.quoted(path)),
            Statement::Assign { target, operator, value } => self.group("assign", |own| {
                operator.iter().for_each(|operator| own.word(operator.symbol()));
                own.expr(target);
                own.expr(value);
            }),
            Statement::Break(_) => self.word("break"),
            Statement::Continue(_) => self.word("continue"),
            Statement::Return(value, _) => self.group("return", |own| value.iter().for_each(|value| own.expr(value))),
            Statement::Expr(expr) => self.expr(expr),
        }
    }

    fn pattern(&mut self, pattern: &Pattern) {
        match pattern {
            Pattern::Name(name) => self.name(name),
            Pattern::Tuple(parts, _) => self.group("parts", |own| parts.iter().for_each(|part| own.pattern(part))),
        }
    }

    fn parameter(&mut self, Parameter { name, annotation, default }: &Parameter) {
        self.group("parameter", |own| {
            own.name(name);
            annotation.iter().for_each(|annotation| own.name(&annotation.type_name));
            for size in annotation.iter().flat_map(|annotation| &annotation.sizes) {
                match size {
                    Size::Fixed(size) => own.word(&size.to_string()),
                    Size::Named(name) => own.name(name),
                }
            }
            default.iter().for_each(|default| own.expr(default));
        });
    }

    fn function(&mut self, function: &Function) {
        function.parameters.iter().for_each(|parameter| self.parameter(parameter));
        self.expr(&function.body);
    }

    fn label(&mut self, expr: &Expr) {
        let noun = match &expr.kind {
            ExprKind::For { .. } | ExprKind::While { .. } => "loop",
            ExprKind::Call { callee, .. } if let ExprKind::Name(name) = &callee.kind => &name.text,
            _ => "expression",
        };
        let count = self.counts.entry(noun.into()).or_default();
        *count += 1;
        self.labels.entry(expr.span).or_insert_with(|| format!("{noun}#{count}"));
    }

    /// All that is not an operand comes first, and then the operands.
    fn expr(&mut self, expr: &Expr) {
        self.label(expr);
        self.text.push('(');
        match &expr.kind {
            ExprKind::Int(value) => self.word(&format!("int {value}")),
            ExprKind::Float(value) => self.word(&format!("float {}", value.to_bits())),
            ExprKind::Bool(value) => self.word(&value.to_string()),
            ExprKind::String(parts) => self.group("string", |own| parts.iter().for_each(|part| own.string_part(part))),
            ExprKind::Name(name) => self.name(name),
            ExprKind::Tuple(_) => self.word("tuple"),
            ExprKind::Record(fields) => self.group("record", |own| fields.iter().for_each(|field| own.name(&field.0))),
            ExprKind::Matrix(rows) => {
                self.group("matrix", |own| rows.iter().for_each(|row| own.word(&row.len().to_string())))
            }
            ExprKind::Negate(_) => self.word("negate"),
            ExprKind::Not(_) => self.word("not"),
            ExprKind::Binary(operator, ..) => self.word(operator.symbol()),
            ExprKind::Call { arguments, dotted, .. } => self.group(if *dotted { "dot" } else { "call" }, |own| {
                arguments.iter().for_each(|argument| own.quoted(argument.name.as_ref().map_or("", |name| &name.text)))
            }),
            ExprKind::Index(_, subscripts) => {
                self.group("index", |own| subscripts.iter().for_each(|subscript| own.word(form_of(subscript))))
            }
            ExprKind::Lambda(function) => self.group("function", |own| own.function(function)),
            ExprKind::Block(statements) => {
                self.group("block", |own| statements.iter().for_each(|one| own.statement(one)))
            }
            ExprKind::If { .. } => self.word("if"),
            ExprKind::For { pattern, .. } => self.group("for", |own| own.pattern(pattern)),
            ExprKind::While { .. } => self.word("while"),
            ExprKind::Push { pattern, .. } => self.group("push", |own| own.pattern(pattern)),
        }
        expr.for_each_operand(&mut |operand| self.expr(operand));
        self.text.push(')');
    }

    fn string_part(&mut self, part: &StringPart) {
        match part {
            StringPart::Text(text) => self.quoted(text),
            StringPart::Hole(_, None) => self.word("hole"),
            StringPart::Hole(_, Some(decimals)) => self.word(&format!("hole.{}.{}", decimals.count, decimals.exponent)),
        }
    }
}

fn form_of(subscript: &Subscript) -> &'static str {
    match subscript {
        Subscript::Value(_) => "a",
        Subscript::Range(None, None) => "..",
        Subscript::Range(Some(_), None) => "a..",
        Subscript::Range(None, Some(_)) => "..b",
        Subscript::Range(Some(_), Some(_)) => "a..b",
        Subscript::Stepped(_) => "a..b by c",
    }
}
