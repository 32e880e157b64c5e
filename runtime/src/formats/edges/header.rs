//! Finds an edge list's header, and the columns that it names.

use marlin_compiler::fault;

use super::layout::{Layout, OPENING};
use super::parse::whole_number;
use crate::Result;
use crate::formats::delimited::records::Cells;
use crate::formats::lines::{at_line, quoted};

const SOURCES: [&str; 6] = ["source", "src", "from", "origin", "node1", "fromnodeid"];
const TARGETS: [&str; 7] = ["target", "dst", "to", "dest", "destination", "node2", "tonodeid"];
const VERTICES: [&str; 5] = ["id", "vertex", "node", "label", "name"];

fn find(cells: &Cells, names: &[&str]) -> Option<usize> {
    cells.iter().position(|cell| names.contains(&&*cell.to_lowercase().replace([' ', '_'], "")))
}

/// Where the source, the target and the weight are.
fn columns(header: &Cells) -> [usize; 3] {
    // pandas leaves the name of its index empty.
    let named = find(header, &SOURCES).zip(find(header, &TARGETS));
    let (source, target) = named.unwrap_or(if header[0].is_empty() { (1, 2) } else { (0, 1) });
    [source, target, find(header, &["weight"]).unwrap_or(source.max(target) + 1)]
}

impl<'t> Layout<'t> {
    /// `other` is the text in which a label of the first line would come again.
    pub fn after_header(self, whole: &'t str, other: Option<&str>, given: Option<bool>) -> Result<Layout<'t>> {
        let opening: Vec<_> = self.lines().take(OPENING).collect();
        // A title may stand above a header that names both ends.
        let names_both = |(_, cells): &(&str, Cells)| find(cells, &SOURCES).and(find(cells, &TARGETS)).is_some();
        let named = opening.iter().take(5).position(names_both).filter(|_| self.labels == 2 && given != Some(false));
        let Some(((line, first), later)) = opening[named.unwrap_or(0)..].split_first() else { return Ok(self) };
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
            None if named.is_some() || first[0].is_empty() && first.len() > 2 => true,
            None if names().any(|name| whole_number(name).is_some()) => false,
            None if (0..self.labels).all(is_text_above_numbers) || self.labels == 2 && is_text_above_numbers(2) => true,
            None if self.labels == 2 && first.get(2).is_some_and(|cell| self.weight(cell).is_some()) => false,
            None if [find(first, &SOURCES), find(first, &VERTICES)].contains(&Some(0))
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
        if !is_header || self.labels == 1 {
            return Ok(if is_header { Layout { body: rest, ..self } } else { self });
        }
        // R's `write.table` numbers the rows from 1 in a column that the header leaves out.
        let is_counted = |(number, (_, cells)): (usize, &(&str, Cells))| {
            cells.len() == first.len() + 1 && cells[0] == (number + 1).to_string()
        };
        let shift = usize::from(line.starts_with('"') && later.iter().enumerate().all(is_counted));
        Ok(Layout {
            body: rest,
            columns: Some(columns(first).map(|column| column + shift)).filter(|&columns| columns != [0, 1, 2]),
            ..self
        })
    }
}
