//! Finds out what an edge list leaves unsaid: its separator, its header, and whether it has weights.

use marlin_compiler::fault;

use super::{Options, columns, header, networkx};
use crate::base::Result;
use crate::formats::arguments::Column;
use crate::formats::cells::notation::{Notation, Survey};
use crate::formats::cells::records::{Cell, Cells, Dialect, Separator, stated_separator};
use crate::formats::cells::{starts_comment, starts_like_a_tag};
use crate::formats::input::expect_text;
use crate::formats::lines::{line_end, parse_number, quoted};
use crate::formats::matrix_market::Header;

/// How many lines are looked at.
pub const OPENING: usize = 50;
pub const COMMENT_MARKS: [char; 2] = ['#', '%'];
pub const ABOUT_MARKS: &str =
    "save the weights with one decimal mark and no grouped thousands, or pass over them with `weighted = false`";

pub type Line<'t> = (&'t str, Cells<'t>);

#[derive(Clone, Copy, PartialEq)]
pub enum Weights {
    Listed,
    /// An edge that lists none weighs 1, as in NetworkX.
    OrOne,
    /// A line must end after its labels.
    Absent,
    PassedOver,
}

#[derive(Clone)]
pub struct Layout<'t> {
    pub dialect: Dialect<'t>,
    /// The text from the first edge on.
    pub body: &'t str,
    /// 2 for edges, and 1 for a list of vertices.
    pub labels: usize,
    /// Whether even `NA` and `#REF!` are labels.
    pub takes_any_label: bool,
    /// Where the labels and the weight are, if they are not the first cells.
    pub columns: Option<Vec<usize>>,
    pub weights: Weights,
    /// Of the weights, as its only column.
    pub notation: Notation,
    /// The weight's key, if the lines end in NetworkX's dicts.
    pub dict_key: Option<&'t str>,
    /// The format of the DIMACS challenges: `a` or `e` starts an edge, and any other letter a comment.
    pub is_dimacs: bool,
    pub matrix: Option<Matrix>,
    /// What a weight is multiplied by for the reverse edge, if the file lists only one of the two.
    pub mirror: Option<f64>,
}

/// What a Matrix Market or DIMACS header says.
#[derive(Clone, Copy)]
pub struct Matrix {
    pub vertices: usize,
    pub entries: usize,
}

impl<'t> Layout<'t> {
    /// `#101` may be a cell of a first column that holds no labels.
    pub fn is_comment(&self, line: &str) -> bool {
        let starts_with_other_column = || self.columns.as_ref().is_some_and(|columns| !columns.contains(&0));
        starts_comment(line, &COMMENT_MARKS) && !(starts_with_other_column() && starts_like_a_tag(line))
    }

    /// Whether a line of bare numbers holds the source, the target and any weight, in that order and as they stand.
    pub fn may_have_plain_lines(&self) -> bool {
        self.labels == 2
            && !self.is_dimacs
            && self.columns.is_none()
            && self.dict_key.is_none()
            && self.notation.is_plain()
    }

    /// Leaves no cells for a comment or a blank line.
    pub fn split(&self, line: &'t str, cells: &mut Cells<'t>) -> Result<()> {
        let line = line.trim_matches(|c: char| c == '\x1a' || c.is_whitespace() && c != '\t');
        let line = if self.is_dimacs { line.strip_prefix(['a', 'e']).unwrap_or("") } else { line };
        if self.is_comment(line.trim_start()) {
            cells.clear();
            return Ok(());
        }
        let (line, dict) = self.dict_key.and_then(|_| networkx::split_dict(line)).unwrap_or((line, ""));
        self.dialect.split(line, cells)?;
        let used = |cells: &Cells| cells.iter().rposition(|cell| !cell.is_empty()).map_or(0, |last| last + 1);
        if self.dict_key.is_some() && used(cells) > 2 {
            return Err(fault!("more than two labels stand before the attributes")
                .help("if labels hold spaces, save the edges with another delimiter"));
        }
        let is_blank = used(cells) == 0;
        if let Some(columns) = &self.columns {
            *cells = columns.iter().map(|&column| cells.get(column).cloned().unwrap_or_default()).collect();
        }
        // A label may start with `#`, so a comment can come only after the labels.
        let comment =
            cells.iter().skip(self.labels).position(|cell| !cell.is_quoted && starts_comment(cell, &COMMENT_MARKS));
        cells.truncate(comment.map_or(cells.len(), |position| self.labels + position));
        cells.truncate(used(cells).max(usize::from(!is_blank)));
        if let Some(weight) = self.dict_key.and_then(|key| networkx::attribute(dict, key)) {
            cells.resize(2, Cell::default());
            cells.push(Cell::bare(weight));
        }
        Ok(())
    }

    pub fn lines(&self) -> impl Iterator<Item = Line<'t>> {
        let cells = |line: &'t str| {
            let mut cells = Vec::new();
            self.split(line, &mut cells).ok().map(|()| (line, cells))
        };
        self.body.split_inclusive(char::from(self.dialect.line_end)).map_while(cells).filter(|line| !line.1.is_empty())
    }

    /// With the notation that the weights of up to `limit` lines show.
    pub fn surveyed(&self, whole: &str, limit: usize) -> Result<Layout<'t>> {
        let mut survey = Survey::new(1, self.dialect.separator);
        if matches!(self.weights, Weights::Listed | Weights::OrOne) {
            self.lines()
                .take(limit)
                .for_each(|(line, cells)| survey.see(0, cells.get(2).map_or("", |cell| cell), line));
        }
        Ok(Layout { notation: survey.notation(whole, None).map_err(|fault| fault.help(ABOUT_MARKS))?, ..self.clone() })
    }

    fn guessed(whole: &'t str, labels: usize, is_dimacs: bool, options: Options<'t>) -> Result<Layout<'t>> {
        expect_text(&whole[..whole.floor_char_boundary(1 << 16)])?;
        let line_end = line_end(whole);
        let (stated, body) = stated_separator(whole, line_end);
        let first = body
            .split(char::from(line_end))
            .map(str::trim)
            .find(|line| !line.is_empty() && !line.starts_with(COMMENT_MARKS));
        let key = if let Some(&[_, _, Column::Named(key)]) = options.columns { key } else { "weight" };
        let with = |separator| Layout {
            dialect: Dialect { separator, line_end },
            body,
            labels,
            takes_any_label: options.are_names,
            columns: None,
            weights: Weights::PassedOver,
            notation: Notation::plain(1),
            dict_key: first.and_then(networkx::split_dict).filter(|_| labels == 2).map(|_| key),
            is_dimacs,
            matrix: None,
            mirror: None,
        };
        let splits_most = |layout: &Layout| {
            // A dict's weight is no sign of a separator.
            let is_split = |cells: &Cells| cells.len() > 1 && (layout.dict_key.is_none() || !cells[1].is_empty());
            let lines: Vec<bool> = layout.lines().take(OPENING).map(|line| is_split(&line.1)).collect();
            2 * lines.iter().filter(|&&is_split| is_split).count() >= lines.len().max(1)
        };
        // Whatever follows numbers between spaces, such as `0,5`, has no say.
        let is_numeric = |lines: &[Line]| {
            let mut edges = lines.iter().skip(usize::from(lines.len() > 1));
            !lines.is_empty() && edges.all(|line| line.1.iter().take(labels).all(|cell| parse_number(cell).is_some()))
        };
        // Between single tabs, a cell may be empty, as the name of pandas' index is.
        let has_single_tabs = |lines: &[Line]| match lines {
            [(header, _), (row, _), ..] if header.starts_with('\t') && !row.starts_with('\t') => {
                header.matches('\t').count() == row.matches('\t').count()
            }
            [(first, _), ..] if !first.contains("\t\t") && !first.starts_with('\t') => {
                lines.iter().all(|(line, _)| !line.contains(' ') && line.contains('\t'))
            }
            _ => false,
        };
        let spaces = with(Separator::Spaces);
        let opening: Vec<Line> = spaces.lines().take(OPENING).collect();
        // A header's names may hold spaces where the numbers below it have tabs between them.
        let has_tabs_below_names = opening.len() > 1
            && opening[0].0.contains('\t')
            && !is_numeric(&opening[..1])
            && has_single_tabs(&opening[1..]);
        Ok(match options.separator.or(stated) {
            Some(given) => with(Separator::given(given)),
            None if has_single_tabs(&opening) || has_tabs_below_names => with(Separator::Text("\t")),
            None if is_numeric(&opening) => spaces,
            // A name in a list of vertices may hold spaces, but not beside the quotes of R's.
            None => ["\t", ";", "|", ","]
                .map(|text| with(Separator::Text(text)))
                .into_iter()
                .find(splits_most)
                .unwrap_or(if labels == 1 && !body.starts_with('"') { with(Separator::Text("\t")) } else { spaces }),
        })
    }
}

/// A DIMACS file's line `p sp VERTICES EDGES`, and those sizes.
fn dimacs_problem(whole: &str) -> Option<(&str, Matrix)> {
    let line =
        whole.lines().map(str::trim).find(|line| !line.is_empty() && line.split_whitespace().next() != Some("c"))?;
    let ["p", _, vertices, entries] = line.split_whitespace().collect::<Vec<_>>()[..] else { return None };
    Some((line, Matrix { vertices: vertices.parse().ok()?, entries: entries.parse().ok()? }))
}

/// `is_alone` says that no other file adds edges or vertices.
pub fn of_edges<'t>(whole: &'t str, is_alone: bool, options: Options<'t>) -> Result<Layout<'t>> {
    if is_alone && whole.trim().is_empty() {
        return Err(fault!("it is empty"));
    }
    if let Some((problem, matrix)) = dimacs_problem(whole) {
        return of_dimacs(whole, problem, is_alone.then_some(matrix), options);
    }
    let mut layout = Layout::guessed(whole, 2, false, options)?;
    let header = header::take(whole, &mut layout, None, options)?;
    columns::choose(&mut layout, header.as_ref(), options)?;
    Ok(layout)
}

fn of_dimacs<'t>(whole: &'t str, problem: &str, matrix: Option<Matrix>, options: Options<'t>) -> Result<Layout<'t>> {
    let mut layout = Layout { matrix, ..Layout::guessed(whole, 2, true, options)? };
    let Some((line, cells)) = layout.lines().next() else { return Ok(layout) };
    if cells.len() > 3 && options.columns.is_none() && options.weighted != Some(false) {
        return Err(fault!(
            "the arcs of the problem {} have several numbers, of which any may be the weight",
            quoted(problem)
        )
        .help("pick one, as in `columns = (0, 1, 3)` for the capacity, or none with `weighted = false`"));
    }
    // `a` is for an arc, and `e` for an edge, which has no direction.
    layout.mirror = line.trim_start().starts_with('e').then_some(1.0);
    columns::choose(
        &mut layout,
        None,
        Options { weighted: options.weighted.or(options.columns.is_none().then_some(cells.len() > 2)), ..options },
    )?;
    Ok(layout)
}

/// The first cell of each line is a label.
pub fn of_vertices<'t>(whole: &'t str, edges: &str, options: Options<'t>) -> Result<Layout<'t>> {
    let options = Options { header: None, columns: None, ..options };
    let mut layout = Layout::guessed(whole, 1, false, options)?;
    let header = header::take(whole, &mut layout, Some(edges), options)?;
    layout.columns = header.and_then(|header| columns::of_vertices(&layout, &header));
    Ok(layout)
}

pub fn of_matrix_market<'t>(header: &Header<'t>, options: Options<'t>) -> Result<Layout<'t>> {
    let Header { rows, cols, entries, has_values, mirror, body } = *header;
    let entries = entries.ok_or_else(|| fault!("it holds a dense array").help("write `graph(read(path))`"))?;
    if rows != cols {
        return Err(fault!("a graph's matrix must be square, but this is {rows}×{cols}"));
    }
    if options.columns.is_some() {
        return Err(fault!("`columns` is not for Matrix Market files"));
    }
    let layout = Layout::guessed(body, 2, false, Options { separator: Some(" "), ..options })?;
    let weights = match options.weighted {
        Some(false) => Weights::PassedOver,
        None if !has_values => Weights::Absent,
        _ => Weights::Listed,
    };
    Ok(Layout { weights, matrix: Some(Matrix { vertices: rows, entries }), mirror, ..layout })
}
