//! Reads the lines of edge lists on all threads.

use marlin_compiler::fault;

use super::layout::{ABOUT_MARKS, Layout, Weights};
use super::{Source, in_file};
use crate::base::{Result, parallel};
use crate::formats::cells::numbers::{Reading, reading};
use crate::formats::cells::records::{Cell, Cells, Separator};
use crate::formats::cells::{is_missing_text, is_spreadsheet_error};
use crate::formats::lines::{self, at_line, parse_number, quoted};
use crate::graph::Edges;
use crate::memory::Array;

/// A run of lines. Its labels are first as a [`Label`] gives them, and in the end the numbers of vertices.
#[derive(Default)]
pub struct Piece {
    /// Two for each edge.
    pub ends: Array<i64>,
    /// Empty if the file has none.
    pub weights: Array<f64>,
    /// From a list of vertices.
    pub loners: Array<i64>,
    /// What a weight is multiplied by for the reverse edge, if the file lists only one of the two.
    pub mirror: Option<f64>,
}

pub enum Label {
    Number(i64),
    /// Ends this attempt: the labels must be read another way.
    Other,
}

/// Also takes `3.0` and `3e+00`, as NumPy and pandas write whole numbers, as far as a Float is exact.
pub fn whole_number(text: &str) -> Option<i128> {
    let is_written_as_float = || text.contains('.') || text.contains("e+") || text.contains("E+");
    let of_float =
        || parse_number(text).filter(|number| is_written_as_float() && number.fract() == 0.0 && number.abs() <= 9e15);
    text.parse().ok().or_else(|| Some(of_float()? as i128))
}

/// `None` if a label was [`Label::Other`]. With `are_numbers`, plain digits need no call of `label`.
pub fn pieces<S: Default + Send>(
    sources: &[Source],
    are_numbers: bool,
    label: impl Fn(&mut S, &str) -> Result<Label> + Sync,
) -> Result<Option<Vec<(Piece, S)>>> {
    let mut all = Vec::new();
    for &Source { path, whole, ref layout } in sources {
        let line_end = layout.dialect.line_end;
        let may_be_plain = are_numbers && layout.may_have_plain_lines();
        let read = |mut text: &str| {
            let (mut piece, mut state, mut cells) =
                (Piece { mirror: layout.mirror, ..Piece::default() }, S::default(), Vec::new());
            while !text.is_empty() {
                if may_be_plain && let Some((ends, weight, length)) = plain_line(text.as_bytes(), layout) {
                    piece.ends.extend(&ends)?;
                    weight.map_or(Ok(()), |weight| piece.weights.push(weight))?;
                    text = &text[length..];
                    continue;
                }
                let (line, rest) = text.split_once(char::from(line_end)).unwrap_or((text, ""));
                let taken = layout
                    .split(line, &mut cells)
                    .and_then(|()| take(&cells, layout, &mut piece, |text| label(&mut state, text)));
                if !taken.map_err(|fault| at_line(fault, whole, line))? {
                    return Ok(None);
                }
                text = rest;
            }
            Ok(Some((piece, state)))
        };
        all.extend(in_file(path, || parallel::map(lines::pieces(layout.body, line_end), read))?);
    }
    Ok(all.into_iter().collect())
}

fn refuse_doubtful_label(cell: &Cell, layout: &Layout) -> Result<()> {
    let may_be_grouped = || cell.contains('.') && reading(cell) == Reading::Ambiguous('.');
    let doubt = match layout.dialect.separator {
        _ if layout.takes_any_label => return Ok(()),
        _ if is_missing_text(cell, true) || is_spreadsheet_error(cell) => "stands for a missing value",
        Separator::Text(";") if may_be_grouped() => "has a point that may stand for decimals or for thousands",
        _ => return Ok(()),
    };
    Err(fault!("the label {} {doubt}", quoted(cell))
        .help("mend the line, or take every label as it stands with `labels = \"text\"`"))
}

/// Gives false for [`Label::Other`].
fn take(
    cells: &Cells,
    layout: &Layout,
    piece: &mut Piece,
    mut label: impl FnMut(&str) -> Result<Label>,
) -> Result<bool> {
    if cells.is_empty() {
        return Ok(true);
    }
    if cells.len() < layout.labels || cells[..layout.labels].iter().any(|cell| cell.is_empty()) {
        return Err(fault!("an edge needs a source and a target")
            .help("mend the line; if both are there, `separator =` says what stands between them"));
    }
    for cell in &cells[..layout.labels] {
        refuse_doubtful_label(cell, layout)?;
        match (label(cell)?, layout.matrix) {
            (Label::Number(number), None) => [&mut piece.loners, &mut piece.ends][layout.labels - 1].push(number)?,
            (Label::Number(number), Some(matrix)) if (1..=matrix.vertices as i64).contains(&number) => {
                piece.ends.push(number)?
            }
            (_, Some(matrix)) => return Err(fault!("{} is not a number from 1 to {}", quoted(cell), matrix.vertices)),
            (Label::Other, None) => return Ok(false),
        }
    }
    let ignoring =
        "mend the line; if the graph has no weights, `weighted = false` passes over all but each line's two labels";
    let weight = |cell: &str| {
        layout.notation.number(0, cell).filter(|weight| !weight.is_nan()).ok_or_else(|| {
            let subject = format!("the weight {}", quoted(cell));
            let conflict = layout.notation.conflict(0, cell, &subject, ABOUT_MARKS);
            conflict
                .filter(|_| !parse_number(cell).is_some_and(f64::is_nan))
                .unwrap_or_else(|| fault!("{subject} is not a number").help(ignoring))
        })
    };
    match (cells.get(2), layout.weights) {
        (Some(cell), Weights::Listed | Weights::OrOne) => piece.weights.push(weight(cell)?)?,
        (None, Weights::OrOne) => piece.weights.push(1.0)?,
        (None, Weights::Listed) => return Err(fault!("this edge has no weight").help(ignoring)),
        (Some(_), Weights::Absent) => {
            return Err(fault!("this edge has a third column, but the first has none").help(ignoring));
        }
        _ => {}
    }
    Ok(true)
}

/// Reads a line of plain digits, perhaps a weight, and what is passed over, and gives its length too.
/// Any other takes the long way.
#[inline]
fn plain_line(bytes: &[u8], layout: &Layout) -> Option<([i64; 2], Option<f64>, usize)> {
    let is_separator = |at: usize| match layout.dialect.separator {
        Separator::Spaces => matches!(bytes.get(at), Some(b' ' | b'\t')),
        Separator::Text(text) => text.len() == 1 && bytes.get(at) == text.as_bytes().first(),
    };
    let number = |start: usize| {
        let digits = bytes.get(start..)?.iter().take(18).take_while(|byte| byte.is_ascii_digit());
        let (value, end) =
            digits.fold((0, start), |(value, end), digit| (10 * value + i64::from(digit - b'0'), end + 1));
        let is_inside = layout.matrix.is_none_or(|matrix| (1..=matrix.vertices as i64).contains(&value));
        (end > start && is_inside).then_some((value, end))
    };
    let (source, at) = number(0).filter(|&(_, end)| is_separator(end))?;
    let (target, mut at) = number(at + 1)?;
    let mut weight = None;
    if layout.weights == Weights::Listed {
        let (value, length) = fast_float2::parse_partial::<f64, _>(bytes.get(at + 1..)?)
            .ok()
            .filter(|found| is_separator(at) && !found.0.is_nan())?;
        (weight, at) = (Some(value), at + 1 + length);
    }
    match bytes[at..] {
        [b'\n', ..] => Some(([source, target], weight, at + 1)),
        [b'\r', b'\n', ..] => Some(([source, target], weight, at + 2)),
        _ if is_separator(at) && layout.weights != Weights::Absent => {
            Some(([source, target], weight, at + unquoted_rest(&bytes[at..], layout.dialect.line_end)?))
        }
        _ => None,
    }
}

/// The length of the rest of a line, unless a quote in it might hide its end.
#[inline(never)]
fn unquoted_rest(bytes: &[u8], line_end: u8) -> Option<usize> {
    memchr::memchr2(line_end, b'"', bytes).filter(|&end| bytes[end] == line_end).map(|end| end + 1)
}

/// Pieces whose ends are the numbers of vertices.
pub struct Numbered {
    pub pieces: Vec<Piece>,
}

impl Numbered {
    /// How many lines had an edge.
    pub fn listed(&self) -> usize {
        self.pieces.iter().map(|piece| piece.ends.len() / 2).sum()
    }
}

impl Edges for Numbered {
    fn is_weighted(&self) -> bool {
        self.pieces.iter().any(|piece| !piece.weights.is_empty())
    }

    fn pieces(&self) -> usize {
        self.pieces.len()
    }

    fn for_each(&self, piece: usize, mut visit: impl FnMut(u32, u32, f64)) {
        let Piece { ends, weights, mirror, .. } = &self.pieces[piece];
        for (edge, ends) in ends.chunks_exact(2).enumerate() {
            let (source, target, weight) = (ends[0] as u32, ends[1] as u32, weights.get(edge).copied().unwrap_or(1.0));
            visit(source, target, weight);
            if let Some(sign) = mirror.filter(|_| source != target) {
                visit(target, source, sign * weight);
            }
        }
    }
}
