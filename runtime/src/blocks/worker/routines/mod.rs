//! The steps of the driver's algorithms that run on the nodes. Each takes its operands as listed here.

mod parts;
mod rows;

use marlin_compiler::edges::Combine;
use marlin_compiler::ops::{Cell, Update};
use std::path::PathBuf;

use marlin_compiler::layout::Window;
use serde::{Deserialize, Serialize};

use crate::base::{Context, Result};
use crate::blocks::stored::{self, Checksum, Form};
use crate::blocks::wire;
use crate::formats::parts::EdgeReading;
use crate::graph::part::Part;
use crate::graph::{Adjacency, Repeats};
use crate::kernels::assign::assign;
use crate::kernels::positions::{self, Positions};
use crate::kernels::ranks::Ranks;
use crate::kernels::running::running;
use crate::matrix::{Dense, Matrix};
use crate::memory::Array;
use crate::push::on_part::{self, PartLoop};
use crate::value::Value;
pub use parts::Built;
pub use rows::{Bound, Routing};

/// `first` is the number of an operand's first row in the whole. A `part` is [`Part::MATRICES`] operands, and `cuts`
/// are the bounds of a graph's strips of vertices. A list of edges has a source, a target and perhaps a weight in each row.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Routine {
    /// `(matrix, first, count)`, and says what it has drawn.
    Sample,
    /// `(matrix, first, bounds)`, and says each bucket's count.
    Route(Routing),
    /// `(table, first, positions)`
    Pick(Option<Bound>),
    /// `(tile, first, positions, first column, count of columns, value)`
    Put(Update),
    /// `(pairs, descending)`
    SortedPositions,
    /// `(matrix, known bits, prefix, prefix)`
    CountRanks,
    /// `(vector, first)`
    Find,
    /// `(rows, number)`
    Fill,
    /// `(matrix, carried)`
    Running(Cell),
    /// The same, for what is carried on alone.
    Total(Cell),

    /// `(rows of a matrix, first, cuts)`. It gives a part, and says what has been [`Built`].
    PartOfMatrix,
    /// `(edges, first, cuts, rows)`, likewise.
    PartOfEdges(Repeats),
    /// `(part, chosen, cuts)`, likewise.
    PartOfFrontier,
    /// `(part, forwards, backwards, is_weighted)`
    EdgesOfPart,
    /// `(part, first, rows, cols)`
    RowsOfPart,
    /// `(file, start, end)`. It gives edges between vertices of its own and their labels, and says how many were listed.
    ReadEdges(Box<EdgeReading>),
    /// `(edges, numbers or the first number, both ways, is_weighted)`
    Renumber,
    /// `(part, vertices or a mask, first)`, and says how many edges leave them.
    Choose,
    /// `(part, chosen, first, operands...)`, and says how it has run.
    Pass(Box<PartLoop>),
    /// `(first, wants_changed)`, and then for each vector: it, and vertices and their updates for each end.
    Merge(Vec<Combine>),
    /// `(matrix)`, and says how it is stored in that file of a checkpoint.
    Store(PathBuf),
    Verify(PathBuf, Checksum),
    Restore(PathBuf, Form, Window),
}

impl Routine {
    pub fn run(&self, context: &Context, args: &mut [Value], remarks: &mut Vec<Vec<u8>>) -> Result<Vec<Matrix>> {
        fn say<T>(remarks: &mut Vec<Vec<u8>>, (results, remark): (T, impl Serialize)) -> Result<T> {
            wire::encode(&remark).map(|remark| remarks.push(remark)).map(|()| results)
        }
        let matrix = |arg: usize| args[arg].matrix();
        let size = |arg: usize| args[arg].size();
        let part = || Part::of_matrices(std::array::from_fn(|arg| args[arg].dense()));
        let rest = args.get(Part::MATRICES..).unwrap_or_default();
        Ok(vec![match self {
            Routine::Sample => return say(remarks, (Vec::new(), rows::sample(matrix(0), size(1), size(2)))),
            Routine::Route(routing) => return say(remarks, rows::route(*routing, matrix(0), size(1), matrix(2))?),
            Routine::Pick(bound) => rows::pick(matrix(0), size(1), matrix(2), *bound)?,
            Routine::Put(update) => {
                let (rows, cols) = (rows::counted_from(size(1), matrix(2))?, size(3)..size(3) + size(4));
                let value = std::mem::take(&mut args[5]).into_matrix()?;
                assign(args[0].take_matrix(), [rows, Positions::Range(cols)], *update, value)?
            }
            Routine::SortedPositions => rows::positions_in_order(matrix(0), args[1].holds())?,
            Routine::CountRanks => {
                let count = |prefix: &Value| Ranks::count(matrix(0), size(1) as u32, prefix.int() as u64);
                let mut counts = count(&args[2])?;
                let second = if args[2].int() == args[3].int() { Array::copy_of(&counts) } else { count(&args[3]) }?;
                counts.extend(&second).map(|()| Dense::column(counts))?.into()
            }
            Routine::Fill => Dense::column(Array::collect(size(0), std::iter::repeat(args[1].float()))?).into(),
            Routine::Find => positions::of_nonzeros(matrix(0), size(1))?.into(),
            &Routine::Running(cell) | &Routine::Total(cell) => {
                let both = running(cell, args[0].take_matrix(), args[1].given().map(Value::matrix))?;
                return Ok(both.into_iter().skip(usize::from(matches!(self, Routine::Total(_)))).collect());
            }

            Routine::PartOfMatrix => {
                let lists = Adjacency::of_matrix(matrix(0).to_sparse()?.by_rows()?)?;
                return say(remarks, parts::of_lists(&lists, |row| size(1) + row, matrix(2))?);
            }
            Routine::PartOfEdges(repeats) => {
                return say(remarks, parts::of_edges(matrix(0), size(1)..size(1) + size(3), matrix(2), *repeats)?);
            }
            Routine::PartOfFrontier => {
                return say(remarks, parts::of_frontier(&part()?, rest[0].matrix(), rest[1].matrix())?);
            }
            Routine::EdgesOfPart => parts::listed(&part()?, [rest[0].holds(), rest[1].holds()], rest[2].holds())?,
            Routine::RowsOfPart => {
                part()?.to_rows(rest[0].size()..rest[0].size() + rest[1].size(), rest[2].size())?.into()
            }
            Routine::ReadEdges(reading) => {
                let (edges, labels, listed) = reading.part(size(0), size(1)..size(2))?;
                let labels = Dense::holding(&wire::encode(&labels)?)?;
                return say(remarks, (vec![parts::listed(&edges, [true, false], false)?, labels.into()], listed));
            }
            Routine::Renumber => parts::renumbered(matrix(0), &args[1], args[2].holds(), args[3].holds())?,
            Routine::Choose => return say(remarks, parts::choose(&part()?, rest[0].matrix(), rest[1].size())?),
            Routine::Pass(own) => {
                return say(
                    remarks,
                    own.run(context, part()?, rest[0].given().map(Value::matrix), rest[1].size(), &rest[2..])?,
                );
            }
            Routine::Store(path) => {
                let stored = stored::write_file(context, path, |out| stored::write_matrix(out, matrix(0).clone()))?;
                return say(remarks, (Vec::new(), stored));
            }
            Routine::Verify(path, checksum) => return stored::verify(path, *checksum).map(|()| Vec::new()),
            Routine::Restore(path, form, window) => stored::read_matrix(path, *form, window)?,
            Routine::Merge(combines) => return on_part::merge(combines, size(0), args[1].holds(), &mut args[2..]),
        }])
    }
}
