//! From a name to its definition and to all its uses, and renaming those.

use std::collections::HashMap;

use lsp_types::{Location, Range, TextEdit, Url, WorkspaceEdit};
use marlin_compiler::analysis::Kind;
use marlin_compiler::diagnostic::Fault;
use marlin_compiler::{Span, fault};
use marlin_grammar::ast::{ExprKind, Name, Statement};
use marlin_grammar::typing::is_in_name;

use super::document::{Document, Place};
use super::workspace::Workspace;

pub fn definition(Place(document, offset): Place) -> Option<Location> {
    let analysis = &document.analysis;
    let meant = analysis.mention_at(offset).map(|mention| mention.1).filter(|&meant| meant != Span::default());
    let imported =
        || analysis.imports.iter().find(|(span, _)| span.file == 0 && (span.start..=span.end).contains(&offset));
    document.location(meant.or_else(|| Some(Span { file: *imported()?.1, start: 0, end: 0 }))?)
}

/// A definition as it is known in every analysis: its name, its file's, and its offset.
#[derive(PartialEq)]
struct Target<'a>(&'a str, &'a str, usize);

impl<'a> Target<'a> {
    fn of(document: &'a Document, (name, meant): &'a (Name, Span)) -> Self {
        let file = if *meant == Span::default() { "" } else { &document.analysis.sources.get(meant.file).name };
        Target(&name.text, file, meant.start)
    }

    fn mentions_in<'d>(&self, document: &'d Document) -> Vec<&'d (Name, Span)> {
        document
            .analysis
            .mentions
            .iter()
            .filter(|mention| *mention.0.text == *self.0 && Target::of(document, mention) == *self)
            .collect()
    }
}

fn in_order(mut locations: Vec<Location>) -> Vec<Location> {
    locations.sort_by(|a, b| (&a.uri, a.range.start).cmp(&(&b.uri, b.range.start)));
    locations.dedup();
    locations
}

pub fn all(workspace: &Workspace, Place(document, offset): Place, with_definition: bool) -> Option<Vec<Location>> {
    let (target, mut found) = (Target::of(document, document.analysis.mention_at(offset)?), Vec::new());
    for script in &workspace.scripts_with(target.0) {
        let mentions =
            target.mentions_in(script).into_iter().filter(|(name, meant)| with_definition || name.span != *meant);
        found.extend(mentions.filter_map(|(name, _)| script.location(name.span)));
    }
    Some(in_order(found))
}

fn own_name<'a>(Place(document, offset): Place<'a>) -> Result<&'a (Name, Span), Fault> {
    let analysis = &document.analysis;
    let mention = analysis
        .mention_at(offset)
        .ok_or_else(|| fault!("only a value or a function that a script defines can be renamed"))?;
    match analysis.definitions.get(&mention.1) {
        Some(own) if own.kind != Kind::Standard && !analysis.sources.get(mention.1.file).standard => Ok(mention),
        _ => Err(fault!("`{}` belongs to the standard library", mention.0.text)),
    }
}

pub fn renamable(place: Place) -> Result<Range, Fault> {
    own_name(place).map(|(name, _)| place.0.text.range(name.span))
}

fn is_name(word: &str) -> bool {
    let is_whole = |name: &Name| *name.text == *word && word != "_";
    matches!(marlin_grammar::parse(word, 0).as_deref(), Ok([Statement::Expr(only)]) if matches!(&only.kind, ExprKind::Name(name) if is_whole(name)))
}

/// Refuses whatever could change what a script means.
pub fn rename(workspace: &Workspace, place: Place, new: &str) -> Result<WorkspaceEdit, Fault> {
    let (target, mut found) = (Target::of(place.0, own_name(place)?), Vec::new());
    if !is_name(new) {
        return Err(fault!("`{new}` cannot be a name"));
    }
    for script in workspace.scripts_with(target.0).iter().filter(|_| new != target.0) {
        let (analysis, mentions) = (&script.analysis, target.mentions_in(script));
        let Some(&&(_, meant)) = mentions.first() else { continue };
        let mut unread = analysis.unread.iter().filter_map(|range| script.text.text.get(range.clone()));
        if unread.any(|part| part.split(|c| !is_in_name(c)).any(|word| word == target.0)) {
            return Err(fault!("`{}` stands in a statement with a syntax error; mend that first", target.0));
        }
        let is_own = |span: Span| span != Span::default() && !analysis.sources.get(span.file).standard;
        let is_taken = mentions.iter().any(|(name, _)| {
            analysis.names_at(name.span.file, name.span.start).any(|other| other.0 == new && is_own(other.1))
        });
        let would_hide = analysis.mentions.iter().any(|(name, _)| {
            *name.text == *new && analysis.names_at(name.span.file, name.span.start).any(|other| other.1 == meant)
        });
        if is_taken || would_hide {
            return Err(fault!("`{new}` already has a meaning where `{}` is used", target.0));
        }
        if new.starts_with('_') && mentions.iter().any(|(name, _)| name.span.file != meant.file) {
            return Err(fault!("a name that starts with `_` could not be imported"));
        }
        found.extend(mentions.iter().filter_map(|(name, _)| script.location(name.span)));
    }
    let mut changes = HashMap::<Url, Vec<TextEdit>>::new();
    for Location { uri, range } in in_order(found) {
        changes.entry(uri).or_default().push(TextEdit::new(range, new.into()));
    }
    Ok(WorkspaceEdit::new(changes))
}
