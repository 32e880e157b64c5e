//! What the cells of a text file mean, for tables and edge lists alike.
//!
//! The csv crate takes neither runs of spaces nor longer separators, and cannot parse a number straight
//! from the text, so records are split here.

pub mod headings;
pub mod notation;
pub mod numbers;
pub mod records;

pub use notation::groups_by_points;
use numbers::{Reading, reading};
use records::Cell;

/// How many records are looked at first to find out how a file writes its numbers.
pub const SAMPLE: usize = 200;

/// Whether it stands for a missing number.
pub fn is_missing(cell: &str) -> bool {
    matches!(cell, "" | "NA" | "N/A" | "n/a" | "n.a." | "#N/A" | "<NA>" | "null" | "NULL")
}

/// Whether it stands for a missing text. R tells Namibia's `"NA"` from a missing value by the quotes.
pub fn is_missing_text(cell: &Cell, quotes_mark_text: bool) -> bool {
    cell.is_empty() || &**cell == "NA" && !(cell.is_quoted && quotes_mark_text)
}

/// Such as `#DIV/0!`, `#NAME?` or the German `#WERT!`.
pub fn is_spreadsheet_error(cell: &str) -> bool {
    let is_word = |word: &str| {
        word.contains(char::is_uppercase)
            && word.chars().all(|c| c.is_uppercase() || c.is_ascii_digit() || "/_¡¿".contains(c))
    };
    cell.strip_prefix('#').is_some_and(|name| {
        matches!(name, "N/A" | "N/D" | "NV" | "GETTING_DATA") || name.strip_suffix(['!', '?']).is_some_and(is_word)
    })
}

/// Whether a line or a cell starts with one of the `marks` of a comment, and not with a spreadsheet's error.
pub fn starts_comment(text: &str, marks: &[char]) -> bool {
    let first_word = || text.split(|c: char| c.is_whitespace() || ",;|".contains(c)).next().unwrap_or("");
    text.starts_with(marks) && !is_spreadsheet_error(first_word())
}

/// Whether a comment's mark may as well start a word, as in `#rust`.
pub fn starts_like_a_tag(comment: &str) -> bool {
    comment.chars().nth(1).is_some_and(char::is_alphanumeric)
}

pub fn truth(cell: &str) -> Option<bool> {
    match cell {
        "True" | "TRUE" | "true" => Some(true),
        "False" | "FALSE" | "false" => Some(false),
        _ => None,
    }
}

/// The number of a percentage.
pub fn before_percent(cell: &str) -> Option<&str> {
    cell.strip_suffix('%').map(str::trim_end)
}

/// Whether some notation makes a number of it.
pub fn is_number(cell: &str) -> bool {
    truth(cell).is_some() || reading(before_percent(cell).unwrap_or(cell)) != Reading::Text
}

pub fn is_text(cell: &str) -> bool {
    !is_missing(cell) && !is_number(cell)
}

/// Whether it is a word, rather than a number with a typo or a unit.
pub fn is_plain_name(cell: &str) -> bool {
    cell.contains(char::is_alphabetic) && !cell.starts_with(|c: char| c.is_ascii_digit() || "+-.#$€£<>(".contains(c))
}
