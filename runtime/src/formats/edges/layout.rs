//! Finds out what an edge list leaves unsaid: its separator, its header, and whether it has weights.

use marlin_compiler::fault;

use super::Options;
use crate::Result;
use crate::formats::delimited::records::{Cells, Dialect, Separator};
use crate::formats::lines::{line_end, parse_number};
use crate::formats::matrix_market::Header;

/// How many lines are looked at.
pub const OPENING: usize = 50;
/// What a spreadsheet or R leaves where a label is missing.
pub const MISSING: [&str; 8] = ["NA", "N/A", "#N/A", "#REF!", "#VALUE!", "#NAME?", "null", "NULL"];

#[derive(Clone, Copy)]
pub struct Layout<'t> {
    pub dialect: Dialect<'t>,
    /// The text from the first edge on.
    pub body: &'t str,
    /// 2 for edges, and 1 for a list of vertices.
    pub labels: usize,
    /// Where the source, the target and the weight are, if they are not the first three.
    pub columns: Option<[usize; 3]>,
    pub has_weights: bool,
    /// Whether a line may go on after its labels although no weights are read.
    pub ignores_the_rest: bool,
    /// The format of the DIMACS challenges: `a` or `e` starts an edge, and any other letter a comment.
    pub is_dimacs: bool,
    pub matrix: Option<Matrix>,
}

/// What a Matrix Market or DIMACS header says.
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
        let line = if self.is_dimacs { line.strip_prefix(['a', 'e']).unwrap_or("") } else { line };
        if line.trim_start().starts_with(['#', '%']) && !MISSING.iter().any(|mark| line.starts_with(mark)) {
            cells.clear();
            return Ok(());
        }
        self.dialect.split(line, cells)?;
        if let Some(columns) = self.columns {
            *cells = columns.iter().map(|&column| cells.get(column).cloned().unwrap_or_default()).collect();
        }
        // A label may start with `#`, so a comment can come only after the labels.
        let comment = cells.iter().skip(self.labels).position(|cell| cell.starts_with(['#', '%']));
        cells.truncate(comment.map_or(cells.len(), |position| self.labels + position));
        cells.truncate(cells.iter().rposition(|cell| !cell.is_empty()).map_or(0, |last| last + 1));
        Ok(())
    }

    pub fn weight(&self, cell: &str) -> Option<f64> {
        // Except among semicolons, `1,234` might be a thousand.
        let is_decimal =
            |(_, decimals): (&str, &str)| self.dialect.separator == Separator::Text(";") || decimals.len() != 3;
        let has_decimal_comma = !cell.contains('.') && cell.split_once(',').is_some_and(is_decimal);
        parse_number(cell)
            .or_else(|| has_decimal_comma.then(|| parse_number(&cell.replace(',', ".")))?)
            .filter(|weight| !weight.is_nan())
    }

    pub fn lines(&self) -> impl Iterator<Item = (&'t str, Cells<'t>)> {
        let cells = |line: &'t str| {
            let mut cells = Vec::new();
            self.split(line, &mut cells).ok().map(|()| (line, cells))
        };
        self.body.split_inclusive(char::from(self.dialect.line_end)).map_while(cells).filter(|line| !line.1.is_empty())
    }

    /// Three edges with weights are too usual to doubt, unless all is 0 or 1.
    fn may_be_a_matrix(&self) -> bool {
        let width = self.lines().next().map_or(0, |line| line.1.len());
        let fits = |cell: &str| parse_number(cell).is_some_and(|number| width > 3 || number == 0.0 || number == 1.0);
        let is_row = |(_, cells): &(&str, Cells)| cells.len() == width && cells.iter().all(|cell| fits(cell));
        width >= 3 && self.lines().take(width).take_while(is_row).count() == width && self.lines().nth(width).is_none()
    }

    fn guessed(whole: &'t str, labels: usize, is_dimacs: bool, options: Options<'t>) -> Result<Layout<'t>> {
        if whole.bytes().take(1 << 16).any(|byte| byte == 0) {
            return Err(fault!("it is not UTF-8 text").help("save it as UTF-8; a packed file needs the ending `.gz`"));
        }
        let with = |separator| Layout {
            dialect: Dialect { separator, line_end: line_end(whole) },
            body: whole,
            labels,
            columns: None,
            has_weights: false,
            ignores_the_rest: options.weighted == Some(false) || labels == 1,
            is_dimacs,
            matrix: None,
        };
        let splits_most = |layout: &Layout| {
            let widths: Vec<usize> = layout.lines().take(OPENING).map(|line| line.1.len()).collect();
            2 * widths.iter().filter(|&&width| width > 1).count() >= widths.len().max(1)
        };
        // Whatever follows numbers between spaces, such as `0,5` or `{'a': 1, 'b': 2}`, has no say.
        let is_numeric = |layout: &Layout| {
            let lines: Vec<_> = layout.lines().take(OPENING).collect();
            !lines.is_empty()
                && lines
                    .iter()
                    .skip(usize::from(lines.len() > 1))
                    .all(|line| line.1.iter().take(labels).all(|cell| parse_number(cell).is_some()))
        };
        // Between single tabs, a cell may be empty.
        let has_single_tabs = |(number, (line, _)): (usize, (&str, Cells))| {
            !line.contains(' ')
                && line.contains('\t')
                && (number > 0 || !line.contains("\t\t") && !line.starts_with('\t'))
        };
        let spaces = with(Separator::Spaces);
        Ok(match options.separator {
            Some(" ") => spaces,
            Some(given) => with(Separator::Text(given)),
            None if spaces.lines().next().is_some()
                && spaces.lines().take(OPENING).enumerate().all(has_single_tabs) =>
            {
                with(Separator::Text("\t"))
            }
            None if is_numeric(&spaces) => spaces,
            // A name in a list of vertices may hold spaces.
            None => ["\t", ";", "|", ","]
                .map(|text| with(Separator::Text(text)))
                .into_iter()
                .find(splits_most)
                .unwrap_or(if labels == 1 { with(Separator::Text("\t")) } else { spaces }),
        })
    }
}

/// The sizes in a DIMACS file's line `p sp VERTICES EDGES`.
fn dimacs_problem(whole: &str) -> Option<Matrix> {
    let line =
        whole.lines().map(str::trim).find(|line| !line.is_empty() && line.split_whitespace().next() != Some("c"))?;
    let ["p", _, vertices, entries] = line.split_whitespace().collect::<Vec<_>>()[..] else { return None };
    Some(Matrix { vertices: vertices.parse().ok()?, entries: entries.parse().ok()?, mirror: None })
}

/// `is_alone` says that no other file adds edges or vertices.
pub fn of_edges<'t>(whole: &'t str, is_alone: bool, options: Options<'t>) -> Result<Layout<'t>> {
    if is_alone && whole.trim().is_empty() {
        return Err(fault!("it is empty"));
    }
    let problem = dimacs_problem(whole);
    let layout = Layout::guessed(whole, 2, problem.is_some(), options)?.after_header(
        whole,
        None,
        options.header.filter(|_| problem.is_none()),
    )?;
    let layout = Layout { matrix: problem.filter(|_| is_alone), ..layout };
    if options.weighted.is_none() && layout.may_be_a_matrix() {
        return Err(fault!("it has as many lines as columns, so it may hold a graph's matrix and not its edges")
            .help("for a matrix, write `graph(read(path))`; for edges, give `weighted = true` or `false`"));
    }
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
