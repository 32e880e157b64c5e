//! Says what went wrong in a parse, in the language's own terms.

use std::ops::Range;

use pest::error::{Error, ErrorVariant, InputLocation};

use crate::{FileId, Rule, Span, habits};

#[derive(Debug)]
pub struct SyntaxError {
    pub span: Span,
    pub message: String,
    pub help: Option<String>,
}

impl SyntaxError {
    pub(crate) fn new(span: Span, message: impl Into<String>) -> Self {
        SyntaxError { span, message: message.into(), help: None }
    }

    pub(crate) fn help(self, help: impl Into<String>) -> Self {
        SyntaxError { help: Some(help.into()), ..self }
    }
}

/// An edit that lets the parser go on. It keeps the length, so that later spans stay true.
pub struct Repair {
    pub range: Range<usize>,
    pub replacement: &'static str,
}

impl Repair {
    pub fn apply(self, text: &mut String) {
        let padded =
            self.replacement.to_string() + &" ".repeat(self.range.len().saturating_sub(self.replacement.len()));
        text.replace_range(self.range, &padded);
    }
}

pub fn position_of(failure: &Error<Rule>) -> usize {
    let (InputLocation::Pos(at) | InputLocation::Span((at, _))) = failure.location;
    at
}

pub fn line_start(text: &str, at: usize) -> usize {
    text[..at].rfind(['\r', '\n']).map_or(0, |end| end + 1)
}

pub fn line_end(text: &str, at: usize) -> usize {
    text[at..].find(['\r', '\n']).map_or(text.len(), |end| at + end)
}

pub fn describe(failure: &Error<Rule>, text: &str, file: FileId) -> (SyntaxError, Option<Repair>) {
    let at = position_of(failure);
    let span = |range: Range<usize>| Span { file, start: range.start, end: range.end };
    let ErrorVariant::ParsingError { positives: expected, .. } = &failure.variant else {
        return (SyntaxError::new(span(at..at), "this is nested too deeply").help("name its parts with `val`"), None);
    };
    let (before, rest) = text.split_at(at);
    let line = line_start(text, at)..line_end(text, at);
    let open = open_brackets(before);
    let skip_line = stands_alone(text, &line).then(|| Repair { range: line.clone(), replacement: "" });

    if expected.contains(&Rule::quote) {
        let error = if rest.starts_with('\\') {
            SyntaxError::new(span(at..at + 1), "this is not an escape that a string can hold")
                .help(r#"the escapes are \n \t \" \\ \{ \}; write \\ for a backslash"#)
        } else {
            SyntaxError::new(span(at..at), "this string is not closed").help("end it with `\"` on the same line")
        };
        return (error, skip_line);
    }
    let innermost = open.last().map(|&(_, bracket)| bracket);
    if let Some(habit) = habits::recognize(text, at, &line, innermost) {
        let repair = habit.replacement.map(|replacement| Repair { range: habit.range.clone(), replacement });
        return (SyntaxError::new(span(habit.range), habit.message).help(habit.help), repair.or(skip_line));
    }
    let previous_end = end_of_code(before);
    let on_new_line = before[previous_end..].contains('\n');
    let error = match open.last() {
        Some(&(start, '"')) if start >= line.start => SyntaxError::new(
            span(at..at),
            "braces in a string hold an expression and an optional format, and this is neither",
        )
        .help(r"write `{x}`, `{x:.4}` or `{x:.3e}`, or `\{` for a plain brace"),
        Some(&(start, bracket)) if rest.trim().is_empty() || on_new_line && bracket == '(' && !closes(rest) => {
            return (SyntaxError::new(span(start..start + 1), format!("this `{bracket}` is never closed")), None);
        }
        Some(&(_, '[')) if (on_new_line || at == line.end) && !before[..previous_end].ends_with([',', ';', '[']) => {
            SyntaxError::new(span(previous_end..previous_end), "a line inside `[ ]` cannot end here")
                .help("end a row with `;`, go on with the same row after `,`, or close it with `]`")
        }
        _ => unexpected(span(at..at + token_at(rest).len()), token_at(rest), expected),
    };
    (error, skip_line)
}

fn unexpected(span: Span, token: &str, expected: &[Rule]) -> SyntaxError {
    let found = if token.is_empty() { "the end of the line".into() } else { format!("`{}`", token.escape_debug()) };
    let mut wanted: Vec<&str> = Vec::new();
    for word in expected.iter().filter_map(|rule| word_for(*rule)) {
        if !wanted.contains(&word) {
            wanted.push(word);
        }
    }
    if wanted.contains(&"a value") {
        wanted.retain(|word| !["a name", "`(`", "`{`"].contains(word));
    }
    let error = match wanted.split_last() {
        None => SyntaxError::new(span, format!("{found} makes no sense here")),
        Some((last, [])) => SyntaxError::new(span, format!("expected {last}, but found {found}")),
        Some((last, others)) => {
            SyntaxError::new(span, format!("expected {} or {last}, but found {found}", others.join(", ")))
        }
    };
    if crate::KEYWORDS.contains(&token) && wanted.contains(&"a name") {
        return error.help(format!("`{token}` is a keyword, so it cannot be a name"));
    }
    error
}

fn word_for(rule: Rule) -> Option<&'static str> {
    Some(match rule {
        Rule::expression | Rule::number | Rule::row | Rule::argument | Rule::negate | Rule::action => "a value",
        Rule::subscript => "an index",
        Rule::name | Rule::parameter => "a name",
        Rule::annotation => "a type",
        Rule::additive => "an operator",
        Rule::separator => "the end of the statement",
        Rule::equals => "`=`",
        Rule::comma => "`,`",
        Rule::semicolon => "`;`",
        Rule::in_word => "`in`",
        Rule::open_paren => "`(`",
        Rule::close_paren => "`)`",
        Rule::close_bracket => "`]`",
        Rule::open_brace => "`{`",
        Rule::close_brace => "`}`",
        _ => return None,
    })
}

/// The word or single character that starts `rest`; empty at the end of a line.
pub fn token_at(rest: &str) -> &str {
    let word = rest.find(|c: char| !c.is_alphanumeric() && c != '_').unwrap_or(rest.len());
    match rest.chars().next() {
        None | Some('\r' | '\n') => "",
        Some(first) => &rest[..word.max(first.len_utf8())],
    }
}

/// The characters of `text` outside comments and the plain parts of strings. A string's quotes are included.
pub fn code(text: &str) -> Vec<(usize, char)> {
    let mut found = Vec::new();
    let (mut in_string, mut in_comment, mut escaped) = (false, false, false);
    for (at, c) in text.char_indices() {
        if c == '\n' {
            (in_string, in_comment) = (false, false);
        }
        in_comment |= !in_string && text[at..].starts_with("//");
        let quote = c == '"' && !escaped && !in_comment;
        in_string ^= quote;
        escaped = in_string && c == '\\' && !escaped;
        if quote || !in_string && !in_comment {
            found.push((at, c));
        }
    }
    found
}

pub fn end_of_code(text: &str) -> usize {
    code(text).iter().rfind(|(_, c)| !c.is_whitespace()).map_or(0, |(at, c)| at + c.len_utf8())
}

/// The brackets and quote that are still open at the end of `text`, outermost first.
pub fn open_brackets(text: &str) -> Vec<(usize, char)> {
    let mut open: Vec<(usize, char)> = Vec::new();
    for (at, c) in code(text) {
        match c {
            '"' | '\n' if open.last().is_some_and(|last| last.1 == '"') => drop(open.pop()),
            '(' | '[' | '{' | '"' => open.push((at, c)),
            ')' | ']' | '}' => drop(open.pop()),
            _ => {}
        }
    }
    open
}

/// Whether `text` closes a parenthesis that it did not open.
fn closes(text: &str) -> bool {
    let count = |wanted| code(text).iter().filter(|found| found.1 == wanted).count();
    count(')') > count('(')
}

/// Whether the line holds whole statements, so that the rest of the script parses without it.
fn stands_alone(text: &str, line: &Range<usize>) -> bool {
    let (above, own) = (&text[..line.start], &text[line.clone()]);

    let only_blocks_open = open_brackets(above).iter().all(|open| open.1 == '{');
    let has_brace = code(own).iter().any(|found| "{}".contains(found.1));
    only_blocks_open && !has_brace && open_brackets(own).is_empty() && !continued(above) && !continued(own)
}

pub fn continued(text: &str) -> bool {
    text[..end_of_code(text)].ends_with(|c| "+-*/^=<>&|,".contains(c))
}

/// Whether a REPL must wait for another line.
pub fn is_incomplete(text: &str) -> bool {
    let open = open_brackets(text);
    let documents = text.lines().last().is_some_and(|line| line.trim_start().starts_with("///"));
    open.iter().all(|open| open.1 != '"') && (!open.is_empty() || continued(text) || documents)
}
