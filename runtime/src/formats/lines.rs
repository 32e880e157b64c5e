//! What the line-based text formats share: cutting text for the threads, line numbers, and numbers.

use marlin_compiler::diagnostic::Fault;
use marlin_compiler::fault;

use crate::base::{Result, parallel};

/// Classic Mac files, which spreadsheets still offer, end their lines with CR alone.
pub fn line_end(text: &str) -> u8 {
    if memchr::memchr(b'\n', text.as_bytes()).is_none() && text.contains('\r') { b'\r' } else { b'\n' }
}

/// What follows the first line.
pub fn after_line(text: &str, line_end: u8) -> &str {
    &text[memchr::memchr(line_end, text.as_bytes()).map_or(text.len(), |end| end + 1)..]
}

/// Cuts text into runs of whole lines, one for each task.
pub fn pieces(mut text: &str, line_end: u8) -> Vec<&str> {
    let size = text.len().div_ceil(parallel::task_count(text.len() / 8));
    let mut pieces = Vec::new();
    while let Some(end) = text.as_bytes().get(size..).and_then(|rest| memchr::memchr(line_end, rest)) {
        let (piece, rest) = text.split_at(size + end + 1);
        pieces.push(piece);
        text = rest;
    }
    pieces.push(text);
    pieces
}

/// The number of the line of `whole` on which `part`, a slice of it, starts.
pub fn line_of(whole: &str, part: &str) -> usize {
    let offset = part.as_ptr().addr() - whole.as_ptr().addr();
    1 + memchr::memchr_iter(line_end(whole), &whole.as_bytes()[..offset]).count()
}

pub fn at_line(fault: Fault, whole: &str, part: &str) -> Fault {
    fault.within(format!("line {}", line_of(whole, part)))
}

/// Feeds each line of `body` that is not blank to `parse`, trimmed, with one state for each piece of the text.
pub fn parse_each<S: Default + Send>(
    whole: &str,
    body: &str,
    parse: impl Fn(&mut S, &str) -> Result<()> + Sync,
) -> Result<Vec<S>> {
    let end = line_end(whole);
    parallel::map(pieces(body, end), |piece| {
        let mut state = S::default();
        let (ends, mut start) = (memchr::memchr_iter(end, piece.as_bytes()).chain([piece.len()]), 0);
        let lines = ends.map(|end| piece[std::mem::replace(&mut start, end + 1)..end].trim());
        for line in lines.filter(|line| !line.is_empty()) {
            parse(&mut state, line).map_err(|fault| at_line(fault, whole, line))?;
        }
        Ok(state)
    })
}

/// Text from a file, short and printable enough for a message.
pub fn quoted(text: &str) -> String {
    let shown: String = text.chars().take(40).map(|c| if c.is_control() { ' ' } else { c }).collect();
    format!("`{shown}{}`", if text.chars().count() > 40 { "..." } else { "" })
}

/// Also takes Fortran's `1.5D+02` and the typographic minus.
pub fn parse_number(text: &str) -> Option<f64> {
    let respelt = || text.replace(['d', 'D'], "e").replace('−', "-");
    // Without a sign in the exponent, `1D2` is more likely a code than a number.
    let is_unusual = || text.contains('−') || ["D+", "D-", "d+", "d-"].iter().any(|exponent| text.contains(exponent));
    fast_float2::parse(text).ok().or_else(|| is_unusual().then(|| fast_float2::parse(respelt()).ok())?)
}

pub fn number(text: &str) -> Result<f64> {
    parse_number(text).ok_or_else(|| fault!("{} is not a number", quoted(text)))
}

pub fn whole_number(text: &str) -> Result<usize> {
    let parsed = text.parse::<i64>().ok().and_then(|number| number.try_into().ok());
    parsed.ok_or_else(|| fault!("{} is not a whole number from 0 up", quoted(text)))
}
