//! What can be found out about the files of an operator without running it.

use std::path::Path;

use marlin_compiler::facts::{Constant, Facts, GraphFacts};
use marlin_compiler::ops::Op;

use super::arguments::ReadOptions;
use super::{Format, Listing, input, matrix_market, npy, parts, read, read_graph, read_libsvm};
use crate::value::Value;

/// What a file operator would give, for `explain`. Formats without sizes in a header are read in full.
pub fn probe(op: &Op, args: &[Constant]) -> Option<Facts> {
    probe_header(op, args).or_else(|| {
        let args: Vec<Value> = args.iter().map(Value::from).collect();
        let path = Path::new(args[0].text());
        match op {
            _ if path.exists() && !path.is_file() && !path.is_dir() => None,
            Op::Graph(_) => read_graph(&args)
                .ok()
                .map(|graph| Facts::Graph(GraphFacts { traits: graph.traits().ok(), ..graph.facts() })),
            Op::ReadLibsvm => read_libsvm(&args).ok().map(|pair| pair.facts()),
            _ => read(&args).ok().map(|matrix| Facts::Matrix(matrix.exact_shape().into())),
        }
    })
}

/// The same, only for the files whose header tells.
pub fn probe_header(op: &Op, args: &[Constant]) -> Option<Facts> {
    let args: Vec<Value> = args.iter().map(Value::from).collect();
    let (path, options) = (Path::new(args[0].text()), (*op == Op::Read).then(|| ReadOptions::of_read(&args).ok())??);
    let shape = match options.format_of(path).ok().filter(|_| path.is_file() && options.columns.is_none())? {
        Format::Npy => npy::shape(input::open(path).ok()?),
        Format::MatrixMarket => matrix_market::shape(input::open(path).ok()?),
        _ => return None,
    };
    shape.ok().map(|shape| Facts::Matrix(shape.into()))
}

/// The regular files that an operator reads, as they are now.
pub fn versions(op: &Op, args: &[Value]) -> Vec<parts::Version> {
    let positions: &[usize] = match op {
        Op::Read => &[0, 8],
        Op::Levels | Op::Names | Op::ReadLibsvm => &[0],
        Op::Graph(marlin_compiler::ops::GraphOp::Read) => &[0, 4],
        _ => &[],
    };
    let listings = positions.iter().filter_map(|&position| Listing::of(args[position].given()?.text()).ok());
    let files = listings.flat_map(|listing| listing.files);
    files.filter_map(|file| parts::Version::of(std::path::absolute(file.path).ok()?)).collect()
}
