//! The texts that a program was compiled from.

use std::sync::Arc;

use marlin_grammar::{FileId, Span};

#[derive(Clone, Debug)]
pub struct Source {
    /// What diagnostics call it; for a file, its path.
    pub name: String,
    pub text: Arc<str>,
    /// Whether it is a standard module, whose inside is never shown to users.
    pub standard: bool,
    line_starts: Vec<usize>,
}

#[derive(Clone, Debug)]
pub struct Sources(Vec<Source>);

impl Sources {
    pub const SCRIPT: FileId = 0;

    pub fn of_script(name: &str, text: &str) -> Self {
        let mut sources = Sources(Vec::new());
        sources.add(name, text, false);
        sources
    }

    pub(crate) fn add(&mut self, name: &str, text: &str, standard: bool) -> FileId {
        let line_starts = [0].into_iter().chain(text.match_indices('\n').map(|(at, _)| at + 1)).collect();
        self.0.push(Source { name: name.into(), text: text.into(), standard, line_starts });
        self.0.len() as FileId - 1
    }

    pub fn get(&self, file: FileId) -> &Source {
        &self.0[file as usize]
    }

    pub fn text(&self, span: Span) -> &str {
        &self.get(span.file).text[span.start..span.end]
    }

    /// The line on which a span starts, counted from 1.
    pub fn line(&self, span: Span) -> usize {
        self.get(span.file).line_starts.partition_point(|&start| start <= span.start)
    }

    /// `FILE:LINE:COLUMN`.
    pub fn position(&self, span: Span) -> String {
        let (source, line) = (self.get(span.file), self.line(span));
        let column = source.text[source.line_starts[line - 1]..span.start].chars().count() + 1;
        format!("{}:{line}:{column}", source.name)
    }

    /// The text of a line of the script, counted from 1.
    pub fn script_line(&self, line: usize) -> &str {
        let script = self.get(Self::SCRIPT);
        script.text[script.line_starts[line - 1]..].lines().next().unwrap_or("").trim()
    }
}
