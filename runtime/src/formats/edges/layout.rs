//! Finds out what an edge list leaves unsaid: its separator, its header, and whether it has weights.

use marlin_compiler::fault;

use super::Options;
use super::parse::whole_number;
use crate::Result;
use crate::formats::delimited::records::{Cells, Dialect, Separator};
use crate::formats::lines::{at_line, line_end, parse_number, quoted};
use crate::formats::matrix_market::Header;

/// How many lines are looked at.
const OPENING: usize = 50;
/// What headers call the first column.
const USUAL_NAMES: [&str; 10] =
    ["source", "src", "from", "origin", "node1", "fromnodeid", "id", "vertex", "node", "label"];

#[derive(Clone, Copy)]
pub struct Layout<'t> {
    pub dialect: Dialect<'t>,
    /// The text from the first edge on.
    pub body: &'t str,
    /// 2 for edges, and 1 for a list of vertices.
    pub labels: usize,
    pub has_weights: bool,
    /// Whether a line may go on after its labels although no weights are read.
    pub ignores_the_rest: bool,
    /// The format of the DIMACS challenges: `a` starts an edge, and any other letter a comment.
    pub is_dimacs: bool,
    pub matrix: Option<Matrix>,
}

/// What a Matrix Market header says.
#[derive(Clone, Copy)]
pub struct Matrix {
    pub vertices: usize,
    pub entries: usize,
    pub mirror: Option<f64>,
}

impl<'t> Layout<'t> {
    /// Leaves no cells for a comment or a blank line.
    pub fn split(&self, line: &'t str, cells: &mut Cells<'t>) -> Result<()> {
        let line = line.trim_matches(|c: char| c == '\x1a' || c.is_whitespace() && c != '\t');
        let line = if self.is_dimacs { line.strip_prefix('a').unwrap_or("") } else { line };
        if line.trim_start().starts_with(['#', '%']) {
            cells.clear();
            return Ok(());
        }
        self.dialect.split(line, cells)?;
        // A label may start with `#`, so a comment can come only after the labels.
        let comment = cells.iter().skip(self.labels).position(|cell| cell.starts_with(['#', '%']));
        cells.truncate(comment.map_or(cells.len(), |position| self.labels + position));
        cells.truncate(cells.iter().rposition(|cell| !cell.is_empty()).map_or(0, |last| last + 1));
        Ok(())
    }

    pub fn weight(&self, cell: &str) -> Option<f64> {
        let has_decimal_comma = self.dialect.separator == Separator::Text(";") && !cell.contains('.');
        parse_number(cell)
            .or_else(|| has_decimal_comma.then(|| parse_number(&cell.replace(',', ".")))?)
            .filter(|weight| !weight.is_nan())
    }

    fn lines(&self) -> impl Iterator<Item = (&'t str, Cells<'t>)> {
        let cells = |line: &'t str| {
            let mut cells = Vec::new();
            self.split(line, &mut cells).ok().map(|()| (line, cells))
        };
        self.body.split_inclusive(char::from(self.dialect.line_end)).map_while(cells).filter(|line| !line.1.is_empty())
    }

    fn guessed(whole: &'t str, labels: usize, is_dimacs: bool, options: Options<'t>) -> Result<Layout<'t>> {
        if whole.bytes().take(1 << 16).any(|byte| byte == 0) {
            return Err(fault!("it is not UTF-8 text").help("save it as UTF-8; a packed file needs the ending `.gz`"));
        }
        let with = |separator| Layout {
            dialect: Dialect { separator, line_end: line_end(whole) },
            body: whole,
            labels,
            has_weights: false,
            ignores_the_rest: options.weighted == Some(false) || labels == 1,
            is_dimacs,
            matrix: None,
        };
        let splits_most = |layout: &Layout| {
            let widths: Vec<usize> = layout.lines().take(OPENING).map(|line| line.1.len()).collect();
            2 * widths.iter().filter(|&&width| width > 1).count() >= widths.len().max(1)
        };
        let is_numeric = |layout: &Layout| {
            let mut lines = layout.lines().take(OPENING).skip(1).peekable();
            lines.peek().is_some() && lines.all(|line| line.1.iter().all(|cell| parse_number(cell).is_some()))
        };
        let spaces = with(Separator::Spaces);
        Ok(match options.separator {
            Some(" ") => spaces,
            Some(given) => with(Separator::Text(given)),
            None if is_numeric(&spaces) => spaces,
            // A name in a list of vertices may hold spaces.
            None => ["\t", ";", "|", ","]
                .map(|text| with(Separator::Text(text)))
                .into_iter()
                .find(splits_most)
                .unwrap_or(if labels == 1 { with(Separator::Text("\t")) } else { spaces }),
        })
    }

    /// `other` is the text in which a label of the first line would come again.
    fn after_header(self, whole: &'t str, other: Option<&str>, given: Option<bool>) -> Result<Layout<'t>> {
        let opening: Vec<_> = self.lines().take(OPENING).collect();
        let Some(((line, first), later)) = opening.split_first() else { return Ok(self) };
        let rest = &whole[line.as_ptr().addr() - whole.as_ptr().addr() + line.len()..];
        let names = || first.iter().take(self.labels);
        let is_text_above_numbers = |col: usize| {
            let mut below = later.iter().filter_map(|line| line.1.get(col)).peekable();
            first.get(col).is_some_and(|cell| self.weight(cell).is_none())
                && below.peek().is_some()
                && below.all(|cell| self.weight(cell).is_some())
        };
        let comes_again = |name: &str| {
            let text = other.unwrap_or(rest);
            let is_edge = |c: Option<char>| c.is_none_or(|c| c.is_whitespace() || ",;|\"".contains(c));
            text.match_indices(name).any(|(at, _)| {
                is_edge(text[..at].chars().next_back()) && is_edge(text[at + name.len()..].chars().next())
            })
        };
        let is_header = match given {
            Some(given) => given,
            None if names().any(|name| whole_number(name).is_some()) => false,
            None if (0..self.labels).all(is_text_above_numbers) || self.labels == 2 && is_text_above_numbers(2) => true,
            None if self.labels == 2 && first.get(2).is_some_and(|cell| self.weight(cell).is_some()) => false,
            None if USUAL_NAMES.contains(&&*first[0].to_lowercase().replace([' ', '_'], ""))
                && (other.is_some() || !comes_again(&first[0])) =>
            {
                true
            }
            None if names().any(|name| comes_again(name)) || other.is_some() || later.is_empty() => false,
            None => {
                let fault = fault!("{} may be a header or an edge", quoted(line.trim()))
                    .help("say which with `header = true` or `false`");
                return Err(at_line(fault, whole, line));
            }
        };
        Ok(if is_header { Layout { body: rest, ..self } } else { self })
    }
}

pub fn of_edges<'t>(whole: &'t str, is_dimacs: bool, options: Options<'t>) -> Result<Layout<'t>> {
    let layout = Layout::guessed(whole, 2, is_dimacs, options)?.after_header(whole, None, options.header)?;
    let has_third = layout.lines().next().is_some_and(|line| line.1.len() > 2);
    Ok(Layout { has_weights: options.weighted.unwrap_or(has_third), ..layout })
}

/// The first cell of each line is a label.
pub fn of_vertices<'t>(whole: &'t str, edges: &str, options: Options<'t>) -> Result<Layout<'t>> {
    Layout::guessed(whole, 1, false, options)?.after_header(whole, Some(edges), None)
}

pub fn of_matrix_market<'t>(header: &Header<'t>, options: Options<'t>) -> Result<Layout<'t>> {
    let Header { rows, cols, entries, has_values, mirror, body } = *header;
    let entries = entries.ok_or_else(|| fault!("it holds a dense array").help("write `graph(read(path))`"))?;
    if rows != cols {
        return Err(fault!("a graph's matrix must be square, but this is {rows}×{cols}"));
    }
    let layout = Layout::guessed(body, 2, false, Options { separator: Some(" "), ..options })?;
    Ok(Layout {
        has_weights: options.weighted.unwrap_or(has_values),
        matrix: Some(Matrix { vertices: rows, entries, mirror }),
        ..layout
    })
}
