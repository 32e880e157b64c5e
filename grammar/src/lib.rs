//! Turns Marlin source text into a syntax tree with spans. Knows nothing of types or values.

pub mod ast;
mod build;
mod habits;
mod mend;
pub mod spelling;
mod syntax_error;
pub mod typing;
mod visit;

use pest::Parser;

pub use mend::{Mended, mend};
pub use syntax_error::{SyntaxError, is_incomplete};

#[derive(pest_derive::Parser)]
#[grammar = "marlin.pest"]
struct Grammar;

/// The last three may also be names.
pub const KEYWORDS: [&str; 18] = [
    "val", "var", "param", "def", "import", "if", "else", "for", "in", "while", "break", "continue", "return", "true",
    "false", "by", "push", "from",
];

/// Which source text a span lies in; the caller numbers them.
pub type FileId = u32;

/// A range of bytes in one source text.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Span {
    pub file: FileId,
    pub start: usize,
    pub end: usize,
}

impl Span {
    pub fn to(self, last: Span) -> Span {
        Span { end: last.end, ..self }
    }

    pub fn contains(self, other: Span) -> bool {
        self.file == other.file && self.start <= other.start && other.end <= self.end
    }
}

/// Later syntax errors are mostly echoes of earlier ones.
const MOST_ERRORS: usize = 10;

/// Parses a script. After a syntax error it mends a copy of the text and goes on, to report several at once.
pub fn parse(text: &str, file: FileId) -> Result<Vec<ast::Statement>, Vec<SyntaxError>> {
    let mut mended = std::borrow::Cow::Borrowed(text);
    let mut errors: Vec<SyntaxError> = Vec::new();
    while errors.len() < MOST_ERRORS {
        let failure = match Grammar::parse(Rule::script, &mended) {
            Ok(pairs) => {
                let (statements, later_errors) = build::script(pairs, text, file);
                errors.extend(later_errors);
                if errors.is_empty() {
                    return Ok(statements);
                }
                break;
            }
            Err(failure) => failure,
        };
        let (error, repair) = syntax_error::describe(&failure, &mended, file);
        if errors.last().is_some_and(|last| last.span.start >= error.span.start) {
            break;
        }
        errors.push(error);
        let Some(repair) = repair else { break };
        repair.apply(mended.to_mut());
    }
    errors.sort_by_key(|error| error.span.start);
    errors.truncate(MOST_ERRORS);
    Err(errors)
}
