//! The loops over edges that a run would make.

use crate::base::facts::{GraphFacts, Traits};
use crate::edges::{Body, Choice, Kind, Pass, choose};
use crate::ops::Op;
use crate::plan::{NodeId, Options, Plan};
use crate::program::SiteId;

/// Stands in for a graph that only the run can tell.
const GUESSED: GraphFacts = GraphFacts { vertices: 1 << 20, edges: 16 << 20, directed: true, traits: None };

pub struct EdgeLoop {
    pub site: SiteId,
    /// For a frontier that most edges leave.
    pub kind: Kind,
    /// `None` if it is not known, or there are none.
    pub hubs: Option<usize>,
    pub has_frontier: bool,
    /// Whether it was taken for granted that a few vertices receive most edges.
    pub assumes_skew: bool,
    pub is_in_parts: bool,
}

impl EdgeLoop {
    pub fn of(
        body: &Body,
        graph: Option<GraphFacts>,
        has_frontier: bool,
        repeats: bool,
        site: SiteId,
        options: &Options,
    ) -> EdgeLoop {
        let GraphFacts { vertices, edges, directed, traits } = graph.unwrap_or(GUESSED);
        let pass = Pass {
            body,
            one_edge_settles: body.one_edge_settles(|term| body.row_of(term).is_some()),
            threads: options.threads,
            vertices,
            edges,
            active_edges: edges,
            has_in_edges: !directed,
            full_passes: repeats.into(),
            missed_pulls: 0,
        };
        let Choice { kind, hubs, .. } =
            choose(&pass, &options.edges, || traits.unwrap_or(Traits { is_skewed: true, with_in_edges: vertices }));
        let is_known = options.edges.hubs.is_some() || traits.is_some() || graph.is_some() && kind != Kind::Radar;
        let assumes_skew = kind == Kind::Radar && traits.is_none() && options.edges.forced.is_none();
        EdgeLoop {
            site,
            kind,
            hubs: (is_known && hubs > 0).then_some(hubs),
            has_frontier,
            assumes_skew,
            is_in_parts: false,
        }
    }

    /// A loop's products `A.t * x` that would run over the edges of A.
    pub fn of_products(plan: &Plan, is_on_driver: impl Fn(NodeId) -> bool, options: &Options) -> Vec<EdgeLoop> {
        let dag = &plan.dag;
        let products = dag
            .ids()
            .filter(|&id| plan.may_run_over_edges(id) && dag[dag[id].args[0]].op == Op::Transpose && is_on_driver(id));
        let edge_loop = |id: NodeId| {
            let shape = dag.shape(dag[id].args[0]);
            let graph = GraphFacts { vertices: shape.rows, edges: shape.stored() as usize, ..GUESSED };
            EdgeLoop::of(&Body::of_product(), Some(graph), false, true, dag[id].site, options)
        };
        products.map(edge_loop).filter(|found| found.kind == Kind::Radar || options.edges.forced.is_some()).collect()
    }

    pub fn text(&self) -> String {
        if self.is_in_parts {
            let frontier = if self.has_frontier { "; only what a small frontier touches moves" } else { "" };
            return format!("{} on each of the graph's parts{frontier}", self.kind.name());
        }
        let hubs =
            self.hubs.map_or(String::new(), |hubs| format!(" with {}", crate::base::units::counted(hubs, "hub")));
        let renumbering =
            if self.kind.renumbers() { ", over vertices that are renumbered once by in-degree" } else { "" };
        let skew = if self.assumes_skew { ", if a few vertices receive many of the edges" } else { "" };
        let frontier =
            if self.has_frontier && self.kind != Kind::Serial { "; serial while the frontier is small" } else { "" };
        format!("{}{hubs}{renumbering}{skew}{frontier}", self.kind.name())
    }
}
