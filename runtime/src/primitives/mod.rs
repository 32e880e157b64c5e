//! The operators that no pass takes apart. Each is described once, in its own file, and has one line in [`ALL`].
//!
//! Its signature, its documentation and its derivative are in `stdlib/`.

mod arange;
mod as_text;
mod cholesky;
mod cofactors;
mod determinant;
mod eig;
mod eigh;
mod entries;
mod entry;
mod expm;
mod fft;
mod files;
mod find;
mod graph_forms;
mod graph_queries;
mod heads;
mod images;
mod kron;
mod lstsq;
mod lu;
mod qr;
mod quantile;
mod random;
mod reshape;
mod row_picks;
mod running;
mod sort;
mod strip;
mod svd;
mod triangle;

use marlin_compiler::ops::Primitive;

pub(crate) use arange::{arange_length, is_arange};
pub use entry::Entry;
use entry::LIBRARY_CALL;
pub(crate) use entry::{Call, GraphWork, Nodes, Sorting, Tree};
pub(crate) use reshape::reshaped;
pub(crate) use strip::{Rows, Strip};

pub static ALL: &[&Entry] = &[
    &arange::ARANGE,
    &as_text::AS_TEXT,
    &cholesky::CHOLESKY,
    &cofactors::COFACTORS,
    &cofactors::CHANGE_OF_COFACTORS,
    &determinant::DET,
    &determinant::LOGDET,
    &eig::EIG,
    &eigh::EIGH,
    &eigh::EIGENVALUES,
    &eigh::EXTREME_EIGEN,
    &entries::FROM_ENTRIES,
    &entries::ENTRIES,
    &entries::WITH_NONZEROS,
    &expm::EXPM,
    &fft::ROW_FFT,
    &files::READ,
    &files::READ_CHARACTERS,
    &files::READ_LIBSVM,
    &files::READ_GRAPH,
    &files::LEVELS,
    &files::NAMES,
    &files::WRITE,
    &files::WRITE_RECORD,
    &files::PLOT,
    &find::FIND,
    &graph_forms::GRAPH,
    &graph_forms::ADJACENCY,
    &graph_forms::REVERSE,
    &graph_forms::UNDIRECTED,
    &graph_queries::VERTEX_COUNT,
    &graph_queries::EDGE_COUNT,
    &graph_queries::OUT_DEGREE,
    &graph_queries::IN_DEGREE,
    &graph_queries::VERTEX,
    &graph_queries::LABEL,
    &graph_queries::WEIGHT_RANGE,
    &graph_queries::COMPONENTS,
    &graph_queries::TRIANGLES,
    &graph_queries::DISTANCES,
    &heads::HEAD_PRODUCTS,
    &heads::HEAD_MIX,
    &heads::HEAD_MIX_BACK,
    &images::WINDOW_SIZE,
    &images::PIXEL_COUNT,
    &images::PATCHES,
    &images::ADD_PATCHES,
    &images::WINDOW_MAX,
    &images::WINDOW_MEAN,
    &images::ADD_SHARES,
    &kron::KRON,
    &lstsq::LSTSQ,
    &lu::LU,
    &qr::QR,
    &quantile::QUANTILE,
    &quantile::ROW_RANKED,
    &random::RAND,
    &random::RANDN,
    &random::SAMPLE,
    &reshape::RESHAPE,
    &row_picks::ROW_TOP,
    &row_picks::ROW_PICK,
    &row_picks::ROW_PUT,
    &running::CUMSUM,
    &running::CUMPROD,
    &running::CUMMAX,
    &sort::SORT,
    &sort::ARGSORT,
    &sort::UNIQUE,
    &sort::ROW_SORT,
    &sort::ROW_ARGSORT,
    &sort::SEARCH_SORTED,
    &svd::SVD,
    &svd::SINGULAR_VALUES,
    &triangle::TRIL,
    &triangle::TRIU,
];

pub(crate) fn entry(name: &str) -> Option<&'static Entry> {
    ALL.iter().copied().find(|entry| entry.primitive.name == name)
}

/// How the compiler finds them.
pub fn named(name: &str) -> Option<&'static Primitive> {
    entry(name).map(|entry| &entry.primitive)
}

pub(crate) fn entry_of(primitive: &Primitive) -> &'static Entry {
    let found = ALL.iter().find(|entry| std::ptr::eq(&entry.primitive, primitive));
    found.expect("the compiler has its primitives from this list")
}
