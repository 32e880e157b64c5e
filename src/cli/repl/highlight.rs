//! Colours an input as it is typed, when it need not parse yet.

use marlin_grammar::KEYWORDS;
use marlin_grammar::typing::is_in_name;
use nu_ansi_term::{Color, Style};
use reedline::{Highlighter, StyledText};

pub struct Colours;

/// The length and the style of what `rest` starts with.
fn token(rest: &str, first: char) -> (usize, Style) {
    let until = |is_end: &mut dyn FnMut(char) -> bool| rest.find(is_end).unwrap_or(rest.len());
    let word = until(&mut |c| !is_in_name(c));
    match first {
        _ if rest.starts_with("//") => (until(&mut |c| c == '\n'), Color::DarkGray.normal()),
        '"' => (string_length(rest), Color::Green.normal()),
        '0'..='9' => (until(&mut |c| !is_in_name(c) && c != '.'), Color::Cyan.normal()),
        _ if KEYWORDS.contains(&&rest[..word]) => (word, Color::Magenta.bold()),
        _ if word > 0 && rest[word..].starts_with('(') => (word, Color::Blue.normal()),
        _ => (word.max(first.len_utf8()), Style::new()),
    }
}

fn string_length(rest: &str) -> usize {
    let mut characters = rest.char_indices().skip(1);
    while let Some((at, c)) = characters.next() {
        match c {
            '\\' => drop(characters.next()),
            '"' | '\n' => return at + 1,
            _ => {}
        }
    }
    rest.len()
}

impl Highlighter for Colours {
    fn highlight(&self, mut rest: &str, _: usize) -> StyledText {
        let mut styled = StyledText::new();
        while let Some(first) = rest.chars().next() {
            let (length, style) = token(rest, first);
            styled.push((style, rest[..length].into()));
            rest = &rest[length..];
        }
        styled
    }
}
