//! Shapes and documentation, under the pointer and as hints in the text.

use lsp_types::{Hover, HoverContents, InlayHint, InlayHintKind, InlayHintLabel, MarkupContent, MarkupKind, Range};
use marlin_compiler::analysis::{Kind, Note};
use marlin_compiler::reference::Entry;

use super::document::{Document, Place};

/// A hint shows the shapes of this many different calls.
const MOST_SHAPES: usize = 3;

/// Fenced so that nothing in it can end the block.
fn as_code(text: &str) -> String {
    let fence = "`".repeat(text.split(|c| c != '`').map(str::len).max().unwrap_or(0).max(2) + 1);
    format!("{fence}marlin\n{text}\n{fence}\n")
}

/// A comment's backticks mark code, and all else in it is plain text.
fn as_prose(comment: &str) -> String {
    let is_paired = comment.matches('`').count().is_multiple_of(2) && !comment.contains("``");
    let mut is_code = false;
    let escaped = comment.chars().flat_map(|c| {
        is_code ^= c == '`' && is_paired;
        let is_special = !is_code && ("\\*_[]<>#!&~|".contains(c) || c == '`' && !is_paired);
        is_special.then_some('\\').into_iter().chain([c])
    });
    escaped.collect()
}

pub fn documentation(entry: &Entry) -> MarkupContent {
    let examples: Vec<String> = entry.examples.iter().map(|(code, printed)| format!("{code}  // {printed}")).collect();
    let examples = if examples.is_empty() { String::new() } else { format!("\n\n{}", as_code(&examples.join("\n"))) };
    MarkupContent { kind: MarkupKind::Markdown, value: as_prose(&entry.description) + &examples }
}

/// What a value is in each call that leads to it.
pub fn alternatives(notes: &[Note]) -> String {
    notes.iter().map(|note| &*note.text).collect::<Vec<_>>().join(" or ")
}

pub fn hover(Place(document, offset): Place) -> Option<Hover> {
    let analysis = &document.analysis;
    let (span, value) = match analysis.mention_at(offset) {
        Some((name, meant)) if let Some(entry) = analysis.entry(&name.text, *meant) => {
            (name.span, as_code(&entry.signature) + &documentation(&entry).value)
        }
        Some((name, meant)) => {
            let notes =
                [name.span, *meant].map(|span| analysis.notes(span)).into_iter().find(|notes| !notes.is_empty());
            let line = notes.map_or(name.text.to_string(), |notes| format!("{}: {}", name.text, alternatives(notes)));
            (
                name.span,
                as_code(&line) + &analysis.definitions.get(meant).map_or(String::new(), |own| as_prose(&own.doc)),
            )
        }
        None => analysis.expression_at(offset).map(|span| (span, as_code(&alternatives(analysis.notes(span)))))?,
    };
    let contents = HoverContents::Markup(MarkupContent { kind: MarkupKind::Markdown, value });
    Some(Hover { contents, range: Some(document.text.range(span)) })
}

pub fn hints(document: &Document, range: Range) -> Vec<InlayHint> {
    let (analysis, shown) = (&document.analysis, document.text.offset(range.start)..=document.text.offset(range.end));
    let declared = analysis
        .mentions
        .iter()
        .filter(|(name, meant)| name.span == *meant && meant.file == 0 && shown.contains(&meant.end));
    let hint = |&(_, span): &(_, marlin_compiler::Span)| {
        let is_annotated =
            analysis.definitions[&span].kind == Kind::Parameter && document.text.text.get(span.end..)?.starts_with(':');
        let shapes: Vec<String> =
            analysis.notes(span).iter().filter_map(|note| note.matrix?.in_full()).take(MOST_SHAPES).collect();
        (!shapes.is_empty() && !is_annotated).then(|| InlayHint {
            position: document.text.position(span.end),
            label: InlayHintLabel::String(format!(": {}", shapes.join(" or "))),
            kind: Some(InlayHintKind::TYPE),
            text_edits: None,
            tooltip: None,
            padding_left: None,
            padding_right: None,
            data: None,
        })
    };
    declared.filter_map(hint).collect()
}
