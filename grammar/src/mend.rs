//! Makes any text parse, for an editor: a statement that is half written gives way to `_`, which stands for an unknown value.

use std::ops::Range;

use pest::Parser;

use crate::syntax_error::{code, continued, end_of_code, line_end, line_start, open_brackets, position_of};
use crate::{Grammar, Rule, build};

/// After this many statements, all that follows the next error is given up.
const MOST_REPAIRS: usize = 24;

pub struct Mended {
    /// What is kept lies where it did. Closing braces may follow the original's end.
    pub text: String,
    pub replaced: Vec<Range<usize>>,
}

fn first_error(text: &str) -> Option<usize> {
    match Grammar::parse(Rule::script, text) {
        Ok(pairs) => build::script(pairs, text, 0).1.iter().map(|error| error.span.start).min(),
        Err(failure) => Some(position_of(&failure)),
    }
}

pub fn mend(original: &str) -> Mended {
    let mut mended = Mended { text: original.into(), replaced: Vec::new() };
    // All before this is sound, and need not be parsed again until the end.
    let mut from = 0;
    for repairs in 0..2 * MOST_REPAIRS {
        let later = first_error(&mended.text[from..]).map(|at| from + at);
        let Some(at) = later.or_else(|| (from > 0).then(|| first_error(&mended.text))?) else { return mended };
        let text = &mut mended.text;
        let open = open_brackets(text);
        let unclosed = open.iter().rev().take_while(|open| open.1 == '{').count();
        if at == text.len() && !goes_on(text) && unclosed > 0 && repairs < MOST_REPAIRS {
            text.push_str(&"\n}".repeat(unclosed));
            continue;
        }
        let head = head_of_block(text, at).filter(|head| !mended.replaced.contains(head));
        let mut range = head.unwrap_or_else(|| statement_at(text, at));
        let outermost =
            open_brackets(&text[..range.start]).first().map_or(range.start, |first| line_start(text, first.0));
        if repairs >= MOST_REPAIRS {
            range = outermost..text.len();
        }
        let is_again = repairs >= MOST_REPAIRS || mended.replaced.contains(&range);
        let braces = |brace: char| code(text).iter().filter(|sign| sign.1 == brace).count();
        let (start, end) =
            if is_again { Default::default() } else { stand_in(&text[range.clone()], braces('}') > braces('{')) };
        let between = text.as_bytes()[range.start + start.len()..range.end - end.len()].iter();
        let blank: String = between.map(|&byte| if byte == b'\n' { '\n' } else { ' ' }).collect();
        text.replace_range(range.clone(), &[start, blank, end].concat());
        mended.replaced.push(range);
        let declaration = ["\nval ", "\nvar ", "\ndef "].iter().filter_map(|word| text[..outermost].rfind(word)).max();
        from = declaration.filter(|&line| open_brackets(&text[..line]).is_empty()).unwrap_or(0);
    }
    Mended { text: " ".repeat(original.len()), replaced: std::iter::once(0..original.len()).collect() }
}

/// Whether the next line belongs to the text's last statement.
fn goes_on(text: &str) -> bool {
    continued(text) || text[..end_of_code(text)].ends_with("..")
}

/// A head that lacks its last operand, as in `if x > {`, takes the block for that, and fails only behind it.
fn head_of_block(text: &str, at: usize) -> Option<Range<usize>> {
    let inside = text[..at].trim_end().strip_suffix('}').filter(|_| at == line_end(text, at))?;
    open_brackets(inside).last().map(|&(brace, _)| line_start(text, brace)..line_end(text, brace))
}

/// The lines of the innermost statement around an error. If a bracket of it is never closed, those up to that bracket's.
fn statement_at(text: &str, at: usize) -> Range<usize> {
    let open = open_brackets(&text[..at]);
    let in_statement = open.iter().rposition(|open| open.1 == '{').map_or(0, |brace| brace + 1);
    let (mut start, end) = match open.get(in_statement) {
        Some(&(bracket, _)) => (line_start(text, bracket), line_end(text, closing(text, bracket).unwrap_or(bracket))),
        None => (line_start(text, at), line_end(text, at)),
    };
    let above = |start: usize| code(&text[..start]).iter().rfind(|found| !found.1.is_whitespace()).map(|found| found.0);
    let is_first = open.len() == in_statement && text[start..at].trim().is_empty();
    // What follows a line that ends in an operator is most likely a sound statement.
    let end = match above(start).filter(|_| is_first && goes_on(&text[..start])) {
        Some(last) => line_end(text, last),
        None => end,
    };
    while let Some(last) = above(start).filter(|_| goes_on(&text[..start])) {
        start = line_start(text, last);
    }
    start..end
}

/// Where the bracket at `at` is closed, unless one of another kind comes in the way.
fn closing(text: &str, at: usize) -> Option<usize> {
    let mut wanted = Vec::new();
    for (offset, c) in code(&text[at..]) {
        match c {
            '(' => wanted.push(')'),
            '[' => wanted.push(']'),
            '{' => wanted.push('}'),
            ')' | ']' | '}' if wanted.pop() == Some(c) => {}
            ')' | ']' | '}' => return None,
            _ => {}
        }
        if wanted.is_empty() {
            return Some(at + offset);
        }
    }
    None
}

/// What to put at the statement's start and at its end. That declares the same names, and closes and opens the same blocks, as far as it can.
fn stand_in(statement: &str, lacks_a_brace: bool) -> (String, String) {
    let (mut closes, mut opens, signs) = (0, 0, code(statement));
    for (_, c) in &signs {
        match c {
            '{' => opens += 1,
            '}' if opens > 0 => opens -= 1,
            '}' => closes += 1,
            _ => {}
        }
    }
    let word = statement.trim_start().split(|c: char| !c.is_alphabetic()).next().unwrap_or("");
    if lacks_a_brace && opens + closes == 0 && ["for", "while", "if", "def"].contains(&word) {
        opens = 1;
    }
    let heads = signs.iter().filter(|sign| sign.1 == '=' && ["val", "var", "param", "def"].contains(&word)).take(8);
    let heads = heads.map(|&(at, _)| format!("{}=", statement[..at].trim_end()));
    let declaration = heads.into_iter().find(|head| first_error(&format!("{head}_")).is_none()).unwrap_or_default();
    let (closing, opening) = ("}".repeat(closes), "{".repeat(opens));
    let fullest = match word {
        _ if closes > 0 && opens > 0 => (format!("{closing}else{opening}"), String::new()),
        // At the end, so that a function's parameters are known all along its line.
        _ if opens == 0 => (declaration, format!("_{closing}")),
        "for" | "while" => (format!("while _{opening}"), String::new()),
        "def" if declaration.is_empty() => (format!("_=>{opening}"), String::new()),
        _ => (format!("{declaration}{opening}"), String::new()),
    };
    let fits = |(start, end): &(String, String)| start.len() + end.len() <= statement.len();
    [fullest, (closing + &opening, String::new())].into_iter().find(fits).unwrap_or_default()
}
