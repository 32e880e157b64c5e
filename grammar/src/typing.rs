//! What is being written at the end of a text, which need not parse.

use std::ops::Range;

use crate::syntax_error::{code, open_brackets};

/// The innermost call whose `(` is still open at the end of a text.
pub struct OpenCall<'t> {
    /// Where the function's name lies.
    pub name: Range<usize>,
    /// Of the argument that is being written, counting the value before a dot.
    pub position: usize,
    /// What stands before its `=`.
    pub argument: Option<&'t str>,
}

pub fn is_in_name(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

/// Where the name starts that ends the text.
pub fn start_of_name(text: &str) -> usize {
    text.trim_end_matches(is_in_name).len()
}

/// Whether the text ends outside comments and the plain parts of strings.
pub fn ends_in_code(text: &str) -> bool {
    let line = format!("{}_", text.rsplit('\n').next().unwrap_or(text));
    let is_in_string = open_brackets(&line).last().is_some_and(|open| open.1 == '"');
    code(&line).last().is_some_and(|last| last.0 + 1 == line.len())
        || is_in_string && line.rfind('{').is_some_and(|hole| !line[hole..].contains(['}', '"']))
}

pub fn open_call(text: &str) -> Option<OpenCall<'_>> {
    let is_call = |open: &(usize, char)| open.1 == '(' && start_of_name(&text[..open.0]) < open.0;
    let (paren, _) = open_brackets(text).into_iter().rfind(is_call)?;
    let name = start_of_name(&text[..paren])..paren;
    let is_dotted = text[..name.start].ends_with('.') && !text[..name.start].ends_with("..");
    let commas = outermost_commas(&text[paren + 1..]);
    let last = &text[paren + 1 + commas.last().map_or(0, |comma| comma + 1)..];
    let argument = last
        .split_once('=')
        .filter(|(name, rest)| name.trim().chars().all(is_in_name) && !rest.starts_with(['=', '>']));
    Some(OpenCall {
        name,
        position: commas.len() + usize::from(is_dotted),
        argument: argument.map(|parts| parts.0.trim()),
    })
}

/// Those outside brackets and strings.
pub fn outermost_commas(text: &str) -> Vec<usize> {
    let mut depth = 0;
    let mut is_outermost = |c: char| {
        depth += i64::from("([{".contains(c)) - i64::from(")]}".contains(c));
        c == ',' && depth == 0
    };
    code(text).into_iter().filter(|found| is_outermost(found.1)).map(|found| found.0).collect()
}
