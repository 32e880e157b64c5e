//! Errors, and their rendering with the source lines that they are about.

use std::fmt;

use marlin_compiler::diagnostic::{Diagnostic, Fault};
use marlin_compiler::sources::Sources;
use marlin_compiler::{Span, fault};
use marlin_runtime::Stop;
use miette::{GraphicalReportHandler, GraphicalTheme, LabeledSpan, MietteDiagnostic, NamedSource, Report};

/// A longer line is not quoted: it would bury the message.
const LONGEST_QUOTED_LINE: usize = 400;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    /// Something is wrong with the script or its data.
    Script,
    /// A param is unknown, missing or unreadable.
    Usage,
    /// The flag given to [`crate::Script::cancel_on`] was set.
    Cancelled,
    /// Whoever was reading the printed output has gone.
    OutputClosed,
    /// A fault in Marlin itself.
    Internal,
}

/// Its `Display` is the whole report, without colour.
pub struct Error {
    kind: ErrorKind,
    diagnostics: Vec<Diagnostic>,
    sources: Option<Sources>,
}

impl Error {
    pub(crate) fn located(diagnostics: Vec<Diagnostic>, sources: Sources) -> Error {
        let kind = if diagnostics.iter().all(|diagnostic| diagnostic.blames_caller) {
            ErrorKind::Usage
        } else {
            ErrorKind::Script
        };
        Error { kind, diagnostics, sources: Some(sources) }
    }

    #[doc(hidden)]
    pub fn plain(kind: ErrorKind, fault: Fault) -> Error {
        Error { kind, diagnostics: vec![fault.at(Span::default())], sources: None }
    }

    pub(crate) fn of_stop(stop: Stop, sources: &Sources) -> Error {
        match stop {
            Stop::Failed(diagnostic) => Error::located(vec![*diagnostic], sources.clone()),
            Stop::Cancelled => Error::cancelled(),
            Stop::OutputClosed => Error::plain(ErrorKind::OutputClosed, fault!("the output was closed")),
        }
    }

    pub(crate) fn cancelled() -> Error {
        Error::plain(ErrorKind::Cancelled, fault!("the run was cancelled"))
    }

    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// What is wrong, in a line for each error.
    pub fn messages(&self) -> impl Iterator<Item = &str> {
        self.diagnostics.iter().map(|diagnostic| &*diagnostic.message)
    }

    pub fn render(&self, colour: bool) -> String {
        let theme = if colour { GraphicalTheme::unicode() } else { GraphicalTheme::unicode_nocolor() };
        let handler =
            GraphicalReportHandler::new_themed(theme).with_wrap_lines(false).with_context_lines(1).with_links(false);
        let mut text = String::new();
        for diagnostic in &self.diagnostics {
            if handler.render_report(&mut text, self.report(diagnostic).as_ref()).is_err() {
                text += &diagnostic.message;
            }
            text.push('\n');
        }
        text.trim_end().to_string() + "\n"
    }

    fn report(&self, diagnostic: &Diagnostic) -> Report {
        let Diagnostic { message, span, labels, help, .. } = diagnostic;
        let Some(sources) = self.sources.as_ref().filter(|_| *span != Span::default()) else {
            return MietteDiagnostic { help: help.clone(), ..MietteDiagnostic::new(message) }.into();
        };
        let source = sources.get(span.file);
        let is_quotable = |label: &Span| {
            let start = source.text[..label.start].rfind('\n').unwrap_or(0);
            source.text[label.start..].find('\n').map_or(source.text.len(), |end| label.start + end) - start
                <= LONGEST_QUOTED_LINE
        };
        let (near, far): (Vec<_>, Vec<_>) =
            labels.iter().partition(|(label, _)| label.file == span.file && is_quotable(label));
        let elsewhere = far.iter().map(|(label, text)| format!("{}: {text}", sources.position(*label)));
        let help: Vec<String> = help.iter().cloned().chain(elsewhere).collect();
        // A span of many lines is shown by its first.
        let range = |span: Span| {
            span.start..span.start + sources.text(span).find(['\r', '\n']).unwrap_or(span.end - span.start)
        };
        // The primary mark is the one whose position heads the quotation.
        let primary = near.iter().position(|(label, _)| label.start == span.start);
        let mut marks = Vec::new();
        for (position, (label, text)) in near.iter().enumerate() {
            let mark =
                if primary == Some(position) { LabeledSpan::new_primary_with_span } else { LabeledSpan::new_with_span };
            marks.push(mark(Some(text.clone()), range(*label)));
        }
        // The position leads the message unless it heads the first quotation anyway.
        let heads_first = is_quotable(span) && near.iter().all(|(label, _)| label.start >= span.start);
        let message = if heads_first { message.clone() } else { format!("{}: {message}", sources.position(*span)) };
        if primary.is_none() && is_quotable(span) {
            // It stops at the first labelled operand, so that the marks do not overlap.
            let operand_starts =
                near.iter().map(|(label, _)| label.start).filter(|&start| start > span.start && start < span.end);
            let end = operand_starts.fold(range(*span).end, usize::min);
            marks.push(LabeledSpan::new_primary_with_span(None, span.start..end));
        }
        let report =
            MietteDiagnostic { help: (!help.is_empty()).then(|| help.join("\n")), ..MietteDiagnostic::new(message) };
        Report::from(report.with_labels(marks))
            .with_source_code(NamedSource::new(&source.name, source.text.to_string()))
    }
}

impl fmt::Display for Error {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&self.render(false))
    }
}

/// The report too, since that is what `unwrap` and `main` show.
impl fmt::Debug for Error {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{:?}\n{self}", self.kind)
    }
}

impl std::error::Error for Error {}
