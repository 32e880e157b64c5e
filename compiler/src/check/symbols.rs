//! Where each name is defined and used, for an editor.

use std::ops::Range;
use std::sync::Arc;

use marlin_grammar::Span;
use marlin_grammar::ast::{Function, Name};
use rustc_hash::FxHashMap;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Val,
    Var,
    Param,
    Parameter,
    LoopVariable,
    Def,
    Standard,
}

#[derive(Debug)]
pub struct Definition {
    pub name: Name,
    pub kind: Kind,
    /// Where its statement ends.
    pub end: usize,
    pub doc: String,
    /// Of a `def`, or of a `val` that names a lambda.
    pub body: Option<Span>,
    pub parameters: Vec<Name>,
}

impl Definition {
    pub fn new(name: &Name, kind: Kind, end: usize) -> Definition {
        Definition { name: name.clone(), kind, end, doc: String::new(), body: None, parameters: Vec::new() }
    }

    pub fn of_function(name: &Name, kind: Kind, function: &Function, doc: &str) -> Definition {
        let parameters = function.parameters.iter().map(|parameter| parameter.name.clone()).collect();
        let body = function.body.span;
        Definition { doc: doc.into(), body: Some(body), parameters, ..Definition::new(name, kind, body.end) }
    }
}

/// A stretch of a file in which a name has a meaning, unless a later binding hides it.
#[derive(Debug)]
pub struct Reach {
    pub name: Arc<str>,
    /// The place of its definition's name. The default for what has no source, such as `print`.
    pub definition: Span,
    pub range: Range<usize>,
    /// `None` for what is always in scope.
    pub file: Option<u32>,
}

/// A use, of which only types may tell the meaning.
#[derive(Debug)]
pub struct Use {
    pub name: Name,
    /// The definitions of that name which are in reach, nearest first.
    pub candidates: Vec<Span>,
    /// For a call, which looks past what is no function, the names of its arguments.
    pub arguments: Option<Vec<Name>>,
}

#[derive(Debug, Default)]
pub struct Symbols {
    pub definitions: FxHashMap<Span, Definition>,
    /// In the order of their declaration.
    pub reaches: Vec<Reach>,
    pub uses: Vec<Use>,
}
