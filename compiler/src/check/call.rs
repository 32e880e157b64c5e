//! Calls: matching arguments, checking annotations, and inlining the body.

use std::hash::BuildHasher;
use std::sync::Arc;

use marlin_grammar::Span;
use marlin_grammar::ast::{self, Argument, Expr, ExprKind, Name, Parameter, Size};
use rustc_hash::FxBuildHasher;

use super::value::{Closure, Val};
use super::{Checker, Frame, hints};
use crate::base::diagnostic::{Fault, closest, quoted_list};
use crate::base::types::Type;
use crate::base::units::counted;
use crate::fault;
use crate::ops::{Op, Reduction};
use crate::program::{Statement, ValueId};

#[derive(Clone)]
pub struct Arg<'a> {
    pub name: Option<&'a Name>,
    pub value: Val<'a>,
    pub span: Span,
}

/// The Ints that size names stand for in one call, and what gave each its value.
pub type Sizes = Vec<(Arc<str>, ValueId, String)>;

impl<'a> Checker<'a> {
    pub(super) fn call_expr(
        &mut self,
        callee: &'a Expr,
        arguments: &'a [Argument],
        dotted: bool,
        span: Span,
    ) -> Val<'a> {
        let held = self.held_count();
        let function = (!dotted).then(|| self.callee(callee));
        let arg = |argument: &'a Argument| Arg {
            name: argument.name.as_ref(),
            value: self.operand(&argument.value),
            span: argument.value.span,
        };
        let mut args: Vec<_> = arguments.iter().map(arg).collect();
        let function = match (function, &callee.kind) {
            (Some(function), _) => function,
            (None, ExprKind::Name(name)) => match self.after_dot(&args[0].value, name, args.len() > 1) {
                Some(field) if !field.is_function() && args.len() == 1 => return field,
                Some(field) => {
                    args.remove(0);
                    field
                }
                None => {
                    self.note_callee(name.span);
                    self.callee(callee)
                }
            },
            _ => self.callee(callee),
        };
        if let (true, Val::Closure(closure), [_, axis]) = (dotted, &function, arguments)
            && let Some(name @ ("min" | "max")) = closure.name.as_deref()
            && self.is_standard(closure.function.body.span)
            && matches!(axis, Argument { name: None, value: Expr { kind: ExprKind::Int(0 | 1), .. } })
        {
            let help = format!("{}; `{name}(X, 0)` compares each element with 0", hints::per_axis(name));
            self.fail(span, fault!("`{name}` takes no axis").help(help));
            self.last_error_holds_for_any_call();
            return Val::Poison;
        }
        // The parameters will name them.
        self.drop_held(held);
        self.call(&function, args, span)
    }

    /// A call looks past bindings that are not functions.
    fn callee(&mut self, callee: &'a Expr) -> Val<'a> {
        if let ExprKind::Name(name) = &callee.kind
            && let Some(slot) = self.scope.find(&name.text, |slot| self.bindings[slot].value.is_function())
        {
            return self.meaning(name, slot);
        }
        let value = self.expr(callee);
        if value.is_function() {
            return value;
        }
        let help = (self.type_of(&value) == Some(Type::Matrix)).then_some("index with brackets, from 0: `X[i, j]`");
        self.mismatch(callee.span, &value, "only a function can be called", help).into()
    }

    pub(super) fn call(&mut self, function: &Val<'a>, args: Vec<Arg<'a>>, span: Span) -> Val<'a> {
        let outer_site = self.site;
        self.enter_site(span, &args.iter().map(|arg| (arg.span, &arg.value)).collect::<Vec<_>>());
        let result = match function {
            Val::Closure(closure) => self.call_closure(closure, args, span),
            _ if args.iter().any(|arg| arg.value.is_void()) => Val::Poison,
            Val::Primitive(name) => self.primitive(name, &args, span),
            _ => self.mismatch(span, function, "a function is needed", Some("write one like `x => 2 * x`")).into(),
        };
        self.site = outer_site;
        result
    }

    /// Calls a function whose calls may be reordered, repeated or left out.
    pub(super) fn call_pure(&mut self, function: &Val<'a>, args: Vec<Arg<'a>>, span: Span) -> Val<'a> {
        let callee = self.program.sites[self.site].standard_callee.clone();
        let outer = std::mem::replace(&mut self.frame.pure_for, callee);
        let result = self.call(function, args, span);
        self.frame.pure_for = outer;
        result
    }

    fn call_closure(&mut self, closure: &Closure<'a>, args: Vec<Arg<'a>>, span: Span) -> Val<'a> {
        let standard = self.is_standard(closure.function.body.span);
        if standard
            && matches!(closure.name.as_deref(), Some("min" | "max"))
            && args.get(2).is_some_and(|third| third.name.is_none())
        {
            return self.call_pair_by_pair(closure, args, span);
        }
        let given = match match_arguments(closure, standard, args) {
            Ok(given) => given,
            Err((at, fault)) => {
                self.fail(at.unwrap_or(span), fault);
                self.last_error_holds_for_any_call();
                return Val::Poison;
            }
        };
        if standard && !self.is_standard(span) {
            self.program.sites[self.site].standard_callee = closure.name.clone();
        }
        if standard
            && closure.name.as_deref() == Some("write")
            && let Some(given) = given.first_chunk()
        {
            self.place_before_write(span, given.each_ref().map(|arg| Some(&arg.as_ref()?.value)));
        }
        let frame = Frame {
            chain: FxBuildHasher.hash_one((self.frame.chain, span)),
            call_depth: self.frame.call_depth + 1,
            caller: if standard { self.frame.caller } else { Some(self.site) },
            first_slot: self.bindings.len(),
            pure_for: self.frame.pure_for.clone(),
            ..Frame::default()
        };
        let inline = |checker: &mut Self| {
            if !checker.bind_arguments(closure, given, span) {
                return Val::Poison;
            }
            if !standard {
                checker.uncalled.note_call(closure);
            }
            let outer = std::mem::replace(&mut checker.frame, frame);
            let result = checker.function_body(&closure.function.body);
            checker.frame = outer;
            result
        };
        self.in_call(span, closure.function.body.span, |checker| {
            checker.in_scope(closure.scope.child(closure.limit), inline)
        })
    }

    /// `max(a, b, c)` is `max(max(a, b), c)`, and each call gets the named arguments.
    fn call_pair_by_pair(&mut self, closure: &Closure<'a>, args: Vec<Arg<'a>>, span: Span) -> Val<'a> {
        let (operands, named): (Vec<_>, Vec<_>) = args.into_iter().partition(|arg| arg.name.is_none());
        let is_bool = |arg: &Arg| self.type_of(&arg.value) == Some(Type::Bool);
        if let [first, _, last] = &operands[..]
            && is_bool(last)
            && !is_bool(first)
        {
            let help = "`skip_nan` is for a single matrix; write `float(...)` for a number";
            self.fail(last.span, fault!("this Bool stands among numbers").help(help));
            return Val::Poison;
        }
        let site = self.site;
        let combine = |left: Arg<'a>, right: Arg<'a>| {
            let (both, pair) = (left.span.to(right.span), [left, right].into_iter().chain(named.iter().cloned()));
            self.site = site;
            Arg { name: None, value: self.call_closure(closure, pair.collect(), span), span: both }
        };
        operands.into_iter().reduce(combine).map_or(Val::Poison, |all| all.value)
    }

    fn bind_arguments(&mut self, closure: &Closure<'a>, given: Vec<Option<Arg<'a>>>, span: Span) -> bool {
        let (mut sizes, mut all_fit, site) = (Sizes::new(), true, self.site);
        let call = span;
        for (parameter, arg) in closure.function.parameters.iter().zip(given) {
            let (value, span) = match (arg, &parameter.default) {
                (Some(arg), _) => (arg.value, arg.span),
                (None, Some(default)) if all_fit => (self.expr(default), default.span),
                (None, _) => (Val::Poison, span),
            };
            self.site = site;
            let role = || format!("`{}` of {}", parameter.name.text, title(closure));
            let value = self.annotated(parameter, value, span, &role, &mut sizes);
            all_fit &= !value.is_void();
            self.note_for_call(parameter.name.span, &value, call);
            self.bind(&parameter.name.text, value, None);
        }
        all_fit
    }

    /// Checks a value against a parameter's annotation, and binds the annotation's size names.
    pub(super) fn annotated(
        &mut self,
        parameter: &Parameter,
        value: Val<'a>,
        span: Span,
        role: &dyn Fn() -> String,
        sizes: &mut Sizes,
    ) -> Val<'a> {
        let Some(annotation) = parameter.annotation.as_ref().filter(|_| !matches!(value, Val::Nothing)) else {
            return value;
        };
        let type_name = &*annotation.type_name.text;
        let value = match (type_name, named_type(type_name), self.type_of(&value)) {
            (_, Some(ty), _) => self.expect(span, &value, &ty, role).into(),
            ("Graph", _, Some(Type::Graph)) => value,
            ("Graph", _, found) => {
                let help = (found == Some(Type::Matrix)).then_some("`graph(A)` makes one from a matrix");
                self.mismatch(span, &value, &format!("{} must be a Graph", role()), help).into()
            }
            ("List", _, Some(Type::List(_))) | ("Tuple", _, Some(Type::Tuple(_, None))) => value,
            ("Record", ..) if matches!(value, Val::Tuple(_, Some(_))) => value,
            ("Function", ..) if value.is_function() => value,
            ("List" | "Tuple" | "Record" | "Function", _, found) => {
                let help = (found == Some(Type::Matrix)).then_some("a matrix's size is `X.rows` and `X.cols`");
                self.mismatch(span, &value, &format!("{} must be a {type_name}", role()), help).into()
            }
            _ => Val::Poison,
        };
        if let (Some(int), "Int") = (value.data(), type_name) {
            sizes.push((parameter.name.text.clone(), int, "given".into()));
        }
        let mut all_fit = true;
        for (size, (op, noun)) in annotation.sizes.iter().zip([(Op::Rows, "rows"), (Op::Cols, "columns")]) {
            let actual = value.data().and_then(|matrix| self.emit(op, &[matrix], Type::Int));
            let (expected, reason) = match size {
                Size::Fixed(fixed) => (self.int(*fixed), String::new()),
                Size::Named(name) => match sizes.iter().find(|size| size.0 == name.text && &*name.text != "_") {
                    Some((_, known, source)) => (*known, format!(" (`{}`, as {source})", name.text)),
                    None => {
                        let source = format!("in the {noun} of `{}`", parameter.name.text);
                        sizes.extend(actual.map(|actual| (name.text.clone(), actual, source)));
                        self.bind(&name.text, actual.into(), None);
                        continue;
                    }
                },
            };
            let complaint = Op::ExpectSize(format!("{} must have {{}} {noun}{reason}", role()).into());
            all_fit &= actual.and_then(|actual| self.emit(complaint, &[actual, expected], Type::Nothing)).is_some();
        }
        if all_fit { value } else { Val::Poison }
    }

    pub(super) fn function_body(&mut self, body: &'a Expr) -> Val<'a> {
        let mut returns = false;
        body.for_each_statement(&mut |statement| returns |= matches!(statement, ast::Statement::Return(..)));
        if !returns {
            return match self.expr(body) {
                Val::Never => Val::Nothing,
                value => value,
            };
        }
        let target = self.open_target(Vec::new());
        self.frame.return_target = Some(target);
        let (block, _) = self.in_block(false, |checker| {
            let value = checker.expr(body);
            checker.jump(target, value, Span { start: body.span.end - 1, ..body.span })
        });
        let target = self.close_target();
        let live = target.arrivals.iter().filter(|arrival| arrival.live).count();
        if live == 1 && block.exit.is_some() {
            return self.inline(block, target, "way out of the function");
        }
        self.push(Statement::Region { body: block, after: target.label });
        self.meet(target, "way out of the function")
    }
}

pub fn named_type(name: &str) -> Option<Type> {
    [Type::Int, Type::Float, Type::Bool, Type::String, Type::Matrix].into_iter().find(|ty| ty.to_string() == name)
}

fn title(closure: &Closure) -> String {
    closure.name.as_ref().map_or("the function".into(), |name| format!("`{name}`"))
}

/// The argument, if any, for each parameter. An error may have a more exact place than the call.
fn match_arguments<'a>(
    closure: &Closure,
    standard: bool,
    args: Vec<Arg<'a>>,
) -> Result<Vec<Option<Arg<'a>>>, (Option<Span>, Fault)> {
    let parameters = &closure.function.parameters;
    let names = || parameters.iter().map(|parameter| &*parameter.name.text);
    let signature =
        || if parameters.is_empty() { "it takes none".into() } else { format!("it takes {}", quoted_list(names())) };
    let function = closure.name.as_deref().unwrap_or("");
    let is_reduction = standard && Reduction::NAMES.iter().any(|entry| entry.1 == function);
    let count = args.len();
    let mut given: Vec<Option<Arg>> = parameters.iter().map(|_| None).collect();
    for (position, arg) in args.into_iter().enumerate() {
        let position = match arg.name {
            // `sum(X, 0)` is meant as an axis, and would otherwise be taken for `skip_nan`.
            None if position == 1 && is_reduction && names().nth(1) != Some("b") => {
                return Err((Some(arg.span), fault!("`{function}` takes no axis").help(hints::per_axis(function))));
            }
            None if position < parameters.len() => position,
            None => {
                let fault = fault!("{} cannot take {}", title(closure), counted(count, "argument"));
                return Err((Some(arg.span), fault.help(signature())));
            }
            Some(name) => names().position(|known| known == &*name.text).ok_or_else(|| {
                let help = hints::foreign_argument(function, &name.text, |own| names().any(|known| known == own))
                    .filter(|_| standard && (is_reduction || !["axis", "dim"].contains(&&*name.text)))
                    .or_else(|| closest(&name.text, names()).map(|guess| format!("did you mean `{guess}`?")));
                let fault = fault!("{} has no argument `{}`", title(closure), name.text);
                (Some(name.span), fault.help(help.unwrap_or_else(signature)))
            })?,
        };
        if let Some(first) = given[position].replace(arg) {
            return Err((Some(first.span), fault!("the argument `{}` is given twice", parameters[position].name.text)));
        }
    }
    let missing = parameters.iter().zip(&given).filter(|(parameter, arg)| arg.is_none() && parameter.default.is_none());
    match quoted_list(missing.map(|(parameter, _)| &*parameter.name.text)) {
        none if none.is_empty() => Ok(given),
        missing => Err((None, fault!("this call of {} lacks {missing}", title(closure)).help(signature()))),
    }
}
