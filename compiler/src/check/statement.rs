//! Statements, and the top level of scripts and modules.

use marlin_grammar::ast::{Expr, ExprKind, Parameter, Statement};
use marlin_grammar::{FileId, Span};

use super::call::{Sizes, named_type};
use super::value::Val;
use super::{Checker, hints};
use crate::diagnostic::{Diagnostic, Fault, closest, quoted_list};
use crate::facts::{Constant, Facts};
use crate::fault;
use crate::ops::Op;
use crate::params::{self, ParamValue};
use crate::program::ValueId;
use crate::types::Type;

impl<'a> Checker<'a> {
    /// Binds what is always in scope.
    pub(super) fn start(&mut self) {
        self.bind_predefined();
        self.statements(self.modules.statements(self.modules.prelude));
        // The prelude's own helpers stay out of sight.
        let inside = std::mem::take(&mut self.scope);
        self.bind_predefined();
        self.bind_exports(self.modules.prelude, &inside);
        self.prelude_scope = self.scope.clone();
        self.scope = self.scope.child(self.bindings.len());
    }

    pub(super) fn script(&mut self) {
        self.start();
        for statement in self.modules.statements(self.sources.script()) {
            self.statement(statement, false);
        }
        self.site = 0;
        self.refuse_unknown_params();
        self.hand_over_outputs();
    }

    fn blame_caller(&mut self, fault: Fault) -> Option<ValueId> {
        self.errors.push(Diagnostic { blames_caller: true, ..self.program.diagnose(fault, self.site, &[]) });
        None
    }

    pub(super) fn refuse_unknown_params(&mut self) {
        let name_of = |statement: &'a Statement| match statement {
            Statement::Param { parameter, .. } => Some(&*parameter.name.text),
            _ => None,
        };
        let declared: Vec<&str> = self.modules.statements(self.sources.script()).iter().filter_map(name_of).collect();
        for (name, _) in self.request.clone().params.iter().filter(|given| !declared.contains(&&*given.0)) {
            let help = match closest(name, declared.iter().copied()) {
                Some(guess) => format!("did you mean `{guess}`?"),
                None if declared.is_empty() => format!("declare it in the script: `param {name} = ...`"),
                None => format!("its params are {}", quoted_list(declared.iter().copied())),
            };
            self.blame_caller(fault!("the script has no param `{name}`").help(help));
        }
    }

    fn bind_exports(&mut self, file: FileId, inside: &super::Scope) {
        for name in self.modules.exports(file) {
            let value = inside.lookup(&name.text).map_or(Val::Poison, |slot| self.bindings[slot].value.clone());
            self.bind(&name.text, value, None);
        }
    }

    fn import(&mut self, span: Span) {
        if let Some(&file) = self.modules.imports.get(&span) {
            let inside = self.module_scope(file);
            self.bind_exports(file, &inside);
        }
    }

    /// A module is checked when it is first needed.
    pub(super) fn module_scope(&mut self, file: FileId) -> super::Scope {
        if !self.module_scopes.contains_key(&file) {
            let inside = self.prelude_scope.child(self.bindings.len());
            self.in_scope(inside.clone(), |checker| checker.statements(checker.modules.statements(file)));
            self.module_scopes.insert(file, inside);
        }
        self.module_scopes[&file].clone()
    }

    fn hand_over_outputs(&mut self) {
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
                self.bind(&name.text, self.closure(Some(name.text.clone()), function), None);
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

    fn param(&mut self, parameter: &'a Parameter) {
        let name = &parameter.name;
        let request = self.request.clone();
        let given = request.params.iter().rfind(|given| given.0 == *name.text).map(|given| &given.1);
        // A default that is overridden only tells the type, and must not read a file or draw a number.
        let default = parameter.default.as_ref().map(|default| match given {
            Some(_) => self.in_block(true, |checker| checker.operand(default)).1,
            None => self.operand(default),
        });
        self.enter_site(name.span, &[]);
        let ty = match (&parameter.annotation, &default) {
            (Some(annotation), _) => named_type(&annotation.type_name.text),
            (None, Some(default)) => match self.type_of(default) {
                Some(ty) if named_type(&ty.to_string()).is_some() => Some(ty),
                _ => {
                    let needed = "a param must be an Int, a Float, a Bool, a String or a Matrix";
                    self.mismatch(name.span, default, needed, None);
                    None
                }
            },
            (None, None) => {
                let help = format!("write `param {0}: Int` or `param {0} = 1`", name.text);
                self.fail_here(fault!("the param `{}` needs a type or a default", name.text).help(help));
                None
            }
        };
        let role = || format!("the param `{}`", name.text);
        let value = match (ty, given, default) {
            (None, ..) => Val::Poison,
            (Some(ty), Some(given), _) => {
                let given = self.given_param(&name.text, given, &ty).into();
                self.expect(name.span, &given, &ty, &role).into()
            }
            (_, None, Some(default)) => default,
            (Some(ty), None, None) => {
                if !self.request.allow_unset_params {
                    let example = if ty == Type::Matrix { "FILE" } else { "VALUE" };
                    let help = format!(
                        "give it after the script's name, as `{}={example}`, or from Python in `inputs`",
                        name.text
                    );
                    self.blame_caller(fault!("{} has no default, and was not set", role()).help(help));
                }
                Val::Data(self.new_value(ty, Facts::Unknown))
            }
        };
        let value = self.annotated(parameter, value, name.span, &role, &mut Sizes::new());
        self.give_name(name, &value);
        self.bind(&name.text, value, None);
    }

    fn given_param(&mut self, name: &str, given: &ParamValue, ty: &Type) -> Option<ValueId> {
        match given {
            ParamValue::Constant(constant) => Some(self.constant(constant.clone())),
            ParamValue::Input(number, facts) => {
                let input = self.emit(Op::Input(*number), &[], Type::Matrix)?;
                self.program.values[input].facts = facts.clone();
                Some(input)
            }
            ParamValue::Text(text) => match params::parse(name, text, ty) {
                Ok(path) if *ty == Type::Matrix => {
                    let mut args = [self.constant(Constant::Nothing); 10];
                    args[0] = self.constant(path);
                    self.emit(Op::Read, &args, Type::Matrix)
                }
                Ok(constant) => Some(self.constant(constant)),
                Err(fault) => self.blame_caller(fault),
            },
        }
    }
}
