//! Which columns of an edge list hold the ends, and which the weight.

use marlin_compiler::diagnostic::Fault;
use marlin_compiler::fault;

use super::Options;
use super::layout::{Layout, OPENING, Weights};
use crate::base::Result;
use crate::formats::arguments::Column;
use crate::formats::cells::headings::index_width;
use crate::formats::cells::records::{Cell, Cells, unguarded};
use crate::formats::cells::{is_missing, is_plain_name, is_text, truth};
use crate::formats::lines::{parse_number, quoted};
use crate::formats::table::position;

const SOURCES: [&str; 9] = ["source", "src", "from", "origin", "sender", "u", "node1", "startid", "startnode"];
const TARGETS: [&str; 12] =
    ["target", "dst", "to", "dest", "destination", "receiver", "recipient", "v", "node2", "endid", "endnode", "tgt"];
const VERTICES: [&str; 5] = ["id", "vertex", "node", "label", "name"];
const WEIGHTS: [&str; 3] = ["weight", "weights", "edgeweight"];
const IDS: [&str; 5] = ["id", "key", "index", "idx", "row"];
const MOMENTS: [&str; 12] =
    ["timestamp", "ts", "unixts", "unixtime", "epoch", "date", "datetime", "year", "month", "created", "since", "at"];

/// In lower case, parted at signs and where a capital follows a small letter.
fn words(name: &str) -> Vec<String> {
    let letters: Vec<char> = name.chars().collect();
    let runs =
        letters.chunk_by(|a, b| a.is_alphanumeric() && b.is_alphanumeric() && !(a.is_lowercase() && b.is_uppercase()));
    runs.filter(|run| run[0].is_alphanumeric()).map(|run| run.iter().collect::<String>().to_lowercase()).collect()
}

fn is_one_of(name: &str, known: &[&str]) -> bool {
    known.contains(&&*words(name).concat())
}

fn ends_in_one_of(name: &str, known: &[&str]) -> bool {
    is_one_of(name, known) || words(name).last().is_some_and(|word| known.contains(&&**word))
}

/// Such as `source`, `source_id`, `node_from` or `FromNodeId`.
fn names_an_end(name: &str, known: &[&str]) -> bool {
    let joined = words(name).concat();
    let core = VERTICES
        .iter()
        .chain(&IDS)
        .fold(&*joined, |core, word| core.strip_suffix(word).or_else(|| core.strip_prefix(word)).unwrap_or(core));
    known.contains(&&*joined) || known.contains(&core)
}

fn find_ends(header: &[Cell], fits: impl Fn(&str, &[&str]) -> bool) -> Option<[usize; 2]> {
    let find = |known: &[&str]| header.iter().position(|name| fits(name, known));
    Some([find(&SOURCES)?, find(&TARGETS)?])
}

pub fn named_ends(header: &[Cell]) -> Option<[usize; 2]> {
    find_ends(header, names_an_end)
}

pub fn names_vertices(name: &str) -> bool {
    is_one_of(name, &VERTICES) || is_one_of(name, &SOURCES[..4])
}

/// Seconds since 1970, or their thousandths and so on, between 1985 and 2049.
fn is_unix_time(cell: &str) -> bool {
    parse_number(cell)
        .is_some_and(|number| [1.0, 1e3, 1e6, 1e9].iter().any(|unit| (5e8..2.5e9).contains(&(number / unit))))
}

/// Such as `2024-01-31`, `1/31/24` or `12:30:00`.
fn is_date(cell: &str) -> bool {
    is_text(cell)
        && cell.starts_with(|c: char| c.is_ascii_digit())
        && ['-', '/', '.', ':'].iter().any(|&mark| cell.matches(mark).count() == 2)
}

/// What a column may be that is not called the weight.
#[derive(PartialEq)]
enum Role {
    Weight,
    Other,
    /// With what else it may hold.
    InDoubt(&'static str),
}

/// The header of an edge list, if it has one, and its first rows.
struct Sample<'a, 't> {
    header: Option<&'a Cells<'t>>,
    rows: Vec<Cells<'t>>,
}

/// Sets the layout's columns, and says in it whether there are weights.
pub fn choose<'t>(layout: &mut Layout<'t>, header: Option<&Cells<'t>>, options: Options) -> Result<()> {
    let sample = Sample { header, rows: layout.lines().take(OPENING).map(|line| line.1).collect() };
    let (mut columns, weights) = match options.columns {
        Some(given) => sample.given(if layout.dict_key.is_some() { &given[..2] } else { given })?,
        None if layout.dict_key.is_some() => (vec![0, 1], Weights::PassedOver),
        None => {
            if options.weighted.is_none() {
                refuse_other_forms(layout, &sample)?;
            }
            let ends = sample.ends(options.weighted)?;
            let (col, weights) = sample.weight(ends, options.weighted)?;
            (vec![ends[0], ends[1], col], weights)
        }
    };
    layout.weights = match options.weighted {
        Some(false) => Weights::PassedOver,
        Some(true) => Weights::Listed,
        None if layout.dict_key.is_some() && options.columns.is_none() => Weights::OrOne,
        None if options.columns.is_some_and(|given| given.len() == 3) => Weights::Listed,
        None => weights,
    };
    columns.truncate(if layout.weights == Weights::PassedOver { 2 } else { 3 });
    layout.columns = Some(columns).filter(|columns| ![0, 1, 2].starts_with(columns));
    Ok(())
}

/// The labels of a list of vertices are in its first column, unless that only counts a frame's rows.
pub fn of_vertices(layout: &Layout, header: &Cells) -> Option<Vec<usize>> {
    let index = index_width(header);
    let named = header.iter().position(|name| is_one_of(name, &VERTICES));
    // These are the names that pandas and R give to a lone column.
    let is_lone = header.len() == index + 1 && matches!(&*header[index], "0" | "x");
    let is_counted = || {
        [0, 1]
            .iter()
            .any(|&start| layout.lines().take(OPENING).zip(start..).all(|(line, row)| *line.1[0] == row.to_string()))
    };
    (index > 0)
        .then(|| named.or((is_lone || header.len() == index + 1 && is_counted()).then_some(index)))?
        .map(|col| vec![col])
}

fn refuse_other_forms(layout: &Layout, sample: &Sample) -> Result<()> {
    let Some(first) = sample.rows.first() else { return Ok(()) };
    let index = sample.header.map_or(0, |header| index_width(header));
    let width = first.len().saturating_sub(index);
    // Three edges with weights are too usual to doubt, unless all is 0 or 1.
    let fits = |cell: &Cell| parse_number(cell).is_some_and(|number| width > 3 || number == 0.0 || number == 1.0);
    let is_row = |cells: &Cells| cells.len() == first.len() && cells[index..].iter().all(fits);
    if width >= 3
        && sample.header.and_then(|header| named_ends(header)).is_none()
        && layout.lines().take(width).take_while(|line| is_row(&line.1)).count() == width
        && layout.lines().nth(width).is_none()
    {
        return Err(fault!("it has as many lines as columns, so it may hold a graph's matrix and not its edges")
            .help("for a matrix, write `graph(read(path))`; for edges, give `weighted = true` or `false`"));
    }
    let is_ragged =
        sample.rows.iter().any(|row| row.len() != first.len()) && sample.rows.iter().any(|row| row.len() > 3);
    if sample.header.is_none() && is_ragged && sample.rows.iter().flatten().all(|cell| cell.parse::<u64>().is_ok()) {
        return Err(fault!("its lines differ in length, so it may be an adjacency list and not a list of edges")
            .help("save it with one edge in each line; if it has that, give `weighted = true` or `false`"));
    }
    Ok(())
}

fn ask_for_columns(why: String) -> Fault {
    fault!("{why}")
        .help("pick the source, the target and any weight, by name or by number from 0, as in `columns = (1, 2)`")
}

impl Sample<'_, '_> {
    fn name(&self, col: usize) -> &str {
        self.header.and_then(|header| header.get(col)).map_or("", |name| name)
    }

    fn width(&self) -> usize {
        self.rows.iter().chain(self.header).map(Vec::len).max().unwrap_or(0)
    }

    fn cells(&self, col: usize) -> impl Iterator<Item = &str> {
        self.rows.iter().filter_map(move |row| row.get(col)).map(|cell| &**cell).filter(|cell| !is_missing(cell))
    }

    fn holds_only(&self, col: usize, fits: impl Fn(&str) -> bool) -> bool {
        self.cells(col).next().is_some() && self.cells(col).all(fits)
    }

    fn given(&self, columns: &[Column]) -> Result<(Vec<usize>, Weights)> {
        // A part without lines has no columns to look for.
        if self.width() == 0 {
            return Ok((vec![0, 1], Weights::PassedOver));
        }
        let names: Option<Vec<String>> =
            self.header.map(|header| header.iter().map(|name| unguarded(name).into()).collect());
        let positions = columns.iter().map(|&column| position(column, names.as_deref(), self.width()));
        Ok((positions.collect::<Result<_>>()?, Weights::PassedOver))
    }

    fn ends(&self, weighted: Option<bool>) -> Result<[usize; 2]> {
        let Some(header) = self.header else { return Ok([0, 1]) };
        let numbers: Option<Vec<u64>> = self.rows.iter().map(|row| row[0].parse().ok()).collect();
        if weighted != Some(true)
            && self.rows.len() > 2
            && self.rows.iter().all(|row| row.len() == header.len() + 1)
            && numbers.is_some_and(|numbers| numbers.is_sorted_by(|a, b| a < b))
        {
            return Err(ask_for_columns(
                "its header is one name short, so the first column may only number the rows".into(),
            ));
        }
        if let Some(ends) = named_ends(header) {
            return Ok(ends);
        }
        let free: Vec<usize> =
            (index_width(header)..self.width().max(3)).filter(|&col| !is_one_of(self.name(col), &WEIGHTS)).collect();
        let &[source, target, ..] = &free[..] else {
            return Err(ask_for_columns("its header does not show both ends".into()));
        };
        let is_no_end = |&col: &usize| {
            let is_own_id =
                col == source && (is_one_of(self.name(col), &IDS) || is_one_of(self.name(col), &["edgeid", "edge"]));
            free.get(2).is_some_and(|&third| third < header.len())
                && (is_own_id || ends_in_one_of(self.name(col), &MOMENTS) || is_one_of(self.name(col), &["time"]))
        };
        let suspect = [source, target].into_iter().find(is_no_end);
        // Such as `from_user`, which is likely an end, but so would `source_type` seem.
        let starts_like_an_end = |name: &str, known: &[&str]| {
            words(name).first().is_some_and(|word| known.contains(&&**word)) && !ends_in_one_of(name, &MOMENTS)
        };
        match (find_ends(header, starts_like_an_end), suspect) {
            (Some(ends), _) if suspect.is_some() || ends.contains(&target) => Ok(ends),
            (Some([from, to]), _) => Err(ask_for_columns(format!(
                "the ends may be its first columns, or {} and {}",
                quoted(self.name(from)),
                quoted(self.name(to))
            ))),
            (None, Some(col)) => {
                Err(ask_for_columns(format!("the column {} may not be an end of the edges", quoted(self.name(col)))))
            }
            (None, None) => Ok([source, target]),
        }
    }

    fn role(&self, col: usize) -> Role {
        let name = self.name(col);
        let (is_unix, is_time) = (self.holds_only(col, is_unix_time), name.to_lowercase().contains("time"));
        let is_word = |cell: &str| is_text(cell) && is_plain_name(cell) || is_date(cell);
        if ends_in_one_of(name, &MOMENTS)
            || ends_in_one_of(name, &IDS)
            || is_unix && is_time
            || !name.is_empty() && self.holds_only(col, is_word)
        {
            Role::Other
        } else if is_unix || is_one_of(name, &["time"]) {
            Role::InDoubt("timestamps")
        } else if !name.is_empty() && self.holds_only(col, |cell| truth(cell).is_some()) {
            Role::InDoubt("flags")
        } else {
            Role::Weight
        }
    }

    /// The column that holds the weights, or would.
    fn weight(&self, ends: [usize; 2], weighted: Option<bool>) -> Result<(usize, Weights)> {
        let named = (0..self.width()).find(|&col| is_one_of(self.name(col), &WEIGHTS));
        let col = named.unwrap_or(ends[0].max(ends[1]) + 1);
        if named.is_none() && weighted == Some(true) {
            return Ok((
                (col..self.width()).find(|&col| self.role(col) != Role::Other).unwrap_or(col),
                Weights::Listed,
            ));
        }
        let telling = if self.header.is_some() { &self.rows[..] } else { &self.rows[..self.rows.len().min(1)] };
        let is_there = telling.iter().any(|row| row.get(col).is_some_and(|cell| !cell.is_empty()));
        match if named.is_some() || weighted.is_some() { Role::Weight } else { self.role(col) } {
            Role::Other => Ok((col, Weights::PassedOver)),
            _ if !is_there => Ok((col, Weights::Absent)),
            Role::Weight => Ok((col, Weights::Listed)),
            Role::InDoubt(other) => {
                let title = if self.name(col).is_empty() {
                    "the third column".into()
                } else {
                    format!("the column {}", quoted(self.name(col)))
                };
                Err(fault!("{title} may hold weights or {other}").help("say which with `weighted = true` or `false`"))
            }
        }
    }
}
