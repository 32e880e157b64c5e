//! Recognizes syntax that people bring along from NumPy, MATLAB and R.

use std::ops::Range;

use crate::syntax_error::token_at;

pub struct Habit {
    pub range: Range<usize>,
    pub message: String,
    pub help: &'static str,
    /// Valid text, no longer than the range, that lets the parser go on.
    pub replacement: Option<&'static str>,
}

/// Foreign operators, longest first: the text, what to write instead, and a stand-in.
const OPERATORS: [(&str, &str, Option<&str>); 16] = [
    ("%*%", "the matrix product is `A * B`", Some("*")),
    ("%/%", "whole-number division is `div(a, b)`", Some("/")),
    ("%%", "the remainder is `a % b`", Some("%")),
    ("**", "a power is `x ^ 2`, or `X .^ 2` on every element", Some("^")),
    ("~=", "\"not equal\" is `!=`", Some("!=")),
    (".'", "the transpose is `A.t`", Some("")),
    ("/*", "a comment starts with `//` and ends with its line", None),
    ("++", "write `x += 1`", Some("")),
    ("->", "a function value is `x => e`, and a function's result type is inferred", None),
    ("@", "the matrix product is `A * B`; `.*` multiplies element by element", Some("*")),
    ("\\", "write `solve(A, b)`, or `lstsq(A, b)` for least squares", Some("*")),
    ("&", "write `&&`, which also works on masks", Some("*")),
    ("|", "write `||`, which also works on masks", Some("*")),
    ("~", "negate a Bool or a mask with `!`", Some("!")),
    ("?", "write `if c { a } else { b }`, or `where(c, a, b)`", None),
    ("$", "pick a column with `X[.., j]`", None),
];

const WORDS: [(&str, &str, Option<&str>); 7] = [
    ("and", "write `&&`", Some("&&")),
    ("or", "write `||`", Some("||")),
    ("elif", "write `else if`", None),
    ("elseif", "write `else if`", None),
    ("then", "a branch is a block in braces: `if c { ... }`", None),
    ("do", "a loop's body is a block in braces: `for i in 0..n { ... }`", None),
    ("as", "an import brings in a module's functions under their own names", None),
];

/// Words of other languages that parse as names, so that the error comes just after them.
const LEADING_WORDS: [(&str, &str); 9] = [
    ("let", "bind a name with `val`, or with `var` if it changes"),
    ("const", "bind a name with `val`"),
    ("function", "define a function with `def f(x) = ...`"),
    ("fn", "define a function with `def f(x) = ...`"),
    ("lambda", "a function value is `x => e`"),
    ("not", "negate a Bool or a mask with `!`"),
    ("from", "`import nn` brings in all of a module's functions"),
    ("print", "arguments go in parentheses: `print(x)`"),
    ("elif", "write `else if`"),
];

/// The habit, if any, that explains a parse failing `at` a position of `line`, inside the given bracket.
pub fn recognize(text: &str, at: usize, line: &Range<usize>, bracket: Option<char>) -> Option<Habit> {
    let (before, rest) = (&text[line.start..at], &text[at..line.end]);
    let foreign = |range: Range<usize>, help, replacement| {
        let message = format!("`{}` is not Marlin", &text[range.clone()]);
        Some(Habit { range, message, help, replacement })
    };
    let plain = |length: usize, message: &str, help| {
        Some(Habit { range: at..at + length, message: message.into(), help, replacement: None })
    };
    if rest.starts_with('#') || rest.starts_with('%') && before.trim().is_empty() {
        let message = format!("`{}` does not start a comment", &rest[..1]);
        return Some(Habit { range: at..line.end, message, help: "comments start with `//`", replacement: Some("") });
    }
    // The parser may have taken an operator's first character for one of ours.
    for (operator, help, replacement) in OPERATORS {
        let mut starts = at.saturating_sub(operator.len() - 1)..=at;
        if let Some(start) = starts.find(|&start| text.as_bytes()[start..].starts_with(operator.as_bytes())) {
            return foreign(start..start + operator.len(), help, replacement);
        }
    }
    let token = token_at(rest);
    if let Some((_, help, replacement)) = WORDS.iter().find(|word| word.0 == token) {
        return foreign(at..at + token.len(), help, *replacement);
    }
    let trimmed = before.trim_end();
    let last_word = trimmed.rsplit(|c: char| !c.is_alphanumeric() && c != '_').next().unwrap_or("");
    if let Some((word, help)) = LEADING_WORDS.iter().find(|word| word.0 == last_word) {
        let end = line.start + trimmed.len();
        let message = format!("`{word}` cannot be used like this");
        return Some(Habit { range: end - word.len()..end, message, help, replacement: None });
    }
    let follows_value = before.ends_with(|c: char| c.is_alphanumeric() || ")]_".contains(c));
    let starts_value = token.starts_with(|c: char| c.is_alphanumeric());
    let statement = before.trim_start_matches([' ', '\t', '}']);
    let heads_block = ["if ", "else", "for ", "while ", "def "].iter().any(|word| statement.starts_with(word));
    match token {
        "'" if follows_value => foreign(at..at + 1, "the transpose is `A.t`", Some("")),
        "'" | "“" | "”" | "‘" => {
            plain(token.len(), "a string needs plain double quotes", "write it like \"text\"")
        }
        ":" if heads_block && rest.trim_end() == ":" => {
            plain(1, "a block does not start with `:`", "put it in braces: `{ ... }`")
        }
        ":" if statement.starts_with("val ") && bracket.is_none()
            || statement.starts_with("var ") && bracket.is_none() =>
        {
            plain(1, "`:` cannot stand here", "a binding's type is inferred; a vector of numbers is `arange(a, b)`")
        }
        ":" if matches!(bracket, Some('(' | '{'))
            && trimmed.trim_end_matches(char::is_alphanumeric).ends_with(['(', '{'])
            && trimmed.ends_with(char::is_alphabetic) =>
        {
            plain(1, "`:` cannot stand here", "a record is `(W = a, b = c)`, and a range `a..b`")
        }
        ":" if bracket != Some('"') => {
            plain(1, "`:` does not make a range", "write `a..b`, which starts at 0 and excludes `b`; `..` alone is all")
        }
        "," | "]" if bracket == Some('[') && trimmed.ends_with(['[', ',']) => plain(
            1,
            "an index or an item is missing here",
            "`X[i, ..]` is a whole row; an empty matrix needs a shape, as in `zeros(0, 3)`",
        ),
        "=" if statement.starts_with("for ") => plain(1, "a loop does not use `=`", "write `for i in 0..n { ... }`"),
        "=" if heads_block => plain(1, "`=` assigns", "compare with `==`"),
        "var" if rest.starts_with("var(") => plain(3, "`var` is a keyword", "write `variance(x)`"),
        "by" if bracket == Some('[') => plain(2, "an index takes no step", "index with `arange(start, end, step)`"),
        "." if rest.starts_with("..") || before.ends_with('.') => {
            plain(1, "a range can stand only in an index or a `for`", "a vector of numbers is `arange(a, b)`")
        }
        "." if rest.starts_with(".+") || rest.starts_with(".-") => {
            foreign(at..at + 2, "`+` and `-` already act on every element", Some("+"))
        }
        "." if rest[1..].starts_with(|c: char| c.is_ascii_digit()) => {
            plain(1, "a point needs digits on both sides", "write `0.5`")
        }
        _ if trimmed.strip_suffix('.').is_some_and(|number| number.ends_with(|c: char| c.is_ascii_digit())) => {
            plain(0, "a point needs digits on both sides", "write `1.0`")
        }
        _ if starts_value && bracket == Some('[') && before.ends_with(' ') && !trimmed.is_empty() => {
            plain(token.len(), "a `,` is missing before this", "write a matrix like `[1, 2; 3, 4]`")
        }
        "." if before.trim().is_empty() => plain(1, "a line cannot start with an operator", CONTINUATION),
        "+" | "*" | "/" if before.trim().is_empty() => plain(1, "a line cannot start with an operator", CONTINUATION),
        _ => None,
    }
}

const CONTINUATION: &str = "to go on with a statement, end the line before with the operator, or use parentheses";
