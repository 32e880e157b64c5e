//! Numbers the vertices from 0, in ascending order of their labels.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use marlin_compiler::fault;
use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::Source;
use super::columns::named_ends;
use super::layout::Matrix;
use super::parse::{self, Label, Piece, whole_number};
use crate::base::{Result, parallel};
use crate::formats::cells::records::unguarded;
use crate::formats::cells::{is_missing, starts_like_a_tag};
use crate::formats::lines::{at_line, parse_number, quoted};
use crate::formats::table::Dictionary;
use crate::graph::Labels;
use crate::memory::Array;

/// The pieces with the numbers of vertices, the labels, and how many of those there are.
pub type Numbering = (Vec<Piece>, Labels, usize);

fn labels_in(piece: &Piece) -> impl Iterator<Item = i64> {
    piece.ends.iter().chain(piece.loners.iter()).copied()
}

fn renumber(pieces: &mut [Piece], number: impl Fn(usize, i64) -> usize + Sync) {
    pieces
        .par_iter_mut()
        .enumerate()
        .for_each(|(piece, own)| own.ends.iter_mut().for_each(|end| *end = number(piece, *end) as i64));
}

pub fn of_matrix(mut pieces: Vec<Piece>, matrix: Matrix) -> Numbering {
    renumber(&mut pieces, |_, label| label as usize - 1);
    (pieces, Labels::CountedFrom(1), matrix.vertices)
}

pub fn of_numbers(mut pieces: Vec<Piece>) -> Result<Numbering> {
    let wider = |(low, high): (i64, i64), (a, b): (i64, i64)| (low.min(a), high.max(b));
    let none = (i64::MAX, i64::MIN);
    let (low, high) = pieces
        .par_iter()
        .map(|piece| labels_in(piece).map(|label| (label, label)).fold(none, wider))
        .reduce(|| none, wider);
    let listed: usize = pieces.iter().map(|piece| piece.ends.len() + piece.loners.len()).sum();
    let numbers = if listed > 0 && high.abs_diff(low) / 64 <= listed as u64 {
        by_bitmap(&mut pieces, low, high.abs_diff(low) as usize)?
    } else {
        by_sorting(&mut pieces)?
    };
    let count = numbers.len();
    Ok((pieces, labels_of_numbers(numbers), count))
}

/// They must be ascending and distinct.
pub fn labels_of_numbers(numbers: Array<i64>) -> Labels {
    match *numbers {
        [low, .., high] if high.abs_diff(low) == numbers.len() as u64 - 1 => Labels::CountedFrom(low),
        _ => Labels::Numbers(numbers),
    }
}

/// A label's number is how many bits are set before its own.
fn by_bitmap(pieces: &mut [Piece], low: i64, span: usize) -> Result<Array<i64>> {
    let place = |label: i64| (label.abs_diff(low) as usize / 64, label.abs_diff(low) % 64);
    let seen: Vec<AtomicU64> = (0..=span / 64).map(|_| AtomicU64::new(0)).collect();
    pieces.par_iter().for_each(|piece| {
        for (word, bit) in labels_in(piece).map(place).filter(|&(word, bit)| seen[word].load(Relaxed) >> bit & 1 == 0) {
            seen[word].fetch_or(1 << bit, Relaxed);
        }
    });
    let mut total = 0;
    let counted = |bits: u64| {
        total += u64::from(bits.count_ones());
        [bits, total - u64::from(bits.count_ones())]
    };
    let words = Array::collect(seen.len(), seen.into_iter().map(AtomicU64::into_inner).map(counted))?;
    renumber(pieces, |_, label| {
        let (word, bit) = place(label);
        words[word][1] as usize + (words[word][0] & ((1 << bit) - 1)).count_ones() as usize
    });
    let of_word = |(word, &[bits, _]): (usize, &[u64; 2])| {
        (0..if bits == 0 { 0 } else { 64 })
            .filter(move |bit| bits >> bit & 1 == 1)
            .map(move |bit| low + 64 * word as i64 + bit)
    };
    Array::collect(total as usize, words.iter().enumerate().flat_map(of_word))
}

fn by_sorting(pieces: &mut [Piece]) -> Result<Array<i64>> {
    let distinct = |mut labels: Array<i64>| {
        labels.par_sort_unstable();
        labels.dedup();
        // A copy, since most of the room is now spare.
        Array::copy_of(&labels)
    };
    let own = |piece: &Piece| distinct(Array::collect(piece.ends.len() + piece.loners.len(), labels_in(piece))?);
    let mut all = Array::default();
    parallel::map(pieces.iter().collect(), own)?.iter().try_for_each(|own| all.extend(own))?;
    let numbers = distinct(all)?;
    let positions: FxHashMap<i64, u32> = numbers.iter().copied().zip(0..).collect();
    renumber(pieces, |_, label| positions[&label] as usize);
    Ok(numbers)
}

/// Unless they `are_names`, a few odd labels among whole numbers are taken for damage.
pub fn of_text(sources: &[Source], are_names: bool) -> Result<Numbering> {
    let code = |known: &mut Dictionary, text: &str| Ok(Label::Number(known.code(unguarded(text))? as i64));
    let (mut pieces, dictionaries): (Vec<Piece>, Vec<Dictionary>) =
        parse::pieces(sources, false, code)?.into_iter().flatten().unzip();
    let mut names: Vec<&str> = dictionaries.iter().flat_map(|known| &known.names).map(String::as_str).collect();
    names.par_sort_unstable();
    names.dedup();
    let (has_words, is_damaged) = judge(&names, are_names);
    if is_damaged {
        let refuse = |_: &mut (), text: &str| {
            let fault = || {
                fault!("the label {} is not a whole number", quoted(text))
                    .help("mend the line, or read all labels as names with `labels = \"text\"`")
            };
            whole_number(text).map(|_| Label::Number(0)).ok_or_else(fault)
        };
        parse::pieces(sources, true, refuse)?;
    }
    for mark in ['#', '%'] {
        let starts_a_label = names.iter().any(|name| name.starts_with(mark));
        if starts_a_label || has_words {
            sources.iter().try_for_each(|source| refuse_labels_as_comments(source, mark, starts_a_label))?;
        }
    }
    let (labels, count) = labels_of_text(&names, has_words);
    let find = |name: &String| number_of(name, &labels);
    let numbers: Vec<Vec<usize>> =
        dictionaries.par_iter().map(|known| known.names.iter().map(find).collect()).collect();
    renumber(&mut pieces, |piece, code| numbers[piece][code as usize]);
    Ok((pieces, labels, count))
}

/// Whether these distinct labels are names rather than long numbers, and whether they look like numbers with some damage.
pub fn judge(names: &[&str], are_names: bool) -> (bool, bool) {
    let odd: Vec<&str> = names.iter().copied().filter(|name| !are_names && whole_number(name).is_none()).collect();
    let is_placeholder = |name: &str| {
        let upper = name.to_uppercase();
        is_missing(&upper) || matches!(&*upper, "NONE" | "UNKNOWN") || !name.contains(char::is_alphanumeric)
    };
    let is_damage = |name: &&str| {
        parse_number(name).is_some()
            || is_missing(name)
            || 2 * odd.len() < names.len() && (name.starts_with(char::is_numeric) || is_placeholder(name))
    };
    (are_names || !odd.is_empty(), !odd.is_empty() && (100 * odd.len() < names.len() || odd.iter().all(is_damage)))
}

/// From ascending, distinct texts. Also gives how many there are.
pub fn labels_of_text(names: &[&str], has_words: bool) -> (Labels, usize) {
    if has_words {
        return (Labels::Names(names.iter().map(|&name| name.into()).collect()), names.len());
    }
    let mut numbers: Vec<i128> = names.iter().filter_map(|name| whole_number(name)).collect();
    numbers.par_sort_unstable();
    numbers.dedup();
    let count = numbers.len();
    (Labels::Huge(numbers), count)
}

pub fn number_of(text: &str, labels: &Labels) -> usize {
    labels.find(text).or_else(|| labels.find(&whole_number(text)?.to_string())).unwrap_or(0)
}

/// Among names, a line such as `#rust,ann` may be an edge: if other labels start so, or if it has an edge's form.
pub fn refuse_labels_as_comments(
    &Source { path, whole, ref layout }: &Source,
    mark: char,
    starts_a_label: bool,
) -> Result<()> {
    let width = layout.lines().next().map_or(layout.labels, |line| line.1.len());
    let has_the_form = |line: &str| {
        let mut cells = Vec::new();
        layout.dialect.split(line.trim()[1..].trim_end(), &mut cells).is_ok()
            && cells.len() == width
            && named_ends(&cells).is_none()
    };
    let line_end = layout.dialect.line_end;
    let line_at = |at: usize| {
        let before = layout.body[..at].trim_end_matches([' ', '\t']);
        let starts_line = before.as_bytes().last().is_none_or(|&byte| byte == line_end);
        starts_line.then(|| layout.body[at..].split(char::from(line_end)).next())?
    };
    let mut lines = layout.body.match_indices(mark).filter_map(|(at, _)| line_at(at));
    let Some(line) = lines.find(|line| {
        layout.is_comment(line)
            && starts_like_a_tag(line)
            && (starts_a_label || layout.labels == 2 && has_the_form(line))
    }) else {
        return Ok(());
    };
    let fault = fault!("{} may be a comment or an edge", quoted(line.trim()))
        .help(format!("put the label in quotes, or a space after a comment's `{mark}`"));
    super::in_file(path, || Err(at_line(fault, whole, line)))
}
