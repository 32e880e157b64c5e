//! An analysed text, and its places as editors count them: by lines, and by units of UTF-16 within those.

use std::path::PathBuf;
use std::sync::Arc;

use lsp_types::{
    Diagnostic, DiagnosticRelatedInformation, DiagnosticSeverity, Location, Position, Range,
    TextDocumentContentChangeEvent, Url,
};
use marlin_compiler::Span;
use marlin_compiler::analysis::Analysis;
use marlin_compiler::sources::Source;

use crate::cli::own_folder;

pub struct Text {
    pub text: Arc<str>,
    line_starts: Vec<usize>,
}

impl Text {
    pub fn new(text: Arc<str>) -> Text {
        let ends = text.match_indices(['\r', '\n']).filter(|&(at, _)| !text[at..].starts_with("\r\n"));
        Text { line_starts: [0].into_iter().chain(ends.map(|(at, _)| at + 1)).collect(), text }
    }

    /// A position beyond its line is that line's end.
    pub fn offset(&self, position: Position) -> usize {
        let Some(&start) = self.line_starts.get(position.line as usize) else { return self.text.len() };
        let mut units = 0;
        let is_there = |c: char| {
            units += c.len_utf16();
            units > position.character as usize || c == '\r' || c == '\n'
        };
        self.text[start..].find(is_there).map_or(self.text.len(), |length| start + length)
    }

    pub fn position(&self, offset: usize) -> Position {
        let offset = self.text.floor_char_boundary(offset);
        let line = self.line_starts.partition_point(|&start| start <= offset) - 1;
        Position::new(line as u32, self.text[self.line_starts[line]..offset].encode_utf16().count() as u32)
    }

    pub fn range(&self, span: Span) -> Range {
        Range::new(self.position(span.start), self.position(span.end))
    }
}

pub fn changed(mut text: String, change: TextDocumentContentChangeEvent) -> String {
    let Some(range) = change.range else { return change.text };
    let lines = Text::new(text.as_str().into());
    let [start, end] = [range.start, range.end].map(|position| lines.offset(position));
    text.replace_range(start..end.max(start), &change.text);
    text
}

/// Where the standard library is put, for editors to open.
pub fn library_folder() -> Option<PathBuf> {
    Some(own_folder()?.join("library").join(env!("CARGO_PKG_VERSION")))
}

fn written_out(source: &Source) -> Option<PathBuf> {
    let path = library_folder()?.join(source.name.trim_start_matches("module ")).with_extension("marlin");
    if !std::fs::read(&path).is_ok_and(|bytes| bytes == source.text.as_bytes()) {
        std::fs::create_dir_all(path.parent()?).and_then(|()| std::fs::write(&path, &*source.text)).ok()?;
    }
    Some(path)
}

pub struct Document {
    pub uri: Url,
    pub version: Option<i32>,
    pub text: Text,
    /// The files that it imports, by their names in the analysis.
    pub imported: Vec<(String, Url, Text)>,
    pub analysis: Analysis,
}

/// An offset in a document.
#[derive(Clone, Copy)]
pub struct Place<'a>(pub &'a Document, pub usize);

impl Document {
    pub fn location(&self, span: Span) -> Option<Location> {
        let source = self.analysis.sources.get(span.file);
        Some(match span.file {
            0 => Location::new(self.uri.clone(), self.text.range(span)),
            _ if source.standard => Location::new(
                Url::from_file_path(written_out(source)?).ok()?,
                Text::new(source.text.clone()).range(span),
            ),
            _ => self
                .imported
                .iter()
                .find(|file| file.0 == source.name)
                .map(|(_, uri, text)| Location::new(uri.clone(), text.range(span)))?,
        })
    }

    pub fn diagnostics(&self) -> Vec<Diagnostic> {
        // The standard library may use what scripts may not.
        let is_standard =
            self.uri.to_file_path().ok().zip(library_folder()).is_some_and(|(path, folder)| path.starts_with(folder));
        let related = |(span, message): &(Span, String)| {
            Some(DiagnosticRelatedInformation { location: self.location(*span)?, message: message.clone() })
        };
        let errors = self.analysis.errors.iter().filter(|_| !is_standard).map(|error| Diagnostic {
            range: self.text.range(error.span),
            severity: Some(DiagnosticSeverity::ERROR),
            source: Some("marlinc".into()),
            message: error.help.iter().fold(error.message.clone(), |message, help| format!("{message}\nhelp: {help}")),
            related_information: Some(error.labels.iter().filter_map(related).collect()),
            ..Diagnostic::default()
        });
        errors.collect()
    }
}
