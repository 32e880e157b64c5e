//! Edge lists, as people download them.

mod header;
mod layout;
mod numbering;
mod parse;

use std::path::Path;

use marlin_compiler::fault;

use super::{Format, input, matrix_market};
use crate::Result;
use crate::graph::{Adjacency, Graph, Repeats};
use crate::value::Value;
use layout::Layout;
use parse::{Label, Piece};

#[derive(Clone, Copy)]
struct Options<'a> {
    weighted: Option<bool>,
    header: Option<bool>,
    separator: Option<&'a str>,
    /// Whether labels are text even where they look like numbers.
    are_names: bool,
}

/// A file's text, with what has been found out about its lines.
struct Source<'t> {
    path: &'t Path,
    whole: &'t str,
    layout: Layout<'t>,
}

fn in_file<T>(path: &Path, work: impl FnOnce() -> Result<T>) -> Result<T> {
    work().map_err(|fault| fault.within(format!("cannot `read_graph` {}", path.display())))
}

/// The operands are those of [`marlin_compiler::ops::GraphOp::Read`].
pub fn read(args: &[Value]) -> Result<Graph> {
    let text = |position: usize| args[position].given().map(Value::text);
    let flag = |position: usize| args[position].given().map(Value::holds);
    let (directed, repeats) = (args[1].holds(), Repeats::named(text(3))?);
    if text(7).is_some_and(|labels| labels != "text") || text(6) == Some("") {
        return Err(fault!("`labels` can only be \"text\", and `separator` cannot be empty"));
    }
    let options = Options { weighted: flag(2), header: flag(5), separator: text(6), are_names: text(7).is_some() };
    let mut paths = input::files(args[0].text())?;
    let edge_files = paths.len();
    paths.extend(text(4).map(input::files).transpose()?.into_iter().flatten());
    let contents = paths.iter().map(|path| in_file(path, || input::contents(path))).collect::<Result<Vec<_>>>()?;
    let texts: Vec<_> = contents.iter().map(|bytes| encoding_rs::UTF_8.decode(bytes).0).collect();

    let mut sources = Vec::new();
    for (number, (path, whole)) in paths.iter().zip(&texts).enumerate() {
        let layout = in_file(path, || match Format::of(path, None) {
            _ if number >= edge_files => layout::of_vertices(whole, &texts[0], options),
            Ok(Format::MatrixMarket) if paths.len() == 1 => {
                layout::of_matrix_market(&matrix_market::header(whole)?, options)
            }
            Ok(Format::Npy | Format::Npz | Format::Parquet | Format::Idx | Format::MatrixMarket) => {
                Err(fault!("this is not an edge list in text").help("for a matrix, write `graph(read(path))`"))
            }
            _ => layout::of_edges(whole, paths.len() == 1, options),
        })?;
        sources.push(Source { path, whole, layout });
    }
    let mirror = sources[0].layout.matrix.and_then(|matrix| matrix.mirror);
    let (pieces, labels, vertices) = number(&sources, options)?;
    let edges = parse::Numbered { pieces, mirror: mirror.filter(|&sign| directed || sign < 0.0) };
    let lists =
        in_file(&paths[0], || Adjacency::of_edges(vertices, &edges, !directed, repeats, &|vertex| labels.of(vertex)))?;
    Ok(Graph::new(lists.into(), directed, labels.into()))
}

fn number(sources: &[Source], options: Options) -> Result<numbering::Numbering> {
    let whole_number = |_: &mut (), text: &str| {
        Ok(parse::whole_number(text).and_then(|number| number.try_into().ok()).map_or(Label::Other, Label::Number))
    };
    let numeric = if options.are_names && sources[0].layout.matrix.is_none() {
        None
    } else {
        parse::pieces(sources, true, whole_number)?
    };
    let Some(parsed) = numeric else { return numbering::of_text(sources, options.are_names) };
    let pieces: Vec<Piece> = parsed.into_iter().map(|(piece, ())| piece).collect();
    match sources[0].layout.matrix {
        Some(matrix) => in_file(sources[0].path, || numbering::of_matrix(pieces, matrix)),
        None => numbering::of_numbers(pieces),
    }
}
