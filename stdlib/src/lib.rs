//! The functions that are written in Marlin itself, embedded as source.

/// The functions that are always in scope.
pub const PRELUDE: &str = include_str!("../prelude.marlin");

/// The derivatives of the primitives, which only `grad` calls.
pub const DERIVATIVES: &str = include_str!("../derivatives.marlin");

/// A module that scripts bring in with `import`.
pub struct Module {
    pub name: &'static str,
    pub source: &'static str,
}

pub const MODULES: &[Module] = &[
    Module { name: "graph", source: include_str!("../graph.marlin") },
    Module { name: "ml", source: include_str!("../ml.marlin") },
    Module { name: "nn", source: include_str!("../nn.marlin") },
];
