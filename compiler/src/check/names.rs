//! Checks every use of a name, also in functions that are never called and branches that never run.

use std::sync::Arc;

use marlin_grammar::ast::*;
use marlin_grammar::{FileId, Span};
use rustc_hash::FxHashSet;

use super::primitives::PREDEFINED;
use super::scope::{Scope, Slot};
use super::symbols::{Definition, Kind, Reach, Symbols, Use};
use super::{Named, hints};
use crate::base::diagnostic::{Diagnostic, Fault, closest, quoted_list};
use crate::base::sources::Sources;
use crate::fault;
use crate::load::modules::Modules;

/// How far a call is followed past bindings that are no functions.
const MOST_MEANINGS: usize = 32;

pub const TYPE_NAMES: [&str; 10] =
    ["Int", "Float", "Bool", "String", "Matrix", "Graph", "List", "Tuple", "Record", "Function"];

/// `earlier` are the names that a REPL's earlier inputs have bound.
pub fn check<'a>(
    modules: &'a Modules<'a>,
    sources: &'a Sources,
    earlier: &[Named],
    symbols: Option<&'a mut Symbols>,
) -> Vec<Diagnostic> {
    let mut names = Names::new(modules, sources, symbols);
    let predefined = PREDEFINED.map(|name| Name { text: name.into(), span: Span::default() });
    for name in predefined.iter().chain(modules.exports(modules.prelude)) {
        names.bring_in(name, Span::default(), Kind::Standard);
    }
    for file in modules.files_from(sources.script()) {
        if sources.get(file).standard {
            names.note_standard(file);
            continue;
        }
        names.nested(usize::MAX, |names| {
            for named in earlier.iter().filter(|_| file == sources.script()) {
                let name = Name { text: named.name.clone(), span: Span::default() };
                names.declare(&name, if named.is_var { Kind::Var } else { Kind::Val }, 0);
            }
            modules.statements(file).iter().for_each(|statement| names.top_level(statement, file));
        });
    }
    names.errors
}

struct Names<'a> {
    modules: &'a Modules<'a>,
    sources: &'a Sources,
    scope: Scope,
    declared: Vec<(Kind, Span)>,
    scope_end: usize,
    /// The first slot of the innermost function, if there is one.
    function_start: Option<Slot>,
    /// The `def`s whose bodies enclose this point.
    defining: Vec<Arc<str>>,
    in_loop: bool,
    in_push: bool,
    errors: Vec<Diagnostic>,
    /// Its reaches go by slot.
    symbols: Option<&'a mut Symbols>,
}

impl<'a> Names<'a> {
    fn new(modules: &'a Modules<'a>, sources: &'a Sources, symbols: Option<&'a mut Symbols>) -> Self {
        let (scope, declared, defining, errors) = Default::default();
        Names {
            modules,
            sources,
            scope,
            declared,
            scope_end: usize::MAX,
            function_start: None,
            defining,
            in_loop: false,
            in_push: false,
            errors,
            symbols,
        }
    }

    /// Gives a name that is defined elsewhere its meaning from a place on.
    fn bring_in(&mut self, name: &Name, place: Span, kind: Kind) {
        self.scope.declare(&name.text, self.declared.len());
        self.declared.push((kind, place));
        if let Some(symbols) = &mut self.symbols {
            let (file, range) = ((kind != Kind::Standard).then_some(place.file), place.end..self.scope_end);
            symbols.reaches.push(Reach { name: name.text.clone(), definition: name.span, range, file });
        }
    }

    /// `end` is that of its statement.
    fn declare(&mut self, name: &Name, kind: Kind, end: usize) {
        self.define(name, kind, || Definition::new(name, kind, end));
    }

    fn define(&mut self, name: &Name, kind: Kind, definition: impl FnOnce() -> Definition) {
        self.bring_in(name, name.span, kind);
        if let Some(symbols) = &mut self.symbols {
            let definition = definition();
            symbols.reaches.last_mut().into_iter().for_each(|reach| reach.range.start = definition.end);
            symbols.definitions.insert(name.span, definition);
        }
    }

    fn note_standard(&mut self, file: FileId) {
        let Some(symbols) = &mut self.symbols else { return };
        for statement in self.modules.statements(file) {
            if let Statement::Def { name, function, doc } = statement {
                symbols.definitions.insert(name.span, Definition::of_function(name, Kind::Standard, function, doc));
            }
        }
    }

    fn note_use(&mut self, name: &Name, arguments: Option<&[Argument]>) {
        let Some(symbols) = &mut self.symbols else { return };
        let candidates =
            self.scope.meanings(&name.text).take(MOST_MEANINGS).map(|slot| symbols.reaches[slot].definition).collect();
        let arguments = arguments.map(|given| given.iter().filter_map(|argument| argument.name.clone()).collect());
        symbols.uses.push(Use { name: name.clone(), candidates, arguments });
    }

    /// For a scope that ends at `end`.
    fn nested(&mut self, end: usize, check: impl FnOnce(&mut Self)) {
        let inner = self.scope.child(self.declared.len());
        let outer = (std::mem::replace(&mut self.scope, inner), std::mem::replace(&mut self.scope_end, end));
        check(self);
        (self.scope, self.scope_end) = outer;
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
                let modules = self.modules;
                for name in modules.imports.get(span).into_iter().flat_map(|&file| modules.exports(file)) {
                    if self.scope.lookup(&name.text).is_none_or(|slot| self.declared[slot].0 == Kind::Standard) {
                        self.bring_in(name, *span, Kind::Def);
                    }
                }
            }
            Statement::Param { parameter, doc } if file == self.sources.script() => {
                let Name { text, span } = &parameter.name;
                if self.scope.find(text, |slot| self.declared[slot].0 == Kind::Param).is_some() {
                    self.report(*span, fault!("there is already a param `{text}`"));
                }
                self.parameter(parameter, Kind::Param, doc);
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
                    let kind = if *mutable { Kind::Var } else { Kind::Val };
                    self.define(name, kind, || match &value.kind {
                        ExprKind::Lambda(function) => Definition::of_function(name, kind, function, ""),
                        _ => Definition::new(name, kind, value.span.end),
                    });
                }
            }
            Statement::Def { name, function, doc } => {
                self.defining.push(name.text.clone());
                self.function(function);
                self.defining.pop();
                self.define(name, Kind::Def, || Definition::of_function(name, Kind::Def, function, doc));
            }
            Statement::Param { parameter, .. } => {
                self.report(statement.span(), fault!("a `param` can stand only at the top level of a script"));
                self.declare(&parameter.name, Kind::Param, parameter.name.span.end);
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
                    self.declare(name, Kind::Var, expr.span.end);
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
            return self.declare(name, Kind::Var, name.span.end);
        };
        self.note_use(name, None);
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

    fn parameter(&mut self, parameter: &Parameter, kind: Kind, doc: &str) {
        parameter.default.iter().for_each(|default| self.expr(default));
        let end = parameter.default.as_ref().map_or(parameter.name.span, |default| default.span).end;
        self.define(&parameter.name, kind, || Definition {
            doc: doc.into(),
            ..Definition::new(&parameter.name, kind, end)
        });
        let Some(Annotation { type_name, sizes }) = &parameter.annotation else { return };
        let allowed = if kind == Kind::Param { &TYPE_NAMES[..5] } else { &TYPE_NAMES };
        if !allowed.contains(&&*type_name.text) {
            let help = format!("the types here are {}", quoted_list(allowed.iter().copied()));
            self.report(type_name.span, fault!("`{}` is not a type that can stand here", type_name.text).help(help));
        } else if !sizes.is_empty() && &*type_name.text != "Matrix" {
            self.report(type_name.span, fault!("only `Matrix` takes sizes"));
        }
        for size in sizes {
            match size {
                Size::Named(name) if kind == Kind::Parameter && self.scope.declares(&name.text) => {
                    self.note_use(name, None)
                }
                Size::Named(name) => self.declare(name, Kind::Parameter, name.span.end),
                Size::Fixed(_) => {}
            }
        }
    }

    fn function(&mut self, function: &Function) {
        let outer = (
            self.function_start.replace(self.declared.len()),
            std::mem::take(&mut self.in_loop),
            std::mem::take(&mut self.in_push),
        );
        self.nested(function.body.span.end, |names| {
            names.refuse_repeats(
                function.parameters.iter().map(|parameter| &parameter.name),
                "this function already has an argument",
            );
            function.parameters.iter().for_each(|parameter| names.parameter(parameter, Kind::Parameter, ""));
            names.expr(&function.body);
        });
        (self.function_start, self.in_loop, self.in_push) = outer;
    }

    fn loop_body(&mut self, variables: Vec<&Name>, body: &Expr) {
        let outer = std::mem::replace(&mut self.in_loop, true);
        self.nested(body.span.end, |names| {
            variables.into_iter().for_each(|name| names.declare(name, Kind::LoopVariable, body.span.start));
            names.expr(body);
        });
        self.in_loop = outer;
    }

    fn expr(&mut self, expr: &Expr) {
        match &expr.kind {
            ExprKind::Name(name) => self.used(name, None),
            ExprKind::Lambda(function) => self.function(function),
            ExprKind::Call { callee, arguments, dotted } => {
                match &callee.kind {
                    // The name may be a field's, which only the checker can tell.
                    ExprKind::Name(name) if *dotted => self.note_use(name, Some(arguments)),
                    ExprKind::Name(name) => self.used(name, Some(arguments)),
                    _ => self.expr(callee),
                }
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
                self.nested(expr.span.end, |names| statements.iter().for_each(|statement| names.statement(statement)));
            }
            ExprKind::For { pattern, over, body } => {
                over.operands().for_each(|operand| self.expr(operand));
                let variables = self.bound_by(pattern);
                self.loop_body(variables, body);
            }
            ExprKind::Push { pattern, graph, frontier, body } => {
                [graph].into_iter().chain(frontier).for_each(|operand| self.expr(operand));
                let outer = (std::mem::take(&mut self.in_loop), std::mem::replace(&mut self.in_push, true));
                self.nested(body.span.end, |names| {
                    for name in names.bound_by(pattern) {
                        names.declare(name, Kind::LoopVariable, body.span.start);
                    }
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

    fn used(&mut self, name: &Name, arguments: Option<&[Argument]>) {
        self.note_use(name, arguments);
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
