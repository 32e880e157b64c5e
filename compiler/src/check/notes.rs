//! What the checker finds out about the values at each place of the source, for an editor.

use std::hash::BuildHasher;

use marlin_grammar::Span;
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

use super::Checker;
use super::value::Val;
use crate::base::facts::{Constant, Facts, MatrixFacts};
use crate::base::types::{Type, label};
use crate::ops::{Conduct, Op};
use crate::program::ValueId;

/// Gives what an operator would read from a file, from its constant operands.
pub type FileProbe<'a> = &'a dyn Fn(&Op, &[Constant]) -> Option<Facts>;

#[derive(Clone, Debug, PartialEq)]
pub struct Note {
    /// As in `Matrix 3×4 f32`, or `Int = 3`.
    pub text: String,
    pub matrix: Option<MatrixFacts>,
    /// Of a record.
    pub fields: Vec<(String, Note)>,
    pub is_function: bool,
}

pub struct Notes<'a> {
    probe: FileProbe<'a>,
    /// Once the script may have written a file, what lies on disk says nothing.
    has_written: bool,
    /// For each chain of calls. A loop is checked until its shapes settle, so only the last note counts.
    pub values: FxHashMap<Span, Vec<(u64, Note)>>,
    /// The names after a dot that are fields.
    pub fields: FxHashSet<Span>,
    /// Those that are functions. A name may be both, in different calls.
    pub callees: FxHashSet<Span>,
}

/// A function that is called from more places shows only these.
const MOST_CALLS: usize = 8;

impl<'a> Notes<'a> {
    pub fn new(probe: FileProbe<'a>) -> Self {
        Notes {
            probe,
            has_written: false,
            values: FxHashMap::default(),
            fields: FxHashSet::default(),
            callees: FxHashSet::default(),
        }
    }

    pub fn afresh(&self) -> Self {
        Notes::new(self.probe)
    }
}

impl<'a> Checker<'a> {
    pub(super) fn note(&mut self, span: Span, value: &Val) {
        self.note_for_call(span, value, Span::default());
    }

    /// A parameter is bound before its call joins the chain.
    pub(super) fn note_for_call(&mut self, span: Span, value: &Val, call: Span) {
        if self.notes.is_none() || self.is_standard(span) || value.is_void() || matches!(value, Val::Nothing) {
            return;
        }
        let note = self.note_on(value);
        let chain = FxBuildHasher.hash_one((self.frame.chain, call));
        let Some(notes) = self.notes.as_mut().map(|notes| notes.values.entry(span).or_default()) else { return };
        match notes.iter().position(|own| own.0 == chain) {
            Some(earlier) => notes[earlier].1 = note,
            None => notes.extend((notes.len() < MOST_CALLS).then_some((chain, note))),
        }
    }

    fn note_on(&self, value: &Val) -> Note {
        let fields = match value {
            Val::Tuple(items, Some(names)) => {
                names.iter().zip(items).map(|(name, item)| (name.to_string(), self.note_on(item))).collect()
            }
            _ => Vec::new(),
        };
        let matrix = value.data().and_then(|value| self.facts(value).matrix()).copied();
        Note { text: self.noted(value), matrix, fields, is_function: value.is_function() }
    }

    pub(super) fn note_callee(&mut self, span: Span) {
        self.notes.iter_mut().for_each(|notes| _ = notes.callees.insert(span));
    }

    pub(super) fn note_field(&mut self, span: Span, value: &Val) {
        self.notes.iter_mut().for_each(|notes| _ = notes.fields.insert(span));
        self.note(span, value);
    }

    fn noted(&self, value: &Val) -> String {
        match value {
            &Val::Data(value) => match (self.ty(value), self.facts(value)) {
                (Type::Matrix, Facts::Matrix(matrix)) if let Some(shape) = matrix.in_full() => {
                    format!("Matrix {shape}")
                }
                (ty, Facts::Constant(Constant::Int(whole))) => format!("{ty} = {whole}"),
                (ty, _) => ty.to_string(),
            },
            Val::Tuple(items, fields) => {
                let item = |(position, item)| format!("{}{}", label(fields, position), self.noted(item));
                format!("({})", items.iter().enumerate().map(item).collect::<Vec<_>>().join(", "))
            }
            _ => "Function".into(),
        }
    }

    /// What the header of a file says of an operator's result.
    pub(super) fn facts_on_disk(&mut self, op: &Op, args: &[ValueId]) -> Option<Facts> {
        let notes = self.notes.as_mut()?;
        notes.has_written |= op.is(Conduct::WritesFile);
        (op.is(Conduct::SizedByFile) && !notes.has_written).then_some(())?;
        let args: Vec<Constant> = args.iter().map(|&arg| self.program.constant(arg).cloned()).collect::<Option<_>>()?;
        (notes.probe)(op, &args)
    }
}
