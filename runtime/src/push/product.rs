//! A repeated `A.t * x` as a loop over the edges of A.

use std::sync::atomic::AtomicUsize;
use std::sync::{LazyLock, OnceLock};

use marlin_compiler::edges::{self, Body};
use marlin_compiler::facts::Element;

use super::{EdgeLoops, Finished, Request};
use crate::base::{Context, Result};
use crate::graph::{Adjacency, Graph, Labels, count, kept};
use crate::matrix::{Dense, Matrix};
use crate::value::Value;

static BODY: LazyLock<Body> = LazyLock::new(Body::of_product);

/// What a sparse matrix keeps for such products.
#[derive(Debug, Default)]
struct AsGraph {
    products: AtomicUsize,
    /// `None` if it is not skewed.
    graph: OnceLock<Option<Box<Graph>>>,
}

/// `args` are a square sparse matrix and a dense column. Gives `None` if the ordinary kernel is the better one.
pub fn over_edges(context: &Context, loops: &mut EdgeLoops, args: &mut [Value]) -> Result<Option<Finished>> {
    let (Value::Matrix(Matrix::Sparse(matrix)), false) = (args[0].clone(), loops.have_company) else { return Ok(None) };
    let ((csr, is_transposed), is_forced) = (matrix.as_stored(), loops.options.forced.is_some());
    let vertices = csr.pattern.rows;
    let is_worthwhile = !loops.options.is_resumable
        && csr.nnz() >= edges::FEW_EDGES.max(vertices)
        && count(&matrix.derived::<AsGraph>().products, true) > 0;
    if !is_transposed || args[1].blocks().is_some() || !(is_forced || is_worthwhile) {
        return Ok(None);
    }
    let build = || {
        let graph = Graph::new(Adjacency::of_matrix(csr)?.into(), true, Labels::CountedFrom(0).into());
        count(&graph.full_passes, true);
        Ok((is_forced || graph.traits()?.is_skewed).then(|| graph.into()))
    };
    let Some(graph) = kept(&matrix.derived::<AsGraph>().graph, build)? else { return Ok(None) };
    let operands = &mut [Matrix::from(Dense::zeros(vertices, 1, Element::F64)?).into(), std::mem::take(&mut args[1])];
    let request = Request { body: &BODY, graph, frontier: None, wants_changed: false };
    let finished = loops.run(context, request, operands).map_err(|failure| failure.fault)?;
    args[1] = std::mem::take(&mut operands[0]);
    Ok(Some(finished))
}
