//! The outline of a script.

use lsp_types::{DocumentSymbol, SymbolKind};
use marlin_compiler::Span;
use marlin_compiler::analysis::{Definition, Kind};

use super::document::Document;
use super::hover::alternatives;

/// Editors and their JSON readers take only so many levels.
const DEEPEST: usize = 8;

pub fn symbols(document: &Document) -> Vec<DocumentSymbol> {
    let is_listed = |own: &&Definition| {
        own.name.span.file == 0 && matches!(own.kind, Kind::Val | Kind::Var | Kind::Param | Kind::Def)
    };
    let mut definitions: Vec<&Definition> = document.analysis.definitions.values().filter(is_listed).collect();
    definitions.sort_by_key(|own| own.name.span.start);
    nested(document, &definitions, 0)
}

fn nested(document: &Document, mut definitions: &[&Definition], depth: usize) -> Vec<DocumentSymbol> {
    let mut symbols = Vec::new();
    while let Some(Definition { name, kind, end, body, .. }) = definitions.split_off_first().filter(|_| depth < DEEPEST)
    {
        let inside = definitions.partition_point(|inner| body.is_some_and(|body| body.contains(inner.name.span)));
        let children = nested(document, definitions.split_off(..inside).unwrap_or_default(), depth + 1);
        let signature = document.analysis.entry(&name.text, name.span).map(|entry| entry.signature);
        #[expect(deprecated, reason = "the field must be given")]
        symbols.push(DocumentSymbol {
            name: name.text.to_string(),
            detail: Some(signature.unwrap_or_else(|| alternatives(document.analysis.notes(name.span)))),
            kind: match kind {
                _ if body.is_some() => SymbolKind::FUNCTION,
                Kind::Var => SymbolKind::VARIABLE,
                Kind::Param => SymbolKind::PROPERTY,
                _ => SymbolKind::CONSTANT,
            },
            tags: None,
            deprecated: None,
            range: document.text.range(Span { end: *end, ..name.span }),
            selection_range: document.text.range(name.span),
            children: Some(children),
        });
    }
    symbols
}
