//! What is wrong with a script, before and after it is tied to a place.

use serde::{Deserialize, Serialize};

use marlin_grammar::{Span, SyntaxError};

/// What is wrong and what to try, from code that does not know where in the script it is.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Fault(Box<(String, Option<String>)>);

impl Fault {
    pub fn new(message: impl Into<String>) -> Self {
        Fault(Box::new((message.into(), None)))
    }

    pub fn help(mut self, help: impl Into<String>) -> Self {
        self.0.1 = Some(help.into());
        self
    }

    pub fn help_if(self, applies: bool, help: &str) -> Self {
        if applies { self.help(help) } else { self }
    }

    /// Puts `context` and a colon before the message.
    pub fn within(mut self, context: impl std::fmt::Display) -> Self {
        self.0.0 = format!("{context}: {}", self.0.0);
        self
    }

    pub fn message(&self) -> &str {
        &self.0.0
    }

    pub fn at(self, span: Span) -> Diagnostic {
        let (message, help) = *self.0;
        Diagnostic { message, span, labels: Vec::new(), help, blames_caller: false }
    }
}

/// Builds a [`Fault`] from a format string.
#[macro_export]
macro_rules! fault {
    ($($format:tt)*) => { $crate::diagnostic::Fault::new(format!($($format)*)) };
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Diagnostic {
    pub message: String,
    pub span: Span,
    pub labels: Vec<(Span, String)>,
    pub help: Option<String>,
    /// Whether the fault is in the params that the caller gave, rather than in the script.
    pub blames_caller: bool,
}

impl Diagnostic {
    pub fn label(mut self, span: Span, text: impl Into<String>) -> Self {
        self.labels.extend((span != Span::default()).then(|| (span, text.into())));
        self
    }
}

impl From<SyntaxError> for Diagnostic {
    fn from(error: SyntaxError) -> Self {
        Diagnostic {
            message: error.message,
            span: error.span,
            labels: Vec::new(),
            help: error.help,
            blames_caller: false,
        }
    }
}

/// Comparing takes the product of the lengths.
const LONGEST_COMPARED: usize = 100;

/// The candidate that `word` is most likely a misspelling of.
pub fn closest<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let word = word.to_lowercase();
    let allowed = (word.chars().count() + 1) / 4 + usize::from(word.len() == 2);
    let candidates = candidates.into_iter().filter(|name| name.len().max(word.len()) <= LONGEST_COMPARED);
    let distances = candidates.map(|name| (strsim::osa_distance(&word, &name.to_lowercase()), name));
    distances.min().filter(|(distance, _)| *distance <= allowed).map(|(_, name)| name)
}

/// Names in backticks, separated by commas.
pub fn quoted_list<'a>(names: impl IntoIterator<Item = &'a str>) -> String {
    names.into_iter().map(|name| format!("`{name}`")).collect::<Vec<_>>().join(", ")
}
