//! The functions that are written in Marlin itself, embedded as source.

/// The functions that are always in scope.
pub const PRELUDE: &str = include_str!("../prelude.marlin");

/// A module that scripts bring in with `import`.
pub struct Module {
    pub name: &'static str,
    pub source: &'static str,
}

pub const MODULES: &[Module] = &[
    Module { name: "graph", source: include_str!("../graph.marlin") },
    Module { name: "nn", source: include_str!("../nn.marlin") },
];
