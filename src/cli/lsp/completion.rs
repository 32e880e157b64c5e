//! Help with what is being typed: the names that could follow, and the signature of the call around it.

use std::collections::HashSet;

use lsp_types::{
    CompletionItem, CompletionItemKind as Icon, Documentation, ParameterInformation, ParameterLabel, Position, Range,
    SignatureHelp, SignatureInformation, TextEdit,
};
use marlin_compiler::analysis::{Analysis, Note, STANDARD_ENTRIES};
use marlin_compiler::reference::Entry;
use marlin_grammar::KEYWORDS;
use marlin_grammar::typing::{OpenCall, ends_in_code, is_in_name, open_call, outermost_commas, start_of_name};

use super::document::Place;
use super::hover::{alternatives, documentation};

/// Items of an earlier rank come first.
fn item(rank: u8, label: &str, icon: Icon, detail: String) -> CompletionItem {
    let detail = Some(detail).filter(|detail| !detail.is_empty());
    CompletionItem {
        label: label.into(),
        kind: Some(icon),
        detail,
        sort_text: Some(format!("{rank}{label}")),
        ..CompletionItem::default()
    }
}

fn function(rank: u8, entry: &Entry) -> CompletionItem {
    let documentation = Some(Documentation::MarkupContent(documentation(entry)));
    CompletionItem { documentation, ..item(rank, &entry.name, Icon::FUNCTION, entry.signature.clone()) }
}

/// Where each parameter lies in a signature.
fn parameters(signature: &str) -> Vec<std::ops::Range<usize>> {
    let (Some(open), Some(close)) = (signature.find('('), signature.rfind(')')) else { return Vec::new() };
    let commas = outermost_commas(&signature[open + 1..close]).into_iter().map(|comma| open + 1 + comma);
    let bounds: Vec<usize> = [open].into_iter().chain(commas).chain([close]).collect();
    let trimmed = |pair: &[usize]| pair[1] - signature[pair[0] + 1..pair[1]].trim_start().len()..pair[1];
    bounds.windows(2).map(trimmed).filter(|range| !range.is_empty()).collect()
}

fn name_in(parameter: &str) -> &str {
    parameter.split(|c| !is_in_name(c)).next().unwrap_or("")
}

fn called<'t>(analysis: &Analysis, before: &'t str) -> Option<(Entry, OpenCall<'t>)> {
    let call = open_call(before)?;
    let name = &before[call.name.clone()];
    Some((analysis.entry(name, analysis.callee_at(name, call.name.start)?)?, call))
}

pub fn items(Place(document, offset): Place) -> Vec<CompletionItem> {
    let (analysis, before) = (&document.analysis, &document.text.text[..offset]);
    if !ends_in_code(before) {
        return Vec::new();
    }
    let before = &before[..start_of_name(before)];
    if before.trim_end_matches(' ').rsplit(['\n', ';']).next().is_some_and(|line| line.trim() == "import") {
        let modules: HashSet<&str> = STANDARD_ENTRIES.iter().filter_map(|entry| entry.module).collect();
        return modules.into_iter().map(|module| item(0, module, Icon::MODULE, String::new())).collect();
    }
    let owner = before.strip_suffix('.').filter(|rest| !rest.ends_with('.')).map(|rest| &rest[start_of_name(rest)..]);
    if owner.is_some_and(|owner| owner.starts_with(|c: char| c.is_ascii_digit())) {
        return Vec::new();
    }
    let visible = || analysis.names_at(0, before.len());
    let mut items = Vec::new();
    let path = before[before.trim_end_matches(|c| is_in_name(c) || c == '.').len()..].rsplit("..").next().unwrap_or("");
    let mut path = path.split_terminator('.');
    if let Some((_, record)) = path.next().and_then(|first| visible().find(|own| own.0 == first)) {
        let fields = |notes: &'_ [Note]| notes.iter().flat_map(|note| note.fields.clone()).collect::<Vec<_>>();
        let inner = |outer: Vec<(String, Note)>, name: &str| {
            outer.into_iter().filter(|own| own.0 == name).flat_map(|own| own.1.fields).collect()
        };
        let fields = path.fold(fields(analysis.notes(record)), inner);
        items.extend(fields.into_iter().map(|(name, note)| item(0, &name, Icon::FIELD, note.text)));
    }
    // A statement that does not parse yet declares nothing, but its lambdas' parameters are plain to see.
    let unread = analysis
        .unread
        .iter()
        .find(|range| range.start <= before.len() && before.len() <= range.end && owner.is_none());
    let statement = unread.and_then(|range| before.get(range.start..)).unwrap_or("");
    for head in statement.match_indices("=>").map(|(arrow, _)| statement[..arrow].trim_end()) {
        let names =
            head.strip_suffix(')').and_then(|list| list.rsplit('(').next()).unwrap_or(&head[start_of_name(head)..]);
        items.extend(
            names
                .split(',')
                .map(str::trim)
                .filter(|name| !name.is_empty())
                .map(|name| item(0, name, Icon::VARIABLE, String::new())),
        );
    }
    if let Some((entry, _)) = called(analysis, before).filter(|_| before.trim_end().ends_with(['(', ','])) {
        let named = parameters(&entry.signature).into_iter().map(|range| &entry.signature[range]);
        items.extend(
            named
                .filter(|own| own.contains(['=', '?']))
                .map(|own| item(2, &format!("{} = ", name_in(own)), Icon::PROPERTY, own.into())),
        );
    }
    for (name, meant) in visible().filter(|own| own.0 != "_") {
        let rank = if analysis.sources.get(meant.file).standard || meant == Default::default() { 3 } else { 1 };
        match analysis.entry(name, meant) {
            Some(entry) => items.push(function(rank, &entry)),
            None if owner.is_none() => {
                items.push(item(rank, name, Icon::VARIABLE, alternatives(analysis.notes(meant))))
            }
            None => {}
        }
    }
    items.extend(KEYWORDS.iter().filter(|_| owner.is_none()).map(|word| item(3, word, Icon::KEYWORD, String::new())));
    for (entry, module) in STANDARD_ENTRIES.iter().filter_map(|entry| Some((entry, entry.module?))) {
        let import = TextEdit::new(Range::new(Position::default(), Position::default()), format!("import {module}\n"));
        let detail = Some(format!("{}, after `import {module}`", entry.signature));
        items.push(CompletionItem { additional_text_edits: Some(vec![import]), detail, ..function(4, entry) });
    }
    let mut seen = HashSet::new();
    items.retain(|item| seen.insert(item.label.clone()));
    items
}

pub fn signature(Place(document, offset): Place) -> Option<SignatureHelp> {
    let (entry, call) = called(&document.analysis, &document.text.text[..offset])?;
    let (label, ranges) = (&entry.signature, parameters(&entry.signature));
    let named = call.argument.and_then(|name| ranges.iter().position(|range| name_in(&label[range.clone()]) == name));
    let position = if label.ends_with("...)") { call.position.min(ranges.len() - 1) } else { call.position };
    let units = |offset: usize| label[..offset].encode_utf16().count() as u32;
    let parameter = |range: &std::ops::Range<usize>| ParameterInformation {
        label: ParameterLabel::LabelOffsets([units(range.start), units(range.end)]),
        documentation: None,
    };
    let signature = SignatureInformation {
        label: label.clone(),
        documentation: Some(Documentation::MarkupContent(documentation(&entry))),
        parameters: Some(ranges.iter().map(parameter).collect()),
        active_parameter: None,
    };
    Some(SignatureHelp {
        signatures: vec![signature],
        active_signature: Some(0),
        active_parameter: Some(named.unwrap_or(position) as u32),
    })
}
