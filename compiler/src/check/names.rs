//! Checks every use of a name, also in functions that are never called and branches that never run.

use std::sync::Arc;

use marlin_grammar::ast::*;
use marlin_grammar::{FileId, Span};
use rustc_hash::FxHashSet;

use super::primitives::PREDEFINED;
use super::scope::{Scope, Slot};
use super::{Named, hints};
use crate::base::diagnostic::{Diagnostic, Fault, closest, quoted_list};
use crate::base::sources::Sources;
use crate::fault;
use crate::load::modules::Modules;

pub const TYPE_NAMES: [&str; 10] =
    ["Int", "Float", "Bool", "String", "Matrix", "Graph", "List", "Tuple", "Record", "Function"];

/// `earlier` are the names that a REPL's earlier inputs have bound.
pub fn check(modules: &Modules, sources: &Sources, earlier: &[Named]) -> Vec<Diagnostic> {
    let mut names = Names::new(modules, sources);
    let standard = PREDEFINED.iter().map(|&name| Arc::from(name));
    for text in standard.chain(modules.exports(modules.prelude).map(|name| name.text.clone())) {
        names.declare(&Name { text, span: Span::default() }, Kind::Standard);
    }
    for file in modules.files_from(sources.script()).filter(|&file| !sources.get(file).standard) {
        names.nested(|names| {
            for named in earlier.iter().filter(|_| file == sources.script()) {
                names.declare(
                    &Name { text: named.name.clone(), span: Span::default() },
                    if named.is_var { Kind::Var } else { Kind::Val },
                );
            }
            modules.statements(file).iter().for_each(|statement| names.top_level(statement, file));
        });
    }
    names.errors
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Val,
    Var,
    Param,
    Parameter,
    LoopVariable,
    Def,
    Standard,
}

struct Names<'a> {
    modules: &'a Modules<'a>,
    sources: &'a Sources,
    scope: Scope,
    declared: Vec<(Kind, Span)>,
    /// The first slot of the innermost function, if there is one.
    function_start: Option<Slot>,
    /// The `def`s whose bodies enclose this point.
    defining: Vec<Arc<str>>,
    in_loop: bool,
    in_push: bool,
    errors: Vec<Diagnostic>,
}

impl<'a> Names<'a> {
    fn new(modules: &'a Modules<'a>, sources: &'a Sources) -> Self {
        let (scope, declared, defining, errors) = Default::default();
        Names {
            modules,
            sources,
            scope,
            declared,
            function_start: None,
            defining,
            in_loop: false,
            in_push: false,
            errors,
        }
    }

    fn declare(&mut self, name: &Name, kind: Kind) {
        self.scope.declare(&name.text, self.declared.len());
        self.declared.push((kind, name.span));
    }

    fn nested(&mut self, check: impl FnOnce(&mut Self)) {
        let inner = self.scope.child(self.declared.len());
        let outer = std::mem::replace(&mut self.scope, inner);
        check(self);
        self.scope = outer;
    }

    fn report(&mut self, span: Span, fault: Fault) {
        self.errors.push(fault.at(span));
    }

    /// A script full of unknown names must not take quadratic time over hints that will not be shown.
    fn has_enough_errors(&self) -> bool {
        self.errors.len() >= super::MOST_ERRORS
    }

    fn top_level(&mut self, statement: &Statement, file: FileId) {
        match statement {
            Statement::Import { span, .. } => {
                for name in self.modules.exports(self.modules.imports[span]) {
                    if self.scope.lookup(&name.text).is_none_or(|slot| self.declared[slot].0 == Kind::Standard) {
                        self.declare(&Name { text: name.text.clone(), span: *span }, Kind::Def);
                    }
                }
            }
            Statement::Param { parameter, .. } if file == self.sources.script() => {
                let Name { text, span } = &parameter.name;
                if self.scope.find(text, |slot| self.declared[slot].0 == Kind::Param).is_some() {
                    self.report(*span, fault!("there is already a param `{text}`"));
                }
                self.parameter(parameter, Kind::Param);
            }
            Statement::Def { .. } | Statement::Bind { mutable: false, .. } => self.statement(statement),
            _ if file == self.sources.script() => self.statement(statement),
            _ => self.report(
                statement.span(),
                fault!("an imported file may hold only `def`, `val` and `import`")
                    .help("move this into a function, or into the script"),
            ),
        }
    }

    fn statement(&mut self, statement: &Statement) {
        match statement {
            Statement::Bind { mutable, pattern, value } => {
                self.expr(value);
                for name in self.bound_by(pattern) {
                    self.refuse_hiding_a_var(name);
                    self.declare(name, if *mutable { Kind::Var } else { Kind::Val });
                }
            }
            Statement::Def { name, function, .. } => {
                self.defining.push(name.text.clone());
                self.function(function);
                self.defining.pop();
                self.declare(name, Kind::Def);
            }
            Statement::Param { parameter, .. } => {
                self.report(statement.span(), fault!("a `param` can stand only at the top level of a script"));
                self.declare(&parameter.name, Kind::Param);
            }
            Statement::Import { span, .. } => self.report(*span, fault!("an `import` can stand only at the top level")),
            Statement::Assign { target, value, .. } => {
                self.expr(value);
                self.target(target);
            }
            Statement::Break(span) | Statement::Continue(span) | Statement::Return(_, span)
                if self.in_push && !self.in_loop =>
            {
                self.report(
                    *span,
                    fault!("control cannot leave the body of a `push`").help("pass over an edge with `if`"),
                );
            }
            Statement::Break(span) | Statement::Continue(span) if !self.in_loop => {
                self.report(*span, fault!("`{}` can stand only inside a loop", self.sources.text(*span)));
            }
            Statement::Break(_) | Statement::Continue(_) => {}
            Statement::Return(value, span) => {
                if self.function_start.is_none() {
                    self.report(*span, fault!("`return` can stand only inside a function"));
                }
                value.iter().for_each(|value| self.expr(value));
            }
            Statement::Expr(expr) => match hints::arrow_assignment(expr, self.sources) {
                Some(name) if self.scope.lookup(&name.text).is_none() => {
                    self.report(expr.span, hints::arrow_fault(name));
                    self.declare(name, Kind::Var);
                }
                _ => self.expr(expr),
            },
        }
    }

    fn refuse_repeats<'n>(&mut self, names: impl IntoIterator<Item = &'n Name>, complaint: &str) {
        let mut seen = FxHashSet::default();
        for Name { text, span } in names.into_iter().filter(|name| &*name.text != "_" && !seen.insert(&name.text)) {
            self.report(*span, fault!("{complaint} `{text}`"));
        }
    }

    /// The names that a pattern binds.
    fn bound_by<'p>(&mut self, pattern: &'p Pattern) -> Vec<&'p Name> {
        let names = pattern.names();
        self.refuse_repeats(names.iter().copied(), "these names already include");
        names
    }

    fn refuse_hiding_a_var(&mut self, name: &Name) {
        let Some(slot) = self.scope.lookup(&name.text) else { return };
        let (kind, declared_at) = self.declared[slot];
        if kind == Kind::Var && !self.scope.declares(&name.text) && slot >= self.function_start.unwrap_or(0) {
            let fault =
                fault!("this new `{}` would hide the var of that name, which would keep its old value", name.text)
                    .help("to update the var, leave out `val` or `var`; otherwise pick another name");
            self.errors.push(fault.at(name.span).label(declared_at, "the var is declared here"));
        }
    }

    fn target(&mut self, target: &Expr) {
        match &target.kind {
            ExprKind::Name(name) if &*name.text == "_" => {}
            ExprKind::Name(name) => self.assigned(name),
            ExprKind::Tuple(items) => items.iter().for_each(|item| self.target(item)),
            ExprKind::Index(base, subscripts) if !matches!(base.kind, ExprKind::Tuple(_)) => {
                self.target(base);
                subscripts.iter().flat_map(Subscript::operands).for_each(|index| self.expr(index));
            }
            _ if let Some((record, _)) = target.as_field() => self.target(record),
            kind => {
                let fault = fault!("only a var, or a selection from one, can be assigned").help_if(
                    matches!(kind, ExprKind::Call { dotted: false, .. }),
                    "index with brackets, as in `X[i, j] = e`; define a function with `def`",
                );
                self.report(target.span, fault);
            }
        }
    }

    fn assigned(&mut self, name: &Name) {
        let text = &name.text;
        let Some(slot) = self.scope.lookup(text).filter(|&slot| self.declared[slot].0 != Kind::Standard) else {
            let vars = if self.has_enough_errors() { Vec::new() } else { self.scope.visible_names() };
            let is_var = |name: &&str| self.scope.lookup(name).is_some_and(|slot| self.declared[slot].0 == Kind::Var);
            let guess = closest(text, vars.iter().map(|name| &**name).filter(is_var));
            let guess = guess.map_or(String::new(), |guess| format!("did you mean `{guess}`? Otherwise "));
            let help = format!("{guess}introduce it with `val {text} = ...`, or with `var` if it changes later");
            self.report(name.span, fault!("`{text}` is assigned, but was never declared").help(help));
            return self.declare(name, Kind::Var);
        };
        let (kind, declared_at) = self.declared[slot];
        let copy = format!("copy it into a var first: `var {text} = {text}`");
        let fault = match kind {
            Kind::Var if slot >= self.function_start.unwrap_or(0) => return,
            Kind::Var => fault!("a function cannot assign `{text}`, which is declared outside it")
                .help("return the new value, and assign it where the function is called"),
            Kind::Val => fault!("`{text}` is a val, so it cannot be assigned").help("declare it with `var`"),
            Kind::Param => fault!("`{text}` is a param, so it cannot be assigned").help(copy),
            Kind::Parameter => fault!("`{text}` is a function's argument, so it cannot be assigned").help(copy),
            Kind::LoopVariable => fault!("`{text}` belongs to its loop, so it cannot be assigned").help(copy),
            Kind::Def | Kind::Standard => fault!("`{text}` is a function, so it cannot be assigned"),
        };
        self.errors.push(fault.at(name.span).label(declared_at, "declared here"));
    }

    fn parameter(&mut self, parameter: &Parameter, kind: Kind) {
        parameter.default.iter().for_each(|default| self.expr(default));
        self.declare(&parameter.name, kind);
        let Some(Annotation { type_name, sizes }) = &parameter.annotation else { return };
        let allowed = if kind == Kind::Param { &TYPE_NAMES[..5] } else { &TYPE_NAMES };
        if !allowed.contains(&&*type_name.text) {
            let help = format!("the types here are {}", quoted_list(allowed.iter().copied()));
            self.report(type_name.span, fault!("`{}` is not a type that can stand here", type_name.text).help(help));
        } else if !sizes.is_empty() && &*type_name.text != "Matrix" {
            self.report(type_name.span, fault!("only `Matrix` takes sizes"));
        }
        for size in sizes {
            if let Size::Named(name) = size {
                self.declare(name, Kind::Parameter);
            }
        }
    }

    fn function(&mut self, function: &Function) {
        let outer = (
            self.function_start.replace(self.declared.len()),
            std::mem::take(&mut self.in_loop),
            std::mem::take(&mut self.in_push),
        );
        self.nested(|names| {
            names.refuse_repeats(
                function.parameters.iter().map(|parameter| &parameter.name),
                "this function already has an argument",
            );
            function.parameters.iter().for_each(|parameter| names.parameter(parameter, Kind::Parameter));
            names.expr(&function.body);
        });
        (self.function_start, self.in_loop, self.in_push) = outer;
    }

    fn loop_body(&mut self, variables: Vec<&Name>, body: &Expr) {
        let outer = std::mem::replace(&mut self.in_loop, true);
        self.nested(|names| {
            variables.into_iter().for_each(|name| names.declare(name, Kind::LoopVariable));
            names.expr(body);
        });
        self.in_loop = outer;
    }

    fn expr(&mut self, expr: &Expr) {
        match &expr.kind {
            ExprKind::Name(name) => self.used(name),
            ExprKind::Lambda(function) => self.function(function),
            // The name may be a field's, which only the checker can tell.
            ExprKind::Call { arguments, dotted: true, .. } => {
                arguments.iter().for_each(|given| self.expr(&given.value))
            }
            ExprKind::Record(fields) => {
                self.refuse_repeats(fields.iter().map(|field| &field.0), "this record already has a field");
                fields.iter().for_each(|(_, value)| self.expr(value));
            }
            ExprKind::Block(statements) => {
                if let [.., above, last] = &statements[..] {
                    self.errors.extend(
                        hints::stray_continuation(above, last, self.sources).map(|fault| fault.at(last.span())),
                    );
                }
                self.nested(|names| statements.iter().for_each(|statement| names.statement(statement)));
            }
            ExprKind::For { pattern, over, body } => {
                over.operands().for_each(|operand| self.expr(operand));
                let variables = self.bound_by(pattern);
                self.loop_body(variables, body);
            }
            ExprKind::Push { pattern, graph, frontier, body } => {
                [graph].into_iter().chain(frontier).for_each(|operand| self.expr(operand));
                let outer = (std::mem::take(&mut self.in_loop), std::mem::replace(&mut self.in_push, true));
                self.nested(|names| {
                    names.bound_by(pattern).into_iter().for_each(|name| names.declare(name, Kind::LoopVariable));
                    names.expr(body);
                });
                (self.in_loop, self.in_push) = outer;
            }
            ExprKind::While { condition, body } => {
                let outer = std::mem::take(&mut self.in_loop);
                self.expr(condition);
                self.in_loop = outer;
                self.loop_body(Vec::new(), body);
            }
            _ => {
                self.errors.extend(hints::nested_rows(expr).map(|fault| fault.at(expr.span)));
                expr.for_each_operand(&mut |operand| self.expr(operand));
            }
        }
    }

    fn used(&mut self, name: &Name) {
        let text = &name.text;
        if self.scope.lookup(text).is_some() || self.has_enough_errors() {
            return;
        }
        let fault = if self.defining.contains(text) {
            fault!("`{text}` calls itself, and functions cannot be recursive").help("use a `for` or `while` loop")
        } else {
            let defined_later = self.modules.exports(name.span.file).any(|def| def.text == *text);
            hints::unknown_name(text, defined_later, &self.scope.visible_names())
        };
        self.report(name.span, fault);
    }
}
