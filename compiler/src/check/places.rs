//! Marks the places at which a run can be saved: the heads of loops, between top-level statements, and before `write`.
//!
//! A place and the keys of its values follow from the syntax tree alone, so that later releases find them again. Those
//! must go on offering every place that this one does; `tests/checkpoint-2` holds them to it.

use std::hash::Hasher;
use std::rc::Rc;

use fnv::FnvHasher;
use marlin_grammar::Span;
use marlin_grammar::ast::Statement as Syntax;
use marlin_grammar::spelling::Spelling;
use rustc_hash::FxHashMap;

use super::Checker;
use super::scope::Slot;
use super::value::Val;
use crate::base::facts::Constant;
use crate::base::types::Type;
use crate::load::params::ParamValue;
use crate::ops::Op;
use crate::program::{Fingerprint, Place, Statement, ValueId};

/// Past this many keys in all, only a `write` gets a place, so that no script takes the checker long.
const MOST_KEYS: usize = 2_000_000;

/// What the checker is in the middle of. It stays empty unless the program is to be resumable.
#[derive(Default)]
pub struct Trail<'a> {
    /// The number of the script's top-level statement, from 1.
    statement: usize,
    /// The span of each call, and of its function's body.
    calls: Vec<[Span; 2]>,
    held: Vec<(usize, Held<'a>)>,
    /// How many bodies of `list` or `stack` enclose this code. What those have gathered so far has no name.
    pub collecting: usize,
    /// For each expression that has been spelled, its top-level statement.
    spellings: FxHashMap<Span, Rc<Spelling>>,
    keys: usize,
}

/// A value that the call at some depth can still use.
enum Held<'a> {
    Name(Slot),
    /// Of an expression inside one that is not finished; or with a role, a part of a loop's head or of a call.
    Result(Span, &'static str, Val<'a>),
}

fn hash_of(spelling: &Spelling) -> String {
    let mut hasher = FnvHasher::default();
    hasher.write(spelling.text.as_bytes());
    format!("{:016x}", hasher.finish())
}

fn add_leaves(key: String, value: &Val, keyed: &mut Vec<(String, ValueId)>) {
    match value {
        Val::Data(data) => keyed.push((key, *data)),
        Val::Tuple(items, fields) => {
            for (position, item) in items.iter().enumerate() {
                let part = fields.as_ref().map_or(position.to_string(), |names| names[position].to_string());
                add_leaves(format!("{key}.{part}"), item, keyed);
            }
        }
        _ => {}
    }
}

impl<'a> Checker<'a> {
    fn hold(&mut self, held: Held<'a>) {
        if self.request.is_resumable {
            self.trail.held.push((self.trail.calls.len(), held));
        }
    }

    pub(super) fn hold_name(&mut self, slot: Slot) {
        if !self.bindings[slot].value.is_function() {
            self.hold(Held::Name(slot));
        }
    }

    pub(super) fn hold_result(&mut self, span: Span, role: &'static str, value: &Val<'a>) {
        if self.request.is_resumable {
            self.hold(Held::Result(span, role, value.clone()));
        }
    }

    pub(super) fn held_count(&self) -> usize {
        self.trail.held.len()
    }

    pub(super) fn drop_held(&mut self, count: usize) {
        self.trail.held.truncate(count);
    }

    /// After a statement, whose names stay.
    pub(super) fn drop_results(&mut self, count: usize) {
        self.trail.held.extract_if(count.., |held| matches!(held.1, Held::Result(..))).for_each(drop);
    }

    pub(super) fn in_call<T>(&mut self, call: Span, body: Span, check: impl FnOnce(&mut Self) -> T) -> T {
        self.trail.calls.push([call, body]);
        let result = check(self);
        self.trail.calls.pop();
        result
    }

    /// That of the top-level statement around an expression.
    fn spelling_at(&mut self, span: Span) -> Option<Rc<Spelling>> {
        if !self.trail.spellings.contains_key(&span) {
            let statements = self.modules.statements(span.file);
            let after = statements.partition_point(|statement| statement.span().start <= span.start);
            let spelling = Rc::new(Spelling::of(&statements[after.checked_sub(1)?]));
            self.trail.spellings.extend(spelling.labels.keys().map(|&span| (span, spelling.clone())));
        }
        self.trail.spellings.get(&span).cloned()
    }

    fn label_at(&mut self, span: Span) -> String {
        self.spelling_at(span).map_or("call".into(), |spelling| spelling.labels[&span].clone())
    }

    /// For each depth of calls, what stands before the keys of its values.
    fn prefixes(&mut self) -> Vec<String> {
        let mut prefixes = vec![String::new()];
        for [call, body] in self.trail.calls.clone() {
            let version = self.is_standard(body).then(|| self.spelling_at(body)).flatten();
            let version = version.map_or(String::new(), |function| format!("@{}", hash_of(&function)));
            prefixes.push(format!("{}{}{version}/", prefixes[prefixes.len() - 1], self.label_at(call)));
        }
        prefixes
    }

    fn new_place(&mut self, at: Option<Span>, target: Option<ValueId>) -> Option<usize> {
        let is_plain_code = self.grad_depth == 0 && self.trail.collecting == 0 && self.frame.pure_for.is_none();
        let has_room = self.trail.keys < MOST_KEYS || target.is_some();
        (self.request.is_resumable && is_plain_code && self.edge_loop.is_none() && !self.dead && has_room)
            .then_some(())?;
        let (prefixes, held, mut values) = (self.prefixes(), std::mem::take(&mut self.trail.held), Vec::new());
        let mut counts = FxHashMap::<String, usize>::default();
        for (depth, held) in &held {
            let (name, value) = match held {
                Held::Name(slot) => (self.bindings[*slot].name.to_string(), self.bindings[*slot].value.clone()),
                Held::Result(span, role, value) => (self.label_at(*span) + role, value.clone()),
            };
            let key = format!("{}{name}", prefixes[*depth]);
            // A name may hide another that is still needed.
            let count = counts.entry(key.clone()).and_modify(|count| *count += 1).or_insert(1);
            add_leaves(if *count > 1 { format!("{key}~{count}") } else { key }, &value, &mut values);
        }
        (self.trail.held, self.trail.keys) = (held, self.trail.keys + values.len());
        let own = at.map_or("end".into(), |span| self.label_at(span));
        let path = format!("statement#{}/{}{own}", self.trail.statement, prefixes[prefixes.len() - 1]);
        let is_bound_to_release = self.trail.calls.iter().any(|&[_, body]| self.is_standard(body));
        self.forget_computed();
        self.program.places.all.push(Place { path, site: self.site, values, is_bound_to_release, target });
        Some(self.program.places.all.len() - 1)
    }

    pub(super) fn place_at_loop(&mut self, whole: Span) -> Option<usize> {
        self.new_place(Some(whole), None)
    }

    /// Only where that cuts no segment in two.
    pub(super) fn place_before_statement(&mut self, number: usize) {
        let ends_segment = match self.block.statements.last() {
            Some(Statement::Apply(apply)) => apply.op.ends_resumable_segment() && !matches!(apply.op, Op::Place(_)),
            other => other.is_some(),
        };
        if ends_segment && let Some(place) = self.new_place(None, None) {
            self.emit(Op::Place(place), &[], Type::Nothing);
        }
        self.trail.statement = number;
    }

    pub(super) fn place_before_write(&mut self, call: Span, arguments: [Option<&Val<'a>>; 5]) {
        let count = self.held_count();
        for (role, value) in [".path", ".value", ".columns", ".labels", ".format"].into_iter().zip(arguments) {
            value.into_iter().for_each(|value| self.hold_result(call, role, value));
        }
        let target = arguments[0].and_then(Val::data).filter(|&path| *self.ty(path) == Type::String);
        if let Some(place) = target.and_then(|_| self.new_place(Some(call), target)) {
            self.emit(Op::Place(place), &[], Type::Nothing);
        }
        self.drop_held(count);
    }

    /// Records what the script computes, by which a checkpoint knows it.
    pub(super) fn take_fingerprints(&mut self) {
        let files = self.modules.files_from(self.sources.script()).filter(|&file| !self.sources.get(file).standard);
        let files: Vec<_> = files.collect();
        let fingerprint = |statement: &Syntax| {
            let span = statement.span();
            let position = format!("line {} of {}", self.sources.line(span), self.sources.get(span.file).name);
            // What a statement means depends on the file that it is in.
            let file = files.iter().position(|&file| file == span.file).unwrap_or(0);
            Fingerprint { hash: format!("{file}:{}", hash_of(&Spelling::of(statement))), position }
        };
        self.program.places.statements =
            files.iter().flat_map(|&file| self.modules.statements(file)).map(fingerprint).collect();
    }

    pub(super) fn note_param(&mut self, name: &str, given: &ParamValue, value: &Val) {
        let text = match (value.data().and_then(|value| self.program.constant(value)), given) {
            (Some(Constant::Int(number)), _) => number.to_string(),
            (Some(Constant::Float(number)), _) => format!("{number:?}"),
            (Some(Constant::Bool(truth)), _) => truth.to_string(),
            (_, ParamValue::Text(text)) => text.clone(),
            _ => return,
        };
        self.program.places.params.insert(name.into(), text);
    }
}
