//! Where a run can be saved, and what it must save there, in the script's own terms.

use std::collections::BTreeMap;

use rustc_hash::FxHashSet;

use super::{Program, SiteId, ValueId};

/// Only in a resumable program.
#[derive(Debug, Default)]
pub struct Places {
    pub all: Vec<Place>,
    /// The top-level statements of the script and of the files that it imports.
    pub statements: Vec<Fingerprint>,
    /// Those that the caller has given, as text.
    pub params: BTreeMap<String, String>,
}

#[derive(Debug)]
pub struct Fingerprint {
    pub hash: String,
    /// Its line and file, for a message.
    pub position: String,
}

#[derive(Clone, Debug)]
pub struct Place {
    /// The calls that lead to it, and then the loop or the statement, as in `statement#4/fit#1/loop#2`.
    pub path: String,
    pub site: SiteId,
    /// Each with its key. A value may have several, and a constant is there only for other compilers.
    pub values: Vec<(String, ValueId)>,
    /// Whether another release may not know it, or need other values there.
    pub is_bound_to_release: bool,
    /// The path of the `write` that follows.
    pub target: Option<ValueId>,
}

impl Place {
    /// Keeps the values that are still needed. `earlier` places have the same path, as when `each` calls a function.
    pub fn settle(&mut self, program: &Program, live: &FxHashSet<ValueId>, earlier: usize) {
        const RELEASE: &str = env!("CARGO_PKG_VERSION");
        self.values.retain(|(_, value)| live.contains(value) || program.constant(*value).is_some());
        let named: FxHashSet<ValueId> = self.values.iter().map(|named| named.1).collect();
        let mut unnamed: Vec<_> = live.difference(&named).filter(|&&value| program.constant(value).is_none()).collect();
        unnamed.sort_unstable();
        self.is_bound_to_release |= earlier > 0 || !unnamed.is_empty();
        self.values.extend(unnamed.into_iter().map(|&value| (format!("temporary#{value}@{RELEASE}"), value)));
        self.path.extend((earlier > 0).then(|| format!("/again#{earlier}@{RELEASE}")));
    }
}
