//! Finds an edge list's header.

use marlin_compiler::fault;

use super::Options;
use super::columns::{named_ends, names_vertices};
use super::layout::{Layout, Line, OPENING};
use super::parse::whole_number;
use crate::base::Result;
use crate::formats::arguments::Column;
use crate::formats::cells::headings::{Verdict, by_corner, lacks_cell_for_row_names, may_number_columns};
use crate::formats::cells::records::{Cell, Cells};
use crate::formats::cells::{is_missing, is_number, is_spreadsheet_error, is_text};
use crate::formats::lines::{at_line, quoted};

/// A title has fewer lines than this.
const TITLE: usize = 5;

/// The first lines of a file, and what is known of them.
struct Opening<'a, 't> {
    whole: &'t str,
    layout: &'a Layout<'t>,
    lines: Vec<Line<'t>>,
    options: Options<'a>,
    /// For a list of vertices, the text of the edges.
    edges: Option<&'a str>,
}

/// Moves the layout's body below the header, if there is one, and gives a name for each column.
pub fn take<'t>(
    whole: &'t str,
    layout: &mut Layout<'t>,
    edges: Option<&str>,
    options: Options,
) -> Result<Option<Cells<'t>>> {
    let opening = Opening { whole, layout, lines: layout.lines().take(OPENING).collect(), options, edges };
    if opening.lines.is_empty() || options.header == Some(false) {
        return Ok(None);
    }
    if let Some(names) = opening.commented() {
        return Ok(Some(names));
    }
    let has_row_names = lacks_cell_for_row_names(&opening.lines[0].1, &opening.below(0));
    let position = match opening.below_a_title() {
        Some(position) => position,
        None if has_row_names || options.header.map_or_else(|| opening.starts_with_header(), Ok)? => 0,
        None => return Ok(None),
    };
    let (body, mut names) = (opening.after(position), opening.lines[position].1.clone());
    if has_row_names {
        names.insert(0, Cell::default());
    }
    layout.body = body;
    Ok(Some(names))
}

impl<'t> Opening<'_, 't> {
    fn after(&self, position: usize) -> &'t str {
        let line = self.lines[position].0;
        &self.whole[line.as_ptr().addr() - self.whole.as_ptr().addr() + line.len()..]
    }

    fn below(&self, position: usize) -> Vec<&[Cell<'t>]> {
        self.lines[position + 1..].iter().map(|line| &line.1[..]).collect()
    }

    /// The names in `columns`, but for the key of a dict.
    fn wanted_names(&self) -> Vec<&str> {
        let columns =
            self.options.columns.unwrap_or_default().iter().take(if self.layout.dict_key.is_some() { 2 } else { 3 });
        columns.filter_map(|column| if let Column::Named(name) = *column { Some(name) } else { None }).collect()
    }

    fn has_wanted_names(&self, cells: &Cells) -> bool {
        let wanted = self.wanted_names();
        !wanted.is_empty() && wanted.iter().all(|name| cells.iter().any(|cell| &**cell == *name))
    }

    /// The columns of the ends, if a line of nothing but names says which they are.
    fn ends_in(&self, position: usize) -> Option<[usize; 2]> {
        let cells = &self.lines[position].1;
        named_ends(cells).filter(|_| self.layout.labels == 2 && !cells.iter().any(|cell| is_number(cell)))
    }

    /// NumPy's `savetxt` and SNAP write the header as the last comment above the edges.
    fn commented(&self) -> Option<Cells<'t>> {
        let (line, first) = &self.lines[0];
        let above = self.whole[..line.as_ptr().addr() - self.whole.as_ptr().addr()].trim_end();
        let (comment, mut names) = (above.rsplit(['\n', '\r']).next()?.strip_prefix(['#', '%'])?, Vec::new());
        self.layout.dialect.split(comment.trim(), &mut names).ok()?;
        let is_telling = self.has_wanted_names(&names) || named_ends(&names).is_some();
        let is_above_edges = self.ends_in(0).is_none()
            && !self.has_wanted_names(first)
            && first.iter().take(2).any(|cell| is_number(cell));
        (self.layout.labels == 2 && names.len() == first.len() && is_telling && is_above_edges).then_some(names)
    }

    /// Whether a cell of a line comes again as a label, which a column's name would not.
    fn comes_again(&self, position: usize, col: usize) -> bool {
        let (name, text) = (&*self.lines[position].1[col], self.edges.unwrap_or(self.after(position)));
        let is_edge = |c: Option<char>| c.is_none_or(|c| c.is_whitespace() || ",;|\"".contains(c));
        let is_cell =
            |at: usize| is_edge(text[..at].chars().next_back()) && is_edge(text[at + name.len()..].chars().next());
        !name.is_empty() && text.match_indices(name).any(|(at, _)| is_cell(at))
    }

    fn is_text_above_numbers(&self, position: usize, col: usize) -> bool {
        let below = self.below(position);
        let mut below = below.iter().filter_map(|cells| cells.get(col)).filter(|cell| !is_missing(cell)).peekable();
        self.lines[position].1.get(col).is_some_and(|cell| is_text(cell) && !is_spreadsheet_error(cell))
            && below.peek().is_some()
            && below.all(|cell| is_number(cell))
    }

    /// Where a header stands that names both ends, if what is above it cannot be edges.
    fn below_a_title(&self) -> Option<usize> {
        let candidates = || 0..self.lines.len().min(TITLE);
        if !self.wanted_names().is_empty() {
            return Some(candidates().find(|&position| self.has_wanted_names(&self.lines[position].1)).unwrap_or(0));
        }
        let (position, ends) = candidates().find_map(|position| Some((position, self.ends_in(position)?)))?;
        let are_numbers = ends.iter().all(|&col| self.is_text_above_numbers(position, col));
        let may_be_an_edge = |(_, cells): &Line| match are_numbers {
            true => ends.iter().all(|&col| cells.get(col).is_some_and(|cell| is_number(cell))),
            false => cells.len() == self.lines[position].1.len() && self.options.header.is_none(),
        };
        let is_above_edges = || are_numbers || !ends.iter().any(|&col| self.comes_again(position, col));
        (!self.lines[..position].iter().any(may_be_an_edge) && is_above_edges()).then_some(position)
    }

    fn starts_with_header(&self) -> Result<bool> {
        let ((line, first), later, labels) = (&self.lines[0], self.below(0), self.layout.labels);
        let numbered = |column: &Column| if let Column::Numbered(col) = *column { Some(col) } else { None };
        let columns: Vec<usize> =
            self.options.columns.map_or(vec![0, 1, 2], |given| given.iter().filter_map(numbered).collect());
        let ends = || columns.iter().copied().take(labels).filter(|&col| col < first.len());
        let weight = columns.get(2).copied().filter(|_| labels == 2);
        let ask = || {
            let fault = fault!("{} may be a header or an edge", quoted(line.trim()));
            Err(at_line(fault.help("say which with `header = true` or `false`"), self.whole, line))
        };
        let lacks_a_label = first[0].is_empty() && first.len() > labels && columns[0] == 0;
        match by_corner(first, &later) {
            Verdict::Header => Ok(true),
            _ if lacks_a_label => Ok(true),
            _ if self.layout.dict_key.is_some() => Ok(false),
            Verdict::InDoubt => ask(),
            _ if may_number_columns(self.layout.dialect.separator, first, &later) && self.edges.is_none() => ask(),
            _ if ends().any(|col| whole_number(&first[col]).is_some() || is_spreadsheet_error(&first[col])) => {
                Ok(false)
            }
            _ if ends().all(|col| self.is_text_above_numbers(0, col)) => Ok(true),
            _ if weight.is_some_and(|col| self.is_text_above_numbers(0, col)) => Ok(true),
            _ if weight.and_then(|col| first.get(col)).is_some_and(|cell| is_number(cell)) => Ok(false),
            _ if self.ends_in(0).is_some() => ask(),
            _ if names_vertices(&first[0]) && (self.edges.is_some() || !self.comes_again(0, 0)) => Ok(true),
            _ if ends().any(|col| self.comes_again(0, col)) || self.edges.is_some() || later.is_empty() => Ok(false),
            _ => ask(),
        }
    }
}
