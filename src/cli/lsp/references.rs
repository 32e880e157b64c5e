//! From a name to its definition and to all its uses, and renaming those.

use std::collections::HashMap;

use lsp_types::{Location, Range, TextEdit, Url, WorkspaceEdit};
use marlin_compiler::analysis::Kind;
use marlin_compiler::diagnostic::Fault;
use marlin_compiler::{Span, fault};
use marlin_grammar::ast::{ExprKind, Name, Statement};
use marlin_grammar::typing::is_in_name;

use super::document::{Document, Place, Text};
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
    for script in &workspace.scripts_with(&[target.0]) {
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

/// What each name means, in terms that a rename does not change, and how many errors there are.
fn meanings(Document { analysis, .. }: &Document) -> (Vec<Result<usize, Span>>, usize) {
    let numbers: HashMap<Span, usize> =
        analysis.mentions.iter().enumerate().map(|(number, mention)| (mention.0.span, number)).collect();
    (
        analysis.mentions.iter().map(|(_, meant)| numbers.get(meant).copied().ok_or(*meant)).collect(),
        analysis.errors.len(),
    )
}

fn edited(text: &Text, edits: &[TextEdit]) -> String {
    let mut result = text.text.to_string();
    for TextEdit { range, new_text } in edits.iter().rev() {
        result.replace_range(text.offset(range.start)..text.offset(range.end), new_text);
    }
    result
}

/// Refuses whatever could change what a script means.
pub fn rename(workspace: &Workspace, place: Place, new: &str) -> Result<WorkspaceEdit, Fault> {
    let (target, mut found) = (Target::of(place.0, own_name(place)?), Vec::new());
    let (old, scripts) = (target.0, workspace.scripts_with(&[target.0, new]));
    if !is_name(new) {
        return Err(fault!("`{new}` cannot be a name"));
    }
    for script in &scripts {
        let (analysis, mentions) = (&script.analysis, target.mentions_in(script));
        let mut unread = analysis
            .unread
            .iter()
            .filter_map(|range| script.text.text.get(range.start..range.end.min(script.text.text.len())));
        if !mentions.is_empty() && unread.any(|part| part.split(|c| !is_in_name(c)).any(|word| word == old)) {
            return Err(fault!("`{old}` stands in a statement with a syntax error; mend that first"));
        }
        if !mentions.is_empty() && analysis.doubtful.contains(old) {
            return Err(fault!("what `{old}` means depends on the call in some place, so it cannot be renamed safely"));
        }
        found.extend(mentions.iter().filter_map(|(name, _)| script.location(name.span)));
    }
    let mut changes = HashMap::<Url, Vec<TextEdit>>::new();
    for Location { uri, range } in in_order(found) {
        changes.entry(uri).or_default().push(TextEdit::new(range, new.into()));
    }
    let imported = scripts.iter().flat_map(|script| &script.imported).map(|(_, uri, text)| (uri, text));
    let files = imported.chain(scripts.iter().map(|script| (&script.uri, &script.text)));
    let after = workspace
        .with_texts(files.map(|(uri, text)| (uri.clone(), edited(text, changes.get(uri).map_or(&[], Vec::as_slice)))));
    let is_unchanged = |script: &Document| {
        after.open(&script.uri).is_some_and(|own| {
            meanings(own) == meanings(script) && own.analysis.doubtful.len() == script.analysis.doubtful.len()
        })
    };
    match scripts.iter().find(|script| !is_unchanged(script)) {
        Some(script) => {
            Err(fault!("the name `{new}` would change the meaning of {}", script.analysis.sources.get(0).name))
        }
        None => Ok(WorkspaceEdit::new(changes)),
    }
}
