//! A call from outside the language, of a function that a script's top level has defined.

use std::sync::Arc;

use marlin_grammar::Span;
use marlin_grammar::ast::Name;

use super::call::Arg;
use super::value::Val;
use super::{Checker, Environment};
use crate::base::diagnostic::{closest, quoted_list};
use crate::base::facts::Facts;
use crate::base::sources::Sources;
use crate::base::types::Type;
use crate::fault;
use crate::ops::Op;

/// What a compiled call relies on. Its arguments are the run's inputs after those that the top level has kept.
#[derive(Clone, Debug, PartialEq)]
pub struct Entry {
    pub name: Arc<str>,
    /// `None` asks for the value of that name.
    pub arguments: Option<Vec<Argument>>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Argument {
    pub name: Option<Arc<str>>,
    pub ty: Type,
    pub facts: Facts,
}

/// An entry as a line of text, at which diagnostics can point.
pub struct Spelled<'a> {
    entry: &'a Entry,
    span: Span,
    arguments: Vec<(Option<Name>, Span)>,
}

impl Entry {
    /// Also gives the sources with that line as their script.
    pub fn spelled(&self, sources: &Sources) -> (Spelled<'_>, Sources) {
        let (mut text, mut ranges) = (self.name.to_string(), Vec::new());
        for (position, Argument { name, ty, .. }) in self.arguments.iter().flatten().enumerate() {
            text += if position == 0 { "(" } else { ", " };
            let start = text.len();
            text.extend(name.iter().flat_map(|name| [name, " = "]));
            let middle = text.len();
            text += &ty.to_string();
            ranges.push((name.as_ref().map(|name| (name.clone(), start..start + name.len())), middle..text.len()));
        }
        text.extend(self.arguments.as_ref().map(|given| if given.is_empty() { "()" } else { ")" }));
        let sources = sources.with_script("<call>", &text);
        let span = |range: std::ops::Range<usize>| Span { file: sources.script(), start: range.start, end: range.end };
        let arguments = ranges
            .into_iter()
            .map(|(name, value)| (name.map(|(text, range)| Name { text, span: span(range) }), span(value)));
        (Spelled { entry: self, span: span(0..text.len()), arguments: arguments.collect() }, sources)
    }
}

impl<'a> Checker<'a> {
    /// The program hands the result over as its only output, unless that is nothing.
    pub(super) fn enter(&mut self, earlier: &Environment<'a>, kept: &[Facts], call: &'a Spelled) {
        self.restore(earlier, kept);
        let (Entry { name, arguments }, span) = (call.entry, call.span);
        let is_meant =
            |slot: usize| slot >= self.first_own && self.bindings[slot].value.is_function() == arguments.is_some();
        let Some(slot) = self.scope.find(name, is_meant) else {
            let named = earlier.names().into_iter().filter(|named| named.ty.is_none() == arguments.is_some());
            let (names, what): (Vec<_>, _) =
                (named.map(|named| named.name).collect(), if arguments.is_some() { "function" } else { "value" });
            let names = || names.iter().map(|name| &**name);
            let help = closest(name, names()).map(|guess| format!("did you mean `{guess}`?"));
            let help = help.or_else(|| (names().len() > 0).then(|| format!("it has {}", quoted_list(names()))));
            self.fail(
                span,
                help.into_iter()
                    .fold(fault!("the script has no top-level {what} `{name}`"), |fault, help| fault.help(help)),
            );
            return;
        };
        let mut result = self.bindings[slot].value.clone();
        if let Some(arguments) = arguments {
            let arg = |((Argument { ty, facts, .. }, (name, span)), number): (
                (&Argument, &'a (Option<Name>, Span)),
                usize,
            )| {
                self.enter_site(*span, &[]);
                let input = self.given_input(number, ty, facts);
                Arg { name: name.as_ref(), value: self.unpack(input), span: *span }
            };
            let args = arguments.iter().zip(&call.arguments).zip(kept.len()..).map(arg).collect();
            result = self.call(&result, args, span);
        }
        self.enter_site(span, &[]);
        if !matches!(result, Val::Nothing)
            && let Some(value) = self.pack(span, &result)
        {
            let value = self.with_field_names(value);
            self.emit(Op::Output(name.clone()), &[value], Type::Nothing);
        }
    }
}
