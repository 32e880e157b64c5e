//! A part of a DAG, taken out to be planned by itself.

use rustc_hash::{FxHashMap, FxHashSet};

use super::dag::{Args, Dag, NodeId};
use crate::ops::Op;

/// A node and, in order, all that it depends on by way of nodes that `is_open`.
pub fn reached(dag: &Dag, root: NodeId, is_open: impl Fn(NodeId) -> bool) -> Vec<NodeId> {
    let (mut found, mut seen, mut next) = (vec![root], FxHashSet::default(), 0);
    while let Some(&id) = found.get(next) {
        if is_open(id) {
            found.extend(dag[id].args.iter().filter(|&&arg| seen.insert(arg)));
        }
        next += 1;
    }
    found.sort_unstable();
    found
}

/// The DAG that computes `root`, as its one output, from the leaves, each of which it loads by its position.
pub fn excerpt(source: &Dag, root: NodeId, leaves: &[NodeId], shares_equal_expressions: bool) -> Dag {
    let (mut dag, mut copies) = (Dag::new(shares_equal_expressions), FxHashMap::default());
    for (position, &leaf) in leaves.iter().enumerate() {
        dag.site = source[leaf].site;
        let load = dag.insert(Op::Load(position), &[], source[leaf].facts.clone());
        dag.node_mut(load).invariant = false;
        copies.insert(leaf, load);
    }
    for id in reached(source, root, |id| !copies.contains_key(&id)) {
        if !copies.contains_key(&id) {
            let args: Args = source[id].args.iter().map(|arg| copies[arg]).collect();
            dag.site = source[id].site;
            copies.insert(id, dag.copy(&source[id], &args));
        }
    }
    dag.outputs.push((copies[&root], 0));
    dag
}
