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

#[derive(Clone, Debug, Default)]
pub struct Sources {
    files: Vec<Arc<Source>>,
    script: FileId,
}

impl Sources {
    pub fn of_script(name: &str, text: &str) -> Self {
        Sources::default().with_script(name, text)
    }

    /// The same files and another script, as for the next input of a REPL.
    pub fn with_script(&self, name: &str, text: &str) -> Self {
        let mut sources = self.clone();
        sources.script = sources.add(name, text, false);
        sources
    }

    /// What it imports has higher numbers.
    pub fn script(&self) -> FileId {
        self.script
    }

    pub(crate) fn mentions(&self, word: &str) -> bool {
        self.files.iter().any(|source| source.text.contains(word))
    }

    pub(crate) fn add(&mut self, name: &str, text: &str, standard: bool) -> FileId {
        let line_starts = [0].into_iter().chain(text.match_indices('\n').map(|(at, _)| at + 1)).collect();
        self.files.push(Source { name: name.into(), text: text.into(), standard, line_starts }.into());
        self.files.len() as FileId - 1
    }

    pub fn get(&self, file: FileId) -> &Source {
        &self.files[file as usize]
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
        let script = self.get(self.script);
        script.text[script.line_starts[line - 1]..].lines().next().unwrap_or("").trim()
    }
}
