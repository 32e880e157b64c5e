//! Edge lists, as people download them.

mod columns;
mod header;
mod in_parts;
mod layout;
mod networkx;
mod numbering;
mod parse;

use std::path::{Path, PathBuf};

use encoding_rs::Encoding;
use marlin_compiler::fault;

use super::arguments::{self, Column};
use super::cells::SAMPLE;
use super::{Format, Listing, input, matrix_market};
use crate::base::Result;
use crate::graph::{Adjacency, Graph, Repeats};
use crate::memory::Array;
use crate::storage;
use crate::value::Value;
pub use in_parts::{EdgeReading, LabelsOfPart, Union};
use layout::{Layout, Weights};
use parse::{Label, Piece};

#[derive(Clone, Copy)]
struct Options<'a> {
    weighted: Option<bool>,
    header: Option<bool>,
    separator: Option<&'a str>,
    /// The source, the target, and perhaps the weight.
    columns: Option<&'a [Column<'a>]>,
    /// Whether labels are text even where they look like numbers.
    are_names: bool,
}

/// A file's text, with what has been found out about its lines.
struct Source<'t> {
    path: &'t Path,
    whole: &'t str,
    layout: Layout<'t>,
}

impl<'t> Source<'t> {
    fn surveyed(&self, limit: usize) -> Result<Source<'t>> {
        Ok(Source { layout: in_file(self.path, || self.layout.surveyed(self.whole, limit))?, ..*self })
    }

    /// Against what a header promises.
    fn check_count(&self, listed: usize) -> Result<()> {
        in_file(self.path, || {
            self.layout.matrix.map_or(Ok(()), |matrix| matrix_market::expect_count(listed, matrix.entries as u128))
        })
    }
}

fn in_file<T>(path: &Path, work: impl FnOnce() -> Result<T>) -> Result<T> {
    work().map_err(|fault| input::minding_encoding(fault).within(format!("cannot `read_graph` {}", path.display())))
}

/// What `read_graph` was asked for, apart from its paths.
struct Arguments<'a> {
    directed: bool,
    repeats: Repeats,
    encoding: Option<&'static Encoding>,
    columns: Option<Vec<Column<'a>>>,
    /// Without the columns.
    options: Options<'a>,
}

impl<'a> Arguments<'a> {
    fn of(args: &'a [Value]) -> Result<Arguments<'a>> {
        let text = |position: usize| args[position].given().map(Value::text);
        let flag = |position: usize| args[position].given().map(Value::holds);
        let (directed, repeats) = (args[1].holds(), Repeats::named(text(3))?);
        if text(7).is_some_and(|labels| labels != "text") {
            return Err(fault!("`labels` can only be \"text\""));
        }
        let columns = args[8].given().map(|columns| arguments::columns(columns, "columns")).transpose()?;
        let (separator, encoding) = (arguments::separator(&args[6])?, arguments::encoding(&args[9])?);
        let options =
            Options { weighted: flag(2), header: flag(5), separator, columns: None, are_names: text(7).is_some() };
        match columns.as_ref().map(Vec::len) {
            Some(2) if options.weighted == Some(true) => Err(fault!("`weighted = true` needs a third of `columns`")),
            None | Some(2 | 3) => Ok(Arguments { directed, repeats, encoding, columns, options }),
            Some(_) => Err(fault!("`columns` takes a source, a target and perhaps a weight")),
        }
    }

    fn options(&self) -> Options<'_> {
        Options { columns: self.columns.as_deref(), ..self.options }
    }

    /// `edges` is given for a list of vertices: the text of the first file of edges.
    fn source<'t>(&'t self, path: &'t Path, whole: &'t str, is_alone: bool, edges: Option<&str>) -> Result<Source<'t>> {
        let layout = in_file(path, || match edges {
            None => layout_of_edges(path, whole, is_alone, self.options()),
            Some(edges) => layout::of_vertices(whole, edges, self.options()),
        })?;
        // An undirected graph adds the reverse edges anyway.
        let layout = Layout { mirror: layout.mirror.filter(|&sign| self.directed || sign < 0.0), ..layout };
        Ok(Source { path, whole, layout })
    }
}

/// The operands are those of the primitive `read_graph`.
pub fn read(args: &[Value]) -> Result<Graph> {
    let asked = Arguments::of(args)?;
    let Arguments { directed, repeats, encoding, .. } = &asked;
    let (mut paths, mut contents) = read_files(args[0].text())?;
    let edge_files = paths.len();
    if let Some((more_paths, more_contents)) = args[4].given().map(Value::text).map(read_files).transpose()? {
        paths.extend(more_paths);
        contents.extend(more_contents);
    }
    let texts: Vec<_> = contents.iter().map(|bytes| input::decode(bytes, *encoding)).collect();
    let source = |number: usize| {
        asked.source(&paths[number], &texts[number], paths.len() == 1, (number >= edge_files).then_some(&texts[0]))
    };
    let sources = (0..paths.len()).map(source).collect::<Result<Vec<_>>>()?;
    // As in `read`, the notation that a sample suggests is tried first, and then that of all weights.
    let attempt = |limit| {
        number(
            &sources.iter().map(|source| source.surveyed(limit)).collect::<Result<Vec<_>>>()?,
            asked.options.are_names,
        )
    };
    let has_weights = sources.iter().any(|source| source.layout.weights == Weights::Listed);
    let (pieces, labels, vertices) =
        attempt(SAMPLE).or_else(|fault| if has_weights { attempt(usize::MAX) } else { Err(fault) })?;
    if vertices == 0 {
        sources.iter().try_for_each(|source| numbering::refuse_labels_as_comments(source, '#', false))?;
    }
    let edges = parse::Numbered { pieces };
    sources[0].check_count(edges.listed())?;
    let lists = in_file(&paths[0], || {
        Adjacency::of_edges(vertices, &edges, !directed, *repeats, &|clash| clash.fault(&labels))
    })?;
    Ok(Graph::new(lists.into(), *directed, labels.into()))
}

fn read_files(path: &str) -> Result<(Vec<PathBuf>, Vec<Array<u8>>)> {
    let listing = Listing::of(path)?;
    let contents = storage::read_each(&listing.sources(), true, |_, file| in_file(file, || input::contents(file)));
    let contents = listing.unless_changed(contents)?;
    Ok((listing.files.into_iter().map(|file| file.source.path).collect(), contents))
}

fn layout_of_edges<'t>(path: &Path, whole: &'t str, is_alone: bool, options: Options<'t>) -> Result<Layout<'t>> {
    // Under another ending, its banner would pass for a comment and its sizes for an edge.
    let has_banner = whole.get(..14).is_some_and(|start| start.eq_ignore_ascii_case("%%MatrixMarket"));
    match if has_banner { Ok(Format::MatrixMarket) } else { Format::of(path, None) } {
        Ok(Format::MatrixMarket) if is_alone => layout::of_matrix_market(&matrix_market::header(whole)?, options),
        Ok(Format::Npy | Format::Npz | Format::Parquet | Format::Idx | Format::Workbook | Format::MatrixMarket) => {
            Err(fault!("this is not an edge list in text").help("for a matrix, write `graph(read(path))`"))
        }
        _ if networkx::is_adjacency_list(path, whole) => {
            Err(fault!("this is an adjacency list, with all of a vertex's neighbours in one line")
                .help("save it with one edge in each line, as NetworkX's `write_edgelist` does"))
        }
        _ => layout::of_edges(whole, is_alone, options),
    }
}

fn number(sources: &[Source], are_names: bool) -> Result<numbering::Numbering> {
    let whole_number = |_: &mut (), text: &str| {
        Ok(parse::whole_number(text).and_then(|number| number.try_into().ok()).map_or(Label::Other, Label::Number))
    };
    let numeric = if are_names && sources[0].layout.matrix.is_none() {
        None
    } else {
        parse::pieces(sources, true, whole_number)?
    };
    let Some(parsed) = numeric else { return numbering::of_text(sources, are_names) };
    let pieces: Vec<Piece> = parsed.into_iter().map(|(piece, ())| piece).collect();
    match sources[0].layout.matrix {
        Some(matrix) => Ok(numbering::of_matrix(pieces, matrix)),
        None => numbering::of_numbers(pieces),
    }
}
